"""A kill leaves the page cache intact, so only the order of calls can show a missing sync."""

import os
import re

import pytest

from tracing import needs_strace, trace

pytestmark = needs_strace

SYNCS = ("fsync", "fdatasync")
CALLS = ["write", "pwrite64", "rename", "renameat", "renameat2", "unlink", "unlinkat", *SYNCS]


def violations(calls, root):
    """Each moment at which something relies on a write that a power cut could still undo."""
    log, packs = f"{root}/.aip/index.sqlite-wal", f"{root}/.aip/packs"
    unsynced, found, commits = set(), [], 0
    for call in calls:
        quoted = re.findall(r'"([^"]+)"', call.line)
        descriptors = re.findall(r"\d+<([^>]*)>", call.line)
        if call.name in SYNCS:
            commits += call.path == log and log in unsynced
            unsynced.discard(call.path)
        elif call.name == "rename" and quoted[0].endswith(".spool"):
            unsynced |= {quoted[1], packs}
        elif call.name == "unlink" and quoted[0].endswith(".pack"):
            found += [f"pack deleted before {path}" for path in unsynced]
            unsynced.add(packs)
        elif _writes_pack(call):
            unsynced.add(call.path)
            is_new = re.search(r", 0(\)| <unfinished)", call.line)
            if is_new and not _synced_before(calls, call, packs):
                unsynced.add(packs)
        elif call.name == "pwrite64" and call.path == log:
            found += [f"commit before {path}" for path in unsynced if path.startswith(packs)]
            unsynced.add(log)
        elif call.name == "write" and call.path.endswith(".tmp"):
            unsynced.add(call.path)
        elif call.name.startswith("rename") and quoted[0].endswith(".tmp"):
            found += [f"rename before {quoted[0]}"] if quoted[0] in unsynced else []
            unsynced.add(os.path.dirname(quoted[1]))
        elif _changes_workspace(call, descriptors, root):
            found += ["workspace changed before a commit"] if not commits else []
            found += [f"workspace changed before {path}" for path in unsynced]
        elif call.name == "write" and "(1<" in call.line:
            found += [f"reported before {path}" for path in unsynced]
    return found


def _writes_pack(call):
    return call.name in ("write", "pwrite64") and call.path.endswith(".pack")


def _synced_before(calls, call, path):
    return any(each.name in SYNCS and each.path == path for each in calls[: calls.index(call)])


def _changes_workspace(call, descriptors, root):
    if not call.name.startswith(("renameat", "unlinkat")) or not descriptors:
        return False
    return descriptors[-1].startswith(str(root)) and "/.aip" not in descriptors[-1]


def traced(root, *arguments):
    done, calls = trace(root, arguments, CALLS)
    assert done.returncode == 0, done.stdout
    assert any(map(_writes_pack, calls))
    return calls


def without_syncs(calls, path):
    return [call for call in calls if not (call.name in SYNCS and call.path.endswith(path))]


@pytest.mark.parametrize(
    "arguments",
    [
        ["snapshot", "-m", "New"],
        ["evaluate", "HEAD", "--", "true"],
        ["try", "--base", "HEAD", "-m", "New", "--", "touch", "made"],
        ["restore", "HEAD~1"],
        ["apply", "fix"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_nothing_relies_on_an_unsynced_write(project, arguments):
    project.sibling(project.commit({"a": "a", "b": "b"}), {"a": None, "c": "c"}, label="fix")
    project.write({"b": "unsaved"})
    calls = traced(project.root, *arguments)
    assert violations(calls, project.root) == []
    syncs = [call for call in calls if call.name in SYNCS and call.path.endswith(".pack")]
    for removed in syncs:
        assert violations([call for call in calls if call is not removed], project.root)
    assert violations(without_syncs(calls, "-wal"), project.root)


@pytest.mark.parametrize("arguments", [["gc"], ["purge", "c", "--yes"]], ids=lambda words: words[0])
def test_no_pack_is_deleted_before_what_replaces_it_is_synced(project, arguments):
    base = project.commit({"a": "a"})
    for content in ("one", "two"):
        project.repo.gc()
        project.repo.drop([project.sibling(base, {"b": content})])
    project.commit({"c": "c"})
    calls = traced(project.root, *arguments)
    assert violations(calls, project.root) == []
    for path in (".pack", "/packs", "-wal"):
        found = violations(without_syncs(calls, path), project.root)
        assert any("pack deleted" in each for each in found), path


def test_a_spool_that_becomes_a_pack_is_synced_with_its_name(project):
    project.write({"large": os.urandom(9 << 20)})
    calls = traced(project.root, "snapshot", "-m", "New")
    assert violations(calls, project.root) == []
    for path in (".pack", "/packs"):
        assert violations(without_syncs(calls, path), project.root), path


def test_init_syncs_its_files_and_their_names(tmp_path):
    root = tmp_path.resolve() / "new"
    root.mkdir()
    calls = traced(root, "init")
    assert violations(calls, root) == []
    assert any(call.name in SYNCS and call.path == str(root) for call in calls)
    for path in (".pack", "/packs", "/.aip", ".tmp", "-wal"):
        assert violations(without_syncs(calls, path), root), path
