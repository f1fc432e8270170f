"""Writes VERSION.tar.xz here, with a sample of every kind of state that this version stores.

Run it once for each release that changes a format, and never change an older archive:

    ./dev test tests/system/stored/make.py
"""

import json
import os
import signal
import subprocess
from pathlib import Path

from lab.archive import HOST, Archive, pool_path
from lab.netns import wait_for
from lab.registries import CONFIG

POLICY = """\
extends: [offline]
network: {egress: {allow: [ok.test, GET api.test/v1/**], deny: bad.test}}
packages: {registries: [npm, apt], offline: true}
"""
LISTEN = {"proxy": "127.0.0.1:3131", "api": "127.0.0.1:7076"}


def test_write_this_versions_state_archive(world, make_launcher, registries):
    with Archive(world) as archive:
        archive.publish({("old", "1.0"): b"an old package"})
        gateway = make_launcher(
            name="old-host",
            listen=LISTEN,
            registries={"npm": CONFIG["npm"]} | archive.config["registries"],
            audit={"segment_size": "16KiB", "compress_after": "1s"},
        )
        box = gateway.attach("--packages", "npm,apt", "--name", "gone", "--label", "job=7")
        assert box.outcome(registries.npm("lib", "1.0.0", content=b"an old tarball")) == "served"
        assert box.curl("-f", f"http://{HOST}/debian/{pool_path('old')}").returncode == 0
    for number in range(100):
        box.query_dns(f"n{number}.bad.test")
    gateway.cli_ok("detach", "gone")
    client = gateway.attach_client("--name", "kept", "--policy", gateway.write("p.yaml", POLICY))
    gateway.cli_ok("allow", "kept", "raw.test")
    gateway.cli_ok("create", "--name", "vm")
    gateway.cli_ok("snapshot", "create", "vm", "warm")
    gateway.cli_ok("rm", "vm")
    gateway.cli_ok("volume", "create", "data", "--size", "64MiB")
    gateway.cli_ok("cache", "export", gateway.directory / "cache.tar")
    credentials = {
        "client": client.info,
        "token": gateway.cli_ok("token", "create", "--role=auditor"),
    }
    gateway.write("facts.json", json.dumps(credentials))
    gateway.write("checkpoint.json", gateway.cli_ok("log", "checkpoint"))
    wait_for(lambda: list(gateway.state.glob("audit/*.zst")), "a compressed segment", 90)

    # End as a crash would, with a record still in the audit ring.
    os.kill(*gateway.pids("auditd"), signal.SIGSTOP)
    client.tunnel("last.bad.test:443")
    gateway.stop(signal.SIGKILL)
    for large in gateway.state.glob("control/snapshots/*/[dms]*"):
        os.truncate(large, 0)
    version = gateway.cli_ok("version").split()[-1]
    left_out = ["images", "sandboxes", "yard", "*.sock", "*.key", "*.ca", "bundle.pem", "*.jks"]
    command = ["tar", "-cSJf", Path(__file__).with_name(f"{version}.tar.xz"), "--numeric-owner"]
    command += [f"--exclude={pattern}" for pattern in [*left_out, "serve.log", "postern.yaml"]]
    subprocess.run([*command, "-C", gateway.directory, "."], check=True)
