"""The records that packs and bundles are made of: their type codes, and where each one lies."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

from aip.core import limits
from aip.core.model import objects
from aip.core.model.ids import ObjectId
from aip.shell.system.engine import ARTIFACT_CODE, PARTED_CODE, RECORD_HEADER, PlaceRow

NOTE_CODE = 255
CLASSES: Mapping[int, type[objects.Object]] = {
    1: objects.Tree,
    2: objects.Intent,
    3: objects.Operation,
    4: objects.Effects,
    5: objects.Inputs,
    6: objects.State,
    7: objects.Evidence,
    8: objects.Decision,
    9: objects.Judgement,
}
TYPE_NAMES = {ARTIFACT_CODE: "artifact"} | {n: objects.type_name(c) for n, c in CLASSES.items()}
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
TYPE_NAMES[PARTED_CODE] = "artifact"
CATALOGUED = (objects.State, objects.Intent, objects.Evidence, objects.Decision, objects.Judgement)
"""The types that can be listed, and found from the objects that they concern."""
OVERSIZED = f"it is over the limit of {limits.OBJECT_BYTES:,} bytes for an object"


class RecordPlace(NamedTuple):
    """`key` is the ID as bytes. `length` counts the frames, and `size` what they unpack to."""

    key: bytes
    code: int
    pack: int
    offset: int
    length: int
    size: int

    @property
    def id(self) -> ObjectId:
        return ObjectId(self.key.hex())

    @property
    def end(self) -> int:
        return self.offset + RECORD_HEADER + self.length

    @property
    def position(self) -> int:
        return position(self.pack, self.offset)

    @property
    def is_artifact(self) -> bool:
        return self.code in (ARTIFACT_CODE, PARTED_CODE)

    @property
    def is_parted(self) -> bool:
        return self.code == PARTED_CODE

    @property
    def is_listed(self) -> bool:
        return CLASSES.get(self.code) in CATALOGUED

    @property
    def bytes_taken(self) -> int:
        return RECORD_HEADER + self.length

    @property
    def is_oversized(self) -> bool:
        return self.size > limits.OBJECT_BYTES and not self.is_artifact


def position(pack: int, offset: int) -> int:
    """A number that grows with every record written."""
    return (pack << 44) + offset


def named(rows: Iterable[PlaceRow]) -> list[RecordPlace]:
    return list(map(RecordPlace._make, rows))


def by_id(rows: Iterable[PlaceRow]) -> dict[ObjectId, RecordPlace]:
    return cast("dict[ObjectId, RecordPlace]", {place.key.hex(): place for place in named(rows)})
