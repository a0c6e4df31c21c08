"""The logic above the drivers, on drivers that misbehave as far as an engine may."""

import json
import threading
from datetime import UTC, datetime, timedelta
from random import Random

import numpy as np
import pytest

from recallcheck import (
    DeterministicEmbedder,
    EngineUnavailable,
    InvalidInput,
    ManualClock,
    Memory,
    TableEmbedder,
    open_store,
)
from recallcheck.driver.batching import write_batches
from recallcheck.driver.interface import Abilities, Collection, Driver, Point, Row, SortKey
from recallcheck.model.errors import ReplyTooLarge
from recallcheck.oracle.reference import Reference
from recallcheck.stores.labels import open_collection, persistent_name, temporary_name
from recallcheck.stores.memory import MemoryConnection
from recallcheck.stores.normalized import NormalizedStore


class Float32Engine(Driver):
    """Ranks by naive float32 sums, breaks ties at random, and lets a test step in."""

    abilities = Abilities(exact_search=True, silent_swap=True)

    def __init__(self, dim, metric="cosine"):
        self.collection = Collection("test", dim, metric, "normalized")
        self.points, self.limits, self.rng = {}, [], Random(0)
        self.most_rows, self.before_fetch, self.after_swap = 10**6, None, None

    def upsert(self, points):
        self.points.update({(point.row.owner, point.row.key): point for point in points})

    def delete(self, owner, keys):
        for key in keys:
            self.points.pop((owner, key), None)

    def delete_owner(self, owner):
        self.delete(owner, [sort_key.key for sort_key in self.listing(owner)])

    def listing(self, owner, longer_than=None):
        return [
            SortKey(row.micros, row.key)
            for row, _, length in self.points.values()
            if row.owner == owner and length > (longer_than or 0)
        ]

    def fetch(self, owner, keys):
        if len(keys) > self.most_rows:
            raise ReplyTooLarge
        step, self.before_fetch = self.before_fetch, None
        if step:
            step()
        return [self.points[owner, key].row for key in keys if (owner, key) in self.points]

    def nearest(self, request):
        if request.limit > self.most_rows:
            raise ReplyTooLarge
        self.limits.append(request.limit)
        query, scored = request.vector, []
        for row, vector, _ in self.points.values():
            score = sum(query * vector, np.float32(0))
            if self.collection.metric == "l2":
                score = -np.sqrt(max(query @ query + vector @ vector - 2 * score, 0))
            scored.append((row, float(score)))
        return sorted(scored, key=lambda pair: (-pair[1], self.rng.random()))[: request.limit]

    def swap(self, point, expected_stamp):
        old = self.fetch(point.row.owner, [point.row.key])
        if (old[0].stamp if old else None) == expected_stamp:
            self.upsert([point])
        step, self.after_swap = self.after_swap, None
        if step:
            step()


def filled(vectors, query, metric):
    embedder = TableEmbedder({"q": query} | {f"m{n:04}": v for n, v in enumerate(vectors)})
    engine, clock = Float32Engine(len(query), metric), ManualClock()
    store = NormalizedStore(engine, embedder, clock)
    reference = Reference(metric, lambda text: embedder.embed(text).tolist(), clock)
    names = [f"m{number:04}" for number in range(len(vectors))]
    memories = [Memory(user_id="u", memory_id=name, content=name) for name in names]
    store.insert_batch(memories)
    reference.insert_batch(memories)
    return engine, store, reference.ranking("u", "q")


@pytest.mark.parametrize("metric", ["cosine", "dot", "l2"])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_search_is_exact_among_scores_that_float32_cannot_tell_apart(metric, scale):
    rng = np.random.default_rng(0)
    centre = rng.normal(size=16)
    vectors = scale * (centre + 1e-6 * rng.normal(size=(200, 16)))
    _, store, ranking = filled(vectors, scale * centre, metric)
    assert store.search("u", "q", top_k=5) == ranking[:5]
    assert store.search("u", "q", top_k=200, min_score=ranking[9].score) == ranking[:10]


def test_a_long_vector_whose_terms_cancel_is_not_missed():
    short = [[0.9 - step / 50, 0, 0] for step in range(30)]
    _, store, ranking = filled([*short, [1e9, 1, -1e9]], [1, 1, 1], "dot")
    assert ranking[0].memory.memory_id == "m0030"
    assert store.search("u", "q", top_k=3) == ranking[:3]


def test_a_clean_cut_takes_one_engine_search():
    vectors = np.random.default_rng(0).normal(size=(300, 16))
    engine, store, ranking = filled(vectors[1:], vectors[0], "cosine")
    engine.before_fetch = pytest.fail
    assert store.search("u", "q", top_k=10) == ranking[:10]
    assert len(engine.limits) == 1


