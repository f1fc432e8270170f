"""The latency of attaching a sandbox and of changing a policy, and the cost of a large policy."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from typing import Any

from lab import wire
from lab.gateway import ApiConnection, Gateway
from lab.paths import BUILD
from lab.sandbox import Sandbox
from lab.servers import ScriptedServer
from lab.world import ADDRESSES

DECIDE = BUILD / "release" / "bench" / "bench-decide"
ATTACHED, ATTACHMENTS, CHANGES = 200, 200, 1000


class Stopwatch:
    """Times API calls on one connection, from sending the request to the end of the response."""

    def __init__(self, gateway: Gateway) -> None:
        self.connection = ApiConnection(gateway.state / "api.sock")
        self.times: list[float] = []

    def call(self, method: str, path: str, body: Any) -> Any:
        request, began = json.dumps(body).encode(), time.perf_counter()
        self.connection.request(method, path, request)
        response = self.connection.getresponse()
        answer = response.read()
        self.times.append((time.perf_counter() - began) * 1000)
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {answer.decode()}")
        return json.loads(answer)

    def report(self, title: str) -> str:
        percentiles = statistics.quantiles(self.times, n=100)
        self.times = []
        return f"{title:28}median {percentiles[49]:.2f}, 99th percentile {percentiles[98]:.2f}"


def measure_calls(gateway: Gateway) -> Iterator[str]:
    watch, boxes = Stopwatch(gateway), []
    for number in range(ATTACHED + ATTACHMENTS):
        path = gateway.new_namespace().path
        policy = {"extends": ["github"], "allow": [f"n{number}.wild.test"]}
        info = watch.call("POST", "/v1/sandboxes", {"netns": str(path), "policy": policy})
        if number < ATTACHED:
            boxes.append(Sandbox(path, info, gateway.world.authority.certificate))
            watch.times = []
        else:
            gateway.api("DELETE", f"/v1/sandboxes/{info['id']}")
    yield watch.report("ms to attach a namespace")

    with ScriptedServer(gateway.world, ADDRESSES["db.test"], 7000, wire.echo):
        for number in range(CHANGES // 2):
            box = boxes[number % ATTACHED]
            route = f"/v1/sandboxes/{box.id}/policy"
            watch.call("PATCH", route, {"allow": ["db.test:7000"]})
            with box.connect("db.test", 7000) as flow:
                was_open = wire.is_echoed(flow)
                watch.call("PATCH", route, {"deny": ["db.test:7000"]})
                if not was_open or wire.is_echoed(flow):
                    raise RuntimeError("a change was not in force when its call returned")
    yield watch.report("ms to change a policy")


def measure_decisions(rounds: int) -> Iterator[str]:
    def once(rules: int, targets: int) -> float:
        return float(subprocess.check_output([DECIDE, str(rules), str(targets)]))

    for targets in (1000, 100_000):
        pairs = [(once(10, targets), once(100_000, targets)) for _ in range(rounds)]
        few, many = (statistics.median(pair[side] for pair in pairs) for side in range(2))
        title = f"ns to decide, {targets:,} names"
        yield f"{title:28}10 rules {few:.0f}, 100,000 rules {many:.0f}, ratio {many / few:.2f}"


def run(gateway: Gateway, rounds: int) -> None:
    print(f"With {ATTACHED} sandboxes attached\n")
    print(*measure_calls(gateway), *measure_decisions(rounds), sep="\n")
