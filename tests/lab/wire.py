"""Builds and reads raw protocol messages, for cases that ordinary clients cannot produce."""

import contextlib
import socket
import struct

ACCESS_DENIED = b"\x15\x03\x03\x00\x02\x02\x31"
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


def prefixed(body: bytes, width: int) -> bytes:
    return len(body).to_bytes(width, "big") + body


def extension(kind: int, body: bytes) -> bytes:
    return kind.to_bytes(2, "big") + prefixed(body, 2)


def client_hello(name: bytes | None, before: bytes = b"", record_size: int = 16384) -> bytes:
    """Builds a TLS ClientHello with the extensions in `before`, followed by the SNI."""
    sni = b"" if name is None else extension(0, prefixed(b"\0" + prefixed(name, 2), 2))
    body = b"\x03\x03" + bytes(range(32)) + b"\0" + prefixed(b"\x13\x01\xc0\x2f", 2) + b"\x01\0"
    message = b"\x01" + prefixed(body + prefixed(before + sni, 2), 3)
    pieces = (message[i : i + record_size] for i in range(0, len(message), record_size))
    return b"".join(b"\x16\x03\x01" + prefixed(piece, 2) for piece in pieces)


def dns_query(*labels: bytes, kind: int = 1) -> bytes:
    name = b"".join(prefixed(label, 1) for label in labels)
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + name + struct.pack("!BHH", 0, kind, 1)


def read_to_end(connection: socket.socket) -> bytes:
    """Reads until the end of the stream or a reset."""
    received = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while data := connection.recv(1 << 16):
            received += data
    return bytes(received)


def read_exactly(connection: socket.socket, size: int) -> bytes:
    received = bytearray()
    while len(received) < size and (data := connection.recv(size - len(received))):
        received += data
    return bytes(received)


def read_head(connection: socket.socket) -> bytes:
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head


def read_response(connection: socket.socket) -> tuple[int, bytes, bytes]:
    """Reads a response that has a Content-Length or no body. Returns (status, head, body)."""
    head = read_head(connection)
    fields = (line.partition(b":") for line in head.lower().split(b"\r\n"))
    size = next((int(value) for name, _, value in fields if name == b"content-length"), 0)
    return int(head.split()[1]), head, read_exactly(connection, size)


def request(method: str, host: str, path: str = "/", *fields: str) -> bytes:
    return "\r\n".join([f"{method} {path} HTTP/1.1", f"Host: {host}", *fields, "", ""]).encode()


def get(host: str, path: str = "/", *fields: str) -> bytes:
    return request("GET", host, path, *fields)


def connect(target: str, *fields: str) -> bytes:
    return request("CONNECT", target, target, *fields)


def echo(connection: socket.socket) -> None:
    while data := connection.recv(1 << 16):
        connection.sendall(data)


def is_echoed(connection: socket.socket) -> bool:
    """Checks that an echo server still answers. Returns False if the connection is
    already closed.
    """
    try:
        connection.sendall(b"\0ping")
        return read_exactly(connection, 5) == b"\0ping"
    except (ConnectionResetError, BrokenPipeError):
        return False


def checksum(data: bytes) -> bytes:
    total = sum(struct.unpack(f"!{len(data) // 2}H", data))
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return struct.pack("!H", ~total & 0xFFFF)


def udp_packet(source: str, destination: str, port: int, payload: bytes) -> bytes:
    datagram = struct.pack("!4H", 40000, port, 8 + len(payload), 0) + payload
    start = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(datagram), 0, 0, 64, socket.IPPROTO_UDP)
    addresses = socket.inet_aton(source) + socket.inet_aton(destination)
    return start + checksum(start + addresses) + addresses + datagram
