"""Which pods are governed and how, their names, and the cluster's DNS and Services."""

import json

import pytest

from lab.cluster import eventually
from lab.world import ADDRESSES

SERVER = "echo web > index.html; httpd -p 0.0.0.0:80; exec httpd -f -p 0.0.0.0:8080"
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
RULES = {
    "services": ["web:80,8080", "kubernetes.default.svc", "ok.test"],
    "shared": ["shared.test"],
    "bad": ["bad.test"],
}
NAMESPACES = {
    "team-a": {"policy": "services", "choices": ["shared"]},
    "team-*": {"policy": "bad", "tenant": "others"},
}


@pytest.fixture(scope="module", autouse=True)
def installed(chart):
    policies = {name: {"network": {"egress": {"allow": rules}}} for name, rules in RULES.items()}
    chart.upgrade(config={"kubernetes": {"namespaces": NAMESPACES}}, policies=policies)


@pytest.fixture(scope="module")
def outsider(cluster, installed):
    """A pod that is not governed."""
    return cluster.add_pod("bystanders", "agent").wait_until_ready()


@pytest.fixture(scope="module")
def services(cluster, outsider):
    """The Services `web` and `db` in team-a, and `web` in team-b. Each one answers."""
    for namespace in ("team-a", "team-b"):
        cluster.add_pod(namespace, "server", SERVER, labels={"app": "server"})
    for namespace, name in [("team-a", "web"), ("team-a", "db"), ("team-b", "web")]:
        ports = [{"name": f"p{port}", "port": port} for port in (80, 8080)]
        service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}}
        service["spec"] = {"selector": {"app": "server"}, "ports": ports}
        cluster.create(namespace, service).check_returncode()
        eventually(lambda url=f"http://{name}.{namespace}/": fetch(outsider, url), "the Service")


def fetch(pod, url):
    return pod.run(f"curl -sf -m 20 {url}").stdout.strip()


def sandboxes(chart):
    return {each["name"]: each for each in json.loads(chart.postern("ls", "--json"))}


def final_denials(chart, pod):
    """Deletes the pod, which also records the denials that dnsd still holds back."""
    name = f"{pod.namespace}/{pod.name}"
    pod.delete()
    eventually(lambda: name not in sandboxes(chart), "the sandbox's removal")
    return {r["host"] for r in chart.records("--sandbox", name, "--denied") if "host" in r}


def test_coredns_and_other_namespaces_are_left_alone(cluster, chart, outsider):
    cluster.kubectl("rollout", "restart", "-n", "kube-system", "deployment/coredns")
    cluster.wait_for_rollout("kube-system", "deployment/coredns")
    eventually(
        lambda: len(cluster.get("-n", "kube-system", "pods")["items"]) == 1, "the old CoreDNS to go"
    )
    lookup = "nslookup kubernetes.default.svc.cluster.local"
    eventually(lambda: "10.96.0.1\n" in outsider.run(lookup).stdout, "the new CoreDNS")
    assert "hello" in fetch(outsider, f"http://{ADDRESSES['bad.test']}/")
    assert [name for name in sandboxes(chart) if not name.startswith("team-")] == []


def test_pods_on_one_node_have_their_own_policies_and_tenants(cluster, chart):
    expected = [
        (cluster.add_pod("team-a", "plain", labels={"app": "coder"}), "team-a", "ok.test"),
        (
            cluster.add_pod("team-a", "chooser", annotations={"postern/policy": "shared"}),
            "team-a",
            "shared.test",
        ),
        (cluster.add_pod("team-b", "plain"), "others", "bad.test"),
    ]
    for pod, tenant, host in expected:
        pod.wait_until_ready()
        hosts = ["ok.test", "shared.test", "bad.test"]
        assert [each for each in hosts if fetch(pod, f"https://{each}/")] == [host]
        name = f"{pod.namespace}/{pod.name}"
        (request,) = chart.records("--sandbox", name, "--type", "http")
        assert (request["sandbox_name"], request["tenant"], request["host"]) == (name, tenant, host)
    assert {r["sandbox_name"] for r in chart.records("--label", "pod/app=coder")} == {
        "team-a/plain"
    }


def test_an_allowed_service_works_by_its_short_names_with_no_denial(cluster, chart, services):
    pod = cluster.add_pod("team-a", "client").wait_until_ready()
    for host in ("web", "web:8080", "web.team-a", "web.team-a.svc", "web.team-a.svc.cluster.local"):
        assert fetch(pod, f"http://{host}/") == "web", host
    credentials = f'--cacert {ACCOUNT}/ca.crt -H "Authorization: Bearer $(cat {ACCOUNT}/token)"'
    for host in ("kubernetes.default.svc", "$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT"):
        assert "APIVersions" in fetch(pod, f"{credentials} https://{host}/api"), host
    assert "hello" in fetch(pod, "https://ok.test/")
    assert final_denials(chart, pod) == set()


def test_a_service_that_is_not_allowed_is_refused(cluster, chart, services):
    pod = cluster.add_pod("team-a", "prober").wait_until_ready()
    for host in ("db", "web.team-b"):
        assert "Could not resolve" in pod.run(f"curl -sS http://{host}/").stderr
    address = cluster.get("-n", "team-a", "service", "db")["spec"]["clusterIP"]
    assert "not_allowed" in pod.run(f"curl -sS http://{address}/").stdout
    assert final_denials(chart, pod) == {
        "db.team-a.svc.cluster.local",
        "web.team-b.svc.cluster.local",
    }


def test_a_name_that_two_pods_share_needs_its_namespace(cluster, chart):
    first, second = (cluster.add_pod(namespace, "agent") for namespace in ("team-a", "team-b"))
    for pod in (first, second):
        pod.wait_until_ready()
    refused = chart.cli("quarantine", "agent")
    assert refused.returncode != 0
    assert "team-a/agent" in refused.stderr and "team-b/agent" in refused.stderr
    assert "hello" in fetch(second, "http://bad.test/")

    chart.postern("quarantine", "team-b/agent")
    assert fetch(second, "http://bad.test/") == ""
    assert "hello" in fetch(first, "http://ok.test/")


def test_a_pod_that_the_gateway_refuses_never_starts_and_its_events_say_why(cluster, chart):
    """Admission has passed this pod, which is changed while a scheduling gate holds it."""
    gates = [{"name": "lab.test/held"}]
    pod = cluster.add_pod("team-a", "changed", schedulingGates=gates)
    patch = {
        "metadata": {"annotations": {"postern/policy": "bad"}},
        "spec": {"schedulingGates": []},
    }
    cluster.kubectl(
        "patch", "-n", "team-a", "pod", pod.name, "--type=merge", "-p", json.dumps(patch)
    )
    eventually(lambda: "this namespace offers only: services shared" in pod.events(), "the event")
    assert pod.get()["status"]["phase"] == "Pending"
    assert "team-a/changed" not in sandboxes(chart)
