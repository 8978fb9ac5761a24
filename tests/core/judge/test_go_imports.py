import pytest

from aip.core.judge.go_imports import GoImports


@pytest.mark.parametrize("comment", ["", "// for Exit()", "/* for\nExit() */"])
def test_a_comment_does_not_end_the_imports(comment):
    main = f'import (\n"os" {comment}\n"m/lib"\n)\nvar name = "m/other"'
    files = {"go.mod": "module m", "app/main.go": main}
    directories = {"": ["go.mod"], "app": ["main.go"], "lib": [], "other": []}
    assert GoImports(directories, files.__getitem__).reached_from("m/app") == {"app", "lib"}
