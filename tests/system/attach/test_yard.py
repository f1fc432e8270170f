"""The yard's bridge and firewall, against guests that write their own Ethernet frames."""

import contextlib
import json
import os
import signal
import socket
import subprocess

import pytest

from lab import wire
from lab.netns import wait_for
from lab.servers import ScriptedServer
from lab.world import ADDRESSES, SPARE

GATEWAY_MAC = bytes.fromhex("025000000001")
BROADCAST = b"\xff" * 6
IPV4, ARP = b"\x08\x00", b"\x08\x06"
RAW = ADDRESSES["raw.test"]


@pytest.fixture(params=["netns", "tap"])
def gateway(gateway, request):
    gateway.attach_mode = request.param
    return gateway


def mac_of(box):
    with open_link(box) as link:
        return link.getsockname()[4]


def open_link(box):
    link = box.socket(socket.SOCK_RAW, socket.AF_PACKET, socket.htons(3))
    link.bind(("eth0", 3))
    return link


def frames_waiting(link):
    link.setblocking(False)
    frames = []
    with contextlib.suppress(BlockingIOError):
        while True:
            frames.append(link.recv(2048))
    return frames


def query_packet(source, box, label):
    return wire.udp_packet(source, box.gateway, 53, wire.dns_query(label, b"wild", b"test"))


def arp(sender_mac, sender, target):
    addresses = sender_mac + socket.inet_aton(sender) + bytes(6) + socket.inet_aton(target)
    return ARP + b"\0\x01\x08\0\x06\x04\0\x02" + addresses


def drop_reasons(gateway, box):
    return [record["reason"] for record in gateway.records("--sandbox", box.name, "--type", "drop")]


def labels_asked(world):
    return {name.split(".")[0] for _, name in world.resolver.queries()}


def yard_links(gateway):
    links = json.loads(gateway.yard.run("ip", "-j", "link").stdout)
    return {link["ifname"] for link in links if link["ifname"].startswith("sb")}


def test_a_well_formed_frame_gets_through(world, gateway):
    box = gateway.attach(allow=["*.wild.test"])
    with open_link(box) as link:
        link.send(GATEWAY_MAC + mac_of(box) + IPV4 + query_packet(box.address, box, b"honest"))
    wait_for(lambda: "honest" in labels_asked(world), "the query")


ADVERTISEMENT = (
    b"\x60\0\0\0\0\x10\x3a\xff"
    + b"\xfe\x80"
    + bytes(14)
    + b"\xff\x02"
    + bytes(13)
    + b"\x01\x86"
    + bytes(15)
)


@pytest.mark.parametrize("kind", ["vlan0", "twice", "qinq", "snap", "advertisement", "stp"])
def test_vlan_snap_ipv6_and_stp_frames_are_dropped_and_recorded(world, gateway, kind):
    box, neighbour = (gateway.attach(allow=["*.wild.test"]) for _ in range(2))
    packet = query_packet(box.address, box, kind.encode())
    destination, rest = {
        "vlan0": (GATEWAY_MAC, b"\x81\0\0\0" + IPV4 + packet),
        "twice": (GATEWAY_MAC, b"\x81\0\0\0" * 2 + IPV4 + packet),
        "qinq": (GATEWAY_MAC, b"\x88\xa8\0\0\x81\0\0\0" + IPV4 + packet),
        "snap": (GATEWAY_MAC, wire.prefixed(b"\xaa\xaa\x03\0\0\0" + IPV4 + packet, 2)),
        "advertisement": (b"\x33\x33\0\0\0\x01", b"\x86\xdd" + ADVERTISEMENT),
        "stp": (b"\x01\x80\xc2\0\0\0", wire.prefixed(b"\x42\x42\x03" + bytes(35), 2)),
    }[kind]
    with open_link(box) as link, open_link(neighbour) as neighbour_link:
        link.send(destination + mac_of(box) + rest)
        assert wait_for(lambda: drop_reasons(gateway, box), "the record") == ["bad_frame"]
        assert frames_waiting(neighbour_link) == []
    assert kind not in labels_asked(world)


