"""What `policy check`, `show` and `explain` say of lockfiles and package rules."""

import csv
import json

import jsonschema
import pytest
import yaml

from lab import host_clients
from lab.paths import ROOT, SHARED_DATA
from lab.registries import CONFIG

LOCKFILES = SHARED_DATA / "lockfiles"
# For the files to which SOURCES.tsv gives no count: the distinct versions that Python's own
# parsers find in them.
COUNTS = {
    "gradle.lockfile": 12,
    "pixi.lock": 202,
    "Gemfile.lock": 51,
    "bun.lock": 1012,
    "pdm.lock": 96,
    "Pipfile.lock": 105,
    "pylock.toml": 103,
}
NEW_RULES = {
    "min_age": {"default": "3d", "except": ["npm:@acme/*"]},
    "licenses": {"unknown": "allow", "allow": ["MIT", "BSD-*"], "deny": ["BSD-4-Clause"]},
    "install_scripts": {"allow": ["npm:esbuild"]},
}


@pytest.fixture
def local(make_gateway):
    """A config with the lab's registries. These commands need no running gateway."""
    return make_gateway(registries=CONFIG)


def check(gateway, **packages):
    path = gateway.write("p.json", json.dumps({"packages": packages}))
    return json.loads(gateway.cli("policy", "check", "--json", path).stdout)


def real_lockfiles():
    if not LOCKFILES.exists():
        return [pytest.param("", 0, marks=pytest.mark.skip("the shared data is not there"))]
    with (LOCKFILES / "SOURCES.tsv").open() as sources:
        rows = list(csv.reader(sources, delimiter="\t"))[1:]
    return [(row[0], int(row[-1] or COUNTS[row[0].split("/")[-1]])) for row in rows]


@pytest.mark.parametrize(("name", "count"), real_lockfiles())
def test_a_real_projects_lockfile_gives_all_its_pins(local, name, count):
    result = check(local, lockfiles=[path := str(LOCKFILES / name)])
    assert result.get("lockfiles") == [{"path": path, "pins": count}], result


def test_policy_check_counts_each_lockfiles_pins_and_shows_what_gave_none(local):
    local.write("requirements.txt", "-r base/more.txt\na==1\n-e .\n")
    local.write("base/more.txt", "A==1\nb==2\n")
    local.write("gradle.lockfile", "org.lab:lib:1.0=test\n")
    result = check(local, lockfiles=["requirements.txt", "gradle.lockfile"])
    counts = [{"path": "requirements.txt", "pins": 2}, {"path": "gradle.lockfile", "pins": 1}]
    assert result["lockfiles"] == counts
    (warning,) = result["warnings"]
    assert "requirements.txt:3: a local project is installed" in warning
    done = local.cli("policy", "check", local.directory / "p.json")
    assert done.stdout.splitlines()[1:] == ["requirements.txt: 2 pins", "gradle.lockfile: 1 pin"]
    assert warning in done.stderr
    assert check(local, registries="npm")["lockfiles"] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_that_windows_saved_give_the_same_pins(local, encoding):
    files = {"r.txt": "-c c.txt\na\nb==2 \\\n --hash=md5:" + "0" * 32, "c.txt": "a==1\n"}
    for name, text in files.items():
        (local.directory / name).write_text(text, encoding, newline="\r\n")
    assert check(local, lockfiles="r.txt")["lockfiles"] == [{"path": "r.txt", "pins": 2}]


def test_rules_for_an_ecosystem_with_no_registry_are_refused_with_the_fix(make_gateway):
    fix = 'add to the config: registries: {conda: {type: conda, url: "https://mirror.example"}}'
    with host_clients.hidden():
        gateway = make_gateway().start()
        assert fix in check(gateway, deny=["conda:tzdata"])["error"]
        guest, policy = gateway.new_namespace().path, gateway.directory / "p.json"
        done = gateway.cli("attach", "--netns", guest, "--policy", policy)
        assert done.returncode == 2 and fix in done.stderr
        assert fix in check(gateway, registries=["conda"])["warnings"][0]


def test_advisories_with_no_source_are_asked_of_osv(make_cache, registries):
    cache, location = make_cache(), registries.npm("a", "1.0.0")
    assert check(cache, registries="npm", advisories="high")["warnings"] == []
    assert cache.attach_with_packages("npm", advisories="high").outcome(location) != "served"
    assert "osv-vulnerabilities.storage.googleapis.com" in cache.cli_ok("log", "--json")


def test_policy_check_warns_of_a_passed_through_host_and_of_a_wildcard(local):
    allow = ["ok.test", {"host": "raw.test", "inspect": False}, "*.wild.test"]
    policy = {"network": {"egress": {"allow": allow}}, "packages": {"deny": ["npm:a"]}}
    done = local.cli("policy", "check", local.write("p.json", json.dumps(policy)))
    passed, wildcard = done.stderr.splitlines()
    assert done.returncode == 0 and "raw.test" in passed and "passed through unread" in passed
    assert "*.wild.test" in wildcard and "a URL unlike a registry's" in wildcard


def test_policy_show_gives_the_joined_rules_as_a_policy(local):
    local.write("parent.json", json.dumps({"packages": NEW_RULES}))
    own = {"min_age": "36h", "licenses": {"allow": ["ISC"]}}
    child = local.write("child.json", json.dumps({"extends": "./parent.json", "packages": own}))
    shown = local.cli_ok("policy", "show", child)
    packages = yaml.safe_load(shown)["packages"]
    assert packages["min_age"] == {"default": "36h", "except": ["npm:@acme/*"]}
    assert packages["licenses"] == NEW_RULES["licenses"] | {"allow": ["ISC", "MIT", "BSD-*"]}
    assert packages["install_scripts"] == NEW_RULES["install_scripts"]
    schema = json.loads((ROOT / "packaging/schemas/policy.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(shown), schema)
    again = local.cli_ok("policy", "show", local.write("again.yaml", shown))
    assert yaml.safe_load(again) == yaml.safe_load(shown)


def test_policy_explain_applies_the_lists_to_a_package_on_an_ordinary_host(local):
    path = local.write("p.yaml", "network: {egress: {allow: ok.test}}\npackages: {deny: npm:evil}")

    def explain(url):
        return json.loads(local.cli("policy", "explain", "--json", path, url).stdout)

    denied = explain("https://ok.test/npm/evil/-/evil-1.0.0.tgz")
    assert (denied["verdict"], denied["reason"]) == ("deny", "package_denied")
    assert denied["package"] == "pkg:npm/evil@1.0.0" and "deny npm:evil" in denied["rule"]
    other = explain("https://ok.test/npm/good/-/good-1.0.0.tgz")
    assert (other["verdict"], other["package"]) == ("allow", "pkg:npm/good@1.0.0")
    assert "package" not in explain("https://ok.test/evil-1.0.0.tgz")
