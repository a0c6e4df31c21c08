"""mem0 on each engine, with its default settings.

recallcheck run --store examples/frameworks/mem0_stores.py:qdrant --on qdrant
"""

import os
from urllib.parse import urlsplit

from recallcheck_adapters.frameworks import from_mem0, mem0_embedder

os.environ["MEM0_TELEMETRY"] = "False"  # mem0 reads it at import, and reports each new Memory


def _memory(env, provider, **settings):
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
    memory.embedding_model = mem0_embedder(env.embedder)
    env.on_cleanup(memory.close)
    return memory


def pgvector(env):
    dims = env.embedder.dim
    memory = _memory(env, "pgvector", connection_string=env.url, embedding_model_dims=dims)
    env.on_cleanup(memory.vector_store.connection_pool.close)
    env.on_cleanup(memory.vector_store.delete_col)
    return from_mem0(memory)


def milvus(env):
    memory = _memory(env, "milvus", url=env.url, token="", embedding_model_dims=env.embedder.dim)
    env.on_cleanup(memory.vector_store.delete_col)
    return from_mem0(memory)


def qdrant(env):
    from qdrant_client import QdrantClient

    client = QdrantClient(env.url) if "://" in env.url else QdrantClient(path=env.url)
    env.on_cleanup(client.close)
    memory = _memory(env, "qdrant", client=client, embedding_model_dims=env.embedder.dim)
    env.on_cleanup(memory.vector_store.delete_col)
    return from_mem0(memory)


def chroma(env):
    url = urlsplit(env.url)
    memory = _memory(env, "chroma", host=url.hostname, port=url.port)
    env.on_cleanup(lambda: _drop_once(memory.vector_store))
    return from_mem0(memory)


def _drop_once(store):
    if store.collection_name in [collection.name for collection in store.list_cols()]:
        store.delete_col()
