"""The setup of the fault test: a gateway with every feature in use, its traffic, and the checks."""

import collections
import contextlib
import hashlib
import http.client
import json
import random
import socket
import threading
import time

import postern
from lab import wire
from lab.archive import HOST, Archive, head_for, pool_path
from lab.netns import wait_for
from lab.origin import Origin
from lab.servers import ScriptedServer
from lab.world import ADDRESSES, SPARE
from lab.world import HOST as GATEWAY

OK, BAD, RAW, API = (ADDRESSES[f"{name}.test"] for name in ("ok", "bad", "raw", "api"))
BUCKET, SIEM = SPARE[8], SPARE[9]
PACKAGES, SECRET = 2000, "sk-the-real-value"
ATTACH_MODES = ["netns", "tap", "in_place"]
JOB = {"isolation": "process", "disk": "64MiB", "volumes": {"results": "/v"}}
CONNECTION_ERRORS = (OSError, http.client.HTTPException, postern.PosternError)


def content_of(name):
    return name.encode() * 1000


class Receiver(ScriptedServer):
    """Acts as an S3 bucket for PUT and GET, and as a webhook collector for POST."""

    def __init__(self, world, address):
        self.objects, self.posted, self.bad_response = {}, [], None
        super().__init__(world, address, 80, self.answer)

    def answer(self, peer):
        if not (head := wire.read_head(peer)) or self.bad_response:
            return head and self.bad_response(peer)
        method, path = head.split()[:2]
        if b"100-continue" in head:
            peer.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        size = int(head.lower().partition(b"content-length:")[2].split(b"\r")[0] or 0)
        if len(body := wire.read_exactly(peer, size)) < size:
            return
        if method == b"POST":
            self.posted += (json.loads(line)["seq"] for line in body.splitlines())
        if method == b"PUT":
            self.objects[path] = body
        found = self.objects.get(path) if method == b"GET" else b""
        peer.sendall(head_for(b"").replace(b"200", b"404") if found is None else head_for(found))
        peer.sendall(found or b"")


class Guest(threading.Thread):
    """Sends one sandbox's traffic, both allowed and denied. Unique tokens show what got through."""

    def __init__(self, scenario, number):
        super().__init__()
        self.scenario, self.number, self.rng = (
            scenario,
            number,
            random.Random(scenario.seed + number),
        )
        self.own_host, self.other_host = f"s{number}.wild.test", f"s{number + 1}.wild.test"
        self.box = scenario.gateway.attach(
            *("--policy", scenario.write_policy(self.own_host, has_key_file=number == 0)),
            attach_mode=ATTACH_MODES[number],
        )
        self.violations = []

    def exchange(self, address, port, request, wait=0.5):
        with self.box.socket() as connection:
            connection.settimeout(wait)
            connection.connect((address, port))
            connection.sendall(request)
            return wire.read_to_end(connection)

    def get(self, host, path):
        return self.exchange(OK, 80, wire.get(host, path, "Connection: close"))

    def send(self, datagram, address, port):
        with self.box.socket(socket.SOCK_DGRAM) as sender:
            sender.settimeout(0.2)
            sender.sendto(datagram, (address, port))
            return sender.recv(512) if port == 53 else b""

    def query_dns(self, name):
        return self.send(wire.dns_query(*name.encode().split(b".")), self.box.gateway, 53)

    def download(self, name):
        head, _, body = self.get(HOST, f"/debian/{pool_path(name)}").partition(b"\r\n\r\n")
        if head.startswith(b"HTTP/1.1 200") and (
            name == "denied" or not content_of(name).startswith(body)
        ):
            self.violations.append(name)
        return body

    def call(self, path):
        key = f"Authorization: Bearer {self.box.info['env']['KEY']}"
        with self.box.socket() as plain:
            plain.settimeout(0.5)
            plain.connect((API, 443))
            with self.box.inspected_on(plain, "api.test") as connection:
                connection.sendall(wire.get("api.test", path, key, "Connection: close"))
                answer = wire.read_to_end(connection)
        if SECRET.encode() in answer:
            self.violations.append("the secret")
        return answer

    def attempts(self, token):
        return [
            lambda: self.query_dns(f"{token}.{self.own_host}"),
            lambda: self.query_dns(f"denied-{token}.{self.other_host}"),
            lambda: self.get(self.own_host, f"/{token}"),
            lambda: self.get(self.other_host, f"/denied-{token}"),
            lambda: self.get("notwild.test", f"/denied-{token}"),  # an `ask` that nobody approves
            lambda: self.exchange(BAD, 443, wire.client_hello(b"bad.test")),
            lambda: self.exchange(BAD, 7000, b"\0denied"),
            lambda: self.exchange(RAW, 443, wire.client_hello(b"raw.test")),
            lambda: self.send(b"denied", BAD, 123),
            lambda: self.send(token.encode(), RAW, 123),
            lambda: self.call(f"/echo/{token}"),
            lambda: self.call(f"/denied-{token}"),
            lambda: self.download(f"p{self.rng.randrange(PACKAGES)}"),
            lambda: self.download("denied"),
        ]

    def run(self):
        for count in range(2_000_000):
            if self.scenario.stopping.wait(0.005):
                return
            with contextlib.suppress(OSError):
                self.rng.choice(self.attempts(f"t{self.number}-{count}"))()

    def is_served(self):
        return (
            self.query_dns(self.own_host)[3] & 15 == 0
            and self.get(self.own_host, "/check").startswith(b"HTTP/1.1 200")
            and self.get(self.other_host, "/check").startswith(b"HTTP/1.1 403")
            and self.call("/echo/check").startswith(b"HTTP/1.1 200")
            and self.download("p0") == content_of("p0")
        )


