"""Cargo's search, and the rules on what a crate contains."""

import pytest
from governed import Guest, governed_registries, need_client

from lab.publisher import CARGO_SEARCH, MIRROR


@pytest.fixture(scope="module")
def lab(world):
    with governed_registries(world) as created:
        yield created


def project(dependency):
    manifest = f'[package]\nname = "me"\nversion = "0.1.0"\n[dependencies]\n{dependency} = "1"\n'
    return {"Cargo.toml": manifest, "src/lib.rs": ""}


def test_cargo_search_works_and_sends_only_its_text_and_count(lab):
    cargo, guest = need_client("cargo"), Guest(lab.gateway, "cargo")
    for name in ("found-one", "found-two", "unrelated"):
        lab.crate(name)
    output = guest.succeeds(f"{cargo} search found --limit 1")
    assert 'found-one = "1.0.0"' in output and "1 crates more" in output
    assert guest.outcome("index.crates.io/api/v1/crates?leak=1&per_page=2&q=a%26b") == "served"
    assert [each for each in lab.requested if each.startswith(CARGO_SEARCH)] == [
        *(f"{CARGO_SEARCH}?q=found&per_page=1", f"{CARGO_SEARCH}?q=a&b&per_page=2")
    ]
    done = Guest(lab.gateway, "cargo", only="cargo:found-*").run(f"{cargo} search found")
    assert done.returncode != 0 and "no searching" in done.stdout, done.stdout


def test_a_registry_with_no_api_cannot_be_searched(lab):
    lab.cargo("plain", "1.0.0")
    response, _ = Guest(lab.gateway, "cargo").fetch("index.crates.io/api/v1/crates?q=a")
    assert response.status == 404 and "names no API" in response.reason


def test_build_scripts_and_macros_need_to_be_named(lab):
    fetch, script = f"{need_client('cargo')} fetch", {"build.rs": b"fn main() {}"}
    lab.crate("inert", "build = false", script)
    lab.crate("named", files=script)
    lab.crate("script", files=script)
    lab.crate("macro", "[lib]\nproc-macro = true")
    guest = Guest(lab.gateway, "cargo", install_scripts={"allow": ["cargo:named"]})
    for name in ("inert", "named"):
        guest.succeeds(fetch, project(name))
    for name in ("script", "macro"):
        guest.assert_refused(f"pkg:cargo/{name}@1.0.0", "install_script", fetch, project(name))
    assert guest.delivered() == {"pkg:cargo/inert@1.0.0", "pkg:cargo/named@1.0.0"}


def test_a_crates_license_comes_from_its_manifest(lab):
    fetch = f"{need_client('cargo')} fetch"
    lab.crate("either", 'license = "GPL-3.0-only/MIT"')
    lab.crate("copyleft", 'license = "MIT AND GPL-3.0-or-later"')
    lab.crate("own-terms", 'license-file = "TERMS"')
    guest = Guest(lab.gateway, "cargo", licenses={"deny": ["GPL-3.0-only"], "unknown": "deny"})
    guest.succeeds(fetch, project("either"))
    guest.assert_refused("pkg:cargo/copyleft", "license_not_allowed", fetch, project("copyleft"))
    guest.assert_refused("pkg:cargo/own-terms", "license_unknown", fetch, project("own-terms"))


def test_a_denied_crate_comes_from_neither_the_registry_nor_a_mirror(lab):
    denied, other = lab.crate("denied"), lab.crate("other")
    lab.copy_to_mirror()
    guest, fetch = Guest(lab.gateway, "cargo", deny="cargo:denied"), f"{need_client('cargo')} fetch"
    replacement = '[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\n'
    settings = {
        ".cargo/config.toml": f'{replacement}registry = "sparse+https://{MIRROR}/cargo/index/"'
    }
    refusal = ("pkg:cargo/denied", "package_denied")
    guest.assert_refused(*refusal, fetch, project("denied"))
    guest.assert_refused(*refusal, fetch, project("denied") | settings)
    guest.assert_refused(*refusal, f"curl -fO https://{lab.on_mirror(denied)}")
    guest.succeeds(fetch, project("other") | settings)
    assert guest.delivered() == {"pkg:cargo/other@1.0.0"} and lab.on_mirror(other) in lab.requested
    assert denied not in lab.requested and lab.on_mirror(denied) not in lab.requested
