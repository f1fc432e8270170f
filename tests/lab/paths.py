"""The directories that the tests and the benchmark use."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("POSTERN_BUILD", ROOT / "build"))
PROGRAMS = Path(os.environ.get("POSTERN_PROGRAMS", BUILD / "asan"))  # the programs under test
FIRST_RELEASE = BUILD / "0.1.0" / "programs"  # built by ./dev from the git history
# Public test vectors, kept beside the checkout. Tests that need them are skipped if they are
# missing.
SHARED_DATA = ROOT.parent / "shared" / "data"
# A tmpfs directory that is private to the lab, and is freed when the lab ends.
SCRATCH = Path("/run/lab")


def find_program(name: str) -> Path:
    """Finds one of the programs that are installed in libexec, there or in a build directory."""
    places = [PROGRAMS, PROGRAMS / "../libexec/postern"]
    return next(path for place in places if (path := place / name).exists())
