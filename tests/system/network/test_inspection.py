"""TLS inspection and the gateway's CA."""

import datetime
import json
import ssl
import time
from pathlib import Path

import pytest

from lab import wire
from lab.authority import Authority, openssl
from lab.files import files_holding
from lab.netns import wait_for
from lab.origin import with_tls
from lab.processes import status_of
from lab.servers import ScriptedServer
from lab.world import ADDRESSES

RAW = ADDRESSES["raw.test"]
FETCH = {
    "curl": "curl -sS URL",
    "curl 1.1": "curl -sS --http1.1 URL",
    "curl TLS 1.2": "curl -sS --tls-max 1.2 URL",
    "urllib": "/usr/bin/python3 -c \"import urllib.request as u; print(u.urlopen('URL').read())\"",
    "requests": "/usr/bin/python3 -c \"import requests; print(requests.get('URL').text)\"",
    "node": "node -e \"fetch('URL').then(r => r.text()).then(console.log)\"",
}


def inspecting(gateway, *hosts, allow=()):
    rules = [{"host": host, "inspect": True} for host in hosts]
    policy = json.dumps({"network": {"egress": {"allow": [*rules, *allow]}}})
    return gateway.attach("--policy", gateway.write("inspect.json", policy))


def certificate_of(sandbox, name):
    with sandbox.inspected(name) as connection:
        return connection.getpeercert()


@pytest.mark.parametrize("client", FETCH)
def test_the_environment_makes_clients_trust_the_ca_and_the_hosts_roots(gateway, client):
    sandbox = inspecting(gateway, "ok.test", allow=["shared.test"])
    for host in ("ok.test", "shared.test"):
        done = sandbox.shell(FETCH[client].replace("URL", f"https://{host}/a?key=1"))
        assert f"hello from {host}" in done.stdout, done.stderr
    (request,) = gateway.records("--sandbox", sandbox.id, "--type", "http")
    wanted = {"method": "GET", "host": "ok.test", "path": "/a", "status": 200, "protocol": "https"}
    assert request | wanted | {"bytes_up": 0, "bytes_down": 35} == request


def test_only_hosts_with_method_or_path_rules_are_inspected(gateway):
    sandbox = gateway.attach(allow=["GET ok.test", "a.wild.test/docs/**", "shared.test"])
    for name in ("ok.test", "a.wild.test"):
        assert certificate_of(sandbox, name)["subjectAltName"] == (("DNS", name),)
    with sandbox.secure(sandbox.connect("shared.test", 443), "shared.test") as passed:
        assert passed.getpeercert()["issuer"] == ((("commonName", "Postern lab CA"),),)
    with sandbox.connect("ok.test", 443) as connection:
        connection.sendall(wire.client_hello(b"bad.test"))
        assert wire.read_to_end(connection) == wire.ACCESS_DENIED


@pytest.mark.parametrize(
    ("names", "is_trusted", "days", "cause"),
    [
        (["raw.test"], False, 1, "unable to get local issuer certificate"),
        (["other.test"], True, 1, "hostname mismatch"),
        (["raw.test"], True, 0, "certificate has expired"),
    ],
)
def test_an_origin_with_a_bad_certificate_gives_502_and_receives_no_request(
    world, gateway, tmp_path, names, is_trusted, days, cause
):
    authority = world.authority if is_trusted else Authority(tmp_path / "other")
    certificate, key = authority.issue(names, tmp_path)
    signer = ["-CA", authority.certificate, "-CAkey", authority.key, "-copy_extensions", "copy"]
    named = ["-subj", "/CN=x", "-addext", f"subjectAltName=DNS:{names[0]}"]
    request = openssl("req", "-new", "-key", key, *named)
    certificate.write_bytes(openssl("x509", "-req", *signer, "-days", days, input=request))
    received = []
    script = with_tls(certificate, key, lambda peer: received.append(wire.read_head(peer)))
    sandbox = inspecting(gateway, "raw.test")
    with ScriptedServer(world, RAW, 443, script) as server:
        answer = sandbox.shell("curl -sSi https://raw.test/").stdout
    assert " 502" in answer.splitlines()[0]
    assert "error=tls_certificate_error" in answer and cause in answer
    assert (server.accepted, received) == (1, [])
    (request,) = gateway.records("--sandbox", sandbox.id, "--type", "http")
    assert (request["status"], request["reason"]) == (502, "origin_certificate")


