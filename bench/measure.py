"""CPU time for the same work through Postern and through its peers, in interleaved rounds."""

import contextlib
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lab.gateway import Gateway
from lab.netns import Namespace
from lab.processes import cpu_seconds
from lab.sandbox import Sandbox

# Postern writes its coalesced records once a second, and that work counts towards its cost.
SETTLE_SECONDS = 1.2
# A cheap key exchange for h2load, for workloads that do not measure handshakes.
QUICK_CURVE = "--groups=P-256"


@dataclass
class Contender:
    name: str
    client: Namespace
    address: str
    pids: list[int]
    share: float = 1  # the fraction of each round's work to do; less for a slow peer
    others: list[Path] = field(default_factory=list)  # client namespaces, used in rotation

    @staticmethod
    def postern(gateway: Gateway, client: Namespace, address: str) -> "Contender":
        return Contender("Postern", client, address, pids_of(gateway))


@dataclass
class Ratio:
    title: str
    peer: str
    value: float


RATIOS: list[Ratio] = []  # every comparison so far, for the plot


def pids_of(gateway: Gateway) -> list[int]:
    return [process["pid"] for process in gateway.api("GET", "/v1/status")[1]["processes"]]


def round_robin(gateway: Gateway, boxes: list[Sandbox], name: str, by_name: bool) -> Contender:
    address = boxes[0].resolve("raw.test") if by_name else boxes[0].gateway
    return Contender(name, boxes[0], address, pids_of(gateway), others=[b.path for b in boxes])


def cpu_of(pids: list[int]) -> float:
    return sum(map(cpu_seconds, pids))


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@contextlib.contextmanager
def scheduled(core: int, policy: int = os.SCHED_OTHER) -> Iterator[None]:
    """Pins this process to a core and sets its scheduling policy. New children inherit both."""
    cores, before = os.sched_getaffinity(0), (os.sched_getscheduler(0), os.sched_getparam(0))
    os.sched_setaffinity(0, {core})
    os.sched_setscheduler(0, policy, os.sched_param(0))
    try:
        yield
    finally:
        os.sched_setscheduler(0, *before)
        os.sched_setaffinity(0, cores)


@dataclass
class Workload:
    title: str
    contenders: list[Contender]  # Postern first
    work: Callable[[Contender, int], None]
    count: int
    scale: float  # converts seconds per operation to the title's unit
    # The number of slices per round. The machine's speed drifts within a round, so work with no
    # startup cost is interleaved in slices.
    turns: int = 1

    def run_round(self) -> list[float]:
        """Runs one round, and returns each contender's CPU cost."""
        costs = [0.0] * len(self.contenders)
        order = list(enumerate(self.contenders))
        for turn in range(self.turns):
            for i, contender in order:
                count = int(self.count * contender.share / self.turns)
                if turn == 0:
                    costs[i] = cpu_of(contender.pids)
                self.work(contender, count)
                if turn == self.turns - 1:
                    time.sleep(SETTLE_SECONDS)
                    used = cpu_of(contender.pids) - costs[i]
                    costs[i] = used / (count * self.turns) * self.scale
            order.reverse()  # so that nobody always runs first
        return costs

    def report(self, rounds: int) -> None:
        costs = [self.run_round() for _ in range(1 + rounds)]
        ours, *others = zip(*costs[1:], strict=True)  # the first round is a warm-up
        start = f"{self.title:32}{spread(ours):22}"
        for peer, theirs in zip(self.contenders[1:], others, strict=True):
            ratios = tuple(our / their for our, their in zip(ours, theirs, strict=True))
            print(f"{start:54}{peer.name:11}{spread(theirs):24}{spread(ratios)}", flush=True)
            RATIOS.append(Ratio(self.title, peer.name, statistics.median(ratios)))
            start = ""


def h2load(contender: Contender, count: int, *arguments: str) -> None:
    command = ["h2load", "-n", count, "-c", 8, f"--connect-to={contender.address}:443", *arguments]
    output = contender.client.run(*command).stdout
    if f"status codes: {count} 2xx" not in output:
        raise RuntimeError(f"h2load through {contender.name}: {output}")


def spread(values: tuple[float, ...]) -> str:
    def short(value: float) -> str:
        return f"{value:.0f}" if value >= 100 else f"{value:.3g}"

    return f"{short(statistics.median(values))} ({short(min(values))}-{short(max(values))})"


def compare(gateway: Gateway, workloads: list[Workload], rounds: int) -> None:
    print(f"CPU time: the median (least-most) of {rounds} interleaved rounds\n")
    print(f"{'':32}{'Postern':22}{'Peer':35}Ratio")
    for workload in workloads:
        workload.report(rounds)
    print(f"\nPostern's log was {gateway.cli_ok('log', 'verify').split(';')[0]}.\n")
