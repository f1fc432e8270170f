"""microVMs under real KVM and the real service, in the emulated host of `./dev kvm`.

The tests with `after_a_reboot` in their names run in a second boot of that host.
"""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import postern
from lab.debian import ImageCache, Mirror
from lab.netns import wait_for
from lab.origin import Origin
from lab.paths import ROOT
from lab.world import PUBLIC_RANGES, RESOLVER, World

CONFIG, STATE = Path("/etc/postern/postern.yaml"), Path("/var/lib/postern")
PROJECT = Path("/root/project")
SIZE = {"memory": "512MiB", "disk": "1GiB"}  # the same for all, so that they share one first boot
SIZE_FLAGS = [f"--{key}={value}" for key, value in SIZE.items()]
HELLO = "hello from ok.test"
IDENTITY = """hostname; cat /sys/class/net/eth0/address /proc/sys/kernel/random/boot_id
    head -c 16 /dev/urandom | od -An -x"""
# The part of AppArmor's bwrap-userns-restrict that matters here, in the syntax of AppArmor 3.
BWRAP_PROFILE = """
profile bwrap /usr/bin/bwrap flags=(attach_disconnected) {
  capability, file rwlkm /{**,}, network, unix, ptrace, signal, mount, umount, pivot_root,
  px /** -> bwrap//&unpriv_bwrap,
}
profile unpriv_bwrap flags=(attach_disconnected) {
  file rwlkm /{**,}, network, unix, ptrace, signal, mount, umount, pivot_root,
  pix /** -> &unpriv_bwrap,
  audit deny capability,
}"""


def attempt(*command, **options):
    options = {"capture_output": True, "text": True, "timeout": 900} | options
    return subprocess.run(command, **{"input": ""} | options)


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def finding(check):
    findings = json.loads(attempt("postern", "doctor", "--json").stdout)
    return next(each for each in findings if each["check"] == check)


@pytest.fixture(scope="module")
def world():
    return World()


@pytest.fixture(scope="module")
def configure(world):
    """Restarts the service with these changes to the config's `vm`."""
    roots = shutil.copy(world.authority.certificate, "/etc/postern")
    if not (STATE / "images" / "default").exists():
        ImageCache(world, "default").copy_to(STATE)

    def restart(**vm):
        settings = {"dns": {"upstreams": [RESOLVER]}, "network": {"public_ranges": PUBLIC_RANGES}}
        settings |= {"tls": {"extra_roots": roots}, "vm": {"accel": "kvm"} | vm}
        CONFIG.write_text(json.dumps(settings))
        run("systemctl", "reset-failed", "postern")
        run("systemctl", "restart", "postern")

    restart()
    with Mirror(world):
        yield restart
    print(run("journalctl", "-u", "postern", "-n", "20"))


@pytest.fixture(scope="module")
def sdk(configure):
    return postern.Client(STATE / "api.sock")


@pytest.fixture(scope="module")
def box(sdk):
    secrets = {"TOKEN": ("the-real-value", ["api.test"])}
    return sdk.create(name="kept", allow=["ok.test"], secrets=secrets, **SIZE)


def assert_clock_is_right(sandbox):
    before = time.time()
    guest = float(sandbox.run(["date", "+%s.%N"]).check().text)
    assert before - 2 < guest < time.time() + 2


def test_the_guest_runs_under_kvm_and_is_offered_nothing_needless(box):
    assert box.facts["accel"] == "kvm" and finding("kvm")["status"] == "ok"
    kernel_log = box.run("dmesg", user="root").check().text
    assert "Hypervisor detected: KVM" in kernel_log
    assert "Unable to read current time from RTC" not in kernel_log
    clocks = box.run("cat /sys/devices/system/clocksource/*/available_clocksource").text
    assert "kvm-clock" in clocks
    assert " svm " in Path("/proc/cpuinfo").read_text()
    assert not {"svm", "vmx", "arch_perfmon", "perfctr_core"} & set(
        box.run("cat /proc/cpuinfo").text.split()
    )
    devices = box.run("ls /sys/bus/virtio/devices; ls /sys/bus/pci/devices").text.split()
    assert devices == ["virtio0", "virtio1", "virtio2", "virtio3"]  # agent, image, disk, network


def test_the_readmes_example(configure):
    """The config names no registry and the host has none, so apt's comes from the image."""
    example = re.search(
        r"(?s)\$ sudo (postern run .*?')\n(Hello.*?)\n\$", (ROOT / "README.md").read_text()
    )
    command, shown = (
        text.replace("example.com", "ok.test").replace("other.example", "bad.test")
        for text in example.groups()
    )
    command = command.replace("postern run", f"postern run {' '.join(SIZE_FLAGS)}")
    done = attempt("sh", "-c", f"{command} 2>&1")
    assert done.stdout.splitlines()[-2:] == shown.splitlines(), done.stdout
    assert "pkg:deb/debian/hello@" in run("postern", "log", "--sandbox=try", "--type=package")


def test_a_secret_reaches_its_origin_and_not_the_guest(world, box):
    with Origin(world) as origin:
        echo = box.run('curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/echo').check()
    assert origin.seen[0].headers["Authorization"] == "Bearer the-real-value"
    assert "postern_secret_" in echo.text and "the-real-value" not in echo.text


def test_a_workspaces_changes_come_back(configure, tmp_path):
    (tmp_path / "note").write_text("host\n")
    script = "echo guest >>note; echo new >other"
    run("postern", "run", *SIZE_FLAGS, f"--workspace={tmp_path}", "--", "sh", "-c", script)
    assert [(tmp_path / name).read_text() for name in ("note", "other")] == [
        "host\nguest\n",
        "new\n",
    ]