@pytest.mark.parametrize("metric", ["cosine", "dot", "l2"])
def test_a_scan_is_exact_where_float64_sums_round(metric):
    """Every row has the same terms in another order, so all tie and only the ids decide."""
    rng = np.random.default_rng(0)
    terms = rng.normal(size=64) * 10.0 ** rng.integers(-6, 6, size=64)
    engine, store, ranking = filled([rng.permutation(terms) for _ in range(99)], [1] * 64, metric)
    engine.abilities = Abilities()
    assert store.search("u", "q", top_k=5) == ranking[:5]


def test_replies_that_are_too_large_are_asked_for_in_parts():
    vectors = np.random.default_rng(0).normal(size=(60, 4))
    engine, store, ranking = filled(vectors[1:], vectors[0], "cosine")
    engine.most_rows = 3
    assert store.search("u", "q", top_k=10) == ranking[:10]
    assert len(store.recall_page("u", 1, 100)) == 59


def test_a_delete_between_listing_and_fetch_does_not_end_a_walk():
    engine, store, _ = filled(np.eye(8), np.ones(8), "cosine")
    engine.before_fetch = lambda: store.forget("u", ["m0000", "m0001"])
    page = store.recall_after("u", None, 3, "asc")
    assert [memory.memory_id for memory in page.memories] == ["m0002", "m0003", "m0004"]
    assert page.next_cursor is not None


def two_handles():
    engine = Float32Engine(2)
    return engine, *(NormalizedStore(engine, DeterministicEmbedder(2), ManualClock()) for _ in "ab")


