"""Each finding again on the bare framework, so that none is the doing of a bridge or a check."""

import asyncio
import math
import uuid
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from recallcheck import DeterministicEmbedder, TableEmbedder
from recallcheck_adapters.frameworks import langchain_embeddings, langgraph_index, mem0_embedder

pytestmark = pytest.mark.frameworks

HASHED = DeterministicEmbedder(8)


def on(engine):
    return pytest.mark.parametrize("embedded_server", [engine], indirect=True)


@pytest.fixture
def url(embedded_server):
    with embedded_server.private_url() as url:
        yield url


@pytest.fixture
def name():
    return f"bare_{uuid.uuid4().hex}"


def texts(documents):
    return sorted(document.page_content for document in documents)


def test_langgraph_in_memory_refuses_a_batch_with_one_text_twice():
    from langgraph.store.base import PutOp
    from langgraph.store.memory import InMemoryStore

    store = InMemoryStore(index=langgraph_index(HASHED))
    with pytest.raises(ValueError, match=r"Number of embeddings \(1\) does not match"):
        store.batch([PutOp(("ann",), key, {"content": "same"}) for key in "ab"])


def test_langchain_turns_relevance_upside_down_under_qdrants_dot():
    from langchain_qdrant import QdrantVectorStore
    from qdrant_client.models import Distance

    embeddings = langchain_embeddings(
        TableEmbedder({"dummy_text": [1, 0], "same": [1, 0], "other": [0.6, 0.8]})
    )
    store = QdrantVectorStore.from_texts(
        ["same", "other"], embeddings, location=":memory:", distance=Distance.DOT
    )
    found = store.similarity_search_with_relevance_scores("same")
    assert [(doc.page_content, round(score, 3)) for doc, score in found] == [
        ("same", 0),
        ("other", 0.4),
    ]


@on("pgvector")
class TestLangGraphOnPostgres:
    @pytest.fixture
    def store(self, url):
        from langgraph.store.base import PutOp
        from langgraph.store.postgres import PostgresStore

        with PostgresStore.from_conn_string(url, index=langgraph_index(HASHED)) as store:
            store.setup()
            store.batch([PutOp(("ann",), f"k{n}", {"content": f"note {n}"}) for n in range(30)])
            yield store

    def test_a_search_with_an_offset_ends_early(self, store):
        pages = [store.search(("ann",), query="q", limit=4, offset=at) for at in (0, 4, 8, 12)]
        assert list(map(len, pages)) == [4, 4, 1, 0]

    def test_pages_of_one_batch_repeat_and_skip(self, store):
        keys = [i.key for at in range(0, 30, 4) for i in store.search(("ann",), limit=4, offset=at)]
        assert len(keys) == 30
        assert len(set(keys)) < 30


@on("pgvector")
class TestPGVectorStore:
    @pytest.fixture
    def store(self, url, name):
        from langchain_postgres import PGEngine, PGVectorStore

        engine = PGEngine.from_connection_string(url.replace("://", "+psycopg://"))
        engine.init_vectorstore_table(name, vector_size=HASHED.dim)
        yield PGVectorStore.create_sync(engine, langchain_embeddings(HASHED), name)
        asyncio.run(engine.close())

    @pytest.mark.parametrize(
        ("stored", "wanted", "words"),
        [
            (1.5, 1, "invalid input syntax for type integer"),
            (1_700_000_000_000, 1_700_000_000_000, "out of range for type integer"),
        ],
    )
    def test_a_filter_on_an_integer_raises(self, store, stored, wanted, words):
        store.add_texts(["a"], [{"n": stored}])
        with pytest.raises(Exception, match=words):
            store.similarity_search("q", filter={"n": wanted})

    def test_one_users_nul_breaks_another_users_search(self, store):
        store.add_texts(["a"], [{"user": "ann"}])
        assert texts(store.similarity_search("q", filter={"user": "ann"})) == ["a"]
        store.add_texts(["b"], [{"user": "bob", "note": "\0"}])
        with pytest.raises(Exception, match="unsupported Unicode escape"):
            store.similarity_search("q", filter={"user": "ann"})


