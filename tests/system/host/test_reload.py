"""A reload applies each changed key of the config, or names it as waiting for the next start."""

import contextlib
import functools
import hashlib
import json
import os
import re
import signal
import ssl
from pathlib import Path

import pytest

from lab.authority import Authority
from lab.gateway import Gateway, merged
from lab.netns import wait_for
from lab.paths import PROGRAMS, ROOT
from lab.registries import CONFIG
from lab.world import ADDRESSES, RESOLVER, SPARE

SCHEMA = json.loads((ROOT / "packaging/schemas/config.schema.json").read_text())
PAIR = {"cert": "server.pem", "key": "server.key"}
BASE = {
    "listen": {"proxy": "127.0.0.1:3160", "api": "127.0.0.1:7160"},
    "tls": {"api": PAIR},
}
OTHER_PAIR = {"cert": "other/server.pem", "key": "other/server.key"}
BUCKET = {"url": "https://s3.test/bucket", "access_key": "id", "secret_key": "secret"}

# A value that differs from BASE, for each key whose schema does not suggest one.
CHANGES = {
    "name": "renamed",
    "first_uid": 1800000000,
    "dns.upstreams": [SPARE[0]],
    "dns.zones": {"zone.test": [SPARE[0]]},
    "dns.hosts": {"pinned.test": SPARE[0]},
    "dns.search": ["search.test"],
    "network.guest_range": "100.97.0.0/16",
    "network.stand_in_range": "198.18.0.0/16",
    "network.public_ranges": ["192.0.2.0/24"],
    "network.upstream_proxy": "http://proxy.test:3128",
    "tls.api": OTHER_PAIR,
    "tls.proxy": PAIR,
    "tls.extra_roots": "other/ca.pem",
    "tls.ca": {"cert": "other/ca.pem", "key": "other/ca.key"},
    "registries": {"npm": CONFIG["npm"]},
    "cache.s3": BUCKET,
    "advisories.source": "https://osv.test",
    "audit.redact": ["hidden"],
    "audit.exporters": [{"type": "stdout"}],
    "vm.accel": "auto",
    "vm.pool": [{"size": 0}],
    "vm.cgroup": "elsewhere",
    "vm.boot_snapshots": False,
    "files.allowed_paths": ["/workspace"],
    "image.mirror": "http://mirror.test/debian",
    "image.suite": "trixie",
    "image.keyring": "token.key",
    "kubernetes.cluster_dns": [SPARE[0]],
    "kubernetes.cluster_domain": "cluster.test",
    "kubernetes.namespaces": {"team-a": {"policy": "offline"}},
    "limits": {"sandboxes": 7},
    "listen.proxy": "127.0.0.1:3161",
    "listen.dns": "127.0.0.1:5361",
    "listen.api": "127.0.0.1:7161",
    "listen.advertise": "proxy.test:3128",
    "listen.proxy_protocol": ["192.0.2.0/24"],
    "listen.token_key_file": "token.key",
    "sources": [{"range": SPARE[0], "policy": "offline"}],
    "policy_dir": "other",
    "ceiling": "public-web",
    "tenants": {"acme": {"ceiling": "offline"}},
}


def schema_keys():
    """Each key of the config, down to the members of its sections, with its schema."""
    for name, section in SCHEMA["properties"].items():
        for member, schema in section.get("properties", {"": section}).items():
            if name != "version":  # it has one value
                yield f"{name}.{member}".rstrip("."), schema


def changed_value(key, schema):
    if key in CHANGES:
        return CHANGES[key]
    if "enum" in schema:
        return schema["enum"][-1]
    if schema.get("type") == "integer":
        return 3
    if key.startswith("alerts.") and key != "alerts.repeat":
        return "off"
    for kind, value in [("time", "7h"), ("size", "768MiB")]:
        if f"definitions/{kind}" in json.dumps(schema):
            return value
    return pytest.fail(f"give {key} a value in CHANGES")


@pytest.fixture(scope="module")
def running(world):
    with Gateway(world, PROGRAMS, **BASE) as gateway:
        world.authority.issue(["localhost"], gateway.directory)
        Authority(gateway.directory / "other").issue(["localhost"], gateway.directory / "other")
        gateway.write("token.key", "0" * 64)
        yield gateway.start()


def reload(gateway, changes):
    """Returns the keys that the gateway names as waiting. It is faster than Gateway.reload()."""

    def outcomes():
        return re.findall(
            "reloaded the config; .*|the config is not valid.*", gateway.stderr_text()
        )

    before = len(outcomes())
    gateway.configure(**merged(BASE, changes))
    gateway.process.send_signal(signal.SIGHUP)
    (outcome,) = wait_for(lambda: outcomes()[before:], f"the reload of {changes}")
    assert outcome.startswith("reloaded"), outcome
    return outcome.partition("wait for the next start: ")[2].replace(",", "").split()


