#!/usr/bin/python3
"""A mock of Firecracker's jailer, of Firecracker itself, and of the guest's agent.

The mock appends each API request to a file beside the program. Like Firecracker, it opens the files
that a request names as the VM's user, from inside the jail.
"""

import argparse
import encodings.idna  # noqa: F401 (before the chroot)
import fcntl
import http.server
import json
import os
import socket
import socketserver
import struct
import sys
import threading
from pathlib import Path

FRAME_PONG, FRAME_EXITED, FRAME_START, FRAME_PING = 1, 4, 6, 12
TUNSETIFF, TAP_FLAGS = 0x400454CA, 0x5002
STATE = {"vsock": None, "has_agent": False, "is_stalled": False}


def run_agent():
    with socket.socket(socket.AF_UNIX) as channel, channel.makefile("rb") as frames:
        channel.connect(f"{STATE['vsock']}_1024")
        while head := frames.read(6):
            kind, slot, size = struct.unpack("!BBI", head)
            frames.read(size)
            if STATE["is_stalled"]:
                continue
            if kind == FRAME_PING:
                channel.sendall(struct.pack("!BBI", FRAME_PONG, 0, 0))
            if kind == FRAME_START:
                channel.sendall(struct.pack("!BBI3x", FRAME_EXITED, slot, 3))


def apply_request(path, body):
    for key in ("kernel_image_path", "initrd_path", "path_on_host"):
        if key in body:
            open(body[key], "rb" if body.get("is_read_only", True) else "r+b").close()
    for interface in [body, *body.get("network_overrides", [])]:
        if "host_dev_name" in interface:
            fcntl.ioctl(
                TUN,
                TUNSETIFF,
                struct.pack("16sH22x", interface["host_dev_name"].encode(), TAP_FLAGS),
            )
    STATE["vsock"] = body.get("uds_path", STATE["vsock"])
    if path == "/snapshot/create":
        Path(body["snapshot_path"]).write_text(STATE["vsock"])
        Path(body["mem_file_path"]).write_text("memory")
        STATE["has_agent"] = False
    if path == "/snapshot/load":
        STATE["vsock"] = Path(body["snapshot_path"]).read_text()
        assert Path(body["mem_backend"]["backend_path"]).read_text() == "memory"
        assert os.access("disk", os.W_OK) and os.access("image", os.R_OK)
    # As in 1.16.0 and 1.16.1, a resume waits for the guest to acknowledge a reset of the vsock,
    # which only a snapshot has sent.
    STATE["is_stalled"] |= STATE["has_agent"] and body == {"state": "Resumed"}
    if not STATE["has_agent"] and (
        path in ("/actions", "/snapshot/load") or body == {"state": "Resumed"}
    ):
        STATE["has_agent"] = True
        threading.Thread(target=run_agent, daemon=True).start()


class Api(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(json.dumps([self.command, self.path, body]), file=REQUEST_LOG, flush=True)
        try:
            apply_request(self.path, body)
        except (OSError, AssertionError) as fault:
            sys.exit(f"{fault!r} {getattr(fault, 'filename', '')}")
        self.wfile.write(
            b"HTTP/1.1 204 \r\nServer: Firecracker API\r\nConnection: keep-alive\r\n\r\n"
        )

    do_PATCH = do_PUT


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag in ("id", "exec-file", "uid", "gid", "chroot-base-dir", "api-sock"):
        parser.add_argument(f"--{flag}", required=True)
    arguments = parser.parse_args([word for word in sys.argv[1:] if word != "--"])
    TUN = os.open("/dev/net/tun", os.O_RDWR)
    jail = Path(arguments.chroot_base_dir, Path(arguments.exec_file).name, arguments.id, "root")
    with Path(arguments.exec_file).with_name("requests").open("a") as REQUEST_LOG:
        os.chown(jail, int(arguments.uid), int(arguments.gid))
        os.chroot(jail)
        os.chdir("/")
        os.setgid(int(arguments.gid))
        os.setuid(int(arguments.uid))
        socketserver.UnixStreamServer(arguments.api_sock, Api).serve_forever()
