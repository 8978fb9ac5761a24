"""What holds for the API as a whole."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import aip
from projects import refused

SOURCE = Path(aip.__file__).parent


def test_it_is_one_class_whose_annotations_resolve_in_a_fresh_interpreter():
    assert aip.Repository.__mro__ == (aip.Repository, object)
    methods = [
        name
        for name, _ in inspect.getmembers(aip.Repository, inspect.isroutine)
        if not name.startswith("_") or name == "__init__"
    ]
    script = (
        "import aip, sys, typing\n"
        "for name in sys.argv[1:]:\n"
        "    print(typing.get_type_hints(getattr(aip.Repository, name))['return'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, *methods], text=True)
    assert "Comparison" in dict(zip(methods, printed.splitlines(), strict=True))["compare"]


def test_no_text_below_the_front_ends_names_a_flag():
    def texts(path):
        tree = ast.parse(path.read_text())
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            if (
                isinstance(node, ast.Constant)
                and isinstance(node.value, str)
                and node not in docstrings
            ):
                yield node.value

    reference = (Path(__file__).parents[1] / "docs/commands.md").read_text()
    flags = set(re.findall(r"--[a-z-]{2,}", reference)) | {"-m"}
    below = [SOURCE / "repository.py", *SOURCE.glob("core/**/*.py"), *SOURCE.glob("shell/**/*.py")]
    sentences = [text for path in below for text in texts(path) if " " in text]
    assert len(sentences) > 100
    assert [text for text in sentences if flags & set(re.findall(r"(?<!\w)-[a-z-]+", text))] == []


@pytest.mark.parametrize(
    ("call", "in_python", "arguments", "in_shell"),
    [
        (
            lambda repo: repo.compare(["true"], states=["HEAD"], tests_from="HEAD"),
            "`tests_from` and `protect` go together",
            ["compare", "HEAD", "--tests-from", "HEAD", "--", "true"],
            "--tests-from and --protect go together",
        ),
        (
            lambda repo: repo.verify("HEAD", aip.VerifyOptions(run=("`run` | b",))),
            "`run`: | is a shell operator: `run` | b",
            ["verify", "HEAD", "--run", "`run` | b"],
            "--run: | is a shell operator: `run` | b",
        ),
    ],
)
def test_an_error_speaks_in_its_callers_terms(project, call, in_python, arguments, in_shell):
    with pytest.raises(aip.AipError) as caught:
        call(project.repo)
    assert caught.value.message == in_python
    assert project.json(*arguments, status=1)["message"] == in_shell


def test_a_hint_does_too(project):
    with refused("usage") as caught:
        project.repo.snapshot()
    assert caught.value.hint.startswith("use `title` for a new intent, or `intent` for")
    hint = project.json("snapshot", status=1)["hint"]
    assert hint == "use -m TITLE for a new intent, or --intent ID for one from `aip intent list`"
