"""Git's ignore patterns, rewritten in the syntax and for the semantics of AIP's.

In Git the last match wins; here `keep` always wins. So a negation survives only as far as no later
rule takes it back. Whatever is inexact errs toward ignoring: rules widen, and negations narrow.
"""

import itertools
import math
import re
import string
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import msgspec

T = TypeVar("T")


class RulesImport(msgspec.Struct, frozen=True):
    """What an import did. `rules` and `keep` count the imported entries, not the user's own."""

    written: tuple[str, ...]
    rules: int
    keep: int
    symlinks: bool
    notes: tuple[str, ...]


class Source(NamedTuple):
    """One of Git's ignore files. It governs `directory`, or lies above the root."""

    label: str
    content: bytes
    directory: str = ""
    way_to_root: str = ""
    ignore_case: bool = False


class Chars(NamedTuple):
    """What one character of a name may be: one of `listed`, or if `negated` any other."""

    listed: frozenset[str]
    negated: bool = False


Name = tuple[Chars | None, ...]
"""A pattern for one segment, in which None is `*`."""


class Rule(NamedTuple):
    names: tuple[Name | None, ...]
    """The segments as seen from the root, among which None is `**`. The last is never None."""
    directories_only: bool = False
    negated: bool = False
    origin: str = ""

    @property
    def last(self) -> Name:
        return self.names[-1] or ()


_STAR: Name = (None,)
_ANY = Chars(frozenset(), negated=True)
_PRINTABLE = frozenset(map(chr, range(32, 127)))
_MOST_PATTERNS = 64
_UNWRITABLE = re.compile("[\\\\\r\n\0\ud800-\udfff]")
_NO_RANGE_END = frozenset("-]^/\\\r\n")
_MEMBER = r"\[:([^\]]*):\]|(\\.|[^\\])(?:-(\\.|[^\\\]]))?"
_TOKEN = re.compile(rf"\[(?P<no>[!^]?+)(?P<set>(?>{_MEMBER})(?:(?!\])(?>{_MEMBER}))*+)\]|\\.|.")
_POSIX = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(1, 32), 127])),
    "digit": string.digits,
    "graph": "".join(_PRINTABLE - {" "}),
    "lower": string.ascii_lowercase,
    "print": "".join(_PRINTABLE),
    "punct": string.punctuation,
    "space": " \t\n\r",
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}


def literal(path: str) -> tuple[Name, ...]:
    names = filter(None, path.split("/"))
    return tuple(tuple(Chars(frozenset(char)) for char in name) for name in names)


def children(directory: str) -> Rule:
    return Rule((*literal(directory), _STAR), origin=f"/{directory}/*")


def read(source: Source) -> list[Rule]:
    """The file's rules in their order, as seen from the root."""
    rules: list[Rule] = []
    base = literal(source.directory)
    text = source.content.decode("utf-8-sig", "surrogateescape")
    for number, line in enumerate(text.split("\n"), 1):
        line = re.sub(r"(\\.)| +$", r"\1", line.removesuffix("\r").partition("\0")[0])
        if line.startswith("#") or not (rule := parse(line, ignore_case=source.ignore_case)):
            continue
        rule = rule._replace(origin=f"{source.label} line {number} ({line})")
        for names in _below(rule.names, source.way_to_root):
            rules.append(rule._replace(names=base + names))
    everything = ((*base, _STAR), (*base, None, _STAR))
    for rule in itertools.takewhile(lambda rule: not rule.negated, reversed(rules)):
        if base and rule.names in everything and not rule.directories_only:
            # Such as a virtualenv. Ignored whole, it is never opened and no `keep` reaches in.
            return [Rule(base, directories_only=True, origin=rule.origin)]
    return rules


def parse(line: str, *, ignore_case: bool = False) -> Rule | None:
    """One pattern of Git's, or None if it can match nothing."""
    negated = line.startswith("!")
    body = line.removeprefix("!").removesuffix("/")
    parts: list[list[Chars | None]] = [[]]
    for token in _TOKEN.finditer(body.removeprefix("/")):
        if token[0] in ("/", "\\/"):
            parts.append([])
        elif token[0] == "*":
            parts[-1].append(None)
        elif chars := _chars(token, narrow=negated, ignore_case=ignore_case):
            parts[-1].append(chars)
        else:
            return None
    if not all(parts):
        return None
    names = [None if len(part) > 1 and not any(part) else _squeeze(part) for part in parts]
    if names[-1] is None:
        names.append(_STAR)
    return Rule(_squeeze(names if "/" in body else [None, *names]), line.endswith("/"), negated)


