"""Package managers, a server and a recent git, which Debian lacks.

`python -m lab.clients` downloads them, outside the lab: pnpm and Yarn from npm's registry, and
where there is micromamba, uv, conda, SeaweedFS and git from conda-forge. Tests skip what is absent.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from lab.paths import BUILD

NODE, CONDA = BUILD / "lab" / "node", BUILD / "lab" / "conda"
RECENT_GIT = BUILD / "lab" / "git" / "bin" / "git"  # apart, so that it is on no other test's PATH
# The last of each that runs on Debian 12's Node.
FROM_NPM = ["pnpm@9", "yarn@1"]
FROM_CONDA_FORGE = {"uv": "uv", "conda": "conda", "seaweedfs": "weed"}  # each with its program


def find(name: str) -> Path | None:
    places = [NODE / "node_modules" / ".bin", CONDA / "bin"]
    own = [place / name for place in places if (place / name).exists()]
    if own and name != "pip":
        return own[0]
    found = shutil.which(name, path=os.environ["PATH"])
    return Path(found) if found else None


def npm_install(directory: Path, packages: list[str]) -> None:
    stamp = directory / "stamp"
    if stamp.exists() and stamp.read_text() == " ".join(packages):
        return
    print(f"lab: downloading {' '.join(packages)}", file=sys.stderr)
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    flags = ["--silent", "--no-audit", "--ignore-scripts", "--cache", str(directory / "cache")]
    subprocess.run(["npm", "install", "--prefix", str(directory), *flags, *packages], check=True)
    stamp.write_text(" ".join(packages))


def conda_install(directory: Path, packages: list[str]) -> None:
    if not shutil.which("micromamba"):
        return
    print(f"lab: downloading {' '.join(packages)}", file=sys.stderr)
    command = ["micromamba", "create", "-y", "-q", "-p", str(directory), "-c", "conda-forge"]
    if subprocess.run([*command, *packages], stdout=subprocess.DEVNULL).returncode:
        print("lab: their tests will be skipped", file=sys.stderr)


def main() -> None:
    npm_install(NODE, FROM_NPM)
    if not all(map(find, FROM_CONDA_FORGE.values())):
        conda_install(CONDA, list(FROM_CONDA_FORGE))
    if not RECENT_GIT.exists():
        conda_install(RECENT_GIT.parents[1], ["git"])


if __name__ == "__main__":
    main()
