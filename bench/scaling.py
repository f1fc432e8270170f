"""The throughput that a second worker adds, on cores shared with the clients and origins."""

import ssl
import statistics
from collections.abc import Callable

from bench import load
from bench.load import REPLY_SIZE, work
from bench.measure import Contender, round_robin, seconds, spread
from lab.gateway import Gateway

SANDBOXES = 8
SERVER_FLIGHT_MIN = 500


def real_hello(host: str) -> bytes:
    sent = ssl.MemoryBIO()
    client = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), sent, server_hostname=host)
    try:
        client.do_handshake()
    except ssl.SSLWantReadError:
        return sent.read()
    raise RuntimeError("a handshake ended with no server")


def prepare(gateway: Gateway) -> Contender:
    boxes = [gateway.attach(allow=[*load.RULES, "GET api.test/**"]) for _ in range(SANDBOXES)]
    return round_robin(gateway, boxes, "Postern", by_name=True)


def rate(job: Callable[[Contender, int], None], contender: Contender, count: int) -> float:
    return count / seconds(lambda: job(contender, count))


def run(gateway: Gateway, rounds: int) -> None:
    hello = real_hello("api.test")
    jobs = [
        ("Handshakes that it answers", work("knock", 443, SERVER_FLIGHT_MIN, hello), 6000),
        ("Connections passed through", work("fetch", 443, REPLY_SIZE), 15_000),
    ]
    with (
        Gateway(gateway.world, gateway.programs, workers=2) as double,
        load.origin(gateway.world, 443, REPLY_SIZE),
    ):
        both = [prepare(gateway), prepare(double.start())]
        print(f"{'In a second':32}{'1 worker':24}{'2 workers':24}Ratio")
        for title, job, count in jobs:
            rates = [[rate(job, contender, count) for contender in both] for _ in range(1 + rounds)]
            one, two = zip(*rates[1:], strict=True)
            ratio = statistics.median(two) / statistics.median(one)
            print(f"{title:32}{spread(one):24}{spread(two):24}{ratio:.2f}", flush=True)
    print()
