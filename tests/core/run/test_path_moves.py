import pytest

from aip.core.run.path_moves import redirected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/w", "/copy"),
        ("-I/w/inc --root=/w file:///w/x", "-I/copy/inc --root=/copy file:///copy/x"),
        ("/w/a:/other:/w/.venv/bin", "/copy/a:/other:/venv/bin"),
        ("cd '/w' && /w/run", "cd '/copy' && /copy/run"),
        ("/work /w2 /w.old /x/w ./w", "/work /w2 /w.old /x/w ./w"),
        ("/w/stays/x /w/goes", "/w/stays/x /copy/goes"),
    ],
)
def test_only_whole_paths_are_led(text, expected):
    assert (
        redirected(text, {"/w": "/copy", "/w/.venv": "/venv"}, lambda path: "stays" in path)
        == expected
    )
