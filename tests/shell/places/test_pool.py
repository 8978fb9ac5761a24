"""Pooled copies must be exactly the state, whatever the last run did."""

import os
import sys
from pathlib import Path

import pytest

import aip
from aip.shell.places import pool
from projects import contents

REUSE = aip.CopyOptions(reuse=True)
RULES = {".aipignore": "__pycache__/\n*.o\n"}


def run(project, state, *argv):
    return project.repo.evaluate(state, argv or ["true"], copy=REUSE)


@pytest.mark.parametrize(
    ("mischief", "kept"),
    [
        ("echo edited > f; rm d/g; echo > new; mkdir -p e/mpty; chmod +x same", True),
        ("rm -r d; echo file > d", True),
        ("rm -r d; ln -s $HOME d", True),
        ("cp -p same t; echo SAME > same; touch -r t same; rm t", True),
        ("mkfifo fifo", False),
        ("echo new >> .aipignore; echo > new", False),
    ],
)
def test_the_copy_is_brought_to_exactly_the_state(project, mischief, kept):
    one = project.commit(RULES | {"f": "1", "d/g": "g", "same": "same\n"})
    two = project.commit({"f": "2", "d/h": "h"})
    assert not run(project, one, "sh", "-c", f"echo built > main.o; {mischief}").reused
    result = run(project, two)
    built = {"main.o": ("file", b"built\n")} if kept else {}
    assert contents(Path(result.directory)) == contents(project.root) | built
    assert not os.path.exists(f"{result.directory}/e") and not (Path.home() / "h").exists()
    assert (result.reused, project.repo.get(result.id).reused, result.workspace) == (
        kept,
        kept,
        "unchanged",
    )


def test_same_size_siblings_never_run_stale_bytecode(project):
    base = project.commit(RULES | {"pkg/__init__.py": "", "m.py": "x = 1+2\n"})
    minus = project.sibling(base, {"m.py": "x = 1-2\n"})
    gone = project.sibling(base, {"m.py": None, "pkg/__init__.py": None})
    check = [sys.executable, "-c", "import pkg, m; assert m.x == 3"]
    order = [base, minus, base, gone, minus, gone, base]
    assert [run(project, state, *check).result == "pass" for state in order] == [
        state == base for state in order
    ]
    assert run(project, gone, sys.executable, "-c", "import pkg").result == "fail"


def test_a_file_of_one_state_never_passes_for_build_output_in_another(project):
    recorded = project.commit({"gen.o": "recorded"})
    hidden = project.commit(RULES)
    run(project, recorded)
    assert run(project, hidden, "test", "!", "-e", "gen.o").result == "pass"


def test_concurrent_runs_never_share_a_copy_and_the_pool_stays_small(project, monkeypatch):
    monkeypatch.setattr(pool, "_SIZE", 2)
    base = project.commit({"f": "0"})
    states = [project.commit({"f": str(n)}, base=base) for n in range(1, 7)]
    script = "a=$(cat f); mkdir busy && sleep 0.2 && rmdir busy && cat f && test $a = $(cat f)"
    result = project.repo.compare(["sh", "-c", script], states=states, jobs=6, copy=REUSE)
    assert [project.repo.log(row.evidence).text for row in result.candidates] == list("123456")
    assert 0 < len(project.repo.clean().removed) < 7
    project.repo.compare(["true"], states=states, copy=REUSE)
    assert len(project.repo.clean().removed) == 1
