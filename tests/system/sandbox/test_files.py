"""Moving files into and out of a sandbox: cp, mounts and volumes."""

import io
import os
import random
import tarfile

import pytest
from projects import ODD_NAME, tree, write_files

import postern
from lab import wire
from lab.netns import wait_for
from lab.sandbox import SMALL

PROCESS = ("--isolation", "process")


@pytest.fixture(scope="module")
def gateway(make_launcher):
    return make_launcher(
        files={"max_size": "8MiB", "max_count": 500},
        vm={"volume_size": "64MiB"},
        limits={"volumes": 6},
    )


@pytest.fixture
def box(sdk, isolation):
    return sdk.create(isolation=isolation, name="box", **SMALL)


def test_cp_in_and_back_out_preserves_files(gateway, box, tmp_path):
    files = {
        "large": random.Random(1).randbytes(3 << 20),
        "empty": "",
        f"a/{ODD_NAME}": "odd",
        "run": "#!",
    }
    source = write_files(tmp_path / "source", files)
    (source / "a" / "link").symlink_to("../large")
    (source / "run").chmod(0o4755)
    os.utime(source / "run", (1e9, 1e9))
    gateway.cli_ok("cp", source, "box:/new/place")
    gateway.cli_ok("cp", source / "run", "box:")
    assert box.run("stat -c '%U %a %Y' run /new/place/run").text == "user 755 1000000000\n" * 2
    gateway.cli_ok("cp", "box:/new/place", tmp_path / "back")
    gateway.cli_ok("cp", "box:/new/place", tmp_path / "back")
    gateway.cli_ok("cp", "box:/new/place/.", tmp_path / "contents")
    gateway.cli_ok("cp", "box:run", tmp_path / "renamed")
    box.download("/new/place", tmp_path / "sdk")
    assert (
        tree(source)
        == tree(tmp_path / "back" / "place")
        == tree(tmp_path / "contents")
        == tree(tmp_path / "sdk")
    )
    assert (tmp_path / "back" / "large").exists() and (tmp_path / "renamed").read_text() == "#!"
    missing = gateway.cli("cp", "box:nothing", tmp_path)
    assert missing.returncode == 2 and "file_unknown" in missing.stderr
    events = [(r["event"], r["path"]) for r in box.records(type="file")]
    assert events[:2] == [("upload", "/new/place"), ("done", "/new/place")] and events[-1] == (
        "abort",
        "nothing",
    )


def test_a_guests_files_cannot_escape_the_destination_directory(gateway, sdk, tmp_path):
    box, outside = (
        sdk.create(name="box", **SMALL),
        write_files(tmp_path / "outside", {"file": "safe"}),
    )
    script = f"""mkdir -p /d/sub /e/link; cd /d; ln -s {outside} absolute; ln -s ../../outside up
        ln -s .. sub/parent; ln -s sub/parent/.. chain; mknod device c 1 3; mkfifo pipe
        echo x >setuid; chmod 6755 setuid; echo evil | tee /e/link/file >/e/file"""
    box.run(script, user="root").check()
    done = gateway.cli("cp", "box:/d", tmp_path / "d")
    assert tree(tmp_path / "d") == {"sub/parent": "..", "setuid": b"x\n"}
    assert (tmp_path / "d" / "setuid").stat().st_mode & 0o7777 == 0o755
    assert done.returncode == 0 and done.stderr.count("left out") == 5
    (tmp_path / "d" / "link").symlink_to(outside)
    (tmp_path / "d" / "file").symlink_to(outside / "file")
    assert "cannot write link" in gateway.cli("cp", "box:/e/.", tmp_path / "d").stderr
    with pytest.raises(tarfile.TarError):
        box.download("/e", tmp_path / "d")
    assert tree(outside) == {"file": b"safe"}


def test_an_upload_follows_a_guests_symlink_only_with_the_users_rights(sdk):
    box = sdk.create(no_sudo=True, **SMALL)
    box.run("ln -s /etc etc; mkdir own; ln -s own fine").check()
    box.write("fine/f", "1")
    with pytest.raises(postern.BadRequest, match="Permission denied"):
        box.write("etc/planted", "x")
    with pytest.raises(postern.BadRequest, match="Permission denied"):
        box.read("/etc/shadow")
    assert box.read("own/f") == b"1" and box.read("/etc/shadow", user="root")


