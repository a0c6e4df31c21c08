"""Versioned facts with deadlines, on any driver. A fact is a row whose `micros` is its deadline."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from recallcheck.driver.batching import fetch_all
from recallcheck.driver.interface import Driver, Point, Row
from recallcheck.model.errors import ConflictError, EngineUnavailable
from recallcheck.model.protocol import Clock
from recallcheck.model.time import to_micros
from recallcheck.model.values import Entry
from recallcheck.stores import codec, edits
from recallcheck.stores.deadlines import NEVER, Deadlines
from recallcheck.stores.turns import Turns

_TOMBSTONE = -NEVER  # a deadline that has always passed
_LINEAGE = 64  # earlier stamps that a fact keeps, for engines that do not say who won a swap
_ATTEMPTS = 1000


class FactTable:
    """Takes arguments that are already valid."""

    def __init__(self, driver: Driver, clock: Clock, single_machine: bool) -> None:
        self._driver = driver
        self._clock = clock
        abilities = driver.abilities
        # Under `silent_swap` every write is a swap, a delete too.
        engine_suffices = abilities.conditional_delete or abilities.silent_swap
        self._turns = Turns(None if engine_suffices else driver.collection.name)
        # Otherwise, clearing an expired fact could remove one that has just replaced it.
        self._clears = abilities.conditional_delete or (
            single_machine and not abilities.silent_swap
        )
        self._deadlines = Deadlines()
        self._filler = np.eye(1, driver.collection.dim, dtype=np.float32)[0]

    def get(self, owner: bytes, key: bytes) -> Entry | None:
        return self._live(self._row(owner, key))

    def keys(self, owner: bytes) -> list[str]:
        sort_keys, now = self._driver.listing(owner), self._now()
        return sorted(sort_key.key.decode() for sort_key in sort_keys if sort_key.micros > now)

    def put(
        self, owner: bytes, key: bytes, value: Any, expected_version: int | None, ttl: float | None
    ) -> int:
        with self._turns.editing(owner):
            self._clear(owner, self._now())
            for old in self._attempts(owner, key):
                current = entry.version if (entry := self._live(old)) else 0
                if expected_version not in (None, current):
                    raise ConflictError(
                        f"expected_version is {expected_version}, but the key "
                        + (f"is at version {current}" if current else "does not exist")
                    )
                new = Row(owner, key, self._deadline(ttl), _text(value, current + 1, old))
                if self._clears:
                    self._deadlines.note(owner, new.micros)
                if self._replace(old, new):
                    break
        return current + 1

    def delete(self, owner: bytes, key: bytes) -> None:
        with self._turns.editing(owner):
            self._clear(owner, self._now())
            if not self._driver.abilities.silent_swap:
                self._driver.delete(owner, [key])
                return
            # The last writer may not have read its outcome back yet, so the lineage must stay.
            for old in self._attempts(owner, key):
                if old is None or old.micros == _TOMBSTONE:
                    return
                if self._replace(old, Row(owner, key, _TOMBSTONE, _text(None, 0, old))):
                    return

    def delete_all(self, owner: bytes) -> None:
        with self._turns.editing(owner):
            self._driver.delete_owner(owner)
            self._deadlines.reset(owner, [])

    def clear_expired(self) -> None:
        """Of every owner who is known to have any. Finding the rest would scan the collection."""
        now = self._now()
        for owner in {*self._deadlines.due(now), *self._driver.owners_of_expired(now)}:
            with self._turns.editing(owner):
                self._deadlines.reset(owner, self._clear(owner, NEVER))

    def _clear(self, owner: bytes, horizon: int) -> list[int]:
        """Remove the owner's expired facts. Returns the deadlines to come, up to `horizon`."""
        if not self._clears:
            return []
        listed, now = self._driver.listing_between(owner, _TOMBSTONE, horizon), self._now()
        expired = fetch_all(self._driver, owner, [one.key for one in listed if one.micros <= now])
        edits.remove_matching(self._driver, owner, expired, lambda row: row.micros <= now)
        return [one.micros for one in listed if one.micros > now]

    def _attempts(self, owner: bytes, key: bytes) -> Iterator[Row | None]:
        """The current row, read anew after each lost race."""
        for _ in range(_ATTEMPTS):
            yield self._row(owner, key)
        raise EngineUnavailable(f"a write lost {_ATTEMPTS} races in a row, and changed nothing")

    def _replace(self, old: Row | None, new: Row) -> bool:
        new = new._replace(stamp=codec.new_stamps(1)[0])
        point = Point(new, self._filler, 1.0)
        if "swap" in self._driver.abilities.lacks:
            self._driver.upsert([point])
            return True
        won = self._driver.swap(point, old.stamp if old else None)
        return self._landed(old, new) if won is None else won

    def _landed(self, old: Row | None, new: Row) -> bool:
        """Read the outcome back. Later writers may have built on our row, hence the lineage.

        One case cannot be told from a lost race: the first write of a key, if `forget_user` and a
        new write of that key both come before it is read back.
        """
        latest = self._row(new.owner, new.key)
        history = [latest.stamp, *_lineage(latest)] if latest else []
        if new.stamp in history or (latest is None and new.micros == _TOMBSTONE):
            return True
        # Only a history that reaches back to where we started shows that another writer won.
        if old.stamp in history if old else 0 < len(history) <= _LINEAGE:
            return False
        cause = f"over {_LINEAGE} writes followed" if len(history) > _LINEAGE else "it was erased"
        raise EngineUnavailable(
            f"a write to a key could not be confirmed before {cause}; it may or may not have landed"
        )

    def _row(self, owner: bytes, key: bytes) -> Row | None:
        return next(iter(self._driver.fetch(owner, [key])), None)

    def _live(self, row: Row | None) -> Entry | None:
        if row is None or row.micros <= self._now():
            return None
        body = json.loads(row.text)
        return Entry(body["value"], body["version"])

    def _deadline(self, ttl: float | None) -> int:
        if ttl is None or ttl * 1_000_000 >= NEVER:
            return NEVER
        return self._now() + round(ttl * 1_000_000)

    def _now(self) -> int:
        return to_micros(self._clock(), "the clock's time")


def _text(value: Any, version: int, old: Row | None) -> str:
    lineage = [old.stamp, *_lineage(old)][:_LINEAGE] if old else []
    return codec.to_json({"value": value, "version": version, "lineage": lineage})


def _lineage(row: Row) -> list[str]:
    return list(json.loads(row.text)["lineage"])
