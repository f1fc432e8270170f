"""Every pairing of HTTP/1.1 and HTTP/2 through inspection, streamed without delay or buffering."""

import contextlib
import hashlib
import random
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import rpc, wire
from lab.http2 import Http2, frame
from lab.netns import wait_for
from lab.origin import scripted_origin
from lab.processes import status_kib
from lab.servers import Daemon, ScriptedServer
from lab.world import ADDRESSES

RAW = ADDRESSES["raw.test"]
RULES = [f"{host}/**" for host in ("api.test", "h2.test", "raw.test", "grpc.test:443")]
VERSIONS = {"--http1.1": "1.1", "--http2": "2"}
pairings = pytest.mark.parametrize(
    ("version", "host"), [(v, host) for v in VERSIONS for host in ("api.test", "h2.test")]
)


@pytest.fixture
def sandbox(gateway):
    created = gateway.attach(allow=RULES)
    created.trusted = created.info["ca_bundle"]
    return created


def requests_of(gateway, sandbox):
    return gateway.records("--sandbox", sandbox.id, "--type", "http")


@pairings
def test_large_bodies_pass_intact_and_are_counted(
    gateway, origin, sandbox, tmp_path, version, host
):
    data = random.Random(1).randbytes(20_000_000)
    (tmp_path / "up").write_bytes(data)
    report = ["-w", "%{http_version} %{size_download}", "-o", "/dev/null"]
    done = sandbox.curl(version, *report, "-T", tmp_path / "up", f"https://{host}/zeros/30000000")
    assert done.stdout == f"{VERSIONS[version]} 30000000", done.stderr
    (seen,) = origin.seen
    assert seen.digest == hashlib.sha256(data).hexdigest()
    assert (
        seen.headers["X-Protocol"]
        == {"api.test": None, "h2.test": f"HTTP/{float(VERSIONS[version])}"}[host]
    )
    (record,) = requests_of(gateway, sandbox)
    assert (record["method"], record["bytes_up"], record["bytes_down"]) == ("PUT", 2e7, 3e7)


@pairings
def test_a_body_of_unknown_length_and_a_head_response_pass(origin, sandbox, version, host):
    url = f"https://{host}/echo"
    done = sandbox.shell(f"echo piped | curl -sS {version} -T - {url}; curl -sSI {version} {url}")
    assert '"body": "piped\\n"' in done.stdout and "content-length" in done.stdout.lower()
    assert (done.returncode, [seen.method for seen in origin.seen]) == (0, ["PUT", "HEAD"])


@pairings
def test_each_server_sent_event_arrives_before_the_next_is_sent(origin, sandbox, version, host):
    command = ["curl", "-qsSN", "-m", 20, version, "--cacert", sandbox.trusted]
    with sandbox.start(*command, f"https://{host}/events", stdout=subprocess.PIPE) as curl:
        for number in range(3):
            origin.events.put(b"data: %d\n" % number)
            assert curl.stdout.readline() == b"data: %d\n" % number
        origin.events.put(b"")
    assert curl.returncode == 0


@pytest.mark.parametrize("version", VERSIONS)
def test_an_origin_may_take_two_minutes_to_send_its_headers(world, make_gateway, version):
    gateway = make_gateway().with_test_clock().start()
    sandbox = gateway.attach(allow=RULES)

    def respond_late(peer):
        wire.read_head(peer)
        gateway.advance(121)
        time.sleep(1.5)  # let the gateway check its deadlines
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nlate")

    with scripted_origin(world, respond_late):
        assert sandbox.shell(f"curl -sS {version} https://raw.test/").stdout == "late"


@pytest.mark.parametrize("answer", [100, 413])
def test_expect_100_continue_is_answered_by_the_origin(world, sandbox, answer):
    def script(peer):
        assert b"Expect: 100-continue" in wire.read_head(peer)
        if answer == 100:
            peer.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            assert wire.read_exactly(peer, 4) == b"body"
        peer.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % max(answer, 200))

    head = wire.request("PUT", "raw.test", "/", "Content-Length: 4", "Expect: 100-continue")
    with scripted_origin(world, script), sandbox.inspected("raw.test") as guest:
        guest.sendall(head)
        assert wire.read_response(guest)[0] == answer
        if answer == 100:
            guest.sendall(b"body")
            assert wire.read_response(guest)[0] == 200


