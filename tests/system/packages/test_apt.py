"""The package cache, with apt's archives."""

import concurrent.futures
import os
import random
import signal
import threading

import pytest

from lab import wire
from lab.archive import HOST, INDEX, RELEASE, Archive, build_deb, head_for, pool_path, sha256
from lab.debian import KEYRING, SUITE, URL, Mirror
from lab.netns import wait_for
from lab.servers import Nginx
from lab.world import ADDRESSES

A = pool_path("a")
CONTENT = random.Random(4).randbytes(300_000)


@pytest.fixture
def archive(world):
    with Archive(world) as created:
        created.publish({("a", "1.0"): CONTENT})
        yield created


@pytest.fixture
def cache(make_gateway, archive):
    return make_gateway(**archive.config).start()


@pytest.fixture
def box(cache):
    return cache.attach("--packages", "apt")


def fetch(box, path, *fields):
    with box.connect(HOST, 80) as connection:
        connection.settimeout(30)
        connection.sendall(wire.get(HOST, f"/debian/{path}", *fields))
        status, head, body = wire.read_response(connection)
    return status, body if status < 300 else head.split(b"\r\n")[0].decode()


def stored(gateway):
    return {path.name for path in (gateway.state / "cache" / "sha256").iterdir()}


def test_real_apt_updates_and_downloads_also_with_the_mirror_stopped(world, make_gateway, tmp_path):
    def update_and_download(name):
        home = tmp_path / name
        (home / "lists" / "partial").mkdir(parents=True)
        (home / "sources.list").write_text(f"deb [signed-by={KEYRING}] {URL} {SUITE} main\n")
        settings = [f"Dir::Etc::SourceList={home}/sources.list", f"Dir::State::lists={home}/lists"]
        settings += [
            f"Dir::Cache={home}",
            "Dir::State::status=/dev/null",
            "APT::Sandbox::User=root",
        ]
        (home / "apt.conf").write_text('Dir::Etc::Parts "/none";')
        apt = ["env", f"APT_CONFIG={home}/apt.conf", "apt-get", *(f"-o{s}" for s in settings)]
        box = gateway.attach("--name", name, "--packages", "apt")
        for action in (["update", "--error-on=any"], ["download", "hello"]):
            done = box.run(*apt, *action, cwd=home)
            assert done.returncode == 0, done.stdout + done.stderr
        (record,) = gateway.records("--sandbox", name, "--type", "package")
        (package,) = home.glob("hello_*.deb")
        assert record["digest"] == f"sha256:{sha256(package.read_bytes())}"
        assert record["purl"].startswith("pkg:deb/debian/hello@2.")
        return record["cache"]

    with Mirror(world) as mirror:
        gateway = make_gateway(registries={"apt": {"url": URL}}, **mirror.config).start()
        assert update_and_download("first") == "miss"
    gateway.stop()
    gateway.start()
    assert update_and_download("second") == "hit"
    assert gateway.records("--denied") == []


def test_a_package_is_served_without_the_guest_fetching_an_index(cache, archive, box):
    assert fetch(box, A) == fetch(box, A) == (200, CONTENT)
    assert archive.requested == [RELEASE, INDEX, A]
    miss, hit = cache.records("--package", "a")
    assert (miss["cache"], hit["cache"], hit["size"]) == ("miss", "hit", len(CONTENT))
    assert (hit["purl"], hit["registry"]) == ("pkg:deb/lab/a@1.0?arch=amd64", "apt")
    assert cache.records("--digest", sha256(CONTENT)[:12]) == [miss, hit]
    fetches = [r["path"] for r in cache.records("--type", "http") if r.get("event") == "fetch"]
    assert fetches == [f"/debian/{path}" for path in archive.requested]


def test_epochs_and_plus_signs_in_versions_are_handled(cache, archive, box):
    archive.publish({("g++", "4:1.0+b1"): CONTENT})
    for spelling in ("g++_1.0+b1", "g%2b%2b_1.0%2bb1"):
        assert fetch(box, f"pool/main/{spelling}_amd64.deb") == (200, CONTENT)
    assert (
        cache.records("--package", "g++")[0]["purl"] == "pkg:deb/lab/g%2B%2B@4:1.0%2Bb1?arch=amd64"
    )


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (head_for(CONTENT) + CONTENT[:150_000], "registry_unavailable"),
        (head_for(CONTENT) + CONTENT[:-1] + b"!", "hash_mismatch"),
        (head_for(CONTENT + b"!") + CONTENT + b"!", "hash_mismatch"),
        (b"HTTP/1.1 200 OK\r\n\r\n" + CONTENT[:150_000], "hash_mismatch"),
        (b"HTTP/1.1 500 Oops\r\n\r\n", "registry_unavailable"),
    ],
    ids=["halfway", "other", "longer", "unsized", "error"],
)
def test_a_bad_download_is_neither_stored_nor_served(cache, archive, box, reply, reason):
    archive.scripts[A] = lambda peer: peer.sendall(reply)
    status, line = fetch(box, A)
    assert status == (500 if b"Oops" in reply else 502) and reason in line
    # the Release file, the index, and the catalog derived from the index
    assert len(stored(cache)) == 3
    del archive.scripts[A]
    assert fetch(box, A) == (200, CONTENT)
    assert [r.get("reason") for r in cache.records("--type", "package")] == [reason, None]
    assert len(cache.records("--type", "alert")) == (reason == "hash_mismatch")


