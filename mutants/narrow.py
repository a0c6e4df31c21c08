"""The correct store, narrowed as real stores are. Every one of these is still correct."""

import math
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mutants.store import CorrectStore, Floats, Row, Scored
from recallcheck import DeterministicEmbedder, Hit, InvalidInput, Memory, StoreEnv, Traits

SEARCH = ("insert_batch", "search")
PAGES = ("insert_batch", "recall_page")
CURSOR = ("insert_batch", "recall_after")
FORGETTING = ("forget", "forget_user")
FACTS = ("save", "load")
VERSIONS = ("get", "put", "delete", "keys")


def only(store: CorrectStore, methods: Sequence[str]) -> SimpleNamespace:
    """The store with its other methods hidden."""
    kept = {name: getattr(store, name) for name in (*methods, "close", "traits")}
    return SimpleNamespace(**kept)


def asynchronous(env: StoreEnv) -> SimpleNamespace:
    def awaitable(method: Callable[..., Any]) -> Callable[..., Any]:
        async def call(*arguments: Any, **keywords: Any) -> Any:
            return method(*arguments, **keywords)

        return call

    store = CorrectStore(env)
    names = (*SEARCH, *PAGES, *CURSOR, *FORGETTING, *FACTS, *VERSIONS, "close")
    methods = {name: awaitable(getattr(store, name)) for name in names}
    return SimpleNamespace(traits=store.traits, **methods)


class UuidIds(CorrectStore):
    traits = Traits(ids="uuid")

    def user_key(self, user_id: str) -> str:
        return str(uuid.UUID(user_id))

    def id_key(self, memory_id: str) -> str:
        return str(uuid.UUID(memory_id))


class AssignedIds(CorrectStore):
    traits = Traits(ids="assigned")

    def insert_batch(self, memories: Iterable[Memory]) -> list[str]:
        named = [replace(memory, memory_id=uuid.uuid4().hex) for memory in memories]
        super().insert_batch(named)
        return [memory.memory_id for memory in named]


class AssignedTimes(CorrectStore):
    traits = Traits(timestamps="assigned")

    def insert_batch(self, memories: Iterable[Memory]) -> list[str] | None:
        now = self.env.clock()
        return super().insert_batch([replace(memory, created_at=now) for memory in memories])


class FlatMetadata(CorrectStore):
    traits = Traits(metadata="flat")

    def body(self, memory: Memory) -> dict[str, Any]:
        if not all(isinstance(value, str | int | float) for value in memory.metadata.values()):
            raise InvalidInput("metadata values must be text, numbers or booleans")
        return super().body(memory)


class NoMetadata(CorrectStore):
    traits = Traits(metadata="none")

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(replace(memory, session_id=None, metadata={}))


class OwnEmbedder(CorrectStore):
    traits = Traits(own_embedder=True)

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(replace(env, embedder=DeterministicEmbedder(dim=8)))


class InMemory(CorrectStore):
    traits = Traits(durable=False)

    def path(self) -> Path | str:
        return ":memory:"


class DotOnly(CorrectStore):
    traits = Traits(metrics=("dot",))


class L2Only(CorrectStore):
    traits = Traits(metrics=("l2",))


class HalfPrecision(CorrectStore):
    traits = replace(CorrectStore.traits, score_tolerance=2e-3)

    def row(self, memory: Memory) -> Row:
        row = super().row(memory)
        halves: NDArray[np.float16] = np.frombuffer(row.vector, np.float32).astype(np.float16)
        return row._replace(vector=halves.astype(np.float32).tobytes())


class Approximate(CorrectStore):
    """Among more than a hundred rows, it overlooks every twentieth of the best."""

    traits = Traits(min_recall=0.9)

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        found = sorted(super().scored(rows, query), key=self.rank)
        if len(found) > 100:
            del found[19:100:20]
        return found


class FewKeywords(CorrectStore):
    """The signatures of a first draft: newest first, and a search with no options."""

    def recall_page(self, user_id: str, page: int, page_size: int) -> list[Memory]:  # type: ignore[override]
        return super().recall_page(user_id, page, page_size)

    def search(self, user_id: str, query: str, top_k: int = 3) -> list[Hit]:  # type: ignore[override]
        return super().search(user_id, query, top_k)


class TiesByDescendingId(CorrectStore):
    """Its timeline breaks ties by id in the other direction, which the contract allows."""

    def position(self, row: Row) -> list[Any]:
        return [row.micros, [*(-ord(letter) for letter in row.id), 1]]


class TiesAlwaysAscending(CorrectStore):
    """`ORDER BY created_at DESC, id`: its ties run the same way in both orders."""

    def timeline(self, user_id: str, order: str) -> list[Row]:
        ascending = super().timeline(user_id, "asc")
        return sorted(ascending, key=lambda row: row.micros, reverse=order == "desc")

    def after(self, rows: list[Row], mark: list[Any], order: str) -> list[Row]:
        sign = -1 if order == "desc" else 1
        return [row for row in rows if (sign * row.micros, row.id) > (sign * mark[0], mark[1])]


