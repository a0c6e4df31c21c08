"""Each framework on each engine with its default settings: what `--framework` runs."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, LiteralString

from recallcheck import InvalidInput, StoreEnv
from recallcheck_adapters import client_arguments, frameworks
from recallcheck_adapters.frameworks.bridge import require_release
from recallcheck_adapters.frameworks.mem0 import OLDEST_MEM0

_DROP_TABLE = "DROP TABLE IF EXISTS {}"


@dataclass(frozen=True)
class Shipped:
    """A store factory. The first of its `packages` is the one that joins framework and engine."""

    bridge: Callable[..., Any]
    packages: tuple[str, ...]
    build: Callable[[StoreEnv], Any]

    def __call__(self, env: StoreEnv) -> Any:
        # Each library reads its own when it is imported.
        for name in "MEM0_TELEMETRY", "HAYSTACK_TELEMETRY_ENABLED", "ANONYMIZED_TELEMETRY":
            os.environ[name] = "False"
        for name in "TRACING", "TRACING_V2":
            os.environ[f"LANGSMITH_{name}"] = os.environ[f"LANGCHAIN_{name}"] = "false"
        if self.bridge is frameworks.from_haystack:  # no object of Haystack's holds the embedder
            return self.bridge(self.build(env), env.embedder)
        return self.bridge(self.build(env))


def _shipped(bridge: Callable[..., Any], *packages: str) -> Callable[[Any], Shipped]:
    return partial(Shipped, bridge, packages)


def _through_sqlalchemy(env: StoreEnv) -> dict[str, Any]:
    """An engine's options. SQLAlchemy reads a URL otherwise than libpq, so its own stays bare."""
    return {"connect_args": client_arguments.postgres(str(env.url))}


def _close_later(env: StoreEnv, opened: Any) -> None:
    if hasattr(opened, "close"):  # older releases have none
        env.on_cleanup(opened.close)


def _chroma_client(env: StoreEnv) -> Any:
    import chromadb

    client: Any = chromadb.HttpClient(**client_arguments.chroma(str(env.url)))
    _close_later(env, client)
    if env.name not in [collection.name for collection in client.list_collections()]:
        env.on_cleanup(lambda: client.delete_collection(env.name))
    return client


def _qdrant_client(env: StoreEnv) -> Any:
    from qdrant_client import QdrantClient

    client = QdrantClient(**client_arguments.qdrant(str(env.url)))
    env.on_cleanup(client.close)
    env.on_cleanup(lambda: client.delete_collection(env.name))
    return client


_langchain = partial(_shipped, frameworks.from_langchain)
_langgraph = partial(_shipped, frameworks.from_langgraph)
_mem0 = partial(_shipped, frameworks.from_mem0, "mem0ai")
_llamaindex = partial(_shipped, frameworks.from_llamaindex)
_haystack = partial(_shipped, frameworks.from_haystack)


@_langchain("langchain-postgres", "langchain-core")
def langchain_pgvector(env: StoreEnv) -> Any:
    require_release("langchain-postgres", "0.0.17")  # the first to filter on any metadata key
    from langchain_postgres import PGEngine, PGVectorStore
    from sqlalchemy.exc import ProgrammingError

    engine = PGEngine.from_connection_string("postgresql+psycopg://", **_through_sqlalchemy(env))
    env.on_cleanup(engine.close)
    try:
        engine.init_vectorstore_table(env.name, vector_size=env.embedder.dim)
    except ProgrammingError as error:
        if getattr(error.orig, "sqlstate", None) != "42P07":  # a second handle finds the table
            raise
    else:
        env.on_cleanup(lambda: engine.drop_table(env.name))
    embeddings = frameworks.langchain_embeddings(env.embedder)
    return PGVectorStore.create_sync(engine, embeddings, env.name)


