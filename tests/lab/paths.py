"""Where things are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("POSTERN_BUILD", ROOT / "build"))
PROGRAMS = Path(os.environ.get("POSTERN_PROGRAMS", BUILD / "asan"))  # those that tests run
FIRST_RELEASE = BUILD / "0.1.0" / "programs"  # which ./dev builds from the history
# Public test vectors, kept beside the checkout. Tests that read them skip where they are absent.
SHARED_DATA = ROOT.parent / "shared" / "data"
# Memory that only the lab sees, and that goes with it.
SCRATCH = Path("/run/lab")
