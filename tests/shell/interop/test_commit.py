"""`commit` writes the candidate's change, and nothing else."""

import pytest

from checkouts import branch, commit_all, commit_id, git, git_data, new_checkout
from projects import Project, refused

pytestmark = pytest.mark.usefixtures("identity")
LINES = "".join(f"line {n}\n" for n in range(20))


@pytest.fixture
def work(tmp_path):
    root = new_checkout(
        tmp_path, {".gitignore": ".env\n", "code": LINES, "d/gone": "", "other": ""}
    )
    return Project(root, bare_rules=False)


def attempt(project, script, **options):
    return project.repo.attempt(["sh", "-c", script], "Mend the code", **options).state


def test_the_winner_is_one_commit_with_its_verdict(work):
    work.commit()
    state = attempt(work, "echo fixed >> code; rm -r d; echo > new; chmod +x new; ln -s new link")
    judgement = work.repo.compare(["test", "-e", "new"], states=[state]).candidates[0].judgement
    began = commit_id(work.root, "HEAD")
    work.write({"other": "later"})
    commit_all(work.root)
    _, *before = git_data(work.root)
    data = work.json("commit", state, "--branch", "fix/it")
    assert list(git_data(work.root)[1:]) == before
    assert (data["commit"], data["parent"]) == (commit_id(work.root, "fix/it"), began)
    assert git(work.root, "show", "--format=%an: %s", "--name-status", "fix/it").split("\n") == [
        *("Test: Mend the code", "", "M\tcode", "D\td/gone", "A\tlink", "A\tnew", "")
    ]
    assert git(work.root, "log", "-1", "--format=%(trailers)", "fix/it").split("\n")[:3] == [
        f"AIP-State: {state}",
        "AIP-Verdict: pass: test -e new",
        f"AIP-Judgement: {judgement}",
    ]
    assert "100755" in git(work.root, "ls-tree", "fix/it", "new")
    git(work.root, "fsck", "--strict")


def test_unrelated_work_stays_out_line_by_line_and_is_named(work):
    work.commit({"code": "# mine\n" + LINES, "other": "mine", "notes": "mine"})
    made = work.repo.commit(attempt(work, "echo fixed >> code"), "won", "Say it")
    assert (made.changed, made.left_out) == (["code"], ["code", "notes", "other"])
    assert git(work.root, "show", "won:code") == LINES + "fixed\n"
    message = git(work.root, "log", "-1", "--format=%B", "won")
    assert message.startswith("Say it\n\n") and "AIP-Left-Out: 3 paths" in message


@pytest.mark.parametrize("path", ["code", "untracked"])
def test_a_change_to_uncommitted_work_is_a_conflict(work, path):
    work.commit({path: LINES + "mine\n"})
    state = attempt(work, f"sed -i s/mine/fixed/ {path}")
    with refused("conflict", path):
        work.repo.commit(state, "won")
    assert git(work.root, "branch", "--list", "won") == ""
    assert work.repo.commit(state, "won", start="git:HEAD").changed == [path]


def test_nothing_ignored_is_added_and_nothing_unobserved_is_deleted(work):
    work.write({"aip.toml": '[snapshot]\nkeep = [".env"]', ".aipignore": "d/"})
    made = work.repo.commit(work.commit({".env": "hidden", "code": "fixed"}), "won")
    assert made.changed == [".aipignore", "aip.toml", "code"]
    again = work.repo.commit("HEAD", "again", start="git:HEAD")
    assert (again.changed, again.left_out) == (made.changed, [".env"])


def test_a_snapshot_after_a_pull_goes_on_what_was_pulled(work):
    work.commit()
    work.write({"code": LINES + "pulled\n", "other": "pulled"})
    commit_all(work.root)
    made = work.repo.commit(work.commit({"code": LINES + "fixed\n"}, "Fix"), "won")
    assert (made.parent, made.changed) == (commit_id(work.root, "HEAD"), ["code"])
    assert git(work.root, "show", "won:code") == LINES + "fixed\n"


