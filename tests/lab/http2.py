"""An HTTP/2 client that gives a test control of every frame."""

import contextlib
import socket
import ssl
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
import h2.exceptions


@dataclass
class Reply:
    headers: dict[str, str] = field(default_factory=dict)
    trailers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    ended: bool = False
    reset: bool = False


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return (
        len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload
    )


class Http2:
    def __init__(self, connection: socket.socket, authority: str) -> None:
        self.socket, self.authority = connection, authority
        settings = h2.config.H2Configuration(
            header_encoding="latin-1",
            validate_outbound_headers=False,
            normalize_outbound_headers=False,
        )
        self.state = h2.connection.H2Connection(settings)
        self.replies: dict[int, Reply] = {}
        self.closed = False
        self.state.initiate_connection()
        self.flush()

    def flush(self) -> None:
        self.socket.sendall(self.state.data_to_send())

    def request(
        self, path: str, *fields: tuple[str, str], method: str = "GET", ends: bool = True
    ) -> int:
        stream = self.state.get_next_available_stream_id()
        head = {":method": method, ":scheme": "https", ":authority": self.authority, ":path": path}
        head |= {name: value for name, value in fields if name in head}
        rest = [(name, value) for name, value in fields if name not in head]
        self.state.send_headers(stream, [*head.items(), *rest], end_stream=ends)
        self.replies[stream] = Reply()
        self.flush()
        return int(stream)

    def receive(self) -> None:
        if self.closed:
            raise ConnectionError("the connection has ended")
        try:
            data = self.socket.recv(1 << 16)
        except (ConnectionError, ssl.SSLError):
            data = b""
        self.closed |= not data
        try:
            events = self.state.receive_data(data)
        except h2.exceptions.ProtocolError:  # h2 accepts no frames after a GOAWAY
            events, self.closed = [], True
        for event in events:
            reply = self.replies.get(getattr(event, "stream_id", 0), Reply())
            if isinstance(event, h2.events.ResponseReceived):
                reply.headers = dict(event.headers)
            elif isinstance(event, h2.events.TrailersReceived):
                reply.trailers = dict(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                reply.body += event.data
                self.state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            reply.ended |= isinstance(event, h2.events.StreamEnded)
            reply.reset |= isinstance(event, h2.events.StreamReset)
            self.closed |= isinstance(event, h2.events.ConnectionTerminated)
        if not self.closed:
            # The next read detects that the connection has closed.
            with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                self.flush()

    def wait(self, stream: int) -> Reply:
        while not (self.closed or self.replies[stream].ended or self.replies[stream].reset):
            self.receive()
        return self.replies[stream]

    def __enter__(self) -> "Http2":
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()
