"""Real Git checkouts, and what Git itself shows of them."""

import os
import subprocess

from projects import write

_SETTINGS = ["user.name=Test", "user.email=test@example.invalid", "protocol.file.allow=always"]
_SETTINGS += ["init.defaultBranch=main", "gc.auto=0", "maintenance.auto=false"]


def git(root, *arguments, check=True):
    options = [word for setting in _SETTINGS for word in ("-c", setting)]
    done = subprocess.run(
        ["git", *options, *arguments],
        cwd=root,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert not (check and done.returncode), done.stderr
    return os.fsdecode(done.stdout)


def commit_all(root):
    git(root, "add", "-A")
    git(root, "commit", "--allow-empty", "-m", "Change")


def new_checkout(root, files, forced=()):
    """With one commit. `forced` are made too, and tracked whatever the rules say."""
    root.mkdir(parents=True, exist_ok=True)
    write(root, {**files, **dict.fromkeys(forced, "")})
    git(root, "init", "--template=")
    if forced:
        git(root, "add", "-f", "--", *(f":(literal){path}" for path in forced))
    commit_all(root)
    return root.resolve()


def shown(root):
    """The files on disk that Git lists, with those of the checkouts that it lists."""
    found = set()
    listing = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in listing.split("\0")[:-1]:
        path = root / name
        if path.parent.resolve() != path.parent:
            continue
        if path.is_symlink() or path.is_file():
            found.add(name)
        elif (path / ".git").exists():
            found |= {f"{name.rstrip('/')}/{inner}" for inner in shown(path)}
    return found
