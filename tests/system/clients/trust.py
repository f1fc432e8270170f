"""Shared by the tests of clients that must trust the gateway's CA with no set-up."""

from lab.world import ADDRESSES

URL = "https://ok.test/"
HELLO = f"hello from ok.test at {ADDRESSES['ok.test']}"


def launch(sdk, **options):
    return sdk.create(**{"isolation": "process", "allow": ["ok.test"], "memory": "2GiB"} | options)


def assert_fetches_inspected(box, command, **options):
    """Only a request that the gateway has decrypted leaves an `http` record."""
    result = box.run(command, timeout="3m", **options)
    assert HELLO in result.text, result.stderr.decode()[-3000:]
    assert ("ok.test", 200) in {(r["host"], r.get("status")) for r in box.records(type="http")}
