"""Workspaces in each kind of repository: worktrees, subfolders, submodules, clones and filters."""

import os

import pytest
from projects import COMMIT, FIRST_FILES, WORK, Project, write_files

import postern
from lab.clients import RECENT_GIT

CHECK_AND_COMMIT = f'test -z "$(git status -s)"; git log -1 >/dev/null; {WORK}; {COMMIT}'


@pytest.fixture(scope="module")
def gateway(make_launcher):
    return make_launcher()


def assert_commit_came_back(project):
    assert project.log()[0] == "guest" and project.git("status", "-s") == ""
    assert project.files()["new.txt"] == b"x\n" and project.git("fsck", "--no-dangling") == ""
    assert project.work() == {}


def test_a_commit_in_a_linked_worktree_is_pulled(project, isolation):
    project.git("worktree", "add", "-q", "../linked")
    linked, before = project.at("../linked"), project.git("rev-parse", "main")
    script = f"{CHECK_AND_COMMIT}; git branch -f main HEAD"
    output = linked.run(script, isolation=isolation).stderr
    assert_commit_came_back(linked)
    assert project.git("rev-parse", "main") == before and project.git("status", "-s") == ""
    assert "the branch is checked out" in output
    linked.cli_ok("workspace", "undo")
    assert linked.log() == ["first"] and linked.git("status", "-s") == ""


def test_a_subfolder_gets_its_own_history_and_nothing_of_the_rest(project):
    project.commit({"sub/a": "1\n", "private": "not lent\n"}, "both").commit(
        {"edit": "2\n"}, "rest"
    )
    write_files(project.root, {"keep": "staged\n"})
    project.git("add", "keep")
    sub = project.at("sub")
    script = (
        f"git log --format=%s; git cat-file --batch-all-objects --batch >&2; {CHECK_AND_COMMIT}"
    )
    done = sub.cli("run", *sub.flags("process", "w"), "sh", "-ec", script, errors="replace")
    assert (done.returncode, done.stdout) == (0, "both\n") and "not lent" not in done.stderr
    assert project.log() == ["guest", "rest", "both", "first"]
    assert project.git("show", "--format=", "--name-only") == "sub/new.txt"
    assert project.git("status", "-s") == "M  keep"


def test_a_subfolder_can_be_pulled_and_pushed_repeatedly(project):
    project.commit({"sub/a": "1\n"})
    sub = project.at("sub")
    sub.create()
    for turn in range(2):
        sub.exec(f"echo {turn} >guests; {COMMIT}")
        sub.pull()
        project.commit({"sub/hosts": f"{turn}\n", "edit": f"{turn}\n"})
        sub.cli_ok("workspace", "push", "w")
        assert sub.exec("git status -s; cat hosts") == f"{turn}\n"
    assert project.log() == ["host", "guest", "host", "guest", "host", "first"]
    assert project.git("status", "-s") == ""


@pytest.fixture
def submodule(project):
    project.at("../library").init({"lib": "1\n"})
    project.git("submodule", "add", "-q", "../library", "vendor/library")
    project.git("commit", "-qm", "submodule")
    return project.at("vendor/library")


def test_commits_in_a_repository_and_its_submodule_are_pulled(project, submodule, isolation):
    before = project.state(), submodule.state()
    script = f"""git submodule status; (cd vendor/library; {CHECK_AND_COMMIT})
        {WORK}; {COMMIT}"""
    assert project.run(script, isolation=isolation).stdout.startswith(" ")
    assert_commit_came_back(project)
    assert_commit_came_back(submodule)
    project.cli_ok("workspace", "undo")
    assert (project.state(), submodule.state()) == before


@pytest.mark.parametrize("removal", ["submodule deinit -q", "rm -q"])
def test_commits_in_a_submodule_that_the_guest_removes_are_pulled(project, submodule, removal):
    script = f"""(cd vendor/library; {WORK}; {COMMIT}); git commit -qam bump
        git {removal} vendor/library"""
    project.run(script)
    assert submodule.log(project.git("rev-parse", "HEAD:vendor/library"))[0] == "guest"
    assert project.log()[0] == "bump" and "waiting" not in project.work().values()


def test_a_submodule_can_itself_be_the_workspace(project, submodule):
    submodule.git("switch", "-q", "--detach")
    submodule.run(CHECK_AND_COMMIT)
    assert_commit_came_back(submodule)


