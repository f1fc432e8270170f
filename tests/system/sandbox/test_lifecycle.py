"""Launched sandboxes, as microVMs and as processes: commands, outcomes, limits and pauses."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import postern
from lab.netns import wait_for
from lab.processes import children_of, descriptor_count, is_alive
from lab.sandbox import SMALL

COUNT_SLEEPERS = (
    "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -o 'sleep 77[0-9]' | wc -l"
)


@pytest.fixture(scope="module")
def gateway(make_launcher):
    created = make_launcher(
        vm={"keep_output": "64KiB"},
        audit={"redact": "acme-[0-9]+"},
        tenants={"small": {"limits": {"sandboxes": 2, "memory": "400MiB", "disk": "10GiB"}}},
    )
    yield created
    created.cli_ok("log", "verify")


@pytest.fixture
def box(sdk, isolation):
    return sdk.create(isolation=isolation, pids=40, env={"A": "1"}, workdir="/tmp", **SMALL)


def state_of(box):
    return box.inspect()["state"]


def test_a_command_runs_on_through_a_take_over(gateway, sdk, isolation):
    with sdk.create(isolation=isolation, allow=["ok.test"], **SMALL) as box:
        script = "echo started; read -r _; curl -sS ok.test"
        with subprocess.Popen(
            gateway.command("exec", box.id, "--", "sh", "-c", script),
            env=gateway.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as command:
            assert command.stdout.readline() == "started\n"
            assert gateway.take_over().wait(60) == 0
            assert command.communicate("\n", 60)[0].startswith("hello from ok.test")
        assert command.returncode == 0 and box.run("echo again").check().text == "again\n"


def test_a_detached_command_gets_its_environment_directory_and_stdin(box):
    job = box.exec('echo "$A $B $PWD"; cat; until [ -e go ]; do sleep .1; done; echo e >&2; exit 3',
                   stdin="in\n", env={"B": "2"})  # fmt: skip
    assert job.refresh(wait=0.3)["state"] == "running"
    wait_for(lambda: job.read() == b"1 2 /tmp\nin\n", "its output so far")
    assert box.run(["touch", "/tmp/go"], workdir="/").ok
    result = job.wait()
    assert (result.outcome, result.status, result.partial) == ("exit", 3, False)
    assert (result.stdout, result.stderr, job.read("stdout", 9)) == (
        b"1 2 /tmp\nin\n",
        b"e\n",
        b"in\n",
    )
    assert [each.facts["status"] for each in box.execs()] == [3, 0]
    with pytest.raises(postern.CommandFailed, match="status 3"):
        result.check()


def test_stored_output_keeps_only_the_tail_but_an_attached_client_gets_it_all(box):
    expected = "".join(f"{n}\n" for n in range(1, 100001)).encode()
    job = box.exec("seq 100000")
    info = job.refresh(wait=60)
    assert (info["truncated"], info["stdout_size"]) == (True, len(expected))
    assert job.read() == expected[-65536:] and job.wait().truncated
    assert box.run("cat", stdin=expected).stdout == expected


def test_signal_timeout_and_kill_are_distinct_outcomes_and_kill_ends_daemons(box):
    def sleepers():
        return int(box.run(COUNT_SLEEPERS).stdout)

    def daemon(number):
        return f"(setsid env -i sleep $((770 + {number})) >/dev/null 2>&1 &); echo up"

    result = box.run("kill -TERM $$")
    assert (result.outcome, result.status, result.signal) == ("signal", 143, 15)
    ended = box.exec(daemon(1))
    assert ended.wait().ok
    wait_for(lambda: sleepers() == 1, "a daemon that outlasts its command")
    result = box.run(f"{daemon(2)}; sleep 100", timeout=2)
    assert (result.outcome, result.partial, result.stdout) == ("timeout", True, b"up\n")
    running = box.exec(f"{daemon(3)}; sleep 100")
    wait_for(lambda: sleepers() == 2, "the first daemon and the third")
    assert running.kill()["outcome"] == "killed"
    assert ended.kill()["outcome"] == "exit"
    wait_for(lambda: sleepers() == 0, "their end")


def test_a_fork_bomb_is_contained_and_killed(box):
    assert box.run("while :; do sleep 771 & done").outcome == "process_limit"
    box.execs()[0].kill()
    bomb = "f() { while :; do (f &) 2>/dev/null; done; }; f & exec sleep 100"
    assert box.run(["bash", "-c", bomb], timeout=2).outcome == "timeout"
    wait_for(
        lambda: box.run("ls -d /proc/[0-9]*/fd/0 | wc -l").stdout in (b"3\n", b"4\n"), "calm", 30
    )


def test_a_memory_hog_and_a_full_disk_end_only_their_command(box):
    result = box.run("echo before; tail /dev/zero")
    assert (result.outcome, result.partial, result.stdout) == ("out_of_memory", True, b"before\n")
    assert box.run("cat /dev/zero >large; sync; test -s large && exit 1").outcome == "disk_full"
    usage = box.inspect()["usage"]  # before the file's room is given back
    assert box.run("rm large && echo fine").stdout == b"fine\n"
    assert usage["memory_peak"] > 64 << 20 and 20 << 20 < usage["disk_written"] <= 64 << 20


def test_the_cpu_limit_is_a_hard_cap(sdk, isolation):
    box = sdk.create(isolation=isolation, cpus=0.25, **SMALL)
    next(box.exec("echo; while :; do :; done & while :; do :; done").stream())
    began, before = time.monotonic(), box.inspect()["usage"]["cpu_ms"]
    time.sleep(2)
    used = box.inspect()["usage"]["cpu_ms"] - before
    assert 0 < used < 0.25 * 1000 * (time.monotonic() - began) + 100


def test_a_lifetime_can_be_extended_and_expires_while_the_gateway_is_down(gateway, sdk, isolation):
    short, long = (sdk.create(isolation=isolation, timeout=60, **SMALL) for _ in range(2))
    job, vmm = short.exec("echo so far; sleep 100"), gateway.vmm_of(short.id)
    next(job.stream())
    for box, timeout in [(long, 2), (long, "1h"), (short, 2)]:
        box.extend(timeout)
    gateway.stop()
    wait_for(lambda: not is_alive(vmm), "the end of its lifetime")
    gateway.start()
    result = job.wait()
    assert (result.outcome, result.status, result.stdout) == ("timeout", None, b"so far\n")
    assert (state_of(short), short.facts["outcome"], state_of(long)) == (
        "stopped",
        "timeout",
        "running",
    )
    with pytest.raises(postern.WrongState, match="has stopped"):
        short.run("true")


def test_commands_their_output_and_a_pause_survive_a_killed_gateway(gateway, sdk, box, isolation):
    paused = sdk.create(isolation=isolation, **SMALL)
    ticking = paused.exec("while :; do echo; sleep .1; done")
    next(ticking.stream())
    assert paused.pause()["state"] == "paused"
    ending, lasting = (
        box.exec("echo one; sleep 1; echo two; exit 4"),
        box.exec("echo a; sleep 5; echo b"),
    )
    stream = lasting.stream()
    assert next(stream).data == b"a\n"
    ticks = ticking.read()
    gateway.stop(signal.SIGKILL)
    time.sleep(2)
    gateway.start()
    assert [piece.data for piece in stream] == [b"b\n"]
    assert (ending.wait().stdout, ending.refresh()["status"]) == (b"one\ntwo\n", 4)
    assert [r["exit"] for r in box.records(type="exec") if r["event"] == "exit"] == [4, 0]
    assert (state_of(paused), ticking.read()) == ("paused", ticks)
    with pytest.raises(postern.WrongState, match="paused"):
        paused.run("true")
    paused.resume()
    assert time.time() - 2.5 < int(paused.run("date +%s").stdout) < time.time() + 1
    wait_for(lambda: ticking.read() != ticks, "it to go on")


def test_an_idle_sandbox_pauses_itself_and_wakes(sdk, isolation):
    box = sdk.create(isolation=isolation, idle_pause=1, **SMALL)
    assert box.run("sleep 1.5; echo kept >f").ok
    wait_for(lambda: state_of(box) == "idle", "its pause")
    assert box.read("f") == b"kept\n"
    events = [record["event"] for record in box.records(type="sandbox")]
    assert events[-2:] == ["pause", "resume"] or events[-3:] == ["pause", "resume", "pause"]


def script_with_agent_channel(then):
    return f"""
