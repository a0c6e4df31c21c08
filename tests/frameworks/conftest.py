import asyncio
import inspect
import secrets
from contextlib import ExitStack
from importlib.metadata import entry_points

import pytest

from recallcheck import DeterministicEmbedder, ManualClock, StoreEnv


@pytest.fixture(autouse=True, scope="session")
def _nothing_reports_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEM0_TELEMETRY", "False")
        patch.setenv("MEM0_DIR", str(tmp_path_factory.mktemp("mem0")))
        patch.setenv("ANONYMIZED_TELEMETRY", "False")
        patch.setenv("HAYSTACK_TELEMETRY_ENABLED", "False")
        patch.setenv("LANGSMITH_TRACING", "false")
        patch.setenv("LANGCHAIN_TRACING_V2", "false")
        yield


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def shipped(server_of, cleanup, tmp_path):
    """Builds the store of an entry point, by default on its embedded engine, until `cleanup`."""

    def finish(function):
        if inspect.iscoroutine(result := function()):
            asyncio.run(result)

    def build(name, url=None, embedder=None):
        engine = name.partition(".")[2]
        if engine and url is None:
            url = cleanup.enter_context(server_of(engine).private_url())
        env = StoreEnv(
            embedder=embedder or DeterministicEmbedder(8),
            clock=ManualClock(),
            metric="cosine",
            name=f"recallcheck_tmp_{secrets.token_hex(4)}",
            directory=tmp_path,
            url=url,
            _on_cleanup=lambda function: cleanup.callback(finish, function),
        )
        return entry_points(group="recallcheck.frameworks")[name].load()(env)

    return build
