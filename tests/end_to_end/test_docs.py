"""The manual is current, and its examples run."""

import re
import runpy
import shlex
import subprocess
import sys
from typing import get_args

import pytest

from agents import allow
from aip.core.errors import Code
from projects import CHECKOUT

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.glob("*.md"))]
GENERATOR = runpy.run_path(str(DOCS / "generate.py"))
RUNNERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


def blocks(page, language):
    return "".join(
        re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )


@pytest.mark.parametrize(
    ("page", "language"),
    [(page.name, language) for page in PAGES[1:] for language in RUNNERS if blocks(page, language)],
)
def test_examples_run(tmp_path, page, language):
    done = subprocess.run(
        [*RUNNERS[language], blocks(DOCS / page, language)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def steady(text):
    return re.sub(r"Ran in .*|/\S*/\S*|\b[0-9a-f]{7,}\b|\b[0-9.]+m?s\b|\s", "", text)


def replay(page, directory):
    """What a page's commands print in the example project, each after its own line."""
    script = "".join(
        f"printf '$ %s\\n' {shlex.quote(command)}; {command}\n"
        for command in re.findall(r"^\$ (.*)", blocks(page, "console"), re.MULTILINE)
    )
    subprocess.run(["sh", CHECKOUT / "examples/price-project.sh"], cwd=directory, check=True)
    done = subprocess.run(
        ["sh", "-c", f'exec 2>&1; PATH="$PATH:$0"\n{script}', CHECKOUT / "examples"],
        cwd=directory,
        stdout=subprocess.PIPE,
        check=True,
    )
    return done.stdout.decode()


@pytest.mark.parametrize("name", ["comparing.md", "going-back.md", "ci.md", "hooks.md"])
def test_a_guides_commands_print_what_it_shows(tmp_path, name):
    (project := tmp_path / "price").mkdir()
    allow("pytest -q")
    printed = replay(DOCS / name, project)
    assert steady(printed) == steady(blocks(DOCS / name, "console")), printed


def test_the_readmes_example_prints_what_the_readme_shows():
    printed = subprocess.run(
        ["sh", CHECKOUT / "examples/rival-fixes.sh"], capture_output=True, text=True, check=True
    )
    assert steady(blocks(PAGES[0], "console")) in steady(printed.stdout)
    assert "Passing: git:round" in blocks(PAGES[0], "console")


def test_ci_runs_the_readmes_test_command():
    assert (
        blocks(PAGES[0], "sh").splitlines()[-1] in (CHECKOUT / ".ci/run").read_text().splitlines()
    )


@pytest.mark.parametrize("name", GENERATOR["GENERATED"])
def test_generated_pages_are_current(name):
    assert (DOCS / name).read_text() == GENERATOR["GENERATED"][name](), "run `nox -s docs`"


@pytest.mark.parametrize(
    "context", list(GENERATOR["commands"]()), ids=lambda context: context.command_path
)
def test_each_command_has_a_schema_and_an_example_that_parses(context, tmp_path, monkeypatch):
    command, path = context.command, context.command_path.removeprefix("aip ")
    assert path in GENERATOR["DATA"] or path in ("mcp", "hook run")
    assert command.example in command.get_help(context)
    monkeypatch.chdir(tmp_path)
    for name in ("policy.json", "request.json"):
        (tmp_path / name).touch()
    arguments = re.split(r" > |\)", command.example.partition(f" {path}")[2])[0]
    with command.make_context(path, shlex.split(arguments)) as parsed:
        assert parsed.params["format_"] == "text"


def test_every_error_code_is_documented():
    rows = (DOCS / "scripting.md").read_text().partition("## Error codes")[2].partition("## ")[0]
    cells = "".join(re.findall(r"^\| (.*?) \|", rows, re.MULTILINE))
    assert sorted(re.findall("`(.*?)`", cells)) == sorted(get_args(Code))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text(errors="replace")
        headings = [
            re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-")
            for line in re.findall("^#+ .*", text, re.MULTILINE)
        ]
        assert not anchor or anchor in headings, (target, anchor)
