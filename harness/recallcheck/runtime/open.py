"""`open_store` and `open_async_store`: an engine, a collection and a view in one step."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
)
from typing import ParamSpec

from recallcheck.driver.engine import InProcess
from recallcheck.driver.interface import Collection
from recallcheck.model import limits
from recallcheck.model import validation as valid
from recallcheck.model.embedders import DeterministicEmbedder
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import METRICS, Clock, Embedder, ScopableStore
from recallcheck.model.time import system_clock
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.serve import serve
from recallcheck.runtime.server import CALL_SECONDS
from recallcheck.stores.async_store import AsyncStore
from recallcheck.stores.labels import open_collection, persistent_name
from recallcheck.stores.normalized import VIEWS, view_of


@contextmanager
def open_store(
    engine: str,
    *,
    embedder: Embedder | None = None,
    metric: str = "cosine",
    view: str = "normalized",
    runtime: str = "auto",
    url: str | os.PathLike[str] | None = None,
    name: str | None = None,
    clock: Clock | None = None,
    timeout: float = CALL_SECONDS,
    single_machine: bool = False,
) -> Iterator[ScopableStore]:
    """Open a store, starting the engine unless `url` points to one.

    Without `name` the data is removed at exit. With it the data stays, and opening the same name
    again gives a second handle on it. `timeout` is the seconds that one request may take.

    `single_machine` says that every writer of `name` at `url` runs on this machine with one
    RECALLCHECK_HOME. Without it, an edit that the engine cannot make atomic is refused.
    """
    chosen = find_engine(engine)
    embedder = DeterministicEmbedder() if embedder is None else embedder
    dim = valid.integer(
        getattr(embedder, "dim", None), "embedder.dim", limits.MIN_DIM, limits.MAX_DIM
    )
    valid.choice(metric, "metric", METRICS)
    if valid.choice(view, "view", VIEWS) == "native" and chosen.is_fake:
        raise InvalidInput(f"view must be normalized for {engine}: a fake has no native view")
    if clock is not None and not callable(clock):
        raise InvalidInput("clock must be a callable that returns an aware datetime")
    timeout = valid.positive(timeout, "timeout")
    if not isinstance(single_machine, bool):
        raise InvalidInput("single_machine must be True or False")
    url = os.fspath(url) if isinstance(url, os.PathLike) else url
    if url is not None and isinstance(chosen.embedded, InProcess) and chosen.embedded.url_is_path:
        _check_path(url, engine)
    collection_name = None if name is None else persistent_name(name)

    with ExitStack() as stack:
        server = stack.enter_context(serve(chosen, ServerOptions(runtime, url), collection_name))
        connection = stack.enter_context(closing(server.connect(timeout)))
        if collection_name is None:
            driver = stack.enter_context(server.temporary_collection(connection, dim, metric, view))
        else:
            driver = open_collection(connection, Collection(collection_name, dim, metric, view))
        # Even a loopback address may be a tunnel's, to a server that other machines write to.
        others_may_write = name is not None and url is not None and chosen.remote is not None
        yield view_of(
            driver, embedder, clock or system_clock, single_machine or not others_may_write
        )


def _check_path(url: object, engine: str) -> None:
    # The message does not quote it: a server's URL, given by mistake, may hold a password.
    if not isinstance(url, str) or not url or "://" in url or "\0" in url:
        raise InvalidInput(f"url must be the path of a file or directory for the {engine} engine")


_Arguments = ParamSpec("_Arguments")


def _for_asyncio(
    opener: Callable[_Arguments, AbstractContextManager[ScopableStore]],
) -> Callable[_Arguments, AbstractAsyncContextManager[AsyncStore]]:
    @asynccontextmanager
    async def open_async_store(
        *arguments: _Arguments.args, **keywords: _Arguments.kwargs
    ) -> AsyncIterator[AsyncStore]:
        """As `open_store`, for `async with`. The store's methods are `async`."""
        # With one thread, closing waits its turn behind an opening that was cancelled.
        thread, stack = ThreadPoolExecutor(1), ExitStack()
        try:
            opening = thread.submit(stack.enter_context, opener(*arguments, **keywords))
            yield AsyncStore(await asyncio.wrap_future(opening))
        finally:
            closing = thread.submit(stack.close)
            thread.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closing))

    return open_async_store


open_async_store = _for_asyncio(open_store)
