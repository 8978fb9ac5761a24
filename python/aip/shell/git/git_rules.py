"""Ask Git what it ignores, and write the same as `.aipignore` and `aip.toml`."""

import os
import stat
import subprocess

from aip.core import paths
from aip.core.errors import AipError, Code, printable
from aip.core.rules.gitignore import RulesImport, Source
from aip.core.rules.rule_files import Checkout, rewrite
from aip.shell.system.files import write_atomically

_OWN = (paths.STORE_DIR, paths.RULES_FILE, paths.CONFIG_FILE)
# Git's other variables may describe another repository, as they do inside a hook.
_INHERITED = ("GIT_CONFIG_", "GIT_EXEC_PATH")
_BY_HAND = f"or write {paths.RULES_FILE} yourself (`init(bare_rules=True)` skips the import)"


def in_checkout(root: str) -> bool:
    """Whether `root` lies anywhere in a Git working tree. Does not run Git."""
    directory = os.path.realpath(root)
    while True:
        marker = os.path.join(directory, ".git")
        if os.path.isfile(marker) or os.path.lexists(os.path.join(marker, "HEAD")):
            return True
        directory, name = os.path.split(directory)
        if name in ("", ".git"):
            return False


def import_rules(root: str) -> RulesImport:
    """Write or refresh the imported parts of the two files, leaving the rest as it is."""
    root = os.path.realpath(root)
    if not in_checkout(root):
        message = f"{printable(root)} is not in a Git checkout"
        raise AipError("git-failed", message, f"run `git init` first, {_BY_HAND}")
    try:
        ignore_file, ignore_mode = _read_own(root, paths.RULES_FILE, "invalid-ignore")
        config_file, config_mode = _read_own(root, paths.CONFIG_FILE, "invalid-config")
        checkout = Checkout([], [], [], [], [])
        pending = [""]
        while pending:
            pending += _Survey(root, pending.pop(0), checkout).run()
        files, result = rewrite(checkout, ignore_file, config_file)
        for name, content in files.items():
            mode = ignore_mode if name == paths.RULES_FILE else config_mode
            write_atomically(os.path.join(root, name), content, mode=mode)
    except OSError as cause:
        message = f"cannot import Git's ignore rules: {printable(str(cause))}"
        raise AipError("io", message, "check the permissions and the free space") from None
    return result


def _read_own(root: str, name: str, code: Code) -> tuple[bytes, int]:
    path = os.path.join(root, name)
    if not os.path.lexists(path):
        return b"", 0o644
    mode = os.lstat(path).st_mode
    if not stat.S_ISREG(mode):
        raise AipError(code, f"{name} is not a regular file", "replace it with one, or remove it")
    with open(path, "rb") as file:
        return file.read(), stat.S_IMODE(mode)


def _git(directory: str, *arguments: str, stdin: str = "", may_be_empty: bool = False) -> str:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_INHERITED)
    }
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}
    # An empty fsmonitor setting keeps Git from starting a daemon or a hook.
    argv = ["git", "-C", directory, "-c", "core.fsmonitor=", *arguments]
    try:
        done = subprocess.run(argv, input=os.fsencode(stdin), env=environment, capture_output=True)
    except OSError as cause:
        message = f"cannot run git: {cause.strerror}"
        raise AipError("git-failed", message, f"install Git, {_BY_HAND}") from None
    if done.returncode not in (0, int(may_be_empty)):
        said = os.fsdecode(done.stderr).strip().partition("\n")[0]
        message = printable(f"git {arguments[0]} failed in {directory}: {said}")
        raise AipError("git-failed", message, f"make `git status` work there, {_BY_HAND}")
    return os.fsdecode(done.stdout)


