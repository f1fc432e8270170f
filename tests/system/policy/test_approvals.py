"""Approvals for destinations that match an `ask` rule."""

import json
import os
import pty
import select
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import postern
from lab import wire
from lab.gateway import Gateway
from lab.netns import wait_for
from lab.paths import PROGRAMS
from lab.servers import ScriptedServer
from lab.world import ADDRESSES

BACKGROUND = ThreadPoolExecutor(32)


@pytest.fixture(scope="module")
def gateway(world):
    with Gateway(world, PROGRAMS) as created:
        created.write("wary.yaml", "network: {egress: {ask: ok.test}}")
        created.configure(
            listen={"api": "127.0.0.1:7072", "proxy": "127.0.0.1:3137"},
            tenants={"acme": {"ceiling": "wary.yaml"}},
        )
        yield created.start()


def pending(gateway, box, count=1):
    def own():
        approvals = gateway.api("GET", "/v1/approvals")[1]["approvals"]
        found = [each for each in approvals if each["sandbox"] == box.id]
        # wrapped, because an empty list is a valid result
        return [found] if len(found) == count else None

    return wait_for(own, f"{count} pending")[0]


def traces(world, name):
    return [query for query in world.resolver.queries() if query[1] == name], world.contacts()


def events(gateway, box):
    return [r["event"] for r in gateway.records("--sandbox", box.id, "--type", "approval")]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_approving_once_allows_one_connection_with_no_earlier_dns_lookup(world, gateway, scheme):
    box, name = gateway.attach("--ask", "*.wild.test"), f"held-{scheme}.wild.test"
    before = traces(world, name)
    first = BACKGROUND.submit(box.curl, f"{scheme}://{name}/")
    (approval,) = pending(gateway, box)
    assert approval["target"] == f"{name}:{443 if scheme == 'https' else 80}"
    assert box.query_dns(name, "TXT").answer == [] and traces(world, name) == before
    assert name in gateway.cli_ok("approve") and not first.done()
    gateway.cli_ok("approve", approval["id"])
    assert first.result().stdout.startswith(f"hello from {name}")

    second = BACKGROUND.submit(box.curl, "-f", f"{scheme}://{name}/")
    pending(gateway, box)
    gateway.cli_ok("approve", box.name, "deny")
    assert second.result().returncode != 0 and events(gateway, box) == [
        "ask",
        "once",
        "ask",
        "deny",
    ]
    assert gateway.cli("approve", approval["id"]).returncode == 2


@pytest.mark.parametrize("approver", ["says no", "disconnects", "never answers", "has no API"])
def test_an_unapproved_request_is_denied_and_never_reaches_the_origin(
    world, make_gateway, approver
):
    gateway = make_gateway(timeouts={"approval": "30s" if approver == "says no" else "2s"}).start()
    box = gateway.attach("--ask", "*.wild.test")
    before = traces(world, "n18.wild.test")
    request = BACKGROUND.submit(box.curl, "http://n18.wild.test/")
    (approval,) = pending(gateway, box)
    if approver == "says no":
        gateway.api("POST", f"/v1/approvals/{approval['id']}", {"answer": "deny"})
    elif approver == "disconnects":
        with gateway.open_socket() as api:
            head = f"POST /v1/approvals/{approval['id']} HTTP/1.1\r\nHost: x\r\nContent-Length: 99"
            api.sendall(f'{head}\r\n\r\n{{"answer": "once"}}'.encode())
    elif approver == "has no API":
        os.kill(*gateway.pids("control"), signal.SIGSTOP)
    reason = "approval_denied" if approver == "says no" else "approval_timeout"
    assert reason in request.result().stdout
    gateway.wait_until_ready()
    assert [r["reason"] for r in gateway.records("--denied")] == [reason]
    assert pending(gateway, box, 0) == [] and traces(world, "n18.wild.test") == before


def test_a_sandbox_wide_approval_survives_a_restart_until_the_policy_is_set(world, make_gateway):
    gateway = make_gateway().start()
    box, other = (gateway.attach("--ask", "db.test:5432") for _ in range(2))
    with ScriptedServer(world, ADDRESSES["db.test"], 5432, wire.echo) as server:
        connections = [box.connect("db.test", 5432) for _ in range(3)]
        pending(gateway, box)
        gateway.restart_worker("control")
        gateway.cli_ok("approve", pending(gateway, box)[0]["id"], "sandbox")
        assert all(map(wire.is_echoed, connections)) and server.accepted == 3
        gateway.stop()
        gateway.start()
        assert wire.is_echoed(box.connect("db.test", 5432))
        assert "approved for this sandbox: db.test:5432" in gateway.cli_ok(
            "policy", "show", box.name
        )
        gateway.api("PUT", f"/v1/sandboxes/{box.id}/policy", {"ask": ["db.test:5432"]})
        with box.connect("db.test", 5432), other.connect("db.test", 5432):
            assert pending(gateway, box) and pending(gateway, other) and server.accepted == 4


