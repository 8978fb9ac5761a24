"""Decides where a repository's store lives, and moves it there.

In a Git checkout that is Git's own directory, which `git clean` and `git stash` leave alone.
"""

import os
from contextlib import ExitStack, suppress

from aip.core.errors import AipError, printable
from aip.shell.store.layout import Layout, in_git, locate
from aip.shell.system import files
from aip.shell.system.git_directories import git_directory, is_git_data, is_sound, upward
from aip.shell.system.lock import WriterLock


def create(root: str, *, bare_rules: bool) -> Layout:
    from aip.shell.store import creation
    from aip.shell.workspace import scopes
    from aip.shell.workspace.settings import read_settings

    creation.refuse_existing(locate(root) or Layout(root))
    if not bare_rules and any(map(is_git_data, upward(root))):
        raise AipError("invalid-destination", f"{printable(root)} is part of Git's own data")
    layout = Layout(root) if bare_rules else _in_git(root) or Layout(root)
    creation.create(layout, bare_rules=bare_rules)
    with suppress(AipError):
        scopes.note_rules(layout, read_settings(root))
    return layout


def settle(layout: Layout) -> Layout:
    """Moves a store that is older than its checkout, or than this rule, into Git's directory."""
    home = _in_git(layout.root, layout) if layout.follows_git() else None
    return _move(layout, home) if home else layout


def set_bare_rules(layout: Layout, bare: bool) -> Layout:
    """Under bare rules `.git` is recorded, so the store must have left it first."""
    from aip.shell.store import creation

    if not bare:
        with suppress(FileNotFoundError):
            os.unlink(layout.bare_rules)
        files.sync_directory(layout.directory)
        return settle(layout)
    if layout.directory != (home := Layout(layout.root)).directory:
        creation.refuse_existing(home)
        layout = _move(layout, home)
    files.write_atomically(layout.bare_rules, b"")
    return layout


def _in_git(root: str, now: Layout | None = None) -> Layout | None:
    """The store's place in the nearest checkout; None if it has none there, or is there `now`."""
    top, git = next(((top, git) for top in upward(root) if (git := git_directory(top))), ("", ""))
    if not git or not is_sound(git) or not os.access(git, os.W_OK):
        return None
    home = in_git(root, top, git)
    if now and now.directory == home.directory:
        return None
    if top != root:
        from aip.shell.git.rules import GitRules

        with ExitStack() as stack:
            if GitRules(root, stack).checkout_of("") is None:
                return None
    return home


def _move(old: Layout, new: Layout) -> Layout:
    from aip.shell.store.moving import move
    from aip.shell.store.store import read_format
    from aip.shell.workspace.watch import control

    watched = False
    # Another command may have moved it, or may do so while this one waits.
    try:
        read_format(old)
        with WriterLock(old.lock):
            if old.exists():
                watched = control.status(old).running
                control.stop(old)
                move(old, new)
    except FileNotFoundError:
        if not new.exists():
            raise
    if watched:
        control.start(new)
    return new
