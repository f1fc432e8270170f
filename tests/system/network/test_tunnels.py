"""Allowed connections carry their data intact, for both ordinary and unusual clients."""

import hashlib
import os
import random
import socket
import subprocess
import time

import dns.message
import dns.rrset
import pytest

from lab import wire
from lab.netns import wait_for
from lab.processes import cpu_seconds, descriptor_count, status_of
from lab.servers import Postgres, ScriptedResolver, ScriptedServer, Sshd
from lab.world import ADDRESSES, SPARE

RAW = ADDRESSES["raw.test"]
KEY_SHARE = wire.extension(51, random.Random(1).randbytes(1900))


def echo_at_end(peer):
    peer.sendall(wire.read_to_end(peer))


@pytest.fixture(scope="module")
def gateway(gateway, attach_mode):
    gateway.attach_mode = attach_mode
    return gateway


@pytest.fixture(scope="module")
def box(gateway):
    return gateway.attach(allow=["ok.test", "raw.test:443,7000", "git.test:22", "db.test:5432"])


def send_in_pieces(box, *pieces):
    with box.connect(RAW, 443) as connection:
        for piece in pieces:
            connection.sendall(piece)
            time.sleep(0.0005)
        connection.shutdown(socket.SHUT_WR)
        return wire.read_to_end(connection)


def test_a_large_client_hello_may_be_split_at_any_byte(world, box):
    allowed, denied = (wire.client_hello(name, KEY_SHARE) for name in (b"raw.test", b"bad.test"))
    with ScriptedServer(world, RAW, 443, echo_at_end) as server:
        for cut in range(1, len(allowed)):
            assert send_in_pieces(box, allowed[:cut], allowed[cut:]) == allowed, cut
        accepted = server.accepted
        for cut in [*range(1, 60), *range(len(denied) - 30, len(denied))]:
            with box.connect(RAW, 443) as connection:
                connection.sendall(denied[:cut])
                time.sleep(0.0005)
                connection.sendall(denied[cut:])
                assert wire.read_to_end(connection) == wire.ACCESS_DENIED, cut
        assert server.accepted == accepted


@pytest.mark.parametrize("record_size", [8, 1000, 1965])
def test_a_client_hello_may_span_several_records(world, box, record_size):
    hello = wire.client_hello(b"raw.test", KEY_SHARE, record_size)
    with ScriptedServer(world, RAW, 443, echo_at_end):
        assert send_in_pieces(box, hello) == hello


def test_a_client_hello_with_grease_ech_connects(world, box):
    outer = b"\0\0\x01\0\x01\x2a" + wire.prefixed(bytes(32), 2) + wire.prefixed(bytes(144), 2)
    hello = wire.client_hello(
        b"raw.test", wire.extension(0xFE0D, outer) + wire.extension(0x1A1A, b"")
    )
    with ScriptedServer(world, RAW, 443, echo_at_end):
        assert send_in_pieces(box, hello) == hello
    assert box.query_dns("raw.test", "HTTPS").answer == []


def test_a_server_banner_arrives_before_the_client_speaks(world, box):
    def greet(peer):
        peer.sendall(b"220 ready\r\n")
        peer.sendall(peer.recv(100).upper())

    with ScriptedServer(world, RAW, 7000, greet), box.connect("raw.test", 7000) as connection:
        assert connection.recv(100) == b"220 ready\r\n"
        connection.sendall(b"ehlo me\r\n")
        assert wire.read_to_end(connection) == b"EHLO ME\r\n"


def test_half_closed_connections_get_whole_replies_and_leak_nothing(world, gateway, box):
    (proxyd,) = gateway.pids("proxyd")
    address = box.resolve("raw.test")

    def round_trip(number):
        message = b"\0%d" % number * 500
        with box.connect(address, 7000) as connection:
            connection.sendall(message)
            connection.shutdown(socket.SHUT_WR)
            assert wire.read_to_end(connection) == message

    with ScriptedServer(world, RAW, 7000, echo_at_end):
        for number in range(10):
            round_trip(number)
        baseline = descriptor_count(proxyd)
        for number in range(1000):
            round_trip(number)
    wait_for(lambda: descriptor_count(proxyd) <= baseline, "descriptors to be closed")


def test_large_transfers_are_intact_and_counted(world, gateway, box, tmp_path):
    content = random.Random(2).randbytes(30 << 20)
    (tmp_path / "up").write_bytes(content)
    assert box.curl("-fT", tmp_path / "up", "https://ok.test/files/big").returncode == 0
    assert box.curl("-fo", tmp_path / "down", "https://ok.test/files/big").returncode == 0
    assert (
        hashlib.sha256((tmp_path / "down").read_bytes()).digest()
        == hashlib.sha256(content).digest()
    )
    (world.files / "big").unlink()

    def closes():
        found = gateway.records("--sandbox", box.name, "--type", "close", "--host", "ok.test")
        return found if len(found) == 2 else None

    up, down = wait_for(closes, "both records")
    assert len(content) < up["bytes_up"] < len(content) * 1.01
    assert len(content) < down["bytes_down"] < len(content) * 1.01
    assert up["address"] == ADDRESSES["ok.test"]


