"""Each key of a policy's `packages` section."""

import json
import os
import time

import pytest

from lab.archive import HOST, Archive, pool_path, sha256
from lab.netns import wait_for
from lab.registries import CONFIG, PYPI_JSON, advisories, advisory, iso

DAY = 86400
# For each ecosystem: a package name, and the location of that package's index.
INDEXES = {
    "pypi": ("lib", "pypi.test/simple/lib/"),
    "npm": ("lib", "npm.test/lib"),
    "cargo": ("lib", "cargo.test/index/3/l/lib"),
    "go": ("x.test/lib", "go.test/x.test/lib/@v/list"),
    "conda": ("lib", "conda.test/main/noarch/repodata.json"),
    "maven": ("org.lab:lib", "maven.test/maven2/org/lab/lib/maven-metadata.xml"),
}


def offered_versions(box, index, *versions):
    response, body = box.fetch(index)
    assert response.status == 200
    if index.startswith("npm"):
        body = " ".join(json.loads(body)["versions"]).encode()
    return [version for version in versions if version.encode() in body]


@pytest.mark.parametrize("kind", ["pypi", "npm", "cargo", "maven"])
def test_min_age_refuses_and_hides_a_young_file_until_it_is_old_enough(cache, registries, kind):
    (name, index), publish = INDEXES[kind], getattr(registries, kind)
    old, young = publish(name, "1.0.0"), publish(name, "2.0.0", when=time.time() - 3600)
    if kind == "cargo":
        old, young = (f"cargo.test/index/crates/lib/{v}/download" for v in ("1.0.0", "2.0.0"))
    box = cache.attach_with_packages(kind, min_age="3d")
    assert (box.outcome(young), box.outcome(old)) == ("too_young", "served")
    assert not any(
        "2.0.0" in r.get("path", "")
        and r["method"] == "GET"
        and r.get("event") == "fetch"
        and not r["path"].endswith("sha1")
        for r in cache.records("--type", "http")
    )
    assert offered_versions(box, index, "1.0.0", "2.0.0") == ["1.0.0"]
    cache.advance(3 * DAY)
    assert offered_versions(box, index, "1.0.0", "2.0.0") == ["1.0.0", "2.0.0"]
    assert box.outcome(young) == "served"


@pytest.mark.parametrize("kind", ["go", "conda"])
def test_min_age_ignores_a_timestamp_that_the_author_controls(cache, registries, kind):
    (name, index), publish = INDEXES[kind], getattr(registries, kind)
    first = publish(name, "1.0.0")
    box = cache.attach_with_packages(kind, min_age="3d")
    assert box.outcome(first) == "too_young"
    assert (
        cache.attach_with_packages(kind, min_age="3d", unknown_age="allow").outcome(first)
        == "served"
    )
    cache.cli_ok("cache", "prune", "--all")
    cache.advance(3 * DAY)
    second = publish(name, "1.1.0")
    assert offered_versions(box, index, "1.0.0", "1.1.0") == ["1.0.0"]
    assert (box.outcome(first), box.outcome(second)) == ("served", "too_young")
    strict = cache.attach_with_packages(kind, min_age="3d", unknown_age="deny")
    assert strict.outcome(first) == "age_unknown"


@pytest.mark.parametrize("kind", INDEXES)
def test_a_cached_file_is_checked_against_the_current_policy(cache, registries, kind):
    name = INDEXES[kind][0]
    location, box = getattr(registries, kind)(name, "1.0.0"), cache.attach_with_packages(kind)
    location = "cargo.test/index/crates/lib/1.0.0/download" if kind == "cargo" else location
    assert [box.outcome(location) for _ in range(3)] == ["served"] * 3
    policy = {"packages": {"registries": kind, "deny": f"{kind}:{name}@1.0.0"}}
    cache.cli_ok("policy", "set", box.name, cache.write("new.json", json.dumps(policy)))
    assert box.outcome(location) == "package_denied"
    records = cache.records("--type", "package")
    assert [record.get("cache") for record in records] == ["miss", "hit", "hit", None]
    assert records[-1]["rule"].startswith(f"deny {kind}:{name}@1.0.0 (")


