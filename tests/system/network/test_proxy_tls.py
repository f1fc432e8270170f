"""TLS and client certificates on `listen.proxy`, with stock clients."""

import hashlib
import os
import shutil
import ssl
import subprocess

import pytest
import urllib3

from lab import wire
from lab.authority import Authority
from lab.gateway import Gateway
from lab.netns import wait_for
from lab.paths import PROGRAMS
from lab.registries import CONFIG
from lab.servers import Haproxy, ScriptedServer
from lab.world import ADDRESSES, OUTSIDE

RAW, PORT, BALANCER = ADDRESSES["raw.test"], 3150, "127.0.0.9"
INSPECTION = ["rules", "all"]


@pytest.fixture(scope="module")
def callers(tmp_path_factory):
    """The CA of the callers' certificates."""
    return Authority(tmp_path_factory.mktemp("callers"))


@pytest.fixture(scope="module")
def identity(callers, tmp_path_factory):
    return callers.issue(["runner.test"], tmp_path_factory.mktemp("identity"))


@pytest.fixture(scope="module")
def gateway(world, callers):
    with Gateway(world, PROGRAMS) as created:
        world.authority.issue(["localhost"], created.directory)
        shutil.copy(callers.certificate, created.directory / "callers.pem")
        created.configure(
            listen={
                "proxy": f"127.0.0.1:{PORT}",
                "advertise": f"localhost:{PORT}",
                "proxy_protocol": BALANCER,
            },
            tls={"proxy": {"cert": "server.pem", "key": "server.key", "client_ca": "callers.pem"}},
            registries=CONFIG,
        )
        yield created.start()


@pytest.fixture(scope="module")
def clients(gateway):
    rules = ["--allow=ok.test", "--allow=raw.test:7000"]
    return {mode: gateway.attach_client(*rules, "--inspect", mode) for mode in INSPECTION}


@pytest.fixture(scope="module")
def large(world):
    """The digest of a file that is larger than every buffer on its way."""
    contents = os.urandom(12 << 20)
    (world.files / "through-tls").write_bytes(contents)
    return hashlib.sha256(contents).hexdigest()


def curl(client, identity, *arguments, proxy=None):
    command = ["curl", "-qsS", "-m", "60", "-x", proxy or client.url, *arguments]
    command += ["--proxy-cacert", client.trusted, "--cacert", client.info["ca_bundle"]]
    if identity:
        command += ["--proxy-cert", identity[0], "--proxy-key", identity[1]]
    return subprocess.run(command, capture_output=True)


def context_for(client, identity):
    context = ssl.create_default_context(cafile=client.trusted)
    context.load_cert_chain(*identity)
    return context


def open_tls(client, identity):
    return context_for(client, identity).wrap_socket(client.open(), server_hostname="localhost")


def open_tunnel(client, identity, target):
    connection = open_tls(client, identity)
    connection.sendall(wire.connect(target, client.credentials))
    assert wire.read_response(connection)[0] == 200
    return connection


def test_haproxy_passes_tls_through_and_its_checks_leave_no_record(
    gateway, clients, identity, tmp_path
):
    client, both = clients["rules"], tmp_path / "both.pem"
    both.write_text("".join(file.read_text() for file in identity))
    options = f"source {BALANCER} send-proxy-v2 check-send-proxy check-ssl verify none crt {both}"
    for lines, result in [("", "L6OK"), ("option httpchk GET /healthz", "L7OK")]:
        servers = [f"127.0.0.1:{PORT}"]
        with Haproxy(OUTSIDE, tmp_path, ("127.0.0.1", 3151), servers, options, lines) as haproxy:
            haproxy.wait_for_checks(result)
            proxy = client.url.replace(f":{PORT}", ":3151")
            assert b"hello" in curl(client, identity, "https://ok.test/", proxy=proxy).stdout
    assert gateway.records("--denied") == []
    assert {r["client"] for r in gateway.records("--type", "connect")} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("inspect", "flags"),
    [
        ("rules", ["http://ok.test/files/through-tls"]),
        ("rules", ["https://ok.test/files/through-tls"]),
        ("all", ["--http1.1", "https://ok.test/files/through-tls"]),
        ("all", ["--http2", "https://ok.test/files/through-tls"]),
    ],
)
def test_curl_downloads_through_tls(clients, identity, large, inspect, flags):
    assert clients[inspect].url.startswith("https://postern:")
    done = curl(clients[inspect], identity, *flags)
    assert (done.stderr, hashlib.sha256(done.stdout).hexdigest()) == (b"", large)


@pytest.mark.parametrize("inspect", INSPECTION)
def test_git_and_python_work_through_tls(world, gateway, clients, identity, tmp_path, inspect):
    client = clients[inspect]
    script = f"""
        git init -q {world.files}/{inspect}; cd {world.files}/{inspect}
        git -c user.name=lab -c user.email=lab@ok.test commit -qm first --allow-empty
        git update-server-info; cd {tmp_path}
        git -c http.proxySSLCAInfo={client.trusted} -c http.proxySSLCert={identity[0]} \\
            -c http.proxySSLKey={identity[1]} clone -q https://ok.test/files/{inspect}/.git
    """
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)} | client.info["env"]
    subprocess.run(["sh", "-ec", script], env=environment, check=True, timeout=60)
    assert (tmp_path / inspect / ".git/HEAD").exists()

    with urllib3.ProxyManager(
        f"https://localhost:{PORT}",
        proxy_headers=urllib3.make_headers(proxy_basic_auth=f"postern:{client.token}"),
        proxy_ssl_context=context_for(client, identity),
        ca_certs=client.info["ca_bundle"],
        retries=False,
    ) as python:
        assert b"hello" in python.request("GET", "https://ok.test/python").data
    requests = gateway.records("--sandbox", client.name, "--type", "http")
    assert any(r["path"] == "/python" for r in requests) == (inspect == "all")


