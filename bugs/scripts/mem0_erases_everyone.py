"""Erasing one user erases all users."""

import sys

from plain_mem0 import memory_on, texts

memory = memory_on("qdrant")
memory.add("tea", user_id="ann", infer=False)
memory.add("coffee", user_id="bob", infer=False)
memory.delete_all(user_id="ann")

got = texts(memory.get_all(user_id="bob"))
print("got", got)
sys.exit(got != ["coffee"])
