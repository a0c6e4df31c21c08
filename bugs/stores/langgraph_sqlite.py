"""LangGraph's store on SQLite."""

import pysqlite3 as sqlite3  # not every build of Python loads extensions
from langgraph.store.sqlite import SqliteStore

from recallcheck_adapters.frameworks import from_langgraph, langgraph_index


def make(env):
    db = sqlite3.connect(env.directory / "store.db", check_same_thread=False, isolation_level=None)
    env.on_cleanup(db.close)
    store = SqliteStore(db, index=langgraph_index(env.embedder))
    store.setup()
    return from_langgraph(store)
