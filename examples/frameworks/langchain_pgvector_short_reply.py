"""If the embedder gives too few vectors, the last texts are dropped in silence

It should raise, or store both. Give it the URL of an empty Postgres database that has pgvector.

It prints:
    stored ['a']
"""

import asyncio
import sys

from langchain_core.embeddings import Embeddings
from langchain_postgres import PGEngine, PGVectorStore


class Short(Embeddings):
    def embed_query(self, text):
        return [1.0, 0.0]

    def embed_documents(self, texts):
        return [[1.0, 0.0]]


engine = PGEngine.from_connection_string(sys.argv[1].replace("://", "+psycopg://"))
engine.init_vectorstore_table("notes", vector_size=2)
store = PGVectorStore.create_sync(engine, Short(), "notes")

store.add_texts(["a", "b"])
print("stored", [found.page_content for found in store.similarity_search("b")])
asyncio.run(engine.close())
