"""A collection's label: its format, view, dimension and metric, checked whenever it is opened.

It is `{"recallcheck_format": 1, "view": ..., "dim": ..., "metric": ...}`, kept as the table's
comment on Postgres, the description on Milvus, and the key `recallcheck` among the collection's
properties or metadata elsewhere. Qdrant's local mode before 1.16 has the file `recallcheck-label`.
"""

import hashlib
import json
import re
import secrets

from recallcheck.driver.interface import TEMPORARY_PREFIX, Collection, Connection, Driver
from recallcheck.model.errors import EngineRefused, InvalidInput

FORMAT = 1


def temporary_name() -> str:
    return f"{TEMPORARY_PREFIX}{secrets.token_hex(10)}"


def persistent_name(name: object) -> str:
    """The collection behind a user's `name`, legal on every engine and apart from their tables."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name):
        raise InvalidInput("name must be 1 to 100 ASCII letters, digits, underscores or hyphens")
    if re.fullmatch(r"[a-z0-9_]{0,39}[a-z0-9]", name):
        return f"recallcheck_n_{name}"
    # Engines fold case, refuse hyphens or cut long names, so the rest are told apart by digest.
    return f"recallcheck_h_{hashlib.sha256(name.encode()).hexdigest()[:32]}"


def open_collection(connection: Connection, collection: Collection) -> Driver:
    """Create the collection, or confirm that the existing one is ours and of the same kind."""
    wanted = {"view": collection.view, "dim": collection.dim, "metric": collection.metric}
    label = connection.label(collection.name)
    if label is None:
        label = json.dumps({"recallcheck_format": FORMAT, **wanted})
        try:
            connection.create(collection, label)
        except EngineRefused:
            label = connection.label(collection.name)  # another process may have been first
            if label is None:
                raise
    found = _parse(label, collection.name)
    for setting, value in wanted.items():
        if found.get(setting) != value:
            raise InvalidInput(
                f"{collection.name} was created with {setting}={found.get(setting)!r}, "
                f"and cannot be opened with {setting}={value!r}"
            )
    return connection.driver(collection)


def _parse(label: str, name: str) -> dict[str, object]:
    try:
        found = json.loads(label)
    except ValueError:
        found = None
    if not isinstance(found, dict) or "recallcheck_format" not in found:
        raise InvalidInput(f"{name} exists but has no recallcheck label; it was left untouched")
    if found["recallcheck_format"] != FORMAT:
        raise InvalidInput(
            f"{name} has format {found['recallcheck_format']!r}, and this release reads format "
            f"{FORMAT}; upgrade recallcheck to open it"
        )
    return found
