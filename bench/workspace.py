"""Compares sending a large repository with `tar | tar`, and a small pull with `rsync -a`."""

import functools
import os
import random
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

from bench.measure import seconds, spread
from lab.gateway import Gateway

FILES, FILE_SIZE = 50_000, 10_000
CHANGED = 10
LARGEST_ROUNDS_MAX = 2  # a round at the largest size takes two minutes
Times = dict[str, list[float]]


def name_of(number: int) -> str:
    return f"part{number // 2500}/module{number // 50 % 50}/file{number % 50}.txt"


def make_repository(root: Path, count: int, size: int) -> None:
    """Makes a packed, checked-out repository, as after a clone. Its files compress to
    about half.
    """
    subprocess.run(["git", "init", "-q", "-b", "main", root], check=True)
    rng = random.Random(1)
    importing = ["git", "-C", str(root), "-c", "pack.compression=1", "fast-import", "--quiet"]
    with subprocess.Popen(importing, stdin=subprocess.PIPE) as importer:
        assert importer.stdin
        importer.stdin.write(b"commit refs/heads/main\ncommitter A <a@a.test> 0 +0000\ndata 0\n")
        for number in range(count):
            text = rng.randbytes(size // 2).hex()
            importer.stdin.write(f"M 644 inline {name_of(number)}\ndata {size}\n{text}\n".encode())
    subprocess.run(["git", "-C", root, "reset", "-q", "--hard"], check=True)


class WorkspaceBenchmark:
    def __init__(self, gateway: Gateway, count: int, size: int) -> None:
        self.gateway, self.count = gateway, count
        self.directory = gateway.directory / "workspace"
        self.root = self.directory / "project"
        self.times: Times = defaultdict(list)
        self.peak_mib = 0.0
        shutil.rmtree(self.directory, ignore_errors=True)
        make_repository(self.root, count, size)

    def time(self, title: str, command: list[str]) -> None:
        os.sync()  # keep the previous command's writes out of this measurement
        run = functools.partial(subprocess.run, env=self.gateway.environment, cwd=self.root)
        self.times[title].append(seconds(lambda: run(command, check=True, capture_output=True)))

    def time_postern(self, title: str, *words: str) -> None:
        """Times a postern command, and tracks the peak memory of the CLI or its largest
        git child.
        """
        peak = self.directory / "peak"
        self.time(title, ["time", "-f", "%M", "-o", str(peak), *self.gateway.command(*words)])
        self.peak_mib = max(self.peak_mib, int(peak.read_text()) / 1024)

    def run_round(self, number: int) -> None:
        names = [name_of(i * (self.count // CHANGED)) for i in range(CHANGED)]
        edit = ["sh", "-c", f"echo {number} | tee -a {' '.join(names)} >/dev/null"]
        (copy := self.directory / f"copy-{number}").mkdir()
        self.time("tar", ["sh", "-c", f"tar -c . | tar -xC {copy}"])
        self.times["tar and sync"].append(self.times["tar"][-1] + seconds(os.sync))
        # Delete the old copy only after tar has run: ext4 is slow to create files where others were
        # just deleted.
        shutil.rmtree(self.directory / f"copy-{number - 1}", ignore_errors=True)
        flags = ["--name=w", "--isolation=process", "--disk=16GiB", "--workspace=."]
        self.time_postern("send", "create", *flags)
        self.gateway.cli_ok("exec", "w", "--", *edit)
        self.time_postern("pull", "workspace", "pull", "w")
        if not all((self.root / name).read_text().endswith(f"{number}\n") for name in names):
            raise RuntimeError("the pull has not brought the change")
        self.time("rsync", ["rsync", "-a", "--exclude=/.git/postern", "./", f"{copy}/"])
        self.gateway.cli_ok("rm", "w")

    def measure(self, rounds: int) -> Times:
        for number in range(1 + rounds):
            self.run_round(number)
        return {title: times[1:] for title, times in self.times.items()}  # skip the warm-up


def report(title: str, ours: list[float], peer: str, theirs: list[float]) -> None:
    ratios = tuple(our / their for our, their in zip(ours, theirs, strict=False))
    print(f"{title:34}{spread(tuple(ours)):24}{peer:14}{spread(tuple(theirs)):24}{spread(ratios)}")


def run(gateway: Gateway, rounds: int) -> None:
    print(f"Seconds for a workspace: the median (least-most) of up to {rounds} rounds\n")
    print(f"{'':34}{'Postern':24}{'Peer':38}Ratio")
    results, peaks = {}, []
    for count, size in (FILES // 10, FILE_SIZE), (FILES, FILE_SIZE), (FILES * 10, FILE_SIZE // 10):
        benchmark = WorkspaceBenchmark(gateway, count, size)
        times = results[count] = benchmark.measure(
            min(rounds, LARGEST_ROUNDS_MAX) if count > FILES else rounds
        )
        print(f"{count:,} files, {count * size // 10**6} MB", flush=True)
        report("  Sending them in", times["send"], "tar | tar", times["tar"])
        report("  The same", times["send"], "and sync", times["tar and sync"])
        report(f"  Pulling {CHANGED} changed files", times["pull"], "rsync -a", times["rsync"])
        if fewer := results.get(count // 10):
            report("  Sending, at ten times the files", times["send"], "a tenth", fewer["send"])
            report("  Pulling, at ten times the files", times["pull"], "a tenth", fewer["pull"])
        peaks.append(f"{benchmark.peak_mib:.0f}")
    print(f"\nThe CLI's peak memory was {', '.join(peaks)} MiB.\n", flush=True)
