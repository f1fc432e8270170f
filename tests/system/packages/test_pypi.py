"""PyPI's protocol with stock pip and uv. managers/python_managers.py has Poetry and PDM."""

import json
import time

import pytest
from stock_clients import (
    MIRROR,
    PIP_INSTALL,
    PYTHON,
    Guest,
    assert_all_are_denied,
    pyproject,
    running_gateway,
    stocked_registries,
)

from lab import builds
from lab.archive import sha256
from lab.registries import PYPI_JSON

TORCH = {"type": "pypi", "url": "https://corp.test/whl"}
UV_SYNC = f"uv sync --python {PYTHON}"
APP_AND_LIB = {"pkg:pypi/app@1.0.0", "pkg:pypi/lib@1.0.0"}


@pytest.fixture(scope="module")
def registries(world):
    with stocked_registries(world) as created:
        yield created


@pytest.fixture(scope="module")
def gateway(world, registries):
    with running_gateway(world, registries={"torch": TORCH}) as created:
        yield created


def fetch_json(box, location, **headers):
    response, body = box.fetch(location, **headers)
    assert response.status == 200, body
    return json.loads(body)


def hash_of(registries, name):
    (entry,) = registries.listed[f"pypi.test/simple/{name}/"].values()
    return entry["hashes"]["sha256"]


def publish_sdist(registries, name, fields=""):
    content, file = builds.sdist(name, "1.0", fields), f"{name}-1.0.tar.gz"
    return registries.pypi(name, "1.0", file=file, content=content, **{"core-metadata": False})


def test_a_denied_package_comes_neither_through_uv_nor_from_a_mirror(gateway):
    commands = [UV_SYNC]
    commands.append(f"curl -fsSO https://{MIRROR}/simple/lib/lib-1.0.0-py3-none-any.whl")
    assert_all_are_denied(gateway, "pypi", pyproject("lib"), commands)


def test_the_json_api_lists_only_what_the_rules_allow(gateway, registries):
    allowed = registries.pypi("some-api", "1.0", "lib")
    registries.pypi("some-api", "1.1rc1")
    registries.pypi("some-api", "2.0", when=time.time())
    box = gateway.attach_with_packages("pypi", min_age="3d")
    project = fetch_json(box, "pypi.test/pypi/Some_API/json")
    assert list(project.pop("releases")) == ["1.0", "1.1rc1"]
    assert project == fetch_json(box, "pypi.test/pypi/some-api/1.0.0/json")
    info, (file,) = project["info"], project["urls"]
    assert (info["summary"], info["requires_dist"]) == ("About some-api", ["lib"])
    assert (file["url"], file["packagetype"]) == (f"https://{allowed}", "bdist_wheel")
    assert file["digests"] == {"sha256": sha256(registries.files[allowed])}
    assert box.outcome("pypi.test/pypi/some-api/2.0/json") == "too_young"
    assert box.outcome("pypi.test/pypi/some-api/9leak/json") == "not_in_registry"
    assert not any("leak" in each for each in registries.requested)


def test_the_json_api_is_made_from_the_simple_index_if_the_registry_has_none(gateway, registries):
    location = registries.pypi("plain", "1.0", "lib", **{"requires-python": ">=3"})
    del registries.files["pypi.test/pypi/plain/1.0/json"]
    release = fetch_json(gateway.attach_with_packages("pypi"), "pypi.test/pypi/plain/1.0/json")
    assert (release["info"]["requires_dist"], release["info"]["requires_python"]) == (None, ">=3")
    assert [file["url"] for file in release["urls"]] == [f"https://{location}"]


def test_a_projects_status_and_a_files_provenance_are_kept(gateway, registries):
    provenance = "pypi.test/integrity/signed/1.0/signed-1.0-py3-none-any.whl/provenance"
    registries.pypi("signed", "1.0", provenance=f"https://{provenance}", yanked=False)
    page, status = "pypi.test/simple/signed/", {"status": "archived", "reason": "<done>"}
    listed = json.loads(registries.files[f"{page}#json"]) | {"project-status": status}
    registries.files |= {f"{page}#json": json.dumps(listed).encode(), provenance: b'{"version": 1}'}
    box = gateway.attach_with_packages("pypi")
    served = fetch_json(box, page, Accept=PYPI_JSON)
    assert (served["project-status"], served["files"]) == (status, listed["files"])
    html = box.fetch(page)[1].decode()
    assert '<meta name="pypi:project-status" content="archived">' in html
    assert 'content="&lt;done&gt;"' in html and f'data-provenance="https://{provenance}"' in html
    assert fetch_json(box, provenance) == {"version": 1}
    mirrored = box.curl(
        "-H", f"Accept: {PYPI_JSON}", "postern.internal/packages/pypi/simple/signed/"
    )
    assert (
        box.curl(json.loads(mirrored.stdout)["files"][0]["provenance"]).stdout == '{"version": 1}'
    )
    denying = gateway.attach_with_packages("pypi", deny="pypi:signed")
    assert denying.outcome(provenance) == "package_denied"


def test_uv_gets_the_403_of_an_extra_index_that_lacks_a_name(gateway, registries):
    registries.pypi("tensor", "1.0", "lib", index="corp.test/whl")
    forbidden = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n"
    registries.scripts["corp.test/whl/lib/"] = lambda peer: peer.sendall(forbidden)
    # uv does this by itself for PyTorch's own host.
    index = f'[[tool.uv.index]]\nname = "t"\nurl = "{TORCH["url"]}"\nignore-error-codes = [403]\n'
    guest = Guest(gateway, "pypi,torch", pyproject("tensor", more=index))
    guest.succeeds(UV_SYNC)
    assert guest.delivered() == {"pkg:pypi/tensor@1.0", "pkg:pypi/lib@1.0.0"}
    assert guest.box.fetch("corp.test/whl/lib/")[0].status == 403


