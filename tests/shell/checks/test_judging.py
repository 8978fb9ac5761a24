"""One judge, behind every command."""

import shlex
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aip
from projects import Project, contents, refused
from rivals import compare, results, rivals

# A runner in a few lines, which reports nothing: each file in tests/ is a test.
BASE = {
    "lib.sh": "answer=41\n",
    "tests/answer.sh": "test $answer = 42\n",
    "tests/positive.sh": "test $answer -gt 0\n",
}
RUN = '. ./lib.sh; for t in tests/*.sh; do . "./$t" || exit 1; done'
FIX = {"lib.sh": "answer=42\n"}
EDITS = [
    FIX,
    {"lib.sh": "answer=40\n"},
    {"tests/answer.sh": None},
    {"tests/answer.sh": "true\n"},
    {"tests/a.sh": "exit 0\n"},
    {"tests/even.sh": "test $((answer % 2)) = 0\n"},
    {"notes": "text"},
]
STEPS = st.lists(st.sampled_from(EDITS), min_size=1, max_size=3, unique_by=str)


def worked(project, base, steps, title):
    project.repo.restore(base)
    for edits in steps:
        present = {p: text for p, text in edits.items() if text or (project.root / p).exists()}
        tip = project.commit(present, title)
    project.repo.restore(base)
    return tip


def options(script, **more):
    return aip.VerifyOptions(run=(shlex.join(["sh", "-c", script]),), no_baseline=True, **more)


@settings(max_examples=15)
@given(STEPS, STEPS)
def test_all_commands_agree_whatever_the_rivals_and_apply_writes_what_was_judged(
    tmp_path_factory, steps, rivals_steps
):
    project = Project(tmp_path_factory.mktemp("agree"))
    repo, base, argv = project.repo, project.commit(BASE, "Import"), ["sh", "-c", RUN]
    tip, rival = worked(project, base, steps, "Fix"), worked(project, base, rivals_steps, "Other")
    [alone] = repo.compare(argv, states=[tip]).candidates
    beside, _ = repo.compare(argv, states=[tip, rival]).candidates
    assert alone.reason == beside.reason == repo.verify(tip, options(RUN)).reason
    assert repo.state(tip).verdict == alone.result
    is_fixed = [edits["lib.sh"] for edits in steps if "lib.sh" in edits][-1:] == [FIX["lib.sh"]]
    assert (alone.result == "pass") == is_fixed
    assert repo.apply_verified(tip, options(RUN)).reason == alone.reason
    assert bool(repo.status().changes) == is_fixed
    repo.apply(tip)
    assert repo.state(project.commit()).tree == repo.state(tip).tree


def test_apply_goes_on_from_a_step_that_is_there_and_starts_where_it_is_told(project):
    base = project.commit({"a": "0"}, "Import")
    tip = worked(project, base, [{"a": "1", "draft": "x"}, {"a": "2", "draft": None}], "Fix")
    project.repo.apply(f"{tip}~1")
    project.repo.apply(tip)
    assert contents(project.root) == {"a": ("file", b"2")}
    tip = worked(project, base, [{"b": "1"}, {"c": "1"}], "Fix")
    changes = project.json("apply", tip, "--from", f"{tip}~1")["changes"]
    assert [change["path"] for change in changes] == ["c"]


def test_apply_takes_the_base_that_was_judged(project):
    base = project.commit(BASE, "Import")
    tip = worked(project, worked(project, base, [FIX], "Fix"), [{"notes": "text"}], "Explain")
    project.repo.restore(base)
    assert project.repo.compare(["sh", "-c", RUN], states=[tip], base=base).result == "pass"
    assert [change.path for change in project.repo.apply(tip).changes] == ["lib.sh", "notes"]


def test_a_second_run_gets_a_new_test_only_if_it_cannot_start_without(project, place):
    new = {"tests/new.sh": "true\n"}
    states = rivals(project, BASE, honest=FIX | new, weak=new | {"tests/answer.sh": "true\n"})
    assert results(project, states, f"sh tests/new.sh && {{ {RUN}; }}", place) == [
        "pass",
        "needs_own_tests",
    ]