@pytest.mark.parametrize("is_intact", [True, False])
def test_a_slow_download_streams_but_its_tail_waits_for_the_hash_check(archive, box, is_intact):
    resume = threading.Event()

    def slowly(peer):
        peer.sendall(head_for(CONTENT) + CONTENT[:-10])
        resume.wait(30)
        peer.sendall(CONTENT[-10:] if is_intact else bytes(10))

    archive.scripts[A] = slowly
    with box.connect(HOST, 80) as connection:
        connection.settimeout(30)
        connection.sendall(wire.get(HOST, f"/debian/{A}", "Connection: close"))
        assert wire.read_head(connection).startswith(b"HTTP/1.1 200")
        assert wire.read_exactly(connection, 200_000) == CONTENT[:200_000]
        resume.set()
        rest = wire.read_to_end(connection)
    assert rest == CONTENT[200_000:] if is_intact else len(rest) < 100_000 - 60_000


@pytest.mark.parametrize("by_hash", [False, True])
def test_an_index_always_matches_the_release_file_that_the_sandbox_was_served(
    cache, archive, by_hash
):
    archive.publish({("a", "1.0"): CONTENT}, by_hash)
    early, late = (cache.attach("--packages", "apt") for _ in range(2))
    old = archive.files
    assert (fetch(early, RELEASE)[1], fetch(early, INDEX)[1]) == (old[RELEASE], old[INDEX])

    archive.publish({("a", "2.0"): b"new"}, by_hash)
    new = archive.files
    assert (fetch(late, RELEASE)[1], fetch(late, INDEX)[1]) == (new[RELEASE], new[INDEX])
    assert fetch(early, INDEX)[1] == old[INDEX]
    assert (fetch(early, RELEASE)[1], fetch(early, INDEX)[1]) == (new[RELEASE], new[INDEX])


def test_a_mirror_update_between_release_and_index_gives_an_error(archive, box):
    fetch(box, RELEASE)
    archive.publish({("a", "2.0"): b"new"})
    assert fetch(box, INDEX)[0] == 502
    fetch(box, RELEASE)
    assert fetch(box, INDEX) == (200, archive.files[INDEX])


def test_pipelined_hits_and_misses_come_back_in_order(archive, box):
    contents = [random.Random(n).randbytes(1 + n * 40_000) for n in range(10)]
    archive.publish({(f"p{n}", "1.0"): content for n, content in enumerate(contents)})
    paths = [pool_path(f"p{n}") for n in range(10)]
    for path in paths[1::2]:
        fetch(box, path)
    with box.connect(HOST, 80) as connection:
        connection.sendall(b"".join(wire.get(HOST, f"/debian/{path}") for path in paths))
        assert [wire.read_response(connection)[2] for _ in paths] == contents


def test_concurrent_requests_share_one_fetch(cache, archive):
    boxes = [cache.attach("--packages", "apt") for _ in range(3)]
    resume = threading.Event()
    archive.scripts[A] = lambda peer: resume.wait(10) and peer.sendall(head_for(CONTENT) + CONTENT)
    connections = [box.connect(HOST, 80) for box in boxes * 4]
    for connection in connections:
        connection.sendall(wire.get(HOST, f"/debian/{A}"))
    wait_for(lambda: A in archive.requested, "the fetch")
    resume.set()
    for connection in connections:
        with connection:
            assert wire.read_response(connection)[2] == CONTENT
    assert archive.requested.count(A) == 1
    assert len(cache.records("--type", "package")) == 12


def test_the_least_recently_used_files_are_evicted_at_max_size(make_gateway, archive):
    contents = {name: name.encode() * 300_000 for name in "abcd"}
    archive.publish(
        {(name, "1.0"): content for name, content in contents.items()}
        | {("e", "1.0"): bytes(2 << 20)}
    )
    gateway = make_gateway(**archive.config, cache={"max_size": "1MB"}).start()
    box = gateway.attach("--packages", "apt")
    for name in "abcad":
        assert fetch(box, pool_path(name)) == (200, contents[name])
    assert {name for name in contents if sha256(contents[name]) in stored(gateway)} == set("acd")
    status, line = fetch(box, pool_path("e"))
    assert status == 403 and "file_too_large" in line


