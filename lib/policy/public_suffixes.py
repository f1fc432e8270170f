"""Turns the Public Suffix List into the two tables that public_suffix.c includes.

usage: public_suffixes.py LIST TABLE TEXTS
"""

import sys
from collections.abc import Iterator
from pathlib import Path


def to_ascii(label: str) -> str:
    return label if label.isascii() else "xn--" + label.encode("punycode").decode()


def read_deep_suffixes(path: Path) -> Iterator[tuple[str, bool]]:
    """Yields each suffix of three or more labels, and whether it is a registry's."""
    is_top_level = True
    for line in path.read_text(encoding="utf-8").splitlines():
        if "===BEGIN PRIVATE DOMAINS===" in line:
            is_top_level = False
        if line.count(".") >= 2 and not line.startswith(("//", "!")):
            yield ".".join(map(to_ascii, line.split()[0].split("."))), is_top_level


def main(source: Path, table: Path, texts: Path) -> None:
    suffixes = sorted(read_deep_suffixes(source), key=lambda entry: entry[0][::-1])
    if not suffixes:
        sys.exit(f"{source} lists no suffix")
    rows, offset = [], 0
    for text, is_top_level in suffixes:
        rows.append(f"{{{offset}, {int(is_top_level)}}},\n")
        offset += len(text) + 1
    table.write_text("".join(rows))
    texts.write_text("".join(f'"{text}\\0"\n' for text, _ in suffixes))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
