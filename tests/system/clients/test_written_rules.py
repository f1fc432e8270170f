"""Rules as people write them."""

import json

import pytest

from lab import wire
from lab.servers import ScriptedServer
from lab.world import ADDRESSES


def policy_text(*rules):
    return "network:\n  egress:\n    allow:\n" + "".join(f"      - {rule}\n" for rule in rules)


def test_stars_inside_names_and_ports_mean_what_they_look_like(world, gateway):
    text = policy_text("ec2.*.wild.test", '"*-ml.wild.test"', "10.9.0.0/16:*")
    box = gateway.attach("--policy", gateway.write("stars.yaml", text))
    reached = {"ec2.eu-1.wild.test", "eu-ml.wild.test"}
    others = {"ec2.a.b.wild.test", "s3.eu-1.wild.test", "a.eu-ml.wild.test", "eu-ml2.wild.test"}
    assert {name for name in reached | others if "hello" in box.curl(name).stdout} == reached
    private = ADDRESSES["private.test"]
    with ScriptedServer(world, private, 7123, wire.echo), box.connect(private, 7123) as guest:
        assert wire.is_echoed(guest)


def test_where_two_names_with_stars_overlap_the_denial_wins(gateway):
    flags = ["--allow", "production-*.wild.test", "--deny", "*-admin.wild.test", "offline"]
    assert gateway.cli("policy", "explain", *flags, "production-web.wild.test").returncode == 0
    assert gateway.cli("policy", "explain", *flags, "production-admin.wild.test").returncode != 0


def test_policy_check_reports_every_mistake_of_a_file(gateway):
    text = policy_text("a.test:70000", "ok.test", "10.0.0.1/8", "{host: b.test, prots: 22}")
    path = gateway.write("wrong.yaml", text + "limtis: {}\n")
    done = gateway.cli("policy", "check", path)
    lines = [
        line.partition("wrong.yaml:")[2].partition(":")[0] for line in done.stderr.splitlines()
    ]
    assert done.returncode == 2 and sorted(filter(None, lines)) == ["4", "6", "7", "8"]
    assert len(json.loads(gateway.cli("policy", "check", "--json", path).stdout)["errors"]) == 4


@pytest.mark.parametrize("host", ["*.amazonaws.com", "*.s3.amazonaws.com", "*.*.amazonaws.com"])
def test_a_wildcard_over_a_shared_suffix_gets_a_warning_and_no_secret(gateway, host):
    allowing = gateway.cli("policy", "check", gateway.write("a.yaml", policy_text(f'"{host}"')))
    assert allowing.returncode == 0 and "anyone can get a name under" in allowing.stderr
    secret = json.dumps({"secrets": [{"env": "TOKEN", "hosts": [host]}]})
    refused = gateway.cli("policy", "check", gateway.write("s.json", secret))
    assert refused.returncode == 2 and "would be sent the secret" in refused.stderr
