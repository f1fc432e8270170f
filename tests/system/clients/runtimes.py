"""`./dev clients`: the clients that are too large to download for every `./dev test`."""

import subprocess

import pytest
from trust import URL, assert_fetches_inspected, launch

from lab.clients import RUNTIMES

FETCH = f'console.log(await (await fetch("{URL}")).text())'


def test_firefox_trusts_the_gateway(sdk):
    box = launch(sdk)
    box.run(f"firefox-esr --headless --screenshot /tmp/page.png {URL}", timeout="3m").check()
    assert ("ok.test", 200) in {(r["host"], r.get("status")) for r in box.records(type="http")}


def test_ruby_trusts_the_gateway(sdk):
    script = f'require "net/http"; puts Net::HTTP.get(URI("{URL}"))'
    assert_fetches_inspected(launch(sdk), ["ruby", "-e", script])


def test_bun_trusts_the_gateway(sdk):
    (package,) = (RUNTIMES / "node" / "node_modules" / "@oven").iterdir()
    (box := launch(sdk)).upload(package / "bin", "/tmp/bun")
    assert_fetches_inspected(box, ["/tmp/bun/bun", "-e", FETCH])


@pytest.mark.parametrize(
    "command",
    [
        ["deno", "eval", FETCH],
        ["pwsh", "-NoProfile", "-Command", f"Invoke-RestMethod {URL}"],
    ],
    ids=["deno", "dotnet"],
)
def test_a_runtime_from_conda_forge_trusts_the_gateway(sdk, tmp_path, command):
    if not (RUNTIMES / "conda" / "bin" / command[0]).exists():
        pytest.skip("micromamba is needed to download it")
    subprocess.run(["tar", "-cf", tmp_path / "all.tar", "-C", RUNTIMES / "conda", "."], check=True)
    box = launch(sdk)
    with (tmp_path / "all.tar").open("rb") as archive:
        box.write("/tmp/all.tar", archive)
    box.run("mkdir /tmp/conda && tar -xf /tmp/all.tar -C /tmp/conda && rm /tmp/all.tar").check()
    assert_fetches_inspected(box, [f"/tmp/conda/bin/{command[0]}", *command[1:]])
