"""Exporters, against a real rsyslog and scripted HTTP servers, and OCSF output against
its schema.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import ocsf
import pytest

from lab import wire
from lab.audit import lines_of
from lab.netns import wait_for
from lab.origin import with_tls
from lab.registries import CONFIG
from lab.servers import Daemon, ScriptedServer
from lab.world import ADDRESSES

SIEM = ADDRESSES["raw.test"]


def has_caught_up(gateway):
    return all(each["behind"] == 0 for each in gateway.api("GET", "/v1/log")[1]["exporters"])


class Rsyslog(Daemon):
    def __init__(self, world, directory, secure):
        self.file = directory / "messages"
        driver = (
            'StreamDriver.Name="ossl" StreamDriver.Mode="1" StreamDriver.AuthMode="x509/certvalid"'
        )
        (directory / "rsyslog.conf").write_text(f"""
            global(workDirectory="{directory}"
                   DefaultNetstreamDriverCAFile="{world.authority.certificate}"
                   DefaultNetstreamDriverCertFile="{world.certificate}"
                   DefaultNetstreamDriverKeyFile="{world.key}")
            module(load="imtcp" {driver if secure else ""})
            input(type="imtcp" address="{SIEM}" port="6514" ruleset="siem")
            template(name="parts" type="string"
                     string="%protocol-version% %hostname% %app-name% %msgid% %pri-text% %msg%\\n")
            ruleset(name="siem") {{ action(type="omfile" file="{self.file}" template="parts") }}""")
        command = ["rsyslogd", "-n", "-iNONE", "-f", directory / "rsyslog.conf"]
        super().__init__(world, command, (SIEM, 6514))

    def messages(self):
        return [line.split(b" ", 5) for line in self.file.read_bytes().splitlines()]


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_syslog_export_loses_nothing_when_rsyslog_stops_freezes_or_is_killed(
    world, make_gateway, tmp_path, scheme
):
    exporter = {"type": "syslog", "url": f"{scheme}://raw.test:6514"}
    if scheme == "tls":
        exporter |= {"cert": str(world.certificate), "key": str(world.key)}
    with Rsyslog(world, tmp_path, scheme == "tls") as rsyslog:
        gateway = make_gateway(name="host-3", audit={"exporters": [exporter]}).start()
        box = gateway.attach(allow=["ok.test"])
        box.query_dns('\\010<13>1\\255"\\027.test')
        wait_for(lambda: has_caught_up(gateway), "delivery")
        box.query_many_names("stopped", 50)
        rsyslog.stop()
        box.query_many_names("down", 50)
        assert box.curl("-f", "http://ok.test/").returncode == 0
        wait_for(lambda: gateway.records("--reason", "export_failed"), "the alert")
        rsyslog.start()
        wait_for(lambda: has_caught_up(gateway), "delivery")

        # the kernel still accepts data for a stopped process
        rsyslog.process.send_signal(signal.SIGSTOP)
        box.query_many_names("frozen", 50)
        unread = ["ss", "-Htn", "src", f"{SIEM}:6514"]
        wait_for(lambda: world.run(*unread).stdout.split()[1:2] > ["0"], "unread bytes")
        rsyslog.process.kill()
        rsyslog.process.wait()
        rsyslog.start()
        box.query_many_names("restarted", 50)
        if scheme == "tcp":
            gateway.restart_worker("exporter")
        wait_for(lambda: has_caught_up(gateway), "delivery")
        gateway.stop()
    messages = rsyslog.messages()
    assert {message[5] for message in messages} == set(lines_of(gateway.state))
    assert [b"1", b"host-3", b"postern", b"dns", b"audit.notice"] in [m[:5] for m in messages]


@pytest.mark.parametrize("format", ["native", "ocsf"])
def test_a_stock_rsyslog_truncates_no_long_policy_command_or_path(
    world, make_gateway, tmp_path, format
):
    exporter = {"type": "syslog", "url": "tcp://raw.test:6514", "format": format}
    with Rsyslog(world, tmp_path, False) as rsyslog:
        gateway = make_gateway(audit={"exporters": [exporter]}).start()
        hosts = [f"bücher-{number}.test" for number in range(2000)]
        policy = gateway.write("policy.txt", "\n".join(["ok.test", *hosts]))
        script = 'true "a line of a script"\n' * 300 + f"curl http://ok.test/{'%FF' * 2000}"
        gateway.cli_ok("run", "--isolation=process", "--policy", policy, "--", "sh", "-c", script)
        gateway.stop()
    events = [json.loads(message[5]) for message in rsyslog.messages()]
    received = {event.get("unmapped", event)["seq"] for event in events}
    assert received == {json.loads(line)["seq"] for line in lines_of(gateway.state)}
    assert {"policy", "exec", "http"} <= {event.get("unmapped", event)["type"] for event in events}


class Collector(ScriptedServer):
    """An HTTPS server that responds with `status`, and keeps the requests that it accepts."""

    def __init__(self, world, port, largest=10**9):
        self.status, self.largest, self.heads, self.bodies = 200, largest, [], []
        super().__init__(world, SIEM, port, with_tls(world.certificate, world.key, self.serve))

    def serve(self, connection):
        while head := wire.read_head(connection).decode():
            size = int(head.lower().partition("content-length:")[2].split()[0])
            body = wire.read_exactly(connection, size)
            status = 413 if size > self.largest else self.status
            if status == 200:
                self.heads.append(head)
                self.bodies.append(body)
            connection.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status)


def test_each_exporter_keeps_its_own_position_across_failures_and_restarts(world, make_gateway):
    gateway = make_gateway()
    exporters = [
        {"type": "otlp", "url": "https://raw.test:4318", "headers": {"X-Key": {"file": "key"}}},
        {
            "type": "webhook",
            "url": "https://raw.test:8443/in?x=1",
            "token": "t0ken",
            "format": "ocsf",
        },
        "stdout",
    ]
    gateway.write("key", "s3cret\n")
    gateway.configure(audit={"exporters": exporters})
    with Collector(world, 4318) as otlp, Collector(world, 8443, largest=8000) as webhook:
        webhook.status = 500
        box = gateway.start().attach()
        box.query_many_names("a", 50)
        wait_for(lambda: b"a49.test" in b"".join(otlp.bodies), "OTLP")
        state = wait_for(
            lambda: [e for e in gateway.api("GET", "/v1/log")[1]["exporters"] if e["failure"]],
            "the failure",
        )
        assert [(each["name"], each["seq"]) for each in state] == [("webhook", 0)]
        gateway.stop()
        webhook.status = 200
        gateway.start()
        wait_for(lambda: has_caught_up(gateway), "delivery")
        gateway.stop()

    lines = lines_of(gateway.state)
    (resource,) = json.loads(otlp.bodies[0])["resourceLogs"]
    assert resource["resource"]["attributes"][0]["value"] == {"stringValue": "postern"}
    entries = [
        entry
        for body in otlp.bodies
        for entry in json.loads(body)["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
    ]
    assert [entry["body"]["stringValue"].encode() for entry in entries] == lines
    host = {"key": "postern.host", "value": {"stringValue": "a7.test"}}
    assert [entry["severityText"] for entry in entries if host in entry["attributes"]] == ["WARN"]
    events = [json.loads(line) for body in webhook.bodies for line in body.splitlines()]
    assert [event["unmapped"] for event in events] == list(map(json.loads, lines))
    assert [line for line in gateway.output.read_bytes().splitlines() if line[:1] == b"{"] == lines
    assert otlp.heads[0].startswith("POST /v1/logs ") and "X-Key: s3cret\r\n" in otlp.heads[0]
    assert webhook.heads[0].startswith("POST /in?x=1 ") and "Bearer t0ken" in webhook.heads[0]
    assert b"s3cret" not in b"".join(lines) and "t0ken" not in gateway.stderr_text()

    kept = gateway.write("from-the-siem.json", webhook.bodies[-1].decode())
    assert "kept checkpoint" in gateway.cli_ok("log", "verify", "--checkpoint", kept)


def test_a_reload_starts_exporters_which_verify_the_servers_certificate(world, make_gateway):
    gateway = make_gateway().start()
    assert gateway.pids("exporter") == []
    exporters = [
        {"type": "webhook", "url": f"https://{SIEM}:8443/"},
        {"type": "syslog", "url": f"tls://{SIEM}:8443"},
    ]
    with Collector(world, 8443) as collector:
        gateway.configure(audit={"exporters": exporters})
        gateway.reload()
        wait_for(lambda: len(gateway.records("--reason", "export_failed")) == 2, "the alerts")
        assert collector.bodies == []
        gateway.configure(
            audit={"exporters": [{"type": "webhook", "url": "https://raw.test:8443"}]},
            registries={"npm": {"url": "http://raw.test/"}},  # shows that a worker has this config
        )
        gateway.reload()
        wait_for(lambda: collector.bodies, "delivery")
        for pid in gateway.pids("proxyd") + gateway.pids("control"):
            mapped = subprocess.check_output(f"cat /proc/{pid}/map_files/* || true", shell=True)
            assert b"raw.test" in mapped and b"https://raw.test" not in mapped
    assert not gateway.records("--reason", "worker_restarted")


def test_a_new_log_is_exported_from_its_start_after_the_old_log_is_moved(make_gateway):
    gateway = make_gateway(audit={"exporters": "stdout"}).start()
    gateway.attach().query_many_names("old", 50)
    gateway.stop()
    os.rename(gateway.state / "audit", gateway.directory / "old")
    gateway.start()
    wait_for(lambda: gateway.records("--reason", "export_gap"), "the alert")
    gateway.stop()
    assert set(lines_of(gateway.state)) <= set(gateway.output.read_bytes().splitlines())


@pytest.mark.skipif(not ocsf.SCHEMA.exists(), reason="the OCSF schema is not there")
def test_every_type_of_record_is_valid_ocsf(make_cache, registries, tmp_path):
    gateway = make_cache(audit={"max_size": "64KiB"}, timeouts={"approval": "1s"})
    wheel = registries.pypi("lib", "1.0.0")
    box = gateway.attach("--packages=pypi", "--ask=git.test", "--tenant=a", allow=["ok.test"])
    box.query_many_names("pruned", 700)
    wait_for(lambda: gateway.records("--type", "prune"), "pruning")
    gateway.configure(registries=CONFIG, timeouts={"approval": "1s"})
    gateway.reload()
    box = gateway.attach("--ask=git.test", "--mode=observe", allow=["ok.test"])
    box.curl("https://bad.test/", "http://ok.test/", "-X", "PROPFIND")
    box = gateway.attach_with_packages("pypi", "--ask=git.test")
    box.curl("http://git.test/", "http://10.9.0.10/")
    box.fetch("pypi.test/simple/lib/")
    box.fetch(wheel)
    box.run("ping", "-c1", "-W1", SIEM)
    (tmp_path / "file").touch()
    gateway.cli_ok("run", "--isolation=process", "--copy-in", f"{tmp_path}/file:/tmp/", "true")
    gateway.cli_ok("log", "checkpoint")
    events = list(map(json.loads, gateway.cli_ok("log", "export", "--format=ocsf").splitlines()))
    known = gateway.cli("log", "--type=?").stderr.partition("none of:")[2].split()
    assert {event["unmapped"]["type"] for event in events} == set(known) - {"(bad_request)"}
    for event in {json.dumps(sorted(each["unmapped"])): each for each in events}.values():
        ocsf.check(event)
    denial = next(each for each in events if each["unmapped"].get("address") == "10.9.0.10")
    assert (denial["class_uid"], denial["action_id"], denial["disposition_id"]) == (4002, 2, 2)
    for mistake in ({"severity_id": 42}, {"host": "x"}, {"dst_endpoint": {"port": 80}}):
        with pytest.raises(AssertionError):
            ocsf.check(denial | mistake)


class OtlpReceiver(ScriptedServer):
    """An OTLP server. `respond` maps a request's records to the response's status, headers and
    body.
    """

    def __init__(self, world, respond):
        self.respond, self.entries = respond, []
        super().__init__(world, SIEM, 4318, self.serve)

    def serve(self, connection):
        while head := wire.read_head(connection).decode():
            size = int(head.lower().partition("content-length:")[2].split()[0])
            request = json.loads(wire.read_exactly(connection, size))
            entries = request["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
            status, headers, body = self.respond(
                [json.loads(e["body"]["stringValue"]) for e in entries]
            )
            self.entries += entries if status == 200 else []
            text = json.dumps(body)
            answer = f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(text)}\r\n\r\n{text}"
            connection.sendall(answer.encode())

    def seqs(self):
        return [json.loads(entry["body"]["stringValue"])["seq"] for entry in self.entries]


@pytest.fixture
def exporting(make_gateway):
    return make_gateway(audit={"exporters": [{"type": "otlp", "url": "http://raw.test:4318"}]})


def gaps(gateway):
    return [record["detail"] for record in gateway.records("--reason", "export_gap")]


def has_host(records, host):
    return any(record.get("host") == host for record in records)


@pytest.mark.parametrize("count", [1, "1"])
def test_an_otlp_partial_success_raises_one_alert_with_the_record_range(world, exporting, count):
    def respond(records):
        rejects = has_host(records, "a7.test") or any(r["type"] == "alert" for r in records)
        partial = {"rejectedLogRecords": count, "errorMessage": "too old\n"}
        return 200, "", {"partialSuccess": partial if rejects else {}}

    with OtlpReceiver(world, respond) as receiver:
        exporting.start().attach().query_many_names("a", 20)
        (gap,) = wait_for(lambda: gaps(exporting), "the alert")
        time.sleep(1)  # time for a second alert, if rejecting the first were to raise one
        assert gaps(exporting) == [gap] and len(set(receiver.seqs())) == len(receiver.seqs())
    first, last = map(
        int, re.fullmatch(r"otlp: .* 1 of records (\d+) to (\d+): too old.*", gap).groups()
    )
    assert first <= exporting.records("--host", "a7.test")[0]["seq"] <= last


@pytest.mark.parametrize("status", [400, 413])
def test_a_rejected_record_is_reported_and_does_not_block_later_records(world, exporting, status):
    def respond(records):
        return (
            status if has_host(records, "a7.test") or has_host(records, "a40.test") else 200,
            "",
            {},
        )

    with OtlpReceiver(world, respond) as receiver:
        exporting.start().attach().query_many_names("a", 50)
        wait_for(lambda: len(gaps(exporting)) == 2 and has_caught_up(exporting), "delivery")
        bad = [exporting.records("--host", f"a{n}.test")[0]["seq"] for n in (7, 40)]
        assert gaps(exporting) == [f"otlp: the receiver refuses records {n} to {n}" for n in bad]
        assert receiver.seqs() == [n for n in range(1, receiver.seqs()[-1] + 1) if n not in bad]


def test_no_record_is_lost_while_the_receiver_rejects_everything(world, exporting):
    with OtlpReceiver(world, lambda _: (400, "", {})) as receiver:
        exporting.start().attach().query_many_names("a", 20)
        wait_for(lambda: exporting.records("--reason", "export_failed"), "the alert")
        receiver.respond = lambda _: (200, "", {})
        wait_for(lambda: has_caught_up(exporting), "delivery")
        assert receiver.seqs() == list(range(1, receiver.seqs()[-1] + 1)) and not gaps(exporting)


def test_the_exporter_honours_retry_after(world, exporting):
    times = []

    def respond(_):
        times.append(time.monotonic())
        return (429, "Retry-After: 2\r\n", {}) if len(times) == 1 else (200, "", {})

    with OtlpReceiver(world, respond):
        exporting.start()
        wait_for(lambda: len(times) > 1, "the second try")
    assert times[1] - times[0] >= 2


def test_record_uids_do_not_repeat_after_the_state_is_wiped(world, exporting):
    with OtlpReceiver(world, lambda _: (200, "", {})) as receiver:
        exporting.start().stop()
        shutil.rmtree(exporting.state)
        exporting.start().stop()
    uids = [json.loads(entry["body"]["stringValue"])["uid"] for entry in receiver.entries]
    assert receiver.seqs().count(1) == 2 and len(set(uids)) == len(uids)
    attribute = {"key": "log.record.uid", "value": {"stringValue": uids[0]}}
    assert attribute in receiver.entries[0]["attributes"]
    events = exporting.cli_ok("log", "export", "--format=ocsf").splitlines()
    assert json.loads(events[0])["metadata"]["uid"] == uids[receiver.seqs().index(1, 1)]


def test_a_credential_in_a_path_is_neither_logged_nor_exported(world, make_gateway):
    gateway = make_gateway(audit={"redact": "/order/([0-9]+)", "exporters": ["stdout"]}).start()
    box = gateway.attach(allow=["ok.test"])
    for path in ("/bot1:AAsecretsecretsecret/send", "/order/77123456"):
        box.curl(f"http://ok.test{path}")
    paths = [record["path"] for record in gateway.records("--type", "http")]
    assert paths == ["/bot1:[redacted]/send", "/order/[redacted]"]
    gateway.stop()
    assert (
        "/bot1:[redacted]/send" in gateway.stderr_text() and "AAsecret" not in gateway.stderr_text()
    )
