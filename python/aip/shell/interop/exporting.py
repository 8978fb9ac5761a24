"""A patch that `git apply` takes in this checkout. Git applies one to a file as it would store it,
and names objects by its own hash."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack

from aip.core import limits, paths
from aip.core.diff import representations
from aip.core.diff.representations import FileDiff, Representation, is_text, object_id
from aip.core.model.changes import Change
from aip.core.model.ids import TreeId
from aip.shell.git.conversion import Conversion
from aip.shell.interop.site import Site, site_of
from aip.shell.store.diffing import Extent, diff
from aip.shell.store.store import Store
from aip.shell.workspace.tombstones import purged_among
from aip.shell.workspace.unsaved import read_seen

_AsStored = Callable[[str, bytes], bytes]


def patch(store: Store, extent: Extent) -> Generator[FileDiff]:
    if not (site := site_of(store.layout)):
        yield from diff(store, extent, "patch")
        return
    deltas = extent.deltas(store)
    purged = purged_among(store, deltas)
    changed = [
        path
        for path, *sides in deltas
        if path not in purged and all(not s or s.size <= limits.TEXT_DIFF_BYTES for s in sides)
    ]
    with ExitStack() as stack:
        olds = _as_stored(store, site, extent.before, changed, stack, unsaved=False)
        news = _as_stored(store, site, extent.after, changed, stack, unsaved=bool(extent.read_new))

        def show(change: Change, old: bytes, new: bytes, _: object) -> Representation:
            if change.change == "mode":
                return representations.patch(change, old, new, site.git.hash_name)
            stored = olds(change.path, old), news(change.path, new)
            # Git copes with the line endings of a text patch, which then applies elsewhere too.
            pairs = zip((old, new), stored, strict=True)
            is_plain = all(is_text(a) and b in _spellings(a) for a, b in pairs)
            contents = (old, new) if is_plain else stored
            return representations.patch(change, *contents, site.git.hash_name)

        yield from diff(store, extent, "patch", show)


def _spellings(content: bytes) -> tuple[bytes, bytes]:
    return content, content.replace(b"\r\n", b"\n")


def _as_stored(
    store: Store,
    site: Site,
    tree: TreeId,
    changed: Sequence[str],
    stack: ExitStack,
    *,
    unsaved: bool,
) -> _AsStored:
    steering = paths.on_the_way(paths.GIT_ATTRIBUTES_FILE, changed)
    for path in steering if unsaved else ():
        if (entry := store.forest.find(tree, path)) and entry.kind != "dir":
            store.hold(read_seen(store.layout.root, path, entry))
    attributes = [store.read_file(tree, path, limits.RULES_BYTES) for path in steering]
    if not (site.way or Conversion(site.git).may_clean(attributes)):
        return lambda _, content: content
    from aip.shell.interop.laying_out import Staging
    from aip.shell.places import homes

    scratch = stack.enter_context(homes.temporary(store.layout.root))
    staging = Staging(store, site, tree, scratch, unsaved=unsaved)
    added = staging.add([site.of_git(p) for p in changed if not paths.metadata_in(p)], {})

    def as_stored(path: str, content: bytes) -> bytes:
        """Git is started only for a file that a filter has changed."""
        if not (entry := added.get(site.of_git(path))):
            return content
        known = (
            s for s in _spellings(content) if object_id("blob", s, site.git.hash_name) == entry.id
        )
        return next(known, None) or (content and staging.read([entry])[0])

    return as_stored
