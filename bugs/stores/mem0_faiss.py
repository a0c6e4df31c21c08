"""mem0 on FAISS, which measures Euclidean distance and filters by equality."""

import os

from recallcheck_adapters.frameworks import from_mem0, mem0_embedder


def make(env):
    os.environ["MEM0_TELEMETRY"] = "False"
    from mem0 import Memory

    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    place = {"path": str(env.directory / "faiss"), "embedding_model_dims": env.embedder.dim}
    store = {"provider": "faiss", "config": place}
    memory = Memory.from_config(
        {"vector_store": store, "llm": unused, "embedder": unused, "history_db_path": ":memory:"}
    )
    memory.embedding_model = mem0_embedder(env.embedder)
    env.on_cleanup(memory.db.close)
    return from_mem0(memory, strict=False, metrics=("l2",))
