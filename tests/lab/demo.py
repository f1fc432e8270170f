"""./dev demo [-- COMMAND...]: `postern run` on a real microVM, against the lab's servers."""

import shlex
import subprocess
import sys
import time

from lab.debian import ImageCache, Mirror
from lab.gateway import Gateway
from lab.paths import BUILD
from lab.world import SITES, World

POLICY = ["--allow", "ok.test", "--packages", "apt"]

FIRST_VM = f"""
step() {{ printf '\\n# %s\\n$ %s\\n' "$1" "$2"; sh -c "$2" 2>&1; }}
must_fail() {{ if step "$@"; then echo 'that should have failed'; exit 1; fi; }}
set -e
must_fail 'The guest has no proxy variables.' 'env | grep -i _proxy='
step 'An allowed site works.' 'curl -sS https://ok.test/'
must_fail 'A denied name fails.' 'curl -sS https://bad.test/'
must_fail 'So does its address.' 'curl -sS https://{SITES["bad.test"]}/'
must_fail "So does the denied name, sent as SNI to the allowed site's address." \\
    'curl -sS --resolve bad.test:443:{SITES["ok.test"]} https://bad.test/'
step 'A real Debian package comes through the cache.' 'sudo apt-get install -qq hello && hello'
"""
AGENT = "echo 'Hello from the guest' >>README; git commit -qam 'Greet from a microVM'"


def heading(text: str) -> None:
    print(f"\n== {text}\n", flush=True)


def show(gateway: Gateway, *arguments: str, shown_as: str = "") -> int:
    print(f"$ postern {shown_as or shlex.join(arguments)}", flush=True)
    return subprocess.run(gateway.command(*arguments), env=gateway.environment).returncode


def lend_repository(gateway: Gateway) -> bool:
    (project := gateway.directory / "project").mkdir()
    (project / "README").write_text("A project\n")
    git = ["git", "--no-pager", "-C", str(project)]
    for words in (
        ["init", "-q", "-b", "main"],
        ["config", "user.name", "Demo"],
        ["config", "user.email", "demo@example.test"],
        ["add", "README"],
        ["commit", "-qm", "Start the project"],
    ):
        subprocess.run([*git, *words], check=True)
    run = ["run", "--name", "third", "--workspace", str(project), "--", "sh", "-c", AGENT]
    if show(gateway, *run) != 0:
        return False
    log = subprocess.check_output([*git, "log", "--oneline", "--decorate"], text=True)
    print(f"$ git log --oneline\n{log}", end="", flush=True)
    return "Greet from a microVM" in log


def tour(gateway: Gateway, mirror: Mirror) -> bool:
    heading("A microVM that may reach ok.test and install with apt")
    first = ["run", "--name", "first", *POLICY, "--"]
    if show(gateway, *first, "sh", "-c", FIRST_VM, shown_as=f"{shlex.join(first)} sh ...") != 0:
        return False

    heading("A second microVM, with the mirror stopped")
    mirror.stop()
    install = "sudo apt-get install -qq hello >/dev/null && hello"
    if show(gateway, "run", "--name", "second", *POLICY, "--", "sh", "-c", install) != 0:
        return False

    heading("A third is lent a repository, and its commit comes back")
    if not lend_repository(gateway):
        return False

    heading("The audit trail")
    if show(gateway, "log") != 0 or show(gateway, "log", "verify") != 0:
        return False

    heading("On your own network")
    postern = gateway.programs / "postern"
    print(f"  sudo {postern} run --allow example.com --packages apt -- curl https://example.com\n")
    return True


def main(command: list[str]) -> int:
    world = World()
    mirror = Mirror(world)
    started = time.monotonic()
    with Gateway(world, BUILD / "release", **mirror.config, vm={"accel": "auto"}) as gateway:
        ImageCache(world, "default").install(gateway.start())
        if command:
            run = gateway.command("run", *POLICY, "--", *command)
            return subprocess.run(run, env=gateway.environment).returncode
        if not tour(gateway, mirror):
            print(f"\nThe demo failed. The gateway said:\n{gateway.stderr_text()}", file=sys.stderr)
            return 1
    print(f"The demo took {time.monotonic() - started:.0f} s.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[2:] if sys.argv[1:2] == ["--"] else sys.argv[1:]))
