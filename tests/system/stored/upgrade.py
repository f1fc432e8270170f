"""Upgrades a running gateway from release 0.1.0. `./dev upgrade` builds 0.1.0 and runs
this file.
"""

import json

import pytest

import postern
from lab.debian import ImageCache
from lab.gateway import Gateway
from lab.paths import FIRST_RELEASE, PROGRAMS
from lab.sandbox import SMALL

LEAVE_TRACES = "echo disk >note; echo memory >/dev/shm/note; setsid sleep 9999 >/dev/null 2>&1 &"
FIND_TRACES = "cat note /dev/shm/note; cat /proc/*/comm | grep -cx sleep; curl -sS ok.test"
TRACES = "disk\nmemory\n1\nhello from ok.test at 203.0.113.10\n"


@pytest.fixture(scope="module")
def upgraded(world, mirror):
    with Gateway(world, FIRST_RELEASE, **mirror.config) as gateway:
        ImageCache(world, "default").install(gateway.start())
        for isolation in ("microvm", "process"):
            flags = [f"--isolation={isolation}", "--allow=ok.test", "--memory=256M", "--disk=64M"]
            gateway.cli_ok("create", f"--name={isolation}", *flags)
            gateway.cli_ok("exec", isolation, "--", "sh", "-c", LEAVE_TRACES)
            volume = f"--volume={isolation}:/v"
            gateway.cli_ok("run", *flags, volume, "--", "sh", "-c", "echo kept >/v/note")
        for name in ("never-cloned", "cloned"):  # cloning changes a snapshot's files
            gateway.cli_ok("snapshot", "create", "microvm", name)
        gateway.cli_ok("run", "--snapshot=cloned", "true")
        gateway.attach("--name=suspect")
        gateway.cli_ok("quarantine", "suspect")
        gateway.write("checkpoint.json", gateway.cli_ok("log", "checkpoint"))
        gateway.programs = PROGRAMS
        refused = gateway.cli("serve", "--take-over")
        assert refused.returncode == 3 and "cannot be taken over" in refused.stderr
        gateway.stop()
        yield gateway.start()


@pytest.fixture
def client(upgraded):
    return postern.Client(upgraded.state / "api.sock")


@pytest.mark.parametrize("name", ["never-cloned", "cloned"])
def test_a_snapshot_keeps_its_memory_and_disk_after_an_upgrade(client, name):
    with client.create(snapshot=name, allow=["ok.test"]) as clone:
        assert clone.run(FIND_TRACES).check().text == TRACES


def test_a_running_sandbox_survives_an_upgrade(upgraded, isolation):
    assert upgraded.cli_ok("exec", isolation, "--", "sh", "-c", FIND_TRACES) == TRACES


def test_a_volume_keeps_its_data_after_an_upgrade(client, isolation):
    with client.create(isolation=isolation, volumes={isolation: "/v"}, **SMALL) as box:
        assert box.run("cat /v/note && echo more >/v/other").check().text == "kept\n"


def test_a_quarantine_applies_to_a_reattached_sandbox_after_an_upgrade(upgraded):
    assert upgraded.api("DELETE", "/v1/sandboxes/suspect?keep_quarantine=true")[0] == 204
    upgraded.attach("--name=suspect")
    assert json.loads(upgraded.cli_ok("inspect", "suspect", "--json"))["quarantined"]


def test_the_log_verifies_after_an_upgrade(upgraded):
    upgraded.cli_ok("log", "verify", "--checkpoint", upgraded.directory / "checkpoint.json")
