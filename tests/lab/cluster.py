"""A Kubernetes cluster of one node, which is the lab's host: etcd, the control plane, containerd,
kube-proxy and CoreDNS. Feature gates are the defaults. The world sees each pod's own address.
"""

import contextlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from lab.authority import openssl
from lab.cluster_host import mount, own_cgroup, protect_host
from lab.cluster_images import WORKLOAD, coredns_archive, workload_archive
from lab.cluster_programs import CONTAINERS, KUBERNETES
from lab.netns import wait_for
from lab.paths import SCRATCH
from lab.world import HOST, OUTSIDE, RESOLVER, World

NODE = "node"
POD_RANGE, SERVICE_RANGE = "10.244.0.0/24", "10.96.0.0/24"
CLUSTER_DNS = "10.96.0.10"
CNI_CONFIGS, CNI_PLUGINS = Path("/etc/cni/net.d"), Path("/opt/cni/bin")
NETWORK_FILE = CNI_CONFIGS / "10-lab.conflist"
NETWORK: dict[str, Any] = {
    "cniVersion": "1.0.0",
    "name": "lab",
    "plugins": [
        {
            "type": "ptp",
            "ipam": {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]},
        }
    ],
}
TOKEN = "lab-administrator"
PATIENCE = 240  # seconds, for anything that the cluster does in its own time
T = TypeVar("T")


def eventually(condition: Callable[[], T], description: str) -> T:
    """Like wait_for(), for a condition that takes a run of kubectl to check."""

    def check_slowly() -> T:
        if not (result := condition()):
            time.sleep(0.5)
        return result

    return wait_for(check_slowly, description, PATIENCE)


def pod_manifest(
    name: str, script: str = "", container: dict[str, Any] | None = None, **more: Any
) -> dict[str, Any]:
    """A pod that runs `script`, or sleeps. `more` has `labels`, `annotations` and its spec."""
    metadata = {key: more.pop(key) for key in ("labels", "annotations") if key in more}
    main = {"name": "main", "image": WORKLOAD} | ({"args": ["sh", "-c", script]} if script else {})
    spec = {"containers": [main | (container or {})], "terminationGracePeriodSeconds": 1} | more
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name} | metadata, "spec": spec}


def is_ready(resource: dict[str, Any]) -> bool:
    conditions = resource["status"].get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


class Pod:
    def __init__(self, cluster: "Cluster", namespace: str, name: str) -> None:
        self.cluster, self.namespace, self.name = cluster, namespace, name

    def get(self) -> Any:
        return self.cluster.get("-n", self.namespace, "pod", self.name)

    @property
    def address(self) -> str:
        return str(self.get()["status"]["podIP"])

    def events(self) -> str:
        selector = f"--field-selector=involvedObject.name={self.name}"
        events = self.cluster.get("-n", self.namespace, "events", selector)["items"]
        return "\n".join(event["message"] for event in events)

    def wait_until_ready(self) -> "Pod":
        try:
            eventually(lambda: is_ready(self.get()), f"the pod {self.name}")
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.events()}") from None
        return self

    def run(self, script: str) -> "subprocess.CompletedProcess[str]":
        return self.cluster.run(
            "kubectl", "exec", "-n", self.namespace, self.name, "--", "sh", "-c", script
        )

    def delete(self) -> None:
        self.cluster.kubectl("delete", "-n", self.namespace, "pod", self.name)


