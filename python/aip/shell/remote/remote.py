"""A remote: a directory or a bucket of immutable bundles, each a pack and its manifest.

A manifest is written after its pack, and nothing is ever changed, so pushers need no lock.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, Literal, Protocol

import msgspec

from aip.core import limits
from aip.core.errors import AipError, printable, storable
from aip.core.model import encoding
from aip.core.model.ids import ObjectId, StateId
from aip.core.model.objects import Count
from aip.core.secrets import urls
from aip.core.secrets.redaction import Redactor
from aip.shell.store.layout import Layout
from aip.shell.store.records import TYPE_NAMES
from aip.shell.system import extras, files
from aip.shell.system.progress import phase

_BUNDLES = "aip-bundles"
_MANIFEST = ".manifest"
_HEX = msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")


class BundledRecord(
    msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True, gc=False
):
    """`length` counts its frames, and `size` what they unpack to."""

    id: Annotated[ObjectId, _HEX]
    code: Annotated[int, msgspec.Meta(ge=min(TYPE_NAMES), le=max(TYPE_NAMES))]
    offset: Count
    length: Count
    size: Count


class Manifest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`purged` are the artifacts that its objects name and that are not to be had, each with a
    path."""

    version: Literal[1, 2]
    pushed_at: str
    pack: Annotated[str, _HEX]
    objects: Sequence[BundledRecord]
    labels: Mapping[str, Annotated[StateId, _HEX]]
    purged: Mapping[Annotated[ObjectId, _HEX], Annotated[str, msgspec.Meta(min_length=1)]] = {}


class _Files(Protocol):
    def names(self) -> list[str] | None: ...
    def read(self, name: str, start: int, end: int) -> bytes: ...
    def upload(self, local: str, name: str) -> None:
        """Under its name, a file is whole or absent."""


class _LocalFiles:
    def __init__(self, path: str) -> None:
        self._path = path

    def names(self) -> list[str] | None:
        return os.listdir(self._path) if os.path.isdir(self._path) else None

    def read(self, name: str, start: int, end: int) -> bytes:
        with open(f"{self._path}/{name}", "rb") as file:
            return os.pread(
                file.fileno(), min(end, os.fstat(file.fileno()).st_size + start) - start, start
            )

    def upload(self, local: str, name: str) -> None:
        os.makedirs(self._path, exist_ok=True)
        with open(local, "rb") as source, files.replacing(f"{self._path}/{name}", 0o666) as target:
            shutil.copyfileobj(source, target, 1 << 20)


class _FsspecFiles:
    def __init__(self, url: str) -> None:
        extras.require("fsspec", "remote")
        if url.startswith(("s3://", "s3a://")):
            extras.require("s3fs", "remote")
        if re.search(r"://[^\[]*::", url):
            message = "an archive, or a file inside another, cannot be a remote"
            raise AipError("invalid-argument", message, "give a directory or a bucket")
        from fsspec.core import url_to_fs

        self._fs, self._path = url_to_fs(url)

    def names(self) -> list[str] | None:
        self._fs.invalidate_cache()
        with suppress(FileNotFoundError):
            return [path.rpartition("/")[2] for path in self._fs.ls(self._path, detail=False)]
        return None

    def read(self, name: str, start: int, end: int) -> bytes:
        path = f"{self._path}/{name}"
        try:
            return bytes(self._fs.cat_file(path, start=start, end=end))
        except ValueError:
            # A plain web server ignores ranges, and can only send a file from its start.
            return bytes(self._fs.cat_file(path, start=0, end=end))[start:end]

    def upload(self, local: str, name: str) -> None:
        final = f"{self._path}/{name}"
        if self._fs.async_impl:
            # An object store shows an upload whole or not at all, and may forbid deleting.
            self._fs.put_file(local, final)
            return
        if re.search(r"[*?\[]", final):
            raise ValueError("this kind of remote would take its *, ? or [ for a pattern")
        self._fs.makedirs(self._path, exist_ok=True)
        self._fs.put_file(local, first := f"{final}.{os.urandom(4).hex()}.tmp")
        self._fs.mv(first, final)


