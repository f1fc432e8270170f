"""Builds small packages that each ecosystem's real clients can install."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from typing import Literal


def zipped(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def tarred(files: dict[str, bytes], mode: Literal["w:gz", "w:bz2"] = "w:gz") -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def wheel_metadata(name: str, version: str, dependencies: list[str], fields: str = "") -> bytes:
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *fields.splitlines()]
    return "\n".join(
        [*lines, *(f"Requires-Dist: {dependency}" for dependency in dependencies), ""]
    ).encode()


def wheel(
    name: str, version: str, dependencies: list[str], fields: str = "", code: str = ""
) -> bytes:
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    files = {
        f"{module}.py": f"VERSION = {version!r}\n{code}".encode(),
        f"{info}/METADATA": wheel_metadata(name, version, dependencies, fields),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    return zipped(files | {f"{info}/RECORD": record.encode()})


def build_backend(name: str, version: str, dependencies: list[str]) -> str:
    """Returns the code of a build backend (PEP 517) that always builds the same wheel."""
    return f"""
def build_wheel(directory, *_, **__):
    file = "{name.replace("-", "_")}-{version}-py3-none-any.whl"
    with open(directory + "/" + file, "wb") as out:
        out.write({wheel(name, version, dependencies)!r})
    return file

build_editable = build_wheel
"""


def sdist(name: str, version: str, fields: str = "") -> bytes:
    project = '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'
    files = {
        "PKG-INFO": wheel_metadata(name, version, [], fields),
        "pyproject.toml": project.encode(),
        "own.py": build_backend(name, version, []).encode(),
    }
    return tarred({f"{name}-{version}/{path}": content for path, content in files.items()})


def npm_manifest(name: str, version: str, dependencies: list[str]) -> dict[str, object]:
    return {"name": name, "version": version, "dependencies": dict.fromkeys(dependencies, "*")}


def npm_tarball(
    name: str,
    version: str,
    dependencies: list[str],
    fields: dict[str, object] | None = None,
    files: dict[str, bytes] | None = None,
) -> bytes:
    manifest = json.dumps(npm_manifest(name, version, dependencies) | (fields or {}))
    members = {"package.json": manifest.encode(), "index.js": b""} | (files or {})
    return tarred({f"package/{path}": content for path, content in members.items()})


def crate(name: str, version: str, dependencies: list[str]) -> bytes:
    manifest = f'[package]\nname = "{name}"\nversion = "{version}"\n[dependencies]\n'
    manifest += "".join(f'{dependency} = "*"\n' for dependency in dependencies)
    top = f"{name}-{version}"
    return tarred({f"{top}/Cargo.toml": manifest.encode(), f"{top}/src/lib.rs": b""})


def go_files(name: str, dependencies: list[str]) -> dict[str, bytes]:
    mod = f"module {name}\n\ngo 1.16\n" + "".join(
        f"require {dependency} v1.0.0\n" for dependency in dependencies
    )
    source = "package p\n" + "".join(f'import _ "{dependency}"\n' for dependency in dependencies)
    return {"go.mod": mod.encode(), "p.go": source.encode()}


def go_hash(files: dict[str, bytes]) -> str:
    lines = "".join(f"{hashlib.sha256(files[n]).hexdigest()}  {n}\n" for n in sorted(files))
    return "h1:" + base64.b64encode(hashlib.sha256(lines.encode()).digest()).decode()


def conda_record(name: str, version: str, dependencies: list[str]) -> dict[str, object]:
    record = {"name": name, "version": version, "build": "0", "build_number": 0}
    return record | {"depends": dependencies, "noarch": "generic", "subdir": "noarch"}


def conda_package(name: str, version: str, dependencies: list[str]) -> bytes:
    index = json.dumps(conda_record(name, version, dependencies)).encode()
    path = f"share/{name}-{version}"
    return tarred({"info/index.json": index, "info/files": path.encode(), path: b"x"}, "w:bz2")


def maven_coordinates(name: str, version: str) -> str:
    group, artifact = name.split(":")
    return (
        f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"
    )


def pom(name: str, version: str, dependencies: list[str], more: str = "") -> bytes:
    listed = "".join(
        f"<dependency>{maven_coordinates(n, '1.0.0')}</dependency>" for n in dependencies
    )
    start = f"<project><modelVersion>4.0.0</modelVersion>{maven_coordinates(name, version)}"
    return f"{start}<dependencies>{listed}</dependencies>{more}</project>".encode()
