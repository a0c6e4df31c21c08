"""What a filter refuses, and what an edit keeps apart, on the normalized view."""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import datetime

import pytest

from recallcheck import InvalidInput, Memory, open_store
from recallcheck.model import limits
from recallcheck.stores import codec
from recallcheck.stores.memory import MemoryDriver

NOTE = Memory(user_id="ann", memory_id="m", content="old", metadata={"a": 1})


@pytest.fixture
def store():
    with open_store("memory") as store:
        store.insert_batch([NOTE])
        yield store


def nested(levels):
    return {"$not": nested(levels - 1)} if levels else {"a": 1}


def test_a_bad_filter_is_refused_by_every_method(store):
    for where in (
        *([], "a", {1: 1}, {"a": (1,)}, {"a": [1]}, {"a": {}}, {"a": {"b": 1}}, {"$nor": [{}]}),
        *({"a": {"$in": "x"}}, {"a": {"$nin": [[1]]}}, {"a": {"$exists": 1}}, {"a": {"$eq": [1]}}),
        *({"$or": {"a": 1}}, {"$and": [1]}, {"$not": [{}]}, {"a": {"$gt": float("nan")}}),
        *(nested(limits.FILTER_DEPTH + 1), {"a": {"$in": [0] * limits.FILTER_BYTES}}),
    ):
        for call in (
            lambda where: store.search("ann", "old", where=where),
            lambda where: store.recall_page("ann", 1, 1, where=where),
            lambda where: store.recall_after("ann", None, 1, where=where),
            lambda where: store.forget_where("ann", where),
        ):
            with pytest.raises(InvalidInput, match=r"^where "):
                call(where)
    assert store.recall_page("ann", 1, 1, where=nested(limits.FILTER_DEPTH)) == [NOTE]


def test_other_bad_input_changes_nothing(store):
    full = dict.fromkeys(map(str, range(limits.METADATA_KEYS)))
    for field, call in (
        ("where", lambda: store.forget_where("ann", {})),
        ("where", lambda: store.forget_where("ann", None)),
        ("since", lambda: store.search("ann", "old", since=datetime.fromisoformat("2025-01-01"))),
        ("until", lambda: store.search("ann", "old", until=0)),
        ("session_id", lambda: store.search("ann", "old", session_id=1)),
        ("content", lambda: store.update("ann", "m", 1)),
        ("metadata", lambda: store.update("ann", "m", "new", [])),
        ("metadata, merged", lambda: store.update("ann", "m", "new", full)),
    ):
        with pytest.raises(InvalidInput, match=f"^{field} "):
            call()
    assert store.recall_page("ann", 1, 9) == [NOTE]


RIVALS = {
    "update": (
        lambda store: store.update("ann", "m", metadata={"c": 3}),
        [[{"a": 1, "b": 2, "c": 3}]],
    ),
    "forget": (lambda store: store.forget("ann", ["m"]), [[]]),
    "forget_user": (lambda store: store.forget_user("ann"), [[]]),
    "forget_where": (lambda store: store.forget_where("ann", {"a": 1}), [[]]),
    "insert_batch": (
        lambda store: store.insert_batch([replace(NOTE, metadata={})]),
        [[{}], [{"b": 2}]],
    ),
}


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("swap", ["none", "told", "silent"])
def test_a_write_between_an_updates_read_and_its_write(monkeypatch, rival, swap):
    """The rival has a handle of its own. Without a conditional write, it waits its turn."""
    write, outcomes = RIVALS[rival]
    decode, real_swap, rivals = codec.decode, MemoryDriver.swap, []

    def silently(*given):
        real_swap(*given)

    if swap == "none":
        abilities = replace(
            MemoryDriver.abilities, conditional_delete=False, lacks={"swap": "none"}
        )
        monkeypatch.setattr(MemoryDriver, "abilities", abilities)
    elif swap == "silent":
        monkeypatch.setattr(MemoryDriver, "swap", silently)

    def interrupted(row):
        monkeypatch.setattr(codec, "decode", decode)
        rivals.append(pool.submit(write, other))
        wait(rivals, 0.05 if swap == "none" else None)
        return decode(row)

    with (
        open_store("memory", name="edits") as store,
        open_store("memory", name="edits") as other,
        ThreadPoolExecutor(1) as pool,
    ):
        store.insert_batch([NOTE])
        monkeypatch.setattr(codec, "decode", interrupted)
        store.update("ann", "m", metadata={"b": 2})
        rivals[0].result()
        assert [memory.metadata for memory in store.recall_page("ann", 1, 9)] in outcomes
