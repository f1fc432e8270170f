"""The Python SDK, where the launcher's tests, which all use it, do not reach."""

import io
import re
import signal
import subprocess
import sys

import pytest
from openapi import OPERATIONS

import postern
from lab.paths import ROOT

SOURCE = "".join(path.read_text() for path in (ROOT / "sdk" / "postern").glob("*.py"))


def test_the_sdk_has_every_route_and_an_exception_for_every_code():
    assert {re.sub("{.*?}", "{}", route) for _, route in OPERATIONS if "/v1/" in route} == set(
        re.findall(r'"(/v1/[^"]+)"', SOURCE)
    )
    codes = re.findall(r'\] = \{"(\w+)"', (ROOT / "control/api/server/problem.c").read_text())
    assert len(codes) > 10
    for code in codes:
        assert type(postern.ApiError.of({"code": code})) is getattr(
            postern, code.title().replace("_", "")
        )
    assert postern.ApiError.of({"code": "newer"}).code == "newer"


def test_the_manuals_example_runs_with_nothing_but_the_standard_library(make_launcher):
    gateway = make_launcher()
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sdk.md").read_text(), re.DOTALL)[
        :1
    ]
    variables = gateway.environment | {"PYTHONPATH": str(ROOT / "sdk")}
    command = [sys.executable, "-S", "-c", example.replace("example.com", "ok.test")]
    shown = subprocess.check_output(command, env=variables, text=True)
    assert shown.startswith("42\nhello from ok.test") and gateway.cli_ok("ls", "--json") == "[]\n"


def test_a_terminal_over_tls_with_a_tenants_token(world, make_gateway):
    tls = {"api": {"cert": str(world.certificate), "key": str(world.key)}}
    gateway = make_gateway(listen={"api": "127.0.0.1:7073"}, tls=tls).start()
    operator = postern.Client(gateway.state / "api.sock")
    token = operator.create_token(tenant="acme", name="t")["token"]
    client = postern.Client(
        "https://127.0.0.1:7073", token, ca_file=str(world.authority.certificate)
    )
    with pytest.raises(postern.Unreachable, match="mismatch"):
        client.status()
    client._transport.tls.check_hostname = False
    with client.create(isolation="process") as box:
        assert box.run("wc -c", stdin=bytes(3 << 20)).text == f"{3 << 20}\n"
        box.write("large", bytes(3 << 20))
        assert len(box.read("large")) == 3 << 20
        # Not the shell's own sleep: dash loses a SIGINT that comes while it starts a program.
        script = "read word; exec perl -e 'print `stty size`; sleep 100'"
        with box.open(script, terminal=(20, 60)) as session:
            session.resize(30, 90)
            session.write(b"hi\r")
            heard, pieces = b"", iter(session)
            while b"30 90" not in heard:
                heard += next(pieces).data
            session.signal(signal.SIGINT)
            assert session.wait().signal == signal.SIGINT
    with pytest.raises(postern.Forbidden):
        client.tokens()
    operator.revoke_token("t")
    with pytest.raises(postern.Unauthorized):
        client.status()


def test_a_failed_attach_removes_only_a_sandbox_that_it_made(gateway):
    client = postern.Client(gateway.state / "api.sock")
    options = {"name": "twice", "netns": str(gateway.new_namespace().path)}
    good, bad = ({"K": (value, ["a.test"])} for value in ("value", "a" * 9000))
    with pytest.raises(postern.BadRequest):
        client.attach(**options, secrets=bad)
    assert "twice" not in [box.name for box in client.sandboxes()]
    first = client.attach(**options, secrets=good)
    with pytest.raises(postern.BadRequest):
        client.attach(**options, secrets=bad)
    assert client.get("twice").id == first.id


def test_the_sdk_calls_for_policies_tokens_the_cache_and_the_log_work(
    make_cache, registries, tmp_path
):
    gateway = make_cache()
    client = postern.Client(gateway.state / "api.sock")
    box = client.attach(
        netns=str(gateway.new_namespace().path),
        policy="github",
        secrets={"K": ("value", ["a.test"])},
    )
    box.allow("b.test"), box.deny("c.test"), box.unset_secret("K")
    assert [rule["rule"] for rule in box.policy()["deny"]][0].startswith("c.test")
    assert [secret["available"] for secret in box.secrets()] == [False]
    assert box.quarantine()["quarantined"] and not box.set_policy({})["quarantined"]
    assert box.packages()["packages"] == [] and box.packages(sbom=True)["bomFormat"] == "CycloneDX"
    assert next(client.records(follow=True, type=["sandbox"]))["sandbox"] == box.id
    assert client.policies() and client.policy("github") and "BEGIN" in client.ca()["certificate"]
    assert (
        client.create_volume("v", "64MiB")
        == client.create_volume("v", "64MiB")
        == client.volumes()[0]
    )
    with pytest.raises(postern.WrongState, match="attached"):
        box.run("true")

    registries.pypi("lib", "1.0.0")
    (lockfile := tmp_path / "requirements.txt").write_text("lib==1.0.0\n")
    assert client.warm_cache(lockfile)[-1]["done"]["failed"] == 0
    client.export_cache(archive := io.BytesIO())
    client.prune_cache(everything=True)
    client.import_cache(archive.getvalue())
    assert client.list_cache("lib")[0]["purl"].startswith("pkg:pypi/lib@1.0.0")
    assert client.verify_cache()[-1]["done"]["spoilt"] == 0
    gateway.stop()
    with pytest.raises(postern.Unreachable):
        client.status()


def test_output_is_complete_or_else_its_end_is_given_and_check_raises(make_gateway):
    client = postern.Client(make_gateway(vm={"keep_output": "64KiB"}).start().state / "api.sock")
    expected = subprocess.check_output(["seq", "12000000"])
    with client.create(isolation="process") as box:
        assert box.run("seq 12000000").check().stdout == expected
        started = box.exec("echo; until [ -e go ]; do sleep .1; done; seq 12000000")
        stream = started.stream()
        outputs = [next(stream)]
        box.write("go", "")
        started.refresh(wait=60)
        outputs += stream
        assert any(output.skipped for output in outputs)
        for result in postern.Result.of(started.facts, outputs), started.wait():
            assert result.truncated and result.stdout and expected.endswith(result.stdout)
            with pytest.raises(postern.CommandFailed, match="output is missing"):
                result.check()
