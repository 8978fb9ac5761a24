"""`git:REV` is what a checkout would write, whichever stored files it is made from."""

import os
import shutil
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aip
from checkouts import (
    branch,
    checked_out,
    commit_all,
    commit_id,
    files_of,
    git,
    git_data,
    new_checkout,
)
from projects import Project, refused, write

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is missing")


def opened(root):
    return Project(root, bare_rules=False)


def settle(root):
    """Git takes a file that is no older than its index for suspect, and so looks at it."""
    past = time.time() - 10
    for path in root.rglob("*"):
        if ".git" not in path.parts:
            os.utime(path, (past, past), follow_symlinks=False)
    git(root, "update-index", "--refresh", check=False)


def test_a_branch_is_a_child_of_its_merge_base(checkout):
    root, repo = checkout.root, checkout.repo
    branch(root, "fix", {"a": "second"}, "First step")
    branch(root, "more", {"b": "new"}, "Mend it\n\nAt length.", start="fix")
    checkout.write({"a": "moved on", "untracked": ""})
    git(root, "commit", "-am", "Later")
    before = git_data(root)
    state = repo.state("git:more")
    assert (state.title, state.commit) == ("Mend it", commit_id(root, "more"))
    assert state.parents == (repo.resolve("git:main~1"),)
    assert repo.resolve("git:more") == repo.resolve(f"git:{state.commit[:8]}") == state.id
    assert len(repo.history()) == 3, "the history between was imported"
    assert [change.path for change in repo.diff("git:more").changes] == ["a", "b"]
    assert git_data(root) == before
    assert repo.state().parents == ()
    assert repo.verify_objects().objects


def test_a_label_wins(checkout):
    state = checkout.commit({"a": "mine"}, label="git:main")
    assert checkout.repo.resolve("git:main") == state
    assert checkout.repo.resolve("git:main~1") == checkout.repo.resolve("HEAD~1")


@pytest.mark.parametrize(
    "name", ["nowhere", "--all", "main..main", "^main", "HEAD:a", "HEAD^{tree}"]
)
def test_what_is_no_commit_is_refused(checkout, name):
    with refused("not-found", "no commit named"):
        checkout.repo.resolve(f"git:{name}")


def test_git_needs_a_checkout_that_is_followed(tmp_path):
    with refused("not-found", "no Git checkout"):
        opened(tmp_path / "plain").repo.resolve("git:HEAD")
    with refused("not-found", "bare rules"):
        Project(new_checkout(tmp_path / "bare", {"a": ""})).repo.resolve("git:HEAD")


def test_a_branch_without_its_prefix_is_pointed_out(checkout):
    assert "git:main" in checkout.json("state", "show", "main", status=1)["hint"]


SETUPS = {
    "plain": ({}, {}),
    "autocrlf": ({}, {"core.autocrlf": "true"}),
    "eol": ({".gitattributes": "*.txt eol=crlf\n", "d/.gitattributes": "*.txt eol=lf\n"}, {}),
    "ident": ({".gitattributes": "*.txt ident\n"}, {}),
    "no links": ({}, {"core.symlinks": "false"}),
    "filter": (
        {".gitattributes": "*.txt filter=case\n", "up": "#!/bin/sh\ntr a-z A-Z"},
        {"filter.case.smudge": "./up", "filter.case.clean": "tr A-Z a-z"},
    ),
}


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("first", ["git:main", "git:fix", "snapshot"])
def test_the_bytes_are_those_of_a_checkout(tmp_path, setup, first):
    """The settings come after the files, so the workspace is not what a checkout would write."""
    files, config = SETUPS[setup]
    texts = {"a.txt": "$Id$\none\n", "d/b.txt": "two\n", "same.txt": "$Id$\n", "run": "#!/bin/sh"}
    root = new_checkout(tmp_path / "root", {**texts, "binary": b"\0\n", **files})
    (root / "link").symlink_to("a.txt")
    commit_all(root)
    branch(root, "fix", {"a.txt": "$Id$\nnew\n", "d/b.txt": None, "d/b.txt/c.txt": "three\n"})
    settle(root)
    for key, value in config.items():
        git(root, "config", key, value)
    project = opened(root)
    project.commit() if first == "snapshot" else project.repo.resolve(first)
    found = [files_of(project.repo, name) for name in ("git:fix", "git:main")]
    if setup == "filter":
        git(root, "config", "filter.case.smudge", root / "up")
    assert found == [checked_out(root, name, tmp_path / name) for name in ("fix", "main")]


