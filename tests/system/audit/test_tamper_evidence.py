"""Tamper evidence in the audit log: signatures, each kind of tampering, and pruning."""

import base64
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest

from lab.audit import lines_of, segments
from lab.gateway import Gateway
from lab.netns import wait_for
from lab.paths import PROGRAMS, ROOT

MANUAL = ROOT / "docs" / "audit.md"
SMALL = {"segment_size": "4KiB", "checkpoint_interval": "1h"}


@pytest.fixture(scope="module")
def sample_logs(world):
    """Makes logs signed by one key: "whole", an early "backup" of it, a "fork" of that, and a
    "twin".

    The twin is an unrelated log. `kept` is a checkpoint from the middle of the whole log.
    """
    with Gateway(world, PROGRAMS, audit=SMALL) as gateway:
        box = gateway.start().attach()
        box.query_many_names("first", 40)
        gateway.stop()
        shutil.copytree(gateway.state / "audit", gateway.directory / "backup")
        gateway.start()
        box.query_many_names("second", 40)
        kept = gateway.write("kept.json", gateway.cli_ok("log", "checkpoint"))
        box.query_many_names("third", 15)
        gateway.stop()
        for name, start in (("whole", None), ("twin", None), ("fork", "backup")):
            if name != "whole":
                if start:
                    shutil.copytree(gateway.directory / start, gateway.state / "audit")
                gateway.start()
                box.query_many_names(name, 120)
                gateway.stop()
            (gateway.state / "audit").rename(gateway.directory / name)
        key = gateway.state / "keys/public/audit.pem"
        yield SimpleNamespace(gateway=gateway, kept=kept, key=key, logs=gateway.directory)


class LogCopy:
    def __init__(self, sample_logs, directory, name="whole"):
        self.sample_logs, self.state = sample_logs, directory
        shutil.copytree(sample_logs.logs / name, directory / "audit")
        self.lines = lines_of(directory)

    def store(self, lines):
        """Writes `lines` over the segments, with the same number of lines in each as before."""
        for path in segments(self.state):
            count = path.read_bytes().count(b"\n") if path != segments(self.state)[-1] else None
            path.write_bytes(b"".join(line + b"\n" for line in lines[:count]))
            lines = lines[count:]

    def verify(self, *flags):
        arguments = ("log", "verify", self.state / "audit", "--json", "--key", self.sample_logs.key)
        done = self.sample_logs.gateway.cli(*arguments, *flags)
        result = json.loads(done.stdout)
        assert done.returncode == (not result["verified"])
        return result

    def line_at(self, result):
        lines = (self.state / "audit" / result["file"]).read_bytes().splitlines()
        return lines[result["line"] - 1]


@pytest.fixture
def copy(sample_logs, tmp_path):
    return LogCopy(sample_logs, tmp_path)


def rechained(lines):
    head, result = "0" * 64, []
    for seq, line in enumerate(lines, 1):
        line = re.sub(rb'"seq":\d+', b'"seq":%d' % seq, line)
        result.append(line[:-66] + head.encode() + b'"}')
        head = hashlib.sha256(result[-1]).hexdigest()
    return result


def is_checkpoint(line):
    return b'"type":"checkpoint"' in line


def edited(lines):
    assert b'"deny"' in lines[20]
    return [*lines[:20], lines[20].replace(b'"deny"', b'"allow"'), *lines[21:]]


def rechained_with_checkpoints(lines):
    """Recomputes the hash chain, and also updates the chain head in each checkpoint."""
    for number in range(1, len(lines)):
        if is_checkpoint((lines := rechained(lines))[number]):
            head = b'"head":"%s"' % lines[number][-66:-2]
            lines[number] = re.sub(rb'"head":"\w+"', head, lines[number])
    return rechained(lines)


def unsigned(lines):
    return rechained([*lines[:20], *(line for line in lines[20:] if not is_checkpoint(line))])


# Each kind of tampering affects record 21.
TAMPERING = {
    "edit": (edited, "broken_chain"),
    "deletion": (lambda lines: lines[:20] + lines[21:], "out_of_sequence"),
    "insertion": (lambda lines: [*lines[:21], *lines[20:]], "out_of_sequence"),
    "reordering": (
        lambda lines: [*lines[:20], lines[21], lines[20], *lines[22:]],
        "out_of_sequence",
    ),
    "junk": (lambda lines: [*lines[:20], b"\xff\x1b[2J", *lines[20:]], "not_a_record"),
    "recomputed chain": (lambda lines: rechained(edited(lines)), "recomputed"),
    "recomputed with its checkpoints": (
        lambda lines: rechained_with_checkpoints(edited(lines)),
        "bad_signature",
    ),
    "recomputed without them": (lambda lines: unsigned(edited(lines)), "unsigned"),
}


