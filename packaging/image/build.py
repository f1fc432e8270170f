"""Makes Postern's OCI image from a build directory: build.py BUILD_DIRECTORY ARCHIVE.

The image has the programs, the libraries that they load, and Mozilla's roots. It has no shell. Each
library's Debian package is listed in /var/lib/dpkg/status.d, where image scanners look.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from oci_archive import copy_in, libraries_of, write_archive

# These need a VMM, a shell, systemd or Docker.
LEFT_OUT = ["postern-agent", "postern-bootstrap", "postern-reload", "postern-runtime"]
ROOTS = Path("/usr/share/ca-certificates/mozilla")


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def install_postern(build: Path, root: Path) -> None:
    staged = root / "staged"
    output_of("meson", "install", "--quiet", "--no-rebuild", "-C", build, "--destdir", staged)
    next(staged.glob("**/bin/postern")).parents[1].rename(root / "usr")
    shutil.rmtree(staged)
    for path in [root / "usr/lib", *(root / "usr/share").iterdir()]:
        if path.name != "postern":
            shutil.rmtree(path)
    programs = root / "usr/libexec/postern"
    for name in LEFT_OUT:
        (programs / name).unlink(missing_ok=True)
    shutil.copy(build / "postern-cni-portable", programs / "postern-cni")
    copy_in(root, Path(__file__).parents[2] / "LICENSE", "/usr/share/doc/postern/copyright")


def describe_packages(files: set[Path], root: Path) -> None:
    # dpkg knows some libraries under /lib and others under /usr/lib.
    patterns = [f"*{str(file.resolve()).removeprefix('/usr')}" for file in files]
    owners = output_of("dpkg-query", "--search", *patterns).splitlines()
    (status := root / "var/lib/dpkg/status.d").mkdir(parents=True)
    for package in {line.partition(": ")[0] for line in owners if "diversion" not in line}:
        name = package.partition(":")[0]
        (status / name).write_text(output_of("dpkg-query", "--status", package))
        if (notice := Path("/usr/share/doc", name, "copyright")).exists():
            copy_in(root, notice)
    copy_in(root, Path("/etc/os-release"))


def add_system_files(root: Path) -> None:
    for name in ("etc/ssl/certs", "run", "tmp"):
        (root / name).mkdir(parents=True)
    (root / "var/run").symlink_to("../run")
    # Not this machine's own bundle, which may hold private CAs.
    roots = "".join(file.read_text().strip() + "\n" for file in sorted(ROOTS.glob("*.crt")))
    (root / "etc/ssl/certs/ca-certificates.crt").write_text(roots)
    (root / "usr/lib/ssl").mkdir(parents=True)
    (root / "usr/lib/ssl/cert.pem").symlink_to("/etc/ssl/certs/ca-certificates.crt")
    (root / "etc/passwd").write_text("root:x:0:0::/:/sbin/nologin\n")
    (root / "etc/group").write_text("root:x:0:\n")


def main(build: Path, archive: Path) -> None:
    version = json.loads(output_of("meson", "introspect", "--projectinfo", build))["version"]
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        install_postern(build, root)
        programs = [root / "usr/bin/postern", *root.glob("usr/libexec/postern/postern-*")]
        output_of("strip", "--strip-debug", *programs)
        libraries = libraries_of(programs)
        for library in libraries:
            copy_in(root, library)
        describe_packages(libraries | {min(ROOTS.glob("*.crt"))}, root)
        add_system_files(root)
        settings = {
            "Entrypoint": ["/usr/bin/postern"],
            "Cmd": ["serve"],
            "Env": ["PATH=/usr/bin"],
            "Labels": {
                "org.opencontainers.image.title": "Postern",
                "org.opencontainers.image.version": version,
            },
        }
        archive.parent.mkdir(parents=True, exist_ok=True)
        write_archive(root, f"localhost/postern:{version}", settings, archive)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
