import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aip.core.secrets.credentials import suspicion
from aip.core.secrets.redaction import Captured, Redactor

KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEow" * 11 + "\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    "name",
    ["API_KEY", "my_token", "Secret", "PASSWORD", "DB_PASSWD", "CREDENTIALS", "GIT_AUTHOR_NAME"],
)
def test_values_of_secret_names_are_replaced(name):
    assert Redactor({name: "12345678"}).text("a12345678b") == f"a[REDACTED:{name}]b"


def test_short_values_other_names_and_the_switch():
    assert Redactor({"KEY": "1234567", "USER": "12345678"}).text("12345678") == "12345678"
    assert Redactor({"KEY": "12345678"}, enabled=False).text("12345678" + KEY) == "12345678" + KEY


@pytest.mark.parametrize("quote", [repr, json.dumps])
@pytest.mark.parametrize("secret", ['p@ss"word\\123', "it's\nsecret", "both'\"quotes"])
def test_quoted_spellings_are_replaced_too(secret, quote):
    assert Redactor({"KEY": secret}).text(quote(secret))[1:-1] == "[REDACTED:KEY]"


def test_longest_first_then_by_name():
    redactor = Redactor({"B_KEY": "abcdefgh", "A_KEY": "abcdefgh", "LONG_KEY": "abcdefghij"})
    assert redactor.text("abcdefghij abcdefgh") == "[REDACTED:LONG_KEY] [REDACTED:A_KEY]"


def test_overlapping_secrets_leave_nothing_and_labels_are_not_searched():
    redactor = Redactor({"A_KEY": "aaaaXXXX", "B_KEY": "XXXXbbbb", "C_KEY": "REDACTED"})
    assert redactor.text("aaaaXXXXbbbb") == "[REDACTED:A_KEY][REDACTED:B_KEY]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t=ghp_" + "a1" * 18 + ".", "t=[REDACTED]."),
        ("AKIA" + "Q" * 16, "[REDACTED]"),
        ("xoxb-123456789012-abc", "[REDACTED]"),
        ("sk-" + "x" * 40, "[REDACTED]"),
        ("task-" + "x" * 40, "task-" + "x" * 40),
        ("eyJhbGciOiJI.eyJzdWIiOiIx.c2ln", "[REDACTED]"),
        ("postgres://me:p@ss@db/x", "postgres://me:[REDACTED]@db/x"),
        ("http://host:8080/a@b", "http://host:8080/a@b"),
        (f"a {KEY} b", "a [REDACTED] b"),
        (repr(KEY), "'[REDACTED]'"),
        ("".join(f"E > {line}\n" for line in KEY.split("\n")), "E > [REDACTED]\n"),
        (KEY.rpartition("\n")[0], "[REDACTED]"),
    ],
)
def test_well_known_shapes(text, expected):
    assert Redactor({}).text(text) == expected


@given(st.integers(0, 300), st.integers(0, 300), st.sampled_from([0, 200_000]), st.booleans())
def test_no_part_of_a_secret_survives_the_cut(before, after, middle, early):
    redactor = Redactor({"TOKEN": "zyxwvzyxwvzyxwv"})
    gap, secret = b"." * middle, b"zyxwvzyxwvzyxwv"
    data = b"." * before + (secret + gap if early else gap + secret) + b"." * after
    head = data[: 50 + redactor.margin]
    tail = data[len(head) :][-150 - redactor.margin :]
    kept = redactor.retain(Captured(head, tail, len(data)), 50, 150)
    assert len(kept.data) <= 200
    assert not set(kept.data) & set(secret)


@pytest.mark.parametrize(
    "unit",
    [b"-----BEGIN PRIVATE KEY-----", b"://a:", b"eyJ", b"sk-", b"a://a:b@", b"eyJaaaaaaaaa."],
)
def test_hostile_output_takes_linear_time(unit):
    # A quadratic search of two megabytes would outlast any patience.
    assert (
        Redactor({"KEY": "a" * 4000 + "b"})
        .data(unit * (2_000_000 // len(unit)) + b"\n!")
        .endswith(b"!")
    )


@pytest.mark.parametrize(
    ("path", "content", "suspect"),
    [
        (".env", b"A=1", True),
        ("app/.env.local", b"A=1", True),
        (".env.example", b"A=", False),
        ("home/id_ed25519", b"x", True),
        ("home/id_ed25519.pub", b"x", False),
        ("notes.txt", KEY.encode(), True),
        ("parser.c", b'if (starts("-----BEGIN PRIVATE KEY-----")) parse();', False),
        (".npmrc", b"//registry/:_authToken=abcdefghijk", True),
        (".npmrc", b"//registry/:_authToken=${NPM_TOKEN}", False),
        ("environment.py", b"x", False),
    ],
)
def test_files_that_look_like_credentials(path, content, suspect):
    assert bool(suspicion(path, content)) == suspect