@_langchain("langchain-milvus", "langchain-core")
def langchain_milvus(env: StoreEnv) -> Any:
    """Without dynamic fields Milvus would keep only the metadata keys of the first document."""
    from langchain_milvus import Milvus

    embeddings = frameworks.langchain_embeddings(env.embedder)
    place = client_arguments.milvus(str(env.url))
    store = Milvus(embeddings, env.name, connection_args=place, enable_dynamic_field=True)
    env.on_cleanup(lambda: store.client.drop_collection(env.name))
    return store


@_langchain("langchain-qdrant", "langchain-core")
def langchain_qdrant(env: StoreEnv) -> Any:
    from langchain_qdrant import QdrantVectorStore

    store = QdrantVectorStore.construct_instance(
        frameworks.langchain_embeddings(env.embedder),
        client_options=client_arguments.qdrant(str(env.url)),
        collection_name=env.name,
    )
    env.on_cleanup(store.client.close)
    env.on_cleanup(lambda: store.client.delete_collection(env.name))
    return store


@_langchain("langchain-chroma", "langchain-core")
def langchain_chroma(env: StoreEnv) -> Any:
    from langchain_chroma import Chroma

    embeddings = frameworks.langchain_embeddings(env.embedder)
    return Chroma(env.name, embeddings, client=_chroma_client(env))


@_langgraph("langgraph-checkpoint")
def langgraph(env: StoreEnv) -> Any:
    from langgraph.store.memory import InMemoryStore

    return InMemoryStore(index=frameworks.langgraph_index(env.embedder))


@_langgraph("langgraph-checkpoint-postgres", "langgraph-checkpoint")
def langgraph_pgvector(env: StoreEnv) -> Any:
    """Its tables have fixed names, which an application may use too, so they get a schema."""
    from langgraph.store.postgres import PostgresStore
    from psycopg import connect
    from psycopg.rows import dict_row

    connection = connect(**_own_schema(env), autocommit=True, prepare_threshold=0)
    env.on_cleanup(connection.close)
    if connection.execute("SELECT current_schema()").fetchone() != (env.name,):
        raise InvalidInput(
            "LangGraph needs a schema of its own, and this server ignores a connection's "
            "search_path. Give the URL of Postgres itself, not of a pooler"
        )
    connection.row_factory = dict_row
    store = PostgresStore(connection, index=frameworks.langgraph_index(env.embedder))
    store.setup()
    return store


def _own_schema(env: StoreEnv) -> dict[str, Any]:
    """Makes a schema until the check ends, and gives the arguments that put it first."""
    from psycopg import connect, sql

    place = client_arguments.postgres(str(env.url))
    with connect(**place, autocommit=True) as connection:
        # Now, or LangGraph would put the extension in the schema, and it would go with that.
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        connection.execute(
            sql.SQL("CREATE SCHEMA IF NOT EXISTS {}").format(sql.Identifier(env.name))
        )
        env.on_cleanup(lambda: _drop(env, "DROP SCHEMA IF EXISTS {} CASCADE", env.name))
        [[usual]] = connection.execute("SHOW search_path")
    path = re.sub(r"[\\\s]", r"\\\g<0>", f"{env.name},{usual}")  # spaces would end the option
    return place | {"options": f"{place.get('options', '')} -c search_path={path}"}


def _memory(env: StoreEnv, provider: str, **settings: Any) -> Any:
    require_release("mem0ai", OLDEST_MEM0)
    from mem0 import Memory

    never_called = {"provider": "openai", "config": {"api_key": "unused"}}
    engine = {"provider": provider, "config": {"collection_name": env.name, **settings}}
    memory = Memory.from_config(
        {
            "vector_store": engine,
            "llm": never_called,
            "embedder": never_called,
            "history_db_path": ":memory:",
        }
    )
    memory.embedding_model = frameworks.mem0_embedder(env.embedder)
    env.on_cleanup(getattr(memory, "close", memory.db.close))  # older releases have only the last
    return memory


