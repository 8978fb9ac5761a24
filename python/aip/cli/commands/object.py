"""`aip object`."""

import sys
from collections.abc import Iterator

import click
import msgspec

from aip.cli.opened import repository
from aip.cli.options import OBJECT
from aip.cli.subcommand import Reply, command, wants_json
from aip.cli.terminal import paint
from aip.core.errors import plural
from aip.core.results.types import ObjectInfo


@click.group("object")
def object_command() -> None:
    """Read and verify stored objects of any type."""


@command("show", "aip object show HEAD", group=object_command)
@click.argument("identity", type=OBJECT, metavar="ID")
def show(identity: str) -> Reply:
    """Show an object's type and fields."""
    found = repository().show_object(identity)
    return Reply(found, _object_lines(found))


def _object_lines(found: ObjectInfo) -> Iterator[str]:
    yield f"{paint.bold(found.type)} {found.id}"
    for key, value in found.object.items():
        if key == "type":
            continue
        items = value if key in ("entries", "pages", "effects", "artifacts") else [value]
        for number, item in enumerate(items):
            text = paint.content(msgspec.json.encode(item).decode())
            yield f"  {'' if number else key:17} {text}"


@command("cat", "aip object cat 5d41 > file.bin", group=object_command)
@click.argument("identity", type=OBJECT, metavar="ID")
def cat(identity: str) -> Reply | None:
    """Write an object's raw bytes. In JSON they come as base64."""
    opened = repository()
    if wants_json():
        found = opened.show_object(identity)
        return Reply({"id": found.id, "type": found.type, "base64": opened.read(found.id)}, ())
    opened.stream(identity, sys.stdout.buffer.write)
    return None


@command("verify", "aip object verify --all", group=object_command)
@click.argument("identity", type=OBJECT, metavar="[ID]", required=False)
@click.option("--all", "everything", is_flag=True, help="Every object in the store, and its index.")
def verify(identity: str | None, everything: bool) -> Reply:
    """Unpack and check an object and all that it refers to."""
    if everything == (identity is not None):
        raise click.UsageError("Give either an ID or --all.")
    result = repository().verify_objects(identity)
    return Reply(result, [f"Verified {plural(result.objects, 'object')}"])
