"""A gateway with no image and no npm of its own. The test builds an image, which takes minutes."""

from lab import host_clients


def test_npms_address_comes_from_the_image_that_the_first_run_builds(make_gateway, mirror):
    script = "npm config get registry; curl -sS http://postern.internal/"
    with host_clients.hidden():
        gateway = make_gateway(**mirror.config).start()
        output = gateway.cli_ok("run", "--packages", "npm", "sh", "-c", script, timeout=900)
        url = output.split()[0].rstrip("/")
        (line,) = [line for line in gateway.cli("doctor").stdout.splitlines() if url in line]
    assert "the image 'default'" in line and "/packages/npm" in output
