"""For mem0's scripts: a `Memory` in the current folder, which calls no model."""

import os
import zlib
from pathlib import Path

os.environ.update(MEM0_TELEMETRY="False", ANONYMIZED_TELEMETRY="False", MEM0_DIR=str(Path.cwd()))

from mem0 import Memory

WIDTH = 64
PLACES = {
    "chroma": {"path": "chroma"},
    "faiss": {"path": "./faiss", "embedding_model_dims": WIDTH},
    "milvus": {"url": "milvus.db", "token": "", "embedding_model_dims": WIDTH},
    "qdrant": {"path": "qdrant", "embedding_model_dims": WIDTH},
}


class Words:
    def embed(self, text, memory_action=None):
        places = {zlib.crc32(word.encode()) % WIDTH for word in text.split()}
        return [(place in places) / len(places) ** 0.5 for place in range(WIDTH)]


def memory_on(engine):
    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    store = {"provider": engine, "config": dict(PLACES[engine])}
    memory = Memory.from_config(
        {"vector_store": store, "llm": unused, "embedder": unused, "history_db_path": ":memory:"}
    )
    memory.embedding_model = Words()
    return memory


def texts(answer):
    return [found["memory"] for found in answer["results"]]
