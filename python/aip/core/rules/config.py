"""The shapes of `aip.toml` and of the user's `config.toml`."""

from typing import Literal

import msgspec

from aip.core.errors import AipError, printable


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class SnapshotConfig(_Table, frozen=True):
    symlinks: Literal["refuse", "record"] | None = None
    keep: tuple[str, ...] = ()


class RunConfig(_Table, frozen=True):
    with_paths: tuple[str, ...] = msgspec.field(default=(), name="with")
    place: Literal["fresh", "reuse"] | None = None
    cwd: str = ""


class JudgeConfig(_Table, frozen=True):
    tests: tuple[str, ...] = ()
    junit: tuple[str, ...] = ()
    cross: bool = False
    allow_unread: bool = False
    accept_test_changes: bool = False
    known_failures: tuple[str, ...] = ()


class VerifyConfig(_Table, frozen=True):
    commands: tuple[str, ...] = ()
    junit: bool = True


class Config(_Table, frozen=True):
    """`aip.toml`."""

    snapshot: SnapshotConfig = SnapshotConfig()
    run: RunConfig = RunConfig()
    judge: JudgeConfig = JudgeConfig()
    verify: VerifyConfig = VerifyConfig()


class Allowlist(_Table, frozen=True):
    allow: tuple[str, ...] = ()


class UserConfig(_Table, frozen=True):
    """`config.toml`."""

    verify: Allowlist = Allowlist()


def without_waivers(config: Config) -> Config:
    """Less all that loosens the judge."""
    tests = tuple(pattern for pattern in config.judge.tests if not pattern.startswith("!"))
    judge = JudgeConfig(tests=tests, junit=config.judge.junit, cross=config.judge.cross)
    return Config(judge=judge, verify=VerifyConfig(commands=config.verify.commands))


def parse[Shape: (Config, UserConfig)](content: bytes, shape: type[Shape], name: str) -> Shape:
    """Read a TOML file; `name` is what errors call it."""
    if not content:
        return shape()
    import tomllib

    try:
        return msgspec.convert(tomllib.loads(content.decode("utf-8-sig")), shape)
    except UnicodeDecodeError as cause:
        message = f"{name} is not UTF-8 at byte {cause.start}: is it saved as UTF-16 or Latin-1?"
        raise AipError("invalid-config", message, "save it as UTF-8") from None
    except RecursionError:
        raise AipError("invalid-config", f"{name} is nested too deeply") from None
    except (ValueError, msgspec.ValidationError) as cause:
        raise AipError("invalid-config", f"{name}: {printable(str(cause))}") from None
