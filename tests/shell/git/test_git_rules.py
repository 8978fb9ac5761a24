"""A scan holds what Git shows at that moment, and nothing else."""

import os
import shutil
import subprocess
import sys
import time
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aip
import edits
from aip.shell.workspace import git_follower
from checkouts import commit_all, git, new_checkout, shown
from projects import Project, refused, write


def following(root):
    return Project(root, bare_rules=False)


def observed(project):
    return set(edits.scanned(project.repo))


def check(project):
    assert observed(project) == shown(project.root)
    assert set(project.paths(project.commit())) == shown(project.root)


def empty(names):
    return dict.fromkeys(names, "")


@pytest.mark.parametrize(
    ("rules", "files"),
    [
        ({".gitignore": ".env*\n!.env.example"}, [".env.local", "a/.env.example"]),
        ({".gitignore": "*\n!*/\n!*.c"}, ["a.c", "a.o", ".hid/b/c.c", "a/.gitx/c.c"]),
        ({".gitignore": "d/*\n!d/.gitkeep"}, ["d/.gitkeep", "d/x", "d/e/.gitkeep"]),
        ({".gitignore": "d/\n!d/kept"}, ["d/kept"]),
        ({".gitignore": "*.log", "a/.gitignore": "!*.log"}, ["x.log", "a/b/x.log"]),
        ({".gitignore": "a/**\nb/**\n!b/k"}, ["a", "b/k", "b/c/k"]),
        ({".gitignore": "\\#a\n\\!b\n c\nd  \ne\\ \n\\*"}, ["#a", "!b", " c", "c", "d", "e ", "*"]),
        ({".gitignore": "\ufeffa\r\nb\r\n"}, ["a", "b", "c"]),
        ({"[id]*/.gitignore": "x"}, ["[id]*/x", "i/x", ":a/x", ":(top)", "-n", "new\nline"]),
        ({".gitignore": ".*\n!.gitignore", "venv/.gitignore": "*"}, ["venv/a", "b/.gitignore"]),
    ],
)
def test_patterns_hold_for_old_files_and_new_ones(tmp_path, rules, files):
    project = following(new_checkout(tmp_path, rules))
    check(project)
    project.write(empty(files))
    check(project)
    assert {each.path for each in project.repo.files().files} == shown(project.root)
    verdicts = project.repo.check_ignored(files)
    assert {each.path for each in verdicts if each.ignored} == set(files) - shown(project.root)


NAMES = ["a", "b", "C", "a.c", ".e", "[a]", "a ", "!a", "é"]
GLOBS = ["a", "b", "c", "a.c", r"\[a]", r"a\ ", "*", "**", "*.c", ".*", "?", "[!a]"]
WAYS = st.lists(st.sampled_from(["a", "b"]), max_size=2)
FILES = st.builds(lambda way, name: "/".join([*way, name]), WAYS, st.sampled_from(NAMES))
PATTERNS = st.builds(
    lambda sign, start, names, end: sign + start + "/".join(names) + end,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(st.sampled_from(GLOBS), min_size=1, max_size=2),
    st.sampled_from(["", "", "/"]),
)
RULES = st.lists(PATTERNS, max_size=3).map("\n".join)
RULE_FILES = WAYS.map(lambda way: "/".join([*way, ".gitignore"]))
GIT_COMMANDS = [
    "add -A",
    "commit -a --allow-empty -m Change",
    "stash -u",
    "stash --all",
    "stash pop",
    "clean -fdx",
    "reset --hard",
    "reset HEAD~1",
    "switch -C other",
    "switch main",
    "rm -r --cached a",
    "mv a b/moved",
    "config core.ignoreCase true",
    "config core.excludesFile ~/other-rules",
    "sparse-checkout set a",
    "sparse-checkout set --no-cone /b/",
    "sparse-checkout disable",
]
ACTIONS = st.one_of(
    st.tuples(st.just("write"), FILES, st.sampled_from("12")),
    st.tuples(st.just("write"), RULE_FILES, RULES),
    st.tuples(st.just("delete"), FILES | RULE_FILES, st.none()),
    st.tuples(st.sampled_from(["rename", "symlink"]), FILES, FILES),
    st.tuples(st.just("git"), st.sampled_from(GIT_COMMANDS).map(str.split)),
    st.tuples(st.just("git"), FILES.map(lambda path: ["add", "-f", "--", f":(literal){path}"])),
    st.tuples(st.just("outer"), st.integers(0, 3), RULES),
    st.tuples(st.just("nest"), st.sampled_from(["a/nested", "b/nested"]), RULES),
)


