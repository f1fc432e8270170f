"""The audit log after a torn write, and under a flood. test_faults.py covers killed processes."""

import os
import signal

import pytest

from lab.audit import segments
from lab.netns import wait_for


@pytest.mark.parametrize(
    ("tail", "is_new_file"),
    [(b'{"v":1,"seq":3,"ti', False), (bytes(300_000), False), (b'{"v":1', True)],
    ids=["cut", "zeros", "new file"],
)
def test_a_torn_last_line_is_recovered_and_recorded(make_gateway, tail, is_new_file):
    gateway = make_gateway().start()
    gateway.stop()
    (segment,) = segments(gateway.state)
    if is_new_file:
        segment = segment.with_stem(f"{len(segment.read_bytes().splitlines()) + 1:016}")
        segment.touch()
        os.chown(segment, segment.parent.stat().st_uid, -1)
    with segment.open("ab") as file:
        file.write(tail)
    assert "Part of a line" in gateway.cli_ok("log", "verify")
    gateway.start()
    assert [r["size"] for r in gateway.records("--reason", "torn_record")] == [len(tail)]
    gateway.cli_ok("log", "verify")


def test_a_flood_of_denials_is_throttled_and_other_sandboxes_lose_no_records(gateway):
    loud, quiet = gateway.attach(), gateway.attach()
    for number in range(6000):
        loud.query_dns(f"n{number}.test")
        if number % 100 == 0:
            quiet.query_dns(f"n{number}.test")
    gateway.cli_ok("detach", loud.name, quiet.name)
    flood = gateway.records("--sandbox", loud.name, "--type", "dns")
    assert sum(record.get("count", 1) for record in flood) == 6000 and len(flood) < 5000
    assert {r["reason"] for r in flood if r.get("event") == "throttled"} == {"not_allowed"}
    hosts = [r["host"] for r in gateway.records("--sandbox", quiet.name, "--type", "dns")]
    assert hosts == [f"n{number}.test" for number in range(0, 6000, 100)]


def test_a_request_flood_that_outruns_the_log_blocks_only_its_own_sandbox(make_gateway):
    gateway = make_gateway().start()
    loud, quiet = (gateway.attach(allow=["ok.test"]) for _ in range(2))
    # Stop the supervisor too, or it would restart auditd.
    frozen = gateway.pids("supervisor") + gateway.pids("auditd")
    try:
        for pid in frozen:
            os.kill(pid, signal.SIGSTOP)
        flood = loud.request_until("/" + "x" * 700, lambda statuses: 503 in statuses, 12000)
        assert flood[-1] == 503
        assert quiet.request_until("/", lambda _: False, 200) == [200] * 200
    finally:
        for pid in reversed(frozen):
            os.kill(pid, signal.SIGCONT)
    assert len(gateway.records("--sandbox", quiet.name, "--type", "http")) == 200
    wait_for(lambda: loud.curl("-f", "http://ok.test/").returncode == 0, "service")
