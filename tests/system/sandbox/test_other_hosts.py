"""microVMs on hosts unlike the lab's: another distribution's sources, no QEMU, a sleeping clock."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

import postern
from lab.debian import ImageCache
from lab.files import restored
from lab.netns import wait_for
from lab.sandbox import SMALL

UBUNTU = {
    "sources.list": "deb http://ubuntu.test/ubuntu/ jammy main restricted\n"
    "deb http://ubuntu.test/ubuntu/ jammy-updates main restricted\n"
    "deb [signed-by=/etc/apt/keyrings/k.gpg] https://vendor.test/core:/stable:/v1.34/deb/ /\n",
    "sources.list.d/ubuntu.sources": "Types: deb\nURIs: http://ubuntu.test/ubuntu/\n"
    "Suites: noble noble-updates noble-backports\nComponents: main\n\n"
    "Types: deb\nURIs: http://security.ubuntu.test/ubuntu/\nSuites: noble-security\n",
}


def findings(gateway, check):
    return [
        each
        for each in json.loads(gateway.cli("doctor", "--json").stdout)
        if each["check"] == check
    ]


def start_with_image(world, gateway):
    ImageCache(world, "default").install(gateway.start())
    return postern.Client(gateway.state / "api.sock")


@pytest.fixture(scope="module", autouse=True)
def cached_image(make_launcher):
    """Builds the image, if need be, before a test changes the host's sources or programs."""
    make_launcher().stop()


@contextlib.contextmanager
def mounted(target, *arguments):
    """Mounts something over a path, in the lab's own mount namespace."""
    subprocess.run(["mount", *arguments, target], check=True)
    try:
        yield Path(target)
    finally:
        subprocess.run(["umount", "--lazy", target], check=True)


def local_programs():
    return mounted("/usr/local/sbin", "-t", "tmpfs", "-o", "mode=755", "lab")


@pytest.mark.parametrize("file", UBUNTU)
def test_on_ubuntu_the_guests_own_sources_are_served(world, make_gateway, file):
    with restored(f"apt/{file}") as sources:
        sources.write_text(UBUNTU[file])
        gateway = make_gateway()
        assert findings(gateway, "image mirror")[0]["detail"] == "mmdebstrap's default"
        sdk = start_with_image(world, gateway)
    box = sdk.create(isolation="process", image="default", packages=["apt"])
    assert (
        box.run("cd /tmp && apt-get download -qq hello && ls hello*")
        .check()
        .text.startswith("hello_")
    )


def test_a_guests_clock_follows_when_the_host_wakes_from_sleep(world, make_gateway, mirror):
    gateway = make_gateway(vm={"hang_timeout": "8s"}, **mirror.config).with_test_clock()
    box = start_with_image(world, gateway).create(**SMALL)
    gateway.set_wall_clock(7200)
    wait_for(lambda: abs(int(box.run("date +%s").text) - time.time() - 7200) < 5, "the clock", 30)


def test_a_launch_before_qemu_is_installed_names_the_fix_and_decides_nothing(
    world, make_gateway, mirror
):
    gateway = make_gateway(vm={"accel": "auto"}, **mirror.config)
    with (
        mounted(shutil.which("qemu-system-x86_64"), "--bind", "/dev/null"),
        pytest.raises(postern.StartFailed, match="apt-get install qemu-system-x86"),
    ):
        start_with_image(world, gateway).create(**SMALL)
    assert not (gateway.state / "images" / ".accel").exists()
    assert (
        list(gateway.state.glob("sandboxes/*"))
        == list(gateway.state.glob("images/default/*/memory"))
        == []
    )


@pytest.mark.skipif(not Path("/dev/kvm").exists(), reason="there is no /dev/kvm to try")
def test_a_failed_trial_of_kvm_is_explained_and_repeated_at_the_next_launch(
    world, make_gateway, mirror
):
    gateway = make_gateway(vm={"accel": "auto", "boot_snapshots": False}, **mirror.config)
    with local_programs() as programs:
        gateway.environment["PATH"] = f"{programs}:{os.environ['PATH']}"
        sdk = start_with_image(world, gateway)
        for cause in ("Device or resource busy", "No such device"):
            (programs / "qemu-system-x86_64").write_text(f"#!/bin/sh\necho 'KVM: {cause}' >&2\n")
            (programs / "qemu-system-x86_64").chmod(0o755)
            with pytest.raises(postern.StartFailed):
                sdk.create(**SMALL)
            assert cause in (gateway.state / "images" / ".accel").read_text()


def test_doctor_names_apparmors_limit_on_bubblewrap(make_gateway, tmp_path):
    """The stand-in prints the label that AppArmor's bwrap-userns-restrict gives bwrap's child."""
    gateway = make_gateway()
    assert findings(gateway, "bubblewrap")[0]["status"] == "ok"
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap//&unpriv_bwrap (enforce)'\n")
    (tmp_path / "bwrap").chmod(0o755)
    gateway.environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    (finding,) = findings(gateway, "bubblewrap")
    assert "AppArmor" in finding["detail"] and "/usr/local/sbin" in finding["fix"]


def test_a_program_in_qemus_place_reaches_nothing_of_the_hosts(world, make_gateway, mirror):
    gateway = make_gateway(vm={"boot_snapshots": False}, **mirror.config)
    with (
        local_programs() as programs,
        socket.socket(socket.AF_UNIX) as by_path,
        socket.socket(socket.AF_UNIX) as abstract,
        socket.create_server(("127.0.0.1", 0)) as loopback,
    ):
        gateway.environment["PATH"] = f"{programs}:{os.environ['PATH']}"
        sdk = start_with_image(world, gateway)
        other = sdk.create(isolation="process")
        for listener, address in ((by_path, "/run/open.sock"), (abstract, "\0open")):
            listener.bind(address)
            listener.listen()
        os.chmod("/run/open.sock", 0o777)
        Path("/run/open.txt").write_text("for all to read")
        values = {"HOST_FILE": "/run/open.txt", "STATE_DIRECTORY": str(gateway.state)}
        values |= {"SOCKET_PATH": "/run/open.sock", "ABSTRACT_NAME": "open"}
        values |= {"PORT": loopback.getsockname()[1], "OTHER_PID": gateway.keeper_of(other.id)}
        build = ["gcc", "-D_GNU_SOURCE", *(f"-D{k}={json.dumps(v)}" for k, v in values.items())]
        source, program = (
            Path(__file__).with_name("in_place_of_qemu.c"),
            programs / "qemu-system-x86_64",
        )
        subprocess.run([*build, "-o", program, source], check=True)

        unconfined = subprocess.run([program], user="nobody", capture_output=True, text=True).stderr
        assert {"host-file", "other-sandbox", "unix-socket", "abstract-socket", "loopback"} <= set(
            unconfined.split()
        )
        with pytest.raises(postern.StartFailed) as failure:
            sdk.create(**SMALL)
    assert re.search(r"reached:(.*)\.", str(failure.value))[1].split() == ["system-programs"]
