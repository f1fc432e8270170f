"""Splits the test files between two labs, and writes the counts that ./dev prints at the end."""

import functools
from pathlib import Path


def pytest_addoption(parser):
    parser.addoption("--counts", type=Path, help="write 'PASSED FAILED SKIPPED' to this file")
    parser.addoption(
        "--claims", type=Path, help="run only the files that no other lab claimed here"
    )
    parser.addoption("--vms-last", action="store_true", help="take the files in the other order")


def pytest_collection_modifyitems(config, items):
    """Orders the files so that one lab runs the slow VM tests first and the other runs
    them last.
    """
    slow = {item.path for item in items if "mirror" in item.fixturenames}
    if config.getoption("--claims"):
        items.sort(key=lambda item: (item.path in slow) == config.getoption("--vms-last"))


@functools.cache
def claim(path):
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def pytest_runtest_protocol(item, nextitem):
    claims = item.config.getoption("--claims")
    if not claims or claim(claims / item.path.name):
        return None
    # pytest 8 keeps a directory set up for the next test, and fails if that test never runs.
    if nextitem:
        item.session._setupstate.teardown_exact(nextitem)
    return True


def pytest_terminal_summary(terminalreporter, config):
    def count(*outcomes):
        return sum(len(terminalreporter.stats.get(outcome, [])) for outcome in outcomes)

    if path := config.getoption("--counts"):
        path.write_text(f"{count('passed')} {count('failed', 'error')} {count('skipped')}\n")
