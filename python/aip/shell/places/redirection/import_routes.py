"""Follows editable installs and search paths into the source workspace."""

import os
from os.path import basename, dirname, isdir, isfile, join, lexists, realpath

from aip.core.run import redirect as core
from aip.shell.places.redirection.search_paths import (
    children_of,
    entries_of,
    files_below,
    make_link,
    names_in,
    read_text,
)

_BARE_LEVELS = 4
"""How many nested directories without a module are searched for a namespace package."""


class ImportRoutes:
    """The ways from Python's import system into the source, and where each should go instead."""

    def __init__(self, roots: core.Roots, scratch: str) -> None:
        self.roots = roots
        self.scratch = scratch
        self.metadata = scratch + "/metadata"
        self.moves: dict[str, list[str]] = {}
        self.products: dict[str, dict[str, str]] = {}
        """By directory of the copy: the ignored modules it lacks, and the directory of each."""
        self.extensions: set[str] = set()

    def add_site(self, site: str) -> bool:
        """Follow the editable installs in a `site-packages`. Does any lead to the source?"""
        targets, built, links = [], set(), False
        for entry in entries_of(site):
            if entry.name.endswith(".pth"):
                entries, finders = core.read_pth(read_text(entry.path))
                targets += [join(site, path) for path in entries]
                for finder in finders:
                    targets += core.quoted_paths(read_text(f"{site}/{finder}.py"))
            elif entry.name.endswith(".dist-info"):
                project = core.editable_project(read_text(entry.path + "/direct_url.json"))
                if project and self.roots.holds(realpath(project)):
                    rows = read_text(entry.path + "/RECORD").splitlines()
                    files = (join(site, row.rsplit(",", 2)[0]) for row in rows)
                    built |= {realpath(file) for file in files if file.endswith(core.EXTENSIONS)}
            elif entry.is_symlink():
                links = links or self.roots.records(realpath(entry.path), entry.is_dir())
        self.extensions |= built
        if links:
            self.moves[site] = [self._relink_all(site, descend=False), site]
        return any([*map(self.add, targets), built, links])

    def add(self, target: str) -> bool:
        """Follow one search path entry or mapped module. Does it lead to the source?"""
        roots, path = self.roots, realpath(target)
        if path in self.moves:
            return True
        if not roots.holds(path):
            # A workspace that is itself a package can only be watched.
            return path == dirname(roots.source) and isfile(roots.source + "/__init__.py")
        if basename(path).startswith("__editable__."):
            self.moves[path] = [self._relink_all(path, descend=True)]
            return True
        files = [path]
        if not lexists(path):
            # Setuptools maps a single module by its path without the suffix.
            files = [file for file in children_of(dirname(path)) if file.startswith(path + ".")]
        if not any(roots.records(file, not isfile(file)) for file in files or [path]):
            inside = [] if core.is_installed(path) else [*files, *files_below(path)]
            built = {file for file in inside if file.endswith(core.EXTENSIONS)}
            self.extensions |= built
            return bool(built)
        self.moves[path] = [roots.twin(path)]
        self._find_products(path.removesuffix("/__init__.py"))
        return True

    def _find_products(self, directory: str, bare: int = 0) -> None:
        roots, twin = self.roots, self.roots.twin(directory)
        entries, present = entries_of(directory), set(names_in(twin))
        bare = 0 if any(core.is_module(entry.name) for entry in entries) else bare + 1
        for entry in entries:
            is_package = entry.name.isidentifier() and entry.is_dir(follow_symlinks=False)
            if entry.name == "__pycache__":
                continue
            if entry.name in present:
                if is_package and bare < _BARE_LEVELS and roots.records(entry.path, True):
                    self._find_products(entry.path, bare)
            elif entry.name.endswith(".egg-info") and not roots.records(entry.path, True):
                make_link(entry.path, f"{self.metadata}/{entry.name}")
            elif (is_package or core.is_module(entry.name)) and self._is_product(entry.path):
                self._add_product(entry.path, twin)

    def _is_product(self, path: str) -> bool:
        if not self.roots.records(path, isdir(path)):
            return True
        # A state has no empty directories, so it lacks one that holds only ignored files.
        modules = (file for file in files_below(path) if core.is_module(basename(file)))
        return {self.roots.records(file, False) for file in modules} == {False}

    def _add_product(self, path: str, twin: str) -> None:
        self.products.setdefault(twin, {})[core.stem(path)] = dirname(path)
        if path.endswith(core.EXTENSIONS):
            self.extensions.add(path)

    def _relink_all(self, tree: str, *, descend: bool) -> str:
        destination = f"{self.scratch}/links{len(self.moves)}"
        for entry in entries_of(tree):
            if descend or entry.is_symlink():
                self._relink(entry.path, f"{destination}/{entry.name}")
        return destination

    def _relink(self, path: str, destination: str) -> None:
        """Rebuild a tree of links by whole packages, so that a state's new modules are in it."""
        children = [] if os.path.islink(path) else children_of(path)
        target = realpath(path)
        if link := next((c for c in children if c.endswith(".py") and os.path.islink(c)), None):
            target = dirname(realpath(link))
            for child in children:
                if core.is_module(basename(child)) and not os.path.islink(child):
                    self._add_product(child, self.roots.twin(target))
        elif children:
            for child in children:
                self._relink(child, f"{destination}/{basename(child)}")
            return
        if self.roots.records(target, isdir(target)):
            self._find_products(target)
            target = self.roots.twin(target)
        make_link(target, destination)
