"""A real S3-compatible store, SeaweedFS, that checks each request's signature."""

import json
import re
import signal
import subprocess
from pathlib import Path
from typing import Any

from lab.netns import wait_for
from lab.servers import Daemon
from lab.world import ADDRESSES, World

HOST, PORT, TLS_PORT = "s3.test", 8333, 8443
ACCESS_KEY, SECRET_KEY = "gateways", "a/secret+key"


class Store(Daemon):
    def __init__(self, world: World, program: Path, directory: Path) -> None:
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "lab", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.count = 0
        flags = f"""
            -dir={directory} -ip={ADDRESSES[HOST]} -master.telemetry=false -master.raftHashicorp
            -master.electionTimeout=1s -master.volumeSizeLimitMB=64 -volume.max=1000
            -volume.preStopSeconds=0 -volume.minFreeSpace=0 -s3 -s3.config={directory}/s3.json
            -s3.port.https={TLS_PORT} -s3.cert.file={world.certificate} -s3.key.file={world.key}
        """
        command = [program, f"-logdir={directory}", "-alsologtostderr=false", "server"]
        super().__init__(world, command + flags.split(), (ADDRESSES[HOST], PORT), start_timeout=90)

    def stop(self) -> None:
        self.process.send_signal(signal.SIGKILL)
        self.process.wait(10)

    def call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        command = ["curl", "-qsSf", "-X", method, "--aws-sigv4", "aws:amz:us-east-1:s3"]
        command += ["-u", f"{ACCESS_KEY}:{SECRET_KEY}", f"http://{ADDRESSES[HOST]}:{PORT}/{path}"]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        if body is not None:
            command += ["-H", "Content-Type: application/octet-stream", "--data-binary", "@-"]
        return bytes(self.namespace.run(*command, input=body, text=False, check=True).stdout)

    def new_bucket(self) -> "Bucket":
        self.count += 1
        bucket = Bucket(self, f"bucket-{self.count}")

        def takes_objects() -> bool:
            try:
                # A new store may accept the first object and then stall for 20 s on the next.
                for _ in range(3):
                    self.call("PUT", f"{bucket.name}/ready", b"x" * 5000)
            except subprocess.CalledProcessError:
                return False
            return True

        self.call("PUT", bucket.name)
        wait_for(takes_objects, "the store", 60)
        return bucket


class Bucket:
    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name

    def config(self, **changes: Any) -> dict[str, Any]:
        url = f"https://{HOST}:{TLS_PORT}/{self.name}/fleet"
        return {"url": url, "access_key": ACCESS_KEY, "secret_key": SECRET_KEY} | changes

    def names(self, folder: str) -> list[str]:
        listing = self.store.call("GET", f"{self.name}?prefix=fleet%2F{folder}")
        return re.findall("<Key>fleet/([^<]+)</Key>", listing.decode())

    def get(self, name: str) -> bytes:
        return self.store.call("GET", f"{self.name}/fleet/{name}")

    def put(self, name: str, content: bytes) -> None:
        self.store.call("PUT", f"{self.name}/fleet/{name}", content)
