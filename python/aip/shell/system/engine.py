"""The only door to the native extension."""

from aip._native import (
    ARTIFACT_CODE,
    LINK_MODE,
    OPENING,
    RECORD_HEADER,
    STAMP_BYTES,
    STAMP_LINKED,
    STAMP_NOT_FOR_GROUP,
    STAMP_NOT_FOR_OTHERS,
    STAMP_TRUSTED,
    STREAMED_OVER,
    WRITING_PACK,
    Appender,
    Artifacts,
    Audit,
    Capture,
    Check,
    Clock,
    checksum,
    list_dirs,
    load_records,
    open_dir,
    pack_name,
    read_files,
    rename,
    stream_record,
    survey,
    unpack_files,
)

__all__ = [
    "ARTIFACT_CODE",
    "LINK_MODE",
    "OPENING",
    "RECORD_HEADER",
    "STAMP_BYTES",
    "STAMP_LINKED",
    "STAMP_NOT_FOR_GROUP",
    "STAMP_NOT_FOR_OTHERS",
    "STAMP_TRUSTED",
    "STREAMED_OVER",
    "WRITING_PACK",
    "Appender",
    "Artifacts",
    "Audit",
    "Capture",
    "Check",
    "Clock",
    "Fault",
    "PlaceRow",
    "checksum",
    "list_dirs",
    "load_records",
    "open_dir",
    "pack_name",
    "read_files",
    "rename",
    "stream_record",
    "survey",
    "unpack_files",
]

Fault = tuple[str, int]
"""The call that failed and its errno; or a check that failed, and 0."""

PlaceRow = tuple[bytes, int, int, int, int, int]
"""The fields of a `RecordPlace`, as they pass in bulk between the engine and the index."""