@pytest.mark.parametrize("flag", ["--shared", "--filter=blob:none", "--depth=1", "--sparse"])
def test_shared_partial_shallow_and_sparse_clones_can_be_workspaces(project, flag):
    project.commit({"edit": "2\n"})
    project.git("config", "uploadpack.allowFilter", "true")
    source = project.root if flag == "--shared" else f"file://{project.root}"
    project.git("clone", "-q", flag, source, "../clone")
    clone = project.at("../clone")
    output = clone.run(CHECK_AND_COMMIT).stderr
    assert output.count("partial clone") == ("filter" in flag)
    assert_commit_came_back(clone)


def test_a_sha256_repository_can_be_a_workspace(project):
    own = project.at("../own").init(FIRST_FILES, "--object-format=sha256")
    own.run(CHECK_AND_COMMIT)
    assert_commit_came_back(own)


def test_a_repository_with_no_commits_can_be_a_workspace(project):
    own = project.at("../own")
    own.git("init", "-q")
    own.run(f"{WORK}; {COMMIT}")
    assert_commit_came_back(own)


@pytest.mark.skipif(not RECENT_GIT.exists(), reason="it needs git from conda-forge")
@pytest.mark.parametrize("storage", ["reftable", "files"])
def test_a_recent_host_git_works_with_both_ref_formats(gateway, project, storage):
    environment = project.environment | {"PATH": f"{RECENT_GIT.parent}:{os.environ['PATH']}"}
    own = Project(gateway, project.root.with_name("own"), environment)
    before = own.init(FIRST_FILES, f"--ref-format={storage}").state()
    own.run(f"{CHECK_AND_COMMIT}; git switch -qc other")
    assert_commit_came_back(own)
    own.cli_ok("workspace", "undo")
    assert own.state() == before


def all_objects(project):
    return project.git("cat-file", "--batch-all-objects", "--batch")


@pytest.fixture(params=["lfs", "crypt"])
def filtered(request, project):
    if request.param == "lfs":
        project.git("lfs", "install", "--local")
        rule = "*.key filter=lfs diff=lfs merge=lfs -text\n"
    else:
        project.git("crypt", "init")
        rule = "*.key filter=git-crypt diff=git-crypt\n"
    return project.commit({".gitattributes": rule, "a.key": "clear one\n", "b.key": "clear two\n"})


def test_a_filtered_file_never_enters_history_unfiltered(filtered, isolation):
    script = """test -z "$(git status -s)"; grep -q 'clear one' a.key
        echo 2 >>edit; git commit -qam untouched
        touch b.key; echo 'clear three' >>a.key; git commit -qam edited
        echo 'clear four' >c.key; git add -A; git commit -qm guest; git tag -am tag v1
        echo 'clear five' >>c.key; git stash -q; echo 'clear six' >d.key; git add d.key"""
    filtered.run(script, isolation=isolation)
    assert filtered.log()[:3] == ["guest", "edited", "untouched"]
    assert "clear " not in all_objects(filtered) and filtered.git("status", "-s") == "A  d.key"
    assert filtered.git("show", "--format=", "--name-only", "HEAD~") == "a.key"
    (filtered.root / "a.key").unlink()
    filtered.git("checkout", "a.key")
    assert filtered.files()["a.key"] == b"clear one\nclear three\n"


def test_a_guest_cannot_switch_a_filter_off(filtered):
    filtered.run("git rm -q .gitattributes; echo 'clear more' >>a.key; git commit -qam guest")
    assert "clear " not in all_objects(filtered)


def test_a_filtered_file_that_the_guest_checks_out_comes_back_usable(filtered):
    before = filtered.files()
    filtered.run("rm a.key; git checkout -q a.key")
    assert filtered.files() == before


def test_a_folder_over_the_limit_is_refused_at_once(gateway, sdk, project):
    with (project.root / "sparse").open("wb") as file:
        file.truncate(100 << 30)
    before = gateway.records("--type", "sandbox")
    for words in (["--workspace", "."], ["--copy-in", ".:/in"], ["--mount", ".:/in"]):
        refused = project.cli("run", "--isolation=process", *words, "true", timeout=20)
        assert refused.returncode == 125 and "sparse" in refused.stderr
        assert "4.0 GiB" in refused.stderr and "files.max_size" in refused.stderr
    assert gateway.records("--type", "sandbox") == before
    box = sdk.create(isolation="process", name="box")
    assert "files.max_size" in project.cli("cp", "sparse", "box:", timeout=20).stderr
    with pytest.raises(postern.TooLarge, match=r"files\.max_size"):
        box.upload(project.root, "/tmp/in")
