"""How the cache reaches registries, and how it handles registries that misbehave."""

import concurrent.futures
import gzip
import http.client
import json
import random
import subprocess
import threading
from pathlib import Path

import pytest

from lab import builds, wire
from lab.archive import head_for
from lab.netns import wait_for
from lab.processes import status_kib
from lab.registries import CONFIG, PYPI_JSON
from lab.world import ADDRESSES

CONTENT = random.Random(5).randbytes(300_000)
CORP = {"type": "npm", "url": "https://corp.test", "auth": {"token": "hunter2"}}


@pytest.fixture
def box(cache):
    return cache.attach_with_packages("pypi,npm,cargo,go,conda,maven")


def stored(gateway):
    return {path.name: path.stat().st_ino for path in (gateway.state / "cache/sha256").iterdir()}


def test_an_index_is_fetched_once_for_all_its_files_and_equivalent_policies(cache, registries):
    locations = [registries.npm("a", f"1.0.{n}") for n in range(20)]
    first, second = (
        cache.attach_with_packages("npm", "--allow", host, min_age="1d")
        for host in ("ok.test", "db.test")
    )
    assert {first.outcome(location) for location in ["npm.test/a", *locations]} == {"served"}
    before = stored(cache)
    assert {second.outcome(location) for location in ["npm.test/a", *locations] * 2} == {"served"}
    assert stored(cache) == before and len(before) == 3 + 20
    assert registries.requested.count("npm.test/a") == 1


def test_a_file_is_served_byte_for_byte_and_by_range(box, registries):
    packed = gzip.compress(CONTENT)
    location = registries.pypi(
        "old-2fa-name", "1.0", file="Old-2fa-Name-1.0.tar.gz", content=packed
    )
    encoded = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(
        packed
    )
    registries.scripts[location] = lambda peer: peer.sendall(encoded + packed)
    response, body = box.fetch(location, Accept_Encoding="gzip")
    assert (body, response.headers["Content-Encoding"]) == (packed, None)
    response, body = box.fetch(location, Range="bytes=-10")
    assert (response.status, body) == (206, packed[-10:])


@pytest.mark.parametrize("kind", ["pypi", "npm", "cargo", "go", "conda", "maven"])
def test_a_file_with_the_wrong_hash_is_never_served(cache, box, registries, kind):
    name = {"go": "x.test/lib", "maven": "org.lab:lib"}.get(kind, "lib")
    source = getattr(registries, kind)(name, "1.0.0")
    location = "cargo.test/index/crates/lib/lib-1.0.0.crate" if kind == "cargo" else source
    genuine = registries.files[source]
    forged = builds.zipped({f"{name}@v1.0.0/go.mod": b""}) if kind == "go" else genuine[:-1] + b"!"
    registries.files[source] = forged
    assert box.outcome(location) == "hash_mismatch"
    registries.files[source] = genuine
    assert box.fetch(location)[1] == genuine
    assert [record["reason"] for record in cache.records("--type", "alert")] == ["hash_mismatch"]


def test_a_file_that_changes_under_its_version_is_refused_even_after_eviction(
    cache, box, registries
):
    location = registries.npm("a", "1.0.0", content=b"first")
    assert box.fetch(location)[1] == b"first"
    registries.npm("a", "1.0.0", content=b"second")
    cache.advance(61)
    box.fetch("npm.test/a")
    assert box.outcome(location) == "artifact_changed"
    cache.cli_ok("cache", "prune", "--unused", "0s")
    assert box.outcome(location) == "artifact_changed"
    assert cache.records("--type", "alert")[0]["purl"] == "pkg:npm/a@1.0.0"
    cache.cli_ok("cache", "prune", "--package", "pkg:npm/a@1.0.0")
    assert box.fetch(location)[1] == b"second"


def test_a_maven_snapshot_may_change_and_a_release_with_no_checksum_may_not(cache, box, registries):
    snapshot, release = (registries.maven("org.lab:a", version) for version in ("1-SNAPSHOT", "1"))
    del registries.files[release + ".sha1"]
    assert box.outcome(snapshot) == box.outcome(release) == "served"
    registries.maven("org.lab:a", "1-SNAPSHOT")
    registries.files[release] = b"other"
    cache.advance(61)
    assert box.fetch(snapshot)[1] == registries.files[snapshot]
    cache.cli_ok("cache", "prune", "--unused", "0s")
    assert box.outcome(release) == "artifact_changed"


