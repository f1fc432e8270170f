"""A Hugging Face Hub: descriptions of revisions, small files, and redirects to large ones."""

import hashlib
import http.server
import json
import re
import socket
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lab.origin import with_tls
from lab.servers import ScriptedServer
from lab.world import ADDRESSES, World

LARGE_FILE_SIZE = 10_000  # from this size on, a file is kept in LFS
DESCRIPTION = re.compile(r"/api/(models|datasets)/(.+?)(?:/revision/([^/]+))?")
FILE = re.compile(r"/(.+?)/resolve/([^/]+)/(.+)")


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Any

    def log_message(self, *_: Any) -> None:
        pass

    def reply(self, status: int, body: bytes = b"", **headers: str) -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def send_large_file(self, path: Path) -> None:
        size = path.stat().st_size
        start = int((self.headers["Range"] or "bytes=0-").removeprefix("bytes=").rstrip("-"))
        headers = {"Content-Length": str(size - start)}
        if start:
            headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
        self.server.starts.append(start)
        self.reply(206 if start else 200, b"", **headers)
        count = self.server.cuts.pop(0) if self.server.cuts else size - start
        with path.open("rb") as file:
            self.connection.sendfile(file, start, count)
        self.close_connection = start + count < size

    def do_GET(self) -> None:
        hub, target = self.server, urllib.parse.urlsplit(self.path)
        hub.requested.append(self.path)
        if target.path.startswith("/lfs/"):
            self.send_large_file(hub.large_files[target.path.removeprefix("/lfs/")])
        elif target.path == "/api/models":
            (text,) = urllib.parse.parse_qs(target.query)["search"]
            names = sorted({name for name, _ in hub.revisions if text in name})
            self.reply(200, json.dumps([{"id": name} for name in names]).encode())
        elif found := DESCRIPTION.fullmatch(target.path):
            name = found[2] if found[1] == "models" else f"{found[1]}/{found[2]}"
            revision = urllib.parse.unquote(found[3] or "main")
            if name in hub.moved:
                self.reply(307, Location=self.path.replace(name, hub.moved[name], 1))
            elif description := hub.revisions.get((name, revision)):
                self.reply(200, json.dumps(description).encode())
            else:
                self.reply(404 if (name, "main") in hub.revisions else 401)
        elif found := FILE.fullmatch(target.path):
            content = hub.files[found[1], found[2], urllib.parse.unquote(found[3])]
            if isinstance(content, str):
                self.reply(302, Location=f"https://hub.test/lfs/{content}?signature=1")
            else:
                self.reply(200, content)
        else:
            self.reply(200, b"an ordinary page")


class ModelHub(ScriptedServer):
    def __init__(self, world: World, directory: Path) -> None:
        self.directory = directory
        self.revisions: dict[tuple[str, str], dict[str, Any]] = {}
        self.files: dict[tuple[str, str, str], bytes | str] = {}  # for a large file, its hash
        self.large_files: dict[str, Path] = {}
        self.moved: dict[str, str] = {}
        self.requested: list[str] = []
        self.cuts: list[int] = []  # the next downloads break off after so many bytes
        self.starts: list[int] = []  # the offset of each download of a large file
        script = with_tls(world.certificate, world.key, self._handle)
        super().__init__(world, ADDRESSES["hub.test"], 443, script)

    def __enter__(self) -> "ModelHub":
        return self

    def _handle(self, connection: socket.socket) -> None:
        Handler(connection, ("", 0), self)  # type: ignore[arg-type]

    def _add_large_file(self, content: bytes | Path) -> dict[str, Any]:
        if isinstance(content, bytes):
            (path := self.directory / blob_id(content)).write_bytes(content)
        else:
            path = content
        with path.open("rb") as file:
            digest, size = hashlib.file_digest(file, "sha256").hexdigest(), path.stat().st_size
        self.large_files[digest] = path
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {size}\n"
        lfs = {"sha256": digest, "size": size, "pointerSize": len(pointer)}
        return {"blobId": blob_id(pointer.encode()), "size": size, "lfs": lfs}

    def publish(
        self,
        name: str,
        files: Mapping[str, bytes | Path],
        branch: str = "main",
        licence: str = "mit",
    ) -> str:
        """Returns the new commit."""
        commit = hashlib.sha1(f"{name} {len(self.revisions)}".encode()).hexdigest()
        siblings = []
        for path, content in sorted(files.items()):
            if isinstance(content, bytes) and len(content) < LARGE_FILE_SIZE:
                entry: dict[str, Any] = {"blobId": blob_id(content), "size": len(content)}
                self.files[name, commit, path] = content
            else:
                entry = self._add_large_file(content)
                self.files[name, commit, path] = entry["lfs"]["sha256"]
            siblings.append({"rfilename": path} | entry)
        description = {
            "siblings": siblings,
            "id": name.removeprefix("datasets/"),
            "sha": commit,
            "lastModified": "2001-01-01T00:00:00.000Z",
            "tags": ["region:us", *([f"license:{licence}"] if licence else [])],
        }
        self.revisions[name, branch] = self.revisions[name, commit] = description
        return commit
