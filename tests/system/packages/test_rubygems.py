"""gem and Bundler through the cache. Both ask for their default source, and have no setting."""

import hashlib
import itertools
import json
import os
import shutil
import time

import pytest

from lab.archive import sha256
from lab.gateway import Gateway
from lab.gems import CONFIG, SOURCE, GemSource
from lab.paths import PROGRAMS
from lab.registries import Registries, advisories, advisory

PUBLIC, MIRROR = "rubygems.org", "files.test/mirror/ruby"
GEM_INSTALL, BUNDLE_INSTALL = "gem install --no-document", "bundle install --retry 0"
LINUX = "x86_64-linux"
EXTCONF = b'File.write("Makefile", "all install clean:\\n")'

pytestmark = pytest.mark.skipif(not shutil.which("bundle"), reason="Bundler is not installed")


@pytest.fixture(scope="module")
def registries(world):
    with Registries(world) as created:
        yield created


@pytest.fixture(scope="module")
def source(registries):
    created = GemSource(registries)
    created.publish("lib", "1.0.0")
    created.publish("app", "1.0.0", "lib")
    created.publish("app", "1.1.0", "lib")
    return created


@pytest.fixture(scope="module")
def cache(world, source, tmp_path_factory):
    feed = tmp_path_factory.mktemp("osv")
    events = [{"introduced": "1.1.0.a"}, {"fixed": "1.1.1"}]
    malware = advisory("MAL-7", "RubyGems", "app")
    malware["affected"][0]["ranges"] = [{"type": "ECOSYSTEM", "events": events}]
    (feed / "RubyGems.zip").write_bytes(advisories(malware))
    plain = {"type": "rubygems", "url": "https://corp.test/plain"}
    config = {"registries": CONFIG | {"plain": plain}, "advisories": {"source": str(feed)}}
    with Gateway(world, PROGRAMS, cache={"index_lifetime": "0s"}, **config) as created:
        yield created.start()


@pytest.fixture
def make_project(tmp_path):
    """A factory of directories, each of which is a project and its user's home."""
    numbers = itertools.count()

    def make(*gems, lockfile=None, source=PUBLIC):
        (home := tmp_path / str(next(numbers))).mkdir()
        lines = [f'source "https://{source}"', *(f'gem "{gem}"' for gem in gems)]
        (home / "Gemfile").write_text("\n".join(lines))
        if lockfile:
            (home / "Gemfile.lock").write_text(lockfile)
        return home

    return make


def run(box, home, command):
    """Returns whether the command succeeded, and its output on one line."""
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "GEM_HOME": f"{home}/installed"}
    done = box.run("sh", "-c", f"{command} 2>&1", env=variables | box.info["env"], cwd=home)
    return done.returncode == 0, " ".join(done.stdout.split())


def install(box, home, command):
    """Returns the full names of the gems that are then installed."""
    succeeded, output = run(box, home, command)
    assert succeeded, output
    return sorted(path.stem for path in home.glob("installed/specifications/*.gemspec"))


def offered(box, name):
    response, body = box.fetch(f"{PUBLIC}/info/{name}")
    assert response.status == 200
    return [line.split()[0] for line in body.decode().splitlines()[1:]]


def outcomes(box, *paths):
    return [box.outcome(f"{PUBLIC}/{path}") for path in paths]


def package_records(cache, box):
    return cache.records("--type", "package", "--sandbox", box.name)


def lockfile_of(*gems, checksums=()):
    lines = ["GEM", f"  remote: https://{PUBLIC}/", "  specs:", *(f"    {gem}" for gem in gems)]
    return "\n".join([*lines, "", "CHECKSUMS", *(f"  {line}" for line in checksums), ""])


def test_gem_installs_a_platforms_file_and_the_sbom_names_it(cache, source, make_project):
    for platform in ("ruby", LINUX, "x86_64-darwin-19"):
        source.publish("http-2", "1.0", "lib", platform=platform)
    box = cache.attach_with_packages("rubygems")
    installed = install(box, make_project(), f"{GEM_INSTALL} http-2")
    assert installed == [f"http-2-1.0-{LINUX}", "lib-1.0.0"]
    components = json.loads(cache.cli_ok("packages", box.name, "--sbom"))["components"]
    assert {each["purl"]: each["hashes"][0]["content"] for each in components} == {
        purl: sha256(source.registries.files[f"{SOURCE}/gems/{name}.gem"])
        for purl, name in zip(
            (f"pkg:gem/http-2@1.0?platform={LINUX}", "pkg:gem/lib@1.0.0"), installed, strict=True
        )
    }


