"""The Chroma client, with a time-out on every request and its errors translated."""

from collections.abc import Callable
from typing import Any, TypeVar

import httpx
from chromadb.api.client import Client

from recallcheck.driver import Address
from recallcheck_adapters.busy import NotServed, served, when_served
from recallcheck_adapters.calls import refused, unavailable
from recallcheck_adapters.client_arguments import chroma_at

_T = TypeVar("_T")


class _Client(Client):
    """It has no setting for a time-out or a hook, and makes requests while it is being built."""

    def __init__(self, address: Address, timeout: float) -> None:
        given = chroma_at(address)
        settings = given["settings"]
        settings.chroma_api_impl = "chromadb.api.fastapi.FastAPI"
        settings.chroma_server_host = given["host"]
        settings.chroma_server_http_port = given["port"]
        settings.chroma_server_ssl_enabled = given["ssl"]
        settings.chroma_server_headers = given["headers"]
        self._timeout = timeout
        super().__init__(given["tenant"], given["database"], settings)

    def _equipped(self, client: Any) -> Any:
        client._server._session.timeout = httpx.Timeout(self._timeout)
        client._server._session.event_hooks = {"response": [served]}
        return client._server

    # The client's own forms of these two turn an outage into a ValueError.
    def get_user_identity(self) -> Any:
        return self._equipped(self).get_user_identity()

    def _validate_tenant_database(self, tenant: str, database: str) -> None:
        admin = self._equipped(self._admin_client)
        admin.get_tenant(tenant)
        admin.get_database(database, tenant)


class Link:
    def __init__(self, address: Address, timeout: float) -> None:
        self.address, self._timeout = address, timeout
        self.client: Any = self.call(_Client, address, timeout)

    def call(self, function: Callable[..., _T], *arguments: Any, **keywords: Any) -> _T:
        """It is called again if the server is busy."""
        try:
            return when_served(lambda: function(*arguments, **keywords), self._timeout)
        except (httpx.TransportError, NotServed) as error:
            raise unavailable("Chroma", self.address, error) from None
        except Exception as error:  # the client raises bare Exception for some server errors
            raise refused("Chroma", self.address, error) from None

    def close(self) -> None:
        if hasattr(self.client, "close"):  # older clients have none
            self.client.close()
        for client in self.client, self.client._admin_client:  # both leave their sockets open
            client._server._session.close()
