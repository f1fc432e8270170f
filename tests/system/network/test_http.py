"""Plain HTTP, where the gateway checks each request and serialises it again for the origin."""

import random
import socket

import pytest

from lab import wire
from lab.servers import ScriptedServer
from lab.world import ADDRESSES

RAW = ADDRESSES["raw.test"]


@pytest.fixture(scope="module")
def gateway(gateway, attach_mode):
    gateway.attach_mode = attach_mode
    return gateway


@pytest.fixture(scope="module")
def box(gateway):
    return gateway.attach(allow=["ok.test", "raw.test", "alias.test"])


def test_every_request_on_a_connection_is_checked_against_the_policy(world, box):
    before = len(world.web.requests())
    with box.connect("ok.test", 80) as connection:
        connection.sendall(wire.get("ok.test", "/n11") + wire.get("bad.test", "/n11"))
        assert wire.read_response(connection)[0] == 200
        status, head, _ = wire.read_response(connection)
        assert status == 403 and b"\r\nProxy-Status: " in head
    assert [seen[1] for seen in world.web.requests()[before:] if seen[3] == "/n11"] == ["ok.test"]


def test_a_second_allowed_host_goes_to_its_own_origin(box):
    with box.connect("ok.test", 80) as connection:
        for name, site in [("ok.test", "ok.test"), ("alias.test", "x.cdn.test")] * 2:
            connection.sendall(wire.get(name))
            assert wire.read_response(connection)[2].decode().split()[-1] == ADDRESSES[site]


@pytest.mark.parametrize(
    "fields",
    [
        ["Content-Length: 1", "Content-Length: 2"],
        ["Content-Length: 5", "Transfer-Encoding: chunked"],
        ["Transfer-Encoding: chunked", "Content-Length: 5"],
        ["Content-Length: +5"],
        ["Transfer-Encoding: xchunked"],
        ["Transfer-Encoding : chunked"],
        ["Host: bad.test"],
        ["A: b", " folded"],
        ["A: b\nHost: bad.test"],
    ],
    ids=str,
)
def test_ambiguous_framing_gets_400_and_a_closed_connection(world, box, fields):
    before = world.contacts()[ADDRESSES["ok.test"], 80]
    with box.connect("ok.test", 80) as connection:
        connection.sendall(wire.get("ok.test", "/", *fields) + b"0\r\n\r\n" + wire.get("ok.test"))
        assert wire.read_response(connection)[0] == 400
        assert wire.read_to_end(connection) == b""
    assert world.contacts()[ADDRESSES["ok.test"], 80] == before


def test_an_absolute_target_cannot_differ_from_host(box):
    with box.connect("ok.test", 80) as connection:
        connection.sendall(wire.get("ok.test", "http://bad.test/"))
        assert wire.read_response(connection)[0] == 400


def test_an_oversized_request_head_gets_431(box):
    with box.connect("ok.test", 80) as connection:
        connection.sendall(wire.get("ok.test", "/", "A: " + "b" * 70000))
        assert wire.read_response(connection)[0] == 431


@pytest.mark.parametrize("framing", [[], ["-H", "Transfer-Encoding: chunked"]], ids=str)
def test_large_request_and_response_bodies_pass_intact(world, box, tmp_path, framing):
    content = random.Random(3).randbytes(5 << 20)
    (tmp_path / "up").write_bytes(content)
    assert box.curl(*framing, "-fT", tmp_path / "up", "http://ok.test/files/body").returncode == 0
    assert box.curl("-fo", tmp_path / "down", "http://ok.test/files/body").returncode == 0
    assert (tmp_path / "down").read_bytes() == content
    assert f"Content-Length: {len(content)}" in box.curl("-I", "http://ok.test/files/body").stdout
    (world.files / "body").unlink()


def test_a_response_streams_and_keeps_its_trailers(world, box):
    def in_two_parts(peer):
        wire.read_head(peer)
        peer.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n")
        resume.recv(1)
        peer.sendall(b"3\r\ntwo\r\n0\r\nDone: yes\r\n\r\n")

    resume, signal = socket.socketpair()
    with ScriptedServer(world, RAW, 80, in_two_parts), box.connect("raw.test", 80) as connection:
        connection.sendall(wire.get("raw.test", "/", "Connection: close"))
        wire.read_head(connection)
        assert wire.read_exactly(connection, 8) == b"3\r\none\r\n"
        signal.sendall(b"!")
        assert wire.read_to_end(connection) == b"3\r\ntwo\r\n0\r\nDone: yes\r\n\r\n"


def test_only_websocket_upgrades_pass(world, box):
    heads = []

    def switch(peer):
        heads.append(wire.read_head(peer))
        protocol = b"websocket" if b"websocket" in heads[-1] else b"h2c"
        peer.sendall(
            b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: %s\r\n\r\nfirst" % protocol
        )
        peer.sendall(peer.recv(100))

    with ScriptedServer(world, RAW, 80, switch):
        with box.connect("raw.test", 80) as connection:
            connection.sendall(
                wire.get("raw.test", "/", "Connection: upgrade", "Upgrade: websocket")
            )
            assert wire.read_head(connection).startswith(b"HTTP/1.1 101")
            connection.sendall(b"second")
            assert wire.read_to_end(connection) == b"firstsecond"
        with box.connect("raw.test", 80) as connection:
            connection.sendall(wire.get("raw.test", "/", "Connection: upgrade", "Upgrade: h2c"))
            assert wire.read_response(connection)[0] == 502
    assert b"h2c" not in heads[1]


@pytest.mark.parametrize(
    "reply",
    [b"", b"junk\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab"],
)
def test_a_malformed_origin_response_gives_502(world, box, reply):
    with ScriptedServer(world, RAW, 80, lambda peer: wire.read_head(peer) and peer.sendall(reply)):
        assert box.curl("-i", "http://raw.test/").stdout.startswith("HTTP/1.1 502")


def test_the_record_has_the_path_and_status_but_no_query_or_header(gateway):
    box = gateway.attach(allow=["ok.test"])
    box.curl("-H", "Authorization: hunter2", "http://ok.test/files/none?token=hunter2")
    (record,) = gateway.records("--sandbox", box.name, "--type", "http")
    assert (record["method"], record["path"], record["status"]) == ("GET", "/files/none", 404)
    assert "hunter2" not in gateway.cli_ok("log", "--json")
