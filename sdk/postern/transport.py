"""HTTP calls to the gateway. Each call has its own connection, so that threads can share
a client.
"""

import contextlib
import http.client
import json
import os
import socket
import ssl
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import IO, Any

from postern.errors import ApiError, Unreachable

Json = dict[str, Any]
Upload = bytes | IO[bytes]

CONNECT_SECONDS = 30
PIECE_SIZE = 1 << 16


def default_address() -> str:
    state = os.environ.get("POSTERN_STATE_DIR") or "/var/lib/postern"
    return os.environ.get("POSTERN_URL") or os.path.join(state, "api.sock")


def without_none(**members: Any) -> Json:
    return {key: value for key, value in members.items() if value is not None}


def target_of(route: str, names: tuple[Any, ...], query: Mapping[str, Any] | None) -> str:
    path = route.format(*(urllib.parse.quote(str(name), safe="") for name in names))
    pairs = {
        k: json.dumps(v) if isinstance(v, bool) else v
        for k, v in without_none(**query or {}).items()
    }
    return f"{path}?{urllib.parse.urlencode(pairs, doseq=True)}" if pairs else path


def raise_problem(response: http.client.HTTPResponse) -> None:
    text, wait = response.read(), response.getheader("Retry-After", "")
    try:
        problem = dict(json.loads(text))
    except (ValueError, TypeError):
        problem = {"status": response.status, "detail": f"{response.status} {response.reason}"}
    raise ApiError.of(problem, float(wait) if wait.isdigit() else None)


class Transport:
    def __init__(self, address: str, token: str | None, ca_file: str | None, timeout: float):
        self.address, self.timeout = address, timeout
        self.url = urllib.parse.urlsplit(address)
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.tls = (
            ssl.create_default_context(cafile=ca_file) if self.url.scheme == "https" else None
        )
        if "://" in address and self.url.scheme not in ("http", "https"):
            raise ValueError(f"{address} is neither a socket's path nor an http(s) URL")

    def connect(self) -> socket.socket:
        with contextlib.ExitStack() as undo:
            if self.url.netloc:
                endpoint = (self.url.hostname, self.url.port or (443 if self.tls else 80))
                stream = undo.enter_context(socket.create_connection(endpoint, CONNECT_SECONDS))
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            else:
                stream = undo.enter_context(socket.socket(socket.AF_UNIX))
                stream.connect(self.address)
            if self.tls:
                stream = self.tls.wrap_socket(stream, server_hostname=self.url.hostname)
            undo.pop_all()
        stream.settimeout(self.timeout)
        return stream

    @contextlib.contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"cannot talk to the gateway at {self.address}: {error!r}") from error

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        route: str,
        *names: Any,
        query: Mapping[str, Any] | None = None,
        body: Json | None = None,
        upload: Upload | None = None,
        headers: Mapping[str, str] | None = None,
        no_timeout: bool = False,
    ) -> Iterator[http.client.HTTPResponse]:
        connection = http.client.HTTPConnection(self.url.netloc or "postern", blocksize=PIECE_SIZE)
        fields = self.headers | dict(headers or {})
        if body is not None:
            upload = json.dumps(body).encode()
            fields["Content-Type"] = "application/json"
        with contextlib.closing(connection):
            with self.translate_errors():
                connection.sock = self.connect()
                connection.sock.settimeout(None if no_timeout else self.timeout)
                # The gateway may send an error and close before it has read the whole body.
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(method, target_of(route, names, query), upload, fields)
                response = connection.getresponse()
                if response.status >= 300:
                    raise_problem(response)
            with response:
                yield response

    def call(self, method: str, route: str, *names: Any, **options: Any) -> Json:
        return dict(json.loads(b"".join(self.pieces(method, route, *names, **options)) or "{}"))

    def pieces(self, method: str, route: str, *names: Any, **options: Any) -> Iterator[bytes]:
        with self.open(method, route, *names, **options) as response, self.translate_errors():
            while piece := response.read1(PIECE_SIZE):
                yield piece

    def lines(self, method: str, route: str, *names: Any, **options: Any) -> Iterator[bytes]:
        rest = b""
        for piece in self.pieces(method, route, *names, **options):
            *complete, rest = (rest + piece).split(b"\n")
            yield from complete

    def objects(self, method: str, route: str, *names: Any, **options: Any) -> Iterator[Json]:
        """Yields the objects of a JSON Lines response. An object with an `error` raises
        ApiError.
        """
        for line in filter(None, self.lines(method, route, *names, **options)):
            if "error" in (each := json.loads(line)):
                raise ApiError.of(each["error"])
            yield each
