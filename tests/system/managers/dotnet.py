"""`./dev clients`: the .NET SDK through the cache. It has no setting, unless a test says so."""

import json
import os
import time

import pytest

from lab import builds
from lab.clients import MANAGERS
from lab.nuget import (
    CONFIG,
    MIT,
    SERVICE_INDEX,
    Feed,
    content_hash,
    nuspec,
    package_path,
    with_signature,
)
from lab.registries import advisories, advisory
from lab.world import OUTSIDE

ROOT = MANAGERS / "conda" / "lib" / "dotnet"
APP, LIB = "pkg:nuget/lab.app@", "pkg:nuget/lab.lib@"
LOCKFILE = "packages.lock.json"

pytestmark = pytest.mark.skipif(not ROOT.exists(), reason="micromamba is needed to download it")


def sources(url):
    source = f'<add key="lab" value="{url}" allowInsecureConnections="true" />'
    text = f"<configuration><packageSources><clear />{source}</packageSources></configuration>"
    return {"nuget.config": text}


class Dotnet:
    def __init__(self, directory):
        self.directory, self.runs = directory, 0
        (sdk,) = (ROOT / "sdk").iterdir()
        self.sdk, self.framework = sdk, f"net{sdk.name.rpartition('.')[0]}"

    def run(self, namespace, variables, command, needs=("Lab.App",), files=None, framework=""):
        """Runs a command in a new project and home directory, so that nothing is cached."""
        self.runs += 1
        home = self.directory / str(self.runs)
        (project := home / "me").mkdir(parents=True)
        references = "".join(
            f'<PackageReference Include="{name}" Version="{version or "1.0.0"}" />'
            for name, _, version in (each.partition("@") for each in needs)
        )
        (project / "me.csproj").write_text(
            '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>'
            f"<TargetFrameworks>{framework or self.framework}</TargetFrameworks>"
            f"</PropertyGroup><ItemGroup>{references}</ItemGroup></Project>"
        )
        for name, text in (files or {}).items():
            (project / name).write_text(text)
        self.project = project
        # These only keep the SDK from needing ICU, sending telemetry and leaving servers behind.
        variables = variables | {
            "PATH": f"{ROOT}:{os.environ['PATH']}",
            "HOME": str(home),
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
            "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
            "MSBUILDDISABLENODEREUSE": "1",
        }
        done = namespace.run(
            "sh", "-c", f"dotnet {command} 2>&1", env=variables, cwd=project, timeout=300
        )
        done.stdout = " ".join(done.stdout.split())
        return done

    def through(self, gateway, command="restore", rules=None, flags=(), **options):
        """Runs a command in a new sandbox. Returns the finished process and the purls delivered."""
        self.box = gateway.attach_with_packages("nuget", *flags, **(rules or {}))
        done = self.run(self.box, self.box.info["env"], command, **options)
        delivered = json.loads(gateway.cli_ok("packages", self.box.name, "--json"))["packages"]
        return done, {each["purl"] for each in delivered}

    def lock_directly(self, world, command="restore --use-lock-file", files=None, **options):
        """Returns the lockfile that the client writes with no gateway in its way."""
        trust = {"SSL_CERT_FILE": str(world.authority.certificate)}
        files = sources(f"https://{SERVICE_INDEX}") | (files or {})
        done = self.run(OUTSIDE, trust, command, files=files, **options)
        assert done.returncode == 0, done.stdout
        return self.project / LOCKFILE


@pytest.fixture
def feed(registries):
    feed = Feed(registries)
    feed.publish("Lab.Lib", "1.0.0")
    feed.publish("Lab.App", "1.0.0", "Lab.Lib")
    return feed


@pytest.fixture
def cache(make_cache, feed):
    return make_cache(registries=CONFIG, cache={"index_lifetime": "0s"})


@pytest.fixture
def dotnet(tmp_path):
    return Dotnet(tmp_path)


def assert_refused(done, purl, reason):
    assert done.returncode != 0 and f"Postern refused {purl} ({reason})" in done.stdout, done.stdout


@pytest.mark.parametrize(
    "source",
    [None, f"https://{SERVICE_INDEX}", "http://postern.internal/packages/nuget/index.json"],
    ids=["default", "named", "mirror"],
)
def test_restore_works_with_no_warning(cache, dotnet, source):
    done, delivered = dotnet.through(cache, files=source and sources(source))
    assert done.returncode == 0 and "warn" not in done.stdout, done.stdout
    assert delivered == {APP + "1.0.0", LIB + "1.0.0"}
    sbom = json.loads(cache.cli_ok("packages", dotnet.box.name, "--sbom"))
    assert {component["purl"] for component in sbom["components"]} == delivered


