"""Results as JSON, and the JSON Schemas of their types."""

from typing import Any

import msgspec


def encode(result: object) -> bytes:
    try:
        return msgspec.json.encode(result)
    except UnicodeEncodeError:
        # The name of a directory above the workspace need not be UTF-8.
        import json

        return json.dumps(msgspec.to_builtins(result)).encode()


def of(shape: Any) -> dict[str, Any]:
    """A schema whose top level is the object itself, not a reference to it."""
    [reference], definitions = msgspec.json.schema_components([shape])
    top = definitions.pop(reference["$ref"].rpartition("/")[2])
    return {**top, "$defs": definitions} if definitions else top
