import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aip.core import paths
from aip.core.errors import AipError
from aip.core.rules import config
from aip.core.rules.ignore import Rules, read_lines
from aip.shell.git.git_rules import import_rules, in_checkout

OWN = {".aipignore", "aip.toml"}


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return home


def git(root, *arguments):
    argv = ["git", "--literal-pathspecs", "-c", "user.name=a", "-c", "user.email=a@b", *arguments]
    return os.fsdecode(subprocess.run(argv, cwd=root, check=True, capture_output=True).stdout)


def write(root, files):
    for path, text in (files if isinstance(files, dict) else dict.fromkeys(files, "")).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())


def checkout(root, files, forced=()):
    write(root, files)
    write(root, forced)
    git(root, "init", "--template=")
    if forced:
        git(root, "add", "-f", "--", *forced)
    return root


def shown(root):
    found = set()
    listing = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for path in listing.split("\0")[:-1]:
        if (root / path).is_symlink() or (root / path).is_file():
            found.add(path)
        elif (root / path / ".git").exists():
            found |= {f"{path.rstrip('/')}/{inner}" for inner in shown(root / path)}
    return found - OWN


def observed(root):
    toml = (root / "aip.toml").read_bytes() if (root / "aip.toml").exists() else b""
    keep = config.parse(toml, config.Config, "aip.toml").snapshot.keep
    rules = Rules(read_lines((root / ".aipignore").read_bytes()), keep)
    found, pending = set(), [""]
    while pending:
        directory = pending.pop()
        entries = list(os.scandir(root / directory))
        for kind, add in ((True, pending.append), (False, found.add)):
            names = [e.name for e in entries if e.is_dir(follow_symlinks=False) == kind]
            for name in rules.observed(directory, names, directories=kind):
                add(paths.join(directory, name))
    return found - OWN


def check(root):
    result = import_rules(str(root))
    assert observed(root) == shown(root)
    return result


@pytest.mark.parametrize(
    ("rules", "files"),
    [
        ({".gitignore": ".env*\n!.env.example"}, [".env.local", "a/.env.example"]),
        ({".gitignore": "*\n!*/\n!*.c"}, ["a.c", "a.o", ".hid/b/c.c", "a/.gitx/c.c"]),
        ({".gitignore": "*\n!*/\n!*.c\nout/\nkey.c"}, ["a/b.c", "out/b.c", "a/key.c", "ou/ey.c"]),
        ({".gitignore": "d/*\n!d/.gitkeep"}, ["d/.gitkeep", "d/x", "d/e/.gitkeep"]),
        ({".gitignore": "d/\n!d/kept"}, ["d/kept"]),
        ({".gitignore": "!a.log\n*.log"}, ["a.log"]),
        ({".gitignore": "*.log", "a/.gitignore": "!*.log"}, ["x.log", "a/b/x.log"]),
        ({".gitignore": "a/**\nb/**\n!b/k"}, ["a", "b/k", "b/c/k"]),
        ({".gitignore": "[!a]\nx[[:digit:]]"}, ["a", "b", "x1", "xa"]),
        ({".gitignore": "y[]-]\nz[!-]"}, ["y]", "y-", "y,", "z-", "z,", "z."]),
        ({".gitignore": "\\#a\n\\!b\n c\nd  \ne\\ \n\\*"}, ["#a", "!b", " c", "c", "d", "e ", "*"]),
        ({".gitignore": "[\na\\\n./b\nc//d\n/\n[[:no:]]"}, ["[", "a", "b", "c/d", "n"]),
        ({".gitignore": "\ufeffa\r\nb\r\n"}, ["a", "b", "c"]),
        ({"[id]*/.gitignore": "x"}, ["[id]*/x", "i/x", ":a/x"]),
        ({".gitignore": ".*\n!.gitignore", "venv/.gitignore": "*"}, ["venv/a", "b/.gitignore"]),
        ({".gitignore": ".*\n!.keep", "t/.gitignore": "*\n!.keep"}, ["t/.keep", "u/.keep", "t/a"]),
    ],
)
def test_patterns_hold_for_files_made_after_the_import(tmp_path, rules, files):
    check(checkout(tmp_path, rules))
    write(tmp_path, files)
    assert observed(tmp_path) == shown(tmp_path)


