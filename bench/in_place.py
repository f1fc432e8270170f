"""What an in-place attachment costs: for each connection, and at a pod's start."""

import statistics
import time
from collections.abc import Iterator

from bench import load
from bench.load import REPLY_SIZE, work
from bench.measure import Contender, Workload, compare, pids_of
from lab import wire
from lab.gateway import Gateway
from lab.pod_network import PodNetwork
from lab.world import ADDRESSES

RUNNING_PODS, STARTS_PER_ROUND = 50, 40
STARTS_PER_NETWORK = 200  # the addresses of one subnet


def describe(title: str, seconds: list[float]) -> str:
    percentiles = [1000 * each for each in statistics.quantiles(seconds, n=100, method="inclusive")]
    return f"{title:46}median {percentiles[49]:.1f}, 99th percentile {percentiles[98]:.1f}"


def measure_starts(gateway: Gateway, rounds: int) -> Iterator[str]:
    """Times the plugin's process. The pod's link is still being moved when that exits, so this also
    times a request that is sent straight afterwards.
    """
    added, answered = [], []
    for number in range(RUNNING_PODS + rounds * STARTS_PER_ROUND):
        if number % STARTS_PER_NETWORK == 0:
            network = PodNetwork(gateway, "docker")
        pod = network.add()
        began = time.perf_counter()
        network.call_postern("ADD", pod, allow=["ok.test"])
        added.append(time.perf_counter() - began)
        with pod.connect(ADDRESSES["ok.test"], 80) as connection:
            connection.sendall(wire.get("ok.test"))
            if wire.read_response(connection)[0] != 200:
                raise RuntimeError("a new pod's first request failed")
        answered.append(time.perf_counter() - began)
        if number >= RUNNING_PODS:
            network.call_postern("DEL", pod)
            network.remove(pod)
            pod.delete()
    yield describe("ms that the CNI plugin adds to a start", added[RUNNING_PODS:])
    yield describe("ms until the pod's first request is answered", answered[RUNNING_PODS:])


def contender_on(gateway: Gateway, name: str, attach_mode: str) -> Contender:
    box = gateway.attach(allow=load.RULES, attach_mode=attach_mode)
    return Contender(name, box, box.resolve("raw.test"), pids_of(gateway))


def run(gateway: Gateway, rounds: int) -> None:
    with (
        Gateway(gateway.world, gateway.programs) as other,
        load.origin(gateway.world, 443, REPLY_SIZE),
    ):
        both = [
            contender_on(gateway, "Postern", "in_place"),
            contender_on(other.start(), "the yard", "netns"),
        ]
        fetch = work("fetch", 443, REPLY_SIZE)
        workload = Workload("µs per connection in place", both, fetch, 10_000, 1e6, turns=10)
        compare(gateway, [workload], rounds)
    print(f"With {RUNNING_PODS} pods running\n")
    print(*measure_starts(gateway, rounds), sep="\n")
