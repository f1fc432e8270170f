"""Each real package manager through the cache, with only its usual registry configured."""

import time

import pytest
from installers import CLIENTS, MIRRORS, Client

from lab import clients
from lab.world import OUTSIDE


@pytest.fixture
def client(request, registries, tmp_path):
    if not clients.find(request.param):
        pytest.skip(f"{request.param} is not installed")
    return Client(request.param, registries, tmp_path)


@pytest.fixture
def cache(make_cache):
    return make_cache(cache={"index_lifetime": "0s"})


@pytest.mark.parametrize("client", CLIENTS, indirect=True)
def test_a_package_manager_installs_obeys_deny_rules_and_works_offline(client, cache, registries):
    version = "v1.1.0" if client.ecosystem == "go" else "1.1.0"
    client.publish(client.app, "1.1.0", client.lib)
    deny_newest = {"deny": f"{client.ecosystem}:{client.app}>={version}"}
    done, delivered = client.run_through_gateway(cache, deny_newest)
    assert done.returncode == 0, done.stdout
    assert client.purl("1.0.0") in delivered and not any("1.1.0" in purl for purl in delivered)

    done, _ = client.run_through_gateway(cache, {"deny": f"{client.ecosystem}:{client.lib}"})
    cause = "403" if client.name == "micromamba" else "a rule denies this package"
    # Maven 3.9 shows no cause for a build extension, which is what the test's project installs.
    hides_cause = client.name == "mvn" and "Failed to read artifact descriptor" in done.stdout
    assert done.returncode != 0 and cache.records("--reason", "package_denied")
    assert hides_cause or cause in " ".join(done.stdout.split()), done.stdout

    registries.stop()
    done, again = client.run_through_gateway(cache, deny_newest)
    assert (done.returncode, again) == (0, delivered), done.stdout
    assert cache.records("--type", "alert") == []


@pytest.mark.parametrize(
    "client", ["pip", "npm", "cargo", "go", "micromamba", "mvn"], indirect=True
)
def test_the_plain_http_mirror_needs_no_ca(client, cache):
    done, delivered = client.run_through_gateway(cache, urls=MIRRORS)
    assert done.returncode == 0 and client.purl("1.0.0") in delivered, done.stdout


LOCKED_INSTALL = {
    "uv": "uv sync --locked --python /usr/bin/python3",
    "npm": "npm ci",
    "pnpm": "pnpm install --frozen-lockfile",
    "yarn": "yarn install --frozen-lockfile",
    "cargo": "cargo fetch --locked",
    "go": "go get x.test/App@v1.0.0",
}


@pytest.mark.parametrize("client", LOCKED_INSTALL, indirect=True)
def test_a_lockfile_is_unchanged_by_the_cache_and_installs_across_an_air_gap(
    client, cache, world, make_cache, registries, tmp_path
):
    trusted = str(world.authority.certificate)
    roots = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"), trusted)
    direct = client.run(OUTSIDE, roots | {"GONOSUMDB": "x.test"})
    assert direct.returncode == 0, direct.stdout
    path = client.home / client.lockfile
    client.run_through_gateway(cache)
    assert (client.home / client.lockfile).read_text() == path.read_text()

    client.publish(client.app, "1.1.0", client.lib, when=time.time())
    cache.cli_ok("cache", "prune", "--all")
    cache.cli_ok("cache", "warm", path)
    cache.cli_ok("cache", "export", tmp_path / "cache.tar")
    registries.stop()
    air_gapped = make_cache()
    air_gapped.cli_ok("cache", "import", tmp_path / "cache.tar")
    rules, command = {"lockfiles": [str(path)], "offline": True}, LOCKED_INSTALL[client.name]
    done, delivered = client.run_through_gateway(
        air_gapped, rules, command=command, lockfile=path.read_text()
    )
    assert done.returncode == 0 and client.purl("1.0.0") in delivered, done.stdout
