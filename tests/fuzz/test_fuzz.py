"""Replays each target's seeds and saved inputs, and then fuzzes the target briefly."""

import pytest

from fuzz.run import TARGETS, findings, fuzz


@pytest.mark.parametrize("target", TARGETS)
def test_fuzz_target_survives_its_corpus_and_a_short_run(target, tmp_path):
    done = fuzz(target, tmp_path, "-seed=1", "-runs=20000", "-max_total_time=1")
    assert done.returncode == 0, findings(done.stderr)
    assert "INITED" in done.stderr and "DONE" in done.stderr
