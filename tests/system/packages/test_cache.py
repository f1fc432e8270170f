"""`postern cache`, `postern packages`, and finding packages in the log."""

import io
import json
import subprocess
import tarfile

from lab.archive import sha256
from lab.gateway import Gateway
from lab.paths import PROGRAMS, SCRATCH
from lab.registries import CONFIG


def cached(gateway, *flags):
    lines = map(json.loads, gateway.cli_ok("cache", "ls", "--json", *flags).splitlines())
    return [line["purl"] for line in lines if not line.get("metadata", True)]


def test_cache_warm_fetches_linux_files_and_reports_missing_packages(cache, registries):
    registries.pypi("a", "1.0")
    registries.pypi("a", "1.0", file="a-1.0-cp311-cp311-win_amd64.whl", content=b"windows")
    registries.pypi("a", "2.0")
    done = cache.cli("cache", "warm", cache.write("requirements.txt", "a==1.0\nabsent==1"))
    assert done.returncode == 1 and "pkg:pypi/absent@1" in done.stdout and "1 of 2" in done.stdout
    assert cached(cache) == ["pkg:pypi/a@1.0"]
    assert "pkg:pypi/a@1.0 (metadata)" in cache.cli_ok("cache", "ls")
    status, problem = cache.api("POST", "/v1/cache/warm", {"file": "go.sum", "text": "\nx"})
    assert status == 400 and problem["detail"].startswith("go.sum:2: ")


def test_cache_prune_removes_only_the_selected_files(cache, registries):
    box = cache.attach_with_packages("npm")
    locations = [registries.npm(name, version) for name in "ab" for version in ("1.0.0", "2.0.0")]
    assert {box.outcome(location) for location in locations} == {"served"}
    assert cached(cache, "--package", "b@2") == ["pkg:npm/b@2.0.0"]
    cache.cli_ok("cache", "prune", "--package", "npm:a<2")
    assert len(cached(cache)) == 3
    cache.advance(86400)
    box.fetch(locations[3])
    cache.cli_ok("cache", "prune", "--unused", "12h")
    assert cached(cache) == ["pkg:npm/b@2.0.0"]
    assert cache.cli("cache", "prune", "--package", "npm:a@latest").returncode == 2
    cache.cli_ok("cache", "prune", "--all")
    assert list((cache.state / "cache/sha256").iterdir()) == []


def test_cache_verify_removes_a_corrupt_file_which_is_then_refetched(cache, registries):
    box, location = (
        cache.attach_with_packages("npm"),
        registries.npm("a", "1.0.0", content=b"sound"),
    )
    box.fetch(location)
    cache.cli_ok("cache", "verify")
    (cache.state / "cache/sha256" / sha256(b"sound")).write_bytes(b"spoil")
    done = cache.cli("cache", "verify")
    assert done.returncode == 1 and sha256(b"sound") in done.stdout
    assert box.fetch(location)[1] == b"sound"


def test_cache_import_keeps_first_seen_times(cache, make_cache, registries):
    location = registries.conda("a", "1.0")
    cache.attach_with_packages("conda").fetch(location)
    archive = cache.cli("cache", "export", "-", text=False).stdout
    air_gapped = make_cache()
    air_gapped.advance(4 * 86400)
    box = air_gapped.attach_with_packages("conda", min_age="3d")
    assert box.outcome(location) == "too_young"
    registries.stop()
    assert air_gapped.cli("cache", "import", "-", input=archive, text=False).returncode == 0
    assert box.outcome(location) == "served"


def test_cache_import_refuses_a_bad_archive_and_leaves_no_partial_file(
    cache, make_cache, registries, tmp_path
):
    cache.attach_with_packages("npm").fetch(
        registries.npm("a", "1.0.0", content=b"sound" * 200_000)
    )
    cache.cli_ok("cache", "export", tmp_path / "cache.tar")
    archive = (tmp_path / "cache.tar").read_bytes()
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        assert opened.getnames()[-1] == "end"
    air_gapped = make_cache()
    for corrupt, cause in [
        (archive[:500_000], "cut short"),
        (archive.replace(b"soundsound", b"spoilsound", 1), "does not match its hash"),
        (archive[:512] + b"9" + archive[513:], "version 9"),
        (bytes(5_000_000), "not a whole archive"),
    ]:
        done = air_gapped.cli("cache", "import", "-", input=corrupt, text=False)
        assert done.returncode == 2 and cause in done.stderr.decode()
    assert cached(air_gapped) == [] and not list(air_gapped.state.glob("cache/sha256/*.part"))


