"""Gateways that share an S3 bucket for packages, first-seen times and audit logs."""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess

import pytest
from installers import Client

from lab import clients, wire
from lab.archive import HOST, Archive, pool_path
from lab.bucket import SECRET_KEY, Store
from lab.netns import wait_for
from lab.processes import memory_holds
from lab.registries import CONFIG

DAY = 86400
ENTRY_DERIVED = 4  # pkgcache's entry kind for files that it derives, which are never shared


@pytest.fixture(scope="module")
def store(world, tmp_path_factory):
    if not (program := clients.find("weed")):
        pytest.skip("SeaweedFS is not installed")
    with Store(world, program, tmp_path_factory.mktemp("store")) as created:
        yield created


@pytest.fixture
def bucket(store):
    return store.new_bucket()


@pytest.fixture
def join_fleet(make_gateway, bucket):
    """A factory that starts another gateway on the bucket, with a test clock that starts
    correct.
    """

    def start(registries=CONFIG, audit=None, **changes):
        cache = {"s3": bucket.config(**{"signing_key": "ours"} | changes), "index_lifetime": "0s"}
        cache["s3"] = {key: value for key, value in cache["s3"].items() if value is not None}
        gateway = make_gateway(registries=registries, cache=cache, audit=audit or {})
        return gateway.with_test_clock().start()

    return start


@contextlib.contextmanager
def frozen(store):
    store.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        store.process.send_signal(signal.SIGCONT)


def keys_where(gateway, condition):
    query = f"SELECT key FROM entries WHERE kind != {ENTRY_DERIVED} AND {condition}"
    with contextlib.closing(sqlite3.connect(gateway.state / "cache" / "index.db")) as index:
        return [key for (key,) in index.execute(query)]


def wait_until_shared(gateway):
    wait_for(lambda: not keys_where(gateway, "NOT is_shared"), "the uploads")


def alerts(gateway):
    return [record["reason"] for record in gateway.records("--type", "alert")]


def object_name_of(gateway, content):
    (key,) = keys_where(gateway, f"digest = '{hashlib.sha256(content).hexdigest()}'")
    return "cache/1/" + hashlib.sha256(key.encode()).hexdigest()


@pytest.mark.parametrize("name", ["pip", "npm", "cargo", "go", "micromamba", "mvn"])
def test_the_second_gateway_installs_with_the_registry_stopped(
    join_fleet, registries, tmp_path, name
):
    if not clients.find(name):
        pytest.skip(f"{name} is not installed")
    client, first, second = Client(name, registries, tmp_path), join_fleet(), join_fleet()
    # Go and conda packages are aged from when they were first seen, so these are too young.
    rules = {} if name in ("go", "micromamba") else {"min_age": "3d"}
    done, delivered = client.run_through_gateway(first, rules)
    assert done.returncode == 0 and client.purl("1.0.0") in delivered, done.stdout
    wait_until_shared(first)
    registries.stop()
    again, also_delivered = client.run_through_gateway(second, rules)
    assert (again.returncode, also_delivered) == (0, delivered), again.stdout
    assert alerts(first) + alerts(second) == []


def test_a_file_is_fetched_once_per_fleet_but_indexes_come_from_the_registry(
    join_fleet, registries
):
    location = registries.npm("lib", "1.0.0", content=os.urandom(5_000_000))
    first, second = join_fleet(), join_fleet(read_only=True)
    assert first.attach_with_packages("npm").outcome(location) == "served"
    wait_until_shared(first)
    registries.npm("lib", "2.0.0")
    box = second.attach_with_packages("npm")
    assert box.fetch(location)[1] == registries.files[location]
    assert b"2.0.0" in box.fetch("npm.test/lib")[1]
    assert registries.requested.count(location) == 1
    assert second.attach_with_packages("npm", deny="npm:lib").outcome(location) == "package_denied"

    def contacts(gateway):
        records = gateway.records("--host", "s3.test", "--type", "http")
        return {(r["event"], r["method"], r["status"]) for r in records}

    assert contacts(first) == {("share", "GET", 404), ("share", "PUT", 200)}
    assert contacts(second) == {("share", "GET", 404), ("share", "GET", 200)}
    for role in ("proxyd", "control", "dnsd", "auditd", "pkgcache"):
        assert memory_holds(*first.pids(role), SECRET_KEY.encode()) == (role == "pkgcache")


