"""However a sandbox or its `run` ends, the work either comes back or is kept until it is pulled."""

import contextlib
import fcntl
import os
import pty
import shutil
import signal
import subprocess
import termios
import time

import pytest
from projects import COMMIT, FIRST_FILES, WORK, Project, tree, write_files

import postern
from lab.netns import wait_for
from lab.processes import children_of, is_alive

# Not `echo; sleep`: dash loses a SIGINT that arrives while it is starting a program.
PRINT_LINE_AND_SLEEP = r"""exec perl -e '$| = 1; print "\n"; sleep 99'"""
UNTIL_STOPPED = f"{WORK}; {COMMIT}; echo later >>edit; sync; {PRINT_LINE_AND_SLEEP}"


@pytest.fixture(scope="module")
def gateway(make_launcher):
    return make_launcher(tenants={"small": {"limits": {"sandboxes": 2}}}, vm={"keep_stopped": "5s"})


def wait_until_stopped(sdk, name="w"):
    wait_for(lambda: sdk.get(name).facts["state"] == "stopped", "it to stop", 60)


def assert_all_came_back(project):
    assert project.files()["new.txt"] == b"x\n" and project.files()["edit"] == b"1\nlater\n"
    assert (project.log(), project.git("status", "-s")) == (["guest", "first"], " M edit")


def test_output_that_cannot_be_written_loses_no_work(project, isolation):
    with (
        open("/dev/full", "w") as full,
        project.start_run(f"{WORK}; echo hi", isolation=isolation, stdout=full) as run,
    ):
        output = run.communicate(timeout=60)[1]
    assert run.returncode == 125 and "No space left" in output
    assert project.files()["new.txt"] == b"x\n" and project.work() == {}


def test_a_dropped_terminal_loses_no_work(project, isolation):
    terminal, far_end = pty.openpty()
    options = dict.fromkeys(("stdin", "stdout", "stderr"), far_end) | {
        "start_new_session": True,
        "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    }
    with project.start_run(UNTIL_STOPPED, isolation=isolation, **options) as run:
        os.close(far_end)
        assert os.read(terminal, 100) == b"\r\n"
        os.close(terminal)
        run.wait(60)
    assert_all_came_back(project)
    assert project.work() == {}


def test_a_slow_reader_or_a_stopped_run_loses_no_work(project):
    """Runs four cases through one wait, which is longer than a sandbox's timeout for its client."""
    with contextlib.ExitStack() as stack:
        runs = []
        for isolation in ("microvm", "process"):
            for how in ("slow", "stopped"):
                name = f"{how}-{isolation}"
                own = project.at(f"../{name}").init(FIRST_FILES)
                script = f"echo; read go; {WORK}; sleep 1; seq 50000"
                run = stack.enter_context(own.start_run(script, isolation=isolation, name=name))
                run.stdout.readline()
                print(file=run.stdin, flush=True)
                if how == "stopped":
                    time.sleep(0.5)
                    run.send_signal(signal.SIGSTOP)
                runs.append((own, run))
        time.sleep(70)
        for own, run in runs:
            run.send_signal(signal.SIGCONT)
            shown, output = run.communicate(timeout=60)
            assert (run.returncode, len(shown.split())) == (0, 50000), output
            assert own.files()["new.txt"] == b"x\n"
    assert project.work() == {}


@pytest.mark.parametrize(
    ("isolation", "outcome"),
    [
        ("microvm", "killed"),
        ("microvm", "guest_panic"),
        ("microvm", "vmm_crash"),
        ("microvm", "timeout"),
        ("process", "killed"),
        ("process", "vmm_crash"),
        ("process", "timeout"),
    ],
)
def test_a_sandbox_that_ends_mid_command_still_returns_its_work(
    gateway, sdk, project, isolation, outcome
):
    with project.start_run(UNTIL_STOPPED, isolation=isolation) as run:
        run.stdout.readline()
        box = sdk.get("w")
        if outcome == "killed":
            project.cli_ok("kill", "w")
        elif outcome == "guest_panic":
            box.exec("echo c >/proc/sysrq-trigger", user="root")
        elif outcome == "vmm_crash":
            vmm = gateway.vmm_of(box.id)  # bubblewrap only waits, so kill its child
            os.kill(vmm if isolation == "microvm" else children_of(vmm)[0], signal.SIGKILL)
        else:
            box.extend("1s")
        output = run.communicate(timeout=90)[1]
    assert run.returncode != 0 and f"({outcome})" in output and "added     new.txt" in output
    assert_all_came_back(project)
    assert project.work() == {}


def test_kill_syncs_the_guests_unwritten_data(project):
    project.create(isolation="microvm")
    project.exec(WORK)
    project.cli_ok("kill", "w")
    project.pull()
    assert project.files()["new.txt"] == b"x\n"


def test_the_work_of_a_killed_run_waits_and_does_not_expire(sdk, project, isolation):
    with project.start_run(UNTIL_STOPPED, isolation=isolation) as run:
        run.stdout.readline()
        run.kill()
    wait_for(lambda: project.work() == {"w": "waiting"}, "its work to be seen", 90)
    wait_until_stopped(sdk)
    time.sleep(7)  # longer than vm.keep_stopped
    assert "waiting" in project.cli_ok("ls").stdout and "new.txt" not in project.files()
    refused = project.cli("run", *project.flags(isolation, "w"), "true")
    assert refused.returncode == 125 and "postern workspace pull w" in refused.stderr
    project.pull()
    assert_all_came_back(project)
    assert project.work() == {}


def test_a_killed_run_that_changed_nothing_leaves_nothing(project, isolation):
    with project.start_run(
        "git status -s; git log -1 >/dev/null; echo; sleep 99", isolation=isolation
    ) as run:
        run.stdout.readline()
        run.kill()
    wait_for(lambda: project.work() == {}, "its removal", 90)


@pytest.mark.parametrize("lost", ["keeper", "host"])
def test_work_outlasts_its_keeper_and_a_restart_of_the_host(gateway, sdk, project, isolation, lost):
    project.create(isolation=isolation)
    project.exec(f"{WORK}; {COMMIT}; echo later >>edit; sync")
    box = sdk.get("w")
    keeper, vmm = gateway.keeper_of(box.id), gateway.vmm_of(box.id)
    if lost == "host":
        gateway.stop(signal.SIGKILL)
    os.kill(keeper, signal.SIGKILL)
    wait_for(lambda: not is_alive(keeper) and not is_alive(vmm), "their end")
    if lost == "host":
        gateway.start()
    wait_for(lambda: project.work() == {"w": "waiting"}, "its work to be seen", 90)
    project.pull()
    assert_all_came_back(project)
    project.cli_ok("rm", "w")


def test_a_non_root_run_waits_out_a_gateway_restart(gateway, sdk, isolation):
    project = Project(gateway, gateway.directory / f"own-{isolation}").init(FIRST_FILES)
    gateway.directory.chmod(0o755)
    program = shutil.copy(gateway.programs / "postern", gateway.directory)
    subprocess.run(["chown", "-R", "1234:1234", project.root], check=True)
    # Group 0 can open the socket, and stands in for the group `postern`.
    as_user = ["setpriv", "--reuid=1234", "--regid=1234", "--groups=0", program]
    script = f"echo; read go; {WORK}; {COMMIT}; echo later >>edit; sleep 1"
    command = [*as_user, "run", *project.flags(isolation, "w"), "sh", "-c", script]
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        command, cwd=project.root, env=project.environment, text=True, **options
    ) as run:
        assert run.stdout.readline() == "\n", run.stderr.read()
        gateway.stop()
        print(file=run.stdin, flush=True)
        time.sleep(5)
        assert run.poll() is None
        gateway.start()
        output = run.communicate(timeout=60)[1]
    assert run.returncode == 0, output
    assert {path.lstat().st_uid for path in project.root.rglob("*")} == {1234}
    assert_all_came_back(project)
    assert project.work() == {}


