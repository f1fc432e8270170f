"""Which connections are allowed, by SNI, Host, CONNECT target and earlier DNS answer."""

import json
import socket
import ssl

import dns.rcode
import pytest

from lab import wire
from lab.servers import ScriptedServer
from lab.world import ADDRESSES, HOST, RESOLVER

OK, BAD, RAW = (ADDRESSES[name] for name in ("ok.test", "bad.test", "raw.test"))


def by_dns(box, name):
    return box.query_dns(name).rcode() == dns.rcode.NOERROR


def by_sni(box, name):
    with box.connect(OK, 443) as connection:
        connection.sendall(wire.client_hello(name.encode()))
        # nginx rejects this minimal hello. Its alert, unlike Postern's, shows that the hello
        # arrived.
        return wire.read_exactly(connection, 7) not in (wire.ACCESS_DENIED, b"")


def by_host(box, name):
    with box.connect(OK, 80) as connection:
        connection.sendall(wire.get(name))
        return wire.read_response(connection)[0] == 200


def open_tunnel(box, target):
    connection = box.connect(box.gateway, 3128)
    connection.sendall(wire.connect(target))
    return connection, wire.read_response(connection)


def by_connect(box, name):
    connection, (status, _, _) = open_tunnel(box, f"{name}:443")
    connection.close()
    return status == 200


PROBES = [by_dns, by_sni, by_host, by_connect]


@pytest.fixture(scope="module")
def gateway(gateway, attach_mode):
    gateway.attach_mode = attach_mode
    return gateway


@pytest.fixture(scope="module")
def box(gateway):
    return gateway.attach("--deny", "bad.wild.test", allow=["ok.test", "*.wild.test"])


@pytest.mark.parametrize("probe", PROBES)
def test_case_and_a_trailing_dot_do_not_bypass_a_deny_rule(world, box, probe):
    assert probe(box, "FINE.wild.test.")
    before = world.contacts()
    assert not probe(box, "BAD.wild.test.")
    assert world.contacts() == before


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("name", ["notwild.test", "wild.test", "a.wild.test.bad.test"])
def test_a_wildcard_matches_only_subdomains(world, box, probe, name):
    before = world.contacts()
    assert not probe(box, name)
    assert world.contacts() == before


def test_a_nul_in_sni_is_refused(world, gateway):
    box = gateway.attach(allow=["ok.test", "*.wild.test"])
    before = world.contacts()
    with box.connect(OK, 443) as connection:
        connection.sendall(wire.client_hello(b"bad.test\0.wild.test"))
        assert wire.read_to_end(connection).startswith(b"\x15")
    assert world.contacts() == before
    assert [r["reason"] for r in gateway.records("--sandbox", box.name, "--denied")] == ["bad_name"]


@pytest.mark.parametrize(
    "text", ["", "network: {egress: {allow: []}}", "network: {egress: {}}", "version: 1", "# none"]
)
def test_an_empty_policy_allows_nothing(world, gateway, tmp_path, text):
    (tmp_path / "policy.yaml").write_text(text)
    box = gateway.attach("--policy", tmp_path / "policy.yaml")
    before = world.contacts()
    assert [probe(box, "ok.test") for probe in PROBES] == [False] * 4
    assert world.contacts() == before


def test_removing_the_last_rule_closes_and_denies_every_connection(world, gateway, tmp_path):
    box = gateway.attach(allow=["ok.test"])
    assert [probe(box, "ok.test") for probe in PROBES] == [True] * 4
    with box.secure(box.connect("ok.test", 443), "ok.test") as held:
        (tmp_path / "empty.yaml").write_text("")
        gateway.cli_ok("policy", "set", box.name, tmp_path / "empty.yaml")
        before = world.contacts()
        assert [probe(box, "ok.test") for probe in PROBES] == [False] * 4
        assert world.contacts() == before
        held.setblocking(False)
        with pytest.raises((ConnectionResetError, ssl.SSLEOFError, BrokenPipeError)):
            held.sendall(wire.get("ok.test"))
    reasons = [r.get("reason") for r in gateway.records("--sandbox", box.name, "--type", "close")]
    assert "policy_changed" in reasons


