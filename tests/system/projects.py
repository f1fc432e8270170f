"""Project folders that tests give to sandboxes as workspaces."""

import contextlib
import json
import os
import shutil
import signal
import subprocess

from lab.netns import wait_for

ODD_NAME = os.fsdecode(b"caf\xe9 \n-" + b"n" * 150)
FIRST_FILES = {".gitignore": "secret\ndist/\n", "edit": "1\n", "keep": "k\n", "old/gone": "g\n"}
WORK = "echo x >new.txt"
COMMIT = "git add -A; git commit -qm guest"
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def tree(root):
    """Returns the contents of the files and the targets of the links under `root`, except
    in .git.
    """
    return {
        str(path.relative_to(root)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in root.rglob("*")
        if (path.is_symlink() or not path.is_dir()) and ".git" not in path.relative_to(root).parts
    }


class Project:
    """A project folder, with methods that run git and postern in it as its user would."""

    def __init__(self, gateway, root, environment=None):
        self.gateway, self.root = gateway, root
        self.home = gateway.directory / "home"
        self.home.mkdir(exist_ok=True)
        root.mkdir(parents=True, exist_ok=True)
        settings = (
            "[user]\nname = A\nemail = a@a.test\n[init]\ndefaultBranch = main\n"
            '[protocol "file"]\nallow = always\n'
        )
        (self.home / ".gitconfig").write_text(settings)
        self.environment = environment or gateway.environment | {"HOME": str(self.home)}

    def at(self, root):
        return Project(self.gateway, self.root / root, self.environment)

    def init(self, files, *flags):
        self.git("init", "-q", *flags)
        return self.commit(files, "first")

    def commit(self, files, message="host"):
        write_files(self.root, files)
        self.git("add", "-A", "--", *(f":(literal){name}" for name in files))
        self.git("commit", "-qnm", message)
        return self

    def git(self, *words, check=True):
        command = ["git", "-c", "safe.directory=*", *map(str, words)]
        done = subprocess.run(command, cwd=self.root, env=self.environment, capture_output=True)
        assert done.returncode == 0 or not check, done.stderr
        return os.fsdecode(done.stdout).rstrip("\n")

    def log(self, revision="HEAD"):
        return self.git("log", "--format=%s", revision, "--").split()

    def refs(self, prefix="refs/"):
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
        return dict(line.split() for line in lines)

    def files(self):
        return tree(self.root)

    def state(self):
        """Returns the state that a refused pull must leave unchanged, and that an undo must
        restore.
        """
        refs = {name: oid for name, oid in self.refs().items() if "/postern/" not in name}
        head = self.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        return self.files(), refs, head, self.git("ls-files", "--stage")

    def cli(self, *words, **options):
        return self.gateway.cli(*words, cwd=self.root, env=self.environment, **options)

    def cli_ok(self, *words):
        done = self.cli(*words)
        assert done.returncode == 0, done.stderr
        return done

    @staticmethod
    def flags(isolation, name):
        sizes = ["--memory=160M", "--disk=64M"] if isolation == "microvm" else []
        return [f"--isolation={isolation}", f"--name={name}", *sizes, "--workspace", "."]

    def run(self, script, *flags, isolation="process", name="w"):
        return self.cli_ok("run", *self.flags(isolation, name), *flags, "--", "sh", "-ec", script)

    def create(self, *flags, isolation="process", name="w"):
        self.cli_ok("create", *self.flags(isolation, name), *flags)

    def exec(self, script, name="w"):
        return self.cli_ok("exec", name, "--", "sh", "-ec", script).stdout

    def pull(self, *flags, name="w"):
        return self.cli_ok("workspace", "pull", name, *flags).stderr

    @contextlib.contextmanager
    def start(self, *words, **options):
        options = PIPES | {"cwd": self.root, "env": self.environment, "text": True} | options
        with subprocess.Popen(self.gateway.command(*words), **options) as process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGCONT)
                process.kill()

    def start_run(self, script, *flags, isolation="process", name="w", **options):
        words = ["run", *self.flags(isolation, name), *flags, "--", "sh", "-c", script]
        return self.start(*words, **options)

    def run_with_host_change(self, script, host_change, *flags):
        """Runs `script` after calling `meanwhile` on the host, mid-run. Returns the run's
        stderr.
        """
        with self.start_run(f"set -e; echo; read go; {script}", *flags) as run:
            assert run.stdout.readline() == "\n", run.stderr.read()
            host_change()
            output = run.communicate("\n", timeout=120)[1]
            assert run.returncode == 0, output
        return output

    def work(self):
        """Returns each sandbox's `work` field from `postern ls`, keyed by name."""
        listed = json.loads(self.gateway.cli_ok("ls", "--json"))
        return {sandbox["name"]: sandbox.get("work") for sandbox in listed}

    @contextlib.contextmanager
    def git_stalled(self, pattern):
        """Blocks Postern's git calls that match `pattern`. Yields a function that waits for such a
        call.
        """
        directory = self.gateway.directory / "stalled"
        script = f"""#!/bin/sh
            case "$*" in {pattern})
                touch {directory}/reached
                for i in $(seq 1200); do [ -e {directory}/reached ] && sleep .05; done
                [ -e {directory}/abandoned ] && exit 1
            esac
            exec {shutil.which("git")} "$@"
        """
        shutil.rmtree(directory, ignore_errors=True)
        (write_files(directory, {"git": script}) / "git").chmod(0o755)
        original = self.environment
        self.environment = original | {"PATH": f"{directory}:{original['PATH']}"}
        try:
            yield lambda: wait_for((directory / "reached").exists, "git to be called", 60)
        finally:
            self.environment = original
            (directory / "abandoned").touch()
            (directory / "reached").unlink(missing_ok=True)
