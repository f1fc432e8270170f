"""Go modules: their hashes, ages and licences."""

import time
from pathlib import Path

import pytest
from governed import Guest, governed_registries, need_client

from lab.publisher import GO_INDEX, MIRROR
from lab.registries import OLD, iso

DAY = 86400
LICENSES = Path("/usr/share/common-licenses")
PROJECT = {"go.mod": "module me\n"}


@pytest.fixture(scope="module")
def lab(world):
    with governed_registries(world) as created:
        yield created


def go_get(lab, guest, query):
    setting = lab.sum_database.setting
    return guest.succeeds(f"{need_client('go')} get {query}", PROJECT, GOSUMDB=setting)


def test_go_verifies_a_module_whose_file_names_are_not_ascii(lab):
    lab.module("x.test/accents", files={"testdata/café.txt": b"a", "testdata/日本語.txt": b"b"})
    guest = Guest(lab.gateway, "go")
    assert "added x.test/accents v1.0.0" in go_get(lab, guest, "x.test/accents")
    assert guest.delivered() == {"pkg:golang/x.test/accents@v1.0.0"}


def test_the_checksum_database_dates_a_module_that_the_gateway_has_never_seen(lab):
    limit = time.time() - 3 * DAY
    old = lab.module("x.test/Dated", "v1.9.0", recorded=OLD)
    lab.module("x.test/Dated", "v1.11.0-rc.1", recorded=OLD)
    for number in range(9):
        lab.module(f"x.test/sampled{number}", recorded=limit - 20 + number)
    young = lab.module("x.test/Dated", "v1.10.0", recorded=time.time())
    # The database recorded this entry only now, long after the index listed it.
    lab.module("x.test/late")
    lab.sum_database.index.append((iso(limit - 30), "x.test/late", "v1.0.0"))

    guest = Guest(lab.gateway, "go")
    assert guest.outcome(old) == guest.outcome(young) == "served"
    guest = Guest(lab.gateway, "go", min_age="3d", unknown_age="allow")
    assert (guest.outcome(young), guest.outcome(old)) == ("too_young", "served")
    guest = Guest(lab.gateway, "go", min_age="3d")
    assert "added x.test/Dated v1.9.0" in go_get(lab, guest, "x.test/Dated")
    assert Guest(lab.gateway, "go", min_age="30d").outcome(old) == "too_young"

    lab.requested.clear()
    assert Guest(lab.gateway, "go", min_age="2d", offline=True).outcome(old) == "served"
    assert lab.requested == []


def test_last_modified_dates_a_module_unless_it_repeats_the_commits_time(lab):
    cached, copied, fresh, bare = (lab.module(f"x.test/{name}") for name in ("a", "b", "c", "d"))
    lab.dates |= {cached: OLD + 60, copied: OLD, fresh: time.time()}
    guest = Guest(lab.gateway, "go", min_age="1h", unknown_age="deny")
    outcomes = [guest.outcome(each) for each in (cached, copied, fresh, bare)]
    assert outcomes == ["served", "age_unknown", "too_young", "age_unknown"]
    assert any(each.startswith(GO_INDEX) for each in lab.requested)


def test_a_modules_license_is_told_from_the_files_at_its_top(lab):
    apache, gpl = ((LICENSES / name).read_bytes() for name in ("Apache-2.0", "GPL-3"))
    modules = {
        "free": {"LICENSE": apache, "testdata/COPYING": gpl},
        "both": {"LICENSE.txt": apache, "COPYING": gpl},
        "custom": {"LICENSE.md": b"Like the MIT license, but not for sale."},
        "silent": {},
    }
    locations = [lab.module(f"x.test/{name}", files=files) for name, files in modules.items()]
    rules = {
        "licenses": {"allow": ["Apache-2.0"], "unknown": "deny"},
        "install_scripts": {"allow": []},
    }
    guest = Guest(lab.gateway, "go", **rules)
    assert [guest.outcome(each) for each in locations] == [
        *("served", "license_not_allowed", "license_unknown", "license_unknown")
    ]
    assert "added x.test/free" in go_get(lab, guest, "x.test/free")


def test_a_denied_module_comes_from_neither_the_registry_nor_a_mirror(lab):
    denied, other = lab.module("x.test/Denied"), lab.module("x.test/other")
    lab.copy_to_mirror()
    guest, purl = Guest(lab.gateway, "go", deny="go:x.test/Denied"), "pkg:golang/x.test/Denied"
    command, setting = f"{need_client('go')} get x.test/Denied@v1.0.0", lab.sum_database.setting
    guest.assert_refused(purl, "package_denied", command, PROJECT, GOSUMDB=setting)
    mirror = {"GOPROXY": f"https://{MIRROR}/go", "GOSUMDB": "off"}
    guest.assert_refused(purl, "package_denied", command, PROJECT, **mirror)
    guest.assert_refused(purl, "package_denied", f"curl -fO https://{lab.on_mirror(denied)}")
    assert guest.fetch(lab.on_mirror(other))[1] == lab.files[other]
    assert guest.delivered() == {"pkg:golang/x.test/other@v1.0.0"}
    assert denied not in lab.requested and lab.on_mirror(denied) not in lab.requested
