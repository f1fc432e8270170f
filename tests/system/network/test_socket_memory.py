"""The kernel memory for a sandbox's connections is bounded, without slowing its downloads."""

import socket
import time

import pytest

from lab import wire
from lab.disk import MIB
from lab.netns import wait_for
from lab.servers import ScriptedServer
from lab.stalled_downloads import (
    ORIGIN,
    PIECE,
    origin_sockets,
    read_and_discard,
    send_bulk_data,
    socket_memory,
    stalled_downloads,
)


@pytest.fixture
def box(gateway):
    yield (created := gateway.attach(allow=["raw.test:443,7000"]))
    gateway.cli_ok("detach", created.name)


@pytest.fixture
def endless_origin(world):
    with ScriptedServer(world, ORIGIN, 443, send_bulk_data):
        yield


@pytest.mark.parametrize("read_first", [0, 8 * MIB], ids=["at once", "once they are fast"])
def test_100_stalled_downloads_hold_at_most_64_mib(gateway, box, endless_origin, read_first):
    with stalled_downloads(box, 443, 100, read_first) as connections:
        assert 4 * MIB < socket_memory(gateway) <= 64 * MIB
        for connection in connections[::20]:
            assert wire.read_exactly(connection, 2 * MIB) == PIECE * 2


def test_a_downloads_buffer_grows_back_once_the_other_downloads_close(gateway, box, endless_origin):
    def receive_buffer():
        return max(each["rb"] for each in origin_sockets())

    with stalled_downloads(box, 443, 1, 200 * MIB) as (first,):
        grown = receive_buffer()
        with stalled_downloads(box, 443, 30, 8 * MIB):
            wait_for(lambda: receive_buffer() < 256 * 1024 < grown, "the buffers to shrink")
        wait_for(lambda: len(origin_sockets()) == 1, "the others to close")
        read_and_discard(first, 64 * MIB)
        assert receive_buffer() >= min(grown, MIB)


def test_a_closed_connection_with_unsent_data_still_counts_and_is_delivered(world, gateway):
    policy = '{network: {egress: {allow: ["raw.test:7000"]}}, limits: {connections: 2}}'
    box = gateway.attach("--policy", gateway.write("two.yaml", policy))
    answer = PIECE[:24_000]

    def download():
        connection = box.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        connection.connect((box.resolve("raw.test"), 7000))
        connection.sendall(b"\0get")
        connection.shutdown(socket.SHUT_WR)
        return connection

    def reply(peer):
        wire.read_to_end(peer)
        peer.sendall(answer)

    with ScriptedServer(world, ORIGIN, 7000, reply), download() as first, download() as second:
        wait_for(lambda: len(gateway.records("--sandbox", box.name, "--type=close")) == 2, "both")
        with pytest.raises(OSError), download() as third:
            third.recv(1)
        assert gateway.records("--sandbox", box.name, "--reason=connection_limit")
        assert wire.read_to_end(first) == wire.read_to_end(second) == answer
        time.sleep(0.3)  # wait for the guest's last acknowledgement
        with download() as fourth:
            assert wire.read_to_end(fourth) == answer