def test_a_client_that_does_not_read_applies_backpressure_to_the_origin(world, box):
    sent = [0]

    def flood(peer):
        peer.settimeout(1)
        try:
            while sent[0] < 1 << 30:
                sent[0] += peer.send(bytes(1 << 20))
        finally:
            sent.append(0)

    with ScriptedServer(world, RAW, 7000, flood), box.connect("raw.test", 7000) as connection:
        wait_for(lambda: len(sent) == 2, "the origin to be held up")
        assert sent[0] < 64 << 20
        connection.shutdown(socket.SHUT_WR)
        assert len(wire.read_to_end(connection)) == sent[0]


def test_a_connection_that_the_origin_refuses_is_recorded(gateway, box):
    with box.connect("raw.test", 7000) as connection:
        assert wire.read_to_end(connection) == b""
    assert (
        gateway.records("--sandbox", box.name, "--type", "close")[-1]["reason"] == "connect_refused"
    )


def test_silent_connections_time_out(world, make_gateway):
    gateway = make_gateway(timeouts={"greeting": "1s", "idle": "1s"}).start()
    box = gateway.attach(allow=["raw.test:443,7000"])
    with (
        ScriptedServer(world, RAW, 7000, wire.read_to_end),
        box.connect("raw.test", 443) as silent,
        box.connect("raw.test", 7000) as idle,
    ):
        idle.sendall(b"\0")
        assert wire.read_to_end(silent) == wire.read_to_end(idle) == b""
    assert gateway.records("--type", "close")[-1]["reason"] == "idle_timeout"


def test_an_unreachable_address_does_not_delay_a_working_address(world, make_gateway):
    def both_families(query, _):
        reply, kind = dns.message.make_response(query), query.question[0].rdtype
        address = ADDRESSES["ok.test"] if kind == 1 else "2001:db8::dead"
        reply.answer.append(dns.rrset.from_text("ok.test.", 60, "IN", kind, address))
        return reply

    with ScriptedResolver(world, SPARE[0], both_families):
        gateway = make_gateway(dns={"upstreams": [SPARE[0]]}, timeouts={"connect": "60s"}).start()
        assert "hello" in gateway.attach(allow=["ok.test"]).curl("https://ok.test/").stdout


def test_git_clones_over_stock_ssh(world, box, tmp_path):
    script = (
        "git init -q origin && cd origin && echo hi >file && git add file && git commit -qm one"
    )
    author = {
        f"GIT_{who}_{what}": "lab" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    subprocess.run(["sh", "-c", script], cwd=tmp_path, env=os.environ | author, check=True)
    with Sshd(world, tmp_path, ADDRESSES["git.test"], 22) as sshd:
        source = f"root@git.test:{tmp_path}/origin"
        done = box.run(
            "git", "-c", f"core.sshCommand={sshd.client}", "clone", source, tmp_path / "clone"
        )
    assert (tmp_path / "clone" / "file").read_text() == "hi\n", done.stderr


def test_psql_reaches_postgresql_by_name(world, box):
    with Postgres(world, world.directory / f"postgresql-{box.name}", ADDRESSES["db.test"]):
        done = box.run("psql", "-h", "db.test", "-U", "postgres", "-Atc", "select 6 * 7")
    assert done.stdout == "42\n", done.stderr


def test_proxyd_recovers_after_running_out_of_descriptors(make_gateway):
    gateway = make_gateway().start()
    box = gateway.attach(allow=["ok.test"])
    assert box.curl("https://ok.test/").returncode == 0
    (proxyd,) = gateway.pids("proxyd")
    uid, gid = (status_of(proxyd)[field].split()[0] for field in ("Uid", "Gid"))
    as_owner = ["setpriv", "--reuid", uid, "--regid", gid, "--clear-groups"]
    subprocess.run([*as_owner, "prlimit", "-p", str(proxyd), "--nofile=40:"], check=True)

    connections = [box.connect(ADDRESSES["ok.test"], 443) for _ in range(80)]
    wait_for(lambda: descriptor_count(proxyd) >= 39, "descriptors to run out")
    before = cpu_seconds(proxyd)
    time.sleep(1)
    assert cpu_seconds(proxyd) - before < 0.3
    for connection in connections:
        connection.close()
    wait_for(lambda: box.curl("https://ok.test/").returncode == 0, "service")
    assert gateway.pids("proxyd") == [proxyd]
