"""Gradle, with its default repositories."""

import json
import subprocess

import pytest
from governed import Guest, governed_registries, need_client

from lab import builds
from lab.clients import MANAGERS
from lab.publisher import MIRROR

CENTRAL, PORTAL = "maven.test/maven2", "files.test/m2"
JAVA_HOME = MANAGERS / "conda" / "lib" / "jvm"
PLUGIN_SOURCE = """public class Hello implements org.gradle.api.Plugin<Object> {
    public void apply(Object project) { System.out.println("hello from the plugin"); }
}"""


@pytest.fixture(scope="module")
def lab(world):
    portal = {"gradle-plugins": {"type": "maven", "url": f"https://{PORTAL}"}}
    with governed_registries(world, **portal) as created:
        yield created


@pytest.fixture
def gradle():
    """Java takes its home directory from the password file, which would share Gradle's cache."""
    program = need_client("gradle", MANAGERS / "conda" / "bin")
    return f"JAVA_HOME={JAVA_HOME} GRADLE_USER_HOME=$HOME/.gradle {program} --no-daemon"


def project(dependency, plugins="", repository="mavenCentral()"):
    script = f"""
        plugins {{ id 'java'; {plugins} }}
        repositories {{ {repository} }}
        dependencies {{ implementation '{dependency}' }}
        dependencyLocking {{ lockAllConfigurations() }}
        tasks.register('fetch', Copy) {{ from configurations.runtimeClasspath; into 'jars' }}
    """
    return {"build.gradle": script, "settings.gradle": ""}


def publish_with_module_metadata(lab, name):
    group, artifact = name.split(":")
    jar = lab.artifact(name, pom="<!-- do_not_remove: published-with-gradle-metadata -->")
    file = dict.fromkeys(("name", "url"), jar.split("/")[-1])
    variant = {
        "name": "runtime",
        "attributes": {"org.gradle.usage": "java-runtime"},
        "files": [file],
    }
    component = {"group": group, "module": artifact, "version": "1.0.0"}
    metadata = {"formatVersion": "1.1", "component": component, "variants": [variant]}
    return lab.maven_file(jar.removesuffix("jar") + "module", json.dumps(metadata).encode())


def publish_plugin(lab, directory):
    """As on the real portal, the plugin's dependency is a redirect to Central."""
    (directory / "Hello.java").write_text(PLUGIN_SOURCE)
    api = next(MANAGERS.glob("conda/**/lib/gradle-core-api-*.jar"))
    compiler = [JAVA_HOME / "bin" / "javac", "--release", "17", "-cp", f"{api.parent}/*"]
    subprocess.run([*compiler, "-proc:none", directory / "Hello.java"], check=True)
    members = {"Hello.class": (directory / "Hello.class").read_bytes()}
    members["META-INF/gradle-plugins/org.lab.hello.properties"] = b"implementation-class=Hello"
    stem, marker = f"{PORTAL}/org/lab/hello/1.0.0/hello-1.0.0", "org.lab.hello.gradle.plugin"
    lab.maven_file(f"{stem}.jar", builds.zipped(members))
    lab.maven_file(f"{stem}.pom", builds.pom("org.lab:hello", "1.0.0", ["org.lab:helper"]))
    pom = builds.pom(
        f"org.lab.hello:{marker}", "1.0.0", ["org.lab:hello"], "<packaging>pom</packaging>"
    )
    lab.maven_file(f"{PORTAL}/org/lab/hello/{marker}/1.0.0/{marker}-1.0.0.pom", pom)
    lab.artifact("org.lab:helper")
    for location in [each for each in lab.files if "/helper/" in each]:
        head = (
            f"HTTP/1.1 303 See Other\r\nLocation: https://{location}\r\nContent-Length: 0\r\n\r\n"
        )
        lab.scripts[location.replace(CENTRAL, PORTAL)] = lambda peer, head=head: peer.sendall(
            head.encode()
        )


def test_gradle_applies_a_plugin_from_the_portal(lab, gradle, tmp_path):
    publish_plugin(lab, tmp_path)
    lab.artifact("org.lab:plain")
    guest = Guest(lab.gateway, "maven", min_age="3d")
    files = project("org.lab:plain:1.+", "id 'org.lab.hello' version '1.0.0'")
    assert "hello from the plugin" in guest.succeeds(f"{gradle} fetch", files)
    jars = {
        r["purl"]: r["registry"] for r in guest.records() if "digest" in r and "?" not in r["purl"]
    }
    assert jars == {
        "pkg:maven/org.lab/hello@1.0.0": "gradle-plugins",
        "pkg:maven/org.lab/helper@1.0.0": "gradle-plugins",
        "pkg:maven/org.lab/plain@1.0.0": "maven",
    }


def test_gradles_lockfile_governs_and_warms_an_offline_build(lab, gradle):
    lab.artifact("org.lab:parent", pom="<packaging>pom</packaging>")
    module = publish_with_module_metadata(lab, "org.lab:lib")
    parent = f"<parent>{builds.maven_coordinates('org.lab:parent', '1.0.0')}</parent>"
    lab.artifact("org.lab:app", "org.lab:lib", pom=parent)
    guest, files = Guest(lab.gateway, "maven"), project("org.lab:app:1.0.0")
    guest.succeeds(f"{gradle} fetch --write-locks", files)
    assert module in lab.requested
    files["gradle.lockfile"] = (guest.project / "gradle.lockfile").read_text()

    lab.gateway.cli_ok("cache", "prune", "--all")
    lab.gateway.cli_ok(
        "cache", "warm", lab.gateway.write("gradle.lockfile", files["gradle.lockfile"])
    )
    lab.requested.clear()
    guest = Guest(lab.gateway, "maven", lockfiles="gradle.lockfile", offline=True)
    guest.succeeds(f"{gradle} fetch && test -e jars/app-1.0.0.jar -a -e jars/lib-1.0.0.jar", files)
    assert lab.requested == []
    assert guest.outcome(lab.artifact("org.lab:extra")) == "not_in_lockfile"


def test_gradle_gets_no_denied_artifact_from_the_registry_or_a_mirror(lab, gradle):
    denied = lab.artifact("org.lab:denied")
    lab.copy_to_mirror()
    guest = Guest(lab.gateway, "maven", deny="maven:org.lab:denied")
    for repository in ("mavenCentral()", f"maven {{ url = 'https://{MIRROR}/maven/maven2' }}"):
        files = project("org.lab:denied:1.0.0", repository=repository)
        guest.assert_refused("pkg:maven/org.lab/denied", "package_denied", f"{gradle} fetch", files)
    assert denied not in lab.requested and lab.on_mirror(denied) not in lab.requested
