"""Runs a command in new network, mount and process namespaces.

The network has only loopback. /run, /dev/shm and the home directory are empty. /etc is a private
overlay that hides the host's resolver and registries, so that nothing in the lab can learn their
addresses. When the command exits, every process that it started is killed.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from lab.paths import SCRATCH

MARKER = "POSTERN_LAB"
CLIENT_SETTING = re.compile(r"_?proxy$|^(pip|uv|npm|corepack|conda|mamba)_", re.IGNORECASE)


def require_sealed() -> None:
    if os.environ.get(MARKER) != "sealed" or not SCRATCH.is_dir():
        raise RuntimeError("this rewires networks, so it runs only in the lab; use ./dev")


def isolate_files() -> None:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "lab", "/run"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=1777", "lab", "/dev/shm"], check=True)
    for name in ("upper", "work"):
        (SCRATCH / "etc" / name).mkdir(parents=True)
    layers = f"lowerdir=/etc,upperdir={SCRATCH}/etc/upper,workdir={SCRATCH}/etc/work"
    subprocess.run(["mount", "-t", "overlay", "-o", layers, "lab", "/etc"], check=True)

    for name in ("/usr/etc/npmrc", "/usr/local/etc/npmrc"):
        if Path(name).exists():
            subprocess.run(["mount", "--bind", "/dev/null", name], check=True)
    for name in ("resolv.conf", "apt/sources.list", "npmrc", "pip.conf", "environment"):
        Path("/etc", name).unlink(missing_ok=True)
    for name in ("apt/sources.list.d", "postern", "netns", "conda", "xdg/pip"):
        shutil.rmtree(Path("/etc", name), ignore_errors=True)
    Path("/etc/apt/sources.list.d").mkdir(parents=True)
    Path("/etc/resolv.conf").write_text("nameserver 203.0.113.53\n")
    Path("/etc/nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")


def run_as_init(command: list[str]) -> int:
    """Runs as process 1: starts the command, and reaps orphans until the command exits."""
    isolate_files()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    environment = {k: v for k, v in os.environ.items() if not CLIENT_SETTING.search(k)}
    environment.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
    environment["HOME"] = str(SCRATCH / "home")
    (SCRATCH / "home").mkdir()
    child = os.posix_spawnp(command[0], command, environment | {MARKER: "sealed"})
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command gets the terminal's SIGINT itself
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def main(command: list[str]) -> int:
    if os.getpid() == 1 and command[0] == "--init":
        return run_as_init(command[1:])
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    os.execvp(unshare[0], [*unshare, sys.executable, "-m", "lab.seal", "--init", *command])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
