"""A package registry for each ecosystem, all on one server whose responses a test can script."""

import base64
import contextlib
import datetime
import email.utils
import hashlib
import html
import http.server
import json
import re
import socket
import time
import urllib.parse
from collections import defaultdict
from collections.abc import Callable
from email.message import Message
from typing import Any

from lab import builds
from lab.archive import sha256
from lab.origin import with_tls
from lab.servers import ScriptedServer
from lab.sumdb import SumDatabase
from lab.world import ADDRESSES, World

OLD = 1_600_000_000.0
PYPI_JSON = "application/vnd.pypi.simple.v1+json"
CONFIG: dict[str, dict[str, Any]] = {
    "pypi": {"url": "https://pypi.test/simple", "hosts": ["files.test"]},
    "npm": {"url": "https://npm.test/"},
    "cargo": {"url": "https://cargo.test/index"},
    "go": {"url": "https://go.test", "sumdb": "https://sum.test"},
    "conda": {"url": "https://conda.test/main"},
    "maven": {"url": "https://maven.test/maven2"},
}


def iso(when: float) -> str:
    return datetime.datetime.fromtimestamp(when, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def escape_capitals(path: str) -> str:
    return re.sub("[A-Z]", lambda found: "!" + found[0].lower(), path)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Any

    def log_message(self, *_: Any) -> None:
        pass

    def answer(self) -> None:
        registries, location = self.server, self.headers["Host"] + urllib.parse.unquote(self.path)
        registries.requested.append(location)
        registries.headers[location] = self.headers
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        if location in registries.scripts:
            self.close_connection = True
            registries.scripts[location](self.connection)
            return
        wants_json = PYPI_JSON in (self.headers["Accept"] or "")
        content = registries.files.get(
            location + "#json" * wants_json, registries.files.get(location)
        )
        tag = f'"{sha256(content or b"")[:16]}"'
        status = 404 if content is None else 304 if self.headers["If-None-Match"] == tag else 200
        self.send_response(status)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", str(len(content or b"")))
        self.send_header("Content-Type", PYPI_JSON if wants_json else "text/html")
        if when := registries.dates.get(location):
            self.send_header("Last-Modified", email.utils.formatdate(when, usegmt=True))
        self.end_headers()
        self.wfile.write(content if status == 200 and self.command == "GET" else b"")

    do_GET = do_HEAD = do_POST = do_PUT = answer


class Registries:
    """Each ecosystem's method publishes one version, and returns its file's location as
    HOST/PATH.
    """

    def __init__(self, world: World) -> None:
        self.files: dict[str, bytes] = {}
        self.dates: dict[str, float] = {}
        self.scripts: dict[str, Callable[[socket.socket], Any]] = {}  # overrides `files`
        self.requested: list[str] = []
        self.headers: dict[str, Message] = {}
        self.listed: dict[str, dict[str, Any]] = defaultdict(dict)  # the entries of each index
        self.sum_database = SumDatabase("sum.test", world.directory)
        self.connections: list[socket.socket] = []
        script = with_tls(world.certificate, world.key, self._serve)
        self.server: ScriptedServer | None = ScriptedServer(
            world, ADDRESSES["npm.test"], 443, script
        )

    def _serve(self, connection: socket.socket) -> None:
        self.connections.append(connection)
        Handler(connection, ("", 0), self)  # type: ignore[arg-type]

    def stop(self) -> None:
        if self.server:
            self.server.stop()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        self.server = None

    def __enter__(self) -> "Registries":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def pypi(
        self, name: str, version: str, *dependencies: str, when: float = OLD, **more: Any
    ) -> str:
        """`more` has the file's `content` and name (`file`), the `index` that lists it, more
        `fields` for its metadata, and members for its entry in the index.
        """
        fields, index = more.pop("fields", ""), more.pop("index", "pypi.test/simple")
        content = more.pop("content", None) or builds.wheel(
            name, version, list(dependencies), fields
        )
        file = more.pop("file", f"{name.replace('-', '_')}-{version}-py3-none-any.whl")
        location, page = (
            f"files.test/packages/{sha256(content)[:2]}/{file}",
            f"{index}/{name}/",
        )
        metadata = builds.wheel_metadata(name, version, list(dependencies), fields)
        self.files |= {location: content, location + ".metadata": metadata}
        entry = {"filename": file, "url": f"https://{location}", "size": len(content)}
        entry |= {"hashes": {"sha256": sha256(content)}, "upload-time": iso(when)}
        self.listed[page][file] = entry | {"core-metadata": {"sha256": sha256(metadata)}} | more
        files = list(self.listed[page].values())
        document = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
        links = [f"{html.escape(f['url'])}#sha256={f['hashes']['sha256']}" for f in files]
        self.files[page + "#json"] = json.dumps(document).encode()
        self.files[page] = "".join(f'<a href="{link}">x</a>' for link in links).encode()
        info = {"name": name, "version": version, "summary": f"About {name}", "yanked": False}
        release = {
            "info": info | {"requires_dist": dependencies or None, "requires_python": None},
            "urls": [{"filename": file, "url": entry["url"], "digests": entry["hashes"]}],
            "vulnerabilities": [],
        }
        site = index.removesuffix("/simple")
        self.files[f"{site}/pypi/{name}/{version}/json"] = json.dumps(release).encode()
        return location

    def npm(
        self, name: str, version: str, *dependencies: str, when: float = OLD, **more: Any
    ) -> str:
        """`more` has the registry's `host`, the tarball's `content` and `location`, the version's
        `tag`, and more `fields` for its entry in the packument.
        """
        host = more.get("host", "npm.test")
        content = more.get("content") or builds.npm_tarball(name, version, list(dependencies))
        location, page = f"{host}/{name}/-/{name.split('/')[-1]}-{version}.tgz", f"{host}/{name}"
        location = more.get("location", location)
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
        dist = {"tarball": f"https://{location}", "integrity": integrity}
        dist["shasum"] = hashlib.sha1(content).hexdigest()
        packument = self.listed[page]
        packument.setdefault("name", name)
        packument.setdefault("dist-tags", {})[more.get("tag", "latest")] = version
        manifest = builds.npm_manifest(name, version, list(dependencies)) | {"dist": dist}
        packument.setdefault("versions", {})[version] = manifest | more.get("fields", {})
        packument.setdefault("time", {})[version] = iso(when)
        self.files |= {location: content, page: json.dumps(packument).encode()}
        return location

    def cargo(self, name: str, version: str, *dependencies: str, when: float = OLD) -> str:
        content = builds.crate(name, version, list(dependencies))
        location = f"files.test/crates/{name}/{name}-{version}.crate"
        prefix = f"{name[:2]}/{name[2:4]}" if len(name) > 3 else f"3/{name[0]}"
        page = f"cargo.test/index/{prefix}/{name}"
        defaults = {"req": "*", "features": [], "optional": False, "default_features": True}
        entry = {"name": name, "vers": version, "cksum": sha256(content), "pubtime": iso(when)}
        more = {
            "deps": [defaults | {"name": dependency} for dependency in dependencies],
            "features": {},
            "yanked": False,
        }
        self.listed[page][version] = json.dumps(entry | more)
        self.files |= {location: content, page: "\n".join(self.listed[page].values()).encode()}
        template = "https://files.test/crates/{crate}/{crate}-{version}.crate"
        self.files["cargo.test/index/config.json"] = json.dumps({"dl": template}).encode()
        return location

    def go(
        self,
        name: str,
        version: str,
        *dependencies: str,
        when: float = OLD,
        more_files: dict[str, bytes] | None = None,
    ) -> str:
        version, top = f"v{version}", f"go.test/{escape_capitals(name)}/@v"
        files = builds.go_files(name, list(dependencies)) | (more_files or {})
        zip_entries = {f"{name}@{version}/{path}": content for path, content in files.items()}
        self.listed[top][version] = True
        self.files |= {
            f"{top}/list": "".join(f"{each}\n" for each in self.listed[top]).encode(),
            f"{top}/{version}.info": json.dumps({"Version": version, "Time": iso(when)}).encode(),
            f"{top}/{version}.mod": files["go.mod"],
            f"{top}/{version}.zip": builds.zipped(zip_entries),
        }
        record = f"{name} {version} {builds.go_hash(zip_entries)}\n"
        record += f"{name} {version}/go.mod {builds.go_hash({'go.mod': files['go.mod']})}\n"
        added = self.sum_database.add(f"{escape_capitals(name)}@{version}", record)
        self.files |= {f"sum.test/{path}": content for path, content in added.items()}
        return f"{top}/{version}.zip"

    def conda(self, name: str, version: str, *dependencies: str, when: float = OLD) -> str:
        content, file = (
            builds.conda_package(name, version, list(dependencies)),
            f"{name}-{version}-0.tar.bz2",
        )
        details = {"sha256": sha256(content), "size": len(content), "timestamp": int(when * 1000)}
        details["md5"] = hashlib.md5(content).hexdigest()
        self.listed["conda"][file] = (
            builds.conda_record(name, version, list(dependencies)) | details
        )
        for subdir, packages in (("noarch", self.listed["conda"]), ("linux-64", {})):
            index = {"info": {"subdir": subdir}, "packages": packages, "packages.conda": {}}
            self.files[f"conda.test/main/{subdir}/repodata.json"] = json.dumps(index).encode()
        self.files[f"conda.test/main/noarch/{file}"] = content
        return f"conda.test/main/noarch/{file}"

    def maven(self, name: str, version: str, *dependencies: str, when: float = OLD) -> str:
        group, artifact = name.split(":")
        top = f"maven.test/maven2/{group.replace('.', '/')}/{artifact}"
        stem = f"{top}/{version}/{artifact}-{version}"
        self.listed[top][version] = f"<version>{version}</version>"
        versioning = f"<latest>{version}</latest><release>{version}</release>"
        versioning += f"<versions>{''.join(self.listed[top].values())}</versions>"
        for location, content in {
            f"{stem}.pom": builds.pom(name, version, list(dependencies)),
            f"{stem}.jar": builds.zipped({"made": str(time.time()).encode()}),
            f"{top}/maven-metadata.xml": b"<metadata><versioning>%s</versioning></metadata>"
            % versioning.encode(),
        }.items():
            self.files |= {
                location: content,
                f"{location}.sha1": hashlib.sha1(content).hexdigest().encode(),
            }
            self.dates[location] = when
        return f"{stem}.jar"


def advisories(*records: dict[str, Any]) -> bytes:
    return builds.zipped(
        {f"{record['id']}.json": json.dumps(record).encode() for record in records}
    )


def advisory(key: str, ecosystem: str, name: str, *versions: str, **more: Any) -> dict[str, Any]:
    affected = {"package": {"ecosystem": ecosystem, "name": name}, "versions": versions}
    return {"id": key, "affected": [affected]} | more
