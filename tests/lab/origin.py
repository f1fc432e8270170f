"""An origin that records its requests: api.test over HTTP/1.1, and h2.test behind nginx."""

import hashlib
import http.server
import json
import os
import queue
import socket
import ssl
import subprocess
import urllib.parse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any

from lab.servers import Nginx, ScriptedServer
from lab.world import ADDRESSES, World

KEPT_MAX = 1 << 20


@dataclass
class ReceivedRequest:
    method: str
    target: str
    headers: Message
    body: bytes = b""  # at most the first KEPT_MAX bytes
    size: int = 0
    digest: str = ""


def with_tls(
    certificate: Path, key: Path, script: Callable[[socket.socket], Any]
) -> Callable[[socket.socket], None]:
    """Wraps a ScriptedServer's script in TLS."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["http/1.1"])

    def serve(connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with context.wrap_socket(connection, server_side=True) as inner:
            script(inner)

    return serve


def scripted_origin(world: World, script: Callable[[socket.socket], Any]) -> ScriptedServer:
    """Serves https://raw.test with this script."""
    inner = with_tls(world.certificate, world.key, script)
    return ScriptedServer(world, ADDRESSES["raw.test"], 443, inner)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Any

    def log_message(self, *_: Any) -> None:
        pass

    def body_chunks(self) -> Iterator[bytes]:
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline() or b"0", 16):
                yield self.rfile.read(size + 2)[:-2]
            while self.rfile.readline().strip():
                pass
        left = int(self.headers["Content-Length"] or 0)
        while left and (piece := self.rfile.read(min(left, 1 << 16))):
            left -= len(piece)
            yield piece

    def reply(self, body: bytes, status: int = 200, **fields: str) -> None:
        self.send_response(status)
        for name, value in (fields | {"Content-Length": str(len(body))}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def stream_events(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while event := self.server.events.get(timeout=60):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")

    def run_git(self, seen: ReceivedRequest) -> None:
        if self.server.git_credentials not in (None, self.headers["Authorization"]):
            self.reply(b"", 401, WWW_Authenticate='Basic realm="git"')
            return
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.repositories),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "anyone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": urllib.parse.unquote(path),
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
        }
        done = subprocess.run(
            ["git", "http-backend"], input=seen.body, env=variables, capture_output=True
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.reply(body, int(fields.pop("Status", "200")[:3]), **fields)

    def answer(self) -> None:
        self.server.seen.append(seen := ReceivedRequest(self.command, self.path, self.headers))
        digest = hashlib.sha256()
        for piece in self.body_chunks():
            digest.update(piece)
            seen.size += len(piece)
            seen.body += piece if seen.size <= KEPT_MAX else b""
        seen.digest = digest.hexdigest()
        if self.path.startswith("/echo"):
            echo = {"headers": dict(self.headers), "body": seen.body.decode()}
            self.reply(json.dumps(echo).encode(), X_Echo=self.headers["Authorization"] or "none")
        elif self.path.startswith("/zeros/"):
            self.reply(bytes(int(self.path.split("/")[2])))
        elif self.path == "/events":
            self.stream_events()
        elif ".git/" in self.path:
            self.run_git(seen)
        else:
            self.reply(b"hello\n")

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer


class Origin:
    """Serves /echo, /zeros/SIZE, /events and git's smart HTTP, and "hello" at any other path."""

    def __init__(self, world: World) -> None:
        self.seen: list[ReceivedRequest] = []
        self.events: queue.Queue[bytes] = queue.Queue()  # an empty event ends the stream
        self.repositories = world.directory / "repositories"
        self.git_credentials: str | None = None
        api, front = ADDRESSES["api.test"], ADDRESSES["h2.test"]
        site = f"""server {{
            listen {front}:443 ssl http2;
            ssl_certificate {world.certificate}; ssl_certificate_key {world.key};
            ssl_protocols TLSv1.2 TLSv1.3; large_client_header_buffers 4 32k;
            location / {{
                proxy_pass http://{api}; proxy_http_version 1.1;
                proxy_buffering off; proxy_request_buffering off;
                proxy_set_header Host $host; proxy_set_header X-Protocol $server_protocol;
            }}
        }}"""
        self.servers: list[Any] = [
            ScriptedServer(world, api, 80, self.serve),
            ScriptedServer(world, api, 443, with_tls(world.certificate, world.key, self.serve)),
            Nginx(world, world.directory / "front", site, (front, 443)),
        ]

    def serve(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        Handler(connection, ("", 0), self)  # type: ignore[arg-type]

    def __enter__(self) -> "Origin":
        return self

    def __exit__(self, *_: object) -> None:
        for server in self.servers:
            server.stop()
