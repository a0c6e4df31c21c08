"""The `memory` fake: rows in a dict, under the same normalized view as the real engines."""

import threading
from collections.abc import Mapping, Sequence
from importlib.metadata import version

from recallcheck.driver.engine import Engine, InProcess
from recallcheck.driver.interface import (
    Abilities,
    Collection,
    Connection,
    Driver,
    Point,
    Row,
    SortKey,
)
from recallcheck.model.errors import EngineRefused
from recallcheck.stores import codec
from recallcheck.stores.deadlines import Deadlines

FAKE_ABILITIES = Abilities(
    keeps_vectors=True, conditional_delete=True, lacks={"index": "the fake has no vector index"}
)


class Rows:
    """One collection's rows, as both fakes hold them. The caller does the locking."""

    def __init__(self) -> None:
        self._owners: dict[bytes, dict[bytes, tuple[Row, SortKey, float]]] = {}
        self._deadlines = Deadlines()

    def put(self, row: Row, length: float) -> None:
        self._owners.setdefault(row.owner, {})[row.key] = row, SortKey(row.micros, row.key), length
        if codec.holds_facts(row.owner):
            self._deadlines.note(row.owner, row.micros)

    def remove(self, owner: bytes, keys: Sequence[bytes]) -> None:
        rows = self._owners.get(owner, {})
        for key in keys:
            rows.pop(key, None)
        if not rows:
            self._owners.pop(owner, None)
            self._deadlines.reset(owner, [])

    def keys(self, owner: bytes) -> list[bytes]:
        return list(self._owners.get(owner, {}))

    def stamp(self, owner: bytes, key: bytes) -> str | None:
        return next((row.stamp for row in self.fetch(owner, [key])), None)

    def unchanged(self, owner: bytes, stamps: Mapping[bytes, str]) -> list[bytes]:
        return [key for key, stamp in stamps.items() if self.stamp(owner, key) == stamp]

    def owners_of_expired(self, now: int) -> list[bytes]:
        for owner in self._deadlines.due(now):  # the fact may have gone, or been renewed
            self._deadlines.reset(owner, (found.micros for found in self.listing(owner, None)))
        return self._deadlines.due(now)

    def listing(self, owner: bytes, longer_than: float | None) -> list[SortKey]:
        return [
            sort_key
            for _, sort_key, length in self._owners.get(owner, {}).values()
            if longer_than is None or length > longer_than
        ]

    def fetch(self, owner: bytes, keys: Sequence[bytes]) -> list[Row]:
        rows = self._owners.get(owner, {})
        return [rows[key][0] for key in keys if key in rows]


# Shared by the whole process, as a server's collections are shared by its clients.
_TABLES: dict[str, tuple[str, Rows]] = {}  # each with its label
_LOCK = threading.RLock()


class MemoryDriver(Driver):
    abilities = FAKE_ABILITIES

    def __init__(self, collection: Collection, rows: Rows) -> None:
        self.collection = collection
        self._rows = rows

    def upsert(self, points: Sequence[Point]) -> None:
        with _LOCK:
            for point in points:
                self._rows.put(point.row, point.length)

    def swap(self, point: Point, expected_stamp: str | None) -> bool:
        with _LOCK:
            if won := self._rows.stamp(point.row.owner, point.row.key) == expected_stamp:
                self.upsert([point])
            return won

    def delete(self, owner: bytes, keys: Sequence[bytes]) -> None:
        with _LOCK:
            self._rows.remove(owner, keys)

    def delete_unchanged(self, owner: bytes, stamps: Mapping[bytes, str]) -> int:
        with _LOCK:
            keys = self._rows.unchanged(owner, stamps)
            self._rows.remove(owner, keys)
            return len(keys)

    def owners_of_expired(self, now: int) -> list[bytes]:
        with _LOCK:
            return self._rows.owners_of_expired(now)

    def delete_owner(self, owner: bytes) -> None:
        with _LOCK:
            self._rows.remove(owner, self._rows.keys(owner))

    def listing(self, owner: bytes, longer_than: float | None = None) -> list[SortKey]:
        with _LOCK:
            return self._rows.listing(owner, longer_than)

    def fetch(self, owner: bytes, keys: Sequence[bytes]) -> list[Row]:
        with _LOCK:
            return self._rows.fetch(owner, keys)


class MemoryConnection(Connection):
    abilities = FAKE_ABILITIES

    def identify(self) -> tuple[str, str]:
        return "memory fake", version("recallcheck")

    def label(self, name: str) -> str | None:
        table = _TABLES.get(name)
        return None if table is None else table[0]

    def create(self, collection: Collection, label: str) -> None:
        with _LOCK:
            if collection.name in _TABLES:
                raise EngineRefused(f"{collection.name} already exists")
            _TABLES[collection.name] = label, Rows()

    def driver(self, collection: Collection) -> Driver:
        return MemoryDriver(collection, _TABLES[collection.name][1])

    def drop(self, name: str) -> None:
        _TABLES.pop(name, None)

    def close(self) -> None:
        """The tables outlive a connection."""


ENGINE = Engine("memory", ["recallcheck"], InProcess(lambda _: MemoryConnection(), volatile=True))
