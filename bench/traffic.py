"""Connections that are relayed without inspection, and DNS queries."""

from contextlib import ExitStack

from bench import load, peers
from bench.load import NAMES, REPLY_SIZE, TRANSFER_SIZE, work
from bench.measure import Contender, Workload, compare
from lab.gateway import Gateway


def run(gateway: Gateway, rounds: int) -> None:
    box, home = gateway.attach(allow=load.RULES), gateway.directory
    by_name = Contender.postern(gateway, box, box.resolve("raw.test"))
    itself = Contender.postern(gateway, box, box.gateway)
    with ExitStack() as stack:
        start = stack.enter_context
        start(load.origin(gateway.world, 443, REPLY_SIZE))
        start(load.origin(gateway.world, 8443, TRANSFER_SIZE))
        haproxy = start(peers.haproxy_by_sni(home))
        short = [
            by_name,
            haproxy,
            start(peers.nginx_by_sni(home)),
            start(peers.floor("relay", 443)),
        ]
        bulk = [by_name, haproxy, start(peers.floor("splice", 8443))]
        proxies = [itself, start(peers.squid(gateway.world.directory))]
        resolvers = [itself, start(peers.unbound(home)), start(peers.floor("respond", 53))]
        fetch, tunnel = work("fetch", 443, REPLY_SIZE), work("tunnel", 3128, REPLY_SIZE)
        transfer, resolve = work("fetch", 8443, TRANSFER_SIZE), work("resolve", 53, NAMES)
        workloads = [
            Workload("µs per TLS connection", short, fetch, 10_000, 1e6, turns=10),
            Workload("µs per CONNECT", proxies, tunnel, 10_000, 1e6, turns=10),
            Workload("seconds per GB", bulk, transfer, 80, 1e9 / TRANSFER_SIZE, turns=10),
            Workload("µs per cached DNS answer", resolvers, resolve, 100_000, 1e6, turns=10),
        ]
        compare(gateway, workloads, rounds)
