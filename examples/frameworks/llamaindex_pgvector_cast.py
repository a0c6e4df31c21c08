"""A filter that looks like a number raises, or matches a neighbour

Value and column are both cast to float. The first search should find nothing, and the second
"one". Give it the URL of an empty Postgres database that has pgvector.

It prints:
    ['big']
    raised DataError
"""

import asyncio
import sys

from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery
from llama_index.vector_stores.postgres import PGVectorStore

urls = (sys.argv[1].replace("://", f"+{driver}://") for driver in ("psycopg2", "asyncpg"))
store = PGVectorStore(*urls, table_name="notes", embed_dim=2)


def node(text, **metadata):
    return TextNode(text=text, metadata=metadata, embedding=[1.0, 0.0])


def where(**wanted):
    return MetadataFilters(filters=[MetadataFilter(key=k, value=v) for k, v in wanted.items()])


def search(filters):
    found = store.query(VectorStoreQuery([1.0, 0.0], similarity_top_k=10, filters=filters))
    return sorted(one.text for one in found.nodes)


store.add([node("big", n=2**60 + 1), node("one", tag="1"), node("word", tag="urgent")])
print(search(where(n=2**60)))
try:
    search(where(tag="1"))
except Exception as error:
    print("raised", type(error).__name__)
asyncio.run(store.close())