def test_a_full_cache_disk_gives_503_and_leaves_no_partial_file(world, registries):
    state = SCRATCH / "small-cache"
    (state / "cache").mkdir(parents=True)
    size = "size=48m"  # 32 MiB of this is the reserve
    subprocess.run(["mount", "-t", "tmpfs", "-o", size, "lab", state / "cache"], check=True)
    with Gateway(world, PROGRAMS, state, registries=CONFIG) as gateway:
        box = gateway.start().attach_with_packages("npm")
        response, _ = box.fetch(registries.npm("large", "1.0.0", content=bytes(15_000_000)))
        assert response.status == 503 and "No space left" in response.reason
        assert not list(state.glob("cache/sha256/*.part"))
        assert box.outcome(registries.npm("small", "1.0.0")) == "served"


def test_a_sandboxs_packages_and_downloads_are_listed_after_detach(cache, registries, origin):
    subprocess.run(["git", "init", "-q", "--bare", origin.repositories / "listed.git"], check=True)
    rules = ["--allow", "GET,POST api.test", "--allow", "ok.test", "--name", "job"]
    box = cache.attach_with_packages("npm,pypi", *rules, deny="npm:denied")
    wheel, tarball = registries.pypi("a", "1.0"), registries.npm("@s/a", "1.0.0")
    for location in (tarball, tarball, wheel + ".metadata", registries.npm("denied", "1.0.0")):
        box.fetch(location)
    box.fetch(wheel, "HEAD")
    box.fetch("api.test/zeros/1000")
    assert (
        box.shell("git ls-remote https://api.test/listed.git && curl https://ok.test").returncode
        == 0
    )
    cache.cli_ok("detach", "job")

    _, entered = cache.api("GET", "/v1/sandboxes/job/packages")
    assert [(each["purl"], each["count"]) for each in entered["packages"]] == [
        ("pkg:npm/%40s/a@1.0.0", 2)
    ]
    assert [(each["kind"], each["url"]) for each in entered["downloads"]] == [
        ("file", "https://api.test/zeros/1000"),
        ("git", "https://api.test/listed.git"),
        ("opaque", "tcp://ok.test:443"),
    ]
    assert "pkg:npm/%40s/a@1.0.0" in cache.cli_ok("packages", "job")
    sbom = json.loads(cache.cli_ok("packages", "job", "--sbom"))
    library, *files = sbom["components"]
    assert (sbom["bomFormat"], library["name"], len(files)) == ("CycloneDX", "@s/a", 2)
    assert library["hashes"] == [{"alg": "SHA-256", "content": sha256(registries.files[tarball])}]


def test_the_log_finds_every_sandbox_that_fetched_a_version_or_a_range(cache, registries):
    for name, location in {
        "old": registries.pypi("a-b", "1.9"),
        "new": registries.pypi("a-b", "1.10"),
        "java": registries.maven("org.lab:a-b", "1.9"),
    }.items():
        cache.attach_with_packages("pypi,maven", "--name", name).fetch(location)
    for query, names in {
        "pkg:pypi/A_B": "old new",
        "pkg:pypi/a-b@1.10.0": "new",
        "pkg:pypi/a-b@<1.10": "old",
        "pypi:a.b>=1.9,<2": "old new",
        "a-b@1.9": "old java",
        "org.lab:a-b": "java",
        "pkg:maven/org.lab/a-b@1.9?type=pom": "",
    }.items():
        assert " ".join(r["sandbox_name"] for r in cache.records("--package", query)) == names, (
            query
        )
    assert cache.cli("log", "--package", "pypi:a-b<<<1").returncode == 2