def test_credentials_go_only_to_the_registry_and_guest_headers_go_nowhere(make_cache, registries):
    location = registries.npm("a", "1.0.0", host="corp.test", content=CONTENT)
    registries.files["files.test/moved"] = CONTENT
    moved = b"HTTP/1.1 302 Found\r\nLocation: https://files.test/moved\r\n\r\n"
    registries.scripts[location] = lambda peer: peer.sendall(moved)
    cache = make_cache(registries={"corp": CORP})
    box = cache.attach_with_packages("corp")
    assert box.fetch(f"{location}?leak=1", Authorization="Bearer leak", X_Leak="leak")[1] == CONTENT
    assert registries.requested == ["corp.test/a", location, "files.test/moved"]
    sent = [registries.headers[each]["Authorization"] for each in registries.requested]
    assert sent == ["Bearer hunter2", "Bearer hunter2", None]
    assert "leak" not in "".join(map(str, registries.headers.values()))
    assert "hunter2" not in cache.cli_ok("log", "--json") + cache.cli_ok("status", "--json")
    for role, has_them in (("pkgcache", True), ("proxyd", False)):
        (pid,) = cache.pids(role)
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        area = next(line for line in maps if "settings" in line).split()[0]
        with open(f"/proc/{pid}/map_files/{area}", "rb") as settings:
            assert (b"hunter2" in settings.read()) == has_them


def test_a_claimed_name_comes_only_from_its_registry_and_only_to_its_tenants(
    make_cache, registries
):
    registries.npm("@acme/a", "9.0.0", content=b"a stranger's")
    registries.npm("@acme/a", "1.0.0", host="corp.test", content=b"ours")
    cache = make_cache(registries={"corp": CORP | {"claims": "@acme/*", "tenants": "acme"}})
    box = cache.attach_with_packages("npm,corp", "--tenant", "acme")
    (version,) = json.loads(box.fetch("npm.test/@acme%2fa")[1])["versions"].values()
    location = version["dist"]["tarball"].removeprefix("https://")
    assert box.fetch(location)[1] == b"ours"
    for other in (
        cache.attach_with_packages("npm", "--tenant", "acme"),
        cache.attach_with_packages("npm,corp", "--tenant", "rival", "--allow", "corp.test"),
    ):
        assert other.outcome("npm.test/@acme/a") == other.outcome(location) == "package_claimed"
    assert other.outcome("corp.test/@acme/a") == "registry_reserved"
    assert all(each.startswith("corp.test") for each in registries.requested)


def test_all_spellings_of_a_scoped_npm_name_are_the_same_package(cache, box, registries):
    registries.npm("@s/a", "1.0.0")
    locations = [f"npm.test/{name}" for name in ("@s%2Fa", "@s%2fa", "@s/a", "%40s/a/")]
    assert len({box.fetch(location)[1] for location in locations}) == len(registries.requested) == 1
    denying = cache.attach_with_packages("npm", deny="npm:@s/a")
    assert {denying.outcome(location) for location in locations} == {"package_denied"}


def test_npm_publish_and_login_are_refused_in_npms_error_format(box, registries):
    for method, path in (("POST", "-/v1/login"), ("PUT", "a")):
        response, body = box.fetch(f"npm.test/{path}", method)
        assert response.status == 403 and "registry_read_only" in json.loads(body)["error"]
    assert registries.requested == []


def test_one_ca_bundle_verifies_both_a_registry_and_an_uninspected_host(cache, registries):
    registries.npm("a", "1.0.0")
    box = cache.attach_with_packages("npm", "--allow", "ok.test")
    done = box.shell("curl -sSf https://npm.test/a https://ok.test/")
    assert done.returncode == 0 and '"versions"' in done.stdout and "hello" in done.stdout


def test_a_network_rule_does_not_bypass_package_rules(cache, registries):
    location = registries.pypi("a", "1.0")
    registries.files["pypi.test/help"] = b"not a package"
    box = cache.attach_with_packages("pypi", "--allow", "*", deny="pypi:a")
    assert (box.outcome(location), box.outcome("pypi.test/help")) == ("package_denied", "served")
    for path in ("/simple/a/", "SIMPLE/a/", "x/../simple/a/", "simple;x/a/", "x/%2e%2e/simple/a/"):
        assert box.outcome(f"pypi.test/{path}") == "ambiguous_request"
    for spelling in (
        location + "/",
        location.replace(".whl", ".WHL"),
        location + ";x",
        location.replace(".whl", ".wh%6c"),
    ):
        assert box.outcome(spelling) != "served"
    assert box.outcome("pypi.test/files/a-1.0-py3-none-any.WHL;x") == "ambiguous_request"
    assert box.outcome("npm.test/a") == "registry_not_allowed"
    assert [
        each for each in registries.requested if not each.startswith("pypi.test/simple/a/")
    ] == ["pypi.test/help"]


