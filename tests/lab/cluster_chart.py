"""Postern's Helm chart, installed in the lab's cluster with the image that `./dev image` made."""

import json
import subprocess
from typing import Any

from lab.cluster import NODE, PATIENCE, Cluster, eventually, is_ready
from lab.gateway import merged
from lab.paths import BUILD, ROOT
from lab.registries import CONFIG
from lab.world import PUBLIC_RANGES

CHART = ROOT / "packaging" / "helm" / "postern"
ARCHIVE = BUILD / "image" / "postern.tar"
NAMESPACE = "postern"
GATEWAYS = "--selector=app.kubernetes.io/component=gateway"
# What makes a gateway at home in the lab's world. The Secret `lab` has the world's CA.
LAB_VALUES: dict[str, Any] = {
    "config": {
        "network": {"public_ranges": PUBLIC_RANGES},
        "tls": {"extra_roots": "/etc/postern/secrets/lab/ca.pem"},
        "registries": {"npm": CONFIG["npm"]},
    },
    "secrets": ["lab"],
    "admission": {"replicas": 1},
}


class Chart:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        cluster.load_image(ARCHIVE)
        listing = cluster.run_ok("tar", "-xOf", ARCHIVE, "manifest.json")
        self.image = json.loads(listing)[0]["RepoTags"][0]
        cluster.add_namespace(NAMESPACE)
        self.set_secret("lab", {"ca.pem": cluster.world.authority.certificate.read_text()})

    def set_secret(self, name: str, data: dict[str, str]) -> None:
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
        manifest = json.dumps(secret | {"stringData": data})
        self.cluster.kubectl("apply", "-n", NAMESPACE, "-f-", input=manifest)

    def helm(self, *arguments: Any, **values: Any) -> "subprocess.CompletedProcess[str]":
        """Runs `helm upgrade --install` with LAB_VALUES and these, and does not wait."""
        command = ["helm", "upgrade", "--install", "postern", CHART, "-n", NAMESPACE, "--values=-"]
        values = merged(LAB_VALUES | {"image": self.image}, values)
        values["secrets"] = sorted({"lab", *values["secrets"]})
        return self.cluster.run(*command, *arguments, input=json.dumps(values))

    def upgrade(self, **values: Any) -> "Chart":
        """Installs or upgrades, and waits until only the new pods are left. Earlier values are
        forgotten. If only `policies` change, no pod is replaced, and they arrive a little later.
        """
        done = self.helm(**values)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        self.wait_for_rollout()
        eventually(self._has_only_ready_pods, "the replaced pods to exit")
        address = self.cluster.get("-n", NAMESPACE, "service/postern-admission")["spec"][
            "clusterIP"
        ]
        probe = ["curl", "--insecure", "--fail", "--max-time", "5", f"https://{address}/healthz"]
        eventually(lambda: self.cluster.run(*probe).returncode == 0, "kube-proxy's rules")
        return self

    def wait_for_rollout(self) -> None:
        try:
            for resource in ("daemonset/postern", "deployment/postern-admission"):
                self.cluster.wait_for_rollout(NAMESPACE, resource)
        except RuntimeError as error:
            raise RuntimeError(f"{error}\n{self.logs()}") from None

    def _has_only_ready_pods(self) -> bool:
        pods = self.cluster.get("-n", NAMESPACE, "pods")["items"]
        return all(is_ready(pod) and "deletionTimestamp" not in pod["metadata"] for pod in pods)

    def uninstall(self) -> None:
        flags = ["-n", NAMESPACE, "--ignore-not-found", f"--timeout={PATIENCE}s"]
        self.cluster.run_ok("helm", "uninstall", "postern", *flags)
        eventually(lambda: not self.cluster.get("-n", NAMESPACE, "pods")["items"], "no pods")

    def gateway_pods(self) -> list[Any]:
        """Returns the DaemonSet's pods, the newest last."""
        on_node = f"--field-selector=spec.nodeName={NODE}"
        pods = self.cluster.get("-n", NAMESPACE, "pods", GATEWAYS, on_node)["items"]
        return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])

    def cli(self, *arguments: Any) -> "subprocess.CompletedProcess[str]":
        """Runs a `postern` command in the gateway's pod."""
        pod = self.gateway_pods()[-1]["metadata"]["name"]
        return self.cluster.run(
            "kubectl", "exec", "-n", NAMESPACE, pod, "--", "postern", *arguments
        )

    def postern(self, *arguments: Any) -> str:
        """Like cli(), but returns stdout, and raises if the command fails."""
        done = self.cli(*arguments)
        if done.returncode != 0:
            raise RuntimeError(f"{arguments} gave {done.returncode}: {done.stderr}")
        return done.stdout

    def records(self, *flags: Any) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.postern("log", "--json", *flags).splitlines()]

    def logs(self) -> str:
        selector = "--selector=app.kubernetes.io/name=postern"
        flags = ["--all-containers", "--prefix", "--tail=100", "--ignore-errors"]
        return self.cluster.run("kubectl", "logs", "-n", NAMESPACE, selector, *flags).stdout
