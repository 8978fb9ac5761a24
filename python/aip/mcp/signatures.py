"""Derives a tool's schemas from its function, and calls that with a client's arguments."""

import inspect
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, get_args, get_origin

import msgspec

from aip.core.errors import AipError
from aip.core.results import schemas
from aip.mcp import paging
from aip.mcp.paging import Limit, Offset, Page
from aip.mcp.tools import GUARDED, WITHHELD, Grants, Tool
from aip.repository import Cancel, Repository

_STATES = ("state", "states", "a", "b", "base", "start", "good", "bad", "tests_from")
_STATE = "HEAD, a label or an ID's first digits, with any ~N; or git:REV, dir:PATH or patch:FILE."
_NONE = msgspec.NODEFAULT


class _Field(NamedTuple):
    name: str
    hint: Any
    default: Any


class Signature:
    """A parameter that is a struct of options gives way to its fields, and a list is paged."""

    def __init__(self, name: str, tool: Tool, grants: Grants) -> None:
        self._tool, self._grants = tool, grants
        self._is_api = tool.function.__module__ == Repository.__module__
        hints = {
            key: ForwardRef(text, owner=tool.function).evaluate(locals={"StrPath": str})
            for key, text in get_annotations(tool.function, format=Format.STRING).items()
        }
        hints = {key: dict[str, Any] if hint is object else hint for key, hint in hints.items()}
        _, *parameters = inspect.signature(tool.function).parameters.values()
        self._own = [
            _Field(
                each.name, hints[each.name], _NONE if each.default is each.empty else each.default
            )
            for each in parameters
        ]
        self._groups = {
            field.name: shape
            for field in self._own
            for shape in get_args(field.hint)
            if isinstance(shape, type) and issubclass(shape, msgspec.Struct)
        }
        self._is_paged = get_origin(result := hints["return"]) is list
        self._result = Page.__class_getitem__(get_args(result)) if self._is_paged else result  # type: ignore[attr-defined]
        fields = [
            (field.name, field.hint, tool.defaults.get(field.name, field.default))
            for field in self._fields()
            if not (self._is_api and field.name in WITHHELD)
            if grants.allows(GUARDED.get(field.name, "read"))
        ]
        self._arguments = msgspec.defstruct(name, fields, forbid_unknown_fields=True, kw_only=True)

    def _fields(self) -> Iterator[_Field]:
        yield from (field for field in self._own if field.name not in self._groups)
        for shape in self._groups.values():
            yield from (_Field(f.name, f.type, f.default) for f in msgspec.structs.fields(shape))
        if self._is_paged:
            yield from (_Field("offset", Offset, 0), _Field("limit", Limit, 100))

    @property
    def input_schema(self) -> dict[str, Any]:
        schema = schemas.of(self._arguments)
        for name in schema["properties"].keys() & _STATES:
            schema["properties"][name]["description"] = _STATE
        return schema

    @property
    def output_schema(self) -> dict[str, Any]:
        return schemas.of(self._result)

    def call(self, repository: Repository, given: Mapping[str, Any], cancel: Cancel) -> object:
        try:
            values = msgspec.structs.asdict(msgspec.convert(given, self._arguments))
        except msgspec.ValidationError as cause:
            raise AipError("usage", str(cause)) from None
        grants = self._grants
        values |= {
            "cancel": cancel,
            "policy": grants.policy,
            "trust_repo_config": grants.trust_repo_config,
        }
        for name, shape in self._groups.items():
            values[name] = shape(**{k: values[k] for k in shape.__struct_fields__ if k in values})
        function, around = self._tool.function, self._tool.around
        result = (partial(around, function) if around else function)(
            repository, **{f.name: values[f.name] for f in self._own if f.name in values}
        )
        return paging.page(result, values["offset"], values["limit"]) if self._is_paged else result
