"""huggingface_hub, with no setting but the variables that `postern attach` gives."""

import json
import os

import pytest

from lab.clients import MANAGERS
from lab.model_hub import ModelHub

PROGRAMS = MANAGERS / "conda" / "bin"
FILES = {"config.json": b"{}", "empty": b"", "onnx/fp16/model.bin": os.urandom(3_000_000)}

pytestmark = pytest.mark.skipif(not PROGRAMS.exists(), reason="micromamba is needed to download it")


@pytest.fixture(scope="module")
def hub(world, tmp_path_factory):
    with ModelHub(world, tmp_path_factory.mktemp("hub")) as created:
        yield created


def run(box, home, *command):
    variables = box.info["env"] | {"HOME": str(home), "PATH": f"{PROGRAMS}:/usr/bin"}
    return box.run(*command, env=variables, timeout=300)


def test_hf_downloads_a_model_and_a_data_set(gateway, hub, tmp_path):
    hub.publish("acme/model", FILES)
    hub.publish("datasets/acme/set", FILES, "refs/pr/1")
    box = gateway.attach_with_packages("huggingface")
    for number, words in enumerate(
        ["acme/model", "acme/set --repo-type dataset --revision refs/pr/1"]
    ):
        folder = tmp_path / str(number)
        done = run(box, tmp_path, "hf", "download", *words.split(), "--local-dir", folder)
        assert done.returncode == 0, done.stderr
        assert {name: (folder / name).read_bytes() for name in FILES} == FILES


def test_the_library_lists_searches_and_raises_its_own_errors(gateway, hub, tmp_path):
    hub.publish("acme/listed", FILES)
    script = """
import json, huggingface_hub as hub

def error_of(*arguments, **options):
    try:
        hub.hf_hub_download(*arguments, **options)
    except Exception as error:
        return type(error).__name__

print(json.dumps([
    hub.list_repo_files("acme/listed"),
    [entry.path for entry in hub.list_repo_tree("acme/listed", "onnx")],
    [entry.path for entry in hub.get_paths_info("acme/listed", ["onnx", "none", "empty"])],
    hub.HfFileSystem().cat_file("acme/listed/config.json").decode(),
    [model.id for model in hub.list_models(search="listed")],
    error_of("acme/listed", "none"),
    error_of("acme/listed", "empty", revision="none"),
    error_of("acme/none", "empty"),
]))
"""
    done = run(gateway.attach_with_packages("huggingface"), tmp_path, "python", "-c", script)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [
        list(FILES),
        ["onnx/fp16"],
        ["onnx", "empty"],
        "{}",
        ["acme/listed"],
        "RemoteEntryNotFoundError",
        "RevisionNotFoundError",
        "RepositoryNotFoundError",
    ]


def test_the_client_shows_why_a_model_is_refused(gateway, hub, tmp_path):
    hub.publish("acme/bad", FILES)
    box = gateway.attach_with_packages("huggingface", deny=["huggingface:acme/bad"])
    for files in ([], ["config.json"]):
        done = run(box, tmp_path, "hf", "download", "acme/bad", *files)
        assert done.returncode != 0 and "package_denied" in done.stderr, done.stderr
    assert not any("bad" in path for path in hub.requested)
    records = gateway.records("--sandbox", box.name, "--package", "huggingface:acme/bad")
    assert len(records) >= 2 and {record["verdict"] for record in records} == {"deny"}
