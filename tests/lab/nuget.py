"""A NuGet V3 feed on the lab's registry server.

As at Azure Artifacts and the public feed, its resources lie outside the directory of its service
index, and some on another host. Registrations are always compressed, and long ones are paged.
"""

import base64
import gzip
import hashlib
import io
import json
import zipfile
from collections import defaultdict
from typing import Any

from lab import builds
from lab.registries import OLD, Registries, iso

SERVICE_INDEX = "corp.test/team/nuget/v3/index.json"
CONFIG = {"nuget": {"url": f"https://{SERVICE_INDEX}"}}
PUBLIC_ROOT = "api.nuget.org/v3"  # the name under which stock clients ask for the feed
PAGE_SIZE = 2
UNLISTED = "1900-01-01T00:00:00+00:00"
MIT = '<license type="expression">MIT</license>'
NAMESPACE = "http://schemas.microsoft.com/packaging/2013/05/nuspec.xsd"


def nuspec(name: str, version: str, dependencies: tuple[str, ...], licence: str) -> bytes:
    listed = "".join(f'<dependency id="{each}" version="1.0.0" />' for each in dependencies)
    return (
        f'\ufeff<?xml version="1.0" encoding="utf-8"?><package xmlns="{NAMESPACE}"><metadata>'
        f"<id>{name}</id><version>{version}</version><authors>lab</authors>{licence}"
        f"<description>A package</description><dependencies>{listed}</dependencies>"
        "</metadata></package>"
    ).encode()


def with_signature(package: bytes) -> bytes:
    """Adds a signature's entry as signing does. A client would not accept its contents."""
    with zipfile.ZipFile(buffer := io.BytesIO(package), "a") as archive:
        archive.writestr(zipfile.ZipInfo(".signature.p7s"), b"signature")
    return buffer.getvalue()


def content_hash(unsigned: bytes) -> str:
    return base64.b64encode(hashlib.sha512(unsigned).digest()).decode()


def package_path(name: str, version: str) -> str:
    return f"{name}/{version}/{name}.{version}.nupkg".lower()


class Feed:
    def __init__(self, registries: Registries, service_index: str = SERVICE_INDEX) -> None:
        self.registries, self.service_index = registries, service_index
        tag = hashlib.sha256(service_index.encode()).hexdigest()[:8]
        self.packages = f"corp.test/{tag}/flat2"
        self.registrations = f"corp.test/{tag}/registrations2-semver2"
        self.search = f"files.test/{tag}/query"
        self.vulnerabilities = f"files.test/{tag}/audit/index.json"
        self.vulnerability_page = f"files.test/{tag}/audit/2030.01.01/base.json"
        self.resources = {
            "PackageBaseAddress/3.0.0": f"{self.packages}/",
            "RegistrationsBaseUrl": f"corp.test/{tag}/registrations2/",  # left empty
            "RegistrationsBaseUrl/3.6.0": f"{self.registrations}/",
            "SearchQueryService/3.0.0-beta": self.search,
            "VulnerabilityInfo/6.7.0": self.vulnerabilities,
            "PackagePublish/2.0.0": f"corp.test/{tag}/v2/",
        }
        self.leaves: dict[str, dict[str, Any]] = defaultdict(dict)
        self.write_service_index()
        self.report_vulnerabilities({})

    def write(self, location: str, document: Any) -> None:
        self.registries.files[location] = json.dumps(document).encode()

    def write_compressed(self, location: str, document: Any) -> None:
        body = gzip.compress(json.dumps(document).encode())
        head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nConnection: close\r\n"
        head += b"Content-Length: %d\r\n\r\n" % len(body)
        self.registries.scripts[location] = lambda connection: connection.sendall(head + body)

    def write_service_index(self) -> None:
        listed = [{"@id": f"https://{url}", "@type": kind} for kind, url in self.resources.items()]
        self.write(self.service_index, {"version": "3.0.0", "resources": listed})

    def report_vulnerabilities(self, ranges: dict[str, str]) -> None:
        """Says that each package has a severe vulnerability in a range such as "(, 2.0.0)"."""
        page = {"@name": "base", "@id": f"https://{self.vulnerability_page}", "@updated": iso(OLD)}
        self.write(self.vulnerabilities, [page])
        known = {"url": "https://advisories.example/GHSA-lab", "severity": 2}
        listed = {name.lower(): [known | {"versions": each}] for name, each in ranges.items()}
        self.write(self.vulnerability_page, listed)

    def publish(
        self, name: str, version: str, *dependencies: str, when: float = OLD, **more: Any
    ) -> str:
        """Publishes versions in ascending order. Returns the location of the package's file."""
        manifest = nuspec(name, version, dependencies, more.get("licence", MIT))
        members = {f"{name}.nuspec": manifest, "lib/netstandard2.0/_._": b""}
        members |= dict.fromkeys(more.get("members", ()), b"<Project />")
        key = name.lower()
        location = f"{self.packages}/{package_path(name, version)}"
        for file, content in {
            location: more.get("content") or builds.zipped(members),
            f"{self.packages}/{key}/{version.lower()}/{key}.nuspec": manifest,
        }.items():
            self.registries.files[file], self.registries.dates[file] = content, when
        needs = [
            {"id": each, "range": "[1.0.0, )", "registration": self.registration_url(each)}
            for each in dependencies
        ]
        is_listed = more.get("listed", True)
        entry = {"id": name, "version": version, "packageContent": f"https://{location}"}
        entry |= {"listed": is_listed, "published": iso(when) if is_listed else UNLISTED}
        self.leaves[key][version.lower()] = {
            "@id": f"https://{self.registrations}/{key}/{version.lower()}.json",
            "catalogEntry": entry | {"dependencyGroups": [{"dependencies": needs}]},
            "packageContent": f"https://{location}",
            "registration": self.registration_url(name),
        }
        self.write(f"{self.packages}/{key}/index.json", {"versions": list(self.leaves[key])})
        self.write_registration(key)
        return location

    def registration_url(self, name: str) -> str:
        return f"https://{self.registrations}/{name.lower()}/index.json"

    def write_registration(self, key: str) -> None:
        versions, pages = list(self.leaves[key]), []
        for start in range(0, len(versions), PAGE_SIZE):
            some = versions[start : start + PAGE_SIZE]
            location = f"{self.registrations}/{key}/pages/{start}-{len(some)}.json"
            page = {"@id": f"https://{location}", "count": len(some)}
            page |= {"lower": some[0], "upper": some[-1]}
            whole = page | {"parent": self.registration_url(key)}
            whole["items"] = [self.leaves[key][version] for version in some]
            self.write_compressed(location, whole)
            pages.append(whole if len(versions) <= PAGE_SIZE else page)
        index = {"@id": self.registration_url(key), "count": len(pages), "items": pages}
        self.write_compressed(f"{self.registrations}/{key}/index.json", index)

    def answer_search(self, query: str) -> None:
        """Makes the search with this query string find every package."""
        results = []
        for key, leaves in self.leaves.items():
            versions = [{"@id": x["@id"], "version": v, "downloads": 1} for v, x in leaves.items()]
            latest = list(leaves.values())[-1]["catalogEntry"]
            links = dict.fromkeys(("@id", "registration"), self.registration_url(key))
            results.append(
                links | {"id": latest["id"], "version": latest["version"], "versions": versions}
            )
        context = {"@base": f"https://{self.registrations}/"}
        answer = {"@context": context, "totalHits": len(results), "data": results}
        self.write(f"{self.search}?{query}", answer)
