"""The audit log: its format, its chain and its queries."""

import hashlib
import json
import os
import shutil
import signal
import subprocess

import pytest

from lab import wire
from lab.gateway import ApiConnection, Gateway
from lab.netns import wait_for
from lab.paths import BUILD
from lab.world import ADDRESSES


@pytest.fixture(scope="module")
def history(world):
    """A gateway whose log has several segments and a restart in it."""
    with Gateway(world, BUILD / "asan", audit={"segment_size": "4KiB"}, name="host-3") as gateway:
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
        gateway.must("detach", "one", "two")
        yield gateway


def segments(state):
    return sorted((state / "audit").glob("*.jsonl"))


def lines_of(state):
    return b"".join(path.read_bytes() for path in segments(state)).splitlines()


def test_the_chain_runs_across_files_and_restarts(history):
    printed = history.must("log", "--json").encode().splitlines()
    lines = lines_of(history.state)
    records = [json.loads(line) for line in lines]
    assert printed == lines and len(segments(history.state)) > 2
    assert [record["seq"] for record in records] == list(range(1, len(lines) + 1))
    assert [r["prev"] for r in records[1:]] == [
        hashlib.sha256(line).hexdigest() for line in lines[:-1]
    ]
    assert {(record["v"], record["gateway"]) for record in records} == {(1, "host-3")}
    assert [r["event"] for r in records if r["type"] == "gateway"] == ["start", "stop", "start"]


def test_a_connections_records_are_joined_and_name_their_rule(history):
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
    ("flags", "keeps"),
    [
        ("--sandbox one", lambda r: r.get("sandbox_name") == "one"),
        ("--tenant acme", lambda r: r.get("sandbox_name") == "one"),
        ("--label job=8", lambda r: r.get("sandbox_name") == "two"),
        ("--type dns,close --type sandbox", lambda r: r["type"] in ("dns", "close", "sandbox")),
        ("--host OK.test.", lambda r: r.get("host") == "ok.test"),
        ("--host *.wild.test", lambda r: r.get("host", "").endswith(".wild.test")),
        ("--host 203.0.113.10", lambda r: r.get("address") == "203.0.113.10"),
        (
            "--denied --sandbox two",
            lambda r: (r.get("verdict"), r.get("sandbox_name")) == ("deny", "two"),
        ),
    ],
)
def test_filters(history, flags, keeps):
    everything = history.records()
    found = history.records(*flags.split())
    assert found == [record for record in everything if keeps(record)]
    assert 0 < len(found) < len(everything)


