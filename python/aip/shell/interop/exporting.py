"""A patch that `git apply` takes in this checkout. Git applies one to a file as it would store it,
and names objects by its own hash."""

from collections.abc import Sequence

from aip.core import limits, paths
from aip.core.diff import representations
from aip.core.diff.representations import Diff, Representation, is_text
from aip.core.model.changes import Change
from aip.core.model.ids import StateId, TreeId
from aip.core.model.trees import EMPTY_ID
from aip.shell.git.conversion import Conversion
from aip.shell.interop.site import Site, site_of
from aip.shell.store.diffing import diff
from aip.shell.store.store import Store


def patch(store: Store, before: StateId | None, after: StateId, only: Sequence[str]) -> Diff:
    if not (site := site_of(store.layout)):
        return diff(store, before, after, "patch", only)
    trees = store.tree_of(before) if before else EMPTY_ID, store.tree_of(after)
    changed = [
        path
        for path, *sides in store.forest.diff(*trees)
        if not only or any(paths.within(path, each) for each in only)
        if all(not s or (s.size <= limits.TEXT_DIFF_BYTES and store.has(s.id)) for s in sides)
    ]
    olds, news = (_as_stored(store, site, tree, changed) for tree in trees)

    def show(change: Change, old: bytes, new: bytes, _: object) -> Representation:
        stored = olds.get(change.path, old), news.get(change.path, new)
        # Git copes with the line endings of a text patch, which then applies elsewhere too.
        pairs = zip((old, new), stored, strict=True)
        is_plain = all(is_text(a) and b in (a, a.replace(b"\r\n", b"\n")) for a, b in pairs)
        contents = (old, new) if is_plain or change.change == "mode" else stored
        return representations.patch(change, *contents, site.git.hash_name)

    return diff(store, before, after, "patch", only, show)


def _as_stored(store: Store, site: Site, tree: TreeId, changed: Sequence[str]) -> dict[str, bytes]:
    """Nothing, if no setting or attribute can convert a file."""
    steering = paths.on_the_way(paths.GIT_ATTRIBUTES_FILE, changed)
    attributes = [store.read_file(tree, path, limits.RULES_BYTES) for path in steering]
    if not (site.way or Conversion(site.git).may_clean(attributes)):
        return {}
    from aip.shell.interop.laying_out import Staging
    from aip.shell.places import homes

    with homes.temporary(store.layout.root) as scratch:
        staging = Staging(store, site, tree, scratch)
        added = staging.add([site.of_git(p) for p in changed if not paths.metadata_in(p)], {})
        contents = staging.read(list(added.values()))
    return {site.own(path) or "": content for path, content in zip(added, contents, strict=True)}
