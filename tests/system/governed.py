"""A gateway in front of a Publisher, and sandboxes in which stock clients run."""

import contextlib
import json
import os
import tempfile
from pathlib import Path

import pytest

from lab import clients
from lab.gateway import Gateway
from lab.paths import PROGRAMS, SCRATCH
from lab.publisher import MIRROR, PUBLISHER_CONFIG, Publisher


def need_client(name, directory=None):
    """Returns the program's path, or skips the test."""
    path = directory / name if directory else clients.find(name)
    if not path or not path.exists():
        pytest.skip(f"{name} is not installed")
    return path


class Guest:
    """A sandbox with package rules, which may also reach a mirror of the registries."""

    def __init__(self, gateway, registries, **rules):
        policy = {
            "packages": {"registries": registries} | rules,
            "network": {"egress": {"allow": [{"host": MIRROR, "inspect": True}]}},
        }
        self.gateway = gateway
        self.box = gateway.attach("--policy", gateway.write("guest.json", json.dumps(policy)))
        self.fetch, self.outcome = self.box.fetch, self.box.outcome

    def run(self, command, files=None, **variables):
        """Runs a command in a new project, with a new home directory, so that nothing is cached."""
        top = Path(tempfile.mkdtemp(dir=SCRATCH))
        self.project, home = top / "project", top / "home"
        self.project.mkdir()
        home.mkdir()
        for name, text in (files or {}).items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text)
        usual = {name: os.environ[name] for name in ("PATH", "RUSTUP_HOME")} | {"HOME": str(home)}
        variables = usual | self.box.info["env"] | variables
        return self.box.run(
            "sh", "-c", f"exec 2>&1; {command}", env=variables, cwd=self.project, timeout=600
        )

    def succeeds(self, command, files=None, **variables):
        done = self.run(command, files, **variables)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def records(self):
        return self.gateway.records("--sandbox", self.box.name, "--type", "package")

    def delivered(self):
        return {each["purl"].split("?")[0] for each in self.records() if "digest" in each}

    def refusals(self):
        """Returns (purl, reason) for each refusal, without the purl's qualifiers."""
        denied = (each for each in self.records() if each["verdict"] == "deny")
        return [(each["purl"].split("?")[0], each["reason"]) for each in denied]

    def assert_refused(self, purl, reason, command, files=None, **variables):
        """The command must fail, and add a record that refuses a package with that prefix."""
        before = len(self.refusals())
        done = self.run(command, files, **variables)
        added = self.refusals()[before:]
        assert done.returncode != 0, done.stdout
        assert any(each.startswith(purl) and why == reason for each, why in added), (
            added,
            done.stdout,
        )


@contextlib.contextmanager
def governed_registries(world, **more_registries):
    """Yields a Publisher whose `gateway` is running. Its indexes are revalidated on each use."""
    config = {"registries": PUBLISHER_CONFIG | more_registries, "cache": {"index_lifetime": "0s"}}
    with Publisher(world) as publisher, Gateway(world, PROGRAMS, **config) as gateway:
        publisher.gateway = gateway.start()
        yield publisher
        assert gateway.records("--reason", "worker_restarted") == []
