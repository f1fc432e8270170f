"""A recent Go, which downloads the toolchain that go.mod names."""

import pytest
from governed import Guest, governed_registries, need_client

from lab.clients import MANAGERS

TOOLCHAIN = "golang.org/toolchain"


@pytest.fixture(scope="module")
def lab(world):
    with governed_registries(world) as created:
        yield created


def publish_toolchain(lab, version):
    files = {"bin/go": f"#!/bin/sh\necho this is {version}\n".encode()}
    files |= dict.fromkeys(("bin/gofmt", "pkg/tool/compile", "lib/README"), b"")
    return lab.module(TOOLCHAIN, f"v0.0.1-go{version}.linux-amd64", files)


def test_go_sum_admits_the_toolchain_that_go_mod_names_and_no_other(lab):
    go = need_client("go", MANAGERS / "conda" / "go" / "bin")
    named, other = publish_toolchain(lab, "1.99.1"), publish_toolchain(lab, "1.99.2")
    lab.module("x.test/lib", files={"testdata/café.txt": b"a"})
    settings = {"GOSUMDB": lab.sum_database.setting, "GOTOOLCHAIN": "auto"}
    guest = Guest(lab.gateway, "go")
    guest.succeeds(f"{go} get x.test/lib", {"go.mod": "module me\ngo 1.21\n"}, **settings)
    files = {name: (guest.project / name).read_text() for name in ("go.mod", "go.sum")}
    files["go.mod"] += "toolchain go1.99.1\n"
    for name, text in files.items():
        lab.gateway.write(name, text)

    guest = Guest(lab.gateway, "go", lockfiles="go.sum")
    assert "this is 1.99.1" in guest.succeeds(f"{go} version", files, **settings)
    assert guest.outcome(other) == "not_in_lockfile"
    assert Guest(lab.gateway, "go", lockfiles="go.sum", min_age="3d").outcome(named) == "too_young"


def test_a_recent_go_gets_no_denied_module(lab):
    go = need_client("go", MANAGERS / "conda" / "go" / "bin")
    lab.module("x.test/denied")
    lab.copy_to_mirror()
    guest, files = Guest(lab.gateway, "go", deny="go:x.test/denied"), {"go.mod": "module me\n"}
    attempt = ("pkg:golang/x.test/denied", "package_denied", f"{go} get x.test/denied", files)
    guest.assert_refused(*attempt, GOSUMDB=lab.sum_database.setting)
    guest.assert_refused(*attempt, GOSUMDB="off", GOPROXY=f"https://{lab.on_mirror('go.test')}")