@pytest.mark.parametrize("name", TAMPERING)
def test_verify_detects_and_locates_each_kind_of_tampering(copy, name):
    change, kind = TAMPERING[name]
    assert copy.verify()["unsigned"] == 0
    copy.store(change(copy.lines))
    result = copy.verify()
    first, last = result["suspect"]
    assert result["kind"] == kind and first <= 21 <= last
    if not name.startswith("recomputed"):
        assert last - first <= 1 and copy.line_at(result) in change(copy.lines)[20:22]


def test_verify_fails_on_records_long_after_the_last_checkpoint(copy):
    # keep one segment, which can then hold any number of lines
    for path in segments(copy.state)[1:]:
        path.unlink()
    lines = unsigned(copy.lines)[:-1]
    copy.store(lines)
    assert copy.verify()["unsigned"] > 90
    start = next(line for line in lines if b'"event":"start"' in line)

    def ending_in(*ends):
        dated = (line.replace(b'"time":"2', b'"time":"' + digit) for line, digit in ends)
        copy.store(rechained([*lines, *dated]))
        return copy.verify().get("kind")

    assert ending_in((lines[20], b"3")) == "unsigned"
    # a start record explains the gap: the gateway was down
    assert ending_in((lines[20], b"3"), (start, b"3")) is None
    assert ending_in((lines[20], b"3"), (start, b"4")) == "unsigned"
    assert ending_in((start, b"4"), (lines[20], b"3")) == "unsigned"
    assert ending_in((lines[20], b"3"), (start, b"x")) == "unsigned"


@pytest.mark.parametrize(
    ("number", "kind"), [(0, "start_removed"), (2, "out_of_sequence")], ids=["first", "inner"]
)
def test_verify_detects_a_missing_segment(copy, number, kind):
    gone, after = segments(copy.state)[number : number + 2]
    gone.unlink()
    result = copy.verify()
    assert (result["kind"], result["file"]) == (kind, after.name)
    assert result["suspect"] == [int(gone.stem), int(after.stem) - 1]


def test_verify_detects_a_segment_from_another_log_with_the_same_key(sample_logs, copy):
    own = segments(copy.state)[2]
    first, count = int(own.stem), own.read_bytes().count(b"\n")
    twin = b"".join(path.read_bytes() for path in sorted(sample_logs.logs.glob("twin/*.jsonl")))
    own.write_bytes(b"".join(twin.splitlines(keepends=True)[first - 1 : first - 1 + count]))
    result = copy.verify()
    assert (result["kind"], result["file"], result["line"]) == ("broken_chain", own.name, 1)


@pytest.mark.parametrize("compress_after", ["never", "1s"])
def test_verify_detects_an_index_that_hides_records(make_gateway, compress_after):
    gateway = make_gateway(audit=SMALL | {"compress_after": compress_after}).start()
    gateway.attach().query_many_names("hidden", 40)
    gateway.cli_ok("log", "checkpoint")
    ending = ".jsonl" if compress_after == "never" else ".jsonl.zst"
    index = min(wait_for(lambda: list(gateway.state.glob(f"audit/index/*{ending}.index")), "one"))
    gateway.stop()
    everything = gateway.records("--type=dns")
    gateway.cli_ok("log", "verify")

    rows = 2048  # each row is one byte, in a segment with so few blocks
    index.write_bytes(index.read_bytes()[:-rows] + bytes(rows))
    assert len(gateway.records("--type=dns")) < len(everything)
    result = json.loads(gateway.cli("log", "verify", "--json").stdout)
    assert result["kind"] == "bad_index" and f"index/{index.name}" in result["fault"]
    index.unlink()
    assert gateway.records("--type=dns") == everything
    gateway.cli_ok("log", "verify")


def test_verify_rejects_a_log_signed_by_another_key(copy, make_gateway):
    other_gateway = make_gateway().start()
    done = other_gateway.cli("log", "verify", copy.state / "audit", "--json", "--key", "/dev/null")
    assert done.returncode == 2 and "no Ed25519 public key" in done.stderr
    other_gateway.stop()
    shutil.rmtree(other_gateway.state / "audit")
    shutil.copytree(copy.state / "audit", other_gateway.state / "audit")
    assert json.loads(other_gateway.cli("log", "verify", "--json").stdout)["kind"] == "unknown_key"
    unpinned = other_gateway.cli("log", "verify", copy.state / "audit")
    assert unpinned.returncode == 0 and "give --key" in unpinned.stderr


@pytest.mark.parametrize(
    ("log", "kind"), [("backup", "truncated"), ("fork", "rolled_back"), ("twin", "other_log")]
)
def test_only_a_saved_checkpoint_detects_rollback_and_replacement(sample_logs, tmp_path, log, kind):
    copy = LogCopy(sample_logs, tmp_path, log)
    assert copy.verify()["verified"]
    assert copy.verify("--checkpoint", sample_logs.kept)["kind"] == kind