def test_pypi_json_and_html_indexes_omit_a_young_file_and_keep_the_rest(cache, registries):
    registries.pypi("a", "1.0", yanked="x<y", **{"requires-python": ">=3"})
    registries.pypi("a", "2.0", when=time.time())
    box = cache.attach_with_packages("pypi", min_age="3d")
    page = json.loads(box.fetch("pypi.test/simple/A/", Accept=PYPI_JSON)[1])
    assert page["files"] == [*registries.listed["pypi.test/simple/a/"].values()][:1]
    assert page["versions"] == ["1.0"]
    html = box.fetch("pypi.test/simple/a/")[1].decode()
    assert 'data-yanked="x&lt;y"' in html and "2020-09-13" in html and "a-2.0" not in html
    note = cache.records("--package", "a")[0]
    assert (note["reason"], note["detail"]) == ("too_young", "1 of 2 withheld, such as a 2.0")


def test_npm_latest_falls_back_to_the_highest_allowed_release(cache, registries):
    for version in ("2.0.0", "3.0.0", "3.0.1-pre", "4.0.0"):
        registries.npm("a", version)
    registries.npm("a", "5.0.0", when=time.time(), tag="next")
    registries.npm("a", "3.0.1", when=time.time())
    box = cache.attach_with_packages("npm", min_age="3d")
    packument = json.loads(box.fetch("npm.test/a")[1])
    assert packument["dist-tags"] == {"latest": "3.0.0"}
    assert list(packument["time"]) == list(packument["versions"])
    assert list(packument["policyRestrictions"]["versions"]) == ["5.0.0", "3.0.1"]
    assert json.loads(box.fetch("npm.test/a/latest")[1]) == packument["versions"]["3.0.0"]
    assert box.outcome("npm.test/a/next") == box.outcome("npm.test/a/3.0.1") == "too_young"


def test_a_metadata_sidecar_is_checked_and_recorded_as_its_wheel(cache, registries):
    location = registries.pypi("a-b", "1.2") + ".metadata"
    assert (
        cache.attach_with_packages("pypi", deny="pypi:A.B==1.2").outcome(location)
        == "package_denied"
    )
    assert cache.attach_with_packages("pypi").fetch(location)[1] == registries.files[location]
    assert [record["purl"] for record in cache.records("--type", "package")] == [
        "pkg:pypi/a-b@1.2"
    ] * 2


def test_the_only_list_affects_its_own_ecosystem_and_deny_takes_precedence(cache, registries):
    locations = [registries.npm(name, "1.0.0") for name in ("@acme/a", "@acme/bad", "other")]
    box = cache.attach_with_packages("npm,pypi", only="npm:@acme/*", deny="npm:*bad")
    outcomes = [box.outcome(location) for location in (*locations, registries.pypi("free", "1"))]
    assert outcomes == ["served", "package_denied", "package_not_listed", "served"]
    assert not any("other" in location or "bad" in location for location in registries.requested)


def test_a_lockfile_pins_versions_and_hashes_and_keeps_its_urls_out_of_the_log(cache, registries):
    pinned, newer = registries.pypi("a", "1.0"), registries.pypi("a", "1.1")
    added = registries.pypi("a", "1.0", file="a-1.0-cp311-none-any.whl", content=b"added later")
    lock = (
        f"-i https://me:hunter2@x.test\nA==1.0.0 --hash=sha256:{sha256(registries.files[pinned])}"
    )
    cache.write("requirements.txt", lock)
    box = cache.attach_with_packages("pypi", lockfiles="requirements.txt")
    locations = (pinned, pinned + ".metadata", newer, added, registries.pypi("b", "1"))
    assert [box.outcome(location) for location in locations] == [
        *("served", "served", "not_in_lockfile", "hash_not_pinned", "not_in_lockfile")
    ]
    assert offered_versions(box, "pypi.test/simple/a/", "1.0-py3", "1.0-cp311", "1.1") == [
        "1.0-py3"
    ]
    assert "hunter2" not in cache.cli_ok("log", "--json")


def test_a_pinned_hash_is_enforced_when_the_index_has_no_such_hash(cache, registries):
    location = registries.pypi("a", "1.0", hashes={"sha256": "none"})
    for content, outcome in ((b"other", "hash_not_pinned"), (registries.files[location], "served")):
        cache.write("requirements.txt", f"a==1.0 --hash=sha256:{sha256(content)}")
        assert (
            cache.attach_with_packages("pypi", lockfiles="requirements.txt").outcome(location)
            == outcome
        )


def test_an_unreadable_lockfile_makes_the_policy_invalid(cache):
    cache.write("uv.lock", '[[package]]\nname = "a"\nversion = 1.0 oops')
    done = cache.cli("policy", "check", cache.write("p.yaml", "packages: {lockfiles: [uv.lock]}"))
    assert done.returncode == 2 and "uv.lock:3: " in done.stderr
    policy = {"text": "packages: {lockfiles: [/etc/go.sum]}"}
    _, problem = cache.api(
        "POST", "/v1/sandboxes", {"netns": str(cache.new_namespace().path), "policy": policy}
    )
    assert "not in policy.files" in problem["detail"]


