"""postern-runtime under a real dockerd, with an image that knows nothing of Postern."""

import json
import re
import subprocess
import urllib.request

import pytest

from lab import wiring
from lab.cluster_host import own_cgroup
from lab.cluster_images import WORKLOAD, workload_archive
from lab.docker import Docker
from lab.gateway import Gateway
from lab.netns import wait_for
from lab.paths import PROGRAMS, ROOT
from lab.registries import CONFIG
from lab.world import ADDRESSES, OUTSIDE

BAD = ADDRESSES["bad.test"]
FETCH = f"for host in ok.test bad.test {BAD}; do timeout 20 wget -qO- $host; done; echo done"
GOVERNED = f"hello from ok.test at {ADDRESSES['ok.test']}\ndone\n"
STAY = "trap exit TERM; sleep 600 & wait"
STORE = "/etc/ssl/certs/ca-certificates.crt"


@pytest.fixture(scope="module")
def gateway(world):
    with Gateway(world, PROGRAMS, registries=CONFIG) as created:
        yield created.start()


@pytest.fixture(scope="module")
def runtimes(gateway):
    value = gateway.write("key", "the-real-value")
    policy = {
        "packages": {"registries": "npm", "deny": ["npm:bad"]},
        "network": {"egress": {"allow": ["api.test"]}},
        "secrets": [{"env": "KEY", "hosts": ["api.test"], "from": {"file": str(value)}}],
    }
    gvisor = ["--runtime=runsc", "--platform=ptrace", "--network=host"]
    flags = {
        "governed": ["--allow", "ok.test"],
        "agent": ["--policy", str(gateway.write("agent.json", json.dumps(policy)))],
        "unknown": ["--policy", "githib"],
        "no-secret": ["--secret", "UNSET_KEY@api.test"],
        "gvisor": ["--allow", "ok.test", *gvisor],
    }
    return {name: {"path": "postern-runtime", "runtimeArgs": each} for name, each in flags.items()}


@pytest.fixture(scope="module")
def engine(world, gateway, runtimes):
    wiring.enable_routing(world)
    variables = gateway.environment | {"PATH": f"{gateway.programs}:/usr/bin"}
    docker = Docker(OUTSIDE, gateway.directory / "docker", variables)
    networks = ["--bip=10.120.0.1/24", "--default-address-pool=base=10.121.0.0/16,size=24"]
    with own_cgroup() as cgroup, docker.running(f"--cgroup-parent={cgroup}", *networks):
        docker.configure(runtimes)
        docker.reload()
        docker.cli_ok("load", "--input", workload_archive())
        docker.cli_ok("network", "create", "first")
        docker.cli_ok("network", "create", "second")
        docker.cli_ok("network", "create", "--internal", "internal")
        yield docker
        docker.cli_ok("network", "prune", "--force")
    wiring.host_ip("link delete docker0")


@pytest.fixture
def docker(engine, gateway):
    def links():
        return OUTSIDE.run("ip", "-o", "link", "show", "type", "veth").stdout.count("master ")

    before = links()
    yield engine
    engine.remove_containers()
    wait_for(lambda: engine.tasks() == [], "containerd to have no task left", 60)
    wait_for(lambda: sandboxes(gateway) == [], "the sandboxes' removal")
    wait_for(lambda: links() <= before, "the removal of the containers' links", 60)
    wait_for(lambda: gateway.interposers == [], "the interposers' removal", 60)


@pytest.fixture
def nothing_reaches_bad(world):
    before = world.contacts()[BAD, 80]
    yield
    assert world.contacts()[BAD, 80] == before


def sandboxes(gateway):
    return gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"]


def run(docker, script, *flags):
    return docker.cli("run", "--rm", *flags, WORKLOAD, "sh", "-c", script)


def start(docker, *flags, script=STAY):
    return docker.cli_ok("run", "--detach", *flags, WORKLOAD, "sh", "-c", script).strip()


def test_under_dockers_own_runtime_a_container_reaches_everything(docker):
    for network in ("bridge", "first"):
        assert run(docker, FETCH, f"--network={network}").stdout.count("hello") == 3


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--network=first"],
        ["--network=internal"],
        ["--network=none"],
        ["--read-only", "--user=1000", "--ulimit=fsize=-1", "--dns=127.0.0.1"],
    ],
    ids=["default", "user-defined", "internal", "none", "restricted"],
)
def test_a_container_is_governed_from_its_first_instruction(docker, nothing_reaches_bad, flags):
    done = run(docker, FETCH, "--runtime=governed", *flags)
    assert done.stdout == GOVERNED, done.stderr
    assert "bad address" in done.stderr and "403" in done.stderr