def test_time_filters(history):
    everything = history.records()
    middle = everything[len(everything) // 2]["time"]
    assert history.records("--since", middle) == [r for r in everything if r["time"] >= middle]
    assert history.records("--until", middle) == [r for r in everything if r["time"] < middle]
    assert (history.records("--since", "1h"), history.records("--until", "1h")) == (everything, [])


@pytest.mark.parametrize(
    "flags", ["--type dnss", "--since yesterday", "--sandbox nobody", "--host a..b"]
)
def test_a_bad_filter_is_an_error_not_an_empty_answer(history, flags):
    done = history.cli("log", *flags.split())
    assert (done.returncode, done.stdout) == (2, "") and flags.split()[0][2:] in done.stderr


TAMPERING = {
    "edit": lambda lines: [lines[0], lines[1].replace(b'"time":"2', b'"time":"1'), *lines[2:]],
    "deletion": lambda lines: [lines[0], *lines[2:]],
    "insertion": lambda lines: [lines[0], lines[1], *lines[1:]],
    "swap": lambda lines: [lines[0], lines[2], lines[1], *lines[3:]],
    "junk": lambda lines: [lines[0], b"\xff\x1b[2J\n", *lines[1:]],
    "emptied": lambda lines: [],
}


@pytest.mark.parametrize("kind", TAMPERING)
def test_verify_finds_tampering_from_the_files_alone(history, tmp_path, kind):
    shutil.copytree(history.state / "audit", tmp_path / "audit")
    assert history.cli("log", "verify", "--state-dir", tmp_path).returncode == 0
    _, second, third, *_ = segments(tmp_path)
    second.write_bytes(b"".join(TAMPERING[kind](second.read_bytes().splitlines(keepends=True))))
    done = history.cli("log", "verify", "--json", "--state-dir", tmp_path)
    verdict = json.loads(done.stdout)
    assert done.returncode == 1 and not verdict["verified"]
    assert verdict["file"] == (third if kind == "emptied" else second).name and verdict["line"] <= 3
    assert not (tmp_path / "api.sock").exists()


def test_a_torn_last_line_is_recovered_and_recorded(make_gateway):
    gateway = make_gateway().start()
    gateway.stop()
    with segments(gateway.state)[-1].open("ab") as segment:
        segment.write(b'{"v":1,"seq":3,"ti')
    gateway.start()
    assert "torn_record" in [record.get("reason") for record in gateway.records()]
    gateway.must("log", "verify")


def test_repeats_are_folded_and_all_counted(gateway):
    box = gateway.attach()
    for _ in range(500):
        box.ask("again.test")
    gateway.must("detach", box.name)
    records = gateway.records("--sandbox", box.name, "--type", "dns")
    assert len(records) < 20 and "count" not in records[0]
    assert sum(record.get("count", 1) for record in records) == 500


def test_a_guests_text_stays_text(gateway):
    box = gateway.attach()
    with box.connect(ADDRESSES["ok.test"], 80) as connection:
        connection.sendall(wire.get("ok.test", '/"}\\\u202e'))
        wire.read_response(connection)
    box.ask('\\027[2J\\010"\\255.test')
    assert len(gateway.records("--sandbox", box.name, "--denied")) == 2
    printed = gateway.must("log", "--sandbox", box.name)
    assert printed.count("\n") == 3 and printed.replace("\n", "").isprintable()


def test_a_large_policy_is_logged_whole_and_once(gateway, tmp_path):
    text = "# é\n" * 9000 + "".join(f"host-{number}.test\n" for number in range(5000))
    (tmp_path / "large").write_text(text)
    first, second = (gateway.attach("--policy", tmp_path / "large") for _ in range(2))
    gateway.must("detach", first.name, second.name)
    digest = gateway.attach("--policy", tmp_path / "large").facts["policy"]
    parts = [r for r in gateway.records("--type", "policy") if r["policy"] == digest]
    assert [part["part"] for part in parts] == list(range(1, parts[0]["parts"] + 1))
    assert json.loads("".join(part["text"] for part in parts))["text"] == text


def test_follow_carries_on_when_the_reader_is_restarted(make_gateway):
    gateway = make_gateway().start()
    box = gateway.attach()
    command = gateway.command("log", "--follow", "--json", "--denied")
    with subprocess.Popen(command, env=gateway.environment, stdout=subprocess.PIPE) as follower:
        try:
            for name in ("one.test", "two.test"):
                box.ask(name)
                assert json.loads(follower.stdout.readline())["host"] == name
                os.kill(*gateway.pids("reader"), signal.SIGKILL)
        finally:
            follower.kill()


def test_events_resume_from_last_event_id(history):
    connection = ApiConnection(history.state / "api.sock")
    connection.request(
        "GET", "/v1/records", headers={"Accept": "text/event-stream", "Last-Event-ID": "5"}
    )
    response = connection.getresponse()
    assert response.headers["Content-Type"] == "text/event-stream"
    assert response.read().split(b"\n\n")[0] == b"id: 6\ndata: " + lines_of(history.state)[5]


def test_with_a_full_disk_contacts_stop_and_none_goes_unrecorded(world, make_gateway):
    gateway = make_gateway()
    (gateway.state / "audit").mkdir(parents=True)
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64k", "log", gateway.state / "audit"], check=True
    )
    try:
        box = gateway.start().attach(allow=["ok.test"])
        statuses, path = [], "/full/" + "x" * 700
        with box.connect("ok.test", 80) as connection:
            while 503 not in statuses[-1:] and len(statuses) < 30_000:
                connection.sendall(wire.get("ok.test", path))
                statuses.append(wire.read_response(connection)[0])
                if len(statuses) % 500 == 0:
                    connection.close()
                    connection = box.connect(ADDRESSES["ok.test"], 80)
        assert statuses[-1] == 503
        subprocess.run(["mount", "-o", "remount,size=64m", gateway.state / "audit"], check=True)
        wait_for(lambda: box.curl("-f", "http://ok.test/").returncode == 0, "service")
        seen = sum(request[3] == path for request in world.web.requests())
        wait_for(
            lambda: (
                sum(r.get("status") == 200 for r in gateway.records("--type", "http")) == seen + 1
            ),
            "the log",
        )
        gateway.must("log", "verify")
    finally:
        gateway.stop()
        subprocess.run(["umount", "-l", gateway.state / "audit"], check=True)
