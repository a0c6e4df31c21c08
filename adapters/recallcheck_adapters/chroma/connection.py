"""Collections on Chroma."""

import base64
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

import chromadb
import httpx
from chromadb.config import DEFAULT_DATABASE, DEFAULT_TENANT, Settings
from chromadb.errors import NotFoundError

from recallcheck.driver import Address, Collection, Connection, Driver, Parameter, Tuning
from recallcheck_adapters.calls import refused, unavailable
from recallcheck_adapters.chroma.driver import ABILITIES, ChromaDriver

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


class ChromaConnection(Connection):
    abilities = ABILITIES
    tuning = TUNING
    _client: Any

    def __init__(self, address: Address, timeout: float) -> None:
        self._address = address
        headers = _authorization(address)
        is_tls = address.scheme == "https"
        settings = Settings(anonymized_telemetry=False, _env_file=None)  # type: ignore[call-arg]
        # Plain HTTP has no certificate to verify, and loading the trusted ones is most of its cost.
        settings.chroma_server_ssl_verify = None if is_tls else False
        with self._calling():
            # The client makes requests while it is being built, and they have no time-out.
            heartbeat = f"{address.origin}/api/v2/heartbeat"
            httpx.get(heartbeat, headers=headers, timeout=timeout, verify=is_tls).raise_for_status()
            self._client = chromadb.HttpClient(
                host=address.host,
                port=address.port or (443 if is_tls else 8000),
                ssl=is_tls,
                headers=headers,
                settings=settings,
                tenant=address.query.get("tenant", DEFAULT_TENANT),
                database=address.query.get("database", DEFAULT_DATABASE),
            )
        self._client._server._session.timeout = httpx.Timeout(timeout)  # it has no setting for this

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise unavailable("Chroma", self._address, error) from None
        except Exception as error:  # the client raises bare Exception for some server errors
            raise refused("Chroma", self._address, error) from None

    def identify(self) -> tuple[str, None]:
        with self._calling():
            self._client.count_collections()
        return "Chroma", None  # its version route says 1.0.0 on every release

    def label(self, name: str) -> str | None:
        with self._calling():
            try:
                found = self._client.get_collection(name, embedding_function=None)
            except NotFoundError:
                return None
        return str((found.metadata or {}).get("recallcheck", ""))

    def create(self, collection: Collection, label: str) -> None:
        with self._calling():
            self._client.create_collection(
                collection.name,
                configuration={
                    "hnsw": {"space": _SPACES[collection.metric], **collection.settings}
                },
                metadata={"recallcheck": label},
                embedding_function=None,
            )

    def driver(self, collection: Collection) -> Driver:
        with self._calling():
            found = self._client.get_collection(collection.name, embedding_function=None)
            return ChromaDriver(collection, found, self._client.get_max_batch_size(), self._calling)

    def drop(self, name: str) -> None:
        with self._calling(), suppress(NotFoundError):
            self._client.delete_collection(name)

    def close(self) -> None:
        if hasattr(self._client, "close"):  # older clients have none
            self._client.close()
        for client in self._client, self._client._admin_client:  # both leave their sockets open
            client._server._session.close()


@contextmanager
def empty_database(address: Address, name: str) -> Iterator[str]:
    tenant = address.query.get("tenant", DEFAULT_TENANT)
    url = urlsplit(address.url)._replace(query=urlencode(address.query | {"database": name}))
    with closing(ChromaConnection(address, _DATABASE_SECONDS)) as connection:
        admin = connection._client._admin_client
        with connection._calling():
            try:
                admin.get_database(name, tenant)
            except NotFoundError:
                admin.create_database(name, tenant)
        try:
            yield url.geturl()
        finally:
            with connection._calling(), suppress(NotFoundError):
                admin.delete_database(name, tenant)


def collections(address: Address) -> list[str]:
    with closing(ChromaConnection(address, _DATABASE_SECONDS)) as connection, connection._calling():
        return [collection.name for collection in connection._client.list_collections()]


def rows(address: Address, name: str) -> Iterator[tuple[object, ...]]:
    with closing(ChromaConnection(address, _DATABASE_SECONDS)) as connection, connection._calling():
        collection = connection._client.get_collection(name, embedding_function=None)
        parts = ["documents", "metadatas", "embeddings"]
        for offset in range(0, collection.count(), _PAGE):
            page = collection.get(limit=_PAGE, offset=offset, include=parts)
            vectors = [vector.tolist() for vector in page["embeddings"]]
            yield from zip(page["ids"], page["documents"], page["metadatas"], vectors, strict=True)


def _authorization(address: Address) -> dict[str, str]:
    if address.username:
        pair = base64.b64encode(f"{address.username}:{address.password}".encode()).decode()
        return {"Authorization": f"Basic {pair}"}
    if address.password:
        return {"Authorization": f"Bearer {address.password}", "X-Chroma-Token": address.password}
    return {}
