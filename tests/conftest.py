import os
import sys

import pytest
from hypothesis import HealthCheck, Phase, settings

pytest.register_assert_rewrite("projects")

_SHARED = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
# Shrinking a failure can take minutes, so that is left to the long profile.
_UNSHRUNK = (Phase.explicit, Phase.generate)
settings.register_profile("quick", derandomize=True, max_examples=60, phases=_UNSHRUNK, **_SHARED)
settings.register_profile("long", derandomize=False, max_examples=3000, **_SHARED)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def _own_environment(tmp_path_factory, monkeypatch):
    """No test sees the caller's configuration, secrets or CI."""
    home = tmp_path_factory.mktemp("home")
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST", "LD_LIBRARY_PATH"}:
        monkeypatch.delenv(name)
    own = {"HOME": home, "AIP_RUN_DIR": home / "runs", "PATH": path, "LANG": "C.UTF-8"}
    own["GIT_CONFIG_NOSYSTEM"] = 1
    for name, value in own.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture
def project(tmp_path):
    from projects import Project

    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def _has_views(tmp_path_factory):
    from projects import Project

    project = Project(tmp_path_factory.mktemp("views"), {"a": ""})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIP_RUN_DIR", str(tmp_path_factory.mktemp("runs")))
        return not project.repo.compare(["true"], states=[project.commit()]).no_view


@pytest.fixture
def views(_has_views):
    if not _has_views:
        pytest.skip("this machine has no private mounts")


@pytest.fixture
def no_namespaces(monkeypatch):
    monkeypatch.setenv("AIP_NAMESPACES", "0")


@pytest.fixture(params=["views", "no_namespaces"])
def machine(request):
    request.getfixturevalue(request.param)


@pytest.fixture(params=["view", "covering copy", "bare copy"])
def place(request):
    """The options of a check, for each way to run one."""
    import aip

    request.getfixturevalue("no_namespaces" if request.param == "bare copy" else "views")
    return aip.CopyOptions(fresh=request.param == "covering copy")


@pytest.fixture
def checkout(tmp_path):
    """A repository with default settings, in a Git checkout that ignores `.env`."""
    from checkouts import new_checkout
    from projects import Project

    root = new_checkout(tmp_path / "checkout", {".gitignore": ".env\n", "a": "first"})
    return Project(root, {".env": "hidden value"}, bare_rules=False)


@pytest.fixture
def identity(monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
