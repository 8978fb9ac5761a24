"""Input at a limit works, and input past it is refused with the limit named."""

import json
import os
import re
from pathlib import Path

import pytest

from aip.core import limits
from aip.core.run import probe
from aip.shell.system.removal import remove_tree
from projects import refused


def nest(root, names):
    """Creates a file at a path that may be too long for one system call."""
    fd = os.open(root, os.O_RDONLY)
    for name in names[:-1]:
        os.mkdir(name, dir_fd=fd)
        fd, above = os.open(name, os.O_RDONLY, dir_fd=fd), fd
        os.close(above)
    os.close(os.open(names[-1], os.O_CREAT, 0o644, dir_fd=fd))
    os.close(fd)


LONG = ["d" * 255] * (limits.PATH_BYTES // 256 - 1) + ["d" * 200]
DEEP = ["d"] * (limits.PATH_DEPTH - 1)


@pytest.mark.parametrize(
    ("fits", "over", "unit"),
    [([*DEEP, "f"], [*DEEP, "d", "f"], "levels"), ([*LONG, "f" * 55], [*LONG, "f" * 56], "bytes")],
    ids=["depth", "length"],
)
def test_paths(project, tmp_path, fits, over, unit):
    repo, empty, top = project.repo, project.repo.resolve(), project.root / fits[0]
    try:
        nest(project.root, fits)
        state = project.commit()
        assert project.paths() == ["/".join(fits)]
        assert repo.materialize(state, tmp_path / "copy").files == 1
        repo.restore(empty)
        assert not top.exists()
        project.write({fits[0]: "a file in the way"})
        flat = project.commit()
        for each in (state, flat):
            repo.restore(each)
            assert project.changes() == {}
        top.unlink()
        nest(project.root, over)
        with refused("limit-exceeded", f"the path d.* is over the limit of .* {unit}"):
            project.commit()
    finally:
        # pytest's own removal recurses.
        remove_tree(str(tmp_path))


@pytest.mark.parametrize(
    ("name", "limit"), [(".aipignore", limits.RULES_BYTES), ("aip.toml", limits.CONFIG_BYTES)]
)
def test_sizes_of_settings(project, name, limit):
    project.commit({name: "#" * limit})
    assert project.paths() == [name]
    with refused("limit-exceeded", f"{name} is over the limit of {limit:,} bytes"):
        project.commit({name: "#" * (limit + 1)})


def test_the_number_of_rules(project):
    rules = "".join(f"name-{number}\n" for number in range(limits.RULES))
    project.commit({".aipignore": rules, "name-7": ""})
    assert project.paths() == [".aipignore"]
    with refused("limit-exceeded", "100,000 rules"):
        project.commit({".aipignore": rules + "more\n"})


def test_the_length_of_a_pattern(project):
    project.commit({".aipignore": "?" * limits.PATTERN_CHARS})
    with refused("invalid-ignore", "line 1: the pattern is over the limit of 4,096"):
        project.commit({".aipignore": "?" * (limits.PATTERN_CHARS + 1)})


def test_deeply_nested_toml(project):
    with refused("invalid-config", "nested too deeply"):
        project.commit({"aip.toml": "a = " + "[" * 100_000})


def test_the_size_of_a_request():
    empty = b'{"authorizations": []}'
    assert probe.parse_policy(empty.ljust(limits.REQUEST_BYTES)).authorizations == ()
    for parse in (probe.parse_policy, probe.parse_request):
        with refused("schema-parse-failure", "limit of 8,388,608 bytes"):
            parse(empty.ljust(limits.REQUEST_BYTES + 1))


@pytest.mark.parametrize("depth", [limits.JSON_DEPTH + 1, 1_000_000])
def test_the_nesting_of_json(depth):
    deepest = "[" * limits.JSON_DEPTH + "]" * limits.JSON_DEPTH
    assert probe.load_json(deepest) == json.loads(deepest)
    with refused("schema-parse-failure", "deeper than the limit of 64"):
        probe.parse_request(b"[" * depth + b"]" * depth)


def test_a_text_too_large_to_diff(project):
    project.commit({"large": "x" * limits.TEXT_DIFF_BYTES + "\n", "small": "line\n"})
    shown = project.cli("diff", "HEAD").stdout
    assert "too large" in shown
    assert "+line" in shown
    assert len(shown) < 1000


def test_the_size_of_an_object(project):
    with refused("limit-exceeded", "the intent is over the limit"):
        project.repo.create_intent("Title", rationale="x" * limits.OBJECT_BYTES)
    assert project.repo.intents() == []


def test_the_length_of_a_label(project):
    state = project.commit(label="x" * limits.LABEL_CHARS)
    assert project.repo.resolve("x" * limits.LABEL_CHARS) == state
    with refused("invalid-argument", "cannot be a label"):
        project.commit(label="x" * (limits.LABEL_CHARS + 1))


def test_the_documented_limits_are_the_real_ones():
    page = (Path(__file__).parents[2] / "docs/guarantees.md").read_text()
    rows = re.findall(r"\| ([\d,]+)( MiB)?[^|]*\| `([A-Z_]+)` \|", page)
    stated = {name: int(n.replace(",", "")) << (20 if mib else 0) for n, mib, name in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}
