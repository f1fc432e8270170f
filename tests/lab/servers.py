"""The lab's servers: real programs, and scripted servers that a test can make misbehave."""

import contextlib
import csv
import re
import shutil
import socket
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dns.message

from lab.netns import Namespace, wait_for
from lab.wire import prefixed, read_exactly, read_to_end


class Daemon:
    """A server process, which counts as ready once it accepts connections at `probe`."""

    def __init__(
        self,
        namespace: Namespace,
        command: list[Any],
        probe: tuple[str, int],
        start_timeout: float = 60,
    ) -> None:
        self.namespace, self.command, self.probe, self.start_timeout = (
            namespace,
            command,
            probe,
            start_timeout,
        )
        self.start()

    def start(self) -> None:
        self.process = self.namespace.start(
            *self.command, stdin=subprocess.DEVNULL, start_new_session=True
        )
        wait_for(
            lambda: self.process.poll() is not None or self.namespace.is_listening(*self.probe),
            f"{self.command[0]} to listen",
            self.start_timeout,
        )
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command} exited with status {self.process.returncode}")

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(10)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Haproxy(Daemon):
    """An HAProxy that balances `front` over `servers` in turn, and checks each as it starts.

    The interval between checks is long, because it also limits a check's TLS handshake.
    `options` go on each `server` line, and `lines` into the section.
    """

    def __init__(
        self,
        namespace: Namespace,
        directory: Path,
        front: tuple[str, int],
        servers: list[str],
        options: str,
        lines: str = "",
    ) -> None:
        self.statistics = directory / "haproxy.sock"
        listed = "\n".join(
            f"server s{number} {server} check inter 20s downinter 1s rise 1 {options}"
            for number, server in enumerate(servers)
        )
        (directory / "haproxy.cfg").write_text(f"""
            global
                maxconn 400
                nbthread 1
                max-spread-checks 1
                stats socket {self.statistics}
            listen proxy
                mode tcp
                bind {front[0]}:{front[1]}
                balance roundrobin
                timeout connect 20s
                timeout check 20s
                timeout client 60s
                timeout server 60s
                {lines}
                {listed}\n""")
        super().__init__(namespace, ["haproxy", "-db", "-f", directory / "haproxy.cfg"], front)

    def wait_for_checks(self, result: str) -> None:
        wait_for(lambda: set(self.checks()) == {result}, f"each health check to give {result}")

    def checks(self) -> list[str]:
        """Returns the result of each server's last health check, such as L7OK."""
        with socket.socket(socket.AF_UNIX) as connection:
            if connection.connect_ex(str(self.statistics)) != 0:  # it may open after the port
                return []
            connection.sendall(b"show stat -1 4 -1\n")
            rows = csv.DictReader(read_to_end(connection).decode().splitlines())
        return [row["check_status"].removeprefix("* ") for row in rows]


class Nginx(Daemon):
    """An nginx process. `servers` is the text of its `server` blocks."""

    def __init__(
        self, namespace: Namespace, directory: Path, servers: str, probe: tuple[str, int]
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.log = directory / "access.log"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {directory}/{kind};" for kind in kinds)
        config = directory / "nginx.conf"
        config.write_text(f"""
            daemon off; master_process off; user root;
            pid {directory}/pid; worker_rlimit_nofile 16384;
            events {{ worker_connections 8192; }}
            http {{
                {temporary}
                log_format seen '$server_addr $host $request_method $request_uri $status';
                access_log {self.log} seen;
                sendfile on; client_max_body_size 0;
                {servers}
            }}""")
        super().__init__(namespace, ["nginx", "-e", directory / "error.log", "-c", config], probe)

    def requests(self) -> list[list[str]]:
        """Returns the access log, with each request as [address, host, method, target, status]."""
        # nginx logs a request after it has replied. nginx has one thread, so once it has closed a
        # later connection, the earlier requests are in the log.
        with self.namespace.socket() as connection:
            connection.connect(self.probe)
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)
        return [line.split(" ") for line in self.log.read_text().splitlines()]


