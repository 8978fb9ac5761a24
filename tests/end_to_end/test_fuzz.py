"""Any input to a parser that we wrote gives a value or a named refusal."""

import json
import os
import re
import tempfile
import tomllib
from pathlib import Path

import jsonschema
import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from aip.core import durations
from aip.core.errors import AipError
from aip.core.model import effects, encoding, validity
from aip.core.model.objects import Decision, Entry, Object, Tree
from aip.core.rules import config
from aip.core.rules.ignore import Rules, read_lines
from aip.core.run import probe
from aip.shell.system import engine, files
from aip.shell.system.progress import silent
from aip.shell.workspace import stamps
from packs import record, zeros
from probes import policy
from projects import SCHEMAS

REQUEST = {
    "kind": "cli",
    "probeId": "p",
    "interfaceId": "i",
    "operationId": "o",
    "executable": "tool",
    "subcommandPath": ["run"],
    "channels": {"argument": {}, "option": {}, "environment": {}, "stdin": {"kind": "absent"}},
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


def spelled_from(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map(pieces[0][:0].join)


@st.composite
def mutations(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.sampled_from([0, 1, 1, 8, 999]))] = draw(st.binary(max_size=8))
    return bytes(data)


@given(
    spelled_from(*(bytes([b]) for b in b"ab*?[]^-/!\\#. \n\r\0\xff"), b"**", b"\xef\xbb\xbf"),
    st.lists(st.sampled_from(["a", "b", "ab", "-", "é"]), min_size=1, max_size=3),
)
def test_ignore_rules(content, segments):
    try:
        rules = Rules(read_lines(content))
    except AipError as error:
        assert error.code == "invalid-ignore"
        assert ".aipignore" in error.message
        return
    path = "/".join(segments)
    assert rules.line(path) in (None, *rules.lines)
    assert rules.line(".aipignore") is None
    if rules.line(path, is_directory=True):
        assert rules.line(path + "/below")


@given(spelled_from(*"019.+-e _hms٣", "ms", "µs", "9" * 400) | st.text(max_size=6))
def test_durations(text):
    try:
        seconds = durations.parse(text)
    except AipError as error:
        assert error.code == "invalid-argument"
    else:
        assert 0 <= seconds <= durations.LONGEST


@given(st.integers(0, 999), st.integers(0, 59), st.integers(0, 59_999))
def test_durations_add_up(hours, minutes, milliseconds):
    expected = hours * 3600 + minutes * 60 + milliseconds / 1000
    assert durations.parse(f"{hours}h{minutes}m{milliseconds}ms") == pytest.approx(expected)


CONFIG = b'[snapshot]\nsymlinks = "record"\nkeep = ["a"]\n[verify]\njunit = false\n'


@given(mutations(CONFIG))
@example(CONFIG)
def test_configuration(content):
    try:
        parsed = config.parse(content, config.Config, "aip.toml")
    except AipError as error:
        assert (error.code, error.message[:8]) == ("invalid-config", "aip.toml")
    else:
        written = tomllib.loads(content.decode("utf-8-sig"))
        held = json.loads(msgspec.json.encode(parsed))
        assert all(table.items() <= held[name].items() for name, table in written.items())


@given(st.data())
def test_stamp_cache(data):
    cache = stamps.StampCache()
    cache.directories, cache.anchor = {"": (bytes(16), b"a\0", bytes(16), b"", b"")}, "a" * 64
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "stamps")
        stamps.save(str(path), cache)
        sound = path.read_bytes()
        path.write_bytes(harmed := data.draw(mutations(sound)))
        loaded = stamps.load(str(path), stamps.StampCache())
    assert vars(loaded) == vars(cache if harmed == sound else stamps.StampCache())


def read_pack(content):
    """The ID and the bytes, or None, of each record that a survey finds."""
    with tempfile.TemporaryDirectory() as directory, files.open_directory(directory) as packs:
        Path(directory, "00000001.pack").write_bytes(content)
        places = engine.survey(packs, 1, silent)
        loaded = engine.load_records(packs, places, encoding.CONTEXT)
        faulty = engine.Audit(packs, places, True).wait(silent)
    assert len(faulty) == loaded.count(None)
    return [(place[0].hex(), data) for place, data in zip(places, loaded, strict=True)]


def pack_of(contents):
    with tempfile.TemporaryFile() as file:
        records = [(bytes.fromhex(encoding.artifact_id(each)), 0, each) for each in contents]
        engine.Appender(file.fileno(), 1, 0).add(records, silent)
        return os.pread(file.fileno(), 1 << 20, 0)