@pytest.mark.parametrize(
    "disguise",
    [
        ["add", "a"],
        ["update-index", "--assume-unchanged", "a"],
        ["update-index", "--skip-worktree", "a"],
        ["rm", "--cached", "a"],
        ["config", "core.trustctime", "false"],
    ],
    ids=" ".join,
)
def test_no_edit_in_the_workspace_gets_in(checkout, disguise):
    settle(checkout.root)
    checkout.commit()
    checkout.write({"a": "wrong", "new": "intended"})
    git(checkout.root, "add", "--intent-to-add", "new")
    git(checkout.root, *disguise)
    assert files_of(checkout.repo, "git:HEAD") == {
        ".gitignore": ("file", b".env\n"),
        "a": ("file", b"first"),
    }


@pytest.mark.parametrize("pause", [0, 2.1])
@pytest.mark.parametrize("later", [[], ["commit", "-am", "Later"]])
def test_what_an_earlier_scan_saw_does_not_get_in(checkout, later, pause):
    time.sleep(pause)
    checkout.commit({"a": "stale"})
    checkout.write({"a": "later" if later else "first"})
    if later:
        git(checkout.root, *later)
        settle(checkout.root)
    assert files_of(checkout.repo, "git:HEAD")["a"][1] == (b"later" if later else b"first")


def test_a_directory_that_was_swapped_during_a_scan_does_not_get_in(tmp_path):
    root = new_checkout(tmp_path / "root", {"d/f": "good"})
    settle(root)
    time.sleep(2.1)
    (root / "d").rename(tmp_path / "away")
    project = opened(root)
    project.commit({"d/f": "evil"})
    shutil.rmtree(root / "d")
    (tmp_path / "away").rename(root / "d")
    assert files_of(project.repo, "git:HEAD") == {"d/f": ("file", b"good")}


def test_line_endings_and_modes_that_git_overlooks_do_not_get_in(tmp_path):
    root = new_checkout(
        tmp_path, {".gitattributes": "* text=auto\n", "a": "one\r\n", "b": "", "c": ""}
    )
    git(root, "config", "core.fileMode", "false")
    (root / "b").chmod(0o755)
    (root / "c").chmod(0o674)
    settle(root)
    assert git(root, "status", "--porcelain") == ""
    found = files_of(opened(root).repo, "git:HEAD")
    assert [found[name] for name in "abc"] == [("file", b"one\n"), ("file", b""), ("file", b"")]


def test_a_merge_with_conflicts_under_way_does_not_get_in(checkout):
    root = checkout.root
    branch(root, "other", {"a": "theirs", "b": "theirs"})
    checkout.write({"a": "ours"})
    commit_all(root)
    git(root, "merge", "other", check=False)
    assert files_of(checkout.repo, "git:HEAD")["a"] == ("file", b"ours")
    assert checkout.paths("git:HEAD") == [".gitignore", "a"]


def test_new_attributes_convert_files_that_did_not_change(checkout):
    checkout.write({"text": "one\n"})
    commit_all(checkout.root)
    branch(checkout.root, "fix", {".gitattributes": "text eol=crlf\n"})
    assert files_of(checkout.repo, "git:fix")["text"] == ("file", b"one\r\n")


def test_other_settings_give_another_state_only_if_the_bytes_differ(checkout):
    branch(checkout.root, "fix", {"a": "one\n"})
    first = checkout.repo.resolve("git:fix")
    checkout.commit({"aip.toml": "[verify]"})
    assert checkout.repo.resolve("git:fix") == first
    git(checkout.root, "config", "core.autocrlf", "true")
    assert files_of(checkout.repo, "git:fix")["a"] == ("file", b"one\r\n")
    git(checkout.root, "config", "--unset", "core.autocrlf")
    assert checkout.repo.resolve("git:fix") == first