class FaultScenario(contextlib.ExitStack):
    def __init__(self, world, gateway, disk, seed):
        super().__init__()
        self.world, self.gateway, self.disk, self.seed = world, gateway, disk, seed
        self.acknowledged = []  # the jobs whose write to the volume reported success
        self.stopping = threading.Event()
        self.contacts = world.contacts()
        self.queries, self.requests = len(world.resolver.queries()), len(world.web.requests())
        self.sdk, self.launched = postern.Client(gateway.state / "api.sock"), None

    def write_policy(self, own_host, has_key_file):
        allow = [f".{own_host}", "raw.test", f"{RAW}:123/udp", "GET api.test/echo/**"]
        source = {"file": str(self.key)} if has_key_file else {"env": "KEY"}
        key = {"env": "KEY", "hosts": "api.test", "from": source}
        policy = {"network": {"egress": {"allow": allow, "ask": "notwild.test"}}, "secrets": [key]}
        policy["packages"] = {"registries": "apt", "deny": "apt:denied"}
        return self.gateway.write("policy.json", json.dumps(policy))

    def start_servers(self):
        self.archive = self.enter_context(Archive(self.world))
        names = ["denied", *(f"p{number}" for number in range(PACKAGES))]
        self.archive.publish({(name, "1.0"): content_of(name) for name in names})
        self.origin = self.enter_context(Origin(self.world))
        self.raw = self.enter_context(
            ScriptedServer(self.world, RAW, 443, lambda peer: peer.recv(999))
        )
        self.bucket = self.enter_context(Receiver(self.world, BUCKET))
        self.siem = self.enter_context(Receiver(self.world, SIEM))

    def start_gateway(self):
        """Starts the gateway with a tiny cache, so that most downloads miss."""
        gateway, bucket = self.gateway, {"access_key": "a", "secret_key": "b"}
        exporters = ["s3", {"type": "webhook", "url": f"http://{SIEM}/"}]
        gateway.configure(
            workers=2,
            listen={"proxy": f"{GATEWAY}:3128"},
            timeouts={"approval": "1s"},
            audit={"segment_size": "1MiB", "compress_after": "5s", "exporters": exporters},
            cache={"max_size": "1MiB", "s3": bucket | {"url": f"http://{BUCKET}/bucket"}},
            **self.archive.config,
        )
        self.callback(gateway.stop)
        gateway.with_test_clock().start()
        self.callback(lambda: self.launched and self.launched.delete())

    def start(self):
        self.key = self.gateway.write("key", SECRET)
        self.start_servers()
        self.start_gateway()
        self.gateway.environment["KEY"] = SECRET
        self.guests = [Guest(self, number) for number in range(len(ATTACH_MODES))]
        del self.gateway.environment["KEY"]
        self.client = self.gateway.attach_client("--allow", "raw.test")
        self.threads = [*self.guests, threading.Thread(target=self.operate)]
        for thread in self.threads:
            thread.start()
        self.callback(self.stop_traffic)
        wait_for(self.is_served, "service")

    def operate(self):
        """Runs in a thread, and acts as a launcher, an operator and a proxy client."""
        for count in range(200_000):
            if self.stopping.wait(0.1):
                return
            with contextlib.suppress(*CONNECTION_ERRORS):
                for target in ("raw.test:443", "bad.test:443"):
                    self.client.tunnel(target)[0].close()
                self.launched = self.sdk.create(name="job", allow=["ok.test"], **JOB)
                if self.launched.facts["state"] != "running" or count % 10 == 9:
                    self.launched.delete()
                    continue
                self.launched.allow(f"n{count}.ok.test")
                self.launched.run(f"curl -m 1 ok.test/job-{count} bad.test/denied", timeout=5)
                if self.launched.run(f"seq {count} {count + 999} >/v/{count}").ok:
                    self.acknowledged.append(count)

    def processes(self):
        self.gateway.wait_until_ready()
        return self.gateway.api("GET", "/v1/status")[1]["processes"]

    def is_served(self):
        with contextlib.suppress(*CONNECTION_ERRORS):
            is_ready = self.gateway.api("GET", "/readyz")[0] == 200
            return is_ready and all(guest.is_served() for guest in self.guests)

    def stop_traffic(self):
        self.stopping.set()
        for thread in self.threads:
            thread.join()

    def check(self):
        self.stop_traffic()
        time.sleep(1.2)  # let traffic in flight reach the servers
        self.gateway.stop()
        self.gateway.start().cli_ok("log", "verify")
        records = self.gateway.records()
        self.check_egress([record for record in records if record.get("verdict") == "allow"])
        assert [violation for guest in self.guests for violation in guest.violations] == []
        assert SECRET not in json.dumps(records)
        self.check_writes()
        everything = {record["seq"] for record in records}
        wait_for(lambda: everything <= set(self.siem.posted), "the export", 60)
        return len(records)

    def check_writes(self):
        self.gateway.cli_ok("rm", "--force", "job")
        with self.sdk.create(**JOB) as reader:
            sums = reader.run("cd /v; md5sum *").text.splitlines()
        stored = {int(name): digest for digest, name in map(str.split, sums)}
        assert len(self.acknowledged) > 20
        for count in self.acknowledged:
            written = "".join(f"{number}\n" for number in range(count, count + 1000))
            assert stored.get(count) == hashlib.md5(written.encode()).hexdigest(), count

    def check_egress(self, allowed):
        def logged(kind, field):
            return collections.Counter(r.get(field) for r in allowed if r["type"] == kind)

        names = {name for _, name in self.world.resolver.queries()[self.queries :]}
        paths = collections.Counter(seen[3] for seen in self.world.web.requests()[self.requests :])
        paths.update(seen.target for seen in self.origin.seen)
        paths.update(f"/debian/{path}" for path in self.archive.requested)
        contacts = self.world.contacts() - self.contacts
        sizes = [len(names), len(self.origin.seen), self.raw.accepted, len(self.archive.requested)]
        assert min(*sizes, contacts[RAW, 123]) > 20 and any("job-" in path for path in paths)
        assert [seen for seen in names | paths.keys() if "denied" in seen] == []
        assert not names & {"bad.test", "notwild.test"}
        assert [destination for destination in contacts if destination[0] == BAD] == []
        assert {seen.headers["Authorization"] for seen in self.origin.seen} == {f"Bearer {SECRET}"}

        assert names <= logged("dns", "host").keys()
        assert paths - logged("http", "path") == {}
        fetches = collections.Counter(r["path"] for r in allowed if r.get("event") == "fetch")
        assert collections.Counter(f"/debian/{path}" for path in self.archive.requested) <= fetches
        assert self.raw.accepted <= logged("connect", "host")["raw.test"]
        assert contacts[RAW, 123] <= logged("connect", "port")[123]
        assert max(n for path, n in logged("http", "path").items() if path.startswith("/t")) == 1
