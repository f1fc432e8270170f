"""`attach --tap`: a tap device that belongs to a VMM which Postern did not start."""

import json
import socket
import subprocess

import pytest

from lab import wire, wiring
from lab.netns import wait_for
from lab.sandbox import Sandbox
from lab.world import ADDRESSES, HOST

OK = ADDRESSES["ok.test"]


def boot(gateway, tap):
    guest = gateway.new_namespace()
    gateway.vmms.append(wiring.Vmm(wiring.open_tap(tap), guest))
    return guest


def attach(gateway, tap, *flags):
    return json.loads(
        gateway.cli_ok("attach", "--json", "--tap", tap, "--allow", "ok.test", *flags)
    )


def as_sandbox(gateway, guest, info):
    return Sandbox(guest.path, info, gateway.world.authority.certificate)


@pytest.mark.parametrize("boots_first", [False, True])
def test_dhcp_configures_a_guest_that_boots_before_or_after_attach(gateway, boots_first):
    tap = wiring.make_tap()
    guest = boot(gateway, tap) if boots_first else None
    info = attach(gateway, tap)
    box = as_sandbox(gateway, guest or boot(gateway, tap), info)
    assert wiring.run_dhcp(box, gateway.directory) == [box.address, box.gateway, info["resolver"]]
    assert "hello" in box.curl("https://ok.test/").stdout
    assert gateway.records("--sandbox", box.name, "--denied") == []


def test_a_guest_with_a_static_address_keeps_it(gateway):
    tap = wiring.make_tap()
    info = attach(gateway, tap, "--mac", wiring.GUEST_MAC, "--address", wiring.GUEST_ADDRESS)
    box = as_sandbox(gateway, boot(gateway, tap), info)
    box.ip(f"address add {box.address}/30 dev eth0\nroute add default via {wiring.TAP_ADDRESS}")
    assert "hello" in box.curl("https://ok.test/").stdout


@pytest.mark.parametrize("is_given", [False, True])
def test_frames_from_a_second_mac_address_are_dropped(world, gateway, is_given):
    tap = wiring.make_tap()
    info = attach(gateway, tap, *(["--mac", wiring.GUEST_MAC] if is_given else []))
    box = as_sandbox(gateway, boot(gateway, tap), info)
    wiring.run_dhcp(box, gateway.directory)
    assert box.curl("https://ok.test/").returncode == 0
    before = world.contacts()
    box.ip("link set eth0 address 06:00:00:00:00:99")
    assert box.curl("-m1", f"http://{OK}/", "-H", "Host: ok.test").returncode != 0
    assert world.contacts() == before
    assert gateway.records("--sandbox", box.name, "--type", "drop")[0]["reason"] == "spoofed_source"


def test_nothing_reaches_the_hosts_stack_until_the_tap_is_released(gateway):
    tap = wiring.make_tap()
    wiring.host_ip(f"address add 172.17.0.1/30 dev {tap}\nlink set {tap} up")
    guest = boot(gateway, tap)
    guest.ip("address add 172.17.0.2/30 dev eth0\nroute add default via 172.17.0.1")
    with socket.socket(type=socket.SOCK_DGRAM) as service, guest.socket(socket.SOCK_DGRAM) as inner:
        service.bind(("", 9999))
        service.settimeout(0.3)

        def reaches_the_host():
            guest.ip("neighbour flush all")
            for address in ("172.17.0.1", HOST):
                inner.sendto(b"x", (address, 9999))
            try:
                return service.recv(1) == service.recv(1) == b"x"
            except TimeoutError:
                return False

        assert reaches_the_host()
        name = attach(gateway, tap, "--address", "172.17.0.2")["name"]
        assert not reaches_the_host()
        assert "stays closed" in gateway.cli_ok("detach", name)
        assert not reaches_the_host()
        gateway.cli_ok("detach", "--release", attach(gateway, tap)["name"])
        assert reaches_the_host()


def test_the_tap_may_be_in_the_callers_own_namespace(gateway):
    jail, guest = gateway.new_namespace(), gateway.new_namespace()
    with jail.entered():
        gateway.vmms.append(wiring.Vmm(wiring.open_tap("jailed"), guest))
        info = attach(gateway, "jailed")
    assert info["netns"] == str(jail.path)
    wiring.run_dhcp(guest, gateway.directory)
    assert "hello" in as_sandbox(gateway, guest, info).curl("https://ok.test/").stdout


def test_deleting_a_tap_removes_its_sandbox(gateway):
    tap = wiring.make_tap()
    before = subprocess.check_output(["ip", "-o", "link"]).count(b"\n")
    info = attach(gateway, tap)
    wiring.host_ip(f"link delete {tap}")
    wait_for(lambda: gateway.api("GET", f"/v1/sandboxes/{info['id']}")[0] == 404, "the removal")
    assert subprocess.check_output(["ip", "-o", "link"]).count(b"\n") == before - 1


def test_a_bad_device_is_refused_and_nothing_changes(gateway):
    box = gateway.attach(allow=["ok.test"], attach_mode="tap")
    bridged, spare = wiring.make_tap(), wiring.make_tap()
    wiring.host_ip(f"link add fleet type bridge\nlink set {bridged} master fleet")
    wiring.host_ip("tuntap add tunnel mode tun")

    def state():
        return subprocess.check_output("ip -o link; tc qdisc", shell=True), gateway.cli_ok(
            "ls", "--json"
        )

    before = state()
    for flags, words in [
        (["none"], "ip tuntap add none mode tap"),
        (["world"], "not a tap"),
        (["tunnel"], "not a tap"),
        (["a/b"], "cannot be a link's name"),
        ([bridged], "nomaster"),
        ([box.info["tap"]], "attached already"),
        ([spare, "--mac", "01:00:00:00:00:01"], "one machine's"),
        ([spare, "--address", "127.0.0.9"], "address must be"),
        ([spare, "--in-place"], "--netns alone"),
    ]:
        done = gateway.cli("attach", "--tap", *flags)
        assert done.returncode == 2 and words in done.stderr, done.stderr
    assert state() == before
    with box.connect("ok.test", 80) as connection:
        connection.sendall(wire.get("ok.test"))
        assert wire.read_response(connection)[0] == 200
