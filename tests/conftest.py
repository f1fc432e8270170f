"""Gives ./dev the counts for its closing line."""

from pathlib import Path


def pytest_addoption(parser):
    parser.addoption("--counts", type=Path, help="write 'PASSED FAILED SKIPPED' to this file")


def pytest_terminal_summary(terminalreporter, config):
    def count(*outcomes):
        return sum(len(terminalreporter.stats.get(outcome, [])) for outcome in outcomes)

    if path := config.getoption("--counts"):
        path.write_text(f"{count('passed')} {count('failed', 'error')} {count('skipped')}\n")
