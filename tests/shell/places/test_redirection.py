"""Real Pythons, in virtualenvs that hold the files each build backend writes."""

import importlib.util
import json
import os
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from aip.core.rules.ignore import Rules
from aip.core.run.redirect import Roots
from aip.shell.places.redirection.environment import redirect

RULES = Rules(dict(enumerate([".venv", "build", "*.so", "_version.py", "__pycache__"], 1)))
BASE = os.path.realpath(sys.executable)
SITE = f"lib/python3.{sys.version_info.minor}{'t' * ('t' in sys.abiflags)}/site-packages"
SHOW = "import demo.calc; print(demo.calc.WHERE)"

SETUPTOOLS_FINDER = """
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from os.path import exists

MAPPING = %r
NAMESPACES = %r

class _EditableFinder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name in NAMESPACES:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = NAMESPACES[name]
            return spec
        if name in MAPPING:
            for file in (MAPPING[name] + "/__init__.py", MAPPING[name] + ".py"):
                if exists(file):
                    return spec_from_file_location(name, file)
        elif (parent := name.rpartition(".")[0]) in MAPPING:
            return PathFinder.find_spec(name, [MAPPING[parent]])

def install():
    sys.meta_path.append(_EditableFinder)
"""
EDITABLES_REDIRECTOR = """
from importlib.util import spec_from_file_location

class RedirectingFinder:
    _redirections = {}

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name in cls._redirections:
            return spec_from_file_location(name, cls._redirections[name])
"""


