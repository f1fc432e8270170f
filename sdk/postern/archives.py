"""Packs a local directory for upload, and safely unpacks a tar archive from a guest."""

import os
import shutil
import subprocess
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import IO

from postern.errors import TooLarge
from postern.transport import Json

HELD_COMMENT = "held: "
"""The PAX comment prefix with which the gateway marks a file that could run code on the host."""
GIT_SECONDS = 30


def ordinary(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return member if member.isfile() or member.isdir() or member.issym() else None


def pack(root: Path, file: IO[bytes], limits: Json) -> None:
    """Writes `root` to `file` as tar. Raises TooLarge first if it exceeds the gateway's
    `limits`.
    """
    paths = [root, *sorted(root.rglob("*"))]
    size = sum(path.lstat().st_size for path in paths if path.is_file() and not path.is_symlink())
    for amount, unit, key in (size, "bytes", "max_size"), (len(paths) - 1, "files", "max_count"):
        if amount > limits.get(key, amount):
            detail = f"{root} has {amount} {unit}, above the limit of {limits[key]} (files.{key})"
            raise TooLarge({"detail": detail, "status": 413, "fault": "user"})
    with tarfile.open(fileobj=file, mode="w") as archive:
        for path in paths:
            archive.inodes.clear()  # type: ignore[attr-defined]  # so no hard links
            archive.add(path, str(path.relative_to(root)), recursive=False, filter=ordinary)


def ask_git(root: Path, *words: str) -> str:
    command = ["git", "-C", str(root), *words]
    return os.fsdecode(subprocess.run(command, capture_output=True, timeout=GIT_SECONDS).stdout)


def find_git_files(root: Path) -> dict[Path, str]:
    """Returns the hook and config paths of the repository around `root`, each with a reason to hold
    it.
    """
    if not shutil.which("git"):
        return {}
    words = ["--git-path", "hooks", "--git-path", "config"]
    located = ask_git(root, "rev-parse", "--path-format=absolute", *words).splitlines()
    reasons = ["git runs it as a hook", "git reads it as config"]
    found = {Path(path).resolve(): reason for path, reason in zip(located, reasons, strict=False)}
    for origin in ask_git(root, "config", "--list", "--show-origin", "-z").split("\0")[::2]:
        if origin.startswith("file:"):
            found[(root / origin.removeprefix("file:")).resolve()] = reasons[1]
    return found


def settle(root: Path, member: tarfile.TarInfo) -> Path:
    """Returns the path for `member`, or raises if that path would lead outside `root`.

    The gateway has checked the archive, but cannot know about links that are already in `root`.
    """
    place = root / member.name
    if not ordinary(member) or not (place.parent.resolve() / place.name).is_relative_to(root):
        raise tarfile.TarError(f"{member.name!r} leads out of {root}")
    if place.is_symlink() and member.isdir():
        raise tarfile.TarError(f"the link {place} is in the way")
    return place


def explain_held(member: tarfile.TarInfo, place: Path, guarded: Mapping[Path, str]) -> str | None:
    comment = member.pax_headers.get("comment", "")
    if comment.startswith(HELD_COMMENT):
        return comment.removeprefix(HELD_COMMENT)
    for path, reason in guarded.items():
        if place.is_relative_to(path) or path.is_relative_to(place):
            return reason
    return None


def is_there_already(archive: tarfile.TarFile, member: tarfile.TarInfo, place: Path) -> bool:
    if member.issym() or place.is_symlink():
        return member.issym() and place.is_symlink() and os.readlink(place) == member.linkname
    contents = archive.extractfile(member)
    if not (contents and place.is_file() and place.stat().st_size == member.size):
        return False
    return place.read_bytes() == contents.read()


def unpack(
    file: IO[bytes], root: Path, guarded: Mapping[Path, str], accept: Iterable[str]
) -> dict[str, str]:
    """Extracts an archive into `root`. Returns the withheld paths, each with the reason."""
    accepted, withheld = list(accept), {}
    with tarfile.open(fileobj=file) as archive:
        places = [(member, settle(root, member)) for member in archive]
        for member, place in places:
            if member.isdir():
                place.mkdir(exist_ok=True)
                continue
            reason = explain_held(member, place, guarded)
            if reason and not any(map(PurePosixPath(member.name).is_relative_to, accepted)):
                if not is_there_already(archive, member, place):
                    withheld[member.name] = reason
                continue
            place.unlink(missing_ok=True)
            if member.issym():
                place.symlink_to(member.linkname)
            else:
                archive.makefile(member, str(place))
                place.chmod(member.mode & 0o777)
    return withheld
