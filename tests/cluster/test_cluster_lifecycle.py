"""The chart on a node: its CNI config, its readiness, its rolls and its removal."""

import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from lab.cluster import CNI_CONFIGS, CNI_PLUGINS, NETWORK, NETWORK_FILE, Pod, eventually, is_ready
from lab.processes import children_of
from lab.world import HOST, OUTSIDE

OWN_FILE = CNI_CONFIGS / "0-postern.conflist"
ROLLS = 3
# Makes numbered requests, one at a time, until the file `stop` appears. The limit is a safeguard.
TRAFFIC = """
    curl -sSN https://api.test/events > stream 2>&1 &
    for n in $(seq 20000); do
        [ -e stop ] && break
        curl -sSf -o /dev/null https://api.test/numbered/$n 2>> failures; echo $n > count; sleep 0.1
    done
    wait $!; echo $? > ended; sleep 86400
"""


def values(**config):
    policy = {"network": {"egress": {"allow": ["ok.test", "api.test"]}}}
    config["kubernetes"] = {"namespaces": {"jobs": {"policy": "job"}}}
    return {"config": config, "policies": {"job": policy}}


@pytest.fixture(autouse=True)
def installed(chart):
    chart.upgrade(**values())


def is_governed(pod):
    allowed, denied = (pod.run(f"curl -sf http://{host}/") for host in ("ok.test", "bad.test"))
    return allowed.returncode == 0 and denied.returncode != 0


def is_labelled_ready(chart):
    return chart.gateway_pods()[-1]["metadata"]["labels"].get("postern/ready") == "true"


def find_supervisor(cluster, chart):
    """Returns the pid of the gateway in the node's only pod."""
    (pod,) = chart.gateway_pods()
    first = cluster.pid_of(Pod(cluster, "postern", pod["metadata"]["name"]))
    (pid,) = (pid for pid in children_of(first) if b"supervisor" in command_of(pid))
    return pid


def command_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_bytes()


def test_the_installed_plugin_needs_no_library_of_the_nodes(tmp_path):
    (tmp_path / "plugin").write_bytes((CNI_PLUGINS / "postern-cni").read_bytes())
    (tmp_path / "plugin").chmod(0o755)
    variables = {"CNI_COMMAND": "VERSION", "PATH": os.environ["PATH"]}
    request = json.dumps({"cniVersion": "1.0.0"})
    done = OUTSIDE.run("chroot", tmp_path, "/plugin", env=variables, input=request)
    assert "1.0.0" in json.loads(done.stdout)["supportedVersions"]


def test_the_metrics_service_names_a_port_that_needs_no_token(cluster):
    selector = "--selector=kubernetes.io/service-name=postern-metrics"
    (endpoints,) = cluster.get("-n", "postern", "endpointslices", selector)["items"]
    assert endpoints["endpoints"][0]["addresses"] == [HOST]
    url = f"http://{HOST}:{endpoints['ports'][0]['port']}"
    eventually(lambda: "postern_ready 1" in OUTSIDE.run("curl", f"{url}/metrics").stdout, "metrics")
    assert "404" in OUTSIDE.run("curl", "-i", f"{url}/v1/sandboxes").stdout


def test_pods_stay_governed_while_the_clusters_plugin_rewrites_its_config(cluster):
    assert json.loads(NETWORK_FILE.read_text()) == NETWORK
    try:
        NETWORK_FILE.write_text('{"cniVersion": ')
        assert is_governed(cluster.add_pod("jobs", "during").wait_until_ready())

        NETWORK_FILE.unlink()
        single = NETWORK["plugins"][0] | {"cniVersion": "0.4.0", "name": "lab", "mtu": 1400}
        NETWORK_FILE.with_suffix(".conf").write_text(json.dumps(single))
        eventually(lambda: "1400" in OWN_FILE.read_text(), "the new copy")
        pod = cluster.add_pod("jobs", "after").wait_until_ready()
        assert is_governed(pod) and "mtu 1400" in pod.run("ip link show eth0").stdout

        for path in (OWN_FILE, CNI_PLUGINS / "postern-cni"):
            path.unlink()
            eventually(path.exists, f"{path} to come back")
    finally:
        NETWORK_FILE.write_text(json.dumps(NETWORK))
        NETWORK_FILE.with_suffix(".conf").unlink(missing_ok=True)
    eventually(lambda: "1400" not in OWN_FILE.read_text(), "the first copy")


def test_a_pod_that_the_runtime_starts_without_the_plugin_never_runs(cluster, chart, world):
    # A required affinity of its own lets the pod onto a node that is not ready.
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}, "namespaceSelector": {}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    earlier = CNI_CONFIGS / "0-other.conflist"
    earlier.write_text(json.dumps(NETWORK))
    try:
        eventually(lambda: not is_labelled_ready(chart), "the gateway to notice")
        assert "0-other.conflist sorts before" in chart.logs()
        before = world.contacts()
        pod = cluster.add_pod("jobs", "unseen", "curl http://bad.test/", affinity=affinity)
        eventually(lambda: "may not start" in json.dumps(pod.get()["status"]), "the refusal")
        assert pod.get()["status"]["phase"] == "Pending" and not world.reached_since(before)
        pod.delete()
    finally:
        earlier.unlink()


