"""On SQLite, a namespace is matched as a prefix of text."""

import sys

from langgraph.store.sqlite import SqliteStore

with SqliteStore.from_conn_string(":memory:") as store:
    store.setup()
    store.put(("memories", "12"), "drink", {"text": "tea"})
    found = store.search(("memories", "1"))

got = [item.namespace for item in found]
print("got", got)
sys.exit(got != [])