def test_an_origin_that_does_not_speak_tls_gives_502(world, gateway):
    sandbox = inspecting(gateway, "raw.test")
    with ScriptedServer(world, RAW, 443, lambda peer: peer.sendall(b"HTTP/1.1 400 No\r\n\r\n")):
        assert "(origin_tls_failed)" in sandbox.shell("curl -sS https://raw.test/").stdout


@pytest.mark.parametrize("client", ["curl", "curl TLS 1.2", "urllib", "node"])
def test_a_client_that_rejects_the_ca_is_recorded_with_the_fix(world, gateway, client):
    sandbox = inspecting(gateway, "ok.test")
    before = world.contacts()
    assert sandbox.run("sh", "-c", FETCH[client].replace("URL", "https://ok.test/")).returncode
    (denial,) = wait_for(lambda: gateway.records("--sandbox", sandbox.id, "--denied"), "a record")
    assert (denial["reason"], denial["host"]) == ("ca_rejected", "ok.test")
    assert "postern.internal/env" in denial["detail"]
    assert "postern.internal/env" in sandbox.curl("http://postern.internal/").stdout
    assert world.contacts()[ADDRESSES["ok.test"], 443] == before[ADDRESSES["ok.test"], 443]


def test_the_info_endpoint_serves_the_ca_and_the_environment(gateway, tmp_path):
    sandbox = inspecting(gateway, "ok.test")
    assert sandbox.curl("http://postern.internal/ca.pem").stdout == gateway.cli_ok("ca", "show")
    script = f"""cd {tmp_path}; curl -sSO postern.internal/bundle.pem
        eval "$(curl -sS postern.internal/env | sed s,/etc/postern,{tmp_path},)"
        curl -sS https://ok.test/"""
    assert "hello from ok.test" in sandbox.run("sh", "-c", script).stdout
    assert (tmp_path / "bundle.pem").read_text() == Path(sandbox.info["ca_bundle"]).read_text()
    page = json.loads(sandbox.curl("http://postern.internal/json").stdout)
    assert page["env"].keys() == sandbox.info["env"].keys()


def test_an_explicit_proxy_client_is_inspected_too(make_gateway):
    gateway = make_gateway(listen={"proxy": "127.0.0.1:3128"}).start()
    client = gateway.attach_client("--allow", "GET ok.test/pub/**")
    client.trusted = client.info["ca_bundle"]
    for scheme in ("http", "socks5h"):
        assert "hello from" in client.curl("https://ok.test/pub/a", scheme=scheme).stdout
        assert "request_not_allowed" in client.curl("https://ok.test/x", scheme=scheme).stdout


def test_inspection_on_another_port_allows_only_http(world, gateway):
    received = []

    def script(peer):
        received.append(wire.read_head(peer))
        peer.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    sandbox = gateway.attach(allow=["GET raw.test:8443"])
    with ScriptedServer(world, RAW, 8443, with_tls(world.certificate, world.key, script)):
        assert sandbox.shell("curl -sSw %{http_code} https://raw.test:8443/").stdout == "204"
        with sandbox.connect("raw.test", 8443) as connection:
            connection.sendall(b"SSH-2.0-OpenSSH\r\n\0\0")
            wire.read_to_end(connection)
    assert [head.split(b"\r\n")[1] for head in received] == [b"Host: raw.test:8443"]


