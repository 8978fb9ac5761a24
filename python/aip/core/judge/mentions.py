"""What the text of source or of a script says about a data file."""

import re

from aip.core import paths
from aip.core.judge import build_files
from aip.core.run.languages import is_shell
from aip.core.run.redirect import stem

_COMPARES = rb"(?<!git )\b(?:diff|cmp|compare_files) .{0,200}"
_WRITES = rb">[ \t]*\S{0,200}"
_OPENS_FILES = rb"(?i)open|read|load|path|file|glob|resource|embed|include_|template|static"
_QUOTE, _UNBROKEN = rb"""["'`]""", rb"""[^\s"'`]{0,200}"""


def names(content: bytes, path: str, *, by_directory: bool) -> bool:
    directory, name = paths.split(path)
    return name.encode() in content or (by_directory and _spells(content, directory))


def names_any(content: bytes, words: set[str]) -> bool:
    return not words.isdisjoint(re.findall(r"\w+", content.decode(errors="replace")))


def expects(script: str, content: bytes, path: str) -> bool:
    """Whether a script compares something with that file, or declares a test with it."""
    if (name := paths.split(path)[1].encode()) not in content:
        return False
    is_compared = re.search(_COMPARES + re.escape(name), content)
    return bool(is_compared) or name not in _without_tests(script, content)


def may_load(source: str, content: bytes, path: str) -> bool:
    """Leaving out its tests and comments is slow, so that comes last."""
    return _hints_at(source, content, path) and _hints_at(
        source, build_files.code_of(_without_tests(source, content)), path
    )


def _hints_at(source: str, content: bytes, path: str) -> bool:
    directory, name = paths.split(path)
    if name.encode() in content:
        word = re.escape(name.encode())
        if is_shell(source):
            return name.encode() in re.sub(b"(%s|%s)%s" % (_WRITES, _COMPARES, word), b"", content)
        if re.search(b"(%s|<)%s%s(%s|>)" % (_QUOTE, _UNBROKEN, word, _QUOTE), content):
            return True
    # Code often adds the file's name or its extension by itself.
    is_hinted = _spells(content, path) or _spells(content, stem(path))
    if not is_hinted and _spells(content, directory):
        is_hinted = _spells(re.sub(rb"/[\w-]+\.\w+" + _QUOTE, b" ", content), directory)
    return is_hinted and bool(re.search(_OPENS_FILES, content))


def _spells(content: bytes, path: str) -> bool:
    """Whether the path's last name is a string, or a part of a path that is one."""
    word = paths.split(path)[1].encode()
    if not word or word not in content:
        return False
    string = b"%s(%s/)?%s(/%s)?%s" % (_QUOTE, _UNBROKEN, re.escape(word), _UNBROKEN, _QUOTE)
    directive = rb"(?m)^//go:embed .*\b%s\b" % re.escape(word)
    return bool(re.search(string, content) or re.search(directive, content))


def _without_tests(path: str, content: bytes) -> bytes:
    from aip.core.judge.test_regions import graft_for

    graft = graft_for(path) if path.endswith((".rs", "meson.build", "CMakeLists.txt")) else None
    return graft(content, b"") if graft else content
