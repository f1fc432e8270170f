"""A minimal WebSocket client (RFC 6455), for the stream of an attached command."""

import base64
import contextlib
import http.client
import os
import selectors
import ssl
import struct
import threading

from postern.errors import Unreachable
from postern.transport import PIECE_SIZE, Transport, raise_problem

TEXT, BINARY = 1, 2
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def masked_frame(kind: int, payload: bytes) -> bytes:
    """Builds a client frame. The mask is zero: masking only protects caches from browser
    scripts.
    """
    size = len(payload)
    if size < 126:
        head = struct.pack("!BB4x", 0x80 | kind, 0x80 | size)
    elif size < 1 << 16:
        head = struct.pack("!BBH4x", 0x80 | kind, 0x80 | 126, size)
    else:
        head = struct.pack("!BBQ4x", 0x80 | kind, 0x80 | 127, size)
    return head + payload


class WebSocket:
    """One thread may send while another receives."""

    def __init__(self, transport: Transport, target: str) -> None:
        self._transport, self._unread = transport, bytearray()
        self._socket_lock, self._send_lock = threading.Lock(), threading.Lock()
        fields = transport.headers | {
            "Host": transport.url.netloc or "postern",
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
        }
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        with transport.translate_errors(), contextlib.ExitStack() as undo:
            self._stream = undo.enter_context(transport.connect())
            self._stream.sendall(f"GET {target} HTTP/1.1\r\n{head}\r\n".encode())
            self._read_head()
            self._stream.setblocking(False)
            undo.pop_all()

    def _read_head(self) -> None:
        response = http.client.HTTPResponse(self._stream)
        response.fp.close()
        # Read unbuffered, because a buffer would also consume the first frames.
        response.fp = self._stream.makefile("rb", 0)  # type: ignore[assignment]
        with response:
            response.begin()
            if response.status != 101:
                raise_problem(response)

    def _wait(self, event: int) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._stream, event)
            selector.select(1)

    def send(self, kind: int, payload: bytes) -> None:
        rest = memoryview(masked_frame(kind, payload))
        with self._send_lock, self._transport.translate_errors():
            while rest:
                try:
                    with self._socket_lock:
                        rest = rest[self._stream.send(rest) :]
                except WOULD_BLOCK:
                    self._wait(selectors.EVENT_WRITE)

    def _read_exactly(self, size: int) -> bytes:
        while len(self._unread) < size:
            try:
                with self._socket_lock:
                    piece = self._stream.recv(PIECE_SIZE)
            except WOULD_BLOCK:
                self._wait(selectors.EVENT_READ)
                continue
            if not piece:
                raise Unreachable("the command's stream ended before the command")
            self._unread += piece
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    def receive(self) -> tuple[int, bytes]:
        """Returns (opcode, payload). The gateway never fragments a message, and needs no pongs."""
        with self._transport.translate_errors():
            first, size = self._read_exactly(2)
            if size >= 126:
                size = int.from_bytes(self._read_exactly(2 if size == 126 else 8))
            return first & 0x0F, self._read_exactly(size)

    def close(self) -> None:
        self._stream.close()