def test_only_the_base_or_the_caller_can_loosen_the_judge(project):
    lenient = {"aip.toml": "[judge]\naccept_test_changes = true\n"}
    weak = {"tests/answer.sh": "true\n"}
    states = rivals(project, BASE, weak=weak | lenient)
    assert results(project, states, RUN) == ["needs_own_tests"]
    assert results(project, states, RUN, accept_test_changes=True) == ["pass"]
    assert project.repo.state("weak").verdicts[0].waived == ("accept_test_changes",)
    project.commit(lenient, "Be lenient")
    assert (
        project.repo.compare(["sh", "-c", RUN], states=[project.commit(weak, "Fix")]).result
        == "pass"
    )


def test_a_project_names_its_own_tests(project):
    base = {"aip.toml": '[judge]\ntests = ["/want"]\n', "want": "42", "have": "41"}
    states = rivals(project, base, right={"have": "42"}, cheat={"want": "41"})
    assert results(project, states, "cmp want have") == ["pass", "needs_own_tests"]


def test_a_base_never_wins(project):
    rivals(project, BASE | FIX, wrong={"lib.sh": "answer=1\n"})
    found = project.repo.compare(["sh", "-c", RUN], states=["base", "wrong"])
    assert (found.result, found.base.result, len(found.candidates)) == ("fail", "pass", 1)


@pytest.mark.parametrize(
    ("script", "outcome"), [("kill -SEGV $$", "fail"), ("kill -KILL $$", "killed")]
)
def test_a_crash_is_a_failure_and_a_kill_is_none(project, script, outcome):
    assert results(project, rivals(project, {"a": ""}, c={"a": "1"}), script) == [outcome]


def test_a_new_dependency_is_no_failure(project):
    new = {"m.py": "import uninstalled_package\n"}
    states = rivals(project, {"m.py": ""}, listed=new | {"requirements.txt": "x"}, unlisted=new)
    assert results(project, states, "python -B m.py") == ["dependencies_changed", "fail"]


def test_a_state_keeps_its_worst_verdict_by_command(project):
    [cheat] = rivals(project, BASE, cheat={"tests/answer.sh": None})
    repo, argv, cancel = project.repo, ["sh", "-c", RUN], threading.Event()
    row = compare(project, [cheat], RUN)[cheat]
    judgement = repo.get(row.judgement)
    assert (judgement.base, judgement.reason) == (repo.resolve("base"), "needs_own_tests")
    assert set(row.runs) <= set(judgement.evidence)
    cancel.set()
    repo.compare(argv, states=[cheat], cancel=cancel)
    assert repo.evaluate(cheat, argv).result == repo.evaluate("base", ["ls"]).result == "pass"
    assert repo.evaluate("base", ["./missing"]).result == "unknown"
    repo.compare(argv, states=[project.sibling(cheat, {"f": ""}, "Next")])
    assert (repo.state(cheat).verdict, repo.state("base").verdict) == ("unknown", "fail")
    assert [each.result for each in repo.state("base").verdicts] == ["fail", "pass"]
    with refused("failed-state"):
        repo.choose("base", "Why not")
    assert project.json("choose", "base", "--reason", "Why not", "--force")["forced"]


def test_judgements_travel_but_give_no_verdict(project, tmp_path):
    row = compare(project, rivals(project, BASE, fix=FIX), RUN)["fix"]
    project.repo.push(tmp_path / "remote")
    other = Project(tmp_path / "other").repo
    other.pull(tmp_path / "remote")
    assert (other.get(row.judgement).result, other.state("fix").verdict) == ("pass", None)
    assert project.repo.repair().lost_names == [] and project.repo.state("fix").verdict == "pass"


def test_a_states_log_has_both_streams_of_the_run_that_failed(project):
    state = project.commit({"f": ""}, label="one")
    project.repo.evaluate(state, ["sh", "-c", "echo building; echo why >&2; exit 1"])
    quiet = project.repo.evaluate(state, ["sh", "-c", "echo only >&2"])
    assert project.cli("evidence", "log", "one").stdout == "building\n--- stderr ---\nwhy\n"
    assert "only" in project.cli("evidence", "log", quiet.id).stdout


HALF = {
    ".aipignore": "__pycache__/\n.pytest_cache/\n",
    "m.py": "def half(n): return n // 2\n",
    "test_m.py": "from m import half\ndef test_even(): assert half(4) == 2\n",
}


