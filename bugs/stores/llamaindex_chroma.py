"""LlamaIndex on Chroma, in a folder."""

import chromadb
from llama_index.core import VectorStoreIndex
from llama_index.vector_stores.chroma import ChromaVectorStore

from recallcheck_adapters.frameworks import from_llamaindex, llamaindex_embedding


def make(env):
    client = chromadb.PersistentClient(env.directory, chromadb.Settings(anonymized_telemetry=False))
    env.on_cleanup(client.close)
    store = ChromaVectorStore(client.get_or_create_collection("memories", embedding_function=None))
    index = VectorStoreIndex.from_vector_store(store, llamaindex_embedding(env.embedder))
    return from_llamaindex(index, metrics=("l2",), scores="ordered")
