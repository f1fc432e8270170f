"""Requests through TLS inspection, each checked against a path rule and given a secret."""

import base64
import contextlib
import os
import queue
import secrets
import socket
import ssl
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from bench import peers
from bench.measure import QUICK_CURVE, Contender, Workload, compare, h2load
from lab.gateway import Gateway
from lab.origin import scripted_origin
from lab.sandbox import Sandbox
from lab.servers import Nginx
from lab.world import ADDRESSES, OUTSIDE, World

HOSTS = ["api.test", "h2.test", "raw.test"]  # for HTTP/1.1, HTTP/2 and server-sent events
REPLY_SIZE, DOWNLOAD_SIZE, EVENTS = 4000, 10**9, 2000


def start_origins(world: World, value: str) -> Nginx:
    """Starts origins that reject any small request without the secret's real value."""
    body = os.urandom(REPLY_SIZE // 2).hex()
    site = f"""server {{
        listen {ADDRESSES["api.test"]}:443 ssl; listen {ADDRESSES["h2.test"]}:443 ssl http2;
        ssl_certificate {world.certificate}; ssl_certificate_key {world.key};
        ssl_protocols TLSv1.3; keepalive_requests 1000000; access_log off;
        location = /v1/large {{ alias {world.directory}/large; }}
        location / {{
            if ($http_authorization != "Bearer {value}") {{ return 401; }}
            return 200 "{body}";
        }}
    }}"""
    return Nginx(world, world.directory / "bench", site, (ADDRESSES["api.test"], 443))


def requests(host: str, token: str, *flags: str) -> Callable[[Contender, int], None]:
    arguments = [
        "-H",
        f"Authorization: Bearer {token}",
        *flags,
        f"https://{host}/v1/items/7?full=1",
    ]
    return lambda contender, count: h2load(contender, count, *arguments)


def downloads(host: str, *flags: str) -> Callable[[Contender, int], None]:
    def download(contender: Contender, count: int) -> None:
        command = ["curl", "-qsSk", *flags, "--connect-to", f"::{contender.address}:"]
        command += ["-o", "/dev/null", "-w", "%{size_download}", f"https://{host}/v1/large"]
        for _ in range(count):
            if (done := contender.client.run(*command)).stdout != str(DOWNLOAD_SIZE):
                raise RuntimeError(f"the download through {contender.name}: {done.stderr}")

    return download


def compare_downloads(gateway: Gateway, with_secret: Sandbox, peer: Contender, rounds: int) -> None:
    by_default = gateway.attach("--inspect", "all", allow=HOSTS)

    def workload(title: str, box: Sandbox, host: str, flag: str) -> Workload:
        postern = Contender.postern(gateway, box, box.resolve(host))
        return Workload(title, [postern, peer], downloads(host, flag), 2, 1, turns=2)

    large = gateway.world.directory / "large"
    with large.open("wb") as file:  # text, in which a secret's first letters are common
        for _ in range(100):
            file.write(base64.urlsafe_b64encode(os.urandom(DOWNLOAD_SIZE // 100 * 3 // 4)))
    workloads = [
        workload("seconds per GB, HTTP/1.1", by_default, "api.test", "--http1.1"),
        workload("seconds per GB, HTTP/2", by_default, "h2.test", "--http2"),
        workload("seconds per GB, with a secret", with_secret, "api.test", "--http1.1"),
    ]
    compare(gateway, workloads, rounds)
    large.unlink()


def time_events(world: World, contender: Contender, token: str) -> list[float]:
    """Times events from origin to client, in ms. One thread both writes and reads each event."""
    arrivals: queue.Queue[socket.socket] = queue.Queue()
    finished = threading.Event()

    def hold(connection: socket.socket) -> None:
        connection.recv(65536)
        connection.sendall(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
            b"Transfer-Encoding: chunked\r\n\r\n"
        )
        arrivals.put(connection)
        finished.wait(60)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with contextlib.ExitStack() as stack:
        stack.enter_context(scripted_origin(world, hold))
        stack.callback(finished.set)
        plain = contender.client.socket()
        plain.connect((contender.address, 443))
        client = stack.enter_context(context.wrap_socket(plain, server_hostname="raw.test"))
        request = f"GET /v1/events HTTP/1.1\r\nHost: raw.test\r\nAuthorization: Bearer {token}"
        client.sendall(request.encode() + b"\r\n\r\n")
        origin, times = arrivals.get(timeout=10), []
        for number in range(EVENTS):
            event, received = b'data: {"delta": "word %d"}\n\n' % number, b""
            time.sleep(0.001)  # let every process go idle, so that each event includes the wake-ups
            began = time.perf_counter()
            origin.sendall(b"%x\r\n%s\r\n" % (len(event), event))
            while event not in received:
                received += (piece := client.recv(65536))
                if not piece:
                    raise RuntimeError(f"the stream through {contender.name} ended")
            times.append((time.perf_counter() - began) * 1000)
    return times


def compare_events(world: World, contenders: list[Contender], token: str) -> None:
    direct = Contender("No proxy", OUTSIDE, ADDRESSES["raw.test"], [])
    print(f"{'ms for a streamed event':32}Median   99th percentile")
    for contender in [direct, *contenders]:
        percentiles = statistics.quantiles(time_events(world, contender, token), n=100)
        print(f"{contender.name:32}{percentiles[49]:<9.3f}{percentiles[98]:.3f}", flush=True)
    print()


def run(gateway: Gateway, rounds: int) -> None:
    world, value = gateway.world, "sk-" + secrets.token_urlsafe(36)
    gateway.environment["TOKEN"] = value
    rules = [f"GET {host}/v1/**" for host in HOSTS]
    box = gateway.attach("--secret", "TOKEN@" + ",".join(HOSTS), allow=rules)
    token = box.info["env"]["TOKEN"]
    with (
        start_origins(world, value),
        peers.haproxy_terminating_tls(world, gateway.directory, token, value) as haproxy,
        peers.mitmproxy(world, gateway.directory, token, value) as mitmproxy,
    ):

        def to(host: str) -> list[Contender]:
            postern = Contender.postern(gateway, box, box.resolve(host))
            return [postern, haproxy, replace(mitmproxy, share=0.04)]

        http1 = requests("api.test", token, "--h1", QUICK_CURVE)
        http2 = requests("h2.test", token, "-m", "8", QUICK_CURVE)
        single = requests("api.test", token, "--h1", "-H", "Connection: close")
        workloads = [
            Workload("µs per HTTP/1.1 request", to("api.test"), http1, 40_000, 1e6, turns=4),
            Workload("µs per HTTP/2 request", to("h2.test"), http2, 40_000, 1e6, turns=4),
            Workload("µs per connection and request", to("api.test"), single, 1000, 1e6, turns=5),
        ]
        compare(gateway, workloads, rounds)
        compare_downloads(gateway, box, haproxy, rounds)
        compare_events(world, to("raw.test"), token)
