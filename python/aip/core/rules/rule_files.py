"""The text of `.aipignore` and `aip.toml` under which AIP observes what Git shows.

Imported entries lie between two marker comments. Everything outside them is the user's.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from aip.core import limits, paths
from aip.core.errors import AipError, Code, plural, printable, storable
from aip.core.rules import config, gitignore
from aip.core.rules.gitignore import Rule, RulesImport, Source
from aip.core.rules.ignore import Rules, read_lines
from aip.core.rules.segment_glob import is_literal

_BEGIN = "# BEGIN imported from Git"
_END = "# END imported from Git"
_ADVICE = ": `aip ignore import` rewrites this block, so add your own outside it"
_BLOCK = re.compile(rf"(?:^|(?<=\ufeff))[ \t]*{_BEGIN}.*?^[ \t]*{_END}[^\n]*\n?", re.M | re.S)
_GIT = Rule((None, *gitignore.literal(".git")), origin="the rule for .git")
_MANY_KEPT = 2_000
# No pattern may hold a backslash. This class is the nearest: it leaves only that and `]`.
_BACKSLASH = "[^\x01-[^-\U0010ffff]"


class Checkout(NamedTuple):
    """What Git makes of the tree today. Paths are relative to the root."""

    sources: list[Source]
    """From the lowest precedence to the highest."""
    shown: list[str]
    hidden: list[tuple[str, bool]]
    """The outermost paths that Git ignores, and whether each is a directory."""
    links: list[str]
    notes: list[str]


class _Plan(NamedTuple):
    sections: dict[str, list[str]]
    keep: list[str]
    notes: list[str]


def rewrite(
    checkout: Checkout, ignore_file: bytes, config_file: bytes
) -> tuple[dict[str, bytes], RulesImport]:
    """The new content of whichever of the two files changes, and an account of the import."""
    text = ignore_file.decode(errors="surrogateescape")
    before, after = _around_block(text, paths.RULES_FILE, "invalid-ignore") or ("", text)
    # Blank lines stand in for the block, so that an error gives the line's true number.
    gap = "\n" * (text.count("\n") - (before + after).count("\n"))
    own = read_lines((before + gap + after).encode(errors="surrogateescape"))
    plan = _plan(checkout, own)
    body = [line for label, lines in plan.sections.items() for line in ("", f"# {label}", *lines)]
    if after.startswith("\ufeff"):
        before, after = "\ufeff", after[1:]
    block = _lines([_BEGIN + _ADVICE, *body, "", _END], text)
    rules = (before + block + after).encode(errors="surrogateescape")
    settings, parsed = _configure(config_file, plan.keep, links=bool(checkout.links))
    count = sum(map(len, plan.sections.values()))
    for name, size, limit, unit in (
        ("the imported rules", count + len(own) + len(parsed.keep), limits.RULES, "rules"),
        (paths.RULES_FILE, len(rules), limits.RULES_BYTES, "bytes"),
        (paths.CONFIG_FILE, len(settings), limits.CONFIG_BYTES, "bytes"),
    ):
        if size > limit:
            message = limits.exceeded(f"the size of {name}", limit, unit).message
            hint = "each tracked file that Git's rules match takes an entry: narrow those rules"
            raise AipError("limit-exceeded", message, hint, {"limit": limit})
    notes = checkout.notes + plan.notes
    symlinks = parsed.symlinks == "record"
    if checkout.links and not symlinks:
        notes.append(f"Git records links such as {checkout.links[0]}, but aip.toml refuses them")
    changes = ((paths.CONFIG_FILE, config_file, settings), (paths.RULES_FILE, ignore_file, rules))
    files = {name: new for name, old, new in changes if new != old}
    written, remarks = tuple(sorted(files)), tuple(map(printable, notes))
    return files, RulesImport(
        written=written, rules=count, keep=len(plan.keep), symlinks=symlinks, notes=remarks
    )


def _plan(checkout: Checkout, own: dict[int, str]) -> _Plan:
    """Translate the patterns, then name paths one by one until today's tree comes out exactly."""
    sections = [(source.label, gitignore.read(source)) for source in checkout.sources]
    translated = [rule for _, rules in sections for rule in rules]
    # A name that is not UTF-8 cannot be recorded, so no exception is made for one.
    shown = {path for path in checkout.shown if storable(path) == path}
    shown.difference_update(_ignored(Rules(own), shown) if own else ())
    pinned: dict[Rule, str] = {}
    opened: set[str] = set()
    while True:
        lines = _spell([("Git's own data", [_GIT]), *sections, ("Single paths", [*pinned])])
        patterns = [*own.values(), *(line for each in lines.values() for line in each)]
        numbered = dict(enumerate(patterns, 1))
        keep, notes = _negations([*translated, _GIT, *_as_rules(own), *pinned], numbered)
        keep += (_exactly(directory) + "/" for directory in sorted(opened))
        rules = Rules(numbered, keep)
        missing = _ignored(rules, shown)
        pins = {
            Rule(gitignore.literal(path), is_directory, origin=path): path
            for path, is_directory in checkout.hidden
            if path not in opened and rules.line(path, is_directory=is_directory) is None
        }
        # Only a path without glob characters reaches into an ignored directory. For any other,
        # the directory is let in and its contents are ignored instead.
        closed = {
            directory
            for path in missing
            if not is_literal(_exactly(path))
            for directory in paths.ancestors(path)
            if rules.line(directory, is_directory=True) is not None
        }
        pins |= {gitignore.children(directory): "" for directory in sorted(closed)}
        if pins.keys() <= pinned.keys():
            break
        pinned |= pins
        opened |= closed
    if strays := sorted(filter(None, pinned.values())):
        count = plural(len(strays), "path")
        notes.append(f"{count} ignored by name, for lack of an exact pattern: {strays[0]}")
    if len(missing) > _MANY_KEPT:
        culprit = numbered[Counter(missing.values()).most_common(1)[0][0]]
        notes.append(
            f"{len(missing):,} files that Git shows match rules such as {culprit} and are kept one "
            "by one, which slows every command; new files beside them are not recorded"
        )
    return _Plan(lines, keep + sorted(set(map(_exactly, missing))), notes)