def test_an_h2_client_sends_and_receives_trailers(world, sandbox):
    received = []

    def script(peer):
        received.append(wire.read_head(peer) + wire.read_head(peer))
        peer.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: X-Sum\r\n\r\n")
        peer.sendall(b"2\r\nhi\r\n0\r\nX-Sum: 7\r\n\r\n")

    with (
        scripted_origin(world, script),
        Http2(sandbox.inspected("raw.test", "h2"), "raw.test") as client,
    ):
        stream = client.request(
            "/", ("cookie", "a=1"), ("cookie", "b=2"), method="POST", ends=False
        )
        client.state.send_data(stream, b"up")
        client.state.send_headers(stream, [("x-mine", "1")], end_stream=True)
        client.flush()
        reply = client.wait(stream)
        by_nghttp = sandbox.run(
            "nghttp", "-v", "-d", "/dev/null", "--trailer", "x-mine: 1", "https://raw.test/"
        )
    assert (reply.body, reply.trailers) == (b"hi", {"x-sum": "7"})
    assert received[0].endswith(b"\r\n\r\n2\r\nup\r\n0\r\nx-mine: 1\r\n\r\n")
    assert b"a=1; b=2" in received[0]
    assert received[1].endswith(b"x-mine: 1\r\n\r\n")
    assert "x-sum: 7" in by_nghttp.stdout


@pytest.mark.parametrize("host", ["api.test", "h2.test"])
def test_many_streams_share_one_connection(gateway, origin, sandbox, host):
    done = sandbox.run("h2load", "-n", 300, "-c", 1, "-m", 30, f"https://{host}/zeros/20000")
    assert "300 succeeded" in done.stdout and "300 2xx" in done.stdout
    assert len(requests_of(gateway, sandbox)) == len(origin.seen) == 300
    contacts = gateway.records("--sandbox", sandbox.id, "--type", "connect")
    assert len(contacts) <= (1 if host == "h2.test" else 30)


@pytest.mark.parametrize("host", ["api.test", "h2.test"])
def test_a_stalled_stream_blocks_no_other_stream_and_is_not_buffered(
    gateway, origin, sandbox, host
):
    def resident_kib():
        return status_kib(*gateway.pids("proxyd"), "RssAnon")

    with Http2(sandbox.inspected(host, "h2"), host) as client:
        client.state.increment_flow_control_window(1 << 30)
        acknowledge = client.state.acknowledge_received_data
        client.state.acknowledge_received_data = lambda size, n: n == 1 or acknowledge(size, n)
        before, stalled = resident_kib(), client.request("/zeros/200000000")
        wait_for(lambda: origin.seen, "the request")
        time.sleep(0.5)
        assert client.wait(client.request("/zeros/1000000")).body == bytes(1000000)
        assert len(client.replies[stalled].body) <= 65535
        assert resident_kib() - before < 40_000


@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
def test_an_origin_that_does_not_read_stops_the_upload(world, sandbox, protocol):
    with (
        scripted_origin(world, lambda peer: time.sleep(3)),
        sandbox.inspected("raw.test", protocol) as guest,
    ):
        guest.settimeout(1)
        sent = 0
        with contextlib.suppress(TimeoutError):
            if protocol == "h2":
                client = Http2(guest, "raw.test")
                stream = client.request("/", method="PUT", ends=False)
            else:
                guest.sendall(wire.get("raw.test", "/", f"Content-Length: {1 << 30}"))
            while sent < 1 << 27:
                while protocol == "h2" and client.state.local_flow_control_window(stream) < 16384:
                    client.receive()
                if protocol == "h2":
                    client.state.send_data(stream, bytes(16384))
                guest.sendall(client.state.data_to_send() if protocol == "h2" else bytes(16384))
                sent += 16384
        assert 0 < sent < 40 << 20


@pytest.mark.parametrize("version", VERSIONS)
def test_a_truncated_response_does_not_look_complete(world, sandbox, version):
    def script(peer):
        wire.read_head(peer)
        peer.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n")

    with scripted_origin(world, script):
        assert sandbox.curl(version, "https://raw.test/").returncode in (18, 52, 56, 92)


def test_a_websocket_frame_in_the_same_write_as_the_101_arrives(world, sandbox):
    def script(peer):
        wire.read_head(peer)
        peer.sendall(wire.SWITCH + b"\x81\x02hi")
        wire.echo(peer)

    with scripted_origin(world, script), sandbox.inspected("raw.test") as guest:
        guest.sendall(wire.get("raw.test", "/", "Connection: Upgrade", "Upgrade: websocket"))
        assert wire.read_head(guest).startswith(b"HTTP/1.1 101")
        assert wire.read_exactly(guest, 4) == b"\x81\x02hi"
        assert wire.is_echoed(guest)


def test_a_real_websocket_client_and_server_exchange_messages(world, gateway, sandbox):
    server = f"""import asyncio, ssl, websockets
async def echo(socket):
    async for message in socket: await socket.send(message)
async def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("{world.certificate}", "{world.key}")
    async with websockets.serve(echo, "{RAW}", 443, ssl=tls): await asyncio.sleep(60)
asyncio.run(main())"""
    client = """import asyncio, os, websockets
async def main():
    async with websockets.connect("wss://raw.test/chat") as socket:
        for message in ("hello", os.urandom(900_000)):
            await socket.send(message)
            print(await socket.recv() == message)
asyncio.run(main())"""
    with Daemon(world, [sys.executable, "-c", server], (RAW, 443)):
        done = sandbox.shell(sys.executable, input=client)
    assert done.stdout == "True\nTrue\n", done.stderr
    assert wait_for(lambda: requests_of(gateway, sandbox), "the record")[0]["status"] == 101