def labels_of(manifests: Sequence[Manifest]) -> dict[str, StateId]:
    """Where the latest push of each left it."""
    return {label: state for each in manifests for label, state in each.labels.items()}


def absolute(url: str) -> str:
    """A directory as an absolute path; any other URL as it is."""
    path = re.sub(r"^file://(localhost(?=/))?", "", url)
    if path != url and not path.startswith(("/", ".")):
        hint = "write file:///PATH, or just the path"
        raise AipError("invalid-argument", f"{printable(urls.shown(url))} names another host", hint)
    return url if "://" in path else os.path.abspath(path)


class Remote:
    def __init__(self, url: str, layout: Layout) -> None:
        if not url or "\0" in url:
            raise AipError("invalid-argument", "the remote needs a path or a URL")
        url = absolute(url)
        self._url = url = storable(url) if "://" in url else url
        self.name = Redactor({}).text(urls.shown(storable(url)))
        """The URL without its secrets."""
        self.directory = None if "://" in url else url
        self._layout = layout
        self._cache = f"{layout.directory}/manifests"
        with self._reaching():
            bundles = f"{url.rstrip('/')}/{_BUNDLES}"
            self._files: _Files = _LocalFiles(bundles) if self.directory else _FsspecFiles(bundles)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except AipError:
            raise
        except Exception as cause:
            # Each of fsspec's back ends has exceptions of its own.
            reason = files.describe(cause) if isinstance(cause, OSError) else str(cause)
            reason = Redactor(os.environ).text(urls.hidden_in(reason, self._url))
            message = f"{printable(self.name)}: {printable(reason or type(cause).__name__)}"
            raise AipError("remote", message) from cause

    def manifests(self) -> list[Manifest] | None:
        """Oldest first, or None if nothing was ever pushed there."""
        with self._reaching():
            listed = self._files.names()
        if listed is None:
            return None
        wanted = [name for name in listed if name.endswith(_MANIFEST) and name[0] != "."]
        with phase("reading manifests", len(wanted)) as tick:
            found = []
            for name in wanted:
                found.append(self._manifest(name))
                tick(len(found))
        return sorted(found, key=lambda manifest: manifest.pushed_at)

    def note_use(self) -> None:
        files.add_to_list(self._layout.remotes, self.name)

    def _manifest(self, name: str) -> Manifest:
        """A manifest is named by its hash, so a copy from an earlier transfer is as good."""
        cached = f"{self._cache}/{name}"
        data = files.read_regular(cached, limits.MANIFEST_BYTES, "storage") or b""
        fetched = encoding.artifact_id(data) + _MANIFEST != name
        if fetched:
            data = self.read(name, 0, limits.MANIFEST_BYTES)
        try:
            if encoding.artifact_id(data) + _MANIFEST != name:
                raise msgspec.DecodeError("it does not match its name")
            manifest = msgspec.json.decode(data, type=Manifest)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as cause:
            message = f"{printable(self.name)}: {printable(name)} is damaged or too new: {cause}"
            raise AipError("remote", message, "upgrade AIP, or delete it and push again") from None
        if fetched:
            with suppress(OSError):
                os.makedirs(self._cache, 0o700, exist_ok=True)
                files.write_disposable(cached, data)
        return manifest

    def read(self, name: str, start: int, end: int) -> bytes:
        with self._reaching():
            return self._files.read(name, start, end)

    def publish(self, manifest: Manifest, pack: str) -> None:
        """`pack` is a local file, beside which the manifest is written first."""
        data = msgspec.json.encode(manifest)
        with open(pack + _MANIFEST, "wb") as file:
            file.write(data)
        with self._reaching(), phase("uploading"):
            if manifest.objects:
                self._files.upload(pack, f"{manifest.pack}.pack")
            self._files.upload(pack + _MANIFEST, encoding.artifact_id(data) + _MANIFEST)
