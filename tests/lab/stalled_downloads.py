"""Downloads that a guest has stopped reading, and the kernel memory that they hold in proxyd."""

import contextlib
import re
import socket
import time
from collections.abc import Iterator

from lab import wire
from lab.gateway import Gateway
from lab.netns import Namespace
from lab.sandbox import Sandbox
from lab.world import ADDRESSES, OUTSIDE

ORIGIN = ADDRESSES["raw.test"]
SETTLE_TRIES = 50
PIECE = bytes(range(256)) * 4096


def send_bulk_data(peer: socket.socket) -> None:
    for _ in range(2000):
        peer.sendall(PIECE)


def _queues(namespace: Namespace, *selection: str) -> list[dict[str, int]]:
    listing = namespace.run("ss", "-Htmn", *selection, check=True).stdout
    return [
        {name: int(size) for name, size in re.findall(r"([a-z]+)(\d+)", memory)}
        for memory in re.findall(r"skmem:\((.*?)\)", listing)
    ]


def origin_sockets() -> list[dict[str, int]]:
    """Returns the `ss --memory` fields of each socket from the gateway to the origin."""
    return _queues(OUTSIDE, "dst", ORIGIN)


def socket_memory(gateway: Gateway) -> int:
    """Returns the bytes queued on proxyd's guest and origin sockets, once the total is stable."""
    total = -1
    for _ in range(SETTLE_TRIES):
        before = total
        total = sum(each["r"] + each["w"] for each in origin_sockets() + _queues(gateway.yard))
        if total == before:
            break
        time.sleep(0.3)
    return total


def read_and_discard(connection: socket.socket, size: int) -> None:
    while size > 0:
        got = connection.recv_into(bytearray(min(size, 1 << 20)), 0, socket.MSG_TRUNC)
        if got == 0:
            raise ConnectionError("the download ended early")
        size -= got


@contextlib.contextmanager
def stalled_downloads(
    box: Sandbox, port: int, count: int, read_first: int
) -> Iterator[list[socket.socket]]:
    """Opens downloads from raw.test. Reading `read_first` bytes makes the kernel grow the
    buffers.
    """
    address = box.resolve("raw.test")
    with contextlib.ExitStack() as stack:
        connections = []
        for _ in range(count):
            connections.append(connection := stack.enter_context(box.connect(address, port)))
            connection.sendall(wire.client_hello(b"raw.test"))
            read_and_discard(connection, read_first)
        yield connections
