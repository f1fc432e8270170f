"""The gateway fails closed: processes are killed and frozen, and disks fail, under traffic."""

import collections
import contextlib
import itertools
import os
import random
import signal
import statistics
import threading
import time

import pytest
from fault_kinds import FAULTS
from fault_scenario import FaultScenario

from lab.disk import MIB, Disk
from lab.netns import wait_for
from lab.processes import is_alive
from lab.servers import ScriptedServer
from lab.world import ADDRESSES

SEED = int(os.environ.get("POSTERN_SEED", "1"))
RAW = ADDRESSES["raw.test"]


@pytest.fixture
def large_disk(tmp_path):
    with Disk(tmp_path, 1024 * MIB) as created:
        yield created


def test_no_fault_under_traffic_lets_anything_out_or_loses_a_record(
    world, large_disk, make_gateway
):
    """Injects each fault once, or as many faults as ./dev faults asks for. Prints
    recovery times.
    """
    rng, waits = random.Random(SEED), collections.defaultdict(list)
    count = int(os.environ.get("POSTERN_FAULTS", len(FAULTS)))
    rounds = (rng.sample(list(FAULTS), len(FAULTS)) for _ in range(count))
    with FaultScenario(
        world, make_gateway(state=large_disk.root / "state"), large_disk, SEED
    ) as scenario:
        scenario.start()
        for name in itertools.islice(itertools.chain.from_iterable(rounds), count):
            time.sleep(rng.uniform(0.05, 0.3))
            next(fault := FAULTS[name](scenario, rng))
            began = time.monotonic()
            next(fault, None)
            wait_for(scenario.is_served, f"service after: {name}", 20)
            waits[name].append(time.monotonic() - began)
        records = scenario.check()
    print(f"\n{count} faults, {records} records, {len(scenario.acknowledged)} writes.")
    print("Seconds until all was served again:")
    for name, times in sorted(waits.items(), key=lambda item: max(item[1])):
        print(f"{name:20} median {statistics.median(times):.2f}, most {max(times):.2f}")
    print(sum(wait > 2 for times in waits.values() for wait in times), "took over two seconds")


@pytest.mark.parametrize("role", ["proxyd", "dnsd", "control", "auditd"])
def test_a_frozen_process_is_replaced(make_gateway, role):
    gateway = make_gateway().start()
    box = gateway.attach(allow=["ok.test"])
    (frozen,) = gateway.pids(role)
    os.kill(frozen, signal.SIGSTOP)
    assert gateway.attach(allow=["ok.test"]).curl("https://ok.test/").returncode == 0
    wait_for(lambda: not is_alive(frozen), "its end")
    assert box.curl("https://ok.test/").returncode == 0
    assert "stopped answering" in gateway.records("--type", "alert")[0]["detail"]


def test_attachments_stay_consistent_when_control_is_killed_repeatedly(make_gateway):
    gateway = make_gateway().start()
    rng, stopping, killed = random.Random(SEED), threading.Event(), threading.Event()

    def kill_now_and_then():
        for _ in range(12):
            if stopping.wait(rng.uniform(0.1, 0.4)):
                return
            with contextlib.suppress(Exception):
                os.kill(*gateway.pids("control"), signal.SIGKILL)
                killed.set()

    killer = threading.Thread(target=kill_now_and_then)
    killer.start()
    kept = []
    try:
        for number in itertools.takewhile(lambda _: killer.is_alive(), range(500)):
            box = gateway.attach(allow=["ok.test"])
            if number % 3:
                gateway.cli_ok("detach", box.name)
            else:
                kept.append(box)
    finally:
        stopping.set()
        killer.join()
    assert killed.is_set()
    gateway.wait_until_ready()
    assert [s["id"] for s in gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"]] == [
        b.id for b in kept
    ]
    assert gateway.yard.run("ip", "-o", "link", "show", "type", "veth").stdout.count("\n") == len(
        kept
    )
    assert all(box.curl("https://ok.test/").returncode == 0 for box in kept)


def test_a_sandbox_has_no_network_while_the_gateway_is_stopped_then_recovers(world, make_gateway):
    gateway = make_gateway().start()
    box = gateway.attach(allow=["raw.test:7000"])
    address = box.resolve("raw.test")
    with ScriptedServer(world, RAW, 7000, lambda peer: peer.sendall(b"hi")) as server:
        gateway.stop()
        with pytest.raises(ConnectionRefusedError):
            box.connect(address, 7000)
        assert server.accepted == 0
        gateway.configure(workers=3)
        gateway.start()
        with box.connect(address, 7000) as connection:
            assert connection.recv(2) == b"hi"
