"""Rules for methods and paths."""

import json
import re
import subprocess
import textwrap

import pytest

from lab import wire
from lab.http2 import Http2
from lab.paths import ROOT

POLICY = """
network:
  egress:
    allow:
      - {host: api.test, methods: [GET, HEAD], paths: ["/pub/**", "/@*/**", "/@*"]}
      - {host: api.test, methods: [POST], paths: [/pub/*/comments]}
    deny:
      - {host: api.test, paths: [/pub/private/**]}
"""


@pytest.fixture(scope="module")
def sandbox(gateway):
    return gateway.attach("--policy", gateway.write("requests.yaml", POLICY))


def send_request(sandbox, transport, method, path, *fields):
    """Sends a request. Returns the status and, if the request was refused, the reason code."""
    if transport == "h2":
        with Http2(sandbox.inspected("api.test", "h2"), "api.test") as client:
            pairs = [(name.lower(), value) for name, value in fields]
            reply = client.wait(client.request(path, *pairs, method=method))
        status, text = int(reply.headers[":status"]), reply.headers.get("proxy-status", "")
    else:
        opened = (
            sandbox.inspected("api.test") if transport == "tls" else sandbox.connect("api.test", 80)
        )
        with opened as guest:
            guest.sendall(wire.request(method, "api.test", path, *map(": ".join, fields)))
            text = wire.read_head(guest).decode()
        status = int(text.split()[1])
    return status, "".join(re.findall(r'details="(\w+)"', text))


@pytest.mark.parametrize("transport", ["clear", "tls", "h2"])
def test_paths_are_normalised_for_matching_but_forwarded_as_written(origin, sandbox, transport):
    allowed = [
        ("GET", "/pub"),
        ("HEAD", "/pub/a/b?next=/../x"),
        ("GET", "/%70ub/a%20b"),
        ("GET", "/@s%2Fp"),
        ("POST", "/pub/7/comments"),
    ]
    refused = {
        ("GET", "/x"): "request_not_allowed",
        ("GET", "/public"): "request_not_allowed",
        ("DELETE", "/pub/a"): "request_not_allowed",
        ("POST", "/pub/7/8/comments"): "request_not_allowed",
        ("GET", "/pub/private/a"): "denied_by_rule",
        ("GET", "/pub/%70rivate"): "denied_by_rule",
        ("GET", "/pub/../x"): "ambiguous_request",
        ("GET", "/pub/%2e%2e/x"): "ambiguous_request",
        ("GET", "/pub/..%2fx"): "ambiguous_request",
        ("GET", "/pub/..;/x"): "ambiguous_request",
        ("GET", "/pub/%252e%252e/x"): "ambiguous_request",
        ("GET", "/pub//private/a"): "denied_by_rule",
        ("GET", "/pub/private;v=1/a"): "denied_by_rule",
        ("GET", "/pub/private%2Fa"): "denied_by_rule",
        ("GET", "/pub/PRIVATE/a"): "denied_by_rule",
        ("POST", "/pub/7%2F8/comments"): "ambiguous_request",
        ("POST", "/pub/7/comments?_method=DELETE"): "ambiguous_request",
    }
    assert [send_request(sandbox, transport, *request) for request in allowed] == [(200, "")] * len(
        allowed
    )
    answers = {request: send_request(sandbox, transport, *request) for request in refused}
    assert answers == {request: (403, code) for request, code in refused.items()}
    override = ("X-HTTP-Method-Override", "DELETE")
    assert send_request(sandbox, transport, "GET", "/pub/a", override) == (403, "ambiguous_request")
    assert [(seen.method, seen.target) for seen in origin.seen] == allowed


def test_a_refusal_names_an_allow_rule_that_takes_effect_at_once(gateway, origin):
    sandbox = gateway.attach(allow=["GET api.test"])
    with sandbox.inspected("api.test") as guest:
        request = wire.request("DELETE", "api.test", "/a/b?c")
        guest.sendall(request)
        (rule,) = re.findall("--allow '(.*)'", wire.read_response(guest)[2].decode())
        assert rule == "DELETE api.test:443/a/b"
        gateway.cli_ok("allow", sandbox.id, rule)
        guest.sendall(request)
        assert wire.read_response(guest)[0] == 200
    denied, allowed = gateway.records("--sandbox", sandbox.id, "--type", "http")
    assert (denied["verdict"], denied["path"], denied["status"]) == ("deny", "/a/b", 403)
    assert rule in allowed["rule"]


