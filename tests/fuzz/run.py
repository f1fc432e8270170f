"""./dev fuzz [SECONDS [TARGET]]: fuzzes each target, adding to its corpus in build/fuzz/corpus.

With --keep, a minimal set of inputs with the same coverage is saved in corpus/ beside this file.
./dev test replays those inputs.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from fuzz.seeds import SEEDS
from lab.paths import BUILD

TARGETS = sorted(path.stem for path in Path(__file__).parent.glob("*.c"))
DIRECTORY = BUILD / "fuzz"
KEPT = Path(__file__).parent / "corpus"
PROGRESS = ("#", "INFO:", "\tNEW_FUNC")


def kept_inputs(target: str) -> list[bytes]:
    if not (KEPT / f"{target}.tar.xz").exists():
        return []
    with tarfile.open(KEPT / f"{target}.tar.xz") as archive:
        return [file.read() for member in archive if (file := archive.extractfile(member))]


def run_fuzzer(target: str, *arguments: str | Path) -> "subprocess.CompletedProcess[str]":
    """Runs a target's fuzzer. An input that fails is saved in build/fuzz/found."""
    found = DIRECTORY / "found"
    found.mkdir(exist_ok=True)
    program = DIRECTORY / "tests" / "fuzz" / f"fuzz-{target}"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        return subprocess.run(
            [program, "-timeout=20", f"-artifact_prefix={found}/{target}-", *arguments],
            env=os.environ | {"UBSAN_OPTIONS": "print_stacktrace=1", "TMPDIR": scratch},
            capture_output=True,
            text=True,
            errors="replace",
        )


def fuzz(target: str, corpus: Path, *flags: str) -> "subprocess.CompletedProcess[str]":
    """Replays the seeds, the kept inputs and the corpus, and then mutates them."""
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate([*SEEDS[target], *kept_inputs(target)]):
        (corpus / f"seed-{number}").write_bytes(seed)
    return run_fuzzer(target, *flags, corpus)


def keep(target: str, corpus: Path) -> None:
    with tempfile.TemporaryDirectory() as minimized:
        run_fuzzer(
            target, "-set_cover_merge=1", "-use_counters=0", minimized, corpus
        ).check_returncode()
        inputs = sorted(path.read_bytes() for path in Path(minimized).iterdir())
    KEPT.mkdir(exist_ok=True)
    with tarfile.open(KEPT / f"{target}.tar.xz", "w:xz") as archive:
        for number, content in enumerate(inputs):
            member = tarfile.TarInfo(str(number))
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def findings(output: str) -> str:
    """Returns the fuzzer's output without libFuzzer's progress lines."""
    return "\n".join(line for line in output.splitlines() if not line.startswith(PROGRESS))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz")
    parser.add_argument("seconds", nargs="?", type=int, default=30, help="for each target")
    parser.add_argument("target", nargs="?", choices=TARGETS)
    parser.add_argument("--keep", action="store_true", help="renew what ./dev test replays")
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("seconds must be 1 or more")

    failed = False
    for target in [options.target] if options.target else TARGETS:
        corpus = DIRECTORY / "corpus" / target
        done = fuzz(target, corpus, f"-max_total_time={options.seconds}")
        if done.returncode != 0:
            print(f"{target:16} FAILED\n{findings(done.stderr)}", flush=True)
            failed = True
            continue
        print(f"{target:16} {done.stderr.splitlines()[-1]}", flush=True)
        if options.keep:
            keep(target, corpus)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
