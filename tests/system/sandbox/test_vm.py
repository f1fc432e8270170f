"""`postern run`, on real microVMs. The first run builds the image, unless the lab has it cached."""

import contextlib
import fcntl
import json
import os
import pty
import random
import secrets
import signal
import struct
import subprocess
import termios

import pytest

from lab import wiring
from lab.gateway import ACCEL
from lab.netns import wait_for
from lab.processes import is_alive, memory_holds, status_of
from lab.registries import CONFIG
from lab.world import ADDRESSES

# the yard's namespace, and image files that no command writes to
SHARED = ("yard", "root.ext4", "memory")
REGISTRIES = {name: CONFIG[name] for name in ("pypi", "npm")}


@pytest.fixture(scope="module")
def gateway(make_launcher):
    yield (created := make_launcher(registries=REGISTRIES))
    created.cli_ok("log", "verify")


@pytest.fixture(autouse=True)
def check_no_sandbox_remains(gateway):
    yield
    wait_for(lambda: gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"] == [], "the VM's removal")
    assert list((gateway.state / "sandboxes").iterdir()) == []


def shell(gateway, script, *flags, **options):
    return gateway.cli("run", *flags, "--", "sh", "-c", script, timeout=300, **options)


@contextlib.contextmanager
def running(gateway, script, *flags):
    """Starts `postern run`, and yields the process once the script has printed its first line."""
    command = gateway.command("run", *flags, "--", "sh", "-c", script)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=gateway.environment, text=True, **pipes) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            yield process
        finally:
            process.kill()


def file_holds(path, needle):
    """Searches a sparse file for `needle`, skipping the holes."""
    with path.open("rb", 0) as file, contextlib.suppress(OSError):
        while True:
            start = os.lseek(file.fileno(), file.tell(), os.SEEK_DATA)
            if needle in (piece := file.read(1 << 22)):
                return True
            file.seek(start + max(len(piece) - len(needle), 1))
    return False


def keeper_and_vmm(gateway):
    (box,) = gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"]
    return gateway.keeper_of(box["id"]), gateway.vmm_of(box["id"])


def test_run_enforces_the_policy_and_prints_each_denial_once(world, gateway):
    before = world.contacts()
    done = shell(
        gateway,
        f"""env | grep -i _proxy; curl -s https://ok.test/
        curl -s https://bad.test/ https://bad.test/; echo $?
        curl -s https://{ADDRESSES["bad.test"]}/; echo $?
        curl -s --resolve shared.test:443:{ADDRESSES["ok.test"]} https://shared.test/; echo $?
        sudo ip address add 100.96.200.1 dev eth0
        curl -s -m 1 --interface 100.96.200.1 https://ok.test/; echo $?""",
        *("--allow", "ok.test", "--fail-on-deny"),
    )
    assert done.stdout == f"hello from ok.test at {ADDRESSES['ok.test']}\n6\n35\n35\n28\n"
    assert done.returncode == 1
    advice = [line.partition("to allow it: ")[2] for line in done.stderr.splitlines()]
    assert advice == [
        "--allow bad.test",
        f"--allow {ADDRESSES['bad.test']}:443",
        "--allow shared.test:443",
        "",
    ]
    assert "not the sandbox's own" in done.stderr
    assert world.reached_since(before) == {(ADDRESSES["ok.test"], 443)}


def test_apt_installs_through_the_cache_also_with_the_mirror_stopped(gateway, mirror):
    install = "sudo apt-get install -qq hello >/dev/null 2>&1 && hello"
    assert shell(gateway, install, "--packages", "apt", "--fail-on-deny").returncode == 0
    mirror.stop()
    try:
        again = shell(
            gateway, f"! hello && sudo apt-get update -qq && {install}", "--packages", "apt"
        )
    finally:
        mirror.start()
    assert again.stdout == "Hello, world!\n"
    assert [record["cache"] for record in gateway.records("--package", "hello")] == ["miss", "hit"]


