"""On SQLite, a quote in a filter's key opens other namespaces."""

import sys

from langgraph.store.sqlite import SqliteStore

with SqliteStore.from_conn_string(":memory:") as store:
    store.setup()
    store.put(("memories", "ann"), "drink", {"text": "tea"})
    try:
        found = store.search(
            ("memories", "bob"), filter={"a') OR json_extract(value, '$.text": "tea"}
        )
    except ValueError:
        found = []

got = [item.namespace for item in found]
print("got", got)
sys.exit(got != [])
