"""The baseline for a start from a snapshot: the same QEMU and files, without Postern."""

import contextlib
import fcntl
import json
import os
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from lab.wiring import IFF_NO_PI, IFF_TAP, TUNSETIFF

IFF_VNET_HDR = 0x4000
# The guest agent's frames: one starts a command with no user, directory or variables, and the other
# carries its output.
FRAME_START, FRAME_STDOUT = 6, 2
START = struct.pack("!IBBHHIII8sI", 1, 0, 0, 0, 0, 0, 0, 8, b"echo\0hi\0", 0)


class BareQemu:
    """A QEMU that is prepared for one restore. `arguments` come from a clone that Postern
    started.
    """

    def __init__(self, arguments: list[str], booted: Path) -> None:
        self.arguments, self.booted, self.resources = arguments, booted, contextlib.ExitStack()
        self.disk = Path(self.resources.enter_context(tempfile.TemporaryDirectory()), "disk")
        subprocess.run(["cp", "--sparse=always", booted / "disk.ext4", self.disk], check=True)
        self.agent, self.console, self.monitor = (self.pair() for _ in range(3))
        tap = self.open("/dev/net/tun", os.O_RDWR)
        flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"bare%d", flags))
        # The descriptor numbers that the keeper's QEMU backend uses.
        self.descriptors = {
            0: self.open(booted / "memory", os.O_RDONLY),
            5: self.open(booted.parent / "root.ext4", os.O_RDONLY),
            6: self.open(self.disk, os.O_RDWR),
            7: self.agent[1].fileno(),
            8: self.console[1].fileno(),
            9: tap,
            10: self.monitor[1].fileno(),
            11: self.open(booted / "devices", os.O_RDONLY),
        }

    def pair(self) -> list[socket.socket]:
        return [self.resources.enter_context(end) for end in socket.socketpair()]

    def open(self, path: Path | str, flags: int) -> int:
        self.resources.callback(os.close, descriptor := os.open(path, flags))
        return descriptor

    def execute_qmp(self, command: str, until: str = "return", **arguments: object) -> None:
        self.monitor[0].sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        received = b""
        while until.encode() not in received:
            received += (piece := self.monitor[0].recv(4096))
            if not piece or b'"error"' in received:
                raise RuntimeError(f"QEMU failed at {command}: {received!r}")

    def first_output(self) -> float:
        """Restores the VM and runs a command. Returns the seconds from QEMU's start to
        the output.
        """
        duplicates = {
            to: fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 20) for to, fd in self.descriptors.items()
        }
        moves = [(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in duplicates.items()]
        for end in (self.monitor[0], self.agent[0]):
            end.settimeout(120)
        began = time.perf_counter()
        self.pid = os.posix_spawn(self.arguments[0], self.arguments, os.environ, file_actions=moves)
        self.resources.callback(os.waitpid, self.pid, 0)
        self.resources.callback(os.kill, self.pid, 9)
        for fd in duplicates.values():
            os.close(fd)
        self.execute_qmp("qmp_capabilities")
        capabilities = [
            {"capability": name, "state": True} for name in ("events", "x-ignore-shared")
        ]
        self.execute_qmp("migrate-set-capabilities", capabilities=capabilities)
        self.execute_qmp("migrate-incoming", until="completed", uri="fd:11")
        self.execute_qmp("cont")
        self.agent[0].sendall(struct.pack("!BBI", FRAME_START, 0, len(START)) + START)
        if self.agent[0].recv(1)[0] != FRAME_STDOUT:
            raise RuntimeError("the bare guest did not run the command")
        return time.perf_counter() - began

    def close(self) -> None:
        self.resources.close()
