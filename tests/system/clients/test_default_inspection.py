"""A launched sandbox is inspected by default, so no Host hides behind an allowed name."""

import base64
import hashlib
import json
import socket
import ssl

import pytest

from lab import wire
from lab.authority import Authority, openssl
from lab.servers import Nginx, ScriptedServer
from lab.world import ADDRESSES, SITES

RAW = ADDRESSES["raw.test"]


def run(gateway, *flags, script):
    return gateway.cli("run", "--isolation", "process", *flags, "--", "sh", "-c", script)


def issuer(box, host):
    output = box.run(f"curl -sv -o /dev/null https://{host}/").stderr.decode()
    return "origin" if "issuer: CN=Postern lab CA" in output else "gateway"


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_another_site_on_an_allowed_server_cannot_be_reached_by_its_host(world, sdk, version):
    box, before = sdk.create(isolation="process", allow=["ok.test"]), world.web.requests()
    answer = box.run(f"curl -s {version} -H 'Host: shared.test' -d secret https://ok.test/").text
    assert "(name_mismatch)" in answer and world.web.requests() == before
    assert box.run(f"curl -s {version} https://ok.test/page").text.startswith("hello from ok.test")
    assert [(r["host"], r["verdict"], r["path"]) for r in box.records(type="http")] == [
        ("shared.test", "deny", "/"),
        ("ok.test", "allow", "/page"),
    ]


@pytest.mark.parametrize(
    "pieces",
    [
        [b"GET / HTTP/1.1\r\nHost: shared.test\r\n\r\n"],
        [b"GET https://shared.test/ HTTP/1.1\r\nHost: ok.test\r\n\r\n"],
        [b"\r\n\r\nGET / HTTP/1.1\r\nHost: shared.test\r\n\r\n"],
        [b"GET  /  HTTP/1.1\nHost: shared.test\n\n"],
        [b"GET / HTTP/1.1\r\nHost: ok.test\r\nHost: shared.test\r\n\r\n"],
        [b"GET https://shared.test/\r\n\r\n"],
        [b"A" * 100 + b" / HTTP/1.1\r\nHost: shared.test\r\n\r\n"],
        [b"GET /", None, b" HTTP/1.1\r\nHost: shared.test\r\n\r\n"],
        [None, b"GET / HTTP/1.1\r\nHost: shared.test\r\n\r\n"],
    ],
)
@pytest.mark.parametrize("port", [443, 8443])
def test_no_odd_or_slow_request_hides_its_host(world, gateway, tmp_path, pieces, port):
    """The client offers no ALPN, and waits for a moment at each None."""
    site = f"""server {{
        listen {RAW}:{port} ssl; ssl_certificate {world.certificate};
        ssl_certificate_key {world.key}; return 200;
    }}"""
    box = gateway.attach("--inspect", "all", allow=[f"raw.test:{port}"])
    box.trusted = box.info["ca_bundle"]
    with (
        Nginx(world, tmp_path, site, (RAW, port)) as nginx,
        box.secure(box.connect("raw.test", port), "raw.test") as connection,
    ):
        for piece in pieces:
            if piece:
                connection.sendall(piece.replace(b"ok.test", b"raw.test"))
                continue
            connection.settimeout(0.3)
            with pytest.raises(TimeoutError):
                connection.recv(1)
        connection.settimeout(10)
        assert not connection.recv(100).startswith(b"HTTP/1.1 200")
        assert [line for line in nginx.requests() if line[1] == "shared.test"] == []
    assert gateway.records("--sandbox", box.id, "--denied")


def test_passthrough_and_the_policy_key_decide_who_ends_tls(sdk):
    box = sdk.create(isolation="process", allow=["ok.test"], passthrough=["bad.test"])
    assert (issuer(box, "ok.test"), issuer(box, "bad.test")) == ("gateway", "origin")
    assert box.facts["inspect"] == "all"
    box = sdk.create(isolation="process", allow=["ok.test", "GET bad.test"], inspect="rules")
    assert (issuer(box, "ok.test"), issuer(box, "bad.test")) == ("origin", "gateway")


def public_key_hash(certificate):
    key = openssl("x509", "-in", certificate, "-pubkey", "-noout")
    der = openssl("pkey", "-pubin", "-outform", "der", input=key)
    return base64.b64encode(hashlib.sha256(der).digest()).decode()


@pytest.mark.parametrize(
    "command",
    [
        "curl -sS --cacert ca.pem https://ok.test/",  # fails during the handshake
        "curl -sS --pinnedpubkey sha256//$PIN https://ok.test/",  # closes after it
        "GIT_SSL_CAINFO=ca.pem GIT_SSL_CAPATH=/none git ls-remote https://ok.test/a.git",
    ],
)
def test_a_client_that_pins_is_refused_every_time_and_told_the_flag(world, gateway, command):
    script = f"cat >ca.pem <<END\n{world.authority.certificate.read_text()}END\n"
    script += f"PIN={public_key_hash(world.certificate)}; for _ in 1 2 3; do {command}; done"
    before = len(world.web.requests())
    refused = run(gateway, "--allow", "ok.test", script=script)
    assert "--passthrough ok.test" in refused.stderr and len(world.web.requests()) == before
    assert "postern" not in run(gateway, "--passthrough", "ok.test", script=script).stderr
    assert len(world.web.requests()) >= before + 3


