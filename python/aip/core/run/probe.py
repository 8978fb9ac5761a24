"""The probe's messages and its default-deny policy."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from aip.core import limits
from aip.core.errors import AipError, Code, printable
from aip.core.model.ids import EvidenceId

Identifier = Annotated[str, Meta(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$(?!\n)")]
Filled = Annotated[str, Meta(min_length=1)]
Budget = Annotated[int, Meta(ge=1, le=2**53 - 1)]
Denial = Literal[
    "interface-not-authorized",
    "executable-not-authorized",
    "subcommand-not-authorized",
    "environment-not-authorized",
    "cwd-not-authorized",
]

FAULTS = ("schema-parse-failure", "forbidden-target", "budget-exhausted", "aborted", "port-failure")

# Variables that change which code a program loads, by whole name or by prefix.
_LOADS_CODE = r"""(?ix)
    PATH | ENV | IFS | CDPATH | HOME | SHELL | SHELLOPTS | BASHOPTS | PS4 | PROMPT_COMMAND
    | ZDOTDIR | FPATH | EDITOR | VISUAL | PAGER | MANPAGER | BROWSER | LESSOPEN | LESSCLOSE
    | CC | CXX | CPP | AR | LD | CFLAGS | CXXFLAGS | CPPFLAGS | LDFLAGS | CPATH | LIBRARY_PATH
    | MAKEFLAGS | MAKEFILES | GNUMAKEFLAGS | MFLAGS | GCONV_PATH | LOCPATH | NLSPATH
    | GLIBC_TUNABLES | SSH_ASKPASS
    | NODE_(OPTIONS|PATH|REPL_EXTERNAL_MODULE) | CLASSPATH | _?JAVA_.* | JDK_JAVA_OPTIONS
    | (MAVEN|GRADLE|ANT)_OPTS | GO(FLAGS|ROOT|PATH|TOOLCHAIN|ENV|PROXY) | VIRTUAL_ENV | CONDA_PREFIX
    | PYTEST_(ADDOPTS|PLUGINS) | COVERAGE_PROCESS_START | XDG_(CONFIG|DATA)_(HOME|DIRS)
    | PYTHON(?!(UNBUFFERED|HASHSEED|DONTWRITEBYTECODE|UTF8)$).* | __PYVENV_LAUNCHER__
    | RUST(C|DOC|UP|FLAGS).* | PERL.* | RUBY.* | TCL.* | PHP_?(RC|INI.*)
    | R_(LIBS|PROFILE|ENVIRON).*
    | (LD|DYLD|BASH|GIT|GEM|BUNDLE|LUA|CARGO|NPM_CONFIG|YARN|PIP|UV|PYENV|OPENSSL|DOTNET|CORECLR)_.*
