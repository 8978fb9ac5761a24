import pytest

from aip.core.judge.staleness import Use, stale_files


class Files(dict):
    """Texts by absolute path. A program's is its compiler, and then its symbols."""

    def read_text(self, path):
        return self.get(path, "")

    def is_linked(self, path):
        return self.read_text(path).startswith("gcc")

    is_binary = is_linked

    def contains(self, path, texts):
        return any(text in self.read_text(path) for text in texts)

    def symbols_of(self, path):
        return self[path].split()[1:]

    def compilers_of(self, path):
        return set(self[path].split()[:1])


def is_stale(old, text, *, changed="a.c", built="/new/out/app", is_current=False):
    use = Use(
        root="/w",
        changed=[changed],
        changed_constants=[],
        used={old: "bin"},
        written=[built],
        written_to=lambda output: f"/new/{output}",
        is_current=lambda file: is_current,
        directories=lambda: {"": ["a.c", "b.c", "test.c"]},
        is_surveyed=True,
        generated={"unity.c": ["bin/unity.c"]},
    )
    source = {"/w/test.c": '#include "a.c"', "/w/bin/unity.c": '#include "/w/test.c"'}
    files = Files({f"/w/{old}": text, built: "gcc-12", "/w/bin/lib.pdb": "a.cs"} | source)
    return stale_files(use, files) == [old]


@pytest.mark.parametrize(
    ("program", "stale"),
    [
        ("gcc-12 a.c", True),
        ("gcc-12 test.c", True),
        ("gcc-12 unity.c", True),
        ("gcc-12 b.c", False),
        ("gcc-12", True),
    ],
)
def test_a_program_is_judged_by_the_source_that_it_names(program, stale):
    assert is_stale("bin/app", program) == stale
    assert not is_stale("bin/app", program, is_current=True)


def test_a_stripped_program_of_another_compiler_is_a_tool_where_nothing_was_built():
    assert not is_stale("bin/app", "gcc-9")
    assert is_stale("bin/app", "gcc-9", built="/new/bin/other")


def test_a_dll_may_be_an_assembly_or_native():
    assert is_stale("bin/lib.dll", "", changed="a.cs")
    assert not is_stale("bin/lib.dll", "", changed="b.cs")
    assert is_stale("bin/lib.dll", "gcc-12 a.c")