def test_work_that_was_committed_before_its_snapshot_goes_on_its_base(work):
    work.commit()
    work.write({"code": "fixed"})
    commit_all(work.root)
    assert work.repo.commit(work.commit(title="Fix"), "won").parent == commit_id(work.root, "HEAD^")


def test_several_commits_become_one(work):
    branch(work.root, "first", {"code": "one"})
    branch(work.root, "second", {"other": "two"}, start="first")
    work.repo.commit("git:second", "won")
    assert git(work.root, "rev-list", "--count", "main..won") == "1\n"
    assert git(work.root, "diff", "won", "second") == ""


def test_line_endings_are_gits(work):
    work.write({"kept": "one\r\n"})
    commit_all(work.root)
    git(work.root, "config", "core.autocrlf", "true")
    work.commit({"code": LINES.replace("\n", "\r\n")})
    made = work.repo.commit(attempt(work, r"printf 'two\r\n' | tee -a code kept new"), "won")
    found = [git(work.root, "show", f"won:{path}") for path in made.changed]
    assert (found, made.left_out) == ([LINES + "two\n", "one\r\ntwo\r\n", "two\n"], [])


def test_the_first_commit_has_no_parent(tmp_path):
    git(tmp_path, "init")
    project = Project(tmp_path, {"a": "first"}, bare_rules=False)
    with refused("destination-exists"):
        project.repo.commit(project.commit(), "main")
    made = project.repo.commit("HEAD", "first")
    assert (made.parent, made.changed) == (None, ["a"])


@pytest.mark.parametrize(
    ("name", "code"),
    [
        *((name, "destination-exists") for name in ("main", "main/below", "above")),
        *((name, "invalid-argument") for name in ("", "-f", "a b", "HEAD", "a..b", "@{-1}")),
    ],
)
def test_no_branch_is_overwritten(work, name, code):
    git(work.root, "branch", "above/it")
    state, before = work.commit({"code": "fixed"}), git_data(work.root)
    with refused(code):
        work.repo.commit(state, name)
    assert git_data(work.root) == before


def test_no_change_and_no_identity_are_said(work, monkeypatch):
    with refused("invalid-argument", "nothing to commit"):
        work.repo.commit(work.commit(), "won")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "")
    with refused("git-failed", "ident"):
        work.repo.commit(work.commit({"code": "fixed"}), "won")


def test_a_comparison_does_not_widen_a_commit_to_the_workspaces_own_work(work):
    work.commit()
    commit_all(work.root)
    rival = attempt(work, "echo rival >> code")
    work.write({"unrelated": "mine"})
    state = attempt(work, "echo fixed >> code")
    work.repo.compare(["true"], states=[rival, state])
    made = work.repo.commit(state, "won")
    assert (made.changed, made.left_out) == (["code"], ["unrelated"])


def test_steps_that_were_judged_as_one_are_committed_as_one(work):
    work.commit()
    rival, draft = attempt(work, "touch rival"), attempt(work, "touch draft")
    state = work.repo.attempt(["touch", "polish"], "Polish", base=draft).state
    work.repo.compare(["true"], states=[rival, state])
    assert work.repo.commit(state, "won").changed == ["draft", "polish"]


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_a_file_that_git_was_told_to_overlook_stays_out(work, flag):
    work.commit()
    git(work.root, "update-index", flag, "other")
    made = work.repo.commit(work.commit({"other": "local", "code": "fixed"}, "Fix"), "won")
    assert (made.changed, made.left_out) == (["code"], ["other"])


def test_a_commit_keeps_the_odd_entries_of_its_parent_in_gits_order(work):
    work.write({"d.txt": "", "d-e": ""})
    (work.root / "d" / ".gitignore").symlink_to("gone")
    commit_all(work.root)
    work.commit()
    work.repo.commit(attempt(work, "echo > d0; echo > d/new"), "won")
    assert git(work.root, "diff", "--name-status", "HEAD", "won").split() == [
        "A",
        "d/new",
        "A",
        "d0",
    ]
    names = git(work.root, "ls-tree", "--name-only", "won").split()
    assert names[2:6] == ["d-e", "d.txt", "d", "d0"]
