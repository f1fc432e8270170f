"""Guest and host work at random, and a process is killed at a random point. No saved work
is lost.
"""

import itertools
import os
import random
import re
import signal
import subprocess
import time

import pytest

from lab.processes import children_of

SEED = int(os.environ.get("POSTERN_SEED", "1"))
VICTIMS = ["run", "vm", "gateway"]
CASES = [("process", victim, turn) for victim in VICTIMS for turn in range(6)]
CASES += [("microvm", victim, 0) for victim in VICTIMS]
NAMES = ["edit", "keep", "old/gone", "a", "d/b", "d/e/c", ".envrc"]
TOKEN = re.compile(rb"saved-\w+-\d+")
# Prints everything in the files, the index, the branches and the stash.
SHOW_ALL = """{ find . -name .git -prune -o -type f -exec cat {} +; git diff --cached
    git log -p --all; git stash list -p; }"""


@pytest.fixture(scope="module")
def gateway(make_launcher):
    return make_launcher()


def steps(rng, side):
    """Yields random shell commands. Every line that they write to a file is a unique token."""
    for number in itertools.count():
        name, token = rng.choice(NAMES), f"saved-{side}-{number}"
        write = f"mkdir -p $(dirname {name}); echo {token}"
        weighted = {
            f"{write} >{name}": 4,
            f"{write} >>{name}": 4,
            f"{write} >{name}; git add {name}": 2,
            f"{write} >>{name}; git add -A; git commit -qm {number}": 4,
            f"{write} >>{name}; git add {name}; git commit -qm {number} {name}": 2,
            f"{write} >>{name}; git commit -qa --amend -m {number}": 1,
            f"rm -f {name}": 2,
            f"rm -rf {name.split('/')[0]}; git commit -qam {number}": 1,
            f"git switch -qc {side}-{number}": 1,
            "git switch -q main": 1,
            "git stash -q": 0.5,
            "git reset -q --hard; git clean -qfd": 1,
        }
        yield rng.choices(list(weighted), list(weighted.values()))[0]


def shell(project, script):
    command = ["sh", "-c", script]
    done = subprocess.run(command, cwd=project.root, env=project.environment, capture_output=True)
    return done.stdout


def tokens_in(project):
    return set(TOKEN.findall(shell(project, SHOW_ALL)))


def run_in_guest(run, script):
    """Runs `script` in the guest, and returns the tokens that are on its disk afterwards."""
    listing = f"{SHOW_ALL} | grep -ao 'saved-[a-z]*-[0-9]*' | tr '\\n' ' '"
    print(f"({script}) >/dev/null 2>&1; sync; {listing}; echo", file=run.stdin, flush=True)
    return set(TOKEN.findall(run.stdout.readline().encode()))


def kill(gateway, victim, run, vm):
    if victim == "run":
        run.kill()
    elif victim == "gateway":
        gateway.stop(signal.SIGKILL)
        gateway.start()
    else:
        try:
            signal.pidfd_send_signal(vm, signal.SIGKILL)
        except ProcessLookupError:
            assert run.wait(60) == 0


def tokens_left_in_sandbox(project):
    """Returns the tokens of unpulled work. If plain `rm` succeeds, there was none."""
    if project.cli("rm", "w").returncode == 0:
        return set()
    copy = project.at("../copy")
    copy.cli_ok("cp", "w:/workspace/.", ".", "--accept=.")
    return tokens_in(copy)


@pytest.mark.parametrize(("isolation", "victim", "turn"), CASES)
def test_no_saved_work_is_lost_when_a_process_is_killed_at_random(
    gateway, sdk, project, isolation, victim, turn
):
    rng = random.Random(f"{SEED} {isolation} {victim} {turn}")
    host_steps, guest_steps = steps(rng, "host"), steps(rng, "guest")
    for step in itertools.islice(host_steps, rng.randrange(5)):
        shell(project, step)
    with project.start_run("exec sh", isolation=isolation) as run:
        initial = run_in_guest(run, "true")
        vm = gateway.vmm_of(sdk.get("w").id)
        vm = os.pidfd_open(vm if isolation == "microvm" else children_of(vm)[0])
        guest_tokens = run_in_guest(
            run, "; ".join(itertools.islice(guest_steps, rng.randrange(1, 9)))
        )
        for step in itertools.islice(host_steps, rng.choice([0, 0, 1, 4])):
            shell(project, step)
        host_tokens, before = tokens_in(project), project.state()
        # The kill comes while the guest is busy, or after it has exited and the pull has begun.
        busy = "git commit -q --allow-empty -m last; " * rng.choice([0, 0, 5])
        print(f"{busy}exit 0", file=run.stdin, flush=True)
        time.sleep(rng.uniform(0, 0.4 if isolation == "process" else 2))
        kill(gateway, victim, run, vm)
        os.close(vm)
        run.wait(120)
        output = run.stderr.read()
    if project.work():
        pulled = project.cli("workspace", "pull", "w")
        assert pulled.returncode == 0 or not project.work(), pulled.stderr
        output += pulled.stderr
    found = tokens_in(project) | tokens_left_in_sandbox(project)
    assert guest_tokens - initial <= found, output
    assert project.git("fsck", "--no-dangling") == ""
    for name, commit in before[1].items():
        assert project.git("merge-base", commit, name) == commit, output
    for _ in range(3):
        project.cli("workspace", "undo")
    assert project.state() == before and host_tokens <= tokens_in(project), output