def test_every_start_and_every_exec_is_governed(docker, gateway, nothing_reaches_bad):
    def wait_for_starts(count):
        wait_for(lambda: docker.cli_ok("logs", container).count("done") == count, "a start", 60)
        assert docker.cli_ok("logs", container) == GOVERNED * count
        assert docker.cli_ok("exec", container, "sh", "-c", FETCH) == GOVERNED

    flags = ["--runtime=governed", "--network=first", "--restart=always"]
    container = start(docker, *flags, script=f"{FETCH}; {STAY}")
    wait_for_starts(1)
    docker.cli_ok("restart", container)
    wait_for_starts(2)
    docker.cli("exec", container, "kill", "1")  # Docker starts it again by itself
    wait_for_starts(3)

    gateway.cli_ok("quarantine", f"oci-{container[:12]}")
    docker.cli_ok("restart", container)
    assert docker.cli_ok("exec", container, "sh", "-c", FETCH) == "done\n"


def test_an_unchanged_image_installs_a_package_and_uses_a_secret(
    docker, gateway, registries, origin
):
    registries.npm("good", "1.0.0")
    registries.npm("bad", "1.0.0")
    install = "npm install --no-audit --registry=https://npm.test"
    done = run(docker, f"{install} good && ls node_modules && {install} bad", "--runtime=agent")
    assert done.stdout.endswith("\ngood\n") and "403" in done.stderr, done.stderr
    assert {record["verdict"] for record in gateway.records("--package", "npm:bad")} == {"deny"}

    call = 'curl -fsS -H "Authorization: Bearer $KEY" https://api.test/echo'
    container = start(docker, "--runtime=agent", "--user=1000")
    for shown in (
        run(docker, call, "--runtime=agent").stdout,
        docker.cli_ok("exec", container, "sh", "-c", call),
    ):
        assert "Bearer postern_secret_" in shown and "the-real-value" not in shown
    assert [seen.headers["Authorization"] for seen in origin.seen] == ["Bearer the-real-value"] * 2


def test_tls_is_inspected_by_default(docker):
    done = run(docker, "curl -sS https://ok.test -H Host:shared.test", "--runtime=governed")
    assert "name_mismatch" in done.stdout, done.stderr


def test_an_image_made_from_a_stopped_container_does_not_trust_the_gateway(docker, gateway):
    docker.cli_ok(
        "run", "--name=base", WORKLOAD, "sh", "-c", f"mkdir -p /etc/ssl/certs; echo own > {STORE}"
    )
    base = docker.cli_ok("commit", "base").strip()
    seen = docker.cli_ok("run", "--name=job", "--runtime=governed", base, "cat", STORE)
    assert seen.startswith("own\n") and gateway.api("GET", "/v1/ca")[1]["certificate"] in seen
    made = docker.cli_ok("commit", "job").strip()
    script = f"cat {STORE}; env | grep -i postern; grep -rl CERTIFICATE /etc /usr/local"
    assert docker.cli("run", made, "sh", "-c", script).stdout == "own\n"


def test_compose_services_are_governed_and_can_be_reached(docker, gateway, nothing_reaches_bad):
    script = f"({FETCH}) > index.html; httpd; {STAY}".replace("$", "$$")
    service = {"image": WORKLOAD, "runtime": "governed", "command": ["sh", "-c", script]}
    project = {
        "name": "shop",
        "services": {"web": service | {"networks": ["front", "back"], "ports": ["127.0.0.1::80"]}},
        "networks": {"front": {}, "back": {}},
    }
    compose = ["compose", "--file", gateway.write("compose.json", json.dumps(project))]
    docker.cli_ok(*compose, "up", "--detach")
    try:
        local = [*compose, "exec", "-T", "web", "wget", "-qO-", "127.0.0.1"]
        wait_for(lambda: docker.cli(*local).returncode == 0, "the service", 60)
        published = docker.cli_ok(*compose, "port", "web", "80").strip()
        with urllib.request.urlopen(f"http://{published}", timeout=30) as response:
            assert response.read().decode() == GOVERNED
        for network in ("shop_front", "shop_back"):
            assert (
                run(docker, "timeout 20 wget -qO- web", f"--network={network}").stdout == GOVERNED
            )
    finally:
        docker.cli_ok(*compose, "down")


def test_a_neighbour_is_reached_only_once_its_address_is_allowed(docker, gateway):
    server = start(docker, "--network=first", script=f"echo neighbour > index.html; httpd; {STAY}")
    wait_for(lambda: docker.cli("exec", server, "curl", "127.0.0.1").returncode == 0, "httpd", 60)
    address = docker.cli_ok("exec", server, "hostname", "-i").strip()
    container = start(docker, "--runtime=governed", "--network=first", f"--add-host=db:{address}")
    fetch = ["exec", container, "curl", "-fsS", "db"]
    assert "403" in docker.cli(*fetch).stderr
    gateway.cli_ok("allow", f"oci-{container[:12]}", f"{address}:80")
    assert docker.cli_ok(*fetch) == "neighbour\n"