class SmallLimits(CorrectStore):
    """It refuses whatever a custom store need not accept."""

    def check_count(self, value: int, field: str, least: int) -> int:
        if field in ("top_k", "page_size") and super().check_count(value, field, least) > 1000:
            raise InvalidInput(f"{field} must be at most 1,000")
        return super().check_count(value, field, least)

    def check_text(self, value: object, field: str) -> None:
        super().check_text(value, field)
        text = str(value)
        too_long = len(text.encode()) > 16_384 if field in ("content", "query") else len(text) > 256
        if too_long or "\0" in text:
            raise InvalidInput(f"{field} is too long, or holds NUL")


class Log(CorrectStore):
    """A known id gets one more version, and `forget` takes them all."""

    traits = Traits(rewrites="append")

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows([row._replace(id=f"{row.id}\0{uuid.uuid4().hex}") for row in rows])

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        named = set(ids)
        versions = [row.id for row in self.rows(user) if row.id.rpartition("\0")[0] in named]
        super().delete_rows(user, versions)


class FirstWriteStays(CorrectStore):
    traits = Traits(rewrites="ignore")

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows:
                if self.select("user = ? AND id = ?", row.user, row.id):
                    self.known(row)
                else:
                    super().write_rows([row])

    def known(self, row: Row) -> None:
        """Called in place of a rewrite."""


class RefusesKnownIds(FirstWriteStays):
    traits = Traits(rewrites="refuse")

    def known(self, row: Row) -> None:
        raise InvalidInput(f"memory_id {row.id!r} is taken")


class ReadsFromAReplica(CorrectStore):
    """On every handle, a change to the memories shows 30 ms after it was made."""

    traits = Traits(settle=2)
    # For each file: until when the replica lacks a change, and what it holds until then.
    _behind: ClassVar[dict[Path | str, list[tuple[float, list[Row]]]]] = {}

    @contextmanager
    def _lagging(self) -> Iterator[None]:
        with self.transaction():
            before = self.select("true")
            yield
            self._behind[self.path()] = [*self._backlog(), (time.monotonic() + 0.03, before)]

    def _backlog(self) -> list[tuple[float, list[Row]]]:
        return [one for one in self._behind.get(self.path(), []) if one[0] > time.monotonic()]

    def close(self) -> None:
        self._behind.pop(self.path(), None)
        super().close()

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self._lagging():
            super().write_rows(rows)

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        with self._lagging():
            super().delete_rows(user, ids)

    def erase_memories(self, user: str) -> None:
        with self._lagging():
            super().erase_memories(user)

    def searchable(self, user_id: str) -> list[Row]:
        if backlog := self._backlog():
            return [row for row in backlog[0][1] if row.user == self.user_key(user_id)]
        return self.rows(user_id)

    def timeline(self, user_id: str, order: str) -> list[Row]:
        if not self._backlog():
            return super().timeline(user_id, order)
        return sorted(self.searchable(user_id), key=self.position, reverse=order == "desc")


class ScaleOfItsOwn(CorrectStore):
    """Its score is e to the power of the cosine."""

    traits = Traits(scores="ordered")

    def cosine(self, vectors: Floats, query: Floats) -> Floats:
        return np.array([math.exp(cosine) for cosine in super().cosine(vectors, query)])


class Hybrid(CorrectStore):
    """It adds to the cosine for each word that a memory shares with the query."""

    traits = Traits(scores="opaque")
    asked = threading.local()

    def vector(self, text: str, field: str) -> NDArray[np.float32]:
        vector = super().vector(text, field)
        if field == "query":
            self.asked.words = set(text.split())
        return vector

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        def shared(row: Row) -> int:
            return len(self.asked.words & set(self.memory(row).content.split()))

        return [
            Scored(0.7 * score + 0.3 * shared(row), row)
            for score, row in super().scored(rows, query)
        ]


class NoScores(CorrectStore):
    """Its engine gives the hits in order, and no number with them."""

    traits = Traits(scores="none")
    placeholder: Any = None

    def search(self, user_id: str, query: str, top_k: int = 3, **keywords: Any) -> list[Hit]:  # type: ignore[override]
        hits = super().search(user_id, query, top_k, **keywords)
        return [Hit(hit.memory, self.placeholder) for hit in hits]


class ZeroForAScore(NoScores):
    placeholder = 0.0


class NewestFirstOnly(CorrectStore):
    def check_order(self, sort_order: str) -> str:
        if sort_order != "desc":
            raise InvalidInput("sort_order must be 'desc'")
        return sort_order


class RefusesRepeats(CorrectStore):
    """A user has each text once. That is a convention, which one check reports."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            there = [old for user in {row.user for row in rows} for old in self.rivals(user)]
            holders = {self.claim(old): (old.user, old.id) for old in there}
            for row in rows:
                if holders.setdefault(self.claim(row), (row.user, row.id)) != (row.user, row.id):
                    raise InvalidInput("that text is already stored")
            super().write_rows(rows)

    def rivals(self, user: str) -> list[Row]:
        return self.select("user = ?", user)

    def claim(self, row: Row) -> object:
        return row.user, self.memory(row).content


class RefusesUnchangedTextsToo(RefusesRepeats):
    """It looks for the text before it looks at the id."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            there = {
                self.claim(old) for user in {r.user for r in rows} for old in self.rivals(user)
            }
            if not there.isdisjoint(map(self.claim, rows)):
                raise InvalidInput("that text is already stored")
            super().write_rows(rows)
