import os
import shutil

import pytest

from aip.shell.workspace import materialize
from projects import contents, refused


def test_the_copy_holds_the_state_and_the_source_is_untouched(project, tmp_path):
    state = project.commit({"bin/run": "#!/bin/sh\n", "private": "p"})
    project.write({"private": "unsaved"})
    os.chmod(project.root / "private", 0o600)
    before, pack = contents(project.root), (project.root / ".aip/packs/00000001.pack").read_bytes()
    done = project.json("materialize", "HEAD", "--to", "../../copy", cwd="bin", umask=0o027)
    copy = tmp_path.resolve() / "copy"
    assert (done["state"], done["destination"]) == (state, str(copy))
    assert contents(copy) == {"bin/run": ("exec", b"#!/bin/sh\n"), "private": ("file", b"p")}
    assert sorted(os.listdir(copy)) == ["bin", "private"]
    modes = [(copy / path).stat().st_mode & 0o777 for path in (".", "bin", "bin/run", "private")]
    assert modes == [0o700, 0o750, 0o755, 0o644]
    assert (copy / "private").stat().st_nlink == 1
    (copy / "private").write_text("edited")
    assert contents(project.root) == before
    assert (project.root / ".aip/packs/00000001.pack").read_bytes() == pack
    assert (project.repo.resolve(), project.repo.evidence()) == (state, [])


def test_an_empty_state_is_an_empty_directory_and_parent_links_are_resolved(project, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "alias").symlink_to("real")
    done = project.repo.materialize("HEAD", f"{tmp_path}/alias/copy/")
    assert (done.destination, os.listdir(done.destination)) == (
        f"{tmp_path.resolve()}/real/copy",
        [],
    )


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("nowhere", path)])
def test_any_existing_destination_is_refused(project, tmp_path, make):
    make(tmp_path / "there")
    with refused("destination-exists"):
        project.repo.materialize("HEAD", tmp_path / "there")
    assert os.path.lexists(tmp_path / "there") and not (tmp_path / "nowhere").exists()


@pytest.mark.parametrize(
    "place", ["missing/copy", "project/copy", "project/.aip/copy", "alias/copy", "alias/../copy"]
)
def test_a_missing_parent_or_a_place_inside_the_source_is_refused(project, tmp_path, place):
    project.commit({"sub/f": "x"})
    (tmp_path / "alias").symlink_to(project.root / "sub")
    with refused("invalid-destination"):
        project.repo.materialize("HEAD", f"{tmp_path}/{place}")


def test_verification_applies_no_rules(project, tmp_path):
    base = project.commit({"a.log": "recorded"})
    hiding = project.commit({".aipignore": "*.log"})
    mixed = project.repo.compare(["true"], states=[hiding], tests_from=base, protect=["a.log"])
    state = mixed.candidates[0].evaluated
    project.repo.materialize(state, tmp_path / "copy")
    assert sorted(contents(tmp_path / "copy")) == [".aipignore", "a.log"]
    assert project.repo.evaluate(state, ["true"]).workspace == "unchanged"


@pytest.mark.parametrize(
    "mangle",
    [
        lambda copy: os.rename(copy / "Name", copy / "name"),
        lambda copy: (copy / "Name").write_text("y"),
        lambda copy: (copy / "Name").chmod(0o755),
        lambda copy: (copy / "Name").unlink(),
        lambda copy: (copy / "Name.extra").touch(),
        lambda copy: (copy / "d" / "Name").mkdir(),
        lambda copy: ((copy / "Name").unlink(), (copy / "Name").symlink_to("x")),
        lambda copy: ((copy / "Name").unlink(), os.mkfifo(copy / "Name")),
        lambda copy: (shutil.move(copy / "d", copy.parent), (copy / "d").symlink_to("../d")),
    ],
)
def test_a_filesystem_that_changes_what_is_written_fails_and_leaves_nothing(
    project, tmp_path, monkeypatch, mangle
):
    project.commit({"Name": "x", "d/Names/f": "x"})
    unpack = materialize.unpack

    def unfaithful(*arguments, **options):
        unpack(*arguments, **options)
        mangle(tmp_path / "copy")

    monkeypatch.setattr(materialize, "unpack", unfaithful)
    with refused("materialize-failed", "Name"):
        project.repo.materialize("HEAD", tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_too_little_space_is_an_error_before_anything_is_written(project, tmp_path, monkeypatch):
    project.commit({"f": "x" * 100_000})
    monkeypatch.setattr(
        os, "statvfs", lambda _: os.statvfs_result((4096, 4096, 99, 2, 2, 99, 99, 99, 0, 255))
    )
    with refused("no-space", "MB are free"):
        project.repo.materialize("HEAD", tmp_path / "copy")
    with refused("no-space"):
        project.repo.evaluate("HEAD", ["true"])
    assert not (tmp_path / "copy").exists() and project.repo.clean().removed == []
