"""The Firecracker back end: against its API's own schema, and for real where it can run."""

import json
import os
import re
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml
from openapi import expanded

import postern
from lab.paths import ROOT, SHARED_DATA

SCHEMA = SHARED_DATA / "firecracker-api.yaml"
CONFIG = {"vm": {"vmm": "firecracker", "accel": "auto"}}


def exercise_lifecycle(sdk):
    with sdk.create() as box, sdk.create(volumes={"v": "/v"}) as cold:
        assert (box.facts["vmm"], box.facts["start"], cold.facts["start"]) == (
            "firecracker",
            "snapshot",
            "cold",
        )
        assert box.run("echo 1 >f").ok and cold.run("touch /v/f").ok
        assert box.pause() and box.resume() and box.run("true").ok
        assert box.snapshot("s") and box.run("true").ok
        return sdk.create(snapshot="s", allow=["ok.test"])


@pytest.mark.skipif(not SCHEMA.exists(), reason="the shared data is not there")
def test_every_request_fits_firecrackers_schema(make_launcher, tmp_path):
    for name in ("jailer", "firecracker"):
        shutil.copy(Path(__file__).parents[1] / "mock_jailer.py", tmp_path / name)
    gateway = make_launcher(path=tmp_path, **CONFIG)
    sdk = postern.Client(gateway.state / "api.sock")
    with exercise_lifecycle(sdk) as clone:
        assert clone.run("true").ok
    assert " sb" not in gateway.yard.run("ip", "-o", "link").stdout

    document, used = yaml.safe_load(SCHEMA.read_text()), set()
    for method, path, body in map(json.loads, (tmp_path / "requests").read_text().splitlines()):
        (route,) = (r for r in document["paths"] if re.fullmatch(re.sub("{.*?}", "[^/]+", r), path))
        parameters = document["paths"][route][method.lower()]["parameters"]
        (schema,) = (each["schema"] for each in parameters if each["in"] == "body")
        jsonschema.Draft4Validator(expanded(schema, document)).validate(body)
        assert all(
            path.endswith(f"/{body[each['name']]}") for each in parameters if each["in"] == "path"
        )
        used.add(route.split("/{")[0])
    sent = re.findall(
        r'"(/(?!proc)[a-z][a-z/-]+?)(?:/%s|/yard)?"',
        (ROOT / "microvm/keeper/backends/firecracker.c").read_text(),
    )
    assert used == set(sent)
    with pytest.raises(postern.BadRequest, match="Firecracker takes at most 32 cpus"):
        sdk.create(cpus=33)


@pytest.mark.skipif(
    not (shutil.which("firecracker") and shutil.which("jailer") and os.path.exists("/dev/kvm")),
    reason="firecracker, its jailer or KVM is not there",
)
def test_a_real_firecracker_boots_pauses_and_clones(make_launcher):
    with exercise_lifecycle(postern.Client(make_launcher(**CONFIG).state / "api.sock")) as clone:
        assert clone.run("cat f; curl -s https://ok.test/ https://bad.test/").text.startswith(
            "1\nhello"
        )