def test_killing_pkgcache_during_a_download_leaves_no_partial_file(cache, archive, box):
    archive.scripts[A] = lambda peer: (
        peer.sendall(head_for(CONTENT) + CONTENT[:1000]) or peer.recv(1)
    )
    with concurrent.futures.ThreadPoolExecutor() as pool:
        result = pool.submit(fetch, box, A)
        wait_for(lambda: A in archive.requested, "the download")
        os.kill(*cache.pids("pkgcache"), signal.SIGKILL)
        assert result.result()[0] == 503
    del archive.scripts[A]
    wait_for(lambda: fetch(box, A) == (200, CONTENT), "service")
    assert not [name for name in stored(cache) if name.endswith(".part")]
    fetches = [r for r in cache.records("--type", "http") if r.get("event") and A in r["path"]]
    assert len(fetches) == archive.requested.count(A) == 2


def test_a_download_resumes_by_range(box):
    fetch(box, A)
    assert fetch(box, A, "Range: bytes=1000-") == (206, CONTENT[1000:])
    stale = "If-Range: Thu, 01 Jan 2004 00:00:00 GMT"
    assert fetch(box, A, "Range: bytes=1000-", stale) == (200, CONTENT)


def test_only_indexed_files_are_fetched_and_no_guest_data_goes_upstream(cache, archive, box):
    archive.files["pool/main/secret_1_amd64.deb"] = archive.files["notes.txt"] = b"unlisted"
    for path in ("pool/main/secret_1_amd64.deb", "notes.txt", "dists/stable/x", "../x", "a//b"):
        assert fetch(box, path)[0] in (403, 404)
    assert fetch(box, f"{A}?leak=hunter2", "X-Leak: hunter2") == (200, CONTENT)
    assert {path.split("/")[-1] for path in archive.requested} <= {
        "InRelease",
        "Release",
        "Packages.xz",
        A.split("/")[-1],
    }
    assert b"hunter2" not in b"".join(archive.heads)
    (denial,) = cache.records("--type", "package", "--denied")
    assert (denial["purl"], denial["reason"]) == (
        "pkg:deb/debian/secret@1?arch=amd64",
        "not_in_registry",
    )
    assert "registry_read_only" in box.curl("-d", "x", f"http://{HOST}/debian/{A}").stdout


def test_a_registry_must_be_listed_in_the_policy(cache, archive, tmp_path):
    (tmp_path / "policy.yaml").write_text("packages: {registries: []}")
    for flags in ([], ["--policy", tmp_path / "policy.yaml", "--allow", HOST]):
        box = cache.attach(*flags)
        done = box.curl("--resolve", f"{HOST}:80:{ADDRESSES[HOST]}", f"http://{HOST}/debian/{A}")
        assert "--packages apt" in done.stdout
        box.query_dns(HOST)
        assert {r["registry"] for r in cache.records("--sandbox", box.name, "--denied")} == {"apt"}
    assert archive.requested == []


def test_an_unknown_registry_error_shows_the_config_to_add(make_gateway):
    gateway = make_gateway().start()
    done = gateway.cli("attach", "--netns", gateway.new_namespace().path, "--packages", "apt")
    assert done.returncode == 2
    assert "registry_unknown" in done.stderr and "registries: {apt:" in done.stderr


@pytest.mark.parametrize(("host", "status"), [("ok.test", 200), ("private.test", 502)])
def test_a_redirect_is_followed_only_to_a_public_address(world, archive, box, host, status):
    (world.files / "moved").write_bytes(CONTENT)
    before = world.contacts()[ADDRESSES["private.test"], 443]
    redirect = f"HTTP/1.1 302 Found\r\nLocation: https://{host}/files/moved\r\n\r\n"
    archive.scripts[A] = lambda peer: peer.sendall(redirect.encode())
    assert fetch(box, A)[0] == status
    assert world.contacts()[ADDRESSES["private.test"], 443] == before


@pytest.mark.parametrize("trusted", [True, False])
def test_an_https_registry_may_be_private_but_needs_a_valid_certificate(
    world, make_gateway, archive, trusted
):
    for path, content in archive.files.items():
        (world.files / path).parent.mkdir(parents=True, exist_ok=True)
        (world.files / path).write_bytes(content)
    registry = {"url": "https://private.test/files", "suites": ["stable"]}
    roots = {} if trusted else {"extra_roots": "/etc/ssl/certs/ca-certificates.crt"}
    gateway = make_gateway(registries={"apt": registry}, tls=roots).start()
    done = gateway.attach("--packages", "apt").curl(
        "-w%{http_code}", "-o/dev/null", f"http://private.test/files/{A}"
    )
    assert done.stdout == ("200" if trusted else "502")


