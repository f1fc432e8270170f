"""pixi, with no setting but its channel."""

import pytest
from governed import Guest, governed_registries, need_client

from lab.clients import MANAGERS
from lab.publisher import CHANNEL


@pytest.fixture(scope="module")
def lab(world):
    with governed_registries(world) as created:
        yield created


@pytest.fixture
def pixi():
    return need_client("pixi", MANAGERS / "conda" / "bin")


def project(name, channel=CHANNEL):
    workspace = f'name = "me"\nchannels = ["https://{channel}"]\nplatforms = ["linux-64"]\n'
    return {"pixi.toml": f'[workspace]\n{workspace}[dependencies]\n{name} = "*"\n'}


def test_pixi_installs_and_its_lockfile_outlives_the_index(lab, pixi):
    library, other = lab.conda_archive("lib", suffix="tar.bz2"), lab.conda_archive("other")
    application = lab.conda_archive("app", "lib")
    guest, both = Guest(lab.gateway, "conda"), {"pkg:conda/app@1.0.0", "pkg:conda/lib@1.0.0"}
    guest.succeeds(f"{pixi} install && test -e .pixi/envs/default/share/lib", project("app"))
    lockfile = (guest.project / "pixi.lock").read_text()
    assert guest.delivered() == both and f"https://{application}" in lockfile
    assert lab.gateway.records("--sandbox", guest.box.name, "--denied") == []
    assert "app-1.0.0-0" in guest.succeeds(f"{pixi} search app", project("app"))

    lab.unlist_conda(library)
    lab.gateway.cli_ok("cache", "prune", "--all")
    lab.gateway.write("pixi.lock", lockfile)
    guest = Guest(lab.gateway, "conda", lockfiles="pixi.lock")
    guest.succeeds(f"{pixi} install --locked", project("app") | {"pixi.lock": lockfile})
    assert guest.delivered() == both and guest.outcome(other) == "not_in_lockfile"


def test_pixi_gets_no_denied_package_from_the_registry_or_a_mirror(lab, pixi):
    denied = lab.conda_archive("denied")
    lab.copy_to_mirror()
    guest = Guest(lab.gateway, "conda", deny="conda:denied")
    for channel in (CHANNEL, lab.on_mirror(CHANNEL)):
        files = project("denied", channel)
        guest.assert_refused("pkg:conda/denied", "package_denied", f"{pixi} install", files)
    assert denied not in lab.requested and lab.on_mirror(denied) not in lab.requested
