"""Package rules on a host that is no registry, but serves packages in a registry's layout."""

import base64
import hashlib
import http.client
import json
import os
import time

import pytest

from lab.archive import head_for

MIRROR = "corp.test/mirror"


@pytest.fixture
def publish(registries):
    """Publishes a version in the registry and on the mirror. Returns its location on the mirror."""

    def run(version, **options):
        location = registries.npm("lib", version, **options)
        copy = location.replace("npm.test", MIRROR)
        registries.files[copy] = registries.files[location]
        return copy

    return run


def attach(cache, mode="enforce", **rules):
    flags = ["--allow", "corp.test", "--inspect", "all", "--mode", mode]
    return cache.attach_with_packages("npm", *flags, **rules)


def is_withheld(box, location):
    """A wrong file is found out at its end, so the response is refused or breaks off."""
    try:
        return box.outcome(location) != "served"
    except (http.client.HTTPException, OSError):
        return True


def package_records(cache, box):
    records = cache.records("--sandbox", box.name, "--type", "package")
    return [(r["purl"], r["verdict"], r.get("reason")) for r in records]


def test_an_allowed_package_is_recorded_with_its_hash_and_host(cache, registries, publish):
    location, box = publish("1.0.0"), attach(cache)
    assert box.fetch(location)[1] == registries.files[location]
    (package,) = json.loads(cache.cli_ok("packages", box.name, "--json"))["packages"]
    digest = f"sha256:{hashlib.sha256(registries.files[location]).hexdigest()}"
    assert (package["purl"], package["digest"]) == ("pkg:npm/lib@1.0.0", digest)
    assert package["registry"] == "corp.test"


def test_no_spelling_of_the_url_gets_a_denied_package(cache, registries, publish):
    publish("1.0.0")
    box = attach(cache, deny=["npm:lib"])
    paths = ["lib/-/lib-1.0.0.tgz?x=1", "%6cib/-/lib-1.0.0.tgz", "lib//-/./lib-1.0.0.tgz;a"]
    paths += ["lib/-/x/%2e%2e/lib-1.0.0.tgz"]
    assert {box.outcome(f"{MIRROR}/{path}") for path in paths} == {"package_denied"}
    assert package_records(cache, box) == [("pkg:npm/lib@1.0.0", "deny", "package_denied")] * 4
    for detour in (";", "a%5Cb", "a%2Fb", "a%252Fb", "%252e", ""):
        assert box.outcome(f"{MIRROR}/lib/-/{detour}/../lib-1.0.0.tgz") == "ambiguous_request"
    assert registries.requested == []


def test_observe_mode_only_records_the_denial(cache, publish):
    location, box = publish("1.0.0"), attach(cache, "observe", deny=["npm:lib"])
    assert box.outcome(location) == "served"
    assert package_records(cache, box) == [("pkg:npm/lib@1.0.0", "would_deny", "package_denied")]


@pytest.mark.parametrize(
    ("mode", "min_age"), [("observe", "3d"), ("enforce", {"default": "3d", "except": ["npm:lib"]})]
)
def test_the_registry_is_not_asked_for_a_rule_that_cannot_refuse(
    cache, registries, publish, mode, min_age
):
    location = publish("1.0.0")
    registries.files[location] = b"the company's own file"
    assert attach(cache, mode, min_age=min_age).fetch(location)[1] == b"the company's own file"
    assert registries.requested == [location]


def test_an_upload_is_no_download(cache, registries):
    location, box = f"{MIRROR}/lib/-/lib-1.0.0.tgz", attach(cache, min_age="3d")
    registries.scripts[location] = lambda connection: connection.sendall(head_for(b"ok") + b"ok")
    assert box.outcome(location, "POST") == "served"
    assert box.fetch(f"corp.test/v2/me/app/blobs/sha256:{'0' * 64}", "HEAD")[0].status == 404
    assert package_records(cache, box) == []
    assert attach(cache, deny=["npm:lib"]).outcome(location, "POST") == "package_denied"


def test_max_file_size_holds_for_a_range_of_a_larger_file(cache, registries):
    location = f"{MIRROR}/lib/-/lib-1.0.0.tgz"
    head = b"HTTP/1.1 206 OK\r\nContent-Range: bytes 0-0/300000\r\nContent-Length: 1\r\n\r\n"
    registries.scripts[location] = lambda connection: connection.sendall(head + b"x")
    box = attach(cache, max_file_size="100KiB")
    assert box.outcome(location, Range="bytes=0-0") == "file_too_large"


