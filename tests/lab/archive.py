"""A small in-memory apt archive. A test can script its server's responses."""

import hashlib
import lzma
import socket
import urllib.parse
from collections.abc import Callable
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


def head_for(content: bytes) -> bytes:
    return b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(content)


class Archive(ScriptedServer):
    def __init__(self, world: World) -> None:
        self.files: dict[str, bytes] = {}
        self.scripts: dict[str, Callable[[socket.socket], Any]] = {}  # by path; overrides `files`
        self.heads: list[bytes] = []
        self.requested: list[str] = []
        self.config = {"registries": {"apt": {"url": f"http://{HOST}/debian", "suites": "stable"}}}
        super().__init__(world, ADDRESSES[HOST], 80, self._answer)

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
