"""Podman with a store, networks and hooks of its own, and containers that hold only BusyBox."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from lab.paths import SCRATCH
from lab.seal import require_sealed
from lab.world import RESOLVER


def isolate_host_paths() -> None:
    """Overlays the fixed paths where Podman and the CNI plugins write, to protect the
    host's files.
    """
    layers = SCRATCH / "var"
    if layers.exists():
        return
    for name in ("upper", "work"):
        (layers / name).mkdir(parents=True)
    options = f"lowerdir=/var/lib,upperdir={layers}/upper,workdir={layers}/work"
    subprocess.run(["mount", "-t", "overlay", "-o", options, "lab", "/var/lib"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "lab", "/dev/shm"], check=True)
    # crun refuses a host that mounts both cgroup versions. The containers here get no cgroup.
    subprocess.run(["umount", "--lazy", "/sys/fs/cgroup/unified"], capture_output=True)


class Podman:
    def __init__(self, directory: Path, programs: Path, environment: dict[str, str]) -> None:
        require_sealed()
        isolate_host_paths()
        self.directory = directory
        version = subprocess.check_output(["podman", "--version"], text=True).split()[-1]
        self.has_cni = int(version.partition(".")[0]) < 5
        for name in ("networks", "hooks", "rootfs/bin", "rootfs/etc"):
            (directory / name).mkdir(parents=True)
        shutil.copy("/bin/busybox", directory / "rootfs/bin")
        for name in ("sh", "sleep", "wget", "httpd", "nslookup"):
            (directory / "rootfs/bin" / name).symlink_to("busybox")
        (directory / "containers.conf").write_text(f"""
            [containers]
            cgroups = "disabled"
            default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
            dns_servers = ["{RESOLVER}"]
            [engine]
            runtime = "crun"
            cgroup_manager = "cgroupfs"
            events_logger = "none"
            hooks_dir = ["{directory}/hooks"]
            tmp_dir = "{directory}/tmp"
            [network]
            network_backend = "{"cni" if self.has_cni else "netavark"}"
            network_config_dir = "{directory}/networks"
            cni_plugin_dirs = ["{programs}", "/usr/lib/cni"]
        """)
        self.environment = environment | {"CONTAINERS_CONF": str(directory / "containers.conf")}

    def add_network(self, name: str, *plugins: dict[str, Any]) -> None:
        network = {"cniVersion": "1.0.0", "name": name, "plugins": plugins}
        (self.directory / "networks" / f"{name}.conflist").write_text(json.dumps(network))

    def add_hook(self, command: list[str], annotation: str) -> None:
        hook = {
            "version": "1.0.0",
            "hook": {"path": command[0], "args": command, "env": ["ASAN_OPTIONS=detect_leaks=0"]},
            "when": {"annotations": {f"^{annotation}$": ".*"}},
            "stages": ["createRuntime", "poststop"],
        }
        (self.directory / "hooks" / "postern.json").write_text(json.dumps(hook))

    def cli(self, *arguments: Any, **variables: str) -> "subprocess.CompletedProcess[str]":
        store = ["--root", self.directory / "store", "--runroot", self.directory / "run"]
        return subprocess.run(
            ["podman", *map(str, [*store, "--storage-driver=vfs", *arguments])],
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def run(self, script: str, *flags: Any, **variables: str) -> "subprocess.CompletedProcess[str]":
        rootfs = ["--rootfs", self.directory / "rootfs"]
        return self.cli("run", *flags, *rootfs, "/bin/sh", "-c", script, **variables)
