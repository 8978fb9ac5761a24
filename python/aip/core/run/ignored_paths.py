"""What the ignored paths of a workspace are to a command. Paths are marked."""

import re
from collections.abc import Callable
from typing import Literal

from aip.core import paths

Role = Literal["git", "virtualenv", "dependency", "module", "litter", "other"]
"""A `module` was generated or built into a Python package, which may not import without it.
`litter` is what no result depends on. Any `other` path is build output or data."""

_LITTER = re.compile(
    r"\.aip|__pycache__|\.(pytest|mypy|ruff)_cache|\.idea|\.vscode|\.DS_Store|\.coverage|4913"
    r"|.*(~|\.sw[a-p]x?|\.pyc|___jb_(tmp|old)___)|\.#.*|#.*#|\.(claude|cursor|codex|gemini|jj)",
    re.DOTALL,
)


def is_litter(name: str) -> bool:
    return bool(_LITTER.fullmatch(name))


def role_of(marked: str, exists: Callable[[str], bool]) -> Role:
    """`exists` answers for the workspace."""
    path = marked.removesuffix("/")
    directory, name = paths.split(path)
    if name == paths.GIT_DIR:
        return "git"
    if is_litter(name):
        return "litter"
    if name in ("node_modules", ".envrc") or (
        marked == path and re.fullmatch(r"\.env(\..*)?", name) and not exists(f"{path}/bin")
    ):
        return "dependency"
    if (marked != path or "env" in name) and exists(f"{path}/pyvenv.cfg"):
        return "virtualenv"
    if name.endswith(".egg-info") or (
        name.endswith((".py", ".so")) and exists(paths.join(directory, "__init__.py"))
    ):
        return "module"
    return "other"


def names_its_place(path: str) -> bool:
    """Whether a dependency's file may hold the absolute path of its environment or its project."""
    directory, name = paths.split(path)
    parent = paths.split(directory)[1]
    if parent == "site-packages":
        return name.endswith((".pth", ".egg-link")) or bool(re.fullmatch(r"_.*\.py", name))
    return parent in ("bin", ".bin") or name in ("direct_url.json", "RECORD", "pyvenv.cfg", ".env")
