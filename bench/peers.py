"""The servers that Postern is measured against, each with an allowlist and a log."""

import contextlib
import functools
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from bench.fixtures import VERDACCIO
from bench.measure import Contender
from lab.netns import Namespace
from lab.paths import BUILD
from lab.servers import Daemon, Nginx, squid_command
from lab.wiring import host_ip
from lab.world import ADDRESSES, OUTSIDE, RESOLVER, World

ADDRESS, SECOND_ADDRESS, FLOOR_ADDRESS = "100.97.0.1", "100.97.0.3", "100.97.0.4"


@functools.cache
def wire_client() -> Namespace:
    """Creates the peers' client: a namespace behind a veth and a bridge, with no firewall.

    The link uses the same congestion control as Postern's links to its guests.
    """
    client = Namespace.create("peer-client")
    commands = f"""
        link add peers type bridge
        link add peer0 type veth peer name eth0 netns {client.path.name}
        link set peer0 master peers up
        address add {ADDRESS}/24 dev peers
        address add {SECOND_ADDRESS}/24 dev peers
        address add {FLOOR_ADDRESS}/24 dev peers
        link set peers up
        route replace 100.97.0.0/24 dev peers congctl reno
    """
    host_ip(commands)
    client.ip("link set eth0 up\naddress add 100.97.0.2/24 dev eth0")
    return client


@contextlib.contextmanager
def running(name: str, command: list[Any], address: str, port: int) -> Iterator[Contender]:
    client = wire_client()
    with Daemon(OUTSIDE, command, (address, port)) as daemon:
        yield Contender(name, client, address, [daemon.process.pid])


def floor(mode: str, port: int) -> AbstractContextManager[Contender]:
    command = [BUILD / "release" / "bench" / "bench-floor", mode, FLOOR_ADDRESS, port]
    origin = [] if mode == "respond" else [ADDRESSES["raw.test"]]
    return running("Floor", command + origin, FLOOR_ADDRESS, port)


def nginx_by_sni(directory: Path) -> AbstractContextManager[Contender]:
    (directory / "stream.conf").write_text(f"""
        load_module /usr/lib/nginx/modules/ngx_stream_module.so;
        daemon off; master_process off; user root; pid {directory}/stream.pid;
        events {{ worker_connections 1000; }}
        stream {{
            map $ssl_preread_server_name $origin {{ raw.test allowed; }}
            upstream allowed {{ server {ADDRESSES["raw.test"]}:443; }}
            log_format seen '$remote_addr [$time_local] $ssl_preread_server_name $status '
                            '$bytes_sent $bytes_received $session_time';
            access_log {directory}/stream.log seen buffer=64k flush=1s;
            server {{ listen {SECOND_ADDRESS}:443; ssl_preread on; proxy_pass $origin; }}
        }}""")
    command = ["nginx", "-e", directory / "stream.errors", "-c", directory / "stream.conf"]
    return running("nginx", command, SECOND_ADDRESS, 443)


def squid(directory: Path) -> AbstractContextManager[Contender]:
    home = directory / "squid"
    settings = f"""
        http_port {ADDRESS}:3128
        dns_nameservers {RESOLVER}
        acl allowed dstdomain raw.test
        http_access allow CONNECT allowed
        http_access deny all
        client_db off
        access_log stdio:{home}/access.log
        buffered_logs on
    """
    return running("Squid", squid_command(home, "posternbench", settings), ADDRESS, 3128)


def haproxy(directory: Path, mode: str, sections: str) -> AbstractContextManager[Contender]:
    (directory / "haproxy.cfg").write_text(f"""
global
    nbthread 1
    maxconn 1000
    tune.pipesize 1048576
    log stdout format raw local0
defaults
    mode {mode}
    log global
    option {mode}log
    option dontlognull
    timeout connect 10s
    timeout client 60s
    timeout server 60s
{sections}""")
    script = f"exec haproxy -db -f {directory}/haproxy.cfg >{directory}/haproxy.log"
    return running("HAProxy", ["sh", "-c", script], ADDRESS, 443)


def haproxy_by_sni(directory: Path) -> AbstractContextManager[Contender]:
    """Splices bulk transfers but not short connections, which is HAProxy's best setting
    for each.
    """
    sections = f"""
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
"""
    return haproxy(directory, "tcp", sections)


