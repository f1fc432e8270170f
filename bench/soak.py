"""Twenty minutes of mixed traffic, while sandboxes come and go."""

import collections
import itertools
import json
import subprocess
import time

from bench import load
from bench.density import ResourceUsage
from bench.load import REPLY_SIZE, work
from bench.measure import Contender, h2load, pids_of
from bench.packages import hits, publish_small, start_registries
from lab.gateway import Gateway
from lab.processes import proportional_kib
from lab.sandbox import Sandbox
from lab.world import ADDRESSES

MINUTES, REPORTS, RESIDENTS = 20, 10, 50
DOWNLOAD_SIZE = 20_000_000
WATCHED = [("raw.test", 443), ("raw.test", 8443), ("ok.test", 443), ("bad.test", 443)]


def attach_new(gateway: Gateway, number: int) -> Sandbox:
    """Attaches a sandbox with a policy and a tenant that no earlier sandbox had."""
    rules = [*load.RULES, "GET ok.test/**", f"own-{number}.test"]
    return gateway.attach("--packages", "npm", "--tenant", f"t{number}", allow=rules)


def use(gateway: Gateway, box: Sandbox, packages: list[str]) -> None:
    def to(host: str) -> Contender:
        return Contender("Postern", box, box.resolve(host), [])

    work("fetch", 443, REPLY_SIZE)(to("raw.test"), 200)
    work("fetch", 8443, DOWNLOAD_SIZE)(to("raw.test"), 1)
    work("knock", 443, 1, load.hello_to("bad.test"))(to("raw.test"), 50)
    work("tunnel", 3128, REPLY_SIZE)(Contender("Postern", box, box.gateway, []), 50)
    work("resolve", 53, 100)(Contender("Postern", box, box.gateway, []), 1000)
    h2load(to("ok.test"), 80, "https://ok.test/")
    hits(packages)(to("npm.test"), 80)
    gateway.cli_ok("log", "--sandbox", box.id, "--summary")


def count_logged(gateway: Gateway) -> collections.Counter[tuple[str, int]]:
    counts: collections.Counter[tuple[str, int]] = collections.Counter()
    command = gateway.command("log", "--json", "--type", "connect", "--verdict", "allow")
    with subprocess.Popen(command, env=gateway.environment, stdout=subprocess.PIPE) as reader:
        for record in map(json.loads, reader.stdout or []):
            counts[record["host"], record["port"]] += 1
    return counts


def run(gateway: Gateway, _rounds: int) -> None:
    world = gateway.world
    with (
        start_registries(gateway) as registries,
        load.origin(world, 443, REPLY_SIZE),
        load.origin(world, 8443, DOWNLOAD_SIZE),
    ):
        files = publish_small(registries, 10)
        numbers, contacts, began = itertools.count(), world.contacts(), time.monotonic()
        boxes = collections.deque(attach_new(gateway, next(numbers)) for _ in range(RESIDENTS))
        print("Minute  MiB PSS  Of it, not files  Descriptors")
        for minute in range(MINUTES // REPORTS, MINUTES + 1, MINUTES // REPORTS):
            while time.monotonic() < began + 60 * minute:
                boxes.append(attach_new(gateway, next(numbers)))
                use(gateway, boxes[RESIDENTS // 2], files)
                gateway.cli_ok("detach", (oldest := boxes.popleft()).id)
                oldest.delete()
            held = ResourceUsage.of(gateway)
            own = sum(proportional_kib(pid, "Pss_Anon") for pid in pids_of(gateway))
            figures = f"{held.kib / 1024:9.1f}{own / 1024:18.1f}{held.descriptors:13}"
            print(f"{minute:6}{figures}", flush=True)
        seen, logged = world.contacts() - contacts, count_logged(gateway)
    print(f"\n{next(numbers):,} sandboxes\n{'Connections to':20}{'Seen':>10}{'Logged':>10}")
    for host, port in WATCHED:
        print(f"{host:15}{port:<5}{seen[ADDRESSES[host], port]:10}{logged[host, port]:10}")
    print(f"The log was {gateway.cli_ok('log', 'verify').split(';')[0]}.\n")
    if any(seen[ADDRESSES[host], port] > logged[host, port] for host, port in WATCHED):
        raise RuntimeError("an origin saw a connection that is not in the log")