def test_pip_npm_and_apt_need_no_configuration_and_show_why_they_are_refused(gateway, registries):
    for publish in (registries.pypi, registries.npm):
        publish("lib", "1.0.0")
        publish("app", "1.0.0", "lib")
        publish("bad", "1.0.0")
    rules = {"registries": "pypi,npm,apt", "deny": ["pypi:bad", "npm:bad", "apt:hello"]}
    policy = gateway.write("governed.json", json.dumps({"packages": rules}))
    script = """
        pip install -q bad 2>&1 | grep -o package_denied | head -1
        npm view bad 2>&1 | grep -o package_denied | head -1
        apt-get download hello 2>&1 | grep -o package_denied | head -1
        pip install -q app && python -c 'import app, lib' && npm install -s app
        ls node_modules"""
    done = shell(gateway, script, "--policy", policy, "--name", "governed")
    assert done.stdout.split() == ["package_denied"] * 3 + ["app", "lib"], done.stderr
    assert "denied pkg:pypi/bad@1.0.0: a rule denies this package: deny pypi:bad" in done.stderr
    assert len(json.loads(gateway.cli_ok("packages", "governed", "--json"))["packages"]) == 4


def test_the_default_image_has_its_tools_and_run_flags_take_effect(gateway):
    done = shell(
        gateway,
        """id -un; sudo id -un; pwd; hostname; nproc; echo "$A|$B"; echo hi >/dev/stdout
        which curl git ssh node npm pip; node -p '6 * 7'; touch /opt/venv/x
        head -c 100M /dev/zero >/tmp/large || echo full""",
        *("--name", "my-vm", "--cpus", "2", "--disk", "64MiB", "--memory", "512MiB"),
        *("--workdir", "/tmp", "--env", "A=1 '2'", "--env", "B"),
        env=gateway.environment | {"B": "inherited"},
    )
    tools = [f"/usr/bin/{name}" for name in ("curl", "git", "ssh", "node", "npm")]
    assert done.stdout.splitlines() == [
        *("user", "root", "/tmp", "my-vm", "2", "1 '2'|inherited", "hi"),
        *tools,
        *("/opt/venv/bin/pip", "42", "full"),
    ]
    assert "touch" not in done.stderr
    events = [(r["type"], r["event"]) for r in gateway.records("--sandbox", "my-vm")]
    assert events == [
        ("sandbox", "create"),
        ("exec", "start"),
        ("exec", "exit"),
        ("sandbox", "remove"),
    ]
    assert "inherited" not in gateway.cli_ok("log", "--json")


def test_run_passes_stdio_intact_and_returns_the_commands_status(gateway):
    content = random.Random(5).randbytes(6 << 20)
    done = shell(gateway, "cat; echo err >&2; exit 42", input=content, text=False)
    assert (done.returncode, done.stderr) == (42, b"err\n")
    assert done.stdout == content


@pytest.mark.parametrize(
    ("words", "status", "hint"),
    [
        ("-- nothing", 127, "nothing: command not found"),
        ("-- /etc/passwd", 126, "Permission denied"),
        ("--user nemo true", 125, "no user 'nemo'"),
        ("--image other true", 125, "image_unknown"),
    ],
)
def test_a_command_that_cannot_start_gives_its_status_and_cause(gateway, words, status, hint):
    done = gateway.cli("run", *words.split())
    assert done.returncode == status and hint in done.stderr


def test_a_signal_reaches_a_command_that_is_not_reading_its_input(gateway):
    with running(gateway, "trap 'echo caught; exit 7' TERM; echo up; sleep 100 & wait") as process:
        os.set_blocking(process.stdin.fileno(), False)
        for _ in range(200):
            with contextlib.suppress(BlockingIOError):
                os.write(process.stdin.fileno(), bytes(1 << 16))
        process.terminate()
        assert (process.wait(30), process.stdout.read()) == (7, "caught\n")


def test_closing_stdout_sends_the_command_sigpipe(gateway):
    with running(gateway, "exec yes") as process:
        process.stdout.close()
        assert process.wait(30) == 128 + signal.SIGPIPE


def test_a_terminal_is_passed_on_and_restored(gateway):
    outer, inner = pty.openpty()
    fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 33, 111, 0, 0))
    modes = termios.tcgetattr(inner)
    # Not `echo last; sleep`: dash loses a SIGINT that arrives while it is starting a program.
    wait = r"""exec perl -e 'print "last\n"; sleep 100'"""
    script = f"stty size; read word; echo got $word; stty size; {wait}"
    command = ["setsid", "-wc", *gateway.command("run", "--", "sh", "-c", script)]
    process = subprocess.Popen(
        command, env=gateway.environment, stdin=inner, stdout=inner, stderr=inner
    )
    with open(outer, "r+b", buffering=0) as terminal:
        assert terminal.readline() == b"33 111\r\n"
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 20, 60, 0, 0))
        terminal.write(b"hi\r")
        assert [terminal.readline() for _ in range(4)] == [
            b"hi\r\n",
            b"got hi\r\n",
            b"20 60\r\n",
            b"last\r\n",
        ]
        terminal.write(b"\x03")
        assert process.wait(30) == 128 + signal.SIGINT
        assert termios.tcgetattr(inner) == modes
    os.close(inner)


