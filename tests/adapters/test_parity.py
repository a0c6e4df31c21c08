"""The four engines and the fake give the same memories, order and score bits."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

import numpy as np
import pytest

from recallcheck import DeterministicEmbedder, ManualClock, Memory, TableEmbedder
from recallcheck.model import limits
from running import ENGINES

pytestmark = pytest.mark.integration

START = datetime(2024, 12, 1, tzinfo=UTC)
PLACES = [pytest.param(engine, "embedded") for engine in ENGINES] + [
    pytest.param("milvus", "container", marks=pytest.mark.docker)
]


def exactly(hits):
    return [(hit.memory, hit.score.hex()) for hit in hits]


def mixed_answers(new_store, engine, runtime, metric):
    rng, pick = np.random.default_rng(0), Random(0)
    centres = rng.normal(size=(12, 384)) * rng.uniform(0.01, 100, size=(12, 1))
    noise = rng.normal(size=(300, 384)) * rng.choice([0, 0, 1e-7, 1e-2], size=(300, 1))
    table = {f"t{n}": centres[n % 12] * (1 + noise[n]) for n in range(300)}
    memories = [
        Memory(
            memory_id=f"{pick.getrandbits(40):x}",
            user_id="ann",
            content=text,
            created_at=START + timedelta(days=pick.randrange(5)),
            metadata={"n": pick.choice([1, 1.0, True, "1", None])},
        )
        for text in table
    ]
    answers, options = [], {"embedder": TableEmbedder(table), "clock": ManualClock()}
    with new_store(engine, runtime, metric=metric, **options) as store:
        rewrites = [replace(m, content=pick.choice(list(table))) for m in memories[::3]]
        for batch in memories, memories[::2], rewrites:
            store.insert_batch(batch)
            for query in "t0", "t1", "t2":
                hits = store.search("ann", query, top_k=30)
                answers.append(exactly(hits))
                answers.append(exactly(store.search("ann", query, 300, hits[12].score)))
                answers.append(exactly(store.search("ann", query, 5, offset=7, where={"n": 1})))
            answers.append(store.recall_page("ann", 2, 70))
    return answers


@pytest.mark.parametrize("metric", ["cosine", "dot", "l2"])
@pytest.mark.parametrize(("engine", "runtime"), PLACES)
def test_ties_near_ties_and_rewrites(new_store, engine, runtime, metric):
    expected = mixed_answers(new_store, "memory", "auto", metric)
    assert all(expected)
    assert mixed_answers(new_store, engine, runtime, metric) == expected


@pytest.mark.parametrize(("engine", "runtime"), [("memory", "auto"), *PLACES])
@pytest.mark.slow
def test_seventeen_thousand_equal_scores_of_twenty_thousand(new_store, engine, runtime):
    ids = [f"m{number:05}" for number in range(20_000)]
    memories = [
        Memory(
            memory_id=one, user_id="ann", content="far" if n % 20 < 3 else "tie", created_at=START
        )
        for n, one in enumerate(ids)
    ]
    tied = [memory.memory_id for memory in memories if memory.content == "tie"]
    Random(0).shuffle(memories)
    embedder = TableEmbedder({"tie": [3, 4], "far": [0, 1], "query": [1, 0]})
    with new_store(engine, runtime, embedder=embedder) as store:
        store.insert_batch(memories)
        store.insert_batch([Memory(memory_id=tied[0], user_id="ann", content="far")])
        hits = store.search("ann", "query", top_k=17_000)
        expected = [(one, 0.6) for one in tied[1:]] + [(ids[0], 0.0)]
        assert [(hit.memory.memory_id, hit.score) for hit in hits] == expected
        assert store.search("ann", "query", top_k=5) == hits[:5]
        store.forget_user("ann")
        assert store.recall_page("ann", 1, 10) == []


@pytest.mark.parametrize(("engine", "runtime"), PLACES)
def test_everything_at_its_limit_comes_back(new_store, engine, runtime):
    longest = "".join(Random(0).choices([chr(0x1F300 + n) for n in range(700)], k=256))
    deepest = []
    for _ in range(limits.NESTING - 2):
        deepest = [deepest]
    many = {f"k{number}": number for number in range(limits.METADATA_KEYS)}
    memories = [
        Memory(user_id=longest, **fields)
        for fields in (
            {"content": "\0" * limits.TEXT_BYTES, "memory_id": longest, "session_id": "\0" * 1024},
            {"content": "", "metadata": many, "created_at": datetime.min.replace(tzinfo=UTC)},
            {"content": "a", "metadata": {"deep": deepest, "big": 10**40, "zero": -0.0}},
            {"content": "b", "created_at": datetime.max.replace(tzinfo=UTC)},
            {"content": "c", "metadata": {"k": "x" * (limits.METADATA_BYTES - 8)}},
        )
    ]
    embedder = DeterministicEmbedder(limits.MAX_DIM)
    with new_store(engine, runtime, embedder=embedder) as store:
        store.insert_batch(memories)
        in_order = sorted(memories, key=lambda memory: (memory.created_at, memory.memory_id))
        assert store.recall_page(longest, 1, limits.RESULTS, "asc") == in_order
        assert [hit.memory for hit in store.search(longest, "a", where=many)] == [memories[1]]
        assert len(store.search(longest, "a", top_k=limits.RESULTS)) == len(memories)
        store.put(longest, longest, "x" * (limits.VALUE_BYTES - 2))
        assert len(store.load(longest, longest)) == limits.VALUE_BYTES - 2


@pytest.mark.docker
def test_a_page_larger_than_milvus_can_send(new_store):
    memories = [Memory(user_id="ann", content=f"{n:03}" + "x" * 1_000_000) for n in range(130)]
    with new_store("milvus", "container", embedder=DeterministicEmbedder(4)) as store:
        store.insert_batch(memories)
        assert len(store.recall_page("ann", 1, 200)) == 130
        assert len(store.search("ann", "x", top_k=200)) == 130
