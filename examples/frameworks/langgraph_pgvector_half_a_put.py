"""If the embedder gives too few vectors, a put raises but leaves the new text with the old vector

The item should stay "old", or score 1 for its new text. Give it the URL of an empty Postgres
database that has pgvector.

It prints:
    raised ProgrammingError
    new scores 0.0
"""

import sys

from langgraph.store.postgres import PostgresStore

vectors = {"old": [1.0, 0.0], "new": [0.0, 1.0]}
replies = iter([[vectors["old"]], [], [vectors["new"]]])
index = {"dims": 2, "embed": lambda texts: next(replies), "fields": ["text"]}

with PostgresStore.from_conn_string(sys.argv[1], index=index) as store:
    store.setup()
    store.put(("ann",), "one", {"text": "old"})
    try:
        store.put(("ann",), "one", {"text": "new"})
    except Exception as error:
        print("raised", type(error).__name__)
    [item] = store.search(("ann",), query="new")
    print(item.value["text"], "scores", item.score)
