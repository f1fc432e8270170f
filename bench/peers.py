"""The servers that Postern is measured against, each with an allowlist and a log."""

import subprocess
from pathlib import Path

from lab.netns import Namespace
from lab.servers import Daemon
from lab.world import ADDRESSES, RESOLVER

ADDRESS = "100.97.0.1"
HERE = Namespace(Path("/proc/1/ns/net"))


def wire_client() -> Namespace:
    """A namespace behind a veth and a bridge, as a sandbox is, but with no firewall."""
    client = Namespace.create("peer-client")
    commands = f"""
        link add peers type bridge
        link add peer0 type veth peer name eth0 netns {client.path.name}
        link set peer0 master peers up
        address add {ADDRESS}/24 dev peers
        link set peers up
    """
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
    client.ip("link set eth0 up\naddress add 100.97.0.2/24 dev eth0")
    return client


def start_haproxy(directory: Path) -> Daemon:
    """The one that splices is for bulk, and the other for short connections: each is its best."""
    (directory / "haproxy.cfg").write_text(f"""
global
    nbthread 1
    maxconn 1000
    tune.pipesize 1048576
    log stdout format raw local0
defaults
    mode tcp
    log global
    option tcplog
    option dontlognull
    timeout connect 10s
    timeout client 60s
    timeout server 60s
listen short
    bind {ADDRESS}:443
    option tcp-smart-connect
    tcp-request inspect-delay 30s
    tcp-request content reject unless {{ req.ssl_sni -i raw.test }}
    server origin {ADDRESSES["raw.test"]}:443
listen bulk
    bind {ADDRESS}:8443
    option splice-response
    tcp-request inspect-delay 30s
    tcp-request content reject unless {{ req.ssl_sni -i raw.test }}
    server origin {ADDRESSES["raw.test"]}:8443
""")
    script = f"exec haproxy -db -f {directory}/haproxy.cfg >{directory}/haproxy.log"
    return Daemon(HERE, ["sh", "-c", script], (ADDRESS, 443))


def start_unbound(directory: Path) -> Daemon:
    (directory / "unbound.conf").write_text(f"""
server:
    interface: {ADDRESS}
    access-control: 100.97.0.0/24 allow
    num-threads: 1
    username: ""
    chroot: ""
    pidfile: ""
    module-config: "iterator"
    use-syslog: no
    verbosity: 0
    logfile: "{directory}/unbound.log"
    log-replies: yes
    local-zone: "." always_nxdomain
    local-zone: "test." nodefault
    local-zone: "wild.test." transparent
forward-zone:
    name: "."
    forward-addr: {RESOLVER}
""")
    return Daemon(HERE, ["unbound", "-d", "-c", directory / "unbound.conf"], (ADDRESS, 53))
