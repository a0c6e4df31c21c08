"""The Milvus client, with a time-out on every call and its errors translated."""

import logging
import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from pymilvus import MilvusClient, MilvusException

from recallcheck.driver import Address
from recallcheck_adapters.calls import refused, too_large, unavailable

_OUTAGE_CODES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
# The client reports these under one error class, and the codes differ between server versions.
_OUTAGE = re.compile(
    r"Fail connecting|Retry timeout|not ready|unavailable|not available|not healthy|"
    r"deadline exceeded|no available shard|closed channel|Channel closed",
    re.IGNORECASE,
)
_TOO_LARGE = re.compile(r"larger than max|exceed the limit size|exceeds? .*size", re.IGNORECASE)

# The client logs each failure with a traceback before it raises, and we report it already.
_inside = threading.local()
for _name in ("pymilvus.decorators", "pymilvus.milvus_client.milvus_client"):
    logging.getLogger(_name).addFilter(lambda _: not getattr(_inside, "call", False))


class Link:
    def __init__(self, address: Address, timeout: float) -> None:
        self.timeout = timeout
        self._address = address
        self._client: MilvusClient | None = None
        self._lock = threading.Lock()

    def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        with self.calling() as client:
            return getattr(client, method)(*arguments, **{"timeout": self.timeout} | keywords)

    @contextmanager
    def calling(self) -> Iterator[MilvusClient]:
        client, _inside.call = None, True
        try:
            client = self._connected()
            yield client
        except Exception as error:
            if client is None or _is_outage(error):
                self._discard(client)  # gRPC would back off long after the server is back
                raise unavailable("Milvus", self._address, error) from None
            words = too_large if _TOO_LARGE.search(str(error)) else refused
            raise words("Milvus", self._address, error) from None
        finally:
            _inside.call = False

    def _connected(self) -> MilvusClient:
        with self._lock:
            if self._client is None:
                address = self._address
                token = address.password or address.query.get("token", "")
                self._client = MilvusClient(
                    address.origin,
                    token=f"{address.username}:{token}" if address.username else token,
                    db_name=address.path.strip("/"),
                    timeout=self.timeout,
                    dedicated=True,
                    alias=secrets.token_hex(8),  # what older clients take for `dedicated`
                    grpc_options={
                        "grpc.use_local_subchannel_pool": 1,
                        "grpc.enable_http_proxy": int(not address.is_loopback),
                    },
                )
            return self._client

    def _discard(self, client: MilvusClient | None) -> None:
        with self._lock:
            if client is self._client:
                self._client = None
        if client is not None:
            client.close()

    def close(self) -> None:
        self._discard(self._client)


def _is_outage(error: Exception) -> bool:
    if isinstance(error, grpc.RpcError):
        return error.code() in _OUTAGE_CODES
    return isinstance(error, MilvusException | ValueError) and bool(_OUTAGE.search(str(error)))
