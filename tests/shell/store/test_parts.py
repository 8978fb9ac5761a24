"""Versions of a large file share their bytes."""

import random
from compression import zstd

import pytest
from blake3 import blake3

from packs import layout_of, opened, place_of, record, spoil, writing
from projects import Project, contents, refused

BIG = random.Random(0).randbytes(5_000_000)
EDITS = {
    "append": lambda old: old + b"one more line\n",
    "overwrite": lambda old: b"head" + old[4:2_000_000] + b"row" + old[2_000_003:],
    "insert": lambda old: old[:1_000_000] + b"inserted" + old[1_000_000:],
    "cut": lambda old: old[5000:],
}


def stored(project):
    return layout_of(project).packed_bytes()


def chunks_of(project, content):
    with opened(project) as store:
        place = place_of(project, blake3(content).hexdigest())
        return [chunk.id for some in store._packs.parts.chunks(place) for chunk in some]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("size", [600_000, len(BIG)])
def test_an_edit_adds_little_and_every_version_reads_back(project, tmp_path, edit, size):
    old = BIG[:size]
    first, before, new = project.commit({"f": old}), stored(project), EDITS[edit](old)
    project.commit({"f": None, "renamed": new})
    assert stored(project) - before < (20_000 if edit == "append" else 128_000)
    [file] = project.repo.files().files
    assert (file.artifact, project.repo.read(file.artifact)) == (blake3(new).hexdigest(), new)
    assert project.repo.show_object(file.artifact[:8]).object == {"size": len(new)}
    parts = []
    project.repo.stream(file.artifact, parts.append)
    assert b"".join(parts) == new and max(map(len, parts)) < 2 << 20
    project.repo.materialize("HEAD", tmp_path / "out")
    assert contents(tmp_path / "out") == {"renamed": ("file", new)}
    project.repo.restore(first)
    assert contents(project.root) == {"f": ("file", old)}
    assert project.repo.verify_objects().objects == project.repo.repair().objects


def test_only_what_is_new_is_pushed_and_pulled(project, tmp_path):
    other, remote = Project(tmp_path / "other"), tmp_path / "remote"
    for content in (BIG, EDITS["insert"](BIG)):
        state = project.commit({"f": content})
        moved = project.repo.push(remote).bytes, other.repo.pull(remote).bytes
    assert max(moved) < 128_000
    other.repo.restore(state)
    assert (other.root / "f").read_bytes() == content


@pytest.mark.parametrize("repairs", [False, True])
def test_a_damaged_chunk_is_named_by_its_file_and_healed(project, tmp_path, repairs):
    state = project.commit({"f": BIG, "other": "sound"})
    spoil(project, chunks_of(project, BIG)[7])
    if repairs:
        assert project.repo.repair().damaged_states == {state: ["f"]}
    for attempt in (
        project.repo.verify_objects,
        lambda: project.repo.materialize(state, tmp_path / "o"),
    ):
        with refused("damaged") as caught:
            attempt()
        assert caught.value.details["states"] == [{"id": state, "paths": ["f"]}]
    written = []
    with refused("damaged"):
        project.repo.stream(blake3(BIG).hexdigest(), written.append)
    assert (written, project.repo.snapshot("Heal", rehash=True).healed) == ([], 1)
    assert project.repo.verify_objects().objects


@pytest.mark.parametrize("lie", ["order", "size", "endless", "nested"])
def test_parts_that_do_not_make_up_their_artifact_are_refused(project, tmp_path, lie):
    state = project.commit({"f": BIG})
    chunks, key = list(map(bytes.fromhex, chunks_of(project, BIG))), blake3(BIG).digest()
    lists = {"order": chunks[::-1], "size": chunks[1:], "endless": chunks * 50, "nested": [key]}[
        lie
    ]
    with writing(project) as txn:
        pages = [
            txn.put_artifact(b"".join(lists[at : at + 200])) for at in range(0, len(lists), 200)
        ]
    frames = zstd.compress(bytes.fromhex("".join(pages)))
    layout = layout_of(project)
    with open(layout.pack(9), "wb") as file:
        file.write(record(key, 10, len(BIG), frames))
    with opened(project) as store, store._index.writing():
        store._index.add_places([(key, 10, 9, 0, len(frames), len(BIG))])
    (project.root / "f").unlink()
    for attempt in (
        lambda: project.repo.read(key.hex()),
        lambda: project.repo.restore(state),
        project.repo.verify_objects,
    ):
        with refused("damaged"):
            attempt()
    assert not (project.root / "f").exists()