def test_a_named_policy_is_reloaded_when_its_lockfile_changes(make_gateway, registries):
    first, second = registries.pypi("a", "1"), registries.pypi("a", "2")
    gateway = make_gateway()
    gateway.write(
        "policies/ci.yaml", "packages: {registries: pypi, lockfiles: ../requirements.txt}"
    )
    gateway.write("requirements.txt", "a==1")
    gateway.configure(registries=CONFIG, policy_dir="policies")
    box = gateway.start().attach("--policy", "ci")
    assert (box.outcome(first), box.outcome(second)) == ("served", "not_in_lockfile")
    gateway.write("requirements.txt", "a==2")
    wait_for(lambda: box.outcome(second) == "served", "the new pins")


def test_an_exception_expires_and_does_not_override_the_ceiling(make_gateway, registries):
    tar, evil = (registries.npm(name, "7.5.2", when=time.time()) for name in ("tar", "evil"))
    registries.npm("tar", "7.0.0")
    gateway = make_gateway().with_test_clock()
    ceiling = gateway.write("ceiling.yaml", "packages: {registries: npm, deny: [npm:evil]}")
    gateway.configure(registries=CONFIG, ceiling=str(ceiling))
    exception = {"package": "npm:*@7.5.2", "until": iso(time.time() + DAY), "why": "a fix"}
    box = gateway.start().attach_with_packages("npm", min_age="3d", exceptions=[exception])
    assert (box.outcome(tar), offered_versions(box, "npm.test/tar", "7.5.2")) == (
        "served",
        ["7.5.2"],
    )
    assert "operator's ceiling" in box.fetch(evil)[0].reason
    gateway.advance(DAY)
    assert (box.outcome(tar), offered_versions(box, "npm.test/tar", "7.5.2")) == ("too_young", [])


def test_observe_mode_records_what_it_would_deny_and_hides_nothing(cache, registries):
    registries.npm("a", "1.0.0")
    location = registries.npm("a", "2.0.0")
    box = cache.attach_with_packages("npm", "--mode", "observe", deny="npm:a@2")
    assert (box.outcome(location), offered_versions(box, "npm.test/a", "2.0.0")) == (
        "served",
        ["2.0.0"],
    )
    (record,) = cache.records("--denied")
    assert (record["verdict"], record["reason"]) == ("would_deny", "package_denied")


def test_both_size_limits_hold_and_the_total_survives_a_restart(cache, registries):
    sizes = {"a": 600, "b": 601, "c": 1500}
    a, b, c = (registries.npm(name, "1.0.0", content=bytes(size)) for name, size in sizes.items())
    box = cache.attach_with_packages("npm", max_file_size=1000, max_total_size=1200)
    assert (box.outcome(c), box.outcome(a, "HEAD"), box.outcome(a)) == (
        "file_too_large",
        "served",
        "served",
    )
    assert cache.attach_with_packages("npm").outcome(c) == "served"
    cache.restart_worker("pkgcache")
    assert (box.outcome(c), box.outcome(b)) == ("file_too_large", "total_size_limit")
    assert box.outcome(b, Range="bytes=0-0", If_Range='"other"') == "total_size_limit"


def test_offline_serves_and_lists_only_cached_files_and_contacts_no_registry(cache, registries):
    cached, other = registries.pypi("a", "1.0"), registries.pypi("a", "2.0")
    online, page = cache.attach_with_packages("pypi"), "pypi.test/simple/a/"
    assert (
        online.outcome(page, Accept=f"{PYPI_JSON},text/html") == online.outcome(cached) == "served"
    )
    registries.requested.clear()
    cache.advance(DAY)
    box = cache.attach_with_packages("pypi", offline=True)
    assert json.loads(box.fetch(page, Accept=f"text/html, {PYPI_JSON}")[1])["versions"] == ["1.0"]
    outcomes = [box.outcome(location) for location in (cached, other, "pypi.test/simple/b/")]
    assert (outcomes, registries.requested) == (["served", "offline", "offline"], [])


def write_atomically(path, content):
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".new").write_bytes(content)
    path.with_suffix(".new").rename(path)


