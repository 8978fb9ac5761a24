"""Random edits to a workspace, and what a scan with no cache must then find."""

import os
import shutil
from contextlib import suppress

from blake3 import blake3
from hypothesis import strategies as st

from aip.shell.workspace.settings import read_settings
from projects import contents

PATHS = st.lists(st.sampled_from(["a", "b", "c.log"]), min_size=1, max_size=3).map("/".join)
EDITS = st.one_of(
    st.tuples(
        st.sampled_from(["write", "write", "stealth", "replace"]),
        PATHS,
        st.sampled_from(["1", "2", "33"]),
    ),
    st.tuples(st.sampled_from(["delete", "chmod", "touch", "mkdir"]), PATHS, st.none()),
    st.tuples(st.sampled_from(["rename", "swap", "symlink", "hardlink"]), PATHS, PATHS),
    st.tuples(st.just("write"), st.just(".aipignore"), st.sampled_from(["", "*.log", "a/", "/b"])),
)


def make(root, action, name, other):
    """An edit that is impossible in the present tree is passed over."""
    path = root / name
    if any(
        parent.is_symlink() for each in (name, other or name) for parent in (root / each).parents
    ):
        return
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        match action:
            case "write" if not path.is_symlink():
                path.write_text(other)
            case "stealth" if not path.is_symlink():
                before = path.stat()
                path.write_text(other)
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            case "replace":
                (root / "temporary").write_text(other)
                os.replace(root / "temporary", path)
            case "delete":
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            case "chmod" if path.is_file():
                path.chmod(path.stat().st_mode ^ 0o100)
            case "touch":
                os.utime(path, follow_symlinks=False)
            case "mkdir":
                path.mkdir()
            case "rename":
                path.rename(root / other)
            case "swap":
                for old, new in ((name, "aside"), (other, name), ("aside", other)):
                    os.rename(root / old, root / new)
            case "symlink":
                path.symlink_to(other)
            case "hardlink":
                os.link(root / other, path, follow_symlinks=False)


def naive(root):
    settings = read_settings(str(root))
    return {
        path: (kind, blake3(data).hexdigest())
        for path, (kind, data) in contents(root).items()
        if not settings.ignores(path)
    }


def scanned(repository):
    files = {file.path: file for file in repository.files().files}
    files |= {change.path: change.after for change in repository.status().changes}
    return {
        path: ("link" if file.symlink else "exec" if file.executable else "file", file.artifact)
        for path, file in files.items()
        if file
    }
