"""LangGraph's stores with their default settings.

recallcheck run --store examples/frameworks/langgraph_stores.py:in_memory
recallcheck run --store examples/frameworks/langgraph_stores.py:postgres --on pgvector
"""

from recallcheck_adapters.frameworks import from_langgraph, langgraph_index


def in_memory(env):
    from langgraph.store.memory import InMemoryStore

    return from_langgraph(InMemoryStore(index=langgraph_index(env.embedder)))


def postgres(env):
    """Its tables have fixed names, so it needs the empty database that each check is given."""
    from langgraph.store.postgres import PostgresStore
    from psycopg import connect
    from psycopg.rows import dict_row

    connection = connect(env.url, autocommit=True, prepare_threshold=0, row_factory=dict_row)
    env.on_cleanup(connection.close)
    store = PostgresStore(connection, index=langgraph_index(env.embedder))
    store.setup()
    return from_langgraph(store)
