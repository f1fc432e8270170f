"""An inspected host behaves like the host itself, even one that has a secret or is sloppy."""

import gzip
import json
import random
import socket
import subprocess
import sys
import threading
import zlib

import brotli
import pytest
import zstandard
from codings import DECODERS, ENCODERS

from lab import wire
from lab.clients import NODE
from lab.http2 import Http2
from lab.origin import scripted_origin
from lab.processes import status_of
from lab.servers import Nginx, ScriptedServer
from lab.world import ADDRESSES

RAW = ADDRESSES["raw.test"]
SECRET = b"sk-0123456789abcdef0123"
OBJECT = b"fourteen bytes"
OK = b"HTTP/1.1 200 OK\r\n"
AZURE = f"""
const {{ BlobClient }} = require("{NODE}/node_modules/@azure/storage-blob");
new BlobClient("https://raw.test/bucket/" + process.argv[1]).download().then(async (blob) => {{
    console.log(blob.contentLength);
    blob.readableStreamBody.pipe(process.stdout);
}});"""
AWS = """
import boto3, io, sys
s3 = boto3.Session("key", "secret").client("s3", endpoint_url="https://raw.test")
s3.download_fileobj("bucket", sys.argv[1], content := io.BytesIO())
print(s3.get_object(Bucket="bucket", Key=sys.argv[1])["ContentLength"], flush=True)
sys.stdout.buffer.write(content.getvalue())"""


def attach_with_secret(gateway):
    gateway.environment["TOKEN"] = SECRET.decode()
    return gateway.attach("--secret", "TOKEN@raw.test,api.test")


@pytest.fixture(scope="module")
def box(gateway):
    return attach_with_secret(gateway)


def answering(world, *responses):
    """An origin that gives these responses in turn, on however many connections it takes."""
    remaining = iter(responses)

    def script(peer):
        while wire.read_head(peer):
            peer.sendall(next(remaining))

    return scripted_origin(world, script)


def with_length(body, *fields):
    return (
        OK
        + b"".join(f + b"\r\n" for f in fields)
        + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    )


@pytest.mark.parametrize("name", ["plain", "stored.gz"])
@pytest.mark.parametrize(
    "command", [["node", "-e", AZURE], [sys.executable, "-c", AWS]], ids=["azure", "aws"]
)
def test_a_storage_sdk_gets_an_object_as_it_was_stored(world, box, tmp_path, command, name):
    stored = gzip.compress(OBJECT) if name.endswith(".gz") else OBJECT
    (tmp_path / "bucket").mkdir()
    (tmp_path / "bucket" / name).write_bytes(stored)
    site = f"""server {{
        listen {RAW}:443 ssl; root {tmp_path};
        ssl_certificate {world.certificate}; ssl_certificate_key {world.key};
        location ~ \\.gz$ {{ add_header Content-Encoding gzip; }}
    }}"""
    with Nginx(world, tmp_path / "nginx", site, (RAW, 443)):
        done = box.run(
            *command, name, env=box.info["env"] | {"PATH": "/usr/local/bin:/usr/bin"}, text=False
        )
    assert done.stdout == b"%d\n%s" % (len(stored), stored), done.stderr.decode()


@pytest.mark.parametrize("size", [10, 3_000_000])
@pytest.mark.parametrize("coding", ENCODERS)
def test_a_compressed_response_is_untouched_unless_it_echoes_a_secret(world, box, coding, size):
    filler, field = random.Random(size).randbytes(size), f"Content-Encoding: {coding}".encode()
    clean, echoing = ENCODERS[coding](filler), ENCODERS[coding](b"key=" + SECRET + filler)
    with answering(world, with_length(clean, field), with_length(echoing, field)):
        response, body = box.fetch("raw.test/clean")
        assert (body, response.headers["Content-Length"]) == (clean, str(len(clean)))
        response, body = box.fetch("raw.test/echo")
    assert response.headers["Content-Encoding"] == coding
    assert DECODERS[coding](body) == b"key=" + box.info["env"]["TOKEN"].encode() + filler


@pytest.mark.parametrize("coding", ENCODERS)
def test_an_echo_too_late_to_rewrite_ends_the_response_before_any_of_it(
    world, gateway, box, coding
):
    filler = random.Random(1).randbytes(3_000_000)
    body = ENCODERS[coding](filler + SECRET + filler[:100_000])
    with answering(world, with_length(body, f"Content-Encoding: {coding}".encode())):
        done = box.shell("curl -sS --compressed https://raw.test/", text=False)
    assert done.returncode != 0 and filler.startswith(done.stdout)
    assert (
        gateway.records("--sandbox", box.id, "--type", "http")[-1]["reason"] == "response_encoded"
    )


