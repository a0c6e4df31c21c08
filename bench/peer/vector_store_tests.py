"""langchain-tests' vector-store suite, on the store that PEER_ENGINE names."""

import os
import uuid
from urllib.parse import urlsplit

import pytest
from langchain_tests.integration_tests import VectorStoreIntegrationTests


def open_peer(embeddings, for_async):
    engine, url, name = os.environ["PEER_ENGINE"], os.environ["PEER_URL"], uuid.uuid4().hex
    if engine == "pgvector":
        from langchain_postgres import PGVector

        dsn = url.replace("postgresql://", "postgresql+psycopg://")
        return PGVector(embeddings, connection=dsn, collection_name=name, async_mode=for_async)
    if engine == "chroma":
        from langchain_chroma import Chroma

        return Chroma(name, embeddings, host="127.0.0.1", port=urlsplit(url).port)
    from langchain_core.vectorstores import InMemoryVectorStore

    return InMemoryVectorStore(embeddings)


class TestPeer(VectorStoreIntegrationTests):
    @pytest.fixture
    async def vectorstore(self, request):
        store = open_peer(self.get_embeddings(), request.node.name.endswith("_async"))
        yield store
        if getattr(store, "async_mode", False):
            await store.adelete_collection()
        elif hasattr(store, "delete_collection"):
            store.delete_collection()
