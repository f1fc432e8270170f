"""Checks the layout of the C source, for `./dev lint`. Run it at the top of the tree."""

import graphlib
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

FILES_IN_FOLDER_MAX = 25

# A program includes its own folder and lib/. These are the only other includes, as (from, to).
SHARED_FOLDERS = [
    ("supervisor", "netsetup"),
    ("microvm/keeper", "microvm/protocol"),
    ("microvm/agent", "microvm/protocol"),
    ("microvm/image", "microvm/protocol"),
]
# Each subfolder of these is a program of its own.
PROGRAM_GROUPS = {"auditd", "microvm"}

INCLUDE = re.compile(r'^#include "([^"]+\.h)"', re.MULTILINE)
TYPE_DEFINITION = re.compile(r"\b(?:struct|union|enum) (\w+) \{")

Sources = Mapping[str, str]  # the text of each file, by its path


def folder_of(path: str) -> str:
    return str(PurePosixPath(path).parent)


def program_of(path: str) -> str:
    parts = PurePosixPath(path).parent.parts
    return "/".join(parts[: 2 if parts[0] in PROGRAM_GROUPS else 1])


def includes(sources: Sources) -> Iterator[tuple[str, str]]:
    for path, text in sources.items():
        for header in INCLUDE.findall(text):
            yield path, header


def find_includes_between_programs(sources: Sources) -> Iterator[str]:
    for path, header in includes(sources):
        user, used = program_of(path), program_of(header)
        if used not in (user, "lib") and (user, used) not in SHARED_FOLDERS:
            yield f"{path} includes {header}, which is not part of {user}/ or lib/"


def find_include_circles(sources: Sources) -> Iterator[str]:
    examples: dict[str, dict[str, str]] = defaultdict(dict)
    for path, header in includes(sources):
        # A main.c joins its program's folders together, and nothing depends on it.
        if folder_of(path) != folder_of(header) and PurePosixPath(path).name != "main.c":
            examples[folder_of(path)][folder_of(header)] = f"{path} includes {header}"
    while True:
        try:
            graphlib.TopologicalSorter(examples).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            steps = list(zip(circle, circle[1:], strict=False))
            yield "a circle of folders: " + "; ".join(examples[a][b] for a, b in steps)
            del examples[steps[0][0]][steps[0][1]]  # to find the next circle
        else:
            return


def find_crowded_folders(sources: Sources) -> Iterator[str]:
    for folder, count in Counter(map(folder_of, sources)).items():
        if count > FILES_IN_FOLDER_MAX:
            yield f"{folder}/ has {count} source files, and may have {FILES_IN_FOLDER_MAX}"


def find_reused_type_names(sources: Sources) -> Iterator[str]:
    definitions = defaultdict(list)
    for path, text in sources.items():
        for name in TYPE_DEFINITION.findall(text):
            definitions[name].append(path)
    for name, paths in definitions.items():
        if len(paths) > 1:
            yield f"the type name '{name}' is defined in {' and '.join(paths)}"


def find_problems(sources: Sources) -> list[str]:
    return [
        *find_includes_between_programs(sources),
        *find_include_circles(sources),
        *find_crowded_folders(sources),
        *find_reused_type_names(sources),
    ]


def read_sources() -> Sources:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--"]
    patterns = ["*.c", "*.h", ":!tests", ":!bench"]
    paths = subprocess.check_output(command + patterns, text=True).splitlines()
    return {path: Path(path).read_text() for path in paths if Path(path).exists()}


if __name__ == "__main__":
    problems = find_problems(read_sources())
    for problem in problems:
        print(problem)
    sys.exit(1 if problems else 0)