def test_a_tool_is_installed_under_the_rules(cache, dotnet, feed):
    command = '<Command Name="lab" EntryPoint="lab.dll" Runner="dotnet" />'
    settings = f'<DotNetCliTool Version="1"><Commands>{command}</Commands></DotNetCliTool>'
    kind = '<packageTypes><packageType name="DotnetTool" /></packageTypes>'
    directory = f"tools/{dotnet.framework}/any"
    members = {
        "Lab.Tool.nuspec": nuspec("Lab.Tool", "1.0.0", (), MIT + kind),
        f"{directory}/DotnetToolSettings.xml": settings.encode(),
        f"{directory}/lab.dll": (dotnet.sdk / "MSBuild.dll").read_bytes(),
    }
    feed.publish("Lab.Tool", "1.0.0", content=builds.zipped(members))
    install = "tool install --tool-path tools Lab.Tool"
    done, delivered = dotnet.through(cache, install)
    assert done.returncode == 0 and delivered == {"pkg:nuget/lab.tool@1.0.0"}, done.stdout
    done, delivered = dotnet.through(cache, install, {"deny": ["nuget:Lab.Tool"]})
    assert done.returncode != 0 and delivered == set(), done.stdout


def test_restore_warns_of_a_vulnerability_that_the_feed_reports(cache, dotnet, feed):
    feed.report_vulnerabilities({"Lab.Lib": "(, 2.0.0)"})
    done, _ = dotnet.through(cache)
    assert "NU1903: Package 'Lab.Lib' 1.0.0 has a known high" in done.stdout, done.stdout


def test_restore_warns_when_the_audit_has_no_data(cache, dotnet, feed, registries):
    del registries.files[feed.vulnerability_page]
    done, _ = dotnet.through(cache)
    assert done.returncode == 0 and "NU1900" in done.stdout, done.stdout


def test_add_package_takes_the_latest_version_that_the_rules_allow(cache, dotnet, feed):
    feed.publish("Lab.App", "1.1.0.1", "Lab.Lib")
    feed.publish("Lab.App", "1.2.0", "Lab.Lib")
    feed.publish("Lab.App", "1.3.0", "Lab.Lib", when=time.time())
    feed.publish("Lab.App", "2.0.0-Preview.1", "Lab.Lib")
    rules = {"deny": "nuget:lab.app@1.2", "min_age": "3d"}
    done, delivered = dotnet.through(cache, "add package Lab.App", rules, needs=())
    assert done.returncode == 0, done.stdout
    assert delivered == {APP + "1.1.0.1", LIB + "1.0.0"}
    assert 'Version="1.1.0.1"' in (dotnet.project / "me.csproj").read_text()


def test_search_shows_the_latest_version_that_the_rules_allow(cache, dotnet, feed):
    feed.publish("Lab.App", "1.1.0")
    feed.answer_search("q=lab&skip=0&take=20&prerelease=false&semVerLevel=2.0.0")
    done, _ = dotnet.through(cache, "package search lab", {"deny": "nuget:Lab.App>1.0"})
    assert "| Lab.App | 1.0.0 |" in done.stdout, done.stdout


def test_a_denied_package_comes_from_neither_the_feed_nor_a_mirror(cache, dotnet, feed, registries):
    mirror = Feed(registries, "osv.test/mirror/index.json")
    mirror.resources["PackageBaseAddress/3.0.0"] = mirror.packages = "osv.test/mirror/flat"
    mirror.write_service_index()
    location = mirror.publish("Lab.Lib", "1.0.0")
    rules, flags = {"deny": "nuget:Lab.Lib"}, ("--allow", "osv.test", "--inspect", "all")

    def denials():
        records = cache.records("--type", "package", "--sandbox", dotnet.box.name)
        return [r["purl"] for r in records if r.get("reason") == "package_denied"]

    done, delivered = dotnet.through(cache, rules=rules, flags=flags)
    assert_refused(done, "pkg:nuget/lab.lib", "package_denied")
    assert LIB + "1.0.0" not in delivered and set(denials()) == {"pkg:nuget/lab.lib"}

    files = sources(f"https://{mirror.service_index}")
    done, delivered = dotnet.through(cache, "restore", rules, flags, needs=["Lab.Lib"], files=files)
    assert_refused(done, LIB + "1.0.0", "package_denied")
    before = denials()
    assert not delivered and set(before) == {LIB + "1.0.0"}

    plain = dotnet.box.shell(f"curl -sS https://{location}")
    assert "package_denied" in plain.stdout and denials() == [*before, LIB + "1.0.0"]
    assert not any(package_path("Lab.Lib", "1.0.0") in each for each in registries.requested)