import ctypes, os, time
(port,) = (n for n in os.listdir("/proc/1/fd") if "vport" in os.readlink(f"/proc/1/fd/{{n}}"))
libc = ctypes.CDLL(None)
channel = libc.syscall(438, os.pidfd_open(1), int(port), 0)
os.set_blocking(channel, True)
{then}
time.sleep(100)"""


FATAL_COMMANDS = {
    "guest_panic": ["sh", "-c", "echo c >/proc/sysrq-trigger; sleep 100"],
    "vm_stopped": ["sh", "-c", "echo b >/proc/sysrq-trigger; sleep 100"],
    "bad_agent": [
        "python3",
        "-c",
        script_with_agent_channel("while True: os.write(channel, b'\\1\\0\\0\\0\\0\\0' * 99)"),
    ],
    "guest_hang": ["python3", "-c", script_with_agent_channel("libc.ptrace(16, 1, 0, 0)")],
    "vmm_crash": ["sleep", "100"],
    "killed": ["sleep", "100"],
}


@pytest.mark.parametrize("outcome", FATAL_COMMANDS)
def test_a_vm_that_ends_reports_why_keeps_its_output_and_harms_no_neighbour(
    gateway, sdk, mirror, outcome
):
    neighbour = sdk.create(isolation="process")
    config = gateway.config.read_text()
    if outcome == "guest_hang":
        gateway.configure(vm={"hang_timeout": "4s"}, **mirror.config)
        gateway.reload()
    box = sdk.create(**SMALL)
    gateway.config.write_text(config)
    gateway.reload()
    earlier = box.exec("echo partial; sleep 100")
    next(earlier.stream())
    box.exec(FATAL_COMMANDS[outcome], user="root")
    if outcome == "vmm_crash":
        os.kill(gateway.vmm_of(box.id), signal.SIGKILL)
    if outcome == "killed":
        box.kill()
    result = earlier.wait()
    assert (result.outcome, result.status, result.partial, result.text) == (
        outcome,
        None,
        True,
        "partial\n",
    )
    wait_for(lambda: state_of(box) == "stopped", "its state")
    assert box.facts["outcome"] == outcome == list(box.records(type="sandbox"))[-1]["reason"]
    assert neighbour.run("true").ok


def test_a_process_sandbox_can_be_killed_while_its_agent_is_frozen(gateway, sdk):
    box = sdk.create(isolation="process")
    box.run("sleep 779 >/dev/null 2>&1 &").check()
    (agent,) = children_of(gateway.vmm_of(box.id))
    os.kill(agent, signal.SIGSTOP)
    box.kill()
    wait_for(lambda: state_of(box) == "stopped" and not is_alive(agent), "its end")


def test_a_command_that_cripples_the_agent_ends_its_sandbox(sdk):
    box = sdk.create(isolation="process")
    assert box.run("prlimit --pid 1 --nofile=1:1; echo; sleep 100").partial
    wait_for(lambda: state_of(box) == "stopped", "its end")
    assert "limit of open files" in box.facts["detail"]


def test_a_running_command_stays_listed_after_many_short_commands(sdk):
    box = sdk.create(isolation="process")
    long = box.exec("echo early; until [ -e go ]; do sleep .1; done")
    for _ in range(257):
        box.run(["true"])
    box.run("touch go")
    assert long.wait().text == "early\n"
    assert len(box.execs()) == 256


def test_no_sudo_blocks_sudo_but_the_caller_can_still_run_as_root(sdk):
    box = sdk.create(no_sudo=True, **SMALL)
    assert not box.run("sudo id").ok and box.run("id -u", user="root").text == "0\n"


def test_tenant_and_command_limits_return_429(sdk):
    options = {"tenant": "small", "isolation": "process"}
    first = sdk.create(memory="256MiB", **options)
    with pytest.raises(postern.AtCapacity, match=r"limits\.memory") as refusal:
        sdk.create(memory="256MiB", **options)
    assert (refusal.value.status, refusal.value.retry_after) == (429, 1)
    with pytest.raises(postern.AtCapacity, match=r"11.0 GiB of disk.*limits\.disk"):
        sdk.create(memory="128MiB", disk="7GiB", **options)
    sdk.create(memory="128MiB", **options)
    with pytest.raises(postern.AtCapacity, match=r"limits\.sandboxes"):
        sdk.create(memory="128MiB", **options)
    jobs = [first.exec("sleep 100") for _ in range(32)]
    with pytest.raises(postern.AtCapacity, match="32 commands"):
        first.exec("true")
    jobs[0].kill()
    assert first.run("true").ok


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cpus": 0}, "cpus"),
        ({"memory": "1MiB"}, "memory"),
        ({"pids": 1}, "pids"),
        ({"timeout": "soon"}, "timeout"),
        ({"isolation": "jail"}, "isolation"),
        ({"env": {"A=B": "c"}}, "env"),
        ({"volumes": {"v": "/a/../etc"}}, "nothing can be mounted"),
        ({"volumes": {"v": "/a", "w": "/a/b"}}, "in or around"),
        ({"volumes": {"../v": "/a"}}, "cannot be a name"),
    ],
)
def test_a_bad_launch_option_is_named_in_the_error(sdk, options, cause):
    with pytest.raises(postern.BadRequest, match=cause):
        sdk.create(**options)


def test_commands_and_teardown_are_recorded_with_credentials_redacted(gateway, sdk):
    with sdk.create(isolation="process", allow=["ok.test"], workdir="/tmp") as box:
        box.run("curl -s -u me:hunter22 https://ok.test/?token=t0ps3cret acme-1234")
    box.delete()
    start, end = box.records(type="exec")
    assert (
        start["command"]
        == "sh -c 'curl -s -u me:[redacted] https://ok.test/?token=[redacted] [redacted]'"
    )
    assert (start["directory"], end["outcome"], "duration_ms" in end) == ("/tmp", "exit", True)
    last = list(box.records())[-1]
    assert (last["event"], last["cleanup"], last["isolation"]) == ("remove", "complete", "process")
    assert min(last[key] for key in ("cpu_ms", "memory_peak", "bytes_up", "bytes_down")) > 0
    stored = [*gateway.state.glob("control/state*"), *gateway.state.glob("audit/*")]
    assert not any(b"hunter22" in path.read_bytes() for path in stored)


def test_the_cli_creates_runs_pauses_inspects_and_removes_a_sandbox(gateway, sdk):
    assert (
        gateway.cli_ok("create", "--isolation", "process", "--name", "c", "--env", "A=1") == "c\n"
    )
    done = gateway.cli(
        "exec", "c", "--env", "B=2", "--", "sh", "-c", "cat; echo $A$B; exit 5", input="x"
    )
    assert (done.returncode, done.stdout) == (5, "x12\n")
    done = gateway.cli("exec", "c", "--timeout", "200ms", "sleep", "9")
    assert (done.returncode, done.stderr) == (124, "postern: its time ran out (timeout)\n")
    trapping = "trap 'echo bye >&2; exit 6' TERM; echo hi; sleep 100 & wait"
    assert gateway.cli_ok("exec", "c", "--detach", "sh", "-c", trapping) == "3\n"
    wait_for(lambda: gateway.cli_ok("output", "c") == "hi\n", "its output")
    gateway.cli_ok("kill", "c", "3", "--signal", "TERM")
    done = gateway.cli("output", "c", "3", "--follow")
    assert (done.returncode, done.stdout, done.stderr) == (6, "hi\n", "bye\n")
    states = [
        gateway.cli_ok(*words).split()[1]
        for words in (["pause", "c"], ["resume", "c"], ["kill", "c"])
    ]
    assert states == ["paused", "running", "stopped"]
    assert gateway.cli("extend", "c", "1h").returncode == 2
    shown = gateway.cli_ok("inspect", "c")
    assert all(word in shown for word in ("cpu_time", "memory_peak", "disk_written", "timeout"))
    assert len(json.loads(gateway.cli_ok("inspect", "c", "--json"))["execs"]) == 3
    assert gateway.cli_ok("rm", "c") == gateway.cli_ok("rm", "c") == ""
    assert (
        gateway.cli("run", "--isolation", "process", "--timeout", "200ms", "sleep", "9").returncode
        == 124
    )


def test_100_create_and_delete_cycles_leak_nothing(gateway, sdk):
    def cycle(number):
        with sdk.create(**SMALL) as box:
            assert number % 10 or box.run("sleep 100 &").ok
            box.exec("sleep 100")
        with sdk.create(isolation="process") as process_box:
            process_box.exec("sleep 100")
        return {box.id, process_box.id}

    def resource_counts():
        workers = [each["pid"] for each in sdk.status()["processes"]]
        return (
            [descriptor_count(pid) for pid in workers],
            len(children_of(*gateway.pids("supervisor"))),
            gateway.yard.run("ip", "-o", "link").stdout.count("\n"),
            sorted(gateway.state.glob("sandboxes/*")) + sorted(gateway.state.glob("names/*")),
        )

    cycle(0)
    time.sleep(1)
    before = resource_counts()
    with ThreadPoolExecutor(4) as threads:
        ids = set().union(*threads.map(cycle, range(100)))
    wait_for(lambda: resource_counts() == before, "all to be as before")
    cgroups = {
        path.name.removeprefix("postern-") for path in Path("/sys/fs/cgroup").rglob("postern-sb-*")
    }
    loops = "".join(path.read_text() for path in Path("/sys/block").glob("loop*/loop/backing_file"))
    commands = b"".join(path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline"))
    assert not cgroups & ids and str(gateway.state) not in loops and b"qemu" not in commands


FILL_SOCKETS = """
import socket
server, held, total = socket.create_server(("127.0.0.1", 0), backlog=999), [], 0
for _ in range(100):
    held.append(client := socket.create_connection(server.getsockname()))
    held.append(server.accept()[0])
    client.setblocking(False)
    try:
        for _ in range(256):
            total += client.send(bytes(65536))
    except BlockingIOError:
        pass
print(total)"""


def test_a_process_sandboxs_sockets_stay_within_its_memory(sdk):
    result = sdk.create(isolation="process", memory="128MiB").run(["python3", "-c", FILL_SOCKETS])
    assert result.outcome == "out_of_memory" or 0 < int(result.check().text) < 128 << 20