def _squeeze(items: Sequence[T | None]) -> tuple[T | None, ...]:
    return tuple(item for at, item in enumerate(items) if item or not at or items[at - 1])


def _chars(token: re.Match[str], *, narrow: bool, ignore_case: bool) -> Chars | None:
    if token[0] in ("[", "\\"):
        return None
    listed = set() if token["set"] or token[0] == "?" else {token[0][-1]}
    for member in re.finditer(_MEMBER, token["set"] or ""):
        if member[1] is None:
            low, high = ord(member[2][-1]), ord((member[3] or member[2])[-1])
            listed.update(map(chr, [low, *range(low, high + 1)]))
        elif member[1] in _POSIX:
            listed.update(_POSIX[member[1]])
        else:
            return None
    negated = bool(token["no"]) or token[0] == "?"
    if ignore_case:
        # Git folds capitals in ranges but not in lists, so those cannot be relied on to match.
        if narrow == negated:
            listed |= {char.swapcase() for char in listed if char.isascii()}
        elif token["set"]:
            listed.difference_update(string.ascii_uppercase)
    if narrow and (token["set"] or negated):
        # Git's wildcards take one byte, and so never a character outside ASCII.
        listed, negated = set(_PRINTABLE - listed if negated else _PRINTABLE & listed), False
    return Chars(frozenset(listed), negated) if listed or negated else None


def _below(names: tuple[Name | None, ...], way: str) -> list[tuple[Name | None, ...]]:
    """What is left of a pattern once it has matched the directories of `way`."""
    rests = [names]
    for step in literal(way):
        rests += [rest[1:] for rest in rests if rest[0] is None]
        rests = [
            rest if rest[0] is None else rest[1:]
            for rest in dict.fromkeys(rests)
            if rest[0] is None or (len(rest) > 1 and _names_meet(rest[0], step))
        ]
    return rests


def _common(a: Chars, b: Chars) -> Chars | None:
    if a.negated and b.negated:
        return Chars(a.listed | b.listed, negated=True)
    a, b = (b, a) if a.negated else (a, b)
    listed = a.listed - b.listed if b.negated else a.listed & b.listed
    return Chars(listed) if listed else None


def _meet(a: Sequence[T | None], b: Sequence[T | None], agree: Callable[[T, T], object]) -> bool:
    """Whether something matches both patterns, in which None stands for any run of items."""
    pending, seen = [(len(a), len(b))], set()
    while pending:
        i, j = place = pending.pop()
        if place == (0, 0):
            return True
        if place not in seen:
            seen.add(place)
            x, y = a[i - 1] if i else None, b[j - 1] if j else None
            if (i and x is None) or (j and y is None):
                pending += [step for step in ((i - 1, j), (i, j - 1)) if -1 not in step]
            elif x is not None and y is not None and agree(x, y):
                pending.append((i - 1, j - 1))
    return False


def _names_meet(a: Name, b: Name) -> bool:
    return _meet(a, b, _common)


def _overlap(a: Rule, b: Rule) -> bool:
    return _meet(a.names, b.names, _names_meet)


def _without(name: Name, other: Sequence[Chars]) -> Iterator[Name]:
    """Patterns that together match what `name` does, except for what `other` does."""
    if other and not any(name):
        yield ()
    for at, chars in enumerate(name):
        first, rest = (chars, name[at + 1 :]) if chars else (_ANY, name[at:])
        if not other:
            yield (first, *rest)
        else:
            if different := _common(first, Chars(other[0].listed, not other[0].negated)):
                yield (different, *rest)
            if same := _common(first, other[0]):
                yield from ((same, *tail) for tail in _without(rest, other[1:]))
        if chars:
            break


