"""Trees to measure on: generated from a fixed seed, or copied from a real project."""

import os
import random
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

_SYLLABLES = "ba con de fig get han in lo map net or pro que re set to un val wri xe".split()  # noqa: SIM905


def _words(rng: random.Random, count: int) -> list[str]:
    return ["".join(rng.choices(_SYLLABLES, k=rng.randint(1, 4))) for _ in range(count)]


def _source_files(
    root: Path, count: int, per_directory: int, size: Callable[[random.Random], int]
) -> None:
    """Text that compresses about as well as source code, in a tree of uneven depth."""
    rng = random.Random(1)
    words = _words(rng, 3000)
    forms = [
        "\t{} = {}({}, {});\n",
        "static int {}_{}(struct {} *{})\n{{\n",
        "\t/* {} {} {} {} */\n}}\n\n",
    ]
    lines = [rng.choice(forms).format(*rng.choices(words, k=4)) for _ in range(20_000)]
    directories = [root]
    while len(directories) < count // per_directory:
        parent = rng.choice(directories[: 1 + len(directories) // 8])
        directories.append(parent / f"{rng.choice(words)}{len(directories)}")
        directories[-1].mkdir()
    homes = rng.choices(directories, [rng.lognormvariate(0, 1) for _ in directories], k=count)
    for number, home in enumerate(sorted(homes)):
        wanted, start = 1 + size(rng) // 40, rng.randrange(len(lines) - 2000)
        text = "".join(rng.choices(lines[start : start + 1 + min(wanted // 4, 1999)], k=wanted))
        (home / f"{rng.choice(words)}_{number}.c").write_text(f"/* {number} */\n{text}")


def realistic(root: Path, count: int) -> None:
    _source_files(root, count, 15, lambda rng: int(rng.lognormvariate(8.4, 1.4)))


def small(root: Path, count: int) -> None:
    _source_files(root, count, 50, lambda rng: rng.randrange(400))


def flat(root: Path, count: int) -> None:
    (root / "flat").mkdir()
    _source_files(root / "flat", count, count, lambda rng: rng.randrange(400))


def huge(root: Path, count: int) -> None:
    """`count` incompressible files of 2 GiB, beside a few sources to edit."""
    realistic(root, 100)
    for number in range(count):
        with open(root / f"blob{number}.bin", "wb") as file:
            file.writelines(os.urandom(1 << 24) for _ in range(128))


SHAPES = {
    "realistic": (realistic, 20_000),
    "small": (small, 1_000_000),
    "flat": (flat, 200_000),
    "huge": (huge, 3),
}


def copy_real(source: Path, root: Path) -> None:
    """Without what Git would ignore or convert, so that every tool records the same bytes."""
    skipped = shutil.ignore_patterns(".git", ".jj", ".aip", ".aipignore", "aip.toml")
    shutil.copytree(source, root, symlinks=True, ignore=skipped, dirs_exist_ok=True)
    for name in (".gitattributes", ".gitmodules"):
        for path in list(root.rglob(name)):
            path.rename(path.with_name(name[1:] + ".txt"))
    subprocess.run(
        "git init -q && git clean -qfdX && rm -rf .git", shell=True, cwd=root, check=True
    )


def files(root: Path) -> list[str]:
    found = []
    for directory, subdirectories, names in os.walk(root):
        links = [name for name in subdirectories if os.path.islink(f"{directory}/{name}")]
        prefix = directory[len(str(root)) + 1 :]
        found += [os.path.join(prefix, name) for name in names + links]
    return sorted(found)
