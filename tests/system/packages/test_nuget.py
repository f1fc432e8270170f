"""NuGet's V3 protocol, with plain requests. managers/dotnet.py has the real client."""

import json
import time

import pytest

from lab import builds
from lab.gateway import Gateway
from lab.nuget import (
    CONFIG,
    PUBLIC_ROOT,
    SERVICE_INDEX,
    Feed,
    content_hash,
    package_path,
    with_signature,
)
from lab.paths import PROGRAMS
from lab.registries import Registries, advisories, advisory

PRIVATE_INDEX = "corp.test/private/index.json"
MIRROR = ("--allow", "files.test", "--inspect", "all")
OWN = f"https://{PUBLIC_ROOT}/"


@pytest.fixture(scope="module")
def registries(world):
    with Registries(world) as created:
        yield created


@pytest.fixture
def feed(registries):
    """Tests share the cache, so each publishes under names of its own."""
    registries.requested.clear()
    return Feed(registries)


@pytest.fixture(scope="module")
def cache(world, registries, tmp_path_factory):
    archive = tmp_path_factory.mktemp("osv") / "all.zip"
    archive.write_bytes(advisories(advisory("MAL-1", "NuGet", "Lab.Malware", "2.0")))
    private = {"type": "nuget", "url": f"https://{PRIVATE_INDEX}", "claims": ["Acme.*"]}
    config = {
        "registries": CONFIG | {"private": private | {"auth": {"token": "s3cret"}}},
        "advisories": {"source": str(archive)},
        "cache": {"index_lifetime": "0s"},
    }
    with Gateway(world, PROGRAMS, **config) as created:
        yield created.start()


def nupkg(name, version):
    return f"{PUBLIC_ROOT}/flatcontainer/{package_path(name, version)}"


def get(box, path):
    response, body = box.fetch(f"{PUBLIC_ROOT}/{path.removeprefix(OWN)}")
    assert response.status == 200, body
    return json.loads(body)


def listed(box, name):
    return get(box, f"flatcontainer/{name.lower()}/index.json")["versions"]


def registered(box, name):
    """Returns the leaves of a registration, from its index and the pages that it links to."""
    index = get(box, f"registration/{name.lower()}/index.json")
    pages = [page if "items" in page else get(box, page["@id"]) for page in index["items"]]
    assert ".test" not in json.dumps([index, pages])
    assert all(page["count"] == len(page["items"]) for page in [index, *pages])
    return {leaf["catalogEntry"]["version"]: leaf for page in pages for leaf in page["items"]}


def lockfile(cache, hashes):
    entries = {
        name: {"type": "Direct", "resolved": "1.0.0", "contentHash": each}
        for name, each in hashes.items()
    }
    text = json.dumps({"version": 1, "dependencies": {"net8.0": entries}}, indent=2)
    return str(cache.write("packages.lock.json", text))


def test_the_service_index_has_the_feeds_resources_below_the_name_that_was_asked(cache, feed):
    box = cache.attach_with_packages("nuget")

    def resources(location):
        listing = json.loads(box.fetch(location)[1])["resources"]
        return {each["@type"].partition("/")[0]: each["@id"] for each in listing}

    for location in (f"{PUBLIC_ROOT}/index.json", SERVICE_INDEX):
        root = "https://" + location.removesuffix("index.json")
        assert resources(location) == {
            "PackageBaseAddress": root + "flatcontainer/",
            "RegistrationsBaseUrl": root + "registration/",
            "SearchQueryService": root + "query",
            "VulnerabilityInfo": root + "vulnerabilities/index.json",
        }
    assert "http://postern.internal/packages/nuget/index.json\n" in (
        box.curl("http://postern.internal/").stdout
    )
    del feed.resources["VulnerabilityInfo/6.7.0"]
    feed.write_service_index()
    assert "VulnerabilityInfo" not in resources(SERVICE_INDEX)
    del feed.resources["PackageBaseAddress/3.0.0"]
    feed.write_service_index()
    response, body = box.fetch(SERVICE_INDEX)
    assert response.status == 502 and b"gives no URL for PackageBaseAddress" in body


