"""The effect of a pull on a folder and its repository, together with `undo`, `push` and `diff`."""

import json
import os
import subprocess

import pytest
from projects import COMMIT, FIRST_FILES, ODD_NAME, WORK, Project, write_files

import postern


@pytest.fixture(scope="module")
def gateway(make_launcher):
    return make_launcher()


def test_changes_and_commits_come_back_and_are_recorded(gateway, isolation, project):
    project.commit({ODD_NAME: "o"})
    write_files(project.root, {"secret": "s"})
    (project.root / "outward").symlink_to("/etc/hostname")
    project.git("config", "remote.origin.url", "https://me:pw@git.test/x")
    script = f"""pwd; git remote get-url origin; test ! -e secret
        touch keep; echo 2 >>edit; rm -r old; mkdir new; echo n >new/file
        chmod +x new/file; ln -s new/file link; echo more | tee -a caf* >&2
        {COMMIT}; exit 3"""
    expected = project.files() | {"edit": b"1\n2\n", "new/file": b"n\n", "link": "new/file"}
    expected[ODD_NAME] = b"omore\n"
    del expected["old/gone"]
    name = f"w-{isolation}"
    done = project.cli("run", *project.flags(isolation, name), "sh", "-ec", script)
    assert (done.returncode, done.stdout) == (3, "/workspace\nhttps://git.test/x\n")
    assert "workspace: 2 added, 2 changed, 1 deleted" in done.stderr
    assert project.files() == expected and not (project.root / "old").exists()
    assert (project.log(), project.git("status", "-s")) == (["guest", "host", "first"], "")
    assert project.refs("refs/postern/") == {
        f"refs/postern/{name}/main": project.git("rev-parse", "HEAD")
    }
    assert os.access(project.root / "new/file", os.X_OK) and project.work() == {}
    records = {(r["event"], r["path"]) for r in gateway.records("--sandbox", name, "--type=file")}
    assert records >= {("changed", "edit"), ("added", "new/file"), ("deleted", "old/gone")}


def test_changes_staged_on_either_side_stay_staged(project):
    write_files(project.root, {"hosts": "h\n"})
    project.git("add", "hosts")
    project.run("echo 2 >>edit; git add edit; echo 3 >>edit; git rm -q keep")
    assert project.git("status", "-s") == "MM edit\nA  hosts\nD  keep"


@pytest.mark.parametrize("path", [".", "sub"])
def test_a_repository_that_the_guest_creates_is_pulled(project, path):
    empty = project.at("../empty")
    script = f"""mkdir -p {path}; cd {path}; git init -q -b trunk; {WORK}
        git config user.name G; git config user.email g@g.test; git config core.pager evil
        git remote add origin https://git.test/x; {COMMIT}; git tag v1; git branch other"""
    output = empty.run(script).stderr
    created = empty.at(path)
    assert "config of Postern's making" in output and "core.pager" in output
    assert (created.log(), created.git("status", "-sb")) == (["guest"], "## trunk")
    assert {"refs/tags/v1", "refs/heads/other"} < set(created.refs())
    assert (
        created.git("fsck") == ""
        and created.git("remote", "get-url", "origin") == "https://git.test/x"
    )
    assert "evil" not in (created.root / ".git/config").read_text()
    empty.cli_ok("workspace", "undo")
    assert list(empty.root.iterdir()) == []


def test_ignored_files_are_listed_with_the_command_to_copy_them(project):
    output = project.run("mkdir dist; echo built >dist/app.js").stderr
    assert "ignored   dist/" in output and "postern cp w:/workspace/PATH PATH" in output
    assert "nothing changed" not in output and "dist/app.js" not in project.files()
    project.cli_ok("cp", "w:/workspace/dist", "dist")
    assert project.files()["dist/app.js"] == b"built\n"


def test_the_hosts_ignore_rules_apply_only_to_uncommitted_files(project):
    project.run(f"echo >.gitignore; mkdir dist; echo 1 >dist/a; {COMMIT}; echo 2 >dist/b")
    assert project.git("status", "-s") == "" and project.files()["dist/a"] == b"1\n"
    assert "dist/b" not in project.files()