def test_a_container_that_joins_a_governed_one_is_governed(docker, nothing_reaches_bad):
    container = start(docker, "--runtime=governed")
    assert run(docker, FETCH, f"--network=container:{container}").stdout == GOVERNED


def test_dockers_resolver_does_not_listen_in_a_governed_container(docker):
    assert run(docker, "netstat -ltun", "--network=first").stdout.count("127.0.0.11:") == 2
    done = run(docker, "netstat -ltun", "--network=first", "--runtime=governed")
    assert done.returncode == 0 and "127.0.0.11:" not in done.stdout


def test_a_network_cannot_be_connected_while_the_container_runs(docker, nothing_reaches_bad):
    def links():
        return docker.cli_ok("exec", container, "ls", "/sys/class/net").split()

    container = start(docker, "--runtime=governed", "--network=first")
    before = links()
    assert docker.cli("network", "connect", "second", container).returncode != 0
    assert links() == before and docker.cli_ok("exec", container, "sh", "-c", FETCH) == GOVERNED

    docker.cli_ok("network", "disconnect", "first", container)
    assert docker.cli("network", "connect", "first", container).returncode != 0
    assert "eth0" not in links() and "eth1" not in links()

    docker.cli_ok("stop", container)
    for network in ("first", "second"):
        docker.cli_ok("network", "connect", network, container)
    docker.cli_ok("start", container)
    assert "eth1" in links() and docker.cli_ok("exec", container, "sh", "-c", FETCH) == GOVERNED


def test_a_container_that_cannot_be_governed_does_not_start(docker):
    other = start(docker)
    for flags, cause in [
        (["--runtime=unknown"], "did you mean 'github'"),
        (["--runtime=no-secret"], "UNSET_KEY"),
        (["--runtime=governed", "--cap-add=NET_ADMIN"], "CAP_NET_ADMIN"),
        (["--runtime=governed", "--cap-add=SYS_ADMIN"], "CAP_SYS_ADMIN"),
        (["--runtime=governed", "--privileged"], "CAP_NET_ADMIN"),
        (["--runtime=governed", "--network=host"], "a network namespace of its own"),
        (["--runtime=governed", f"--network=container:{other}"], "a network namespace of its own"),
    ]:
        done = run(docker, "echo started", *flags)
        assert done.returncode != 0 and done.stdout == ""
        assert re.search(f"Error response from daemon: .*postern: .*{cause}", done.stderr)


def test_with_the_gateway_down_nothing_starts_or_leaves(docker, gateway, nothing_reaches_bad):
    running, other = (start(docker, "--runtime=governed", "--network=first") for _ in range(2))
    gateway.stop()
    try:
        done = docker.cli("restart", other)
        assert done.returncode != 0 and "no gateway is running" in done.stderr
        assert docker.cli_ok("exec", running, "sh", "-c", f"timeout 2 wget -qO- {BAD}; :") == ""
    finally:
        gateway.start()
    assert docker.cli_ok("exec", running, "sh", "-c", FETCH) == GOVERNED


def test_gvisor_on_the_kernels_network_stack_is_governed(docker, nothing_reaches_bad):
    container = start(docker, "--runtime=gvisor", "--network=first", "--cap-add=NET_ADMIN")
    assert "gVisor" in docker.cli_ok("exec", container, "dmesg")
    fetch = f"curl -fsS https://ok.test bad.test {BAD}; echo done"
    assert docker.cli_ok("exec", container, "sh", "-c", fetch) == GOVERNED


def test_the_guides_commands_work(docker, runtimes):
    guide = (ROOT / "docs/guides/sidecar.md").read_text().partition("\n## Docker\n")[2]
    script = re.search(r"(?s)```sh\n(.*?)```", guide)[1]
    script = script.replace("example.com", "ok.test").replace("curlimages/curl", WORKLOAD)

    def shell(commands):
        command = ["bash", "-ec", f'sudo() {{ "$@"; }}\n{commands}']
        return subprocess.check_output(command, env=docker.environment, text=True, timeout=300)

    before, after = script.split("sudo systemctl reload docker\n")
    try:
        shell(before)
        docker.reload()
        output = shell(after)
    finally:
        docker.configure(runtimes)
        docker.reload()
    assert output.startswith("hello from ok.test") and re.search("http +allow", output), output
