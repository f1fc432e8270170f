"""How a gateway finds the registries that its config does not name, and follows token files."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab import builds, clients, host_clients
from lab.gateway import SANITIZERS
from lab.host_clients import HeldFile, discover
from lab.netns import wait_for
from lab.processes import status_of

USER, NOBODY = "4321", "65534"
PIP_CONF = ".config/pip/pip.conf"
INDEX_URL = "[global]\nindex-url = https://me:hunter2@pypi.test/simple/\n"


@pytest.fixture(scope="module", autouse=True)
def no_installed_clients():
    with host_clients.hidden():
        yield


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@pytest.fixture
def home():
    """The home of an ordinary user, whose pip uses the lab's index."""
    write(created := Path("/run/operator"), {PIP_CONF: INDEX_URL})
    shutil.chown(created, int(USER), int(USER))
    yield created
    shutil.rmtree(created)


@pytest.fixture
def operators(make_gateway, home):
    """A gateway of that user's, not yet started."""
    created = make_gateway()
    created.environment["HOME"] = str(home)
    return created


def urls_in(root, home=""):
    return {ecosystem: url for ecosystem, _, url, _ in reversed(discover(root, home))}


def refusal_of(gateway, registry):
    done = gateway.cli("attach", "--netns", gateway.new_namespace().path, "--packages", registry)
    assert done.returncode == 2
    return done.stderr


