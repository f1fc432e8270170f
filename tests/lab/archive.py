"""A small in-memory apt archive. A test can script its server's responses."""

import hashlib
import lzma
import socket
import subprocess
import tempfile
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lab import wire
from lab.servers import ScriptedServer
from lab.world import ADDRESSES, World

HOST = "repo.test"
RELEASE = "dists/stable/InRelease"
INDEX = "dists/stable/main/binary-amd64/Packages.xz"


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def pool_path(name: str, version: str = "1.0") -> str:
    return f"pool/main/{name}_{version.split(':')[-1]}_amd64.deb"


def build_deb(name: str, *control_files: str, compression: str = "xz") -> bytes:
    """Builds version 1.0 with dpkg-deb. Each of the control files is an empty shell script."""
    control = f"Package: {name}\nVersion: 1.0\nArchitecture: amd64\nMaintainer: a\nDescription: a\n"
    with tempfile.TemporaryDirectory() as directory:
        (top := Path(directory) / "tree" / "DEBIAN").mkdir(parents=True)
        top.chmod(0o755)
        (top / "control").write_text(control)
        for file in control_files:
            (top / file).write_text("#!/bin/sh\n")
            (top / file).chmod(0o755)
        package = Path(directory) / "built.deb"
        command = ["dpkg-deb", f"-Z{compression}", "--build", str(top.parent), str(package)]
        subprocess.run(command, check=True, capture_output=True)
        return package.read_bytes()


def head_for(content: bytes) -> bytes:
    return b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(content)


class Archive(ScriptedServer):
    def __init__(self, world: World, host: str = HOST) -> None:
        self.files: dict[str, bytes] = {}
        self.scripts: dict[str, Callable[[socket.socket], Any]] = {}  # by path; overrides `files`
        self.heads: list[bytes] = []
        self.requested: list[str] = []
        self.config = {"registries": {"apt": {"url": f"http://{host}/debian", "suites": "stable"}}}
        super().__init__(world, ADDRESSES[host], 80, self._answer)

    def publish(self, packages: dict[tuple[str, str], bytes], by_hash: bool = False) -> None:
        """Replaces the archive's contents. The keys of `packages` are (name, version)."""
        files = {pool_path(*key): content for key, content in packages.items()}
        stanzas = [
            f"Package: {name}\nSource: {name}-source\nVersion: {version}\nArchitecture: amd64\n"
            f"Filename: {pool_path(name, version)}\nSize: {len(content)}\n"
            f"SHA256: {sha256(content)}\n"
            for (name, version), content in packages.items()
        ]
        index = files[INDEX] = lzma.compress("\n".join(stanzas).encode())
        if by_hash:
            files[INDEX.replace("Packages.xz", f"by-hash/SHA256/{sha256(index)}")] = index
        files[RELEASE] = (
            f"Origin: Lab\nSuite: stable\nAcquire-By-Hash: {'yes' if by_hash else 'no'}\n"
            f"SHA256:\n {sha256(index)} {len(index)} main/binary-amd64/Packages.xz\n"
        ).encode()
        self.files = files

    def make_release_unsigned(self) -> None:
        """Replaces InRelease with a Release that apt accepts from a source marked as trusted."""
        index = lzma.decompress(self.files[INDEX])
        line = f" {sha256(index)} {len(index)} main/binary-amd64/Packages\n"
        release = b"Date: Sun, 13 Sep 2020 12:00:00 UTC\n" + self.files.pop(RELEASE) + line.encode()
        self.files[RELEASE.replace("InRelease", "Release")] = release

    def _answer(self, peer: socket.socket) -> None:
        if not (head := wire.read_head(peer)):
            return
        self.heads.append(head)
        path = urllib.parse.unquote(head.split()[1].decode()).removeprefix("/debian/")
        self.requested.append(path)
        if path in self.scripts:
            self.scripts[path](peer)
        elif path in self.files:
            peer.sendall(head_for(self.files[path]) + self.files[path])
        else:
            peer.sendall(
                b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            )
