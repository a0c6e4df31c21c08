"""On Milvus, a quote in a user id opens other users' memories."""

import sys

from plain_mem0 import memory_on, texts

memory = memory_on("milvus")
memory.add("tea", user_id="ann", infer=False)

got = texts(memory.get_all(filters={"user_id": 'bob")or(id!="'}))
print("got", got)
sys.exit(got != [])
