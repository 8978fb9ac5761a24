"""Canonical bytes and IDs. Decoding accepts only the bytes that encoding would give."""

from functools import cache
from typing import Any

import msgspec
from blake3 import blake3

from aip.core import limits
from aip.core.errors import AipError, printable
from aip.core.model import objects
from aip.core.model.ids import ArtifactId, ObjectId
from aip.core.model.objects import Evidence, Object

CONTEXT = "aip 2027-01-01 structured object"
_ENCODER = msgspec.json.Encoder(order="sorted")
_HASHER = blake3(derive_key_context=CONTEXT)
_CLASSES: dict[tuple[str, int], type[Object]] = {
    ("tree", 1): objects.Tree,
    ("intent", 1): objects.Intent,
    ("operation", 1): objects.Operation,
    ("effects", 1): objects.Effects,
    ("inputs", 1): objects.Inputs,
    ("state", 1): objects.State,
    ("evidence", 1): objects.ReportedEvidence,
    ("evidence", 2): objects.ExecutedEvidence,
    ("decision", 1): objects.Decision,
    ("judgement", 1): objects.Judgement,
}
_Additions = list[str | objects.Count | bool | list[str]]
_VERSIONS = {shape: version for (_, version), shape in _CLASSES.items()}


class _Header(msgspec.Struct):
    type: str
    version: int


class Encoded[T: Object](msgspec.Struct, frozen=True, gc=False):
    """An object that is ready to be stored."""

    id: ObjectId
    value: T
    data: bytes


def artifact_id(content: bytes) -> ArtifactId:
    return ArtifactId(ObjectId(blake3(content).hexdigest()))


def object_id(data: bytes) -> ObjectId:
    """Keyed differently from artifacts, so that no file can pose as a structured object."""
    hasher = _HASHER.copy()
    hasher.update(data)
    return ObjectId(hasher.hexdigest())


def encode(value: Object) -> bytes:
    try:
        data = _ENCODER.encode(value)
    except UnicodeEncodeError as cause:
        message = f"text must be valid UTF-8: {printable(cause.object[:200])}"
        raise AipError("invalid-argument", message) from None
    if len(data) > limits.OBJECT_BYTES:
        raise limits.exceeded(f"the {objects.type_name(value)}", limits.OBJECT_BYTES, "bytes")
    return data


def encoded[T: Object](value: T) -> Encoded[T]:
    data = encode(value)
    return Encoded(id=object_id(data), value=value, data=data)


def identify(value: Object) -> ObjectId:
    return object_id(encode(value))


@cache
def _decoder(shape: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def decode[T: Object](data: bytes, expected: type[T]) -> T:
    """Raises `ValueError` unless `data` is exactly the canonical bytes of such an object."""
    shape: type[Object] = expected
    try:
        if expected in (Object, Evidence):
            header = _decoder(_Header).decode(data)
            shape = _CLASSES.get((header.type, header.version), Object)
        value: Object = _decoder(shape).decode(data)
    except (msgspec.DecodeError, RecursionError) as cause:
        raise ValueError(str(cause)) from None
    if _VERSIONS.get(shape) != value.version or not isinstance(value, expected):
        raise ValueError("its type or version is unknown")
    if (known := _ENCODER.encode(value)) != data and not _is_extended(value, known, data):
        raise ValueError("its bytes are not canonical")
    return value


def _is_extended(value: Object, known: bytes, data: bytes) -> bool:
    """Whether `data` is `known` plus fields that a later release has added."""
    if not isinstance(value, Evidence | objects.Decision | objects.Judgement):
        return False
    names = {"type", *value.__struct_encode_fields__}
    try:
        whole = msgspec.json.decode(data, type=dict[str, Any])
        msgspec.convert([each for name, each in whole.items() if name not in names], _Additions)
    except msgspec.ValidationError, msgspec.DecodeError, RecursionError:
        return False
    old = {name: each for name, each in whole.items() if name in names}
    return _ENCODER.encode(whole) == data and _ENCODER.encode(old) == known
