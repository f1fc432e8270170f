"""The lab's registries, with control over what a module, crate, POM or conda package contains."""

import hashlib
import json
import subprocess
import urllib.parse
from collections.abc import Callable
from typing import Any

from lab import builds
from lab.archive import sha256
from lab.registries import CONFIG, OLD, Registries, iso
from lab.world import World

MIRROR = "corp.test"
GO_INDEX = "sum.test/index"
CARGO_SEARCH = "files.test/api/v1/crates"
CHANNEL = "conda.test/main"
# The hosts that hold the mirror's originals, and their place on the mirror.
MIRRORED = {"go.test": "go", "files.test": "cargo", "conda.test": "conda", "maven.test": "maven"}
MIRRORED["cargo.test"] = "cargo"
PUBLISHER_CONFIG = CONFIG | {"go": CONFIG["go"] | {"index": "https://sum.test"}}

QueryHandler = Callable[[dict[str, str]], bytes]


class Files(dict[str, bytes]):
    """Also answers the locations that take a query."""

    def __init__(self, queries: dict[str, QueryHandler]) -> None:
        super().__init__()
        self.queries = queries

    def get(self, location: str, default: Any = None) -> Any:
        path, _, query = location.partition("?")
        if path in self.queries:
            return self.queries[path](dict(urllib.parse.parse_qsl(query)))
        return super().get(location, default)


def zstd_tar(files: dict[str, bytes]) -> bytes:
    plain = builds.tarred(files, "w")  # type: ignore[arg-type]
    return subprocess.run(["zstd", "-1"], input=plain, capture_output=True, check=True).stdout


class Publisher(Registries):
    """Each method publishes one version, and returns its file's location as HOST/PATH."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.files = Files({GO_INDEX: self.sum_database.list_since, CARGO_SEARCH: self._search})

    def __enter__(self) -> "Publisher":
        return self

    def _search(self, query: dict[str, str]) -> bytes:
        found = [
            {"name": page.split("/")[-1], "max_version": list(versions)[-1], "description": "lab"}
            for page, versions in self.listed.items()
            if page.startswith("cargo.test/") and query["q"] in page.split("/")[-1]
        ]
        shown = found[: int(query["per_page"])]
        return json.dumps({"crates": shown, "meta": {"total": len(found)}}).encode()

    def copy_to_mirror(self) -> None:
        for location, content in list(self.files.items()):
            if location.split("/")[0] in MIRRORED:
                self.files[self.on_mirror(location)] = content
        template = f"https://{MIRROR}/cargo/crates/{{crate}}/{{crate}}-{{version}}.crate"
        self.files[f"{MIRROR}/cargo/index/config.json"] = json.dumps({"dl": template}).encode()

    @staticmethod
    def on_mirror(location: str) -> str:
        host, _, path = location.partition("/")
        return f"{MIRROR}/{MIRRORED[host]}/{path}"

    def module(
        self,
        name: str,
        version: str = "v1.0.0",
        files: dict[str, bytes] | None = None,
        recorded: float | None = None,
    ) -> str:
        """The commit is always old. The database's index lists the version at `recorded`."""
        location = self.go(name, version.removeprefix("v"), more_files=files)
        if recorded:
            self.sum_database.index.append((iso(recorded), name, version))
        return location

    def crate(self, name: str, manifest: str = "", files: dict[str, bytes] | None = None) -> str:
        """`manifest` continues the table [package]."""
        location, start = (
            self.cargo(name, "1.0.0"),
            f'[package]\nname = "{name}"\nversion = "1.0.0"',
        )
        members = {"Cargo.toml": f"{start}\n{manifest}".encode(), "src/lib.rs": b""} | (files or {})
        content = builds.tarred({f"{name}-1.0.0/{path}": data for path, data in members.items()})
        page = next(page for page in self.listed if page.endswith(f"/{name}"))
        old_hash, new_hash = (sha256(each).encode() for each in (self.files[location], content))
        self.files |= {location: content, page: self.files[page].replace(old_hash, new_hash)}
        config = json.loads(self.files["cargo.test/index/config.json"])
        config["api"] = "https://files.test"
        self.files["cargo.test/index/config.json"] = json.dumps(config).encode()
        return location

    def maven_file(self, location: str, content: bytes) -> str:
        checksum = hashlib.sha1(content).hexdigest().encode()
        self.files |= {location: content, f"{location}.sha1": checksum}
        self.dates[location] = OLD
        return location

    def artifact(self, name: str, *dependencies: str, pom: str = "") -> str:
        """`pom` is added to the POM's <project>."""
        jar = self.maven(name, "1.0.0", *dependencies)
        content = builds.pom(name, "1.0.0", list(dependencies), pom)
        self.maven_file(jar.removesuffix("jar") + "pom", content)
        return jar

    def conda_archive(
        self,
        name: str,
        *dependencies: str,
        license: str = "MIT",
        files: dict[str, bytes] | None = None,
        suffix: str = "conda",
    ) -> str:
        record = builds.conda_record(name, "1.0.0", list(dependencies)) | {"license": license}
        stem, files = f"{name}-1.0.0-0", files or {f"share/{name}": b"x"}
        paths = [
            {"_path": path, "path_type": "hardlink", "sha256": sha256(content)}
            | {"size_in_bytes": len(content)}
            for path, content in files.items()
        ]
        info = {
            "info/index.json": json.dumps(record).encode(),
            "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}).encode(),
            "info/files": "\n".join(files).encode(),
        }
        parts = {f"info-{stem}.tar.zst": zstd_tar(info), f"pkg-{stem}.tar.zst": zstd_tar(files)}
        content = builds.zipped({"metadata.json": b'{"conda_pkg_format_version": 2}'} | parts)
        if suffix != "conda":
            content = builds.tarred(info | files, "w:bz2")
        record |= {"sha256": sha256(content), "md5": hashlib.md5(content).hexdigest()}
        self.listed["conda"][f"{stem}.{suffix}"] = record | {"size": len(content)}
        self.write_repodata()
        location = f"{CHANNEL}/noarch/{stem}.{suffix}"
        self.files[location], self.dates[location] = content, OLD
        return location

    def write_repodata(self) -> None:
        for subdir in ("noarch", "linux-64"):
            records = self.listed["conda"] if subdir == "noarch" else {}
            index: dict[str, Any] = {"info": {"subdir": subdir}}
            for key, suffix in (("packages", ".bz2"), ("packages.conda", ".conda")):
                index[key] = {file: each for file, each in records.items() if file.endswith(suffix)}
            self.files[f"{CHANNEL}/{subdir}/repodata.json"] = json.dumps(index).encode()

    def unlist_conda(self, location: str) -> None:
        del self.listed["conda"][location.split("/")[-1]]
        self.write_repodata()
