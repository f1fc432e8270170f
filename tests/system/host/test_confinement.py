"""The confinement of each worker process, and the hardening flags of each program."""

import os
import platform
import socket
import subprocess
from pathlib import Path

import pytest

from lab.gateway import Gateway
from lab.paths import PROGRAMS
from lab.processes import memory_holds, status_of
from lab.syscall_injector import SyscallInjector

WORKERS = ["control", "auditd", "reader", "dnsd", "proxyd", "pkgcache", "keyd", "exporter"]
OPENAT, SOCKET, KILL, EXECVE, PTRACE, READ_MEMORY, UNSHARE, CHROOT = (
    257,
    41,
    62,
    59,
    101,
    310,
    272,
    161,
)
AT_FDCWD = -100
on_x86 = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the system call injector needs x86-64"
)


@pytest.fixture(scope="module")
def gateway(world):
    exporter = {"type": "webhook", "url": "http://ok.test/", "token": "the-exporters-token"}
    registry = {"url": "https://npm.test/", "auth": {"token": "the-registrys-token"}}
    with Gateway(
        world, PROGRAMS, audit={"exporters": [exporter]}, registries={"npm": registry}
    ) as created:
        created.start().environment["KEY"] = "the-sandboxs-secret"
        assert created.attach("--secret", "KEY@ok.test").shell("curl -s https://ok.test/").stdout
        yield created


def test_each_worker_has_its_own_user_no_capabilities_and_seccomp(gateway):
    info = {role: status_of(*gateway.pids(role)) for role in WORKERS}
    for role, status in info.items():
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1"), role
        assert {int(value, 16) for name, value in status.items() if name[:3] == "Cap"} == {0}, role
    users = {status["Uid"].split()[0] for status in info.values()}
    assert len(users) == len(info) and "0" not in users


def can_open(pid, file, flags):
    """Tries to open `file` by its absolute path, and relative to each directory that
    `pid` holds.
    """
    directories = {AT_FDCWD: os.readlink(f"/proc/{pid}/cwd")}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        if link.is_dir():
            directories[int(link.name)] = os.readlink(link)
    attempts = [(fd, os.path.relpath(file, path)) for fd, path in directories.items()]
    with SyscallInjector(pid) as injector:
        return "done" in {
            injector.call(OPENAT, *attempt, flags) for attempt in [*attempts, (AT_FDCWD, str(file))]
        }


@on_x86
@pytest.mark.parametrize(
    ("pattern", "readers", "writers"),
    [
        ("keys/audit.key", "keyd", "keyd"),
        ("keys/*.ca", "keyd", "keyd"),
        ("control/state.db", "control", "control"),
        ("cache/index.db", "pkgcache", "pkgcache"),
        ("audit/*.jsonl", "auditd reader exporter", "auditd"),
        ("../postern.yaml", "", ""),
    ],
)
def test_each_state_file_opens_only_for_the_workers_that_need_it(
    gateway, pattern, readers, writers
):
    file = next(gateway.state.glob(pattern)).resolve()
    for flags, expected in ((os.O_RDONLY, readers), (os.O_WRONLY, writers)):
        allowed = [role for role in WORKERS if can_open(*gateway.pids(role), file, flags)]
        assert allowed == expected.split()


@on_x86
@pytest.mark.parametrize("role", WORKERS)
def test_no_worker_can_access_another_process_or_run_a_program(gateway, role):
    (other,) = gateway.pids("proxyd" if role == "keyd" else "keyd")
    with SyscallInjector(*gateway.pids(role)) as injector:
        assert injector.call(OPENAT, AT_FDCWD, f"/proc/{other}/mem", os.O_RDONLY) != "done"
        for call in [
            (PTRACE, 2, other),
            (READ_MEMORY, other),
            (KILL, other, 0),
            (EXECVE, "/", 0, 0),
        ]:
            assert injector.call(*call) == "ENOSYS"
        assert injector.call(UNSHARE, 0) == injector.call(CHROOT, "/") == "ENOSYS"
        assert injector.call(SOCKET, socket.AF_UNIX, socket.SOCK_STREAM, 0) == "ENOSYS"
        has_network = injector.call(SOCKET, socket.AF_INET, socket.SOCK_STREAM, 0) == "done"
    assert has_network == (role in ("dnsd", "proxyd", "pkgcache", "exporter"))


@pytest.mark.parametrize(
    ("value", "holders"),
    [
        ("the-sandboxs-secret", "proxyd keyd"),
        ("the-registrys-token", "pkgcache"),
        ("the-exporters-token", "exporter"),
    ],
)
def test_a_secret_is_only_in_the_memory_of_the_workers_that_use_it(gateway, value, holders):
    found = [role for role in WORKERS if memory_holds(*gateway.pids(role), value.encode())]
    assert found == holders.split()


def test_every_program_is_position_independent_and_hardened():
    programs = {*PROGRAMS.glob("postern*"), *PROGRAMS.glob("../libexec/postern/postern-*")}
    binaries = [p for p in programs if p.is_file() and p.read_bytes()[:4] == b"\x7fELF"]
    assert len(binaries) >= 14
    for program in binaries:
        info = subprocess.check_output(["readelf", "-Wdl", "--dyn-syms", program], text=True)
        assert "GNU_RELRO" in info and "NOW PIE" in info and " RWE " not in info, program
        if program.name != "postern-agent":  # the agent is static and has no symbols
            assert "__stack_chk_fail" in info, program
            assert "printf_chk" in info or "__asan_init" in info, (
                program
            )  # ASan replaces the fortified functions
