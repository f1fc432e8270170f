"""Reads a process's state and resource use from /proc."""

import os
import re
from pathlib import Path

SHADOW_MIN = 8 << 30  # a mapping larger than this is a sanitizer's shadow memory


def descriptor_count(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def proportional_kib(pid: int, kind: str = "Pss") -> int:
    """Returns the process's PSS, in which each shared page is divided among its users."""
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split(f"\n{kind}:")[1].split()[0])


def cpu_seconds(pid: int) -> float:
    """Returns the CPU time of all the process's threads, with nanosecond resolution."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def status_of(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def status_kib(pid: int, field: str) -> int:
    """Returns a size from /proc/PID/status, such as VmHWM, the peak resident memory."""
    return int(status_of(pid)[field].split()[0])


def is_alive(pid: int) -> bool:
    try:
        return not status_of(pid)["State"].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return False


def children_of(pid: int) -> list[int]:
    found = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        try:
            if int(status_of(int(entry))["PPid"]) == pid and is_alive(int(entry)):
                found.append(int(entry))
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def memory_holds(pid: int, needle: bytes) -> bool:
    """Searches the process's writable, resident mappings and its settings memfd for `needle`."""
    page = os.sysconf("SC_PAGE_SIZE")
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    areas = re.findall(r"^(\w+)-(\w+) rw.*?^Rss: +(\d+)", smaps, re.M | re.S)
    areas += re.findall(r"^(\w+)-(\w+) .*memfd:(settings)", smaps, re.M)
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for first, last, resident in areas:
            start, end = int(first, 16), int(last, 16)
            if resident == "0" or end - start > SHADOW_MIN:
                continue
            for offset in range(start, end, 1 << 24):
                size = min(end - offset, (1 << 24) + page)
                if needle in os.pread(memory.fileno(), size, offset):
                    return True
    return False
