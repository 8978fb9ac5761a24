"""What all the runs of one call share: the workspace as it stands, and the kind of place."""

import errno
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from aip.core import paths
from aip.core.errors import AipError, printable
from aip.core.model.ids import TreeId
from aip.core.run import placement
from aip.core.run.command import CopyOptions
from aip.core.run.placement import Mount, Purpose
from aip.core.secrets.redaction import Redactor
from aip.core.workspace.observation import Settings
from aip.shell.places import head_start, homes, layers
from aip.shell.places.belongings import Belongings
from aip.shell.places.layers import Layer
from aip.shell.places.redirection.search_paths import names_in
from aip.shell.places.state_layer import StateLayer
from aip.shell.places.survey import Survey, take_survey
from aip.shell.store.store import Store
from aip.shell.system import files, lock
from aip.shell.system.git_directories import upward
from aip.shell.system.progress import phase
from aip.shell.workspace import dotenv
from aip.shell.workspace.boundaries import Boundaries
from aip.shell.workspace.settings import read_settings
from aip.shell.workspace.workspace import ScanResult, Workspace

if TYPE_CHECKING:
    from aip.shell.places.disturbances import Disturbances

MountTrial = Callable[[Sequence[Mount]], str | None]
"""Says why some mounts cannot be had."""


