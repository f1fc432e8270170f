"""Runs each cmocka case in a process of its own, so that each counts as one test."""

import os
import subprocess

import pytest

from lab.paths import BUILD, SHARED_DATA


def cases():
    directory = BUILD / "asan" / "tests" / "unit"
    programs = sorted(path for path in directory.glob("unit-*") if path.is_file())
    assert programs, f"no unit tests in {directory}; ./dev test builds them"
    for program in programs:
        for name in subprocess.check_output([program, "--list"], text=True).split():
            yield pytest.param(program, name, id=name)


@pytest.mark.parametrize(("program", "name"), list(cases()))
def test_unit(program, name):
    done = subprocess.run(
        [program, name],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=120,
        env=os.environ | {"POSTERN_SHARED_DATA": str(SHARED_DATA)},
    )
    if done.returncode != 0:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
    if "[  SKIPPED ]" in done.stdout:
        pytest.skip("the case called skip()")
