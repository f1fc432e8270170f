"""Maven repositories: their layouts, their POMs, and Gradle's lockfiles."""

import pytest
from governed import Guest, governed_registries, need_client
from installers import EXTENSION

from lab import builds
from lab.publisher import MIRROR

ROOT = "maven.test/maven2"


@pytest.fixture(scope="module")
def lab(world):
    with governed_registries(world) as created:
        created.maven("org.codehaus.plexus:plexus-utils", "1.1")  # a dependency that Maven adds
        yield created


def licenses(*names):
    listed = "".join(f"<license><name>{name}</name></license>" for name in names)
    return f"<licenses>{listed}</licenses>"


def parent(name):
    return f"<parent>{builds.maven_coordinates(name, '1.0.0')}</parent>"


def project(name):
    extension = EXTENSION.format(builds.maven_coordinates(name, "1.0.0"))
    return {"pom.xml": builds.pom("me:me", "1", [], extension).decode()}


def validate():
    return f"{need_client('mvn')} -B -Dmaven.repo.local=m2 validate"


def test_an_older_sbt_plugin_is_served_under_its_directorys_name(lab):
    stem = f"{ROOT}/org/lab/sbt-tool_2.12_1.0/1.2/sbt-tool-1.2"
    jar, pom = (lab.maven_file(f"{stem}.{kind}", kind.encode()) for kind in ("jar", "pom"))
    guest = Guest(lab.gateway, "maven")
    assert [guest.fetch(each)[1] for each in (jar, pom)] == [b"jar", b"pom"]
    assert guest.delivered() == {"pkg:maven/org.lab/sbt-tool_2.12_1.0@1.2"}
    assert guest.outcome(jar.replace("/sbt-tool-", "/other-")) == "not_in_registry"
    assert Guest(lab.gateway, "maven", deny="maven:*:sbt-tool_*").outcome(jar) == "package_denied"


def test_a_missing_file_costs_one_upstream_request(lab, make_gateway):
    gateway = make_gateway(registries={"maven": {"url": f"https://{ROOT}"}}).start()
    guest, missing = Guest(gateway, "maven"), f"{ROOT}/org/lab/gone/1/gone-1-sources.jar"
    assert {guest.outcome(missing) for _ in range(10)} == {"not_in_registry"}
    assert [each for each in lab.requested if "/gone/" in each] == [missing]


def test_under_a_lockfile_only_descriptions_need_no_pin(lab):
    pinned, other = lab.artifact("org.lab:pinned"), lab.artifact("org.lab:unpinned")
    stem = other.removesuffix("jar")
    lab.maven_file(f"{stem}module", b"{}")
    lab.gateway.write("gradle.lockfile", "org.lab:pinned:1.0.0=runtimeClasspath\n")
    guest = Guest(lab.gateway, "maven", lockfiles="gradle.lockfile")
    served = (pinned, f"{stem}pom", f"{stem}pom.sha1", f"{stem}module")
    assert {guest.outcome(each) for each in served} == {"served"}
    assert guest.outcome(other) == "not_in_lockfile"


def test_a_license_comes_from_the_pom_or_its_parents(lab):
    as_parent = "<packaging>pom</packaging>"
    lab.artifact("org.lab:free-root", pom=as_parent + licenses("The Apache License, Version 2.0"))
    lab.artifact("org.lab:free-parent", pom=as_parent + parent("org.lab:free-root"))
    lab.artifact("org.lab:gpl-parent", pom=as_parent + licenses("GNU General Public License v3"))
    poms = {
        "inherits": (parent("org.lab:free-parent"), "served"),
        "overrides": (parent("org.lab:gpl-parent") + licenses("Apache-2.0"), "served"),
        "either": (licenses("GPL-3.0-only", "Apache 2"), "served"),
        "copyleft": (parent("org.lab:gpl-parent"), "license_not_allowed"),
        "orphan": (parent("org.lab:missing"), "license_unknown"),
        "circle": (parent("org.lab:circle"), "license_unknown"),
    }
    jars = {name: lab.artifact(f"org.lab:{name}", pom=pom) for name, (pom, _) in poms.items()}
    guest = Guest(lab.gateway, "maven", licenses={"allow": ["Apache-2.0"], "unknown": "deny"})
    assert {name: guest.outcome(jar) for name, jar in jars.items()} == {
        name: outcome for name, (_, outcome) in poms.items()
    }
    assert Guest(lab.gateway, "maven").outcome(jars["copyleft"]) == "served"

    guest = Guest(lab.gateway, "maven", licenses={"deny": ["GPL-3.0-only"], "unknown": "allow"})
    lab.artifact("org.lab:app", "org.lab:inherits", "org.lab:copyleft")
    purl = "pkg:maven/org.lab/copyleft"
    guest.assert_refused(purl, "license_not_allowed", validate(), project("org.lab:app"))
    assert "pkg:maven/org.lab/inherits@1.0.0" in guest.delivered()


def test_a_denied_artifact_comes_from_neither_the_registry_nor_a_mirror(lab):
    denied, other = lab.artifact("org.lab:denied"), lab.artifact("org.lab:other")
    lab.copy_to_mirror()
    guest, files = (
        Guest(lab.gateway, "maven", deny="maven:org.lab:denied"),
        project("org.lab:denied"),
    )
    mirror = f"<id>m</id><mirrorOf>*</mirrorOf><url>https://{MIRROR}/maven/maven2</url>"
    files["mirror.xml"] = f"<settings><mirrors><mirror>{mirror}</mirror></mirrors></settings>"
    refusal = ("pkg:maven/org.lab/denied", "package_denied")
    guest.assert_refused(*refusal, validate(), files)
    guest.assert_refused(*refusal, f"{validate()} -s mirror.xml", files)
    guest.assert_refused(*refusal, f"curl -fO https://{lab.on_mirror(denied)}")
    assert guest.fetch(lab.on_mirror(other))[1] == lab.files[other]
    assert denied not in lab.requested and lab.on_mirror(denied) not in lab.requested
