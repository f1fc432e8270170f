"""Policy changes to running sandboxes, and the state that survives a restart."""

import concurrent.futures
import json
import os
import signal

import pytest

from lab import wire
from lab.gateway import ATTACH_MODES
from lab.netns import wait_for
from lab.servers import ScriptedServer
from lab.world import ADDRESSES, SPARE

RAW, DB = ADDRESSES["raw.test"], ADDRESSES["db.test"]
BOTH = ["raw.test:7000", "db.test:7000"]


@pytest.fixture(scope="module", autouse=True)
def servers(world):
    with ScriptedServer(world, RAW, 7000, wire.echo), ScriptedServer(world, DB, 7000, wire.echo):
        yield


def streams(box):
    opened = [box.connect(name, 7000) for name in ("raw.test", "db.test")]
    assert all(map(wire.is_echoed, opened))
    return opened


def alive(opened):
    return [wire.is_echoed(connection) for connection in opened]


def reaches(box, name="ok.test"):
    return "hello" in box.curl("-m3", f"https://{name}/").stdout


@pytest.mark.parametrize(
    "change",
    [("deny", "raw.test"), ("deny", RAW), ("policy", "set", "offline", "--allow=db.test:7000")],
)
def test_a_newly_denied_connection_closes_before_the_command_returns(gateway, attach_mode, change):
    box = gateway.attach(
        allow=["raw.test:7000" if RAW in change else ".raw.test:7000", "db.test:7000"],
        attach_mode=attach_mode,
    )
    opened = streams(box)
    words = 2 if change[0] == "policy" else 1
    gateway.cli_ok(*change[:words], box.name, *change[words:])
    (closed,) = gateway.records("--sandbox", box.name, "--type", "close")
    assert (closed["host"], closed["reason"]) == ("raw.test", "policy_changed")
    assert alive(opened) == [False, True]


def test_a_newly_denied_tunnel_of_a_proxy_client_closes_too(make_gateway):
    own = make_gateway(listen={"proxy": "127.0.0.1:3131"}).start()
    client = own.attach_client(*(f"--allow={rule}" for rule in BOTH))
    opened = [client.tunnel(BOTH[0])[0], client.socks(b"db.test", 7000)[0]]
    assert alive(opened) == [True, True]
    own.cli_ok("deny", client.name, BOTH[0])
    assert alive(opened) == [False, True]


def test_allow_and_deny_replace_an_equal_rule_and_warn_of_a_narrower_rule(gateway):
    box = gateway.attach("--deny", "ok.test", allow=["a.wild.test"])
    assert not reaches(box)
    gateway.cli_ok("allow", box.name, "OK.test.", "*.wild.test")
    assert reaches(box) and reaches(box, "b.wild.test")
    output = gateway.cli_ok("deny", box.name, "ok.test", "*.wild.test")
    assert "still wins: allow a.wild.test (--allow)" in output
    assert [reaches(box, name) for name in ("ok.test", "b.wild.test", "a.wild.test")] == [
        False,
        False,
        True,
    ]
    shown = json.loads(gateway.cli_ok("policy", "show", "--json", box.name))
    assert [rule["rule"] for rule in shown["allow"]] == ["a.wild.test"]


def test_a_bad_policy_change_leaves_the_sandbox_unchanged(gateway):
    box = gateway.attach(allow=["ok.test"])
    for words, cause in [
        (("allow", box.name, "bad.test", "*.com"), "wildcard over com"),
        (("deny", box.name, "a b"), "not one host"),
        (("policy", "set", box.name, "none"), "no policy 'none'"),
        (("allow", "nobody", "a.test"), "no sandbox"),
    ]:
        done = gateway.cli(*words)
        assert done.returncode == 2 and cause in done.stderr, done.stderr
    assert reaches(box) and not reaches(box, "bad.test")


