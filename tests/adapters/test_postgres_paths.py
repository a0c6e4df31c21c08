"""The fast ways into and out of Postgres give what the plain ones do."""

import time
from contextlib import closing

import numpy as np
import psycopg
import pytest

from recallcheck import DeterministicEmbedder, ManualClock, Memory
from recallcheck.driver import Point
from recallcheck.stores.normalized import view_of
from recallcheck_adapters.pgvector import driver as postgres

pytestmark = pytest.mark.integration


@pytest.fixture
def driver(server_of):
    server = server_of("pgvector")
    with (
        closing(server.connect()) as connection,
        server.temporary_collection(connection, 8, "cosine", "normalized") as driver,
    ):
        yield driver


@pytest.fixture
def store(driver):
    return view_of(driver, DeterministicEmbedder(8), ManualClock())


def memories(numbers, text, user="ann"):
    return [Memory(user_id=user, memory_id=f"m{n:04}", content=f"{text} {n}") for n in numbers]


def ask(driver, statement):
    with driver._sessions.pooled() as client:
        return client.execute(statement, prepare=False).fetchall()


def prepared_searches(driver):
    return ask(driver, "SELECT name FROM pg_prepared_statements WHERE statement ~ 'ORDER BY'")


@pytest.mark.parametrize(
    "taken", [[], [0], [350, 1499], range(1500)], ids=["none", "first", "two", "all"]
)
@pytest.mark.parametrize("copy_bytes", [20_000, postgres._COPY_BYTES])
def test_a_large_write_replaces_what_it_meets(store, monkeypatch, taken, copy_bytes):
    monkeypatch.setattr(postgres, "_COPY_BYTES", copy_bytes)
    store.insert_batch(memories(taken, "old"))
    store.insert_batch(new := memories(range(1500), "new"))
    assert set(store.recall_page("ann", 1, 2000)) == set(new)
    for memory in new[::499]:
        assert store.search("ann", memory.content, 1)[0].memory == memory


def test_each_user_gets_a_plan_of_their_own(driver, store):
    own = {user: memories(range(20), "note", user) for user in ("ann", "o'hara {0} %s")}
    for user, written in own.items():
        store.insert_batch(written)
        for memory in written:
            assert store.search(user, memory.content, 1)[0].memory == memory
    assert len(prepared_searches(driver)) == 2


def test_a_filtered_search_is_planned_anew(driver, store):
    for _ in range(20):
        store.search("ann", "note", where={"topic": "pets"})
    assert prepared_searches(driver) == []


def test_nothing_is_prepared_behind_a_pooler(monkeypatch, request):
    monkeypatch.setattr(psycopg.ConnectionInfo, "backend_pid", -1)
    driver, store = map(request.getfixturevalue, ("driver", "store"))
    for _ in range(20):
        store.search("ann", "note")
    assert prepared_searches(driver) == []


def test_a_conflict_hides_no_interruption(driver, store):
    store.insert_batch(memories([0], "old"))
    [old] = driver.fetch(b"mann", [b"m0000"])

    def points():
        for number in range(3000):
            yield Point(old._replace(key=b"m%04d" % number), np.ones(8, np.float32), 8**0.5)
        time.sleep(0.1)  # for the server to meet the first key
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        driver._upsert_stream(points())
