"""Tests and runners' settings that share a file with other things, and how to exchange them."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple


class _Region(NamedTuple):
    """`key` finds its counterpart in another version. One that `floats` is valid anywhere. One that
    only `supports` a test is supplied where it is missing, and never replaced."""

    key: bytes
    start: int
    end: int
    floats: bool = True
    supports: bool = False


Graft = Callable[[bytes, bytes], bytes]
"""Gives the first version of a file, with the tests of the second."""

_RUST_NOISE = (
    rb"(?s)//[^\n]*|/\*.*?\*/|\bb?r(#*)\".*?\"\1|\"(?:\\.|[^\"\\])*+\"|'(?:\\.[^']{0,8}|[^'\\])'"
)
_RUST_ITEM = (
    rb"((?:#\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]\s*+)++)(?:(?:pub(?:\([^)]*\))?\s+)?(?:(?:async|unsafe)\s+)*"
    rb"((mod|fn|impl|struct|enum|trait|macro_rules!|use|const|static|type|extern)\b[^;{(=]*))?"
)
_RUST_TEST = rb"#\[\s*(?:(?:\w+::)*(?:test|rstest|test_case)\b|cfg\(\s*(?:all\([^()]*)?\btest\b)"
_RUST_DOCS = rb"(?ms)(?:^[ \t]*//[/!][^\n]*\n)++|^[ \t]*/\*[*!].*?\*/"
_FENCED = rb"(?m)^[ \t/*!]*```.*\n(?:(?![ \t/*!]*```).*\n)*+[ \t/*!]*```"
_PYTHON_TEST = (
    rb"(?m)^([ \t]*+)(?:@.*\n(?:\1[ \t)].*\n)*+\1){0,32}+"
    rb"((?:async )?def test\w*|class Test\w*|class \w+(?=\(.*TestCase\b))"
    rb".*\n?(?:[\r\n]*\1[ \t)].*\n?)*+"
)
_PYTHON_EXAMPLE = rb"""(?m)^[ \t]*>>> (?:(?!"{3}|'{3}|\n\s*?(?:\n|"{3}|'{3}))[\s\S])*+"""
_CMAKE_NOISE = rb'(?s)#[^\n]*|"(?:\\.|[^"\\])*+"'
_CMAKE_TEST = (
    rb"(?im)^[ \t]*(add_test\s*\((?:\s*NAME\b)?|set_tests_properties\s*\("
    rb"|set_property\s*\(\s*TEST\b"
    rb"|(?:gtest_(?:discover|add)|catch_discover)_tests\s*\()"
)
_CMAKE_TARGET = rb"(?im)^[ \t]*((?:add_executable|target_\w+)\s*\()"
_MESON_NOISE = rb"(?s)#[^\n]*|'{3}.*?'{3}|'(?:\\.|[^'\\])*+'"
_MESON_TEST = rb"(?m)^[ \t]*((?:test|add_test_setup)\s*\()"
_SECTION = (
    rb"(?m)^(\[+(?:tool[.:](?:pytest|tox)|tox:|testenv)[^\]\n]*).*\n?(?:(?!\[).*\n|(?!\[).+)*+"
)
_NEARBY = 2000
_PACKAGE_KEYS = ("jest", "mocha", "ava")


def graft_for(path: str) -> Graft | None:
    return next((graft for pattern, graft in _GRAFTS if re.search(pattern, path)), None)


def _graft(find: Callable[[bytes], Iterable[_Region]], own: bytes, other: bytes) -> bytes:
    wanted = _numbered(find(other))
    parts, at = [], 0
    for key, region in _numbered(find(own)).items():
        counterpart = wanted.pop(key, None)
        if region.supports:
            continue
        parts += [
            own[at : region.start],
            other[counterpart.start : counterpart.end] if counterpart else b"",
        ]
        at = region.end
    rest = [b"\n%s\n" % other[each.start : each.end] for each in wanted.values() if each.floats]
    return b"".join([*parts, own[at:], *rest])


def _numbered(regions: Iterable[_Region]) -> dict[tuple[bytes, int], _Region]:
    """In the file's order, and without those that lie inside another."""
    found, seen, reached = {}, Counter[bytes](), 0
    for region in sorted(regions, key=lambda each: each.start):
        if region.start >= reached:
            seen[key := b" ".join(region.key.split())] += 1
            found[key, seen[key]], reached = region, region.end
    return found


def _masked(content: bytes, noise: bytes) -> bytes:
    """With blanks for its comments and strings."""
    return re.sub(noise, lambda found: re.sub(rb"[^\n]", b" ", found[0]), content)


def _end_of(code: bytes, start: int, enders: bytes) -> int:
    """Just past the first of the `enders` that leaves no bracket open."""
    depth = 0
    for found in re.compile(rb"[][(){};]").finditer(code, start):
        depth += (found[0] in b"([{") - (found[0] in b")]}")
        if depth <= 0 and found[0] in enders:
            return found.end()
    return len(code)


def _rust(content: bytes) -> Iterator[_Region]:
    code = _masked(content, _RUST_NOISE)
    for item in re.finditer(_RUST_ITEM, code):
        if item[2] and re.search(_RUST_TEST, item[1]):
            is_statement = item[3] in (b"use", b"static", b"type") or re.match(
                rb"const \w+:", item[2]
            )
            end = _end_of(code, item.start(2), b";" if is_statement else b";}")
            yield _Region(item[2], item.start(), end)
    documented = re.compile(rb"\b(?:fn|struct|enum|trait|mod|macro_rules!) +\w+|\Z")
    for docs in re.finditer(_RUST_DOCS, content):
        if b"```" not in docs[0]:
            continue
        subject = documented.search(code, docs.end(), docs.end() + _NEARBY)
        key = b"!" if docs[0].lstrip()[2:3] == b"!" or not subject else b"/// " + subject[0]
        for example in re.compile(_FENCED).finditer(content, *docs.span()):
            yield _Region(key, *example.span(), floats=False)


def _python(content: bytes) -> Iterator[_Region]:
    for test in re.finditer(_PYTHON_TEST, content):
        yield _Region(test[2], *test.span(), floats=not test[1])
    for example in re.finditer(_PYTHON_EXAMPLE, content):
        above = content.rfind(b"def ", max(0, example.start() - 10 * _NEARBY), example.start())
        key = content[above : above + 200].partition(b"(")[0] if above >= 0 else b""
        yield _Region(b">>> " + key, *example.span(), floats=False)


def _prose(content: bytes) -> Iterator[_Region]:
    for example in re.finditer(
        b"%s|%s" % (_FENCED, _PYTHON_EXAMPLE.removeprefix(b"(?m)")), content
    ):
        yield _Region(b"", *example.span())


def _calls(pattern: bytes, noise: bytes, content: bytes) -> Iterator[_Region]:
    """Each is known by its first argument."""
    code = _masked(content, noise)
    for call in re.finditer(pattern, code):
        end = _end_of(code, call.start(1), b")")
        first = re.split(rb"[\s,)]", content[call.end() : end].lstrip(), maxsplit=1)[0]
        yield _Region(call[1].lower() + first, call.start(1), end)


def _cmake(content: bytes) -> Iterator[_Region]:
    tests = list(_calls(_CMAKE_TEST, _CMAKE_NOISE, content))
    programs = {
        word for test in tests for word in re.findall(rb"[\w.-]+", content[test.start : test.end])
    }
    yield from tests
    for target in _calls(_CMAKE_TARGET, _CMAKE_NOISE, content):
        if target.key.partition(b"(")[2] in programs:
            yield target._replace(supports=True)


def _sections(content: bytes) -> Iterator[_Region]:
    for section in re.finditer(_SECTION, content):
        yield _Region(section[1], section.start(), section.start() + len(section[0].rstrip()))


def _package(own: bytes, other: bytes) -> bytes:
    try:
        ours, theirs = (dict(json.loads(each or b"{}")) for each in (own, other))
    except ValueError, TypeError, RecursionError:
        return own
    if all(ours.get(key) == theirs.get(key) for key in _PACKAGE_KEYS):
        return own
    merged = {key: value for key, value in ours.items() if key not in _PACKAGE_KEYS}
    merged |= {key: theirs[key] for key in _PACKAGE_KEYS if key in theirs}
    return json.dumps(merged, indent=2).encode()


_GRAFTS: list[tuple[str, Graft]] = [
    (r"\.rs$", partial(_graft, _rust)),
    (r"\.py$", partial(_graft, _python)),
    (
        r"(^|/)CMakeLists\.txt$|\.cmake$",
        partial(_graft, _cmake),
    ),
    (r"(^|/)meson\.build$", partial(_graft, partial(_calls, _MESON_TEST, _MESON_NOISE))),
    (r"(^|/)(pyproject\.toml|setup\.cfg)$", partial(_graft, _sections)),
    (r"(^|/)package\.json$", _package),
    (r"\.(md|rst|txt)$", partial(_graft, _prose)),
]