def test_the_vmm_is_confined_and_exits_when_run_is_killed(gateway):
    with running(gateway, "echo up; sleep 100") as process:
        keeper, vmm = keeper_and_vmm(gateway)
        for pid in (keeper, vmm):
            status = status_of(pid)
            assert (status["Seccomp"], int(status["CapPrm"], 16)) == ("2", 0)
            assert int(status["Uid"].split()[0]) > 1000
        with open(f"/proc/{vmm}/net/dev") as links:
            assert "world" not in links.read()
        process.kill()
    wait_for(lambda: not is_alive(vmm) and not is_alive(keeper), "their end")


def test_a_vm_outlives_its_gateway_and_reaches_nothing_meanwhile(gateway):
    fetch = f"curl -s --resolve ok.test:443:{ADDRESSES['ok.test']} https://ok.test/ || echo closed"
    with running(
        gateway, f"echo up; while read line; do {fetch}; done", "--allow", "ok.test"
    ) as process:

        def attempt():
            print(file=process.stdin, flush=True)
            return process.stdout.readline().split()[0]

        assert attempt() == "hello"
        gateway.stop(signal.SIGKILL)
        assert attempt() == "closed"
        gateway.start()
        assert attempt() == "hello"
        process.stdin.close()
        assert process.wait(30) == 0


@pytest.mark.parametrize("victim", [0, 1], ids=["keeper", "vmm"])
def test_killing_the_keeper_or_the_vmm_ends_the_run(gateway, victim):
    with running(gateway, "echo up; sleep 100") as process:
        both = keeper_and_vmm(gateway)
        os.kill(both[victim], signal.SIGKILL)
        assert process.wait(30) == 125
    wait_for(lambda: not any(map(is_alive, both)), "their end")


def test_a_guest_that_panics_is_reported(gateway):
    done = shell(gateway, "echo c >/proc/sysrq-trigger; sleep 100", "--user", "root")
    assert done.returncode == 125 and "Kernel panic" in done.stderr and "guest_panic" in done.stderr


def test_a_guest_that_forges_agent_frames_ends_only_its_own_vm(gateway):
    forge = """
import ctypes, os, time
(port,) = (n for n in os.listdir("/proc/1/fd") if "vport" in os.readlink(f"/proc/1/fd/{n}"))
os.write(ctypes.CDLL(None).syscall(438, os.pidfd_open(1), int(port), 0), b"\\xff" * 64)
time.sleep(100)
"""
    done = gateway.cli("run", "--user", "0", "--", "python3", "-c", forge)
    assert done.returncode == 125 and "bad_agent" in done.stderr


def test_two_runs_never_share_a_name(gateway):
    with running(gateway, "echo up; sleep 100", "--name", "twin"):
        second = gateway.cli("run", "--name", "twin", "true")
        assert second.returncode == 125 and "name_taken" in second.stderr
        assert [sandbox["accel"] for sandbox in json.loads(gateway.cli_ok("ls", "--json"))] == [
            ACCEL
        ]


