"""A server's URL as the arguments of its engine's client.

A part that the client has no place for is refused: to drop it could reach another database.
"""

import base64
from typing import Any

from recallcheck import InvalidInput
from recallcheck.driver import Address


def postgres(url: str) -> dict[str, Any]:
    """For `connect` of psycopg or psycopg2, as libpq reads the URL."""
    from psycopg.conninfo import conninfo_to_dict

    return conninfo_to_dict(url)


def milvus(url: str) -> dict[str, Any]:
    """For `MilvusClient`."""
    address = _address("Milvus", url, "token")
    token = address.password or address.query.get("token", "")
    return {
        "uri": address.origin,
        "token": f"{address.username}:{token}" if address.username else token,
        "db_name": address.path.strip("/"),
    }


def qdrant(url: str) -> dict[str, Any]:
    """For `QdrantClient`. In place of a URL, local mode has a folder."""
    if "://" not in url:
        return {"path": url}
    address = _address("Qdrant", url, "api_key")
    if address.username:
        raise InvalidInput("Qdrant's URL cannot have a user name; give http://:API_KEY@HOST")
    return {
        "url": address.origin,
        "port": _port(address, 6333),
        "prefix": address.path.strip("/") or None,
        "api_key": address.password or address.query.get("api_key"),
    }


def chroma(url: str) -> dict[str, Any]:
    """For `chromadb.HttpClient`."""
    address = _address("Chroma", url, "tenant", "database")
    if address.path.strip("/"):
        raise InvalidInput("Chroma's URL cannot have a path; name a database with ?database=")
    return chroma_at(address)


def chroma_at(address: Address) -> dict[str, Any]:
    from chromadb.config import DEFAULT_DATABASE, DEFAULT_TENANT, Settings

    is_tls = address.scheme == "https"
    settings = Settings(anonymized_telemetry=False, _env_file=None)  # type: ignore[call-arg]
    # Plain HTTP has no certificate to verify, and loading the trusted ones is most of its cost.
    settings.chroma_server_ssl_verify = None if is_tls else False
    return {
        "host": address.host,
        "port": _port(address, 8000),
        "ssl": is_tls,
        "headers": _authorization(address),
        "settings": settings,
        "tenant": address.query.get("tenant", DEFAULT_TENANT),
        "database": address.query.get("database", DEFAULT_DATABASE),
    }


def _address(product: str, url: str, *parameters: str) -> Address:
    address = Address(url, ("http", "https"))
    for name in address.query:
        if name not in parameters:
            raise InvalidInput(
                f"{product}'s URL cannot have the parameter {name}, only {' or '.join(parameters)}"
            )
    return address


def _port(address: Address, usual: int) -> int:
    return address.port or (443 if address.scheme == "https" else usual)


def _authorization(address: Address) -> dict[str, str]:
    if address.username:
        pair = base64.b64encode(f"{address.username}:{address.password}".encode()).decode()
        return {"Authorization": f"Basic {pair}"}
    if address.password:
        return {"Authorization": f"Bearer {address.password}", "X-Chroma-Token": address.password}
    return {}