def test_limits_hold_from_outside_and_end_only_the_command(box):
    (group,) = Path("/sys/fs/cgroup/postern").glob(f"*{box.id}*")
    assert (group / "cpu.max").read_text().split() == ["100000", "100000"]
    assert 512 << 20 < int((group / "memory.max").read_text()) < 1 << 30
    assert box.run("tail /dev/zero").outcome == "out_of_memory"
    assert box.run("sleep 600", timeout="2s").outcome == "timeout"
    assert box.run("curl -sS ok.test").text.startswith(HELLO)


def test_the_clock_is_right_after_a_pause(box):
    box.pause()
    time.sleep(20)
    box.resume()
    assert_clock_is_right(box)


def test_clones_have_the_state_the_right_time_and_their_own_identity(sdk, box):
    box.run("echo disk >note; echo memory >/dev/shm/note").check()
    box.snapshot("saved")
    time.sleep(10)
    identities = [box.run(IDENTITY).check().text.splitlines()]
    for _ in range(2):
        with sdk.create(snapshot="saved", allow=["ok.test"]) as clone:
            assert_clock_is_right(clone)
            identities.append(clone.run(IDENTITY).check().text.splitlines())
            output = clone.run("cat note /dev/shm/note; curl -sS ok.test").text
            assert output.startswith(f"disk\nmemory\n{HELLO}")
    hostnames, addresses, boot_ids, random_bytes = map(set, zip(*identities, strict=True))
    assert (len(hostnames), len(boot_ids), len(random_bytes)) == (3, 3, 3) and len(addresses) > 1


def test_the_pool_serves_a_vm(sdk, configure):
    configure(pool=[{"size": 1} | SIZE])
    wait_for(lambda: sdk.status()["pooled"] == 1, "the pool to fill", 300)
    with sdk.create(allow=["ok.test"], **SIZE) as taken:
        assert (taken.facts["start"], taken.facts["accel"]) == ("pool", "kvm")
        assert taken.run("curl -sS ok.test").text.startswith(HELLO)
    configure()


def test_a_running_vm_outlasts_an_upgrade_of_the_package(box):
    running = box.exec("sleep 9999")
    run("dpkg", "--install", "/lab/postern.deb")
    assert box.run("pgrep -c sleep; curl -sS https://ok.test/").text.startswith(f"1\n{HELLO}")
    running.kill()


def test_a_vm_keeps_its_network_when_br_netfilter_is_loaded(box):
    assert not Path("/proc/sys/net/bridge").exists()
    run("modprobe", "br_netfilter")
    assert box.run("curl -sS -m 120 ok.test").text.startswith(HELLO)


def test_kvm_is_used_as_soon_as_it_works_and_doctor_names_what_is_wrong(sdk, configure):
    trial = STATE / "images" / ".accel"
    configure(accel="auto")
    Path("/dev/kvm").chmod(0o600)
    assert "chmod 660 /dev/kvm" in finding("kvm")["fix"]
    # The launch goes on under emulation, which inside an emulated host is too slow to wait for.
    with subprocess.Popen(["postern", "create", "--name=slow", "--volume=v:/v", *SIZE_FLAGS]):
        wait_for(
            lambda: trial.exists() and "Permission denied" in trial.read_text(), "a trial", 120
        )
        run("postern", "rm", "--force", "slow")
    Path("/dev/kvm").chmod(0o660)
    with sdk.create(**SIZE) as accelerated:
        assert accelerated.facts["accel"] == "kvm" and finding("kvm")["status"] == "ok"
    configure()


def test_doctors_fix_for_apparmors_limit_on_bubblewrap_works(configure):
    launch = ["postern", "run", "--isolation=process", "--", "echo", "ran"]
    run("apparmor_parser", "--replace", input=BWRAP_PROFILE)
    refused = attempt(*launch)
    assert refused.returncode != 0 and "AppArmor" in refused.stderr
    assert "AppArmor" in finding("bubblewrap")["detail"]
    run("sh", "-c", finding("bubblewrap")["fix"].partition(",")[0])
    assert run(*launch) == "ran\n" and finding("bubblewrap")["status"] == "ok"
    os.unlink("/usr/local/sbin/bwrap")


def test_work_is_left_in_a_running_vm_for_the_reboot(sdk):
    PROJECT.mkdir()
    working = sdk.create(name="working", workspace=PROJECT, **SIZE)
    working.run("echo unpulled >note; sync").check()
    assert list(PROJECT.iterdir()) == []


def test_after_a_reboot_the_work_of_a_vm_can_be_pulled(sdk):
    assert sdk.get("working").facts["state"] == "stopped"
    run("postern", "workspace", "pull", "working")
    assert (PROJECT / "note").read_text() == "unpulled\n"


def test_after_a_reboot_a_snapshot_still_runs(sdk):
    with sdk.create(snapshot="saved", allow=["ok.test"]) as clone:
        assert clone.facts["accel"] == "kvm"
        assert clone.run("cat note /dev/shm/note; curl -sS ok.test").text.startswith(
            f"disk\nmemory\n{HELLO}"
        )
        assert_clock_is_right(clone)
    run("postern", "log", "verify")


def test_after_a_reboot_doctor_names_a_missing_module(configure):
    remove = ["modprobe", "--quiet", "--remove", "kvm_amd"]
    wait_for(lambda: subprocess.run(remove).returncode == 0, "the last VM to end", 120)
    assert finding("kvm")["status"] == "missing" and "modprobe kvm_amd" in finding("kvm")["fix"]
