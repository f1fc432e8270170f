"""A gateway whose state is on a small disk of its own, which can fill up, freeze or lose power."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from projects import COMMIT, FIRST_FILES, WORK, Project

import postern
from lab import wire
from lab.gateway import Gateway
from lab.paths import PROGRAMS
from lab.servers import ScriptedServer
from lab.world import ADDRESSES


@contextlib.contextmanager
def mounted(image, directory):
    directory.mkdir(exist_ok=True)
    subprocess.run(["mount", "-o", "loop", image, directory], check=True)
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--recursive", directory], check=True)


@pytest.fixture
def gateway(world, tmp_path):
    subprocess.run(["mke2fs", "-q", "-t", "ext4", tmp_path / "disk", "256M"], check=True)
    with (
        mounted(tmp_path / "disk", tmp_path / "live") as live,
        Gateway(world, PROGRAMS, live / "state") as made,
    ):
        yield made.start()


def test_each_answer_is_true_after_a_power_cut(gateway, tmp_path):
    """A copy of the loop device's file is what a power cut would leave."""

    def after_a_cut(query):
        subprocess.run(["cp", "--sparse=always", tmp_path / "disk", tmp_path / "cut"], check=True)
        with (
            mounted(tmp_path / "cut", tmp_path / "after") as after,
            contextlib.closing(sqlite3.connect(after / "state/control/state.db")) as database,
        ):
            return database.execute(query).fetchall()

    gateway.must("token", "create", "--tenant=acme", "--name=t")
    assert after_a_cut("SELECT name FROM tokens") == [("t",)]
    gateway.must("token", "revoke", "t")
    assert after_a_cut("SELECT name FROM tokens") == []
    gateway.must("volume", "create", "v", "--size=64MiB")
    assert after_a_cut("SELECT name FROM keepsakes") == [("v",)]
    gateway.attach("--name=box")
    gateway.must("quarantine", "box")
    sources = after_a_cut("SELECT source FROM policies JOIN sandboxes ON policy = digest")
    assert [json.loads(source).get("quarantine") for (source,) in sources] == [True]
    gateway.must("detach", "box")
    assert after_a_cut("SELECT * FROM sandboxes") == []


def test_a_write_to_a_volume_that_the_hosts_disk_cannot_take_is_no_success(gateway):
    client = postern.Client(gateway.state / "api.sock")
    box = client.create(isolation="process", disk="64MiB", volumes={"v": "/v"})
    with (gateway.state.parent / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(gateway.state).free - (20 << 20))
    result = box.run("head -c 60M /dev/urandom >/v/data")
    os.unlink(filler.name)
    assert (result.outcome, result.ok) == ("disk_full", False)


def test_no_worker_is_killed_for_waiting_on_a_frozen_disk(world, gateway):
    box, disk = gateway.attach(allow=["db.test:7000", "ok.test"]), gateway.state.parent
    before = gateway.api("GET", "/v1/status")[1]["processes"]
    with (
        ScriptedServer(world, ADDRESSES["db.test"], 7000, wire.echo),
        box.connect("db.test", 7000) as tunnel,
        ThreadPoolExecutor() as threads,
    ):
        subprocess.run(["fsfreeze", "--freeze", disk], check=True)
        try:
            fetched = threads.submit(box.curl, "https://ok.test/")
            stored = threads.submit(gateway.must, "token", "create", "--role=auditor")
            time.sleep(4)
            assert not stored.done()
        finally:
            subprocess.run(["fsfreeze", "--unfreeze", disk], check=True)
        assert "hello from ok.test" in fetched.result().stdout and stored.result()
        assert wire.is_echoed(tunnel)
    assert gateway.api("GET", "/v1/status")[1]["processes"] == before


def test_a_guests_commit_outlasts_a_power_cut(gateway, tmp_path):
    project = Project(gateway, tmp_path / "project").init(FIRST_FILES)
    project.create("--disk=64M")
    commit = project.exec(f"{WORK}; {COMMIT}; git rev-parse HEAD")
    subprocess.run(["cp", "--sparse=always", tmp_path / "disk", tmp_path / "cut"], check=True)
    with mounted(tmp_path / "cut", tmp_path / "after") as after:
        (disk,) = after.glob("state/sandboxes/*/disk.ext4")
        with mounted(disk, tmp_path / "guest") as guest:
            assert (guest / "workspace/.git/refs/heads/main").read_text() == commit


def test_with_little_room_left_the_refusal_names_what_is_kept(gateway, tmp_path):
    project = Project(gateway, tmp_path / "project").init(FIRST_FILES)
    project.run(WORK, "--review", "--disk=64M")
    refused = project.postern("run", "--isolation=process", "true")
    assert "disk has only" in refused.stderr and "kept for their work: w;" in refused.stderr
    project.pull()
    project.must("run", "--isolation=process", "--disk=64M", "true")
