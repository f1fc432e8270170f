"""`attach --netns --in-place`: a namespace that keeps its existing links and routes."""

import contextlib
import json
import socket
import subprocess
from pathlib import Path

import dns.rcode
import pytest

from lab import wire, wiring
from lab.netns import wait_for
from lab.sandbox import Sandbox
from lab.servers import ScriptedResolver, ScriptedServer
from lab.world import ADDRESSES, RESOLVER, SPARE

OK, BAD, RAW = (ADDRESSES[name] for name in ("ok.test", "bad.test", "raw.test"))


@pytest.fixture
def container(world, gateway):
    """A namespace with an unfiltered route to the world, not yet attached."""
    namespace = gateway.new_namespace()
    info = {
        "id": "",
        "name": "",
        "address": wiring.add_uplink(world, namespace),
        "gateway": RESOLVER,
    }
    created = Sandbox(namespace.path, info, world.authority.certificate)
    assert is_open(created)
    return created


def is_open(container):
    return "hello" in container.curl("-m2", f"http://{BAD}/").stdout


def attach(gateway, container, *flags):
    command = ["attach", "--json", "--in-place", "--netns", container.path, "--allow", "ok.test"]
    return json.loads(gateway.cli_ok(*command, *flags))


def test_two_clones_with_one_address_each_have_their_own_policy(gateway):
    first = gateway.attach(allow=["ok.test"], attach_mode="routed")
    second = gateway.attach(allow=["bad.test"], attach_mode="routed")
    assert (
        first.run("ip", "-br", "-4", "address").stdout
        == second.run("ip", "-br", "-4", "address").stdout
    )
    for box, own, other in [(first, "ok.test", "bad.test"), (second, "bad.test", "ok.test")]:
        assert own in box.curl(f"https://{own}/").stdout
        assert "not_allowed" in box.curl("-H", f"Host: {other}", f"http://{OK}/").stdout
        assert {r["host"] for r in gateway.records("--sandbox", box.name, "--denied")} == {other}
        assert box.info["enforcement"] == "in_place"


def test_attach_keeps_inbound_connections_and_cuts_existing_outbound_ones(
    world, gateway, container
):
    with (
        ScriptedServer(container, container.address, 8080, wire.echo),
        ScriptedServer(world, RAW, 7000, wire.echo),
        world.socket() as older,
        world.socket() as newer,
        container.connect(RAW, 7000) as outbound,
    ):
        older.connect((container.address, 8080))
        assert wire.is_echoed(older) and wire.is_echoed(outbound)
        name = attach(gateway, container)["name"]
        newer.connect((container.address, 8080))
        assert wire.is_echoed(older) and wire.is_echoed(newer)
        outbound.settimeout(1)
        with contextlib.suppress(TimeoutError):
            assert not wire.is_echoed(outbound)

        gateway.cli_ok("quarantine", name)
        newer.settimeout(0.5)
        with pytest.raises(TimeoutError):
            wire.is_echoed(newer)


def test_a_routed_vm_keeps_its_inbound_connections(world, gateway, container):
    guest = gateway.new_namespace()
    gateway.vmms.append(wiring.add_routed_vm(container, guest))
    hook = "type nat hook prerouting priority -100"
    rule = f'iifname "eth0" tcp dport 22 dnat to {wiring.GUEST_ADDRESS}'
    container.run("nft", f"table ip fleet {{ chain in {{ {hook}; {rule}; }}; }}", check=True)
    attach(gateway, container)
    with ScriptedServer(guest, wiring.GUEST_ADDRESS, 22, wire.echo):
        for caller, address in [(world, container.address), (container, wiring.GUEST_ADDRESS)]:
            with caller.socket() as connection:
                connection.connect((address, 22))
                assert wire.is_echoed(connection)


def add_taps(container, count):
    for n in range(count):
        container.run("ip", "tuntap", "add", f"vpn{n}", "mode", "tap", check=True)
        container.run("ip", "address", "add", f"10.77.{n}.2/24", "dev", f"vpn{n}", check=True)
        container.run("ip", "link", "set", f"vpn{n}", "up", check=True)


@pytest.mark.parametrize(
    "steps",
    [
        ["route add 0.0.0.0/1 dev vpn0", "route add 128.0.0.0/1 dev vpn0"],
        ["route add default dev vpn0 table 7", "rule add lookup 7 priority 500"],
        ["route replace default nexthop dev vpn0 nexthop dev vpn1"],
    ],
    ids=["halves", "table", "multipath"],
)
def test_a_vpn_tap_is_filtered_as_an_uplink_not_treated_as_a_vm(gateway, container, steps):
    add_taps(container, 2)
    for step in steps:
        container.run("ip", *step.split(), check=True)
    attach(gateway, container)
    assert "not_allowed" in container.curl("-m5", "-H", "Host: bad.test", f"http://{OK}/").stdout


def test_a_namespace_with_too_many_uplinks_is_refused(gateway, container):
    add_taps(container, 8)
    for n in range(8):
        container.run("ip", "route", "add", "default", "dev", f"vpn{n}", "table", n + 1, check=True)
    refusal = gateway.cli("attach", "--in-place", "--netns", container.path)
    assert refusal.returncode != 0 and "more than 8 links" in refusal.stderr


@pytest.mark.parametrize("server", ["127.0.0.11", "127.0.0.53", SPARE[0]])
@pytest.mark.parametrize("tcp", [False, True])
def test_dns_to_any_address_is_captured(gateway, container, server, tcp):
    with ScriptedResolver(container, "127.0.0.11", lambda *_: None) as runtimes_own:
        attach(gateway, container)
        assert str(container.query_dns("ok.test", server=server, tcp=tcp).answer[0][0]) == OK
        assert container.query_dns("bad.test", server=server, tcp=tcp).rcode() == dns.rcode.NXDOMAIN
        assert runtimes_own.queries == []


