"""Erasing a user stops after 100 memories."""

import sys

from plain_mem0 import memory_on, texts

memory = memory_on("qdrant")
for number in range(105):
    memory.add(f"note {number}", user_id="ann", infer=False)
memory.delete_all(user_id="ann")

got = texts(memory.get_all(filters={"user_id": "ann"}))
print("got", got)
sys.exit(got != [])
