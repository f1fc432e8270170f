"""The audit log: its format, its hash chain and its queries."""

import csv
import hashlib
import io
import json
import os
import pty
import signal
import subprocess
from random import Random

import pytest

from lab import wire
from lab.audit import lines_of, segments
from lab.gateway import ApiConnection, Gateway
from lab.netns import wait_for
from lab.paths import PROGRAMS
from lab.world import ADDRESSES


@pytest.fixture(scope="module")
def history(world):
    """A running gateway whose log has several segments and spans a restart."""
    with Gateway(
        world,
        PROGRAMS,
        audit={"segment_size": "4KiB", "checkpoint_interval": "1h"},
        name="host-3",
    ) as gateway:
        gateway.start()
        one = gateway.attach(
            "--name", "one", "--tenant", "acme", "--label", "job=7", allow=["ok.test"]
        )
        two = gateway.attach("--name", "two", "--label", "job=8", allow=["*.wild.test"])
        for round_ in range(6):
            for box in (one, two):
                box.curl("https://ok.test/", f"http://r{round_}.wild.test/")
            if round_ == 2:
                gateway.stop()
                gateway.start()
        gateway.cli_ok("detach", "one", "two")
        yield gateway


def test_the_hash_chain_spans_segments_and_restarts(history):
    printed = history.cli_ok("log", "--json").encode().splitlines()
    lines = lines_of(history.state)
    records = [json.loads(line) for line in lines]
    assert printed == lines and len(segments(history.state)) > 2
    assert [record["seq"] for record in records] == list(range(1, len(lines) + 1))
    assert [r["prev"] for r in records[1:]] == [
        hashlib.sha256(line).hexdigest() for line in lines[:-1]
    ]
    assert {(record["v"], record["gateway"]) for record in records} == {(1, "host-3")}
    assert [r["event"] for r in records if r["type"] == "gateway"] == ["start", "stop", "start"]


def test_a_connections_records_share_a_flow_id_and_name_their_rule(history):
    opened = history.records("--sandbox", "one", "--type", "connect")[0]
    closed = next(r for r in history.records("--type", "close") if r["flow"] == opened["flow"])
    assert (opened["host"], opened["port"], opened["protocol"]) == ("ok.test", 443, "tls")
    assert (opened["verdict"], opened["rule"], opened["tenant"]) == (
        "allow",
        "allow ok.test (--allow)",
        "acme",
    )
    assert closed["address"] == ADDRESSES["ok.test"] and closed["bytes_down"] > 1000
    (policy,) = (r for r in history.records("--type", "policy") if r["policy"] == opened["policy"])
    assert hashlib.sha256(policy["text"].encode()).hexdigest().startswith(policy["policy"])


@pytest.mark.parametrize(
    ("flags", "matches"),
    [
        ("--sandbox one", lambda r: r.get("sandbox_name") == "one"),
        ("--tenant acme", lambda r: r.get("sandbox_name") == "one"),
        ("--label job=8", lambda r: r.get("sandbox_name") == "two"),
        ("--type dns,close --type sandbox", lambda r: r["type"] in ("dns", "close", "sandbox")),
        ("--verdict allow", lambda r: r.get("verdict") == "allow"),
        ("--reason not_allowed", lambda r: r.get("reason") == "not_allowed"),
        ("--after 7 --before 20", lambda r: 7 < r["seq"] < 20),
        ("--host OK.test.", lambda r: r.get("host") == "ok.test"),
        ("--host *.wild.test", lambda r: r.get("host", "").endswith(".wild.test")),
        ("--host 203.0.113.10", lambda r: r.get("address") == "203.0.113.10"),
        (
            "--denied --sandbox two",
            lambda r: (r.get("verdict"), r.get("sandbox_name")) == ("deny", "two"),
        ),
    ],
)
def test_each_log_filter_selects_exactly_the_matching_records(history, flags, matches):
    everything = history.records()
    found = history.records(*flags.split())
    assert found == [record for record in everything if matches(record)]
    assert 0 < len(found) < len(everything)


