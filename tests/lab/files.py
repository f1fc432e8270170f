"""Searches what a gateway has stored."""

from pathlib import Path


def files_holding(top: Path, text: str) -> set[Path]:
    """The yard is passed over: it looks like a file, but is a namespace and cannot be read."""
    files = (path for path in top.rglob("*") if path.is_file() and path.name != "yard")
    return {path for path in files if text.encode() in path.read_bytes()}
