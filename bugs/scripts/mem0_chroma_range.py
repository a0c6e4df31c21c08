"""On Chroma, a range keeps only one of its bounds."""

import sys

from plain_mem0 import memory_on, texts

memory = memory_on("chroma")
for age in 1, 5, 9:
    memory.add(f"tea {age}", user_id="ann", metadata={"age": age}, infer=False)

got = texts(memory.search("tea", filters={"user_id": "ann", "age": {"gt": 2, "lt": 8}}))
print("got", got)
sys.exit(got != ["tea 5"])