def test_a_cached_package_is_sent_through_tls(gateway, registries, identity):
    contents = os.urandom(4 << 20)
    location = registries.pypi("a", "1.0", content=contents)
    client = gateway.attach_client("--packages=pypi")
    for scheme in ("https", "http"):
        assert curl(client, identity, f"{scheme}://{location}").stdout == contents


def test_a_tunnel_carries_a_large_upload_and_a_banner(world, clients, identity):
    contents = os.urandom(12 << 20)

    def greet_and_hash(peer):
        peer.sendall(b"banner")
        with peer.makefile("rb") as received:
            peer.sendall(hashlib.sha256(received.read(len(contents) + 1)).digest())

    with (
        ScriptedServer(world, RAW, 7000, greet_and_hash),
        open_tunnel(clients["rules"], identity, "raw.test:7000") as connection,
    ):
        assert wire.read_exactly(connection, 6) == b"banner"
        connection.sendall(b"\0" + contents)
        assert wire.read_to_end(connection) == hashlib.sha256(b"\0" + contents).digest()


def test_inner_records_are_not_joined_in_one_outer_record(world, clients, identity):
    """git waits on its socket after a session ticket, whatever its outer TLS still holds."""
    records = [b"\x17\3\3" + wire.prefixed(body, 2) for body in (b"ticket", b"ticket", b"response")]
    with (
        ScriptedServer(world, RAW, 7000, lambda peer: peer.sendall(b"".join(records))),
        open_tunnel(clients["rules"], identity, "raw.test:7000") as connection,
    ):
        assert [connection.recv(100) for _ in records] == records


def test_a_caller_needs_tls_a_certificate_and_a_token(world, gateway, clients, identity, tmp_path):
    client, url = clients["rules"], "https://ok.test/"
    stranger = world.authority.issue(["runner.test"], tmp_path)
    before = world.contacts()
    assert curl(client, None, url).returncode != 0
    assert curl(client, stranger, url).returncode != 0
    assert b"400" in curl(client, None, url, proxy=client.url.replace("https", "http")).stderr
    assert b"407" in curl(client, identity, url, proxy=f"https://localhost:{PORT}").stderr
    assert world.contacts() == before
    assert b"403" in curl(client, identity, "https://bad.test/").stderr
    details = {r["detail"] for r in gateway.records("--reason", "proxy_tls_failed")}
    assert len(details) == 3 and "the client spoke in clear" in details


def test_a_take_over_keeps_tls_on_the_port(gateway, clients, identity):
    gateway.take_over().wait(60)
    assert b"hello" in curl(clients["all"], identity, "https://ok.test/").stdout
    assert curl(clients["all"], None, "https://ok.test/").returncode != 0


def test_renewed_files_apply_with_no_signal_and_no_lost_connection(
    world, gateway, clients, callers, identity, tmp_path
):
    client = clients["rules"]

    def served():
        with open_tls(client, identity) as connection:
            return connection.getpeercert(binary_form=True)

    def replace(name, source):
        shutil.copy(source, gateway.directory / "next")
        (gateway.directory / "next").replace(gateway.directory / name)

    old = served()
    certificate, key = world.authority.issue(["localhost"], tmp_path)
    with (
        ScriptedServer(world, RAW, 7000, wire.echo),
        open_tunnel(client, identity, "raw.test:7000") as held,
    ):
        replace("server.pem", certificate)
        wait_for(lambda: "keeps its earlier" in gateway.stderr_text(), "the mismatch to be noticed")
        assert served() == old
        replace("server.key", key)
        new = ssl.PEM_cert_to_DER_cert(certificate.read_text())
        wait_for(lambda: served() == new, "the new certificate")

        replace("callers.pem", world.authority.certificate)
        wait_for(lambda: curl(client, identity, "http://ok.test/").returncode, "the new client CA")
        assert b"hello" in curl(client, (certificate, key), "http://ok.test/").stdout
        assert wire.is_echoed(held)
    replace("callers.pem", callers.certificate)
    gateway.reload()


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"cert": "empty"}, "empty is not a PEM file"),
        ({"cert": "server.key"}, "cert must be"),
        ({"key": "ca/ca.key"}, "key must be"),
        ({"client_ca": "empty"}, "empty is not a PEM file"),
        ({"client_ca": "server.key"}, "client_ca must be"),
        ({"key": None}, "needs both"),
    ],
)
def test_bad_files_stop_the_check_and_the_start(world, make_gateway, files, complaint):
    tls = {"proxy": {"cert": "server.pem", "key": "server.key"} | files}
    gateway = make_gateway(listen={"proxy": "127.0.0.1:3152"}, tls=tls)
    Authority(gateway.directory / "ca").issue(["localhost"], gateway.directory)
    gateway.write("empty", "")
    for command in (["config", "check"], ["serve"]):
        done = gateway.cli(*command)
        assert done.returncode == 2 and complaint in done.stderr
