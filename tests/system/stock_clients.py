"""The npm and Python clients as a user installs them: with no registry or other setting.

They ask for the public registries' names, which the gateway serves from the lab's registries.
"""

import contextlib
import json
import os
import re
import tempfile
from pathlib import Path

import pytest
from projects import write_files

from lab import clients
from lab.gateway import Gateway, merged
from lab.paths import PROGRAMS
from lab.registries import CONFIG, Registries, advisories, advisory

PYTHON = "/usr/bin/python3"
NODE_MANAGERS = clients.MANAGERS / "node/node_modules"
# Each client is a program of this name on the guest's PATH.
CLIENTS = {
    "npm": clients.find("npm"),
    "pnpm": clients.find("pnpm"),
    "yarn": clients.find("yarn"),
    "yarn4": NODE_MANAGERS / "@yarnpkg/cli-dist/bin/yarn.js",
    "corepack": NODE_MANAGERS / "corepack/dist/corepack.js",
    "bun": clients.RUNTIMES / "node/node_modules/@oven/bun-linux-x64-baseline/bin/bun",
    "uv": clients.find("uv"),
    "poetry": clients.MANAGERS / "conda/bin/poetry",
    "pdm": clients.MANAGERS / "conda/bin/pdm",
}
PIP_INSTALL = f"{PYTHON} -m pip install --target site"
MIRROR = "osv.test/mirror"  # the registries' server has this host too, which is no registry's
FLAW = {
    "id": "GHSA-lab1",
    "summary": "It trusts its input",
    "database_specific": {"severity": "HIGH"},
    "affected": [
        {
            "package": {"ecosystem": "npm", "name": "@lab/flawed"},
            "ranges": [{"type": "SEMVER", "events": [{"introduced": "0"}, {"fixed": "1.2.0"}]}],
        }
    ],
}


def require(*names):
    for name in names:
        if name in CLIENTS and not (CLIENTS[name] and CLIENTS[name].exists()):
            pytest.skip(f"{name} is not installed")


def package_json(*dependencies, **more):
    """Each dependency is NAME or NAME@RANGE."""
    ranges = dict(re.fullmatch("(.[^@]*)@?(.*)", each).groups() for each in dependencies)
    listed = {name: wanted or "*" for name, wanted in ranges.items()}
    return {"package.json": json.dumps({"name": "me", "dependencies": listed} | more)}


def pyproject(*dependencies, more=""):
    start = '[project]\nname = "me"\nversion = "0"\nrequires-python = ">=3.9"\n'
    return {"pyproject.toml": f"{start}dependencies = {json.dumps(dependencies)}\n{more}"}


class Guest:
    """A new sandbox with a project, and a home directory in which nothing is cached."""

    def __init__(self, gateway, ecosystem, files, *flags, **rules):
        self.gateway = gateway
        self.home = Path(tempfile.mkdtemp(dir=gateway.directory))
        self.project = self.home / "project"
        self.project.mkdir()
        write_files(self.project, files)
        (self.home / "bin").mkdir()
        for name, program in CLIENTS.items():
            if program:
                (self.home / "bin" / name).symlink_to(program)
        if "lockfiles" in rules:
            rules["lockfiles"] = [str(self.project / name) for name in rules["lockfiles"]]
        self.box = gateway.attach_with_packages(ecosystem, *flags, **rules)

    def run(self, command):
        """Returns the exit status and the output."""
        require(command.split()[0])
        variables = self.box.info["env"] | {
            "PATH": f"{self.home}/bin:/usr/bin:{os.environ['PATH']}",
            "HOME": str(self.home),
            "XDG_CACHE_HOME": f"{self.home}/.cache",  # as root, Yarn 1 ignores HOME
        }
        script = f"exec 2>&1 </dev/null; {command}"
        done = self.box.run("sh", "-c", script, env=variables, cwd=self.project, timeout=300)
        return done.returncode, done.stdout

    def succeeds(self, command):
        status, output = self.run(command)
        assert status == 0, output
        return output

    def fails(self, command):
        """Returns the output on one line, since clients wrap their messages."""
        status, output = self.run(command)
        assert status != 0, output
        return " ".join(output.split())

    def files(self, *names):
        return {name: (self.project / name).read_text() for name in names}

    def records(self):
        return self.gateway.records("--type", "package", "--sandbox", self.box.name)

    def delivered(self):
        return {each["purl"].split("?")[0] for each in self.records() if "reason" not in each}

    def refused(self):
        """Returns each refused package's purl, without its version, and the reason."""
        denials = [each for each in self.records() if each["verdict"] == "deny"]
        return {(each["purl"].split("@")[0], each["reason"]) for each in denials}


@contextlib.contextmanager
def running_gateway(world, **config):
    """A gateway on a host that has Yarn, with one advisory for npm."""
    with Gateway(world, PROGRAMS) as gateway:
        source = gateway.directory / "osv"
        records = advisories(FLAW, advisory("MAL-1", "npm", "other", "1.0.0"))
        write_files(source, {"npm/all.zip": records})
        base = {"registries": CONFIG, "advisories": {"source": str(source)}}
        gateway.configure(**merged(base, config))
        gateway.environment["PATH"] += f":{clients.NODE}/node_modules/.bin"
        yield gateway.start()


@contextlib.contextmanager
def stocked_registries(world):
    """Both ecosystems have `app`, which needs `lib`, and `extra`. MIRROR has `lib` too."""
    with Registries(world) as registries:
        for publish in (registries.npm, registries.pypi):
            publish("lib", "1.0.0")
            publish("app", "1.0.0", "lib")
            publish("extra", "1.0.0")
        registries.npm("@lab/flawed", "1.1.0")
        registries.npm("@lab/flawed", "1.2.0")
        registries.npm("lib", "1.0.0", host=MIRROR)
        mirrored = f"{MIRROR}/simple/lib/lib-1.0.0-py3-none-any.whl"
        no_sidecar = {"url": f"https://{mirrored}", "core-metadata": False}
        wheel = registries.pypi("lib", "1.0.0", index=f"{MIRROR}/simple", **no_sidecar)
        registries.files[mirrored] = registries.files[wheel]
        yield registries


def assert_all_are_denied(gateway, ecosystem, files, commands):
    """Each command gets `lib` under no rule, and is refused and recorded under a rule."""
    flags = ("--allow", "osv.test", "--inspect", "all")  # as a launched sandbox is by default
    for command in commands:
        free = Guest(gateway, ecosystem, files, *flags, deny=f"{ecosystem}:other")
        output = free.succeeds(command)
        assert f"pkg:{ecosystem}/lib@1.0.0" in free.delivered(), (command, output)
        guest = Guest(gateway, ecosystem, files, *flags, deny=f"{ecosystem}:lib")
        output = guest.fails(command)
        assert guest.refused() == {(f"pkg:{ecosystem}/lib", "package_denied")}, (command, output)
        assert f"pkg:{ecosystem}/lib@1.0.0" not in guest.delivered(), command