def test_every_spelling_of_a_package_is_one_file_with_one_purl(cache, feed, registries):
    location, box = feed.publish("Lab.Spelt", "1.2.0-RC.1"), cache.attach_with_packages("nuget")
    for each in (
        nupkg("lab.spelt", "1.2.0-rc.1"),
        f"{PUBLIC_ROOT}/flatcontainer/Lab.Spelt/01.2-RC.1/Lab.Spelt.01.2-RC.1.nupkg",
        f"{PUBLIC_ROOT}-flatcontainer/{package_path('lab.spelt', '1.2.0.0-rc.1')}",
    ):
        assert box.fetch(each)[1] == registries.files[location]
    assert registries.requested.count(location) == 1
    sbom = json.loads(cache.cli_ok("packages", box.name, "--sbom"))
    assert [each["purl"] for each in sbom["components"]] == ["pkg:nuget/lab.spelt@1.2.0-rc.1"]
    nuspec = f"{PUBLIC_ROOT}/flatcontainer/lab.spelt/1.2.0-rc.1/lab.spelt.nuspec"
    assert b"<id>Lab.Spelt</id>" in box.fetch(nuspec)[1]


def test_other_paths_and_pushes_do_not_reach_the_feed(cache, feed, registries):
    box = cache.attach_with_packages("nuget")
    for path in (
        "catalog0/index.json",
        "flatcontainer/a/1.0.0/b.1.0.0.nupkg",
        "flatcontainer/a/latest/a.latest.nupkg",
        f"flatcontainer/{'a' * 101}/index.json",
        "registration/a",
        "vulnerabilities/other.json",
    ):
        assert box.outcome(f"{PUBLIC_ROOT}/{path}") == "not_in_registry"
    for method in ("PUT", "POST", "DELETE"):
        assert box.outcome(f"{PUBLIC_ROOT}/package/a/1.0.0", method) == "registry_read_only"
    assert registries.requested == []


@pytest.mark.parametrize("count", [2, 5], ids=["inline", "paged"])
def test_a_denied_version_is_refused_and_left_out_of_every_list(cache, feed, count):
    name = f"Lab.Denied{count}"
    for major in range(1, count + 1):
        feed.publish(name, f"{major}.0.0", "Lab.Lib")
    box = cache.attach_with_packages("nuget", deny=f"nuget:{name.upper()}>1")
    leaves = registered(box, name)
    assert listed(box, name) == list(leaves) == ["1.0.0"]
    content = "https://" + nupkg(name, "1.0.0")
    assert leaves["1.0.0"]["packageContent"] == content
    assert get(box, leaves["1.0.0"]["@id"])["packageContent"] == content
    assert box.outcome(nupkg(name, "1.0.0")) == "served"
    assert box.outcome(nupkg(name, "2.0.0")) == "package_denied"
    assert len(registered(cache.attach_with_packages("nuget"), name)) == count


def test_min_age_goes_by_the_date_of_the_file(cache, feed, registries):
    feed.publish("Lab.Age", "1.0.0")
    young = feed.publish("Lab.Age", "1.1.0", when=time.time(), listed=False)
    feed.publish("Lab.Age", "2.0.0-beta")
    feed.publish("Lab.Age", "2.0.0-rc", when=time.time())
    box = cache.attach_with_packages("nuget", min_age="3d")
    assert listed(box, "Lab.Age") == list(registered(box, "Lab.Age")) == ["1.0.0", "2.0.0-beta"]
    assert box.outcome(nupkg("Lab.Age", "1.1.0")) == "too_young"
    assert registries.requested.count(young) == 1  # the HEAD request
    assert box.outcome(nupkg("Lab.Age", "1.0.0")) == "served"


def test_only_advisories_and_sizes_apply(cache, feed):
    feed.publish("Lab.Malware", "1.0.0")
    feed.publish("Lab.Malware", "2.0.0")
    feed.publish("Lab.Large", "1.0.0", members=[f"{number}.txt" for number in range(50)])
    feed.publish("Unnamed", "1.0.0")
    box = cache.attach_with_packages(
        "nuget", only="nuget:Lab.*", advisories={"block": "malware"}, max_file_size="2KiB"
    )
    assert listed(box, "Lab.Malware") == ["1.0.0"]
    assert box.outcome(nupkg("Lab.Malware", "1.0.0")) == "served"
    assert box.outcome(nupkg("Lab.Malware", "2.0.0")) == "advisory"
    assert box.outcome(nupkg("Lab.Large", "1.0.0")) == "file_too_large"
    assert box.outcome(nupkg("Unnamed", "1.0.0")) == "package_not_listed"


