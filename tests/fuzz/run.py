"""./dev fuzz [SECONDS [TARGET]]: what a run finds is kept in build/fuzz/corpus for the next."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from fuzz.seeds import SEEDS
from lab.paths import BUILD

TARGETS = sorted(path.stem for path in Path(__file__).parent.glob("*.c"))
DIRECTORY = BUILD / "fuzz"


def write_seeds(target: str, corpus: Path) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]):
        (corpus / f"seed-{number}").write_bytes(seed)


def fuzz(target: str, corpus: Path, *flags: str) -> "subprocess.CompletedProcess[str]":
    """Replays the corpus, then mutates it. An input that fails is saved in build/fuzz/found."""
    write_seeds(target, corpus)
    found = DIRECTORY / "found"
    found.mkdir(exist_ok=True)
    program = DIRECTORY / "tests" / "fuzz" / f"fuzz-{target}"
    return subprocess.run(
        [program, "-timeout=20", f"-artifact_prefix={found}/{target}-", *flags, corpus],
        env=os.environ | {"UBSAN_OPTIONS": "print_stacktrace=1"},
        capture_output=True,
        text=True,
        errors="replace",
    )


def findings(output: str) -> str:
    """Without libFuzzer's lines of progress."""
    return "\n".join(line for line in output.splitlines() if not line.startswith(("#", "INFO:")))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz")
    parser.add_argument("seconds", nargs="?", type=int, default=30, help="for each target")
    parser.add_argument("target", nargs="?", choices=TARGETS)
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("seconds must be 1 or more")

    failed = False
    for target in [options.target] if options.target else TARGETS:
        done = fuzz(target, DIRECTORY / "corpus" / target, f"-max_total_time={options.seconds}")
        if done.returncode == 0:
            print(f"{target:16} {done.stderr.splitlines()[-1]}", flush=True)
        else:
            print(f"{target:16} FAILED\n{findings(done.stderr)}", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
