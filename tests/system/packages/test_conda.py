"""conda channels: files that the index has dropped, and the rules on what a package contains."""

import json
import time

import pytest
from governed import Guest, governed_registries, need_client

from lab.archive import sha256
from lab.publisher import CHANNEL


@pytest.fixture(scope="module")
def lab(world):
    with governed_registries(world) as created:
        yield created


def create(client, name, channel=CHANNEL):
    command = f"CONDA_PKGS_DIRS=$HOME/pkgs {need_client(client)} create -y -p ./env"
    return f"{command} --override-channels -c https://{channel} {name}"


def conda_lock(lab, location):
    record = lab.listed["conda"][location.split("/")[-1]]
    package = {key: record[key] for key in ("name", "version")}
    package |= {"manager": "conda", "platform": "linux-64", "url": f"https://{location}"}
    package |= {"hash": {key: record[key] for key in ("md5", "sha256")}}
    package |= {"dependencies": {}, "category": "main", "optional": False}
    metadata = {"content_hash": {"linux-64": "0"}, "platforms": ["linux-64"], "sources": ["a.yml"]}
    metadata["channels"] = [{"url": f"https://{CHANNEL}", "used_env_vars": []}]
    return json.dumps({"version": 1, "metadata": metadata, "package": [package]}, indent=1)


def test_a_lockfile_installs_a_package_that_the_index_has_dropped(lab):
    dropped, other = lab.conda_archive("dropped"), lab.conda_archive("unpinned")
    files = {"conda-lock.yml": conda_lock(lab, dropped)}
    lab.unlist_conda(dropped)
    lab.unlist_conda(other)
    lab.gateway.write("conda-lock.yml", files["conda-lock.yml"])
    guest = Guest(lab.gateway, "conda", lockfiles="conda-lock.yml", min_age="3d")
    install = f"{need_client('micromamba')} create -y -p ./env -f conda-lock.yml"
    guest.succeeds(f"{install} && test -e env/share/dropped", files)
    assert guest.delivered() == {"pkg:conda/dropped@1.0.0"}
    assert guest.outcome(other) == "not_in_lockfile"

    wrong = files["conda-lock.yml"].replace(sha256(lab.files[dropped]), sha256(b"another"))
    lab.gateway.write("conda-lock.yml", wrong)
    guest = Guest(lab.gateway, "conda", lockfiles="conda-lock.yml")
    assert guest.outcome(dropped) == "hash_not_pinned"


def test_a_dropped_package_is_under_every_other_rule(lab):
    location = lab.conda_archive("withdrawn", license="GPL-3.0-only")
    lab.unlist_conda(location)
    lab.dates[location] = time.time()
    for rules, outcome in (
        ({"deny": "conda:withdrawn>=1"}, "package_denied"),
        ({"min_age": "3d"}, "too_young"),
        ({"licenses": {"deny": ["GPL-*"]}}, "license_not_allowed"),
        ({}, "served"),
    ):
        guest = Guest(lab.gateway, "conda", **rules)
        assert guest.outcome(location) == outcome
    assert guest.outcome(location.replace("withdrawn", "never")) == "not_in_registry"


@pytest.mark.parametrize("suffix", ["conda", "tar.bz2"])
def test_link_scripts_need_to_be_named(lab, suffix):
    def publish(name, script):
        name += suffix[0]
        return lab.conda_archive(name, files={f"bin/.{name}-{script}": b"true"}, suffix=suffix)

    locations = [publish("pre", "pre-link.sh"), publish("post", "post-link.sh")]
    locations += [publish("named", "post-link.sh"), publish("inert", "notes.txt")]
    guest = Guest(lab.gateway, "conda", install_scripts={"allow": ["conda:named*"]})
    assert [guest.outcome(each) for each in locations] == ["install_script"] * 2 + ["served"] * 2
    guest.succeeds(create("micromamba", f"inert{suffix[0]}"))
    guest.assert_refused(
        "pkg:conda/post", "install_script", create("micromamba", f"post{suffix[0]}")
    )


def test_the_license_in_the_index_saves_a_download_but_the_files_own_decides(lab):
    honest, hidden = (lab.conda_archive(name, license="AGPL-3.0") for name in ("honest", "hidden"))
    lab.listed["conda"][hidden.split("/")[-1]]["license"] = "MIT"
    free = lab.conda_archive("free", license="BSD 3-Clause")
    guest = Guest(lab.gateway, "conda", licenses={"allow": ["MIT", "BSD-*"], "unknown": "deny"})
    outcomes = [guest.outcome(each) for each in (honest, hidden, free)]
    assert outcomes == ["license_not_allowed", "license_not_allowed", "served"]
    assert honest not in lab.requested


@pytest.mark.parametrize("client", ["conda", "micromamba"])
def test_a_denied_package_comes_from_neither_the_registry_nor_a_mirror(lab, client):
    denied, other = lab.conda_archive(f"denied-{client}"), lab.conda_archive(f"other-{client}")
    lab.copy_to_mirror()
    guest = Guest(lab.gateway, "conda", deny="conda:denied-*")
    refusal = (f"pkg:conda/denied-{client}@1.0.0", "package_denied")
    for channel in (CHANNEL, lab.on_mirror(CHANNEL)):
        guest.assert_refused(*refusal, create(client, f"denied-{client}", channel))
    guest.assert_refused(*refusal, f"curl -fO https://{lab.on_mirror(denied)}")
    assert guest.fetch(lab.on_mirror(other))[1] == lab.files[other]
    assert denied not in lab.requested and lab.on_mirror(denied) not in lab.requested