def test_only_a_saved_checkpoint_detects_truncation(sample_logs, copy):
    kept = json.loads(sample_logs.kept.read_text())
    assert copy.lines[kept["length"]].decode() == sample_logs.kept.read_text().strip()
    reworded = sample_logs.gateway.write(
        "pretty.json", json.dumps([kept], indent=2, sort_keys=True)
    )
    assert copy.verify("--checkpoint", reworded)["checkpoints_matched"] == 1
    for path in segments(copy.state):
        if int(path.stem) >= kept["length"] - 3:
            path.unlink()
    copy.store(copy.lines[: kept["length"] - 3])
    assert copy.verify()["verified"]
    result = copy.verify("--checkpoint", sample_logs.kept)
    assert (result["kind"], result["suspect"]) == (
        "truncated",
        [kept["length"] - 2, kept["length"]],
    )

    forged = sample_logs.gateway.write("forged.json", json.dumps(kept | {"length": 5}))
    done = sample_logs.gateway.cli("log", "verify", copy.state / "audit", "--checkpoint", forged)
    assert done.returncode == 2 and "signature does not hold" in done.stderr


def test_the_manuals_openssl_recipe_verifies_a_checkpoint(sample_logs, tmp_path):
    kept = json.loads(sample_logs.kept.read_text())
    (template,) = re.findall(r"```text\n(postern checkpoint.*?)```", MANUAL.read_text(), re.DOTALL)
    text = re.sub(r"[A-Z_]{3,}", lambda name: str(kept[name[0].lower()]), template)
    (tmp_path / "text").write_text(text)
    (tmp_path / "signature").write_bytes(base64.b64decode(kept["signature"]))
    command = "openssl pkeyutl -verify -pubin -rawin -in text -sigfile signature -inkey"
    subprocess.run([*command.split(), sample_logs.key], cwd=tmp_path, check=True)


def test_an_idle_gateway_signs_checkpoints_regularly_even_after_keyd_hangs(make_gateway):
    gateway = make_gateway(audit={"checkpoint_interval": "1s"}).start()

    def count():
        return len(gateway.records("--type", "checkpoint"))

    wait_for(lambda: count() >= 3, "three checkpoints")
    os.kill(*gateway.pids("keyd"), signal.SIGSTOP)
    before = count()
    wait_for(lambda: count() > before + 1, "more of them")
    gateway.restart_worker("auditd")
    gateway.cli_ok("log", "checkpoint")
    assert len({r["log"] for r in gateway.records("--type", "checkpoint")}) == 1
    assert gateway.api("POST", "/v1/log/verify")[1]["verified"]


def test_retention_prunes_under_a_signed_record_and_keeps_policies_in_use(make_gateway):
    gateway = make_gateway(audit=SMALL | {"retention": "30d"}).start()
    box = gateway.attach(allow=["ok.test"])
    early = gateway.write("early.json", gateway.cli_ok("log", "checkpoint"))
    box.query_many_names("old", 60)
    gateway.records()
    old, young = segments(gateway.state)[:2], segments(gateway.state)[2]
    for path in old:
        os.utime(path, (time.time() - 31 * 86400,) * 2)
    gateway.reload()
    wait_for(lambda: segments(gateway.state)[0] == young, "pruning")
    prunes = gateway.records("--type", "prune")
    assert [r["length"] + 1 for r in prunes] == [int(old[1].stem), int(young.stem)]
    done = gateway.cli("log", "verify", "--json", "--checkpoint", early)
    assert json.loads(done.stdout)["pruned"] == prunes[-1]["length"] and done.returncode == 0
    assert "has been pruned" in done.stderr and not list(gateway.state.glob(f"*/*/{old[0].stem}*"))

    gateway.configure(audit=SMALL | {"retention": "2s"})
    gateway.reload()
    wait_for(lambda: not gateway.records("--type", "dns"), "the rest to be pruned")
    wait_for(lambda: gateway.records("--type", "policy"), "the policy's text")


def test_max_size_compresses_segments_before_pruning_them(make_gateway):
    gateway = make_gateway(audit={"max_size": "128KiB"}).start()
    box = gateway.attach()

    def size():
        return gateway.api("GET", "/v1/log")[1]["size"]

    def first_kept():
        return int(segments(gateway.state)[0].name.partition(".")[0])

    box.query_many_names("a", 400)
    wait_for(lambda: list(gateway.state.glob("audit/*.zst")) and size() < 128 << 10, "packing")
    assert len(gateway.records("--type", "dns")) == 400
    box.query_many_names("b", 1500)
    wait_for(lambda: first_kept() > 401 and size() <= 128 << 10, "pruning")
    gateway.stop()
    assert sum(path.stat().st_size for path in gateway.state.glob("audit/**/*.*")) < 140 << 10
    assert json.loads(gateway.cli_ok("log", "verify", "--json"))["pruned"] > 400

    packed = segments(gateway.state)[0]
    packed.write_bytes(packed.read_bytes()[:-9])
    result = json.loads(gateway.cli("log", "verify", "--json").stdout)
    assert (result["kind"], result["file"]) == ("not_a_record", packed.name)
