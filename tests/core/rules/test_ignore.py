import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aip.core import limits
from aip.core.errors import AipError
from aip.core.rules import config
from aip.core.rules.ignore import BUILT_IN, Rules, read_lines
from aip.core.rules.segment_glob import Glob, GlobSet

HEADER, *CASES = map(
    json.loads, (Path(__file__).parents[2] / "data/glob-cases.jsonl").read_bytes().splitlines()
)


def rules(*lines, keep=()):
    return Rules(read_lines("\n".join(lines).encode()), keep)


def test_every_pattern_agrees_with_go():
    for case in CASES:
        if case.get("malformed"):
            with pytest.raises(AipError, match="line 1"):
                rules("/" + case["pattern"])
        else:
            found = rules("/" + case["pattern"]).ignored("", HEADER["names"], directories=False)
            assert sorted(found) == sorted(case["matches"]), case


@pytest.mark.parametrize(
    ("pattern", "path", "is_directory", "ignored"),
    [
        ("*.o", "a/b/c.o", False, True),
        ("*.o", "a.o/inside", False, True),
        ("a*c", "a/c", False, False),
        ("/top", "top", False, True),
        ("/top", "sub/top", False, False),
        ("a/b", "a/b/c", False, True),
        ("a/b", "x/a/b", False, False),
        ("build/", "x/build", True, True),
        ("build/", "x/build", False, False),
        ("build/", "x/build/out", False, True),
        ("a/**", "a", False, True),
        ("a/**/", "a", False, False),
        ("a/**/z", "a/z", False, True),
        ("a/**/z", "a/b/c/z", False, True),
        ("a/x**z", "a/x/z", False, False),
        ("[!a]", "!", False, True),
        ("[!a]", "b", False, False),
        ("[^a]", "b", False, True),
        ("a?b", "a\nb", False, True),
        ("  padded\t", "padded", False, True),
        ("#comment", "#comment", False, False),
        ("**", ".aipignore", False, False),
        ("*", "aip.toml", False, False),
        ("*.toml", "sub/aip.toml", False, True),
        ("other", ".hidden", False, False),
        ("other", ".git/config", False, False),
        ("other", "sub/.aip/file", False, False),
    ],
)
def test_matching(pattern, path, is_directory, ignored):
    assert (rules(pattern).line(path, is_directory=is_directory) is not None) == ignored


@pytest.mark.parametrize("pattern", ["!a", "a\\b", "a//b", "/", "./a", "a/../b", "..", "[a", "a//"])
def test_a_malformed_line_is_named(pattern):
    with pytest.raises(AipError, match="line 3") as caught:
        rules("fine", "", pattern)
    assert (caught.value.code, caught.value.details) == ("invalid-ignore", {"line": 3})


def test_the_first_matching_line_is_reported():
    assert rules("# note", "*.log", "x.*").line("d/x.log") == 2
    assert rules(keep=[".aip/x"]).line(".aip/x") == BUILT_IN


def test_hostile_patterns_answer_at_once():
    assert rules("*a*a*a*a*a*a*a*a*b").line("a" * 200) is None
    assert rules("**/a/" * 20 + "b").line("a/" * 200 + "c") is None


@pytest.mark.parametrize(
    "content",
    [b"a\r\nb\r\n", b"\xef\xbb\xbfa\nb\n", b"a\nb", b"a\rb\r", b"a\nb\n# caf\xe9\n"],
)
def test_files_as_people_save_them(content):
    assert read_lines(content) == {1: "a", 2: "b"}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_is_named(encoding):
    with pytest.raises(AipError, match="UTF-16"):
        read_lines("a\n".encode(encoding))


def test_a_latin1_pattern_is_refused_rather_than_never_matching():
    with pytest.raises(AipError, match=r"line 1.*not UTF-8"):
        read_lines(b"caf\xe9\n")


def test_keep_rescues_a_name_but_opens_only_exact_paths():
    given_rules = rules(".env*", "vendor/", keep=[".env.example", "vendor/lib/patch.c", "*.md"])
    assert given_rules.line("app/.env.example") is None
    assert given_rules.line("app/.env") == 1
    assert given_rules.observed("", ["vendor"], directories=True) == ["vendor"]
    assert given_rules.observed("vendor", ["lib", "other"], directories=True) == ["lib"]
    names = ["patch.c", "other.c", "notes.md"]
    assert given_rules.observed("vendor/lib", names, directories=False) == ["patch.c"]


def test_too_many_rules_are_refused():
    with pytest.raises(AipError, match="over the limit"):
        Rules(dict.fromkeys(range(limits.RULES + 1), "a"))


@given(
    st.lists(st.text("abc*?", min_size=1, max_size=7), min_size=60, max_size=80),
    st.lists(st.text("abc", min_size=1, max_size=7), max_size=20, unique=True),
)
def test_the_index_finds_what_trying_every_glob_finds(patterns, names):
    globs = [(Glob(pattern), number) for number, pattern in enumerate(patterns)]
    naive = {(name, n) for glob, n in globs for name in names if glob.regex.fullmatch(name)}
    assert set(GlobSet(globs).matches(names)) == naive


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"[snapshot]\nsymlink = 'record'", "symlink"),
        (b"[snapshot]\nsymlinks = 'follow'", "symlinks"),
        (b"[verify]\ncommands = 'pytest'", "commands"),
        (b"[verify", "aip.toml"),
        ("[verify]".encode("utf-16"), "UTF-16"),
        (b"a = " + b"[" * 100_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_configuration_names_the_cause(content, named):
    with pytest.raises(AipError, match=named):
        config.parse(content, config.Config, "aip.toml")


def test_configuration_as_people_save_it():
    content = b"\xef\xbb\xbf[snapshot]\r\nsymlinks = 'record'"
    assert config.parse(content, config.Config, "aip.toml").snapshot.symlinks == "record"
