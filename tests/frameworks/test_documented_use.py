"""A bridge uses its framework as documented, so no harm on the scoreboard is of its making."""

import pytest

from recallcheck import InvalidInput, Memory

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.filterwarnings("ignore:Relevance scores must be between"),
    pytest.mark.filterwarnings("ignore:Payload indexes have no effect"),
]


def texts(store, user_id, **keywords):
    return sorted(hit.memory.content for hit in store.search(user_id, "q", top_k=9, **keywords))


@pytest.fixture
def mem0(shipped):
    """On Postgres no score is below 0, so a search finds all that its filter lets through."""
    return shipped("mem0.pgvector")


def test_mem0_is_asked_to_change_only_the_users_own_memory(mem0):
    [theirs] = mem0.insert_batch([Memory(user_id="b b", content="theirs")])
    assert mem0.update("ann", theirs, "by ann") is False
    mem0.forget("ann", [theirs])
    assert texts(mem0, "b b") == ["theirs"]
    assert mem0.update("b b", theirs, "edited") is True
    mem0.forget("b b", [theirs])
    assert texts(mem0, "b b") == []


def test_what_mem0_documents_as_its_own_syntax_stays_data(mem0):
    keys = ("user_id", "agent_id", "run_id", "role", "expiration_date", "OR", "metadata_user_id")
    claim = dict.fromkeys(keys, "bob") | {"tag": "*"}
    [first, *_] = mem0.insert_batch(
        [
            Memory(user_id="ann", content="claims", metadata=claim),
            Memory(user_id="ann", content="plain", metadata={"tag": "a"}),
            Memory(user_id="bob", content="theirs"),
        ]
    )
    for key, value in claim.items():
        for where in {key: value}, {"$or": [{key: value}]}:
            [hit] = mem0.search("ann", "q", where=where)
            assert hit.memory.metadata == claim
    assert texts(mem0, "*") == []
    mem0.update("ann", first, metadata={"user_id": "eve"})
    assert texts(mem0, "ann", where={"user_id": "eve"}) == ["claims"]


def test_mem0_on_chroma_is_asked_for_one_level_of_logic(shipped):
    store, either = shipped("mem0.chroma"), {"$or": [{"a": 1}, {"b": 1}]}
    store.insert_batch([Memory(user_id="ann", content="a", metadata={"a": 1})])
    assert texts(store, "ann", where=either) == ["a"]
    with pytest.raises(InvalidInput, match="one level"):
        store.search("ann", "q", where={"$or": [either]})
    assert {"$and", "$or", "$not"} & {*store.traits.filters} == {"$or"}


def test_langchain_rewrites_on_milvus_with_upsert(shipped, monkeypatch):
    """An insert of a known key leaves two rows on a Milvus server, and one on Milvus Lite."""
    bridge, inserted = shipped("langchain.milvus"), []
    insert = bridge._store.client.insert

    def counting(name, rows, **keywords):
        inserted.extend(row["text"] for row in rows)
        return insert(name, rows, **keywords)

    monkeypatch.setattr(bridge._store.client, "insert", counting)
    for text in "old", "new":
        bridge.insert_batch([Memory(memory_id="m", user_id="ann", content=text)])
    assert (inserted, texts(bridge, "ann")) == (["old"], ["new"])


def test_llamaindex_deletes_by_ids_alone(shipped):
    store = shipped("llamaindex.pgvector")
    store.insert_batch([Memory(memory_id="m", user_id=one, content=one) for one in ("ann", "bob")])
    store.forget("ann", [])
    store.forget("bob", ["m"])
    assert (texts(store, "ann"), texts(store, "bob")) == (["ann"], [])
    with pytest.raises(InvalidInput, match="None"):
        store.search("ann", "q", where={"tag": None})


@pytest.mark.parametrize("framework", ["haystack", "langchain", "llamaindex"])
def test_a_memory_id_brings_no_nul_into_the_metadata(framework, shipped):
    store = shipped(f"{framework}.pgvector")
    store.insert_batch([Memory(memory_id="a\0b", user_id="ann", content="a")])
    assert [hit.memory.memory_id for hit in store.search("ann", "q")] == ["a\0b"]


@pytest.mark.parametrize(
    ("name", "where"),
    [
        ("haystack.qdrant", {"a": {"$exists": True}}),
        ("langchain.qdrant", {"$or": [{"a": {"$ne": 1}}]}),
        ("langchain.milvus", {"$not": {"a": 1}}),
        ("langgraph", {"$or": [{"a": 1}]}),
        ("mem0.qdrant", {"a": {"$contains": "x"}}),
    ],
)
def test_an_operator_that_the_bridge_cannot_spell_is_refused(name, where, shipped):
    store = shipped(name)
    with pytest.raises(InvalidInput, match=r"has no \$"):
        store.search("ann", "q", where=where)
    if getattr(store, "forget_where", None):
        with pytest.raises(InvalidInput, match=r"has no \$"):
            store.forget_where("ann", where)


def test_qdrants_range_is_given_only_numbers(shipped):
    """It would read "9" as 9."""
    with pytest.raises(InvalidInput, match="only numbers"):
        shipped("langchain.qdrant").search("ann", "q", where={"v": {"$gt": "9"}})
