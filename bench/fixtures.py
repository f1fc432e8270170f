"""`python -m bench.fixtures` downloads Verdaccio and a real tree of packages, outside the lab."""

import base64
import json
from collections.abc import Iterator
from typing import Any

from lab.clients import npm_install
from lab.paths import BUILD

VERDACCIO, TREE = BUILD / "lab" / "verdaccio", BUILD / "lab" / "tree"


def read_lockfile() -> dict[str, Any]:
    return dict(json.loads((TREE / "package-lock.json").read_text()))


def tarballs(lockfile: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], bytes]]:
    """Yields the name, lockfile entry and tarball of each package that is in npm's cache."""
    for path, entry in lockfile["packages"].items():
        kind, _, digest = entry.get("integrity", "").partition("-")
        name = base64.b64decode(digest).hex()
        file = TREE / "cache/_cacache/content-v2" / kind / name[:2] / name[2:4] / name[4:]
        if file.is_file():
            yield entry.get("name", path.rpartition("node_modules/")[2]), entry, file.read_bytes()


if __name__ == "__main__":
    npm_install(VERDACCIO, ["verdaccio@5"])
    npm_install(TREE, ["express@4", "eslint@8", "webpack@5"])
