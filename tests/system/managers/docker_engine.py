"""Docker's own daemon pulls through the gateway."""

import subprocess

import pytest

from lab.clients import MANAGERS
from lab.image_registry import ImageRegistry
from lab.netns import wait_for
from lab.podman import isolate_host_paths

PROGRAMS = MANAGERS / "docker" / "usr"
# dockerd writes machine-wide kernel settings, and containerd writes to /opt.
PROTECT_HOST = """
    for path in /proc/sys/vm /proc/sys/kernel /proc/sys/fs /sys/module; do
        mount --bind -o ro $path $path || exit
    done
    mount -t tmpfs lab /opt && exec "$@"
"""


@pytest.fixture
def docker(world, gateway, tmp_path):
    """Starts dockerd in a sandbox that denies one image. Gives the registry, the sandbox and a
    function that runs the client.
    """
    isolate_host_paths()
    box = gateway.attach_with_packages("oci", deny=["oci:bad"])
    host = "--host=unix:///run/docker-lab.sock"
    variables = box.info["env"] | {"PATH": f"{PROGRAMS}/bin:{PROGRAMS}/sbin:/usr/bin:/usr/sbin"}
    flags = [host, f"--data-root={tmp_path}/data", "--exec-root=/run/docker-lab", "--bridge=none"]
    flags += ["--iptables=false", "--ip-forward=false", "--ip-masq=false", "--oom-score-adjust=0"]
    flags += ["--storage-driver=vfs", "--log-level=error"]

    def run(*arguments):
        return box.run(PROGRAMS / "bin/docker", host, *arguments, env=variables)

    with ImageRegistry(world, tmp_path / "images") as images:
        command = ["unshare", "--mount", "sh", "-c", PROTECT_HOST, "sh", "dockerd", *flags]
        daemon = box.start(*command, env=variables, stdin=subprocess.DEVNULL)
        try:
            wait_for(lambda: run("version").returncode == 0, "dockerd", 60)
            yield images, box, run
        finally:
            daemon.terminate()
            daemon.wait(30)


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
