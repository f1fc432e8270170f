"""When another program fills the disk, no traffic goes unrecorded and space can still be freed."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

import postern
from lab import wire
from lab.archive import HOST, Archive, pool_path
from lab.audit import segments
from lab.disk import MIB
from lab.netns import wait_for
from lab.registries import CONFIG
from lab.world import ADDRESSES

LONG_PATH = "/" + "x" * 700


def wait_until_refusing(gateway):
    wait_for(lambda: gateway.api("GET", "/readyz")[0] == 503, "the disk to be found full")


def wait_until_served(box):
    wait_for(lambda: box.curl("-f", "http://ok.test/").returncode == 0, "service")


def test_a_full_disk_stops_traffic_and_none_goes_unrecorded(world, disk, on_disk):
    gateway, path = on_disk().start(), "/deny" + LONG_PATH
    box, suspect = gateway.attach(allow=["ok.test"]), gateway.attach()
    box.request_until(path, bool, 100)
    with disk.filled():
        assert box.request_until(path, lambda statuses: 503 in statuses, 30_000)[-1] == 503
        assert "its disk is full" in gateway.api("GET", "/readyz")[1]["detail"]
        gateway.cli_ok("quarantine", suspect.name)
    wait_until_served(box)
    seen = sum(request[3] == path for request in world.web.requests())
    served = [r for r in gateway.records("--type", "http") if r.get("status") == 200]
    assert len(served) == seen + 1 and gateway.records("--reason", "log_full")
    quarantine = gateway.records("--sandbox", suspect.name)[-1]
    assert quarantine["policy"] in [r["policy"] for r in gateway.records("--type", "policy")]
    gateway.cli_ok("log", "verify")


def test_no_cache_hit_goes_unrecorded_on_a_full_disk(disk, on_disk, registries):
    gateway, location = on_disk(registries=CONFIG).start(), registries.npm("a", "1.0.0")
    request, statuses = wire.get("npm.test", location.removeprefix("npm.test")), []
    box = gateway.attach_with_packages("npm")
    assert box.outcome(location) == "served"
    with box.inspected("npm.test") as connection, disk.filled():
        while statuses[-2:] != [503] * 2 and len(statuses) < 50_000:
            connection.sendall(request)
            statuses.append(wire.read_response(connection)[0])
    assert set(statuses[:-2]) <= {200} and statuses[-1] == 503
    wait_for(lambda: box.outcome(location) == "served", "service")
    served = gateway.records("--type", "package", "--verdict", "allow")
    assert len(served) == statuses.count(200) + 2
    assert gateway.records("--type", "http", "--reason", "log_full")


def test_a_request_refused_for_a_full_disk_on_an_open_connection_is_recorded(disk, on_disk):
    gateway = on_disk().start()
    box = gateway.attach(allow=["ok.test"])
    with box.connect(ADDRESSES["ok.test"], 80) as kept:
        kept.sendall(wire.get("ok.test", "/"))
        assert wire.read_response(kept)[0] == 200
        with disk.filled():
            wait_until_refusing(gateway)
            kept.sendall(wire.get("ok.test", "/late"))
            assert wire.read_response(kept)[0] == 503
    wait_until_served(box)
    assert "/late" in [r.get("path") for r in gateway.records("--reason", "log_full")]


def test_on_full_drop_keeps_traffic_flowing_and_counts_lost_records_exactly(disk, on_disk):
    gateway = on_disk(audit={"on_full": "drop"}).start()
    box = gateway.attach(allow=["ok.test"])
    connected = ["ss", "-Htn", "state", "connected", "exclude", "time-wait"]
    with disk.filled():
        statuses = box.request_until("/drop" + LONG_PATH, lambda _: False, 8000)
        assert set(statuses) == {200} and gateway.api("GET", "/readyz")[0] == 200
        wait_for(lambda: box.run(*connected).stdout == "", "closing")
        gateway.restart_worker("proxyd")
    losses = wait_for(lambda: gateway.records("--reason", "records_lost"), "the count")
    kept = gateway.records("--type", "http,connect,close")
    assert sum(loss["count"] for loss in losses) + len(kept) == 8000 + 2 * 80


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_on_a_full_disk_the_gateway_starts_refuses_traffic_and_can_delete(
    world, disk, on_disk, stop
):
    with Archive(world) as archive:
        archive.publish({("big", "1.0"): os.urandom(MIB)})
        gateway = on_disk(**archive.config).start()
        box = gateway.attach("--packages=apt", allow=["ok.test"])
        box.curl("-fo/dev/null", f"http://{HOST}/debian/{pool_path('big')}").check_returncode()
    gateway.cli_ok("create", "--name=job", "--isolation=process", "--volume=v:/v")
    gateway.cli_ok("exec", "job", "--", "sh", "-c", "head -c 1M /dev/urandom >/v/data")
    gateway.cli_ok("token", "create", "--role=auditor", "--name=t")
    with disk.filled():
        gateway.stop(stop)
        with disk.filled():  # also fill the space that stopping freed
            gateway.start()
            wait_until_refusing(gateway)
            assert box.curl("-f", "http://ok.test/").returncode != 0
            assert "its disk is full" in gateway.cli_ok("status")
            for refused in (["exec", "job", "true"], ["run", "--isolation=process", "true"]):
                assert "(disk_full)" in gateway.cli(*refused).stderr
            gateway.cli_ok("token", "revoke", "t")
            gateway.cli_ok("cache", "prune", "--all")
            gateway.cli_ok("rm", "job")
            gateway.cli_ok("volume", "rm", "v")
            assert disk.free == 0  # freed space first refills the blocks reserved for root
            for emptied in ("cache/sha256", "control/volumes"):
                assert not list((gateway.state / emptied).iterdir())
            assert [r["event"] for r in gateway.records("--type=sandbox")][-1] == "remove"
    wait_until_served(box)
    gateway.cli_ok("log", "verify")


@pytest.mark.parametrize("segment_size", ["64MiB", "128KiB"])
def test_lowering_max_size_prunes_the_log_on_a_full_disk(disk, on_disk, segment_size):
    gateway = on_disk(audit={"segment_size": segment_size}).start()
    box = gateway.attach(allow=["ok.test"])
    box.request_until(LONG_PATH, lambda _: False, 1000)

    def log_size():
        return sum(segment.stat().st_size for segment in segments(gateway.state))

    assert gateway.records("--last=1") and log_size() > MIB
    with disk.filled():
        wait_until_refusing(gateway)
        gateway.configure(audit={"segment_size": segment_size, "max_size": "256KiB"})
        gateway.reload()
        wait_for(lambda: len(gateway.records()) < 300, "pruning")
        assert gateway.records("--type=prune")
        gateway.cli_ok("log", "verify")


def test_records_waiting_for_disk_space_survive_a_stop(disk, on_disk):
    gateway = on_disk().start()
    box = gateway.attach(allow=["GET ok.test/"])
    maps = Path(f"/proc/{gateway.pids('proxyd')[0]}/maps").read_text()
    ring_in_memory = Path(re.search(r"/dev/shm/\S+\.ring", maps)[0])
    with disk.filled():
        wait_until_refusing(gateway)
        for number in range(2):  # more records than the log's reserved space holds
            with box.connect(ADDRESSES["ok.test"], 80) as connection:
                for request in range(900):
                    connection.sendall(wire.get("ok.test", f"/{number}-{request}{LONG_PATH}"))
                    assert wire.read_response(connection)[0] == 403
        wait_for(lambda: "\npostern_log_backlog_bytes 0" not in gateway.metrics(), "a backlog")
        gateway.stop()
    assert not ring_in_memory.exists()
    assert len(gateway.start().records("--type=http")) == 1800


def test_status_doctor_metrics_and_an_alert_warn_of_low_disk_space(disk, on_disk):
    def doctor():
        findings = json.loads(gateway.cli("doctor", "--json").stdout)
        return next(finding["status"] for finding in findings if finding["check"] == "disk")

    gateway = on_disk().start()
    box = gateway.attach(allow=["ok.test"])
    assert doctor() == "ok" and "which is low" not in gateway.cli_ok("status")
    assert gateway.records("--reason=disk_low") == []
    with disk.filled(leave=100 * MIB):
        wait_for(lambda: gateway.records("--reason=disk_low"), "the alert")
        assert doctor() == "warning" and "which is low" in gateway.cli_ok("status")
        available = int(gateway.metrics().split("\npostern_disk_available_bytes ")[1].split()[0])
        assert 60 * MIB < available <= 68 * MIB
        assert box.curl("-f", "http://ok.test/").returncode == 0
    with disk.filled(leave=20 * MIB):
        assert doctor() == "missing"
        assert box.curl("-f", "http://ok.test/").returncode == 0
        with pytest.raises(postern.DiskFull):
            postern.Client(gateway.state / "api.sock").create(isolation="process")
