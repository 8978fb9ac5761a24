"""Where Git keeps a checkout's data, as the disk shows it. Imports almost nothing."""

import os

_SIGNS = {"HEAD", "config", "objects"}


def upward(directory: str) -> list[str]:
    """An absolute directory, and those above it."""
    found = [directory]
    while (above := os.path.dirname(found[-1])) != found[-1]:
        found.append(above)
    return found


def git_directory(top: str) -> str | None:
    """Of the checkout at `top`, if there seems to be one, sound or not."""
    marker = os.path.join(top, ".git")
    if not os.path.exists(marker):
        return None
    if not os.path.isdir(marker):
        text = _first_line(marker)
        return os.path.join(top, text[8:]) if text.startswith("gitdir: ") else None
    try:
        return (
            marker if os.path.lexists(f"{marker}/HEAD") or _SIGNS & {*os.listdir(marker)} else None
        )
    except OSError:
        return marker


def common_directory(git: str) -> str:
    """Where the data is that a repository's worktrees share."""
    return os.path.normpath(os.path.join(git, _first_line(f"{git}/commondir")))


def head_files(directory: str) -> list[str]:
    """Those that say which commit is checked out there."""
    if not (git := next(filter(None, map(git_directory, upward(directory))), None)):
        return []
    head = os.path.realpath(f"{git}/HEAD")
    _, is_symbolic, branch = _first_line(head).partition("ref: ")
    return [head, os.path.realpath(f"{common_directory(git)}/{branch}")] if is_symbolic else [head]


def nearest_checkout(directory: str) -> str | None:
    return next(filter(git_directory, upward(directory)), None)


def head_commit(git: str) -> str | None:
    """None if the branch has no commit yet, or the refs are not kept in files."""
    head, common = _first_line(f"{git}/HEAD"), common_directory(git)
    if (branch := head.removeprefix("ref: ")) != head:
        head = _first_line(f"{common}/{branch}") or _packed(f"{common}/packed-refs", branch)
    return head if len(head) in (40, 64) and not head.strip("0123456789abcdef") else None


def stash_commit(git: str) -> str | None:
    """By the end of its log, which Git never packs."""
    try:
        with open(f"{common_directory(git)}/logs/refs/stash", "rb") as file:
            return os.fsdecode(file.readlines()[-1].split()[1])
    except OSError, IndexError:
        return None


def _packed(path: str, ref: str) -> str:
    try:
        with open(path, "rb") as file:
            before, found, _ = file.read().partition(b" %s\n" % os.fsencode(ref))
    except OSError:
        return ""
    return os.fsdecode(before.rpartition(b"\n")[2]) if found else ""


def worktrees(git: str) -> list[tuple[str, str]]:
    """The top and the Git directory of each linked worktree that Git has not forgotten."""
    parent = f"{common_directory(git)}/worktrees"
    found = [f"{parent}/{name}" for name in os.listdir(parent)] if os.path.isdir(parent) else []
    markers = (os.path.join(each, _first_line(f"{each}/gitdir")) for each in found)
    return [
        (os.path.realpath(os.path.dirname(m)), each) for m, each in zip(markers, found, strict=True)
    ]


def is_sound(git: str) -> bool:
    common = common_directory(git)
    parts = (f"{git}/HEAD", f"{common}/objects", f"{common}/refs")
    return all(map(os.path.lexists, parts))


def is_git_data(directory: str) -> bool:
    """Whether it is a bare repository, or a Git directory under any name."""
    has_parts = all(os.path.isdir(f"{directory}/{name}") for name in ("objects", "refs"))
    return has_parts and os.path.isfile(f"{directory}/HEAD")


def is_linked_worktree(top: str) -> bool:
    """Also one that its repository has forgotten."""
    git = git_directory(top)
    if git is None or git == os.path.join(top, ".git"):
        return False
    if os.path.isdir(git):
        return os.path.exists(f"{git}/commondir")
    return os.path.basename(os.path.dirname(git)) == "worktrees"


def git_data_inside(root: str) -> tuple[str, ...]:
    """The checkout's own data, if it lies below the root under another name than `.git`."""
    git = git_directory(root)
    if git is None or git == os.path.join(root, ".git"):
        return ()
    places = {
        os.path.relpath(os.path.realpath(each), root) for each in (git, common_directory(git))
    }
    return tuple(sorted(place for place in places if place.partition("/")[0] not in (".", "..")))


def _first_line(path: str) -> str:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            return os.fsdecode(file.read(8192) or b"").partition("\n")[0].rstrip("\r")
    except OSError:
        return ""
