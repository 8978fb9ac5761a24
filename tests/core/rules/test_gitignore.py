import pytest
from hypothesis import given
from hypothesis import strategies as st

from aip.core import limits
from aip.core.errors import AipError
from aip.core.rules import config, gitignore
from aip.core.rules.gitignore import Source
from aip.core.rules.ignore import Rules, read_lines
from aip.core.rules.rule_files import Checkout, rewrite


def run(rules, ignore_file=b"", config_file=b"", shown=(), links=()):
    checkout = Checkout([Source(".gitignore", rules)], [*shown], [], [*links], [])
    files, result = rewrite(checkout, ignore_file, config_file)
    return files.get(".aipignore", ignore_file), files.get("aip.toml", config_file), result


def snapshot(content):
    return config.parse(content, config.Config, "aip.toml").snapshot


@pytest.mark.parametrize(
    ("line", "where", "patterns"),
    [
        ("*.py[cod]", {}, ["*.py[cdo]"]),
        ("doc/build/", {}, ["/doc/build/"]),
        ("a/**", {}, ["/a/**/*"]),
        ("[!a]", {}, ["[^a]"]),
        ("a[-_]", {}, ["a_", "a-"]),
        ("\\#a\\ ", {}, ["/**/#a[ ]"]),
        ("a\\\\b", {}, ["a?b"]),
        ("*.o", {"directory": "[x]"}, ["/[[]x]/**/*.o"]),
        ("*", {"directory": ".venv"}, ["/.venv/"]),
        ("/s*/out", {"way_to_root": "src"}, ["/out"]),
        ("/lib/out", {"way_to_root": "src"}, []),
        ("*.o", {"ignore_case": True}, ["*.[Oo]"]),
    ],
)
def test_translation(line, where, patterns):
    rules = gitignore.read(Source("", line.encode(), **where))
    assert sorted(each for rule in rules for each in gitignore.spell(rule)) == sorted(patterns)


@given(
    st.lists(st.sampled_from([*(bytes([c]) for c in b"[]!^-\\/*?.#a \r\n\0\xff"), b"[:punct:]"]))
)
def test_any_bytes_give_valid_files(pieces):
    text = b"".join(pieces)
    ignore_file, config_file, _ = run(b"%s\n?*\n!%s" % (text, text))
    rules = Rules(read_lines(ignore_file), snapshot(config_file).keep)
    assert rules.line(".git", is_directory=True) is not None


def test_a_negation_that_a_later_rule_undoes_keeps_only_todays_files():
    _, config_file, result = run(b"*.md\n!read*\n*.tmp", shown=["readme.md"])
    assert snapshot(config_file).keep == ("/readme.md",)
    assert "line 2 (!read*) is partly undone by .gitignore line 3" in result.notes[0]


def test_a_refresh_replaces_only_the_block():
    first, _, _ = run(b"old", b"\xef\xbb\xbf# caf\xe9\r\nmine")
    second, _, _ = run(b"new", first + b"\r\nmore")
    assert second == first.replace(b"\nold", b"\nnew") + b"\r\nmore"
    assert list(read_lines(second).values()) == [".git", "new", "mine", "more"]


def test_the_users_own_rules_beat_imported_exceptions():
    shown = ["a.o", "big/b.o", "k.o"]
    _, config_file, _ = run(b"*.o\n!k.o\n!/big/c.o", b"big/\nk.*", shown=shown)
    assert snapshot(config_file).keep == ("/a.o",)


@pytest.mark.parametrize(
    "before",
    [
        b"",
        b"# keep = [\n[verify]\ncommands = ['[snapshot]']",
        b"[snapshot] # note\r\nkeep = ['mine'] # why\r\n",
        b"[snapshot]",
        b"\xef\xbb\xbfsnapshot.keep = [\n  'mine', # why\n]\n",
        b"snapshot = {}",
        b"snapshot = { keep = ['mine'] }",
    ],
)
def test_aip_toml_keeps_what_the_user_wrote(before):
    own = snapshot(before).keep
    ignore_file, after, _ = run(b"*.o\n!a.o", b"", before, links=["link"])
    assert snapshot(after) == config.SnapshotConfig("record", ("a.o", *own))
    remaining = iter(after)
    assert all(byte in remaining for byte in before)
    assert run(b"*.o\n!a.o", ignore_file, after, links=["link"])[2].written == ()
    assert snapshot(run(b"*.o", ignore_file, after)[1]).keep == own


def test_an_explicit_refusal_of_links_stands():
    _, _, result = run(b"", b"", b"[snapshot]\nsymlinks = 'refuse'", links=["link"])
    assert (result.written, result.symlinks, len(result.notes)) == ((".aipignore",), False, 1)


def test_errors_name_the_cause(monkeypatch):
    ignore_file, _, _ = run(b"a")
    with pytest.raises(AipError, match="END imported"):
        run(b"a", ignore_file.replace(b"# END", b"#"))
    with pytest.raises(AipError, match=f"line {len(ignore_file.splitlines()) + 1}: negation"):
        run(b"a", ignore_file + b"!b")
    monkeypatch.setattr(limits, "RULES", 3)
    with pytest.raises(AipError, match="over the limit"):
        run(b"*.o", shown=["a.o", "b.o"])
