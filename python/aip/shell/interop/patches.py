"""A patch file, applied to a state by `git apply`, as a state."""

import os
from collections.abc import Iterator

from aip.core import limits, paths
from aip.core.errors import AipError, printable, storable
from aip.core.git import entries, patches
from aip.core.model.ids import StateId
from aip.core.model.objects import Intent
from aip.core.model.trees import edits_from
from aip.core.workspace import restore_plan
from aip.shell.git.conversion import Workbench
from aip.shell.interop import drafts
from aip.shell.interop.drafts import Draft
from aip.shell.interop.laying_out import lay_out
from aip.shell.interop.site import Site
from aip.shell.places import homes
from aip.shell.store.circumstances import Circumstances
from aip.shell.store.store import Store
from aip.shell.system import files, rooted
from aip.shell.workspace import scan
from aip.shell.workspace.settings import read_settings


def read_patch(path: str) -> bytes:
    """It may be a pipe."""
    try:
        with open(path, "rb") as file:
            is_large = os.fstat(file.fileno()).st_size > limits.PATCH_BYTES
            content = b"" if is_large else file.read(limits.PATCH_BYTES + 1)
    except OSError as cause:
        raise AipError("not-found", f"cannot read the patch {files.describe(cause)}") from None
    if is_large or len(content) > limits.PATCH_BYTES:
        raise limits.exceeded(f"the patch {printable(path)}", limits.PATCH_BYTES, "bytes")
    return content


def patched(store: Store, site: Site | None, name: str, content: bytes, base: StateId) -> StateId:
    failures = []
    with homes.temporary(store.layout.root) as scratch:
        for reading in patches.readings(content, name):
            try:
                draft = _applied(store, site, name, reading, base, scratch)
            except AipError as error:
                if error.code != "invalid-patch":
                    raise
                failures.append(error)
            else:
                title = storable(patches.title(reading, os.path.basename(name)))
                return drafts.record(store, draft, base, Intent(title=title))
    raise failures[0]


def _applied(
    store: Store, site: Site | None, name: str, content: bytes, base: StateId, scratch: str
) -> Draft:
    bench, tree = Workbench(site and site.git, scratch), store.tree_of(base)
    options, way = [f"-p{patches.strip_level(content)}"], site.way if site else ""
    options += [] if patches.has_context(content, name) else ["--unidiff-zero"]

    def apply(*more: str) -> Iterator[str]:
        for part in patches.series(content):
            answer = bench.run("apply", *options, *more, stdin=part)
            if answer.status or "error: " in answer.complaint:
                raise patches.rejected(name, part, answer.complaint)
            yield from (row.split("\t", 2)[2] for row in answer.text.split("\0")[:-1])

    # A rename's old name shows only in reverse.
    if not (named := {*apply("--numstat", "-z"), *apply("--numstat", "-z", "--reverse")}):
        raise patches.rejected(name, content, "")
    if way and not any(paths.within(path, way) for path in named):
        options.append(f"--directory={way}")
        named = {paths.join(way, path) for path in named}
    touched = [site.own(path) or "" if site else path for path in named]
    rules, absent = read_settings(store.layout.root), Circumstances.of_state(store, base).absent
    for path, own in zip(named, touched, strict=True):
        if not paths.is_valid(own) or paths.metadata_in(own) or storable(own) != own:
            raise patches.refused(
                name, f"no state here can hold {path}", "its paths must lie in the workspace"
            )
        if rules.ignores(own) or restore_plan.below_any([own], absent):
            raise patches.refused(name, f"{path} is ignored, or not checked out", None)
    on_the_way = {above for path in touched for above in paths.ancestors(path)}
    lay_out(store, site, bench, tree, {*touched, *on_the_way})
    list(apply())
    if site and any(map(entries.is_attributes, named)):
        bench.write_again([path for path in named if os.path.isfile(f"{bench.top}/{path}")])
    with files.open_directory(root := os.path.join(bench.top, way)) as fd:
        there = [p for p in touched if (at := rooted.lstat(fd, p)) and not rooted.is_directory(at)]
        edits = dict.fromkeys(touched) | scan.read_patiently(fd, there, None, "reading files")
    if in_the_way := set(restore_plan.displaced(store.forest, tree, there)).difference(touched):
        raise patches.refused(name, f"{min(in_the_way)} is in the way", None)
    return Draft(
        tree=store.forest.edit(tree, edits_from(edits.items())).root,
        directory=root,
        circumstances=Circumstances.of_state(store, base),
    )
