"""A rule means the same on every port, and `policy explain` agrees with what happens."""

import contextlib
import itertools
import json
import select
import ssl
import subprocess
import sys

import pytest

from lab import rpc, wire
from lab.http2 import Http2
from lab.netns import wait_for
from lab.origin import with_tls
from lab.servers import Postgres, ScriptedServer, Sshd
from lab.world import ADDRESSES, OUTSIDE

RAW, DB = ADDRESSES["raw.test"], ADDRESSES["db.test"]
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"
GRPC_CALL = """
import grpc, sys
channel = grpc.insecure_channel(sys.argv[1], [("grpc.default_authority", sys.argv[2])])
print(channel.unary_unary("/lab.Echo/Once")(b"ping", timeout=10).decode())"""


def denials(gateway, box):
    return {r["reason"] for r in gateway.records("--sandbox", box.id, "--denied")}


def test_ssh_on_port_443_is_judged_by_the_name_that_was_looked_up(world, gateway, tmp_path):
    def ssh(*flags):
        box = gateway.attach(*flags)
        return box, box.shell(f"{sshd.client} -p 443 root@{box.resolve('git.test')} echo in").stdout

    with Sshd(world, tmp_path, ADDRESSES["git.test"], 443) as sshd:
        box, output = ssh("--allow", "git.test:443")
        assert output == "in\n"
        assert {r["host"] for r in gateway.records("--sandbox", box.id)[1:]} == {"git.test"}
        assert ssh("--inspect", "all", "--passthrough", "git.test:443")[1] == "in\n"
        box, output = ssh("--inspect", "all", "--allow", "git.test:443")
    assert (output, denials(gateway, box)) == ("", {"passthrough_needed"})
    assert "--passthrough git.test:443" in box.curl("postern.internal").stdout


def test_ssh_and_psql_need_no_flag_on_their_own_ports_in_a_launched_sandbox(world, sdk, tmp_path):
    tls = {name: world.directory / f"postgresql-{name}" for name in ("cert", "key")}
    for path, source in zip(tls.values(), (world.certificate, world.key), strict=True):
        subprocess.run(["install", "-o", "postgres", "-m", "600", source, path], check=True)
    settings = ["ssl=on", f"ssl_cert_file={tls['cert']}", f"ssl_key_file={tls['key']}"]
    box = sdk.create(isolation="process", allow=["git.test:22", "db.test:5432"])
    with (
        Sshd(world, tmp_path, ADDRESSES["git.test"], 22) as sshd,
        Postgres(world, world.directory / "postgresql-tls", DB, *settings),
    ):
        box.write("/tmp/user", (tmp_path / "user").read_text())
        ssh = sshd.client.replace(str(tmp_path), "/tmp")
        assert box.run(f"chmod 600 /tmp/user; {ssh} root@git.test echo in").text == "in\n"
        psql = "/usr/lib/postgresql/*/bin/psql -Atc 'select 6 * 7'"
        assert box.run(f"{psql} 'host=db.test user=postgres sslmode=require'").text == "42\n"


@pytest.mark.parametrize("port", [443, 8443])
def test_tls_with_no_server_name_passes_unless_the_host_is_inspected(world, gateway, port):
    def greets(*flags):
        box = gateway.attach(*flags, f"raw.test:{port}")
        with (
            contextlib.suppress(ssl.SSLError),
            box.secure(box.connect("raw.test", port), None) as tls,
        ):
            return tls.recv(2)
        return denials(gateway, box)

    greet = with_tls(world.certificate, world.key, lambda peer: peer.sendall(b"hi"))
    with ScriptedServer(world, RAW, port, greet):
        assert greets("--allow") == greets("--inspect", "all", "--passthrough") == b"hi"
        assert greets("--inspect", "all", "--allow") == {"passthrough_needed"}


def test_another_protocol_inside_inspected_tls_keeps_its_alpn(world, gateway):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(world.certificate, world.key)
    context.set_alpn_protocols(["postgresql"])

    def serve(peer):
        with context.wrap_socket(peer, server_side=True) as inner:
            inner.sendall(inner.recv(10) + str(inner.selected_alpn_protocol()).encode())

    box = gateway.attach("--inspect", "all", allow=["raw.test:5432"])
    with (
        ScriptedServer(world, RAW, 5432, serve),
        box.inspected("raw.test", "postgresql", port=5432) as guest,
    ):
        guest.sendall(b"\0")
        assert (guest.selected_alpn_protocol(), guest.recv(20)) == ("postgresql", b"\0postgresql")


def test_another_protocol_that_needs_a_client_certificate_is_told_the_flag(world, gateway):
    context = ssl.create_default_context(
        ssl.Purpose.CLIENT_AUTH, cafile=world.authority.certificate
    )
    context.load_cert_chain(world.certificate, world.key)
    context.verify_mode = ssl.CERT_REQUIRED
    box = gateway.attach("--inspect", "all", allow=["raw.test:8883"])
    with (
        ScriptedServer(world, RAW, 8883, lambda peer: context.wrap_socket(peer, server_side=True)),
        box.inspected("raw.test", "mqtt", port=8883) as guest,
        contextlib.suppress(ssl.SSLError, ConnectionError),
    ):
        guest.sendall(b"\x10\x0c")
        guest.recv(1)
    assert denials(gateway, box) == {"client_certificate"}


@pytest.mark.parametrize("inspect", ["rules", "all"])
@pytest.mark.parametrize("port", [80, 50051])
def test_grpc_in_clear_works_on_any_port_and_cannot_name_another_host(
    world, gateway, port, inspect
):
    box = gateway.attach("--inspect", inspect, allow=[f"grpc.test:{port}"])
    command = [sys.executable, "-c", GRPC_CALL, f"grpc.test:{port}"]
    with rpc.serve(world, port):
        assert box.run(*command, f"grpc.test:{port}").stdout == "gnip\n"
        assert box.run(*command, f"bad.test:{port}").returncode != 0
    assert denials(gateway, box) in ({"name_mismatch"}, {"not_allowed"})