"""


class _Message(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    pass


class JsonBody(_Message, frozen=True, tag_field="kind", tag="json"):
    value: Any


class TextBody(_Message, frozen=True, tag_field="kind", tag="text"):
    value: str


class AbsentBody(_Message, frozen=True, tag_field="kind", tag="absent"):
    pass


Body = JsonBody | TextBody | AbsentBody


class Channels(_Message, frozen=True):
    argument: Mapping[str, Any]
    option: Mapping[str, Any]
    environment: Mapping[str, str]
    stdin: Body


class Request(_Message, frozen=True):
    kind: Literal["cli"]
    probe_id: Identifier
    interface_id: Identifier
    operation_id: Identifier
    executable: Identifier
    subcommand_path: tuple[Identifier, ...]
    channels: Channels


class Observation(_Message, frozen=True):
    """`exit_code` is negative when a signal ended the process."""

    kind: Literal["cli"]
    probe_id: Identifier
    interface_id: Identifier
    operation_id: Identifier
    exit_code: int
    stdout: Body
    stderr: Body
    artifacts: Mapping[Identifier, Body]


class Authorization(_Message, frozen=True):
    interface_id: Identifier
    executable: Identifier
    target: Filled
    permitted_subcommand_paths: Annotated[tuple[tuple[Identifier, ...], ...], Meta(min_length=1)]
    cwd: Filled
    artifacts: Mapping[Identifier, Filled]
    max_elapsed_ms: Budget
    max_output_bytes: Budget
    permitted_environment_keys: tuple[str, ...] | None = None


class Policy(_Message, frozen=True):
    authorizations: tuple[Authorization, ...]


class Probe(Struct, frozen=True, kw_only=True):
    """`id` is the evidence. The observation is literal; the stored output is redacted."""

    id: EvidenceId
    observation: Observation


def fault(code: Code, path: str, message: str, **details: object) -> AipError:
    return AipError(code, message, details={"artifactPath": path, **details})


def denial(reason: Denial, detail: str) -> AipError:
    return fault("forbidden-target", "ProbeRequest", f"{reason}: {detail}", reason=reason)


def parse_policy(given: object) -> Policy:
    policy = _parse(given, Policy, "CommandTargetPolicy")
    for each in policy.authorizations:
        if "\0" in "".join([each.target, each.cwd, *each.artifacts.values()]):
            raise _unparsed("CommandTargetPolicy", "a path holds NUL")
    return policy


def parse_request(given: object) -> Request:
    """From JSON bytes, or from the values that they would decode to."""
    value = _decoded(given, "ProbeRequest")
    if isinstance(value, Mapping) and value.get("kind") == "api":
        raise denial("interface-not-authorized", "only cli requests are ever authorized")
    request = _parse(value, Request, "ProbeRequest")
    channels = request.channels
    if "" in channels.option or any(not name or "=" in name for name in channels.environment):
        raise _unparsed("ProbeRequest", "an option or a variable has an empty or impossible name")
    if "\0" in "".join(
        [*arguments(channels), *channels.environment, *channels.environment.values()]
    ):
        raise _unparsed("ProbeRequest", "an argument or a variable holds NUL")
    return request


def _unparsed(path: str, cause: str) -> AipError:
    return fault("schema-parse-failure", path, f"{path} is invalid: {printable(cause)}")


def _decoded(given: object, path: str) -> object:
    try:
        data = given if isinstance(given, bytes) else msgspec.json.encode(given)
        if len(data) > limits.REQUEST_BYTES:
            raise ValueError(f"it is over the limit of {limits.REQUEST_BYTES:,} bytes")
        return load_json(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise _unparsed(path, "it is not UTF-8: is it saved as UTF-16 or Latin-1?") from None
    except (ValueError, TypeError, RecursionError) as cause:
        raise _unparsed(path, str(cause)) from None


def _parse[T](given: object, shape: type[T], path: str) -> T:
    try:
        return msgspec.convert(_decoded(given, path), shape)
    except msgspec.ValidationError as cause:
        raise _unparsed(path, str(cause)) from None


def load_json(text: str) -> object:
    """Strict JSON, nested no deeper than the limit. Raises `ValueError` otherwise."""
    too_deep = ValueError(f"it is nested deeper than the limit of {limits.JSON_DEPTH} levels")
    try:
        value = msgspec.json.decode(text)
    except msgspec.DecodeError as cause:
        raise ValueError(str(cause)) from None
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(limits.JSON_DEPTH + 1):
        nests = [each for each in level if isinstance(each, list | dict)]
        if not nests:
            return value
        level = [
            item for each in nests for item in (each.values() if isinstance(each, dict) else each)
        ]
    raise too_deep


def authorize(policy: Policy, request: Request) -> Authorization:
    """The first authorization that admits the request. Anything unnamed is denied."""
    interface, executable = request.interface_id, request.executable
    found = [each for each in policy.authorizations if each.interface_id == interface]
    if not found:
        raise denial("interface-not-authorized", f"no authorization names interface {interface}")
    found = [each for each in found if each.executable == executable]
    if not found:
        raise denial("executable-not-authorized", f"{interface} is never paired with {executable}")
    found = [each for each in found if request.subcommand_path in each.permitted_subcommand_paths]
    if not found:
        words = ", ".join(request.subcommand_path)
        raise denial("subcommand-not-authorized", f"[{words}] is not permitted for {executable}")
    for each in found:
        if not _forbidden_variables(each, request):
            return each
    names = ", ".join(map(printable, _forbidden_variables(found[0], request)))
    raise denial("environment-not-authorized", f"permittedEnvironmentKeys does not list {names}")


def _forbidden_variables(authorization: Authorization, request: Request) -> list[str]:
    permitted, declared = authorization.permitted_environment_keys, request.channels.environment
    if permitted is not None:
        return [name for name in declared if name not in permitted]
    return [name for name in declared if re.fullmatch(_LOADS_CODE, name)]


def arguments(channels: Channels) -> list[str]:
    """Options as `--name [value]`, then positionals, each in the order given."""
    words = []
    for name, value in channels.option.items():
        if value is not False:
            words += [f"--{name}"] if value is True else [f"--{name}", _word(value)]
    return [*words, *map(_word, channels.argument.values())]


def _word(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        value = int(value)
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def stdin_bytes(body: Body) -> bytes | None:
    if isinstance(body, AbsentBody):
        return None
    return body.value.encode() if isinstance(body, TextBody) else msgspec.json.encode(body.value)


def body(content: bytes | None) -> Body:
    if content is None:
        return AbsentBody()
    text = content.decode(errors="replace")
    try:
        return JsonBody(load_json(text))
    except ValueError:
        return TextBody(text)
