"""Handles on one name lose no write, and what cannot be made atomic is refused."""

import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace

import pytest

from recallcheck import ConflictError, DeterministicEmbedder, Entry, ManualClock, Memory, open_store
from recallcheck.driver.interface import Collection
from recallcheck.stores import codec, facts
from recallcheck.stores.labels import open_collection, persistent_name
from recallcheck.stores.normalized import view_of

NOTE = Memory(user_id="ann", memory_id="m", content="old", metadata={"a": 1})
EMBEDDER = DeterministicEmbedder(4)

COUNT = """
import sys
from recallcheck import *
engine, url, name = sys.argv[1:]
options = {"url": url, "single_machine": True} if url else {"runtime": "embedded"}
with open_store(engine, name=name, embedder=DeterministicEmbedder(4), **options) as store:
    print(flush=True)
    sys.stdin.readline()
    done = 0
    while done < 20:
        entry = store.get("ann", "count") or Entry(0, 0)
        try:
            store.put("ann", "count", entry.value + 1, expected_version=entry.version)
            done += 1
        except ConflictError:
            pass
"""


def without_a_primitive(test):
    engines = pytest.mark.parametrize("embedded_server", ["chroma", "milvus"], indirect=True)
    return pytest.mark.integration(engines(test))


@pytest.fixture
def name():
    return f"race{secrets.token_hex(4)}"


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def drivers(server, name):
    collection = Collection(persistent_name(name), 4, "cosine", "normalized")
    with closing(server.connect()) as one, closing(server.connect()) as other:
        yield open_collection(one, collection), open_collection(other, collection)
        one.drop(collection.name)


@pytest.fixture
def handles(drivers, clock):
    return [view_of(driver, EMBEDDER, clock) for driver in drivers]


@pytest.fixture
def between(monkeypatch):
    """Runs `rival` when `call` has read and next uses a function, or as soon after as it may."""

    def between(module, function, call, rival):
        real, rivals = getattr(module, function), []

        def interrupted(*arguments):
            monkeypatch.setattr(module, function, real)
            rivals.append(pool.submit(rival))
            wait(rivals, 0.3)
            return real(*arguments)

        monkeypatch.setattr(module, function, interrupted)
        with ThreadPoolExecutor(1) as pool:
            try:
                ours = call()
            except ConflictError:
                ours = "conflict"
        return ours, rivals[0].result()

    return between


def metadata(store):
    return [memory.metadata for memory in store.recall_page("ann", 1, 9)]


def test_a_write_between_an_updates_read_and_its_write(handles, between):
    ours, theirs = handles
    for rival, outcomes in [
        (lambda: theirs.forget_user("ann"), [[]]),
        (lambda: theirs.forget("ann", ["m"]), [[]]),
        (lambda: theirs.forget_where("ann", {"a": 1}), [[]]),
        (lambda: theirs.update("ann", "m", metadata={"c": 3}), [[{"a": 1, "b": 2, "c": 3}]]),
        (lambda: theirs.insert_batch([replace(NOTE, metadata={})]), [[{}], [{"b": 2}]]),
    ]:
        ours.insert_batch([NOTE])
        between(codec, "decode", lambda: ours.update("ann", "m", metadata={"b": 2}), rival)
        assert metadata(ours) in outcomes


def test_forget_where_removes_a_memory_only_while_it_matches(handles, between):
    ours, theirs = handles
    for rival, left in [
        (lambda: theirs.insert_batch([replace(NOTE, metadata={"a": 2})]), [{"a": 2}]),
        (lambda: theirs.update("ann", "m", metadata={"b": 2}), []),
    ]:
        ours.insert_batch([NOTE])
        between(codec, "metadata_of", lambda: ours.forget_where("ann", {"a": 1}), rival)
        assert metadata(ours) == left


def test_a_write_between_a_conditional_puts_read_and_its_write(handles, between):
    ours, theirs = handles
    for rival, left in [
        (lambda: theirs.forget_user("ann"), None),
        (lambda: theirs.delete("ann", "k"), None),
        (lambda: theirs.put("ann", "k", "theirs"), "theirs"),
    ]:
        version = ours.put("ann", "k", "first")
        between(facts, "_text", lambda v=version: ours.put("ann", "k", "ours", v), rival)
        assert ours.load("ann", "k") == left


