"""With no gateway running, read-only commands start no gateway and change no state."""

import json
import signal
import subprocess

import pytest

from lab.archive import HOST, Archive, pool_path
from lab.netns import wait_for

READ_ONLY_COMMANDS = [
    ["ls"],
    ["inspect", "box"],
    ["log"],
    ["log", "--last=2"],
    ["log", "--summary"],
    ["log", "--sandbox=box", "--denied"],
    ["log", "export", "--format=csv"],
    ["packages", "box"],
    ["policy", "suggest", "box"],
    ["policy", "show", "box"],
    ["ca", "show"],
    ["token", "ls"],
    ["cache", "ls"],
    ["image", "ls"],
    ["snapshot", "ls"],
    ["volume", "ls"],
    ["approve"],
]


def state_of(directory):
    return {
        path: (path.lstat().st_ctime_ns, path.is_file() and path.lstat().st_size)
        for path in [directory, *directory.rglob("*")]
    }


@pytest.fixture
def populated(world, make_gateway):
    """Returns a running gateway that has some of every kind of state, and its sandbox."""
    with Archive(world) as archive:
        archive.publish({("old", "1.0"): b"an old package"})
        gateway = make_gateway(**archive.config).start()
        box = gateway.attach("--name=box", "--packages=apt", allow=["ok.test"])
        box.curl("-f", f"http://{HOST}/debian/{pool_path('old')}").check_returncode()
    box.curl("https://ok.test/", "https://bad.test/")
    gateway.cli_ok("token", "create", "--role=auditor", "--name=reviewer")
    gateway.cli_ok("volume", "create", "data", "--size=64MiB")
    wait_for(lambda: len(gateway.records("--type=close")) >= 1, "the connections to close")
    return gateway, box


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_read_only_commands_show_the_stored_state_and_leave_it_unchanged(populated, tmp_path, stop):
    gateway, box = populated
    same = [["token", "ls"], ["volume", "ls"], ["packages", "box"], ["ca", "show"]]
    expected = [gateway.cli_ok(*command, "--json") for command in same]
    denials = gateway.records("--denied", "--host=bad.test", "--limit=1")
    gateway.stop(stop)
    before = state_of(gateway.state)

    for command in READ_ONLY_COMMANDS:
        done = gateway.cli(*command)
        assert done.returncode == 0 and "postern-" not in done.stderr, done.stderr
    gateway.cli_ok("cache", "export", tmp_path / "cache.tar")
    assert b"an old package" in (tmp_path / "cache.tar").read_bytes()
    assert "pkg:deb/lab/old@1.0" in gateway.cli_ok("cache", "ls")
    assert [gateway.cli_ok(*command, "--json") for command in same] == expected
    assert gateway.records("--denied", "--host=bad.test", "--limit=1") == denials != []
    assert gateway.records("--last=2") == gateway.records()[-2:]
    assert [each["name"] for each in json.loads(gateway.cli_ok("ls", "--json"))] == ["box"]
    for command in ("status", "output box", "secret ls box", "workspace diff box"):
        refused = gateway.cli(*command.split())
        assert refused.returncode == 1 and "no gateway is running" in refused.stderr
    assert state_of(gateway.state) == before
    assert box.curl("-m1", "http://203.0.113.10/").returncode == 7


def test_a_copy_of_the_state_is_read_and_not_written(populated, tmp_path):
    gateway, _ = populated
    subprocess.run(["tar", "-cf", tmp_path / "tar", "--exclude=yard", "-C", gateway.state, "."])
    (copy := tmp_path / "copy").mkdir()
    subprocess.run(["tar", "-xf", tmp_path / "tar", "--no-same-owner", "-C", copy], check=True)
    before = state_of(copy)
    records = gateway.records("--state-dir", copy, "--sandbox=box")
    assert records == gateway.records("--sandbox=box")[: len(records)] != []
    assert state_of(copy) == before


def test_a_missing_state_directory_reads_as_empty_and_is_not_created(make_gateway):
    gateway = make_gateway()
    for command in (["ls"], ["token", "ls"], ["volume", "ls"], ["image", "ls"]):
        assert json.loads(gateway.cli_ok(*command, "--json")) == []
    assert gateway.records() == [] and not gateway.state.exists()
    gateway.cli_ok("cache", "ls")
    for command in (["log"], ["log", "export"]):
        mistyped = gateway.cli(*command, "--state-dir", gateway.state)
        assert mistyped.returncode == 2 and "there is no log in" in mistyped.stderr
    assert not gateway.state.exists()


@pytest.mark.parametrize("has_run", [False, True])
def test_log_follow_shows_what_a_later_gateway_records(make_gateway, has_run):
    gateway = make_gateway()
    if has_run:
        gateway.start().stop()
    command = gateway.command("log", "--follow", "--json", "--type=sandbox")
    with subprocess.Popen(command, env=gateway.environment, stdout=subprocess.PIPE) as follower:
        try:
            gateway.start().attach("--name=later")
            assert json.loads(follower.stdout.readline())["sandbox_name"] == "later"
        finally:
            follower.kill()
