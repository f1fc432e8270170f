"""Workspaces: local folders sent into a sandbox. The `postern` program does the work on
this host.
"""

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
    """A workspace command failed. The folder is unchanged, and the work is still in the sandbox."""


def run_workspace_command(transport: Transport, command: str, *arguments: Folder) -> Json:
    """Runs `postern workspace COMMAND --json`. Returns its `changes`, `refs` and `notes`."""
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
        """Reports what a pull would change, with the diff under `patch`."""
        return run_workspace_command(self._transport, "diff", self._sandbox)

    def pull(self, accept: Sequence[str] = ()) -> Json:
        """Pulls the work. The result's `work` is `waiting` if some stayed behind, such as a held
        file.
        """
        flags = (f"--accept={path}" for path in accept)
        return run_workspace_command(self._transport, "pull", *flags, self._sandbox)

    def push(self, folder: Folder | None = None) -> Json:
        """Sends the folder's changes. If the sandbox has no workspace yet, `folder` becomes it."""
        operands = [os.path.abspath(folder)] if folder else []
        return run_workspace_command(self._transport, "push", self._sandbox, *operands)
