"""Tests the Debian package under systemd, in the guest of `./dev guest`."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from lab import wire
from lab.netns import wait_for
from lab.processes import is_alive
from lab.sandbox import Sandbox
from lab.servers import ScriptedServer
from lab.world import ADDRESSES, PUBLIC_RANGES, RESOLVER, World

CONFIG = Path("/etc/postern/postern.yaml")
SETTINGS = {"dns": {"upstreams": [RESOLVER]}, "network": {"public_ranges": PUBLIC_RANGES}}


def run(*command, **options):
    return subprocess.check_output(
        command, text=True, stdin=subprocess.DEVNULL, timeout=120, **options
    )


def main_pid():
    return int(run("systemctl", "show", "--value", "-p", "MainPID", "postern"))


@pytest.fixture(scope="module")
def world():
    created = World()
    assert run("systemctl", "is-enabled", "postern") == "enabled\n"
    CONFIG.write_text(json.dumps(SETTINGS))
    run("systemctl", "restart", "postern")
    yield created
    print(run("journalctl", "-u", "postern"))
    run("dpkg", "--purge", "postern")
    assert list(Path("/var/lib/postern/audit").glob("*.jsonl"))
    run("dpkg", "--install", "/lab/postern.deb")
    run("systemctl", "stop", "postern")


@pytest.fixture(scope="module")
def attached(world):
    run("ip", "netns", "add", "job")
    info = run("postern", "attach", "--json", "--netns=/run/netns/job", "--allow=ok.test")
    return Sandbox(Path("/run/netns/job"), json.loads(info), world.authority.certificate)


@pytest.fixture(scope="module")
def launched(world):
    flags = ["--name=kept", "--isolation=process", "--allow=ok.test", "--memory=256MiB"]
    run("postern", "create", *flags)
    run("postern", "exec", "kept", "--", "sh", "-c", "echo still here > /tmp/note")
    run("postern", "exec", "--detach", "kept", "--", "sleep", "9999")
    return "kept"


def test_the_service_is_ready_once_started_and_admits_only_its_group(world):
    member = {"user": "nobody", "extra_groups": ["postern"]}
    assert json.loads(run("postern", "status", "--json", **member))["ready"]
    assert subprocess.run(["postern", "status"], user="nobody", extra_groups=[]).returncode == 1
    run("systemd-analyze", "verify", "--man=no", "postern.service")
    assert not os.access(f"/proc/{main_pid()}/root/usr/bin", os.W_OK)


def test_systemctl_reload_accepts_a_good_config_and_fails_on_a_bad_config(world):
    before = main_pid()
    CONFIG.write_text("wrokers: 2")
    assert subprocess.run(["systemctl", "reload", "postern"]).returncode != 0
    CONFIG.write_text(json.dumps(SETTINGS | {"registries": {"npm": {"url": "https://npm.test/"}}}))
    run("systemctl", "reload", "postern")
    wait_for(lambda: "npm.test" in run("postern", "status"), "the registry")
    assert main_pid() == before


def crash():
    os.kill(before := main_pid(), signal.SIGKILL)
    wait_for(lambda: main_pid() not in (0, before), "a new supervisor", 60)
    run("systemctl", "start", "postern")


def stop_for_a_while():
    run("systemctl", "stop", "postern")
    run("systemctl", "daemon-reload")
    run("postern", "log", "checkpoint")  # this command starts a temporary gateway
    run("systemctl", "start", "postern")


def upgrade():
    run("dpkg", "--install", "/lab/postern.deb")


def upgrade_from_a_release_with_no_take_over():
    Path("/var/lib/postern/take-over.sock").unlink()
    upgrade()


DISRUPTIONS = {
    "restart": lambda: run("systemctl", "restart", "postern"),
    "upgrade": upgrade,
    "old_upgrade": upgrade_from_a_release_with_no_take_over,
    "crash": crash,
    "stop": stop_for_a_while,
}


@pytest.mark.parametrize("disruption", DISRUPTIONS)
def test_sandboxes_survive_a_service_restart_upgrade_crash_or_stop(attached, launched, disruption):
    before = main_pid()
    DISRUPTIONS[disruption]()
    assert main_pid() not in (0, before)
    assert run("ip", "netns", "exec", "job", "curl", "-sS", "ok.test").startswith("hello from")
    assert attached.curl("http://bad.test/").returncode == 6
    script = "cat /tmp/note; pgrep -c sleep; curl -sS ok.test"
    output = run("postern", "exec", launched, "--", "sh", "-c", script)
    assert output.startswith("still here\n1\nhello from")
    run("postern", "log", "verify")


def test_an_upgrade_keeps_connections_and_a_failed_one_keeps_the_old_gateway(world, attached):
    def show(name):
        return run("systemctl", "show", "--value", "-p", name, "postern")

    def echo_however_long_it_takes(connection):
        connection.settimeout(None)
        wire.echo(connection)

    run("postern", "allow", attached.id, "raw.test:7000")
    before, restarts = main_pid(), show("NRestarts")
    with (
        ScriptedServer(world, ADDRESSES["raw.test"], 7000, echo_however_long_it_takes),
        attached.connect("raw.test", 7000) as held,
    ):
        assert wire.is_echoed(held)
        CONFIG.write_text("wrokers: 2")
        upgrade()
        assert main_pid() == before and wire.is_echoed(held)
        CONFIG.write_text(json.dumps(SETTINGS))
        upgrade()
        upgrade()
        assert main_pid() not in (0, before) and wire.is_echoed(held)
    wait_for(lambda: not is_alive(before), "the old gateway to drain", 60)
    fed = show("WatchdogTimestampMonotonic")
    wait_for(lambda: show("WatchdogTimestampMonotonic") != fed, "the watchdog to be fed", 30)
    assert (show("ActiveState"), show("NRestarts")) == ("active\n", restarts)
    last = main_pid()
    run("systemctl", "stop", "postern")
    assert not is_alive(last)
    run("systemctl", "start", "postern")


@pytest.mark.parametrize("may_lock", [False, True])
def test_a_secret_reaches_swap_only_when_memory_cannot_be_locked(world, may_lock):
    drop_in = Path("/run/systemd/system/postern.service.d/test.conf")
    drop_in.parent.mkdir(exist_ok=True)
    drop_in.write_text("" if may_lock else "[Service]\nCapabilityBoundingSet=~CAP_SYS_RESOURCE\n")
    run("systemctl", "daemon-reload")
    value, swap = "real-" + os.urandom(16).hex(), Path("/swap")
    flags = ["--name=holder", "--isolation=process", "--secret=KEY@ok.test"]
    roots = shutil.copy(world.authority.certificate, "/etc/postern")
    CONFIG.write_text(json.dumps(SETTINGS | {"tls": {"extra_roots": roots}}))
    run("systemctl", "restart", "postern")
    run("postern", "create", *flags, env=os.environ | {"KEY": value})
    request = 'curl -fsS -H "Authorization: Bearer $KEY" https://ok.test/'
    assert run("postern", "exec", "holder", "--", "sh", "-c", request).startswith("hello from")
    swap.write_bytes(bytes(256 << 20))
    run("mkswap", swap)
    run("swapon", swap)
    time.sleep(1)  # let the secret holder process map the value
    with contextlib.suppress(BlockingIOError):  # raised if less than 1G was reclaimed
        Path("/sys/fs/cgroup/system.slice/postern.service/memory.reclaim").write_text("1G")
    run("dd", f"if={swap}", "of=/tmp/swapped", "iflag=direct", "bs=1M", "status=none")
    run("swapoff", swap)
    run("postern", "rm", "holder")
    swapped = Path("/tmp/swapped").read_bytes()
    assert b"holder" in swapped and (value.encode() in swapped) != may_lock


def test_cgroup_v2_enforces_the_memory_limit_and_the_cgroup_is_removed(launched):
    (group,) = Path("/sys/fs/cgroup/postern").glob("postern-*")
    assert 256 << 20 <= int((group / "memory.max").read_text()) < 512 << 20
    hog = ["postern", "exec", launched, "--", "python3", "-c", "b'x' * (1 << 30)"]
    assert (
        "memory"
        in subprocess.run(hog, stdin=subprocess.DEVNULL, capture_output=True).stderr.decode()
    )
    run("postern", "rm", launched)
    wait_for(lambda: not group.exists(), "the cgroup to go", 30)


def test_run_works_under_the_service(world):
    flags = ["--isolation=process", "--policy=offline", "--allow=ok.test"]
    assert run("postern", "run", *flags, "--", "curl", "-sS", "ok.test").startswith("hello from")