@pytest.mark.parametrize(("change", "passes"), [("allow", True), ("deny", False)])
def test_a_policy_change_resolves_pending_approvals(gateway, change, passes):
    box = gateway.attach("--ask", "ok.test")
    request = BACKGROUND.submit(box.curl, "-f", "https://ok.test/")
    pending(gateway, box)
    gateway.cli_ok(change, box.name, "ok.test")
    assert (request.result().returncode == 0) == passes and pending(gateway, box, 0) == []


def test_a_new_ask_rule_closes_unapproved_connections(world, gateway):
    box = gateway.attach(allow=["db.test:5433"])
    with ScriptedServer(world, ADDRESSES["db.test"], 5433, wire.echo):
        assert wire.is_echoed(connection := box.connect("db.test", 5433))
        gateway.api("PUT", f"/v1/sandboxes/{box.id}/policy", {"ask": ["db.test:5433"]})
        assert not wire.is_echoed(connection)


def test_each_request_that_no_rule_allows_needs_its_own_approval(gateway, origin):
    box = gateway.attach("--ask", "api.test", allow=["GET api.test/**"])

    def send(connection, method):
        connection.sendall(wire.request(method, "api.test", "/thing"))
        return wire.read_response(connection)[0]

    with box.inspected("api.test") as connection:
        assert send(connection, "GET") == 200
        for answer, status in (("once", 200), ("deny", 403)):
            held = BACKGROUND.submit(send, connection, "DELETE")
            (approval,) = pending(gateway, box)
            assert (approval["method"], approval["path"]) == ("DELETE", "/thing")
            gateway.cli_ok("approve", approval["id"], answer)
            assert held.result() == status
    assert [seen.method for seen in origin.seen] == ["GET", "DELETE"]


def test_a_tenant_can_approve_only_what_its_ceiling_allows(gateway):
    def client_of(tenant):
        token = gateway.cli_ok("token", "create", "--tenant", tenant).strip()
        return postern.Client("http://127.0.0.1:7072", token)

    acme, rival = client_of("acme"), client_of("rival")
    box = gateway.attach_client("--tenant=acme", "--ask=bad.test", "--allow=ok.test")
    requests = [BACKGROUND.submit(box.curl, f"https://{name}.test/") for name in ("bad", "ok")]
    own, under_ceiling = sorted(pending(gateway, box, 2), key=lambda each: each["target"])
    assert rival.approvals() == [] and len(acme.approvals()) == 2
    with pytest.raises(postern.ApprovalUnknown):
        rival.approve(own["id"])
    with pytest.raises(postern.Forbidden):
        acme.approve(under_ceiling["id"], "sandbox")
    acme.approve(own["id"])
    gateway.cli_ok("approve", under_ceiling["id"])
    assert [request.result().returncode for request in requests] == [0, 0]
    answers = [r["user"][:3] for r in gateway.records("--tenant=acme") if r.get("event") == "once"]
    assert answers == ["tk-", "api"] and rival.summary()["records"] == 0


def test_pending_approvals_are_limited_and_withdrawn_on_detach(gateway):
    box = gateway.attach("--ask", "*.wild.test")
    connections = [box.connect(f"n{number}.wild.test", 80) for number in range(17)]
    for number, connection in enumerate(connections):
        connection.sendall(wire.get(f"n{number}.wild.test"))
        pending(gateway, box, min(number + 1, 16))
    assert b"approval_limit" in wire.read_response(connections[-1])[1]
    gateway.cli_ok("detach", box.name)
    assert pending(gateway, box, 0) == [] and events(gateway, box).count("withdraw") == 16


def test_run_prompts_on_its_terminal_and_the_command_cannot_answer(gateway):
    outer, inner = pty.openpty()
    script = """echo ready; sleep 1; (sleep 1.5; echo chatter) &
        for n in 1 2; do curl -s http://ok.test/; done; read word; echo "got $word" """
    command = gateway.command("run", "--isolation=process", "--ask=ok.test", "sh", "-c", script)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
    process = subprocess.Popen(["setsid", "-wc", *command], env=gateway.environment, **streams)

    def read_until(words, seconds=30):
        seen = b""
        while words not in seen and select.select([outer], [], [], seconds)[0]:
            seen += os.read(outer, 1)
        return seen

    read_until(b"ready")
    os.write(outer, b"once\r")  # input for the command, typed before any prompt
    assert b"ok.test:80" in read_until(b"then Enter: ")
    assert read_until(b"chatter", 2) == b""
    os.write(outer, b"\x1b[?1;2co\r")
    read_until(b"then Enter: ")
    os.write(outer, b"o\r")
    assert b"hello from ok.test" in read_until(b"then Enter: ")
    os.write(outer, b"\r")
    assert b"approval_denied" in read_until(b"got once") and process.wait(30) == 0


def test_run_without_a_terminal_prints_the_approve_command(gateway):
    command = gateway.command(
        "run", "--isolation=process", "--ask=ok.test", "curl", "-s", "ok.test"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=gateway.environment, text=True, **pipes) as process:
        gateway.cli_ok(*process.stderr.readline().split()[-2:])
        assert process.stdout.read().startswith("hello")
    explained = gateway.cli_ok(
        "policy", "explain", "--json", "offline", "--ask=a.test", "a.test:443"
    )
    assert json.loads(explained)["verdict"] == "ask"
