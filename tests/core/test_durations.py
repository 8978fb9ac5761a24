import pytest

from aip.core import durations
from projects import refused


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("500ms", 0.5),
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5s", 1.5),
        (".5m", 30),
        ("2\xb5s", 2e-6),
        ("0", 0),
    ],
)
def test_durations(text, seconds):
    assert durations.parse(text) == pytest.approx(seconds)


@pytest.mark.parametrize(
    "text", ["", "5", "-1s", "1d", "s", "1 s", "1e3s", "\u0663s", "9" * 400 + "h"]
)
def test_bad_durations(text):
    with refused("invalid-argument", "not a duration"):
        durations.parse(text)
