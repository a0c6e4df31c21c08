"""The right answers, in plain Python. It shares no code with the stores that it judges."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from operator import ge, gt, le, lt, mul, sub
from typing import Any

from recallcheck.model.values import Entry, Hit, Memory


def true_score(metric: str, a: Sequence[float], b: Sequence[float]) -> float:
    if len(a) != len(b):
        raise ValueError(f"the vectors have {len(a)} and {len(b)} components")
    if metric == "l2":
        gap = list(map(sub, a, b))
        return -math.sqrt(_dot(gap, gap))
    if metric == "dot":
        return _dot(a, b)
    return min(1.0, max(-1.0, _dot(a, b) / math.sqrt(_dot(a, a) * _dot(b, b))))


def _dot(a: Sequence[float], b: Sequence[float]) -> float:
    return math.fsum(map(mul, a, b))


def copy_of(memory: Memory) -> Memory:
    return Memory(
        memory_id=memory.memory_id,
        user_id=memory.user_id,
        content=memory.content,
        created_at=memory.created_at,
        session_id=memory.session_id,
        metadata={} if memory.metadata == {} else copy.deepcopy(memory.metadata),
    )


def _json_kind(value: object) -> type:
    return float if type(value) is int else type(value)


def _equal(found: object, wanted: object) -> bool:
    return _json_kind(found) is _json_kind(wanted) and found == wanted


ORDERS = {"$gt": gt, "$gte": ge, "$lt": lt, "$lte": le}
_ABSENT = object()


def is_logic(key: str, condition: object) -> bool:
    """A scalar is equality whatever its key, so `$or` is an operator only on a list."""
    return key in ("$and", "$or", "$not") and isinstance(condition, list | dict)


def admits(where: Mapping[str, Any], metadata: Mapping[str, Any]) -> bool:
    def holds(key: str, condition: Any) -> bool:
        if not is_logic(key, condition):
            tests = condition if isinstance(condition, dict) else {"$eq": condition}
            return all(passes(metadata.get(key, _ABSENT), *test) for test in tests.items())
        if key == "$not":
            return not admits(condition, metadata)
        return (all if key == "$and" else any)(admits(part, metadata) for part in condition)

    return all(holds(key, condition) for key, condition in where.items())


def passes(found: Any, operator: str, wanted: Any) -> bool:
    if operator in ORDERS:
        kind = _json_kind(found)
        return (
            kind is _json_kind(wanted) and kind in (float, str) and ORDERS[operator](found, wanted)
        )
    if operator == "$exists":
        return bool((found is not _ABSENT) == wanted)
    if operator == "$contains":
        return isinstance(found, list) and any(_equal(member, wanted) for member in found)
    choices = wanted if operator in ("$in", "$nin") else [wanted]
    return any(_equal(found, choice) for choice in choices) == (operator in ("$eq", "$in"))


def by_time(memories: Iterable[Memory], sort_order: str, flip_ids: bool = False) -> list[Memory]:
    """Timeline order. `flip_ids` breaks equal times the other way, as a custom store may."""
    by_id = sorted(memories, key=lambda memory: memory.memory_id, reverse=flip_ids)
    ascending = sorted(by_id, key=lambda memory: memory.created_at.astimezone(UTC))
    return ascending if sort_order == "asc" else ascending[::-1]


class Reference:
    def __init__(
        self, metric: str, embed: Callable[[str], Sequence[float]], clock: Callable[[], datetime]
    ) -> None:
        self._metric, self._embed, self._clock = metric, embed, clock
        self._users: dict[str, dict[str, Memory]] = {}
        self._facts: dict[tuple[str, str], tuple[Entry, datetime | None] | None] = {}
        # All that was ever written, by which a wrong answer is traced to its source.
        self.written: list[Memory] = []
        self.facts_written: list[tuple[str, str, Any]] = []

    def __copy__(self) -> "Reference":
        other = Reference(self._metric, self._embed, self._clock)
        other._users = {user: dict(live) for user, live in self._users.items()}
        other._facts, other.facts_written = dict(self._facts), self.facts_written[:]
        other.written = self.written[:]
        return other

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        for memory in memories:
            self.written.append(own := copy_of(memory))
            self._users.setdefault(memory.user_id, {})[memory.memory_id] = own

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        for memory_id in memory_ids:
            self._users.get(user_id, {}).pop(memory_id, None)

    def forget_user(self, user_id: str) -> None:
        self._users[user_id] = {}
        for user, key in list(self._facts):
            if user == user_id:
                self.delete(user, key)

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> bool:
        if (old := self._users.get(user_id, {}).get(memory_id)) is not None:
            text, merged = (
                old.content if content is None else content,
                {**old.metadata, **(metadata or {})},
            )
            self.insert_batch([replace(old, content=text, metadata=merged)])
        return old is not None

    def forget_where(self, user_id: str, where: Mapping[str, Any]) -> None:
        self.forget(user_id, list(self.memories(user_id, where)) if where else [])

    def get(self, user_id: str, key: str) -> Entry | None:
        entry, deadline = self._facts.get((user_id, key)) or (None, None)
        return None if deadline is not None and self._clock() >= deadline else entry

    def put(
        self,
        user_id: str,
        key: str,
        value: Any,
        expected_version: int | None = None,
        ttl: float | None = None,
    ) -> int | None:
        """The new version, or None for a conflict."""
        self._facts.setdefault((user_id, key), None)
        version = entry.version if (entry := self.get(user_id, key)) else 0
        if expected_version is not None and expected_version != version:
            return None
        deadline = None if ttl is None else self._clock() + timedelta(seconds=ttl)
        self._facts[user_id, key] = Entry(value := copy.deepcopy(value), version + 1), deadline
        self.facts_written.append((user_id, key, value))
        return version + 1

    def save(self, user_id: str, key: str, value: Any) -> None:
        self.put(user_id, key, value)

    def delete(self, user_id: str, key: str) -> None:
        self._facts[user_id, key] = None

    def keys(self, user_id: str) -> list[str]:
        return sorted(key for user, key in self._facts if user == user_id and self.get(user, key))

    def keys_ever_used(self, by: str | None = None) -> list[str]:
        return list(dict.fromkeys(key for user, key in self._facts if by in (None, user)))

    def fact_users(self) -> list[str]:
        return list(dict.fromkeys(user for user, _ in self._facts))

    def users(self) -> list[str]:
        """Everyone who ever had a memory."""
        return list(self._users)

    def memories(self, user_id: str, where: Mapping[str, Any] | None = None) -> dict[str, Memory]:
        live = self._users.get(user_id, {})
        return (
            {one: m for one, m in live.items() if admits(where, m.metadata)}
            if where
            else dict(live)
        )

    def ranking(
        self,
        user_id: str,
        query: str,
        min_score: float | None = None,
        where: Mapping[str, Any] | None = None,
        half_life: float | None = None,
        session_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[Hit]:
        """Every eligible memory, best first."""
        asked, hits = self._embed(query), []
        for memory in self.memories(user_id, where).values():
            if session_id is not None and memory.session_id != session_id:
                continue
            if (since and memory.created_at < since) or (until and memory.created_at >= until):
                continue
            score = true_score(self._metric, asked, self._embed(memory.content))
            if min_score is not None and score < min_score:
                continue
            if half_life is not None and score > 0:
                age = max(0.0, (self._clock() - memory.created_at).total_seconds())
                score *= 0.5 ** (age / half_life)
            hits.append(Hit(memory, score))
        return sorted(hits, key=lambda hit: (-hit.score, hit.memory.memory_id))
