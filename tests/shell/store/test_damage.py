"""Whatever happens to a file under `.aip/`, a command gives the right answer or names the cause."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

import aip
from aip.core.model.encoding import artifact_id
from packs import first_pack, flip, place_of, spoil
from projects import Project, contents, refused

FILES = {"a": "first\n", "dir/b": "second\n" * 50, "dir/run": "#!/bin/sh\n"}
STORE_FILES = ["format", "index.sqlite", "packs/00000001.pack", "stamps", "stamps.clock", "lock"]
STORE_FILES += [".gitignore"]


class Victim:
    """A store with a little of everything, the answers it gives when sound, and a spare copy."""

    def __init__(self, directory):
        self.project = Project(directory / "project", FILES)
        self.repo, self.store, self.spare = self.project.repo, directory / "project/.aip", directory
        first = self.project.commit(label="first")
        self.state = self.project.commit({"a": "changed\n"})
        self.repo.add_evidence("make", "pass")
        self.repo.choose(self.state, "It works", rivals=[first])
        self.questions = {
            "files": lambda repo: repo.files(self.state),
            "diff": lambda repo: repo.diff(self.state),
            "read": lambda repo: repo.read(artifact_id(b"first\n")),
            "status": lambda repo: repo.status().changes,
            "copy": self.copy,
        }
        self.answers = {name: ask(self.repo) for name, ask in self.questions.items()}
        self.history = self.repo.history()
        shutil.copytree(self.store, directory / "spare")

    def copy(self, repo):
        destination = self.spare / "copy"
        shutil.rmtree(destination, ignore_errors=True)
        try:
            repo.materialize(self.state, destination)
        except aip.AipError:
            assert not destination.exists()
            raise
        return contents(destination)

    def reset(self):
        shutil.rmtree(self.store)
        shutil.copytree(self.spare / "spare", self.store)
        self.repo = aip.Repository.open(self.project.root)

    def refusals(self):
        """Asks everything. An answer must be right; returns the codes of the errors."""
        codes = set()
        others = {"history": aip.Repository.history, "verify": aip.Repository.verify_objects}
        for name, ask in (self.questions | others).items():
            try:
                answer = ask(self.repo)
            except aip.AipError as error:
                codes.add(error.code)
            else:
                assert answer == self.answers.get(name, answer), name
        return codes


@pytest.fixture
def victim(tmp_path):
    return Victim(tmp_path)


def strides(short, long):
    return pytest.mark.parametrize("stride", [short, pytest.param(long, marks=pytest.mark.slow)])


@strides(61, 3)
def test_a_flipped_byte_of_a_pack_is_never_served(victim, stride, record_property):
    pack = first_pack(victim.project)
    offsets = range(0, pack.stat().st_size, stride)
    for offset in offsets:
        victim.reset()
        flip(pack, offset)
        assert victim.refusals() <= {"damaged"}, offset
        report = victim.repo.repair()
        assert report.unreadable_bytes, offset
        if "HEAD" in report.lost_names:
            assert victim.state in report.lost_objects
        else:
            assert report.head == victim.state
            assert bool(victim.refusals()) <= bool(report.lost_objects), offset
    record_property("faults", len(offsets))


@strides(59, 3)
def test_a_flipped_byte_of_the_index_is_repaired(victim, stride, record_property):
    index = victim.store / "index.sqlite"
    used = [at for at, byte in enumerate(index.read_bytes()) if byte or at < 100]
    offsets = sorted({*used[::stride], 16, 18, 19, 20, 47, 59})
    for offset in offsets:
        victim.reset()
        flip(index, offset, 1 << offset % 8)
        print(offset)
        allowed = {"damaged", "not-found", "invalid-object", "wrong-type", "storage"}
        assert victim.refusals() <= allowed
        report = victim.repo.repair()
        assert (report.lost_objects, report.lost_names) == ([], [])
        assert not victim.refusals()
        assert victim.repo.history() == victim.history
        assert victim.repo.snapshot("Next").base == victim.state
    record_property("faults", len(offsets))


@pytest.mark.parametrize("name", STORE_FILES)
@pytest.mark.parametrize("harm", ["delete", "empty", "halve", "garbage"])
def test_each_file_can_be_lost_or_cut(victim, name, harm):
    path = victim.store / name
    data = path.read_bytes() if path.exists() else b""
    left = {"empty": b"", "halve": data[: len(data) // 2], "garbage": b"\xfe" * (len(data) + 9)}
    path.unlink(missing_ok=True)
    if harm != "delete":
        path.write_bytes(left[harm])
    victim.repo = aip.Repository.open(victim.project.root)
    essential = name.endswith(("sqlite", "pack")) or (name == "format" and harm != "halve")
    assert victim.refusals() == ({"damaged"} if essential else set())
    report = victim.repo.repair()
    if name.endswith("pack"):
        assert victim.state in report.lost_objects
        assert "HEAD" in report.lost_names
    else:
        assert victim.repo.history() == victim.history
    state = victim.repo.snapshot("Next", rehash=True).state
    assert victim.repo.verify_objects(state).objects


def test_a_state_that_the_index_fails_to_list_is_named_as_damage(victim):
    first = bytes.fromhex(victim.repo.resolve("first"))
    with closing(sqlite3.connect(victim.store / "index.sqlite")) as index, index:
        index.execute("UPDATE links SET type = 'stbte' WHERE source = ?", (first,))
    for ask in (victim.repo.history, victim.repo.verify_objects):
        with refused("damaged", "index"):
            ask()
    victim.repo.repair()
    assert victim.repo.history() == victim.history


def test_a_lost_index_names_the_way_out(victim):
    (victim.store / "index.sqlite").unlink()
    assert "run `aip repair`" in victim.project.cli("status", status=1).stderr
    assert "Nothing that the packs refer to is missing" in victim.project.cli("repair").stdout
    assert victim.repo.history() == victim.history


def test_verify_names_the_states_and_paths(project, tmp_path):
    first = project.commit({"dir/a": "precious", "twin": "precious", "b": "fine"})
    second = project.commit({"twin": None})
    spoil(project, artifact_id(b"precious"))
    error = project.json("object", "verify", "--all", status=1)
    assert error["details"]["objects"] == [artifact_id(b"precious")]
    assert error["details"]["states"] == [
        {"id": first, "paths": ["dir/a", "twin"]},
        {"id": second, "paths": ["dir/a"]},
    ]
    assert f"{second[:10]} dir/a" in error["message"]
    with refused("damaged", "dir/a"):
        project.repo.materialize(second, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize("size", [10, 20 << 20], ids=["small", "streamed"])
@pytest.mark.parametrize("what", ["artifact", "tree"])
def test_rehash_heals_what_the_workspace_has(project, what, size):
    content = random.Random(0).randbytes(size)
    state = project.commit({"dir/a": content})
    identity = artifact_id(content) if what == "artifact" else project.repo.state().tree
    spoil(project, identity)
    written = []
    with refused("damaged"):
        project.repo.stream(identity, written.append)
    assert written == []
    assert project.repo.snapshot("Heal", rehash=True).healed == 1
    assert project.repo.verify_objects().objects
    assert project.repo.repair().lost_objects == []
    assert project.repo.verify_objects(state).objects


def test_repair_says_what_is_lost_and_rehash_brings_it_back(project):
    state = project.commit({"a": "precious"})
    spoil(project, artifact_id(b"precious"))
    (project.root / ".aip/index.sqlite").unlink()
    report = project.repo.repair()
    assert (report.head, report.lost_objects) == (state, [artifact_id(b"precious")])
    assert report.damaged_states == {state: ["a"]}
    project.repo.snapshot("Heal", rehash=True)
    assert project.repo.verify_objects().objects


def test_repair_does_not_adopt_the_names_of_a_stored_pack(project, tmp_path):
    noise = random.Random(0).randbytes(400_000)
    other = Project(tmp_path / "other")
    other.commit(label="foreign")
    # Amid bytes that do not compress, a record is stored as it is.
    note = b"AIPR\xff" + first_pack(other).read_bytes().rpartition(b"AIPR\xff")[2]
    inner = noise + note + noise[::-1]
    project.commit({"stored.pack": inner})
    assert note in first_pack(project).read_bytes()
    head = project.repo.resolve()
    spoil(project, artifact_id(inner), at=0)
    report = project.repo.repair()
    assert (report.head, report.lost_names, project.repo.labels()) == (head, [], {})


def test_an_old_copy_of_the_index_costs_no_commit(project):
    index = project.root / ".aip/index.sqlite"
    old = index.read_bytes()
    states = [project.commit({"a": text}) for text in "12"]
    index.write_bytes(old)
    with refused("damaged", "older than its packs"):
        project.commit()
    assert project.repo.repair().head == states[1]
    assert project.repo.verify_objects(states[0]).objects


def test_an_unfinished_transaction_is_no_loss(project):
    head, index = project.commit({"a": "1"}), project.root / ".aip/index.sqlite"
    old = index.read_bytes()
    project.commit({"a": "2"})
    offset = place_of(project, artifact_id(b"2")).offset
    pack = first_pack(project)
    # As after a power cut, which lost the note and one record but kept others.
    flip(pack, offset)
    pack.write_bytes(pack.read_bytes()[:-1])
    index.write_bytes(old)
    for _ in range(2):
        report = project.repo.repair()
        assert (report.head, report.lost_objects) == (head, [])
        head = project.commit({"a": "3"})
    assert project.repo.verify_objects().objects


def test_a_newer_format_is_refused_untouched(victim):
    (victim.store / "format").write_text("3\n")
    before = contents(victim.store)
    for arguments in (["status"], ["snapshot", "-m", "New"], ["repair"], ["restore", "first"]):
        error = victim.project.json(*arguments, status=1)
        assert (error["code"], error["hint"]) == ("unsupported-format", "upgrade AIP")
    assert contents(victim.store) == before


def test_a_stamp_cache_from_another_checkout_changes_no_answer(project, tmp_path):
    other = Project(tmp_path / "other", {"a": "same", "b": "ours"})
    project.write({"a": "same", "b": "ours"})
    assert other.commit() == project.commit()
    project.write({"b": "mine"})
    shutil.copy(other.root / ".aip/stamps", project.root / ".aip/stamps")
    changes = project.json("status")["changes"]
    assert [(c["path"], c["after"]["artifact"]) for c in changes] == [("b", artifact_id(b"mine"))]
