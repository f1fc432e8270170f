"""The lab's own certificate authority."""

import fcntl
import subprocess
from pathlib import Path

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "3650"]
CA_USAGE = ["-addext", "keyUsage=critical,keyCertSign"]  # Python 3.13 requires it


def openssl(*arguments: object, input: bytes | None = None) -> bytes:
    command = ["openssl", *map(str, arguments)]
    return subprocess.run(command, input=input, capture_output=True, check=True).stdout


class Authority:
    """A CA that keeps its key in `directory`, so that cached guest images still trust it."""

    def __init__(self, directory: Path) -> None:
        self.certificate = directory / "ca.pem"
        self.key = directory / "ca.key"
        directory.mkdir(parents=True, exist_ok=True)
        with (directory / "lock").open("w") as lock:  # another lab may be creating the CA
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.certificate.exists():
                self._request("/CN=Postern lab CA", self.key, self.certificate, CA_USAGE)

    @staticmethod
    def _request(subject: str, key: Path, certificate: Path, extra_args: list[str]) -> None:
        openssl(
            "req",
            "-x509",
            *NEW_KEY,
            "-subj",
            subject,
            "-keyout",
            key,
            "-out",
            certificate,
            *extra_args,
        )

    def issue(self, names: list[str], directory: Path) -> tuple[Path, Path]:
        """Returns the paths of a new certificate for `names` and of its key."""
        certificate, key = directory / "server.pem", directory / "server.key"
        extra_args = ["-CA", str(self.certificate), "-CAkey", str(self.key)]
        extra_args += ["-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)]
        extra_args += ["-addext", "basicConstraints=critical,CA:FALSE"]
        self._request("/CN=Postern lab", key, certificate, extra_args)
        return certificate, key
