"""A BusyBox container that a test takes through an OCI runtime's commands, as an engine would."""

import json
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from lab import wiring
from lab.gateway import Gateway
from lab.netns import Namespace, wait_for
from lab.paths import SCRATCH
from lab.podman import isolate_host_paths

CRUN = ["--runtime=crun", "--cgroup-manager=disabled"]


class Container:
    """`flags` go to postern-runtime. The container runs `script`, with the changes in `config`."""

    def __init__(self, gateway: Gateway, script: str, *flags: Any) -> None:
        self.gateway, self.flags = gateway, list(map(str, flags))
        self.id = secrets.token_hex(32)
        self.name = f"oci-{self.id[:12]}"
        self.bundle = Path(tempfile.mkdtemp(dir=gateway.directory))
        self.root, self.pin = self.bundle / "rootfs", Path("/run/netns", self.name)
        for name in ("bin", "etc/ssl/certs"):
            (self.root / name).mkdir(parents=True)
        shutil.copy("/bin/busybox", self.root / "bin")
        (self.root / "bin/sh").symlink_to("busybox")
        self.config: dict[str, Any] = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "process": {
                "args": ["sh", "-c", script],
                "env": ["PATH=/bin"],
                "cwd": "/",
                "user": {"uid": 0, "gid": 0},
                "capabilities": {
                    kind: ["CAP_NET_RAW"] for kind in ("bounding", "effective", "permitted")
                },
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            ],
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "mount", "network")]},
        }

    def call(self, *arguments: Any, **streams: Any) -> "subprocess.CompletedProcess[str]":
        engine = ["--root", f"{SCRATCH}/oci", "--log", f"{self.bundle}/log", "--log-format", "json"]
        return subprocess.run(
            [self.gateway.programs / "postern-runtime", *self.flags, *engine, *arguments, self.id],
            env=self.gateway.environment,
            stdin=subprocess.DEVNULL,
            text=True,
            timeout=300,
            **(streams or {"capture_output": True}),
        )

    def create(self) -> bool:
        isolate_host_paths()
        (self.bundle / "config.json").write_text(json.dumps(self.config))
        (self.bundle / "output").write_text("")
        with (self.bundle / "output").open("a") as output:
            done = self.call("create", "--bundle", self.bundle, stdout=output, stderr=output)
        return done.returncode == 0

    def state(self) -> dict[str, Any]:
        return dict(json.loads(self.call("state").stdout))

    def connect(self) -> Namespace:
        """Pins the namespace and gives it an open link, as Docker 28 does after `create`."""
        wiring.host_ip(f"netns attach {self.name} {self.state()['pid']}")
        self.address = wiring.add_uplink(self.gateway.world, Namespace(self.pin))
        return Namespace(Path(f"/proc/{self.state()['pid']}/ns/net"))

    def start(self) -> None:
        if not self.create():
            raise RuntimeError(self.output())
        self.connect()
        if (done := self.call("start")).returncode != 0:
            raise RuntimeError(done.stderr)

    def run(self) -> str:
        """Runs the script to its end, and returns what it wrote."""
        self.start()
        wait_for(lambda: self.state()["status"] == "stopped", "the container's exit", 300)
        return self.output()

    def exec(self, script: str, *variables: str) -> "subprocess.CompletedProcess[str]":
        process = self.config["process"] | {"args": ["sh", "-c", script]}
        process["env"] = [*process["env"], *variables]
        (self.bundle / "process.json").write_text(json.dumps(process))
        return self.call("exec", "--process", self.bundle / "process.json")

    def output(self) -> str:
        return (self.bundle / "output").read_text()

    def last_error(self) -> str:
        """Returns what containerd would show of a failed command."""
        entries = map(json.loads, (self.bundle / "log").read_text().splitlines())
        return str([entry["msg"] for entry in entries if entry["level"] == "error"][-1])

    def delete(self) -> None:
        self.call("delete", "--force")
        if self.pin.exists():
            wiring.host_ip(f"netns delete {self.name}")