def with_forged_content(s3_object, content):
    """Replaces an object's content and fixes up its header, as anyone with write access could."""
    end = 4 + int.from_bytes(s3_object[:4], "big") + 32
    at = s3_object.index(hashlib.sha256(s3_object[end:]).digest())
    hash_and_size = hashlib.sha256(content).digest() + len(content).to_bytes(8, "big")
    return s3_object[:at] + hash_and_size + s3_object[at + 40 : end] + content


DAMAGE = {
    "a changed byte": lambda s3_object: s3_object[:-1] + bytes([s3_object[-1] ^ 1]),
    "cut short": lambda s3_object: s3_object[:-9],
    "too long": lambda s3_object: s3_object + b"more",
    "noise": lambda _: b"\xff" * 100_000,
    "empty": lambda _: b"",
    "relabelled": lambda s3_object: with_forged_content(s3_object, b"another package"),
}


def test_a_corrupt_bucket_object_is_never_served_and_is_replaced(join_fleet, bucket, registries):
    locations = [registries.npm(f"lib{number}", "1.0.0") for number in range(len(DAMAGE))]
    first, second = join_fleet(), join_fleet()
    box = first.attach_with_packages("npm")
    assert {box.outcome(location) for location in locations} == {"served"}
    wait_until_shared(first)
    object_names = {
        object_name_of(first, registries.files[location]): location for location in locations
    }
    for name, corrupt in zip(object_names, DAMAGE.values(), strict=True):
        bucket.put(name, corrupt(bucket.get(name)))
    box = second.attach_with_packages("npm")
    for location in locations:
        assert box.fetch(location)[1] == registries.files[location]
    assert alerts(second) == ["bucket_spoilt"] * len(DAMAGE)
    wait_until_shared(second)
    assert all(
        bucket.get(name).endswith(registries.files[object_names[name]]) for name in object_names
    )


def test_a_forged_index_is_refused_with_or_without_a_signing_key(join_fleet, bucket, registries):
    registries.npm("lib", "1.0.0")
    first, with_key, without_key = join_fleet(), join_fleet(), join_fleet(signing_key=None)
    assert first.attach_with_packages("npm").outcome("npm.test/lib") == "served"
    wait_until_shared(first)
    name = object_name_of(first, real := registries.files["npm.test/lib"])
    genuine = bucket.get(name)
    bucket.put(name, with_forged_content(genuine, real.replace(b"1.0.0", b"6.6.6")))
    registries.scripts["npm.test/lib"] = lambda peer: peer.sendall(b"HTTP/1.1 503 No\r\n\r\n")
    boxes = [gateway.attach_with_packages("npm") for gateway in (with_key, without_key)]
    assert [box.outcome("npm.test/lib") for box in boxes] == ["registry_unavailable"] * 2
    assert alerts(with_key) == ["bucket_spoilt"]
    bucket.put(name, genuine)
    assert b"1.0.0" in boxes[0].fetch("npm.test/lib")[1]
    assert boxes[1].outcome("npm.test/lib") == "registry_unavailable"


def test_without_a_signing_key_a_file_with_a_known_hash_is_still_shared(join_fleet, registries):
    location = registries.npm("lib", "1.0.0")
    for gateway in (join_fleet(signing_key=None), join_fleet(signing_key=None)):
        assert gateway.attach_with_packages("npm").fetch(location)[1] == registries.files[location]
        wait_until_shared(gateway)
    assert registries.requested.count(location) == 1


def test_packages_are_served_during_a_bucket_outage_and_uploaded_afterwards(
    join_fleet, store, bucket, registries
):
    locations = [registries.npm(f"lib{number}", "1.0.0") for number in range(5)]
    gateway = join_fleet()
    box = gateway.attach_with_packages("npm")
    with frozen(store):
        assert {box.outcome(location) for location in locations} == {"served"}
        waits = [r for r in gateway.records("--host", "s3.test") if r.get("method") == "GET"]
        assert (len(waits), alerts(gateway)[0]) == (1, "bucket_failed")
        gateway.restart_worker("pkgcache")
    gateway.advance(60)
    wait_until_shared(gateway)
    assert {object_name_of(gateway, registries.files[location]) for location in locations} <= set(
        bucket.names("cache")
    )