class Stage:
    """Threads may share one. `can_mount` says that commands get private mounts, and `uses_views`
    that they run in views; `no_view` is why not, if they were meant to. `settings` are the
    workspace's, or None while those do not parse."""

    belongings: Belongings
    boundaries: Boundaries
    disturbances: Disturbances

    def __init__(
        self,
        source: Workspace,
        options: CopyOptions,
        purpose: Purpose,
        argvs: Sequence[Sequence[str]],
    ) -> None:
        self.source, self.purpose, self.argvs = source, purpose, argvs
        self.keeps_to_protocol = purpose in ("evaluate", "probe")
        self.words = placement.words_of(argvs)
        self.settings: Settings | None = None
        with suppress(AipError):
            settings = read_settings(source.root)
            _ = settings.rules
            self.settings = settings
        self.options = self._configured(options)
        self.cwd = self.options.cwd or ""
        self.parent = homes.parent_of(source.root)
        self.can_mount = self.uses_views = False
        self.no_view: str | None = None
        self.private: list[str] = []
        self.survey = Survey()
        self._lock = threading.Lock()
        self._surveyed = 0
        self._frozen: set[str] = set()
        self._contested: dict[TreeId, StateLayer] = {}
        self.last_scans: dict[str, ScanResult] = {}
        """Of the copies that this call has given back, by their `pool` tokens."""

    def prepare(self, store: Store, try_mounts: MountTrial, stack: ExitStack) -> None:
        options, root = self.options, self.source.root
        self._chores = stack.enter_context(ThreadPoolExecutor(2))
        self._stack = stack.enter_context(ExitStack())
        self._layers = stack.enter_context(ExitStack())
        if early := head_start.claim(root):
            self._closing(early)
        self.boundaries = Boundaries(store.layout)
        homes.note_use(store.layout, self.parent)
        in_copy = options.fresh or options.reuse or self.purpose != "check"
        wants_view = options.view or not in_copy
        wants_mounts = self.purpose != "worker" and (wants_view or options.redirect)
        problem = self._ruled_out([root]) if wants_mounts else "none is wanted"
        if not problem:
            trial = self._chores.submit(self._mount_problem, [root], try_mounts)
            self.no_view = self._survey_for_views(store, early) if wants_view else None
            problem = trial.result()
        if not self.survey.tree and self.purpose != "worker":
            self.survey = take_survey(store, self.source)
        self.belongings = Belongings(root, self.survey, self.words, os.environ, self.cwd)
        if not problem:
            for path in self.belongings.everything:
                _provide(path, stack)
            self.private = list(filter(self._can_layer, self.belongings.everything))
            problem = self._mount_problem(self.private, try_mounts) if self.private else None
        self.can_mount = not problem
        if wants_view:
            self.no_view = problem or self.no_view or self._watch_builds()
            self.uses_views = not self.no_view
        if options.view and self.no_view:
            raise AipError("unsupported-runner", f"there can be no view: {self.no_view}")

    @cached_property
    def dotenv(self) -> dict[str, str]:
        return dotenv_of(self.source.root, self.survey)

    def redactor(self, declared: Mapping[str, str] = {}) -> Redactor:
        """For all that is stored of its commands. `declared` adds to their environment."""
        return dotenv.redactor_with(self.dotenv, declared, enabled=self.options.redact)

    @property
    def top(self) -> str:
        """The workspace, or the private directory that holds it."""
        root = self.source.root
        return next((path for path in self.private if paths.within(root, path)), root)

    def layers_in(self, home: str, *, without_output: bool = False) -> list[Layer]:
        """Private ones, over all else that belongs to the workspace."""
        emptied = self.belongings.builds if without_output else []
        os.makedirs(nothing := f"{home}/nothing", exist_ok=True)
        return [
            Layer(path, f"{home}/layer{number}", lower=nothing if path in emptied else None)
            for number, path in enumerate(self.private)
            if path != self.top
        ]

    def contested_layer(self, store: Store, tree: TreeId, contested: Sequence[str]) -> StateLayer:
        """The base's version of what any rival changes, newer than the build. Views share it."""
        with self._lock:
            if tree not in self._contested:
                home = self._layers.enter_context(homes.new_home(self.parent, "view"))
                layer = self._contested[tree] = StateLayer(store, tree, home.path, self.top)
                self._layers.callback(self.later, partial(_remove, layer, home))
                layer.lay(path for path in contested if store.forest.find(tree, path))
            return self._contested[tree]

    def end_contest(self) -> None:
        """Starts to remove the contested layers, once no view uses them."""
        self._layers.close()
        self._contested.clear()

    def release(self) -> None:
        """Starts to take down what the runs shared, for a caller with other work to do."""
        self._stack.close()

    def later(self, chore: Callable[[], object]) -> None:
        """For what mostly waits on the kernel. It is done before the call returns."""
        self._chores.submit(chore)

    def unsettled(self, store: Store) -> tuple[int, Survey, list[str]]:
        """A mark for `disturbances`, a survey, and the paths that have changed since that."""
        with self._lock:
            mark, root = self.disturbances.mark(), self.source.root
            changed = self.disturbances.since(self._surveyed)
            if root in changed:
                self.disturbances.add_tree(root)
                mark = self._surveyed = self.disturbances.mark()
                if not (survey := take_survey(store, self.source)).problem:
                    self.survey, changed = survey, []
                else:
                    mark = self._surveyed = 0
            inside = {path[len(root) + 1 :] for path in changed if path.startswith(root + "/")}
            return mark, self.survey, sorted(inside | self._frozen)

    def freeze_around(self, changed: Sequence[str]) -> None:
        """A build makes ever new names, so its whole directory must be cut off."""
        above = {directory for path in changed for directory in paths.ancestors(path)}
        with self._lock:
            self._frozen |= {each for each in above if each + "/" in self.survey.ignored}

    def _configured(self, options: CopyOptions) -> CopyOptions:
        if self.settings is None or self.purpose != "check":
            return options
        run = self.settings.config.run
        if run.cwd.strip("/") not in ("", ".") and options.cwd is None:
            if not paths.is_valid(run.cwd.rstrip("/")):
                message = f"{paths.CONFIG_FILE}: run.cwd: not a path inside the workspace"
                raise AipError("invalid-config", f"{message}: {printable(run.cwd)}")
            options = replace(options, cwd=run.cwd.rstrip("/"))
        if options.view or options.fresh or options.reuse:
            return options
        return replace(options, fresh=run.place == "fresh", reuse=run.place == "reuse")

    def _ruled_out(self, targets: Sequence[str]) -> str | None:
        if sys.platform != "linux":
            return "views need Linux"
        if os.environ.get("AIP_NAMESPACES") == "0":
            return "AIP_NAMESPACES is 0"
        if not all(map(self._can_layer, targets)):
            return "a filesystem is mounted inside the workspace"
        return None

    def _mount_problem(self, targets: Sequence[str], try_mounts: MountTrial) -> str | None:
        with phase("trying mounts"), homes.temporary(self.source.root) as home:
            try:
                trial = [Layer(path, f"{home}/{n}") for n, path in enumerate(targets)]
                problem = try_mounts([layer.mount() for layer in trial])
            except OSError as cause:
                problem = cause.strerror
        return problem and f"private mounts are not available here ({problem})"

    def _can_layer(self, path: str) -> bool:
        """An overlay would hide what is mounted inside, and cannot hold its own files."""
        if paths.within(self.parent, path):
            return False
        inside = (point for point in layers.mount_points() if point.startswith(path + "/"))
        return os.path.isdir(path) and not any(inside)

    def _survey_for_views(self, store: Store, early: Disturbances | None) -> str | None:
        """Says why there can be none. A directory must be watched before it is scanned; the stamp
        cache names nearly all, which spares listing them."""
        from aip.shell.places.disturbances import Disturbances

        client = None if self.options.view else placement.daemon_client(self.words, os.environ)
        if client:
            return f"{printable(client)} works through a daemon, which would see the workspace"
        root = self.source.root
        try:
            watch = self.disturbances = early or self._closing(Disturbances(root))
            if not early:
                watch.add(self.source.known_directories())
            self.survey = take_survey(store, self.source)
            if watch.add(self.survey.directories):
                self.survey = take_survey(store, self.source)
            for path in self.survey.having("virtualenv", "dependency", "module", "other"):
                watch.add_tree(f"{root}/{path}")
        except OSError as cause:
            return _unwatchable(cause)
        return self.survey.problem and f"the workspace cannot be read: {self.survey.problem}"

    def _closing(self, watch: Disturbances) -> Disturbances:
        self._stack.callback(self.later, watch.close)
        return watch

    def _watch_builds(self) -> str | None:
        try:
            for path in self.belongings.builds:
                self.disturbances.add_tree(path)
        except OSError as cause:
            return _unwatchable(cause)
        return None


def dotenv_of(root: str, survey: Survey) -> dict[str, str]:
    return dotenv.variables(root, survey.having("dependency"))


def _remove(layer: Layer, home: homes.CopyHome) -> None:
    layer.drop()
    home.remove()


def _unwatchable(cause: OSError) -> str:
    if cause.errno == errno.ENOSPC:
        return "there are more directories than fs.inotify.max_user_watches allows"
    return f"the workspace cannot be watched: {cause.strerror}"


def _provide(directory: str, stack: ExitStack) -> None:
    """A mount needs a directory, also where a tool is yet to make one. It is locked, since calls in
    other repositories may share it, as they do pip's cache."""

    def remove(made: str) -> None:
        with suppress(OSError), files.open_directory(made) as fd:
            if lock.try_lock(fd):
                os.rmdir(made)

    with suppress(OSError):
        for path in reversed([each for each in upward(directory) if not os.path.lexists(each)]):
            os.mkdir(path)
            stack.callback(remove, path)
        if not names_in(directory):
            held = stack.enter_context(files.open_directory(directory))
            lock.try_lock(held, shared=True)
            stack.callback(lock.unlock, held)
