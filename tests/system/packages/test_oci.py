"""Container images, pulled by skopeo and Podman from Debian's docker-registry."""

import json
import os
import time

import pytest

from lab.gateway import Gateway
from lab.image_registry import ACCEPT, INDEX, PASSWORD, USERNAME, ImageRegistry
from lab.paths import PROGRAMS
from lab.podman import isolate_host_paths

HUB = "registry-1.docker.io/v2"


@pytest.fixture(scope="module")
def images(world, tmp_path_factory):
    with ImageRegistry(world, tmp_path_factory.mktemp("images")) as created:
        yield created


@pytest.fixture(scope="module")
def gateway(world, images):
    """Docker Hub needs no entry in the config."""
    auth = {"username": USERNAME, "password": PASSWORD}
    corp = {"type": "oci", "url": "https://oci.test/v2/", "auth": auth, "claims": ["private/*"]}
    with Gateway(world, PROGRAMS, registries={"corp": corp}) as created:
        yield created.start()


@pytest.fixture
def pull(tmp_path):
    """Runs a client with an empty store."""
    isolate_host_paths()

    def run(box, reference, client="skopeo"):
        store = tmp_path / str(len(list(tmp_path.iterdir())))
        store.mkdir()
        podman = f"podman --root {store}/root --runroot /run/{store.parent.name}{store.name}"
        commands = {
            "skopeo": f"skopeo copy docker://{reference} dir:{store}",
            "podman": f"{podman} --storage-driver vfs --events-backend none pull {reference}",
        }
        return box.shell(f"{commands[client]} 2>&1")

    return run


def attach_to_open_web(gateway, **rules):
    policy = {"network": {"egress": {"allow": ["*.test"]}, "inspect": "all"}, "packages": rules}
    return gateway.attach("--policy", gateway.write("open.json", json.dumps(policy)))


def refusals(gateway, box):
    records = gateway.records("--sandbox", box.name, "--type", "package")
    return [(r["purl"], r["reason"]) for r in records if r["verdict"] == "deny"]


def purl(name, digest, tag=""):
    qualifiers = f"repository_url=docker.io%2F{name.replace('/', '%2F')}" + f"&tag={tag}" * bool(
        tag
    )
    return f"pkg:oci/{name.split('/')[-1]}{'@' * bool(digest)}{digest}?{qualifiers}"


@pytest.mark.parametrize("client", ["skopeo", "podman"])
def test_a_client_pulls_from_docker_hub_with_no_setting(gateway, images, pull, client):
    image = images.publish(f"library/{client}", "1.0", b"base", client.encode())
    box = gateway.attach_with_packages("oci")
    done = pull(box, f"docker.io/{client}:1.0", client)
    assert done.returncode == 0, done.stdout
    assert images.token_scopes.count(f"repository:library/{client}:pull") == 1
    assert (box.query_dns("blobs.test").answer, box.query_dns("tokens.test").answer) == ([], [])

    expected = purl(f"library/{client}", image.manifest, "1.0")
    (component,) = json.loads(gateway.cli_ok("packages", box.name, "--sbom"))["components"]
    assert (component["purl"], component["name"]) == (expected, f"library/{client}")
    records = gateway.records("--sandbox", box.name, "--package", f"oci:{client}")
    assert {r["digest"] for r in records if r.get("event") == "layer"} > set(image.layers)

    fetched = len(images.blobs.requests())
    assert pull(gateway.attach_with_packages("oci"), f"docker.io/{client}:1.0").returncode == 0
    assert len(images.blobs.requests()) == fetched


def test_no_client_and_no_mirror_gets_a_denied_image(gateway, images, pull, world):
    image = images.publish("library/bad", "1.0")
    box = gateway.attach_with_packages("oci", deny=["oci:bad"])
    for client in ("skopeo", "podman"):
        done = pull(box, "docker.io/bad:1.0", client)
        assert done.returncode != 0 and "package_denied" in done.stdout, done.stdout
    assert box.outcome(f"{HUB}/library/bad/blobs/{image.layers[0]}") == "package_denied"
    assert refusals(gateway, box) == [
        *[(purl("library/bad", "", "1.0"), "package_denied")] * 2,
        (purl("library/bad", ""), "package_denied"),
    ]

    box = attach_to_open_web(gateway, deny=["oci:bad"])
    for path in ("manifests/1.0", f"manifests/{image.index}", f"blobs/{image.layers[0]}"):
        assert (
            box.outcome(f"ok.test/v2/cache/library/bad/{path}", Accept=ACCEPT) == "package_denied"
        )
    assert len(refusals(gateway, box)) == 3
    assert box.outcome("ok.test/v2/orders/manifests/12") == "served"
    assert len(gateway.records("--sandbox", box.name, "--type", "package")) == 3


