"""Opening the default store again deletes its folder."""

import sys

from plain_mem0 import memory_on, texts

first = memory_on("qdrant")
first.add("tea", user_id="ann", infer=False)
first.vector_store.client.close()

got = texts(memory_on("qdrant").get_all(user_id="ann"))
print("got", got)
sys.exit(got != ["tea"])