def test_licences_and_build_scripts_come_from_the_package_itself(cache, feed):
    expression = '<license type="expression">{}</license>'.format
    packages = {
        "Plain": ({"members": ["build/_._", "tools/readme.txt"]}, "served"),
        "Either": ({"licence": expression("GPL-3.0-only OR MIT")}, "served"),
        "Copyleft": ({"licence": expression("GPL-3.0-only")}, "license_not_allowed"),
        "InFile": ({"licence": '<license type="file">MIT</license>'}, "license_unknown"),
        "Targets": ({"members": ["buildTransitive/net8.0/a.targets"]}, "install_script"),
        "Named": ({"members": ["analyzers/dotnet/cs/a.dll"]}, "served"),
        "NoManifest": ({"content": builds.zipped({"a": b""})}, "install_script"),
    }
    box = cache.attach_with_packages(
        "nuget",
        licenses={"allow": ["MIT"], "unknown": "deny"},
        install_scripts={"allow": ["nuget:Named"]},
    )
    for name, (contents, outcome) in packages.items():
        feed.publish(name, "1.0.0", **contents)
        assert box.outcome(nupkg(name, "1.0.0")) == outcome, name


def test_a_lockfile_pins_the_contents_without_the_signature(cache, feed, registries):
    hashes = {}
    for name in ("Unsigned", "Signed", "Changed"):
        location = feed.publish(name, "1.0.0")
        hashes[name] = content_hash(registries.files[location])
        if name == "Changed":
            feed.publish(name, "1.0.0", members=["content/added.txt"])
        if name != "Unsigned":
            registries.files[location] = with_signature(registries.files[location])
    pack = "Microsoft.NETCore.App.Ref"
    for name, version in (("Signed", "2.0.0"), (pack, "8.0.1"), (pack, "9.0.0")):
        feed.publish(name, version)
    box = cache.attach_with_packages("nuget", lockfiles=[lockfile(cache, hashes)])
    outcomes = [box.outcome(nupkg(name, "1.0.0")) for name in hashes]
    assert outcomes == ["served", "served", "hash_not_pinned"]
    assert box.outcome(nupkg("Signed", "2.0.0")) == "not_in_lockfile"
    assert (listed(box, "Signed"), listed(box, pack)) == (["1.0.0"], ["8.0.1"])
    assert box.outcome(nupkg(pack, "8.0.1")) == "served"


def test_a_file_that_is_no_archive_is_not_stored(cache, feed):
    feed.publish("Lab.Broken", "1.0.0", content=b"<html>Please sign in to continue</html>")
    box = cache.attach_with_packages("nuget")
    assert box.outcome(nupkg("Lab.Broken", "1.0.0")) == "registry_unavailable"
    feed.publish("Lab.Broken", "1.0.0")
    assert box.outcome(nupkg("Lab.Broken", "1.0.0")) == "served"


def test_warm_fetches_all_that_an_offline_restore_reads(cache, feed, registries):
    content = registries.files[feed.publish("Lab.Warm", "1.0.0")]
    feed.publish("Lab.Warm", "2.0.0")
    feed.report_vulnerabilities({"Lab.Warm": "[2.0.0]"})
    cache.cli_ok("cache", "prune", "--all")
    cache.cli_ok("cache", "warm", lockfile(cache, {"Lab.Warm": content_hash(content)}))
    registries.requested.clear()
    box = cache.attach_with_packages("nuget", offline=True)
    assert get(box, "index.json")["resources"] and listed(box, "Lab.Warm") == ["1.0.0"]
    assert box.fetch(nupkg("Lab.Warm", "1.0.0"))[1] == content
    assert box.outcome(nupkg("Lab.Warm", "2.0.0")) == "offline"
    (page,) = get(box, "vulnerabilities/index.json")
    assert list(get(box, page["@id"])) == ["lab.warm"]
    assert registries.requested == []