def test_a_run_that_is_interrupted_while_booting_leaves_nothing(gateway):
    with subprocess.Popen(gateway.command("run", "true"), env=gateway.environment) as process:
        wait_for(lambda: gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"], "the boot")
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM


def test_accel_auto_reports_when_the_vm_is_emulated(make_launcher):
    auto = make_launcher(vm={"accel": "auto"})
    done = shell(auto, "grep -c Nehalem /proc/cpuinfo || true")
    assert done.returncode == 0
    assert ("the VM is emulated" in done.stderr) == (done.stdout == "1\n")


def test_a_failed_image_build_reports_why_and_leaves_no_image(make_gateway):
    broken = make_gateway(image={"mirror": "http://ok.test/files/none"}).start()
    done = broken.cli("image", "build")
    assert done.returncode == 1 and "cannot build the image" in done.stderr
    assert json.loads(broken.cli_ok("image", "ls", "--json")) == []


FOREIGN_INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
ip link set eth0 up
udhcpc -fqn -s /dhcp | tail -1 | awk '{print "nameserver", $3}' > /etc/resolv.conf
for host in ok.test bad.test 203.0.113.11; do wget -qO- http://$host/; done
reboot -f
"""


def test_an_external_qemu_can_be_attached_by_tap(world, gateway, tmp_path):
    image, root = gateway.state / "images" / "default", tmp_path / "root"
    for name in ("bin", "etc"):
        (root / name).mkdir(parents=True)
    for name, text in [("init", FOREIGN_INIT), ("dhcp", wiring.DHCP_SCRIPT)]:
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    pack = f"cp /bin/busybox bin; busybox cpio -i < {image}/modules.cpio"
    pack += "; find . | busybox cpio -oH newc > ../initramfs"
    subprocess.run(["sh", "-c", pack], cwd=root, check=True, capture_output=True)
    tap = wiring.make_tap()
    gateway.cli_ok("attach", "--name", "foreign", "--tap", tap, "--allow", "ok.test")
    before = world.contacts()
    qemu = f"""qemu-system-x86_64 -nodefaults -no-reboot -display none -machine microvm,acpi=on
        -m 256 -kernel {image}/vmlinux -initrd {tmp_path}/initramfs -serial stdio
        -netdev tap,id=net,ifname={tap},script=no,downscript=no
        -device virtio-net-device,netdev=net"""
    kernel_line = "console=ttyS0 quiet panic=-1 reboot=t no_timer_check"
    kernel_line += " tsc_early_khz=2500000 tsc=reliable"
    output = subprocess.check_output(
        [*qemu.split(), "-append", kernel_line], stdin=subprocess.DEVNULL, text=True, timeout=120
    )
    gateway.cli_ok("detach", "foreign")
    assert (
        "hello from ok.test" in output and "bad address 'bad.test'" in output and "403" in output
    ), output
    assert world.reached_since(before) == {(ADDRESSES["ok.test"], 80)}


def test_observe_mode_prints_would_deny_and_fail_on_deny_fails_the_run(gateway):
    done = shell(gateway, "curl -s https://bad.test/", "--mode", "observe", "--fail-on-deny")
    assert (done.returncode, done.stdout[:5]) == (1, "hello")
    assert "would deny bad.test:443" in done.stderr


def test_a_vm_is_inspected_by_default_and_trusts_the_gateway(world, gateway):
    before = len(world.web.requests())
    script = "curl -sS https://ok.test/; curl -sS -H 'Host: shared.test' -d data https://ok.test/"
    done = shell(gateway, f"{script}; cat ~/.pki/nssdb/pkcs11.txt", "--allow", "ok.test")
    assert done.stdout.startswith("hello from ok.test") and "(name_mismatch)" in done.stdout
    assert "sql:/etc/postern" in done.stdout and "denied shared.test" in done.stderr
    assert [line[1] for line in world.web.requests()[before:]] == ["ok.test"]


def test_a_secret_authenticates_and_is_nowhere_in_the_vm_or_the_state(gateway, origin):
    value = f"sk-{secrets.token_hex(12)}"
    script = """
        curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/echo >echo.json
        python3 -c "import urllib.request as u; u.urlopen('https://api.test/python')"
        node -e "require('https').get('https://h2.test/node', r => r.resume())"
        git ls-remote https://h2.test/absent.git 2>/dev/null
        sudo curl -sS https://api.test/sudo https://ok.test/ >/dev/null
        curl -sS --cacert /usr/local/share/ca-certificates/postern.crt https://api.test/local -o 0
        sync; echo $TOKEN $(grep -c $TOKEN echo.json) >&2; echo; read line"""
    gateway.environment["TOKEN"] = value
    flags = ["--secret", "TOKEN@api.test,h2.test", "--allow", "ok.test"]
    try:
        with running(gateway, script, *flags) as process:
            placeholder, echoes = process.stderr.readline().encode().split()
            keeper, vmm = keeper_and_vmm(gateway)
            (disk,) = gateway.state.glob("sandboxes/*/disk.ext4")
            files = [p for p in gateway.state.rglob("*") if p.is_file() and p.name not in SHARED]
            assert (
                echoes == b"1" and memory_holds(vmm, placeholder) and file_holds(disk, placeholder)
            )
            assert not any(memory_holds(pid, value.encode()) for pid in (keeper, vmm))
            assert not any(file_holds(file, value.encode()) for file in files)
            assert process.communicate("\n") == ("", "")
    finally:
        del gateway.environment["TOKEN"]
    assert origin.seen[0].headers["Authorization"] == f"Bearer {value}"
    paths = [seen.target.split("/")[1] for seen in origin.seen]
    assert paths == ["echo", "python", "node", "absent.git", "sudo", "local"]
