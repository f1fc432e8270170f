"""What AWS's S3 demands and SeaweedFS does not, against a stand-in built from its reference."""

import base64
import hashlib

import pytest

from lab import wire
from lab.netns import wait_for
from lab.origin import scripted_origin


class StrictBucket:
    """An empty bucket in eu-west-1 that has Object Lock, and takes one set of temporary keys."""

    def __init__(self):
        self.stored = []

    def judge(self, method, fields, body):
        if "/eu-west-1/s3/" not in fields["authorization"]:
            return 400, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>"
        if (
            "=ASIATEMP/" not in fields["authorization"]
            or fields.get("x-amz-security-token") != "token"
        ):
            return 400, "InvalidToken", f"<Token-0>{fields.get('x-amz-security-token')}</Token-0>"
        if method == "GET":
            return 404, "NoSuchKey", ""
        if fields.get("content-md5") != base64.b64encode(hashlib.md5(body).digest()).decode():
            return 400, "InvalidRequest", ""
        self.stored.append(body)
        return 200, "", ""

    def serve(self, peer):
        while head := wire.read_head(peer).decode().strip():
            start, *lines = head.split("\r\n")
            fields = {
                name.lower(): value for name, value in (line.split(": ", 1) for line in lines)
            }
            if "expect" in fields:
                peer.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = wire.read_exactly(peer, int(fields.get("content-length", 0)))
            status, code, more = self.judge(start.split()[0], fields, body)
            page = code and f"<Error><Code>{code}</Code><Message>No.</Message>{more}</Error>"
            peer.sendall(
                f"HTTP/1.1 {status} X\r\nContent-Length: {len(page)}\r\n\r\n{page}".encode()
            )


@pytest.fixture
def bucket(world):
    with scripted_origin(world, (created := StrictBucket()).serve):
        yield created


def settings(tmp_path, token="token", **more):
    keys = {"access_key_file": "ASIATEMP", "secret_key_file": "s", "session_token_file": token}
    for name, value in keys.items():
        (tmp_path / name).write_text(f"{value}\n")
    return {"url": "https://raw.test/bucket"} | {name: str(tmp_path / name) for name in keys} | more


def test_the_cache_uploads_to_a_locked_bucket_with_temporary_keys(
    make_cache, registries, bucket, tmp_path
):
    location = registries.npm("lib", "1.0.0")
    gateway = make_cache(cache={"s3": settings(tmp_path, region="eu-west-1")})
    assert gateway.attach_with_packages("npm").outcome(location) == "served"
    wait_for(
        lambda: any(body.endswith(registries.files[location]) for body in bucket.stored),
        "the upload",
    )
    assert gateway.records("--type", "alert") == []


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        ({}, "AuthorizationHeaderMalformed: No.; its region is eu-west-1"),
        ({"region": "eu-west-1", "token": "expired-token"}, "InvalidToken: No."),
    ],
)
def test_s3s_own_error_is_shown_by_the_cache_and_the_archive(
    make_cache, registries, bucket, tmp_path, changes, shown
):
    gateway = make_cache(
        cache={"s3": settings(tmp_path, **changes)}, audit={"exporters": [{"type": "s3"}]}
    )
    assert gateway.attach_with_packages("npm").outcome(registries.npm("lib", "1.0.0")) == "served"
    gateway.cli_ok("log", "checkpoint")
    assert gateway.records("--reason", "bucket_failed")[0]["detail"].endswith(shown)
    (alert,) = wait_for(lambda: gateway.records("--reason", "export_failed"), "the alert")
    assert shown in alert["detail"]
    assert "expired-token" not in gateway.cli_ok("log", "--json") + gateway.stderr_text()
