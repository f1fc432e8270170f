"""Writes an image of one layer, as an archive that `ctr`, `docker load` and skopeo all read."""

import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import Any

MEDIA_TYPE = "application/vnd.oci.image."
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def libraries_of(programs: list[Path]) -> set[Path]:
    """Returns the shared libraries that these programs load, and their loader."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    if missing := re.findall(r"(\S+) => not found", listing):
        raise RuntimeError(f"this machine lacks {' '.join(missing)}")
    return {Path(path) for path in re.findall(r"\s(/\S+) \(0x", listing)}


def copy_in(root: Path, source: Path, target: str = "") -> None:
    """Copies a file into the tree `root`, by default to the path that it has on this machine."""
    path = root / (target or str(source)).lstrip("/")
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, path)


def pack_layer(root: Path) -> bytes:
    """The layer depends only on the files' names, contents and execute bits."""

    def normalize(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = entry.mtime = 0
        entry.uname = entry.gname = ""
        entry.mode = 0o1777 if entry.name == "tmp" else 0o755 if entry.mode & 0o100 else 0o644
        return entry

    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
        for child in sorted(root.iterdir()):
            archive.add(child, child.name, filter=normalize)
    return layer.getvalue()


def write_archive(root: Path, name: str, settings: dict[str, Any], output: Path) -> None:
    """`name` has a registry and a tag. `settings` is the `config` member of the image's config."""
    files: dict[str, bytes] = {}

    def add_blob(kind: str, content: bytes) -> dict[str, Any]:
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": MEDIA_TYPE + kind, "digest": f"sha256:{digest}", "size": len(content)}

    def encode(value: Any) -> bytes:
        return json.dumps(value).encode()

    layer = add_blob("layer.v1.tar", pack_layer(root))
    description = {
        "os": "linux",
        "architecture": ARCHITECTURES[platform.machine()],
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    config = add_blob("config.v1+json", encode(description))
    layer_path, config_path = files
    contents = {"schemaVersion": 2, "mediaType": MEDIA_TYPE + "manifest.v1+json"}
    manifest = add_blob(
        "manifest.v1+json", encode(contents | {"config": config, "layers": [layer]})
    )
    manifest["annotations"] = {
        "io.containerd.image.name": name,
        "org.opencontainers.image.ref.name": name.rpartition(":")[2],
    }
    files["oci-layout"] = encode({"imageLayoutVersion": "1.0.0"})
    files["index.json"] = encode({"schemaVersion": 2, "manifests": [manifest]})
    # Docker before version 25 reads only this file.
    files["manifest.json"] = encode(
        [{"Config": config_path, "RepoTags": [name], "Layers": [layer_path]}]
    )

    partial = output.with_suffix(".partial")
    with tarfile.open(partial, "w") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    partial.rename(output)
