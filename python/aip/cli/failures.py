"""Turns any failure into one error report and an exit code."""

import sys
from itertools import pairwise

import click

from aip.cli import terminal
from aip.core.errors import AipError, printable, storable

_EXIT_CODES = {"forbidden-target": 4, "budget-exhausted": 3, "aborted": 3, "port-failure": 3}


def report(failure: BaseException, arguments: list[str]) -> int:
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    # The format is read from the raw arguments, since parsing them may be what failed.
    wants_json = "--format=json" in own or ("--format", "json") in pairwise(own)
    if isinstance(failure, click.exceptions.NoArgsIsHelpError) and not wants_json:
        print(failure.format_message(), file=sys.stderr)
        return 1
    error = _as_error(failure)
    if error.code == "internal" and {"-v", "--verbose"} & {*own}:
        import traceback

        traceback.print_exception(failure)
    terminal.clear_progress()
    if wants_json:
        import json

        fields = {"code": error.code, "message": storable(error.message), "hint": error.hint}
        print(json.dumps({"ok": False, "error": {**fields, "details": error.details}}))
    else:
        paint = terminal.Palette(sys.stderr)
        lines = [f"{paint.red('error:')} " + "\n".join(map(printable, error.message.split("\n")))]
        lines += [f"{paint.cyan('hint:')} {printable(error.hint)}"] if error.hint else []
        print("\n".join(lines), file=sys.stderr)
    return _EXIT_CODES.get(error.code, 1)


def _as_error(failure: BaseException) -> AipError:
    if isinstance(failure, AipError):
        return failure
    if isinstance(failure, click.ClickException):
        context = getattr(failure, "ctx", None)
        hint = f"see `{context.command_path if context else 'aip'} --help`"
        return AipError("usage", failure.format_message(), hint)
    if isinstance(failure, KeyboardInterrupt | click.Abort):
        return AipError("interrupted", "interrupted")
    if isinstance(failure, OSError):
        return AipError("io", str(failure))
    hint = "this is a bug in AIP; run the command with -v for a traceback to report"
    return AipError("internal", f"{type(failure).__name__}: {failure}", hint)
