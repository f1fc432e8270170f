"""Acknowledged changes are on the disk. `./dev guest` also tests a power cut of a whole host."""

import contextlib
import json
import os
import signal
import sqlite3

from projects import COMMIT, FIRST_FILES, WORK, Project

from lab.debian import ImageCache
from lab.disk import MIB, Disk, mounted
from lab.netns import wait_for


def test_each_acknowledged_change_survives_a_power_cut(disk, on_disk):
    gateway = on_disk().start()

    def after_a_cut(query):
        with (
            disk.after_power_cut() as root,
            contextlib.closing(sqlite3.connect(root / "state/control/state.db")) as database,
        ):
            return database.execute(query).fetchall()

    gateway.cli_ok("token", "create", "--tenant=acme", "--name=t")
    assert after_a_cut("SELECT name FROM tokens") == [("t",)]
    gateway.cli_ok("token", "revoke", "t")
    assert after_a_cut("SELECT name FROM tokens") == []
    gateway.cli_ok("volume", "create", "v", "--size=64MiB")
    assert after_a_cut("SELECT name FROM keepsakes") == [("v",)]
    gateway.attach("--name=box")
    gateway.cli_ok("quarantine", "box")
    sources = after_a_cut("SELECT source FROM policies JOIN sandboxes ON policy = digest")
    assert [json.loads(source).get("quarantine") for (source,) in sources] == [True]
    gateway.cli_ok("detach", "box")
    assert after_a_cut("SELECT * FROM sandboxes") == []


def test_workspace_files_and_a_guests_commit_survive_a_power_cut(disk, on_disk, tmp_path):
    def after_a_cut(path):
        with disk.after_power_cut() as root:
            (image,) = root.glob("state/sandboxes/*/disk.ext4")
            with mounted(image, tmp_path / "guest") as guest:
                return (guest / "workspace" / path).read_text()

    project = Project(on_disk().start(), tmp_path / "project").init(FIRST_FILES)
    project.create("--disk=64M")
    assert after_a_cut("keep") == FIRST_FILES["keep"]
    commit = project.exec(f"{WORK}; {COMMIT}; git rev-parse HEAD")
    assert after_a_cut(".git/refs/heads/main") == commit


def test_no_connection_is_logged_twice_or_reuses_a_flow_id_after_a_power_cut(disk, on_disk):
    """While the gateway runs, proxyd's ring is in memory and the copy on the disk is out
    of date.
    """
    settings = {"listen": {"proxy": "127.0.0.1:3128"}}
    gateway = on_disk(**settings).start()
    client = gateway.attach_client("--allow=ok.test")
    with disk.filled():  # leaves a record in the ring when the gateway stops
        wait_for(lambda: gateway.api("GET", "/readyz")[0] == 503, "the disk to be found full")
        client.tunnel("early.test:443")[0].close()
        gateway.stop()
    gateway.start()
    client.curl("https://ok.test/")
    gateway.cli_ok("log", "checkpoint")
    with disk.after_power_cut() as root:
        gateway.stop()
        again = on_disk(state=root / "state", **settings).start()
        client.curl("https://ok.test/")
        connections = again.records("--type", "connect")
        again.stop()
    assert [record["host"] for record in connections] == ["early.test", "ok.test", "ok.test"]
    assert connections[1]["flow"] != connections[2]["flow"]


def test_no_checkpoint_is_issued_while_log_writes_fail(disk, on_disk):
    disk.make_thin()
    gateway = on_disk().start()
    box = gateway.attach(allow=["ok.test"])
    gateway.cli_ok("log", "checkpoint")
    with disk.failing():
        box.query_many_names("during", 50)
        wait_for(lambda: gateway.api("GET", "/readyz")[0] == 503, "the failure to be noticed")
        assert "cannot be written" in gateway.cli("log", "checkpoint").stderr
        assert box.curl("-f", "http://ok.test/").returncode != 0
        # A new auditd's first sync would succeed, although the data was lost.
        os.kill(*gateway.pids("auditd"), signal.SIGKILL)
        wait_for(lambda: gateway.stderr_text().count("onto the disk") == 2, "the next auditd")
        assert "cannot be written" in gateway.cli("log", "checkpoint").stderr
    wait_for(lambda: box.curl("-f", "http://ok.test/").returncode == 0, "service")
    kept = gateway.write("kept.json", gateway.cli_ok("log", "checkpoint"))
    with disk.after_power_cut() as root:
        gateway.cli_ok("log", "verify", root / "state/audit", "--checkpoint", kept)
    assert len(gateway.records("--type", "dns", "--reason", "not_allowed")) == 50
    assert gateway.records("--reason", "records_lost") == []


def test_a_snapshot_can_be_cloned_after_a_power_cut(world, mirror, make_gateway, tmp_path):
    with Disk(tmp_path, 3072 * MIB) as disk:
        gateway = make_gateway(state=disk.root / "state", **mirror.config).start()
        ImageCache(world, "default").install(gateway)
        gateway.cli_ok("create", "--name=box", "--memory=256M", "--disk=64M")
        gateway.cli_ok(
            "exec", "box", "--", "sh", "-c", "echo disk >note; echo memory >/dev/shm/note"
        )
        disk.sync()
        gateway.cli_ok("snapshot", "create", "box", "warm")
        with disk.after_power_cut() as root:
            gateway.cli_ok("rm", "box")
            gateway.stop()
            again = make_gateway(state=root / "state", **mirror.config).start()
            read = again.cli_ok("run", "--snapshot=warm", "--", "cat", "note", "/dev/shm/note")
            again.stop()
    assert read == "disk\nmemory\n"
