"""Debian's docker-registry, set up as public registries are: tokens come from one host, and blobs
from another.
"""

import base64
import gzip
import hashlib
import io
import json
import os
import socket
import ssl
import subprocess
import tarfile
import time
import urllib.parse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import wire
from lab.origin import with_tls
from lab.registries import OLD
from lab.servers import Daemon, Nginx, ScriptedServer
from lab.world import ADDRESSES, World

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"
ACCEPT = f"{INDEX}, {MANIFEST}"
USERNAME, PASSWORD = "robot", "sesame"  # needed for repositories below private/


@dataclass
class Image:
    index: str  # each is a digest
    manifest: str
    layers: list[str]


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def base64url(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


def layer_tar(number: int, content: bytes) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo(f"file{number}")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


class ImageRegistry:
    def __init__(self, world: World, directory: Path, is_plain: bool = False) -> None:
        """With `is_plain`, the registry needs no token and serves its own blobs."""
        self.directory, self.store = directory, directory / "docker/registry/v2"
        self.store.mkdir(parents=True)
        self.token_scopes: list[str] = []
        self.key, self.certificate = directory / "token.key", directory / "token.pem"
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=lab"]
        files = ["-keyout", str(self.key), "-out", str(self.certificate)]
        subprocess.run([*request, *files], check=True, capture_output=True)
        address = ADDRESSES["oci.test"]
        tls = {"certificate": str(world.certificate), "key": str(world.key)}
        config: dict[str, Any] = {
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(directory)}},
            "http": {"addr": f"{address}:443", "tls": tls},
        }
        if not is_plain:
            token = {"realm": "https://tokens.test/token", "service": "lab", "issuer": "lab"}
            config["auth"] = {"token": token | {"rootcertbundle": str(self.certificate)}}
            redirect = {"name": "redirect", "options": {"baseurl": "https://blobs.test"}}
            config["middleware"] = {"storage": [redirect]}
        (directory / "config.yml").write_text(json.dumps(config))
        command = ["docker-registry", "serve", directory / "config.yml"]
        self.registry = Daemon(world, command, (address, 443))
        issue_token = with_tls(world.certificate, world.key, self._issue_token)
        self.tokens = ScriptedServer(world, ADDRESSES["tokens.test"], 443, issue_token)
        server = f"""server {{
            listen {ADDRESSES["blobs.test"]}:443 ssl;
            ssl_certificate {world.certificate}; ssl_certificate_key {world.key};
            if ($http_authorization) {{ return 400; }}  # as S3 does for a signed URL
            if ($request_method != GET) {{ return 403; }}
            root {directory};
        }}"""
        self.blobs = Nginx(world, directory / "nginx", server, (ADDRESSES["blobs.test"], 443))

    def _sign(self, access: list[dict[str, Any]]) -> str:
        certificate = ssl.PEM_cert_to_DER_cert(self.certificate.read_text())
        header = {"alg": "RS256", "x5c": [base64.b64encode(certificate).decode()]}
        claims = {"iss": "lab", "aud": "lab", "exp": int(time.time()) + 3600, "access": access}
        signed = ".".join(base64url(json.dumps(part).encode()) for part in (header, claims))
        command = ["openssl", "dgst", "-sha256", "-sign", str(self.key)]
        return f"{signed}.{base64url(subprocess.check_output(command, input=signed.encode()))}"

    def _issue_token(self, connection: socket.socket) -> None:
        head = wire.read_head(connection).decode()
        query = urllib.parse.parse_qs(urllib.parse.urlsplit(head.split(" ")[1]).query)
        is_signed_in = base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode() in head
        self.token_scopes += query.get("scope", [])
        names = [scope.split(":")[1] for scope in query.get("scope", [])]
        access = [
            {"type": "repository", "name": name, "actions": ["pull"]}
            for name in names
            if is_signed_in or not name.startswith("private/")
        ]
        body = json.dumps({"token": self._sign(access), "expires_in": 300}).encode()
        head = f"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body)

    def blob_path(self, digest: str) -> Path:
        hexadecimal = digest.removeprefix("sha256:")
        return self.store / "blobs/sha256" / hexadecimal[:2] / hexadecimal / "data"

    def _link(self, name: str, place: str, digest: str) -> None:
        link = self.store / "repositories" / name / place / "link"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.write_text(digest)

    def _store(self, name: str, media_type: str, content: bytes, when: float) -> dict[str, Any]:
        """Writes a blob or a manifest as a push would, and returns its descriptor."""
        digest = digest_of(content)
        self.blob_path(digest).parent.mkdir(parents=True, exist_ok=True)
        self.blob_path(digest).write_bytes(content)
        os.utime(self.blob_path(digest), (when, when))
        place = "_manifests/revisions" if media_type in (INDEX, MANIFEST) else "_layers"
        self._link(name, f"{place}/{digest.replace(':', '/')}", digest)
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    def publish(self, name: str, tag: str, *contents: bytes, when: float = OLD) -> Image:
        """Publishes an index of one image, with a layer for each of `contents`."""

        def store(media_type: str, document: dict[str, Any]) -> dict[str, Any]:
            return self._store(name, media_type, json.dumps(document).encode(), when)

        tars = [layer_tar(*each) for each in enumerate(contents or [f"{name}:{tag}".encode()])]
        layers = [self._store(name, LAYER, gzip.compress(tar, 1, mtime=0), when) for tar in tars]
        architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
        platform = {"os": "linux", "architecture": architecture}
        rootfs = {"type": "layers", "diff_ids": [digest_of(tar) for tar in tars]}
        config = store(CONFIG, platform | {"created": "2001-01-01T00:00:00Z", "rootfs": rootfs})
        start = {"schemaVersion": 2, "mediaType": MANIFEST}
        manifest = store(MANIFEST, start | {"config": config, "layers": layers})
        listed = [manifest | {"platform": platform}]
        index = store(INDEX, start | {"mediaType": INDEX, "manifests": listed})
        self._link(name, f"_manifests/tags/{tag}/current", index["digest"])
        return Image(index["digest"], manifest["digest"], [layer["digest"] for layer in layers])

    def stop(self) -> None:
        self.registry.stop()
        self.tokens.stop()
        self.blobs.stop()

    def __enter__(self) -> "ImageRegistry":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
