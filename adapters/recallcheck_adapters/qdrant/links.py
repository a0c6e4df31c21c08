"""The Qdrant client, on a server or in local mode, with its errors translated."""

import inspect
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

import httpx
from pydantic import BaseModel
from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import ResponseHandlingException

from recallcheck import EngineUnavailable
from recallcheck.driver import Address, EngineRefused
from recallcheck_adapters.busy import NotServed, served, when_served
from recallcheck_adapters.calls import refused, unavailable

_KEYWORDS = inspect.signature(QdrantClient).parameters
_NO_VERSION_CHECK: dict[str, Any] = (
    {"check_compatibility": False} if "check_compatibility" in _KEYWORDS else {}
)
_LOCAL_METADATA = "metadata" in models.CreateCollection.model_fields  # from 1.16 on
# Strict mode, as Qdrant Cloud sets it, refuses a filter on a field with no index. Metadata may have
# any number of keys, so they cannot all have one. The server keeps its other limits.
_ANY_FILTER = {"unindexed_filtering_retrieve": True, "unindexed_filtering_update": True}


class ServerLink:
    product = "Qdrant"

    def __init__(self, address: Address, timeout: float) -> None:
        self._address = address
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Api key is used with an insecure connection")
            self._client = QdrantClient(
                url=address.origin,
                port=address.port or (443 if address.scheme == "https" else 6333),
                prefix=address.path.strip("/") or None,
                api_key=address.password or address.query.get("api_key"),
                timeout=math.ceil(timeout),
                **_NO_VERSION_CHECK,
                trust_env=not address.is_loopback,
                # On one machine, compressing a reply takes longer than sending it.
                metadata={"Accept-Encoding": "identity"} if address.is_loopback else {},
            )
        self._client.http.client.add_middleware(
            lambda request, send: when_served(lambda: served(send(request)), timeout)
        )

    @contextmanager
    def calling(self) -> Iterator[QdrantClient]:
        try:
            yield self._client
        except Exception as error:
            words = unavailable if _is_outage(error) else refused
            raise words(self.product, self._address, error) from None

    def request(self, method: str, path: str, body: object = None) -> Any:
        """For fields that the server has and an older client's models lack."""
        with self.calling() as client:
            reply = client.http.client.request(type_=dict, method=method, url=path, json=body)
        return reply["result"]

    def create(self, name: str, options: dict[str, Any], label: str) -> None:
        body = {key: as_json(value) for key, value in options.items()}
        body["vectors"] = body.pop("vectors_config")
        body |= {"metadata": {"recallcheck": label}, "strict_mode_config": _ANY_FILTER}
        self.request("PUT", f"/collections/{name}", body)

    def label(self, name: str) -> str:
        return _label_in(self._config(name))

    def allow_any_filter(self, name: str) -> None:
        """For a collection of ours that was created under the server's own strict mode."""
        config = self._config(name)
        strict = config.get("strict_mode_config") or {}
        refuses = strict.get("enabled") and any(strict.get(one) is False for one in _ANY_FILTER)
        if refuses and _label_in(config):
            # A key that may not change the collection can still make every other call.
            with suppress(EngineRefused):
                self.request("PATCH", f"/collections/{name}", {"strict_mode_config": _ANY_FILTER})

    def _config(self, name: str) -> dict[str, Any]:
        return dict(self.request("GET", f"/collections/{name}")["config"])

    def version(self) -> str:
        with self.calling() as client:
            return client.info().version

    def close(self) -> None:
        self._client.close()


def _label_in(config: dict[str, Any]) -> str:
    return str((config.get("metadata") or {}).get("recallcheck", ""))


def as_json(model: BaseModel) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def _is_outage(error: Exception) -> bool:
    if isinstance(error, ResponseHandlingException):
        return isinstance(error.source, httpx.TransportError)
    return isinstance(error, NotServed)


class LocalLink:
    """Local mode locks its folder and is not thread-safe, so handles share a client, in turns."""

    product = "Qdrant local mode"
    _open: ClassVar[dict[Path, "LocalLink"]] = {}
    _opening = threading.Lock()

    @classmethod
    def shared(cls, path: Path) -> "LocalLink":
        with cls._opening:
            if path not in cls._open:
                cls._open[path] = cls(path)
            cls._open[path]._users += 1
            return cls._open[path]

    def __init__(self, path: Path) -> None:
        self._path, self._users, self._turn = path, 0, threading.RLock()
        try:
            self._client = QdrantClient(path=str(path), force_disable_check_same_thread=True)
        except RuntimeError as error:
            raise EngineUnavailable(
                f"{self.product} serves one process at a time ({error})"
            ) from None

    @contextmanager
    def calling(self) -> Iterator[QdrantClient]:
        with self._turn:
            try:
                yield self._client
            except Exception as error:
                raise refused(self.product, None, error) from None

    def create(self, name: str, options: dict[str, Any], label: str) -> None:
        with self.calling() as client:
            if _LOCAL_METADATA:
                client.create_collection(name, metadata={"recallcheck": label}, **options)
            else:
                client.create_collection(name, **options)
                self._label_file(name).write_text(label, encoding="utf-8")

    def label(self, name: str) -> str:
        with self.calling() as client:
            if self._label_file(name).exists():
                return self._label_file(name).read_text(encoding="utf-8")
            metadata = getattr(client.get_collection(name).config, "metadata", None)
        return str((metadata or {}).get("recallcheck", ""))

    def _label_file(self, name: str) -> Path:
        """In the collection's own folder, which goes when it is dropped."""
        return self._path / "collection" / name / "recallcheck-label"

    def skip_syncs(self, name: str) -> None:
        """Local mode syncs the disk for each point. Throwaway data need not outlive the machine."""
        with self._turn, suppress(AttributeError):  # it has no setting for this
            local: Any = self._client._client
            database = local.collections[name].storage.storage
            database.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")

    def version(self) -> str:
        return version("qdrant-client")

    def close(self) -> None:
        with self._opening:
            self._users -= 1
            if self._users == 0:
                del self._open[self._path]
                self._client.close()
