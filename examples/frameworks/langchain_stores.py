"""LangChain's vector stores with their default settings.

recallcheck run --store examples/frameworks/langchain_stores.py:chroma --on chroma
"""

from urllib.parse import urlsplit

from recallcheck_adapters.frameworks import from_langchain, langchain_embeddings


def _for_sqlalchemy(url):
    return "postgresql+psycopg://" + url.partition("://")[2]


def pgvector(env):
    from langchain_postgres import PGEngine, PGVectorStore
    from sqlalchemy.exc import ProgrammingError

    engine = PGEngine.from_connection_string(_for_sqlalchemy(env.url))
    env.on_cleanup(engine.close)
    try:
        engine.init_vectorstore_table(env.name, vector_size=env.embedder.dim)
    except ProgrammingError as error:
        if error.orig.sqlstate != "42P07":  # a second handle finds the table there
            raise
    else:
        env.on_cleanup(lambda: engine.drop_table(env.name))
    embeddings = langchain_embeddings(env.embedder)
    return from_langchain(PGVectorStore.create_sync(engine, embeddings, env.name))


def pgvector_legacy(env):
    from langchain_postgres import PGVector
    from sqlalchemy import create_engine

    engine = create_engine(_for_sqlalchemy(env.url))
    env.on_cleanup(engine.dispose)
    store = PGVector(
        langchain_embeddings(env.embedder), connection=engine, collection_name=env.name
    )
    env.on_cleanup(store.delete_collection)
    return from_langchain(store)


def milvus(env, **settings):
    from langchain_milvus import Milvus

    embeddings = langchain_embeddings(env.embedder)
    store = Milvus(embeddings, env.name, connection_args={"uri": env.url}, **settings)
    env.on_cleanup(lambda: store.client.drop_collection(env.name))
    return from_langchain(store)


def milvus_dynamic(env):
    """Without dynamic fields Milvus keeps only the metadata keys of the first document."""
    return milvus(env, enable_dynamic_field=True)


def qdrant(env):
    from langchain_qdrant import QdrantVectorStore

    store = QdrantVectorStore.construct_instance(
        langchain_embeddings(env.embedder),
        client_options={"url" if "://" in env.url else "path": env.url},
        collection_name=env.name,
    )
    env.on_cleanup(store.client.close)
    env.on_cleanup(lambda: store.client.delete_collection(env.name))
    return from_langchain(store)


def chroma(env, **settings):
    import chromadb
    from langchain_chroma import Chroma

    url = urlsplit(env.url)
    quiet = chromadb.Settings(anonymized_telemetry=False)
    client = chromadb.HttpClient(url.hostname, url.port, url.scheme == "https", settings=quiet)
    first = env.name not in [collection.name for collection in client.list_collections()]
    store = Chroma(env.name, langchain_embeddings(env.embedder), client=client, **settings)
    if first:
        env.on_cleanup(store.delete_collection)
    return from_langchain(store)


def chroma_cosine(env):
    return chroma(env, collection_configuration={"hnsw": {"space": "cosine"}})