def haproxy_terminating_tls(
    world: World, directory: Path, placeholder: str, value: str
) -> AbstractContextManager[Contender]:
    """Terminates TLS. Like Postern, this HAProxy never shares an origin connection
    between clients.
    """
    (directory / "both.pem").write_text(world.certificate.read_text() + world.key.read_text())
    sections = f"""
frontend guests
    bind {ADDRESS}:443 ssl crt {directory}/both.pem alpn h2,http/1.1 no-tls-tickets
    acl placeholder req.hdr(authorization) -m str "Bearer {placeholder}"
    http-request deny unless {{ method GET }} {{ path_beg /v1/ }}
    http-request set-header authorization "Bearer {value}" if placeholder
    use_backend %[ssl_fc_sni]
"""
    for host, protocol in [("api.test", "http/1.1"), ("h2.test", "h2"), ("raw.test", "http/1.1")]:
        sections += f"""
backend {host}
    http-reuse never
    default-server ssl verify required ca-file {world.authority.certificate} alpn {protocol}
    server origin {ADDRESSES[host]}:443 sni str({host})
"""
    return haproxy(directory, "http", sections)


def mitmproxy(
    world: World, directory: Path, placeholder: str, value: str
) -> AbstractContextManager[Contender]:
    script = f"""
        BENCH_PLACEHOLDER={placeholder} BENCH_VALUE={value} exec mitmdump \\
            --mode reverse:https://api.test --listen-host {SECOND_ADDRESS} --listen-port 443 \\
            --set confdir={directory}/mitmproxy --set keep_host_header=true \\
            --set connection_strategy=lazy --set block_global=false \\
            --set ssl_verify_upstream_trusted_ca={world.authority.certificate} \\
            --scripts {Path(__file__).with_name("mitmproxy_addon.py")} >{directory}/mitmproxy.log
    """
    return running("mitmproxy", ["sh", "-c", script], SECOND_ADDRESS, 443)


def unbound(directory: Path) -> AbstractContextManager[Contender]:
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
    return running("Unbound", ["unbound", "-d", "-c", directory / "unbound.conf"], ADDRESS, 53)


@contextlib.contextmanager
def nginx_cache(world: World, directory: Path) -> Iterator[Contender]:
    client = wire_client()
    site = f"""
        proxy_cache_path {directory}/nginx-cache keys_zone=packages:1m use_temp_path=off;
        server {{
            listen {ADDRESS}:443 ssl; ssl_protocols TLSv1.3; keepalive_requests 1000000;
            ssl_certificate {world.certificate}; ssl_certificate_key {world.key};
            access_log {directory}/nginx-cache.log seen buffer=64k flush=1s;
            open_file_cache max=4096;
            location / {{
                proxy_pass https://{ADDRESSES["npm.test"]}; proxy_set_header Host npm.test;
                proxy_cache packages; proxy_cache_valid 200 1d;
            }}
        }}"""
    with Nginx(OUTSIDE, directory / "nginx", site, (ADDRESS, 443)) as nginx:
        yield Contender("nginx", client, ADDRESS, [nginx.process.pid])


@contextlib.contextmanager
def verdaccio(world: World, directory: Path) -> Iterator[Contender]:
    address, roots = (ADDRESSES["corp.test"], 4873), str(world.authority.certificate)
    config = {
        "storage": f"{directory}/verdaccio",
        "listen": "https://{}:{}".format(*address),
        "https": {"key": str(world.key), "cert": str(world.certificate), "ca": roots},
        "uplinks": {"lab": {"url": "https://npm.test/", "maxage": "1d"}},
        "packages": {"**": {"access": "$all", "proxy": "lab"}},
        "web": {"enable": False},
        "log": {"type": "file", "path": f"{directory}/verdaccio.log", "level": "http"},
    }
    (directory / "verdaccio.yaml").write_text(json.dumps(config))
    script = f"""NODE_ENV=production NODE_EXTRA_CA_CERTS={roots} exec \\
        {VERDACCIO}/node_modules/.bin/verdaccio -c {directory}/verdaccio.yaml >/dev/null 2>&1"""
    with Daemon(world, ["sh", "-c", script], address) as daemon:
        yield Contender("Verdaccio", OUTSIDE, f"corp.test:{address[1]}", [daemon.process.pid])


@contextlib.contextmanager
def docker_registry(world: World, directory: Path) -> Iterator[Contender]:
    """A pull-through cache of the lab's image registry."""
    address = (ADDRESSES["corp.test"], 5000)
    tls = {"certificate": str(world.certificate), "key": str(world.key)}
    config = {
        "version": "0.1",
        "log": {"level": "error"},  # it still writes its access log
        "storage": {
            "filesystem": {"rootdirectory": f"{directory}/pull-through"},
            "cache": {"blobdescriptor": "inmemory"},
        },
        "http": {"addr": "{}:{}".format(*address), "tls": tls},
        "proxy": {"remoteurl": "https://oci.test"},
    }
    (directory / "pull-through.yml").write_text(json.dumps(config))
    script = f"""SSL_CERT_FILE={world.authority.certificate} exec \\
        docker-registry serve {directory}/pull-through.yml >{directory}/pull-through.log 2>&1"""
    with Daemon(world, ["sh", "-c", script], address) as daemon:
        yield Contender("Registry", OUTSIDE, f"corp.test:{address[1]}", [daemon.process.pid])
