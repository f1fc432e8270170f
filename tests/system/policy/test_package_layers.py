"""A running sandbox under package rules from several files, and under a ceiling."""

import json
import time

from lab import builds
from lab.netns import wait_for
from lab.registries import CONFIG


def test_a_package_is_excepted_from_min_age_only_if_the_ceiling_agrees(make_gateway, registries):
    young = [registries.npm(name, "1.0.0", when=time.time()) for name in ("@a/x", "@a/y", "other")]
    gateway = make_gateway()
    rules = {"registries": "npm", "min_age": {"default": "1d", "except": ["npm:@a/x", "npm:other"]}}
    ceiling = gateway.write("ceiling.json", json.dumps({"packages": rules}))
    gateway.configure(registries=CONFIG, ceiling=str(ceiling))
    own = {"default": "3d", "except": ["npm:@a/*"]}
    box = gateway.start().attach_with_packages("npm", min_age=own)
    assert [box.outcome(each) for each in young] == ["served", "too_young", "too_young"]
    gateway.stop()
    gateway.start()
    assert [box.outcome(each) for each in young] == ["served", "too_young", "too_young"]
    shown = gateway.api("GET", f"/v1/sandboxes/{box.name}/policy")[1]
    assert shown["packages"]["min_age"] == own


def test_no_policy_widens_a_ceilings_licences_or_install_scripts(make_gateway, registries):
    def publish(name, **fields):
        manifest = json.dumps({"name": name, "version": "1.0.0"} | fields).encode()
        content = builds.tarred({"package/package.json": manifest})
        return registries.npm(name, "1.0.0", content=content)

    scripts = {"postinstall": "true"}
    expected = {
        publish("either", license="GPL-3.0+ OR MIT"): "served",
        publish("copyleft", license="GPLv3"): "license_not_allowed",
        publish("unlisted", license="Zlib"): "license_not_allowed",
        publish("silent"): "license_unknown",
        publish("named", license="The MIT License", scripts=scripts): "served",
        publish("other", license="MIT", scripts=scripts): "install_script",
    }
    gateway = make_gateway()
    rules = {"registries": "npm", "licenses": {"deny": ["GPL-3.0-only"]}}
    rules["install_scripts"] = {"allow": ["npm:named"]}
    ceiling = gateway.write("ceiling.json", json.dumps({"packages": rules}))
    gateway.configure(registries=CONFIG, ceiling=str(ceiling))
    own = {"allow": ["MIT", "GPL-*"], "unknown": "allow"}
    box = gateway.start().attach_with_packages("npm", licenses=own, install_scripts="allow")
    assert {location: box.outcome(location) for location in expected} == expected


def test_a_site_policy_follows_the_files_beside_its_lockfile(make_gateway, registries):
    lib, tool = registries.pypi("lib", "1.0.0"), registries.pypi("flit-core", "3.9")
    gateway = make_gateway()
    gateway.write("site/locked.yaml", "packages: {registries: pypi, lockfiles: [../r.txt]}")
    gateway.write("r.txt", "-r more.txt\n")
    gateway.write("more.txt", "lib==0.9\n")
    gateway.configure(registries=CONFIG, policy_dir="site")
    box = gateway.start().attach("--policy", "locked")
    assert (box.outcome(lib), box.outcome(tool)) == ("not_in_lockfile", "not_in_lockfile")
    gateway.write("more.txt", "lib==1.0.0\n")
    wait_for(lambda: box.outcome(lib) == "served", "the included file's pins", 60)
    gateway.write("pyproject.toml", "[build-system]\nrequires = ['flit_core>=3']\n")
    wait_for(lambda: box.outcome(tool) == "served", "the build backend", 60)


def test_the_api_takes_included_files_and_keeps_only_their_pins(cache, registries):
    lib, other = registries.pypi("lib", "1.0.0"), registries.pypi("other", "1.0.0")
    files = {"r.txt": "-r more.txt", "more.txt": "-i https://me:hunter2@pypi.test\nlib==1.0.0"}
    policy = {"text": "packages: {registries: pypi, lockfiles: r.txt}", "files": files}
    box = cache.attach()
    assert cache.api("PUT", f"/v1/sandboxes/{box.name}/policy", policy)[0] == 200
    assert (box.outcome(lib), box.outcome(other)) == ("served", "not_in_lockfile")
    assert "hunter2" not in cache.cli_ok("log", "--json")