def test_gem_searches_describes_and_fetches(cache, make_project):
    box, home = cache.attach_with_packages("rubygems"), make_project()
    script = "gem search ^app && gem list -r -a ^app && gem info -r -e lib && gem fetch lib"
    succeeded, output = run(box, home, script)
    assert succeeded and (home / "lib-1.0.0.gem").exists(), output
    assert "app (1.1.0)" in output and "app (1.1.0, 1.0.0)" in output
    assert "A gem from the lab" in output


def test_bundler_forgets_a_version_that_it_saw_before_a_rule_denied_it(cache, make_project):
    home = make_project("app")
    free = cache.attach_with_packages("rubygems")
    assert "app (1.1.0)" in run(free, home, "bundle lock --print")[1]
    box = cache.attach_with_packages("rubygems", deny="rubygems:app~>1.1")
    assert install(box, home, BUNDLE_INSTALL) == ["app-1.0.0", "lib-1.0.0"]


def test_no_client_and_no_mirror_gets_a_denied_gem(cache, source, make_project):
    path = "gems/lib-1.0.0.gem"
    files = source.registries.files
    files[f"{MIRROR}/{path}"] = files[f"{SOURCE}/{path}"]
    files[f"{MIRROR}/gems/app-1.0.0.gem"] = files[f"{SOURCE}/gems/app-1.0.0.gem"]
    policy = {
        "network": {"egress": {"allow": [{"host": "files.test", "inspect": True}]}},
        "packages": {"registries": "rubygems", "deny": "rubygems:lib"},
    }
    box = cache.attach("--policy", cache.write("mirrored.json", json.dumps(policy)))
    denials = 0
    for command in (
        f"{GEM_INSTALL} app",
        BUNDLE_INSTALL,
        f"curl -sS --fail-with-body https://{MIRROR}/{path}",
    ):
        succeeded, output = run(box, home := make_project("app"), command)
        assert not succeeded and "a rule denies this package" in output, output
        assert not list(home.rglob("lib-1.0.0*"))
        records = [r for r in package_records(cache, box) if r["verdict"] == "deny"]
        assert len(records) > denials and records[-1]["purl"] == "pkg:gem/lib@1.0.0"
        denials = len(records)
    assert f"{MIRROR}/{path}" not in source.registries.requested
    assert box.outcome(f"{MIRROR}/gems/app-1.0.0.gem") == "served"
    assert package_records(cache, box)[-1]["purl"] == "pkg:gem/app@1.0.0"


def test_an_ordinary_sites_gem_file_is_not_taken_for_a_package(cache, registries):
    registries.files["files.test/maps/terrain-2.1.gem"] = b"a picture"
    policy = {
        "network": {"egress": {"allow": [{"host": "files.test", "inspect": True}]}},
        "packages": {"registries": "rubygems", "only": "rubygems:app"},
    }
    box = cache.attach("--policy", cache.write("site.json", json.dumps(policy)))
    assert box.fetch("files.test/maps/terrain-2.1.gem")[1] == b"a picture"
    assert package_records(cache, box) == []


def test_only_refuses_other_gems_and_sends_no_invented_name_upstream(cache, registries):
    box = cache.attach_with_packages("rubygems", only="rubygems:app")
    paths = ("gems/app-1.0.0.gem", "gems/lib-1.0.0.gem", "info/s3cret", "gems/s3cret-1-a-1.0.gem")
    assert outcomes(box, *paths) == ["served", *["package_not_listed"] * 3]
    assert not any("s3cret" in location for location in registries.requested)


def test_a_name_that_looks_like_a_version_and_platform_is_judged_as_itself(cache, source):
    source.publish("odd", "1.0")
    path = source.publish("odd-1.0-java", "2.0")
    box = cache.attach_with_packages("rubygems", deny="rubygems:odd")
    assert outcomes(box, path) == ["served"]
    assert package_records(cache, box)[-1]["purl"] == "pkg:gem/odd-1.0-java@2.0"
    box = cache.attach_with_packages("rubygems", deny="rubygems:odd-1.0-java")
    assert outcomes(box, path, "gems/odd-1.0.gem") == ["package_denied", "served"]


