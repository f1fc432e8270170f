"""Controls what a gateway finds when it looks for the host's package managers."""

import contextlib
import ctypes
import os
import select
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

from lab.gateway import SANITIZERS
from lab.paths import find_program
from lab.seal import require_sealed

FAN_CLOEXEC, FAN_CLASS_CONTENT, FAN_MARK_ADD, FAN_OPEN_PERM, FAN_ALLOW = 1, 4, 1, 0x10000, 1
EVENT = struct.Struct("IBBHQii")  # struct fanotify_event_metadata
COPIES_MAX = 20

_libc = ctypes.CDLL(None, use_errno=True)


def discover_command(root: Path | str, home: Path | str = "") -> list[str]:
    return [str(find_program("postern-discover")), str(root), str(home)]


def discover(root: Path | str, home: Path | str = "") -> list[list[str]]:
    """Returns the ecosystem, kind, URL and file of each finding."""
    output = subprocess.check_output(
        discover_command(root, home), env=os.environ | SANITIZERS, text=True
    )
    return [line.split(" ", 3) for line in output.splitlines()]


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """Covers the files, in the lab only, in which installed clients name their registries."""
    require_sealed()
    with contextlib.ExitStack() as stack:
        for _ in range(COPIES_MAX):
            if not (files := {finding[3] for finding in discover("/")}):
                break
            for file in files:
                subprocess.run(["mount", "--bind", "/dev/null", file], check=True)
                stack.callback(subprocess.check_call, ["umount", file])
        yield


class HeldFile:
    """Makes each open() of one file wait, until it is allowed or this object is closed."""

    def __init__(self, path: Path) -> None:
        require_sealed()
        self.events = _libc.fanotify_init(FAN_CLOEXEC | FAN_CLASS_CONTENT, os.O_RDONLY)
        self.opened = -1
        mask = ctypes.c_uint64(FAN_OPEN_PERM)
        if self.events < 0 or _libc.fanotify_mark(self.events, FAN_MARK_ADD, mask, -1, bytes(path)):
            raise OSError(ctypes.get_errno(), "fanotify")

    def next_opener(self, timeout: float = 60) -> int | None:
        """Returns the pid of a process that now waits in open(), if one comes in time."""
        if not select.select([self.events], [], [], timeout)[0]:
            return None
        *_, self.opened, pid = EVENT.unpack(os.read(self.events, EVENT.size))
        return int(pid)

    def allow(self) -> None:
        os.write(self.events, struct.pack("iI", self.opened, FAN_ALLOW))
        os.close(self.opened)

    def __enter__(self) -> "HeldFile":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.events)
