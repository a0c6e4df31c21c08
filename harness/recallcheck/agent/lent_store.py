"""The store that a probe lends to an agent: one collection, whose connection comes and goes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from recallcheck.driver.interface import Collection, Connection
from recallcheck.model.errors import EngineUnavailable
from recallcheck.model.protocol import Embedder, MemoryStore, ScopableStore
from recallcheck.model.time import system_clock
from recallcheck.runtime.server import Server
from recallcheck.stores.forwarding import Forwarding, ScopedStore
from recallcheck.stores.normalized import view_of


class LentStore(Forwarding):
    """An agent keeps this one handle while the probe lets go of the engine, or restarts it."""

    collection: Collection

    def __init__(self, server: Server, embedder: Embedder) -> None:
        self._server, self._embedder = server, embedder
        self._connection: Connection | None = None
        self._view: MemoryStore | None = None
        self._down = False

    @classmethod
    @contextmanager
    def open(cls, server: Server, embedder: Embedder) -> Iterator["LentStore"]:
        store = cls(server, embedder)
        made = server.temporary_collection(store._connected, embedder.dim, "cosine", "normalized")
        try:
            with made as driver:
                store.collection = driver.collection
                yield store
        finally:
            store.disconnect()

    def for_user(self, user_id: str) -> ScopableStore:
        return ScopedStore(self, user_id)

    def disconnect(self) -> None:
        """The next call connects again."""
        connection, self._connection, self._view = self._connection, None, None
        if connection is not None:
            connection.close()

    @contextmanager
    def killed(self) -> Iterator[None]:
        """The server is dead inside the block, where calls fail without waiting for a time-out."""
        assert self._server.host is not None
        self._down = True
        try:
            self._server.host.kill()
            self.disconnect()
            yield
        finally:
            self._server.start()
            self._down = False

    def _connected(self) -> Connection:
        if self._connection is None:
            self._connection = self._server.connect()
        return self._connection

    def _call(self, method: str, first: Any, *rest: Any, **keywords: Any) -> Any:
        if self._down:
            raise EngineUnavailable(f"{self._server.product} was killed and is not back yet")
        if self._view is None:
            driver = self._connected().driver(self.collection)
            self._view = view_of(driver, self._embedder, system_clock)
        return getattr(self._view, method)(first, *rest, **keywords)
