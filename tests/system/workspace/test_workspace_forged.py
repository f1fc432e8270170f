"""A guest that has replaced its agent can send any file list and any archive.

Here a relay in front of the API socket forges them. That bypasses the keeper's checks too, so the
tests exercise the CLI's own checks.
"""

import contextlib
import io
import select
import shutil
import socketserver
import subprocess
import tarfile
import threading

import pytest
from projects import COMMIT, FIRST_FILES, WORK, tree, write_files


@pytest.fixture(scope="module")
def gateway(make_launcher):
    return make_launcher()


@contextlib.contextmanager
def forging(gateway, directory, answers):
    """Yields a state directory whose API socket forges the `files` responses in `answers`, by
    format.
    """

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            client, piece = self.request, self.request.recv(65536)
            for name, body in answers.items():
                if f"format={name}".encode() in piece.partition(b"\r\n")[0]:
                    head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n"
                    client.sendall(head.encode() + body)
                    with contextlib.suppress(ConnectionError):
                        while client.recv(65536):
                            continue
                    return
            with gateway.open_socket() as server, contextlib.suppress(ConnectionError):
                source = client
                while piece:
                    (server if source is client else client).sendall(piece)
                    source = select.select([client, server], [], [], 60)[0][0]
                    piece = source.recv(65536)

    directory.mkdir()
    with socketserver.ThreadingUnixStreamServer(str(directory / "api.sock"), Relay) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield directory
        finally:
            server.shutdown()


def manifest_of(*records):
    return "".join(f"{record}\0" for record in (*records, "= 0 0 1 ")).encode()


def archive_of(*entries):
    """Builds a tar archive. Each entry is a file's name, or a tuple (name, type, link target)."""
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for entry in entries:
            member = tarfile.TarInfo(entry if isinstance(entry, str) else entry[0])
            if not isinstance(entry, str):
                member.type, member.linkname = entry[1:]
            archive.addfile(member)
    return out.getvalue()


def forgeries(outside):
    link, hard_link = tarfile.SYMTYPE, tarfile.LNKTYPE
    return {
        "a listed path that climbs": {"manifest": manifest_of("f 644 1 1 ../outside/f")},
        "a listed path from the root": {"manifest": manifest_of(f"f 644 1 1 {outside}/f")},
        "a file listed below a link": {"manifest": manifest_of("l 777 1 1 a", "f 644 1 1 a/f")},
        "a path listed twice": {"manifest": manifest_of("l 777 1 1 a", "d 755 0 1 a")},
        "a list that is cut short": {"manifest": b"f 644 1 1 a\0"},
        "a record with no end": {"manifest": b"f 644 1 1 " + b"a" * (20 << 20)},
        "an entry that climbs": {"collect": archive_of("../" * 20 + f"{outside}/f")},
        "an entry from the root": {"collect": archive_of(f"{outside}/f")},
        "an entry below a link": {"collect": archive_of(("a", link, str(outside)), "a/f")},
        "a hard link": {"collect": archive_of(("new.txt", hard_link, f"{outside}/f"))},
        "a device": {"collect": archive_of(("new.txt", tarfile.CHRTYPE, ""))},
        "an archive that is cut short": {"collect": archive_of("new.txt")[:512]},
    }


@pytest.mark.parametrize("kind", forgeries(""))
def test_a_forged_manifest_or_archive_is_refused_and_changes_nothing(
    gateway, project, tmp_path, kind
):
    outside = write_files(tmp_path / "outside", {"f": "safe"})
    project.create()
    project.exec(WORK)
    before = project.state()
    with forging(gateway, tmp_path / "relay", forgeries(outside)[kind]) as state:
        refused = project.cli("workspace", "pull", "w", f"--state-dir={state}")
    assert refused.returncode in (1, 2) and refused.stderr.startswith("postern: "), refused.stderr
    assert (project.state(), tree(outside)) == (before, {"f": b"safe"})
    assert project.work() == {"w": "waiting"}
    project.pull()
    assert project.files()["new.txt"] == b"x\n"


def test_only_requested_files_are_taken_from_an_archive(gateway, project, tmp_path):
    project.create()
    project.exec(f"{WORK}; echo >other")
    unrequested = (".envrc", ".git/config", ".git/hooks/pre-commit", "edit")
    answer = archive_of(*unrequested, "new.txt", ("other", tarfile.SYMTYPE, "/etc/passwd"))
    before, config = project.files(), (project.root / ".git/config").read_text()
    with forging(gateway, tmp_path / "relay", {"collect": answer}) as state:
        project.pull(f"--state-dir={state}")
    assert project.files() == before | {"new.txt": b""} and project.work() == {"w": "waiting"}
    assert (project.root / ".git/config").read_text() == config
    assert not (project.root / ".git/hooks/pre-commit").exists()


def test_a_pull_that_does_not_fit_on_the_folders_disk_is_refused(project, tmp_path):
    (disk := tmp_path / "small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "lab", disk], check=True)
    try:
        small = project.at(disk).init(FIRST_FILES)
        small.create()
        small.exec(f"{WORK}; {COMMIT}; head -c 3M /dev/urandom >large")
        before = small.state()
        refused = small.cli("workspace", "pull", "w")
        assert refused.returncode != 0 and "No space left" in refused.stderr
        assert small.state() == before and shutil.disk_usage(disk).free > 1 << 20
        subprocess.run(["mount", "-o", "remount,size=8m", disk], check=True)
        small.pull()
        assert small.log() == ["guest", "first"] and len(small.files()["large"]) == 3 << 20
    finally:
        subprocess.run(["umount", disk], check=True)
