"""Collections on Qdrant."""

from functools import cached_property

from qdrant_client import models

from recallcheck.driver import OPERATORS, Abilities, Collection, Connection, Driver
from recallcheck_adapters.qdrant.driver import (
    LOCAL_TUNING,
    SERVER_TUNING,
    QdrantDriver,
    collection_options,
)
from recallcheck_adapters.qdrant.links import LocalLink, ServerLink

_DISTANCES = {
    "cosine": models.Distance.COSINE,
    "dot": models.Distance.DOT,
    "l2": models.Distance.EUCLID,
}


class QdrantConnection(Connection):
    def __init__(self, link: ServerLink | LocalLink) -> None:
        self._link = link
        self.tuning = LOCAL_TUNING if isinstance(link, LocalLink) else SERVER_TUNING

    @cached_property
    def abilities(self) -> Abilities:  # type: ignore[override]
        if isinstance(self._link, LocalLink):
            return Abilities(
                exact_search=True,
                filters=OPERATORS,
                lacks={"index": "local mode has no vector index"},
            )
        lacks = {}
        if tuple(int(part) for part in self._link.version().split(".")[:2]) < (1, 17):
            lacks["swap"] = "Qdrant has a full conditional upsert from 1.17 on"
        return Abilities(
            exact_search=True,
            filters=OPERATORS,
            parallel_writes=True,
            silent_swap=not lacks,
            lacks=lacks,
        )

    def identify(self) -> tuple[str, str]:
        with self._link.calling() as client:
            client.get_collections()  # the version route needs no API key
        return self._link.product, self._link.version()

    def label(self, name: str) -> str | None:
        with self._link.calling() as client:
            if not client.collection_exists(name):
                return None
        return self._link.label(name)

    def create(self, collection: Collection, label: str) -> None:
        vectors = models.VectorParams(size=collection.dim, distance=_DISTANCES[collection.metric])
        kinds = models.PayloadSchemaType
        indexes = {"owner": kinds.KEYWORD, "micros": kinds.INTEGER}
        options = {"vectors_config": vectors, **collection_options(collection)}
        self._link.create(collection.name, options, label)
        with self._link.calling() as client:
            if isinstance(self._link, ServerLink):  # local mode has no indexes
                for field, kind in indexes.items():
                    client.create_payload_index(collection.name, field, kind)

    def driver(self, collection: Collection) -> Driver:
        if isinstance(self._link, ServerLink):
            self._link.allow_any_filter(collection.name)
        elif collection.temporary:
            self._link.skip_syncs(collection.name)
        return QdrantDriver(self._link, collection, self.abilities)

    def drop(self, name: str) -> None:
        with self._link.calling() as client:
            client.delete_collection(name)

    def close(self) -> None:
        self._link.close()