def act(top, root, action, *arguments):
    if action == "git":
        git(root, *arguments[0], check=False)
    elif action == "outer":
        home = os.environ["HOME"]
        places = [".git/info/exclude", ".gitignore", f"{home}/.config/git/ignore"]
        write(top, {[*places, f"{home}/other-rules"][arguments[0]]: arguments[1]})
    elif action == "nest":
        above = (root / arguments[0]).parent
        if above.is_dir() and not above.is_symlink():
            new_checkout(root / arguments[0], {".gitignore": arguments[1], "a.c": "", "b": ""})
    else:
        edits.make(root, action, *arguments)


@pytest.mark.parametrize("watched", [False, True][: 1 + (sys.platform == "linux")])
@pytest.mark.parametrize("below", ["", "sub"])
@settings(max_examples=settings.default.max_examples // 4)
@given(
    files=st.lists(FILES, min_size=5, max_size=12),
    rounds=st.lists(
        st.tuples(st.lists(ACTIONS, min_size=1, max_size=3), st.booleans()), min_size=5, max_size=12
    ),
)
def test_any_history_gives_what_git_shows(tmp_path_factory, watched, below, files, rounds):
    top, home = (tmp_path_factory.mktemp(name).resolve() for name in ("top", "home"))
    root = top / below
    for path in files:
        edits.make(root, "write", path, "0")
    new_checkout(top, {}, forced=[os.path.join(below, "tracked")])
    project = following(root)
    # Without the wait, fingerprints are trusted as they are in a checkout that has been at rest.
    with (
        mock.patch.dict(os.environ, HOME=str(home)),
        mock.patch.object(git_follower, "_SETTLED_NS", 20_000_000),
    ):
        try:
            if watched:
                project.repo.start_watching()
            for actions, records in rounds:
                for action in actions:
                    act(top, root, *action)
                if below and not (root.is_dir() and git(root, "ls-files")):
                    # The root is gone, or Git may ignore it: then it is outside Git.
                    return
                if records:
                    assert set(project.paths(project.commit())) == shown(root)
                else:
                    project.repo = aip.Repository.open(root)
                    assert observed(project) == shown(root)
        finally:
            project.repo.stop_watching()


def test_force_added_files_are_recorded_and_their_neighbours_are_not(tmp_path):
    forced = ["src/a.c", "src/[id]/b*.c", "src/back\\slash", 'new\nline"\x7f', "debian/rules"]
    project = following(new_checkout(tmp_path, {".gitignore": "/*\n!/debian/"}, forced))
    check(project)
    project.write(empty(["src/new.c", "src/[id]/new.c", "src/i/b.c", "debian/new"]))
    assert observed(project) == {*forced, "debian/new"}
    git(tmp_path, "rm", "--cached", "src/a.c")
    assert "src/a.c" not in observed(project)


def test_submodules_and_nested_checkouts_follow_their_own_rules(tmp_path):
    project = following(new_checkout(tmp_path, {".gitignore": "*.log\n*.o\n!k.o\nskipped/"}))
    check(project)
    for name in ("module", "nested", "skipped"):
        new_checkout(tmp_path / name, {".gitignore": "*.o", "k.o": "", "a.log": "", "main.c": ""})
    git(tmp_path, "submodule", "add", "./module")
    git(tmp_path, "submodule", "absorbgitdirs")
    check(project)
    assert {"module/a.log", "nested/main.c"} <= observed(project)
    write(tmp_path, {".git/modules/module/info/exclude": "new", "module/new": ""})
    check(project)
    git(tmp_path, "submodule", "deinit", "-f", "module")
    check(project)


def test_git_may_arrive_after_init(tmp_path):
    project = Project(tmp_path, {".gitignore": ".env", "a": ""}, bare_rules=False)
    project.commit()
    git(tmp_path, "init")
    project.write({".env": "hidden value"})
    check(project)
    assert b"hidden value" not in project.stored_bytes()


def test_checkouts_below_a_plain_root_each_have_their_rules(tmp_path):
    project = Project(tmp_path, {"loose.o": "", "one/a.o": ""}, bare_rules=False)
    assert observed(project) == {"loose.o", "one/a.o"}
    new_checkout(tmp_path / "one", {".gitignore": "*.o"})
    new_checkout(tmp_path / "deep/two", {".gitignore": "*.c", "b.o": "", "b.c": ""})
    assert observed(project) == {"loose.o", "one/.gitignore", "deep/two/.gitignore", "deep/two/b.o"}


def test_a_root_below_a_worktrees_top_gets_every_source(tmp_path):
    main = new_checkout(tmp_path / "main", {".gitignore": "/a/b/top\n*.o\n/other"}, ["a/b/c"])
    git(main, "worktree", "add", "../linked")
    project = following(tmp_path / "linked/a/b")
    project.write(empty(["top", "x.o", "d/local", "x.swp", "other"]))
    assert observed(project) == {"c", "other", "d/local", "x.swp"}
    write(main, {".git/info/exclude": "a/**/local", f"{os.environ['HOME']}/rules": "*.swp"})
    git(main, "config", "--global", "core.excludesFile", "~/rules")
    assert observed(project) == {"c", "other"}


def test_a_root_that_git_ignores_is_outside_git(tmp_path):
    new_checkout(tmp_path, {".gitignore": "out/\n*.c", "out/x/a.c": ""})
    project = following(tmp_path / "out/x")
    assert observed(project) == {"a.c"}
    assert project.repo.store_directory == str(project.root / ".aip")


def test_links_are_recorded_and_special_files_passed_over(checkout):
    os.mkfifo(checkout.root / "pipe")
    (checkout.root / "link").symlink_to(".")
    check(checkout)
    assert [each.path for each in checkout.repo.files().files if each.symlink] == ["link"]
    checkout.write({"aip.toml": '[snapshot]\nsymlinks = "refuse"\n'})
    with refused("unsupported-entry", "link -> ."):
        checkout.commit()


def test_aips_own_files_and_exceptions_stand(checkout):
    checkout.write({".gitignore": "*\n", ".aipignore": "/a\n", "data/kept": "", "data/not": ""})
    checkout.write({"aip.toml": '[snapshot]\nkeep = ["/data/kept"]\n'})
    assert observed(checkout) == {".gitignore", ".aipignore", "aip.toml", "data/kept"}


def test_the_pattern_that_ignores_a_path_is_named(checkout):
    [verdict] = checkout.repo.check_ignored(["deep/.env"])
    assert (verdict.source, verdict.line, verdict.pattern) == (".gitignore", 1, ".env")


def test_inherited_variables_do_not_mislead_and_git_is_left_alone(checkout, tmp_path, monkeypatch):
    def gits_files():
        found = (checkout.root / ".git").rglob("*")
        return {path: path.stat().st_mtime_ns for path in found if "aip" not in path.parts}

    other = new_checkout(tmp_path / "other", {".env": ""})
    before = gits_files()
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    assert checkout.paths(checkout.commit()) == [".gitignore", "a"]
    assert gits_files() == before


@pytest.mark.parametrize(
    "damage",
    [
        {".git/index": "not an index"},
        {".git/config": "[unclosed"},
        {".git/HEAD": None},
    ],
    ids=str,
)
@pytest.mark.parametrize("warm", [False, True])
def test_nothing_is_recorded_when_git_cannot_answer(checkout, damage, warm):
    if warm:
        checkout.commit()
    checkout.write({**damage, "deep/.env": "hidden value"})
    with refused("git-failed", "Git failed in"):
        checkout.commit()
    assert b"hidden value" not in checkout.stored_bytes()


def test_a_missing_git_is_named(checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with refused("git-failed", "git cannot be run"):
        checkout.commit()


def test_a_worktree_whose_repository_is_gone_stops_the_scan(tmp_path):
    git(new_checkout(tmp_path / "main", {".gitignore": ".env"}), "worktree", "add", "../linked")
    shutil.rmtree(tmp_path / "main")
    with refused("git-failed"):
        following(tmp_path / "linked").commit({".env": "hidden value"})


def test_no_process_starts_while_the_names_and_the_rules_hold(checkout):
    commit_all(checkout.root)
    time.sleep(0.02)
    checkout.commit()
    with mock.patch.object(subprocess, "Popen", side_effect=AssertionError("Git was asked")):
        assert checkout.changes() == {}
        checkout.write({"temporary": "saved as editors do"})
        os.replace(checkout.root / "temporary", checkout.root / "a")
        assert checkout.repo.snapshot("Edit").counts.modified == 1


def test_bare_rules_know_nothing_of_git_and_can_be_switched(tmp_path):
    project = Project(new_checkout(tmp_path, {".gitignore": ".env", ".env": ""}))
    assert {".env", ".git/HEAD"} <= observed(project)
    assert project.json("init", "--follow-git")["store"] == str(project.root / ".git/aip")
    check(project)
    assert project.json("init", "--bare-rules")["store"] == str(project.root / ".aip")
    assert {".env", ".git/HEAD"} <= observed(project)


def test_a_copy_is_recorded_under_its_own_rules_and_the_sources(checkout):
    checkout.write({".git/info/exclude": "*.local\n", "forced.local": "old"})
    git(checkout.root, "add", "-f", "forced.local")
    checkout.commit()
    script = "echo '*.o' >> .gitignore; touch a.o b.local c; echo new > forced.local; git init -q"
    state = checkout.repo.attempt(["sh", "-c", script], "Try").state
    assert checkout.paths(state) == [".gitignore", "a", "c", "forced.local"]
