"""A repeated search misses most of a user's items

The store prepares its query. Its generic plan takes 40 neighbours of all users from the default
HNSW index, and then filters. Every search should find the user's 100. Give it the URL of an empty
Postgres database that has pgvector.

It prints:
    the first search finds 100
    a later one finds at most 40: True
"""

import sys
from random import Random

from langgraph.store.base import PutOp
from langgraph.store.postgres import PostgresStore


def embed(texts):
    return [[chance.random() - 0.5 for _ in range(32)] for chance in map(Random, texts)]


index = {"dims": 32, "embed": embed, "fields": ["text"]}
with PostgresStore.from_conn_string(sys.argv[1], index=index) as store:
    store.setup()
    for table in "store", "store_vectors":  # new statistics may change the plan
        store.conn.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = false)")

    store.batch(
        [PutOp(("notes", f"user{n % 10}"), f"k{n}", {"text": f"{n:<1500}"}) for n in range(1000)]
    )
    counts = [len(store.search(("notes", "user0"), query="q", limit=100)) for _ in range(12)]
print("the first search finds", counts[0])
print("a later one finds at most 40:", min(counts) <= 40)