@pytest.mark.parametrize("kind", ["mac", "address", "both", "arp-gateway", "arp-neighbour"])
def test_spoofed_frames_are_dropped_and_the_neighbour_is_unaffected(world, gateway, kind):
    box, neighbour = (gateway.attach(allow=["*.wild.test"]) for _ in range(2))
    own, other = mac_of(box), b"\x02\x70" + socket.inet_aton(neighbour.address)
    frame = {
        "mac": GATEWAY_MAC + other + IPV4 + query_packet(box.address, box, b"forged"),
        "address": GATEWAY_MAC + own + IPV4 + query_packet(neighbour.address, box, b"forged"),
        "both": GATEWAY_MAC + other + IPV4 + query_packet(neighbour.address, box, b"forged"),
        "arp-gateway": BROADCAST + own + arp(own, box.gateway, neighbour.address),
        "arp-neighbour": GATEWAY_MAC + own + arp(own, neighbour.address, box.gateway),
    }[kind]
    with open_link(box) as link, open_link(neighbour) as neighbour_link:
        link.send(frame)
        assert wait_for(lambda: drop_reasons(gateway, box), "the record") == ["spoofed_source"]
        assert frames_waiting(neighbour_link) == []
    assert gateway.records("--sandbox", box.name, "--reason", "spoofing")
    assert "forged" not in labels_asked(world)
    assert [r["type"] for r in gateway.records("--sandbox", neighbour.name)] == ["sandbox"]
    assert "hello" in neighbour.curl("https://a.wild.test/").stdout


def test_sandboxes_cannot_reach_each_other(gateway):
    box, neighbour = (gateway.attach(allow=["*:*"]) for _ in range(2))
    with ScriptedServer(
        neighbour, neighbour.address, 7000, lambda peer: peer.sendall(b"hi")
    ) as server:
        assert neighbour.is_listening(neighbour.address, 7000)
        with open_link(box) as link, open_link(neighbour) as neighbour_link:
            link.send(
                mac_of(neighbour)
                + mac_of(box)
                + IPV4
                + wire.udp_packet(box.address, neighbour.address, 9, b"x")
            )
            with box.connect(neighbour.address, 7000) as connection:
                assert wire.read_to_end(connection) == b""
            assert frames_waiting(neighbour_link) == []
        assert server.accepted == 1


def test_udp_and_ping_are_refused_at_once_and_recorded(world, gateway):
    box = gateway.attach(allow=["*:*"])
    before = world.contacts()
    for _ in range(30):
        with box.socket(socket.SOCK_DGRAM) as quic:
            quic.connect((ADDRESSES["ok.test"], 443))
            quic.send(b"initial")
            with pytest.raises(OSError, match="No route to host"):
                quic.recv(1)
    assert "filtered" in box.run("ping", "-c1", "-W5", ADDRESSES["ok.test"]).stdout
    assert world.contacts() == before

    def recorded():
        records = gateway.records("--sandbox", box.name, "--type", "drop")
        return {(r["protocol"], r.get("port"), r["reason"]) for r in records}

    expected = {("udp", 443, "protocol_not_allowed"), ("icmp", None, "protocol_not_allowed")}
    wait_for(lambda: recorded() == expected, "both records")


def test_a_sandbox_that_reuses_an_address_inherits_no_traffic_or_state(world, gateway):
    first = gateway.attach("--address", "100.96.9.9", allow=["raw.test:7000"])
    remembered = first.resolve("raw.test")
    (proxyd,) = gateway.pids("proxyd")
    with ScriptedServer(
        world, RAW, 7000, lambda peer: peer.sendall(b"SECRET" * (1 << 20))
    ) as server:
        reading = first.connect(remembered, 7000)
        assert reading.recv(6) == b"SECRET"
        # The guest stops acknowledging, so the gateway's kernel has data to retransmit.
        first.run(
            "nft",
            "add table ip t; add chain ip t c { type filter hook output priority 0; };"
            f"add rule ip t c tcp sport {reading.getsockname()[1]} drop",
            check=True,
        )
        reading.recv(1 << 20)
        os.kill(proxyd, signal.SIGSTOP)
        unaccepted = first.connect(remembered, 7000)
        os.kill(proxyd, signal.SIGCONT)
        gateway.cli_ok("detach", first.name)
        accepted = server.accepted

        second = gateway.attach("--address", "100.96.9.9", allow=["ok.test:7000"])
        with open_link(second) as link:
            link.settimeout(2)
            with pytest.raises(TimeoutError):
                link.recv(2048)
        with second.connect(remembered, 7000) as connection:
            assert wire.read_to_end(connection) == b""
        assert server.accepted == accepted
        reading.close()
        unaccepted.close()
    records = gateway.records("--sandbox", second.name)
    assert [(r["type"], r.get("host")) for r in records] == [("sandbox", None), ("connect", None)]


