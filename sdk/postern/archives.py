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


def keep_if_supported(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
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
            archive.add(
                path, str(path.relative_to(root)), recursive=False, filter=keep_if_supported
            )


def git_output(root: Path, *words: str) -> str:
    command = ["git", "-C", str(root), *words]
    return os.fsdecode(subprocess.run(command, capture_output=True, timeout=GIT_SECONDS).stdout)


def find_git_files(root: Path) -> dict[Path, str]:
    """Returns the hook and config paths of the repository around `root`, each with a reason to hold
    it.
    """
    if not shutil.which("git"):
        return {}
    words = ["--git-path", "hooks", "--git-path", "config"]
    located = git_output(root, "rev-parse", "--path-format=absolute", *words).splitlines()
    reasons = ["git runs it as a hook", "git reads it as config"]
    found = {Path(path).resolve(): reason for path, reason in zip(located, reasons, strict=False)}
    for origin in git_output(root, "config", "--list", "--show-origin", "-z").split("\0")[::2]:
        if origin.startswith("file:"):
            found[(root / origin.removeprefix("file:")).resolve()] = reasons[1]
    return found


def safe_destination(root: Path, member: tarfile.TarInfo) -> Path:
    """Returns the path for `member`, or raises if that path would lead outside `root`.

    The gateway has checked the archive, but cannot know about links that are already in `root`.
    """
    destination = root / member.name
    if not keep_if_supported(member) or not (
        destination.parent.resolve() / destination.name
    ).is_relative_to(root):
        raise tarfile.TarError(f"{member.name!r} leads out of {root}")
    if destination.is_symlink() and member.isdir():
        raise tarfile.TarError(f"the link {destination} is in the way")
    return destination


def reason_to_hold(
    member: tarfile.TarInfo, destination: Path, protected: Mapping[Path, str]
) -> str | None:
    comment = member.pax_headers.get("comment", "")
    if comment.startswith(HELD_COMMENT):
        return comment.removeprefix(HELD_COMMENT)
    for path, reason in protected.items():
        if destination.is_relative_to(path) or path.is_relative_to(destination):
            return reason
    return None


def is_unchanged(archive: tarfile.TarFile, member: tarfile.TarInfo, destination: Path) -> bool:
    if member.issym() or destination.is_symlink():
        return (
            member.issym()
            and destination.is_symlink()
            and os.readlink(destination) == member.linkname
        )
    contents = archive.extractfile(member)
    if not (contents and destination.is_file() and destination.stat().st_size == member.size):
        return False
    return destination.read_bytes() == contents.read()


def unpack(
    file: IO[bytes], root: Path, protected: Mapping[Path, str], accept: Iterable[str]
) -> dict[str, str]:
    """Extracts an archive into `root`. Returns the withheld paths, each with the reason."""
    accepted, withheld = list(accept), {}
    with tarfile.open(fileobj=file) as archive:
        destinations = [(member, safe_destination(root, member)) for member in archive]
        for member, destination in destinations:
            if member.isdir():
                destination.mkdir(exist_ok=True)
                continue
            reason = reason_to_hold(member, destination, protected)
            if reason and not any(map(PurePosixPath(member.name).is_relative_to, accepted)):
                if not is_unchanged(archive, member, destination):
                    withheld[member.name] = reason
                continue
            destination.unlink(missing_ok=True)
            if member.issym():
                destination.symlink_to(member.linkname)
            else:
                archive.makefile(member, str(destination))
                destination.chmod(member.mode & 0o777)
    return withheld
