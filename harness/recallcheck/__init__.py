"""One contract for an agent's long-term memory. The public names are listed in docs/api.md.

PYTEST_DONT_REWRITE: or pytest warns a program that imports this before it calls pytest.main.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recallcheck import agent as agent
    from recallcheck import contract as contract
    from recallcheck.model._embedders import DeterministicEmbedder, TableEmbedder
    from recallcheck.model._environment import StoreEnv, Traits
    from recallcheck.model._errors import (
        AccessDenied,
        ConflictError,
        EngineUnavailable,
        InvalidInput,
    )
    from recallcheck.model._protocol import MemoryStore, ScopableStore
    from recallcheck.model._time import ManualClock
    from recallcheck.model._values import Entry, Hit, Memory, Page
    from recallcheck.runtime._open import open_store
    from recallcheck.runtime._open_async import open_async_store
    from recallcheck.stores._async import AsyncStore
    from recallcheck.stores._faulty import FaultyStore

__all__ = [
    "AccessDenied",
    "AsyncStore",
    "ConflictError",
    "DeterministicEmbedder",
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
    "model._embedders": ("DeterministicEmbedder", "TableEmbedder"),
    "model._environment": ("StoreEnv", "Traits"),
    "model._errors": ("AccessDenied", "ConflictError", "EngineUnavailable", "InvalidInput"),
    "model._protocol": ("MemoryStore", "ScopableStore"),
    "model._time": ("ManualClock",),
    "model._values": ("Entry", "Hit", "Memory", "Page"),
    "runtime._open": ("open_store",),
    "runtime._open_async": ("open_async_store",),
    "stores._async": ("AsyncStore",),
    "stores._faulty": ("FaultyStore",),
}

if not TYPE_CHECKING:  # a visible __getattr__ would make type checkers accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in ("agent", "contract"):
            return import_module(f"{__name__}.{name}")
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
