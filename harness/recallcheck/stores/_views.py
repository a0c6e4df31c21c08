"""Puts a collection's view over its driver."""

from recallcheck.model._protocol import Clock, Embedder, ScopableStore
from recallcheck.stores._driver import Driver
from recallcheck.stores._native import NativeStore
from recallcheck.stores._normalized import NormalizedStore

VIEWS = ("native", "normalized")


def view_of(driver: Driver, embedder: Embedder, clock: Clock) -> ScopableStore:
    if driver.collection.exact:
        return NormalizedStore(driver, embedder, clock)
    return NativeStore(driver, embedder)
