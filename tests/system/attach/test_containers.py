"""The CNI plugin and the OCI hook, both under a real Podman and called directly."""

import json
import subprocess

import pytest

from lab import wiring
from lab.netns import wait_for
from lab.podman import Podman
from lab.world import ADDRESSES

FETCH = f"wget -qO- http://ok.test/; wget -qO- http://bad.test/; wget -qO- http://{ADDRESSES['bad.test']}/"
BRIDGE = {
    "type": "bridge",
    "bridge": "pods",
    "isGateway": True,
    "ipam": {"type": "host-local", "subnet": "10.100.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]},
}


@pytest.fixture(scope="module")
def podman(world, gateway):
    created = Podman(gateway.directory / "podman", gateway.programs, gateway.environment)
    plugin = {"type": "postern-cni", "state_dir": str(gateway.state), "allow": ["ok.test"]}
    wiring.enable_routing(world)
    if created.has_cni:
        later = {"bridge": "later", "ipam": BRIDGE["ipam"] | {"subnet": "10.100.1.0/24"}}
        created.add_network("open", BRIDGE)
        created.add_network("first", plugin)
        created.add_network("later", BRIDGE | later, plugin)
    else:
        created.cli(
            "network", "create", "--disable-dns", "--subnet=10.100.0.0/24", "open"
        ).check_returncode()
    created.add_hook(
        gateway.command("hook", "--state-dir", gateway.state, "--allow", "ok.test"), "postern"
    )
    return created


def require_cni(podman):
    if not podman.has_cni:
        pytest.skip("Podman 5 runs no CNI plugin")


def sandboxes(gateway):
    return gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"]


def last_attachment(gateway):
    return [r for r in gateway.records("--type", "sandbox") if r["event"] == "attach"][-1]


def test_without_postern_a_container_reaches_everything(podman):
    done = podman.run(FETCH, "--rm", "--network=open")
    assert done.stdout.count("hello") == 3, done.stderr


@pytest.mark.parametrize(
    ("flags", "enforcement"),
    [
        (["--network=first"], "yard"),
        (["--network=later"], "in_place"),
        (["--network=open", "--annotation=postern=1"], "in_place"),
        (["--network=none", "--annotation=postern=1"], "in_place"),
    ],
    ids=["first", "later", "hook", "hook-with-no-network"],
)
def test_a_container_reaches_only_what_is_allowed(world, gateway, podman, flags, enforcement):
    if "--annotation=postern=1" not in flags:
        require_cni(podman)
    before = world.contacts()[ADDRESSES["bad.test"], 80]
    done = podman.run(FETCH, "--rm", *flags)
    assert done.stdout == f"hello from ok.test at {ADDRESSES['ok.test']}\n", done.stderr
    assert "bad address" in done.stderr and "403" in done.stderr
    assert world.contacts()[ADDRESSES["bad.test"], 80] == before
    assert last_attachment(gateway)["enforcement"] == enforcement
    wait_for(lambda: sandboxes(gateway) == [], "the sandbox's removal")


def test_a_running_containers_policy_can_be_changed_by_container_name(gateway, podman):
    require_cni(podman)
    assert podman.run("sleep 100", "-d", "--name=web", "--network=later").returncode == 0
    try:
        assert podman.cli("exec", "web", "wget", "-qO-", "http://bad.test/").returncode != 0
        gateway.cli_ok("allow", "web", "bad.test")
        assert "hello" in podman.cli("exec", "web", "wget", "-qO-", "http://bad.test/").stdout
    finally:
        podman.cli("rm", "-ft0", "web")
    assert sandboxes(gateway) == []


def test_cni_args_choose_a_named_policy(podman):
    require_cni(podman)
    done = podman.run(FETCH, "--rm", "--network=first", CNI_ARGS="POSTERN_POLICY=public-web")
    assert done.stdout.count("hello") == 3, done.stderr
    done = podman.run(FETCH, "--rm", "--network=first", CNI_ARGS="POSTERN_POLICY=/dev/null")
    assert done.stdout == "" and "not a path" in done.stderr


def test_the_hook_refuses_a_container_that_could_get_round_the_interposer(gateway, podman):
    for capability in ("NET_ADMIN", "SYS_ADMIN"):
        flags = ["--rm", "--network=open", f"--cap-add={capability}"]
        assert podman.run("echo started", *flags).stdout == "started\n"
        done = podman.run("echo started", *flags, "--annotation=postern=1")
        assert done.returncode != 0 and done.stdout == ""
        assert sandboxes(gateway) == []


def test_with_the_gateway_down_no_container_starts(gateway, podman):
    gateway.stop()
    try:
        for flags in (
            ["--network=first"],
            ["--network=later"],
            ["--network=open", "--annotation=postern=1"],
        ):
            done = podman.run("echo started", "--rm", *flags)
            assert done.returncode != 0 and done.stdout == ""
        assert call_cni(gateway, "STATUS")["code"] == 50
        assert call_cni(gateway, "ADD", gateway.new_namespace())["code"] == 11
        assert call_cni(gateway, "DEL") is None
    finally:
        gateway.start()


def call_cni(gateway, command, namespace=None, container="c1", arguments="", **config):
    variables = {
        "CNI_COMMAND": command,
        "CNI_CONTAINERID": container,
        "CNI_IFNAME": "net1",
        "CNI_ARGS": arguments,
    }
    variables["CNI_NETNS"] = str(namespace.path) if namespace else ""
    done = subprocess.run(
        [gateway.programs / "postern-cni"],
        input=json.dumps({"cniVersion": "1.1.0", "name": "lab", "type": "postern-cni"} | config),
        env=gateway.environment | variables,
        capture_output=True,
        text=True,
    )
    result = json.loads(done.stdout or "null")
    assert (done.returncode != 0) == ("code" in (result or {})), done.stderr
    return result


@pytest.mark.parametrize("version", ["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"])
def test_the_cni_result_describes_the_interface(gateway, version):
    assert version in call_cni(gateway, "VERSION")["supportedVersions"]
    namespace = gateway.new_namespace()
    result = call_cni(gateway, "ADD", namespace, cniVersion=version)
    (link,) = json.loads(namespace.run("ip", "-j", "address", "show", "net1").stdout)
    assert result["cniVersion"] == version
    assert result["interfaces"] == [
        {"name": "net1", "mac": link["address"], "sandbox": str(namespace.path)}
    ]
    (address,) = result["ips"]
    assert address["address"] == "{local}/{prefixlen}".format(**link["addr_info"][0])
    assert address.get("version") == ("4" if version < "1" else None)
    assert [call_cni(gateway, "DEL", cniVersion=version) for _ in range(2)] == [None, None]
    assert "net1" not in namespace.run("ip", "link").stdout


def test_cni_check_gc_and_status_track_attachments(gateway):
    kept, stale, foreign = (gateway.new_namespace() for _ in range(3))
    call_cni(gateway, "ADD", kept, "kept", "K8S_POD_NAME=twin;K8S_POD_NAMESPACE=a")
    call_cni(gateway, "ADD", stale, "stale", "K8S_POD_NAME=twin;K8S_POD_NAMESPACE=b")
    call_cni(gateway, "ADD", foreign, "foreign", name="another")
    assert [box["name"] for box in sandboxes(gateway)] == ["twin", "twin-stale", "cni-foreign"]
    assert (
        call_cni(gateway, "STATUS") is None and call_cni(gateway, "CHECK", stale, "stale") is None
    )
    assert (
        call_cni(
            gateway,
            "GC",
            **{"cni.dev/valid-attachments": [{"containerID": "kept", "ifname": "net1"}]},
        )
        is None
    )
    assert [box["name"] for box in sandboxes(gateway)] == ["twin", "cni-foreign"]
    assert call_cni(gateway, "CHECK", stale, "stale")["code"] == 3
    gateway.cli_ok("detach", "twin", "cni-foreign")


@pytest.mark.parametrize(
    ("command", "config", "code", "words"),
    [
        ("ADD", {"cniVersion": "0.2.0"}, 1, "from 0.3.0"),
        ("GC", {"cniVersion": "1.0.0"}, 1, "from 1.1.0"),
        ("GC", {}, 7, "valid-attachments"),
        ("FLY", {}, 4, "CNI_COMMAND"),
        ("ADD", {"container": ""}, 4, "CNI_CONTAINERID"),
        ("ADD", {"denny": ["a.test"]}, 7, "did you mean 'deny'"),
        ("ADD", {"policy": "githib"}, 7, "did you mean 'github'"),
        ("ADD", {"policy": "p.yaml"}, 7, "absolute path"),
        ("ADD", {"allow": "*.com"}, 7, "wildcard over com"),
        ("ADD", {"deny": 7}, 7, "array of strings"),
    ],
)
def test_a_bad_cni_call_returns_its_error_code_and_cause(gateway, command, config, code, words):
    result = call_cni(gateway, command, gateway.new_namespace(), **config)
    assert result["code"] == code and words in result["msg"]
    assert sandboxes(gateway) == []


def test_a_pods_quarantine_outlasts_a_reboot_until_it_is_lifted(make_gateway):
    def start_pod(container, namespace="agents"):
        pod = f"K8S_POD_NAMESPACE={namespace};K8S_POD_NAME=web"
        call_cni(gateway, "ADD", gateway.new_namespace(), container, pod, allow=["ok.test"])
        return sandboxes(gateway)[-1]

    gateway = make_gateway().start()
    gateway.cli_ok("quarantine", start_pod("c1")["id"])
    gateway.stop()
    gateway.namespaces[-1].delete()
    gateway.start()
    call_cni(gateway, "DEL", container="c1")
    assert not start_pod("other", namespace="others")["quarantined"]
    assert start_pod("c2")["quarantined"]
    assert (
        gateway.namespaces[-1]
        .run("curl", "-fm5", ADDRESSES["ok.test"], "-HHost:ok.test")
        .returncode
    )

    call_cni(gateway, "DEL", container="c2")
    gateway.cli_ok("policy", "set", start_pod("c3")["id"], "offline")
    call_cni(gateway, "DEL", container="c3")
    assert not start_pod("c4")["quarantined"]


def test_a_containers_quarantine_outlasts_its_restart(gateway, podman):
    flags = ["-d", "--name=suspect", "--network=open", "--annotation=postern=1"]
    assert podman.run("sleep 100", *flags).returncode == 0
    try:
        (first,) = sandboxes(gateway)
        gateway.cli_ok("quarantine", first["name"])
        assert podman.cli("restart", "--time=0", "suspect").returncode == 0
        (second,) = sandboxes(gateway)
        assert second["id"] != first["id"] and second["quarantined"]
    finally:
        podman.cli("rm", "--force", "--time=0", "suspect")


def test_an_operators_detach_ends_a_quarantine(make_gateway):
    gateway = make_gateway().start()
    gateway.attach("--name=job")
    gateway.cli_ok("quarantine", "job")
    gateway.namespaces[-1].delete()
    wait_for(lambda: sandboxes(gateway) == [], "the link to be found lost")
    again = gateway.attach("--name=job")
    assert again.info["quarantined"] and "starts in quarantine" in again.info["warnings"][0]
    gateway.cli_ok("detach", "job")
    assert not gateway.attach("--name=job").info["quarantined"]


def test_a_quarantine_lasts_while_any_sandbox_of_the_pod_has_it(make_gateway):
    gateway = make_gateway().start()
    pod = ["--label=k8s/namespace=shop", "--label=k8s/pod=web"]
    gateway.attach("--name=first", *pod)
    gateway.cli_ok("quarantine", "first")
    assert gateway.attach("--name=second", *pod).info["quarantined"]
    gateway.cli_ok("detach", "second")
    gateway.api("DELETE", "/v1/sandboxes/first?keep_quarantine=true")
    assert gateway.attach("--name=third", *pod).info["quarantined"]
    gateway.cli_ok("detach", "third")
    assert not gateway.attach("--name=fourth", *pod).info["quarantined"]


def test_a_launcher_can_fix_the_placeholders_and_have_tls_inspected(make_gateway):
    def attach(**members):
        request = {"netns": str(gateway.new_namespace().path), "in_place": True}
        request["policy"] = {"secret": ["KEY@ok.test"]}
        return gateway.api("POST", "/v1/sandboxes", request | members)[1]

    gateway = make_gateway().start()
    first, second = (attach(seed="5e" * 16, trusts_ca=True) for _ in range(2))
    other = attach()
    assert first["env"]["KEY"] == second["env"]["KEY"] != other["env"]["KEY"]
    assert "32 hexadecimal digits" in str(attach(seed="5e"))

    gateway.cli_ok("policy", "set", first["name"], "public-web")
    gateway.stop()
    gateway.start()
    assert [box["inspect"] for box in sandboxes(gateway)] == ["all", "all", "rules"]
