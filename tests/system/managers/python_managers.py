"""Poetry and PDM, with no setting."""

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

NO_PACKAGE = "[tool.poetry]\npackage-mode = false\n[tool.pdm]\ndistribution = false\n"


@pytest.fixture(scope="module")
def registries(world):
    with stocked_registries(world) as created:
        yield created


@pytest.fixture(scope="module")
def gateway(world, registries):
    with running_gateway(world) as created:
        yield created


@pytest.mark.parametrize("client", ["poetry", "pdm"])
def test_a_client_locks_what_the_rules_allow_and_installs_under_its_lockfile(
    gateway, registries, client
):
    name, lockfile = f"for-{client}", f"{client}.lock"
    registries.pypi(name, "1.0", "lib")
    registries.pypi(name, "2.0", when=time.time())
    first = Guest(gateway, "pypi", pyproject(name, more=NO_PACKAGE), min_age="3d")
    first.succeeds(f"{client} lock")
    files = first.files("pyproject.toml", lockfile)
    assert ".test" not in files[lockfile] and "postern" not in files[lockfile]
    guest = Guest(gateway, "pypi", files, lockfiles=[lockfile])
    guest.succeeds(f"{client} install && {client} run python -c 'import lib, for_{client}'")
    assert guest.delivered() == {f"pkg:pypi/{name}@1.0", "pkg:pypi/lib@1.0.0"}
    guest.fails(f"{client} add extra")
    assert guest.refused() == {("pkg:pypi/extra", "not_in_lockfile")}


def test_poetry_finds_dependencies_if_the_registry_has_only_a_simple_index(gateway, registries):
    registries.pypi("plain", "1.0", "lib")
    del registries.files["pypi.test/pypi/plain/1.0/json"]
    guest = Guest(gateway, "pypi", pyproject("plain", more=NO_PACKAGE))
    guest.succeeds("poetry install")
    assert guest.delivered() == {"pkg:pypi/plain@1.0", "pkg:pypi/lib@1.0.0"}


def test_poetry_installs_offline_from_a_warmed_cache(gateway):
    first = Guest(gateway, "pypi", pyproject("app", more=NO_PACKAGE))
    first.succeeds("poetry lock")
    gateway.cli_ok("cache", "prune", "--all")
    gateway.cli_ok("cache", "warm", first.project / "poetry.lock")
    guest = Guest(gateway, "pypi", first.files("pyproject.toml", "poetry.lock"), offline=True)
    guest.succeeds("poetry install")
    assert guest.delivered() == {"pkg:pypi/app@1.0.0", "pkg:pypi/lib@1.0.0"}


def test_a_denied_package_comes_through_no_client_and_no_mirror(gateway):
    commands = [f"{PIP_INSTALL} lib", f"uv sync --python {PYTHON}", "poetry install", "pdm install"]
    commands.append(f"{PIP_INSTALL} -i https://{MIRROR}/simple lib")
    commands.append(f"uv sync --python {PYTHON} --default-index https://{MIRROR}/simple")
    commands.append(f"curl -fsSO https://{MIRROR}/simple/lib/lib-1.0.0-py3-none-any.whl")
    assert_all_are_denied(gateway, "pypi", pyproject("lib", more=NO_PACKAGE), commands)
