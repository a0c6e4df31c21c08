import gc
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import pytest

from recallcheck import EngineUnavailable
from recallcheck.agent.lent_store import LentStore
from recallcheck.hosting.other_process import Interpreter
from recallcheck.model.embedders import WordEmbedder
from recallcheck.oracle.target import Target
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.docker import daemon, why_absent
from recallcheck.runtime.registry import DEFAULT_ENGINES, find_engine
from recallcheck.runtime.serve import serve
from recallcheck_adapters.images import IMAGES
from running import RELEASES, Runner

# As root, Postgres starts through a real fork. gRPC's threads would restart there, and abort it.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
# OpenBLAS's threads spin as they start, in each of the hundreds of processes that import numpy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

_REAL = [pytest.param(name, marks=pytest.mark.integration) for name in DEFAULT_ENGINES]


def _has_images():
    try:
        with daemon() as client:
            local = filter(None, (images.local for images in IMAGES.values()))
            return not any(why_absent(client, image, pull=False) for image in local)
    except EngineUnavailable:
        return False


def _has_history():
    show = ["git", "-C", Path(__file__).parent, "show", "--quiet", *RELEASES]
    return shutil.which("git") and subprocess.run(show, capture_output=True).returncode == 0


@cache
def _left_out():
    """Markers whose tests cannot run here. RECALLCHECK_TESTS_REQUIRE names those that must."""
    required = os.environ.get("RECALLCHECK_TESTS_REQUIRE", "").split()
    needs = {
        "docker": (_has_images(), "Docker and `nox -s images`"),
        "browser": (shutil.which("chromium"), "chromium"),
        "node": (shutil.which("node"), "Node.js"),
        "history": (_has_history(), "a clone with its whole history"),
    }
    return {mark: what for mark, (met, what) in needs.items() if not met and mark not in required}


_COLLECTED = pytest.StashKey[list]()


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    config.stash[_COLLECTED] = list(items)
    for item in items:
        if any(map(item.get_closest_marker, ("docker", "browser", "node"))):
            item.add_marker("slow")
    out = [item for item in items if any(map(item.get_closest_marker, _left_out()))]
    config.hook.pytest_deselected(items=out)
    items[:] = [item for item in items if item not in out]


def pytest_collection_finish():
    """Every client is imported by now, and each collection of garbage would walk them all."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_terminal_summary(terminalreporter):
    for mark, what in _left_out().items():
        terminalreporter.line(f"NOT RUN: the tests marked `{mark}` need {what}", yellow=True)


@pytest.fixture(autouse=True, scope="session")
def _own_home(tmp_path_factory):
    """No test sees, reuses or sweeps the developer's own stores and servers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECALLCHECK_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("RECALLCHECK_PULL", "never")
        yield


@pytest.fixture
def collected(pytestconfig):
    """Every test that this run collected, selected or not."""
    return pytestconfig.stash[_COLLECTED]


@pytest.fixture
def runner(tmp_path):
    with Runner(tmp_path) as runner:
        yield runner


@pytest.fixture(scope="session")
def _lasting_interpreter():
    with closing(Interpreter(lasting=True)) as interpreter:
        yield interpreter


@pytest.fixture
def one_other_process(_lasting_interpreter, monkeypatch):
    """For sound stores: the checks that need a new process share one, as they do on an engine."""
    monkeypatch.setattr(Target, "interpreter", _lasting_interpreter)


@pytest.fixture(scope="module")
def embedded_server(request, server_of):
    """The embedded server of the engine that the test is indirectly parametrized with."""
    return server_of(request.param)


@pytest.fixture(scope="session")
def server_of():
    """One embedded server for each engine, started when it is first needed."""
    with ExitStack() as stack:
        yield cache(
            lambda name: stack.enter_context(serve(find_engine(name), ServerOptions("embedded")))
        )


@pytest.fixture(params=["memory", "file", *_REAL])
def server(request, server_of):
    return server_of(request.param)


@pytest.fixture
def word_store(server):
    with LentStore.open(server, WordEmbedder()) as store:
        yield store


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("dist"), Path(__file__).parents[1]
    subprocess.run(["uv", "build", "-q", "-p", sys.executable, "-o", folder, root], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def installed_wheel(wheel, tmp_path_factory):
    """A folder that, on PYTHONPATH, goes before the checkout."""
    folder = tmp_path_factory.mktemp("installed")
    install = ["install", "-q", "-p", sys.executable, "--no-deps", "--target", folder, wheel]
    subprocess.run(["uv", "pip", *install], check=True)
    return folder
