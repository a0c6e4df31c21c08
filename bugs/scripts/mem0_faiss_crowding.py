"""On FAISS, other users' memories use up the cut."""

import sys

from plain_mem0 import memory_on, texts

memory = memory_on("faiss")
for _ in range(70):  # more than mem0 asks FAISS for, and less than twice that
    memory.add("tea", user_id="bob", infer=False)
memory.add("green tea", user_id="ann", infer=False)

got = texts(memory.search("tea", filters={"user_id": "ann"}, top_k=3))
print("got", got)
sys.exit(got != ["green tea"])