@pytest.mark.parametrize(
    "script",
    [
        "git reset -q --hard; git clean -qfd; git branch -qD keep",
        "find . -mindepth 1 -delete",
        "git reset -q --hard HEAD~; git clean -qfd; git branch -f keep HEAD; git tag -f v1",
    ],
)
def test_no_ref_is_deleted_or_rewound_and_undo_restores_every_file(project, script):
    project.commit({"second": "2\n"})
    project.git("branch", "keep")
    project.git("tag", "v1")
    write_files(project.root, {"untracked/note": "only copy\n", "edit": "uncommitted\n"})
    before = project.state()
    project.run(script)
    assert project.state()[1] == before[1] and project.git("fsck", "--no-dangling") == ""
    if project.files() != before[0]:
        project.cli_ok("workspace", "undo")
    assert project.state() == before


def test_undo_reverts_commits_branches_and_the_index_without_a_gateway(gateway, project):
    states = [project.state()]
    for script in (f"{WORK}; rm -r old; {COMMIT}; git tag v1", "git switch -qc b; git rm -q edit"):
        project.run(script)
        states.append(project.state())
    assert project.git("status", "-sb") == "## b\nD  edit"
    gateway.stop()
    try:
        for state in reversed(states[:-1]):
            project.cli_ok("workspace", "undo")
            assert project.state() == state
        assert "no pull" in project.cli("workspace", "undo").stderr
        assert not (gateway.state / "api.sock").exists()
    finally:
        gateway.start()
    assert project.log("refs/postern/w/main") == ["guest", "first"]


def test_undo_keeps_the_hosts_later_edits(project):
    project.run("echo guest >edit; echo guest >keep")
    write_files(project.root, {"edit": "later\n"})
    project.cli_ok("workspace", "undo")
    files = project.files()
    assert (files["edit"], files["edit.before-pull"], files["keep"]) == (b"later\n", b"1\n", b"k\n")


def test_after_an_undo_the_work_can_be_pulled_again(project):
    project.create()
    project.exec(f"{WORK}; {COMMIT}")
    project.pull()
    pulled = project.state()
    project.cli_ok("workspace", "undo")
    assert project.cli("rm", "w").returncode != 0
    project.pull()
    assert project.state() == pulled
    project.cli_ok("rm", "w")


def test_a_plain_folder_keeps_its_ignores_and_its_owner_and_can_be_undone(gateway, sdk):
    files = {".gitignore": ".env\n", ".env": "KEY=1", "a": "1", "b": "1"}
    folder = Project(gateway, write_files(gateway.directory / "plain", files))
    gateway.directory.chmod(0o755)
    subprocess.run(["chown", "-R", "1234:1234", folder.root], check=True)
    before = folder.files()
    done = folder.run("ls -A; mkdir d; touch d/c; echo 2 | tee .env >a; rm b")
    assert done.stdout == ".gitignore\na\nb\n"
    assert folder.files() == {".gitignore": b".env\n", ".env": b"KEY=1", "a": b"2\n", "d/c": b""}
    assert {path.stat().st_uid for path in folder.root.rglob("*")} == {1234}
    gateway.cli_ok("workspace", "undo", folder.root)
    assert folder.files() == before and not (folder.root / "d").exists()


def test_the_hosts_branch_does_not_move_if_the_host_committed_during_the_run(project):
    output = project.run_with_host_change(
        f"git switch -qc feature; {WORK}; {COMMIT}", lambda: project.commit({"hosts": "h\n"})
    )
    assert (project.git("status", "-sb"), project.log()) == ("## main", ["host", "first"])
    assert project.log("feature") == project.log("refs/postern/w/feature") == ["guest", "first"]
    assert "git merge refs/postern/w/feature" in output and project.work() == {}


def test_uncommitted_work_waits_until_the_host_has_merged(project):
    script = f"{WORK}; {COMMIT}; echo more >>new.txt"
    output = project.run_with_host_change(script, lambda: project.commit({"hosts": "h\n"}))
    assert "waiting   new.txt" in output and project.git("status", "-s") == ""
    assert project.work() == {"w": "waiting"}
    project.git("merge", "-q", "--no-edit", "refs/postern/w/main")
    project.pull()
    assert project.files()["new.txt"] == b"x\nmore\n" and project.work() == {}
    assert project.git("status", "-s") == " M new.txt"


def test_a_commit_that_conflicts_with_a_host_edit_moves_no_branch(project):
    script = f"echo guest >edit; {WORK}; {COMMIT}"
    output = project.run_with_host_change(
        script, lambda: write_files(project.root, {"edit": "host\n"})
    )
    assert (project.log(), project.git("status", "-s")) == (["first"], " M edit")
    assert project.files()["edit"] == b"host\n" and "edit has changed in the folder" in output
    assert project.git("show", "refs/postern/w/main:edit") == "guest"


