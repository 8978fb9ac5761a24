"""Adds trees, a commit and a branch to a Git repository. No other module changes one."""

from collections.abc import Mapping

from aip.core import paths
from aip.core.diff.representations import object_id, quoted
from aip.core.errors import AipError, printable
from aip.core.git import entries
from aip.core.git.entries import TREE, GitEntry, Listing
from aip.shell.git import program
from aip.shell.git.database import Database


def check_branch(database: Database, branch: str) -> None:
    """Refuses a name that no new branch can have."""
    is_odd = branch.startswith(("-", "refs/")) or branch in ("HEAD", "@") or "\0" in branch
    if is_odd or program.run(database.top, ["check-ref-format", f"refs/heads/{branch}"]).status:
        raise AipError("invalid-argument", f"'{printable(branch)}' cannot be a branch's name")
    taken = database.ask("for-each-ref", "--count=1", "--format=x", f"refs/heads/{branch}")
    # Creating the branch that HEAD is waiting for would change what the checkout means.
    awaited = database.ask("symbolic-ref", "--quiet", "HEAD", may_find_nothing=True).strip()
    if taken or awaited == f"refs/heads/{branch}":
        message = f"Git already has a branch {printable(branch)}"
        raise AipError("destination-exists", message, "AIP overwrites none: give another name")


def write_blob(database: Database, content: bytes) -> str:
    return database.ask("hash-object", "-w", "--no-filters", "--stdin", stdin=content).strip()


def write_tree(
    database: Database, commit: str | None, edits: Mapping[str, GitEntry | None], scratch: str
) -> str:
    """The commit's tree with some files replaced. It reads and writes only their directories.
    `git mktree` would look up every entry, which takes a quarter of a commit in a large tree."""
    directories: dict[str, Listing] = {"": {}}
    directories |= {above: {} for path in edits for above in paths.ancestors(path)}
    for path, entry in database.listing(commit, directories).items() if commit else ():
        directory, name = paths.split(path)
        if directory in directories:
            directories[directory][name] = entry
    for path, new in edits.items():
        _put(directories, path, new)
    written = []
    for path in sorted(directories, key=paths.depth, reverse=True):
        content = entries.tree_object(directories[path])
        tree = object_id("tree", content, database.hash_name)
        written.append(f"tree-{tree}")
        with open(f"{scratch}/tree-{tree}", "wb") as file:
            file.write(content)
        if path and (directories[path] or not edits.get(path)):
            _put(directories, path, GitEntry(TREE, tree) if directories[path] else None)
    # Git would refuse an odd entry that the parent has too, such as a link named `.gitignore`.
    options = ("-w", "-t", "tree", "--literally", "--no-filters", "--stdin-paths")
    asked = program.listed((quoted(f"{scratch}/{name}") for name in written), "\n")
    return database.ask("hash-object", *options, stdin=asked).split()[-1]


def _put(directories: Mapping[str, Listing], path: str, entry: GitEntry | None) -> None:
    directory, name = paths.split(path)
    if entry:
        directories[directory][name] = entry
    else:
        directories[directory].pop(name, None)


def write_commit(database: Database, tree: str, parent: str | None, message: str) -> str:
    """It is signed if the user's commits are. No hook runs."""
    options = ["-p", parent] if parent else []
    options += ["-S"] if database.is_on("commit.gpgsign") else []
    arguments = ["-c", "i18n.commitEncoding=UTF-8", "commit-tree", *options, tree]
    answer = program.run(database.top, arguments, message.encode())
    if answer.status:
        said = f"Git cannot make the commit: {program.last_word(answer.complaint)}"
        hint = "check Git's user.name and user.email, and its signing key if you have one"
        raise AipError("git-failed", said, hint)
    return answer.text.strip()


def create_branch(database: Database, branch: str, commit: str) -> None:
    """The empty old value makes Git refuse a branch that has appeared meanwhile."""
    arguments = ["update-ref", "--no-deref", "-m", "aip commit", f"refs/heads/{branch}", commit, ""]
    if (answer := program.run(database.top, arguments)).status:
        message = f"Git cannot create {printable(branch)}: {program.last_word(answer.complaint)}"
        raise AipError("destination-exists", message, "give another name")