def test_only_governed_pods_wait_for_a_node_whose_gateway_is_down(cluster, chart):
    running = cluster.add_pod("jobs", "running").wait_until_ready()
    # The gateway cannot start again while its own lock is out of reach.
    lock = Path("/var/lib/postern/gateway.lock")
    lock.rename(lock.with_suffix(".away"))
    lock.mkdir()
    try:
        os.kill(find_supervisor(cluster, chart), signal.SIGKILL)
        eventually(lambda: not is_ready(chart.gateway_pods()[0]), "the probe to fail")
        assert not is_labelled_ready(chart)
        assert running.run("curl -sf -m 5 http://ok.test/").returncode != 0

        waiting = cluster.add_pod("jobs", "waiting")
        eventually(lambda: "pod affinity" in waiting.events(), "the scheduler's refusal")
        cluster.add_pod("default", "ordinary").wait_until_ready()
        assert "nodeName" not in waiting.get()["spec"]
    finally:
        lock.rmdir()
        lock.with_suffix(".away").rename(lock)
    assert is_governed(waiting.wait_until_ready()) and is_governed(running)


def test_a_running_pod_outlasts_the_deletion_of_the_gateways_pod(cluster, chart):
    pod = cluster.add_pod("jobs", "survivor").wait_until_ready()
    name = chart.gateway_pods()[0]["metadata"]["name"]
    cluster.kubectl("delete", "-n", "postern", "pod", name)
    assert OWN_FILE.exists()
    eventually(lambda: chart.gateway_pods() and is_labelled_ready(chart), "the next pod")
    assert is_governed(pod)


def test_rolls_under_traffic_fail_no_request_and_keep_a_stream(cluster, chart, origin):
    pod = cluster.add_pod("jobs", "busy", TRAFFIC).wait_until_ready()

    def read(name):
        return pod.run(f"cat {name}").stdout

    def pass_event(text):
        origin.events.put(f"data: {text}\n\n".encode())
        eventually(lambda: text in read("stream"), "an event of the stream")

    # The DaemonSet's own status counts a node as updated only once its old pods have drained.
    def has_rolled():
        origin.events.put(b": the origin ends a stream that is idle\n\n")
        pods = [
            each for each in chart.gateway_pods() if "deletionTimestamp" not in each["metadata"]
        ]
        return len(pods) == 1 and is_ready(pods[0]) and pods[0]["metadata"]["name"] not in seen

    pass_event("before")
    seen = {chart.gateway_pods()[0]["metadata"]["name"]}
    for roll in range(ROLLS):
        assert chart.helm(**values(limits={"sandboxes": 1000 + roll})).returncode == 0
        eventually(has_rolled, "the roll")
        pass_event(f"after roll {roll}")
        seen |= {each["metadata"]["name"] for each in chart.gateway_pods()}
        assert json.loads(chart.postern("status", "--json"))["sandboxes_max"] == 1000 + roll
    pod.run("touch stop")
    origin.events.put(b"")
    assert eventually(lambda: read("ended"), "the traffic to end") == "0\n"
    assert read("failures") == "" and len(seen) == ROLLS + 1

    eventually(lambda: len(chart.gateway_pods()) == 1, "the old pods to exit")
    sent = Counter(f"/numbered/{n + 1}" for n in range(int(read("count"))))
    paths = Counter(r["path"] for r in chart.records("--sandbox", "jobs/busy", "--type", "http"))
    assert paths == sent + Counter(["/events"])
    assert Counter(request.target for request in origin.seen) == paths
    chart.postern("log", "verify")


def test_a_roll_to_a_bad_config_leaves_the_old_gateway_serving(cluster, chart):
    (old,) = chart.gateway_pods()
    assert chart.helm(**values(wokrers=2)).returncode == 0
    eventually(lambda: "wokrers" in chart.logs(), "the new pod's complaint")
    assert is_governed(cluster.add_pod("jobs", "meanwhile").wait_until_ready())
    ready = [pod["metadata"]["name"] for pod in chart.gateway_pods() if is_ready(pod)]
    assert ready == [old["metadata"]["name"]]


def test_uninstalling_leaves_a_working_cluster_and_opens_no_pod(cluster, chart, world):
    def count_routes_to(address):
        return subprocess.check_output(["ip", "route", "show", address]).count(b"\n")

    left_behind = cluster.add_pod("jobs", "left-behind").wait_until_ready()
    address = left_behind.address
    assert count_routes_to(address) == 1
    chart.uninstall()
    assert list(CNI_CONFIGS.iterdir()) == [NETWORK_FILE]
    assert not list(CNI_PLUGINS.glob("*postern*"))
    assert "/var/lib/postern/" not in Path("/proc/self/mounts").read_text()
    kinds = "mutatingwebhookconfigurations,validatingadmissionpolicies"
    assert not cluster.get(kinds)["items"]

    before = world.contacts()
    assert "exit code" in left_behind.run("curl -m 5 http://203.0.113.10/").stderr
    assert not world.reached_since(before)
    left_behind.delete()
    eventually(lambda: count_routes_to(address) == 0, "the pod's route to go")
    plain = cluster.add_pod("jobs", "plain").wait_until_ready()
    assert "10.96.0.1" in plain.run("nslookup kubernetes.default.svc.cluster.local").stdout
    assert "hello" in plain.run("curl http://bad.test/").stdout
