"""Networks that a runtime other than Postern would set up: a routed uplink, and a VM on a tap."""

import contextlib
import fcntl
import itertools
import os
import select
import socket
import struct
import subprocess
import threading
from pathlib import Path

from lab.netns import Namespace
from lab.world import HOST, World

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000
IFF_VNET_HDR, SOL_PACKET, PACKET_VNET_HDR, ETH_P_ALL = 0x4000, 263, 15, 3
GUEST_MAC = "06:00:ac:10:00:02"  # the same in every guest, as in clones of one snapshot
GUEST_ADDRESS, TAP_ADDRESS = "172.16.0.2", "172.16.0.1"
FORWARD = "echo 1 > /proc/sys/net/ipv4/ip_forward"

_numbers = itertools.count(1)


def host_ip(commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


def enable_routing(world: World) -> None:
    """Makes the lab's host route between the world and the guests' uplinks."""
    subprocess.run(["sh", "-c", FORWARD], check=True)
    world.ip(f"route replace 10.64.0.0/10 via {HOST}")


def add_uplink(world: World, namespace: Namespace) -> str:
    """Gives a namespace an unfiltered route to the world, as a container has. Returns its
    address.
    """
    number = next(_numbers)
    prefix = f"10.{64 + number // 256}.{number % 256}"
    enable_routing(world)
    host_ip(f"""
        link add up{number} type veth peer name eth0 netns {namespace.path.name}
        address add {prefix}.1/24 dev up{number}
        link set up{number} up
    """)
    namespace.ip(f"""
        link set lo up
        link set eth0 up
        address add {prefix}.2/24 dev eth0
        route add default via {prefix}.1
    """)
    return f"{prefix}.2"


def make_tap() -> str:
    name = f"tap{next(_numbers)}"
    host_ip(f"tuntap add {name} mode tap")
    return name


def open_tap(name: str, flags: int = 0) -> int:
    """Opens a tap by name, as Firecracker does. Creates the tap if it does not exist."""
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI | flags))
    return tap


def open_packet_socket(namespace: Namespace, link: str) -> int:
    """Opens a socket for a link's frames. Each has a header, as on a tap with IFF_VNET_HDR."""
    frames = namespace.socket(socket.SOCK_RAW, socket.AF_PACKET)
    frames.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    with namespace.entered():
        frames.bind((link, ETH_P_ALL))
    return frames.detach()


class Vmm:
    """Copies frames between a tap and a namespace's eth0, so that the namespace acts as a VM."""

    def __init__(self, tap: int, guest: Namespace, flags: int = 0) -> None:
        with guest.entered():
            self.ends = [tap, open_tap("eth0", flags)]
        guest.run("sh", "-c", "echo 1 > /proc/sys/net/ipv6/conf/eth0/disable_ipv6")
        guest.ip(f"link set lo up\nlink set eth0 address {GUEST_MAC} up")
        self.stopping, self.stopper = os.pipe()
        self.thread = threading.Thread(target=self._copy, daemon=True)
        self.thread.start()

    def _copy(self) -> None:
        poller = select.poll()
        for fd in [*self.ends, self.stopping]:
            poller.register(fd, select.POLLIN)
        while True:
            for fd, events in poller.poll():
                if fd == self.stopping or events & select.POLLERR:
                    return
                with contextlib.suppress(OSError):
                    os.write(self.ends[fd == self.ends[0]], os.read(fd, 1 << 16))

    def stop(self) -> None:
        os.close(self.stopper)
        self.thread.join()
        for fd in [*self.ends, self.stopping]:
            os.close(fd)


def add_routed_vm(outer: Namespace, guest: Namespace) -> Vmm:
    """Puts a VM behind NAT in `outer`. All such VMs have the same address, as snapshot
    clones do.
    """
    with outer.entered():
        vmm = Vmm(open_tap("tap0"), guest)
    outer.ip(f"address add {TAP_ADDRESS}/30 dev tap0\nlink set tap0 up")
    outer.run("sh", "-c", FORWARD, check=True)
    hook = "type nat hook postrouting priority 100"
    rules = f'table ip fleet {{ chain out {{ {hook}; oifname "eth0" masquerade; }}; }}'
    outer.run("nft", rules, check=True)
    guest.ip(f"address add {GUEST_ADDRESS}/30 dev eth0\nroute add default via {TAP_ADDRESS}")
    return vmm


DHCP_SCRIPT = """#!/bin/sh
[ "$1" = bound ] || exit 0
ip address add "$ip/$mask" dev "$interface"
ip route add default via "$router"
echo "$ip $router $dns"
"""


def run_dhcp(guest: Namespace, directory: Path) -> list[str]:
    """Runs a DHCP client in the guest. Returns the address, the router and the resolver."""
    script = directory / "dhcp"
    script.write_text(DHCP_SCRIPT)
    script.chmod(0o755)
    done = guest.run("busybox", "udhcpc", "-fqn", "-T1", "-t5", "-s", script, check=True)
    return str(done.stdout).split()