def test_a_new_deny_rule_resets_only_the_stream_that_it_matches(gateway, origin):
    sandbox = gateway.attach(allow=["api.test/**"])
    with Http2(sandbox.inspected("api.test", "h2"), "api.test") as client:
        events = client.request("/events")
        while not client.replies[events].headers:
            client.receive()
        gateway.cli_ok("deny", sandbox.id, "GET api.test/events")
        assert client.wait(events).reset
        assert client.wait(client.request("/")).body == b"hello\n"
    origin.events.put(b"")


def test_observe_mode_allows_a_request_and_records_would_deny(gateway, origin):
    sandbox = gateway.attach("--mode", "observe", allow=["GET api.test"])
    assert sandbox.shell("curl -sS -X PUT https://api.test/").stdout == "hello\n"
    (record,) = gateway.records("--sandbox", sandbox.id, "--type", "http")
    assert (record["verdict"], record["reason"]) == ("would_deny", "request_not_allowed")


def test_a_ceilings_request_rules_bind_a_policy_that_allows_the_whole_host(
    make_gateway, origin, tmp_path
):
    (tmp_path / "site.yaml").write_text("network: {egress: {deny: ['DELETE api.test']}}")
    gateway = make_gateway(ceiling=str(tmp_path / "site.yaml")).start()
    sandbox = gateway.attach(allow=["api.test"])
    assert send_request(sandbox, "tls", "GET", "/") == (200, "")
    assert send_request(sandbox, "tls", "DELETE", "/") == (403, "denied_by_ceiling")


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["api.test"], {"verdict": "allow", "tls": "inspected"}),
        (["https://api.test/pub/a?b"], {"verdict": "allow"}),
        (["api.test/pub/private"], {"reason": "denied_by_rule"}),
        (["PUT api.test:443/pub/a"], {"reason": "request_not_allowed"}),
        (["https://api.test/pub/a", "--method", "put"], {"reason": "request_not_allowed"}),
        (["api.test/pub/../a"], {"reason": "ambiguous_request"}),
    ],
)
def test_policy_explain_accepts_a_method_and_path(gateway, arguments, wanted):
    done = gateway.cli("policy", "explain", "--json", gateway.write("p.yaml", POLICY), *arguments)
    assert json.loads(done.stdout).items() >= wanted.items()


def test_policy_show_output_for_request_rules_round_trips(gateway):
    secret = "secrets: [{env: A, hosts: [a.test, '*.b.test:8443'], from: {env: B}, expires: 1h}]"
    shown = gateway.cli_ok("policy", "show", gateway.write("p.yaml", POLICY + secret))
    again = gateway.cli_ok("policy", "show", gateway.write("again.yaml", shown))
    assert "/pub/*/comments" in shown and "b.test:8443" in shown
    assert re.sub(" *#.*", "", again) == re.sub(" *#.*", "", shown)


def test_the_manuals_policy_clones_and_fetches_one_repository_and_never_pushes(
    gateway, origin, tmp_path
):
    manual = (ROOT / "docs" / "requests.md").read_text()
    (example,) = re.findall(r"```yaml\n(# Clone and fetch.*?)```", manual, re.S)
    policy = gateway.write("git.yaml", example.replace("git.example.com", "h2.test"))
    script = """
        git config --global user.name A; git config --global user.email a@a.test
        git init -qb main seed; cd seed; git commit -qm one --allow-empty
        for name in app other; do git clone -q --bare . $1/acme/$name.git; done"""
    home = {"HOME": str(tmp_path)}
    prepare = ["sh", "-ec", textwrap.dedent(script), "-", origin.repositories]
    subprocess.run(prepare, cwd=tmp_path, env=home, check=True)
    sandbox, unrestricted = gateway.attach("--policy", policy), gateway.attach(allow=["h2.test"])

    def git(guest, words):
        return guest.shell(f"export HOME={tmp_path}; cd; git {words}")

    assert git(sandbox, "clone https://h2.test/acme/app.git").returncode == 0
    assert git(sandbox, "clone https://h2.test/acme/other.git").returncode != 0
    git(unrestricted, "-C seed commit -m two --allow-empty")
    assert git(unrestricted, "-C seed push https://h2.test/acme/app.git main").returncode == 0
    assert git(sandbox, "-C app pull").returncode == 0
    git(sandbox, "-C app commit -m three --allow-empty")
    origin.seen.clear()
    assert "403" in git(sandbox, "-C app push").stderr
    assert [seen.method for seen in origin.seen] == ["GET"]
    log = git(unrestricted, f"-C {origin.repositories}/acme/app.git log --format=%s main").stdout
    assert (
        log.split()
        == ["two", "one"]
        == git(unrestricted, "-C app log --format=%s @~").stdout.split()
    )
