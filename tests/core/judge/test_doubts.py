import pytest

from aip.core.judge.doubts import Observed, doubt_about, missed_paths, stale_suspects


@pytest.mark.parametrize(
    ("passed", "read", "unread", "shows_output", "doubted"),
    [
        (True, [], [], True, False),
        (False, [], ["a.py"], False, True),
        (False, ["tests/test_a.py"], ["a.py"], True, False),
        (True, ["tests/test_a.py"], ["a.py"], False, True),
        (True, [], ["tests/test_a.py", "a_test.go"], True, False),
        (True, ["a.py"], ["script.py", "tool.sh"], True, False),
        (True, ["a.py"], ["a.c"], False, False),
        (True, ["a.py"], ["a.c"], True, True),
        (True, ["a.h"], ["windows.c"], True, False),
        (True, ["a.c"], ["a.rs"], True, True),
    ],
)
def test_what_must_have_been_read(passed, read, unread, shows_output, doubted):
    run = Observed(
        passed=passed, watched=[*read, *unread], unread=unread, shows_output=shows_output
    )
    assert bool(doubt_about(run, allow_unread=False)) == doubted
    assert doubt_about(run, allow_unread=True) is None


@pytest.mark.parametrize(
    ("output", "missed"),
    [
        ("Error: /copy/build is not a directory", ["build"]),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data/big.csv'", ["src/data"]),
        ("cat: local.toml: No such file or directory", ["local.toml"]),
        ("ERROR: No such build data file as '/copy/build/meson-private/build.dat'.", ["build"]),
        ("ninja: build stopped: subcommand failed.", []),
        ("error: could not find `x` in the build script", []),
        ("AssertionError: data/big.csv differs", []),
    ],
)
def test_a_failure_names_what_it_missed(output, missed):
    assert missed_paths(["build", "src/data", "local.toml"], output) == missed


def test_a_failure_that_names_a_deleted_file_has_met_the_change():
    run = Observed(passed=False, watched=["a.c"], unread=["a.c"], deleted=["b.c"], output="no b.c")
    assert doubt_about(run, allow_unread=False) is None


def test_an_edit_in_the_workspace_does_not_vouch_for_the_candidate():
    run = Observed(passed=True, watched=["a.py", "check.sh"], own=["a.py"], unread=["a.py"])
    assert doubt_about(run, allow_unread=False).reason == "change_not_read"


@pytest.mark.parametrize(
    "complaint",
    [
        "sh: 1: cmake: not found",
        "./check: line 3: cmake: command not found",
        "zsh:1: command not found: cmake",
        "make[1]: cmake: No such file or directory",
        "/usr/bin/env: 'cmake': No such file or directory",
    ],
)
def test_a_missing_program_is_named(complaint):
    run = Observed(passed=False, watched=["a.c"], unread=["a.c"], output=f"go\n{complaint}\nend")
    assert doubt_about(run, allow_unread=False).cause.endswith("could not find the program cmake")


@pytest.mark.parametrize("header", ["a.h", "a.hh", "a.hxx", "a.inl"])
def test_a_makefile_may_know_nothing_of_an_unread_header(header):
    run = Observed(passed=True, own=[header, "b.cc"], unread=[header])
    assert stale_suspects(run, build_tracks_inputs=lambda: False) == {"*.o"}
