import json

from aip.core.judge import alterations, test_paths
from aip.core.model.objects import Entry


def altered(before, after, hosts=()):
    def entry(files, path):
        return Entry(path, "file", files[path], 0) if path in files else None

    deltas = [(p, entry(before, p), entry(after, p)) for p in sorted({*before, *after})]
    sight = alterations.Sight(
        test_paths=test_paths.TestPaths(),
        read_all=lambda entries: [e.id.encode() if e else b"" for e in entries],
        hosts=hosts,
    )
    return alterations.alterations_of(deltas, sight, [])


def test_a_rust_module_that_moves_keeps_its_tests():
    found = altered({"src/a.rs": "#[test] fn t() { 1 }"}, {"src/a/mod.rs": "#[test] fn t() { 2 }"})
    assert found.undoing == {"src/a/mod.rs": b"#[test] fn t() { 1 }"}


def test_tests_are_found_where_the_runner_found_them():
    def files(value):
        method = f"class Mixin:\n    def test_m(self):\n        assert {value}\n    x = 1\n"
        return {"app/base.py": method, "USAGE.md": f">>> f()\n{value}\n"}

    assert altered(files(1), files(2)).tests == []
    found = altered(files(1), files(2), hosts={"USAGE", "test_m"})
    assert found.undoing == {path: text.encode() for path, text in files(1).items()}


def test_a_library_may_offer_a_module_that_is_named_like_a_test():
    before = {"src/web/test.py": "class Client: ...", "src/web/test_it.py": "def test_it(): ..."}
    assert altered(before, dict.fromkeys(before, "")).tests == ["src/web/test_it.py"]


def test_a_change_of_dependencies_is_no_change_of_the_check():
    def manifests(version, script):
        return {
            "package.json": json.dumps({"dependencies": {"a": version}, "scripts": script}),
            "Cargo.toml": f'[package]\nbuild = "{script}"\n[dev-dependencies]\na = "{version}"',
        }

    assert altered(manifests(1, "a"), manifests(2, "a")).build_files == {}
    assert len(altered(manifests(1, "a"), manifests(1, "b")).build_files) == 2


def test_comments_and_a_files_own_tests_do_not_sense_tests():
    tests = "#[cfg(test)]\nmod tests { macro_rules! assert_close {} }\n"
    before = {"a.py": "", "b.py": "", "a.rs": "fn a() {}\n"}
    after = {
        "a.py": "x = 1  # PYTEST_CURRENT_TEST",
        "b.py": "pytest.skip()",
        "a.rs": before["a.rs"] + tests,
    }
    assert list(altered(before, after).sensing) == ["b.py"]


def test_a_new_test_file_is_called_for_only_by_the_build_or_the_command():
    after = {"Makefile": "cc tests/new.c", "tests/new.c": "", "tests/stub.py": ""}
    assert altered({"Makefile": ""}, after).called_for == ["tests/new.c"]
