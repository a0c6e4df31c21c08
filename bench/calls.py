"""Benchmarks of single calls. Texts are embedded beforehand, so neither side pays for that."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle

import numpy as np

from bench.bare import DIM, bare_client, pgvector_range
from bench.timing import Pair, in_turns, timed
from recallcheck import Memory, MemoryStore, ScopableStore
from recallcheck.compare.reference import exact_top
from recallcheck.driver.batching import chunks
from recallcheck.model.protocol import Vector
from recallcheck.model.time import system_clock
from recallcheck.runtime.server import Server
from recallcheck.stores.normalized import view_of

_PAGE = 500


def _unit_vectors(count: int, seed: int) -> Vector:
    vectors = np.random.default_rng(seed).standard_normal((count, DIM), dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


class _Rows:
    """Memories, and the embedder of their texts and of some queries."""

    dim = DIM

    def __init__(self, users: Sequence[str]) -> None:
        start = datetime(2025, 1, 1, tzinfo=UTC)
        self.memories = [
            Memory(
                user_id=user,
                memory_id=f"m{number:06}",
                content=f"something that the user said, number {number}",
                created_at=start + timedelta(seconds=number),
            )
            for number, user in enumerate(users)
        ]
        self.queries = [f"question {number}" for number in range(len(users), len(users) + 50)]
        texts = [*(memory.content for memory in self.memories), *self.queries]
        vectors = _unit_vectors(len(texts), seed=0)
        self._embedded: dict[str, Vector] = dict(zip(texts, vectors, strict=True))
        self.vectors = vectors[: len(users)]

    def embed(self, text: str) -> Vector:
        return self._embedded[text]

    def embed_batch(self, texts: Sequence[str]) -> list[Vector]:
        return list(map(self.embed, texts))


@contextmanager
def _store(server: Server, rows: _Rows, filled: bool = True) -> Iterator[ScopableStore]:
    with (
        closing(server.connect(600)) as connection,
        server.temporary_collection(connection, DIM, "cosine", "normalized") as driver,
    ):
        store = view_of(driver, rows, system_clock)
        store.search("ann", rows.queries[0])  # waits until the collection is ready
        for some in chunks(rows.memories if filled else [], 10_000):
            store.insert_batch(some)
        yield store


def search(server: Server) -> Pair:
    rows = _Rows(["ann"] * 2000)
    ours, theirs = cycle(rows.queries), cycle(map(rows.embed, rows.queries))
    with _store(server, rows) as store, bare_client(server) as bare:
        bare.load(rows.memories, rows.vectors)
        first = rows.memories[7].content
        assert store.search("ann", first)[0].memory.content == first
        bare_search = bare.search
        assert bare_search is not None
        assert len(bare_search("ann", rows.embed(first))) == 10
        return in_turns(
            lambda: timed(partial(store.search, "ann", next(ours), 10)),
            lambda: timed(partial(bare_search, "ann", next(theirs))),
            rounds=500,
        )


def selective_range(server: Server) -> Pair:
    """One memory in a hundred is in the range."""
    rows = _Rows(["ann"] * 20_000)
    for number, memory in enumerate(rows.memories):
        memory.metadata.update(n=number, topic=f"topic {number % 7}")
    query, low, high = rows.queries[0], 10_000, 10_200
    with _store(server, rows) as store, pgvector_range(server, rows.memories, rows.vectors) as bare:
        ours = partial(store.search, "ann", query, 10, where={"n": {"$gte": low, "$lt": high}})
        theirs = partial(bare, "ann", rows.embed(query), low, high)
        assert [hit.memory.content for hit in ours()] == theirs() != []
        return in_turns(partial(timed, ours), partial(timed, theirs), rounds=100)


def insert(server: Server) -> Pair:
    """The client fills our table on Postgres, and elsewhere adds our copy."""
    rows = _Rows(["ann"] * 10_000)
    copy = server.engine.name != "pgvector"
    plain = [
        replace(memory, content=b64encode(vector).decode() + memory.content) if copy else memory
        for memory, vector in zip(rows.memories, map(bytes, rows.vectors), strict=True)
    ]

    def ours() -> float:
        with _store(server, rows, filled=False) as store:
            return timed(lambda: store.insert_batch(rows.memories))

    def theirs() -> float:
        with bare_client(server, exact_rows=True) as bare:
            return timed(lambda: bare.load(plain, rows.vectors))

    return in_turns(ours, theirs, rounds=21 if server.engine.name == "pgvector" else 3)


def _walk(store: MemoryStore, expected: int) -> int:
    page = store.recall_after("ann", None, _PAGE)
    count = len(page.memories)
    while page.next_cursor is not None:
        page = store.recall_after("ann", page.next_cursor, _PAGE)
        count += len(page.memories)
    assert count == expected
    return count


def walk(server: Server) -> Pair:
    with (
        _store(server, _Rows(["ann"] * 20_000)) as long,
        _store(server, _Rows(["ann"] * 2000)) as short,
    ):
        return in_turns(
            lambda: timed(lambda: _walk(long, 20_000)),
            # Ten in a row, so that both sides meet as many pauses of the machine.
            lambda: timed(lambda: [_walk(short, 2000) for _ in range(10)]) / 10,
            rounds=3,
        )


def _crowds(server: Server) -> Iterator[_Rows]:
    most = 30_000 if server.engine.name == "chroma" else 100_000  # it loads 1,000 rows a second
    for others in most, most // 10:
        yield _Rows(["ann"] * 200 + [f"user{number // 200}" for number in range(others)])


def crowd(server: Server) -> Pair:
    many, few = _crowds(server)
    with _store(server, many) as large, _store(server, few) as small:
        return in_turns(
            lambda: timed(lambda: large.search("ann", many.queries[0], 10)),
            lambda: timed(lambda: small.search("ann", few.queries[0], 10)),
            rounds=50,
        )


def crowd_beside_the_client(server: Server) -> Pair:
    """Our search in the large crowd, beside what it would take if it grew as the client's does."""
    ours, (many, few) = crowd(server), _crowds(server)
    with bare_client(server) as large, bare_client(server) as small:
        searches = []
        for bare, rows in (large, many), (small, few):
            bare.load(rows.memories, rows.vectors)
            assert bare.search is not None
            searches.append(partial(bare.search, "ann", rows.embed(rows.queries[0])))
        theirs = in_turns(partial(timed, searches[0]), partial(timed, searches[1]), rounds=50)
    return Pair(ours.ours, ours.beside * theirs.ours / theirs.beside)


def reference() -> Pair:
    vectors, queries = _unit_vectors(100_000, seed=0), _unit_vectors(1000, seed=1)
    ids = [f"m{number:06}" for number in range(len(vectors))]
    return in_turns(
        lambda: timed(lambda: exact_top(vectors, ids, queries, 10)),
        lambda: timed(lambda: np.argpartition(queries @ vectors.T, -10)[:, -10:]),
        rounds=3,
    )
