"""Oversized and slow input is refused quickly with a reason, in bounded memory, with no crash."""

import contextlib
import gzip
import json
import lzma
import select
import socket
import zlib

import pytest

from lab import wire
from lab.archive import HOST, INDEX, RELEASE, Archive, head_for, pool_path, sha256
from lab.gateway import Gateway
from lab.netns import wait_for
from lab.paths import PROGRAMS
from lab.processes import status_of
from lab.registries import CONFIG
from lab.world import ADDRESSES

MIB = 1 << 20
API = ("127.0.0.1", 7075)


@pytest.fixture(scope="module")
def gateway(world):
    apt = {"url": f"http://{HOST}/debian", "suites": "stable"}
    config = {"registries": CONFIG | {"apt": apt}, "listen": {"api": f"{API[0]}:{API[1]}"}}
    with Gateway(world, PROGRAMS, **config) as created:
        created.environment["ASAN_OPTIONS"] += ":quarantine_size_mb=8"
        yield created.with_test_clock().start()
        assert created.records("--reason", "worker_restarted") == []


@contextlib.contextmanager
def assert_memory_growth_below(gateway, role, max_mib):
    def peak_mib():
        return int(status_of(pid)["VmHWM"].split()[0]) / 1024

    (pid,) = gateway.pids(role)
    with open(f"/proc/{pid}/clear_refs", "w") as reset:
        reset.write("5")
    before = peak_mib()
    yield
    assert peak_mib() - before < max_mib


def is_closed(connection):
    """Drains pending data. Returns True if the peer has closed or half-closed the connection."""
    with contextlib.suppress(ConnectionError):
        while select.select([connection], [], [], 0)[0]:
            if not connection.recv(65536):
                return True
        return False
    return True


def test_sending_one_byte_at_a_time_does_not_extend_a_timeout(gateway):
    box, address = gateway.attach(allow=["ok.test"]), ADDRESSES["ok.test"]
    post = b"POST /v1/sandboxes HTTP/1.1\r\nHost: a\r\nContent-Length: 1000\r\n\r\n"
    drips = {
        "hello": (box.connect(address, 443), wire.client_hello(b"ok.test")),
        "head": (box.connect(address, 80), wire.get("ok.test", "/" + "a" * 100)),
        "CONNECT": (box.connect(box.gateway, 3128), wire.connect("ok.test:443", "A: " + "a" * 100)),
        "DNS": (box.connect(box.gateway, 53), wire.prefixed(bytes(200), 2)),
        "API head": (gateway.open_socket(), post),
        "API body": (gateway.open_socket(), b" " * 1000),
        "API stranger": (socket.create_connection(API), post),
    }
    drips["API body"][0].sendall(post)
    for step in range(20):
        for connection, message in drips.values():
            with contextlib.suppress(OSError):
                connection.send(message[step : step + 1])
        assert step > 0 or not any(is_closed(connection) for connection, _ in drips.values())
        gateway.api("GET", "/healthz")
        gateway.advance(4)
    for name, (connection, _) in drips.items():
        with connection:
            wait_for(lambda connection=connection: is_closed(connection), f"the end of {name}", 15)


def post(gateway, body):
    with gateway.open_socket() as connection:
        head = b"POST /v1/sandboxes HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(body)
        with contextlib.suppress(ConnectionError):
            connection.sendall(head + body)
        status, _, answer = wire.read_response(connection)
    return status, json.loads(answer)["detail"]


def with_policy(text):
    return json.dumps({"isolation": "process", "policy": {"text": text}}).encode()


def with_lockfile(name, content, times=1):
    text = json.dumps({"packages": {"registries": "pypi", "lockfiles": [name] * times}})
    policy = {"text": text, "files": {name: content}}
    return json.dumps({"isolation": "process", "policy": policy}).encode()


