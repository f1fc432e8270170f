"""Hugging Face models and data sets, with the requests that huggingface_hub makes."""

import hashlib
import json
import os

import pytest

from lab.gateway import Gateway
from lab.model_hub import ModelHub, blob_id
from lab.paths import PROGRAMS

HUB = "huggingface.co"
WEIGHTS = os.urandom(3_000_000)


@pytest.fixture(scope="module")
def hub(world, tmp_path_factory):
    with ModelHub(world, tmp_path_factory.mktemp("hub")) as created:
        yield created


@pytest.fixture(scope="module")
def gateway(world):
    with Gateway(world, PROGRAMS) as created:
        yield created.with_test_clock().start()


def attach(gateway, **rules):
    return gateway.attach_with_packages("huggingface", **rules)


def attach_to_open_web(gateway, **rules):
    policy = {
        "network": {"egress": {"allow": ["*.test", HUB]}, "inspect": "all"},
        "packages": rules,
    }
    return gateway.attach("--policy", gateway.write("open.json", json.dumps(policy)))


def test_head_is_answered_from_the_description_and_get_is_recorded(gateway, hub):
    commit = hub.publish("acme/head", {"config.json": b"{}", "a b/é#.bin": WEIGHTS})
    box, file = attach(gateway), f"{HUB}/acme/head/resolve/main/a%20b/%C3%A9%23.bin"
    headers = box.fetch(file, "HEAD")[0].headers
    digest = hashlib.sha256(WEIGHTS).hexdigest()
    assert (headers["X-Repo-Commit"], headers["ETag"]) == (commit, f'"{digest}"')
    assert (int(headers["Content-Length"]), hub.starts) == (len(WEIGHTS), [])
    assert box.fetch(file)[1] == WEIGHTS
    assert box.fetch(file, Range="bytes=2000000-")[1] == WEIGHTS[2_000_000:]
    response, body = box.fetch(f"{HUB}/acme/head/resolve/{commit}/config.json")
    assert (response.headers["ETag"], body) == (f'"{blob_id(b"{}")}"', b"{}")
    assert [
        c["purl"] for c in json.loads(gateway.cli_ok("packages", box.name, "--sbom"))["components"]
    ] == [
        f"pkg:huggingface/acme/head@{commit}#a%20b/%C3%A9%23.bin",
        f"pkg:huggingface/acme/head@{commit}#config.json",
    ]


def test_a_broken_download_is_resumed_and_a_new_commit_reuses_the_file(gateway, hub):
    hub.publish("acme/cut", {"model.bin": WEIGHTS})
    hub.publish("acme/cut", {"model.bin": WEIGHTS, "README.md": b"new"}, "next")
    hub.starts, hub.cuts = [], [1_500_000]
    for branch in ("main", "next"):
        assert attach(gateway).fetch(f"{HUB}/acme/cut/resolve/{branch}/model.bin")[1] == WEIGHTS
    assert hub.starts == [0, 1_500_000]


def test_a_file_that_does_not_match_its_description_is_refused(gateway, hub):
    commit = hub.publish("acme/forged", {"small": b"real", "large": b"r" * 20_000})
    hub.files["acme/forged", commit, "small"] = b"fake"
    hub.large_files[hub.files["acme/forged", commit, "large"]].write_bytes(b"f" * 20_000)
    box = attach(gateway)
    for file in ("small", "large"):
        assert box.outcome(f"{HUB}/acme/forged/resolve/main/{file}") == "hash_mismatch"


