"""Yarn 4, pnpm, Bun and Corepack, with no setting."""

import base64
import json
import subprocess

import pytest
from stock_clients import (
    CLIENTS,
    MIRROR,
    Guest,
    assert_all_are_denied,
    package_json,
    require,
    running_gateway,
    stocked_registries,
)

from lab import builds

APP_AND_LIB = {"pkg:npm/app@1.0.0", "pkg:npm/lib@1.0.0"}
# For each client: its package, and its name for Corepack.
PACKAGES = {
    "yarn": ("yarn", "yarn"),
    "pnpm": ("pnpm", "pnpm"),
    "yarn4": ("@yarnpkg/cli-dist", "yarn"),
}
LOCKFILES = {"yarn": "yarn.lock", "pnpm": "pnpm-lock.yaml", "yarn4": "yarn.lock", "bun": "bun.lock"}
FROZEN = {"yarn4": "--immutable"} | dict.fromkeys(("yarn", "pnpm", "bun"), "--frozen-lockfile")


@pytest.fixture(scope="module")
def registries(world):
    with stocked_registries(world) as created:
        yield created


@pytest.fixture(scope="module")
def gateway(world, registries):
    with running_gateway(world) as created:
        yield created


@pytest.fixture(scope="module")
def signing_key(tmp_path_factory):
    path = tmp_path_factory.mktemp("npm") / "key.pem"
    openssl("ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", path)
    return path


@pytest.fixture(scope="module")
def corepack(signing_key):
    """The command. Corepack has the public registry's key built in, so it is given the lab's."""
    require("corepack", *PACKAGES)
    public = openssl("pkey", "-in", signing_key, "-pubout", "-outform", "DER")
    keys = json.dumps({"npm": [{"keyid": "lab", "key": public}]})
    return f"COREPACK_INTEGRITY_KEYS='{keys}' corepack"


@pytest.fixture(scope="module")
def managers(registries, signing_key, corepack):
    """Publishes and signs the installed clients. Gives each one's `packageManager`."""
    fields = {}
    for client, (package, name) in PACKAGES.items():
        top = CLIENTS[client].resolve().parents[1]
        version = json.loads((top / "package.json").read_text())["version"]
        paths = [path for path in top.rglob("*") if path.is_file()]
        content = builds.tarred({f"package/{p.relative_to(top)}": p.read_bytes() for p in paths})
        registries.npm(package, version, content=content)
        dist = registries.listed[f"npm.test/{package}"]["versions"][version]["dist"]
        signed = f"{package}@{version}:{dist['integrity']}".encode()
        signature = openssl("dgst", "-sha256", "-sign", signing_key, stdin=signed)
        dist["signatures"] = [{"keyid": "lab", "sig": signature}]
        registries.npm(package, version, content=content, fields={"dist": dist})
        fields[client] = f"{name}@{version}"
    return fields


def openssl(*arguments, stdin=b""):
    """Returns the output in base64."""
    return base64.b64encode(subprocess.check_output(["openssl", *arguments], input=stdin)).decode()


def assert_is_clean(lockfile):
    assert not any(word in lockfile for word in ("npm.test", "postern", "__archiveUrl")), lockfile


@pytest.mark.parametrize("client", ["yarn4", "bun"])
def test_a_client_writes_a_clean_lockfile_and_installs_under_it(gateway, client):
    first, name = Guest(gateway, "npm", package_json("app")), LOCKFILES[client]
    first.succeeds(f"{client} install")
    files = first.files("package.json", name)
    assert_is_clean(files[name])
    guest = Guest(gateway, "npm", files, lockfiles=[name])
    guest.succeeds(f"{client} install {FROZEN[client]}")
    assert guest.delivered() == APP_AND_LIB
    guest.fails(f"{client} add extra")
    assert guest.refused() == {("pkg:npm/extra", "not_in_lockfile")}


@pytest.mark.parametrize("client", PACKAGES)
def test_corepack_gets_the_projects_manager_also_under_a_lockfile(
    gateway, corepack, managers, client
):
    (package, name), lockfile = PACKAGES[client], LOCKFILES[client]
    first = Guest(gateway, "npm", package_json("app", packageManager=managers[client]))
    first.succeeds(f"{corepack} {name} install")
    files = first.files("package.json", lockfile)
    assert_is_clean(files[lockfile])
    guest = Guest(gateway, "npm", files, lockfiles=[lockfile])
    guest.succeeds(f"{corepack} {name} install {FROZEN[client]}")
    (manager,) = guest.delivered() - APP_AND_LIB
    assert manager.startswith(f"pkg:npm/{package.replace('@', '%40')}@")
    denying = Guest(gateway, "npm", files, lockfiles=[lockfile], deny=f"npm:{package}")
    denying.fails(f"{corepack} {name} --version")
    assert [reason for _, reason in denying.refused()] == ["package_denied"]


def test_a_denied_package_comes_through_no_client_and_no_mirror(gateway, corepack, managers):
    commands = [f"{client} install" for client in ("npm", "pnpm", "yarn", "yarn4", "bun")]
    commands += [f"{client} install --registry https://{MIRROR}/" for client in ("npm", "bun")]
    commands.append(f"curl -fsSO https://{MIRROR}/lib/-/lib-1.0.0.tgz")
    assert_all_are_denied(gateway, "npm", package_json("lib"), commands)
    for client, (_, name) in PACKAGES.items():
        files = package_json("lib", packageManager=managers[client])
        assert_all_are_denied(gateway, "npm", files, [f"{corepack} {name} install"])


@pytest.mark.parametrize(
    ("client", "audit"), [("yarn4", "npm audit"), ("bun", "audit"), ("pnpm", "audit")]
)
def test_an_audit_is_answered_from_the_advisories(gateway, client, audit):
    guest = Guest(gateway, "npm", package_json("app", "@lab/flawed@1.1.0"))
    guest.succeeds(f"{client} install")
    report = guest.fails(f"{client} {audit}")
    assert "It trusts its input" in report and "GHSA-lab1" in report, report
    guest.succeeds(f"{client} add @lab/flawed@1.2.0 && {client} {audit}")


def test_yarns_workspaces_are_not_pins_so_the_cache_can_be_warmed(gateway):
    files = package_json("mine", workspaces=["packages/*"])
    member = {"name": "mine", "version": "1.0.0", "dependencies": {"app": "*"}}
    files["packages/mine/package.json"] = json.dumps(member)
    first = Guest(gateway, "npm", files)
    first.succeeds("yarn4 install")
    files = first.files(*files, "yarn.lock")
    gateway.cli_ok("cache", "prune", "--all")
    gateway.cli_ok("cache", "warm", first.project / "yarn.lock")
    guest = Guest(gateway, "npm", files, lockfiles=["yarn.lock"], offline=True)
    guest.succeeds("yarn4 install --immutable")
    assert guest.delivered() == APP_AND_LIB