def test_loopback_connections_are_not_intercepted(gateway, container):
    attach(gateway, container)
    with (
        ScriptedServer(container, "127.0.0.1", 443, wire.echo),
        container.connect("127.0.0.1", 443) as inner,
    ):
        assert wire.is_echoed(inner)


def send_udp(container):
    with container.socket(socket.SOCK_DGRAM) as sender:
        sender.sendto(b"x", (BAD, 9))


def send_ipv6(container):
    with container.socket(socket.SOCK_DGRAM, socket.AF_INET6) as sender:
        sender.sendto(b"x", (ADDRESSES["v6.test"], 9))


def frame_for(container):
    (router,) = json.loads(container.run("ip", "-4", "-j", "neighbour").stdout)
    macs = bytes.fromhex(router["lladdr"].replace(":", "")) + b"\x02" + bytes(5)
    return macs + b"\x08\0" + wire.udp_packet(container.address, BAD, 9, b"x")


def send_frame(container, link="eth0"):
    with container.socket(socket.SOCK_RAW, socket.AF_PACKET) as sender:
        sender.bind((link, 0))
        sender.send(frame_for(container))


def send_by_tc(container):
    send_frame(container, "side")


@pytest.mark.parametrize("send", [send_udp, send_ipv6, send_frame, send_by_tc])
def test_traffic_that_cannot_be_captured_is_dropped(world, gateway, container, send, request):
    container.ip("link add side type veth peer name far\nlink set side up\nlink set far up")
    redirect = "u32 match u32 0 0 action mirred egress redirect dev eth0"
    container.run(
        "sh",
        "-ec",
        f"tc qdisc add dev far ingress; tc filter add dev far ingress {redirect}",
        check=True,
    )
    if send is send_ipv6:
        uplink = "up" + container.address.split(".")[2]
        forwarding = Path("/proc/sys/net/ipv6/conf/all/forwarding")
        forwarding.write_text("1")
        request.addfinalizer(lambda: forwarding.write_text("0"))
        wiring.host_ip(f"address add fd00::1/64 dev {uplink} nodad")
        container.ip("address add fd00::2/64 dev eth0 nodad\nroute add ::/0 via fd00::1")
    before = world.contacts()
    send(container)
    before = wait_for(lambda: world.contacts() != before and world.contacts(), "the packet")
    name = attach(gateway, container)["name"]
    with contextlib.suppress(OSError):
        send(container)
    wait_for(lambda: gateway.records("--sandbox", name, "--type", "drop"), "the record")
    assert world.contacts() == before


def test_a_link_added_after_attach_is_filtered_too(world, gateway):
    namespace = gateway.new_namespace()
    info = attach(gateway, namespace) | {"gateway": RESOLVER}
    box = Sandbox(namespace.path, info, world.authority.certificate)
    assert "hello" in box.curl("https://ok.test/").stdout
    box.address = wiring.add_uplink(world, box)
    assert "hello" in box.curl("https://ok.test/").stdout
    assert not is_open(box)
    wait_for(
        lambda: '"eth0"' in box.run("nft", "list", "table", "netdev", "postern").stdout, "its rules"
    )


def test_detach_leaves_the_namespace_closed_unless_released(gateway, container):
    assert "stays closed" in gateway.cli_ok("detach", attach(gateway, container)["name"])
    assert not is_open(container) and container.curl("https://ok.test/").returncode != 0
    name = attach(gateway, container)["name"]
    assert container.curl("https://ok.test/").returncode == 0
    gateway.cli_ok("detach", "--release", name)
    assert is_open(container)
    assert container.run("nft", "list", "ruleset").stdout == ""


def test_a_second_attach_is_refused_and_the_first_stays_in_force(gateway, container):
    attach(gateway, container)
    done = gateway.cli("attach", "--in-place", "--netns", container.path, "--allow", "*")
    assert done.returncode == 2 and "attached already" in done.stderr
    assert not is_open(container) and container.curl("https://ok.test/").returncode == 0


def test_flushed_rules_are_restored_with_an_alert(make_gateway):
    gateway = make_gateway().start()
    box = gateway.attach(allow=["ok.test"], attach_mode="in_place")
    box.run("nft", "flush", "ruleset", check=True)
    assert not is_open(box)
    (alert,) = wait_for(lambda: gateway.records("--type", "alert"), "the alert")
    assert (alert["reason"], alert["detail"]) == ("rules_changed", box.id)
    assert "table ip6 postern" in box.run("nft", "list", "tables").stdout


@pytest.mark.parametrize("kept", ["net_raw", "net_admin", None])
def test_attach_warns_of_capabilities_that_can_bypass_the_filter(gateway, container, kept):
    limit = f"--bounding-set=-all{f',+{kept}' if kept else ''}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with container.start("setpriv", limit, "sh", "-c", "echo; read line", **pipes) as workload:
        workload.stdout.readline()
        warnings = attach(gateway, container)["warnings"]
    assert [warning.split()[3] for warning in warnings] == (
        [f"CAP_{kept.upper()},"] if kept else []
    )


def test_deleting_an_in_place_namespace_removes_its_sandbox(gateway, container):
    info = attach(gateway, container)
    container.delete()
    wait_for(lambda: gateway.api("GET", f"/v1/sandboxes/{info['id']}")[0] == 404, "the removal")
