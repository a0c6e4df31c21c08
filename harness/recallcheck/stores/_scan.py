"""Reads all of an owner's rows, for a search that the engine cannot do exactly."""

import threading
from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

from recallcheck.stores import _codec as codec
from recallcheck.stores._caps import fetch_all
from recallcheck.stores._codec import Unpacked
from recallcheck.stores._driver import Driver

_KEPT_BYTES = 128 * 1024 * 1024


@runtime_checkable
class FindsStamps(Protocol):
    """A driver for which keys alone are much cheaper to read than rows."""

    def keys(self, owner: bytes) -> list[bytes]: ...

    def stamped(self, owner: bytes, stamps: Sequence[str]) -> list[bytes]:
        """The keys of the owner's rows that have one of these stamps."""


class Scanner:
    """Keeps the rows that it read, where the engine can say cheaply which are unchanged.

    Every write gives its row a new random stamp, and every scan asks the engine which stamps
    still stand. So a kept row is never stale, whoever wrote since.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        # By owner, least recently read first: the rows by key, and their size.
        self._kept: dict[bytes, tuple[dict[bytes, Unpacked], int]] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def rows(self, owner: bytes) -> Iterator[Unpacked]:
        driver = self._driver
        if not isinstance(driver, FindsStamps):
            keys = [stub.key for stub in driver.listing(owner)]
            yield from map(codec.unpack, fetch_all(driver, owner, keys))
            return
        keys, old = driver.keys(owner), self.drop(owner)
        stamps = [old[key].row.stamp for key in keys if key in old]
        rows = {key: old[key] for key in driver.stamped(owner, stamps) if key in old}
        size = sum(map(_size, rows.values()))
        yield from rows.values()
        for row in fetch_all(driver, owner, [key for key in keys if key not in rows]):
            yield (one := codec.unpack(row))
            if size + _size(one) <= _KEPT_BYTES:
                rows[row.key], size = one, size + _size(one)
        self._keep(owner, rows, size)

    def drop(self, owner: bytes) -> dict[bytes, Unpacked]:
        with self._lock:
            rows, size = self._kept.pop(owner, ({}, 0))
            self._bytes -= size
            return rows

    def _keep(self, owner: bytes, rows: dict[bytes, Unpacked], size: int) -> None:
        with self._lock:
            if rows and owner not in self._kept:
                self._kept[owner], self._bytes = (rows, size), self._bytes + size
            while self._bytes > _KEPT_BYTES:
                self._bytes -= self._kept.pop(next(iter(self._kept)))[1]


def _size(one: Unpacked) -> int:
    return 2 * len(one.row.text) + 600