def handed_out(gateway):
    """The digests of the settings and named policies that the supervisor gives to the workers."""
    digests = set()
    for descriptor in Path(f"/proc/{gateway.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it has been closed meanwhile
            if os.readlink(descriptor).startswith(("/memfd:settings", "/memfd:library")):
                digests.add(hashlib.sha256(descriptor.read_bytes()).digest())
    return digests


def test_each_key_of_the_schema_is_applied_or_named(running):
    running.write("other/own.yaml", "ok.test")
    assert reload(running, {}) == []
    original, waiting = handed_out(running), []

    def changes_nothing(change):
        reload(running, change)
        changed = handed_out(running)
        return reload(running, {}) == [] and handed_out(running) == changed

    for key, schema in schema_keys():
        change = changed_value(key, schema)
        for name in reversed(key.split(".")):
            change = {name: change}
        if named := reload(running, change):
            assert named == [key]
            # The settings also hold the host's addresses, which may change between two reloads.
            wait_for(functools.partial(changes_nothing, change), f"{key} to keep its value")
            original = handed_out(running)
            waiting.append(key)
        else:
            assert handed_out(running) != original, key

    manual = (ROOT / "docs/config.md").read_text()
    listed = re.search(r"\| At the next start \|(.*)", manual)[1]
    assert set(re.findall("`(.*?)`", listed)) == set(waiting)


def test_the_record_names_waiting_keys_and_changed_files(world, make_gateway):
    gateway = make_gateway(tls={"extra_roots": "roots.pem"})
    gateway.write("roots.pem", world.authority.certificate.read_text())
    gateway.start()
    gateway.write("roots.pem", world.authority.certificate.read_text() * 2)
    gateway.configure(tls={"extra_roots": "roots.pem"}, workers=2, timeouts={"idle": "1h"})
    gateway.reload()
    assert gateway.records("--type", "gateway")[-1]["detail"] == (
        "these keys wait for the next start: workers, tls.extra_roots"
    )


def test_dns_applies_at_once(running):
    reload(running, {})
    client = running.attach_client("--allow=*.test")

    def works(name):
        return "hello" in client.curl(f"http://{name}/").stdout

    nowhere = {"upstreams": [f"{RESOLVER}:54"]}
    assert works("ok.test") and not works("pinned.test")
    for dns, name, expected in [
        ({"hosts": {"pinned.test": ADDRESSES["ok.test"]}}, "pinned.test", True),
        (nowhere, "ok.test", False),
        (nowhere | {"zones": {"ok.test": [RESOLVER]}}, "ok.test", True),
    ]:
        reload(running, {"dns": dns})
        wait_for(lambda: works(name) == expected, f"{dns} to apply")  # noqa: B023


def test_a_smaller_cache_applies_at_once(running, registries):
    reload(running, {"registries": CONFIG})
    registries.pypi("a", "1.0", content=os.urandom(1 << 20))
    running.cli_ok("cache", "warm", running.write("requirements.txt", "a==1.0"))

    def is_cached():
        return any(file.stat().st_size == 1 << 20 for file in running.state.glob("cache/sha256/*"))

    assert is_cached()
    reload(running, {"registries": CONFIG, "cache": {"max_size": "64KiB"}})
    wait_for(lambda: not is_cached(), "the file to be evicted")


def served_certificate():
    return ssl.get_server_certificate(("127.0.0.1", 7160), timeout=10)


def test_the_apis_certificate_is_renewed_without_a_restart(world, running):
    reload(running, {})
    control, old = running.pids("control"), served_certificate()
    renewed, _ = world.authority.issue(["localhost"], running.directory)
    wait_for(lambda: served_certificate() == renewed.read_text() != old, "the renewed certificate")

    reload(running, {"tls": {"api": OTHER_PAIR}})
    other = (running.directory / OTHER_PAIR["cert"]).read_text()
    wait_for(lambda: served_certificate() == other, "the other certificate")

    running.configure(**merged(BASE, {"tls": {"api": {"cert": OTHER_PAIR["cert"]}}}))
    running.reload()
    assert "tls.api" in running.records("--reason", "bad_config")[-1]["detail"]
    assert served_certificate() == other and running.pids("control") == control


def test_a_port_that_waits_for_a_restart_keeps_its_tls(running):
    reload(running, {})
    before = (running.directory / PAIR["cert"]).read_text()
    wait_for(lambda: served_certificate() == before, "the first certificate")
    without = {"listen": {"api": None}, "tls": {"api": {"cert": None, "key": None}}}
    assert reload(running, without) == ["listen.api", "tls.api"]
    running.wait_until_ready()
    assert served_certificate() == before
