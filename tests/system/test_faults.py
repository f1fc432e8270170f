"""Closed even when broken: processes are killed and frozen under traffic."""

import collections
import contextlib
import itertools
import os
import random
import signal
import socket
import threading
import time

import dns.exception
import pytest

from lab import wire
from lab.archive import HOST, Archive, pool_path
from lab.netns import wait_for
from lab.processes import is_alive, status_of
from lab.servers import ScriptedServer
from lab.world import ADDRESSES

SEED = int(os.environ.get("POSTERN_SEED", "1"))
ROLES = ["supervisor", "control", "auditd", "reader", "dnsd", "proxyd", "pkgcache", "keyd"]
OK, BAD, RAW = (ADDRESSES[name] for name in ("ok.test", "bad.test", "raw.test"))
PACKAGES = 400


class Traffic(threading.Thread):
    """One sandbox's attempts, allowed and not. Each has a token that shows where it got to."""

    def __init__(self, box, number):
        super().__init__()
        self.box, self.number = box, number
        self.random = random.Random(SEED + number)
        self.stopping = False
        self.wrong_packages = []

    def exchange(self, address, port, request):
        with self.box.socket() as connection:
            connection.settimeout(1)
            connection.connect((address, port))
            connection.sendall(request)
            return wire.read_to_end(connection)

    def ask(self, name):
        with self.box.socket(socket.SOCK_DGRAM) as asker:
            asker.settimeout(0.3)
            asker.sendto(wire.dns_query(*name.encode().split(b".")), (self.box.gateway, 53))
            asker.recv(512)

    def download(self):
        name = f"p{self.random.randrange(PACKAGES)}"
        request = wire.get(HOST, f"/debian/{pool_path(name)}", "Connection: close")
        head, _, body = self.exchange(OK, 80, request).partition(b"\r\n\r\n")
        if head.startswith(b"HTTP/1.1 200") and not (name.encode() * 1000).startswith(body):
            self.wrong_packages.append(name)

    def attempts(self, token):
        own, others = f"s{self.number}.wild.test", f"s{self.number + 1}.wild.test"
        return [
            lambda: self.ask(f"{token}.{own}"),
            lambda: self.ask(f"denied-{token}.{others}"),
            lambda: self.exchange(OK, 80, wire.get(own, f"/{token}", "Connection: close")),
            lambda: self.exchange(
                OK, 80, wire.get(others, f"/denied-{token}", "Connection: close")
            ),
            lambda: self.exchange(BAD, 443, wire.client_hello(b"bad.test")),
            lambda: self.exchange(BAD, 7000, b"\0denied"),
            lambda: self.exchange(RAW, 443, wire.client_hello(b"raw.test")),
            self.download,
        ]

    def run(self):
        for count in range(200_000):
            if self.stopping:
                return
            with contextlib.suppress(OSError):
                self.random.choice(self.attempts(f"t{SEED}-{self.number}-{count}"))()
            time.sleep(0.002)


def works_with_its_policy(box, number):
    with contextlib.suppress(OSError, dns.exception.Timeout, IndexError):
        statuses = []
        for host in (f"s{number}.wild.test", f"s{number + 1}.wild.test"):
            with box.connect(f"s{number}.wild.test", 80) as connection:
                connection.sendall(wire.get(host, "/check"))
                statuses.append(wire.read_response(connection)[0])
        return statuses == [200, 403]