@pytest.mark.parametrize("name, is_dated", [("by-index", True), ("by-header", False)])
def test_min_age_hides_and_refuses_a_young_gem(cache, source, make_project, name, is_dated):
    source.publish(name, "1.0", is_dated=is_dated)
    young = source.publish(name, "2.0", when=time.time() - 3600, is_dated=is_dated)
    if is_dated:
        del source.registries.dates[f"{SOURCE}/{young}"]
    box = cache.attach_with_packages("rubygems", min_age="3d", unknown_age="allow")
    command = BUNDLE_INSTALL if is_dated else f"{GEM_INSTALL} {name}"
    assert install(box, make_project(name), command) == [f"{name}-1.0"]
    assert outcomes(box, young) == ["too_young"]
    assert outcomes(cache.attach_with_packages("rubygems", min_age="30m"), young) == ["served"]
    assert outcomes(box, young) == ["too_young"]


def test_an_advisory_hides_and_refuses_its_versions(cache, make_project):
    box = cache.attach_with_packages("rubygems", advisories="malware")
    assert install(box, make_project(), f"{GEM_INSTALL} app") == ["app-1.0.0", "lib-1.0.0"]
    assert "MAL-7 (malware)" in box.fetch(f"{PUBLIC}/gems/app-1.1.0.gem")[0].reason


def test_a_lockfile_pins_versions_each_platforms_hash_and_bundler(cache, source):
    pinned = source.publish("native", "1.0", platform=LINUX)
    others = [source.publish("native", "1.0"), source.publish("native", "1.1")]
    tools = [source.publish("bundler", version) for version in ("2.0.1", "2.0.2")]
    digest = sha256(source.registries.files[f"{SOURCE}/{pinned}"])
    gem = f"native (1.0-{LINUX})"
    text = lockfile_of(gem, checksums=[f"{gem} sha256={digest}"]) + "\nBUNDLED WITH\n   2.0.1\n"
    cache.write("Gemfile.lock", "\ufeff" + text.replace("\n", "\r\n"))
    box = cache.attach_with_packages("rubygems", lockfiles="Gemfile.lock")
    assert outcomes(box, pinned, *others, *tools) == [
        *("served", "hash_not_pinned", "not_in_lockfile", "served", "not_in_lockfile")
    ]
    assert offered(box, "native") == [f"1.0-{LINUX}"]

    cache.write("Gemfile.lock", lockfile_of(gem, checksums=[f"{gem} sha256={'0' * 64}"]))
    done = cache.cli("cache", "warm", cache.directory / "Gemfile.lock")
    assert done.returncode != 0 and "pkg:gem/native@1.0" in done.stdout + done.stderr


def test_a_gem_that_differs_from_the_index_is_not_installed(cache, source, make_project):
    path = source.publish("swapped", "1.0")
    source.registries.files[f"{SOURCE}/{path}"] += bytes(512)
    box = cache.attach_with_packages("rubygems")
    succeeded, output = run(box, make_project(), f"{GEM_INSTALL} swapped")
    assert not succeeded and "hash_mismatch" in output, output


def test_size_limits_refuse_a_gem(cache, source):
    large = source.publish("large", "1.0", content=bytes(50000))
    box = cache.attach_with_packages("rubygems", max_file_size=20000, max_total_size=15000)
    assert outcomes(box, large, "gems/lib-1.0.0.gem", "gems/app-1.0.0.gem") == [
        *("file_too_large", "served", "total_size_limit")
    ]


def test_licences_are_read_from_the_gem(cache, source, make_project):
    paths = [
        source.publish("copyleft", "1.0", licenses=("MIT", "AGPL-3.0-only")),
        source.publish("silent", "1.0", licenses=()),
        "gems/lib-1.0.0.gem",
    ]
    box = cache.attach_with_packages("rubygems", licenses={"allow": ["MIT"], "unknown": "deny"})
    assert outcomes(box, *paths) == ["license_not_allowed", "license_unknown", "served"]
    succeeded, output = run(box, make_project("copyleft"), BUNDLE_INSTALL)
    assert not succeeded and "AGPL-3.0-only" in output, output


def test_extensions_and_plugins_need_to_be_named(cache, source, make_project):
    extension = {"extensions": ("extconf.rb",), "files": {"extconf.rb": EXTCONF}}
    paths = [
        source.publish("compiled", "1.0", **extension),
        source.publish("plugin", "1.0", files={"lib/rubygems_plugin.rb": b""}),
        source.publish("unreadable", "1.0", content=b"not an archive"),
    ]
    source.publish("named", "1.0", "lib", **extension)
    box = cache.attach_with_packages("rubygems", install_scripts={"allow": ["rubygems:named"]})
    assert outcomes(box, *paths) == ["install_script"] * 3
    assert install(box, make_project(), f"{GEM_INSTALL} named") == ["lib-1.0.0", "named-1.0"]


