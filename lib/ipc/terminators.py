"""Writes the C functions that terminate every string in a received message.

usage: terminators.py SOURCE_ROOT OUTPUT DEPFILE

It reads the definition of union message_body, and of each struct inside it, from the headers. A
member that it cannot parse stops the build, so no string is ever left out.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

TOP_HEADER = "lib/ipc/message.h"
NOT_TEXT = re.compile(r"u?int\d+_t|bool|raw_byte|enum \w+")
DECLARATION = re.compile(r"((?:struct |enum )?\w+) (.+)")
DECLARATOR = re.compile(r"(\w+)((?:\[[^]]+\])*)")
INNERMOST_DEFINITION = re.compile(r"\b(?:struct|union) (\w*) ?\{([^{}]*)\}")


def read_headers(root: Path, name: str, found: dict[str, str]) -> None:
    if name not in found:
        found[name] = (root / name).read_text()
        for included in re.findall(r'^#include "(.+)"', found[name], re.MULTILINE):
            read_headers(root, included, found)


def find_structs(source: str) -> dict[str, str]:
    """Returns the members of each struct, by its name. A nested definition is lifted out."""
    structs: dict[str, str] = {}

    def lift(match: re.Match[str]) -> str:
        name = match[1] or f"anonymous_{len(structs)}"
        structs[name] = match[2]
        return f"struct {name}"

    source = " ".join(re.sub(r"/\*.*?\*/", " ", source, flags=re.DOTALL).split())
    while INNERMOST_DEFINITION.search(source):
        source = INNERMOST_DEFINITION.sub(lift, source)
    return structs


def members(definition: str) -> Iterator[tuple[str, str, int]]:
    """Yields each member's type, its name, and how many array dimensions it has."""
    for text in filter(None, map(str.strip, definition.split(";"))):
        declaration = DECLARATION.fullmatch(text)
        if not declaration:
            sys.exit(f"cannot parse '{text}' in a message")
        for each in declaration[2].split(","):
            declarator = DECLARATOR.fullmatch(each.strip())
            if not declarator:
                sys.exit(f"cannot parse '{text}' in a message")
            yield declaration[1], declarator[1], declarator[2].count("[")


def terminate(structs: dict[str, str], kind: str, place: str, dimensions: int) -> list[str]:
    """Returns the statements that terminate the strings of the object at `place`."""
    if NOT_TEXT.fullmatch(kind):
        return []
    if kind == "char" and dimensions == 1:
        return [f"{place}[sizeof({place}) - 1] = 0;"]
    if dimensions > 0:
        i = f"i{place.count('[')}"
        loop = f"for (size_t {i} = 0; {i} < ARRAY_SIZE({place}); {i}++) "
        return [loop + each for each in terminate(structs, kind, f"{place}[{i}]", dimensions - 1)]
    if kind.removeprefix("struct ") not in structs:
        sys.exit(f"{place} has the type '{kind}', which a message cannot hold")
    return [
        statement
        for inner_kind, name, inner_dimensions in members(structs[kind.removeprefix("struct ")])
        for statement in terminate(structs, inner_kind, f"{place}.{name}", inner_dimensions)
    ]


def main(root: Path, output: Path, depfile: Path) -> None:
    headers: dict[str, str] = {}
    read_headers(root, TOP_HEADER, headers)
    structs = find_structs("\n".join(headers.values()))
    lines = []
    for kind, name, dimensions in members(structs["message_body"]):
        lines += [f"static void terminate_{name}(union message_body *body)", "{"]
        statements = terminate(structs, kind, f"body->{name}", dimensions) or ["(void)body;"]
        lines += [f"    {statement}" for statement in statements] + ["}", ""]
    output.write_text("\n".join(lines))
    paths = (str(root / name).replace(" ", "\\ ") for name in headers)
    depfile.write_text(f"{output}: {' '.join(paths)}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
