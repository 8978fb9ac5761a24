"""Decides where a repository's store lives, and moves it there.

In a Git checkout that is Git's own directory, which `git clean` and `git stash` leave alone.
"""

import os
from contextlib import ExitStack, suppress

from aip.core.errors import AipError, printable
from aip.shell.store.layout import Layout, in_git, locate, shared_places
from aip.shell.system import files
from aip.shell.system.git_directories import git_directory, is_git_data, is_sound, upward
from aip.shell.system.lock import WriterLock


def create(root: str, *, bare_rules: bool) -> Layout:
    """A linked worktree joins the main checkout's store, which is made if there is none."""
    from aip.shell.store import creation
    from aip.shell.workspace import scopes
    from aip.shell.workspace.settings import read_settings

    found = locate(root) or Layout(root)
    if found.is_guest and not bare_rules and not os.path.exists(found.token):
        return admit(found)
    if not (found.is_guest and bare_rules):
        creation.refuse_existing(found)
    if not bare_rules and any(map(is_git_data, upward(root))):
        raise AipError("invalid-destination", f"{printable(root)} is part of Git's own data")
    layout = Layout(root) if bare_rules else _in_git(root) or Layout(root)
    creation.create(Layout(root, layout.directory), bare_rules=bare_rules)
    with suppress(AipError):
        scopes.note_rules(admit(layout), read_settings(root))
    return layout


def admit(layout: Layout) -> Layout:
    """Gives a guest its private directory and its token."""
    if layout.is_guest and not os.path.exists(layout.token):
        os.makedirs(layout.private, 0o700, exist_ok=True)
        with WriterLock(layout.workspace_lock):
            if not os.path.exists(layout.token):
                files.write_atomically(layout.token, os.urandom(8))
    return layout


def settle(layout: Layout) -> Layout:
    """Moves a store that is older than its checkout, or than this rule, into Git's directory."""
    home = _in_git(layout.root, layout) if layout.follows_git() else None
    return _move(layout, home) if home else layout


def set_bare_rules(layout: Layout, bare: bool) -> Layout:
    """Under bare rules `.git` is recorded, so the store must have left it first."""
    from aip.shell.store import creation

    if layout.is_guest:
        message = "this worktree shares the main checkout's store, and so its rules"
        raise AipError("invalid-argument", message, "change them there")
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
    """The store's place in the nearest checkout; None if it has none there, or is there `now`. One
    that exists already stays a linked worktree's own."""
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
    shared = [] if now else shared_places(root, top, git)
    return shared[0] if shared and not any(each.exists() for each in shared) else home


def _move(old: Layout, new: Layout) -> Layout:
    from aip.shell.store.moving import move
    from aip.shell.store.store import read_format
    from aip.shell.workspace.watch import control

    watched = False
    # Another command may have moved it, or may do so while this one waits.
    try:
        read_format(old)
        with WriterLock(old.workspace_lock), WriterLock(old.lock):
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
