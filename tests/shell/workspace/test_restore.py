"""`restore`, `apply` and `undo` lose no byte, touch nothing ignored, and follow no link."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aip
from aip.core.model.encoding import artifact_id
from aip.core.workspace.observation import Settings
from aip.shell.workspace import file_writer
from checkouts import files_of
from packs import spoil
from projects import LINKS, Project, contents, refused

NAMES = st.sampled_from(["a", "b", "c"])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map("/".join)
ENTRIES = st.tuples(st.sampled_from(["file", "file", "exec", "link"]), st.sampled_from("123"))
RULES = st.lists(st.sampled_from(["a", "b/", "/c", "a/b", "*/c"]), max_size=1).map("\n".join)
LAYOUTS = st.tuples(st.dictionaries(PATHS, ENTRIES, max_size=5), RULES)


def lay_out(project, layout, *, clear=True):
    """Later paths replace earlier ones in their way. Links lead to a directory outside."""
    files, rules = layout
    for path in project.root.iterdir() if clear else ():
        if path.name != ".aip":
            remove(path)
    project.write({"aip.toml": LINKS} | ({".aipignore": rules} if rules else {}))
    for name, (kind, text) in files.items():
        path = project.root / name
        for above in reversed(Path(name).parents[:-1]):
            if (project.root / above).is_symlink() or (project.root / above).is_file():
                remove(project.root / above)
        remove(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to(project.root.parent / "outside")
        else:
            project.write({name: ("#!" if kind == "exec" else "") + text})


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def ignored_by(files):
    return Settings(files.get(".aipignore", ("", b""))[1], LINKS.encode()).ignores


def interrupt(steps, write, target):
    """Ctrl-C arrives once that many paths have been changed. Says whether it came in time."""
    done = []

    def counted(method):
        def step(*arguments):
            if steps:
                done.append(method(*arguments))
            if len(done) == steps:
                raise KeyboardInterrupt

        return step

    methods = {name: counted(getattr(file_writer._Placer, name)) for name in ("place", "delete")}
    with mock.patch.multiple(file_writer._Placer, **methods), suppress(KeyboardInterrupt):
        write(target)
        return False
    return True


@settings(max_examples=max(120, settings().max_examples))
@given(
    layouts=st.tuples(LAYOUTS, LAYOUTS, LAYOUTS),
    action=st.sampled_from(["restore", "apply"]),
    from_base=st.booleans(),
    stop=st.sampled_from([99, 1, 2, 3, 4, 0]),
    finish=st.booleans(),
)
def test_nothing_is_lost_or_touched_that_should_not_be(layouts, action, from_base, stop, finish):
    with tempfile.TemporaryDirectory() as directory:
        project, outside = Project(Path(directory, "project")), Path(directory, "outside")
        outside.mkdir()
        (outside / "a").write_text("outside")
        repo = project.repo
        lay_out(project, layouts[0])
        base = project.commit()
        lay_out(project, layouts[1], clear=action == "restore")
        target = project.commit(title="Target")
        lay_out(project, layouts[0])
        head = project.commit(base=base)
        lay_out(project, layouts[2], clear=not from_base)
        before, write = contents(project.root), getattr(repo, action)
        try:
            planned = write(target, dry_run=True)
        except aip.AipError as error:
            assert error.code == "conflict"
            with refused("conflict"):
                write(target)
            assert (contents(project.root), repo.resolve()) == (before, head)
            return
        assert contents(project.root) == before
        expected = dict(before)
        for change in planned.changes:
            expected.pop(change.path, None)
            if change.after:
                expected[change.path] = files_of(repo, target)[change.path]
        interrupted = interrupt(stop, write, target)
        if interrupted and finish:
            write(target)
        if finish or not interrupted:
            assert contents(project.root) == expected
            assert repo.resolve() == (target if action == "restore" else head)
            assert action == "apply" or files_of(repo, target).items() <= expected.items()
        after, rules = contents(project.root), [ignored_by(before), ignored_by(expected)]
        kept = {item for entry in repo.history() for item in files_of(repo, entry.id).items()}
        for path, entry in before.items():
            if after.get(path) != entry:
                assert not any(ignores(path) for ignores in rules)
                assert (path, entry) in kept
        if after != before or repo.resolve() != head:
            repo.undo()
            assert (contents(project.root), repo.resolve()) == (before, head)
        assert os.listdir(outside) == ["a"]
        assert (outside / "a").read_text() == "outside"
        assert repo.verify_objects().objects


def test_a_file_whose_stored_copy_is_damaged_is_stored_again_before_it_goes(project):
    first = project.commit({"a": "old"})
    project.commit({"a": "precious"})
    spoil(project, artifact_id(b"precious"))
    project.repo.restore(first)
    project.repo.undo()
    assert (project.root / "a").read_text() == "precious"


@pytest.mark.parametrize("dry_run", [True, False])
def test_apply_under_rules_that_were_never_recorded(project, dry_run):
    fix = project.sibling(project.commit({"a": "old"}), {"a": "new"})
    project.write({".aipignore": "*.log\n", "aip.toml": LINKS})
    assert [change.path for change in project.repo.apply(fix, dry_run=dry_run).changes] == ["a"]


def test_a_damaged_target_writes_nothing(project):
    first = project.commit({"a": "old", "b": "old too"})
    project.commit({"a": "new", "b": None, "c": "new too"})
    spoil(project, artifact_id(b"old too"))
    before = contents(project.root)
    with refused("damaged"):
        project.repo.restore(first)
    assert contents(project.root) == before


@pytest.mark.parametrize("path", ["changed", "added"])
def test_a_file_saved_while_the_new_ones_are_staged_survives(project, monkeypatch, path):
    base = project.commit({"changed": "old"})
    fix, unpack = project.sibling(base, {"changed": "new", "added": "new"}), file_writer.unpack

    def save_first(*arguments, **options):
        project.write({path: "typed just now"})
        unpack(*arguments, **options)

    monkeypatch.setattr(file_writer, "unpack", save_first)
    with refused("workspace-changed", path):
        project.repo.restore(fix)
    assert (project.root / path).read_text() == "typed just now"


def test_work_done_after_an_interruption_is_saved_and_named(project):
    base = project.commit({"a": "old", "b": "old"})
    fix = project.sibling(base, {"a": "new", "b": "new"})
    assert interrupt(1, project.repo.restore, fix)
    project.write({"b": "typed since"})
    assert files_of(project.repo, project.repo.restore(fix).saved)["b"] == ("file", b"typed since")
    assert project.repo.undo().head == base


def test_a_snapshot_ends_an_interrupted_run(project):
    base = project.commit({"a": "old", "b": "old"})
    fix = project.sibling(base, {"a": "new", "b": "new"})
    assert interrupt(1, project.repo.restore, fix)
    later = project.commit({"b": "days of work"})
    project.repo.restore(fix)
    assert project.repo.undo().head == later
    assert (project.root / "b").read_text() == "days of work"


def test_a_directory_whose_only_file_is_renamed_stays(project):
    first = project.commit({"private/old": "text"})
    project.commit({"private/old": None, "private/new": "text"})
    (project.root / "private").chmod(0o700)
    project.repo.restore(first)
    assert (project.root / "private").stat().st_mode & 0o777 == 0o700


def test_an_ignored_empty_directory_is_not_removed(project):
    first = project.commit({".aipignore": "cache/\n", "a": "file"})
    project.commit({"a": None})
    (project.root / "a/cache").mkdir(parents=True)
    with refused("conflict", "a/cache: it is ignored"):
        project.repo.restore(first)
    (project.root / "a/cache").rename(project.root / "a/plain")
    assert [change.path for change in project.repo.restore(first).changes] == ["a"]


def test_a_name_like_the_stores_is_restored_where_case_counts(project):
    if (project.root / ".AIP").exists():
        pytest.skip("this filesystem folds case")
    first = project.commit({".AIP/notes": "mine"})
    project.commit({".AIP/notes": None})
    project.repo.restore(first)
    assert (project.root / ".AIP/notes").read_text() == "mine"


def test_names_are_written_as_utf_8_in_any_locale(project):
    first = project.commit({"café/é": "old", "ñ": "file"})
    project.commit({"café/é": None, "ñ": None, "ñ/ü": "directory"})
    script = "import aip, sys; aip.Repository.open().restore(sys.argv[1])"
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", script, first]
    subprocess.run(command, cwd=project.root, env=environment, check=True)
    assert contents(project.root) == {"café/é": ("file", b"old"), "ñ": ("file", b"file")}


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_directory_is_named_and_the_run_can_be_finished(project):
    base = project.commit({"a": "old", "locked/b": "old"})
    fix = project.sibling(base, {"a": "new", "locked/b": "new"})
    (project.root / "locked").chmod(0o555)
    with refused("io", "locked/b: Permission denied\nthe workspace may be partly changed"):
        project.repo.restore(fix)
    (project.root / "locked").chmod(0o755)
    assert [change.path for change in project.repo.restore(fix).changes] == ["locked/b"]
    assert project.repo.undo().head == base
    assert project.changes() == {}


def test_a_file_cannot_be_applied_over_a_directory_that_keeps_other_files(project):
    base = project.commit({"a/old": "1"})
    shutil.rmtree(project.root / "a")
    fix = project.commit({"a": "file"})
    project.repo.restore(base)
    project.write({"a/mine": "unsaved"})
    with refused("conflict", "a/mine: a file and a directory would need the same name"):
        project.repo.apply(fix)