def test_only_what_differs_is_written_out(tmp_path):
    root = new_checkout(tmp_path / "root", {f"d{n % 3}/{n}": f"{n}" for n in range(30)})
    branch(root, "fix", {"d1/1": "changed", "new": ""})
    settle(root)
    project, written = opened(root), []
    project.commit({"d0/0": "unsaved"})
    aip.repository.log_phases(lambda name, **facts: written.append((name, facts.get("count"))))
    try:
        project.repo.resolve("git:fix")
    finally:
        aip.repository.log_phases(None)
    assert [count for name, count in written if name == "checking out files"] == [1, 2]


def test_a_filter_that_fails_is_an_error(tmp_path):
    root = new_checkout(tmp_path, {".gitattributes": "a filter=broken\n", "a": ""})
    git(root, "config", "filter.broken.smudge", "false")
    with refused("git-failed", "filter"):
        opened(root).repo.resolve("git:HEAD")


@needs_lfs
def test_lfs_files_have_their_content(tmp_path, identity):
    root = new_checkout(tmp_path / "root", {"a": ""})
    git(root, "lfs", "install", "--local")
    git(root, "lfs", "track", "*.bin")
    write(root, {"kept.bin": b"\0kept", "changed.bin": b"\0old"})
    commit_all(root)
    branch(root, "fix", {"changed.bin": b"\0new"})
    project = opened(root)
    assert files_of(project.repo, "git:fix") == checked_out(root, "fix", tmp_path / "fix")
    assert files_of(project.repo, "git:fix")["changed.bin"] == ("file", b"\0new")
    made = project.repo.attempt(["sh", "-c", "echo more >> kept.bin"], "More", base="git:fix")
    project.repo.commit(made.state, "won")
    assert git(root, "show", "won:kept.bin").startswith("version https://git-lfs")
    assert checked_out(root, "won", tmp_path / "won")["kept.bin"] == ("file", b"\0keptmore\n")


@pytest.fixture
def outer(tmp_path):
    """A checkout with the submodule `lib`, which the branch `bump` moves on."""
    library = new_checkout(tmp_path / "library", {"code": "old"})
    root = new_checkout(tmp_path / "root", {"a": ""})
    git(root, "submodule", "add", library, "lib")
    commit_all(root)
    git(root, "switch", "-c", "bump")
    write(root, {"lib/code": "new"})
    commit_all(root / "lib")
    commit_all(root)
    git(root, "switch", "main")
    git(root, "submodule", "update")
    return opened(root)


def test_a_submodule_is_at_the_revisions_commit(outer):
    outer.write({"lib/code": "bad", "lib/stray": ""})
    assert files_of(outer.repo, "git:bump")["lib/code"] == ("file", b"new")
    assert files_of(outer.repo, "git:main")["lib/code"] == ("file", b"old")
    assert outer.paths("git:main") == [".gitmodules", "a", "lib/code"]


def test_a_submodule_that_is_not_checked_out_has_no_files_and_no_verdict(outer):
    whole = outer.repo.resolve("git:bump")
    git(outer.root, "submodule", "deinit", "lib")
    assert outer.paths("git:bump") == [".gitmodules", "a"]
    [row] = outer.repo.compare(["true"], states=["git:bump"]).candidates
    assert (row.reason, "lib" in row.cause) == ("change_not_read", True)
    git(outer.root, "submodule", "update", "--init")
    assert outer.repo.resolve("git:bump") == whole


def test_a_worktree_without_the_submodule_has_not_deleted_it(outer, tmp_path, identity):
    git(outer.root, "worktree", "add", tmp_path / "agent")
    write(tmp_path / "agent", {"a": "fixed"})
    snapshot = aip.Repository.open(tmp_path / "agent").snapshot("Fix").state
    for number, name in enumerate(["dir:../agent", snapshot]):
        assert [c.path for c in outer.repo.apply(name, dry_run=True).changes] == ["a"]
        assert outer.repo.commit(name, f"won{number}").changed == ["a"]


def test_a_commit_takes_a_submodules_commit_but_not_its_edits(outer, identity):
    git(outer.root, "switch", "bump")
    git(outer.root, "submodule", "update")
    outer.write({"a": "uncommitted"})
    state = outer.repo.resolve("dir:.")
    git(outer.root, "switch", "main")
    assert outer.repo.commit(state, "won").changed == ["a", "lib"]
    assert commit_id(outer.root, "won:lib") == commit_id(outer.root, "bump:lib")
    edit = outer.repo.attempt(["sh", "-c", "echo > lib/code"], "Edit", base="git:main").state
    with refused("conflict", "submodule"):
        outer.repo.commit(edit, "lost")