def test_concurrent_policy_changes_are_all_kept(gateway):
    box = gateway.attach()
    rules = [f"h{number}.wild.test" for number in range(24)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        replies = pool.map(
            lambda rule: gateway.api("PATCH", f"/v1/sandboxes/{box.id}/policy", {"allow": [rule]}),
            rules,
        )
        assert {status for status, _ in replies} == {200}
    assert {
        rule["rule"] for rule in gateway.api("GET", f"/v1/sandboxes/{box.id}/policy")[1]["allow"]
    } == set(rules)


def test_quarantine_holds_until_a_new_policy(world, gateway, attach_mode):
    box = gateway.attach("--mode", "observe", allow=BOTH, attach_mode=attach_mode)
    opened = streams(box)
    gateway.cli_ok("quarantine", box.name)
    assert alive(opened) == [False, False]
    before = world.contacts()
    assert "quarantine" in gateway.cli_ok("allow", box.name, "ok.test")
    assert "quarantined" in box.curl("-H", "Host: ok.test", f"http://{RAW}/").stdout
    assert not reaches(box) and world.contacts() == before
    assert "quarantined" in gateway.cli_ok("ls")
    gateway.cli_ok("policy", "set", box.name, "public-web")
    assert reaches(box)


def publish(gateway, version, **policies):
    """Swaps the policy directory's contents through a symlink, as Kubernetes does for a
    ConfigMap.
    """
    directory = gateway.directory / "policies"
    (directory / version).mkdir(parents=True)
    for name, text in policies.items():
        (directory / version / f"{name}.yaml").write_text(text)
        if not (directory / f"{name}.yaml").is_symlink():
            (directory / f"{name}.yaml").symlink_to(f"..data/{name}.yaml")
    (directory / "..new").symlink_to(version)
    (directory / "..new").rename(directory / "..data")


def test_a_swapped_policy_directory_applies_to_running_sandboxes_if_valid(make_gateway):
    gateway = make_gateway(policy_dir="policies")
    publish(gateway, "..1", base="\n".join(BOTH), ci="extends: base")
    box = gateway.start().attach("--policy", "ci")
    gateway.cli_ok("allow", box.name, "ok.test")
    opened = streams(box)
    publish(gateway, "..2", base=BOTH[1], ci="extends: base")
    wait_for(lambda: alive(opened) == [False, True], "the new policy")

    publish(gateway, "..3", base="netwrk: {}", ci="extends: base")
    (alert,) = wait_for(lambda: gateway.records("--type", "alert"), "the alert")
    assert alert["reason"] == "bad_policy" and "base.yaml:1:1" in alert["detail"]
    assert alive(opened) == [False, True]
    assert gateway.cli("policy", "set", box.name, "ci").returncode == 2
    gateway.stop()
    gateway.start()
    assert reaches(box) and wire.is_echoed(box.connect("db.test", 7000))


def test_sighup_applies_a_new_ceiling_and_ignores_a_bad_config(make_gateway):
    gateway = make_gateway().start()
    box = gateway.attach(allow=BOTH)
    opened = streams(box)
    gateway.configure(ceiling=str(gateway.write("site.yaml", BOTH[1])))
    gateway.reload()
    assert alive(opened) == [False, True]
    gateway.config.write_text("celing: none")
    gateway.reload()
    assert "did you mean 'ceiling'" in gateway.records("--type", "alert")[0]["detail"]
    assert not box.query_dns("raw.test").answer and alive(opened) == [False, True]
    gateway.configure()
    gateway.reload()
    streams(box)


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGKILL])
def test_every_attachment_survives_a_restart_and_has_no_network_meanwhile(
    world, make_gateway, signum
):
    gateway = make_gateway(listen={"proxy": "127.0.0.1:3132"}, workers=2).start()
    boxes = [gateway.attach(allow=["bad.test"], attach_mode=mode) for mode in ATTACH_MODES]
    held = gateway.attach(allow=["ok.test"], attach_mode="in_place")
    everyone = [*boxes, gateway.attach_client("--allow", "bad.test")]
    gateway.cli_ok("quarantine", held.name)
    for each in everyone:
        gateway.cli_ok("allow", each.name, "ok.test")
        gateway.cli_ok("deny", each.name, "bad.test")
        assert reaches(each)
    listed = gateway.api("GET", "/v1/sandboxes")
    workers = gateway.pids("proxyd") + gateway.pids("dnsd")

    gateway.stop(signum)
    wait_for(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in workers), "the workers' end")
    before = world.contacts()
    for box in [*boxes, held]:
        for url in (f"http://{ADDRESSES['ok.test']}/", f"http://{RAW}:7000/"):
            assert box.curl("-m0.2", url).returncode != 0
        box.run("dig", "+timeout=1", "+tries=1", "+tcp", f"@{SPARE[0]}", "ok.test", timeout=5)
    assert world.contacts() == before

    gateway.start()
    assert gateway.api("GET", "/v1/sandboxes") == listed
    assert [(reaches(each), reaches(each, "bad.test")) for each in everyone] == [(True, False)] * 5
    assert not reaches(held)


def test_a_new_namespace_at_an_old_path_is_not_mistaken_for_the_old_namespace(make_gateway):
    gateway = make_gateway().start()
    box = gateway.attach(allow=["ok.test"], attach_mode="in_place")
    gateway.stop()
    box.delete()
    newcomer = type(box).create(box.path.name)
    gateway.start()
    wait_for(lambda: gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"] == [], "the removal")
    assert newcomer.run("nft", "list", "ruleset").stdout == ""
