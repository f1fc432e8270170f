"""Docker's own daemon and client, with a store, a socket and networks of their own."""

import contextlib
import json
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.cluster_host import protect_host
from lab.cluster_programs import COMPOSE, CONTAINERS, RUNSC
from lab.netns import Namespace, wait_for

PATH = f"{CONTAINERS}/bin:{CONTAINERS}/sbin:{RUNSC.parent}:/usr/bin:/usr/sbin"
CONFIG = Path("/etc/docker/daemon.json")
RUNTIME_STATE = Path("/run/docker-lab")
SOCKET = f"unix://{RUNTIME_STATE}.sock"
# Docker changes no setting and no rule of the namespace that it runs in.
FLAGS = [
    *(f"--host={SOCKET}", f"--exec-root={RUNTIME_STATE}", f"--pidfile={RUNTIME_STATE}.pid"),
    *("--iptables=false", "--ip-forward=false", "--ip-masq=false", "--oom-score-adjust=0"),
    *("--default-ulimit=nofile=1024:1024", "--exec-opt=native.cgroupdriver=cgroupfs"),
    "--log-level=error",
]


class Docker:
    """Runs dockerd in `namespace`. Its runtimes inherit `variables`."""

    def __init__(self, namespace: Namespace, directory: Path, variables: dict[str, str]) -> None:
        protect_host()
        self.namespace, self.directory = namespace, directory
        plugins = directory / "client" / "cli-plugins"
        plugins.mkdir(parents=True)
        (plugins / "docker-compose").symlink_to(COMPOSE)
        self.environment = variables | {
            "PATH": f"{variables.get('PATH', '/bin')}:{PATH}",
            "DOCKER_HOST": SOCKET,
            "DOCKER_CONFIG": str(plugins.parent),
        }

    @contextlib.contextmanager
    def running(self, *flags: str) -> Iterator["Docker"]:
        self.configure({})
        command = [CONTAINERS / "sbin/dockerd", f"--data-root={self.directory}/data"]
        self.daemon = self.namespace.start(
            *command, *FLAGS, *flags, env=self.environment, stdin=subprocess.DEVNULL
        )
        try:
            wait_for(lambda: self.cli("version").returncode == 0, "dockerd", 60)
            yield self
        finally:
            self.daemon.terminate()
            self.daemon.wait(60)

    def configure(self, runtimes: dict[str, Any]) -> None:
        CONFIG.parent.mkdir(exist_ok=True)
        CONFIG.write_text(json.dumps({"runtimes": runtimes}))

    def reload(self) -> None:
        """Has dockerd read its config again, and waits until it knows the runtimes there."""
        wanted = set(json.loads(CONFIG.read_text())["runtimes"])
        self.daemon.send_signal(signal.SIGHUP)
        wait_for(
            lambda: wanted <= set(json.loads(self.cli_ok("info", "--format={{json .Runtimes}}"))),
            "dockerd's reload",
            60,
        )

    def cli(self, *arguments: Any) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            [CONTAINERS / "bin/docker", *map(str, arguments)],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def cli_ok(self, *arguments: Any) -> str:
        done = self.cli(*arguments)
        if done.returncode != 0:
            raise RuntimeError(f"docker {arguments} gave {done.returncode}: {done.stderr}")
        return done.stdout

    def tasks(self) -> list[str]:
        """Returns the containers that containerd has, whether or not Docker knows of them."""
        return [bundle.name for bundle in RUNTIME_STATE.glob("containerd/daemon/*.task/moby/*")]

    def remove_containers(self) -> None:
        if containers := self.cli_ok("ps", "--all", "--quiet").split():
            self.cli_ok("rm", "--force", *containers)
