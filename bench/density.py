"""The gateway's memory at rest, per idle tunnel and per sandbox, and its CPU with 2,000
sandboxes.
"""

import contextlib
import resource
import socket
import time
from dataclasses import dataclass

from bench import load
from bench.control import Stopwatch
from bench.load import NAMES, REPLY_SIZE, work
from bench.measure import Contender, Workload, compare, pids_of, round_robin
from lab.gateway import Gateway
from lab.processes import descriptor_count, proportional_kib
from lab.sandbox import Sandbox
from lab.world import ADDRESSES

TUNNELS, FEW, MANY, TIMED = 8000, 20, 2000, 200


@dataclass
class ResourceUsage:
    kib: int
    descriptors: int

    @staticmethod
    def of(gateway: Gateway) -> "ResourceUsage":
        time.sleep(2)  # let coalesced and pending records be written
        pids = pids_of(gateway)
        return ResourceUsage(sum(map(proportional_kib, pids)), sum(map(descriptor_count, pids)))

    def report_since(self, before: "ResourceUsage", title: str, count: int) -> None:
        kib, descriptors = self.kib - before.kib, self.descriptors - before.descriptors
        print(f"{title:36}{kib / count:.2f} KiB, {descriptors / count:.2f} descriptors", flush=True)


def attach(gateway: Gateway, count: int, watch: Stopwatch) -> list[Sandbox]:
    boxes = []
    for _ in range(count):
        path = gateway.new_namespace().path
        request = {"netns": str(path), "policy": {"allow": load.RULES}}
        info = watch.call("POST", "/v1/sandboxes", request)
        boxes.append(Sandbox(path, info, gateway.world.authority.certificate))
    return boxes


def hold_tunnels(gateway: Gateway, boxes: list[Sandbox]) -> None:
    """Measures idle tunnels that have carried bytes both ways, after warming up the audit ring."""
    address, hello = boxes[0].resolve("raw.test"), load.hello_to("raw.test")
    with load.origin(gateway.world, 443, REPLY_SIZE):
        work("fetch", 443, REPLY_SIZE)(Contender.postern(gateway, boxes[0], address), 50_000)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(gateway.world.socket())
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((ADDRESSES["raw.test"], 443))
        listener.listen()
        before = ResourceUsage.of(gateway)
        for number in range(TUNNELS):
            client = stack.enter_context(boxes[number % len(boxes)].connect(address, 443))
            client.sendall(hello)
            server = stack.enter_context(listener.accept()[0])
            server.sendall(server.recv(len(hello)))
            client.recv(len(hello))
        ResourceUsage.of(gateway).report_since(before, f"An idle tunnel, of {TUNNELS:,}", TUNNELS)


def compare_costs(full: Gateway, many: list[Sandbox], rounds: int) -> None:
    """Compares CPU cost with a second gateway that has only FEW sandboxes."""
    with Gateway(full.world, full.programs) as sparse, load.origin(full.world, 443, REPLY_SIZE):
        few = attach(sparse.start(), FEW, Stopwatch(sparse))
        connect, resolve = work("fetch", 443, REPLY_SIZE), work("resolve", 53, NAMES)
        workloads = []
        for busy in (many[:: MANY // FEW], many):
            for title, job, count in [("connection", connect, 8000), ("answer", resolve, 10**5)]:
                pair = [
                    round_robin(full, busy, "Postern", job is connect),
                    round_robin(sparse, few, f"{FEW} in all", job is connect),
                ]
                workloads.append(
                    Workload(f"µs per {title}, {len(busy)} busy", pair, job, count, 1e6, turns=4)
                )
        compare(full, workloads, rounds)


def run(gateway: Gateway, rounds: int) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    print(f"{'At rest, all processes':36}{ResourceUsage.of(gateway).kib / 1024:.1f} MiB PSS")
    watch = Stopwatch(gateway)
    boxes = attach(gateway, FEW, watch)
    hold_tunnels(gateway, boxes)
    gateway.stop()  # otherwise the sandboxes would reuse the memory that the tunnels freed
    watch, before = Stopwatch(gateway.start()), ResourceUsage.of(gateway)
    boxes += attach(gateway, MANY - FEW, watch)
    ResourceUsage.of(gateway).report_since(before, f"An idle sandbox, of {MANY:,}", MANY - FEW)
    watch.times = watch.times[-TIMED:]
    print(watch.report(f"ms to attach the last {TIMED}"), end="\n\n")
    compare_costs(gateway, boxes, rounds)
