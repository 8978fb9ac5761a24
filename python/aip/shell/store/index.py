"""The SQLite index: where each object lies, the names, and reverse look-ups.

Everything in it is derived from the packs, which can rebuild it.
"""

import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched

from aip.core.model.ids import ObjectId
from aip.core.model.objects import Decision, Evidence, Judgement, Object, State, type_name
from aip.shell.store.layout import LAST_PACK
from aip.shell.store.records import CATALOGUED, TYPE_CODES, TYPE_NAMES, RecordPlace, by_id
from aip.shell.system.engine import ARTIFACT_CODE, PARTED_CODE, PlaceRow

_SCHEMA = """
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE objects (
    id BLOB PRIMARY KEY, type INT, pack INT, offset INT, length INT, size INT
) WITHOUT ROWID;
CREATE TABLE packs (number INTEGER PRIMARY KEY, length INT);
CREATE TABLE names (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
CREATE TABLE links (
    type TEXT, target BLOB, source BLOB, position INT, PRIMARY KEY (type, target, source)
) WITHOUT ROWID;
COMMIT;
"""
# STRICT tables would check the types, but they need SQLite 3.37.
_MISFITS = """
SELECT 1 FROM objects WHERE NOT ifnull(
    typeof(id) || typeof(type) || typeof(pack) || typeof(offset) || typeof(length) || typeof(size)
        = 'blobintegerintegerintegerintegerinteger'
    AND length(id) = 32 AND type BETWEEN 0 AND ? AND pack BETWEEN 0 AND ?
    AND min(offset, length, size) >= 0, 0)
UNION ALL SELECT 1 FROM links WHERE length(source) IS NOT 32
    OR typeof(type) || typeof(target) || typeof(source) || typeof(position) != 'textblobblobinteger'
UNION ALL SELECT 1 FROM names WHERE typeof(name) || typeof(value) != 'texttext'
UNION ALL SELECT 1 FROM packs WHERE typeof(length) != 'integer' OR min(number, length) < 0
"""
_BATCH = 900
_SCAN_SHARE = 0.5
"""Reading every row is quicker than searching for more than this share of them."""
_LAST = "\U0010ffff"


def _links(identity: ObjectId, value: Object) -> list[tuple[str, bytes, bytes]]:
    """Type, target and source. Every object is linked under the empty target, for listing."""
    targets: Sequence[ObjectId] = ()
    match value:
        case State():
            targets = value.intents
        case Evidence() | Judgement():
            targets = [value.state]
        case Decision():
            targets = [value.chosen, *value.rivals]
    kind, source = type_name(value), bytes.fromhex(identity)
    return [(kind, bytes.fromhex(target), source) for target in ["", *targets]]


