"""proxyd's verdict cache: hits served without pkgcache are still checked, counted and recorded."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import pytest

from lab import wire
from lab.archive import HOST, Archive, pool_path, sha256
from lab.http2 import Http2
from lab.netns import wait_for
from lab.processes import is_alive
from lab.registries import CONFIG, advisories, advisory, iso

DAY = 86400


def open_cache_files(gateway, worker=0):
    """Returns the names of the cached files that proxyd has open."""
    targets = []
    for link in Path(f"/proc/{gateway.pids('proxyd')[worker]}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return [Path(target).name for target in targets if "/sha256/" in target]


@contextlib.contextmanager
def unreadable(gateway, content):
    """Makes a cached file unreadable to pkgcache, so that only a cached verdict can serve it."""
    file = gateway.state / "cache/sha256" / sha256(content)
    mode = file.stat().st_mode
    file.chmod(0)
    yield
    file.chmod(mode)


def cache_verdict(gateway, box, location):
    """Gets a verdict cached: one request fetches the file, one confirms it, and one uses the
    verdict.
    """
    (content,) = {box.fetch(location)[1] for _ in range(3)}
    with unreadable(gateway, content):
        assert box.outcome(location) == "served"
    return content


def caches_no_verdict(gateway, box, location):
    (content,) = {box.fetch(location)[1] for _ in range(4)}
    with unreadable(gateway, content):
        return box.outcome(location) == "cache_failed" and not open_cache_files(gateway)


def without(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}


@pytest.fixture
def location(registries):
    return registries.npm("a", "1.0.0", content=bytes(100))


@pytest.mark.parametrize(
    ("kind", "name", "suffix"),
    [
        ("pypi", "lib", ""),
        ("pypi", "lib", ".metadata"),
        ("npm", "lib", ""),
        ("cargo", "lib", ""),
        ("go", "x.test/lib", ""),
        ("conda", "lib", ""),
        ("maven", "org.lab:lib", ""),
    ],
)
def test_a_cached_verdict_gives_the_same_response_and_records_as_pkgcache(
    cache, registries, kind, name, suffix
):
    location = getattr(registries, kind)(name, "1.0.0") + suffix
    location = "cargo.test/index/crates/lib/1.0.0/download" if kind == "cargo" else location
    first = cache.attach_with_packages(kind, deny=f"{kind}:{name}@2.0.0")
    second = cache.attach_with_packages(kind, "--allow", "ok.test", deny=f"{kind}:{name}@2.0.0")
    from_pkgcache, content = second.fetch(location)
    second.fetch(location)
    first.fetch(location)
    with unreadable(cache, content):
        from_proxyd, body = second.fetch(location)
        assert second.outcome(location, "HEAD") == "cache_failed"
    assert (from_proxyd.status, from_proxyd.getheaders(), body) == (
        200,
        from_pkgcache.getheaders(),
        content,
    )

    def records(kind):
        found = cache.records("--sandbox", second.name, "--type", kind)
        return sorted((r for r in found if r.get("event") != "fetch"), key=lambda r: r["flow"])

    packages, requests = records("package"), records("http")
    assert [record["flow"] for record in packages] == [record["flow"] for record in requests]
    for _, by_pkgcache, by_proxyd, _ in (packages, requests):
        varying = ("seq", "time", "flow", "prev", "uid")
        assert without(by_proxyd, *varying) == without(by_pkgcache, *varying)
    assert packages[2]["digest"] == f"sha256:{sha256(content)}"


@pytest.mark.parametrize("size", [1, 3_000_000])
def test_pipelined_plain_http_requests_use_a_cached_verdict(world, make_gateway, tmp_path, size):
    with Archive(world) as archive:
        archive.publish({("a", "1.0"): (content := os.urandom(size))})
        gateway = make_gateway(**archive.config).start()
        box, path = gateway.attach("--packages", "apt"), f"/debian/{pool_path('a')}"
        with box.connect(HOST, 80) as connection:

            def fetch_four():
                connection.sendall(wire.get(HOST, path) * 4)
                return [wire.read_response(connection)[2] == content for _ in range(4)]

            assert all(fetch_four())
            with unreadable(gateway, content):
                assert all(fetch_four())


def test_h2_streams_use_a_cached_verdict_and_outlast_its_invalidation(cache, registries):
    location = registries.npm("a", "1.0.0", content=os.urandom(3_000_000))
    box = cache.attach_with_packages("npm")
    content = cache_verdict(cache, box, location)
    with Http2(box.inspected("npm.test", "h2"), "npm.test") as client:
        with unreadable(cache, content):
            streams = [client.request(location.removeprefix("npm.test")) for _ in range(3)]
            wait_for(lambda: len(cache.records("--type", "package")) == 7, "their records")
        cache.cli_ok("cache", "prune", "--all")
        assert [client.wait(stream).body for stream in streams] == [content] * 3
        wait_for(lambda: not open_cache_files(cache), "the file to be closed", 10)


def test_a_cached_verdict_does_not_apply_to_a_sandbox_with_other_rules(make_gateway, location):
    gateway = make_gateway()
    ceiling = gateway.write("ceiling.yaml", "packages: {registries: npm, deny: [npm:a]}")
    gateway.configure(registries=CONFIG, tenants={"acme": {"ceiling": str(ceiling)}})
    box = gateway.start().attach_with_packages("npm")
    cache_verdict(gateway, box, location)
    others = {
        "package_denied": gateway.attach_with_packages("npm", "--tenant", "acme"),
        "too_young": gateway.attach_with_packages("npm", min_age="36500d"),
        "file_too_large": gateway.attach_with_packages("npm", max_file_size=99),
    }
    assert [other.outcome(location) for other in others.values()] == list(others)

    policy = {"packages": {"registries": "npm", "deny": "npm:a"}}
    gateway.cli_ok("policy", "set", box.name, gateway.write("new.json", json.dumps(policy)))
    assert box.outcome(location) == "package_denied"


def test_a_would_deny_verdict_in_observe_mode_is_not_cached(cache, location):
    box = cache.attach_with_packages("npm", "--mode", "observe", deny="npm:a")
    assert caches_no_verdict(cache, box, location)
    assert {r["verdict"] for r in cache.records("--type", "package")} == {"would_deny"}


def test_a_verdict_cached_in_observe_mode_does_not_apply_in_enforce_mode(cache, registries):
    location = registries.pypi("a", "1.0")
    cache.write("requirements.txt", f"a==1.0 --hash=sha512:{'0' * 128}")
    observed, enforced = (
        cache.attach_with_packages("pypi", "--mode", mode, lockfiles="requirements.txt")
        for mode in ("observe", "enforce")
    )
    cache_verdict(cache, observed, location)
    assert enforced.outcome(location) == "hash_not_pinned"


def test_no_verdict_is_cached_for_a_file_first_looked_up_in_another_project(cache, registries):
    location = registries.pypi("a", "1-2", file="a-1-2.tar.gz")
    assert caches_no_verdict(cache, cache.attach_with_packages("pypi"), location)
    assert "pypi.test/simple/a-1/" in registries.requested


def test_no_verdict_is_cached_for_a_file_that_no_index_lists(world, make_gateway):
    with Archive(world) as archive:
        archive.publish({("a", "1.0"): b"content"})
        gateway = make_gateway(**archive.config).with_test_clock().start()
        box, location = gateway.attach("--packages", "apt"), f"{HOST}/debian/{pool_path('a')}"
        cache_verdict(gateway, box, location)
    gateway.advance(DAY)
    box.fetch(location)
    gateway.cli_ok("cache", "prune", "--unused", "12h")
    gateway.restart_worker("pkgcache")
    assert caches_no_verdict(gateway, box, location)


def test_no_verdict_is_cached_for_a_response_that_is_not_a_package(cache):
    box = cache.attach_with_packages("go")
    assert {box.outcome("go.test/sumdb/sum.golang.org/supported") for _ in range(2)} == {"served"}
    assert cache.records("--type", "package") == []


def test_no_verdict_is_cached_for_a_claimed_name(make_cache, registries):
    registries.npm("@acme/a", "1.0.0", host="corp.test")
    corp = {"type": "npm", "url": "https://corp.test", "claims": "@acme/*"}
    cache, location = make_cache(registries={"corp": corp}), "npm.test/@acme/a/-/a-1.0.0.tgz"
    box = cache.attach_with_packages("npm,corp")
    assert caches_no_verdict(cache, box, location)
    assert {r["registry"] for r in cache.records("--type", "package")} == {"corp"}
    assert cache.attach_with_packages("npm").outcome(location) == "package_claimed"


def test_each_use_of_a_cached_verdict_counts_towards_max_total_size(cache, location):
    first, second = (cache.attach_with_packages("npm", max_total_size=550) for _ in range(2))
    cache_verdict(cache, first, location)
    assert first.fetch(location, Range="bytes=0-49")[1] == bytes(50)
    assert [first.outcome(location) for _ in range(2)] == ["served", "total_size_limit"]
    assert [second.outcome(location) for _ in range(6)] == ["served"] * 5 + ["total_size_limit"]


def test_a_cached_verdict_expires_with_the_exception_that_allowed_it(cache, registries):
    location = registries.npm("a", "1.0.0", when=time.time())
    exception = {"package": "npm:a", "until": iso(time.time() + DAY), "why": "a fix"}
    box = cache.attach_with_packages("npm", min_age="3d", exceptions=[exception])
    cache.set_wall_clock(DAY - 40)
    cache_verdict(cache, box, location)
    cache.set_wall_clock(DAY)
    assert box.outcome(location) == "too_young"


def test_a_cached_verdict_expires_when_the_clock_is_set_back(cache, registries):
    location = registries.npm("a", "1.0.0", when=time.time() - 4 * DAY)
    box = cache.attach_with_packages("npm", min_age="3d")
    cache_verdict(cache, box, location)
    cache.set_wall_clock(-2 * DAY)
    assert box.outcome(location) == "too_young"


def test_a_cached_verdict_closes_its_file_after_a_minute(cache, location):
    content = cache_verdict(cache, cache.attach_with_packages("npm"), location)
    assert sha256(content) in open_cache_files(cache)
    cache.set_wall_clock(60)
    wait_for(lambda: not open_cache_files(cache), "the file to be closed", 10)


def test_a_new_advisory_invalidates_a_cached_verdict(make_cache, location, tmp_path):
    (tmp_path / "npm.zip").write_bytes(advisories(advisory("MAL-1", "npm", "other", "1.0.0")))
    cache = make_cache(advisories={"source": str(tmp_path)})
    box = cache.attach_with_packages("npm", advisories="malware")
    cache_verdict(cache, box, location)
    (tmp_path / "new").write_bytes(advisories(advisory("MAL-2", "npm", "a", "1.0.0")))
    (tmp_path / "new").rename(tmp_path / "npm.zip")
    wait_for(lambda: box.outcome(location) == "advisory", "the advisory", 30)


def test_a_new_index_invalidates_a_cached_verdict_in_every_worker(make_cache, registries, location):
    cache = make_cache(cache={"index_lifetime": "1s"}, workers=2)
    boxes = [cache.attach_with_packages("npm") for _ in range(2)]
    (content,) = {cache_verdict(cache, box, location) for box in boxes}
    assert sha256(content) in open_cache_files(cache, 0) and sha256(content) in open_cache_files(
        cache, 1
    )
    registries.npm("a", "1.0.0", content=b"swapped")
    cache.advance(2)
    boxes[0].fetch("npm.test/a")
    assert [box.outcome(location) for box in boxes] == ["artifact_changed"] * 2


def test_a_new_config_invalidates_a_cached_verdict(cache, location):
    box = cache.attach_with_packages("npm")
    cache_verdict(cache, box, location)
    corp = {"type": "npm", "url": "https://corp.test", "claims": "a"}
    cache.configure(registries=CONFIG | {"corp": corp})
    cache.reload()
    wait_for(lambda: box.outcome(location) == "package_claimed", "pkgcache to have the config", 10)


def test_removing_the_file_or_restarting_pkgcache_invalidates_a_cached_verdict(cache, location):
    box = cache.attach_with_packages("npm")
    content = cache_verdict(cache, box, location)
    (cache.state / "cache/sha256" / sha256(content)).write_bytes(b"x" * len(content))
    assert cache.cli("cache", "verify").returncode == 1
    assert cache_verdict(cache, box, location) == content

    cache.cli_ok("cache", "prune", "--package", "npm:a")
    wait_for(lambda: not open_cache_files(cache), "the pruned file to be closed", 10)
    cache_verdict(cache, box, location)
    assert [r["cache"] for r in cache.records("--type", "package")].count("miss") == 3

    cache.restart_worker("pkgcache")
    assert not open_cache_files(cache)


def test_prune_does_not_return_while_a_proxyd_could_serve_the_removed_file(cache, location):
    cache_verdict(cache, cache.attach_with_packages("npm"), location)
    (proxyd,) = cache.pids("proxyd")
    os.kill(proxyd, signal.SIGSTOP)
    cache.cli_ok("cache", "prune", "--package", "npm:a")
    # The stopped proxyd cannot drop its verdict, so prune has waited for the supervisor to kill it.
    assert not is_alive(proxyd) or not os.listdir(f"/proc/{proxyd}/fd")


def test_using_a_cached_verdict_protects_its_file_from_eviction(make_cache, registries):
    contents = {name: name.encode() * 400_000 for name in "abc"}
    a, b, c = (registries.npm(name, "1.0.0", content=contents[name]) for name in contents)
    cache = make_cache(cache={"max_size": "1MB"})
    box = cache.attach_with_packages("npm")
    box.fetch("npm.test/c")
    box.fetch(b)
    cache_verdict(cache, box, a)
    for location in (b, a, c):
        assert box.outcome(location) == "served"
    stored = {path.name for path in (cache.state / "cache/sha256").iterdir()}
    assert [name for name in contents if sha256(contents[name]) in stored] == ["a", "c"]


def test_cached_verdicts_hold_at_most_a_sixteenth_of_the_descriptors(make_gateway, registries):
    locations = [registries.npm("a", f"1.0.{n}", content=b"%d" % n) for n in range(20)]
    gateway = make_gateway(registries=CONFIG)
    box = gateway.start("prlimit", "--nofile=256").attach_with_packages("npm")
    for location in locations:
        cache_verdict(gateway, box, location)
    newest = {sha256(b"%d" % n) for n in range(4, 20)}
    wait_for(lambda: sorted(open_cache_files(gateway)) == sorted(newest), "the newest 16 alone", 10)
