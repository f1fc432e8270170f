"""Runs the README and the guides step by step, and compares the output with what they show.

A `console` block holds commands and their output. There, `...` matches anything, and numbers and
ids may differ. A command shown with no output must succeed. A `yaml` block that starts with a
comment is written to the file that the comment names.
"""

import re
import subprocess

import pytest
import yaml

from lab.gateway import merged
from lab.paths import ROOT
from lab.registries import CONFIG

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
HOSTS = {"example.com": "ok.test", "other.example": "bad.test", "siem.corp.example": "127.0.0.1"}
SHELL = """sudo() { "$@"; }; . ./.variables; trap 'export -p > .variables' EXIT; exec 2>&1\n"""
VARYING = re.compile(
    r"\b[0-9a-f]{12,}\b|\d+(\.\d+)?( ?[kKM]?i?B\b| ?m?s\b)"
    r"|\d\d:\d\d:[\d.]+|\d{4}-\d\d-\d\d"
)


def steps(transcript):
    """Returns (command, output) pairs. Lines indented by four spaces continue a command."""
    return re.findall(r"(?m)^\$ (.*(?:\n    .*)*)\n((?:(?!\$ ).*\n)*)", transcript)


def normalize(text):
    return " ".join(VARYING.sub("#", text).split())


def matches_shown(output, shown):
    parts = [re.escape(part.strip()) for part in normalize(shown).split("...")]
    return re.fullmatch(".*".join(parts), normalize(output))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_guides_commands_print_what_the_guide_shows(
    world, mirror, registries, make_launcher, page
):
    for version in ("3.6", "3.10"):
        registries.pypi("idna", version)
    base = merged(mirror.config, {"registries": {"pypi": CONFIG["pypi"], "npm": CONFIG["npm"]}})
    gateway, text, mismatches = make_launcher(**base), page.read_text(), []
    for name, in_lab in (HOSTS | {"/var/lib/postern": str(gateway.state)}).items():
        text = text.replace(name, in_lab)
    variables = gateway.environment | {"CURL_CA_BUNDLE": str(world.authority.certificate)}
    variables["PATH"] = f"{gateway.programs}:{variables['PATH']}"
    gateway.write(".variables", "")

    blocks = re.findall(r"(?s)```(console|yaml)\n(?:# (\S+)\n)?(.*?)```", text)
    assert any(kind == "console" for kind, _, _ in blocks)
    for kind, file, content in blocks:
        if file == "/etc/postern/postern.yaml":
            gateway.configure(**merged(base, yaml.safe_load(content)))
            gateway.cli_ok("config", "check")
        elif file:
            gateway.write(file, content)
        for command, shown in steps(content) if kind == "console" else ():
            if command == "sudo systemctl restart postern":
                gateway.stop()
                gateway.start()
                continue
            done = subprocess.run(
                ["bash", "-c", SHELL + command],
                cwd=gateway.directory,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                text=True,
                timeout=300,
            )
            if not matches_shown(done.stdout, shown) or (done.returncode != 0 and not shown):
                mismatches.append(f"$ {command}\n{done.stdout}[status {done.returncode}]")
    gateway.stop()
    assert not mismatches, "\n".join(mismatches)