def test_an_advisory_blocks_its_versions_until_it_is_withdrawn(make_cache, registries, tmp_path):
    safe, bad = registries.npm("a", "3.0.1"), registries.npm("a", "6.2.1")
    write_atomically(
        tmp_path / "npm" / "all.zip", advisories(advisory("MAL-1", "npm", "a", "6.2.1"))
    )
    cache = make_cache(advisories={"source": str(tmp_path)})
    box = cache.attach_with_packages("npm", advisories={"block": "malware"})
    assert "MAL-1 (malware)" in box.fetch(bad)[0].reason
    assert (box.outcome(safe), offered_versions(box, "npm.test/a", "3.0.1", "6.2.1")) == (
        "served",
        ["3.0.1"],
    )

    write_atomically(tmp_path / "npm" / "all.zip", b"PK half an archive")
    wait_for(lambda: cache.records("--type", "alert"), "the alert")
    assert box.outcome(bad) == "advisory"
    withdrawn = advisory("MAL-1", "npm", "a", "6.2.1", withdrawn="2026-01-01T00:00:00Z")
    write_atomically(tmp_path / "npm" / "all.zip", advisories(withdrawn))
    wait_for(lambda: box.outcome(bad) == "served", "the withdrawal")
    assert offered_versions(box, "npm.test/a", "6.2.1") == ["6.2.1"]


def test_advisories_from_a_url_are_refreshed_and_go_stale(make_cache, registries):
    location, rated = registries.pypi("a-b", "1.0"), {"database_specific": {"severity": "HIGH"}}
    registries.files["osv.test/PyPI/all.zip"] = advisories(advisory("X-1", "PyPI", "other", "1"))
    cache = make_cache(advisories={"source": "https://osv.test"})
    high, critical, lenient = (
        cache.attach_with_packages("pypi", advisories={"max_age": "2d"} | more)
        for more in ({"block": "high"}, {"block": "critical"}, {"on_stale": "allow"})
    )
    assert high.outcome(location) == "served"
    registries.files["osv.test/PyPI/all.zip"] = advisories(
        advisory("X-2", "PyPI", "A_B", "1", **rated)
    )
    cache.advance(3601)
    wait_for(lambda: high.outcome(location) == "advisory", "the refresh")
    assert critical.outcome(location) == "served"
    registries.stop()
    cache.advance(2 * DAY)
    cache.restart_worker("pkgcache")
    outcomes = [box.outcome(location) for box in (high, critical, lenient)]
    assert outcomes == ["advisory", "advisories_stale", "served"]


def test_missing_or_stale_advisories_deny_unless_on_stale_allows(make_cache, registries, tmp_path):
    wheel, tarball = registries.pypi("a", "1"), registries.npm("a", "1.0.0")
    write_atomically(tmp_path / "npm.zip", advisories(advisory("MAL-1", "npm", "other", "1.0.0")))
    os.utime(tmp_path / "npm.zip", (0, time.time() - 8 * DAY))
    cache = make_cache(advisories={"source": str(tmp_path)})
    box = cache.attach_with_packages("pypi,npm", advisories="malware")
    assert box.outcome(wheel) == box.outcome(tarball) == "advisories_stale"
    assert (
        cache.attach_with_packages("pypi", advisories={"on_stale": "allow"}).outcome(wheel)
        == "served"
    )


def test_apt_rules_apply_over_https_and_advisories_match_source_packages(
    world, make_gateway, tmp_path
):
    write_atomically(
        tmp_path / "Debian" / "all.zip",
        advisories(advisory("DSA-1", "Debian:12", "b-source", "1.0")),
    )
    with Archive(world) as archive:
        archive.publish({(name, "1.0"): name.encode() for name in "abc"})
        gateway = make_gateway(**archive.config, advisories={"source": str(tmp_path)}).start()
        box = gateway.attach_with_packages("apt", advisories="low", deny="apt:c (<< 1.0+b1)")
        outcomes = [box.outcome(f"{HOST}/debian/{pool_path(name)}") for name in "abc"]
    assert outcomes == ["served", "advisory", "package_denied"]


def test_policy_show_output_for_package_rules_round_trips(cache):
    rules = {"min_age": "36h", "deny": ["npm:a@<2"], "only": ["pypi:*"], "advisories": "high"}
    rules |= {"exceptions": [{"package": "npm:a", "until": "2027-03-01"}], "max_file_size": "5MB"}
    shown = cache.cli_ok("policy", "show", cache.write("a.json", json.dumps({"packages": rules})))
    assert "36h" in shown and "npm:a@<2" in shown
    assert cache.cli_ok("policy", "show", cache.write("b.yaml", shown)) == shown
