import pytest
from hypothesis import given
from hypothesis import strategies as st

from aip.core.judge import test_paths
from aip.core.judge.test_regions import graft_for

FORMS = {
    "lib.rs": 'fn a() -> &str {{ "}} #[test]"; {code} }}\n'
    "#[cfg(test)]\nmod t {{ fn b() {{ '}}'; {test} }} }}\nfn c() {{}}\n",
    "bare.rs": '#[tokio::test(flavor = "x")]\n#[doc = "]"] async fn t() {{ {test} }}\n'
    "#[cfg(not(test))] fn a() {{ {code} }}\n",
    "doc.rs": "/// ```\n/// {test}\n/// ```\n/// {code}\npub fn a() {{}}\n",
    "block.rs": "/** {code}\n```\n{test}\n```\n*/\nfn a() {{ {code} }}\n",
    "a.md": "{code}\n```rust\n{test}\n```\n{code}\n",
    "m.py": "def a(): {code}\n@mark(\n    1,\n)\ndef test_a():\n\n    {test}\n\nX = {code}\n",
    "doc.py": 'def a():\n    """{code}\n\n    >>> a()\n    {test}\n    """\n    {code}\n',
    "CMakeLists.txt": 'add_library(l {code})\nADD_TEST(NAME t COMMAND sh -c ") {test}")\n'
    "# add_test({code})\n",
    "meson.build": "l = library('{code}')\ntest('t', executable('t', ')'), args: ['{test}'])\n",
    "pyproject.toml": '[project]\nname = "{code}"\n[tool.pytest.ini_options]\naddopts = "{test}"\n'
    '\n[tool.ruff]\nx = "{code}"\n',
    "package.json": '{{\n  "name": "{code}",\n  "jest": "{test}"\n}}',
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("path", FORMS)
def test_a_file_keeps_its_code_and_gets_the_others_tests(path, newline):
    def version(code, test):
        return FORMS[path].format(code=code, test=test).replace("\n", newline).encode()

    grafted = graft_for(path)(version("fixed", "weak"), version("broken", "strict"))
    assert grafted.split() == version("fixed", "strict").split()
    assert graft_for(path)(version("fixed", "same"), version("broken", "same")) == version(
        "fixed", "same"
    )


def test_a_deleted_test_comes_back_and_a_new_one_goes():
    grafted = graft_for("a.rs")(b"fn a() {}\n#[test] fn new() {}", b"#[test] fn old() {}")
    assert grafted.split() == b"fn a() {} #[test] fn old() {}".split()


@given(st.sampled_from(sorted(FORMS)), st.text("#[](){}\"'\\/\n;>`test fn", max_size=60))
def test_any_file_has_its_own_tests(path, noise):
    content = (noise + FORMS[path] + noise).encode()
    assert graft_for(path)(content, content) == content


def test_conventions_and_a_projects_own_patterns():
    tests = [
        "tests/a.c",
        "p/x_test.go",
        "a.spec.ts",
        "src/test/A.java",
        "conftest.py",
        "expected.txt",
    ]
    code = [
        "src/click/testing.py",
        "numpy/testing/a.py",
        "api/spec/spec.go",
        "latest.py",
        "expected.py",
    ]
    assert [path for path in [*tests, *code] if test_paths.is_test_path(path)] == tests
    own = test_paths.TestPaths(["checks/", "!app/test/"])
    assert list(map(own, ["checks/a.py", "app/test/client.py", "tests/a.py"])) == [
        True,
        False,
        True,
    ]
