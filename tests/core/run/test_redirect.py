import pytest

from aip.core.run import redirect


def unreachable():
    raise AssertionError("the workspace was scanned for nothing")


def test_only_unignored_paths_inside_the_source_are_recorded():
    space = redirect.Roots("/src", "/copy", lambda path, _: path in ("", ".venv"))
    found = [p for p in ("/src", "/src/a", "/src/.venv", "/src2", "/") if space.records(p, True)]
    assert [space.twin(path) for path in found] == ["/copy", "/copy/a"]


def test_pth_files_give_paths_and_finders():
    text = (
        "\ufeff/src/a b\r\n# /src/no\n\n../relative\n"
        "import __editable___x_finder; __editable___x_finder.install()\n"
        "import sys; p = os.path.join('/src/ns', 'x')\n"
    )
    assert redirect.read_pth(text) == (
        ["/src/a b", "../relative", "/src/ns"],
        ["__editable___x_finder"],
    )
    assert redirect.read_pth("\0\5Mac OS X") == ([], [])


@pytest.mark.parametrize("path", ["/a", "/it's", "/both'\"", "/back\\slash", "/é x"])
def test_paths_are_read_back_from_generated_code(path):
    assert redirect.quoted_paths(f"MAPPING = { {'demo': path}!r}") == [path]


def test_only_an_editable_install_names_its_project():
    record = '{"dir_info": {"editable": true}, "url": "file:///a%20b/%C3%A9"}'
    assert redirect.editable_project(record) == "/a b/é"
    assert redirect.editable_project(record.replace("true", "false")) is None


def test_programs_are_found_in_shebangs_and_command_strings():
    text = "#!/v/bin/python3.12\nX=1 '/a/b/bin/pytest' && .venv/bin/tox ${V}/bin/nox"
    assert redirect.named_programs(text) == ["/v/bin/python3.12", "/a/b/bin/pytest"]


@pytest.mark.parametrize(
    ("values", "dropped"),
    [
        ({"GIT_DIR": "/r/.git", "GIT_INDEX_FILE": "/tmp/i"}, ["GIT_DIR", "GIT_INDEX_FILE"]),
        ({"GIT_DIR": "/dotfiles", "GIT_WORK_TREE": "/r"}, ["GIT_DIR", "GIT_WORK_TREE"]),
        ({"GIT_DIR": "/other", "GIT_INDEX_FILE": "/r/.git/index"}, ["GIT_INDEX_FILE"]),
        ({"GIT_DIR": "/r/src2/.git"}, []),
    ],
)
def test_git_variables_go_when_they_describe_the_source(values, dropped):
    resolved = {name: [value] for name, value in values.items()}
    assert redirect.dropped_git(values, resolved, "/r/src", ["/r/.git"]) == dropped


def test_the_workspace_is_scanned_only_for_an_extension():
    assert redirect.wrong_code([], [], unreachable) is None
    assert redirect.wrong_code(["b.py", "a\n.py"], ["/x.so"], unreachable) == (
        "recorded Python code was loaded from the workspace: a\\n.py and 1 more"
    )


@pytest.mark.parametrize("path", ["src/lib.rs", "Cargo.lock", "a/b.C", "x.pxi.in", "p/fast.py"])
def test_an_extension_is_stale_when_its_sources_differ(path):
    assert redirect.wrong_code([], ["/src/p/fast.abi3.so"], lambda: ["README.md", path]) == (
        f"fast.abi3.so was built in the workspace, but the state differs in {path}"
    )


def test_an_extension_is_good_when_only_other_files_differ():
    assert redirect.wrong_code([], ["/src/fast.so"], lambda: ["slow.py", "rs", "a.css"]) is None