def _spell(sections: list[tuple[str, list[Rule]]]) -> dict[str, list[str]]:
    """Each section's lines, less those that an earlier line has said."""
    spelled: dict[str, list[str]] = {}
    seen: set[str] = set()
    for label, rules in sections:
        lines = [line for rule in rules if not rule.negated for line in gitignore.spell(rule)]
        for line in lines:
            name = line.removesuffix("/").rpartition("/")[2]
            covered = line in seen or name in seen
            if not covered and len(line) <= limits.PATTERN_CHARS:
                spelled.setdefault(printable(label), []).append(line)
                seen.add(line)
    return spelled


def _as_rules(own: dict[int, str]) -> Iterable[Rule]:
    for line in own.values():
        # Unlike Git's, our `a/**` matches `a` too, and `[!a]` is no negation.
        for variant in {line, re.sub(r"^/?(.+?)(?:/\*\*)+(/?)$", r"/\1\2", line)}:
            if rule := gitignore.parse(variant.replace("[!", "[\\!")):
                yield rule._replace(origin=f"your own rule {line}")


def _negations(rules: list[Rule], lines: dict[int, str]) -> tuple[list[str], list[str]]:
    keep: list[str] = []
    notes = []
    for negation, patterns, rival in gitignore.exceptions(rules):
        keep += (pattern for pattern in patterns if len(pattern) <= limits.PATTERN_CHARS)
        if rival and not (patterns and rival is _GIT):
            notes.append(
                f"{negation.origin} is partly undone by {rival.origin}: today's files are kept, "
                f"but {'some ' if patterns else ''}new ones need `aip ignore import`"
            )
    trial = Rules(lines, keep)

    def is_buried(pattern: str) -> bool:
        # Git never looks inside an ignored directory, where an exact path would take effect.
        way = paths.ancestors(pattern.strip("/")) if is_literal(pattern) else []
        return any(trial.line(directory, is_directory=True) is not None for directory in way)

    return [pattern for pattern in dict.fromkeys(keep) if not is_buried(pattern)], notes