def test_a_lockfiles_hash_holds_for_a_mirrors_copy(cache, registries, publish):
    content = os.urandom(300_000)
    location = publish("1.0.0", content=content)
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
    packages = {"node_modules/lib": {"version": "1.0.0", "integrity": integrity}}
    text = json.dumps({"lockfileVersion": 3, "packages": packages})
    box = attach(cache, lockfiles=[str(cache.write("package-lock.json", text))])
    assert box.fetch(location, Range="bytes=0-9")[1] == content
    assert box.outcome(publish("2.0.0")) == "not_in_lockfile"
    registries.files[location] = os.urandom(300_000)
    assert is_withheld(box, location)
    assert package_records(cache, box)[-1] == ("pkg:npm/lib@1.0.0", "deny", "hash_not_pinned")


def test_the_registry_dates_a_mirrors_copy_which_must_be_the_same_file(cache, registries, publish):
    old, young = publish("1.0.0"), publish("2.0.0", when=time.time())
    box = attach(cache, min_age="3d")
    assert (box.outcome(old), box.outcome(young)) == ("served", "too_young")
    registries.files[old] = registries.files[young]
    assert is_withheld(box, old)
    _, refusal = box.fetch(f"{MIRROR}/unknown/-/unknown-1.0.0.tgz")
    assert b"age_unknown" in refusal and b"packages.registries" in refusal


def test_the_limits_on_size_and_offline_hold_on_a_mirror(cache, publish):
    location = publish("1.0.0", content=os.urandom(300_000))
    assert attach(cache, max_file_size="100KiB").outcome(location) == "file_too_large"
    assert attach(cache, offline=True).outcome(location) == "offline"
    assert is_withheld(attach(cache, max_total_size="100KiB"), location)


@pytest.mark.parametrize("start", ["https://corp.test/", "//corp.test/", "/", "./" + "../" * 9])
def test_the_rules_follow_a_redirect_to_a_url_that_names_no_package(
    cache, registries, publish, start
):
    location, blob = publish("1.0.0", content=os.urandom(300_000)), "corp.test/blobs/7?key=1"
    registries.files["corp.test/blobs/7"] = registries.files[blob] = registries.files[location]
    head = f"HTTP/1.1 302 Found\r\nLocation: {start}blobs/7?key=1\r\nContent-Length: 0\r\n\r\n"
    registries.scripts[location] = lambda connection: connection.sendall(head.encode())
    limited, other = attach(cache, max_file_size="100KiB"), attach(cache, max_file_size="100KiB")
    assert limited.fetch(location)[0].status == 302
    assert limited.outcome(blob) == "file_too_large"
    assert package_records(cache, limited)[-1] == ("pkg:npm/lib@1.0.0", "deny", "file_too_large")
    assert (other.outcome(blob), package_records(cache, other)) == ("served", [])


@pytest.mark.parametrize(
    ("path", "denied", "purl"),
    [
        ("gems/a-1.0-java-2.0.gem", "rubygems:a-1.0-java", "pkg:gem/a-1.0-java@2.0"),
        ("feed/t.8.1.0.0.nupkg", "nuget:t.8", "pkg:nuget/t.8@1.0.0"),
        (
            "acme/model/resolve/main/a-1.0-py3-none-any.whl",
            "huggingface:acme/model",
            "pkg:huggingface/acme/model@main",
        ),
    ],
)
def test_a_deny_rule_holds_for_each_package_that_a_url_could_name(
    make_gateway, registries, path, denied, purl
):
    gateway, location = make_gateway().start(), f"corp.test/{path}"
    registries.files[location] = b"content"
    flags = [denied.partition(":")[0], "--allow", "corp.test", "--inspect", "all"]
    assert gateway.attach_with_packages(*flags).outcome(location) == "served"
    box = gateway.attach_with_packages(*flags, deny=[denied])
    assert box.outcome(location) == "package_denied"
    assert package_records(gateway, box) == [(purl, "deny", "package_denied")]
    rules = {"registries": flags[0], "deny": [denied]}
    policy = {"network": {"egress": {"allow": ["corp.test"]}}, "packages": rules}
    file = gateway.write("explained.json", json.dumps(policy))
    explained = gateway.cli("policy", "explain", file, f"https://{location}")
    assert purl in explained.stdout and "package_denied" in explained.stdout


def test_a_launched_sandbox_needs_no_setting_for_its_rules_to_hold_on_a_mirror(cache, publish):
    allowed, denied = publish("1.0.0"), publish("2.0.0")
    policy = {"packages": {"registries": ["npm"], "deny": ["npm:lib@2"]}}
    flags = ["--policy", cache.write("rules.json", json.dumps(policy)), "--allow", "corp.test"]
    curl = ["curl", "-s", "-w", "%{http_code} "]
    for location in (allowed, denied):
        curl += ["-o", "/dev/null", f"https://{location}"]
    done = cache.cli("run", "--isolation=process", *flags, "--", *curl)
    assert done.stdout == "200 403 " and "denied pkg:npm/lib@2.0.0" in done.stderr, done.stderr