def test_an_interrupt_during_the_pull_leaves_the_folder_unchanged(sdk, project, isolation):
    before = project.state()
    options = {  # undo the shell's ignoring of SIGINT in background jobs
        "start_new_session": True,
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    }
    with (
        project.git_stalled("*fetch.fsckObjects*") as wait_for_git,
        project.start_run(UNTIL_STOPPED, isolation=isolation, **options) as run,
    ):
        run.stdout.readline()
        os.killpg(run.pid, signal.SIGINT)
        wait_for_git()
        os.killpg(run.pid, signal.SIGINT)
        output = run.communicate(timeout=60)[1]
    assert run.returncode != 0 and "postern workspace pull w" in output
    assert project.state() == before
    wait_until_stopped(sdk)
    project.pull()
    assert_all_came_back(project)


def test_a_pull_that_is_killed_half_way_is_rolled_back_by_the_next_command(project):
    project.create()
    project.exec(f"{WORK}; rm -r old; {COMMIT}; echo later >>edit")
    before = project.state()
    for next_command in (("workspace", "diff", "w"), ("workspace", "pull", "w")):
        with (
            project.git_stalled("*update-ref*pull?from*") as wait_for_git,
            project.start("workspace", "pull", "w") as pull,
        ):
            wait_for_git()
            pull.kill()
        assert "new.txt" in project.files() and project.log() == ["first"]
        assert "rolled back" in project.cli_ok(*next_command).stderr
        assert project.state() == before or next_command[1] == "pull"
    assert_all_came_back(project)