def test_a_file_that_is_overwritten_keeps_its_mode(sdk):
    box = sdk.create(isolation="process")
    box.run("mkdir bin; touch bin/tool; chmod 750 bin/tool").check()
    box.write("bin/tool", "new")
    assert box.run("stat -c %a bin/tool").text == "750\n"


def archive_of(*members):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for name, kind in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "/tmp"
            archive.addfile(member)
    return out.getvalue()


def test_oversized_transfers_and_bad_archives_are_refused_without_data_loss(gateway, sdk, tmp_path):
    box = sdk.create(isolation="process", name="box")
    box.write("kept", "old")
    box.run("head -c 9M /dev/zero >large; mkdir many; cd many; touch $(seq 501)").check()
    with pytest.raises(postern.TooLarge, match=r"files\.max_size"):
        box.write("kept", bytes(9 << 20))
    for name in ("large", "many"):
        assert gateway.cli("cp", f"box:{name}", tmp_path).returncode != 0
    assert not (tmp_path / "large").exists() and not list(tmp_path.rglob(".postern*"))
    with gateway.open_socket() as broken:
        head = wire.request("PUT", "p", "/v1/sandboxes/box/files?path=kept", "Content-Length: 100")
        broken.sendall(head + b"new")
        wait_for(lambda: box.run("ls -A | grep -c part").ok, "the upload to begin")
    wait_for(lambda: not box.run("ls -A | grep -c part").ok, "the upload to be undone")
    assert box.read("kept") == b"old"
    for upload, cause in [
        (archive_of(("../x", tarfile.REGTYPE)), "leads out"),
        (archive_of(("/x", tarfile.REGTYPE)), "leads out"),
        (archive_of(("l", tarfile.SYMTYPE), ("l/x", tarfile.REGTYPE)), "link is in the way"),
        (archive_of(("d", tarfile.CHRTYPE)), "not a file"),
        (archive_of(("x", tarfile.REGTYPE))[:512], "cut short"),
        (b"PK" * 512, "not a plain tar"),
    ]:
        with pytest.raises(postern.BadRequest, match=cause):
            query = {"path": "in", "format": "tar"}
            sdk._transport.call("PUT", "/v1/sandboxes/{}/files", box.id, query=query, upload=upload)


def test_transfers_are_confined_to_the_allowed_paths(make_gateway):
    own = make_gateway(files={"allowed_paths": ["/work/"]}).start()
    with postern.Client(own.state / "api.sock").create(isolation="process", workdir="/work") as box:
        box.write("a", "1")
        assert box.read("/work/a") == b"1"
        for path, problem in [
            ("/workshop/a", postern.Forbidden),
            ("/work/../etc/passwd", postern.BadRequest),
        ]:
            with pytest.raises(problem):
                box.read(path)


def test_a_mount_is_read_only_and_copy_in_and_copy_out_work(gateway, isolation, tmp_path):
    data = write_files(tmp_path / "data", {"f": "shared\n", "sub/g": "more\n"})
    script = """cat /data/f /in/sub/g /etc/one; touch /data/new; rm -f /data/f; chmod 777 /data/f
        mkdir out; echo made >out/x; echo y >y"""
    flags = [
        "--mount",
        f"{data}:/data",
        "--copy-in",
        f"{data}:/in",
        "--copy-in",
        f"{data}/f:/etc/one",
    ]
    flags += ["--copy-out", f"out:{tmp_path}/results", "--copy-out", f"y:{tmp_path}/results"]
    done = gateway.cli(
        "run", "--isolation", isolation, "--memory=160M", "--disk=64M", *flags, "sh", "-c", script
    )
    assert (done.returncode, done.stdout) == (0, "shared\nmore\nshared\n")
    assert done.stderr.count("Read-only file system") == 3
    assert tree(tmp_path / "results") == {"x": b"made\n", "y": b"y\n"} and len(tree(data)) == 2