PINS = "".join(f"{'p' * 200}{n}==1.0\n" for n in range(10_000))
BILLION_LAUGHS = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)
)
BODIES = {
    "deep JSON": (b"[" * MIB, 400, "too many values"),
    "less deep JSON": (b"[" * 5000, 400, "depth"),
    "wide JSON": (b"[" + b"{}," * (2 * MIB) + b"{}]", 400, "too many values"),
    "large JSON": (b" " * (9 * MIB), 413, "8 MiB"),
    "deep YAML": (with_policy("a: " + "[" * MIB), 400, "deep"),
    "wide YAML": (with_policy("[" + "a," * MIB + "]"), 400, "more than"),
    "YAML aliases": (with_policy(BILLION_LAUGHS), 400, "alias"),
    "wide TOML": (with_lockfile("uv.lock", f"a = [{'{},' * MIB}]"), 400, "too many values"),
}


@pytest.mark.parametrize("kind", BODIES)
def test_a_hostile_api_body_is_refused_in_bounded_memory(gateway, kind):
    body, expected, cause = BODIES[kind]
    with assert_memory_growth_below(gateway, "control", 160):
        status, detail = post(gateway, body)
    assert status == expected and cause in detail, detail


def test_a_lockfile_listed_many_times_is_refused(gateway):
    status, detail = post(gateway, with_lockfile("requirements.txt", PINS, 100_000))
    assert status == 400 and "pins take more than" in detail, detail


def slow_to_compile(mark):
    odd, even = (",".join(str(port) for port in range(first, 129, 2)) for first in (1, 2))
    parent = [f"ok.test:{odd}"] * 2000
    child = [f"GET ok.test:{even}/{n}" for n in range(1000)]
    policy = {
        "text": json.dumps({"extends": "./p.json", "network": {"egress": {"allow": child}}})
        + f" # {mark}",
        "files": {"p.json": json.dumps({"network": {"egress": {"allow": parent}}})},
    }
    return json.dumps({"isolation": "process", "policy": policy}).encode()


def test_a_policy_whose_overrides_are_too_slow_to_compile_is_refused(gateway):
    status, detail = post(gateway, slow_to_compile("once"))
    assert status == 400 and "are narrowed" in detail, detail


def test_a_tenants_slow_policies_do_not_delay_a_quarantine(gateway):
    box, token = gateway.attach(), gateway.cli_ok("token", "create", "--tenant", "slow").strip()
    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(socket.create_connection(API, 60)) for _ in range(40)]
        for number, caller in enumerate(callers):
            body = slow_to_compile(number)
            fields = f"Authorization: Bearer {token}", f"Content-Length: {len(body)}"
            caller.sendall(wire.request("POST", "a", "/v1/sandboxes", *fields) + body)
        assert wire.read_response(callers[0])[0] == 400
        gateway.cli_ok("quarantine", box.name)
        assert len(select.select(callers, [], [], 0)[0]) < len(callers) / 4


def test_control_is_not_restarted_when_many_large_bodies_arrive_at_once(gateway):
    body = b"[" + b'"",' * 200_000 + b"0]"
    request = wire.request("POST", "a", "/v1/sandboxes", f"Content-Length: {len(body)}") + body
    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(gateway.open_socket()) for _ in range(40)]
        for part in (request[:-1], request[-1:]):
            for caller in callers:
                caller.settimeout(60)
                caller.sendall(part)
            gateway.api("GET", "/healthz")
        assert [wire.read_response(caller)[0] for caller in callers] == [400] * len(callers)


def test_one_tenants_token_cannot_take_every_connection(gateway):
    greedy, other = (gateway.cli_ok("token", "create", "--tenant", name).strip() for name in "ab")
    with contextlib.ExitStack() as stack:

        def call(token):
            caller = stack.enter_context(socket.create_connection(API, 10))
            caller.sendall(
                wire.request("GET", "a", "/v1/policies", f"Authorization: Bearer {token}")
            )
            return wire.read_response(caller)[0]

        assert [call(greedy) for _ in range(600)] == [200] * 256 + [429] * 344
        assert call(other) == 200


