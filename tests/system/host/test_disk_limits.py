"""No sandbox, volume, snapshot, kept output or cached file can take the whole disk."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from projects import FIRST_FILES, WORK, Project

import postern
from lab.archive import HOST, Archive, pool_path
from lab.debian import ImageCache
from lab.disk import MIB
from lab.gateway import merged
from lab.netns import wait_for

RESERVE = 32 * MIB
WRITE_TOO_MUCH = "dd if=/dev/zero of={} bs=1M count=300 conv=fsync"
WRITE_SOME = "head -c 2M /dev/urandom >{0}; sync {0}; sha256sum <{0}"
READ_FROM_DISK = "dd if={} iflag=direct bs=1M status=none | sha256sum"


@pytest.fixture
def launcher(world, mirror, on_disk, tmp_path):
    """A factory that starts a gateway on the small disk, with its images stored elsewhere."""

    def start(**config):
        gateway = on_disk(**merged(mirror.config, config))
        (gateway.state / "images").mkdir(parents=True)
        (tmp_path / "images").mkdir()
        subprocess.run(
            ["mount", "--bind", tmp_path / "images", gateway.state / "images"], check=True
        )
        ImageCache(world, "default").install(gateway.start())
        return gateway, postern.Client(gateway.state / "api.sock")

    return start


def used_by(*paths):
    listing = subprocess.check_output(["du", "--total", "--block-size=1", *paths], text=True)
    return int(listing.split()[-2])


def readable_size(box, path):
    """Reads a whole file back with direct I/O, and returns its size."""
    read = f"dd if={path} iflag=direct bs=1M status=none | wc -c"
    size, readable = box.run(f"stat -c %s {path}; {read}").check().text.split()
    assert size == readable
    return int(size)


def test_a_sandbox_that_writes_too_much_gets_an_error_and_harms_no_other(disk, launcher, isolation):
    gateway, client = launcher()
    attached, other = gateway.attach(allow=["ok.test"]), client.create(isolation="process")
    greedy = client.create(isolation=isolation)
    digest = greedy.run(WRITE_SOME.format("first")).check().text
    result = greedy.run(WRITE_TOO_MUCH.format("big"))
    assert result.outcome == "disk_full" and b"No space left on device" in result.stderr
    assert greedy.run(READ_FROM_DISK.format("first")).text == digest
    assert readable_size(greedy, "big") > 100 * MIB and disk.free > RESERVE + 32 * MIB

    other.run(WRITE_SOME.format("own")).check()
    assert attached.curl("-f", "http://ok.test/").returncode == 0
    gateway.cli_ok("run", "--isolation=process", "--", "sh", "-c", WRITE_SOME.format("new"))
    wait_for(lambda: gateway.records("--reason=disk_low"), "the alert")

    greedy.run("rm big").check()
    wait_for(lambda: disk.free > 200 * MIB, "the room to be given back")
    greedy.run("dd if=/dev/zero of=again bs=1M count=50 conv=fsync").check()


WRITERS = {
    "fast": WRITE_TOO_MUCH.format("big"),
    "cached": "head -c 300M /dev/zero >big",
    "slow": "for i in $(seq 300); do head -c 1M /dev/zero >>big || exit; sleep 0.02; done",
}


@pytest.mark.parametrize(
    ("isolation", "count", "writer"),
    [("microvm", 2, "fast"), *(("process", 3, writer) for writer in WRITERS)],
)
def test_concurrent_writers_leave_the_disk_reserve_free(disk, launcher, isolation, count, writer):
    gateway, client = launcher()
    attached = gateway.attach(allow=["ok.test"])
    boxes = [client.create(isolation=isolation) for _ in range(count)]
    with ThreadPoolExecutor(count) as pool:
        results = list(pool.map(lambda box: box.run(WRITERS[writer]), boxes))
    assert {result.outcome for result in results} == {"disk_full"}
    sizes = [readable_size(box, "big") for box in boxes]
    assert sum(sizes) > 80 * MIB and disk.free > RESERVE
    assert attached.curl("-f", "http://ok.test/").returncode == 0


def test_a_sandboxs_disk_and_volumes_share_one_allocation(disk, launcher):
    _, client = launcher()
    box = client.create(isolation="process", volumes={"v": "/v", "w": "/w"})
    paths = ["big", "/v/big", "/w/big"]
    writes = " & ".join(f"head -c 120M /dev/zero >{path}" for path in paths)
    assert box.run(f"{writes}; status=$?; wait; exit $status").outcome == "disk_full"
    assert sum(readable_size(box, path) for path in paths) > 100 * MIB
    assert disk.free > RESERVE + 32 * MIB


def test_a_volume_filled_by_repeated_runs_can_still_be_emptied(disk, on_disk):
    gateway = on_disk().start()
    run = ["run", "--isolation=process", "--volume=v:/v", "--", "sh", "-c"]
    for number in range(4):
        assert "No space left" in gateway.cli(*run, WRITE_TOO_MUCH.format(f"/v/{number}")).stderr
    assert RESERVE + 32 * MIB < disk.free < 120 * MIB
    gateway.cli_ok(*run, "rm /v/[0-9]")
    wait_for(lambda: disk.free > 200 * MIB, "the room to be given back")


def test_disk_reservations_survive_a_gateway_restart(disk, launcher):
    gateway, client = launcher()
    first = client.create(isolation="process")
    gateway.stop()
    gateway.start()
    boxes = [first, client.create(isolation="process")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda box: box.run(WRITERS["cached"]), boxes))
    assert sum(readable_size(box, "big") for box in boxes) > 80 * MIB and disk.free > RESERVE


def test_a_write_to_a_volume_is_stored_or_refused(disk, launcher, isolation):
    _, client = launcher()
    box = client.create(isolation=isolation, volumes={"v": "/v"})
    digest = box.run(WRITE_SOME.format("/v/first")).check().text
    with disk.filled(leave=20 * MIB):
        result = box.run("head -c 40M /dev/zero >/v/data")
        assert result.outcome == "disk_full" and disk.free > 16 * MIB
    box.run("head -c 40M /dev/zero >/v/data").check()
    assert box.run(WRITE_TOO_MUCH.format("/v/big")).outcome == "disk_full" and disk.free > RESERVE
    box.delete()
    again = client.create(isolation=isolation, volumes={"v": "/v"})
    assert again.run(READ_FROM_DISK.format("/v/first")).text == digest


@pytest.mark.parametrize("path", ["/v/data", "data"])
def test_a_write_lost_to_a_full_host_disk_is_reported_as_disk_full(disk, on_disk, path):
    gateway = on_disk().start()
    box = postern.Client(gateway.state / "api.sock").create(
        isolation="process", volumes={"v": "/v"}
    )
    with box.open(f"head -c 40M /dev/urandom >{path}; echo; read go") as session:
        next(iter(session))
        with disk.filled():
            session.write(b"\n")
            result = session.wait()
    assert (result.outcome, result.ok) == ("disk_full", False)


def test_a_guest_that_lifts_its_own_disk_limit_is_stopped_before_the_reserve(disk, launcher):
    gateway, client = launcher()
    box = client.create()
    digest = box.run(WRITE_SOME.format("first")).check().text
    lift = "for file in /sys/fs/ext4/vd*/reserved_clusters; do echo 0 >$file; done"
    append = "dd if=/dev/zero of=big bs=1M count=2 oflag=append conv=notrunc,fsync status=none"
    result = box.run(f"for i in $(seq 150); do {lift}; {append}; done", user="root")
    assert result.outcome == "disk_full" and box.inspect()["state"] == "stopped"
    assert disk.free > RESERVE
    first = subprocess.run(["sha256sum"], input=box.read("first"), capture_output=True)
    assert first.stdout.decode() == digest


def test_a_snapshot_that_may_not_fit_is_refused(disk, launcher):
    gateway, client = launcher()
    box = client.create()
    with pytest.raises(postern.DiskFull, match="can spare"):
        box.snapshot("warm")
    assert box.run("echo on").text == "on\n"
    wait_for(lambda: not list(gateway.state.glob("control/snapshots/*")), "its files to go")


def test_the_cache_evicts_files_before_it_fills_the_disk(world, disk, on_disk):
    sizes = {f"p{number}": 30 * MIB for number in range(8)} | {"huge": 190 * MIB}
    with Archive(world) as archive:
        archive.publish({(name, "1.0"): name.encode() + bytes(sizes[name]) for name in sizes})
        box = on_disk(**archive.config).start().attach("--packages=apt")
        for name in sizes:
            fetched = box.curl("-fo/dev/null", f"http://{HOST}/debian/{pool_path(name)}")
            assert (fetched.returncode == 0) == (name != "huge"), fetched.stderr
            assert disk.free > RESERVE + 32 * MIB


def test_limits_disk_counts_volumes_and_kept_output(make_gateway):
    gateway = make_gateway(limits={"disk": "100MiB"}).start()
    client = postern.Client(gateway.state / "api.sock")
    box = client.create(isolation="process", disk="64MiB", volumes={"v": "/v"})
    for _ in range(6):
        box.exec("head -c 20M /dev/zero; head -c 20M /dev/zero >&2").wait()
    assert len(gateway.cli("output", box.id).stdout) == 8 * MIB
    for path in ("/v/big", "big"):
        assert box.run(WRITE_TOO_MUCH.format(path)).outcome == "disk_full"
    used = used_by(gateway.state / "sandboxes", gateway.state / "control/volumes")
    assert 90 * MIB < used < 101 * MIB

    box.delete()
    with pytest.raises(postern.AtCapacity, match=r"limits\.disk"):
        client.create(isolation="process", disk="80MiB")
    gateway.cli_ok("volume", "rm", "v")
    client.create(isolation="process", disk="80MiB")


def test_limits_disk_holds_for_several_volumes_together(make_gateway):
    gateway = make_gateway(limits={"disk": "200MiB"}).start()
    volumes = {name: f"/{name}" for name in "abc"}
    box = postern.Client(gateway.state / "api.sock").create(
        isolation="process", disk="64MiB", volumes=volumes
    )
    empty = used_by(gateway.state / "control/volumes")
    result = box.run("for name in a b c; do head -c 120M /dev/zero >/$name/big; done")
    assert result.outcome == "disk_full" and box.inspect()["state"] == "running"
    assert 64 * MIB < used_by(gateway.state / "control/volumes") - empty < 137 * MIB


def test_limits_disk_counts_snapshots(make_launcher):
    gateway = make_launcher(limits={"disk": "100MiB"})
    box = postern.Client(gateway.state / "api.sock").create(memory="160MiB", disk="64MiB")
    with pytest.raises(postern.DiskFull, match=r"limits\.disk"):
        box.snapshot("warm")
    wait_for(lambda: not os.listdir(gateway.state / "control/snapshots"), "its files to go")


def test_a_disk_full_refusal_names_the_sandboxes_kept_for_their_work(disk, on_disk, tmp_path):
    project = Project(on_disk().start(), tmp_path / "project").init(FIRST_FILES)
    project.run(WORK, "--review")
    with disk.filled(leave=RESERVE):
        refused = project.cli("run", "--isolation=process", "true")
        assert "disk is full" in refused.stderr and "kept for their work: w;" in refused.stderr
        project.pull()
    assert project.files()["new.txt"] == b"x\n"


def test_a_pull_on_a_full_disk_names_the_cause_and_keeps_the_work(disk, on_disk, tmp_path):
    project = Project(on_disk().start(), tmp_path / "project").init(FIRST_FILES)
    project.run(WORK, "--review")
    with disk.filled():
        wait_for(lambda: project.gateway.api("GET", "/readyz")[0] == 503, "it to be found full")
        assert "(disk_full)" in project.cli("workspace", "pull", "w").stderr
    wait_for(lambda: project.gateway.api("GET", "/readyz")[0] == 200, "room")
    project.pull()
    assert project.files()["new.txt"] == b"x\n"