def test_the_info_endpoint_lists_mirrors_which_close_in_quarantine(cache, registries):
    registries.npm("a", "1.0.0")
    box = cache.attach_with_packages("npm")
    mirrors = json.loads(box.curl("http://postern.internal/json").stdout)["mirrors"]
    assert mirrors == {"npm": "http://postern.internal/packages/npm/"}
    assert f'"{mirrors["npm"]}a/-/a-1.0.0.tgz"' in box.curl(mirrors["npm"] + "a").stdout
    assert (
        "registry_not_allowed"
        in box.curl("http://postern.internal/packages/go/x.test/@v/list").stdout
    )
    cache.cli_ok("quarantine", box.name)
    assert "quarantined" in box.curl(mirrors["npm"] + "a").stdout


def test_a_link_to_an_unconfigured_host_is_rewritten_to_the_registry(make_cache, registries):
    location = registries.pypi("a", "1.0")
    box = make_cache(registries={"pypi": {"hosts": []}}).attach_with_packages("pypi")
    (file,) = json.loads(box.fetch("pypi.test/simple/a/", Accept=PYPI_JSON)[1])["files"]
    assert file["url"] == "https://pypi.test/simple/a/a-1.0-py3-none-any.whl"
    assert box.fetch(file["url"].removeprefix("https://"))[1] == registries.files[location]


def test_an_html_only_pypi_index_is_also_served_as_json(box, registries):
    location = registries.pypi("a", "1.0")
    del registries.files["pypi.test/simple/a/#json"]
    (file,) = json.loads(box.fetch("pypi.test/simple/a/", Accept=PYPI_JSON)[1])["files"]
    assert file["url"] == f"https://{location}" and box.outcome(location) == "served"


def test_an_index_is_refreshed_after_its_lifetime_and_kept_during_an_outage(cache, box, registries):
    registries.npm("a", "1.0.0")
    response, first = box.fetch("npm.test/a")
    assert box.fetch("npm.test/a", If_None_Match=response.headers["ETag"])[0].status == 304
    cache.advance(61)
    assert box.fetch("npm.test/a")[1] == first
    assert registries.headers["npm.test/a"]["If-None-Match"]
    registries.npm("a", "2.0.0")
    assert box.fetch("npm.test/a")[1] == first
    cache.advance(61)
    second = box.fetch("npm.test/a")[1]
    assert b"2.0.0" in second
    # this version is not in the stored index yet
    assert box.outcome(registries.npm("a", "3.0.0")) == "served"
    registries.stop()
    cache.advance(3600)
    assert b"3.0.0" in box.fetch("npm.test/a")[1]


def test_50_sandboxes_at_once_cause_one_fetch(cache, registries):
    location, resume = registries.npm("a", "1.0.0", content=CONTENT), threading.Event()
    registries.scripts[location] = lambda peer: (
        resume.wait(60) and peer.sendall(head_for(CONTENT) + CONTENT)
    )
    connections = [cache.attach("--packages", "npm").inspected("npm.test") for _ in range(50)]
    for connection in connections:
        connection.sendall(wire.get("npm.test", location.removeprefix("npm.test")))
    wait_for(lambda: location in registries.requested, "the fetch")
    resume.set()
    for connection in connections:
        with connection:
            assert wire.read_response(connection)[2] == CONTENT
    assert registries.requested == ["npm.test/a", location]


def test_one_sandboxs_stuck_downloads_do_not_block_another_sandbox(cache, box, registries):
    resume = threading.Event()
    locations = [registries.npm("slow", f"1.0.{n}") for n in range(80)]
    registries.scripts |= dict.fromkeys(locations, lambda _: resume.wait(60))
    connections = [box.inspected("npm.test") for _ in locations]
    for connection, location in zip(connections, locations, strict=True):
        connection.sendall(wire.get("npm.test", location.removeprefix("npm.test")))
    wait_for(lambda: len(registries.requested) > 16, "the downloads")
    assert cache.attach_with_packages("npm").outcome(registries.npm("quick", "1.0.0")) == "served"
    resume.set()
    for connection in connections:
        connection.close()


