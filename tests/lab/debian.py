"""A small, signed Debian mirror of real packages: those that a guest image needs, and `hello`.

`python -m lab.debian` builds the mirror outside the lab, from the host's own apt sources. Inside
the lab, the class Mirror serves it.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from lab.gateway import Gateway
from lab.paths import BUILD, ROOT
from lab.servers import Nginx
from lab.world import ADDRESSES, World

URL = "http://mirror.test/debian"
SUITE = "bookworm"
DIRECTORY = BUILD / "lab" / "mirror"
ARCHIVE = DIRECTORY / "debian"
KEYRING = DIRECTORY / "keyring.gpg"
STAMP = DIRECTORY / "stamp"
DOWNLOADS = Path.home() / ".cache" / "postern-lab"
BUILDER = ROOT / "microvm" / "image"


def output_of(*command: Any, **options: Any) -> bytes:
    words = [str(word) for word in command]
    return bytes(subprocess.run(words, check=True, stdout=subprocess.PIPE, **options).stdout)


def wanted_packages() -> list[str]:
    image = output_of(BUILDER / "bootstrap.sh", "packages").decode().split()
    return ["?essential", "apt", "hello", *image]


def download(packages: list[str], pool: Path) -> None:
    """Downloads `packages` and all their dependencies into `pool`."""
    for name in ("lists", "archives", "empty"):
        (DOWNLOADS / name / "partial").mkdir(parents=True, exist_ok=True)
    apt = ["apt-get", "-qq", "-y", "--no-install-recommends"]
    for setting in (
        "Dir::State::status=/dev/null",
        f"Dir::State::lists={DOWNLOADS}/lists",
        f"Dir::Cache={DOWNLOADS}",
        "APT::Sandbox::User=root",
        "Debug::NoLocking=true",
    ):
        apt += ["-o", setting]
    output_of(*apt, "update")
    output_of(*apt, "--download-only", "install", *packages)
    # The download cache may also hold older files. Given an empty cache, apt lists exactly the
    # files that are needed now.
    empty = f"Dir::Cache::archives={DOWNLOADS}/empty"
    needed = output_of(*apt, "-o", empty, "--print-uris", "install", *packages).decode()
    pool.mkdir(parents=True)
    for line in needed.splitlines():
        name = line.split()[1]
        package, version, rest = name.split("_")
        # As in Debian's own pool, a file's name leaves out the epoch.
        plain = f"{package}_{version.split('%3a')[-1]}_{rest}"
        shutil.copy(DOWNLOADS / "archives" / name, pool / plain)


def write_indexes() -> None:
    suite = ARCHIVE / "dists" / SUITE
    index = suite / "main" / "binary-amd64" / "Packages"
    index.parent.mkdir(parents=True)
    index.write_bytes(output_of("apt-ftparchive", "packages", "pool", cwd=ARCHIVE))
    output_of("xz", "--keep", index)
    fields = {"Suite": SUITE, "Codename": SUITE, "Components": "main", "Architectures": "amd64"}
    options = [f"-oAPT::FTPArchive::Release::{key}={value}" for key, value in fields.items()]
    (suite / "Release").write_bytes(output_of("apt-ftparchive", *options, "release", suite))


def sign() -> None:
    """Signs the Release file with a throwaway key, and exports the public key to KEYRING."""
    suite = ARCHIVE / "dists" / SUITE
    with tempfile.TemporaryDirectory() as home:
        gpg = ["gpg", "--homedir", home, "--batch", "--quiet", "--passphrase", ""]
        try:
            key = ["Postern lab <lab@mirror.test>", "ed25519", "sign", "never"]
            output_of(*gpg, "--quick-generate-key", *key)
            output_of(*gpg, "--output", suite / "InRelease", "--clearsign", suite / "Release")
            KEYRING.write_bytes(output_of(*gpg, "--export"))
        finally:
            output_of("gpgconf", "--homedir", home, "--kill", "gpg-agent")


def main() -> None:
    packages = wanted_packages()
    stamp = hashlib.sha256(" ".join(packages).encode() + Path(__file__).read_bytes()).hexdigest()
    if STAMP.exists() and STAMP.read_text() == stamp:
        return
    print("lab: downloading Debian's packages for the lab's mirror", file=sys.stderr)
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    download(packages, ARCHIVE / "pool" / "main")
    write_indexes()
    sign()
    STAMP.write_text(stamp)


class Mirror(Nginx):
    """Serves the archive at URL. `config` holds the gateway settings that point at this mirror."""

    def __init__(self, world: World) -> None:
        if not STAMP.exists():
            raise RuntimeError("the lab's Debian mirror is not made yet; ./dev makes it")
        address = ADDRESSES["mirror.test"]
        server = f"server {{ listen {address}:80; root {DIRECTORY}; }}"
        super().__init__(world, world.directory / "mirror", server, (address, 80))
        self.config: dict[str, Any] = {"image": {"mirror": URL, "keyring": str(KEYRING)}}


class ImageCache:
    """Caches the default guest image between runs, until one of the image's inputs changes."""

    def __init__(self, world: World, name: str) -> None:
        sources = [*sorted(BUILDER.iterdir()), KEYRING, world.authority.certificate]
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        self.directory = BUILD / "lab" / "images" / name
        self.image = self.directory / digest[:16]

    def install(self, gateway: Gateway) -> None:
        """Installs the cached image in a running gateway. On a miss, the gateway builds
        the image.
        """
        target = gateway.state / "images" / "default"
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        with self.directory.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.image.exists():
                self.copy_to(gateway.state)
                gateway.reload()  # picks up the registries that the image names
                return
            print("lab: building the guest image, which takes a minute or two", file=sys.stderr)
            gateway.cli_ok("run", "true", timeout=900)  # the first run builds the image
            shutil.rmtree(self.directory, ignore_errors=True)
            self._copy(target, self.directory / "partial")
            (self.directory / "partial").rename(self.image)

    def copy_to(self, state: Path) -> None:
        self._copy(self.image, state / "images" / "default")

    @staticmethod
    def _copy(source: Path, target: Path) -> None:
        target.mkdir(parents=True)
        for file in filter(Path.is_file, source.iterdir()):
            try:
                os.link(file, target / file.name)
            except OSError:
                output_of("cp", "--sparse=always", file, target)


if __name__ == "__main__":
    main()