class Index:
    """Without a `path`, it lives in memory."""

    def __init__(self, path: str | None, *, create: bool = False) -> None:
        escaped = (path or ":memory:").replace("%", "%25").replace("?", "%3f").replace("#", "%23")
        uri = f"file:{escaped}?mode={'rwc' if create else 'rw'}"
        self._db = sqlite3.connect(
            os.fsencode(uri), uri=True, timeout=60, isolation_level=None, check_same_thread=False
        )
        try:
            self._path, self._opened = path, os.stat(path) if path else None
            self._db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
            if create:
                self._db.executescript(_SCHEMA)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def was_replaced(self) -> bool:
        """A commit to a file that has lost its name would be seen by nobody."""
        if not self._path or not self._opened:
            return False
        return not os.path.samestat(os.stat(self._path), self._opened)

    def copy_to(self, other: Index) -> None:
        """Replaces all of `other` in one commit, which its other connections then see."""
        self._db.backup(other._db)

    def places(self, identities: Collection[ObjectId]) -> dict[ObjectId, RecordPlace]:
        """The places of those objects that are stored."""
        if len(identities) > _BATCH and len(identities) > self.estimated_count() * _SCAN_SHARE:
            every = self.every_place()
            return {key: place for key in identities if (place := every.get(key))}
        # sqlite3 binds a bytearray at once, but first looks for an adapter for bytes.
        keys = list(map(bytearray.fromhex, sorted(identities)))
        found: dict[ObjectId, RecordPlace] = {}
        for batch in batched(keys, _BATCH, strict=False):
            query = f"SELECT * FROM objects WHERE id IN ({','.join('?' * len(batch))})"
            found.update(by_id(self._db.execute(query, batch)))
        return found

    def estimated_count(self) -> int:
        """IDs are spread evenly, so one range in 256 tells how many there are."""
        return 256 * int(
            self._db.execute("SELECT count(*) FROM objects WHERE id < x'01'").fetchone()[0]
        )

    def scan(self, *, artifacts: bool) -> Iterable[PlaceRow]:
        """The places of every artifact, or of everything else."""
        query = "SELECT * FROM objects WHERE ifnull(type IN (?, ?), 0) = ?"
        return self._db.execute(query, (ARTIFACT_CODE, PARTED_CODE, artifacts))

    def every_place(self) -> dict[ObjectId, RecordPlace]:
        return by_id(self._db.execute("SELECT * FROM objects"))

    def keys(self) -> list[bytes]:
        return [key for (key,) in self._db.execute("SELECT id FROM objects")]

    def starting_with(self, prefix: str, kind: str | None, most: int) -> list[ObjectId]:
        low, high = bytes.fromhex(prefix.ljust(64, "0")), bytes.fromhex(prefix.ljust(64, "f"))
        codes = ",".join(str(code) for code, name in TYPE_NAMES.items() if kind in (None, name))
        query = f"SELECT id FROM objects WHERE id BETWEEN ? AND ? AND type IN ({codes}) LIMIT ?"
        return [key.hex() for (key,) in self._db.execute(query, (low, high, most))]

    def name(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM names WHERE name = ?", (name,)).fetchone()
        return str(row[0]) if row else None

    def names(self, prefix: str) -> dict[str, str]:
        """The names that start with `prefix`, without it."""
        query = "SELECT name, value FROM names WHERE name BETWEEN ? AND ?"
        rows = self._db.execute(query, (prefix, prefix + _LAST))
        return {name[len(prefix) :]: value for name, value in rows}

    def linked(self, kind: str, target: ObjectId | None = None) -> list[ObjectId]:
        """The objects of one type that concern `target`, or all of them, oldest first."""
        query = "SELECT source FROM links WHERE type = ? AND target = ? ORDER BY position"
        return [
            key.hex() for (key,) in self._db.execute(query, (kind, bytes.fromhex(target or "")))
        ]

    def every_listed(self) -> set[ObjectId]:
        return {key.hex() for (key,) in self._db.execute("SELECT source FROM links")}

    def links_exactly(self, values: Mapping[ObjectId, Object]) -> bool:
        expected = {link for identity, value in values.items() for link in _links(identity, value)}
        return expected == set(self._db.execute("SELECT type, target, source FROM links"))

    def packs(self) -> dict[int, int]:
        """Each pack's committed length."""
        return dict(self._db.execute("SELECT * FROM packs ORDER BY number"))

    def is_sound(self) -> bool:
        if self._db.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
            return False
        return not self._db.execute(_MISFITS, (max(TYPE_NAMES), LAST_PACK)).fetchone()

    def lists_everything(self) -> bool:
        """Whether each object that should be listed is, and nothing else."""
        stored = "SELECT id FROM objects WHERE type = ?"
        return all(
            {key.hex() for (key,) in self._db.execute(stored, (TYPE_CODES[kind],))}
            == set(self.linked(kind))
            for kind in [type_name(each) for each in CATALOGUED]
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Every query inside sees the same commit."""
        self._db.execute("BEGIN")
        try:
            yield
        finally:
            self._db.rollback()

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def add_places(self, places: Sequence[PlaceRow], *, pack: int = 0, shift: int = 0) -> None:
        """The records may have moved to another `pack`, and by `shift` bytes."""
        # Many rows to a statement is twice as fast as `executemany`.
        most = _BATCH // len(RecordPlace._fields)
        for batch in batched(places, most, strict=False):
            values: list[object] = []
            for key, code, own, offset, length, size in batch:
                values += (bytearray(key), code, pack or own, offset + shift, length, size)
            rows = ",".join(["(?,?,?,?,?,?)"] * len(batch))
            self._db.execute(f"INSERT OR REPLACE INTO objects VALUES {rows}", values)

    def add_links(self, values: Mapping[ObjectId, Object], position: int) -> None:
        rows = [
            (*link, position + number)
            for number, (identity, value) in enumerate(values.items())
            for link in _links(identity, value)
        ]
        self._db.executemany("INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?)", rows)

    def set_names(self, names: Iterable[tuple[str, str]]) -> None:
        """An empty value deletes one."""
        rows = dict(names).items()
        self._db.executemany(
            "INSERT OR REPLACE INTO names VALUES (?, ?)", (r for r in rows if r[1])
        )
        self._db.executemany("DELETE FROM names WHERE name = ?", ([k] for k, v in rows if not v))

    def remove(self, identities: Collection[ObjectId]) -> None:
        if not identities:
            return
        keys = {bytes.fromhex(identity) for identity in identities}
        self._db.executemany("DELETE FROM objects WHERE id = ?", ([key] for key in sorted(keys)))
        links = self._db.execute("SELECT type, target, source FROM links").fetchall()
        query = "DELETE FROM links WHERE type = ? AND target = ? AND source = ?"
        self._db.executemany(query, [link for link in links if link[2] in keys])

    def forget_names(self) -> None:
        self._db.execute("DELETE FROM names")

    def set_pack(self, number: int, length: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO packs VALUES (?, ?)", (number, length))

    def forget_pack(self, number: int) -> None:
        self._db.execute("DELETE FROM packs WHERE number = ?", (number,))

    def shrink(self) -> None:
        """Gives back the pages that rows have left, and leaves no trace of those rows."""
        self._db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
