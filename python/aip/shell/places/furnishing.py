"""Gives a copy its dependencies, as things of its own that no run can change for the user."""

import os
from collections.abc import Sequence
from contextlib import suppress

from aip.core import paths
from aip.core.run import placement
from aip.core.run.placement import Mount
from aip.shell.git.stand_in import make_stand_in
from aip.shell.places import ancestry, dependencies
from aip.shell.places.mirror import Mirror
from aip.shell.places.place import Place
from aip.shell.system.git_directories import common_directory, git_directory, is_sound
from aip.shell.system.removal import remove_tree


class Furnishing:
    """`private` is a directory for this use of the copy. `is_covered` says that mounts will hide
    the workspace, and `mounts` are those that the dependencies then need."""

    def __init__(self, copy: Place, private: str, *, is_covered: bool) -> None:
        self._copy, self._private, self._is_covered = copy, private, is_covered
        self._stage, self._source = copy.stage, copy.stage.source.root
        self.mounts: list[Mount] = []
        with suppress(FileNotFoundError):
            remove_tree(private)
        os.mkdir(private)

    def bring(self, wanted: Sequence[str]) -> dict[str, str]:
        """Gives the twins of the virtualenvs that it has put beside the copy."""
        copy, source = self._copy, self._source
        gits = [path for path in wanted if paths.split(path)[1] == paths.GIT_DIR]
        # If a path is itself a link, the copy gets what it leads to, and so cannot alter that.
        twins = {
            os.path.realpath(f"{source}/{path}"): f"{copy.root}/{path}"
            for path in wanted
            if path not in gits
        }
        stand_ins = self._stand_ins(
            [each for each in self._stage.belongings.virtualenvs if each not in twins]
        )
        mirror = Mirror({**twins, **stand_ins, source: copy.root}, self._recorded)
        mirror.reflect(twins | stand_ins, f"{copy.home.path}/mirrored")
        for path in gits:
            top = paths.split(path)[0]
            self._add_git(os.path.join(source, top), os.path.join(copy.root, top))
        if self._stage.purpose in ("check", "attempt"):
            self._add_empty_directories()
            if paths.GIT_DIR not in gits and self._stage.options.redirect:
                self._add_enclosing_git()
        return stand_ins

    def _recorded(self, target: str) -> str | None:
        copy = self._copy
        path = target.removeprefix(copy.root + "/")
        entry = copy.store.forest.find(copy.record.tree, path) if path != target else None
        return entry.kind if entry else None

    def _stand_ins(self, virtualenvs: Sequence[str]) -> dict[str, str]:
        """One that no mount protects is copied; for a single use, only if that could install."""
        stage = self._stage
        is_at_risk = self._copy.home.pooled or placement.may_install(stage.argvs)
        if self._is_covered or not stage.options.redirect or not is_at_risk:
            return {}
        home = f"{self._copy.home.path}/virtualenvs" if self._copy.home.pooled else self._private
        return {each: f"{home}/{n}/{os.path.basename(each)}" for n, each in enumerate(virtualenvs)}

    def _add_git(self, top: str, twin: str) -> None:
        with suppress(FileNotFoundError):
            remove_tree(f"{twin}/{paths.GIT_DIR}")
        if not (git := git_directory(top)) or not is_sound(git):
            return
        objects = [os.path.realpath(f"{common_directory(git)}/objects")]
        if self._is_covered:
            os.mkdir(visible := f"{self._private}/objects{len(self.mounts)}")
            self.mounts.append(Mount(visible, (objects[0],)))
            # The real path serves a copy that is kept, but Git complains of one that is hidden.
            is_hidden = top != self._source and paths.within(objects[0], self._source)
            objects = [visible] if is_hidden else [*objects, visible]
        make_stand_in(git, twin, objects)

    def _add_enclosing_git(self) -> None:
        twin = self._copy.root
        for level in ancestry.levels_above(self._source):
            twin = os.path.dirname(twin)
            if git_directory(level):
                self._add_git(level, twin)
                return

    def _add_empty_directories(self) -> None:
        copy, survey = self._copy, self._copy.survey
        ignored = (
            path for path, role in survey.ignored.items() if role == "other" and path[-1] == "/"
        )
        for path in [*survey.empty, *(p[:-1] for p in ignored if _is_empty(f"{self._source}/{p}"))]:
            if dependencies.has_room(copy.store, copy.record.tree, survey, path):
                os.makedirs(f"{copy.root}/{path}", exist_ok=True)


def _is_empty(directory: str) -> bool:
    with suppress(OSError), os.scandir(directory) as listing:
        return next(listing, None) is None
    return False
