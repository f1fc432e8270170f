"""The CPU workloads of the other parts, with this build and release 0.1.0 taking turns."""

import os
import resource
import secrets
from collections.abc import Callable

from bench import density, inspection, load, packages
from bench.control import Stopwatch
from bench.load import NAMES, REPLY_SIZE, TRANSFER_SIZE, work
from bench.measure import QUICK_CURVE, Contender, Workload, compare, pids_of, round_robin
from lab.gateway import Gateway
from lab.paths import FIRST_RELEASE
from lab.registries import CONFIG, Registries
from lab.sandbox import Sandbox

BUILD_NAMES = ("Postern", "0.1.0")

Work = Callable[[Contender, int], None]


def contenders(
    gateways: list[Gateway], boxes: list[Sandbox], address_of: Callable[[Sandbox], str]
) -> list[Contender]:
    return [
        Contender(name, box, address_of(box), pids_of(gateway))
        for name, gateway, box in zip(BUILD_NAMES, gateways, boxes, strict=True)
    ]


def for_each_build(boxes: list[Sandbox], make_work: Callable[[Sandbox], Work]) -> Work:
    """For work that needs a sandbox's own placeholder or CA."""
    by_name = dict(zip(BUILD_NAMES, map(make_work, boxes), strict=True))
    return lambda through, count: by_name[through.name](through, count)


def compare_traffic(gateways: list[Gateway], rounds: int) -> None:
    world = gateways[0].world
    boxes = [gateway.attach(allow=load.RULES) for gateway in gateways]
    by_name = contenders(gateways, boxes, lambda box: box.resolve("raw.test"))
    to_gateway = contenders(gateways, boxes, lambda box: box.gateway)
    fetch, tunnel = work("fetch", 443, REPLY_SIZE), work("tunnel", 3128, REPLY_SIZE)
    transfer, resolve = work("fetch", 8443, TRANSFER_SIZE), work("resolve", 53, NAMES)
    workloads = [
        Workload("µs per TLS connection", by_name, fetch, 10_000, 1e6, turns=10),
        Workload("µs per CONNECT", to_gateway, tunnel, 10_000, 1e6, turns=10),
        Workload("seconds per GB", by_name, transfer, 40, 1e9 / TRANSFER_SIZE, turns=10),
        Workload("µs per cached DNS answer", to_gateway, resolve, 100_000, 1e6, turns=10),
    ]
    with load.origin(world, 443, REPLY_SIZE), load.origin(world, 8443, TRANSFER_SIZE):
        compare(gateways[0], workloads, rounds)


def compare_inspection(gateways: list[Gateway], rounds: int) -> None:
    value = "sk-" + secrets.token_urlsafe(36)
    rules = [f"GET {host}/v1/**" for host in inspection.HOSTS]
    boxes = []
    for gateway in gateways:
        gateway.environment["TOKEN"] = value
        boxes.append(gateway.attach("--secret", "TOKEN@" + ",".join(inspection.HOSTS), allow=rules))

    def workload(title: str, host: str, count: int, *flags: str) -> Workload:
        pair = contenders(gateways, boxes, lambda box: box.resolve(host))
        requests = for_each_build(
            boxes, lambda box: inspection.requests(host, box.info["env"]["TOKEN"], *flags)
        )
        return Workload(title, pair, requests, count, 1e6, turns=10)

    with inspection.start_origins(gateways[0].world, value):
        workloads = [
            workload("µs per HTTP/1.1 request", "api.test", 40_000, "--h1", QUICK_CURVE),
            workload("µs per HTTP/2 request", "h2.test", 40_000, "-m", "8", QUICK_CURVE),
            workload(
                "µs per connection and request", "api.test", 500, "--h1", "-H", "Connection: close"
            ),
        ]
        compare(gateways[0], workloads, rounds)


def compare_packages(gateways: list[Gateway], rounds: int) -> None:
    for gateway in gateways:
        gateway.configure(registries=CONFIG)
        gateway.reload()
    with Registries(gateways[0].world) as registries:
        small = packages.hits(packages.publish_small(registries, 200))
        large = packages.hits([registries.npm("large", "1.0.0", content=os.urandom(10_000_000))])
        lockfile, size = packages.publish_tree(registries)
        denied = ["npm:left-pad", "npm:@evil/*"]
        boxes = [each.attach_with_packages("npm", min_age="3d", deny=denied) for each in gateways]
        observed = [
            each.attach_with_packages("npm", "--mode", "observe", deny=["npm:s*"])
            for each in gateways
        ]
        cached = contenders(gateways, boxes, lambda box: box.resolve("npm.test"))
        uncached = contenders(gateways, observed, lambda box: box.resolve("npm.test"))
        by_name = contenders(gateways, boxes, lambda box: "npm.test")
        install = for_each_build(
            boxes, lambda box: packages.install(lockfile, box.info["ca_bundle"])
        )
        workloads = [
            Workload("µs per hit of 20 KB", cached, small, 40_000, 1e6, turns=10),
            Workload("µs per hit, verdict not cached", uncached, small, 40_000, 1e6, turns=10),
            Workload("ms per hit of 10 MB", cached, large, 160, 1e3, turns=10),
            Workload(f"ms per npm ci of {size} packages", by_name, install, 1, 1e3),
        ]
        compare(gateways[0], workloads, rounds)


def compare_density(gateways: list[Gateway], rounds: int) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    attached = [density.attach(each, density.MANY, Stopwatch(each)) for each in gateways]
    connect, resolve = work("fetch", 443, REPLY_SIZE), work("resolve", 53, NAMES)
    workloads = []
    for step in (density.MANY // density.FEW, 1):
        for title, job, count in [("connection", connect, 8000), ("answer", resolve, 100_000)]:
            pair = [
                round_robin(gateway, boxes[::step], name, job is connect)
                for name, gateway, boxes in zip(BUILD_NAMES, gateways, attached, strict=True)
            ]
            busy = density.MANY // step
            workloads.append(Workload(f"µs per {title}, {busy} busy", pair, job, count, 1e6, 4))
    with load.origin(gateways[0].world, 443, REPLY_SIZE):
        compare(gateways[0], workloads, rounds)


def run(gateway: Gateway, rounds: int) -> None:
    with Gateway(gateway.world, FIRST_RELEASE) as release:
        gateways = [gateway, release.start()]
        for part in (compare_traffic, compare_inspection, compare_packages, compare_density):
            part(gateways, rounds)
