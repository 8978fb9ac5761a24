"""The note that ends each transaction. It repeats the names that were set, so that the packs alone
can give back HEAD and the labels."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from aip.core.model.ids import ObjectId
from aip.shell.store.packs import Packs
from aip.shell.store.records import NOTE_CODE, RecordPlace

LAST_NOTE = "last-note"
"""The name under which the index says where the newest note lies."""
GENERATION = "generation"
"""Its value changes whenever objects may have been lost. No note has it either."""
RECLAIMED = "reclaimed"
COMPACT = "compact/"
"""With a pack's number: how many bytes of objects `gc` wrote there, or that it has `EMPTIED` it."""
EMPTIED = "emptied"
UNSWEPT = f"{COMPACT}due"
"""Set while the packs still have what was removed."""


def is_noted(name: str) -> bool:
    """The others are about the index and the packs themselves."""
    return name not in (LAST_NOTE, GENERATION, RECLAIMED) and not name.startswith(COMPACT)


class Note(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`at` is the note's own position. A stored file may hold another store's pack, and after
    damage its notes would otherwise pass for this store's. An empty value deletes a name, and the
    earlier records of what is `removed` no longer count."""

    names: tuple[tuple[str, str], ...]
    at: int
    removed: tuple[ObjectId, ...] = ()


def read_notes(packs: Packs, records: Iterable[RecordPlace]) -> dict[RecordPlace, Note]:
    places = [place for place in records if place.code == NOTE_CODE and not place.is_oversized]
    notes = {}
    for place, data in zip(places, packs.read(places), strict=True):
        with suppress(ValueError, msgspec.DecodeError):
            note = msgspec.json.decode(data or b"", type=Note)
            if note.at == place.position:
                notes[place] = note
    return notes


def describe_place(note: RecordPlace) -> str:
    return f"{note.id} {note.code} {note.pack} {note.offset} {note.length} {note.size}"


def parse_place(text: str) -> RecordPlace | None:
    with suppress(ValueError):
        identity, *numbers = text.split()
        code, pack, offset, length, size = map(int, numbers)
        return RecordPlace(bytes.fromhex(identity), code, pack, offset, length, size)
    return None
