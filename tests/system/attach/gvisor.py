"""postern-runtime around gVisor, whose own network stack sends frames through a packet socket.

`./dev guest` runs these, since Debian's runsc cannot start that stack on every kernel.
"""

import pytest

from lab.netns import wait_for
from lab.oci_container import Container
from lab.world import ADDRESSES

RUNSC = ["--runtime=runsc", "--platform=ptrace", "--network=sandbox", "--ignore-cgroups"]
BAD = ADDRESSES["bad.test"]
FETCH = f"wget -qO- ok.test; wget -qO- bad.test; wget -qO- {BAD}; echo done"


@pytest.fixture
def container(gateway):
    created = Container(gateway, f"{FETCH}; httpd -f -h /www", *RUNSC, "--allow=ok.test")
    for capabilities in created.config["process"]["capabilities"].values():
        capabilities += ["CAP_NET_ADMIN", "CAP_SYS_ADMIN", "CAP_NET_BIND_SERVICE"]
    (created.root / "www").mkdir()
    (created.root / "www/index.html").write_text("inbound")
    yield created
    created.delete()


def test_gvisors_own_stack_reaches_only_what_is_allowed(world, gateway, container):
    before = world.contacts()[BAD, 80]
    container.start()
    wait_for(lambda: "done" in container.output(), "the requests", 120)
    output = container.output()
    assert output.count("hello") == 1 and "bad address" in output and "403" in output, output
    assert "gVisor" in container.exec("dmesg").stdout
    assert gateway.records("--sandbox", container.name, "--host", "ok.test", "--verdict", "allow")

    wait_for(lambda: world.is_listening(container.address, 80), "the container's server", 60)
    assert world.run("curl", "-sS", container.address).stdout == "inbound"
    assert world.contacts()[BAD, 80] == before

    gateway.cli_ok("allow", container.name, "bad.test")
    assert "hello" in container.exec("wget -qO- bad.test").stdout
    gateway.cli_ok("quarantine", container.name)
    assert "hello" not in container.exec(FETCH).stdout


def test_gvisors_own_stack_is_governed_across_a_restart_of_the_gateway(world, gateway, container):
    container.start()
    wait_for(lambda: "done" in container.output(), "the requests", 120)
    before = world.contacts()[BAD, 80]
    gateway.stop()
    try:
        assert container.exec(f"timeout 3 wget -qO- {BAD}; echo done").stdout == "done\n"
        assert world.contacts()[BAD, 80] == before
    finally:
        gateway.start()
    assert container.exec(FETCH).stdout.count("hello") == 1
