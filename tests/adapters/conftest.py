from contextlib import ExitStack, closing, contextmanager
from functools import cache

import pytest

from recallcheck import DeterministicEmbedder, ManualClock
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.serve import serve
from recallcheck.stores.normalized import view_of


@pytest.fixture(scope="module")
def new_store(server_of):
    """As `open_store`, on a shared server. An idle Milvus is busy, so a container goes sooner."""
    with ExitStack() as stack:

        @cache
        def container_of(engine):
            return stack.enter_context(serve(find_engine(engine), ServerOptions("container")))

        @contextmanager
        def new_store(
            engine, runtime, embedder=None, metric="cosine", view="normalized", clock=None
        ):
            server = (container_of if runtime == "container" else server_of)(engine)
            embedder = embedder or DeterministicEmbedder()
            with (
                closing(server.connect()) as connection,
                server.temporary_collection(connection, embedder.dim, metric, view) as driver,
            ):
                yield view_of(driver, embedder, clock or ManualClock())

        yield new_store
