"""Sends a seeded mix of requests directly and through the gateway, and compares what each end saw.

`comparable` removes the differences that docs/inspection.md lists, and no others.
"""

import contextlib
import os
import random
import socket
import ssl
from dataclasses import dataclass, field, replace

import pytest
from codings import DECODERS, ENCODERS

from lab import wire
from lab.http2 import Http2
from lab.origin import scripted_origin
from lab.servers import Nginx
from lab.world import ADDRESSES

SEED = int(os.environ.get("POSTERN_SEED", 1))
CASES = 150
HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "proxy-connection"}
SIZES = [0, 1, 14, 4096, 16384, 70_000, 1_200_000]
FILES = {f"{size}.txt": random.Random(size).randbytes(size // 2).hex().encode() for size in SIZES}
POLICIES = {
    "whole host": ["--inspect", "all", "--allow", "raw.test", "--allow", "h2.test"],
    "request rules": ["--allow", "* raw.test/**", "--allow", "* h2.test/**"],
    "secret": ["--secret", "TOKEN@raw.test,h2.test"],
}


@dataclass
class Message:
    start: str
    fields: list[tuple[str, str]] = field(default_factory=list)
    body: bytes = b""
    trailers: list[tuple[str, str]] = field(default_factory=list)

    def get(self, name):
        return next((value for key, value in self.fields if key.lower() == name), None)


def write_fields(fields):
    return "".join(f"{name}: {value}\r\n" for name, value in fields).encode("latin-1") + b"\r\n"


def serialize(message, chance):
    head, body = f"{message.start}\r\n".encode() + write_fields(message.fields), message.body
    if not message.get("transfer-encoding"):
        return head + body
    chunks = []
    while body:
        size = min(len(body), chance.choice([1, 100, 20_000, 200_000]))
        chunks.append(b"%x\r\n%s\r\n" % (size, body[:size]))
        body = body[size:]
    return head + b"".join(chunks) + b"0\r\n" + write_fields(message.trailers)


def read_fields(stream):
    lines = iter(lambda: stream.readline().decode("latin-1").rstrip("\r\n"), "")
    return [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]


def read_head(stream):
    return Message(stream.readline().decode().strip(), read_fields(stream))


def read_body(stream, message, until_close):
    if message.get("transfer-encoding"):
        while size := int(stream.readline(), 16):
            message.body += stream.read(size + 2)[:-2]
        message.trailers = read_fields(stream)
    elif (length := message.get("content-length")) or until_close:
        message.body = stream.read(int(length) if length else -1)


def comparable(message, has_secret):
    def without(names, fields):
        # Only the order of the fields that have the same name has a meaning.
        kept = [(name.lower(), value) for name, value in fields if name.lower() not in names]
        return sorted(kept, key=lambda pair: pair[0])

    coding, body = message.get("content-encoding"), message.body
    if has_secret and coding and body and not message.get("content-length"):
        body = DECODERS[coding](body)
    unstable = {"date", "alt-svc"}  # nginx's date differs between two direct requests too
    return replace(
        message,
        fields=without(HOP_BY_HOP | unstable, message.fields),
        body=body,
        trailers=without((), message.trailers),
    )


# ---- The mix ----


def pick_fields(chance, choices):
    return [each for each in choices if chance.random() < 0.25]


def add_body(chance, message, body, framings):
    framing = chance.choice(framings)
    message.body = body
    if framing == "length":
        message.fields.append(("Content-Length", str(len(body))))
    elif framing == "close":
        message.fields.append(("Connection", "close"))
    else:
        message.fields.append(("Transfer-Encoding", "chunked"))
    if framing == "trailers":
        message.fields.append(("Trailer", "X-Sum"))
        message.trailers = [("X-Sum", str(len(body)))]


def make_request(chance, host, path):
    method = chance.choice(["GET"] * 6 + ["HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
    query = chance.choice(["", "?", "?a=1&b=%20+%2F&a=2", "?next=https://x.example/../a"])
    choices = [
        ("Accept-Encoding", chance.choice(["gzip", "gzip, deflate, br, zstd", "identity;q=1"])),
        (
            "Range",
            chance.choice(["bytes=0-", "bytes=0-9", "bytes=5-2000", "bytes=-7", "bytes=9999999-"]),
        ),
        ("Cookie", "a=1; b=2"),
        ("X-Twice", "one"),
        ("X-Twice", "two"),
        ("X-Empty", ""),
        ("x_odd.name", 'caf\xe9 "quoted",\ttabbed'),
        ("Authorization", "Bearer " + "x" * 3000),
        ("If-None-Match", "*"),
        ("TE", "trailers"),
    ]
    request = Message(
        f"{method} {path}{query} HTTP/1.1", [("Host", host), *pick_fields(chance, choices)]
    )
    if method in ("POST", "PUT", "PATCH"):
        request.fields.append(("Content-Type", "application/octet-stream"))
        body = chance.randbytes(chance.choice(SIZES))
        add_body(chance, request, body, ["length", "length", "chunked", "trailers"])
    return request


def make_responses(chance, request):
    """Returns the scripted origin's interim responses and its final one."""
    choices = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2; Secure"), ("ETag", '"v1"')]
    choices += [("Alt-Svc", 'h3=":443"'), ("Location", "https://x.example/"), ("X-Empty", "")]
    status = chance.choice(
        ["200 OK"] * 6 + ["206 Part", "204 None", "304 Same", "404 Gone", "599 "]
    )
    response = Message(f"HTTP/1.1 {status}".strip(), pick_fields(chance, choices))
    body = chance.choice(list(FILES.values()))
    if coding := chance.choice([None, None, *ENCODERS]):
        response.fields.append(("Content-Encoding", coding))
        body = ENCODERS[coding](body)
    if status.startswith("204"):
        return [response]
    if status.startswith("206") and len(body) > 9:
        first = chance.choice([0, 5])
        response.fields.append(("Content-Range", f"bytes {first}-{len(body) - 2}/{len(body)}"))
        add_body(chance, response, body[first:-1], ["length"])
    elif request.start.startswith("HEAD") or status.startswith("304"):
        response.fields.append(("Content-Length", str(len(body))))
    else:
        add_body(chance, response, body, ["length", "length", "chunked", "trailers", "close"])
    hints = Message("HTTP/1.1 103 Early Hints", [("Link", "</a.css>; rel=preload")])
    return [hints] * (chance.random() < 0.1) + [response]


def make_upgrade(chance, allows_any):
    protocol = chance.choice(["websocket", "tcp", "SPDY/3.1"]) if allows_any else "websocket"
    fields = [("Connection", "Upgrade"), ("Upgrade", protocol)]
    request = Message("GET /stream HTTP/1.1", [("Host", "raw.test"), *fields])
    return request, [Message("HTTP/1.1 101 Switching Protocols", fields)]


# ---- The two ends ----


class Http1Client:
    """Keeps its connection for as long as the server allows, as real clients do."""

    def __init__(self, connect):
        self.connect, self.socket = connect, None

    def close(self):
        if self.socket:
            self.stream.close()
            self.socket.close()
        self.socket = None

    def exchange(self, request, chance):
        if not self.socket:
            self.socket = self.connect("http/1.1")
            self.stream = self.socket.makefile("rb")
        self.socket.sendall(serialize(request, chance))
        responses = [read_head(self.stream)]
        while responses[-1].start.split()[1] == "103":
            responses.append(read_head(self.stream))
        status = (final := responses[-1]).start.split()[1]
        if status == "101":
            self.socket.sendall(data := b"GET / HTTP/1.1\r\n\r\n\x00\xff")
            final.body = self.stream.read(len(data))
        elif status not in ("204", "304") and not request.start.startswith("HEAD"):
            read_body(self.stream, final, until_close=True)
        if status == "101" or final.get("connection") == "close":
            self.close()
        return responses


class Http2Client:
    def __init__(self, connect):
        self.session = Http2(connect("h2"), "h2.test")

    def close(self):
        self.session.socket.close()

    def exchange(self, request, _):
        session, (method, path, _) = self.session, request.start.split()
        fields = [(name.lower(), value) for name, value in request.fields]
        fields = [each for each in fields if each[0] not in HOP_BY_HOP | {"host"}]
        stream = session.request(path, *fields, method=method, ends=not request.body)
        for start in range(0, len(request.body), 8000):
            while session.state.local_flow_control_window(stream) < 8000:
                session.receive()
            is_last = start + 8000 >= len(request.body)
            session.state.send_data(stream, request.body[start : start + 8000], is_last)
            session.flush()
        reply = session.wait(stream)
        assert reply.ended
        return [Message("", list(reply.headers.items()), reply.body, list(reply.trailers.items()))]


class RecordingOrigin:
    """Answers each request with the responses in `plan`, and keeps the request in `seen`."""

    plan = seen = None

    def serve(self, peer):
        with peer.makefile("rb") as stream:
            while (request := read_head(stream)).start:
                read_body(stream, request, until_close=False)
                self.seen, responses = request, self.plan
                peer.sendall(b"".join(serialize(each, random.Random(0)) for each in responses))
                if responses[-1].get("upgrade"):
                    wire.echo(peer)
                if responses[-1].get("connection"):
                    peer.unwrap()
                    return


@contextlib.contextmanager
def both_ways(world, gateway, policy, host, client_class):
    def directly(protocol):
        context = ssl.create_default_context(cafile=world.authority.certificate)
        context.set_alpn_protocols([protocol])
        plain = socket.create_connection((ADDRESSES[host], 443), timeout=10)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return context.wrap_socket(plain, server_hostname=host)

    gateway.environment["TOKEN"] = "sk-0123456789abcdef0123"
    box = gateway.attach(*POLICIES[policy])
    with (
        contextlib.closing(client_class(directly)) as direct,
        contextlib.closing(client_class(lambda protocol: box.inspected(host, protocol))) as proxied,
    ):
        yield direct, proxied
    assert len(gateway.records("--sandbox", box.id, "--type", "http")) == CASES


@pytest.mark.parametrize("policy", POLICIES)
def test_a_scripted_origin_and_its_client_see_the_same_through_the_gateway(world, gateway, policy):
    chance, origin = random.Random(f"{SEED} {policy}"), RecordingOrigin()
    with (
        scripted_origin(world, origin.serve),
        both_ways(world, gateway, policy, "raw.test", Http1Client) as clients,
    ):
        for number in range(CASES):
            if chance.random() < 0.08:
                request, origin.plan = make_upgrade(chance, policy != "request rules")
            else:
                request = make_request(chance, "raw.test", chance.choice(["/", "/a%20b/c;d=e"]))
                origin.plan = make_responses(chance, request)
            direct, proxied = (
                [
                    comparable(each, policy == "secret")
                    for each in (*client.exchange(request, chance), origin.seen)
                ]
                for client in clients
            )
            assert proxied == direct, f"seed {SEED}, case {number}"


@pytest.mark.parametrize("client_class", [Http1Client, Http2Client])
@pytest.mark.parametrize("policy", POLICIES)
def test_nginx_and_its_client_see_the_same_through_the_gateway(
    world, gateway, tmp_path, policy, client_class
):
    """nginx puts what it saw into the response, and the test reads back what it stored."""
    chance, address = (
        random.Random(f"{SEED} {policy} {client_class.__name__}"),
        ADDRESSES["h2.test"],
    )
    seen = "$request|$content_length|$http_range|$http_accept_encoding|$http_cookie|$http_x_twice"
    site = f"""server {{
        listen {address}:443 ssl http2; root {tmp_path};
        ssl_certificate {world.certificate}; ssl_certificate_key {world.key};
        gzip on; gzip_types text/plain; gzip_proxied any; dav_methods PUT;
        add_header X-Seen "{seen}" always; add_trailer X-Status $status;
    }}"""
    if client_class is Http1Client:  # a trailer would leave every response without a length
        site = site.replace("add_trailer X-Status $status;", "")
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)

    def observe(client, request):
        (tmp_path / "upload").write_bytes(b"old")
        responses = [
            comparable(each, policy == "secret") for each in client.exchange(request, chance)
        ]
        return responses, (tmp_path / "upload").read_bytes()

    with (
        Nginx(world, tmp_path / "nginx", site, (address, 443)),
        both_ways(world, gateway, policy, "h2.test", client_class) as (direct, proxied),
    ):
        for number in range(CASES):
            request = make_request(chance, "h2.test", f"/{chance.choice([*FILES, 'missing'])}")
            if request.get("content-type"):  # nginx would refuse any other before it had the body
                request.start = "PUT /upload HTTP/1.1"
                request.fields = [each for each in request.fields if each[0] != "If-None-Match"]
            assert observe(proxied, request) == observe(direct, request), (
                f"seed {SEED}, case {number}"
            )
