"""Runs bench-load, whose modes are described in load.c."""

from collections.abc import Callable

from bench.measure import Contender
from lab import wire
from lab.paths import BUILD
from lab.servers import Daemon
from lab.world import ADDRESSES, World

LOAD = BUILD / "release" / "bench" / "bench-load"
REPLY_SIZE, TRANSFER_SIZE, NAMES = 4000, 250_000_000, 1000
RULES = ["raw.test:443,8443", "*.wild.test"]


def hello_to(host: str) -> bytes:
    return wire.client_hello(host.encode(), wire.extension(21, bytes(440)))


def origin(world: World, port: int, size: int, host: str = "raw.test") -> Daemon:
    return Daemon(world, [LOAD, "origin", ADDRESSES[host], port, size], (ADDRESSES[host], port))


def work(mode: str, port: int, size: int, hello: bytes = b"") -> Callable[[Contender, int], None]:
    def run(contender: Contender, count: int) -> None:
        command = [LOAD, mode, contender.address, port, count, size, *contender.others]
        done = contender.client.run(*command, input=hello or hello_to("raw.test"), text=False)
        if done.returncode != 0:
            raise RuntimeError(f"{mode} through {contender.name}: {done.stderr.decode()}")

    return run
