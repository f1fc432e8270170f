"""A folder lent to a sandbox. The `postern` program does the work, on the gateway's host."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from postern.errors import PosternError
from postern.transport import Json, Transport

Folder = str | os.PathLike[str]

SANDBOX_PATH = "/workspace"


class WorkspaceFailed(PosternError):
    """The folder is as it was, and the work is still in the sandbox."""


def run_workspace_command(transport: Transport, command: str, *arguments: Folder) -> Json:
    """Gives what the command prints with --json: `changes`, `refs` and `notes`."""
    if transport.url.netloc:
        raise WorkspaceFailed(f"a workspace needs the gateway's api.sock, not {transport.address}")
    variables = os.environ | {"POSTERN_STATE_DIR": str(Path(transport.address).parent)}
    try:
        done = subprocess.run(
            ["postern", "workspace", command, "--json", *arguments],
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise WorkspaceFailed(f"cannot run the program postern: {error}") from error
    if done.returncode != 0:
        raise WorkspaceFailed(done.stderr.decode(errors="replace").strip())
    return dict(json.loads(done.stdout or "{}"))


class Workspace:
    """The `postern workspace` commands, for one sandbox."""

    def __init__(self, transport: Transport, sandbox: str) -> None:
        self._transport, self._sandbox = transport, sandbox

    def diff(self) -> Json:
        """What a pull would do, with its `patch`."""
        return run_workspace_command(self._transport, "diff", self._sandbox)

    def pull(self, accept: Sequence[str] = ()) -> Json:
        """Its `work` is `waiting` if something has stayed in the sandbox, such as a held file."""
        flags = (f"--accept={path}" for path in accept)
        return run_workspace_command(self._transport, "pull", *flags, self._sandbox)

    def push(self, folder: Folder | None = None) -> Json:
        """Sends the folder's changes. A sandbox that has no workspace yet is lent `folder`."""
        operands = [os.path.abspath(folder)] if folder else []
        return run_workspace_command(self._transport, "push", self._sandbox, *operands)
