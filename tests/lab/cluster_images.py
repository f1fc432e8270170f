"""Images for the lab's containers, made from this machine's programs. None knows of Postern."""

import functools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lab.cluster_programs import KUBERNETES
from lab.paths import ROOT, SCRATCH

sys.path.append(str(ROOT / "packaging" / "image"))
from oci_archive import copy_in, libraries_of, write_archive  # noqa: E402

# BusyBox, curl, node and npm. It sleeps by default, so it also serves as the pause image.
WORKLOAD = "images.test/workload:1"
GNUTLS = "images.test/gnutls:1"  # wget and apt's downloader, which ignore SSL_CERT_FILE
COREDNS = "images.test/coredns:1"


def _find(program: str) -> Path:
    return Path(shutil.which(program) or program).resolve()


def _add_programs(root: Path, programs: list[Path]) -> None:
    for program in programs:
        copy_in(root, program, f"/usr/bin/{program.name}")
    for library in libraries_of(programs):
        copy_in(root, library)


@functools.cache
def workload_archive() -> Path:
    with tempfile.TemporaryDirectory(dir=SCRATCH) as directory:
        root = Path(directory)
        _add_programs(root, [_find(name) for name in ("busybox", "curl", "node")])
        for applet in subprocess.check_output(["busybox", "--list"], text=True).split():
            if not (root / "usr/bin" / applet).exists():
                (root / "usr/bin" / applet).symlink_to("busybox")
        # Debian's node and npm keep their modules here.
        if Path("/usr/share/nodejs").exists() and _find("npm").is_relative_to("/usr/share"):
            shutil.copytree("/usr/share/nodejs", root / "usr/share/nodejs", symlinks=True)
        shutil.copytree(_find("npm").parents[1], root / "usr/lib/npm")
        (root / "usr/bin/npm").symlink_to("../lib/npm/bin/npm-cli.js")
        (root / "bin").symlink_to("usr/bin")
        for name in ("etc", "tmp", "root"):
            (root / name).mkdir(exist_ok=True)
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        sleep = ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]
        settings = {"Cmd": sleep, "Env": ["PATH=/usr/bin"], "WorkingDir": "/tmp"}
        write_archive(root, WORKLOAD, settings, SCRATCH / "workload.tar")
    return SCRATCH / "workload.tar"


def gnutls_archive() -> Path:
    with tempfile.TemporaryDirectory(dir=SCRATCH) as directory:
        root = Path(directory)
        _add_programs(root, [_find("busybox"), _find("wget"), Path("/usr/lib/apt/apt-helper")])
        method = Path("/usr/lib/apt/methods/https")
        for file in {method, *libraries_of([method]), *Path("/usr/share/dpkg").glob("*table")}:
            copy_in(root, file)
        for name in ("etc/apt/apt.conf.d", "var/lib/dpkg", "tmp"):
            (root / name).mkdir(parents=True)
        (root / "var/lib/dpkg/status").touch()
        (root / "usr/bin/sh").symlink_to("busybox")
        settings = {"Cmd": ["busybox", "sleep", "86400"], "Env": ["PATH=/usr/bin"]}
        write_archive(root, GNUTLS, settings, SCRATCH / "gnutls.tar")
    return SCRATCH / "gnutls.tar"


def coredns_archive() -> Path:
    with tempfile.TemporaryDirectory(dir=SCRATCH) as directory:
        _add_programs(Path(directory), [KUBERNETES / "coredns"])
        settings = {"Entrypoint": ["/usr/bin/coredns"]}
        write_archive(Path(directory), COREDNS, settings, SCRATCH / "coredns.tar")
    return SCRATCH / "coredns.tar"
