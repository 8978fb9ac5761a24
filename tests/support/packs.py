"""Reaches into a store, to damage it or to put things there that AIP would never write."""

import os
import struct
from contextlib import closing, contextmanager
from pathlib import Path

from aip.core.model import encoding
from aip.shell.store.index import Index
from aip.shell.store.layout import locate
from aip.shell.store.records import TYPE_CODES
from aip.shell.store.store import open_store
from aip.shell.system import engine
from aip.shell.system.engine import RECORD_HEADER


def layout_of(project):
    return locate(str(project.root))


def index_of(project):
    return closing(Index(layout_of(project).index))


def opened(project):
    return open_store(layout_of(project))


@contextmanager
def writing(project):
    with opened(project) as store, store.transaction() as txn:
        yield txn


def first_pack(project):
    return Path(layout_of(project).pack(1))


def place_of(project, identity):
    with index_of(project) as index:
        return index.places([identity])[identity]


def flip(path, offset, mask=0x55):
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ mask]), offset)


def spoil(project, identity, at=RECORD_HEADER + 5):
    """Flips one byte of an object's record, by default in its frames."""
    place = place_of(project, identity)
    flip(layout_of(project).pack(place.pack), place.offset + at)


def plant(txn, kind, data, identity=None):
    """Stores any bytes as an object of any type, unchecked."""
    identity = identity or encoding.object_id(data)
    txn.appender.add([(bytes.fromhex(identity), TYPE_CODES[kind], data)], lambda done: None)
    return identity


def record(identity, code, size, frames):
    """The bytes of a record with a right checksum, whatever it claims."""
    header = struct.pack("<4sB3x32sQQ", b"AIPR", code, identity, size, len(frames))
    return header + engine.checksum(frames + header, 0) + frames


def zeros(blocks):
    """A zstd frame of 4 bytes for each 128 KiB that it unpacks to."""
    block = (128 << 10) << 3 | 2
    body = (block.to_bytes(3, "little") + b"\0") * (blocks - 1)
    return b"\x28\xb5\x2f\xfd\x00\x38" + body + (block | 1).to_bytes(3, "little") + b"\0"
