"""What Git does between a blob and a file: line endings, encodings, and filters such as LFS.

Git does the work, in a work tree and an index of AIP's own.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from aip.core.errors import AipError
from aip.core.git import entries
from aip.core.git.entries import GitEntry, Listing
from aip.core.model import encoding
from aip.shell.git import program
from aip.shell.git.database import BLOBS, Database
from aip.shell.system.git_directories import common_directory

_SETTINGS = re.compile(r"core\.(autocrlf|eol|symlinks|ignorecase)$|filter\.|lfs\.fetch(in|ex)clude")
_COMMANDS = re.compile(r"filter\..*\.(clean|smudge|process)$")
_ATTRIBUTES = ("filter", "ident", "working-tree-encoding", "eol", "text")
_CONVERTING = re.compile(rb"\b(filter|ident|working-tree-encoding|eol=crlf)\b")
_NORMALIZING = re.compile(rb"\b(text|eol|crlf)\b")
_NO_VALUE = ("unspecified", "unset")
_ON_THE_BENCH = {
    "core.splitIndex": "false",
    "core.sparseCheckout": "false",
    "core.fileMode": "true",
    "core.safecrlf": "false",
    "apply.whitespace": "nowarn",
    "apply.ignoreWhitespace": "no",
}


class Conversion:
    def __init__(self, database: Database) -> None:
        self.database = database

    @cached_property
    def digest(self) -> str:
        """Of all that a checkout depends on, but for the commit."""
        settings = sorted(
            each for each in self.database.settings.items() if _SETTINGS.match(each[0])
        )
        described = repr([settings, self._outer_attributes, os.environ.get("GIT_LFS_SKIP_SMUDGE")])
        return encoding.artifact_id(described.encode())

    @property
    def writes_crlf(self) -> bool:
        """Whether a text file gets it without an attribute that says so."""
        eol = self.database.settings.get("core.eol", "")
        return self.database.is_on("core.autocrlf") or eol.lower() == "crlf"

    def may_convert(self, attributes: Collection[bytes]) -> bool:
        """On the way out of Git, with these `.gitattributes` files."""
        every = [*attributes, *self._outer_attributes]
        return self.writes_crlf or any(map(_CONVERTING.search, every))

    def may_clean(self, attributes: Collection[bytes]) -> bool:
        """On the way into Git."""
        every = [*attributes, *self._outer_attributes]
        is_input = self.database.settings.get("core.autocrlf") == "input"
        return is_input or self.may_convert(attributes) or any(map(_NORMALIZING.search, every))

    @cached_property
    def _outer_attributes(self) -> list[bytes]:
        user = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        named = self.database.settings.get("core.attributesfile", f"{user}/git/attributes")
        own, found = f"{common_directory(self.database.directory)}/info/attributes", []
        for path in (own, named, "/etc/gitattributes"):
            full = os.path.join(self.database.top, os.path.expanduser(path))
            with suppress(OSError), open(full, "rb") as file:
                found.append(file.read())
        return found


class Workbench:
    """A work tree and an index below `scratch`, both empty at first. Unless it `writes`, the
    objects that it makes stay there too. Without a `database`, Git works as it does outside any
    checkout."""

    def __init__(self, database: Database | None, scratch: str, *, writes: bool = False) -> None:
        self._database, home = database, f"{scratch}/{os.urandom(4).hex()}"
        self.top = f"{home}/tree"
        os.makedirs(self.top)
        settings = {"core.hooksPath": f"{home}/hooks", **_ON_THE_BENCH}
        self._options, self._variables = [], {}
        if database:
            # A filter may name a script of the project's.
            enter, own = f"cd {shlex.quote(database.top)} && ", database.settings.items()
            settings |= {key: enter + value for key, value in own if value and _COMMANDS.match(key)}
            self._options += [f"--git-dir={database.directory}", f"--work-tree={self.top}"]
            self._variables["GIT_INDEX_FILE"] = f"{home}/index"
        else:
            settings["core.autocrlf"] = "false"
        self._options += [word for each in settings.items() for word in ("-c", "=".join(each))]
        self._objects = None if writes else f"{home}/objects"

    def run(self, *arguments: str, stdin: bytes = b"") -> program.Answer:
        return program.run(self.top, [*self._options, *arguments], stdin, self._variables)

    def ask(self, *arguments: str, stdin: bytes = b"", may_find_nothing: bool = False) -> str:
        """Git goes on without a filter that fails, unless that is marked as required."""
        answer = self.run(*arguments, stdin=stdin)
        complaints = [line for line in answer.complaint.splitlines() if line.startswith("error: ")]
        if answer.status not in (0, int(may_find_nothing)) or complaints:
            said = program.last_word("\n".join(complaints) or answer.complaint)
            message = f"Git cannot write out or store a file: {said}"
            hint = "make `git checkout` work for it: check its filter, or fetch what it lacks"
            raise AipError("git-failed", message, hint)
        return answer.text

    def stage(self, staged: Mapping[str, GitEntry]) -> None:
        if staged:
            asked = program.listed(entries.rows(staged))
            self.ask("update-index", "-z", "--index-info", stdin=asked)

    def check_out(self, wanted: Listing) -> dict[str, str]:
        """Gives each one's temporary name in `top`, where a link is a file with its target."""
        self.stage(wanted)
        asked = program.listed(wanted)
        rows = self.ask("checkout-index", "--temp", "-z", "--stdin", stdin=asked).split("\0")[:-1]
        return {path: name for name, _, path in (row.partition("\t") for row in rows)}

    def converted(self, files: Sequence[str], *, writes_crlf: bool) -> dict[str, str]:
        """Those that a checkout may convert, each with the name of its filter if it has one."""
        options = ("--cached", "-z", "--stdin", *_ATTRIBUTES)
        values = self.ask("check-attr", *options, stdin=program.listed(files)).split("\0")[2::3]
        columns = [values[at :: len(_ATTRIBUTES)] for at in range(len(_ATTRIBUTES))]
        return {
            path: driver
            for path, driver, ident, charset, eol, text in zip(files, *columns, strict=True)
            if driver not in _NO_VALUE
            or ident == "set"
            or charset not in _NO_VALUE
            or (text != "unset" and (eol == "crlf" or (writes_crlf and eol != "lf")))
        }

    def add(self, files: Collection[str]) -> Listing:
        """What `git add` makes of these files of `top`."""
        if self._database and self._objects and not os.path.exists(self._objects):
            os.makedirs(f"{self._objects}/info")
            with open(f"{self._objects}/info/alternates", "wb") as file:
                file.write(os.fsencode(f"{common_directory(self._database.directory)}/objects\n"))
            self._variables["GIT_OBJECT_DIRECTORY"] = self._objects
        self.ask("update-index", "--add", "--replace", "-z", "--stdin", stdin=program.listed(files))
        added = entries.parse_index(self.ask("ls-files", "-z", "--stage"))
        return {path: added[path] for path in files if path in added}

    def write_again(self, files: Collection[str]) -> None:
        """As a checkout would under the attributes that `top` has now."""
        self.add(files)
        for path in files:
            if not entries.is_attributes(path):
                os.unlink(f"{self.top}/{path}")
        self.ask("checkout-index", "--all", "--quiet", "--force")

    def read(self, blobs: Iterable[str]) -> list[bytes]:
        asked = program.listed(blobs, "\n")
        return entries.parse_blobs(self.ask("cat-file", BLOBS, stdin=asked))

    def ignored(self, files: Collection[str]) -> set[str]:
        asked = program.listed(f"./{path}" for path in files)
        options = ("--no-index", "-z", "--stdin")
        found = self.ask("check-ignore", *options, stdin=asked, may_find_nothing=True)
        return {path.removeprefix("./") for path in found.split("\0")[:-1]}
