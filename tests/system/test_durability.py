"""The log under a torn write, a full disk and a flood. test_faults.py kills its processes."""

import contextlib
import os
import signal
import subprocess

import pytest

from lab import wire
from lab.audit import segments
from lab.netns import wait_for
from lab.registries import CONFIG
from lab.world import ADDRESSES


@pytest.mark.parametrize(
    ("tail", "is_new_file"),
    [(b'{"v":1,"seq":3,"ti', False), (bytes(300_000), False), (b'{"v":1', True)],
    ids=["cut", "zeros", "new file"],
)
def test_a_torn_last_line_is_recovered_and_recorded(make_gateway, tail, is_new_file):
    gateway = make_gateway().start()
    gateway.stop()
    (segment,) = segments(gateway.state)
    if is_new_file:
        segment = segment.with_stem(f"{len(segment.read_bytes().splitlines()) + 1:016}")
        segment.touch()
        os.chown(segment, segment.parent.stat().st_uid, -1)
    with segment.open("ab") as file:
        file.write(tail)
    assert "Part of a line" in gateway.must("log", "verify")
    gateway.start()
    assert [r["size"] for r in gateway.records("--reason", "torn_record")] == [len(tail)]
    gateway.must("log", "verify")


@contextlib.contextmanager
def small_disk(gateway):
    (log := gateway.state / "audit").mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "log", log], check=True)
    try:
        yield lambda: subprocess.run(["mount", "-o", "remount,size=64m", log], check=True)
    finally:
        gateway.stop()
        subprocess.run(["umount", "-l", log], check=True)


def request_until(box, path, is_done, most):
    statuses = []
    while not is_done(statuses) and len(statuses) < most:
        with box.connect(ADDRESSES["ok.test"], 80) as connection:
            for _ in range(100):
                connection.sendall(wire.get("ok.test", path))
                statuses.append(wire.read_response(connection)[0])
    return statuses


def test_with_a_full_disk_contacts_stop_and_none_goes_unrecorded(world, make_gateway):
    gateway, path = make_gateway(), "/deny/" + "x" * 700
    with small_disk(gateway) as enlarge:
        box, doomed = (gateway.start().attach(allow=["ok.test"]), gateway.attach())
        assert request_until(box, path, lambda statuses: 503 in statuses, 3000)[-1] == 503
        assert gateway.api("GET", "/readyz")[1]["detail"] == "the audit log cannot be written"
        gateway.must("quarantine", doomed.name)
        enlarge()
        wait_for(lambda: box.curl("-f", "http://ok.test/").returncode == 0, "service")
        seen = sum(request[3] == path for request in world.web.requests())
        served = [r for r in gateway.records("--type", "http") if r.get("status") == 200]
        assert len(served) == seen + 1 and gateway.records("--reason", "log_full")
        quarantine = gateway.records("--sandbox", doomed.name)[-1]
        assert quarantine["policy"] in [r["policy"] for r in gateway.records("--type", "policy")]
        gateway.must("log", "verify")


def test_with_a_full_disk_no_hit_goes_unrecorded(make_gateway, registries):
    gateway, place = make_gateway(registries=CONFIG), registries.npm("a", "1.0.0")
    request, statuses = wire.get("npm.test", place.removeprefix("npm.test")), []
    with small_disk(gateway) as enlarge:
        box = gateway.start().attach_governed("npm")
        with box.inspected("npm.test") as connection:
            while statuses[-2:] != [503] * 2 and len(statuses) < 50_000:
                connection.sendall(request)
                statuses.append(wire.read_response(connection)[0])
        assert set(statuses[:-2]) == {200} and statuses[-1] == 503
        enlarge()
        wait_for(lambda: box.outcome(place) == "served", "service")
        served = gateway.records("--type", "package", "--verdict", "allow")
        assert len(served) == statuses.count(200) + 1
        assert gateway.records("--type", "http", "--reason", "log_full")


def test_a_request_that_a_full_disk_stops_on_a_kept_connection_is_recorded(make_gateway):
    gateway = make_gateway()
    with small_disk(gateway) as enlarge:
        box = gateway.start().attach(allow=["ok.test"])
        with box.connect(ADDRESSES["ok.test"], 80) as kept:
            kept.sendall(wire.get("ok.test", "/"))
            assert wire.read_response(kept)[0] == 200
            request_until(box, "/deny/" + "x" * 700, lambda statuses: 503 in statuses, 3000)
            kept.sendall(wire.get("ok.test", "/late"))
            assert wire.read_response(kept)[0] == 503
        enlarge()
        wait_for(lambda: box.curl("-f", "http://ok.test/").returncode == 0, "service")
        assert "/late" in [r.get("path") for r in gateway.records("--reason", "log_full")]


def test_with_drop_they_go_on_and_the_loss_is_counted_exactly(make_gateway):
    gateway = make_gateway(audit={"on_full": "drop"})
    with small_disk(gateway) as enlarge:
        box = gateway.start().attach(allow=["ok.test"])
        statuses = request_until(box, "/drop/" + "x" * 700, lambda _: False, 6000)
        assert set(statuses) == {200} and gateway.api("GET", "/readyz")[0] == 200
        wait_for(
            lambda: (
                box.run("ss", "-Htn", "state", "connected", "exclude", "time-wait").stdout == ""
            ),
            "closing",
        )
        gateway.restart_worker("proxyd")
        enlarge()
        (loss,) = wait_for(lambda: gateway.records("--reason", "records_lost"), "the count")
        kept = gateway.records("--type", "http,connect,close")
        assert loss["count"] > 0 and loss["count"] + len(kept) == 6000 + 2 * 60


def test_a_flood_of_denials_is_throttled_and_costs_no_other_a_record(gateway):
    loud, quiet = gateway.attach(), gateway.attach()
    for number in range(6000):
        loud.ask(f"n{number}.test")
        if number % 100 == 0:
            quiet.ask(f"n{number}.test")
    gateway.must("detach", loud.name, quiet.name)
    flood = gateway.records("--sandbox", loud.name, "--type", "dns")
    assert sum(record.get("count", 1) for record in flood) == 6000 and len(flood) < 5000
    assert {r["reason"] for r in flood if r.get("event") == "throttled"} == {"not_allowed"}
    hosts = [r["host"] for r in gateway.records("--sandbox", quiet.name, "--type", "dns")]
    assert hosts == [f"n{number}.test" for number in range(0, 6000, 100)]


def test_a_flood_of_contacts_that_outruns_the_log_stops_only_its_own_sandbox(make_gateway):
    gateway = make_gateway().start()
    loud, quiet = (gateway.attach(allow=["ok.test"]) for _ in range(2))
    frozen = gateway.pids("supervisor") + gateway.pids("auditd")  # or it would be restarted
    try:
        for pid in frozen:
            os.kill(pid, signal.SIGSTOP)
        flood = request_until(loud, "/" + "x" * 700, lambda statuses: 503 in statuses, 12000)
        assert flood[-1] == 503
        assert request_until(quiet, "/", lambda _: False, 200) == [200] * 200
    finally:
        for pid in reversed(frozen):
            os.kill(pid, signal.SIGCONT)
    assert len(gateway.records("--sandbox", quiet.name, "--type", "http")) == 200
    wait_for(lambda: loud.curl("-f", "http://ok.test/").returncode == 0, "service")
