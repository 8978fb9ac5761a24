"""What makes one object well formed, and which other objects it refers to."""

from collections.abc import Mapping, Sequence
from operator import lt

from aip.core import limits, paths
from aip.core.errors import AipError, printable
from aip.core.model import encoding
from aip.core.model.ids import ObjectId
from aip.core.model.objects import (
    Decision,
    Effects,
    Evidence,
    ExecutedEvidence,
    Inputs,
    Intent,
    Judgement,
    Object,
    Operation,
    State,
    Tree,
)

PAGE_NAMES = 256
"""A directory, or a page of one, with more names than this is split into pages."""

HEX_DIGITS = "0123456789abcdef"
_HEX_BYTES = HEX_DIGITS.encode()
_NOT_NAMES = frozenset(["", ".", ".."])
_TOO_MANY = f"it claims more than the limit of {limits.STATE_PATHS:,} paths"


def parse[T: Object](identity: ObjectId, data: bytes, expected: type[T]) -> T:
    """The object with these bytes, or `invalid-object` with the reason."""
    try:
        value = encoding.decode(data, expected)
        _check(value)
    except ValueError as cause:
        raise invalid(identity, str(cause)) from None
    return value


def invalid(identity: ObjectId, reason: str) -> AipError:
    message = f"object {identity[:12]} is invalid: {printable(reason)}"
    return AipError("invalid-object", message, details={"id": identity, "reason": reason})


def references(value: Object) -> Mapping[str | None, Sequence[ObjectId]]:
    """The IDs that `value` refers to, by the type they must have (None for any)."""
    match value:
        case Tree():
            trees = [entry.id for entry in value.entries if entry.kind == "dir"]
            artifacts = [entry.id for entry in value.entries if entry.kind != "dir"]
            return {"tree": trees + [page.id for page in value.pages], "artifact": artifacts}
        case State():
            return {
                "tree": [value.tree],
                "state": value.parents,
                "operation": value.operations,
                "intent": value.intents,
            }
        case Operation():
            return {
                "state": [value.base],
                "intent": [value.intent],
                "effects": value.effects,
                "inputs": value.inputs,
            }
        case Effects():
            before = [effect.before.artifact for effect in value.effects if effect.before]
            after = [effect.after.artifact for effect in value.effects if effect.after]
            return {"artifact": before + after}
        case Inputs():
            return {"artifact": value.artifacts}
        case ExecutedEvidence():
            artifacts = [value.stdout.artifact, value.stderr.artifact]
            artifacts += [attachment.artifact for attachment in value.attachments]
            return {"state": [value.state], "operation": value.operations, "artifact": artifacts}
        case Evidence():
            return {"state": [value.state], "operation": value.operations}
        case Decision():
            return {None: [value.chosen, *value.rivals], "evidence": value.evidence}
        case Judgement():
            return {"state": [value.state, *filter(None, [value.base])], "evidence": value.evidence}
    return {}


def size(tree: Tree) -> int:
    """How many paths, files and directories alike, the tree says lie below it."""
    if tree.pages:
        return sum(page.size for page in tree.pages)
    return len(tree.entries) + sum([entry.size for entry in tree.entries if entry.kind == "dir"])


def name_count(tree: Tree) -> int:
    return len(tree.entries) + sum(page.names for page in tree.pages)


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise ValueError(reason)


def _ascending(values: Sequence[str]) -> bool:
    return all(map(lt, values, values[1:], strict=False))


def _are_ids(values: Sequence[str]) -> bool:
    return not "".join(values).encode().translate(None, _HEX_BYTES)


def _check(value: Object) -> None:
    if isinstance(value, Tree):
        return _check_tree(value)
    _require(all(map(_are_ids, references(value).values())), "it holds a malformed ID")
    match value:
        case State():
            counts = {len(value.parents), len(value.operations), len(value.intents)}
            _require(counts in ({0}, {1}), "a state has one parent, operation and intent, or none")
        case Effects():
            names = [effect.path for effect in value.effects]
            _require(paths.is_valid("/".join(names)), "an effect's path is not a relative path")
            _require(_ascending(names), "its effects are repeated or out of order")
        case Inputs():
            _require(_ascending(value.artifacts), "its inputs are repeated or out of order")
        case Intent():
            _require(value.title.strip(), "its title is empty")
        case Decision():
            _require(value.reason.strip(), "its reason is empty")
        case Judgement():
            _require(value.evidence, "it rests on no evidence")
            _require((value.result == "pass") != bool(value.reason), "only a pass has no reason")
        case ExecutedEvidence():
            exited = value.termination == "exited"
            _require(exited == (value.exit_code is not None), "only an exit has an exit code")
            implied = "unknown" if not exited else "fail" if value.exit_code else "pass"
            _require(value.result in ("unknown", implied), "its result contradicts its exit code")
    return None


def _check_tree(tree: Tree) -> None:
    if tree.pages:
        digits = [page.digit for page in tree.pages]
        _require(not tree.entries, "it has both entries and pages")
        _require(set(digits) <= set(HEX_DIGITS) and _ascending(digits), "its pages are misnamed")
        _require(name_count(tree) > PAGE_NAMES, "it is split although it is small")
        _require(all(page.names for page in tree.pages), "it has an empty page")
        _require(_are_ids([page.id for page in tree.pages]), "it holds a malformed ID")
    else:
        names = [entry.name for entry in tree.entries]
        joined = "".join(names)
        plain = "/" not in joined and "\0" not in joined and _NOT_NAMES.isdisjoint(names)
        _require(plain, "a name is empty, . or .., or holds / or NUL")
        _require(_are_ids([entry.id for entry in tree.entries]), "it holds a malformed ID")
    check_arrangement(tree)


def check_arrangement(tree: Tree) -> None:
    """What no entry shows on its own. Raises `ValueError`."""
    names = [entry.name for entry in tree.entries]
    _require(_ascending(names), "its names are repeated or out of order")
    _require(len(names) <= PAGE_NAMES, "it is large but not split")
    _require(size(tree) <= limits.STATE_PATHS, _TOO_MANY)
