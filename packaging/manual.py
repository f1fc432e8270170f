"""Converts a Markdown page to a man page on stdout. With PROGRAM, appends each command's help.

usage: manual.py NAME.SECTION SUMMARY VERSION PAGE [PROGRAM]
"""

import datetime
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

PAGES = ["postern(1)", "postern.yaml(5)", "postern-policy(5)"]


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"[^\0-\x7f]", lambda found: rf"\[u{ord(found[0]):04X}]", text)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def prose(text: str) -> str:
    text = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", " ".join(text.split()))
    return re.sub(r"`([^`]+)`|\*\*([^*]+)\*\*", r"\\fB\1\2\\fR", escape(text))


def table(block: str) -> Iterator[str]:
    """Renders a Markdown table as a tagged list, because long cells do not fit side by side."""
    heads, _, *rows = (line.strip("|").split("|") for line in block.splitlines())
    for first, *middle, last in rows:
        named = zip(heads[1:], middle, strict=False)
        notes = [f"{head.strip()}: {cell.strip()}" for head, cell in named if cell.strip()]
        yield from (".TP", prose(first))
        yield "\n.br\n".join(prose(text) for text in (last, *notes) if text.strip()) or r"\&"


def page(text: str) -> Iterator[str]:
    for number, part in enumerate(re.split(r"(?m)^```.*\n", text)):
        if number % 2:
            yield from (".IP", ".EX", escape(part.rstrip()), ".EE")
            continue
        for block in filter(None, map(str.strip, part.split("\n\n"))):
            if block.startswith("#"):
                title = "description" if block.startswith("# ") else block.lstrip("# ")
                yield ".SH " + escape(title.upper())
            elif block.startswith("|"):
                yield from table(block)
            elif block.startswith("- "):
                yield from (".IP \\(bu 2\n" + prose(item) for item in block[2:].split("\n- "))
            else:
                yield from (".PP", prose(block))


def commands(program: str) -> Iterator[str]:
    def help_of(*words: str) -> str:
        return subprocess.check_output([program, *words, "--help"], text=True)

    yield ".SH EACH COMMAND"
    for name in re.findall(r"(?m)^  ([a-z]+(?: [a-z]+)?) ", help_of().split("\n\n")[1]):
        usage, summary, *flags, _global_flags = help_of(*name.split()).split("\n\n")
        yield from (f'.SS "{escape(usage.removeprefix("usage: ").strip())}"', escape(summary))
        for flag, meaning in re.findall(r"(?m)^  (--\S+(?: [^ a-z]\S*)?) +(.*)", "".join(flags)):
            yield from (".TP", rf"\fB{escape(flag)}\fR", escape(meaning))


def main(title: str, summary: str, version: str, source: str, program: str = "") -> None:
    name, section = title.rsplit(".", 1)
    seconds = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
    day = datetime.datetime.fromtimestamp(seconds, datetime.UTC).date()
    print(f'.TH {name.upper()} {section} {day} "Postern {version}"\n.nh\n.ad l')
    print(f".SH NAME\n{name} \\- {summary}")
    print(*page(Path(source).read_text()), *(commands(program) if program else ()), sep="\n")
    print(
        ".SH SEE ALSO\n" + escape(", ".join(each for each in PAGES if each != f"{name}({section})"))
    )
    print(".PP\nThe whole manual is in share/doc/postern, below the prefix of the installation.")


if __name__ == "__main__":
    main(*sys.argv[1:])
