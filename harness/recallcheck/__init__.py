"""One contract for an agent's long-term memory. The public names are listed in docs/api.md.

Every module and name that is not listed there is private, and may change in any release.

PYTEST_DONT_REWRITE: or pytest warns a program that imports this before it calls pytest.main.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recallcheck import agent as agent
    from recallcheck import contract as contract
    from recallcheck import driver as driver
    from recallcheck.model.embedders import DeterministicEmbedder, TableEmbedder
    from recallcheck.model.environment import StoreEnv, Traits
    from recallcheck.model.errors import (
        AccessDenied,
        ConflictError,
        EngineUnavailable,
        InvalidInput,
    )
    from recallcheck.model.protocol import Embedder, MemoryStore, ScopableStore
    from recallcheck.model.time import ManualClock
    from recallcheck.model.values import Entry, Hit, Memory, Page
    from recallcheck.runtime.open import open_async_store, open_store
    from recallcheck.stores.async_store import AsyncStore
    from recallcheck.stores.faulty import FaultyStore

__all__ = [
    "AccessDenied",
    "AsyncStore",
    "ConflictError",
    "DeterministicEmbedder",
    "Embedder",
    "EngineUnavailable",
    "Entry",
    "FaultyStore",
    "Hit",
    "InvalidInput",
    "ManualClock",
    "Memory",
    "MemoryStore",
    "Page",
    "ScopableStore",
    "StoreEnv",
    "TableEmbedder",
    "Traits",
    "open_async_store",
    "open_store",
]

_NAMES_BY_MODULE = {
    "model.embedders": ("DeterministicEmbedder", "TableEmbedder"),
    "model.environment": ("StoreEnv", "Traits"),
    "model.errors": ("AccessDenied", "ConflictError", "EngineUnavailable", "InvalidInput"),
    "model.protocol": ("Embedder", "MemoryStore", "ScopableStore"),
    "model.time": ("ManualClock",),
    "model.values": ("Entry", "Hit", "Memory", "Page"),
    "runtime.open": ("open_async_store", "open_store"),
    "stores.async_store": ("AsyncStore",),
    "stores.faulty": ("FaultyStore",),
}

if not TYPE_CHECKING:  # a visible __getattr__ would make type checkers accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in ("agent", "contract", "driver"):
            return import_module(f"{__name__}.{name}")
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