NAMES = ["a", "b", "C", "a.c", "b.c", ".e", "[a]", "a ", "#", "!a", "-", "ab", "é", "a\\"]
WORDS = ["a", "b", "c", "C", "a.c", r"\[a]", r"a\ ", r"\#", r"\!a", r"a\\"]
GLOBS = [*WORDS, "*", "*", "**", "*.c", "a*", ".*", "?", "[!a]", "[a-b]*", "[[:upper:]]", "[-a]"]
directories = st.lists(st.sampled_from(["a", "b", "[a]"]), max_size=2)
files = st.builds(lambda way, name: "/".join([*way, name]), directories, st.sampled_from(NAMES))
patterns = st.builds(
    lambda sign, start, names, end: sign + start + "/".join(names) + end,
    st.sampled_from(["", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(st.sampled_from(GLOBS), min_size=1, max_size=2),
    st.sampled_from(["", "", "/"]),
)
ignore_files = st.dictionaries(
    directories.map(lambda way: "/".join([*way, ".gitignore"])),
    st.lists(patterns, min_size=1, max_size=6).map("\n".join),
    min_size=1,
    max_size=3,
)


def scatter(root, names):
    made = []
    for name in names:
        if not (root / name).exists() and not any(p.is_file() for p in (root / name).parents):
            write(root, [name])
            made.append(name)
    return made


@settings(max_examples=150)
@given(ignore_files, st.lists(files, min_size=8, max_size=20), st.integers(0, 3), st.data())
def test_exact_today_and_never_records_an_ignored_file_later(rules, today, forced, data):
    with tempfile.TemporaryDirectory() as top:
        root = checkout(Path(top), rules)
        git(root, "config", "core.ignoreCase", data.draw(st.sampled_from(["no", "no", "yes"])))
        if tracked := scatter(root, today)[:forced]:
            git(root, "add", "-f", "--", *tracked)
        if (root / "a").is_dir() and data.draw(st.booleans()):
            root /= "a"
        check(root)
        scatter(root, [way + name for way in ("", "a/", "b/a/") for name in NAMES[:-2]])
        assert observed(root) <= shown(root)


def test_force_added_files_are_kept_and_their_neighbours_are_not(tmp_path):
    forced = ["src/a.c", "src/[id]/b*.c", "src/back\\slash", 'new\nline"\x7f', "debian/rules"]
    check(checkout(tmp_path, {".gitignore": "/*\n!/debian/", "src/a.o": ""}, forced))
    write(tmp_path, ["src/new.c", "src/[id]/new.c", "src/i/b.c", "src/back-slash", "debian/new"])
    assert observed(tmp_path) == {*forced, "debian/new"}


def test_submodules_and_nested_repositories_follow_their_own_rules(tmp_path):
    checkout(tmp_path, {".gitignore": "*.log\n*.o\n!k.o\nskipped/"})
    for name in ("module", "nested", "skipped"):
        checkout(tmp_path / name, {".gitignore": "*.o", "k.o": "", "a.log": ""}, ["main.c"])
        git(tmp_path / name, "commit", "-m", "first")
    git(tmp_path, "submodule", "add", "./module")
    git(tmp_path, "submodule", "absorbgitdirs")
    check(tmp_path)
    assert {"module/a.log", "nested/main.c"} <= observed(tmp_path)
    check(tmp_path / "module")


def test_a_subdirectory_of_a_worktree_gets_every_source(tmp_path, home):
    main = checkout(tmp_path / "main", {".gitignore": "/a/b/top\n*.o\n/other"}, ["a/b/c"])
    git(main, "add", ".")
    git(main, "commit", "-m", "first")
    git(main, "worktree", "add", "../linked")
    write(main, {".git/info/exclude": "a/**/local"})
    write(home, {".config/git/ignore": "*.swp"})
    root = tmp_path / "linked/a/b"
    assert check(root).written == (".aipignore",)
    write(root, ["top", "x.o", "d/local", "x.swp", "other"])
    assert observed(root) == {"c", "other"}


def test_a_root_that_git_ignores_says_so(tmp_path):
    checkout(tmp_path, {".gitignore": "out/\n*.c\n!a.c", "out/x/a.c": ""}, ["out/x/tracked"])
    assert "ignores this whole directory" in check(tmp_path / "out/x").notes[0]


def test_ignore_case_holds_for_later_files(tmp_path):
    git(checkout(tmp_path, {".gitignore": ".env"}), "config", "core.ignoreCase", "true")
    check(tmp_path)
    write(tmp_path, [".ENV"])
    assert observed(tmp_path) == {".gitignore"}


def test_links_and_special_files(tmp_path):
    checkout(tmp_path, {".gitignore": "hidden"})
    (tmp_path / "hidden").symlink_to("x")
    os.mkfifo(tmp_path / "pipe")
    assert not check(tmp_path).symlinks
    (tmp_path / "link").symlink_to(".")
    assert check(tmp_path).symlinks
    assert import_rules(str(tmp_path)).written == ()


def test_inherited_variables_do_not_mislead_and_git_is_left_alone(tmp_path, monkeypatch):
    other = checkout(tmp_path / "other", ["x"])
    root = checkout(tmp_path / "root", {".gitignore": "*.o"}, ["a.o"])
    before = {path: path.stat().st_mtime_ns for path in (root / ".git").rglob("*")}
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / "index"))
    import_rules(str(root))
    assert observed(root) == {".gitignore", "a.o"}
    assert {path: path.stat().st_mtime_ns for path in (root / ".git").rglob("*")} == before


def test_in_checkout_needs_no_git_and_importing_does(tmp_path, monkeypatch):
    root = checkout(tmp_path / "root", ["a/b"])
    monkeypatch.setenv("PATH", str(tmp_path))
    assert in_checkout(str(root / "a"))
    assert not in_checkout(str(tmp_path))
    assert not in_checkout(str(root / ".git/refs"))
    with pytest.raises(AipError, match="cannot run git"):
        import_rules(str(root))


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({".git": "gitdir: gone"}, "git-failed"),
        ({"a": ""}, "git-failed"),
        ({".git": "", "aip.toml/a": ""}, "invalid-config"),
    ],
)
def test_a_failure_has_a_hint_and_writes_nothing(tmp_path, files, code):
    write(tmp_path, files)
    with pytest.raises(AipError) as raised:
        import_rules(str(tmp_path))
    assert (raised.value.code, bool(raised.value.hint)) == (code, True)
    assert not (tmp_path / ".aipignore").exists()