@on("pgvector")
def test_mem0_loses_most_of_a_users_memories_once_a_search_is_repeated(url):
    """psycopg prepares a repeated query, and Postgres's generic plan for it uses the index."""
    memory = mem0_on("pgvector", connection_string=url, embedding_model_dims=32)
    memory.embedding_model = mem0_embedder(DeterministicEmbedder(32))
    with closing(memory), closing(memory.vector_store.connection_pool) as pool:
        memory.add("makes the table", user_id="ann", infer=False)
        with pool.connection() as connection:  # `add` would take a transaction for each row
            connection.execute("ALTER TABLE mem0 SET (autovacuum_enabled = false)")
            connection.execute(
                """INSERT INTO mem0 SELECT gen_random_uuid(),
                    (SELECT array_agg(random() - 0.5) FROM generate_series(n, n + 31))::vector,
                    jsonb_build_object('data', repeat('x', 260), 'user_id', 'user' || n % 11)
                FROM generate_series(1, 5500) n"""
            )
        asked = {"filters": {"user_id": "user0"}, "top_k": 505, "threshold": 0}
        counts = [len(memory.search("q", **asked)["results"]) for _ in range(25)]
    assert counts[0] == 500
    assert min(counts) <= 40


@on("chroma")
class TestOnChroma:
    @pytest.fixture
    def make(self, url, name):
        from langchain_chroma import Chroma

        where = {"host": urlsplit(url).hostname, "port": urlsplit(url).port}
        return lambda embedder=HASHED: Chroma(name, langchain_embeddings(embedder), **where)

    def test_langchain_gives_a_related_unit_vector_a_negative_relevance(self, make):
        store = make(TableEmbedder({"q": [1, 0], "a": [0.2, math.sqrt(0.96)]}))
        store.add_texts(["a"])
        with pytest.warns(UserWarning, match="must be between 0 and 1"):
            [(_, score)] = store.similarity_search_with_relevance_scores("q")
        assert score == pytest.approx(-0.131, abs=1e-3)

    def test_langchain_keeps_a_key_that_an_update_left_out(self, make):
        store = make()
        for metadata in {"x": 1, "y": 2}, {"x": 3}:
            store.add_texts(["a"], [metadata], ids=["one"])
        assert store.get_by_ids(["one"])[0].metadata == {"x": 3, "y": 2}

    def test_langchain_finds_1_when_asked_for_1_and_a_half(self, make):
        store = make()
        store.add_texts(["a"], [{"n": 1}])
        assert texts(store.similarity_search("q", filter={"n": 1.5})) == ["a"]

    def test_mem0_finds_1_when_asked_for_1_and_a_half(self, url, name):
        where = {"host": urlsplit(url).hostname, "port": urlsplit(url).port}
        with closing(mem0_on("chroma", collection_name=name, **where)) as memory:
            memory.add("a", user_id="ann", metadata={"n": 1}, infer=False)
            found = memory.search("a", filters={"user_id": "ann", "n": 1.5})
        assert [result["metadata"] for result in found["results"]] == [{"n": 1}]


@on("milvus")
class TestOnMilvus:
    @pytest.fixture
    def make(self, url, name):
        from langchain_milvus import Milvus

        embeddings = langchain_embeddings(HASHED)
        return lambda **more: Milvus(embeddings, name, connection_args={"uri": url}, **more)

    def test_langchain_raises_on_a_search_before_the_first_write(self, make):
        with pytest.raises(ValueError, match="No index params provided"):
            make().similarity_search_with_relevance_scores("q")

    def test_langchain_cannot_write_through_a_handle_older_than_the_collection(self, make):
        first, second = make(), make()
        first.add_texts(["a"], [{"user": "ann"}], ids=["one"])
        with pytest.raises(Exception, match="missed an field `user`"):
            second.add_texts(["b"], [{"user": "ann"}], ids=["two"])

    def test_langchain_lets_metadata_overwrite_the_text(self, make):
        store = make(enable_dynamic_field=True)
        store.add_texts(["the text"], [{"text": "a tag"}], ids=["one"])
        assert texts(store.similarity_search("q")) == ["a tag"]

    def test_mem0_raises_on_a_filter_value_with_a_newline(self, url, name):
        settings = {"url": url, "token": "", "embedding_model_dims": HASHED.dim}
        with closing(mem0_on("milvus", collection_name=name, **settings)) as memory:
            memory.add("a", user_id="ann", metadata={"tag": "x\ny"}, infer=False)
            with pytest.raises(Exception, match="unterminated string literal"):
                memory.search("a", filters={"user_id": "ann", "tag": "x\ny"})


def mem0_on(provider, **settings):
    from mem0 import Memory

    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    engine = {"provider": provider, "config": settings}
    memory = Memory.from_config(
        {"vector_store": engine, "llm": unused, "embedder": unused, "history_db_path": ":memory:"}
    )
    memory.embedding_model = mem0_embedder(HASHED)
    return memory