@given(st.data())
def test_damaged_packs(data):
    records = {each: pack_of([each]) for each in (b"", b"AIPR", b"text " * 40, bytes(range(99)))}
    harmed = data.draw(mutations(b"".join(records.values())))
    survivors = {(encoding.artifact_id(k), k) for k, packed in records.items() if packed in harmed}
    assert set(read_pack(harmed)) == survivors


@given(mutations(zeros(2)), st.sampled_from([0, 1, 256 << 10, 2**64 - 1]))
@example(zeros(2), 256 << 10)
@example(zeros(2), 1)
def test_records_with_a_right_checksum(frames, size):
    content = bytes(256 << 10)
    identity = encoding.artifact_id(content)
    [(_, data)] = read_pack(record(bytes.fromhex(identity), 0, size, frames))
    assert data in (None, content)
    if size != len(content) or frames == zeros(2):
        assert (data == content) == (size == len(content))


OBJECTS = [effects.ROOT, Tree(entries=(Entry("a", "file", "0" * 64, 1),))]
OBJECTS += [Decision(chosen="1" * 64, reason="Why")]


def respelled(value):
    """The same JSON value, in bytes that are nearly canonical."""
    plain = json.loads(encoding.encode(value))
    backward = dict(reversed(plain.items()))
    spellings = [json.dumps(each, separators=(",", ":")) for each in (backward, plain | {"x": 1})]
    return st.sampled_from([json.dumps(plain), *spellings]).map(str.encode)


ENCODED = st.sampled_from(OBJECTS).map(encoding.encode)


@given(ENCODED | ENCODED.flatmap(mutations) | st.sampled_from(OBJECTS).flatmap(respelled))
def test_objects(data):
    """The standard library says what the bytes mean, and whether they are canonical."""
    try:
        value = validity.parse("0" * 64, data, Object)
    except AipError as error:
        assert error.code == "invalid-object"
        assert data not in map(encoding.encode, OBJECTS)
    else:
        plain = json.loads(data)
        canonical = json.dumps(plain, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        assert canonical.encode() == data
        known = {"type", *value.__struct_encode_fields__}
        assert plain["type"] in ("evidence", "decision") or plain.keys() <= known
        assert all(
            re.fullmatch("[0-9a-f]{64}", key)
            for keys in validity.references(value).values()
            for key in keys
        )


@st.composite
def requests(draw):
    request = json.loads(json.dumps(REQUEST))
    channels = request["channels"]
    where = draw(st.sampled_from([request, channels, *channels.values()]))
    where[draw(st.sampled_from([*where, "new", "", "a=b"]))] = draw(JSON)
    return json.dumps(request).encode()


@given(requests() | mutations(json.dumps(REQUEST).encode()))
def test_probe_requests(data):
    try:
        request = probe.parse_request(data)
    except AipError as error:
        assert error.code in ("schema-parse-failure", "forbidden-target")
        assert error.details["artifactPath"] == "ProbeRequest"
    else:
        assert all(b"\0" not in word.encode() for word in probe.arguments(request.channels))


@st.composite
def policies(draw):
    given = policy()
    [allowed] = given["authorizations"]
    where = draw(st.sampled_from([given, allowed, allowed, allowed["artifacts"]]))
    likely = st.sampled_from(["a", "A", "", "a\0", 0, 7, [["a"]], [[]], ["a"]])
    where[draw(st.sampled_from([*where, "new", "permittedEnvironmentKeys"]))] = draw(likely | JSON)
    return json.dumps(given).encode()


@given(policies() | mutations(json.dumps(policy()).encode()))
@example(json.dumps(policy()).encode())
@example(json.dumps(policy(target="a\0")).encode())
def test_a_policy_is_accepted_exactly_if_it_fits_the_published_schema(data):
    try:
        given = json.loads(data.decode("utf-8-sig"))
        json.dumps(given, ensure_ascii=False).encode()
    except ValueError:
        given = None
    schema = jsonschema.Draft202012Validator(SCHEMAS | {"$ref": "#/$defs/probe-policy"})
    try:
        parsed = probe.parse_policy(data)
    except AipError as error:
        assert error.code == "schema-parse-failure"
        assert error.details["artifactPath"] == "CommandTargetPolicy"
        # JSON Schema also takes 7.0 for an integer.
        assert not schema.is_valid(given) or re.search("NUL|got `float`", error.message)
    else:
        assert (
            schema.is_valid(given)
            and rb"\u0000" not in msgspec.json.encode(parsed).partition(b"permittedEnv")[0]
        )
        unset = {"permittedEnvironmentKeys": None}
        expected = [unset | each for each in given["authorizations"]]
        assert json.loads(msgspec.json.encode(parsed)) == {"authorizations": expected}
