"""`listen.proxy` and `listen.dns`, for clients identified by a token or by a source
address range.
"""

import json
import os
import shutil
import socket
import subprocess

import dns.exception
import dns.message
import dns.query
import dns.rcode
import pytest

from lab import builds, wire
from lab.gateway import Gateway
from lab.netns import wait_for
from lab.paths import PROGRAMS
from lab.processes import status_of
from lab.servers import ScriptedServer
from lab.world import ADDRESSES, HOST, SPARE

OK, RAW = ADDRESSES["ok.test"], ADDRESSES["raw.test"]
KNOWN, NARROWER, UNKNOWN = SPARE[0], SPARE[1], SPARE[5]
NOT_ALLOWED = 2  # the SOCKS5 reply code


@pytest.fixture(scope="module")
def gateway(world):
    with Gateway(world, PROGRAMS) as created:
        created.write("policies/ci.yaml", "ok.test\nprivate.test")
        created.configure(
            listen={"proxy": f"{HOST}:3128", "dns": f"{HOST}:5353"},
            policy_dir="policies",
            sources=[
                {"range": f"{KNOWN}/30", "policy": "ci", "name": "runners"},
                {"range": NARROWER, "policy": "offline"},
            ],
        )
        yield created.start()
        assert created.records("--type", "alert") == []


@pytest.fixture(scope="module")
def client(gateway):
    rules = ["--allow=ok.test", "--allow=*.wild.test", "--allow=raw.test:443,7000"]
    return gateway.attach_client(*rules, "--deny=bad.wild.test")


def by_connect(client, name):
    connection, status = client.tunnel(f"{name}:443")
    connection.close()
    return status == 200


def by_socks(client, name):
    connection, code = client.socks(name.encode(), 443)
    connection.close()
    return code == 0


def by_request(client, name):
    with client.open() as connection:
        connection.sendall(wire.get(name, f"http://{name}/", client.credentials))
        return wire.read_response(connection)[0] == 200


PROBES = [by_connect, by_socks, by_request]


@pytest.mark.parametrize("scheme", ["http", "socks5h"])
@pytest.mark.parametrize("url", ["http://ok.test/", "https://ok.test/", "http://postern.internal/"])
def test_curl_works_through_the_http_and_socks_proxy(client, scheme, url):
    assert "ok.test" in client.curl(url, scheme=scheme).stdout
    assert client.info["enforcement"] == "advisory"


def test_git_and_pip_need_only_the_proxy_variables(world, gateway, client, tmp_path):
    index = world.files / "simple" / "hello"
    index.mkdir(parents=True)
    (index / "index.html").write_text('<a href="hello-1-py3-none-any.whl">hello</a>')
    (index / "hello-1-py3-none-any.whl").write_bytes(builds.wheel("hello", "1", []))
    script = f"""
        git init -q {world.files}/repo; cd {world.files}/repo
        git -c user.name=lab -c user.email=lab@ok.test commit -qm first --allow-empty
        git update-server-info; cd {tmp_path}
        git -c http.sslCAInfo={client.trusted} clone -q https://ok.test/files/repo/.git
        /usr/bin/python3 -m pip --isolated install -q --cert {client.trusted} --target site \\
            --disable-pip-version-check --no-cache-dir -i https://a.wild.test/files/simple hello
    """
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    subprocess.run(["sh", "-ec", script], env=environment | client.info["env"], check=True)
    assert (tmp_path / "repo/.git/HEAD").exists() and (tmp_path / "site/hello.py").exists()
    assert {"ok.test", "a.wild.test"} <= {
        r["host"] for r in gateway.records("--sandbox", client.name, "--type", "close")
    }


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize(
    "name", ["BAD.wild.test.", "notwild.test", "wild.test", "a.wild.test.bad.test", RAW]
)
def test_a_denied_name_is_neither_looked_up_nor_dialled(world, client, probe, name):
    assert probe(client, "FINE.wild.test.")
    before = world.contacts()[OK, 443], len(world.resolver.queries())
    assert not probe(client, name)
    assert (world.contacts()[OK, 443], len(world.resolver.queries())) == before


@pytest.mark.parametrize(
    "name", [b"bad.test\0.wild.test", b"a\r\n.wild.test", b"", b"\xff.wild.test"]
)
def test_an_invalid_socks_name_is_refused(world, gateway, name):
    client = gateway.attach_client("--allow=*.wild.test")
    before = world.contacts()
    connection, code = client.socks(name, 443)
    connection.close()
    assert code == NOT_ALLOWED and world.contacts() == before
    (denial,) = gateway.records("--sandbox", client.name, "--denied")
    assert denial["reason"] == "bad_name"


