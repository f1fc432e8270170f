"""`python -m lab.kvm` prints the `vm.accel` for the tests: `kvm` if that boots a kernel here."""

import subprocess
import tempfile
from pathlib import Path

from lab.debian import ARCHIVE

SECONDS_MAX = 10


def boots_under_kvm(kernel: Path) -> bool:
    """With no root file system, a kernel that runs ends in a panic, and QEMU then exits."""
    command = ["qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot", "-m", "256M"]
    command += ["-machine", "microvm,acpi=on,rtc=on", "-accel", "kvm", "-cpu", "host"]
    command += ["-display", "none", "-serial", "stdio", "-kernel", str(kernel)]
    command += ["-append", "console=ttyS0 quiet panic=-1 reboot=t"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS_MAX
        )
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root fs" in done.stdout


def kvm_works() -> bool:
    if not Path("/dev/kvm").exists():
        return False
    (package,) = (ARCHIVE / "pool" / "main").glob("linux-image-[0-9]*.deb")
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["dpkg-deb", "--extract", package, directory], check=True)
        return boots_under_kvm(*Path(directory).glob("boot/vmlinuz-*"))


if __name__ == "__main__":
    print("kvm" if kvm_works() else "emulated")