def _restores(later: Rule, rule: Rule, negation: Rule) -> bool:
    """Whether the negation `later` plainly matches all that both `rule` and `negation` do."""
    *way, last = later.names
    return (
        later.negated
        and last in (negation.last, _STAR)
        and (negation.directories_only or not later.directories_only)
        and (
            rule.names[:-1] == tuple(way)
            or (way[-1:] == [None] and rule.names[:-1][: len(way) - 1] == tuple(way[:-1]))
        )
    )


def exceptions(rules: Sequence[Rule]) -> Iterator[tuple[Rule, list[str], Rule | None]]:
    """Each negation that has an effect, its `keep` patterns, and a later rule that cut it down."""
    for at, negation in enumerate(rules):
        if not negation.negated or not any(
            not rule.negated and _overlap(rule, negation) for rule in rules[:at]
        ):
            continue
        lasts, rival = [negation.last], None
        for after, rule in enumerate(rules[at:], at):
            if rule.negated or not lasts or not _overlap(rule, negation):
                continue
            if any(_restores(later, rule, negation) for later in rules[after:]):
                continue
            rival = rival or rule
            lasts = _cut(lasts, rule.last)
        parts = [negation._replace(names=(*negation.names[:-1], last)) for last in lasts]
        yield negation, [pattern for part in parts for pattern in spell(part)], rival


def _cut(names: list[Name], other: Name) -> list[Name]:
    """Take `other` out of `names`. A name that cannot be split into a few patterns goes whole."""
    fixed = [chars for chars in other if chars]
    rest = [name for name in names if not _names_meet(name, other)]
    if len(fixed) < len(other) or len(fixed) > _MOST_PATTERNS:
        return rest
    pieces = (part for name in names if name not in rest for part in _without(name, fixed))
    few = list(itertools.islice(filter(None, pieces), _MOST_PATTERNS + 1))
    return rest + few if len(rest + few) <= _MOST_PATTERNS else rest


def spell(rule: Rule) -> list[str]:
    """The rule as patterns of `.aipignore`. It takes several to say some character classes."""
    choices: list[list[str]] = []
    for name in rule.names:
        choices.append(["/"] if name else ["/**"])
        choices += (_spell_chars(chars, rule.negated) if chars else ["*"] for chars in name or ())
    if math.prod(map(len, choices)) > _MOST_PATTERNS:
        choices = [each if len(each) < 2 else [] if rule.negated else ["?"] for each in choices]
    patterns = []
    for pattern in map("".join, itertools.product(*choices)):
        if {".", ".."}.isdisjoint(pattern.split("/")):
            pattern = re.sub(r"^/\*\*/(?![#!\s\ufeff])(?=[^/]+$)", "", pattern)
            patterns.append(pattern + "/" if rule.directories_only else _protect_end(pattern))
    return patterns


def _protect_end(pattern: str) -> str:
    return f"{pattern[:-1]}[{pattern[-1]}]" if pattern[-1].isspace() else pattern


def _spell_chars(chars: Chars, narrow: bool) -> list[str]:
    """Alternatives that together match `chars`. A class has no escapes, so some stand apart."""
    listed = set(chars.listed)
    while awkward := {
        char
        for char in listed
        if (char in _NO_RANGE_END or _UNWRITABLE.match(char)) and not _neighbours(char) <= listed
    }:
        if chars.negated:
            listed.update(*map(_neighbours, awkward))
        else:
            listed -= awkward
    apart = listed ^ chars.listed
    if len(listed) == 1 and not chars.negated:
        apart, listed = apart | listed, set()
    options = [f"[{char}]" if char in "*?[" else char for char in sorted(apart - {"/"})]
    if any(map(_UNWRITABLE.match, options)) and not narrow:
        return ["?"]
    options = list(itertools.filterfalse(_UNWRITABLE.match, options))
    if listed:
        return [f"[{'^' * chars.negated}{_ranges(listed)}]", *options]
    return ["?"] if chars.negated else options


def _neighbours(char: str) -> set[str]:
    return {chr(max(ord(char) - 1, 0)), chr(ord(char) + 1)}


def _ranges(listed: set[str]) -> str:
    text = ""
    for _, group in itertools.groupby(enumerate(sorted(listed)), lambda at: ord(at[1]) - at[0]):
        run = [char for _, char in group]
        text += f"{run[0]}-{run[-1]}" if len(run) > 2 else "".join(run)
    return text
