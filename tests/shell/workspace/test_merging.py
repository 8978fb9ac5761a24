"""`apply` merges three ways, by line."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aip
from projects import Project, contents, refused, write

LINES = [f"line {n}\n" for n in range(1, 31)]


def text(**replaced):
    return "".join(replaced.get(f"at{n}", line) for n, line in enumerate(LINES, 1))


@pytest.fixture
def fix(project):
    base = project.commit({"code": text(), "other": ""})
    return project.sibling(base, {"code": text(at2="a\nb\nc\n", at20="theirs\n"), "new": ""})


def test_an_edit_elsewhere_is_kept_and_undo_is_exact(project, fix):
    project.write({"code": text(at10="mine\n")})
    (project.root / "code").chmod(0o755)
    before = contents(project.root)
    assert project.repo.apply(fix, dry_run=True).merged == ["code"]
    assert contents(project.root) == before
    project.repo.apply(fix)
    merged = text(at2="a\nb\nc\n", at10="mine\n", at20="theirs\n").encode()
    assert contents(project.root)["code"] == ("exec", merged)
    assert project.repo.apply(fix).changes == []
    project.repo.undo()
    assert contents(project.root) == before


def test_a_conflict_names_the_workspaces_lines_and_writes_nothing(project, fix):
    project.write({"code": text(at10="one\ntwo\nthree\n", at20="mine\nmore\n")})
    before = contents(project.root)
    error = project.json("apply", fix, status=1)
    assert (error["code"], error["details"]["lines"]) == ("conflict", {"code": [[22, 23]]})
    assert "code: lines 22-23" in error["message"] and "--markers" in error["hint"]
    assert contents(project.root) == before


def test_markers_are_written_on_request(project, fix):
    project.write({"code": text(at20="mine\n")})
    before = contents(project.root)
    data = project.json("apply", fix, "--markers", status=2)
    assert [(each["path"], each["lines"]) for each in data["conflicts"]] == [("code", [[20, 20]])]
    marked = f"<<<<<<< workspace\nmine\n=======\ntheirs\n>>>>>>> {fix}\n"
    assert (project.root / "code").read_text() == text(at2="a\nb\nc\n", at20=marked)
    project.repo.undo()
    assert contents(project.root) == before


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "cause"),
    [
        (b"\0\n\n\n1", b"\0ours\n\n\n1", b"\0\n\n\n2", "binary"),
        ("old", "ours", None, "deletes it"),
        ("old", None, "theirs", "missing"),
    ],
)
def test_what_has_no_lines_is_refused_even_with_markers(project, base, ours, theirs, cause):
    state = project.sibling(project.commit({"f": base}), {"f": theirs, "new": ""})
    project.write({"f": ours})
    with refused("conflict", cause):
        project.repo.apply(state, markers=True)
    assert not (project.root / "new").exists()


def test_rules_are_merged_like_any_file(checkout):
    rules = {".aipignore": text(), ".gitignore": ".env\n" + text(), "d/gone": ""}
    theirs = {name: content + "theirs\n" for name, content in rules.items()} | {"d/gone": None}
    state = checkout.sibling(checkout.commit(rules), theirs)
    checkout.write({name: "ours\n" + rules[name] for name in (".aipignore", ".gitignore")})
    checkout.write({"d/.gitignore": "unsaved"})
    for dry_run in (True, False):
        assert checkout.repo.apply(state, dry_run=dry_run).merged == [".aipignore", ".gitignore"]


@pytest.mark.parametrize(("mine", "status"), [("harmless\n", "pass"), ("clash\n", "fail")])
def test_it_is_the_merged_result_that_is_verified(project, fix, mine, status):
    project.write({"code": text(at10=mine)})
    options = aip.VerifyOptions(run=["sh -c '! (grep clash code && grep theirs code)'"])
    assert project.repo.apply_verified(fix, options).status == status
    written = (project.root / "code").read_text()
    assert (mine in written, "theirs" in written) == (True, status == "pass")
    assert project.repo.verify_objects().objects


EDITS = st.dictionaries(
    st.integers(0, 11),
    st.sampled_from([b"", b"x\n", b"y\r\n", b"\xe9\nz\n", b"=======\n", b"end"]),
    max_size=3,
)


@given(ours=EDITS, theirs=EDITS)
def test_the_merge_is_that_of_git_merge_file(tmp_path_factory, ours, theirs):
    scratch = tmp_path_factory.mktemp("merge")
    sides = {"ours": ours, "base": {}, "theirs": theirs}
    sides = {k: b"".join(e.get(n, b"%d\n" % n) for n in range(12)) for k, e in sides.items()}
    write(scratch, sides)
    project = Project(scratch / "project")
    state = project.sibling(project.commit({"f": sides["base"]}), {"f": sides["theirs"]})
    labels = ["-L", "workspace", "-L", "base", "-L", state]
    wanted = subprocess.run(
        ["git", "merge-file", "-p", *labels, *sides], cwd=scratch, capture_output=True
    )
    project.write({"f": sides["ours"]})
    conflicts = project.repo.apply(state, markers=True).conflicts
    assert (project.root / "f").read_bytes() == wanted.stdout
    assert sum(len(each.lines) for each in conflicts) == wanted.returncode
