"""A client of the standalone gateway's proxy, with raw CONNECT and SOCKS5 handshakes."""

import base64
import socket
import subprocess
import urllib.parse
from pathlib import Path
from typing import Any

from lab import wire


class Client:
    def __init__(self, info: dict[str, Any], trusted: Path) -> None:
        self.info, self.trusted = info, trusted
        self.id, self.name, self.url = info["id"], info["name"], info["proxy_url"]
        parts = urllib.parse.urlsplit(self.url)
        self.proxy_address, self.token = (str(parts.hostname), parts.port), str(parts.password)
        basic = base64.b64encode(f"{parts.username}:{self.token}".encode()).decode()
        self.credentials = f"Proxy-Authorization: Basic {basic}"

    def curl(self, *arguments: Any, scheme: str = "http") -> "subprocess.CompletedProcess[str]":
        proxy = self.url.replace("http", scheme, 1)
        command = ["curl", "-q", "-sS", "-m", "20", "--cacert", self.trusted, "-x", proxy]
        words = [str(word) for word in [*command, *arguments]]
        return subprocess.run(words, capture_output=True, text=True)

    def open(self) -> socket.socket:
        return socket.create_connection(self.proxy_address, timeout=60)

    def tunnel(self, target: str) -> tuple[socket.socket, int]:
        """Sends CONNECT. Returns the connection and the response's status."""
        connection = self.open()
        connection.sendall(wire.connect(target, self.credentials))
        return connection, wire.read_response(connection)[0]

    def socks(self, host: bytes, port: int, command: int = 1) -> tuple[socket.socket, int]:
        """Sends a SOCKS5 request. Returns the connection and the reply code."""
        connection = self.open()
        password = b"\x01" + wire.prefixed(b"u", 1) + wire.prefixed(self.token.encode(), 1)
        request = bytes([5, command, 0, 3]) + wire.prefixed(host, 1) + port.to_bytes(2, "big")
        connection.sendall(b"\x05\x01\x02" + password + request)
        return connection, wire.read_exactly(connection, 14)[5]