@pytest.mark.parametrize("probe", PROBES)
def test_removing_the_last_rule_denies_a_proxy_client_everything(gateway, probe):
    client = gateway.attach_client("--allow", "ok.test")
    assert probe(client, "ok.test")
    gateway.cli_ok("policy", "set", client.name, "offline")
    assert not probe(client, "ok.test")


@pytest.mark.parametrize("sni", [b"raw.test", b"bad.test", None])
def test_a_proxy_tunnel_refuses_an_sni_other_than_its_target(world, client, sni):
    hello = wire.client_hello(sni)
    with ScriptedServer(world, RAW, 443, wire.echo):
        for connection, _ in (client.tunnel("raw.test:443"), client.socks(b"raw.test", 443)):
            with connection:
                connection.sendall(hello)
                assert wire.read_exactly(connection, 7) == (
                    wire.ACCESS_DENIED if sni == b"bad.test" else hello[:7]
                )


def test_every_proxy_request_is_checked_and_no_token_goes_upstream(world, client):
    heads = []

    def answer(peer):
        heads.append(wire.read_head(peer))
        peer.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    with ScriptedServer(world, RAW, 7000, answer), client.open() as connection:
        for host, status in [("raw.test:7000", 204), ("bad.test", 403)]:
            connection.sendall(wire.get(host, f"http://{host}/", client.credentials))
            assert wire.read_response(connection)[0] == status
    assert heads[0].startswith(b"GET / ") and b"authorization" not in heads[0].lower()


def test_a_server_banner_passes_the_proxy_before_the_client_speaks(world, client):
    with ScriptedServer(world, RAW, 7000, lambda peer: peer.sendall(b"banner")):
        for connection, _ in (client.tunnel("raw.test:7000"), client.socks(b"raw.test", 7000)):
            with connection:
                assert wire.read_exactly(connection, 6) == b"banner"


def test_credentials_may_follow_a_407_on_the_same_socket(client):
    with client.open() as connection:
        connection.sendall(wire.connect("ok.test:443"))
        status, head, _ = wire.read_response(connection)
        assert status == 407 and b"Proxy-Authenticate: Basic" in head
        connection.sendall(wire.connect("ok.test:443", client.credentials))
        assert wire.read_response(connection)[0] == 200
    assert client.curl("--proxy-anyauth", "https://ok.test/").returncode == 0


def test_socks_bind_and_udp_associate_are_refused(client):
    for command in (2, 3):
        connection, code = client.socks(b"ok.test", 443, command)
        connection.close()
        assert code == 7


def test_a_token_is_shown_once_and_ends_with_its_sandbox(world, gateway):
    client = gateway.attach_client("--allow", "raw.test:7000", "--allow", "ok.test")
    with ScriptedServer(world, RAW, 7000, wire.echo), client.tunnel("raw.test:7000")[0] as held:
        assert wire.is_echoed(held)
        assert client.token not in gateway.cli_ok("ls", "--json") + gateway.cli_ok("log", "--json")
        gateway.cli_ok("detach", client.name)
        assert not wire.is_echoed(held)
    before = world.contacts()
    assert "407" in client.curl("https://ok.test/").stderr
    assert client.curl("https://ok.test/", scheme="socks5h").returncode == 97
    assert world.contacts() == before


def test_a_connection_cannot_switch_to_another_clients_token(gateway, client):
    other = gateway.attach_client()
    with client.open() as connection:
        for credentials, status in [(client.credentials, 200), (other.credentials, 407)]:
            connection.sendall(wire.get("ok.test", "http://ok.test/", credentials))
            assert wire.read_response(connection)[0] == status


def curl_from(world, source, proxy):
    return world.run(
        "curl", "-qsS", "--interface", source, "-x", f"{proxy}://{HOST}:3128", "http://ok.test/"
    )


def ask_from(world, source, name, ask=dns.query.udp):
    with world.entered():
        return ask(dns.message.make_query(name, "A"), HOST, timeout=1, port=5353, source=source)


@pytest.mark.parametrize("proxy", ["http", "socks5h"])
def test_a_source_has_the_policy_of_its_narrowest_range(world, gateway, proxy):
    assert [
        "hello" in curl_from(world, source, proxy).stdout for source in (KNOWN, NARROWER, UNKNOWN)
    ] == [True, False, False]
    assert gateway.records("--sandbox", "runners", "--type", "http")[-1]["client"] == KNOWN
    assert {
        r["client"] for r in gateway.records("--denied") if r["reason"] == "unknown_client"
    } >= {UNKNOWN}


