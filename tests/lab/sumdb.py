"""A Go checksum database: a signed log of up to 255 records, which fit in one tile."""

import base64
import hashlib
import json
from pathlib import Path

from lab.authority import openssl


def sha256(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def root_of(leaves: list[bytes]) -> bytes:
    if len(leaves) == 1:
        return leaves[0]
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + root_of(leaves[:split]) + root_of(leaves[split:]))


class SumDatabase:
    def __init__(self, name: str, directory: Path) -> None:
        self.name, self.directory, self.key = name, directory, directory / "sumdb.key"
        self.leaves: list[bytes] = []
        self.index: list[tuple[str, str, str]] = []  # time, module and version
        if not self.key.exists():
            openssl("genpkey", "-algorithm", "ed25519", "-out", self.key)
        public = b"\1" + openssl("pkey", "-in", self.key, "-pubout", "-outform", "DER")[-32:]
        self.key_id = sha256(f"{name}\n".encode() + public)[:4]
        self.setting = f"{name}+{self.key_id.hex()}+{base64.b64encode(public).decode()}"

    def add(self, lookup: str, record: str) -> dict[str, bytes]:
        """Appends a record. Returns the new and changed files to serve, keyed by path."""
        self.leaves.append(sha256(b"\0" + record.encode()))
        size, root = len(self.leaves), base64.b64encode(root_of(self.leaves)).decode()
        tree = self.directory / "sumdb.tree"
        tree.write_text(f"go.sum database tree\n{size}\n{root}\n")
        signature = openssl("pkeyutl", "-sign", "-rawin", "-inkey", self.key, "-in", tree)
        signed = base64.b64encode(self.key_id + signature).decode()
        note = f"{tree.read_text()}\n\N{EM DASH} {self.name} {signed}\n"
        return {
            "latest": note.encode(),
            f"lookup/{lookup}": f"{size - 1}\n{record}\n{note}".encode(),
            f"tile/8/0/000.p/{size}": b"".join(self.leaves),
        }

    def list_since(self, query: dict[str, str]) -> bytes:
        """Answers as index.golang.org does: a line of JSON for each version, oldest first."""
        entries = [entry for entry in sorted(self.index) if entry[0] >= query["since"]]
        return "".join(
            json.dumps({"Path": path, "Version": version, "Timestamp": time}) + "\n"
            for time, path, version in entries[: int(query["limit"])]
        ).encode()