def test_a_wrong_bucket_key_is_reported_and_a_corrected_key_uploads_the_cache(
    join_fleet, bucket, registries
):
    location, gateway = registries.npm("lib", "1.0.0"), join_fleet(secret_key="wrong")
    assert gateway.attach_with_packages("npm").outcome(location) == "served"
    assert (
        "403 (see cache.s3 in the config): SignatureDoesNotMatch"
        in gateway.records("--type", "alert")[0]["detail"]
    )
    gateway.configure(registries=CONFIG, cache={"s3": bucket.config()})
    gateway.reload()
    gateway.advance(60)
    wait_until_shared(gateway)
    assert bucket.get(object_name_of(gateway, registries.files[location])).endswith(
        registries.files[location]
    )


def status_of_package(gateway, name):
    box = gateway.attach_with_packages("apt", min_age="3d")
    with box.connect(HOST, 80) as connection:
        connection.sendall(wire.get(HOST, f"/debian/{pool_path(name)}"))
        return wire.read_response(connection)[0]


def test_a_files_age_counts_from_when_any_gateway_first_saw_it(world, join_fleet, store):
    with Archive(world) as archive:
        archive.publish({("old", "1.0"): b"old"})
        first, second, cut_off = (join_fleet(archive.config["registries"]) for _ in range(3))
        assert status_of_package(first, "old") == 403
        wait_until_shared(first)
        without_key = join_fleet(archive.config["registries"], signing_key=None)
        for gateway in (second, cut_off, without_key):
            gateway.advance(4 * DAY)
        archive.publish({("old", "1.0"): b"old", ("new", "1.0"): b"new"})
        assert [status_of_package(second, name) for name in ("old", "new")] == [200, 403]
        assert status_of_package(without_key, "old") == 403
        with frozen(store):
            assert status_of_package(cut_off, "old") == 403
        cut_off.advance(120)
        assert status_of_package(cut_off, "old") == 200


def test_closed_segments_and_checkpoints_are_archived_through_an_outage(
    join_fleet, store, bucket, tmp_path
):
    gateway = join_fleet(audit={"segment_size": "16KiB", "exporters": ["s3"]})
    box = gateway.attach()

    def closed():
        return sorted((gateway.state / "audit").glob("*.jsonl"))[:-1]

    def make_records(start):
        for number in range(start, start + 150):
            box.query_dns(f"n{number}.bad.test")
        return json.loads(gateway.cli_ok("log", "checkpoint"))

    make_records(0)
    with frozen(store):
        last = make_records(150)
        gateway.restart_worker("exporter")
    top = f"audit/{last['gateway']}/{last['log']}"
    wanted = {f"{top}/{path.name}" for path in closed()}
    wanted.add(f"{top}/checkpoints/{last['seq']:020}.json")
    wait_for(lambda: wanted <= set(bucket.names("audit")), "the archive")
    assert len(closed()) > 2
    for path in closed():
        (tmp_path / path.name).write_bytes(bucket.get(f"{top}/{path.name}"))
        assert (tmp_path / path.name).read_bytes() == path.read_bytes()
    gateway.cli_ok("log", "verify", tmp_path, "--key", gateway.state / "keys/public/audit.pem")
    kept = gateway.write("kept.json", bucket.get(max(wanted)).decode())
    gateway.cli_ok("log", "verify", "--checkpoint", kept)
    assert (
        "truncated" in gateway.cli("log", "verify", tmp_path, "--checkpoint", kept, "--json").stdout
    )


def test_a_log_restored_from_a_backup_overwrites_nothing_in_the_bucket(
    join_fleet, bucket, tmp_path
):
    gateway = join_fleet(audit={"segment_size": "16KiB", "exporters": ["s3"]})
    box = gateway.attach()
    gateway.stop()
    stored = [gateway.state / "audit", gateway.state / "export"]
    subprocess.run(["cp", "-a", *stored, tmp_path], check=True)

    def archive_with(word):
        gateway.start()
        box.query_many_names(word, 150)
        gateway.cli_ok("log", "checkpoint")
        first = min((gateway.state / "audit").glob("*.jsonl"))
        assert word in first.read_text()

        def objects():
            return {name: bucket.get(name) for name in bucket.names("audit")}

        wait_for(lambda: first.read_bytes() in objects().values(), "the archive")
        gateway.stop()
        return objects()

    before = archive_with("original")
    for directory in stored:
        shutil.rmtree(directory)
        (tmp_path / directory.name).rename(directory)
    assert archive_with("restored").items() > before.items()