def test_a_rebase_that_is_half_done_stays_in_the_sandbox(project):
    project.git("switch", "-qc", "other")
    project.commit({"edit": "other\n"})
    project.git("switch", "-q", "main")
    before = project.state()
    output = project.run(
        f"echo guest >edit; {COMMIT}; git rebase other >/dev/null 2>&1 || true"
    ).stderr
    assert project.state() == before and project.git("status", "-sb") == "## main"
    assert "middle of a rebase" in output and "refs/postern/w/HEAD" in output
    assert project.log("refs/postern/w/main") == ["guest", "first"]
    assert project.work() == {"w": "waiting"}


def test_the_guest_can_finish_a_merge_that_the_host_began(project):
    project.git("switch", "-qc", "other")
    project.commit({"edit": "other\n"})
    project.git("switch", "-q", "main")
    project.commit({"edit": "main\n"})
    project.git("merge", "other", check=False)
    before = project.state()
    project.run("grep -q '<<<' edit; echo both >edit; git commit -qa --no-edit")
    assert project.git("status", "-s") == "" and project.git("rev-parse", "HEAD^2")
    assert not (project.root / ".git/MERGE_HEAD").exists()
    project.cli_ok("workspace", "undo")
    assert project.state() == before and (project.root / ".git/MERGE_HEAD").exists()


def test_a_stash_a_detached_commit_and_a_rewritten_branch_all_arrive(project):
    project.run(f"{WORK}; {COMMIT}")
    earlier = project.git("rev-parse", "HEAD")
    script = """git commit -q --amend -m amended; echo stashed >edit; git stash -q
        git switch -q --detach; git commit -q --allow-empty -m detached"""
    project.run(script)
    refs = project.refs("refs/postern/w/")
    (stash,) = (name for name in refs if "@stash" in name)
    assert project.git("show", f"{stash}:edit") == "stashed"
    assert project.log("refs/postern/w/HEAD") == ["detached", "amended", "first"]
    assert refs[f"refs/postern/w/@earlier/{earlier[:12]}"] == earlier
    assert (project.git("status", "-sb"), project.log()) == ("## main", ["guest", "first"])


def test_a_file_that_changed_on_both_sides_is_kept_in_both_versions(project):
    def host_change():
        write_files(project.root, dict.fromkeys(("edit", "fresh", "old/gone", "d"), "host\n"))
        write_files(project.root, {"same": "same\n"})
        (project.root / "keep").unlink()

    script = "mkdir d; echo guest | tee edit fresh keep >d/f; rm old/gone; echo same >same"
    output = project.run_with_host_change(script, host_change)
    found = {name.partition("sb-")[0]: content for name, content in project.files().items()}
    assert [found[name] for name in ("edit", "fresh", "old/gone", "d")] == [b"host\n"] * 4
    assert [found[f"{name}.from-"] for name in ("edit", "fresh", "keep", "d")] == [b"guest\n"] * 4
    assert "5 conflict" in output and "same.from-" not in found and "keep" not in found


def test_a_file_can_replace_a_directory_and_a_directory_a_file(project):
    before = project.state()
    project.run(f"rm -r old edit; echo f >old; mkdir edit; echo d >edit/d; {COMMIT}")
    assert project.git("status", "-s") == "" and project.files()["edit/d"] == b"d\n"
    project.cli_ok("workspace", "undo")
    assert project.state() == before


def test_an_edit_that_keeps_the_size_and_the_time_comes_back(project, isolation):
    project.run("cp -p edit /tmp/e; echo 2 >edit; touch -r /tmp/e edit", isolation=isolation)
    assert project.files()["edit"] == b"2\n"


def test_files_copied_or_mounted_into_a_workspace_are_not_pulled(project, tmp_path):
    data, before = write_files(tmp_path / "data", {"f": "other\n"}), project.files()
    flags = [f"--copy-in={data}/f:/workspace/edit", f"--mount={data}:/workspace/data"]
    assert project.run("cat edit data/f", *flags).stdout == "other\nother\n"
    assert (project.files(), project.work()) == (before, {})