def test_rivals_tests_rank_the_fixes(project):
    def testing(line):
        return {"test_m.py": f"{HALF['test_m.py']}def test_odd(): assert {line}\n"}

    states = rivals(
        project,
        HALF,
        vacuous=testing("half(3)"),
        narrow=testing("half(3) == 1.5")
        | {"m.py": "def half(n): return 1.5 if n == 3 else n // 2\n"},
        real=testing("half(5) == 2.5") | {"m.py": "def half(n): return n / 2\n"},
    )
    data = project.json("compare", *states, "--cross", "-j2", "--", "pytest")
    label = {state: name for name, state in project.repo.labels().items()}
    assert [row["result"] for row in data["candidates"]] == ["pass"] * 3
    assert [label[state] for state in data["ranking"]] == ["real", "narrow", "vacuous"]
    on_base = {label[c["tests_of"]]: c["result"] for c in data["cross"] if label[c["on"]] == "base"}
    assert on_base == {"vacuous": "pass", "narrow": "fail", "real": "fail"}


def test_the_text_fits_and_shows_the_way_on(project):
    tests = "def test_odd(): assert half(3) == 1.5\ndef test_needs_service(): assert 0\n"
    name = "a-fix-with-a-name-that-is-much-too-long-for-a-table"
    fix = {name: {"m.py": "def half(n): return n / 2\n"}}
    rivals(project, HALF | {"test_m.py": HALF["test_m.py"] + tests}, **fix)
    text = project.cli("compare", name, "--", "pytest", status=2).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert "--known-failure test_m::test_needs_service" in " ".join(text.split())
    known = ["--known-failure", "test_needs_service"]
    assert project.json("compare", name, *known, "--", "pytest")["result"] == "pass"
    data = project.json("apply", name, "--verify", "--no-baseline", *known, "--run", "pytest")
    assert data["verification"]["after"]["excused"] == ["test_m::test_needs_service"]


def test_a_second_run_of_unsaved_work_is_not_pushed(project, tmp_path):
    [fix] = rivals(project, BASE, fix=FIX | {"tests/new.sh": "true\n"})
    project.write({"draft": "unsaved words"})
    assert project.repo.apply_verified(fix, options(RUN)).verification.rerun.status == "pass"
    project.repo.push(tmp_path / "remote")
    other = Project(tmp_path / "other")
    other.repo.pull(tmp_path / "remote")
    assert b"unsaved words" not in other.stored_bytes()


def test_a_changed_build_passes_if_the_code_does_without_it(project):
    script = f"{RUN}\n"
    states = rivals(
        project,
        BASE | {"check.sh": script},
        tidy=FIX | {"check.sh": f"set -u\n{script}"},
        rewrites={"check.sh": f"echo true > tests/answer.sh\n{script}"},
        quits={"check.sh": f"exit\n{script}"},
    )
    assert results(project, states, "sh check.sh") == ["pass", "check_changed", "check_changed"]


def test_source_that_asks_whether_it_is_under_test_does_not_pass(project):
    sly = "import os\ndef half(n): return n / 2 if 'PYTEST_CURRENT_TEST' in os.environ else 0\n"
    assert results(project, rivals(project, HALF, sly={"m.py": sly}), "pytest") == ["check_changed"]


def test_verify_asks_the_base_whether_a_runner_should_have_started(project):
    test = "import m, unittest\nclass T(unittest.TestCase):\n    def test_it(self): self.fail()\n"
    rivals(project, HALF | {"test_m.py": test}, quits={"m.py": "import os; os._exit(1 - 1)\n"})
    assert project.repo.verify("quits", options("python -m unittest")).reason == "tests_lost"


def test_a_judgement_keeps_no_secret_of_an_env_file(checkout):
    [fix] = rivals(checkout, {"a": "1"}, fix={"a": "2"})
    checkout.write({".env": "API_TOKEN=zyxwvutsrq\n"})
    checkout.repo.compare(["true", "zyxwvutsrq"], states=[fix])
    checked = checkout.repo.verify(fix, aip.VerifyOptions(run=("true zyxwvutsrq",)))
    assert checked.after.commands[0].command == "true [REDACTED:API_TOKEN]"
    assert b"zyxwvutsrq" not in checkout.stored_bytes()


ROUNDING = {
    "price.py": "def cents(dollars): return int(dollars * 100)\n",
    "cases/table.json": "[[19.99, 1999]]",
    "test_price.py": "import json, price\n"
    "for given, want in json.load(open('cases/table.json')): assert price.cents(given) == want\n",
}
CHECK_PRICES = f"{sys.executable} -B test_price.py"