@pytest.mark.parametrize("coding", ENCODERS)
def test_an_echo_after_the_end_of_a_compressed_body_is_hidden_too(world, box, coding):
    body = ENCODERS[coding](b"ok") + b"Fatal error: key " + SECRET
    with answering(world, with_length(body, f"Content-Encoding: {coding}".encode())):
        response, received = box.fetch("raw.test/")
    assert SECRET not in received
    assert response.status == 502 or SECRET not in DECODERS[coding](received)


def test_a_late_echo_in_a_fast_compressed_stream_is_replaced(world, box):
    filler = random.Random(1).randbytes(3_000_000)
    body = gzip.compress(filler + SECRET, 1)
    head = OK + b"Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
    with answering(world, head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)):
        assert (
            gzip.decompress(box.fetch("raw.test/")[1]) == filler + box.info["env"]["TOKEN"].encode()
        )


def test_compressed_grpc_from_a_host_that_has_a_secret_is_refused(world, box):
    fields = [b"Content-Type: application/grpc", b"Grpc-Encoding: gzip"]
    with answering(world, with_length(b"\1" + wire.prefixed(gzip.compress(SECRET), 4), *fields)):
        assert box.outcome("raw.test/") == "response_encoded"


def test_compressed_events_arrive_one_by_one_with_their_echoes_hidden(world, box):
    received = threading.Semaphore(0)

    def script(peer):
        wire.read_head(peer)
        peer.sendall(OK + b"Content-Type: text/event-stream\r\nContent-Encoding: gzip\r\n\r\n")
        compressor = zlib.compressobj(wbits=31)
        for event in (b"data: first\n", b"data: " + SECRET + b"\n", b"data: last\n"):
            peer.sendall(compressor.compress(event) + compressor.flush(zlib.Z_SYNC_FLUSH))
            received.acquire(timeout=20)

    command = ["curl", "-qsSN", "--compressed", "-m", 10, "--cacert", box.info["ca_bundle"]]
    with (
        scripted_origin(world, script),
        box.start(*command, "https://raw.test/", stdout=subprocess.PIPE, text=True) as curl,
    ):
        for expected in ("first", box.info["env"]["TOKEN"], "last"):
            assert curl.stdout.readline() == f"data: {expected}\n"
            received.release()


def make_bomb(coding):
    """Returns 2 GiB of zeros in that coding, or 256 MiB with brotli, which is slow to write."""
    piece, count = bytes(64 << 20), 32
    if coding != "br":  # these two may be concatenated
        return (gzip.compress(piece) if coding == "gzip" else zstandard.compress(piece)) * count
    compressor = brotli.Compressor(quality=2, lgwin=24)
    return b"".join(compressor.process(piece) for _ in range(4)) + compressor.finish()


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_a_decompression_bomb_costs_bounded_memory_and_ends_only_its_response(
    world, make_gateway, coding
):
    gateway = make_gateway(workers=1)
    gateway.environment["ASAN_OPTIONS"] += ":quarantine_size_mb=1"  # or freed memory would count
    box = attach_with_secret(gateway.start())
    bomb = with_length(make_bomb(coding), f"Content-Encoding: {coding}".encode())

    def script(peer):
        while head := wire.read_head(peer):
            peer.sendall(bomb if b"/bomb" in head else with_length(b"fine"))

    def peak_mib():
        return int(status_of(*gateway.pids("proxyd"))["VmHWM"].split()[0]) >> 10

    with (
        scripted_origin(world, script),
        Http2(box.inspected("raw.test", "h2"), "raw.test") as client,
    ):
        assert client.wait(client.request("/")).body == b"fine"
        before, bombs = peak_mib(), [client.request("/bomb") for _ in range(8)]
        assert client.wait(client.request("/")).body == b"fine"
        for reply in map(client.wait, bombs):
            assert reply.reset or reply.headers[":status"] in ("502", "503")
        assert client.wait(client.request("/")).body == b"fine"
    assert peak_mib() - before < 320
    reasons = {r.get("reason") for r in gateway.records("--type", "http") if r["path"] == "/bomb"}
    assert "response_encoded" in reasons and reasons <= {"response_encoded", "busy"}


CHUNKS = b"\r\n2\r\nhi\r\n0\r\n\r\n"
SLOPPY = {
    "chunked twice": OK + b"Transfer-Encoding: chunked\r\n" * 2 + CHUNKS,
    "chunked with a length": OK + b"Content-Length: 99\r\nTransfer-Encoding: chunked\r\n" + CHUNKS,
    "folded field": with_length(b"hi", b"X-Long: one,\r\n two"),
    "bare line feeds": b"HTTP/1.1 200 OK\nX-A: b\nContent-Length: 2\n\nhi",
    "bare line feeds in chunks": OK + b"Transfer-Encoding: chunked\r\n\r\n2\nhi\n0\n\n",
    "space before the colon": with_length(b"hi", b"X-A : b"),
}