def test_a_spare_connection_that_closes_unused_is_no_denial(gateway):
    box = gateway.attach("--inspect", "all", allow=["ok.test"])
    with box.inspected("ok.test") as used:
        box.inspected("ok.test").close()
        used.sendall(wire.get("ok.test"))
        assert wire.read_response(used)[0] == 200
    assert gateway.records("--sandbox", box.id, "--denied") == []


def test_a_running_sandbox_can_be_given_passthrough_and_keeps_its_private_grant(gateway, sdk):
    rules = {"allow": [{"host": "private.test", "ports": ["*"], "private": True}]}
    box = sdk.create(
        isolation="process", policy={"text": json.dumps({"network": {"egress": rules}})}
    )
    assert issuer(box, "private.test") == "gateway"
    gateway.cli_ok("allow", box.name, "--passthrough", "private.test:443")
    assert issuer(box, "private.test") == "origin"


def test_an_address_is_reached_over_tls_by_its_own_rule_and_explain_agrees(gateway):
    url = f"https://{SITES['ok.test']}/"
    for rule, is_allowed in (("*", False), (SITES["ok.test"], True)):
        explained = gateway.cli("policy", "explain", "--allow", rule, "offline", url)
        happened = run(gateway, "--allow", rule, script=f"curl -sSk {url}")
        assert (explained.returncode == 0, happened.returncode == 0) == (is_allowed, is_allowed)
        assert (
            is_allowed or "--passthrough" in explained.stdout and "--passthrough" in happened.stderr
        )


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_client_certificate_needs_passthrough_and_the_refusal_says_so(
    world, gateway, tmp_path, version
):
    clients = Authority(tmp_path)
    identity = "".join(path.read_text() for path in clients.issue(["me.test"], tmp_path))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=clients.certificate)
    context.load_cert_chain(world.certificate, world.key)
    context.verify_mode, context.maximum_version = ssl.CERT_REQUIRED, version

    def serve(peer):
        with context.wrap_socket(peer, server_side=True) as inner:
            wire.read_head(inner)
            inner.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nknown")

    script = f"cat >me.pem <<END\n{identity}END\ncurl -sS --cert me.pem https://raw.test/"
    with ScriptedServer(world, RAW, 443, serve):
        refused = run(gateway, "--allow", "raw.test", script=script)
        passed = run(gateway, "--passthrough", "raw.test", script=script)
    assert "(client_certificate)" in refused.stdout and "--passthrough raw.test" in refused.stderr
    assert passed.stdout == "known"


def test_attach_says_in_one_line_that_it_does_not_inspect_everything(gateway):
    def attach(*flags):
        return gateway.cli("attach", "--json", "--netns", gateway.new_namespace().path, *flags)

    by_default, with_flag = attach("--allow", "ok.test"), attach("--inspect", "all")
    (line,) = by_default.stderr.splitlines()
    assert "--inspect all" in line and json.loads(by_default.stdout)["inspect"] == "rules"
    assert with_flag.stderr == "" and json.loads(with_flag.stdout)["inspect"] == "all"


def test_a_ceilings_inspection_cannot_be_lowered(make_gateway):
    gateway = make_gateway(ceiling="ceiling.yaml")
    gateway.write("ceiling.yaml", "network: {inspect: all}")
    box = gateway.start().attach("--inspect", "rules", "--passthrough", "ok.test")
    assert box.outcome("ok.test/") == "served"
    assert box.outcome("ok.test/", Host="shared.test") == "name_mismatch"


def test_turning_inspection_on_closes_tunnels_that_were_passed_through(world, gateway):
    box = gateway.attach(allow=["ok.test"])
    with box.secure(box.connect("ok.test", 443), "ok.test") as connection:
        connection.sendall(wire.get("ok.test"))
        assert wire.read_response(connection)[0] == 200
        policy = {"allow": ["ok.test"], "inspect": "all"}
        assert gateway.api("PUT", f"/v1/sandboxes/{box.id}/policy", policy)[0] == 200
        with pytest.raises((ConnectionError, ssl.SSLError, socket.timeout)):
            connection.sendall(wire.get("shared.test"))
            wire.read_response(connection)


@pytest.mark.parametrize("order", [1, -1])
def test_a_passed_through_name_never_shares_its_address_with_an_inspected_one(gateway, order):
    box = gateway.attach("--inspect", "all", "--passthrough", "ok.test", allow=["GET shared.test"])
    addresses = [box.resolve(name) for name in ["ok.test", "shared.test"][::order]]
    assert addresses[0] == SITES["ok.test"] != addresses[1]
    assert box.outcome("shared.test/") == "served"
    assert box.curl("https://ok.test/").stdout.startswith("hello")


@pytest.mark.parametrize(
    "arguments",
    [
        "'https://api.test/x?%5Fmethod=DELETE' -d a=1",
        "'https://api.test/x?a=1;.method=DELETE' -d a=1",
        "https://api.test/x -d 'a=1&%5fmethod=DELETE'",
        "https://api.test/x -F _method=DELETE",
        """https://api.test/x --json '{"_method": "DELETE"}'""",
        "https://api.test/x -d a=1 -H 'X_HTTP_Method_Override: DELETE'",
    ],
)
def test_a_method_override_is_refused_in_every_spelling(gateway, origin, arguments):
    assert (
        "(ambiguous_request)"
        in gateway.attach(allow=["POST api.test"]).shell(f"curl -sS {arguments}").stdout
    )
    assert [seen for seen in origin.seen if seen.digest] == []
    whole = gateway.attach("--inspect", "all", allow=["api.test"])
    assert whole.shell(f"curl -sS {arguments}").stdout == "hello\n"
