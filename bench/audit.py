"""How fast the log is written, verified and searched, with everything on one core."""

import json
import os
import subprocess
from pathlib import Path

from bench.measure import scheduled, seconds, spread
from lab.gateway import Gateway
from lab.netns import wait_for

RECORDS, SANDBOXES = 10_000_000, 2000


def await_indexes(gateway: Gateway, suffix: str) -> None:
    def is_done() -> bool:
        closed = len(list(gateway.state.glob("audit/*.jsonl*"))) - 1
        return len(list(gateway.state.glob(f"audit/index/*{suffix}.index"))) >= closed

    wait_for(is_done, "the indexes", 600)


def write(gateway: Gateway) -> None:
    """Writes records into the ring of a second proxyd, now unconfigured, which auditd
    still drains.
    """
    (ring,) = Path("/dev/shm").glob("postern-*/proxyd-1.ring")
    command = [gateway.programs / "bench" / "bench-records", ring, RECORDS, SANDBOXES]
    subprocess.run([str(word) for word in command], check=True)
    gateway.cli_ok("log", "checkpoint")
    await_indexes(gateway, "")


def search(gateway: Gateway, number: int) -> None:
    sandbox = f"sb-{number * 2654435761 % 2**32:012x}"
    if gateway.cli_ok("log", "--json", "--sandbox", sandbox).count("\n") != RECORDS // SANDBOXES:
        raise RuntimeError(f"records of {sandbox} are missing")


def verify(gateway: Gateway) -> None:
    if json.loads(gateway.cli_ok("log", "verify", "--json"))["records"] < RECORDS:
        raise RuntimeError("records are missing")


def report(gateway: Gateway, title: str, rounds: int) -> None:
    size = gateway.api("GET", "/v1/log")[1]["size"]
    rates = tuple(RECORDS / seconds(lambda: verify(gateway)) / 1000 for _ in range(rounds))
    times = tuple(1000 * seconds(lambda: search(gateway, 17 * n)) for n in range(rounds))  # noqa: B023
    print(f"{title}, {size / RECORDS:.0f} bytes a record with its index")
    print(f"  thousands of records verified a second  {spread(rates)}")
    print(
        f"  ms for one sandbox's {RECORDS // SANDBOXES} records       {spread(times)}", flush=True
    )


def run(gateway: Gateway, rounds: int) -> None:
    with scheduled(min(os.sched_getaffinity(0))):
        for workers in (2, 1):
            gateway.stop()
            gateway.configure(workers=workers)
            gateway.start()
        rate = RECORDS / seconds(lambda: write(gateway)) / 1000
        print(f"The log: {RECORDS:,} records of {SANDBOXES} sandboxes, on one core\n")
        print(f"Thousands of records written, synced and indexed a second: {rate:.0f}")
        report(gateway, "Plain", rounds)
        gateway.configure(audit={"compress_after": "1s"})
        gateway.reload()
        await_indexes(gateway, ".zst")
        report(gateway, "Compressed", rounds)