def test_a_faulty_index_of_vulnerabilities_is_refused_whole(cache, feed, registries):
    (page,) = json.loads(registries.files[feed.vulnerabilities])
    box = cache.attach_with_packages("nuget")
    for index in ([page, page], [page, page | {"@name": "../a"}], {"pages": [page]}):
        feed.write(feed.vulnerabilities, index)
        assert box.outcome(f"{PUBLIC_ROOT}/vulnerabilities/index.json") == "registry_unavailable"


def test_a_search_is_recorded_and_filtered(cache, feed):
    feed.publish("Lab.Found", "1.0.0")
    feed.publish("Lab.Found", "2.0.0")
    feed.answer_search("q=a b&take=5")
    box = cache.attach_with_packages("nuget", deny="nuget:lab.found@2")
    answer = get(box, "query?take=5&q=a+b&secret=1")
    (result,) = answer["data"]
    assert [result["version"], *(each["version"] for each in result["versions"])] == ["1.0.0"] * 2
    assert ".test" not in json.dumps(answer)
    records = cache.records("--type", "http", "--sandbox", box.name)
    assert [r["detail"] for r in records if r.get("event") == "search"] == ["q=a%20b&take=5"]
    restricted = cache.attach_with_packages("nuget", only="nuget:lab.found")
    assert restricted.outcome(f"{PUBLIC_ROOT}/query?q=a") == "package_not_listed"


def test_a_claimed_name_comes_from_its_own_feed(cache, feed, registries):
    feed.publish("Acme.Lib", "9.0.0")
    location = Feed(registries, PRIVATE_INDEX).publish("Acme.Lib", "1.0.0")
    box = cache.attach_with_packages("nuget,private")
    assert listed(box, "Acme.Lib") == ["1.0.0"]
    assert box.outcome(nupkg("Acme.Lib", "1.0.0")) == "served"
    assert registries.headers[location]["Authorization"] == "Bearer s3cret"
    outsider = cache.attach_with_packages("nuget")
    assert outsider.outcome(nupkg("Acme.Lib", "9.0.0")) == "package_claimed"


def test_a_denied_package_is_refused_and_recorded_on_any_mirror(cache, feed, registries):
    content = registries.files[feed.publish("Lab.Bad", "1.0.0")]
    mirrors = [
        f"files.test/mirror/{package_path('Lab.Bad', '1.0.0')}",
        "files.test/packages/Lab.Bad.1.0.0.nupkg",
        "files.test/api/v2/package/Lab.Bad/1.0",
        "files.test/nuget/Packages(Id='Lab.Bad',Version='1.0.0')/Download",
    ]
    others = ["files.test/packages/Lab.Bad/1.0.0", "files.test/packages/Lab.Good.1.0.0.nupkg"]
    registries.files |= dict.fromkeys(mirrors + others, content)
    box = cache.attach_with_packages("nuget", *MIRROR, deny="nuget:lab.bad")
    attempts = [nupkg("Lab.Bad", "1.0.0"), *mirrors]
    assert {box.outcome(each) for each in attempts} == {"package_denied"}
    assert {box.outcome(each) for each in others} == {"served"}
    records = cache.records("--type", "package", "--sandbox", box.name)
    assert [(r["purl"], r["verdict"]) for r in records] == [
        *[("pkg:nuget/lab.bad@1.0.0", "deny")] * len(attempts),
        ("pkg:nuget/lab.good@1.0.0", "allow"),
    ]


def test_a_mirrors_copy_must_match_the_lockfile(cache, feed, registries):
    content = registries.files[feed.publish("Lab.Copied", "1.0.0")]
    path = lockfile(cache, {"Lab.Copied": content_hash(content)})
    box = cache.attach_with_packages("nuget", *MIRROR, lockfiles=[path])
    good, bad = (f"files.test/{top}/Lab.Copied.1.0.0.nupkg" for top in ("good", "bad"))
    registries.files |= {good: content, bad: content.replace(b"A package", b"B package")}
    assert box.fetch(good)[1] == content
    done = box.shell(f"curl -fsS https://{bad}", text=False)
    assert done.returncode != 0 and b"B package" not in done.stdout