def test_review_applies_nothing_and_diff_is_a_patch(project, isolation):
    before = project.state()
    script = f"{WORK}; rm -r old; {COMMIT}; echo 2 >>edit; printf '\\0\\1' >binary"
    output = project.run(script, "--review", isolation=isolation).stderr
    assert "postern workspace diff w" in output
    patch = project.cli_ok("workspace", "diff", "w").stdout
    assert "4 files changed" in project.cli_ok("workspace", "diff", "w", "--stat").stdout
    assert project.state() == before and not project.refs("refs/postern/")
    copy = project.at("../copy").init(FIRST_FILES)
    subprocess.run(["git", "apply"], cwd=copy.root, input=patch, text=True, check=True)
    project.pull()
    assert project.files() == copy.files() and project.work() == {}
    project.run("true", "--review")
    assert project.work() == {}


def test_push_sends_the_hosts_files_and_commits_and_leaves_nothing_to_pull(project, isolation):
    project.create(isolation=isolation)
    project.git("rm", "-qr", "old")
    project.commit({"added/deep": "a\n"})
    write_files(project.root, {"edit": "uncommitted\n", "secret": "s"})
    project.cli_ok("workspace", "push", "w")
    shown = project.exec("git log --format=%s; git status -s; cat added/deep; ls; git fsck")
    assert shown == "host\nfirst\n M edit\na\nadded\nedit\nkeep\n"
    assert "nothing changed" in project.pull()
    project.commit({"third": "3\n"})
    project.cli_ok("workspace", "push", "w")
    project.cli_ok("rm", "w")


def test_push_overwrites_nothing_that_the_guest_has_changed(project):
    project.create()
    project.exec("echo guest >edit; echo guest >old/gone")
    write_files(project.root, {"edit": "host\n", "keep": "host\n"})
    (project.root / "old/gone").unlink()
    assert "2 conflict" in project.cli_ok("workspace", "push", "w").stderr
    assert project.exec("cat edit old/gone keep") == "guest\nguest\nhost\n"
    assert project.cli("rm", "w").returncode != 0


def test_branches_that_have_diverged_can_be_merged_in_the_guest(project):
    project.create()
    project.exec(f"{WORK}; {COMMIT}")
    project.commit({"hosts": "h\n"})
    assert "host/main" in project.cli_ok("workspace", "push", "w").stderr
    project.exec("git merge -q --no-edit host/main")
    project.pull()
    assert project.git("status", "-s") == "" and {"new.txt", "hosts"} < set(project.files())
    assert project.git("rev-list", "--count", "HEAD") == "4"


def test_two_sandboxes_share_a_folder(project):
    for name in ("one", "two"):
        project.create(name=name)
        project.exec(f"echo {name} >{name}; echo {name} >edit", name)
    with (
        project.start("workspace", "pull", "one") as one,
        project.start("workspace", "pull", "two") as two,
    ):
        assert (one.wait(60), two.wait(60)) == (0, 0)
    edits = [content for name, content in project.files().items() if name.startswith("edit")]
    assert sorted(edits) == [b"one\n", b"two\n"] and {"one", "two"} < set(project.files())


def test_pull_json_lists_every_change(project):
    project.create()
    project.exec("touch $(seq 100)")
    report = json.loads(project.cli_ok("workspace", "pull", "w", "--json").stdout)
    assert len(report["changes"]) == 100 and report["work"] == "none"


def test_the_sdk_creates_pulls_pushes_and_undoes_a_workspace(gateway, sdk, project, monkeypatch):
    for name, value in project.environment.items():
        monkeypatch.setenv(name, f"{gateway.programs}:{value}" if name == "PATH" else value)
    with pytest.raises(postern.WorkWaiting), sdk.create(workspace=project.root, name="w") as box:
        write_files(project.root, {"later": "l\n"})
        assert box.workspace.push()["changes"][0]["path"] == "later"
        box.run(f"cat later >new.txt; {COMMIT}; echo >.envrc").check()
    assert box.work()["work"] == "waiting" and "+++ b/new.txt" in box.workspace.diff()["patch"]
    assert box.workspace.pull()["work"] == "waiting" and project.log() == ["guest", "first"]
    sdk.undo_pull(project.root)
    assert project.log() == ["first"]
    assert box.workspace.pull(accept=[".envrc"])["work"] == "none"
    with pytest.raises(postern.WorkspaceFailed, match="stopped"):
        box.workspace.push()
    box.delete()