class Windowed(Float32Engine):
    whole_listings = 0

    def listing(self, owner, longer_than=None):
        self.whole_listings += 1
        return super().listing(owner)

    def listing_between(self, owner, first, last):
        return [sort_key for sort_key in super().listing(owner) if first <= sort_key.micros <= last]


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_only_a_walks_first_step_lists_the_whole_timeline(order):
    driver, start = Windowed(8), datetime(2025, 1, 1, tzinfo=UTC)
    store = NormalizedStore(driver, DeterministicEmbedder(8), ManualClock())
    times = [start + timedelta(seconds=number // 7) for number in range(30)]
    times = [datetime.min.replace(tzinfo=UTC), *times, datetime.max.replace(tzinfo=UTC)]
    memories = [
        Memory(user_id="ann", memory_id=f"m{number:02}", content="x", created_at=moment)
        for number, moment in enumerate(times)
    ]
    store.insert_batch(memories)
    pages = [store.recall_after("ann", None, 3, order)]
    while pages[-1].next_cursor:
        pages.append(store.recall_after("ann", pages[-1].next_cursor, 3, order))
    walked = [memory for page in pages for memory in page.memories]
    assert walked == (memories if order == "asc" else memories[::-1])
    assert driver.whole_listings == 1


def test_a_swap_that_was_built_on_before_it_was_read_back_still_won():
    engine, ours, theirs = two_handles()
    engine.after_swap = lambda: [theirs.put("u", "k", "theirs") for _ in range(3)]
    assert ours.put("u", "k", "ours", expected_version=0) == 1
    assert ours.get("u", "k").version == 4


def test_a_swap_whose_outcome_is_lost_is_not_called_a_conflict():
    engine, ours, theirs = two_handles()
    engine.after_swap = lambda: [theirs.put("u", "k", "theirs") for _ in range(70)]
    with pytest.raises(EngineUnavailable, match="may or may not"):
        ours.put("u", "k", "ours", expected_version=0)


@pytest.mark.parametrize("expected", [None, 1])
@pytest.mark.parametrize("written_again", [False, True])
def test_a_swap_that_was_deleted_before_it_was_read_back_won_once(expected, written_again):
    engine, ours, theirs = two_handles()
    ours.put("u", "k", "first")

    def overtake():
        assert theirs.load("u", "k") == "ours"
        theirs.delete("u", "k")
        assert "ours" not in repr(engine.points)
        if written_again:
            assert theirs.put("u", "k", "theirs", expected_version=0) == 1

    engine.after_swap = overtake
    assert ours.put("u", "k", "ours", expected_version=expected) == 2
    assert ours.load("u", "k") == ("theirs" if written_again else None)
    assert ours.keys("u") == ["k"] * written_again


def test_a_swap_that_was_erased_with_its_user_is_neither_repeated_nor_called_a_conflict():
    engine, ours, theirs = two_handles()
    engine.after_swap = lambda: theirs.forget_user("u")
    with pytest.raises(EngineUnavailable, match="may or may not"):
        ours.put("u", "k", "ours")
    assert engine.points == {}
    ours.put("u", "k", "ours")
    engine.after_swap = lambda: theirs.forget_user("u")
    ours.delete("u", "k")
    ours.delete("u", "absent")
    assert engine.points == {}


def test_writes_are_split_by_rows_and_by_size():
    small = Point(Row(b"u", b"k", 0, "x"), np.ones(2, np.float32), 1)
    large = small._replace(row=small.row._replace(text="x" * 2**20))
    assert [len(batch) for batch in write_batches([small] * 5, 2)] == [2, 2, 1]
    assert [len(batch) for batch in write_batches([large] * 5, 100)] == [2, 2, 1]


class TwoAtOnce(Float32Engine):
    abilities = Abilities(parallel_writes=True)


def many(count):
    return [Memory(user_id="u", memory_id=f"m{n:05}", content="x") for n in range(count)]


def test_a_large_batch_is_sent_by_two_threads():
    engine, both = TwoAtOnce(2), threading.Barrier(2, timeout=30)
    upsert = engine.upsert
    engine.upsert = lambda points: (both.wait(), upsert(points))
    NormalizedStore(engine, DeterministicEmbedder(2), ManualClock()).insert_batch(many(3500))
    assert len(engine.points) == 3500


@pytest.mark.parametrize("ours_fails", [True, False])
def test_either_threads_failure_is_raised(ours_fails):
    engine, both, caller = TwoAtOnce(2), threading.Barrier(2, timeout=30), threading.get_ident()

    def upsert(points):
        both.wait()
        if (threading.get_ident() == caller) == ours_fails:
            raise EngineUnavailable("down")

    engine.upsert = upsert
    with pytest.raises(EngineUnavailable, match="down"):
        NormalizedStore(engine, DeterministicEmbedder(2), ManualClock()).insert_batch(many(2000))


def test_a_large_batch_is_written_while_the_interpreter_ends(monkeypatch):
    monkeypatch.setattr("concurrent.futures.thread._shutdown", True)
    engine = TwoAtOnce(2)
    NormalizedStore(engine, DeterministicEmbedder(2), ManualClock()).insert_batch(many(3500))
    assert len(engine.points) == 3500


def test_a_cursor_is_tied_to_its_user_and_order():
    with open_store("memory") as store:
        store.insert_batch([Memory(user_id="ann", content=text) for text in "abc"])
        cursor = store.recall_after("ann", None, 1).next_cursor
        for wrong in ("bob", cursor, 1), ("ann", cursor, 1, "asc"), ("ann", cursor[:-1], 1):
            with pytest.raises(InvalidInput, match="cursor"):
                store.recall_after(*wrong)


def test_metadata_that_holds_itself_or_explodes_is_refused():
    looped, doubled = {}, []
    looped["self"] = looped
    for _ in range(60):
        doubled = [doubled, doubled]
    with open_store("memory") as store:
        for metadata in looped, {"k": doubled}, {"k": (1, 2)}, {"k": 10**5000}:
            with pytest.raises(InvalidInput, match=r"memories\[0\].metadata"):
                store.insert_batch([Memory(user_id="u", content="x", metadata=metadata)])


@pytest.mark.parametrize(
    ("label", "complaint"),
    [("", "no recallcheck label"), (json.dumps({"recallcheck_format": 2}), "format 2")],
)
def test_a_foreign_or_newer_collection_is_refused(label, complaint):
    connection, collection = MemoryConnection(), Collection(temporary_name(), 2, "l2", "normalized")
    connection.create(collection, label)
    with pytest.raises(InvalidInput, match=complaint):
        open_collection(connection, collection)
    assert connection.label(collection.name) == label


def test_names_that_an_engine_would_merge_stay_apart():
    names = ["notes", "Notes", "no-tes", "no_tes", "notes_", "x" * 99 + "a", "x" * 99 + "b"]
    assert len({persistent_name(name).lower()[:58] for name in names}) == len(names)


@pytest.mark.parametrize(
    "wrong",
    [
        {"metric": "euclid"},
        {"view": "raw"},
        {"view": "native"},
        {"runtime": "docker"},
        {"name": "../up"},
        {"url": "http://127.0.0.1:1"},
        {"clock": 5},
        {"timeout": 0},
        {"single_machine": "no"},
        {"embedder": DeterministicEmbedder(1)},
    ],
)
def test_open_store_names_a_wrong_argument(wrong):
    with pytest.raises(InvalidInput, match=next(iter(wrong))), open_store("memory", **wrong):
        pass