def test_since_and_until_filter_records_by_time(history):
    everything = history.records()
    middle = everything[len(everything) // 2]["time"]
    assert history.records("--since", middle) == [r for r in everything if r["time"] >= middle]
    assert history.records("--until", middle) == [r for r in everything if r["time"] < middle]
    assert (history.records("--since", "1h"), history.records("--until", "1h")) == (everything, [])


@pytest.mark.parametrize(
    "flags",
    [
        "--type dnss",
        "--since yesterday",
        "--sandbox nobody",
        "--host a..b",
        "--verdict no",
        "--reason no",
        "--limit 0",
        "--last 10001",
    ],
)
def test_a_bad_filter_is_an_error_not_an_empty_answer(history, flags):
    done = history.cli("log", *flags.split())
    assert (done.returncode, done.stdout) == (2, "") and flags.split()[0][2:] in done.stderr


def test_repeated_records_are_coalesced_and_all_counted(gateway):
    box = gateway.attach()
    for _ in range(500):
        box.query_dns("again.test")
    gateway.cli_ok("detach", box.name)
    records = gateway.records("--sandbox", box.name, "--type", "dns")
    assert len(records) < 20 and "count" not in records[0]
    assert sum(record.get("count", 1) for record in records) == 500


def test_the_log_escapes_text_from_a_guest(gateway):
    box = gateway.attach()
    with box.connect(ADDRESSES["ok.test"], 80) as connection:
        connection.sendall(wire.get("ok.test", '/"}\\\u202e'))
        wire.read_response(connection)
    box.query_dns('\\027[2J\\010"\\255.test')
    assert len(gateway.records("--sandbox", box.name, "--denied")) == 2
    printed = gateway.cli_ok("log", "--sandbox", box.name)
    assert printed.count("\n") == 3 and printed.replace("\n", "").isprintable()


def test_a_large_policy_is_logged_whole_and_once(gateway, tmp_path):
    text = "# é\n" * 9000 + "".join(f"host-{number}.test\n" for number in range(5000))
    (tmp_path / "large").write_text(text)
    first, second = (gateway.attach("--policy", tmp_path / "large") for _ in range(2))
    gateway.cli_ok("detach", first.name, second.name)
    digest = gateway.attach("--policy", tmp_path / "large").info["policy"]
    parts = [r for r in gateway.records("--type", "policy") if r["policy"] == digest]
    assert [part["part"] for part in parts] == list(range(1, parts[0]["parts"] + 1))
    assert json.loads("".join(part["text"] for part in parts))["text"] == text


def test_log_follow_continues_after_the_reader_restarts(make_gateway):
    gateway = make_gateway().start()
    box = gateway.attach()
    command = gateway.command("log", "--follow", "--json", "--denied")
    with subprocess.Popen(command, env=gateway.environment, stdout=subprocess.PIPE) as follower:
        try:
            for name in ("one.test", "two.test"):
                box.query_dns(name)
                assert json.loads(follower.stdout.readline())["host"] == name
                os.kill(*gateway.pids("reader"), signal.SIGKILL)
        finally:
            follower.kill()


def test_the_event_stream_resumes_from_last_event_id(history):
    connection = ApiConnection(history.state / "api.sock")
    connection.request(
        "GET", "/v1/records", headers={"Accept": "text/event-stream", "Last-Event-ID": "5"}
    )
    response = connection.getresponse()
    assert response.headers["Content-Type"] == "text/event-stream"
    assert response.read().split(b"\n\n")[0] == b"id: 6\ndata: " + lines_of(history.state)[5]


def test_paging_forwards_and_backwards_leaves_no_gap(history):
    wanted = history.records("--type", "dns,close")
    forwards, backwards = [], []
    while page := history.records(
        "--type=dns,close", "--limit=7", "--after", forwards[-1]["seq"] if forwards else 0
    ):
        forwards += page
        assert len(forwards) <= len(wanted)
    while page := history.records(
        "--type=dns,close", "--last=7", "--before", backwards[0]["seq"] if backwards else 10**9
    ):
        backwards = page + backwards
        assert len(backwards) <= len(wanted)
    assert forwards == backwards == wanted and len(wanted) > 21
    assert history.records("--label=job=7", "--last=3") == history.records("--sandbox=one")[-3:]


def test_a_query_gives_the_same_result_on_plain_indexed_and_compressed_segments(make_gateway):
    gateway = make_gateway(audit={"segment_size": "100KiB", "checkpoint_interval": "1h"}).start()
    boxes = [gateway.attach("--tenant", f"t{n % 2}", allow=["ok.test"]) for n in range(3)]
    random = Random(7)
    for run in range(30):
        box = random.choice(boxes)
        for number in range(random.randrange(100)):
            box.query_dns(f"n{number}.run{run}.test")
        box.curl("http://ok.test/")
    gateway.cli_ok("detach", *(box.name for box in boxes))
    everything = gateway.records()
    middle = everything[len(everything) // 2]
    queries = {
        f"sandbox={boxes[0].id}": lambda r: r.get("sandbox") == boxes[0].id,
        "tenant=t1&type=close,http": lambda r: (
            r.get("tenant") == "t1" and r["type"] in ("close", "http")
        ),
        "host=*.run9.test": lambda r: r.get("host", "").endswith(".run9.test"),
        "host=n3.run20.test&denied=true": lambda r: r.get("host") == "n3.run20.test",
        f"since={middle['time']}&type=connect": lambda r: (
            r["time"] >= middle["time"] and r["type"] == "connect"
        ),
        f"after={middle['seq']}&type=dns": lambda r: (
            r["seq"] > middle["seq"] and r["type"] == "dns"
        ),
    }

    def check():
        for query, matches in queries.items():
            wanted = list(filter(matches, everything))
            for more, part in (("", wanted), ("&last=40", wanted[-40:])):
                (connection := ApiConnection(gateway.state / "api.sock")).request(
                    "GET", f"/v1/records?{query}{more}"
                )
                assert list(map(json.loads, connection.getresponse())) == part != []

    def await_indexes(pattern):
        # Count the segments each time: one that is being compressed exists twice.
        def are_all_there():
            return len(list(gateway.state.glob(pattern))) == len(segments(gateway.state)) - 1 > 3

        wait_for(are_all_there, "the indexes", 120)

    await_indexes("audit/index/*.jsonl.index")
    check()
    for index in gateway.state.glob("audit/index/*"):
        index.write_bytes(index.read_bytes()[:-1])
    check()
    gateway.configure(audit={"compress_after": "1s", "checkpoint_interval": "1h"})
    gateway.reload()
    await_indexes("audit/index/*.zst.index")
    check()
    assert list(map(json.loads, lines_of(gateway.state)))[: len(everything)] == everything
    gateway.cli_ok("log", "verify")


def test_a_summary_lists_a_sandboxs_hosts_traffic_and_denials(history):
    records = history.records("--sandbox", "one")
    (summary,) = history.records("--sandbox", "one", "--summary")
    received = sum(r["bytes_down"] for r in records if r["type"] == "close")
    assert summary["hosts"] == [
        {"host": "ok.test", "port": 443, "connections": 6, "requests": 0}
        | {"bytes_up": summary["bytes_up"], "bytes_down": received}
    ]
    assert sum(summary["traffic"]["bytes_down"]) == received
    assert [(d["host"], d["allow"]) for d in summary["denials"]] == [
        (f"r{number}.wild.test",) * 2 for number in range(6)
    ]
    screen = history.cli_ok("log", "--summary", "--sandbox", "one")
    assert screen.startswith("one: ") and "--allow r5.wild.test" in screen
    assert screen.count("\n") < 24


def test_a_full_summary_keeps_the_latest_denials_and_those_of_quiet_sandboxes(make_gateway):
    gateway = make_gateway().start()
    quiet, *loud = (gateway.attach() for _ in range(12))
    quiet.query_dns("once.test")
    for box in loud:
        for number in range(150):
            box.query_dns(f"n{number}.test")
    (all_,) = gateway.records("--summary")
    assert (len(all_["denials"]), all_["omitted"]) == (1000, 651)
    hosts = [denial["host"] for denial in all_["denials"]]
    assert hosts[0] == "once.test" and hosts.count("n149.test") == 11 and "n0.test" not in hosts
    (one,) = gateway.records("--summary", "--sandbox", loud[0].name)
    assert [d["host"] for d in one["denials"]] == [f"n{n}.test" for n in range(50, 150)]


def test_a_burst_of_queries_is_answered_for_each_tenant(make_gateway):
    gateway = make_gateway().start()
    box = gateway.attach("--tenant", "loud")
    for number in range(1900):
        box.query_dns(f"n{number}.test")
    gateway.attach("--tenant", "quiet")
    gateway.cli_ok("log", "checkpoint")

    def ask(tenant):
        connection = ApiConnection(gateway.state / "api.sock")
        connection.request("GET", f"/v1/records/summary?tenant={tenant}")
        return connection

    loud_queries = [ask("loud") for _ in range(100)]
    quiet = json.load(ask("quiet").getresponse())
    assert quiet["records"] > 0 and quiet["denied"] == 0
    assert {json.load(connection.getresponse())["denied"] for connection in loud_queries} == {1900}


def test_json_on_a_terminal_is_ascii(gateway):
    box = gateway.attach("--label", "note=\u00e9")
    outer, inner = pty.openpty()
    with open(outer, "rb", 0) as screen, open(inner, "wb") as terminal:
        command = gateway.command("inspect", "--json", box.name)
        subprocess.run(command, env=gateway.environment, stdout=terminal, timeout=30, check=True)
        shown = screen.read(4096)
    assert shown.isascii() and b'"note": "\\u00E9"' in shown


def test_each_export_format_holds_every_record_and_escapes_guest_text(gateway):
    box = gateway.attach("--label", 'note=a,"b"', allow=["ok.test"])
    with box.connect(ADDRESSES["ok.test"], 80) as connection:
        connection.sendall(wire.request("+SUM", "ok.test", '/",\\\u202e'))
        wire.read_response(connection)
    gateway.cli_ok("detach", box.name)
    records = gateway.records("--sandbox", box.name)

    def export(export_format):
        return gateway.cli_ok("log", "export", "--format", export_format, "--sandbox", box.name)

    assert list(map(json.loads, export("jsonl").splitlines())) == records
    events = list(map(json.loads, export("ocsf").splitlines()))
    assert [event["unmapped"] for event in events] == records
    rows = list(csv.DictReader(io.StringIO(export("csv"))))
    assert [int(row["seq"]) for row in rows] == [record["seq"] for record in records]
    assert json.loads(rows[0]["labels"]) == {"note": 'a,"b"'}
    assert [row["method"] for row in rows if row["method"]] == ["'+SUM"]
    assert [row["path"] for row in rows if row["path"]] == ['/",\\\\u202e']