def test_conditional_increments_all_count(handles):
    def increment(turn):
        store = handles[turn % 2]
        while True:
            entry = store.get("ann", "count") or Entry(0, 0)
            try:
                return store.put("ann", "count", entry.value + 1, entry.version)
            except ConflictError:
                pass

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(increment, range(30))) == list(range(1, 31))


@without_a_primitive
@pytest.mark.slow
@pytest.mark.parametrize("by_url", [False, True])
def test_conditional_increments_all_count_between_processes(embedded_server, name, by_url):
    engine, url = embedded_server.engine.name, embedded_server.address.url if by_url else None
    command = [sys.executable, "-c", COUNT, engine, url or "", name]
    with (
        open_store(engine, runtime="embedded", url=url, name=name, embedder=EMBEDDER) as store,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as one,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other,
    ):
        assert one.stdout.readline() == other.stdout.readline() == b"\n"
        one.stdin.close()
        other.stdin.close()
        assert (one.wait(120), other.wait(120)) == (0, 0)
        assert store.load("ann", "count") == 40


EDITS = [
    lambda store: store.put("ann", "k", 2, expected_version=1),
    lambda store: store.update("ann", "m", "new"),
    lambda store: store.forget_where("ann", {"a": 1}),
]


def fill(store):
    store.insert_batch([NOTE])
    assert store.put("ann", "k", 1) == 1


@without_a_primitive
def test_behind_a_url_even_on_loopback_an_edit_is_refused(embedded_server, name):
    engine, url = embedded_server.engine.name, embedded_server.address.url
    with open_store(engine, url=url, name=name) as store:
        fill(store)
        for edit in EDITS:
            with pytest.raises(NotImplementedError, match="single_machine=True"):
                edit(store)
        assert (store.recall_page("ann", 1, 9), store.load("ann", "k")) == ([NOTE], 1)
        store.delete("ann", "k")
        store.forget_user("ann")


@pytest.mark.integration
@pytest.mark.parametrize(
    ("embedded_server", "options"),
    [
        ("pgvector", {"name": "edited"}),
        ("chroma", {"name": "edited", "single_machine": True}),
        ("chroma", {}),
    ],
    indirect=["embedded_server"],
)
def test_behind_a_url_an_edit_that_is_atomic_is_made(embedded_server, options):
    engine, url = embedded_server.engine.name, embedded_server.address.url
    with open_store(engine, url=url, **options) as store:
        fill(store)
        assert [edit(store) for edit in EDITS] == [2, True, None]
        assert metadata(store) == []


def stored_keys(driver):
    return sorted(sort_key.key for sort_key in driver.listing(b"fann"))


def test_an_expired_fact_goes_with_the_next_write(drivers, handles, clock):
    ours, theirs = handles
    ours.put("ann", "later", 1, ttl=3600)
    for write in [
        lambda: theirs.save("ann", "plain", 1),
        lambda: theirs.delete("ann", "absent"),
        lambda: ours.save("bob", "k", 1),
        lambda: ours.insert_batch([replace(NOTE, user_id="bob")]),
        lambda: ours.update("bob", "m", "new"),
        lambda: ours.forget_where("bob", {"a": 1}),
        lambda: ours.forget("bob", ["m"]),
        lambda: ours.forget_user("bob"),
    ]:
        ours.put("ann", "code", "1234", ttl=60)
        clock.advance(60)
        write()
        assert stored_keys(drivers[0]) == [b"later", b"plain"]


def test_a_fact_that_is_renewed_as_it_is_cleared_stays(drivers, handles, clock, between):
    ours, theirs = handles
    ours.put("ann", "code", "old", ttl=60)
    clock.advance(60)
    between(
        drivers[0],
        "delete_unchanged" if drivers[0].abilities.conditional_delete else "delete",
        lambda: ours.save("ann", "other", 1),
        lambda: theirs.put("ann", "code", "new"),
    )
    assert ours.load("ann", "code") == "new"
