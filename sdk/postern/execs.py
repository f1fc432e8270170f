"""Commands in a sandbox: detached (Exec) and attached (Session), and their results."""

import base64
import contextlib
import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

from postern.errors import PosternError, Unreachable
from postern.transport import PIECE_SIZE, Json, Transport, target_of, without_none
from postern.websocket import BINARY, TEXT, WebSocket

Stream = Literal["stdout", "stderr"]

RECONNECT_SECONDS = 30


@dataclass(frozen=True)
class Output:
    stream: Stream
    data: bytes
    skipped: int = 0
    """The number of bytes just before `data` that were discarded before they could be read."""


@dataclass(frozen=True)
class Result:
    outcome: str
    """`exit`, `signal`, or a reason such as `timeout` or `out_of_memory`."""
    status: int | None
    """The exit status as a shell shows it. None if the sandbox ended while the command ran."""
    signal: int | None
    detail: str | None
    partial: bool
    """The command was cut short."""
    truncated: bool
    """The start of the output is missing. The rest is complete, with no gaps."""
    stdout: bytes
    stderr: bytes

    @classmethod
    def of(cls, ending: Json, outputs: Iterable[Output]) -> Self:
        tails: dict[Stream, list[bytes]] = {"stdout": [], "stderr": []}
        for output in outputs:
            if output.skipped:
                tails[output.stream].clear()
            tails[output.stream].append(output.data)
        out, err = b"".join(tails["stdout"]), b"".join(tails["stderr"])
        truncated = len(out) < ending["stdout_size"] or len(err) < ending["stderr_size"]
        facts = (ending[key] for key in ("outcome", "status", "signal", "detail", "partial"))
        outcome, status, signal, detail, partial = facts
        return cls(outcome, status, signal, detail, partial, truncated, out, err)

    @property
    def ok(self) -> bool:
        return self.outcome == "exit" and self.status == 0

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    def check(self) -> Self:
        """Raises CommandFailed unless the command succeeded and its output is complete."""
        if not self.ok or self.truncated:
            raise CommandFailed(self)
        return self


class CommandFailed(PosternError):
    def __init__(self, result: Result) -> None:
        self.result = result
        cause = result.detail or f"status {result.status}"
        if result.ok:
            cause = "it succeeded, but the start of its output is missing"
        super().__init__(f"{cause} ({result.outcome}); stderr ends in {result.stderr[-500:]!r}")


class Exec:
    """A detached command, which keeps running whether or not a client is connected."""

    def __init__(self, transport: Transport, sandbox: str, facts: Json) -> None:
        self._transport, self._names = transport, (sandbox, facts["id"])
        self.id: int = facts["id"]
        self.facts = facts

    def refresh(self, wait: float | None = None) -> Json:
        """Fetches the command's state. With `wait`, first waits up to that many seconds for its
        end.
        """
        route, query = "/v1/sandboxes/{}/execs/{}", {"wait": wait and f"{wait * 1000:.0f}ms"}
        self.facts = self._transport.call("GET", route, *self._names, query=query, no_timeout=True)
        return self.facts

    def kill(self, signal: int | None = None) -> Json:
        """Sends a signal. With no signal, kills the command and all the processes that it
        started.
        """
        route = "/v1/sandboxes/{}/execs/{}/kill"
        self.facts = self._transport.call(
            "POST", route, *self._names, body=without_none(signal=signal)
        )
        return self.facts

    def read(self, stream: Stream = "stdout", offset: int = 0) -> bytes:
        """Returns the output that the command has written so far."""
        route, query = "/v1/sandboxes/{}/execs/{}/output", {"stream": stream, "offset": offset}
        return b"".join(self._transport.pieces("GET", route, *self._names, query=query))

    def _events(self, after: str) -> Iterator[dict[str, str]]:
        event: dict[str, str] = {}
        route, fields = "/v1/sandboxes/{}/execs/{}/output", {"Last-Event-ID": after}
        for line in self._transport.lines("GET", route, *self._names, headers=fields):
            name, _, value = line.decode().partition(": ")
            event[name] = value
            if not line:
                yield event
                event = {}

    def stream(self) -> Iterator[Output]:
        """Yields the output from its start, as it arrives. Reconnects if the gateway restarts."""
        last, last_event_time = "0-0", time.monotonic()
        ends: dict[Stream, int] = {"stdout": 0, "stderr": 0}
        while True:
            try:
                for event in self._events(last):
                    last, last_event_time = event.get("id", last), time.monotonic()
                    if event.get("event") == "exit":
                        self.facts |= json.loads(event["data"]) | {"state": "ended"}
                        return
                    if "data" in event:
                        name: Stream = "stdout" if event["event"] == "stdout" else "stderr"
                        piece = json.loads(event["data"])
                        data = base64.b64decode(piece["base64"])
                        skipped = piece["offset"] - ends[name]
                        ends[name] = piece["offset"] + len(data)
                        yield Output(name, data, skipped)
            except Unreachable:
                if time.monotonic() - last_event_time > RECONNECT_SECONDS:
                    raise
            time.sleep(0.1)

    def wait(self) -> Result:
        outputs = list(self.stream())
        return Result.of(self.facts, outputs)


class Session:
    """An attached command, with live input or a terminal. Closing the session kills the command."""

    def __init__(self, transport: Transport, sandbox: str, number: int) -> None:
        self.id = number
        self.ending: Json | None = None
        target = target_of("/v1/sandboxes/{}/execs/{}/stream", (sandbox, number), None)
        self._socket = WebSocket(transport, target)

    def _send_event(self, **event: Any) -> None:
        with contextlib.suppress(Unreachable):  # the command has ended; the next read reports that
            self._socket.send(TEXT, json.dumps(event).encode())

    def write(self, data: bytes) -> None:
        """Writes to stdin. Blocks while the command is not reading, so send large input from a
        thread.
        """
        for start in range(0, len(data), PIECE_SIZE):
            self._socket.send(BINARY, b"\0" + data[start : start + PIECE_SIZE])

    def close_input(self) -> None:
        self._send_event(type="close", stream=0)

    def signal(self, number: int) -> None:
        self._send_event(type="signal", signal=number)

    def resize(self, rows: int, columns: int) -> None:
        self._send_event(type="resize", rows=rows, columns=columns)

    def __iter__(self) -> Iterator[Output]:
        while self.ending is None:
            kind, payload = self._socket.receive()
            if kind == BINARY:
                yield Output("stdout" if payload[0] == 1 else "stderr", payload[1:])
            elif kind == TEXT and (event := json.loads(payload))["type"] == "exit":
                self.ending = event

    def wait(self) -> Result:
        """Waits for the command to end. The result holds the output that has not been read yet."""
        outputs = list(self)
        return Result.of(self.ending or {}, outputs)

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