@_mem0()
def mem0_pgvector(env: StoreEnv) -> Any:
    dims = env.embedder.dim
    memory = _memory(env, "pgvector", connection_string=env.url, embedding_model_dims=dims)
    env.on_cleanup(memory.vector_store.connection_pool.close)
    env.on_cleanup(memory.vector_store.delete_col)
    return memory


@_mem0()
def mem0_milvus(env: StoreEnv) -> Any:
    place, dims = client_arguments.milvus(str(env.url)), env.embedder.dim
    memory = _memory(env, "milvus", url=place.pop("uri"), embedding_model_dims=dims, **place)
    env.on_cleanup(memory.vector_store.delete_col)
    return memory


@_mem0()
def mem0_qdrant(env: StoreEnv) -> Any:
    return _memory(env, "qdrant", client=_qdrant_client(env), embedding_model_dims=env.embedder.dim)


@_mem0()
def mem0_chroma(env: StoreEnv) -> Any:
    """mem0's own settings have no tenant, database, credentials or TLS for a server."""
    return _memory(env, "chroma", client=_chroma_client(env), path=str(env.directory))


def _index(env: StoreEnv, store: Any) -> Any:
    from llama_index.core import VectorStoreIndex

    return VectorStoreIndex.from_vector_store(store, frameworks.llamaindex_embedding(env.embedder))


@_llamaindex("llama-index-vector-stores-postgres", "llama-index-core")
def llamaindex_pgvector(env: StoreEnv) -> Any:
    from llama_index.vector_stores.postgres import PGVectorStore

    store = PGVectorStore(
        "postgresql+psycopg2://",
        "postgresql+psycopg://",  # never called, and unlike asyncpg it takes libpq's parameters
        env.name,
        embed_dim=env.embedder.dim,
        create_engine_kwargs=_through_sqlalchemy(env),
    )
    env.on_cleanup(store.close)
    env.on_cleanup(lambda: _drop(env, _DROP_TABLE, f"data_{env.name}"))
    return _index(env, store)


@_llamaindex("llama-index-vector-stores-qdrant", "llama-index-core")
def llamaindex_qdrant(env: StoreEnv) -> Any:
    from llama_index.vector_stores.qdrant import QdrantVectorStore

    return _index(env, QdrantVectorStore(env.name, _qdrant_client(env)))


@_haystack("pgvector-haystack", "haystack-ai")
def haystack_pgvector(env: StoreEnv) -> Any:
    from haystack.utils import Secret
    from haystack_integrations.components.retrievers.pgvector import PgvectorEmbeddingRetriever
    from haystack_integrations.document_stores.pgvector import PgvectorDocumentStore

    store = PgvectorDocumentStore(
        connection_string=Secret.from_token(str(env.url)),
        table_name=env.name,
        keyword_index_name=f"{env.name}_words",
        embedding_dimension=env.embedder.dim,
    )
    env.on_cleanup(lambda: _drop(env, _DROP_TABLE, env.name))
    _close_later(env, store)
    return PgvectorEmbeddingRetriever(document_store=store)


@_haystack("qdrant-haystack", "haystack-ai")
def haystack_qdrant(env: StoreEnv) -> Any:
    from haystack.utils import Secret
    from haystack_integrations.components.retrievers.qdrant import QdrantEmbeddingRetriever
    from haystack_integrations.document_stores.qdrant import QdrantDocumentStore

    place = client_arguments.qdrant(str(env.url))
    if place.get("api_key"):
        place["api_key"] = Secret.from_token(place["api_key"])
    store = QdrantDocumentStore(
        **place, index=env.name, embedding_dim=env.embedder.dim, progress_bar=False
    )
    _close_later(env, store)
    env.on_cleanup(lambda: store._client and store._client.delete_collection(env.name))
    return QdrantEmbeddingRetriever(store)


def _drop(env: StoreEnv, statement: LiteralString, name: str) -> None:
    from psycopg import connect, sql

    with connect(str(env.url), autocommit=True) as connection:
        connection.execute(sql.SQL(statement).format(sql.Identifier(name)))