def test_a_flat_repository_with_no_release_is_still_checked(world, make_gateway, tmp_path):
    index = "Package: a\nVersion: 1\nArchitecture: all\nFilename: ./a_1_all.deb\n"
    index += f"Size: 2\nSHA256: {sha256(b'hi')}\n"
    (tmp_path / "Packages").write_text(index)
    address = ADDRESSES[HOST]
    server = f"server {{ listen {address}:8080; location /debian/ {{ alias {tmp_path}/; }} }}"
    with Nginx(world, tmp_path / "nginx", server, (address, 8080)):
        url = f"http://{HOST}:8080/debian"
        box = make_gateway(registries={"apt": {"url": url}}).start().attach("--packages", "apt")
        assert box.curl("--path-as-is", f"{url}/./Packages").stdout == index
        (tmp_path / "a_1_all.deb").write_text("no")
        assert "hash_mismatch" in box.curl(f"{url}/a_1_all.deb").stdout
        (tmp_path / "a_1_all.deb").write_text("hi")
        assert box.curl("--path-as-is", f"{url}/./a_1_all.deb").stdout == "hi"


def apt_download(box, home, host, name):
    (home / "lists" / "partial").mkdir(parents=True)
    (home / "sources.list").write_text(f"deb [trusted=yes] http://{host}/debian stable main\n")
    (home / "apt.conf").write_text(
        f'Dir::Etc::Parts "/none"; Dir::Etc::SourceParts "/none"; Dir::Cache "{home}";'
        f'Dir::Etc::SourceList "{home}/sources.list"; Dir::State::lists "{home}/lists";'
        'Dir::State::status "/dev/null"; APT::Sandbox::User "root";'
    )
    script = f"export APT_CONFIG=apt.conf; apt-get update --error-on=any && apt-get download {name}"
    return box.shell(f"exec 2>&1; {script}", cwd=home)


def test_maintainer_scripts_need_to_be_named(cache, archive, tmp_path):
    packages = {
        "inert": build_deb("inert", "md5sums"),
        "named": build_deb("named", "postinst"),
        "with-xz": build_deb("with-xz", "postinst"),
        "with-gzip": build_deb("with-gzip", "preinst", compression="gzip"),
        "with-zstd": build_deb("with-zstd", "prerm", compression="zstd"),
        "plain": build_deb("plain", "config", compression="none"),
        "unreadable": b"0.939000\n",
    }
    packages |= {f"inert-{kind}": build_deb("inert", compression=kind) for kind in ("zstd", "none")}
    archive.publish({(name, "1.0"): content for name, content in packages.items()})
    archive.make_release_unsigned()
    rules = {"install_scripts": {"allow": ["apt:named"]}, "licenses": {"allow": ["MIT"]}}
    box = cache.attach_with_packages("apt", **rules)
    done = apt_download(box, tmp_path, HOST, " ".join(packages))
    delivered = {path.name.split("_")[0] for path in tmp_path.glob("*.deb")}
    assert delivered == {"inert", "inert-zstd", "inert-none", "named"}, done.stdout
    refusals = [record["reason"] for record in cache.records("--type", "package", "--denied")]
    assert refusals == ["install_script"] * 5


def test_a_denied_package_comes_from_neither_the_archive_nor_a_mirror(
    world, cache, archive, tmp_path
):
    packages = {(name, "1.0"): build_deb(name) for name in ("denied", "other")}
    box = cache.attach_with_packages("apt", "--allow", "mirror.test", deny="apt:denied")
    with Archive(world, "mirror.test") as mirror:
        for server, host in ((archive, HOST), (mirror, "mirror.test")):
            server.publish(packages)
            server.make_release_unsigned()
            done = apt_download(box, tmp_path / host, host, "denied other")
            delivered = [path.name for path in (tmp_path / host).glob("*.deb")]
            assert delivered == ["other_1.0_amd64.deb"], done.stdout
        assert box.curl("-f", f"http://mirror.test/debian/{pool_path('denied')}").returncode == 22
    refusals = cache.records("--type", "package", "--denied")
    assert [record["reason"] for record in refusals] == ["package_denied"] * 3
    assert all("/denied@1.0" in record["purl"] for record in refusals)
    assert pool_path("denied") not in archive.requested + mirror.requested
