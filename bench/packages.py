"""The package cache: hits, a whole install, and the memory that a large index takes."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench import fixtures, peers
from bench.measure import QUICK_CURVE, Contender, Workload, compare, h2load
from lab.gateway import Gateway
from lab.processes import status_kib
from lab.registries import CONFIG, Registries

INDEX_SIZE = 200_000_000


def hits(locations: list[str]) -> Callable[[Contender, int], None]:
    urls = [f"https://{location}" for location in locations]
    return lambda contender, count: h2load(contender, count, "--h1", QUICK_CURVE, *urls)


def start_registries(gateway: Gateway) -> Registries:
    """Starts the lab's registries, and configures the gateway to use them."""
    gateway.configure(registries=CONFIG)
    gateway.reload()
    return Registries(gateway.world)


def publish_small(registries: Registries, count: int) -> list[str]:
    return [registries.npm(f"s{n}", "1.0.0", content=os.urandom(20_000)) for n in range(count)]


def publish_tree(registries: Registries) -> tuple[str, int]:
    """Publishes the real dependency tree. Returns its lockfile and its number of packages."""
    lockfile, count = fixtures.read_lockfile(), 0
    for name, entry, content in fixtures.tarballs(lockfile):
        entry["resolved"] = "https://" + registries.npm(name, entry["version"], content=content)
        count += 1
    return json.dumps(lockfile), count


def install(lockfile: str, bundle: str) -> Callable[[Contender, int], None]:
    def work(contender: Contender, count: int) -> None:
        for _ in range(count):
            with tempfile.TemporaryDirectory() as home:
                shutil.copy(fixtures.TREE / "package.json", home)
                Path(home, "package-lock.json").write_text(lockfile)
                variables = {
                    "PATH": os.environ["PATH"],
                    "HOME": home,
                    "NODE_EXTRA_CA_CERTS": bundle,
                }
                flags = ["--no-audit", "--ignore-scripts", "--no-update-notifier"]
                flags += [
                    f"--registry=https://{contender.address}",
                    "--replace-registry-host=always",
                ]
                contender.client.run(
                    "npm", "ci", *flags, cwd=home, env=variables, check=True, timeout=300
                )

    return work


def filter_large_index(gateway: Gateway, registries: Registries) -> None:
    entry = {"build": "py311h0_0", "depends": ["python >=3.11,<3.12.0a0"] * 9, "license": "MIT"}
    entries: list[str] = []
    size = 0
    while size < INDEX_SIZE:
        name, version = f"package-{len(entries) // 20}", f"1.{len(entries) % 20}"
        details = {"name": name, "version": version, "sha256": os.urandom(32).hex(), "size": 1}
        entries.append(f'"{name}-{version}-py311h0_0.conda": {json.dumps(entry | details)}')
        size += len(entries[-1])
    location = "conda.test/main/linux-64/repodata.json"
    registries.files[location] = f'{{"packages.conda": {{{",".join(entries)}}}}}'.encode()
    box, began = gateway.attach_with_packages("conda", deny="conda:*>=1.15"), time.monotonic()
    kept = box.fetch(location)[1].count(b'"sha256"')
    peak = status_kib(gateway.pids("pkgcache")[0], "VmHWM") / 1024
    print(f"An index of {size / 1e6:.0f} MB and {len(entries):,} files, of which {kept:,} pass:")
    print(f"{time.monotonic() - began:.1f} s from cold, and pkgcache's peak is {peak:.0f} MiB\n")


def run(gateway: Gateway, rounds: int) -> None:
    world = gateway.world
    with (
        start_registries(gateway) as registries,
        peers.nginx_cache(world, gateway.directory) as nginx,
        peers.verdaccio(world, gateway.directory) as verdaccio,
    ):
        small = publish_small(registries, 200)
        large = [registries.npm("large", "1.0.0", content=os.urandom(10_000_000))]
        lockfile, size = publish_tree(registries)
        box = gateway.attach_with_packages(
            "npm", min_age="3d", deny=["npm:left-pad", "npm:@evil/*"]
        )
        caches = [Contender.postern(gateway, box, box.resolve("npm.test")), nginx]
        # proxyd does not cache the verdict for a file that only observe mode lets through.
        observed = gateway.attach_with_packages("npm", "--mode", "observe", deny=["npm:s*"])
        uncached = [Contender.postern(gateway, observed, observed.resolve("npm.test")), nginx]
        servers = [Contender.postern(gateway, box, "npm.test"), verdaccio]
        full_install = install(lockfile, box.info["ca_bundle"])
        workloads = [
            Workload("µs per hit of 20 KB", caches, hits(small), 40_000, 1e6, turns=10),
            Workload(
                "µs per hit, verdict not cached", uncached, hits(small), 40_000, 1e6, turns=10
            ),
            Workload("ms per hit of 10 MB", caches, hits(large), 80, 1e3),
            Workload(f"ms per npm ci of {size} packages", servers, full_install, 1, 1e3),
        ]
        compare(gateway, workloads, rounds)
        filter_large_index(gateway, registries)