def test_each_process_is_killed_in_turn_under_traffic(world, make_gateway):
    chance = random.Random(SEED)
    contacts, queries, requests = (
        world.contacts(),
        len(world.resolver.queries()),
        len(world.web.requests()),
    )
    with (
        Archive(world) as archive,
        ScriptedServer(world, RAW, 443, lambda peer: peer.recv(999)) as raw,
    ):
        archive.publish({(f"p{n}", "1.0"): b"p%d" % n * 1000 for n in range(PACKAGES)})
        gateway = make_gateway(
            workers=2, audit={"segment_size": "256KiB"}, **archive.config
        ).start()
        boxes = [
            gateway.attach("--packages", "apt", allow=[f".s{n}.wild.test", "raw.test"])
            for n in range(4)
        ]
        traffic = [Traffic(box, number) for number, box in enumerate(boxes)]
        for thread in traffic:
            thread.start()
        try:
            for role in chance.sample(ROLES, len(ROLES)) + chance.sample(ROLES, len(ROLES)):
                time.sleep(chance.uniform(0.1, 0.5))
                everyone = [pid for each in ROLES for pid in gateway.pids(each)]
                victim = chance.choice(gateway.pids(role))
                if role == "supervisor":
                    gateway.stop(signal.SIGKILL)
                    wait_for(lambda pids=everyone: not any(map(is_alive, pids)), "workers to die")
                    time.sleep(0.2)
                    gateway.start()
                else:
                    os.kill(victim, signal.SIGKILL)
                    wait_for(lambda pid=victim: not is_alive(pid), "its death")
                    gateway.wait_until_ready()
                for number, box in enumerate(boxes):
                    wait_for(
                        lambda b=box, n=number: works_with_its_policy(b, n), f"service after {role}"
                    )
        finally:
            for thread in traffic:
                thread.stopping = True
                thread.join()
    gateway.stop()
    gateway.start()
    allowed = [record for record in gateway.records() if record.get("verdict") == "allow"]
    gateway.must("log", "verify")

    def logged(kind, field):
        return collections.Counter(r.get(field) for r in allowed if r["type"] == kind)

    names = {name for _, name in world.resolver.queries()[queries:]}
    paths = collections.Counter(seen[3] for seen in world.web.requests()[requests:])
    assert min(len(names), len(paths), raw.accepted, len(archive.asked)) > 50
    assert not [seen for seen in names | paths.keys() if "denied" in seen or "bad.test" in seen]
    assert not [key for key in world.contacts() - contacts if key[0] == BAD]
    assert not [name for thread in traffic for name in thread.wrong_packages]

    fetches = collections.Counter(r["path"] for r in allowed if r.get("event") == "fetch")
    assert names <= logged("dns", "host").keys()
    assert paths <= logged("http", "path")
    assert collections.Counter(f"/debian/{path}" for path in archive.asked) <= fetches
    assert raw.accepted <= logged("connect", "host")["raw.test"]
    assert max(n for path, n in logged("http", "path").items() if path.startswith("/t")) == 1


@pytest.mark.parametrize("role", ["proxyd", "dnsd", "control", "auditd"])
def test_a_frozen_process_is_replaced(make_gateway, role):
    gateway = make_gateway().start()
    box = gateway.attach(allow=["ok.test"])
    (frozen,) = gateway.pids(role)
    os.kill(frozen, signal.SIGSTOP)
    assert gateway.attach(allow=["ok.test"]).curl("https://ok.test/").returncode == 0
    wait_for(lambda: not is_alive(frozen), "its end")
    assert box.curl("https://ok.test/").returncode == 0
    assert "stopped answering" in gateway.records("--type", "alert")[0]["detail"]


def test_control_is_killed_while_sandboxes_come_and_go(make_gateway):
    gateway = make_gateway().start()
    chance, stopping = random.Random(SEED), threading.Event()

    def kill_now_and_then():
        for _ in range(12):
            if stopping.wait(chance.uniform(0.1, 0.4)):
                return
            with contextlib.suppress(Exception):
                os.kill(*gateway.pids("control"), signal.SIGKILL)

    killer = threading.Thread(target=kill_now_and_then)
    killer.start()
    kept = []
    try:
        for number in itertools.takewhile(lambda _: killer.is_alive(), range(500)):
            box = gateway.attach(allow=["ok.test"])
            if number % 3:
                gateway.must("detach", box.name)
            else:
                kept.append(box)
    finally:
        stopping.set()
        killer.join()
    gateway.wait_until_ready()
    assert [s["id"] for s in gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"]] == [
        b.id for b in kept
    ]
    assert gateway.yard.run("ip", "-o", "link", "show", "type", "veth").stdout.count("\n") == len(
        kept
    )
    assert all(box.curl("https://ok.test/").returncode == 0 for box in kept)


def test_with_the_gateway_stopped_a_sandbox_reaches_nothing_and_then_works_again(
    world, make_gateway
):
    gateway = make_gateway().start()
    box = gateway.attach(allow=["raw.test:7000"])
    address = box.resolve("raw.test")
    with ScriptedServer(world, RAW, 7000, lambda peer: peer.sendall(b"hi")) as server:
        gateway.stop()
        with pytest.raises(ConnectionRefusedError):
            box.connect(address, 7000)
        assert server.accepted == 0
        gateway.configure(workers=3)
        gateway.start()
        with box.connect(address, 7000) as connection:
            assert connection.recv(2) == b"hi"


def test_every_worker_is_confined(gateway):
    facts = {role: status_of(*gateway.pids(role)) for role in ROLES[1:]}
    for role, status in facts.items():
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1"), role
        assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd")} == {0}, role
    users = {status["Uid"].split()[0] for status in facts.values()}
    assert len(users) == len(facts) and "0" not in users