def test_keep_work_keeps_a_sandbox_until_the_path_is_downloaded(sdk, tmp_path):
    box = sdk.create(isolation="process")
    box.keep_work("out")
    box.run("mkdir out; echo 1 >out/a").check()
    box.kill()
    with pytest.raises(postern.WorkWaiting):
        box.delete()
    fetched = box.fingerprint("out")
    box.download("out", tmp_path)
    box.keep_work("out", fetched)
    box.delete()
    assert (tmp_path / "a").read_text() == "1\n"


@pytest.mark.parametrize("then", ["true", "rm secret"])
def test_the_summary_suggests_no_command_that_would_overwrite_an_ignored_file(project, then):
    write_files(project.root, {"secret": "mine\n"})
    script = f"echo guest >secret; git add -f secret; git commit -qm guest; {then}"
    output = project.run_with_host_change(script, lambda: project.commit({"hosts": "h\n"}))
    assert "would overwrite your secret" in output and "git merge" not in output
    assert project.files()["secret"] == b"mine\n"


def test_a_suggested_command_never_contains_an_unsafe_branch_name(project):
    script = f"git switch -qc 'a;reboot'; {WORK}; {COMMIT}"
    output = project.run_with_host_change(script, lambda: project.commit({"hosts": "h\n"}))
    assert f"git merge {project.git('rev-parse', 'a;reboot')}\n" in output


def test_a_host_that_has_switched_branches_is_told_to_switch_back(project):
    output = project.run_with_host_change(
        f"{WORK}; {COMMIT}", lambda: project.git("switch", "-qc", "other")
    )
    assert "git switch main" in output and project.git("status", "-sb") == "## other"
    assert project.log("main") == ["guest", "first"]


def test_a_commit_that_the_host_has_dropped_does_not_come_back(project):
    project.commit({"two": "2\n"})
    project.run_with_host_change(
        f"{WORK}; {COMMIT}", lambda: project.git("reset", "-q", "--hard", "HEAD~")
    )
    assert (project.log(), project.git("status", "-s")) == (["first"], "")


def test_a_branch_that_the_host_is_rebasing_is_not_moved(project):
    project.git("switch", "-qc", "other")
    project.commit({"edit": "other\n"})
    project.git("switch", "-q", "main")
    project.commit({"edit": "main\n"})
    before = project.git("rev-parse", "main")
    project.run_with_host_change(
        f"{WORK}; {COMMIT}", lambda: project.git("rebase", "other", check=False)
    )
    assert project.git("rev-parse", "main") == before
    project.git("rebase", "--skip")
    assert project.git("status", "-sb") == "## main"


def test_a_locked_git_index_refuses_the_pull_and_changes_nothing(project):
    project.create()
    project.exec(f"{WORK}; {COMMIT}")
    before = project.state()
    (project.root / ".git/index.lock").touch()
    assert "index.lock exists" in project.cli("workspace", "pull", "w").stderr
    assert project.state() == before
    (project.root / ".git/index.lock").unlink()
    assert "rolled back" not in project.pull() and project.log() == ["guest", "first"]


def test_work_that_is_undone_after_a_push_can_be_pulled_again(project):
    project.create()
    project.exec(WORK)
    project.pull()
    write_files(project.root, {"hosts": "h\n"})
    project.cli_ok("workspace", "push", "w")
    pulled = project.files()
    project.cli_ok("workspace", "undo")
    project.cli_ok("workspace", "push", "w")
    assert "new.txt" not in project.files() and project.exec("cat new.txt") == "x\n"
    project.pull()
    assert project.files() == pulled


@pytest.mark.parametrize("path", ["inside", "/tmp/outside"])
def test_the_work_in_a_guests_other_work_tree_is_not_lost(project, path):
    script = f"git worktree add -q --detach {path}; cd {path}; {WORK}; {COMMIT}; echo 2 >edit"
    output = project.run(script).stderr
    (ref,) = project.refs("refs/postern/w/@worktrees/")
    assert project.log(ref) == ["guest", "first"]
    if path != "inside":
        assert f"waiting   {path}" in output and project.work() == {"w": "waiting"}
        project.cli_ok("cp", f"w:{path}", "inside")
    assert project.files()["inside/edit"] == b"2\n"


def test_a_sandbox_that_stopped_during_a_bisect_can_be_copied_from(project):
    output = project.run(f"git bisect start >/dev/null; {WORK}").stderr
    assert "postern cp w:/workspace DIR" in output
    project.cli_ok("cp", "w:/workspace", "../copy")
    assert project.at("../copy").files()["new.txt"] == b"x\n"