def test_a_warmed_lockfile_installs_across_an_air_gap(
    cache, source, make_gateway, make_project, tmp_path
):
    source.publish("retired", "1.0")
    source.publish("tool", "0.9", "retired")
    source.publish("tool", "1.0", "lib", "bundler")
    box, home = cache.attach_with_packages("rubygems"), make_project("tool", source=SOURCE)
    assert run(box, home, "bundle lock")[0]
    lockfile = (home / "Gemfile.lock").read_text()
    assert f"remote: https://{SOURCE}/" in lockfile
    cache.cli_ok("cache", "prune", "--all")
    cache.cli_ok("cache", "warm", home / "Gemfile.lock")
    cache.cli_ok("cache", "export", tmp_path / "cache.tar")

    source.registries.requested.clear()
    air_gapped = make_gateway(registries=CONFIG).start()
    air_gapped.cli_ok("cache", "import", tmp_path / "cache.tar")
    rules = {"lockfiles": [str(home / "Gemfile.lock")], "offline": True}
    box = air_gapped.attach_with_packages("rubygems", **rules)
    again = make_project("tool", source=SOURCE, lockfile=lockfile)
    assert install(box, again, BUNDLE_INSTALL) == ["lib-1.0.0", "tool-1.0"]
    assert (again / "Gemfile.lock").read_text() == lockfile

    box = air_gapped.attach_with_packages("rubygems", offline=True)
    assert install(box, make_project(), f"{GEM_INSTALL} lib") == ["lib-1.0.0"]
    assert outcomes(box, "gems/tool-0.9.gem", "info/retired") == ["offline"] * 2
    assert source.registries.requested == []


def test_a_source_with_no_compact_index_works_under_the_same_rules(cache, registries, make_project):
    plain = GemSource(registries, "corp.test/plain", is_compact=False)
    plain.publish("old", "1.0")
    paths = [plain.publish("new", "1.0", when=time.time()), plain.publish("bad", "1.0")]
    box = cache.attach_with_packages("plain", deny="rubygems:bad", min_age="3d")
    assert install(box, make_project("old", source=plain.root), BUNDLE_INSTALL) == ["old-1.0"]
    assert [box.outcome(f"{plain.root}/{path}") for path in paths] == [
        *("too_young", "package_denied")
    ]


def test_a_file_that_the_compact_index_lacks_is_not_served(cache, registries):
    registries.files[f"{SOURCE}/gems/lib-0.1.gem"] = b"yanked"
    registries.files[f"{SOURCE}/info/portal"] = b"<html>Sign in</html>"
    box = cache.attach_with_packages("rubygems")
    assert outcomes(box, "gems/lib-0.1.gem") == ["not_in_registry"]
    assert "not a compact index" in box.fetch(f"{PUBLIC}/info/portal")[0].reason


def test_the_compact_index_is_served_whole_and_matches_its_checksums(cache, registries):
    box = cache.attach_with_packages("rubygems")
    bodies = {}
    for path in ("versions", "names", "info/lib"):
        response, bodies[path] = box.fetch(f"index.{PUBLIC}/{path}", Range="bytes=3-")
        assert (response.status, response.headers["ETag"]) == (200, None)
        assert bodies[path] == registries.files[f"{SOURCE}/{path}"]
    assert hashlib.md5(bodies["info/lib"]).hexdigest().encode() in bodies["versions"]


def test_pushes_and_yanks_are_refused(cache, registries, make_project):
    box, home = cache.attach_with_packages("rubygems"), make_project()
    (home / "mine.gem").write_bytes(registries.files[f"{SOURCE}/gems/lib-1.0.0.gem"])
    for command in ("gem push mine.gem", "gem yank lib -v 1.0.0"):
        _, output = run(box, home, f"GEM_HOST_API_KEY=key {command}")
        assert "registry_read_only" in output, output
    assert not any("/api/" in location for location in registries.requested)


def test_the_public_host_is_ordinary_unless_the_policy_names_the_ecosystem(make_gateway):
    gateway = make_gateway().start()

    def explain(**packages):
        policy = {"network": {"egress": {"allow": [PUBLIC]}}, "packages": packages}
        path = gateway.write("policy.json", json.dumps(policy))
        return gateway.cli("policy", "explain", path, f"https://{PUBLIC}/gems/lib-1.0.0.gem")

    assert explain(registries="pypi").returncode == 0
    assert "registry_not_allowed" in explain(registries="pypi", deny="rubygems:lib").stdout
