"""What states do not hold, and a restore must respect: which paths were private, and which
directories were there while empty."""

import stat
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache

import msgspec

from aip.core import paths
from aip.core.model.trees import Delta
from aip.shell.system import files, rooted


class Traits(msgspec.Struct, frozen=True, kw_only=True):
    """`denied` has the permissions that a path withheld when it was last there."""

    denied: Mapping[str, int] = {}
    empty: frozenset[str] = frozenset()


def survey_traits(path: str, root: int, deltas: Sequence[Delta]) -> Traits:
    """Notes what some changes are about to take away, and gives all that is known."""
    look = cache(lambda each: rooted.lstat(root, each))
    leaving = {each for each, before, _ in deltas if before}
    leaving.update(
        above for each, _, after in deltas if not after for above in paths.ancestors(each)
    )
    denied = {each: _denied(found.st_mode) for each in leaving if (found := look(each))}
    moved = {
        old.id: denied[each] for each, old, new in deltas if old and not new and each in denied
    }
    denied |= {
        each: bits for each, old, new in deltas if new and not old and (bits := moved.get(new.id))
    }
    empty: set[str] = set()
    made: set[str] = set()
    nearest: set[str] = set()
    for each in (each for each, before, _ in deltas if not before):
        if rooted.is_directory(look(each)):
            empty.update(directory for directory, below in rooted.walk(root, each) if not below)
        way = paths.ancestors(each)
        existing = [above for above in way if rooted.is_directory(look(above))]
        nearest.update(existing[-1:])
        made.update(above for above in way[len(existing) :] if look(above) is None)
    empty.update(directory for directory in nearest if rooted.is_empty(root, directory))
    return note_traits(path, denied=denied, empty=empty, made=made)


def _denied(mode: int) -> int:
    return (0 if mode & stat.S_IRGRP else stat.S_IRWXG) | (
        0 if mode & stat.S_IROTH else stat.S_IRWXO
    )


def note_traits(
    path: str, *, denied: Mapping[str, int], empty: Collection[str], made: Collection[str] = ()
) -> Traits:
    """Adds to what is kept at `path`, and gives all of it. `made` are directories that were not
    there any more."""
    old = Traits()
    with suppress(FileNotFoundError, ValueError, msgspec.DecodeError), open(path, "rb") as file:
        old = msgspec.json.decode(file.read(), type=Traits)
    new = Traits(
        denied={key: bits for key, bits in {**old.denied, **denied}.items() if bits},
        empty=old.empty.difference(made).union(empty),
    )
    if new != old:
        files.write_disposable(path, msgspec.json.encode(new))
    return new
