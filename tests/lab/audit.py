"""Reads the audit log's files with standard tools, independently of Postern."""

import subprocess
from pathlib import Path


def segments(state: Path) -> list[Path]:
    return sorted((state / "audit").glob("*.jsonl*"))


def lines_of(state: Path) -> list[bytes]:
    return subprocess.check_output(["zstdcat", "-f", *segments(state)]).splitlines()
