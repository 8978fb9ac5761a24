"""The only door to the native extension."""

from aip._native import (
    Appender,
    Artifacts,
    Audit,
    Capture,
    Check,
    Clock,
    checksum,
    has_exited,
    list_dirs,
    load_records,
    open_dir,
    read_files,
    stream_record,
    survey,
    unpack_files,
)

__all__ = [
    "Appender",
    "Artifacts",
    "Audit",
    "Capture",
    "Check",
    "Clock",
    "Fault",
    "Place",
    "checksum",
    "has_exited",
    "list_dirs",
    "load_records",
    "open_dir",
    "read_files",
    "stream_record",
    "survey",
    "unpack_files",
]

Fault = tuple[str, int]
"""The call that failed and its errno; or "changed" or "damaged", and 0."""

Place = tuple[bytes, int, int, int, int, int]
"""A record's ID, type code, pack, offset, packed length and unpacked size."""