class _Survey:
    """Adds to `checkout` what one repository says of `start`, a directory below the root."""

    def __init__(self, root: str, start: str, checkout: Checkout) -> None:
        self.root, self.start, self.checkout = root, start, checkout
        self.here = os.path.join(root, start)
        self.top = self._ask("rev-parse", "--show-toplevel")
        self.prefix = self._ask("rev-parse", "--show-prefix").removesuffix("/")
        self.ignore_case = self._setting("bool", "core.ignoreCase", "false") == "true"
        self.listed: set[str] = set()
        self.repositories: set[str] = set()

    def run(self) -> list[str]:
        """Returns the submodules and other repositories inside, which have rules of their own."""
        self._list_files()
        self._read_outer_sources()
        buried = bool(self.prefix) and bool(self._ignored([""]))
        if buried:
            label = "Git ignores this whole directory"
            self.checkout.sources.append(Source(label, b"/*"))
            self.checkout.notes.append(f"{label}, so only the files that it tracks are recorded")
        return self._walk(buried)

    def _ask(self, *arguments: str) -> str:
        return _git(self.here, *arguments).removesuffix("\n")

    def _setting(self, kind: str, name: str, default: str) -> str:
        return self._ask("config", f"--type={kind}", f"--default={default}", "--get", name)

    def _list_files(self) -> None:
        for record in self._ask("ls-files", "-z", "--stage").split("\0")[:-1]:
            path = record.partition("\t")[2]
            (self.repositories if record.startswith("160000") else self.listed).add(path)
        for path in self._ask("ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]:
            (self.repositories if path.endswith("/") else self.listed).add(path.removesuffix("/"))

    def _read_outer_sources(self) -> None:
        home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        excludes = self._setting("path", "core.excludesFile", os.path.join(home, "git/ignore"))
        info = self._ask("rev-parse", "--git-path", "info/exclude")
        owner = f" of {self.start}" if self.start else ""
        self._read(f"Git's global excludes{owner}", os.path.join(self.top, excludes), self.prefix)
        self._read(f"info/exclude{owner}", os.path.join(self.here, info), self.prefix)
        names = self.prefix.split("/") if self.prefix else []
        for depth in range(len(names)):
            file = os.path.join(self.top, *names[:depth], ".gitignore")
            if not os.path.islink(file):
                label = "../" * (len(names) - depth) + ".gitignore"
                self._read(label, file, "/".join(names[depth:]))

    def _read(self, label: str, file: str, way_to_root: str = "", directory: str = "") -> None:
        if os.path.isfile(file) and os.access(file, os.R_OK):
            with open(file, "rb") as opened:
                content, directory = opened.read(), self._from_root(directory)
            source = Source(label, content, directory, way_to_root, self.ignore_case)
            self.checkout.sources.append(source)

    def _from_root(self, path: str) -> str:
        return paths.join(self.start, path) if path else self.start

    def _ignored(self, candidates: list[str]) -> set[str]:
        # The leading `./` keeps a name that starts with a colon from being read as magic.
        asked = {paths.join("./" + self.prefix, path).rstrip("/"): path for path in candidates}
        arguments = ("check-ignore", "--no-index", "-z", "--stdin")
        stdin = "".join(f"{path}\0" for path in asked)
        answer = _git(self.top, *arguments, stdin=stdin, may_be_empty=True) if asked else ""
        return {asked[path] for path in answer.split("\0")[:-1]}

    def _walk(self, buried: bool) -> list[str]:
        """Go level by level, entering an ignored directory only for the tracked files in it."""
        parents = {paths.split(path)[0] for path in self.listed | self.repositories}
        occupied = {above for parent in parents for above in paths.ancestors(parent + "/")}
        level, nested = {"": buried}, []
        while level:
            deeper: dict[str, bool] = {}
            doubtful: dict[str, os.DirEntry[str]] = {}
            for directory, is_buried in level.items():
                for entry in self._entries(directory):
                    path = paths.join(directory, entry.name)
                    is_directory = entry.is_dir(follow_symlinks=False)
                    if entry.name == ".gitignore" and not (is_buried or entry.is_symlink()):
                        self._read(self._from_root(path), entry.path, directory=directory)
                    if is_directory and path in self.repositories:
                        if os.path.lexists(os.path.join(entry.path, ".git")):
                            nested.append(self._from_root(path))
                    elif path in self.listed and (entry.is_symlink() or entry.is_file()):
                        self.checkout.shown.append(self._from_root(path))
                        if entry.is_symlink():
                            self.checkout.links.append(self._from_root(path))
                    elif not is_buried:
                        doubtful[path] = entry
                    elif is_directory and path in occupied:
                        deeper[path] = True
            ignored = self._ignored(list(doubtful))
            for path, entry in doubtful.items():
                is_directory = entry.is_dir(follow_symlinks=False)
                if path in ignored or not (is_directory or entry.is_symlink() or entry.is_file()):
                    self.checkout.hidden.append((self._from_root(path), is_directory))
                if is_directory and (path in occupied or path not in ignored):
                    deeper[path] = path in ignored
            level = deeper
        return nested

    def _entries(self, directory: str) -> list[os.DirEntry[str]]:
        path = self._from_root(directory)
        try:
            entries = sorted(os.scandir(os.path.join(self.root, path)), key=lambda e: e.name)
        except PermissionError:
            self.checkout.notes.append(f"{path}/ cannot be read: add it to {paths.RULES_FILE}")
            return []
        return [e for e in entries if e.name != ".git" and (path or e.name not in _OWN)]
