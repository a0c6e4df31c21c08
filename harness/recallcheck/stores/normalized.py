"""The normalized view: the whole protocol, exact, on any driver. `view_of` picks a view."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from recallcheck.driver.batching import chunks, upsert_distinct
from recallcheck.driver.interface import Driver, Point, Position, Selection
from recallcheck.model import filters, limits
from recallcheck.model import validation as valid
from recallcheck.model.errors import InvalidInput, Unsupported
from recallcheck.model.protocol import Clock, Embedder, ScopableStore, SortOrder, Vector, Where
from recallcheck.model.time import to_micros
from recallcheck.model.values import Entry, Hit, Memory, Page
from recallcheck.stores import codec, edits
from recallcheck.stores.facts import FactTable
from recallcheck.stores.forwarding import ScopedStore
from recallcheck.stores.native import NativeStore
from recallcheck.stores.search import Query, Scanner, best_hits
from recallcheck.stores.selection import pushed_down, selects
from recallcheck.stores.timeline import Timeline, read_cursor, write_cursor
from recallcheck.stores.turns import Turns


class NormalizedStore:
    """Validates every call, then does it exactly. All data is the engine's.

    `single_machine` says that every writer shares this machine's locks, as the writers of a
    throwaway collection do. The locks then stand in for the conditional calls that a driver lacks.
    """

    def __init__(
        self, driver: Driver, embedder: Embedder, clock: Clock, single_machine: bool = True
    ) -> None:
        abilities = driver.abilities
        self._driver = driver
        self._embedder = embedder
        self._clock = clock
        self._facts = FactTable(driver, clock, single_machine)
        self._scanner, self._timeline = Scanner(driver), Timeline(driver)
        self._turns = Turns(None if abilities.conditional_delete else driver.collection.name)
        self._no_swap = None if single_machine else abilities.lacks.get("swap")
        self._no_conditional_delete = not (single_machine or abilities.conditional_delete)

    def for_user(self, user_id: str) -> ScopableStore:
        return ScopedStore(self, user_id)

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        batch = valid.batch(memories, "memories")
        if not (places := valid.memories(batch)):
            return
        texts = [memory.content for memory in batch]
        checked = self._embedded(texts, "the vector of memories[{}].content")
        last = {place[:2]: index for index, place in enumerate(places)}

        def encode(some: Sequence[int]) -> list[Point]:
            chosen, their_places = [batch[i] for i in some], [places[i] for i in some]
            return codec.encode(chosen, their_places, checked.take(some, axis=0), self._driver)

        self._facts.clear_expired()
        with self._turns.writing(set(map(codec.memory_owner, {user for user, _ in last}))):
            # One order for all writers, so that overlapping batches cannot deadlock.
            upsert_distinct(self._driver, [last[key] for key in sorted(last)], encode)

    def _embedded(self, texts: list[str], field: str) -> Vector:
        vectors = list(self._embedder.embed_batch(texts))
        if len(vectors) != len(texts):
            raise InvalidInput(f"the embedder gave {len(vectors)} vectors for {len(texts)} texts")
        return valid.vectors(vectors, self._driver.collection.dim, field)

    def recall_page(
        self,
        user_id: str,
        page: int,
        page_size: int,
        sort_order: SortOrder = "desc",
        *,
        where: Where | None = None,
    ) -> list[Memory]:
        owner, descending = _memories_of(user_id), _descending(sort_order)
        size = valid.integer(page_size, "page_size", 1, limits.RESULTS)
        offset = (valid.integer(page, "page", 1, limits.POSITION) - 1) * size
        rows = self._timeline.select(
            owner, Selection(filters.parse(where)), descending, size, offset
        )
        return [codec.decode(row) for row in rows]

    def recall_after(
        self,
        user_id: str,
        cursor: str | None,
        page_size: int,
        sort_order: SortOrder = "desc",
        *,
        where: Where | None = None,
    ) -> Page:
        owner, descending = _memories_of(user_id), _descending(sort_order)
        size = valid.integer(page_size, "page_size", 1, limits.RESULTS)
        after = read_cursor(cursor, owner, descending)
        selection = Selection(filters.parse(where))
        rows = self._timeline.select(owner, selection, descending, size + 1, after=after)
        memories = [codec.decode(row) for row in rows[:size]]
        if len(rows) <= size:
            return Page(memories, None)
        last = rows[size - 1]
        position = Position(last.micros, last.key, span=abs(rows[-1].micros - rows[0].micros))
        return Page(memories, write_cursor(position, owner, descending))

    def search(
        self,
        user_id: str,
        query: str,
        top_k: int = 3,
        min_score: float | None = None,
        *,
        offset: int = 0,
        where: Where | None = None,
        half_life: float | None = None,
        session_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[Hit]:
        collection = self._driver.collection
        valid.text(query, "query")
        if session_id is not None:
            valid.text(session_id, "session_id", limits.ID_BYTES)
        offset = valid.integer(offset, "offset", 0, limits.POSITION)
        if half_life is not None and collection.metric != "cosine":
            raise InvalidInput(f"half_life needs the cosine metric, not {collection.metric}")
        checked = Query(
            owner=_memories_of(user_id),
            count=offset + valid.integer(top_k, "top_k", 1, limits.RESULTS),
            min_score=None if min_score is None else valid.number(min_score, "min_score"),
            selection=codec.selection(filters.parse(where), session_id, since, until),
            half_life=None if half_life is None else valid.positive(half_life, "half_life"),
            now_micros=0 if half_life is None else to_micros(self._clock(), "the clock's time"),
            vector=valid.vector(self._embedder.embed(query), collection.dim, "the vector of query"),
        )
        return best_hits(self._driver, self._scanner, checked)[offset:]

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> bool:
        owner, key = _memories_of(user_id), valid.identifier(memory_id, "memory_id")
        if metadata is not None:
            valid.metadata(metadata, "metadata")
        if self._no_swap:
            raise _not_atomic("update", self._no_swap)
        embedded = None
        if content is not None:
            valid.text(content, "content")
            # As `insert_batch` does: a model may embed a query in another way.
            embedded = content, self._embedded([content], "the vector of content")[0]
        self._facts.clear_expired()
        with self._turns.editing(owner):
            return edits.update(self._driver, owner, key, embedded, metadata or {})

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        owner = _memories_of(user_id)
        ids = valid.batch(memory_ids, "memory_ids")
        keys = {valid.identifier(one, f"memory_ids[{index}]") for index, one in enumerate(ids)}
        self._facts.clear_expired()
        with self._turns.writing([owner]):
            for some in chunks(sorted(keys), 1000):
                self._driver.delete(owner, some)

    def forget_where(self, user_id: str, where: Where) -> None:
        owner, selection = _memories_of(user_id), Selection(filters.required(filters.parse(where)))
        if self._no_conditional_delete:
            raise _not_atomic("forget_where", "this engine's driver has no conditional delete")
        self._facts.clear_expired()
        if (asked := pushed_down(selection, self._driver)) is None:
            return
        with self._turns.editing(owner):
            rows = self._scanner.rows(owner, asked)
            edits.remove_matching(self._driver, owner, rows, lambda row: selects(selection, row))
        self._scanner.drop(owner)

    def forget_user(self, user_id: str) -> None:
        with self._turns.writing([_memories_of(user_id)]):
            self._driver.delete_owner(_memories_of(user_id))
        self._scanner.drop(_memories_of(user_id))
        self._timeline.drop(_memories_of(user_id))
        self._facts.delete_all(_facts_of(user_id))
        self._facts.clear_expired()

    def save(self, user_id: str, key: str, value: Any) -> None:
        self.put(user_id, key, value)

    def load(self, user_id: str, key: str) -> Any:
        entry = self.get(user_id, key)
        return None if entry is None else entry.value

    def get(self, user_id: str, key: str) -> Entry | None:
        return self._facts.get(_facts_of(user_id), valid.identifier(key, "key"))

    def put(
        self,
        user_id: str,
        key: str,
        value: Any,
        expected_version: int | None = None,
        ttl: float | None = None,
    ) -> int:
        owner, encoded_key = _facts_of(user_id), valid.identifier(key, "key")
        valid.json_value(value, "value", limits.VALUE_BYTES)
        if expected_version is not None:
            expected_version = valid.integer(expected_version, "expected_version", 0, 2**63 - 1)
        if ttl is not None and (ttl := valid.number(ttl, "ttl")) < 0:
            raise InvalidInput("ttl must not be negative")
        if expected_version is not None and self._no_swap:
            raise _not_atomic("put with expected_version", self._no_swap)
        self._facts.clear_expired()
        return self._facts.put(owner, encoded_key, value, expected_version, ttl)

    def delete(self, user_id: str, key: str) -> None:
        owner, encoded_key = _facts_of(user_id), valid.identifier(key, "key")
        self._facts.clear_expired()
        self._facts.delete(owner, encoded_key)

    def keys(self, user_id: str) -> list[str]:
        return self._facts.keys(_facts_of(user_id))


def _not_atomic(call: str, why: str) -> Unsupported:
    return Unsupported(
        f"{call} was refused, since it could undo a write from another machine: {why}. "
        "If every writer of this name runs on this machine with one RECALLCHECK_HOME, open the "
        "store with single_machine=True. For several machines, use pgvector"
    )


def _memories_of(user_id: str) -> bytes:
    return codec.memory_owner(valid.identifier(user_id, "user_id"))


def _facts_of(user_id: str) -> bytes:
    return codec.fact_owner(valid.identifier(user_id, "user_id"))


def _descending(sort_order: str) -> bool:
    return valid.choice(sort_order, "sort_order", ("asc", "desc")) == "desc"


VIEWS = ("native", "normalized")


def view_of(
    driver: Driver, embedder: Embedder, clock: Clock, single_machine: bool = True
) -> ScopableStore:
    if driver.collection.exact:
        return NormalizedStore(driver, embedder, clock, single_machine)
    return NativeStore(driver, embedder)
