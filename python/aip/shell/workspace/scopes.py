"""The rules under which the workspace, or a copy, is scanned.

Rules that go away without anybody editing them keep hiding what they hid: those of a missing
`.aipignore`, and those that a restore, an apply or an undo has replaced.
"""

import os
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from aip.core import limits, names, paths
from aip.core.errors import AipError
from aip.core.model.ids import TreeId
from aip.core.workspace.observation import FormerRules, Scope, Settings
from aip.shell.store.layout import Layout
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.system.git_directories import git_data_inside
from aip.shell.workspace.git_follower import git_identity
from aip.shell.workspace.settings import read_settings, settings_of


def of_copy(layout: Layout, settings: Settings, tree: TreeId, brought: tuple[str, ...]) -> Scope:
    git = git_identity(layout.root) if layout.follows_git() else ""
    return Scope(settings=settings, git=git, hidden=brought, recorded=(tree,))


def present(layout: Layout) -> Scope:
    """Under the workspace's rules as they are now, and no others."""
    settings = read_settings(layout.root)
    if not layout.follows_git():
        return Scope(settings=settings)
    hidden = git_data_inside(layout.root)
    return Scope(settings=settings, git=git_identity(layout.root), hidden=hidden)


def for_recording(store: Store) -> Scope:
    """Under bare rules, a snapshot depends on the workspace and its rules alone."""
    scope = present(store.layout)
    return _with_former(store, scope) if scope.git else scope


def for_restoring(store: Store) -> Scope:
    """Links count too, so that one which a snapshot would refuse is saved before it goes."""
    return _with_former(store, replace(present(store.layout), any_links=True))


def _with_former(store: Store, scope: Scope) -> Scope:
    assert scope.settings
    head, former, recorded = store.head(), [], []
    if store.name(store.own(names.UNDO)):
        from aip.core.workspace.checkpoints import former_trees
        from aip.shell.workspace.checkpointing import last_checkpoint

        last = last_checkpoint(store)
        for tree in former_trees(last, head):
            former.append(FormerRules(settings=settings_of(store, tree), tree=tree))
        if last and former:
            # What that command wrote is stored already.
            recorded.append(store.tree_of(last.target))
    if lost := missing_rules(store, scope.settings):
        settings = Settings(lost, scope.settings.files[paths.CONFIG_FILE])
        former.append(FormerRules(settings=settings, tree=None))
    if not former:
        return scope
    return replace(scope, former=tuple(former), recorded=(store.tree_of(head), *recorded))


def exposed(store: Store, scope: Scope, tree: TreeId) -> list[str]:
    """Former rules do not hide a path that is recorded. But its content, in the scanned `tree`, may
    have been written while they did."""
    if not scope.former:
        return []
    from aip.shell.workspace.ignores import ignores_of_tree

    forest, (head, *others) = store.forest, scope.recorded
    changed = [
        path
        for path, _, after in forest.diff(head, tree)
        if after and all(forest.find(other, path) != after for other in others)
    ]
    with ExitStack() as stack:
        every = [ignores_of_tree(store, each.settings, each.tree, stack) for each in scope.former]
        return sorted({path for rules in every for path in rules.files_among(changed)})


def missing_rules(store: Store, settings: Settings) -> bytes:
    """What `.aipignore` last said, if it has gone since the last snapshot."""
    if settings.has_rules_file:
        return b""
    seen = _seen_rules(store.layout)
    if seen is not None:
        return seen
    return store.read_file(store.tree_of(store.head()), paths.RULES_FILE, limits.RULES_BYTES)


def note_rules(layout: Layout, settings: Settings | None) -> None:
    """Keeps what a sound `.aipignore` says, which may be in no state when it goes missing."""
    if settings and settings.has_rules_file:
        content = settings.files[paths.RULES_FILE]
        with suppress(OSError, AipError):
            if content != _seen_rules(layout):
                _ = settings.rules
                files.write_disposable(layout.seen_rules, content)


def accept_rules(layout: Layout, settings: Settings | None) -> None:
    """A snapshot has recorded all that the present rules show."""
    note_rules(layout, settings)
    if settings and not settings.has_rules_file and os.path.exists(layout.seen_rules):
        with suppress(OSError):
            os.unlink(layout.seen_rules)


def _seen_rules(layout: Layout) -> bytes | None:
    return files.read_regular(layout.seen_rules, limits.RULES_BYTES, "storage")
