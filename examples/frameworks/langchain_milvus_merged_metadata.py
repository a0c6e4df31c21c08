"""On Milvus Lite, an upsert keeps the metadata keys that it left out

Milvus Lite merges every upsert into the old row. The second write should leave only x. Give it the
URL of a Milvus Lite, or the path of its file.

It prints:
    [{'x': 3, 'y': 2}]
"""

import sys

from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_milvus import Milvus

store = Milvus(
    DeterministicFakeEmbedding(size=2),
    "notes",
    connection_args={"uri": sys.argv[1]},
    enable_dynamic_field=True,
)

store.add_texts(["a"], [{"x": 1, "y": 2}], ids=["one"])
store.upsert(["one"], [Document("a", metadata={"x": 3})])
print([{key: found.metadata.get(key) for key in "xy"} for found in store.similarity_search("q")])
store.client.drop_collection("notes")