def test_policy_explain_agrees_with_real_requests(gateway, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("""
        network:
          egress:
            allow: [ok.test, .wild.test, "*.in.out.wild.test", "shared.test:80", bad.test]
            deny: ["*.out.wild.test", "web.wild.test:80", bad.test]
    """)
    expected = {
        "ok.test": (True, True),
        "shared.test": (True, False),
        "wild.test": (True, True),
        "a.b.wild.test": (True, True),
        "out.wild.test": (True, True),
        "x.out.wild.test": (False, False),
        "in.out.wild.test": (False, False),
        "x.in.out.wild.test": (True, True),
        "web.wild.test": (False, True),
        "bad.test": (False, False),
        "notwild.test": (False, False),
    }
    box = gateway.attach("--policy", policy)

    def explained(name, port):
        done = gateway.cli("policy", "explain", "--json", policy, f"{name}:{port}")
        allowed = json.loads(done.stdout)["verdict"] == "allow"
        assert done.returncode == (0 if allowed else 1)
        return allowed

    assert {name: (explained(name, 80), explained(name, 443)) for name in expected} == expected
    assert {name: (by_host(box, name), by_sni(box, name)) for name in expected} == expected
    assert {name: by_dns(box, name) for name in expected} == {
        n: any(v) for n, v in expected.items()
    }


@pytest.mark.parametrize("port", [443, 853])
def test_the_upstream_resolvers_address_needs_a_rule_like_any_other(world, gateway, box, port):
    with ScriptedServer(world, RESOLVER, port, lambda peer: peer.sendall(peer.recv(5))) as server:
        with gateway.attach(allow=[f"{RESOLVER}:{port}"]).connect(RESOLVER, port) as allowed:
            allowed.sendall(wire.client_hello(None))
            assert allowed.recv(1) == b"\x16"
        with box.connect(RESOLVER, port) as connection:
            connection.sendall(wire.client_hello(None))
            assert wire.read_to_end(connection) == wire.ACCESS_DENIED
        assert server.accepted == 1


def test_sni_decides_the_destination_not_the_dialled_address(world, box):
    before = world.contacts()[BAD, 443]
    done = box.curl("--resolve", f"ok.test:443:{BAD}", "https://ok.test/")
    assert done.stdout == f"hello from ok.test at {OK}\n"
    assert world.contacts()[BAD, 443] == before


@pytest.mark.parametrize("sni", [b"bad.test", b"a.wild.test"])
def test_a_connect_tunnel_refuses_an_sni_other_than_its_target(world, gateway, sni):
    seen = []
    box = gateway.attach(allow=["raw.test:443", "*.wild.test"])
    with ScriptedServer(
        world, RAW, 443, lambda peer: peer.sendall(seen.append(peer.recv(4096)) or b"!")
    ):
        for name in (b"raw.test", sni):
            connection, (status, _, _) = open_tunnel(box, "raw.test:443")
            with connection:
                connection.sendall(wire.client_hello(name))
                expected = b"!" if name == b"raw.test" else wire.ACCESS_DENIED
                assert (status, wire.read_to_end(connection)) == (200, expected)
    assert b"".join(seen) == wire.client_hello(b"raw.test")


def test_a_denied_name_is_refused_at_an_allowed_names_address(world, box):
    assert "hello" in box.curl("https://ok.test/").stdout
    before = len(world.web.requests())
    done = box.curl("--resolve", f"shared.test:443:{OK}", "https://shared.test/")
    assert "access denied" in done.stderr
    assert len(world.web.requests()) == before


def test_names_that_share_an_address_keep_their_own_ports_without_sni(world, gateway):
    box = gateway.attach(allow=["raw.test:7000", "twin.test:7001"])
    with (
        ScriptedServer(world, RAW, 7000, lambda peer: peer.sendall(b"raw")),
        ScriptedServer(world, RAW, 7001, lambda peer: peer.sendall(b"twin")),
    ):

        def banner(name, port):
            with box.connect(name, port) as connection:
                return wire.read_to_end(connection)

        assert (banner("raw.test", 7000), banner("twin.test", 7001)) == (b"raw", b"twin")
        assert (banner("raw.test", 7001), banner("twin.test", 7000)) == (b"", b"")


def test_an_ip_address_needs_an_address_rule_or_the_lookup_of_an_allowed_name(world, gateway):
    box = gateway.attach(allow=["ok.test"])
    before = world.contacts()
    assert "access denied" in box.curl("-k", f"https://{OK}/").stderr
    assert "not_allowed" in box.curl(f"http://{OK}/").stdout
    assert world.contacts() == before
    box.resolve("ok.test")
    assert box.curl(f"http://{OK}/").stdout == f"hello from ok.test at {OK}\n"
    ranged = gateway.attach(allow=["203.0.113.10/31:443"])
    assert BAD in ranged.curl("-k", f"https://{BAD}/").stdout


def test_allowing_all_hosts_excludes_private_addresses_and_the_gateway_host(world, gateway):
    box = gateway.attach(allow=["*"])
    assert "hello" in box.curl("http://bad.test/").stdout
    before = world.contacts()[ADDRESSES["private.test"], 80]
    with socket.create_server((HOST, 80)) as own:
        for host in ("private.test", ADDRESSES["private.test"], "self.test", HOST):
            assert "private_address" in box.curl(f"http://{host}/").stdout
        own.setblocking(False)
        with pytest.raises(BlockingIOError):
            own.accept()
    assert world.contacts()[ADDRESSES["private.test"], 80] == before


def test_curl_works_through_the_explicit_proxy(box):
    for scheme in ("http", "https"):
        done = box.curl("-x", f"http://{box.gateway}:3128", f"{scheme}://ok.test/")
        assert done.stdout == f"hello from ok.test at {OK}\n"


def test_a_refused_connect_names_its_cause(box):
    connection, (status, head, body) = open_tunnel(box, "bad.test:443")
    connection.close()
    assert status == 403
    assert b"not_allowed" in head.split(b"\r\n")[0] and b"http_request_denied" in head
    assert b"--allow bad.test:443" in body


def test_a_port_that_no_rule_names_is_reset(box):
    with box.connect("ok.test", 5432) as connection, pytest.raises(ConnectionResetError):
        connection.recv(1)


def test_the_connection_limit_affects_only_its_own_sandbox(gateway, box, tmp_path):
    (tmp_path / "policy.yaml").write_text("limits: {connections: 3}")
    limited = gateway.attach("--policy", tmp_path / "policy.yaml", allow=["ok.test"])
    held = [limited.secure(limited.connect("ok.test", 443), "ok.test") for _ in range(3)]
    assert limited.curl("https://ok.test/").returncode != 0
    assert box.curl("https://ok.test/").returncode == 0
    assert gateway.records("--sandbox", limited.name, "--denied")[0]["reason"] == "connection_limit"
    for connection in held:
        connection.close()
