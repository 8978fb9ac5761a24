"""Git's commits as states. Each is recorded once, and remembered."""

from functools import cached_property
from typing import TYPE_CHECKING

from aip.core import names, paths
from aip.core.errors import AipError, storable
from aip.core.model import effects, encoding
from aip.core.model.ids import ObjectId, StateId
from aip.core.model.objects import Intent
from aip.core.rules import git_index
from aip.core.workspace.observation import Settings, links_refused
from aip.shell.git.conversion import Conversion
from aip.shell.git.database import only
from aip.shell.interop import drafts
from aip.shell.interop.drafts import Draft
from aip.shell.interop.site import Site
from aip.shell.places import homes
from aip.shell.store import circumstances
from aip.shell.store.circumstances import Circumstances
from aip.shell.store.store import Store
from aip.shell.system.git_directories import git_directory
from aip.shell.workspace import listings, scopes
from aip.shell.workspace.settings import read_settings, settings_of
from aip.shell.workspace.workspace import ScanResult, Workspace

if TYPE_CHECKING:
    from aip.shell.interop.checkouts import Scanned

_TRIES = 3


class Revisions:
    """Serves one command. What a checkout writes also depends on Git's settings, AIP's rules and
    the submodules that are present, so a commit may have a state for each of several set-ups."""

    def __init__(self, store: Store, workspace: Workspace, site: Site) -> None:
        self._store, self._workspace, self.site = store, workspace, site
        self._seen: ScanResult | None = None

    def known(self, commit: str) -> StateId | None:
        for setup, state in self._states_of(commit).items():
            then = Circumstances.of_state(self._store, state)
            present = filter(self._is_checkout, [*then.projects, *then.absent])
            if setup == self._setup(tuple(present)) == self._setup(then.projects):
                return state
        return None

    def state(self, commit: str, parent: StateId | None = None) -> StateId:
        """If it is new and has no `parent`, it is recorded on a state that is likely to be near."""
        for _ in range(_TRIES - 1):
            try:
                return self.known(commit) or self._record(commit, parent)
            except AipError as error:
                if error.code != "workspace-changed":
                    raise
        return self._record(commit, parent)

    def commit_of(self, state: StateId | None) -> str | None:
        """Unless Git no longer has it."""
        noted = state and circumstances.commit_of(self._store, state)
        return self.site.git.commit(noted) if noted else None

    def left_out(self, base: StateId, tip: StateId) -> list[str]:
        """What the commits between a revision and a candidate change, and no state can hold."""
        store, then = self._store, Circumstances.of_state(self._store, tip)
        start, end = self.commit_of(base), self.commit_of(tip)
        changes = self.site.git.changes(start, end) if start and end else {}
        rules = settings_of(store, store.tree_of(tip))
        found = [path for path in changes if self.is_beyond(path, rules, then.absent)]
        return sorted({*then.left_out, *map(storable, found)})

    @property
    def hides_any(self) -> bool:
        return bool(self.site.way or self._rules.rules.lines or self.sparse)

    def is_beyond(self, path: str, rules: Settings, absent: tuple[str, ...]) -> bool:
        """Whether a state with these rules cannot hold a path of Git's."""
        own = self.site.own(path)
        if not own or self.ignores(own, rules):
            return True
        return any(each in absent for each in [own, *paths.ancestors(own)])

    def _record(self, commit: str, parent: StateId | None) -> StateId:
        from aip.shell.interop.checkouts import Checkout

        store, rules = self._store, self._rules_of(commit)
        near = self._near(parent)
        with homes.temporary(store.layout.root) as scratch:

            def checkout() -> Checkout:
                def hides(path: str) -> bool:
                    return self.is_beyond(self.site.of_git(path), rules, self.sparse)

                return Checkout(store, self.site, commit, hides, scratch)

            draft = None
            if near:
                then = Circumstances.of_state(store, near[1])
                draft = checkout().from_revision(near[0], store.tree_of(near[1]), then)
            draft = draft or checkout().from_workspace(lambda: self._observe(rules), self.sparse)
            state = self._publish(commit, draft, parent or self._parent_for(commit, near))
        if self._seen:
            self._workspace.anchor(store, self._seen, draft.tree)
            self._seen = None
        return state

    def _publish(self, commit: str, draft: Draft, parent: StateId) -> StateId:
        store = self._store
        name = f"{names.REVISION}{commit}/{self._setup(draft.circumstances.projects)}"
        if self._rules.config.snapshot.symlinks == "refuse":
            deltas = store.forest.diff(store.tree_of(parent), draft.tree)
            if links := [path for path, _, new in deltas if new and new.kind == "link"]:
                raise links_refused(dict.fromkeys(links, "?"))
        for earlier in self._states_of(commit).values():
            if store.tree_of(earlier) == draft.tree:
                with store.transaction() as txn:
                    draft.circumstances.note(txn, earlier)
                    txn.set_name(name, earlier)
                return earlier
        subject = storable(self.site.git.subject(commit)).strip()
        intent = Intent(title=subject or f"Commit {names.short(commit)}")
        return drafts.record(store, draft, parent, intent, name)

    def _states_of(self, commit: str) -> dict[str, StateId]:
        named = self._store.names(f"{names.REVISION}{commit}/")
        return {setup: StateId(ObjectId(state)) for setup, state in named.items()}

    def _near(self, parent: StateId | None) -> tuple[str, StateId] | None:
        """A stored revision of this set-up: the parent if it is one, or else the latest."""
        commits = circumstances.revisions(self._store)
        latest = (state for state in reversed(self._store.states()) if state in commits)
        state = parent if parent in commits else next(latest, None) if commits else None
        if state and self.known(commits[state]) == state and self.site.git.commit(commits[state]):
            return commits[state], state
        return None

    def _parent_for(self, commit: str, near: tuple[str, StateId] | None) -> StateId:
        """It would go with its parent, so that is a revision from its own history, or else the
        first state. Work that AIP saved on its own is not to be shared."""
        store, commits = self._store, circumstances.revisions(self._store)
        for state in [near[1], store.parent_of(near[1])] if near else ():
            earlier = self.commit_of(state) if state in commits else None
            if state and earlier and self.site.git.merge_base(earlier, commit) == earlier:
                return state
        own = {*store.states(effects.SAVED_ID), *store.states(effects.DERIVED_ID), effects.ROOT_ID}
        return next((state for state in store.states() if state not in own), effects.ROOT_ID)

    def _observe(self, rules: Settings) -> Scanned:
        """The revision's own `rules` may hide more. A workspace that cannot be read is of no
        use."""
        from aip.shell.interop.checkouts import NOTHING, Scanned

        try:
            seen = self._seen = self._workspace.observe_unedited(
                self._store, scopes.for_restoring(self._store)
            )
        except AipError as error:
            if error.code == "interrupted":
                raise
            return NOTHING
        found, odd = seen.files(), seen.files(listings.oddly_executable)
        entries = {path: self._store.forest.find(seen.tree, path) for path in odd}
        doubtful = {path for path, entry in entries.items() if not entry or entry.kind == "exec"}
        if rules.rules.lines and rules.digest != self._rules.digest:
            doubtful.update(filter(rules.ignores, found))
        return Scanned(seen.tree, found, doubtful)

    def _rules_of(self, commit: str) -> Settings:
        git, wanted = self.site.git, (paths.RULES_FILE, paths.CONFIG_FILE)
        found = git.files(commit, [self.site.of_git(name) for name in wanted])
        contents = dict(zip(found, git.read(entry.id for entry in found.values()), strict=True))
        rules, config = (contents.get(self.site.of_git(name), b"") for name in wanted)
        return Settings(rules, config)

    def ignores(self, path: str, rules: Settings) -> bool:
        return bool(paths.metadata_in(path)) or rules.ignores(path) or self._rules.ignores(path)

    def _is_checkout(self, path: str) -> bool:
        return bool(git_directory(f"{self._store.layout.root}/{path}"))

    def _setup(self, submodules: tuple[str, ...]) -> str:
        described = repr([self._conversion, self._rules.digest, self.sparse, submodules])
        return encoding.artifact_id(described.encode())[:16]

    @cached_property
    def _conversion(self) -> str:
        return Conversion(self.site.git).digest

    @cached_property
    def _rules(self) -> Settings:
        return read_settings(self._store.layout.root)

    @cached_property
    def sparse(self) -> tuple[str, ...]:
        """What a sparse checkout leaves out."""
        git = self.site.git
        if not git.is_on("core.sparsecheckout"):
            return ()
        listing = git.ask("ls-files", "-z", "-t", "--stage", *only(self.site.way))
        return git_index.parse(listing, strip=paths.join(self.site.way, ""), add="").facts.absent
