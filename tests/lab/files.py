"""Searches what a gateway has stored."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


def files_holding(top: Path, text: str) -> set[Path]:
    """Returns the files under `top` that contain `text`. Skips the namespace mounts."""
    mounts = {*top.rglob("yard"), *top.rglob("interposers/*")}
    files = (path for path in top.rglob("*") if path.is_file() and path not in mounts)
    return {path for path in files if text.encode() in path.read_bytes()}


@contextlib.contextmanager
def restored(name: str) -> Iterator[Path]:
    """Puts a file under /etc back afterwards. The lab has its own copy of that directory."""
    path = Path("/etc", name)
    before = path.read_text() if path.exists() else None
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
        if before is not None:
            path.write_text(before)
