"""If the embedder gives too few vectors, the last texts are dropped in silence

It should raise, or store both.

It prints:
    stored ['a']
"""

from langchain_core.embeddings import Embeddings
from langchain_qdrant import QdrantVectorStore


class Short(Embeddings):
    def embed_query(self, text):
        return [1.0, 0.0]

    def embed_documents(self, texts):
        return [[1.0, 0.0]]


store = QdrantVectorStore.from_texts(["a", "b"], Short(), location=":memory:")
print("stored", [found.page_content for found in store.similarity_search("b")])
