"""A RubyGems source on the lab's registry server, laid out as rubygems.org is."""

import gzip
import hashlib
import io
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from lab import builds
from lab.archive import sha256
from lab.registries import OLD, Registries, iso

SOURCE = "corp.test/rubygems"
CONFIG = {"rubygems": {"url": f"https://{SOURCE}"}}
ANY_VERSION = """!ruby/object:Gem::Requirement
    requirements: [[">=", !ruby/object:Gem::Version {version: '0'}]]"""


@dataclass
class RubyValue:
    """An instance of a Ruby class. `kind` is Marshal's letter for the way that it is dumped."""

    kind: bytes
    name: str
    value: Any


def marshal_number(number: int) -> bytes:
    if number < 123:
        return bytes([number + 5 if number else 0])
    return b"\4" + number.to_bytes(4, "little")


def marshal_bytes(content: bytes) -> bytes:
    return marshal_number(len(content)) + content


def marshal_value(value: Any) -> bytes:
    if isinstance(value, RubyValue):
        start = value.kind + b":" + marshal_bytes(value.name.encode())
        return start + (marshal_bytes if value.kind == b"u" else marshal_value)(value.value)
    if value is None or value is True:
        return b"T" if value else b"0"
    if isinstance(value, int):
        return b"i" + marshal_number(value)
    if isinstance(value, str):
        return b'"' + marshal_bytes(value.encode())
    if isinstance(value, dict):
        return b"{" + marshal_number(0)
    return b"[" + marshal_number(len(value)) + b"".join(map(marshal_value, value))


def marshal(value: Any) -> bytes:
    """Ruby's Marshal format 4.8, for the few types that a source's files hold."""
    return b"\4\10" + marshal_value(value)


def gem_archive(members: Iterable[tuple[str, bytes]]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@dataclass
class Gem:
    name: str
    version: str
    dependencies: tuple[str, ...] = ()
    platform: str = "ruby"
    licenses: tuple[str, ...] = ("MIT",)
    extensions: tuple[str, ...] = ()
    files: dict[str, bytes] = field(default_factory=dict)

    @property
    def release(self) -> str:
        return self.version + ("" if self.platform == "ruby" else f"-{self.platform}")

    @property
    def full_name(self) -> str:
        return f"{self.name}-{self.release}"

    def metadata(self) -> bytes:
        lines = [
            "--- !ruby/object:Gem::Specification",
            f"name: {self.name}",
            f"version: !ruby/object:Gem::Version {{version: '{self.version}'}}",
            f"platform: {self.platform}",
            "authors: [Lab]",
            "summary: A gem from the lab",
            "date: 2020-01-01 00:00:00.000000000 Z",  # the author sets this one
            "require_paths: [lib]",
            f"files: {list(self.files)}",
            f"licenses: {list(self.licenses)}",
            f"extensions: {list(self.extensions)}",
            "specification_version: 4",
            "dependencies:" + ("" if self.dependencies else " []"),
        ]
        for name in self.dependencies:
            lines += ["- !ruby/object:Gem::Dependency", f"  name: {name}", "  type: :runtime"]
            lines += [f"  requirement: {ANY_VERSION}"]
        return "\n".join([*lines, ""]).encode()

    def build(self) -> bytes:
        data = builds.tarred({"README": self.full_name.encode()} | self.files)
        return gem_archive([("metadata.gz", gzip.compress(self.metadata())), ("data.tar.gz", data)])

    def name_tuple(self) -> list[Any]:
        return [self.name, RubyValue(b"U", "Gem::Version", [self.version]), self.platform]

    def quick_gemspec(self) -> bytes:
        """The fields are those of Gem::Specification#_dump. Dependencies are left to the index."""
        name, version, platform = self.name_tuple()
        zero = RubyValue(b"U", "Gem::Version", ["0"])
        anything = RubyValue(b"U", "Gem::Requirement", [[[">=", zero]]])
        fields = ["3.3.15", 4, name, version, "2020-01-01", "A gem from the lab", anything]
        fields += [anything, platform, [], "", None, ["Lab"], None, None, True, platform]
        fields += [list(self.licenses), {}]
        return zlib.compress(marshal(RubyValue(b"u", "Gem::Specification", marshal(fields))))


class GemSource:
    """`root` is HOST/PATH. Not every source has a compact index, or dates in it."""

    def __init__(self, registries: Registries, root: str = SOURCE, is_compact: bool = True) -> None:
        self.registries, self.root, self.is_compact = registries, root, is_compact
        self.gems: list[Gem] = []
        self.lines: dict[str, list[str]] = defaultdict(list)
        self.versions = "created_at: 2020-01-01T00:00:00Z\n---\n"

    def publish(
        self,
        name: str,
        version: str,
        *dependencies: str,
        when: float = OLD,
        is_dated: bool = True,
        content: bytes = b"",
        **more: Any,
    ) -> str:
        """Publishes one gem, and returns its file's path below the root."""
        gem = Gem(name, version, dependencies, **more)
        content, path = content or gem.build(), f"gems/{gem.full_name}.gem"
        files = {path: content}
        files[f"quick/Marshal.4.8/{gem.full_name}.gemspec.rz"] = gem.quick_gemspec()
        self.registries.dates |= {f"{self.root}/{each}": when for each in files}
        self.gems.append(gem)
        files |= self._full_indexes()
        if self.is_compact:
            needs = ",".join(f"{each}:>= 0" for each in dependencies)
            date = f",created_at:{iso(when)}" if is_dated else ""
            files |= self._add_line(gem, f"{needs}|checksum:{sha256(content)},ruby:>= 2.0{date}")
        self.registries.files |= {f"{self.root}/{each}": files[each] for each in files}
        return path

    def _add_line(self, gem: Gem, details: str) -> dict[str, bytes]:
        self.lines[gem.name].append(f"{gem.release} {details}")
        info = "\n".join(["---", *self.lines[gem.name], ""]).encode()
        self.versions += f"{gem.name} {gem.release} {hashlib.md5(info).hexdigest()}\n"
        names = "\n".join(["---", *sorted(self.lines), ""]).encode()
        return {f"info/{gem.name}": info, "versions": self.versions.encode(), "names": names}

    def _full_indexes(self) -> dict[str, bytes]:
        every = [gem.name_tuple() for gem in self.gems]
        latest = list({(gem.name, gem.platform): gem.name_tuple() for gem in self.gems}.values())
        return {
            "specs.4.8.gz": gzip.compress(marshal(every)),
            "latest_specs.4.8.gz": gzip.compress(marshal(latest)),
            "prerelease_specs.4.8.gz": gzip.compress(marshal([])),
        }
