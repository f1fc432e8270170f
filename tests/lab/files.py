"""Searches what a gateway has stored."""

from pathlib import Path


def files_holding(top: Path, text: str) -> set[Path]:
    """Returns the files under `top` that contain `text`. Skips the yard, a namespace mount."""
    files = (path for path in top.rglob("*") if path.is_file() and path.name != "yard")
    return {path for path in files if text.encode() in path.read_bytes()}
