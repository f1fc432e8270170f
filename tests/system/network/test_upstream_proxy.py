"""All outbound traffic goes through `network.upstream_proxy`, which here is a real Squid."""

import base64
import re

import pytest

from lab import wire
from lab.archive import HOST as ARCHIVE_HOST
from lab.archive import Archive, pool_path
from lab.authority import openssl
from lab.netns import wait_for
from lab.servers import Daemon, ScriptedServer, squid_command
from lab.world import ADDRESSES, RESOLVER, SPARE

SQUID, SILENT, RAW = SPARE[7], SPARE[8], ADDRESSES["raw.test"]
PASSWORD = "p@ss:word"
URL = f"http://corp:p%40ss%3Aword@{SQUID}:3128"


@pytest.fixture(scope="module")
def squid(world):
    """Runs Squid. Yields a function that returns its requests so far, each as 'METHOD TARGET'."""
    home = world.directory / "squid"
    settings = f"""
        http_port {SQUID}:3128
        dns_nameservers {RESOLVER}
        auth_param basic program /usr/lib/squid/basic_ncsa_auth {home}/passwords
        acl known proxy_auth REQUIRED
        acl blocked dstdomain notwild.test
        http_access deny blocked
        http_access allow known
        http_upgrade_request_protocols websocket allow all
        logformat seen %rm %ru
        access_log stdio:{home}/access.log seen
    """
    command = squid_command(home, "posternlab", settings)
    (home / "passwords").write_bytes(b"corp:" + openssl("passwd", "-apr1", PASSWORD))
    with Daemon(world, command, (SQUID, 3128)):
        yield lambda: (home / "access.log").read_text().splitlines()


def upgrade(peer):
    wire.read_head(peer)
    peer.sendall(wire.SWITCH)
    wire.echo(peer)


def test_all_traffic_uses_the_upstream_proxy_even_with_no_working_dns(world, make_gateway, squid):
    with (
        Archive(world) as archive,
        ScriptedServer(world, RAW, 80, upgrade),
        ScriptedServer(world, RAW, 22, lambda peer: peer.sendall(b"SSH")),
    ):
        archive.publish({("a", "1.0"): b"package"})
        gateway = make_gateway(
            network={"upstream_proxy": URL},
            dns={"upstreams": [SILENT]},
            listen={"proxy": "127.0.0.1:3133"},
            **archive.config,
        ).start()
        box = gateway.attach("--packages", "apt", allow=["ok.test", "raw.test:22,80", "alias.test"])
        before = world.contacts()
        for url in ("http://ok.test/n19", "https://ok.test/"):
            assert "hello" in box.curl(url).stdout
        assert (
            "hello"
            in gateway.attach_client("--allow", "alias.test")
            .curl("https://alias.test/", scheme="socks5h")
            .stdout
        )
        with box.connect("raw.test", 22) as connection:
            assert wire.read_to_end(connection) == b"SSH"
        with box.connect("raw.test", 80) as connection:
            connection.sendall(
                wire.get("raw.test", "/", "Connection: Upgrade", "Upgrade: websocket")
            )
            assert wire.read_head(connection).startswith(b"HTTP/1.1 101") and wire.is_echoed(
                connection
            )
        assert box.curl(f"http://{ARCHIVE_HOST}/debian/{pool_path('a')}").stdout == "package"
        assert box.curl("https://bad.test/").returncode != 0
        inspected = gateway.attach(allow=["GET shared.test"])
        assert "hello" in inspected.shell("curl -sS https://shared.test/").stdout
    assert set(world.contacts() - before) <= {(SQUID, 3128), (SILENT, 53)}
    expected = {
        "GET http://ok.test/n19",
        "CONNECT ok.test:443",
        "CONNECT alias.test:443",
        "CONNECT shared.test:443",
        "CONNECT raw.test:22",
    }
    wait_for(lambda: expected <= set(squid()), "Squid's log")
    assert not re.search("bad.test", "".join(squid()))
    all_output = (
        gateway.cli_ok("log", "--json") + gateway.cli_ok("status", "--json") + gateway.stderr_text()
    )
    for encoding in (PASSWORD, "p%40ss", base64.b64encode(f"corp:{PASSWORD}".encode()).decode()):
        assert encoding not in all_output


def test_excepted_hosts_go_direct_and_private_addresses_are_still_refused(
    world, make_gateway, squid
):
    proxy = {
        "url": f"http://{SQUID}:3128",
        "credentials_file": "credentials",
        "except": [".wild.test"],
    }
    gateway = make_gateway(network={"upstream_proxy": proxy})
    gateway.write("credentials", f"corp:{PASSWORD}\n")
    box = gateway.start().attach(allow=["*"])
    for host, destination in [
        ("a.wild.test", (ADDRESSES["wild.test"], 443)),
        ("bad.test", (SQUID, 3128)),
    ]:
        before = world.contacts()
        assert "hello" in box.curl(f"https://{host}/").stdout
        assert set(world.contacts() - before) - {(RESOLVER, 53)} == {destination}
    assert "private_address" in box.curl("http://private.test/").stdout


@pytest.mark.parametrize("url", [f"http://corp:wrong@{SQUID}:3128", f"http://{SQUID}:9"])
def test_a_failing_upstream_proxy_is_reported_and_never_bypassed(world, make_gateway, squid, url):
    gateway = make_gateway(network={"upstream_proxy": url}).start()
    box = gateway.attach(allow=["ok.test"])
    before = world.contacts()
    assert box.curl("https://ok.test/").returncode != 0
    assert "upstream_proxy_failed" in box.curl("http://ok.test/").stdout
    assert {address for address, _ in world.contacts() - before} <= {SQUID, RESOLVER}
    assert gateway.records("--type", "close")[0]["reason"] == "upstream_proxy_failed"