@pytest.mark.parametrize("fault", SLOPPY)
def test_a_sloppy_response_is_passed_on_clean_and_its_connection_is_not_reused(world, box, fault):
    with (
        answering(world, SLOPPY[fault], SLOPPY[fault]) as server,
        box.inspected("raw.test") as guest,
    ):
        for _ in range(2):
            guest.sendall(wire.get("raw.test"))
            status, head, body = wire.read_response(guest)
            is_chunked = b"transfer-encoding: chunked\r\n" in head.lower()
            assert (status, wire.read_head(guest) if is_chunked else body) == (
                200,
                CHUNKS[2:] if is_chunked else b"hi",
            )
            assert (
                head.lower().count(b"transfer-encoding") + head.lower().count(b"content-length")
                == 1
            )
            assert head.count(b"\n") == head.count(b"\r\n") and b"\n " not in head
        assert server.accepted == 2


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_response_may_have_140_fields(world, box, version):
    with answering(world, with_length(b"hi", *(b"Set-Cookie: c%d=1" % n for n in range(140)))):
        answer = box.shell(f"curl -sSi {version} https://raw.test/").stdout
    assert answer.lower().count("set-cookie") == 140 and answer.endswith("hi")


def test_a_response_with_two_readings_is_refused(world, box):
    with answering(world, with_length(b"hi", b"Content-Length: 1")):
        assert box.outcome("raw.test/") == "bad_response"


def test_dockers_upgrade_passes_with_its_half_close_where_the_port_is_allowed_whole(world, gateway):
    body = json.dumps({"Detach": False}).encode()
    fields = ["Connection: Upgrade", "Upgrade: tcp", f"Content-Length: {len(body)}"]
    request = wire.request("POST", "raw.test:2375", "/exec/1/start", *fields) + body

    def script(peer):
        wire.read_head(peer)
        wire.read_exactly(peer, len(body))
        peer.sendall(b"HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
        peer.sendall(wire.read_to_end(peer).upper())

    whole = gateway.attach("--inspect", "all", allow=["raw.test:2375"])
    narrowed = gateway.attach("--inspect", "all", allow=["POST raw.test:2375/exec/**"])
    with ScriptedServer(world, RAW, 2375, script):
        with whole.connect("raw.test", 2375) as guest:
            guest.sendall(request)
            assert wire.read_response(guest)[0] == 101
            guest.sendall(b"input")
            guest.shutdown(socket.SHUT_WR)
            assert wire.read_to_end(guest) == b"INPUT"
        with narrowed.connect("raw.test", 2375) as guest:
            guest.sendall(request)
            status, _, text = wire.read_response(guest)
    assert status == 403 and b"(upgrade_not_allowed)" in text


@pytest.mark.parametrize("offer", ["h2c", "H2C, websocket", "tcp, h2c", "HTTP/2.0", "TLS/1.2"])
def test_no_upgrade_to_a_protocol_that_could_hide_a_host_reaches_the_origin(world, gateway, offer):
    box, heads = gateway.attach("--inspect", "all", allow=["raw.test"]), []

    def script(peer):
        heads.append(wire.read_head(peer))
        peer.sendall(with_length(b"plain"))

    with ScriptedServer(world, RAW, 80, script), box.connect("raw.test", 80) as guest:
        guest.sendall(wire.get("raw.test", "/", "Connection: Upgrade", f"Upgrade: {offer}"))
        assert wire.read_response(guest)[2] == b"plain"
    assert b"upgrade" not in heads[0].lower()


def test_a_websocket_over_http2_reaches_an_origin_that_has_only_http1(world, gateway):
    box, heads = gateway.attach(allow=["GET raw.test/chat"]), []

    def script(peer):
        heads.append(wire.read_head(peer))
        peer.sendall(wire.SWITCH)
        wire.echo(peer)

    def open_websocket(path):
        fields = [(":protocol", "websocket"), ("sec-websocket-version", "13")]
        return client.request(path, *fields, method="CONNECT", ends=False)

    with (
        scripted_origin(world, script),
        Http2(box.inspected("raw.test", "h2"), "raw.test") as client,
    ):
        while not client.state.remote_settings.enable_connect_protocol:
            client.receive()
        stream = open_websocket("/chat")
        client.state.send_data(stream, b"\x81\x80mask")
        client.flush()
        while not client.replies[stream].body:
            client.receive()
        assert (client.replies[stream].headers[":status"], client.replies[stream].body) == (
            "200",
            b"\x81\x80mask",
        )
        assert client.wait(open_websocket("/other")).headers[":status"] == "403"
    (head,) = heads
    assert head.startswith(b"GET /chat HTTP/1.1") and b"sec-websocket-key: " in head.lower()
