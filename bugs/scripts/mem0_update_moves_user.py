"""Metadata in an update hands the memory to another user."""

import sys

from plain_mem0 import memory_on, texts

memory = memory_on("qdrant")
[added] = memory.add("tea", user_id="ann", infer=False)["results"]
memory.update(added["id"], "tea", metadata={"user_id": "bob"})

got = texts(memory.get_all(filters={"user_id": "bob"}))
print("got", got)
sys.exit(got != [])
