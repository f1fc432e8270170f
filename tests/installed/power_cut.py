"""Kills the emulated host of `./dev guest` just after Postern reports success, and boots it again.

These tests run outside the emulated host, after the package has been installed in it.
"""

import base64
import json
import select
import shlex
import subprocess
from pathlib import Path

import pytest

from lab.netns import wait_for
from lab.paths import BUILD

PROCESS = "--isolation=process"
CONFIG = {"listen": {"api": "127.0.0.1:7070", "proxy": "127.0.0.1:3128"}}


class Host:
    """The emulated host. Each boot writes to a new qcow2 layer.

    QEMU keeps a layer's block table in memory until the guest flushes, so killing QEMU loses the
    disk's write cache as well as the page cache.
    """

    def __init__(self, directory):
        self.directory, self.boots = directory, 0
        self.disk, self.format = BUILD / "guest.img", "raw"

    def boot(self):
        self.boots += 1
        layer = self.directory / f"{self.boots}.qcow2"
        below = ["-b", self.disk, "-F", self.format]
        create = ["qemu-img", "create", "-q", "-f", "qcow2", "-o", "cluster_size=4k"]
        subprocess.run([*create, *below, layer], check=True)
        self.disk, self.format = layer, "qcow2"
        command = [
            Path(__file__).with_name("boot.sh"),
            BUILD / "guest",
            f"file={layer},format=qcow2,cache=writeback",
            "systemd.wants=shell.service systemd.mask=serial-getty@ttyS0.service",
            *("-serial", f"file:{self.directory}/console.log", "-serial", "stdio"),
        ]
        self.qemu = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.read_line().strip() == b"ready"
        self.run("systemctl is-active postern")

    def read_line(self):
        assert select.select([self.qemu.stdout], [], [], 600)[0], "the host does not answer"
        return self.qemu.stdout.readline()

    def run(self, script):
        self.qemu.stdin.write(base64.b64encode(script.encode()) + b"\n")
        self.qemu.stdin.flush()
        status, stdout, stderr = self.read_line().split(b",")
        assert status == b"0", base64.b64decode(stderr).decode()
        return base64.b64decode(stdout).decode()

    def kill(self):
        self.qemu.kill()
        self.qemu.communicate()

    def cut_power_after(self, script):
        """Runs `script`, cuts the power and boots again. Returns the script's output."""
        unsynced = f"/root/unsynced-{self.boots}"
        self.run("sync")
        printed = self.run(f"{script}; echo written >{unsynced}")
        self.kill()
        self.boot()
        assert self.run(f"cat {unsynced} || true") == "", "the cut lost nothing, so it is no test"
        return printed


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("host"))
    try:
        host.boot()
        host.run(f"echo {shlex.quote(json.dumps(CONFIG))} >/etc/postern/postern.yaml")
        host.run("systemctl restart postern")
        yield host
    finally:
        host.kill()


def test_a_revoked_token_stays_revoked_after_a_power_cut(host):
    def status_with(token):
        header = f"-H 'Authorization: Bearer {token}'"
        return host.run(f"curl -so /dev/null -w '%{{http_code}}' {header} 127.0.0.1:7070/v1/status")

    kept = host.run("postern token create --role=operator --name=kept")
    revoked = host.run("postern token create --role=operator --name=revoked")
    assert status_with(revoked) == "200"
    host.cut_power_after("postern token revoke revoked")
    assert (status_with(kept), status_with(revoked)) == ("200", "401")


def test_a_quarantine_applies_to_a_reattached_namespace_after_a_power_cut(host):
    attach = "ip netns add job; postern attach --name=job --netns=/run/netns/job --allow=ok.test"
    connect = "ip netns exec job curl -s --resolve ok.test:80:203.0.113.10 ok.test || true"
    host.run(attach)
    assert "quarantine" not in host.run(connect)
    host.cut_power_after("postern quarantine job")
    host.run(attach)
    assert "quarantine" in host.run(connect)


def test_a_deny_rule_survives_a_power_cut_and_a_lost_secret_raises_an_alert(host):
    flags = "--client --name=client --allow=ok.test --secret=KEY@api.test --json"
    proxy = json.loads(host.run(f"KEY=real-value postern attach {flags}"))["proxy_url"]
    host.cut_power_after("postern deny client ok.test")
    assert "denied_by_rule" in host.run(f"curl -si --proxy {proxy} ok.test")
    query = "postern log --type=alert --reason=secret_unavailable --json"
    assert "KEY" in wait_for(lambda: host.run(query), "the alert")


def test_a_write_to_a_new_volume_survives_a_power_cut(host):
    write = "head -c 5M /dev/urandom >/data/file; sha256sum /data/file"
    digest = host.cut_power_after(
        f"postern create {PROCESS} --name=writer --volume=data:/data >/dev/null;"
        f"postern exec writer -- sh -c '{write}'"
    )
    assert host.run(f"postern run {PROCESS} --volume=data:/data -- sha256sum /data/file") == digest


def test_a_write_to_a_workspace_survives_a_power_cut(host):
    host.run("mkdir /root/project; echo lent >/root/project/file")
    host.run(f"postern create {PROCESS} --name=agent --workspace=/root/project")
    host.cut_power_after("postern exec agent -- sh -c 'echo added >>file'")
    host.run("postern workspace pull agent")
    assert host.run("cat /root/project/file") == "lent\nadded"


def test_records_covered_by_a_checkpoint_survive_a_power_cut(host):
    proxy = json.loads(host.run("postern attach --client --name=logged --json"))["proxy_url"]
    checkpoint = host.cut_power_after(
        f"curl -s --proxy {proxy} 'last-[1-20].test' >/dev/null; postern log checkpoint"
    )
    host.run(f"echo {shlex.quote(checkpoint)} >/run/kept.json")
    host.run("postern log verify --checkpoint /run/kept.json")
    assert len(host.run("postern log --sandbox=logged --denied --json").splitlines()) == 20
