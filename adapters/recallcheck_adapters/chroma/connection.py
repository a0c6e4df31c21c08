"""Collections on Chroma."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlencode, urlsplit

from chromadb.config import DEFAULT_TENANT
from chromadb.errors import NotFoundError

from recallcheck.driver import (
    Abilities,
    Address,
    Collection,
    Connection,
    Driver,
    EngineRefused,
    Parameter,
    Tuning,
)
from recallcheck_adapters.chroma.driver import ABILITIES, ChromaDriver
from recallcheck_adapters.chroma.link import Link

# Each goes into the collection's HNSW configuration under the same name.
_HNSW = (
    *("max_neighbors", "ef_construction", "ef_search"),
    *("num_threads", "batch_size", "sync_threshold"),
)
TUNING = Tuning(
    parameters=dict.fromkeys(_HNSW, Parameter()),
)


_DATABASE_SECONDS = 60.0  # to create, list or drop one
_PAGE = 250
_SPACES = {"cosine": "cosine", "dot": "ip", "l2": "l2"}
_ANY_NUMBER = 2**31 - 1


class ChromaConnection(Connection):
    tuning = TUNING

    def __init__(self, address: Address, timeout: float) -> None:
        self._link = Link(address, timeout)
        self._client = self._link.client
        self._reads_any_number = False

    @cached_property
    def abilities(self) -> Abilities:  # type: ignore[override]
        self._refuse_quotas(self._client.list_collections, offset=_ANY_NUMBER)
        return ABILITIES

    def _refuse_quotas(self, read: Callable[..., object], **nothing: Any) -> None:
        """A server with quotas refuses a limit above its own, but cuts a read that has none.

        Nothing else tells of them: the batch size that it announces leaves them out (chroma#5453).
        """
        try:
            self._link.call(read, limit=_ANY_NUMBER, **nothing)
        except EngineRefused as error:
            if "quota" not in str(error).lower():
                raise
            raise EngineRefused(
                "neither view works under quotas such as Chroma Cloud's, where a read ends at 300 "
                "rows without a word and a URI at 256 bytes. Use a Chroma server of your own, or "
                f"check your own store here with --store. Asked for any number of rows, {error}"
            ) from None

    def identify(self) -> tuple[str, None]:
        self._link.call(self._client.count_collections)
        return "Chroma", None  # its version route says 1.0.0 on every release

    def label(self, name: str) -> str | None:
        found = self._link.call(
            _if_found, self._client.get_collection, name, embedding_function=None
        )
        return None if found is None else str((found.metadata or {}).get("recallcheck", ""))

    def create(self, collection: Collection, label: str) -> None:
        _ = self.abilities  # a server that is refused gets no collection
        self._link.call(
            self._client.create_collection,
            collection.name,
            configuration={"hnsw": {"space": _SPACES[collection.metric], **collection.settings}},
            metadata={"recallcheck": label},
            embedding_function=None,
        )

    def driver(self, collection: Collection) -> Driver:
        found = self._link.call(
            self._client.get_collection, collection.name, embedding_function=None
        )
        if not self._reads_any_number:  # each kind of request has quotas of its own
            self._refuse_quotas(found.get, ids=["none"], include=[])
            self._reads_any_number = True
        max_batch = self._link.call(self._client.get_max_batch_size)
        return ChromaDriver(collection, found, max_batch, self._link)

    def drop(self, name: str) -> None:
        self._link.call(_if_found, self._client.delete_collection, name)

    def close(self) -> None:
        self._link.close()


def _if_found(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with suppress(NotFoundError):
        return function(*arguments, **keywords)
    return None


@contextmanager
def empty_database(address: Address, name: str) -> Iterator[str]:
    tenant = address.query.get("tenant", DEFAULT_TENANT)
    url = urlsplit(address.url)._replace(query=urlencode(address.query | {"database": name}))
    with closing(Link(address, _DATABASE_SECONDS)) as link:
        admin = link.client._admin_client

        def create() -> None:
            if _if_found(admin.get_database, name, tenant) is None:
                admin.create_database(name, tenant)

        link.call(create)
        try:
            yield url.geturl()
        finally:
            link.call(_if_found, admin.delete_database, name, tenant)


def collections(address: Address) -> list[str]:
    with closing(Link(address, _DATABASE_SECONDS)) as link:
        return [collection.name for collection in link.call(link.client.list_collections)]


def rows(address: Address, name: str) -> Iterator[tuple[object, ...]]:
    with closing(Link(address, _DATABASE_SECONDS)) as link:
        collection = link.call(link.client.get_collection, name, embedding_function=None)
        parts = ["documents", "metadatas", "embeddings"]
        for offset in range(0, link.call(collection.count), _PAGE):
            page = link.call(collection.get, limit=_PAGE, offset=offset, include=parts)
            vectors = [vector.tolist() for vector in page["embeddings"]]
            yield from zip(page["ids"], page["documents"], page["metadatas"], vectors, strict=True)
