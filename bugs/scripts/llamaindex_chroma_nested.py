"""On Chroma, a filter inside a filter raises."""

import sys

import chromadb
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery
from llama_index.vector_stores.chroma import ChromaVectorStore

client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
store = ChromaVectorStore(client.create_collection("notes", embedding_function=None))
store.add([TextNode(id_="tea", text="tea", embedding=[1, 0], metadata={"user": "ann", "n": 1})])
either = MetadataFilters(filters=[MetadataFilter(key="n", value=n) for n in (1, 2)], condition="or")
anns = MetadataFilters(filters=[MetadataFilter(key="user", value="ann"), either])
try:
    outcome = store.query(VectorStoreQuery([1, 0], filters=anns)).ids
except AttributeError as error:
    outcome = error

got = outcome
print("got", got)
sys.exit(got != ["tea"])
