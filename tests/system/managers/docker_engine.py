"""Docker's own daemon pulls through the gateway."""

import pytest

from lab.docker import Docker
from lab.image_registry import ImageRegistry


@pytest.fixture
def docker(world, gateway, tmp_path):
    """Starts dockerd in a sandbox that denies one image. Gives the registry, the sandbox and a
    function that runs the client.
    """
    box = gateway.attach_with_packages("oci", deny=["oci:bad"])
    engine = Docker(box, tmp_path, box.info["env"])
    with (
        ImageRegistry(world, tmp_path / "images") as images,
        engine.running("--bridge=none", "--storage-driver=vfs"),
    ):
        yield images, box, engine.cli


def test_docker_pulls_by_tag_and_by_digest_and_shows_a_refusal(gateway, docker):
    images, box, run = docker
    images.publish("library/good", "latest", b"one", b"two")
    pinned = images.publish("acme/app", "1.0")
    images.publish("library/bad", "latest")
    for reference in ("good", f"acme/app@{pinned.index}"):
        done = run("pull", reference)
        assert done.returncode == 0, done.stderr

    done = run("pull", "bad")
    assert done.returncode != 0 and "package_denied" in done.stderr, done.stderr
    assert sorted(run("images", "--format={{.Repository}}").stdout.split()) == ["acme/app", "good"]
    records = gateway.records("--sandbox", box.name, "--package", "oci:bad")
    assert {record["verdict"] for record in records} == {"deny"}
