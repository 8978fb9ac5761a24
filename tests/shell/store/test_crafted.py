"""Objects that AIP would never write are refused quickly, in little memory, with no output."""

import json
import resource

import pytest

from aip.core import limits
from aip.core.model import effects, encoding
from aip.core.model.objects import Intent, Operation, State
from packs import first_pack, index_of, plant, record, writing, zeros
from projects import contents, refused

FILE = encoding.artifact_id(b"../outside")


def tree(txn, *entries):
    value = {"entries": entries, "type": "tree", "version": 1}
    return plant(txn, "tree", json.dumps(value, separators=(",", ":")).encode())


def file(name, kind="file", size=10):
    return [name, kind, FILE, size]


def directory(txn, name):
    return [name, "dir", tree(txn, file("child")), 1]


def doubling(txn, levels, *, honest):
    identity, size = tree(txn, file("f")), 1
    for _ in range(levels):
        claimed = size if honest else 1
        identity = tree(txn, ["a", "dir", identity, claimed], ["b", "dir", identity, claimed])
        size = 2 * size + 2
    return identity


def chain(txn, levels):
    identity = tree(txn, file("f"))
    for size in range(1, levels):
        identity = tree(txn, ["d", "dir", identity, size])
    return identity


TREES = {
    "dot-dot": (lambda txn: tree(txn, directory(txn, "..")), r"\.\., or holds /"),
    "absolute": (lambda txn: tree(txn, file("/outside")), "holds /"),
    "slash": (lambda txn: tree(txn, file("../outside")), "holds /"),
    "empty name": (lambda txn: tree(txn, file("")), "a name is empty"),
    "nul": (lambda txn: tree(txn, file("a\0b")), "NUL"),
    "duplicate": (lambda txn: tree(txn, file("a"), file("a")), "repeated"),
    "store": (lambda txn: tree(txn, directory(txn, ".aip")), r"top-level \.aip"),
    "link with a child": (
        lambda txn: tree(txn, file("a", "link"), directory(txn, "a")),
        "repeated",
    ),
    "billions": (lambda txn: doubling(txn, 40, honest=True), "claims more than the limit"),
    "hidden billions": (lambda txn: doubling(txn, 40, honest=False), "size its parent states"),
    "too deep": (lambda txn: chain(txn, limits.PATH_DEPTH + 1), "1,024 levels"),
    "file as directory": (lambda txn: tree(txn, ["a", "dir", FILE, 1]), "artifact|not of type"),
    "directory as file": (
        lambda txn: tree(txn, ["a", "file", tree(txn, file("x")), 10]),
        "not of type|stands in",
    ),
    "wrong size": (lambda txn: tree(txn, file("a", size=1)), "misstates the size"),
}


def state_of(txn, root):
    txn.put_artifact(b"../outside")
    base, intent = encoding.identify(effects.ROOT), txn.put(Intent("Crafted"))
    return txn.put(State(root, (base,), (txn.put(Operation(base, intent)),), (intent,)))


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))


def refusal(project, *arguments):
    return project.json(*arguments, status=1, preexec_fn=capped)


@pytest.mark.parametrize("name", TREES)
def test_a_crafted_tree_is_refused(project, tmp_path, name):
    build, cause = TREES[name]
    project.commit({"mine": "mine"})
    with writing(project) as txn:
        state = state_of(txn, build(txn))
    error = refusal(project, "materialize", state, "--to", tmp_path / "copy")
    with refused(error["code"], cause):
        project.repo.materialize(state, tmp_path / "copy")
    for write in (project.repo.restore, project.repo.apply):
        with pytest.raises(Exception, match=cause) as caught:
            write(state)
        assert caught.value.code in ("damaged", "invalid-object", "limit-exceeded")
    with refused("damaged"):
        project.repo.verify_objects()
    assert [path.name for path in tmp_path.iterdir()] == ["project"]
    assert contents(project.root) == {"mine": ("file", b"mine")}
    assert project.repo.repair().head == project.repo.resolve()


@pytest.mark.parametrize(
    ("code", "size"), [(0, 10), (1, 10), (1, 1 << 35)], ids=["artifact", "tree", "huge tree"]
)
def test_a_record_cannot_unpack_to_more_than_it_may(project, tmp_path, code, size):
    identity, frames = b"\xaa" * 32, zeros(1 << 18)
    with writing(project) as txn:
        root = identity.hex() if code else tree(txn, ["a", "file", identity.hex(), size])
        state = state_of(txn, root)
    with index_of(project) as index, index.writing(), first_pack(project).open("ab") as pack:
        index.add_places([(identity, code, 1, pack.tell(), len(frames), size)])
        pack.write(record(identity, code, size, frames))
        index.set_pack(1, pack.tell())
    for arguments in (
        ["materialize", state, "--to", tmp_path / "copy"],
        ["object", "cat", identity.hex()],
        ["object", "verify", "--all"],
        ["restore", state],
    ):
        error = refusal(project, *arguments)
        assert error["code"] in ("damaged", "invalid-object")
        assert "aaaaaaaaaa" in error["message"]
    assert not (tmp_path / "copy").exists()
    assert identity.hex() in project.repo.repair().lost_objects


def test_the_test_records_are_sound_when_honest(project):
    identity = encoding.artifact_id(bytes(256 << 10))
    with first_pack(project).open("ab") as pack:
        pack.write(record(bytes.fromhex(identity), 0, 256 << 10, zeros(2)))
    project.repo.repair()
    assert project.repo.read(identity) == bytes(256 << 10)


def test_bytes_under_a_false_id_are_never_served(project, tmp_path):
    identity = encoding.artifact_id(b"true")
    with writing(project) as txn:
        plant(txn, "artifact", b"fake", identity)
        state = state_of(txn, tree(txn, ["a", "file", identity, 4]))
    for use in (lambda: project.repo.read(identity), lambda: project.repo.restore(state)):
        with refused("damaged", identity[:10]):
            use()
    with refused("materialize-failed", "does not read back"):
        project.repo.materialize(state, tmp_path / "copy")
    assert contents(project.root) == {}
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize("name", ["wrong size", "missing", "wrong type"])
def test_one_false_entry_among_thousands_is_found(project, tmp_path, name):
    """At this size the index is scanned instead of searched."""
    sound = project.commit({f"{number % 9}/{number}": str(number) for number in range(1500)})
    root = project.repo.state(sound).tree
    identity, size, cause = {
        "wrong size": (encoding.artifact_id(b"7"), 2, "misstates the size"),
        "missing": (encoding.artifact_id(b"absent"), 6, "missing"),
        "wrong type": (sound, 1, "not of type artifact"),
    }[name]
    with writing(project) as txn:
        state = state_of(txn, tree(txn, ["d", "dir", root, 1509], ["f", "file", identity, size]))
    with refused("damaged", cause):
        project.repo.materialize(state, tmp_path / "copy")
    with refused("damaged", cause):
        project.repo.verify_objects()