def test_an_ordinary_host_works_with_its_own_tokens_under_rules(make_gateway, images, pull):
    gateway = make_gateway().start()
    image = images.publish("acme/elsewhere", "1.0")
    box = attach_to_open_web(gateway, deny=["oci:bad"])
    done = pull(box, "oci.test/acme/elsewhere:1.0")
    assert done.returncode == 0, done.stdout
    (package,) = [
        each
        for each in json.loads(gateway.cli_ok("packages", box.name, "--json"))["packages"]
        if each["digest"] == image.manifest
    ]
    assert package["registry"] == "oci.test"


def test_an_ordinary_host_is_held_to_the_digest_that_it_states(make_gateway, images, pull):
    gateway, image = make_gateway().start(), images.publish("acme/stated", "1.0")
    box = attach_to_open_web(gateway, deny=[f"oci:acme/stated@{image.index}"])
    assert "package_denied" in pull(box, "oci.test/acme/stated:1.0").stdout
    box = attach_to_open_web(gateway, deny=["oci:acme/stated:1.0"])
    refusal = pull(box, f"oci.test/acme/stated@{image.index}").stdout
    assert "tag_unknown" in refusal and "add this host to the config's registries" in refusal
    box = attach_to_open_web(gateway, only=["oci:acme/stated:1.0"])
    assert (
        "add this host to the config's registries" in pull(box, "oci.test/acme/stated:1.0").stdout
    )


def test_a_floating_tag_does_not_put_an_image_below_a_range(gateway, images):
    for tag in ("3", "3.22"):
        images.publish("library/floating", tag, b"new")
    images.publish("library/floating", "3.18", b"old")
    box = gateway.attach_with_packages("oci", deny=["oci:floating<3.20"])
    outcomes = [box.outcome(f"{HUB}/library/floating/manifests/{t}") for t in ("3", "3.22", "3.18")]
    assert outcomes == ["served", "served", "package_denied"]


def test_an_exported_cache_keeps_an_images_tags(make_gateway, images, pull, tmp_path):
    first, second = make_gateway().start(), make_gateway()
    image = images.publish("acme/moved", "1.0")
    assert pull(first.attach_with_packages("oci"), "docker.io/acme/moved:1.0").returncode == 0
    first.cli_ok("cache", "export", tmp_path / "cache.tar")
    first.stop()
    second.start().cli_ok("cache", "import", tmp_path / "cache.tar")
    box = second.attach_with_packages("oci", deny=["oci:acme/moved:1.0"])
    assert box.outcome(f"{HUB}/acme/moved/manifests/{image.manifest}") == "package_denied"
    box = second.attach_with_packages("oci", offline=True)
    assert pull(box, f"docker.io/acme/moved@{image.index}").returncode == 0


def test_a_rule_on_a_tag_also_holds_for_that_images_digests_and_layers(gateway, images, pull):
    old = images.publish("acme/app", "1.0", b"shared", b"old")
    new = images.publish("acme/app", "2.0", b"shared", b"new")
    for rules in ({"deny": ["oci:acme/app<2"]}, {"only": ["oci:acme/app:2.0"]}):
        box = gateway.attach_with_packages("oci", **rules)
        reason = "package_denied" if "deny" in rules else "package_not_listed"
        for reference in ("1.0", old.index, old.manifest):
            assert box.outcome(f"{HUB}/acme/app/manifests/{reference}") == reason
        assert box.outcome(f"{HUB}/acme/app/blobs/{old.layers[1]}") == reason
        assert pull(box, "docker.io/acme/app:2.0").returncode == 0
        assert box.outcome(f"{HUB}/acme/app/blobs/{new.layers[0]}") == "served"


def test_a_denied_tag_cannot_be_pulled_by_its_digest_before_anyone_has_asked_for_it(
    gateway, images, pull
):
    old = images.publish("acme/unseen", "1.0", b"old")
    new = images.publish("acme/unseen", "2.0", b"new")
    box = gateway.attach_with_packages("oci", deny=["oci:acme/unseen:1.0"])
    for digest in (old.index, old.manifest, new.index):
        assert box.outcome(f"{HUB}/acme/unseen/manifests/{digest}") == "tag_unknown"
    assert pull(box, "docker.io/acme/unseen:2.0").returncode == 0
    assert pull(box, f"docker.io/acme/unseen@{new.index}").returncode == 0
    by_digest = gateway.attach_with_packages("oci", deny=[f"oci:acme/unseen@{new.index}"])
    assert by_digest.outcome(f"{HUB}/acme/unseen/manifests/{old.index}") == "served"