def test_a_slow_client_of_grpc_in_clear_gets_only_one_servers_settings(world, gateway):
    box = gateway.attach(allow=["grpc.test:50051"])
    with rpc.serve(world, 50051), box.connect("grpc.test", 50051) as guest:
        assert select.select([guest], [], [], 0.5)[0] == []
        client = Http2(guest, "grpc.test:50051")
        fields = [(":scheme", "http"), ("content-type", "application/grpc"), ("te", "trailers")]
        reply = client.wait(client.request("/lab.Echo/Missing", *fields, method="POST"))
    assert (reply.headers | reply.trailers)["grpc-status"] == "12"


@pytest.mark.parametrize("port", [80, 443, 2525])
def test_a_server_that_speaks_first_is_heard_on_any_port(world, gateway, port):
    box = gateway.attach(allow=[f"raw.test:{port}"])
    with (
        ScriptedServer(world, RAW, port, lambda peer: peer.sendall(b"220 ready\r\n")),
        box.connect("raw.test", port) as guest,
    ):
        assert wire.read_exactly(guest, 11) == b"220 ready\r\n"


def test_keepalives_outlast_the_idle_timeout_on_both_sides(world, make_gateway):
    gateway = make_gateway(timeouts={"idle": "4s"}).start()
    box = gateway.attach(allow=["db.test:5432"])

    def query(options):
        target = f"host=db.test user=postgres {options}"
        command = ["psql", target, "-Atc", "select 42 from pg_sleep(8)"]
        return box.start(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)

    def is_origin_probed():
        listing = subprocess.check_output(["ss", "-Htno", "dst", f"{DB}:5432"], text=True)
        return "keepalive" in listing

    with (
        Postgres(world, world.directory / "postgresql-keepalive", DB),
        query("keepalives_idle=1 keepalives_interval=1") as probing,
        query("keepalives=0") as silent,
    ):
        wait_for(is_origin_probed, "keepalives to the origin")
        assert (probing.stdout.read(), silent.stdout.read()) == ("42\n", "")


def test_a_service_on_the_hosts_loopback_is_called_by_the_name_that_it_expects(sdk):
    """It checks Host and Origin against DNS rebinding, as MCP servers do."""

    def serve(peer):
        fields = wire.read_head(peer).decode().lower().split("\r\n")
        if {"host: localhost:8931", "origin: http://localhost:8931"} - set(fields):
            peer.sendall(b"HTTP/1.1 421 Misdirected\r\nContent-Length: 0\r\n\r\n")
        elif fields[0].startswith("get /mcp "):
            moved = (
                b"Location: http://localhost:8931/mcp/\r\nContent-Length: 0\r\nConnection: close"
            )
            peer.sendall(b"HTTP/1.1 307 Moved\r\n" + moved + b"\r\n\r\n")
        else:
            peer.sendall(OK)

    box = sdk.create(isolation="process", allow=["host.postern.internal:8931"])
    base = "http://host.postern.internal:8931"
    with ScriptedServer(OUTSIDE, "127.0.0.1", 8931, serve):
        assert box.run(f"curl -sSL -H 'Origin: {base}' {base}/mcp").text == "ok"
        as_local = "-H 'Host: localhost:8931' -H 'Origin: http://localhost:8931'"
        assert box.run(f"curl -sS {as_local} {base}/mcp/").text == "ok"


RULES = [
    ["raw.test"],
    ["raw.test:443,8443"],
    ["raw.test:*", "!twin.test"],
    ["RAW.test.", "twin.test:8080"],
    ["GET raw.test:80,443,8080,8443/public/**"],
    ["raw.test:*", "!POST raw.test:*/public/**", "twin.test:8443"],
    [f"{RAW}/32:*"],
    ["*"],
]


@pytest.mark.parametrize("inspect", ["all", "rules"])
@pytest.mark.parametrize("rules", RULES, ids=" ".join)
def test_policy_explain_agrees_with_what_happens(world, gateway, rules, inspect):
    """A rule that starts with "!" denies."""
    egress = {"allow": [rule for rule in rules if rule[0] != "!"]}
    egress["deny"] = [rule[1:] for rule in rules if rule[0] == "!"]
    policy = gateway.write(
        "p.json", json.dumps({"network": {"inspect": inspect, "egress": egress}})
    )
    box = gateway.attach("--policy", policy)

    def answer(peer):
        wire.read_head(peer)
        peer.sendall(OK)

    requests = [
        ("GET", "/public/a"),
        ("POST", "/public/a"),
        ("GET", "/public/../a"),
        ("GET", "/public/a?_method=PUT"),
    ]
    with contextlib.ExitStack() as stack:
        for port in (80, 443, 8080, 8443):
            script = (
                with_tls(world.certificate, world.key, answer) if port % 1000 == 443 else answer
            )
            stack.enter_context(ScriptedServer(world, RAW, port, script))
        for host, port, (method, path) in itertools.product(
            ["raw.test", "twin.test"], [80, 443, 8080, 8443], requests
        ):
            url = f"{'https' if port % 1000 == 443 else 'http'}://{host}:{port}{path}"
            explained = gateway.cli("policy", "explain", policy, url, "--method", method)
            happened = box.curl("-k", "--path-as-is", "-X", method, url)
            assert (explained.returncode == 0) == (happened.stdout == "ok"), (
                f"{method} {url}: {explained.stdout}{explained.stderr}"
            )