def write(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


class Project:
    def __init__(self, root):
        self.root = root
        self.source, self.copy = root / "it's source", root / "copy"
        self.environment = {"PATH": "/usr/bin:/bin", "HOME": str(root / "home")}
        for tree, where in ((self.source, "workspace"), (self.copy, "state")):
            for module in ("demo/calc.py", "space/part.py", "single.py"):
                write(tree / "src" / module, f"WHERE = {where!r}")
            write(tree / "src/demo/__init__.py")
        self.runs = 0

    def install(self, mode="pth", *, at=None, activate=True):
        self.venv = at or self.source / ".venv"
        self.site = site = self.venv / SITE
        self.python = self.venv / "bin/python"
        configuration = f"home = {os.path.dirname(BASE)}\ninclude-system-site-packages = false\n"
        write(self.venv / "pyvenv.cfg", configuration)
        # The form that pip and uv give a console script when the path has a space.
        script = f"#!/bin/sh\n'''exec' \"{self.python}\" \"$0\" \"$@\"\n' '''\n{SHOW}\n"
        write(self.venv / "bin/show", script, 0o755)
        self.python.symlink_to(BASE)
        site.mkdir(parents=True)
        if activate:
            self.environment["PATH"] = f"{self.venv}/bin:/usr/bin:/bin"
        src = self.source / "src"
        if mode == "pth":
            write(site / "demo.pth", str(src))
        elif mode == "finder":
            mapping = {name: str(src / name) for name in ("demo", "single", "space")}
            name = "__editable___demo_1_finder"
            write(site / f"{name}.py", SETUPTOOLS_FINDER % (mapping, {"space": [f"{src}/space"]}))
            write(site / "__editable__.demo-1.pth", f"import {name}; {name}.install()")
        elif mode == "strict":
            tree = self.source / "build/__editable__.demo-1-py3-none-any"
            for file in src.rglob("*.py"):
                (link := tree / file.relative_to(src)).parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
            write(site / "__editable__.demo-1.pth", f"{tree}\n")
        elif mode == "editables":
            write(site / "editables/redirector.py", EDITABLES_REDIRECTOR)
            write(site / "_editable_impl_demo.pth", "import _editable_impl_demo")
            write(
                site / "_editable_impl_demo.py",
                "import sys; from editables.redirector import RedirectingFinder as F\n"
                f"sys.meta_path.append(F); F._redirections['demo'] = {f'{src}/demo/__init__.py'!r}",
            )
        elif mode == "symlink":
            (site / "demo").symlink_to(src / "demo")

    def redirect(self, program="sh", *arguments):
        self.runs += 1
        (scratch := self.root / f"run's {self.runs}").mkdir()
        space = Roots(
            str(self.source),
            str(self.copy),
            lambda path, folder: RULES.line(path, is_directory=folder) is not None,
        )
        return redirect(self.environment, str(program), space, str(scratch), arguments)

    def run(self, program, *arguments, differing=()):
        """The last line that the command prints, and the cause for distrusting it."""
        led = self.redirect(program, *arguments)
        done = subprocess.run(
            [led.program, *arguments],
            env=led.environment,
            cwd=self.copy,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert "sitecustomize" not in done.stdout and ".pth" not in done.stdout
        return done.stdout.splitlines()[-1], led.wrong_code(lambda: differing)

    def code(self, code, **options):
        return self.run("python", "-c", code, **options)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve())


def missing(module):
    return f"ModuleNotFoundError: No module named {module!r}", None


def test_nothing_changes_when_nothing_leads_to_the_source(project):
    project.install("none")
    project.environment |= {
        "PYTHONPATH": f"src::{project.source}2:{project.source}/build",
        "GIT_DIR": "/elsewhere/.git",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    led = project.redirect(project.python)
    assert led.environment == project.environment
    assert (led.program, led.names) == (str(project.python), ())
    assert led.wrong_code(list) is None


@pytest.mark.parametrize("mode", ["pth", "finder", "strict", "editables", "symlink"])
def test_an_editable_install_gives_the_states_modules_and_the_workspaces_products(project, mode):
    write(project.source / "src/demo/_version.py", "NUMBER = 7")
    write(project.source / "src/demo/generated/_version.py", "NUMBER = 8")
    write(project.source / "src/demo/deleted.py")
    write(project.copy / "src/demo/added.py")
    project.install(mode)
    imports = "import demo.added, demo._version as v, demo.generated._version as w"
    assert project.code(f"{imports}; assert v.NUMBER < w.NUMBER; {SHOW}") == ("state", None)
    assert project.code("import demo.deleted") == missing("demo.deleted")
    assert not (project.source / "src/demo/__pycache__").exists()
    assert project.redirect().names == ("editable-install",)


@pytest.mark.parametrize("mode", ["pth", "finder", "strict", "editables", "symlink"])
def test_a_deleted_package_is_gone(project, mode):
    write(project.source / "src/demo/_version.py")
    project.install(mode)
    shutil.rmtree(project.copy / "src/demo")
    if mode == "symlink":
        assert "loaded from the workspace" in project.code(SHOW)[1]
    else:
        assert project.code(SHOW) == missing("demo")


@pytest.mark.parametrize("mode", ["pth", "finder", "strict"])
def test_namespace_packages_and_single_modules(project, mode):
    project.install(mode)
    code = "import space.part, single; print(space.part.WHERE, single.WHERE)"
    assert project.code(code) == ("state state", None)
    (project.copy / "src/space/part.py").unlink()
    (project.copy / "src/single.py").unlink()
    assert project.code("import space.part") == missing("space.part")
    assert project.code("import single") == missing("single")


@pytest.mark.parametrize(
    "command",
    [
        "show",
        "PYTHONPATH=tests show",
        'PYTHONPATH=tests python -B -c "$0"',
        'python -I -c "$0"',
        'env -i "$(command -v python)" -c "$0"',
        *(
            'python -c "import subprocess, sys; subprocess.run('
            f"[sys.executable, '-E', '-c', '$0'], env={{}}, close_fds={close})\""
            for close in (True, False)
        ),
    ],
)
def test_children_that_drop_the_environment_are_still_led(project, command):
    project.install()
    assert project.run("sh", "-c", command, SHOW) == ("state", None)


def test_python_still_sees_its_own_virtualenv(project):
    project.install()
    project.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    code = (
        "import sys; print(sys.executable, sys.prefix, sys.pycache_prefix, sys.dont_write_bytecode)"
    )
    assert project.code(code) == (f"{project.python} {project.venv} None True", None)
    assert project.code(f"import sys; print(sys.path.count({str(project.site)!r}))")[0] == "1"
    led = project.redirect()
    assert led.original(shutil.which("show", path=led.environment["PATH"])) == (
        f"{project.venv}/bin/show"
    )


def test_a_virtualenv_that_only_the_command_names(project):
    project.install(at=project.root / "outside", activate=False)
    assert project.run(project.venv / "bin/show") == ("state", None)
    assert project.run(project.python, "-I", "-c", SHOW) == ("state", None)
    assert project.run("sh", "-c", f"{project.venv}/bin/show") == ("state", None)


def test_a_virtualenv_in_the_source_that_is_not_on_path(project):
    project.install(activate=False)
    write(project.copy / "check", f'#!/bin/sh\n"{project.venv}/bin/show"', 0o755)
    assert project.run("./check") == ("state", None)


def test_a_virtualenv_brought_into_the_copy(project):
    project.install("finder")
    shutil.copytree(project.venv, project.copy / ".venv", symlinks=True)
    assert project.run(".venv/bin/show") == ("state", None)
    assert project.run(".venv/bin/python", "-I", "-c", SHOW) == ("state", None)
    assert project.code(SHOW) == ("state", None)


def test_a_user_site_install(project):
    write(project.root / "user" / SITE / "demo.pth", f"{project.source}/src")
    project.environment["PYTHONUSERBASE"] = f"{project.root}/user"
    project.environment["PATH"] = f"{os.path.dirname(BASE)}:/usr/bin:/bin"
    command = f'PYTHONPATH=tests {os.path.basename(BASE)} -c "$0"'
    assert project.run("sh", "-c", command, SHOW) == ("state", None)


def test_an_install_behind_a_pyenv_shim(project):
    project.install(at=project.root / "pyenv/versions/one", activate=False)
    shim = '#!/bin/sh\nexec "${0%/*}/../versions/one/bin/python" "$@"'
    write(project.root / "pyenv/shims/python", shim, 0o755)
    project.environment["PATH"] = f"{project.root}/pyenv/shims:/usr/bin:/bin"
    assert project.run("sh", "-c", 'PYTHONPATH=tests python -c "$0"', SHOW) == ("state", None)


@pytest.mark.parametrize("mode", ["pth", "strict"])
def test_a_python_that_misses_the_hook_is_caught(project, mode):
    project.install(mode)
    project.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    assert project.run("sh", "-c", 'PYTHONPATH=tests "$0"', f"{project.venv}/bin/show") == (
        "workspace",
        "recorded Python code was loaded from the workspace: src/demo/__init__.py and 1 more",
    )


def test_code_loaded_by_its_path_in_the_workspace_is_caught(project):
    project.install("none")
    script = project.source / "src/single.py"
    write(script, "import os; print('ran', flush=True); os._exit(0)")
    cause = "recorded Python code was loaded from the workspace: src/single.py"
    assert project.run("python", str(script)) == ("ran", cause)


@pytest.mark.parametrize("place", ["in place", "site-packages", "brought along"])
def test_an_extension_from_the_workspace_needs_the_same_sources(project, place):
    specs = map(importlib.util.find_spec, ("_statistics", "_lsprof", "_testbuffer", "_ctypes"))
    spec = next((spec for spec in specs if spec and spec.has_location), None)
    if spec is None:
        pytest.skip("this Python has no extension module to borrow")
    project.install()
    file, module = Path(spec.origin).name, f"demo.{spec.name}"
    home = project.site / "native" if place == "site-packages" else project.source / "src/demo"
    home.mkdir(exist_ok=True)
    shutil.copy(spec.origin, home)
    if place == "brought along":
        shutil.copy(spec.origin, project.copy / "src/demo")
    if place == "site-packages":
        module = f"native.{spec.name}"
        code = f"import {module}; {SHOW}"
        assert project.code(code, differing=["lib.rs"]) == ("state", None)
        record = {"url": project.source.as_uri(), "dir_info": {"editable": True}}
        write(project.site / "demo-1.dist-info/direct_url.json", json.dumps(record))
        write(project.site / "demo-1.dist-info/RECORD", f"native/{file},sha256=x,1\n")
    cause = f"{file} was built in the workspace, but the state differs in lib.rs"
    assert project.code(f"import {module}; {SHOW}", differing=["lib.rs"]) == ("state", cause)
    assert project.code(f"import {module}; {SHOW}", differing=["calc.py"]) == ("state", None)
    assert project.code(SHOW, differing=["lib.rs"]) == ("state", None)


def test_the_workspaces_bytecode_is_never_used(project):
    project.install()
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(project.source / "src/demo/calc.py", invalidation_mode=unchecked)
    assert project.code(SHOW) == ("state", None)
    (project.copy / "src/demo/calc.py").unlink()
    assert project.code(SHOW) == missing("demo.calc")


def test_a_shadowed_sitecustomize_still_runs_and_comes_from_the_state(project):
    project.install()
    write(project.source / "src/sitecustomize.py", "WHERE = 'workspace'")
    write(project.copy / "src/sitecustomize.py", "WHERE = 'state'")
    assert project.code("import sitecustomize as s; print(s.WHERE)") == ("state", None)


def test_search_paths_and_the_program_are_led_through_any_spelling(project):
    project.install("none")
    (alias := project.root / "alias").symlink_to(project.source)
    write(project.source / "src/demo/_version.py")
    project.environment["PATH"] += f":{alias}/tools::bin"
    project.environment |= {"NODE_PATH": f"{alias}:/lib", "PYTHONPATH": f"{alias}/src/"}
    led = project.redirect(alias / "tools/run")
    assert led.program == f"{project.copy}/tools/run"
    assert led.environment["PATH"] == f"{project.venv}/bin:/usr/bin:/bin:{project.copy}/tools::bin"
    assert led.environment["NODE_PATH"] == f"{project.copy}:/lib"
    assert led.names == ("NODE_PATH", "PATH", "PYTHONPATH", "program")
    assert project.code(f"import demo._version; {SHOW}") == ("state", None)


def test_git_variables_of_a_linked_worktree_are_dropped(project):
    git = project.root / "main/.git"
    write(git / "worktrees/one/commondir", "../..\n")
    write(project.source / ".git", f"gitdir: {git}/worktrees/one\n")
    kept = project.environment | {"GIT_AUTHOR_NAME": "A"}
    project.environment = kept | {"GIT_DIR": f"{git}/worktrees/one", "GIT_PREFIX": ""}
    led = project.redirect()
    assert (led.environment, led.names) == (kept, ("GIT_DIR", "GIT_PREFIX"))
    project.environment = kept | {"GIT_OBJECT_DIRECTORY": f"{git}/objects"}
    assert project.redirect().environment == kept