@pytest.mark.parametrize(
    ("rules", "package", "reason"),
    [
        ({"min_age": "3d"}, {"when": time.time()}, "too_young"),
        ({"advisories": {"block": "malware"}}, {}, "advisory"),
        ({"max_file_size": "2KiB"}, {"members": [f"{n}.txt" for n in range(50)]}, "file_too_large"),
        ({"licenses": {"deny": ["MIT"]}}, {}, "license_not_allowed"),
        ({"install_scripts": {"allow": []}}, {"members": ["build/Bad.props"]}, "install_script"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_restore_shows_why_a_package_is_refused(
    make_cache, dotnet, feed, tmp_path, rules, package, reason
):
    (tmp_path / "all.zip").write_bytes(advisories(advisory("MAL-1", "NuGet", "Bad", "1.0")))
    cache = make_cache(registries=CONFIG, advisories={"source": str(tmp_path / "all.zip")})
    feed.publish("Bad", "1.0.0", **package)
    done, delivered = dotnet.through(cache, rules=rules, needs=["Bad"])
    assert_refused(done, "pkg:nuget/bad@1.0.0", reason)
    assert not delivered


def test_a_lockfile_with_a_signed_package_is_unchanged_and_restores_across_an_air_gap(
    cache, dotnet, feed, world, make_cache, registries, tmp_path
):
    (signed,) = dotnet.sdk.glob("FSharp/library-packs/FSharp.Core.*.nupkg")
    version = signed.stem.removeprefix("FSharp.Core.")
    feed.publish("FSharp.Core", version, content=signed.read_bytes())
    needs = ["Lab.App", f"FSharp.Core@{version}"]
    path = dotnet.lock_directly(world, needs=needs)
    assert content_hash(signed.read_bytes()) not in path.read_text()
    dotnet.through(cache, "restore --use-lock-file", needs=needs)
    assert (dotnet.project / LOCKFILE).read_text() == path.read_text()

    cache.cli_ok("cache", "prune", "--all")
    cache.cli_ok("cache", "warm", path)
    cache.cli_ok("cache", "export", tmp_path / "cache.tar")
    registries.stop()
    air_gapped = make_cache(registries=CONFIG)
    air_gapped.cli_ok("cache", "import", tmp_path / "cache.tar")
    rules, files = {"lockfiles": [str(path)], "offline": True}, {LOCKFILE: path.read_text()}
    done, delivered = dotnet.through(
        air_gapped, "restore --locked-mode", rules, needs=needs, files=files
    )
    assert done.returncode == 0 and "warn" not in done.stdout, done.stdout
    assert delivered == {APP + "1.0.0", LIB + "1.0.0", f"pkg:nuget/fsharp.core@{version}"}


def test_a_lockfile_refuses_other_packages_and_other_contents(cache, dotnet, feed, world):
    central = "<Project><PropertyGroup><ManagePackageVersionsCentrally>true"
    central += "</ManagePackageVersionsCentrally></PropertyGroup><ItemGroup>"
    central += '<GlobalPackageReference Include="Lab.App" Version="1.0.0" /></ItemGroup></Project>'
    path = dotnet.lock_directly(world, needs=(), files={"Directory.Packages.props": central})
    assert json.loads(path.read_text())["version"] == 2
    rules = {"lockfiles": [str(path)]}
    feed.publish("Other", "1.0.0")
    done, _ = dotnet.through(cache, rules=rules, needs=["Other"])
    assert_refused(done, "pkg:nuget/other", "not_in_lockfile")

    location = feed.publish("Lab.Lib", "1.0.0", members=["content/added.txt"])
    feed.registries.files[location] = with_signature(feed.registries.files[location])
    done, delivered = dotnet.through(cache, rules=rules)
    assert_refused(done, LIB + "1.0.0", "hash_not_pinned")
    assert delivered == {APP + "1.0.0"}


def test_a_lockfile_admits_the_packs_that_the_sdk_downloads(cache, dotnet, feed, world):
    """The SDK has no packs for an older framework, and asks for the latest that it knows."""
    packs = ["Microsoft.NETCore.App.Ref", "Microsoft.AspNetCore.App.Ref"]
    packs += ["Microsoft.NETCore.App.Host.linux-x64", "Microsoft.WindowsDesktop.App.Ref"]
    for name in packs:
        feed.publish(name, "7.0.20")
    path = dotnet.lock_directly(world, framework="net7.0")
    assert "Microsoft" not in path.read_text()
    done, delivered = dotnet.through(
        cache,
        "restore --locked-mode",
        {"lockfiles": [str(path)]},
        framework="net7.0",
        files={LOCKFILE: path.read_text()},
    )
    assert done.returncode == 0, done.stdout
    assert "pkg:nuget/microsoft.netcore.app.ref@7.0.20" in delivered


def test_a_push_does_not_reach_the_feed(cache, dotnet, feed, registries, tmp_path):
    (package := tmp_path / "new.nupkg").write_bytes(registries.files[feed.publish("New", "1.0.0")])
    done, _ = dotnet.through(cache, f"nuget push {package} --source nuget.org --api-key secret")
    assert done.returncode != 0, done.stdout
    assert set(registries.requested) == {SERVICE_INDEX}
