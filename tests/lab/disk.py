"""A small disk that a test can fill, freeze, stall, fail or cut the power of.

The disk is an ext4 file system on a loop device. The device's backing file is on a second such file
system, `backing`. Freezing or filling the backing file system looks like a stalled or failing
device to the first.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from lab.seal import require_sealed

MIB = 1 << 20
SLOW_SECONDS_MAX = 600


@contextlib.contextmanager
def mounted(image: Path, directory: Path) -> Iterator[Path]:
    require_sealed()
    directory.mkdir(exist_ok=True)
    subprocess.run(["mount", "-o", "loop", image, directory], check=True)
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--recursive", "--lazy", directory], check=True)


@contextlib.contextmanager
def _frozen(mount: Path) -> Iterator[None]:
    subprocess.run(["fsfreeze", "--freeze", mount], check=True)
    try:
        yield
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", mount], check=True)


@contextlib.contextmanager
def _filled(mount: Path, leave: int) -> Iterator[None]:
    """Fills the file system to `leave` free bytes. With 0, root's reserved blocks are taken too."""
    with tempfile.TemporaryFile(dir=mount) as filler:
        if leave:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(mount).free - leave)
        for step in () if leave else (16 * MIB, 4096):
            with contextlib.suppress(OSError):
                for _ in range(1 << 16):
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, step)
        yield


def _make_file_system(image: Path, size: int) -> None:
    options = "lazy_itable_init=0,lazy_journal_init=0"
    command = ["mke2fs", "-q", "-t", "ext4", "-b", "4096", "-E", options]
    subprocess.run([*command, str(image), f"{size // MIB}M"], check=True, capture_output=True)


class Disk(contextlib.ExitStack):
    def __init__(self, directory: Path, size: int) -> None:
        super().__init__()
        self.directory = directory
        _make_file_system(directory / "below.ext4", size + size // 4 + 64 * MIB)
        self.callback((directory / "below.ext4").unlink)
        self.backing = self.enter_context(mounted(directory / "below.ext4", directory / "below"))
        self.image = self.backing / "disk.ext4"
        _make_file_system(self.image, size)
        self.root = self.enter_context(mounted(self.image, directory / "disk"))

    @property
    def free(self) -> int:
        return shutil.disk_usage(self.root).free

    def sync(self) -> None:
        subprocess.run(["sync", "--file-system", self.root], check=True)

    def filled(self, leave: int = 0) -> contextlib.AbstractContextManager[None]:
        return _filled(self.root, leave)

    def frozen(self) -> contextlib.AbstractContextManager[None]:
        """Freezes the file system, as a backup tool does: every modification blocks."""
        return _frozen(self.root)

    def stalled(self) -> contextlib.AbstractContextManager[None]:
        """Stalls the device: writes block, and so do the reads that are queued behind them."""
        return _frozen(self.backing)

    @contextlib.contextmanager
    def slow(self, seconds: float) -> Iterator[None]:
        """Makes each sync take up to `seconds`."""
        stopping = threading.Event()

        def stall_again_and_again() -> None:
            deadline = time.monotonic() + SLOW_SECONDS_MAX
            while time.monotonic() < deadline and not stopping.is_set():
                with self.stalled():
                    stopping.wait(seconds)
                time.sleep(0.02)

        (thread := threading.Thread(target=stall_again_and_again)).start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()

    def make_thin(self) -> None:
        """Thin-provisions the device: only the blocks that the file system uses are allocated."""
        with self.image.open("r+b") as image:
            os.posix_fallocate(image.fileno(), 0, self.image.stat().st_size)
        subprocess.run(["fstrim", self.root], check=True)

    def failing(self) -> contextlib.AbstractContextManager[None]:
        """Makes writes of new data fail, as on a thin volume whose pool is full. Needs
        make_thin().
        """
        # Metadata that is waiting for writeback would fail too, and ext4 would abort its journal.
        self.sync()
        return _filled(self.backing, 0)

    @contextlib.contextmanager
    def after_power_cut(self) -> Iterator[Path]:
        """Mounts a copy of the device as it is now, without the page cache, and yields its root."""
        copy = self.directory / "cut.ext4"
        with self.stalled():
            subprocess.run(["cp", "--sparse=always", self.image, copy], check=True)
        try:
            with mounted(copy, self.directory / "cut") as root:
                yield root
        finally:
            copy.unlink()
