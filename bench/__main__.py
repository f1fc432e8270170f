"""Runs each workload through Postern and its peer in turn, and prints medians and their ratio."""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from bench import control, peers
from lab import wire
from lab.gateway import Gateway
from lab.netns import Namespace
from lab.paths import BUILD
from lab.processes import cpu_seconds
from lab.servers import Daemon
from lab.world import ADDRESSES, World

LOAD = BUILD / "release" / "bench" / "bench-load"
HELLO = wire.client_hello(b"raw.test", wire.extension(21, bytes(440)))
CONNECTIONS, REPLY_SIZE = 5000, 4000
TRANSFERS, TRANSFER_SIZE = 8, 250_000_000
QUERIES, NAMES = 100_000, 1000
# Postern writes what it has folded once a second, and that is part of its cost.
SETTLE_SECONDS = 1.2


@dataclass
class Contender:
    client: Namespace
    address: str
    pids: list[int]

    def load(self, mode: str, port: int, count: int, size: int) -> None:
        done = self.client.run(LOAD, mode, self.address, port, count, size, input=HELLO, text=False)
        if done.returncode != 0:
            raise RuntimeError(f"{mode} through {self.address}: {done.stderr.decode()}")

    def cpu_for(self, work: Callable[["Contender"], None]) -> float:
        before = sum(map(cpu_seconds, self.pids))
        work(self)
        time.sleep(SETTLE_SECONDS)
        return sum(map(cpu_seconds, self.pids)) - before


@dataclass
class Workload:
    title: str
    peer_name: str
    postern: Contender
    peer: Contender
    work: Callable[[Contender], None]
    scale: float  # from the seconds of one round to the title's unit

    def measure(self, rounds: int) -> str:
        ours, theirs = [], []
        self.work(self.postern)
        self.work(self.peer)
        time.sleep(SETTLE_SECONDS)
        for _ in range(rounds):
            ours.append(self.postern.cpu_for(self.work) * self.scale)
            theirs.append(self.peer.cpu_for(self.work) * self.scale)
        ratio = statistics.median(ours) / statistics.median(theirs)
        return f"{self.title:28}{spread(ours):22}{self.peer_name:9}{spread(theirs):22}{ratio:.2f}"


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g}-{max(values):.3g})"


def workloads(world: World, gateway: Gateway) -> list[Workload]:
    raw = ADDRESSES["raw.test"]
    for port, size in [(443, REPLY_SIZE), (8443, TRANSFER_SIZE)]:
        Daemon(world, [LOAD, "origin", raw, port, size], (raw, port))
    box = gateway.attach(allow=["raw.test:443,8443", "*.wild.test"])
    everyone = [process["pid"] for process in gateway.api("GET", "/v1/status")[1]["processes"]]
    proxy, resolver = (
        Contender(box, at, everyone) for at in (box.resolve("raw.test"), box.gateway)
    )
    client = peers.wire_client()
    haproxy, unbound = (
        Contender(client, peers.ADDRESS, [start(gateway.directory).process.pid])
        for start in (peers.start_haproxy, peers.start_unbound)
    )

    def connect(through: Contender) -> None:
        through.load("fetch", 443, CONNECTIONS, REPLY_SIZE)

    def transfer(through: Contender) -> None:
        through.load("fetch", 8443, TRANSFERS, TRANSFER_SIZE)

    def resolve(through: Contender) -> None:
        through.load("resolve", 53, QUERIES, NAMES)

    return [
        Workload("µs per TLS connection", "HAProxy", proxy, haproxy, connect, 1e6 / CONNECTIONS),
        Workload(
            "seconds per GB", "HAProxy", proxy, haproxy, transfer, 1e9 / TRANSFERS / TRANSFER_SIZE
        ),
        Workload("µs per cached DNS answer", "Unbound", resolver, unbound, resolve, 1e6 / QUERIES),
    ]


def compare_traffic(world: World, rounds: int) -> None:
    with Gateway(world, BUILD / "release") as gateway:
        everything = workloads(world, gateway.start())
        print(f"CPU time: the median (least-most) of {rounds} interleaved rounds\n")
        print(f"{'':28}{'Postern':22}{'Peer':31}Ratio")
        for workload in everything:
            print(workload.measure(rounds), flush=True)
        print(f"\nPostern's log was {gateway.must('log', 'verify').split(';')[0]}.\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 51), metavar="N")
    parser.add_argument("--only", choices=["traffic", "control"])
    arguments = parser.parse_args()
    world = World()
    if arguments.only != "control":
        compare_traffic(world, arguments.rounds)
    if arguments.only != "traffic":
        print(f"With {control.ATTACHED} sandboxes attached\n")
        with Gateway(world, BUILD / "release") as gateway:
            print(*control.measure_calls(gateway.start()), sep="\n")
        print(*control.measure_decisions(arguments.rounds), sep="\n")


if __name__ == "__main__":
    main()