def test_a_submodule_that_lacks_the_commit_is_named(outer):
    git(outer.root, "switch", "-c", "ahead")
    git(outer.root, "update-index", "--cacheinfo", f"160000,{'1' * 40},lib")
    git(outer.root, "commit", "-m", "Ahead")
    with refused("not-found", "submodule lib"):
        outer.repo.resolve("git:ahead")


@pytest.mark.parametrize("how", ["ignored", "sparse", "outside"])
def test_a_change_that_no_state_can_hold_gets_no_pass(tmp_path, how, identity):
    top = new_checkout(tmp_path, {"app/main": "", "app/vendor/code": "", "shared/code": ""})
    hidden = "app/vendor/code" if how == "ignored" else "shared/code"
    branch(top, "fix", {"app/main": "fixed", hidden: "broken"})
    branch(top, "prose", {"app/main": "fixed", "shared/README.md": ""})
    project = opened(top / "app" if how == "outside" else top)
    if how == "sparse":
        git(top, "sparse-checkout", "set", "app")
    project.write({".aipignore": "vendor/"} if how == "ignored" else {})
    assert not any(path.endswith(hidden) for path in project.paths("git:fix"))
    rows = project.repo.compare(["true"], states=["git:fix", "git:prose"]).candidates
    assert [row.reason for row in rows] == ["change_not_read", None]
    lifted = aip.CopyOptions(allow_unread=True)
    assert project.repo.compare(["true"], states=["git:fix"], copy=lifted).result == "pass"
    assert project.repo.apply("git:fix").skipped == [hidden]
    assert commit_id(top, project.repo.commit("git:fix", "won").commit + "^{tree}") == commit_id(
        top, "fix^{tree}"
    )


NAMES = st.sampled_from(
    ["a", "a/b", "d/x y", "d/é", "d/e/f", "-n", 'q"\n', ":m", "*", ".env", "t.txt"]
)
CONTENTS = st.sampled_from([b"", b"one\n", b"two\r\n", b"\0\xff", b"#!/bin/sh\n", "link", None])
EDITS = st.dictionaries(NAMES, CONTENTS, max_size=5)


def edit(root, edits):
    for name, content in edits.items():
        path = root / name
        for each in [*reversed(path.relative_to(root).parents[:-1]), name]:
            if (root / each).is_symlink() or (root / each).is_file():
                (root / each).unlink()
        shutil.rmtree(path, ignore_errors=True)
        if content == "link":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to("elsewhere")
        elif content is not None:
            write(root, {name: content})


@settings(max_examples=settings().max_examples // 4)
@given(base=EDITS, fix=EDITS, unsaved=EDITS, hash_name=st.sampled_from(["sha1", "sha256"]))
def test_what_is_imported_and_committed_has_the_same_tree(
    tmp_path_factory, identity, base, fix, unsaved, hash_name
):
    scratch = tmp_path_factory.mktemp("round")
    git(scratch, "init", "--template=", f"--object-format={hash_name}", "root")
    root = new_checkout(scratch / "root", {".gitattributes": "*.txt text eol=crlf\n"})
    edit(root, base)
    commit_all(root)
    git(root, "worktree", "add", "-b", "fix", scratch / "fix")
    edit(scratch / "fix", {**fix, "always": b"changed"})
    repo = opened(root).repo
    uncommitted = repo.resolve("dir:../fix")
    commit_all(scratch / "fix")
    settle(root)
    edit(root, unsaved)
    assert files_of(repo, "git:fix") == checked_out(root, "fix", scratch / "out")
    ways = [("git:fix", None), ("git:fix", "git:main"), (uncommitted, None)]
    for number, (state, start) in enumerate(ways):
        made = repo.commit(state, f"won{number}", start=start)
        assert commit_id(root, f"won{number}^{{tree}}") == commit_id(root, "fix^{tree}")
        assert (made.parent, made.left_out) == (commit_id(root, "main"), [])
    git(root, "fsck", "--strict")