def test_rm_refuses_work_that_has_not_been_pulled(sdk, project, isolation):
    project.create(isolation=isolation)
    project.exec("git commit -q --allow-empty -m guest")
    refused = project.cli("rm", "w")
    assert refused.returncode != 0 and "rm --force w" in refused.stderr
    with pytest.raises(postern.WorkWaiting):
        sdk.get("w").delete()
    assert project.work() == {"w": "waiting"}
    project.pull()
    assert project.log() == ["guest", "first"]
    project.exec(WORK)
    project.cli_ok("pause", "w")
    assert "paused" in project.cli("rm", "w").stderr
    project.cli_ok("rm", "--force", "w")
    project.create(isolation=isolation)
    project.exec("git status; git diff; cat edit")
    project.cli_ok("rm", "w")
    assert project.work() == {} and "new.txt" not in project.files()


def test_a_sandbox_past_its_lifetime_can_be_read(gateway, sdk, project, isolation, tmp_path):
    project.create(isolation=isolation)
    project.exec(f"{WORK}; {COMMIT}; echo later >>edit; echo outside >/tmp/elsewhere; echo h >~/h")
    sdk.get("w").extend("1s")
    wait_until_stopped(sdk)
    project.cli_ok("cp", "w:new.txt", tmp_path / "copied")
    assert (tmp_path / "copied").read_text() == "x\n"
    assert "+later" in project.cli_ok("workspace", "diff", "w").stdout
    assert project.cli("rm", "w").returncode != 0
    assert "wrong_state" in project.cli("cp", tmp_path / "copied", "w:again").stderr
    project.pull()
    assert_all_came_back(project)
    project.cli_ok("rm", "w")


def test_the_vm_that_reads_a_stopped_sandbox_has_no_network(gateway, sdk, project):
    project.create(isolation="microvm")
    project.exec(WORK)
    box = sdk.get("w")
    project.cli_ok("kill", "w")
    assert box.read("new.txt") == b"x\n"
    commands = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{entry}/cmdline") as file:
            commands.append(file.read())
    (rescue,) = (command for command in commands if "qemu-system" in command.split("\0")[0])
    assert "virtio-blk" in rescue and "netdev" not in rescue and "virtio-net" not in rescue


def test_copy_out_files_are_kept_until_pulled_like_a_workspace(
    gateway, sdk, project, isolation, tmp_path
):
    flags = [*project.flags(isolation, "w")[:-2], f"--copy-out=out:{tmp_path}/results"]
    script = "mkdir out; echo 1 >out/a; sync; echo; sleep 99"
    with project.start("run", *flags, "sh", "-c", script) as run:
        run.stdout.readline()
        project.cli_ok("kill", "w")
        run.wait(60)
    assert tree(tmp_path / "results") == {"a": b"1\n"} and project.work() == {}
    shutil.rmtree(tmp_path / "results")
    with project.start("run", *flags, "sh", "-c", script) as run:
        run.stdout.readline()
        run.kill()
    wait_until_stopped(sdk)
    assert "rm --force" in project.cli("rm", "w").stderr
    project.pull()
    assert tree(tmp_path / "results") == {"a": b"1\n"} and project.work() == {}


def test_a_capacity_refusal_names_the_sandboxes_kept_for_their_work(project):
    for name in ("one", "two"):
        project.run(f"echo >{name}", "--review", "--tenant=small", name=name)
    refused = project.cli("run", *project.flags("process", "third"), "--tenant=small", "true")
    assert refused.returncode == 125 and "kept for their work: one, two" in refused.stderr
    project.pull(name="one")
    project.run("true", "--tenant=small")
    assert project.work() == {"two": "waiting"} and "one" in project.files()


def test_a_stopped_sandbox_with_no_work_is_evicted_to_make_room(project):
    for name in ("one", "two", "three", "three"):
        project.run("mkdir -p dist; echo >dist/app.js", "--tenant=small", name=name)
    assert "three" in project.work() and set(project.work().values()) == {"none"}
    wait_for(lambda: project.work() == {}, "vm.keep_stopped to pass")


def test_a_directory_that_its_user_cannot_read_is_still_pulled(project, isolation):
    script = (
        "mkdir -p locked/inner; echo 1 >locked/inner/f; chmod 0 locked/inner/f locked/inner locked"
    )
    project.run(script, "--no-sudo", isolation=isolation)
    assert project.files()["locked/inner/f"] == b"1\n"


def test_the_work_stays_in_the_sandbox_when_the_folder_has_moved(project, tmp_path):
    project.create()
    project.exec(WORK)
    project.root.rename(tmp_path / "moved")
    refused = project.gateway.cli("workspace", "pull", "w")
    assert refused.returncode != 0 and str(project.root) in refused.stderr
    write_files(project.root, {"other": "a different folder"})
    assert "no record of being lent" in project.cli("workspace", "pull", "w").stderr
    project.cli_ok("cp", "w:new.txt", ".")
    assert project.files() == {"other": b"a different folder", "new.txt": b"x\n"}


def test_creating_a_sandbox_again_leaves_its_work_alone(project):
    project.create()
    project.exec("echo guest >edit")
    project.create()
    assert project.exec("cat edit") == "guest\n" and project.work() == {"w": "waiting"}
