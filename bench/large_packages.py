"""Container images and models: a warm pull, and the memory that a very large file takes."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench import peers
from bench.measure import Contender, Workload, compare
from lab.gateway import Gateway
from lab.image_registry import ImageRegistry
from lab.model_hub import ModelHub
from lab.processes import status_kib

LAYER_SIZES = [30_000_000, 15_000_000, 4_000_000, 1_000_000, 2_000]
MODEL_SIZE = 5_000_000_000


def pulls(bundle: str) -> Callable[[Contender, int], None]:
    def work(contender: Contender, count: int) -> None:
        source = f"docker://{contender.address}/acme/app:1.0"
        variables = {"PATH": os.environ["PATH"], "SSL_CERT_FILE": bundle}
        for _ in range(count):
            with tempfile.TemporaryDirectory(dir="/dev/shm") as store:
                command = ["skopeo", "copy", source, f"dir:{store}"]
                contender.client.run(*command, env=variables, check=True)

    return work


def pull_warm_image(gateway: Gateway, rounds: int) -> None:
    with (
        ImageRegistry(gateway.world, gateway.directory / "images", is_plain=True) as images,
        peers.docker_registry(gateway.world, gateway.directory) as peer,
    ):
        images.publish("acme/app", "1.0", *map(os.urandom, LAYER_SIZES))
        box = gateway.attach_with_packages("oci", deny=["oci:evil/*", "oci:acme/app<1"])
        contenders = [Contender.postern(gateway, box, "registry-1.docker.io"), peer]
        title = f"ms per pull of {sum(LAYER_SIZES) / 1e6:.0f} MB"
        work = pulls(box.info["ca_bundle"])
        compare(gateway, [Workload(title, contenders, work, 20, 1e3, turns=4)], rounds)


def pass_large_model(gateway: Gateway) -> None:
    with (weights := Path(gateway.directory, "weights")).open("wb") as file:
        file.truncate(MODEL_SIZE)
    with ModelHub(gateway.world, gateway.directory) as hub:
        hub.publish("acme/large", {"model.safetensors": weights})
        box, began = gateway.attach_with_packages("huggingface"), time.monotonic()
        url = "https://huggingface.co/acme/large/resolve/main/model.safetensors"
        done = box.shell(f"curl -fsS -o /dev/null -w %{{size_download}} {url}", timeout=1800)
    if done.returncode != 0 or int(done.stdout) != MODEL_SIZE:
        raise RuntimeError(f"the model did not arrive: {done.stderr}")
    peak = status_kib(gateway.pids("pkgcache")[0], "VmHWM") / 1024
    print(f"A model of {MODEL_SIZE / 1e9:.0f} GB: {time.monotonic() - began:.0f} s from cold,")
    print(f"and pkgcache's peak is {peak:.0f} MiB\n")


def run(gateway: Gateway, rounds: int) -> None:
    pull_warm_image(gateway, rounds)
    pass_large_model(gateway)
