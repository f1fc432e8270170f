"""State from each release opens intact. State from a newer release is refused and left unchanged.

The archives hold no private keys. A VM's memory and disk are too large to include, so
stored/upgrade.py tests those.
"""

import contextlib
import json
import sqlite3
import subprocess
import urllib.request
from pathlib import Path

import pytest

from lab.archive import HOST, pool_path
from lab.audit import segments
from lab.registries import CONFIG

RELEASES = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))
REGISTRIES = {"npm": CONFIG["npm"], "apt": {"url": f"http://{HOST}/debian", "suites": "stable"}}
LISTEN = {"proxy": "127.0.0.1:3131", "api": "127.0.0.1:7076"}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def old(request, make_gateway):
    gateway = make_gateway(registries=REGISTRIES, listen=LISTEN)
    subprocess.run(["tar", "-xf", request.param, "-C", gateway.directory], check=True)
    return gateway


def listed(gateway, *command):
    return json.loads(gateway.cli_ok(*command, "--json"))


def test_an_old_releases_sandboxes_tokens_snapshots_and_volumes_load(old):
    credentials = json.loads((old.directory / "facts.json").read_text())
    client = old.start().as_client(credentials["client"])
    assert client.curl("https://ok.test/").stdout.startswith("hello from ok.test")
    assert client.tunnel("bad.test:443")[1] == 403
    assert "raw.test" in old.cli_ok("policy", "show", "kept")
    assert [each["name"] for each in listed(old, "snapshot", "ls")] == ["warm"]
    assert [each["name"] for each in listed(old, "volume", "ls")] == ["data"]
    token = {"Authorization": f"Bearer {credentials['token'].strip()}"}
    request = urllib.request.Request("http://127.0.0.1:7076/v1/log", None, token)
    with urllib.request.urlopen(request, timeout=60) as answer:
        assert answer.status == 200
    old.cli_ok("policy", "check", old.directory / "p.yaml")


def test_an_old_releases_log_verifies_is_searchable_and_can_be_extended(old):
    kept = ["--checkpoint", old.directory / "checkpoint.json"]
    assert any(path.suffix == ".zst" for path in segments(old.state))
    old.cli_ok("log", "verify", *kept)
    assert len(old.start().records("--label", "job=7", "--denied")) == 100
    assert [r["sandbox_name"] for r in old.records("--host", "last.bad.test")] == ["kept"]
    assert "pkg:npm/lib@1.0.0" in old.cli_ok("packages", "gone")
    old.cli_ok("log", "verify", *kept, "--key", old.state / "keys/public/audit.pem")


@pytest.mark.parametrize("way", ["in place", "imported"])
def test_an_old_releases_cache_serves_with_no_registry(old, make_gateway, way):
    gateway = (old if way == "in place" else make_gateway(registries=REGISTRIES)).start()
    if way == "imported":
        gateway.cli_ok("cache", "import", old.directory / "cache.tar")
    box = gateway.attach_with_packages(["npm", "apt"], offline=True, min_age="1m")
    assert box.fetch("npm.test/lib/-/lib-1.0.0.tgz")[1] == b"an old tarball"
    assert b"1.0.0" in box.fetch("npm.test/lib")[1]
    assert box.curl(f"http://{HOST}/debian/{pool_path('old')}").stdout == "an old package"
    gateway.cli_ok("cache", "verify")


def run_sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize("file", ["control/state.db", "cache/index.db", "cache/seen.db"])
def test_a_database_from_a_newer_release_is_refused(old, file):
    run_sql(old.state / file, "PRAGMA user_version = 99")
    refusal = old.cli("serve", timeout=30)
    assert refusal.returncode == 1 and Path(file).name in refusal.stderr
    assert "version 99" in refusal.stderr and "upgrade Postern" in refusal.stderr
    assert run_sql(old.state / file, "PRAGMA user_version") == [(99,)]


def test_a_damaged_table_is_not_treated_as_empty(old):
    path = old.state / "control/state.db"
    ((page,),) = run_sql(path, "SELECT rootpage FROM sqlite_schema WHERE name = 'keepsakes'")
    ((size,),) = run_sql(path, "PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    assert old.start().cli("snapshot", "ls").returncode != 0
    assert "state.db: database disk image is malformed" in old.stderr_text()


def test_a_stored_policy_that_no_longer_compiles_keeps_its_quarantine(old):
    old.start().cli_ok("quarantine", "kept")
    old.stop()
    corrupt = "UPDATE policies SET source = json_set(source, '$.text', 'no_such_key: 1')"
    run_sql(old.state / "control/state.db", corrupt)
    client = old.start().as_client(json.loads((old.directory / "facts.json").read_text())["client"])
    old.cli_ok("allow", "kept", "ok.test")
    assert listed(old, "inspect", "kept")["quarantined"] and client.tunnel("ok.test:443")[1] == 403


def test_a_log_from_a_newer_release_is_refused(old):
    with segments(old.state)[-1].open("ab") as segment:
        segment.write(b'{"v":2,"seq":999}\n')
    before = segments(old.state)[-1].read_bytes()
    for command in (["serve"], ["log", "verify"]):
        refusal = old.cli(*command, timeout=30)
        assert refusal.returncode == 1 and "upgrade Postern" in refusal.stdout + refusal.stderr
    assert segments(old.state)[-1].read_bytes() == before


def test_a_snapshot_from_a_newer_release_is_refused(old):
    later = "UPDATE keepsakes SET facts = json_set(facts, '$.format', 99) WHERE name = 'warm'"
    run_sql(old.state / "control/state.db", later)
    refusal = old.start().cli("create", "--snapshot", "warm")
    assert refusal.returncode != 0 and "a newer Postern made the snapshot" in refusal.stderr
