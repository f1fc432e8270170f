"""What a sandbox with process isolation can see and do. Other files test it alongside microVMs."""

import json

import pytest

from lab.world import ADDRESSES

CALLS = """
import ctypes, errno, json, socket
libc = ctypes.CDLL(None, use_errno=True)
def outcome(result):
    return "done" if result >= 0 else errno.errorcode[ctypes.get_errno()]
print(json.dumps({
    "unshare": outcome(libc.unshare(0x10000000)),
    "mount": outcome(libc.mount(b"x", b"/tmp", b"tmpfs", 0, None)),
    "keyctl": outcome(libc.syscall(250, 0, -3, 1)),
    "trace the agent": outcome(libc.ptrace(16, 1, 0, 0)),
    "other family": outcome(libc.socket(socket.AF_ALG, socket.SOCK_SEQPACKET, 0)),
    "tcp": outcome(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0)),
}))"""


@pytest.fixture
def box(sdk):
    return sdk.create(isolation="process", allow=["ok.test"])


def test_a_process_sandbox_has_the_same_yard_and_policy_as_a_vm(world, box):
    before = world.contacts()
    result = box.run(f"curl -s https://ok.test/ https://bad.test/ https://{ADDRESSES['bad.test']}/")
    assert result.text == f"hello from ok.test at {ADDRESSES['ok.test']}\n"
    assert world.reached_since(before) == {(ADDRESSES["ok.test"], 443)}
    assert box.facts["enforcement"] == "yard" and list(box.records(denied=True))


def test_a_process_sandbox_has_no_capabilities_and_a_seccomp_filter(box):
    for process in ("self", "1"):
        lines = box.run(f"cat /proc/{process}/status").text.splitlines()
        status = dict(line.split(":\t", 1) for line in lines if ":\t" in line)
        assert {int(value, 16) for key, value in status.items() if key.startswith("Cap")} == {0}
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert json.loads(box.run(["/usr/bin/python3", "-c", CALLS]).stdout) == {
        "unshare": "ENOSYS",
        "mount": "ENOSYS",
        "keyctl": "ENOSYS",
        "trace the agent": "EPERM",
        "other family": "EAFNOSUPPORT",
        "tcp": "done",
    }
    root = box.run("id", user="root")
    assert root.status == 125 and b"the only user is" in root.stderr
    assert box.run("kill -9 1; kill -9 -1; ls /proc/1/fd || echo alive").text == "alive\n"


def test_a_process_sandbox_sees_the_hosts_programs_but_not_its_data(gateway, sdk, box, tmp_path):
    box.run("echo own | tee /tmp/own ~/own").check()
    other = sdk.create(isolation="process")
    hidden = [
        tmp_path,
        gateway.state,
        "/root",
        "/etc/shadow",
        "/etc/machine-id",
        "/etc/apt",
        "/var/lib",
        "/sys",
    ]
    hidden += ["/tmp/own", "/home/user/own", "/dev/kvm", "/dev/vda", f"/proc/{gateway.process.pid}"]
    assert other.run(["ls", "-d", "/usr/bin/env", *map(str, hidden)]).text == "/usr/bin/env\n"
    assert other.run("find / -path /proc -prune -o -path /usr -prune -o -type s -print").text == ""
    assert b"Read-only" in other.run("touch /usr/x").stderr
    assert other.run("ls /proc/self/fd").text.split() == list("0123")
    assert other.run("set -- /proc/[0-9]*; echo $#").text == "2\n"  # the agent and this shell
    assert "POSTERN" not in other.run("env").text