def test_included_requirements_and_constraints_pin_and_admit_local_versions(gateway, registries):
    registries.pypi("local", "2.9.0+cpu")
    files = {
        "requirements.txt": "-c constraints.txt\n-r base.txt\nlocal==2.9.0\n",
        "base.txt": "app==1.0.0\n",
        "constraints.txt": "lib==1.0.0\n",
    }
    guest = Guest(gateway, "pypi", files, lockfiles=["requirements.txt"])
    guest.succeeds(f"{PIP_INSTALL} -r requirements.txt")
    assert guest.delivered() == APP_AND_LIB | {"pkg:pypi/local@2.9.0%2Bcpu"}
    assert guest.box.outcome("files.test/extra-1.0.0-py3-none-any.whl") == "not_in_lockfile"


def test_the_hashes_of_an_old_poetry_lockfile_and_of_pipenvs_are_enforced(gateway, registries):
    hashes = {"app": hash_of(registries, "app"), "lib": "0" * 64}
    poetry = "".join(f'[[package]]\nname = "{name}"\nversion = "1.0.0"\n' for name in hashes)
    poetry += "[metadata.hashes]\n" + "".join(f'{n} = ["{each}"]\n' for n, each in hashes.items())
    pins = {n: {"version": "==1.0.0", "hashes": [f"sha256:{each}"]} for n, each in hashes.items()}
    pipenv = json.dumps({"_meta": {"pipfile-spec": 6}, "default": pins, "develop": {}})
    for name, text in (("poetry.lock", poetry), ("Pipfile.lock", pipenv)):
        guest = Guest(gateway, "pypi", {name: text}, lockfiles=[name])
        guest.fails(f"{PIP_INSTALL} app")
        assert guest.delivered() == {"pkg:pypi/app@1.0.0"}
        assert guest.refused() == {("pkg:pypi/lib", "hash_not_pinned")}


def test_uv_installs_under_a_pylock_file(gateway):
    first = Guest(gateway, "pypi", pyproject("app"))
    first.succeeds(f"uv export --python {PYTHON} --no-emit-project -o pylock.toml")
    guest = Guest(gateway, "pypi", first.files("pylock.toml"), lockfiles=["pylock.toml"])
    install = f"uv pip install --python {PYTHON} --target site"
    guest.succeeds(f"{install} -r pylock.toml")
    assert guest.delivered() == APP_AND_LIB
    assert "not_in_lockfile" in guest.fails(f"{install} extra")


def test_the_projects_build_backend_is_admitted_under_the_other_rules(gateway, registries):
    backend = builds.wheel("backend", "1.0", [], code=builds.build_backend("me", "0", ["app"]))
    registries.pypi("backend", "1.0", content=backend)
    files = pyproject(
        "app", more='[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"'
    )
    first = Guest(gateway, "pypi", files)
    first.succeeds(f"uv lock --python {PYTHON}")
    files |= first.files("uv.lock")
    guest = Guest(gateway, "pypi", files, lockfiles=["uv.lock"])
    guest.succeeds(f"{UV_SYNC} --frozen")
    assert guest.delivered() == APP_AND_LIB | {"pkg:pypi/backend@1.0"}
    denying = Guest(gateway, "pypi", files, lockfiles=["uv.lock"], deny="pypi:backend")
    assert "package_denied" in denying.fails(f"{UV_SYNC} --frozen")


def test_the_licence_rule_reads_wheels_and_source_archives(gateway, registries):
    classifier = "Classifier: License :: OSI Approved :: "
    outcomes = {
        registries.pypi("free", "1", fields="License-Expression: MIT OR GPL-3.0-only"): "served",
        registries.pypi("old", "1", fields=f"License: UNKNOWN\n{classifier}MIT License"): "served",
        registries.pypi("copyleft", "1", fields="License: AGPLv3"): "license_not_allowed",
        registries.pypi("silent", "1"): "license_unknown",
        publish_sdist(registries, "freesource", "License: MIT"): "served",
        publish_sdist(registries, "source", "License: GPL-3.0-only"): "license_not_allowed",
    }
    guest = Guest(gateway, "pypi", {}, licenses={"allow": ["MIT"], "unknown": "deny"})
    assert {location: guest.box.outcome(location) for location in outcomes} == outcomes
    assert "AGPL-3.0-only" in guest.fails(f"{PIP_INSTALL} copyleft")


def test_the_install_script_rule_refuses_source_archives_unless_they_are_named(gateway, registries):
    publish_sdist(registries, "named")
    unnamed = publish_sdist(registries, "unnamed")
    publish_sdist(registries, "both")
    registries.pypi("both", "0.9")
    guest = Guest(gateway, "pypi", {}, install_scripts={"allow": ["pypi:named"]})
    install = f"uv pip install --python {PYTHON} --target site"
    guest.succeeds(f"{install} named both")
    assert guest.delivered() == {"pkg:pypi/named@1.0", "pkg:pypi/both@0.9"}
    assert "install_script" in guest.fails(f"{install} unnamed")
    assert unnamed not in registries.requested
