"""Connections that are passed through unread, and DNS."""

from bench import peers
from bench.measure import Contender, Workload, compare
from lab import wire
from lab.gateway import Gateway
from lab.paths import BUILD
from lab.servers import Daemon
from lab.world import ADDRESSES

LOAD = BUILD / "release" / "bench" / "bench-load"
HELLO = wire.client_hello(b"raw.test", wire.extension(21, bytes(440)))
REPLY_SIZE, TRANSFER_SIZE, NAMES = 4000, 250_000_000, 1000


def load(through: Contender, mode: str, port: int, count: int, size: int) -> None:
    command = [LOAD, mode, through.address, port, count, size]
    done = through.client.run(*command, input=HELLO, text=False)
    if done.returncode != 0:
        raise RuntimeError(f"{mode} through {through.name}: {done.stderr.decode()}")


def connect(through: Contender, count: int) -> None:
    load(through, "fetch", 443, count, REPLY_SIZE)


def transfer(through: Contender, count: int) -> None:
    load(through, "fetch", 8443, count, TRANSFER_SIZE)


def resolve(through: Contender, count: int) -> None:
    load(through, "resolve", 53, count, NAMES)


def run(gateway: Gateway, rounds: int) -> None:
    raw = ADDRESSES["raw.test"]
    box = gateway.attach(allow=["raw.test:443,8443", "*.wild.test"])
    with (
        Daemon(gateway.world, [LOAD, "origin", raw, 443, REPLY_SIZE], (raw, 443)),
        Daemon(gateway.world, [LOAD, "origin", raw, 8443, TRANSFER_SIZE], (raw, 8443)),
        peers.haproxy_by_sni(gateway.directory) as haproxy,
        peers.unbound(gateway.directory) as unbound,
    ):
        proxies = [Contender.postern(gateway, box, box.resolve("raw.test")), haproxy]
        resolvers = [Contender.postern(gateway, box, box.gateway), unbound]
        workloads = [
            Workload("µs per TLS connection", proxies, connect, 5000, 1e6),
            Workload("seconds per GB", proxies, transfer, 8, 1e9 / TRANSFER_SIZE),
            Workload("µs per cached DNS answer", resolvers, resolve, 100_000, 1e6),
        ]
        compare(gateway, workloads, rounds)