def test_a_copied_out_directory_does_not_overwrite_the_destinations_files(gateway, tmp_path):
    write_files(tmp_path, {"mine": "kept"})
    script = "mkdir report all; echo evil >report/mine; echo 1 >all/asked"
    copies = [f"--copy-out={source}:{tmp_path}" for source in ("report", "all/.")]
    gateway.cli_ok("run", *PROCESS, *copies, "sh", "-c", script)
    assert tree(tmp_path) == {"mine": b"kept", "report/mine": b"evil\n", "asked": b"1\n"}


def test_a_missing_copy_in_source_fails_before_a_sandbox_is_created(gateway, tmp_path):
    before = gateway.records("--type", "sandbox")
    done = gateway.cli("run", *PROCESS, f"--copy-in={tmp_path}/missing:/tmp/x", "true")
    assert done.returncode != 0 and f"{tmp_path}/missing" in done.stderr
    assert gateway.records("--type", "sandbox") == before


def test_a_mount_cannot_be_filled_after_a_command(sdk, isolation, tmp_path):
    box = sdk.create(
        isolation=isolation, mounts={"/data": write_files(tmp_path, {"f": "1"})}, **SMALL
    )
    assert box.run("cat /data/f").text == "1"
    with pytest.raises(postern.BadRequest, match="before the first command"):
        box.upload(tmp_path, "/data")


def test_a_failed_copy_out_keeps_the_sandbox_and_its_files(gateway, sdk, tmp_path):
    (tmp_path / "file").touch()
    done = gateway.cli(
        "run",
        *PROCESS,
        "--name",
        "w",
        "--copy-out",
        f"x:{tmp_path}/file/x",
        "sh",
        "-c",
        "echo 1 >x",
    )
    assert done.returncode == 125 and "kept until its work is pulled" in done.stderr
    assert sdk.get("w").read("x") == b"1\n"


def test_a_volume_persists_has_one_writer_and_belongs_to_its_tenant(gateway, sdk, isolation):
    options = {"isolation": isolation, "volumes": {isolation: "/v"}, **SMALL}
    with sdk.create(tenant="a", **options) as first:
        first.run("mkdir /v/d; echo 1 >/v/d/f").check()
        with pytest.raises(postern.VolumeBusy, match=first.name):
            sdk.create(tenant="a", **options)
        with pytest.raises(postern.VolumeBusy):
            sdk.delete_volume(isolation, "a")
    gateway.stop()
    gateway.start()
    with (
        sdk.create(tenant="b", **options | {"isolation": "process"}) as other_tenant,
        sdk.create(tenant="a", **options) as second,
    ):
        assert other_tenant.run("ls -A /v").check().text == ""
        assert second.run("echo 2 >>/v/d/f; cat /v/d/f").text == "1\n2\n"
        assert second.run("cat /dev/zero >/v/large").outcome == "disk_full"
    other = "process" if isolation == "microvm" else "microvm"
    with pytest.raises(postern.WrongState, match=f"for {isolation} isolation"):
        sdk.create(tenant="a", **options | {"isolation": other})
    assert gateway.cli_ok("volume", "ls").count("64.0 MiB  ") >= 2
    refused = gateway.cli("volume", "rm", isolation)
    assert refused.returncode == 2 and "add --tenant a" in refused.stderr
    for volume in sdk.volumes():
        gateway.cli_ok("volume", "rm", volume["name"], "--tenant", volume["tenant"])
    assert sdk.volumes() == [] == list(gateway.state.glob("control/volumes/*"))


@pytest.mark.parametrize("limits", [{"disk": "1GiB"}, {"volumes": 1}])
def test_a_sandbox_that_a_quota_refuses_leaves_no_volume(make_gateway, limits):
    client = postern.Client(make_gateway(limits=limits).start().state / "api.sock")
    with pytest.raises(postern.AtCapacity):
        client.create(isolation="process", volumes={"a": "/a", "b": "/b"})
    assert client.volumes() == []
