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
    steered = {"deny": f"{client.ecosystem}:{client.app}>={version}"}
    done, entered = client.through(cache, steered)
    assert done.returncode == 0, done.stdout
    assert client.purl("1.0.0") in entered and not any("1.1.0" in purl for purl in entered)

    done, _ = client.through(cache, {"deny": f"{client.ecosystem}:{client.lib}"})
    cause = "403" if client.name == "micromamba" else "a rule denies this package"
    assert done.returncode != 0 and cause in " ".join(done.stdout.split()), done.stdout

    registries.stop()
    done, again = client.through(cache, steered)
    assert (done.returncode, again) == (0, entered), done.stdout
    assert cache.records("--type", "alert") == []


@pytest.mark.parametrize(
    "client", ["pip", "npm", "cargo", "go", "micromamba", "mvn"], indirect=True
)
def test_the_plain_http_mirror_needs_no_ca(client, cache):
    done, entered = client.through(cache, urls=MIRRORS)
    assert done.returncode == 0 and client.purl("1.0.0") in entered, done.stdout


LOCKING = {
    "uv": "uv sync --locked --python /usr/bin/python3",
    "npm": "npm ci",
    "pnpm": "pnpm install --frozen-lockfile",
    "yarn": "yarn install --frozen-lockfile",
    "cargo": "cargo fetch --locked",
    "go": "go get x.test/App@v1.0.0",
}


@pytest.mark.parametrize("client", LOCKING, indirect=True)
def test_a_lockfile_is_unchanged_by_the_cache_and_installs_across_an_air_gap(
    client, cache, world, make_cache, registries, tmp_path
):
    trusted = str(world.authority.certificate)
    roots = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"), trusted)
    direct = client.run(OUTSIDE, roots | {"GONOSUMDB": "x.test"})
    assert direct.returncode == 0, direct.stdout
    path = client.home / client.lockfile
    client.through(cache)
    assert (client.home / client.lockfile).read_text() == path.read_text()

    client.publish(client.app, "1.1.0", client.lib, when=time.time())
    cache.must("cache", "prune", "--all")
    cache.must("cache", "warm", path)
    cache.must("cache", "export", tmp_path / "cache.tar")
    registries.stop()
    apart = make_cache()
    apart.must("cache", "import", tmp_path / "cache.tar")
    rules, command = {"lockfiles": [str(path)], "offline": True}, LOCKING[client.name]
    done, entered = client.through(apart, rules, command=command, lockfile=path.read_text())
    assert done.returncode == 0 and client.purl("1.0.0") in entered, done.stdout