def test_tcp_clients_share_a_body_budget_that_excludes_the_unix_socket(gateway):
    token = gateway.cli_ok("token", "create", "--tenant", "acme").strip()
    head = f"POST /v1/sandboxes HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n"
    with assert_memory_growth_below(gateway, "control", 160), contextlib.ExitStack() as stack:
        callers = [stack.enter_context(socket.create_connection(API, 10)) for _ in range(40)]
        for caller in callers:
            with contextlib.suppress(ConnectionError):
                caller.sendall(f"{head}Content-Length: {8 * MIB}\r\n\r\n".encode() + b" " * 7 * MIB)

        def answered():
            return select.select(callers, [], [], 0)[0]

        # Which of them fit the budget depends on the order in which control reads them.
        wait_for(lambda: len(answered()) >= len(callers) - 64 // 7, "the refusals")
        assert {wire.read_response(caller)[0] for caller in answered()} == {429}
        assert post(gateway, b"[" + b" " * 7 * MIB + b"]")[0] == 400


def refusal(box, location):
    response, body = box.fetch(location)
    assert response.status == 502
    return body.decode()


def gzip_of_spaces(mib):
    packer = zlib.compressobj(9, wbits=31)
    start = packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH)
    return start + (packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH)) * mib


def test_a_gzip_bomb_from_a_registry_is_refused_in_bounded_memory(gateway, registries):
    bomb = gzip_of_spaces(4000)
    answer = head_for(bomb).replace(b"OK\r\n", b"OK\r\nContent-Encoding: gzip\r\n") + bomb
    registries.scripts["npm.test/bomb"] = lambda peer: peer.sendall(answer)
    with assert_memory_growth_below(gateway, "pkgcache", 64):
        assert "200 times" in refusal(gateway.attach_with_packages("npm"), "npm.test/bomb")


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 9}">' for n in range(20))
INDEXES = {
    "deep JSON": ("npm.test/deep", b'{"versions": ' + b"[" * MIB),
    "endless text": ("npm.test/long", b'{"name": "' + b"a" * 40 * MIB),
    "deep XML": ("maven.test/maven2/a/deep/maven-metadata.xml", b"<a>" * 500_000),
    "XML entities": (
        "maven.test/maven2/a/laughs/maven-metadata.xml",
        f'<!DOCTYPE m [<!ENTITY e0 "ha">{ENTITIES}]><metadata>&e20;</metadata>'.encode(),
    ),
    "packed bomb": ("conda.test/main/noarch/repodata.json", gzip_of_spaces(4000)),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_a_hostile_index_is_refused_in_bounded_memory(gateway, registries, kind):
    location, content = INDEXES[kind]
    registries.files[location] = content
    box = gateway.attach_with_packages(location.split(".")[0], min_age="1d")
    with assert_memory_growth_below(gateway, "pkgcache", 160):
        assert "registry_unavailable" in refusal(box, location)


def xz_with_huge_dictionary():
    """Returns a small, valid xz stream whose header asks for a 2 GiB dictionary."""
    packed = bytearray(lzma.compress(b"Package: a\n"))
    packed[16] = 38
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    return bytes(packed)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (xz_with_huge_dictionary, "too much memory"),
        (
            lambda: lzma.compress((b"A: " + b"a" * 9995 + b"\n\n") * 100, preset=0) * 4000,
            "200 times",
        ),
        (lambda: gzip.compress(b"a" * 5 * MIB), "too large"),
    ],
    ids=["dictionary", "bomb", "endless stanza"],
)
def test_a_hostile_apt_index_is_refused_in_bounded_memory(world, gateway, make, cause):
    gateway.advance(3600)  # expire the Release file that the previous case cached
    with Archive(world) as archive, assert_memory_growth_below(gateway, "pkgcache", 64):
        archive.files[INDEX] = index = make()
        listed = f" {sha256(index)} {len(index)} main/binary-amd64/Packages.xz\n"
        archive.files[RELEASE] = f"Suite: stable\nSHA256:\n{listed}".encode()
        with gateway.attach("--packages", "apt").connect(HOST, 80) as connection:
            connection.settimeout(60)
            connection.sendall(wire.get(HOST, f"/debian/{pool_path('a')}"))
            status, _, body = wire.read_response(connection)
    assert status == 502 and cause.encode() in body, body