def test_flushing_the_hosts_ruleset_changes_nothing(gateway):
    box = gateway.attach(allow=["ok.test"])
    tables = subprocess.check_output(["nft", "list", "tables"], text=True).splitlines()
    assert set(tables) <= {"table inet netavark"}  # which Podman 5 leaves after its tests
    subprocess.run(["nft", "flush", "ruleset"], check=True)
    assert box.curl("https://ok.test/").returncode == 0
    assert "not_allowed" in box.curl(f"http://{ADDRESSES['bad.test']}/").stdout


@pytest.mark.parametrize(
    "damage", ["flush ruleset", "delete table bridge postern", "delete table ip postern"]
)
def test_nothing_gets_out_while_the_yards_rules_are_missing(world, make_gateway, damage):
    gateway = make_gateway().start()
    box = gateway.attach(allow=["ok.test"])
    assert box.curl("https://ok.test/").returncode == 0
    before = world.contacts()
    gateway.process.send_signal(signal.SIGSTOP)
    try:
        gateway.yard.run("nft", damage, check=True)
        for address, port in [(ADDRESSES["ok.test"], 443), (box.gateway, 15001), (SPARE[0], 53)]:
            with box.socket() as connection:
                connection.settimeout(0.2)
                assert connection.connect_ex((address, port)) != 0
    finally:
        gateway.process.send_signal(signal.SIGCONT)
    assert world.contacts() == before
    wait_for(lambda: gateway.records("--type", "alert"), "the alert")
    assert [r["reason"] for r in gateway.records("--type", "alert")] == ["rules_changed"]
    assert box.curl("https://ok.test/").returncode == 0


def test_deleting_a_namespace_removes_its_sandbox(gateway):
    box = gateway.attach(attach_mode="netns")
    box.delete()
    wait_for(lambda: gateway.api("GET", f"/v1/sandboxes/{box.id}")[0] == 404, "the removal")
    assert gateway.records("--sandbox", box.name)[-1]["reason"] == "link_lost"


def test_the_least_recently_used_address_is_given_out_next(make_gateway):
    gateway = make_gateway(network={"guest_range": "100.96.0.0/29"}).start()
    boxes = [gateway.attach() for _ in range(4)]
    gateway.cli_ok("detach", boxes[2].name)
    gateway.cli_ok("detach", boxes[0].name)
    assert [gateway.attach().address for _ in range(3)] == [
        "100.96.0.6",
        "100.96.0.4",
        "100.96.0.2",
    ]
    full = gateway.cli("attach", "--netns", gateway.new_namespace().path)
    assert full.returncode == 1 and "at_capacity" in full.stderr


def test_teardown_leaves_nothing_behind(make_gateway):
    def host():
        commands = "ip -o link; ip route; nft list ruleset; ls /etc/netns; grep -c . /proc/mounts"
        return subprocess.run(["sh", "-c", commands], capture_output=True, text=True).stdout

    gateway = make_gateway()
    namespace = gateway.new_namespace()
    before = host()
    gateway.start()
    empty_ruleset = gateway.yard.run("nft", "list", "ruleset").stdout
    decoy = gateway.yard.run("ss", "-Hantu").stdout
    assert decoy.split() == ["udp", "UNCONN", "0", "0", "0.0.0.0:53", "0.0.0.0:*"]
    gateway.cli_ok("attach", "--name", "one", "--netns", namespace.path, "--allow", "ok.test")
    namespace.run("dig", "@100.96.0.1", "ok.test", check=True)
    assert len(yard_links(gateway)) == 1 and list((gateway.state / "names").iterdir())
    gateway.cli_ok("detach", "one")
    assert yard_links(gateway) == set()
    assert gateway.yard.run("nft", "list", "ruleset").stdout == empty_ruleset
    assert gateway.yard.run("ss", "-Hantu").stdout == decoy
    assert "eth0" not in namespace.run("ip", "link").stdout
    assert list((gateway.state / "names").iterdir()) == []
    gateway.stop()
    assert host() == before