class Dnsmasq(Daemon):
    def __init__(
        self, namespace: Namespace, directory: Path, address: str, records: list[str]
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.log = directory / "queries.log"
        config = directory / "dnsmasq.conf"
        settings = ["no-resolv", "no-hosts", "bind-interfaces", f"listen-address={address}"]
        settings += ["user=root", "log-queries", f"log-facility={self.log}", "local=/#/"]
        config.write_text("\n".join([*settings, "local-ttl=60", *records, ""]))
        super().__init__(namespace, ["dnsmasq", "-k", "--pid-file=", "-C", config], (address, 53))

    def queries(self) -> list[tuple[str, str]]:
        """Returns the queries received so far, each as (type, name)."""
        return re.findall(r"query\[([^]]+)\] (.*) from", self.log.read_text(errors="replace"))


class Sshd(Daemon):
    """Lets root in with a new key. `client` is the ssh command that uses the key."""

    def __init__(self, namespace: Namespace, directory: Path, address: str, port: int) -> None:
        for name in ("host", "user"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(directory / name)]
            subprocess.run(keygen, check=True)
        Path("/run/sshd").mkdir(exist_ok=True)
        settings = [f"ListenAddress={address}:{port}", f"AuthorizedKeysFile={directory}/user.pub"]
        settings += ["StrictModes=no", "PidFile=none", "UsePAM=yes", "LogLevel=QUIET"]
        command = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", directory / "host"]
        self.client = f"ssh -F none -i {directory}/user"
        self.client += " -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null"
        super().__init__(namespace, command + [f"-o{line}" for line in settings], (address, port))


class Postgres(Daemon):
    """A new database that trusts every client. Its user must be able to reach `data`."""

    def __init__(self, namespace: Namespace, data: Path, address: str, *settings: str) -> None:
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        as_owner = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        data.mkdir()
        shutil.chown(data, "postgres")
        initdb = [*as_owner, str(programs / "initdb"), "--no-sync", "-A", "trust", str(data)]
        subprocess.run(initdb, check=True, capture_output=True, cwd="/")
        (data / "pg_hba.conf").write_text("host all all all trust\n")
        command = [*as_owner, programs / "postgres", "-D", data, "-h", address, "-k", data]
        command += [f"--{setting}" for setting in ("log_min_messages=panic", *settings)]
        super().__init__(namespace, command, (address, 5432))
        wait_for(lambda: namespace.run("pg_isready", "-h", address).returncode == 0, "PostgreSQL")


def squid_command(home: Path, name: str, settings: str) -> list[Any]:
    """Writes a non-caching config, and returns the command. Squid's user must be able to reach
    `home`.
    """
    home.mkdir()
    home.chmod(0o777)
    (home / "squid.conf").write_text(f"""
        {settings}
        cache deny all
        cache_log {home}/cache.log
        pid_filename none
        pinger_enable off
        visible_hostname squid.test
        shutdown_lifetime 0 seconds
    """)
    return ["squid", "-N", "-n", name, "-f", home / "squid.conf"]


class ScriptedServer:
    """Runs `script` on a thread for each TCP connection."""

    def __init__(
        self, namespace: Namespace, address: str, port: int, script: Callable[[socket.socket], Any]
    ) -> None:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.listener = namespace.socket(family=family)
        self.listener.settimeout(None)
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.listener.bind((address, port))
        self.listener.listen(4096)
        self.script = script
        self.accepted = 0
        self.thread = threading.Thread(target=self._accept, daemon=True)
        self.thread.start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self.listener.accept()
                self.accepted += 1
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        connection.settimeout(60)
        with connection, contextlib.suppress(OSError):
            self.script(connection)

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.listener.close()

    def __enter__(self) -> "ScriptedServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class ScriptedResolver:
    """A DNS server, on UDP and TCP, that replies with what `script` returns. None sends
    no reply.
    """

    def __init__(
        self,
        namespace: Namespace,
        address: str,
        script: Callable[[dns.message.Message, bool], dns.message.Message | None],
    ) -> None:
        self.script = script
        self.queries: list[dns.message.Message] = []
        self.streams = ScriptedServer(namespace, address, 53, self._serve_stream)
        self.datagrams = namespace.socket(socket.SOCK_DGRAM)
        self.datagrams.settimeout(0.05)
        self.datagrams.bind((address, 53))
        self.stopping = False
        self.thread = threading.Thread(target=self._serve_datagrams, daemon=True)
        self.thread.start()

    def _answer(self, wire: bytes, over_tcp: bool) -> bytes:
        self.queries.append(query := dns.message.from_wire(wire))
        reply = self.script(query, over_tcp)
        return reply.to_wire(max_size=65535) if reply else b""

    def _serve_datagrams(self) -> None:
        while not self.stopping:
            with contextlib.suppress(TimeoutError):
                wire, peer = self.datagrams.recvfrom(4096)
                if reply := self._answer(wire, False):
                    self.datagrams.sendto(reply, peer)

    def _serve_stream(self, connection: socket.socket) -> None:
        while size := read_exactly(connection, 2):
            if reply := self._answer(read_exactly(connection, int.from_bytes(size, "big")), True):
                connection.sendall(prefixed(reply, 2))

    def __enter__(self) -> "ScriptedResolver":
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping = True
        self.thread.join()
        self.datagrams.close()
        self.streams.stop()