def _ignored(rules: Rules, files: Iterable[str]) -> dict[str, int]:
    names: dict[str, list[str]] = {}
    for directory, name in map(paths.split, files):
        names.setdefault(directory, []).append(name)
    return {
        paths.join(directory, name): line
        for directory in names
        for name, line in rules.ignored(directory, names[directory], directories=False).items()
    }


def _exactly(path: str) -> str:
    return "/" + re.sub(r"[*?\[]", r"[\g<0>]", path).replace("\\", _BACKSLASH)


def _around_block(text: str, name: str, code: Code) -> tuple[str, str] | None:
    block = _BLOCK.search(text)
    if (text.count(_BEGIN), text.count(_END)) != ((1, 1) if block else (0, 0)):
        message = f"{name} must have one line `{_BEGIN}` and then one line `{_END}`"
        raise AipError(code, message, "restore the markers, or delete the imported entries too")
    return (text[: block.start()], text[block.end() :]) if block else None


def _lines(lines: Sequence[str], like: str) -> str:
    newline = "\r\n" if "\r\n" in like else "\n"
    return newline.join([*lines, ""])


def _configure(
    content: bytes, keep: list[str], *, links: bool
) -> tuple[bytes, config.SnapshotConfig]:
    current = _parse(content)
    text = content.decode()
    if links and current.snapshot.symlinks != "record":
        wanted = _with(current, symlinks="record")
        if changed := _first_meaning(_additions(text, 'symlinks = "record"'), wanted):
            text, current = changed, wanted
    entries = [_BEGIN + _ADVICE, *(f"{_quote(pattern)}," for pattern in keep), _END]
    block = _lines([f"    {entry}" for entry in entries], text) if keep else ""
    if parts := _around_block(text, paths.CONFIG_FILE, "invalid-config"):
        updated = block.join(parts)
        current = current if updated == text else _parse(updated.encode())
        return updated.encode(), current.snapshot
    if keep:
        block = _lines([""], text) + block
        lists = re.finditer(r"""keep["']?\s*=\s*\[""", text)
        drafts = [text[: at.end()] + block + text[at.end() :] for at in lists]
        current = _with(current, keep=(*keep, *current.snapshot.keep))
        if not (changed := _first_meaning(drafts + _additions(text, f"keep = [{block}]"), current)):
            message = f"found no place for snapshot.keep in {paths.CONFIG_FILE}"
            raise AipError("invalid-config", message, "add keep = [] under [snapshot]")
        text = changed
    return text.encode(), current.snapshot


def _additions(text: str, setting: str) -> list[str]:
    """The text with `setting` added, for each way in which TOML can write the `snapshot` table."""
    line, gap = _lines([setting], text), _lines([""], text)
    whole = text + gap if text and not text.endswith("\n") else text
    headers = re.finditer(r"""\[\s*["']?snapshot["']?\s*\].*\n""", whole)
    inline = re.finditer(r"""snapshot["']?\s*=\s*\{(?=\s*(\})?)""", text)
    start = int(text.startswith("\ufeff"))
    return [
        *(whole[: at.end()] + line + whole[at.end() :] for at in headers),
        *(f"{text[: at.end()]} {setting}{'' if at[1] else ','}{text[at.end() :]}" for at in inline),
        f"{whole}{gap if whole else ''}[snapshot]{gap}{line}",
        f"{text[:start]}snapshot.{line}{text[start:]}",
    ]


def _first_meaning(drafts: list[str], wanted: config.Config) -> str | None:
    """Editing the text spares the user's comments and layout; parsing it proves the edit right."""
    for draft in drafts:
        try:
            if _parse(draft.encode()) == wanted:
                return draft
        except AipError:
            continue
    return None


def _parse(content: bytes) -> config.Config:
    return config.parse(content, config.Config, paths.CONFIG_FILE)


def _with(current: config.Config, **settings: object) -> config.Config:
    snapshot = msgspec.structs.replace(current.snapshot, **settings)
    return msgspec.structs.replace(current, snapshot=snapshot)


def _quote(pattern: str) -> str:
    return msgspec.json.encode(pattern).decode().replace("\x7f", "\\u007f")