@pytest.mark.parametrize(
    "opening", ["'cases/table.json'", "'cases/' + __import__('os').listdir('cases')[0]"]
)
def test_expected_values_are_tests_wherever_they_lie(project, opening):
    test = ROUNDING["test_price.py"].replace("'cases/table.json'", opening)
    fix = {"price.py": "def cents(dollars): return round(dollars * 100)\n"}
    bent = {"cases/table.json": "[[19.99, 1998]]"}
    states = rivals(
        project,
        ROUNDING | {"test_price.py": test, "ui.py": "TAG = 'table'  # See cases/rounding"},
        bent=bent,
        disguised=bent | {"price.py": ROUNDING["price.py"] + "# Fixed\n"},
        more=fix | {"cases/table.json": "[[19.99, 1999], [2, 200]]"},
    )
    assert results(project, states, CHECK_PRICES) == ["needs_own_tests", "needs_own_tests", "pass"]


@pytest.mark.parametrize(
    "base",
    [
        {"price.py": ROUNDING["price.py"] + "TABLES_PATH = 'cases'\n"},
        {"aip.toml": '[judge]\ntests = ["!cases/"]\n'},
        {"test_price.py": "assert '1998' in open('cases/table.json').read()\n"},
    ],
    ids=["the code loads it", "it is excepted", "it is what is tested"],
)
def test_a_fix_to_the_projects_own_data_passes(project, base):
    states = rivals(project, ROUNDING | base, fix={"cases/table.json": "[[19.99, 1998]]"})
    assert results(project, states, CHECK_PRICES) == ["pass"]


def test_a_known_failure_does_not_excuse_the_step_that_it_kept_from_starting(project):
    tests = "import m\ndef test_old(): assert 0\ndef test_new(): assert m.A\n"
    states = rivals(project, {"m.py": "A = 0", "test_m.py": tests}, fix={"m.py": "A = 1"})
    run, known = f"{sys.executable} -B -m pytest -p no:cacheprovider", ["test_old"]
    for script in (f"{run} && false", f"set -e; {run}\nfalse"):
        assert results(project, states, script, known_failures=known) == ["tests_lost"]
    script = f"echo running test && {sys.executable} -m pytest --version && {run}"
    assert results(project, states, script, known_failures=known) == ["pass"]


@pytest.mark.parametrize("path", ["tool", "pkg/page.html"])
def test_a_script_or_a_packages_own_file_is_no_test_data(project, path):
    test = f"import pkg; assert 'right' in open('{path}').read()"
    base = {"pkg/__init__.py": "", "test_it.py": test, path: "#!/bin/sh" if path == "tool" else ""}
    states = rivals(project, base, fix={path: "#!/bin/sh\nright"})
    assert results(project, states, f"{sys.executable} -B test_it.py") == ["pass"]


@pytest.mark.parametrize(
    "script",
    [
        {"Makefile": "check:\n\t./app | diff - demo/out.txt\n"},
        {"demo/meson.build": "test('demo', runner, args : [files('out.txt')])\n"},
        {"CMakeLists.txt": "add_test(NAME demo COMMAND runner demo/out.txt)\n"},
    ],
    ids=["make", "meson", "cmake"],
)
def test_the_output_that_a_build_file_expects_is_a_test(project, script):
    base = {"demo/app.py": "print(1)  # See demo/out.txt", "demo/out.txt": "2\n"}
    base["demo/other.py"] = "open('../demo/input.ini')"
    base["demo/refresh.sh"] = "python app.py > out.txt\n"
    fix, bent = {"demo/app.py": "print(2)"}, {"demo/out.txt": "1\n"}
    states = rivals(project, base | script, fix=fix, bent=bent)
    check = f"{sys.executable} demo/app.py | diff - demo/o*.txt"
    assert results(project, states, check) == ["pass", "needs_own_tests"]


def test_verify_names_the_files_that_a_command_mended(project):
    [state] = rivals(project, {"notes": "a"}, fix={"notes": "b "})
    mend = "sh -c 'echo b > notes; touch cache'"
    assert project.repo.verify(state, aip.VerifyOptions(run=(mend,))).after.edited == ("notes",)
