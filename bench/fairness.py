"""The latency that one sandbox's flood adds for another sandbox.

The gateway has the first core to itself. The two sandboxes and their origins share the second core,
where the flood runs at idle priority. The measured delay is therefore the wait in the gateway.
"""

import contextlib
import os
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from typing import Any

from bench import load
from bench.load import LOAD, NAMES, REPLY_SIZE, TRANSFER_SIZE
from bench.measure import cpu_of, pids_of, scheduled, spread
from lab import wire
from lab.gateway import Gateway
from lab.sandbox import Sandbox
from lab.world import ADDRESSES

PROBES = 1000
# For each flood: the SNI, then bench-load's mode, port, count and size. Each flood lasts longer
# than a probe.
FLOODS: dict[str, list[Any]] = {
    "Connections": ["raw.test", "fetch", 443, 200_000, REPLY_SIZE],
    "Queries": ["raw.test", "resolve", 53, 5_000_000, NAMES],
    "Denials": ["bad.test", "knock", 443, 1_000_000, 1],
    "Downloads": ["raw.test", "fetch", 8443, 500, TRANSFER_SIZE],
}


def probe(box: Sandbox) -> float:
    """Returns the 99th percentile, in ms, of a lookup plus a connection. Raises on any failure."""
    query, hello, times = wire.dns_query(b"api", b"test"), load.hello_to("api.test"), []
    with box.socket(socket.SOCK_DGRAM) as dns_socket, box.entered():
        for _ in range(PROBES):
            time.sleep(0.001)
            began = time.perf_counter()
            dns_socket.sendto(query, (box.gateway, 53))
            address = socket.inet_ntoa(dns_socket.recv(512)[-4:])
            if address != ADDRESSES["api.test"]:
                raise RuntimeError("a lookup failed")
            with socket.socket() as connection:
                connection.settimeout(10)
                connection.connect((address, 443))
                connection.sendall(hello)
                if len(wire.read_to_end(connection)) != REPLY_SIZE:
                    raise RuntimeError("a reply was not whole")
            times.append((time.perf_counter() - began) * 1000)
    return statistics.quantiles(times, n=100)[98]


@contextlib.contextmanager
def flooding(box: Sandbox, core: int, host: str, mode: str, *numbers: int) -> Iterator[None]:
    address = box.gateway if mode == "resolve" else box.resolve("raw.test")
    with scheduled(core, os.SCHED_IDLE):
        flood = box.start(LOAD, mode, address, *numbers, stdin=subprocess.PIPE)
    try:
        assert flood.stdin
        with flood.stdin as feed:
            feed.write(load.hello_to(host))
        time.sleep(0.5)
        yield
        if flood.poll() is not None:
            raise RuntimeError(f"the flood of '{mode}' ended before the probe did")
    finally:
        flood.kill()
        flood.wait()


def run(gateway: Gateway, rounds: int) -> None:
    first, second = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    gateway.stop()
    with scheduled(first):
        gateway.start()
    loud, quiet = gateway.attach(allow=load.RULES), gateway.attach(allow=["api.test"])
    times: dict[str, list[float]] = {name: [] for name in ["None", *FLOODS]}
    shares: dict[str, list[float]] = {name: [] for name in times}
    pids = pids_of(gateway)
    with contextlib.ExitStack() as stack:
        with scheduled(second, os.SCHED_IDLE):
            stack.enter_context(load.origin(gateway.world, 443, REPLY_SIZE))
            stack.enter_context(load.origin(gateway.world, 8443, TRANSFER_SIZE))
        stack.enter_context(scheduled(second))
        stack.enter_context(load.origin(gateway.world, 443, REPLY_SIZE, "api.test"))
        for name in [*times] * rounds:
            with (
                flooding(loud, second, *FLOODS[name])
                if name in FLOODS
                else contextlib.nullcontext()
            ):
                began, used = time.monotonic(), cpu_of(pids)
                times[name].append(probe(quiet))
                shares[name].append(100 * (cpu_of(pids) - used) / (time.monotonic() - began))
    print(f"{'Flood':14}{'Another sandbox, 99th percentile, ms':40}Gateway's core, % busy")
    for name in times:
        print(f"{name:14}{spread(tuple(times[name])):40}{statistics.median(shares[name]):.0f}")
    print()
