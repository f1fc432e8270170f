"""The time until a new sandbox's first output, and the host memory of an idle sandbox."""

import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import postern
from bench.bare_qemu import BareQemu
from lab.debian import ImageCache, Mirror
from lab.gateway import Gateway
from lab.netns import wait_for

MANY, IDLE = 20, 50
Timer = Callable[[int], list[float]]


class Launcher:
    def __init__(self, gateway: Gateway, config: dict[str, Any]) -> None:
        self.gateway, self.config = gateway, config
        self.client = postern.Client(gateway.state / "api.sock")
        with self.client.create() as box:
            command = Path(f"/proc/{gateway.vmm_of(box.id)}/cmdline").read_text()
        self.arguments = command.split("\0")[:-1]
        (self.booted,) = gateway.state.glob("images/default/*.booted")

    def start(self, expected: str, **options: Any) -> float:
        began = time.perf_counter()
        box = self.client.create(**options)
        next(box.exec(["echo", "hi"]).stream())
        took = time.perf_counter() - began
        if box.facts["start"] != expected:
            raise RuntimeError(f"a sandbox started from {box.facts['start']}, not {expected}")
        return took

    def clear(self) -> None:
        with ThreadPoolExecutor(MANY) as threads:
            list(threads.map(postern.Sandbox.delete, self.client.sandboxes()))

    def set_vm(self, **vm: Any) -> None:
        self.gateway.configure(vm=vm, **self.config)
        self.gateway.reload()
        wait_for(lambda: self.client.status()["pooled"] == vm.get("pool", 0), "the pool", 120)
        time.sleep(1)

    def timer(self, expected: str, **options: Any) -> Timer:
        def time_starts(count: int) -> list[float]:
            self.set_vm(boot_snapshots=expected != "cold", pool=count if expected == "pool" else 0)
            with ThreadPoolExecutor(count) as threads:
                times = list(threads.map(lambda _: self.start(expected, **options), range(count)))
            self.clear()
            return times

        return time_starts

    def time_bare(self, count: int) -> list[float]:
        self.set_vm()
        machines = [BareQemu(self.arguments, self.booted) for _ in range(count)]
        try:
            with ThreadPoolExecutor(count) as threads:
                return list(threads.map(BareQemu.first_output, machines))
        finally:
            for machine in machines:
                machine.close()

    def measure_idle_memory(self) -> None:
        def private(pid: int) -> float:
            counts = Path(f"/proc/{pid}/smaps_rollup").read_text()
            return sum(map(int, re.findall(r"Private_(?:Clean|Dirty): +(\d+)", counts))) / 1024

        def report(title: str) -> None:
            time.sleep(30)
            processes = (self.gateway.vmm_of, self.gateway.keeper_of)
            sizes = [sum(private(find(box.id)) for find in processes) for box in boxes]
            print(f"{title:20}{statistics.median(sizes):.1f} ({min(sizes):.1f}-{max(sizes):.1f})")

        self.set_vm()
        boxes = [self.client.create() for _ in range(IDLE)]
        print(f"MiB of private memory in each of {IDLE} VMs and its keeper, idle for 30 s")
        report("new")
        for box in boxes:
            box.run(["echo", "hi"]).check()
        report("after a command")
        print()
        self.clear()


def compare(timers: dict[str, Timer], count: int, rounds: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            times[name] += timer(count)
    floor = statistics.median(times["bare QEMU restore"])
    print(f"ms to the first output, {count} at once: median (least-most), and ratio to the first")
    for name, all_times in times.items():
        middle, spread = statistics.median(all_times), (min(all_times), max(all_times))
        shown = f"{middle * 1e3:.0f} ({spread[0] * 1e3:.0f}-{spread[1] * 1e3:.0f})"
        print(f"{name:20}{shown:24}{middle / floor:.2f}")
    print(flush=True)


def run(gateway: Gateway, rounds: int) -> None:
    with Mirror(gateway.world) as mirror:
        gateway.configure(**mirror.config)
        gateway.reload()
        ImageCache(gateway.world, "default").install(gateway)
        launcher = Launcher(gateway, mirror.config)
        timers = {
            "bare QEMU restore": launcher.time_bare,
            "from a snapshot": launcher.timer("snapshot"),
            "from the pool": launcher.timer("pool"),
            "cold": launcher.timer("cold"),
            "process isolation": launcher.timer("cold", isolation="process"),
        }
        compare(timers, 1, rounds)
        compare(timers, MANY, 1)
        launcher.measure_idle_memory()
