"""The native view: one engine call for each method, with units and keys converted.

It never sorts, refetches, filters or validates, so what it returns is the engine's own doing.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NoReturn

import numpy as np

from recallcheck.driver.batching import fetch_all
from recallcheck.driver.interface import Abilities, Driver, Hybrid, Nearest, Point, Position, Row
from recallcheck.model import filters
from recallcheck.model.errors import Unsupported
from recallcheck.model.filters import Group
from recallcheck.model.protocol import Embedder, ScopableStore, SortOrder, Vector, Where
from recallcheck.model.time import to_micros
from recallcheck.model.values import Hit, Memory, Page
from recallcheck.stores import codec
from recallcheck.stores.forwarding import ScopedStore, given
from recallcheck.stores.timeline import read_cursor, write_cursor

_NO_FACTS = "the engine has no versioned keys with deadlines; the normalized view builds them"
_ONE_VECTOR = "this driver has no collection with two vector fields"
_BY_FILTER = ("update", "forget_where", "timeline_where", "session_id", "since", "until")


def native_filters(abilities: Abilities) -> tuple[str, ...]:
    return abilities.filters or ("$eq",)


def native_lacks(abilities: Abilities) -> dict[str, str]:
    """Reasons, by method or keyword, for what the native view of a driver cannot do."""
    no_order = abilities.lacks.get("recall_page")
    return {
        "half_life": "the engine's nearest-neighbour call has no decay",
        **dict.fromkeys(("save", "load", "get", "put", "delete", "keys"), _NO_FACTS),
        **dict.fromkeys(() if abilities.filters else _BY_FILTER, "the driver has no call for it"),
        **({"timeline_where": no_order} if no_order else {}),
        **({} if abilities.second_vector else {"second_vector": _ONE_VECTOR}),
        **abilities.lacks,
    }


class NativeStore:
    def __init__(self, driver: Driver, embedder: Embedder) -> None:
        self._driver = driver
        self._embedder = embedder
        self._lacks = native_lacks(driver.abilities)

    def for_user(self, user_id: str) -> ScopableStore:
        return ScopedStore(self, user_id)

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        if batch := list(memories):
            vectors = self._embedder.embed_batch([memory.content for memory in batch])
            self._driver.upsert([_encode(*pair) for pair in zip(batch, vectors, strict=True)])

    def recall_page(
        self,
        user_id: str,
        page: int,
        page_size: int,
        sort_order: SortOrder = "desc",
        *,
        where: Where | None = None,
    ) -> list[Memory]:
        self._need("recall_page")
        offset = (page - 1) * page_size
        rows = self._ordered(_owner(user_id), sort_order == "desc", page_size, offset, None, where)
        return [_decode(row) for row in rows]

    def recall_after(
        self,
        user_id: str,
        cursor: str | None,
        page_size: int,
        sort_order: SortOrder = "desc",
        *,
        where: Where | None = None,
    ) -> Page:
        self._need("recall_after")
        owner, descending = _owner(user_id), sort_order == "desc"
        after = read_cursor(cursor, owner, descending)
        found = self._ordered(owner, descending, page_size + 1, 0, after, where)
        rows, next_cursor = found[:page_size], None
        if len(found) > page_size:
            last = rows[-1]
            seen = after.seen if after and after.micros == last.micros else ()
            seen += tuple(row.key for row in rows if row.micros == last.micros)
            next_cursor = write_cursor(Position(last.micros, last.key, seen), owner, descending)
        return Page([_decode(row) for row in rows], next_cursor)

    def _ordered(
        self,
        owner: bytes,
        descending: bool,
        limit: int,
        offset: int,
        after: Position | None,
        where: Where | None,
    ) -> list[Row]:
        if not (tree := self._parsed(where)).parts:
            return self._driver.ordered(owner, descending, limit, offset, after)
        self._need("timeline_where")
        return self._driver.ordered_where(owner, descending, limit, offset, after, tree)

    def _parsed(self, where: Where | None) -> Group:
        tree = filters.parse(where, as_given=True)
        if lacking := filters.operators(tree).difference(native_filters(self._driver.abilities)):
            raise Unsupported(f"the engine's filters have no {', '.join(sorted(lacking))}")
        return tree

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
        for keyword in given(
            min_score=min_score,
            half_life=half_life,
            session_id=session_id,
            since=since,
            until=until,
        ):
            self._need(keyword)
        if offset:
            self._need("offset")
        selection = codec.selection(self._parsed(where), session_id, since, until)
        request = Nearest(_owner(user_id), self._vector(query), top_k, offset, selection, min_score)
        return _hits(self._driver.nearest(request))

    def _vector(self, query: str) -> Vector:
        return np.asarray(self._embedder.embed(query), dtype=np.float32)

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> bool:
        self._need("update")
        owner, key = _owner(user_id), memory_id.encode()
        if not self._driver.fetch(owner, [key]):  # not every engine's update says what it met
            return False
        embedded = None
        if content is not None:
            embedded = content, np.asarray(self._embedder.embed_batch([content])[0], np.float32)
        if embedded or metadata:
            self._driver.patch(owner, key, embedded, metadata or {})
        return True

    def forget_where(self, user_id: str, where: Where) -> None:
        self._need("forget_where")
        self._driver.delete_where(_owner(user_id), filters.required(self._parsed(where)))

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        if keys := [memory_id.encode() for memory_id in memory_ids]:
            self._driver.delete(_owner(user_id), keys)

    def forget_user(self, user_id: str) -> None:
        self._driver.delete_owner(_owner(user_id))

    def _contents(self, user_id: str) -> list[Memory]:
        """For the contract: the engine's plain filter, which needs neither order nor index."""
        owner = _owner(user_id)
        keys = [sort_key.key for sort_key in self._driver.listing(owner)]
        return [_decode(row) for row in fetch_all(self._driver, owner, keys)]

    # For the contract too: the engine's usual paths that no method of the protocol takes.

    def _search_all(self, query: str, top_k: int) -> list[Hit]:
        return _hits(self._driver.nearest_of_all(self._vector(query), top_k))

    def _scan(self, user_id: str | None, page_size: int) -> Iterator[Memory]:
        owner = None if user_id is None else _owner(user_id)
        return map(_decode, self._driver.scan(owner, page_size))

    def _containing(self, user_id: str, part: str) -> list[Memory]:
        return [_decode(row) for row in self._driver.containing(_owner(user_id), part)]

    def _hybrid(
        self, user_id: str, queries: Sequence[str], where: Where | None = None, **options: Any
    ) -> list[Hit]:
        """The options are the other fields of `Hybrid`."""
        vectors = [self._vector(query) for query in queries]
        selection = codec.selection(self._parsed(where), None, None, None)
        request = Hybrid(_owner(user_id), vectors, selection=selection, **options)
        return _hits(self._driver.fused(request))

    def _no_facts(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise Unsupported(_NO_FACTS)

    save = load = get = put = delete = keys = _no_facts

    def _need(self, feature: str) -> None:
        if feature in self._lacks:
            raise Unsupported(self._lacks[feature])


def _owner(user_id: str) -> bytes:
    return codec.memory_owner(user_id.encode())


def _encode(memory: Memory, given: Vector) -> Point:
    row = Row(
        owner=_owner(memory.user_id),
        key=memory.memory_id.encode(),
        micros=to_micros(memory.created_at, "created_at"),
        text=memory.content,
        session=codec.to_json(memory.session_id),
        fields=memory.metadata,
    )
    # Only the normalized view reads the length, and a NaN here would be refused on our account.
    return Point(row, np.asarray(given, dtype=np.float32), 0.0)


def _hits(found: Iterable[tuple[Row, float]]) -> list[Hit]:
    return [Hit(_decode(row), score) for row, score in found]


def _decode(row: Row) -> Memory:
    return codec.memory_of(row, row.text, dict(row.fields))