def test_chunked_downloads_stream_and_only_an_intact_download_completes(box, registries):
    resume = threading.Event()

    def slowly(ending):
        def script(peer):
            peer.sendall(
                b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n" % len(CONTENT)
            )
            peer.sendall(CONTENT[:-10])
            resume.wait(30)
            peer.sendall(ending + b"\r\n0\r\n\r\n")

        return script

    def download(name, ending):
        location = registries.npm(name, "1.0.0", content=CONTENT)
        registries.scripts[location] = slowly(ending)
        connection = http.client.HTTPConnection("npm.test")
        connection.sock = box.inspected("npm.test")
        connection.request("GET", location.removeprefix("npm.test"))
        return connection

    connections = [download("good", CONTENT[-10:]), download("bad", bytes(10))]
    good, bad = (connection.getresponse() for connection in connections)
    assert good.read(200_000) == bad.read(200_000) == CONTENT[:200_000]
    resume.set()
    assert good.read() == CONTENT[200_000:]
    with pytest.raises((http.client.IncompleteRead, OSError)):
        bad.read()


@pytest.mark.parametrize(
    "link", ["https://private.test/a", "file:///etc/passwd", "gopher://ok.test/a"]
)
def test_an_index_cannot_point_the_cache_at_a_private_address_or_other_scheme(
    world, box, registries, link
):
    location = registries.pypi("a", "1.0", url=link)
    before = world.contacts()[ADDRESSES["private.test"], 443]
    assert box.outcome(location) == "registry_unavailable"
    assert world.contacts()[ADDRESSES["private.test"], 443] == before


@pytest.mark.parametrize(
    ("location", "make"),
    [
        ("npm.test/a", lambda: b'{"versions":' + b"[" * 100_000),
        ("npm.test/a", lambda: b'{"versions": {}, "readme": "' + b"x" * 20_000_000 + b'"}'),
        ("npm.test/a", lambda: b"<html>Sign in</html>"),
        ("cargo.test/index/1/a", lambda: b"<html>Sign in</html>"),
        ("conda.test/main/noarch/repodata.json", lambda: gzip.compress(b" " * 30_000_000)),
        (
            "maven.test/maven2/a/a/maven-metadata.xml",
            lambda: b'<!DOCTYPE m [<!ENTITY e "x">]><metadata/>',
        ),
    ],
    ids=["deep", "long", "html", "lines", "bomb", "entities"],
)
def test_a_hostile_index_gives_502_with_the_cause(box, registries, location, make):
    registries.files[location] = make()
    response, _ = box.fetch(location)
    assert response.status == 502 and "index" in response.reason


def test_a_large_file_and_index_use_bounded_memory_and_block_no_other_request(
    make_gateway, registries
):
    """./dev bench measures a full-size index, in a build without the sanitizers' memory
    overhead.
    """
    cache = make_gateway(registries=CONFIG)
    cache.environment["ASAN_OPTIONS"] += ":quarantine_size_mb=4"
    cache.start()
    large = registries.npm("large", "1.0.0", content=bytes(100_000_000))
    entry = '"p%d-%d-0.conda": {"name": "p%d", "version": "%d", "license": "%s"}'
    noise = random.Random(18)  # random bytes keep the index from being refused as a bomb
    texts = (noise.randbytes(40).hex() + "x" * 4000 for _ in range(25_000))
    entries = ",".join(entry % (*divmod(n, 2), *divmod(n, 2), text) for n, text in enumerate(texts))
    index = f'{{"packages.conda": {{{entries}}}}}'.encode()
    packed = subprocess.run(["zstd", "-1"], input=index, capture_output=True, check=True).stdout
    registries.files["conda.test/main/noarch/repodata.json.zst"] = packed
    box, (pid,) = cache.attach_with_packages("npm,conda", deny="conda:*=1"), cache.pids("pkgcache")
    small = registries.npm("small", "1.0.0")
    assert box.outcome(small) == "served"
    before = status_kib(pid, "VmHWM")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        filtering = pool.submit(box.fetch, "conda.test/main/noarch/repodata.json")
        assert box.outcome(registries.npm("other", "1.0.0")) == "served"
        assert len(json.loads(filtering.result()[1])["packages.conda"]) == 12_500
    assert len(box.fetch(large)[1]) == 100_000_000
    assert status_kib(pid, "VmHWM") - before < 80_000