class Cluster:
    def __init__(self, world: World) -> None:
        protect_host()
        self.world = world
        self.directory = SCRATCH / "cluster"  # also has each daemon's NAME.log
        self.directory.mkdir()
        self.kubeconfig = self.directory / "kubeconfig"
        self.socket = self.directory / "containerd.sock"
        self.certificate, self.key = self.directory / "cluster.pem", self.directory / "cluster.key"
        path = f"{KUBERNETES}:{CONTAINERS}/bin:{CONTAINERS}/sbin:{os.environ['PATH']}"
        self.environment = os.environ | {"KUBECONFIG": str(self.kubeconfig), "PATH": path}
        self.environment["SSL_CERT_FILE"] = str(world.authority.certificate)  # for pulling images
        self.cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Cluster":
        with contextlib.ExitStack() as self.cleanup:
            cgroup = self.cleanup.enter_context(own_cgroup())
            self._wire()
            self._write_credentials()
            self._start_control_plane()
            self._start_containerd()
            self._start_node(cgroup)
            self.kubectl("apply", "-f", Path(__file__).with_name("cluster_dns.yaml"))
            self.wait_for_rollout("kube-system", "deployment/coredns")
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def run(self, *command: Any, **options: Any) -> "subprocess.CompletedProcess[str]":
        """Runs a command that can use kubectl and helm."""
        defaults = {"env": self.environment, "input": "", "timeout": 2 * PATIENCE}
        return OUTSIDE.run(*command, **defaults | options)

    def run_ok(self, *command: Any, **options: Any) -> str:
        done = self.run(*command, **options)
        if done.returncode != 0:
            raise RuntimeError(f"{command} gave {done.returncode}: {done.stdout}{done.stderr}")
        return done.stdout

    def kubectl(self, *arguments: Any, **options: Any) -> str:
        return self.run_ok("kubectl", *arguments, **options)

    def get(self, *arguments: Any) -> Any:
        return json.loads(self.kubectl("get", "-o", "json", *arguments))

    def create(self, namespace: str, manifest: Any) -> "subprocess.CompletedProcess[str]":
        """Creates the namespace too, if it is missing. The caller checks the outcome."""
        self.add_namespace(namespace)
        return self.run("kubectl", "create", "-n", namespace, "-f-", input=json.dumps(manifest))

    def add_namespace(self, name: str) -> None:
        def has_account() -> bool:
            return self.run("kubectl", "get", "-n", name, "serviceaccount/default").returncode == 0

        if not has_account():
            self.run("kubectl", "create", "namespace", name)
            eventually(has_account, f"the namespace {name}")

    def add_pod(self, namespace: str, name: str, script: str = "", **more: Any) -> Pod:
        """Creates a pod from pod_manifest(), and does not wait for it."""
        done = self.create(namespace, pod_manifest(name, script, **more))
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return Pod(self, namespace, name)

    def wait_for_rollout(self, namespace: str, resource: str) -> None:
        self.kubectl("rollout", "status", "-n", namespace, resource, f"--timeout={PATIENCE}s")

    def pid_of(self, pod: Pod) -> int:
        """Returns the lab's pid for the main process of the pod's first container."""
        container = pod.get()["status"]["containerStatuses"][0]["containerID"].split("/")[-1]
        tasks = [line.split() for line in self._ctr("tasks", "list").splitlines()]
        return next(int(task[1]) for task in tasks if task[0] == container)

    def load_image(self, archive: Path) -> None:
        self._ctr("images", "import", archive)

    def _ctr(self, *arguments: Any) -> str:
        return self.run_ok("ctr", "--address", self.socket, "--namespace=k8s.io", *arguments)

    def _start(self, program: str, *flags: str) -> None:
        with (self.directory / f"{program}.log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = OUTSIDE.start(
                program, *flags, env=self.environment, start_new_session=True, **streams
            )
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)

    def _write(self, name: str, content: Any) -> Path:
        (self.directory / name).write_text(json.dumps(content))
        return self.directory / name

    def _wire(self) -> None:
        OUTSIDE.ip(f"route replace default via {RESOLVER}")
        self.world.ip(f"route replace {POD_RANGE} via {HOST}")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        shutil.copytree("/usr/lib/cni", CNI_PLUGINS, ignore=shutil.ignore_patterns("postern*"))
        CNI_CONFIGS.mkdir(parents=True, exist_ok=True)
        mount("-t", "tmpfs", "-o", "mode=755", "lab", CNI_CONFIGS)
        NETWORK_FILE.write_text(json.dumps(NETWORK))
        # These hide anything that the machine has there.
        for name in ("postern", "kubelet", "cni"):
            Path("/var/lib", name).mkdir(exist_ok=True)
            mount("-t", "tmpfs", "-o", "mode=755", "lab", Path("/var/lib", name))

    def _write_credentials(self) -> None:
        names = f"subjectAltName=IP:{HOST},IP:10.96.0.1,DNS:kubernetes.default.svc"
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=lab cluster"]
        openssl(*request, "-addext", names, "-keyout", self.key, "-out", self.certificate)
        (self.directory / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
        server = {"server": f"https://{HOST}:6443", "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": TOKEN}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
            "current-context": "lab",
        }
        self._write(self.kubeconfig.name, config).chmod(0o600)

    def _start_control_plane(self) -> None:
        self._start("etcd", f"--data-dir={self.directory}/etcd")
        self._start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={HOST}",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--token-auth-file={self.directory}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--kubelet-preferred-address-types=InternalIP",
            "--allow-privileged",
            "--watch-cache=false",  # this etcd is too old for it
        )
        eventually(lambda: self.run("kubectl", "get", "--raw=/readyz").stdout == "ok", "the API")
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        self._start("kube-scheduler", *common)
        self._start(
            "kube-controller-manager",
            *common,
            f"--root-ca-file={self.certificate}",
            f"--service-account-private-key-file={self.key}",
            f"--flex-volume-plugin-dir={self.directory}/volume-plugins",
        )

    def _start_containerd(self) -> None:
        config = self.directory / "containerd.toml"
        config.write_text(f"""
            version = 2
            root = "{self.directory}/containerd"
            state = "{self.directory}/containerd-state"
            grpc.address = "{self.socket}"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{WORKLOAD}"
            restrict_oom_score_adj = true
            disable_apparmor = true
            disable_hugetlb_controller = true
            cni = {{bin_dir = "{CNI_PLUGINS}", conf_dir = "{CNI_CONFIGS}"}}
        """)
        self._start("containerd", f"--config={config}")
        wait_for(self.socket.exists, "containerd", PATIENCE)
        self.cleanup.callback(self._kill_containers)
        self.load_image(workload_archive())
        self.load_image(coredns_archive())

    def _kill_containers(self) -> None:
        for task in self._ctr("tasks", "list", "--quiet").split():
            with contextlib.suppress(RuntimeError):  # it has exited meanwhile
                self._ctr("tasks", "delete", "--force", task)

    def _start_node(self, cgroup: str) -> None:
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{self.socket}",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDNS": [CLUSTER_DNS],
            "clusterDomain": "cluster.local",
            "cgroupDriver": "cgroupfs",
            "cgroupRoot": cgroup,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "evictionHard": {"memory.available": "1Mi", "nodefs.available": "1Mi"},
            "imageGCHighThresholdPercent": 100,
            "syncFrequency": "5s",  # how soon a changed ConfigMap or Secret reaches a pod
            "volumePluginDir": str(self.directory / "volume-plugins"),
        }
        common = [f"--kubeconfig={self.kubeconfig}", f"--hostname-override={NODE}"]
        config = self._write("kubelet.json", settings)
        self._start("kubelet", *common, f"--config={config}", f"--node-ip={HOST}")
        self._start(
            "kube-proxy",
            *common,
            "--proxy-mode=iptables",
            "--oom-score-adj=0",
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        )
