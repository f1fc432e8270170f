"""The seed inputs of the fuzz target for NuGet."""

import json

from lab import builds
from lab.nuget import MIT, content_hash, nuspec, with_signature

PACKAGE = builds.zipped({"a.nuspec": nuspec("a", "1.0.0", (), MIT), "build/%61.props": b""})
ENTRY = {"version": "1.0.0", "dependencyGroups": [{"dependencies": [{"id": "B"}]}]}
PAGE = {"@id": "https://r.test/p", "lower": "1.0.0", "upper": "2.0.0"}
LEAVES = {"items": [{"catalogEntry": ENTRY}]}
PIN = {"type": "Direct", "resolved": "1.0.0", "contentHash": content_hash(PACKAGE)}
DOCUMENTS = [
    {"resources": [{"@id": "https://r.test/f/", "@type": ["PackageBaseAddress/3.0.0"]}]},
    [{"@name": "base", "@id": "https://r.test/base.json"}],
    {"versions": ["1.0.0", "1.0.0.1-RC.1+a"]},
    {"items": [PAGE, PAGE | LEAVES]},
    PAGE | LEAVES,
    {"data": [{"id": "A", "version": "x", "versions": [{"version": "1.0"}, {"version": "2.0"}]}]},
    {"version": 1, "dependencies": {"net8.0": {"A": PIN}, "net8.0/win-x64": {}}},
    {"version": 3, "alias/win-x64": {"framework": "net10.0", "dependencies": {"A": PIN}}},
]
NUGET_SEEDS = [
    PACKAGE,
    with_signature(PACKAGE),
    *(json.dumps(document).encode() for document in DOCUMENTS),
    b"01.2.3.0-RC.1+a",
    b"/a.1/1.0.0/a.1.1.0.0.nupkg",
    b"/api/v2/package/a/1.0",
    b"/Packages(Id='a',Version='1.0')/Download",
    b"<packageSources><!-- --><clear/><add key='a' value=\"https://r.test/index.json\"/>",
]
