"""The manual lists what the source's tables hold, and its examples are valid."""

import re

import pytest

from lab.paths import ROOT

TABLES = {
    "reasons": ("lib/audit/reason.c", r'\[REASON_\w+\] =\s+\{"(\w+)"', "records.md"),
    "problems": ("control/api/call.c", r'\[PROBLEM_\w+\] = \{"(\w+)"', "api.md"),
    "routes": ("control/api/routes.c", r'\{"([A-Z]+", "/[^"]+)"', "api.md"),
    "commands": ("cli/commands/commands.c", r'\n    \{"([a-z ]+)",', "commands.md"),
}


@pytest.mark.parametrize("table", TABLES)
def test_every_entry_is_in_the_manual(table):
    source, pattern, page = TABLES[table]
    entries = [e.replace('", "', " ") for e in re.findall(pattern, (ROOT / source).read_text())]
    text = (ROOT / "docs" / page).read_text()
    assert len(entries) > 10
    assert [entry for entry in entries if not re.search(f"`{re.escape(entry)}[` ]", text)] == []


def examples(page):
    found = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found


def test_the_policy_examples_are_valid(make_gateway):
    gateway = make_gateway()
    rules = re.findall(
        r"`([^`]+)`", "".join(re.findall(r"\n\| (`[^|]+)\|", (ROOT / "docs/policy.md").read_text()))
    )
    plain_list = "\n".join(
        rule.replace("HOST", "a.test") for rule in rules if re.search(r"[.:]", rule)
    )
    for text in [*examples("policy.md"), *examples("packages.md"), plain_list]:
        gateway.must("policy", "check", "-", input=text)


@pytest.mark.parametrize(
    "page", ["config.md", "registries.md", "attaching.md", "audit.md", "export.md", "monitoring.md"]
)
def test_the_config_examples_are_valid(make_gateway, page):
    gateway = make_gateway()
    for text in examples(page):
        gateway.config.write_text(text)
        gateway.must("config", "check")
