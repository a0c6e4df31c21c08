"""Distances are used as scores, so the worst match comes first."""

import sys

from plain_mem0 import memory_on, texts

memory = memory_on("chroma")
for text in "tea", "green tea", "coffee":
    memory.add(text, user_id="ann", infer=False)

got = texts(memory.search("tea", filters={"user_id": "ann"}, top_k=1))
print("got", got)
sys.exit(got != ["tea"])