def test_a_layer_of_no_known_image_is_served_only_without_rules(gateway, images):
    layer = f"{HUB}/acme/lone/blobs/{images.publish('acme/lone', '1.0').layers[0]}"
    assert gateway.attach_with_packages("oci").outcome(layer) == "served"
    box = gateway.attach_with_packages("oci", deny=["oci:acme/lone:1.0"])
    assert box.outcome(layer) == "not_in_registry"


def test_a_lockfile_pins_a_digest_and_warms_the_cache_for_offline_use(gateway, images, pull):
    pinned = images.publish("library/pinned", "stable", b"first")
    lockfile = gateway.write("images.lock", f"# base\r\ndocker.io/pinned:stable@{pinned.index}\r\n")
    gateway.cli_ok("cache", "warm", lockfile)
    offline = gateway.attach_with_packages("oci", lockfiles=[str(lockfile)], offline=True)
    done = pull(offline, f"docker.io/pinned@{pinned.index}")
    assert done.returncode == 0, done.stdout
    assert offline.outcome(f"{HUB}/library/pinned/manifests/stable") == "offline"

    images.publish("library/pinned", "moved", b"second")
    box = gateway.attach_with_packages("oci", lockfiles=[str(lockfile)])
    assert pull(box, "docker.io/pinned:stable").returncode == 0
    assert "not_in_lockfile" in pull(box, "docker.io/pinned:moved").stdout


def test_min_age_goes_by_the_blob_store_and_not_by_the_images_own_date(gateway, images, pull):
    images.publish("acme/aged", "old")
    young = images.publish("acme/aged", "young", when=time.time() - 3600)
    box = gateway.attach_with_packages("oci", min_age="3d")
    assert pull(box, "docker.io/acme/aged:old").returncode == 0
    assert "too_young" in pull(box, "docker.io/acme/aged:young").stdout
    assert box.outcome(f"{HUB}/acme/aged/blobs/{young.layers[0]}") == "too_young"
    box = gateway.attach_with_packages("oci", min_age={"default": "3d", "except": ["oci:acme/*"]})
    assert pull(box, "docker.io/acme/aged:young").returncode == 0


def test_max_file_size_holds_for_each_layer(gateway, images, pull):
    images.publish("acme/large", "1.0", os.urandom(200_000))
    box = gateway.attach_with_packages("oci", max_file_size="100KiB")
    assert "file_too_large" in pull(box, "docker.io/acme/large:1.0").stdout


def test_content_that_does_not_match_its_digest_is_refused(make_gateway, images):
    image, other = (images.publish("acme/forged", tag, tag.encode()) for tag in ("1", "2"))
    box = make_gateway().start().attach_with_packages("oci")
    for kind, digest, forgery in (
        ("manifests", image.manifest, other.manifest),
        ("blobs", image.layers[0], other.layers[0]),
    ):
        real = images.blob_path(digest).read_bytes()
        images.blob_path(digest).write_bytes(images.blob_path(forgery).read_bytes())
        assert box.outcome(f"{HUB}/acme/forged/{kind}/{digest}") == "hash_mismatch"
        images.blob_path(digest).write_bytes(real)
        assert box.fetch(f"{HUB}/acme/forged/{kind}/{digest}")[1] == real


def test_the_gateway_signs_in_to_a_private_registry_for_the_guest(gateway, images, pull):
    images.publish("private/app", "1.0")
    done = pull(gateway.attach_with_packages("corp"), "oci.test/private/app:1.0")
    assert done.returncode == 0, done.stdout
    box = gateway.attach_with_packages("oci")
    assert box.outcome(f"{HUB}/private/app/manifests/1.0") == "package_claimed"


def test_the_rest_of_the_protocol(gateway, images):
    image = images.publish("acme/tags", "a")
    images.publish("acme/tags", "b")
    box = gateway.attach_with_packages("oci")
    listing = json.loads(box.shell("skopeo list-tags docker://docker.io/acme/tags").stdout)
    assert sorted(listing["Tags"]) == ["a", "b"]
    head, _ = box.fetch(f"{HUB}/acme/tags/manifests/a", "HEAD")
    assert (head.headers["Docker-Content-Digest"], head.headers["Content-Type"]) == (
        image.index,
        INDEX,
    )
    assert box.fetch(f"{HUB}/acme/tags/manifests/missing")[0].status == 404
    assert box.fetch(f"{HUB}/acme/tags/blobs/uploads/", "POST")[0].status == 403


def test_a_rule_that_names_a_host_is_refused_with_the_fix(gateway):
    policy = gateway.write("host.yaml", 'packages: {deny: ["oci:ghcr.example/acme/app"]}')
    assert "write 'acme/app', with no host" in gateway.cli("policy", "check", policy).stderr