def test_a_denied_model_is_refused_by_every_name_and_on_a_mirror(gateway, hub):
    hub.publish("acme/bad", {"f": b"x"})
    hub.moved["legacy"] = "acme/bad"
    box = attach_to_open_web(gateway, registries=["huggingface"], deny=["huggingface:acme/bad"])
    locations = [
        f"{HUB}/acme/bad/resolve/main/f",
        f"{HUB}/ACME/Bad/resolve/main/f",
        f"{HUB}/legacy/resolve/main/f",
        f"{HUB}/api/models/acme/bad",
        "ok.test/acme/bad/resolve/main/f",
        "ok.test/api/mirror/acme/bad/resolve/v1/f",
        f"ok.test/api/resolve-cache/models/acme/bad/{'0' * 40}/f",
    ]
    assert [box.outcome(location) for location in locations] == ["package_denied"] * len(locations)
    records = gateway.records("--sandbox", box.name, "--package", "huggingface:acme/bad")
    assert [record["verdict"] for record in records] == ["deny"] * len(locations)
    for path in (
        "acme/bad/raw/main/f",
        "acme/bad.git/info/refs",
        "api/models/acme/bad/xet-read-token/main",
    ):
        assert box.outcome(f"{HUB}/{path}") == "not_in_registry"
    assert box.fetch(f"{HUB}/docs/hub/index")[1] == b"an ordinary page"
    box = attach_to_open_web(gateway, min_age="3d")
    assert box.outcome("ok.test/api/conflicts/7/resolve/main/src/a.c") == "served"


def test_a_policy_that_does_not_name_the_hub_treats_it_as_an_ordinary_site(gateway, hub):
    box = attach_to_open_web(gateway, deny=["pypi:bad"])
    assert box.fetch(f"{HUB}/api/whoami-v2")[1] == b"an ordinary page"
    assert box.fetch(f"{HUB}/acme/any.git/info/refs")[1] == b"an ordinary page"


def test_a_rule_on_a_tag_also_holds_for_its_commit(gateway, hub):
    hub.publish("datasets/acme/set", {"f": b"2"})
    tagged = hub.publish("datasets/acme/set", {"f": b"1"}, "v1")
    box = attach(gateway, deny=["huggingface:datasets/acme/set@v1"])
    outcomes = [
        box.outcome(f"{HUB}/datasets/acme/set/resolve/{r}/f") for r in ("main", "v1", tagged)
    ]
    assert outcomes == ["served", "package_denied", "package_denied"]


def test_a_lockfile_pins_a_commit_and_warms_the_cache_for_offline_use(gateway, hub):
    pinned = hub.publish("acme/locked", {"a/f": b"1", "model.bin": WEIGHTS})
    hub.publish("acme/locked", {"a/f": b"2"})
    lockfile = gateway.write("models.lock", f"acme/locked@{pinned}  # the first\n")
    gateway.cli_ok("cache", "warm", lockfile)
    box = attach(gateway, lockfiles=[str(lockfile)], offline=True)
    assert box.fetch(f"{HUB}/acme/locked/resolve/{pinned}/model.bin")[1] == WEIGHTS
    assert box.outcome(f"{HUB}/acme/locked/resolve/main/a/f") == "offline"
    box = attach(gateway, lockfiles=[str(lockfile)])
    assert box.outcome(f"{HUB}/acme/locked/resolve/main/a/f") == "not_in_lockfile"


@pytest.mark.parametrize(
    ("name", "licence", "rules", "outcome"),
    [
        ("free", "apache-2.0", {"licenses": {"allow": ["Apache-2.0"]}}, "served"),
        ("copyleft", "agpl-3.0", {"licenses": {"deny": ["AGPL-3.0-only"]}}, "license_not_allowed"),
        ("silent", "", {"licenses": {"allow": ["MIT"], "unknown": "deny"}}, "license_unknown"),
        ("large", "mit", {"max_file_size": "1MiB"}, "file_too_large"),
        ("unlisted", "mit", {"only": ["huggingface:other/*"]}, "package_not_listed"),
    ],
)
def test_each_rule_already_refuses_the_head_request(gateway, hub, name, licence, rules, outcome):
    hub.publish(f"acme/{name}", {"model.bin": WEIGHTS}, licence=licence)
    location = f"{HUB}/acme/{name}/resolve/main/model.bin"
    assert attach(gateway, **rules).outcome(location, "HEAD") == outcome


def test_min_age_counts_from_the_first_sight_of_a_commit(gateway, hub):
    hub.publish("acme/aged", {"f": b"1"})
    box, location = attach(gateway, min_age="3d"), f"{HUB}/acme/aged/resolve/main/f"
    assert box.outcome(location) == "too_young"
    gateway.advance(3 * 86400)
    assert box.outcome(location) == "served"
