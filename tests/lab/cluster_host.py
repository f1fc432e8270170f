"""Keeps kubelet, containerd and dockerd from changing the machine that the lab runs on."""

import contextlib
import functools
import secrets
import subprocess
from collections.abc import Iterator
from pathlib import Path

from lab.netns import wait_for
from lab.paths import SCRATCH
from lab.podman import isolate_host_paths
from lab.seal import require_sealed

CGROUPS = Path("/sys/fs/cgroup")
MACHINE_WIDE = ["/proc/sys/vm", "/proc/sys/kernel", "/proc/sys/fs", "/sys/module"]
# kubelet refuses to start unless it reads these values, or can write them.
KUBELET_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def mount(*arguments: object) -> None:
    subprocess.run(["mount", *map(str, arguments)], check=True)


@functools.cache
def protect_host() -> None:
    """Makes the kernel's machine-wide settings read-only, and the daemons' fixed paths private."""
    require_sealed()
    for path in MACHINE_WIDE:
        mount("--bind", "-o", "ro", path, path)
    for name, value in KUBELET_SETTINGS.items():
        stand_in = SCRATCH / name.replace("/", ".")
        stand_in.write_text(f"{value}\n")
        mount("--bind", stand_in, f"/proc/sys/{name}")
    isolate_host_paths()
    for path in ("/opt", "/var/log"):
        mount("-t", "tmpfs", "-o", "mode=755", "lab", path)
    # As under systemd. The lab's mounts are private, so these share nothing with the machine's.
    for path in ("/run", "/var/lib"):
        mount("--make-rshared", path)


def _remove_cgroup(top: Path) -> bool:
    with contextlib.suppress(OSError):
        for processes in sorted(top.rglob("cgroup.procs"), key=lambda path: -len(path.parts)):
            processes.parent.rmdir()
    return not top.exists()


@contextlib.contextmanager
def own_cgroup() -> Iterator[str]:
    """Gives the path of a new cgroup in each hierarchy. It must have no process at the end."""
    name = f"postern-lab-{secrets.token_hex(4)}"
    roots = [CGROUPS] if (CGROUPS / "cgroup.procs").exists() else sorted(CGROUPS.iterdir())
    roots = [root for root in roots if not root.is_symlink() and (root / "cgroup.procs").exists()]
    try:
        for root in roots:
            (root / name).mkdir()
            for setting in ("cpuset.cpus", "cpuset.mems"):
                if (root / setting).exists():
                    (root / name / setting).write_text((root / setting).read_text())
        yield f"/{name}"
    finally:
        for root in roots:
            wait_for(functools.partial(_remove_cgroup, root / name), f"{root / name} to empty", 60)
