"""Real Git checkouts, and what Git itself shows of them."""

import os
import subprocess

from projects import contents, write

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
        if any(above.is_symlink() for above in path.parents):
            continue
        if path.is_symlink() or path.is_file():
            found.add(name)
        elif (path / ".git").exists():
            found |= {f"{name.rstrip('/')}/{inner}" for inner in shown(path)}
    return found


def branch(root, name, files, message="Fix", start="HEAD"):
    """Commits `files` on a new branch, and comes back."""
    git(root, "switch", "-c", name, start)
    write(root, files)
    git(root, "add", "-A", "-f", "--", *(f":(literal){path}" for path in files))
    git(root, "commit", "-m", message)
    git(root, "switch", "-")
    return commit_id(root, name)


def commit_id(root, revision):
    return git(root, "rev-parse", revision).strip()


def checked_out(root, revision, directory):
    """What Git itself writes for a revision: path to (kind, bytes)."""
    git(root, "worktree", "add", "--detach", directory, revision)
    found = {path: each for path, each in contents(directory).items() if path != ".git"}
    git(root, "worktree", "remove", "--force", directory)
    return found


def files_of(repo, state):
    """In the same form."""
    return {
        file.path: (
            "link" if file.symlink else "exec" if file.executable else "file",
            repo.read(file.artifact),
        )
        for file in repo.files(state).files
    }


def git_data(root):
    """The refs, the index and the files."""
    index = (root / git(root, "rev-parse", "--git-path", "index").strip()).read_bytes()
    on_disk = {path: each for path, each in contents(root).items() if not path.startswith(".git/")}
    return git(root, "for-each-ref"), commit_id(root, "HEAD"), index, on_disk