@pytest.mark.parametrize("secure", [False, True])
def test_an_h2c_upgrade_opens_no_tunnel(world, gateway, secure):
    received = []

    def script(peer):
        received.append(wire.read_head(peer))
        peer.sendall(wire.SWITCH.replace(b"websocket", b"h2c"))
        received.append(wire.read_to_end(peer))

    sandbox = gateway.attach(allow=["raw.test/pub/**"])
    fields = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"]
    with (
        scripted_origin(world, script) if secure else ScriptedServer(world, RAW, 80, script),
        sandbox.inspected("raw.test") if secure else sandbox.connect("raw.test", 80) as guest,
    ):
        guest.sendall(wire.get("raw.test", "/pub/a", *fields))
        assert wire.read_response(guest)[0] == 502
        guest.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        wire.read_to_end(guest)
    assert b"h2c" not in received[0] and received[1:] in ([], [b""])


def test_grpc_unary_streaming_failed_and_denied_calls_work(world, gateway):
    sandbox = gateway.attach(allow=["POST grpc.test/lab.Echo/*"])
    gateway.cli_ok("deny", sandbox.id, "POST grpc.test/lab.Echo/Secret")
    with rpc.serve(world):
        done = sandbox.shell(f"{sys.executable} {rpc.__file__}")
    assert done.stdout.splitlines() == [
        "once: True",
        "in turns: ['0', '1', '2']",
        "Fail: NOT_FOUND no such thing because",
        "Secret: PERMISSION_DENIED",
    ], done.stderr


@pytest.mark.parametrize(
    "malformed",
    [
        b"POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 0\r\n"
        b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: api.test\r\nHost: bad.test\r\n\r\n",
        b"GET / HTTP/1.1\nHost: api.test\n\n",
        b"GET / HTTP/1.1\r\nHost: api.test\r\nA: b\r\n c\r\n\r\n",
        b"GET https://api.test/ HTTP/1.1\r\nHost : api.test\r\n\r\n",
    ],
)
def test_malformed_http_gets_400_and_a_closed_connection(origin, sandbox, malformed):
    with sandbox.inspected("api.test") as guest:
        guest.sendall(malformed + wire.get("api.test"))
        assert (wire.read_response(guest)[0], wire.read_to_end(guest)) == (400, b"")
    assert origin.seen == []


@pytest.mark.parametrize(
    "field",
    [
        ("x", "a\r\nHost: bad.test"),
        ("transfer-encoding", "chunked"),
        ("content-length", "5"),
        (":path", "/ HTTP/1.1"),
        (":path", "https://bad.test/"),
        (":method", "GET /admin"),
        (":authority", "bad.test"),
        (":authority", "api.test:8443"),
        ("host", "bad.test"),
    ],
)
def test_an_h2_request_cannot_smuggle_another_request(origin, sandbox, field):
    with Http2(sandbox.inspected("api.test", "h2"), "api.test") as client:
        reply = client.wait(client.request("/", field))
    assert reply.headers.get(":status") in (None, "400", "403")
    assert origin.seen == []


def headers(stream, flags=5):
    return frame(1, flags, stream, b"\x82\x87\x84\x01" + wire.prefixed(b"api.test", 1))


FLOODS = {
    "resets": lambda n: headers(2 * n + 1) + frame(3, 0, 2 * n + 1, bytes([0, 0, 0, 8])),
    "continuations": lambda n: frame(9, 0, 1) if n else headers(1, flags=1),
    "settings": lambda n: frame(4, 0, 0, b"\0\4" + (n % 1000).to_bytes(4, "big")),
    "pings": lambda n: frame(6, 0, 0, bytes(8)),
    "empty data": lambda n: frame(0, 0, 1) if n else headers(1, flags=4),
    "priorities": lambda n: frame(2, 0, 2 * n + 1, bytes(5)),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_an_h2_flood_closes_only_its_own_connection(gateway, origin, sandbox, flood):
    with (
        Http2(sandbox.inspected("api.test", "h2"), "api.test") as quiet,
        Http2(sandbox.inspected("api.test", "h2"), "api.test") as loud,
    ):

        def send_flood():
            with contextlib.suppress(ConnectionError, ssl.SSLError):
                loud.socket.sendall(b"".join(map(FLOODS[flood], range(20000))))
                wire.read_to_end(loud.socket)

        # With OpenSSL 3.5, Python leaves the error queued for the thread's next TLS connection.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(send_flood).result()
        assert quiet.wait(quiet.request("/")).body == b"hello\n"
    denials = gateway.records("--sandbox", sandbox.id, "--denied")
    assert [denial["reason"] for denial in denials] == ["http2_flood"]
