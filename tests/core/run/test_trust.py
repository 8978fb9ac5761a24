import pytest

from aip.core.run import trust
from projects import refused


@pytest.mark.parametrize(
    "text",
    [
        "a | b",
        "a && b",
        "a&&b",
        "a; b",
        "a > f",
        "a >f",
        "a 2>&1",
        "a &",
        "a\nb",
        "a\tb",
        "a 'b",
        "",
        " ",
    ],
)
def test_shell_syntax_is_an_error(text):
    with refused("invalid-config"):
        trust.split(text, "here")


def test_quoted_operators_are_plain_text():
    text = r"""sh -c 'a && b' "|" \; -k=a|b x>=1"""
    assert trust.split(text, None) == ("sh", "-c", "a && b", "|", ";", "-k=a|b", "x>=1")
