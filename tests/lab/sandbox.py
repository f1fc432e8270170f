"""An attached namespace, and what a guest does from inside it."""

import contextlib
import http.client
import os
import socket
import ssl
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dns.message
import dns.query

from lab import wire
from lab.netns import Namespace
from lab.world import ADDRESSES

AT_ANY_TIME = 0x200000  # X509_V_FLAG_NO_CHECK_TIME, for a gateway whose clock has been moved
SMALL = {"memory": "160MiB", "disk": "64MiB"}  # enough for a launched one to run a few commands


class Sandbox(Namespace):
    def __init__(self, path: Path, facts: dict[str, Any], trusted: Path) -> None:
        super().__init__(path)
        self.facts, self.trusted = facts, trusted
        self.id, self.name = facts["id"], facts["name"]
        self.address, self.gateway = facts["address"], facts["gateway"]

    def curl(self, *arguments: Any) -> "subprocess.CompletedProcess[str]":
        return self.run("curl", "-q", "-sS", "-m", "20", "--cacert", self.trusted, *arguments)

    def shell(self, script: str, **options: Any) -> "subprocess.CompletedProcess[Any]":
        """With no variables but those that `attach` gave."""
        variables = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0"} | self.facts["env"]
        return self.run("sh", "-c", script, env=variables, **options)

    def inspected(
        self, name: str, *protocols: str, port: int = 443, checks: int = ssl.VERIFY_X509_STRICT
    ) -> ssl.SSLSocket:
        return self.inspected_on(self.connect(name, port), name, *protocols, checks=checks)

    def inspected_on(
        self, plain: socket.socket, name: str, *protocols: str, checks: int = AT_ANY_TIME
    ) -> ssl.SSLSocket:
        """A connection whose certificate is for `name`, and from the gateway's CA."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(Path(self.facts["ca_bundle"]).with_name("ca.pem"))
        context.verify_flags |= checks
        context.set_alpn_protocols(protocols or ["http/1.1"])
        return context.wrap_socket(plain, server_hostname=name)

    def fetch(
        self, place: str, method: str = "GET", **headers: str
    ) -> tuple[http.client.HTTPResponse, bytes]:
        """HOST/PATH, over TLS that the gateway opens."""
        host, _, path = place.partition("/")
        with contextlib.closing(http.client.HTTPConnection(host)) as connection:
            connection.sock = self.inspected(host, checks=AT_ANY_TIME)
            connection.sock.settimeout(60)
            fields = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, f"/{path}", headers=fields)
            return (response := connection.getresponse()), response.read()

    def outcome(self, place: str, method: str = "GET", **headers: str) -> str:
        """ "served", or the reason that the refusal gives."""
        response, _ = self.fetch(place, method, **headers)
        return "served" if response.status < 300 else response.headers["Proxy-Status"].split('"')[1]

    def ask(
        self, name: Any, kind: str = "A", server: str = "", tcp: bool = False, **options: Any
    ) -> dns.message.Message:
        query = dns.message.make_query(name, kind, **options)
        with self.entered():
            if tcp:
                return dns.query.tcp(query, server or self.gateway, timeout=10)
            return dns.query.udp(query, server or self.gateway, timeout=10)

    def ask_many(self, stem: str, count: int) -> None:
        """For STEM0.test and so on: a quick way to fill the log."""
        for number in range(count):
            self.ask(f"{stem}{number}.test")

    def request_until(
        self, path: str, is_done: Callable[[list[int]], bool], most: int
    ) -> list[int]:
        """The statuses of plain requests to ok.test, a hundred on each connection."""
        statuses: list[int] = []
        while not is_done(statuses) and len(statuses) < most:
            with self.connect(ADDRESSES["ok.test"], 80) as connection:
                for _ in range(100):
                    connection.sendall(wire.get("ok.test", path))
                    statuses.append(wire.read_response(connection)[0])
        return statuses

    def resolve(self, name: str) -> str:
        answer = self.ask(name).answer
        if not answer:
            raise OSError(f"{name} has no address")
        return str(answer[0][0])

    def connect(self, host: str, port: int) -> socket.socket:
        address = host if host.replace(".", "").isdigit() else self.resolve(host)
        connection = self.socket()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            connection.connect((address, port))
        except OSError:
            connection.close()
            raise
        return connection

    def secure(self, connection: socket.socket, name: str | None) -> ssl.SSLSocket:
        """Shakes hands, showing `name`. The certificate must be the lab's, for whatever name."""
        context = ssl.create_default_context(cafile=self.trusted)
        context.check_hostname = False
        return context.wrap_socket(connection, server_hostname=name)