@pytest.mark.parametrize("ask", [dns.query.udp, dns.query.tcp])
def test_the_resolver_answers_only_known_sources(world, gateway, ask):
    assert str(ask_from(world, KNOWN, "ok.test", ask).answer[0][0]) == OK
    assert ask_from(world, KNOWN, "private.test", ask).answer == []
    assert ask_from(world, KNOWN, "bad.test", ask).rcode() == dns.rcode.NXDOMAIN
    assert ask_from(world, NARROWER, "ok.test", ask).rcode() == dns.rcode.NXDOMAIN
    with pytest.raises((dns.exception.Timeout, EOFError, ConnectionError)):
        ask_from(world, UNKNOWN, "ok.test", ask)


def test_idle_unauthenticated_connections_do_not_lock_out_clients(client):
    silent = [client.open() for _ in range(400)]
    assert by_connect(client, "ok.test")
    for connection in silent:
        connection.close()


def test_sighup_adds_and_removes_sources(world, make_gateway):
    listen = {"proxy": f"{HOST}:3129"}
    gateway = make_gateway(listen=listen).start()

    def works():
        with world.socket() as connection:
            connection.bind((KNOWN, 0))
            connection.connect((HOST, 3129))
            connection.sendall(wire.connect("ok.test:443"))
            return wire.read_response(connection)[0] == 200

    for policy, expected in [
        (None, False),
        ("public-web", True),
        ("offline", False),
        ("public-web", True),
        (None, False),
    ]:
        gateway.configure(
            listen=listen, sources=[{"range": KNOWN, "policy": policy}] if policy else []
        )
        gateway.reload()
        assert works() == expected


@pytest.mark.parametrize("name", [{"name": "runners"}, {}], ids=["named", "unnamed"])
def test_a_sources_quarantine_outlasts_an_edit_of_its_range(world, make_gateway, name):
    def configure(bits):
        source = {"range": f"{KNOWN}/{bits}", "policy": "public-web"} | name
        gateway.configure(listen={"proxy": f"{HOST}:3129"}, sources=[source])

    def only_source(bits):
        def find():
            listed = gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"]
            is_settled = [(s["state"], s["source"]) for s in listed] == [
                ("running", f"{KNOWN}/{bits}")
            ]
            return is_settled and listed[0]["name"]

        return wait_for(find, "the source")

    def status():
        with world.socket() as connection:
            connection.bind((KNOWN, 0))
            connection.connect((HOST, 3129))
            connection.sendall(wire.connect("ok.test:443"))
            return wire.read_response(connection)[0]

    gateway = make_gateway()
    configure(30)
    gateway.start()
    assert status() == 200
    gateway.cli_ok("quarantine", only_source(30))
    configure(31)
    gateway.reload()
    assert only_source(31) and status() == 403
    gateway.stop()
    configure(30)
    gateway.start()
    assert only_source(30) and status() == 403

    gateway.cli_ok("policy", "set", only_source(30), "public-web")
    assert status() == 200
    configure(31)
    gateway.reload()
    assert only_source(31) and status() == 200


def test_attach_client_needs_listen_proxy(make_gateway):
    done = make_gateway().start().cli("attach", "--client")
    assert done.returncode == 2 and "listen: {proxy:" in done.stderr


def test_the_standalone_gateway_runs_without_root(world, make_gateway):
    gateway = make_gateway(listen={"proxy": "127.0.0.1:3130"})
    own = gateway.directory / "programs"
    shutil.copytree(gateway.programs / "policies", own / "policies")
    for program in gateway.programs.glob("postern*"):
        if program.is_file():
            shutil.copy(program, own)
    gateway.programs = own
    gateway.configure(
        listen={"proxy": "127.0.0.1:3130"},
        tls={"extra_roots": shutil.copy(world.authority.certificate, own)},
    )
    shutil.chown(gateway.directory, "nobody")
    as_root = gateway.command
    gateway.command = lambda *words: [
        "setpriv",
        "--reuid=nobody",
        "--regid=nogroup",
        "--clear-groups",
        *as_root(*words),
    ]
    client = gateway.start().attach_client("--allow", "ok.test")
    assert "hello" in client.curl("https://ok.test/").stdout
    (proxyd,) = map(status_of, gateway.pids("proxyd"))
    assert (proxyd["Uid"].split()[0], proxyd["Seccomp"]) == ("65534", "2")
    done = gateway.cli("attach", "--netns", gateway.new_namespace().path)
    assert done.returncode == 2 and "attach --client" in done.stderr
    assert json.loads(gateway.cli_ok("log", "verify", "--json"))["verified"]
    with socket.create_connection(client.proxy_address):
        gateway.stop()
    assert (
        "hello"
        in gateway.start().attach_client("--allow", "ok.test").curl("https://ok.test/").stdout
    )