def test_the_users_settings_come_before_the_hosts_and_lose_their_credentials(tmp_path):
    mirror = "<mirror><url>https://maven.test/all</url><mirrorOf>*</mirrorOf></mirror>"
    files = {
        "etc/pip.conf": INDEX_URL,
        "etc/npmrc": "registry=https://site.test/\n",
        "me/.npmrc": "\ufeffregistry=https://npm.test/mine\r\n",
        "me/.config/go/env": "GOPROXY=https://go.test,direct\n",
        "me/.condarc": "channel_alias: https://conda.test\n",
        "me/.cargo/config.toml": "source.crates-io.replace-with = 'm'\n"
        "source.m.registry = 'sparse+https://cargo.test/'\n",
        "me/.m2/settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>",
    }
    write(tmp_path, files)
    assert urls_in(tmp_path, "/me") == {
        "pypi": "https://pypi.test/simple/",
        "npm": "https://npm.test/mine",
        "go": "https://go.test",
        "conda": "https://conda.test",
        "cargo": "https://cargo.test/",
        "maven": "https://maven.test/all",
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_nuget_config_is_read_as_windows_tools_save_it(tmp_path, encoding):
    source = '<add key="corp" value="https://corp.test/v3/index.json" />'
    text = f"<configuration>\r\n<packageSources>{source}</packageSources>\r\n</configuration>"
    (file := tmp_path / "me/.nuget/NuGet/NuGet.Config").parent.mkdir(parents=True)
    file.write_text(text, encoding)
    assert urls_in(tmp_path, "/me") == {"nuget": "https://corp.test/v3/index.json"}


def test_only_the_unprivileged_helper_opens_the_settings(operators, home, registries):
    location = registries.pypi("lib", "1.0.0", url="https://pypi.test/f/lib-1.0.0-py3-none-any.whl")
    registries.files["pypi.test/f/lib-1.0.0-py3-none-any.whl"] = registries.files[location]
    with ThreadPoolExecutor() as pool, HeldFile(home / PIP_CONF) as held:
        started = pool.submit(operators.start)
        status = status_of(held.next_opener())
        held.allow()
        started.result()
        assert held.next_opener(timeout=0) is None
    assert status["Name"].strip() == "postern-discove"
    assert (status["Uid"].split()[3], status["Groups"].split()) == (USER, [])
    box = operators.attach_with_packages("pypi")
    assert box.outcome("pypi.test/f/lib-1.0.0-py3-none-any.whl") == "served"
    assert "hunter2" not in operators.cli("doctor").stdout + operators.cli_ok("log", "--json")


def test_the_helper_is_confined_by_the_time_that_it_has_a_finding(home):
    output, full = os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    command = host_clients.discover_command("/", home)
    with subprocess.Popen(command, stdout=full, env=os.environ | SANITIZERS) as helper:
        os.close(full)
        with open(output, "rb") as pipe:
            wait_for(
                lambda: "pipe_write" in Path(f"/proc/{helper.pid}/wchan").read_text(), "output"
            )
            status = status_of(helper.pid)
            assert b"pypi setting https://pypi.test/simple/ " in pipe.read()
    assert status["Uid"].split() == [NOBODY] * 4 and int(status["CapBnd"], 16) == 0
    assert (status["Seccomp"].strip(), status["NoNewPrivs"].strip()) == ("2", "1")


def test_a_link_in_a_home_does_not_lead_to_a_file_that_only_root_may_read(home):
    write(home, {"roots": "registry=https://secret.test/\n"})
    (home / "roots").chmod(0o640)
    (home / ".npmrc").symlink_to("roots")
    assert "npm" not in urls_in("/", home)
    (home / "roots").chmod(0o644)
    assert urls_in("/", home)["npm"] == "https://secret.test/"


def test_hostile_and_huge_settings_files_do_not_stop_the_start(operators, home, registries):
    registries.pypi("lib", "1.0.0")
    cut_at = "registry=https://npm.te"
    files = {
        ".npmrc": "\n" * (2**20 - len(cut_at)) + cut_at + "st/\n",
        ".condarc": "[" * 2**19,
        ".cargo/config.toml": "a=" + "[{a=" * 2**17,
        ".m2/settings.xml": "<mirror>" * 2**16,
        ".config/go/env": "GOPROXY=https://" + "\x00\x1b" * 2**10,
        ".local/bin/micromamba": "https://conda" * 2**10,
    }
    write(home, files)
    os.truncate(home / ".npmrc", 2**40)
    os.mkfifo(home / ".yarnrc")
    (home / ".mambarc").symlink_to("/dev/zero")
    (home / ".yarnrc.yml").symlink_to(".yarnrc.yml")
    assert urls_in("/", home) == {"pypi": "https://pypi.test/simple/"}
    box = operators.start().attach_with_packages("pypi")
    assert box.outcome("pypi.test/simple/lib/") == "served"


def test_a_hung_read_neither_stops_the_start_nor_opens_a_public_registry(operators, home):
    with HeldFile(home / PIP_CONF):
        operators.start()
    assert "settings took more than 10 s, so the public registries" in operators.stderr_text()
    assert "no address is known for the registry 'pypi'" in refusal_of(operators, "pypi")
    operators.reload()
    operators.attach_with_packages("pypi")


def test_a_reload_keeps_the_earlier_settings_if_the_helper_dies(operators, home, registries):
    registries.pypi("lib", "1.0.0")
    operators.start()
    with ThreadPoolExecutor() as pool, HeldFile(home / PIP_CONF) as held:
        reloaded = pool.submit(operators.reload)
        os.kill(held.next_opener(), signal.SIGKILL)
        reloaded.result()
    assert "the earlier ones hold" in operators.stderr_text()
    assert operators.attach_with_packages("pypi").outcome("pypi.test/simple/lib/") == "served"


def test_yarns_default_is_read_from_its_code(tmp_path):
    """The expected value comes from the client, when it has no settings."""
    yarn = clients.NODE / "node_modules" / "yarn"
    shutil.copytree(yarn / "lib", tmp_path / "usr/lib/node_modules/yarn/lib")
    command = [yarn / "bin/yarn", "config", "get", "registry"]
    expected = subprocess.check_output(command, cwd=tmp_path, text=True).strip()
    assert urls_in(tmp_path) == {"npm": expected.rstrip("/")}


def test_an_imported_images_conda_gives_the_address_of_that_registry(make_gateway, registries):
    location = registries.conda("lib", "1.0.0")
    gateway = make_gateway().start()
    assert "no address is known for the registry 'conda'" in refusal_of(gateway, "conda")

    # An import only links to the default image's kernel, so these files can stand in for it.
    default = dict.fromkeys(("vmlinux", "modules.cpio", "sources.list"), "")
    write(gateway.state / "images/default", default | {"image.json": '{"kernel": {}}'})
    constants = b'DEFAULT_CHANNEL_ALIAS: Final = "https://conda.test"\n'
    files = {"opt/conda/lib/python3.12/site-packages/conda/base/constants.py": constants}
    archive = builds.tarred(files | {"bin/sh": Path("/bin/busybox").read_bytes()})
    gateway.cli_ok("image", "import", "science", "-", input=archive, text=False)
    assert gateway.attach_with_packages("conda").outcome(location) == "served"
    findings = json.loads(gateway.cli("doctor", "--json").stdout)
    assert "the image 'science'" in str(findings)


def test_a_registrys_token_file_is_followed_and_a_broken_one_is_not(
    make_gateway, registries, tmp_path
):
    (token := tmp_path / "token").write_text("first\n")
    registry = {"url": "https://npm.test", "auth": {"token_file": str(token)}}
    gateway = make_gateway(registries={"npm": registry}).start()
    box, names = gateway.attach_with_packages("npm"), (f"a{i}" for i in range(10000))

    def sent():
        registries.npm(name := next(names), "1.0.0")
        assert box.outcome(f"npm.test/{name}") == "served"
        return registries.headers[f"npm.test/{name}"]["Authorization"]

    assert sent() == "Bearer first"
    (tmp_path / "new").write_text("second\n")
    (tmp_path / "new").rename(token)
    wait_for(lambda: sent() == "Bearer second", "the new token", 60)
    token.unlink()
    wait_for(lambda: "'npm' keeps its credential" in gateway.stderr_text(), "the warning", 60)
    assert sent() == "Bearer second"
    token.write_text("third")
    wait_for(lambda: sent() == "Bearer third", "the next token", 60)
    assert "second" not in gateway.stderr_text() + gateway.cli_ok("log", "--json")
