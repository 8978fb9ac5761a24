"""Finds the object that a user means: by a prefix of its ID, or for a state HEAD, a label or ~N."""

from aip.core import names
from aip.core.errors import AipError, itemize, printable
from aip.core.model.ids import EvidenceId, IntentId, ObjectId, StateId
from aip.shell.store.store import Store

_LISTED_BY = {"state": "history", "intent": "intent list", "evidence": "evidence list"}
_COMPLETIONS = 100


def state(store: Store, reference: str) -> StateId:
    return StateId(resolve(store, reference, "state"))


def intent(store: Store, reference: str) -> IntentId:
    return IntentId(resolve(store, reference, "intent"))


def evidence(store: Store, reference: str) -> EvidenceId:
    return EvidenceId(resolve(store, reference, "evidence"))


def evidence_or_state(store: Store, reference: str) -> ObjectId:
    try:
        return evidence(store, reference)
    except AipError as error:
        if error.code not in ("not-found", "wrong-type"):
            raise
    try:
        return state(store, reference)
    except AipError as error:
        if error.code != "not-found":
            raise
        message = error.message.replace("no state is", "no evidence or state is")
        raise AipError(error.code, message, "`aip evidence list` lists them") from None


def resolve(store: Store, reference: str, kind: str | None = None) -> ObjectId:
    """Among the objects of one type, or of any."""
    name, steps = names.split_ancestry(reference) if _may_be_state(kind) else (reference, 0)
    identity = _by_name(store, name, "state" if steps else kind)
    for climbed in range(steps):
        parent = store.parent_of(StateId(identity))
        if parent is None:
            message = f"{printable(reference)} does not exist: history ends at ~{climbed}"
            raise AipError("not-found", message)
        identity = parent
    return identity


def completions(store: Store, start: str, kind: str | None) -> list[str]:
    known = [names.HEAD, *store.labels()] if _may_be_state(kind) else []
    identities = store.listed(kind or "state")[::-1]
    if kind is None and names.is_prefix(start):
        identities = store.starting_with(start, None, _COMPLETIONS)
    known += [each if len(start) >= names.SHORT else names.short(each) for each in identities]
    return [each for each in known if each.startswith(start)][:_COMPLETIONS]


def _may_be_state(kind: str | None) -> bool:
    return kind in ("state", None)


def _by_name(store: Store, name: str, kind: str | None) -> ObjectId:
    if _may_be_state(kind) and name == names.HEAD:
        return store.head()
    shown, is_prefix = printable(name[:80]), names.is_prefix(name.lower())
    found = set(store.starting_with(name.lower(), kind, 10) if is_prefix else ())
    if _may_be_state(kind) and name.isprintable() and (labelled := store.label(name)):
        found.add(labelled)
    if len(found) == 1:
        return found.pop()
    if found:
        message = itemize(f"'{shown}' could mean any of", sorted(found))
        raise AipError("ambiguous-id", message, "give more digits", {"ids": sorted(found)})
    if is_prefix and (other := store.starting_with(name.lower(), None, 1)):
        raise AipError("wrong-type", f"'{shown}' is of type {store.type_of(other[0])}, not {kind}")
    hint = f"`aip {_LISTED_BY[kind]}` lists them" if kind in _LISTED_BY else None
    message = f"no {kind or 'object'} is named '{shown}'"
    if not is_prefix:
        message += " (an ID needs at least 4 hex digits)"
    raise AipError("not-found", message, hint)