def test_certificates_are_strictly_valid_tolerate_clock_skew_and_are_renewed(
    make_gateway, tmp_path
):
    gateway = make_gateway().with_test_clock().start()
    sandbox = inspecting(gateway, "ok.test")
    (tmp_path / "ca.pem").write_text(gateway.cli_ok("ca", "show"))

    def verify(ahead):
        with sandbox.connect("ok.test", 443) as connection:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            der = context.wrap_socket(connection, server_hostname="ok.test").getpeercert(True)
        checks = ["-x509_strict", "-purpose", "sslserver", "-verify_hostname", "ok.test"]
        checks += ["-auth_level", 2, "-attime", int(time.time() + ahead)]
        pem = ssl.DER_cert_to_PEM_cert(der).encode()
        openssl("verify", *checks, "-CAfile", tmp_path / "ca.pem", input=pem)
        return der

    first = verify(-60)
    assert verify(0) == first
    gateway.advance(later := datetime.timedelta(days=30).total_seconds())
    gateway.wait_until_ready()
    assert verify(later) != first


def test_a_request_in_the_same_write_as_tls_finished_is_served(gateway):
    sandbox = inspecting(gateway, "ok.test")
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    context = ssl.create_default_context(cafile=sandbox.info["ca_bundle"])
    tls = context.wrap_bio(incoming, outgoing, server_hostname="ok.test")

    def drive(step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                connection.sendall(outgoing.read())
                assert (data := connection.recv(1 << 16)), "the connection has ended"
                incoming.write(data)

    with sandbox.connect("ok.test", 443) as connection:
        drive(tls.do_handshake)
        assert (tls.version(), outgoing.pending > 0) == ("TLSv1.3", True)
        tls.write(wire.get("ok.test"))
        assert drive(tls.read).startswith(b"HTTP/1.1 200")


def test_ca_rotation_spares_running_sandboxes_unless_forced(make_gateway):
    gateway = make_gateway().start()
    old, first = inspecting(gateway, "ok.test"), gateway.cli_ok("ca", "show")
    second = gateway.cli_ok("ca", "rotate")
    new = inspecting(gateway, "ok.test")
    assert first != second == gateway.cli_ok("ca", "show")
    gateway.stop()
    gateway.start()
    assert gateway.cli_ok("ca", "show") == second
    assert certificate_of(old, "ok.test")["issuer"] != certificate_of(new, "ok.test")["issuer"]

    gateway.cli_ok("detach", old.id)
    wait_for(lambda: len(list((gateway.state / "keys").glob("*.ca"))) == 1, "the old key to go")
    context = ssl.create_default_context(cadata=second)
    third = gateway.cli_ok("ca", "rotate", "--force")
    with new.connect("ok.test", 443) as plain, pytest.raises(ssl.SSLCertVerificationError):
        context.wrap_socket(plain, server_hostname="ok.test")
    assert new.curl("http://postern.internal/ca.pem").stdout == third
    events = [r["event"] for r in gateway.records("--type", "gateway")]
    assert [event for event in events if event.startswith("ca_")] == ["ca_rotate", "ca_replace"]


def test_only_keyd_can_read_the_keys(gateway):
    keys = {*(gateway.state / "keys").glob("*.ca"), gateway.state / "keys" / "audit.key"}
    owner = int(status_of(gateway.pids("keyd")[0])["Uid"].split()[0])
    assert [(key.stat().st_mode & 0o777, key.stat().st_uid) for key in keys] == [(0o600, owner)] * 2
    assert files_holding(gateway.state, "PRIVATE KEY") == keys


def test_a_configured_ca_may_be_an_intermediate(make_gateway, tmp_path):
    root = Authority(tmp_path / "root")
    key, chain = tmp_path / "fleet.key", tmp_path / "fleet.pem"
    signer = ["-CA", root.certificate, "-CAkey", root.key, "-subj", "/CN=Fleet"]
    usage = ["-addext", "keyUsage=critical,keyCertSign"]
    own = openssl("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, *signer, *usage)
    chain.write_bytes(own + root.certificate.read_bytes())
    gateway = make_gateway(tls={"ca": {"cert": str(chain), "key": str(key)}}).start()
    sandbox = inspecting(gateway, "ok.test")
    sandbox.trusted = root.certificate
    assert "hello from ok.test" in sandbox.curl("https://ok.test/").stdout
    assert gateway.cli_ok("ca", "show") == root.certificate.read_text()
    refused = gateway.cli("ca", "rotate")
    assert refused.returncode == 2 and "tls.ca" in refused.stderr


@pytest.mark.parametrize(
    ("certificate", "key", "cause"),
    [
        ("ca.pem", "server.key", "the key is not that of the first certificate"),
        ("server.pem", "server.key", "the certificate is not a CA's"),
        ("ca.pem", "absent.key", "No such file"),
    ],
)
def test_a_bad_ca_in_the_config_stops_the_start(make_gateway, tmp_path, certificate, key, cause):
    Authority(tmp_path).issue(["a.test"], tmp_path)
    files = {"cert": str(tmp_path / certificate), "key": str(tmp_path / key)}
    done = make_gateway(tls={"ca": files}).cli("serve", timeout=20)
    assert done.returncode != 0 and cause in done.stderr


def test_a_new_path_rule_closes_uninspected_tunnels_to_its_host(gateway):
    sandbox = gateway.attach(allow=["ok.test"])
    with sandbox.secure(sandbox.connect("ok.test", 443), "ok.test") as tunnel:
        tunnel.sendall(wire.get("ok.test", "/admin"))
        assert wire.read_response(tunnel)[0] == 200
        gateway.cli_ok("deny", sandbox.id, "* ok.test/admin")
        with pytest.raises((ConnectionError, ssl.SSLError, IndexError)):
            tunnel.sendall(wire.get("ok.test", "/admin"))
            wire.read_response(tunnel)
    assert "denied_by_rule" in sandbox.shell("curl -sS https://ok.test/admin").stdout
    assert "hello from" in sandbox.shell("curl -sS https://ok.test/").stdout


@pytest.mark.parametrize(("days", "is_running"), [(3400, True), (3700, False)])
def test_the_generated_ca_is_renewed_automatically(make_gateway, days, is_running):
    gateway = make_gateway().with_test_clock().start()
    old, first = inspecting(gateway, "ok.test"), gateway.cli_ok("ca", "show")
    if not is_running:
        gateway.stop()
    gateway.set_wall_clock(days * 86400)
    if not is_running:
        gateway.start()
    wait_for(lambda: gateway.cli_ok("ca", "show") != first, "a new CA")
    second = gateway.cli_ok("ca", "show")
    assert old.curl("http://postern.internal/ca.pem").stdout == first
    assert inspecting(gateway, "ok.test").curl("http://postern.internal/ca.pem").stdout == second
    events = [record["event"] for record in gateway.records("--type", "gateway")]
    assert events.count("ca_renew") == 1 and not gateway.records("--reason", "ca_expiring")


def test_a_configured_ca_raises_expiry_alerts_and_tunnels_work_after_expiry(make_gateway, tmp_path):
    key, certificate = tmp_path / "ca.key", tmp_path / "ca.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "40", "-subj", "/CN=Short"]
    openssl(*request, "-keyout", key, "-out", certificate)
    gateway = make_gateway(tls={"ca": {"cert": str(certificate), "key": str(key)}})

    def warnings():
        return [record["detail"] for record in gateway.records("--reason", "ca_expiring")]

    box = gateway.with_test_clock().start().attach(allow=["ok.test"])
    assert warnings() == []
    gateway.set_wall_clock(11 * 86400)
    (warning,) = wait_for(warnings, "the alert")
    assert warning.startswith("tls.ca expires at ")
    gateway.stop()
    gateway.set_wall_clock(41 * 86400)
    gateway.start()
    assert warnings()[1].startswith("tls.ca expired at ")
    assert "hello from ok.test" in box.curl("https://ok.test/").stdout
