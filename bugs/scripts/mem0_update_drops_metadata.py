"""A new text wipes the memory's metadata."""

import sys

from plain_mem0 import memory_on

memory = memory_on("qdrant")
[added] = memory.add("tea", user_id="ann", metadata={"topic": "drinks"}, infer=False)["results"]
memory.update(added["id"], "green tea")

got = memory.get(added["id"]).get("metadata")
print("got", got)
sys.exit(got != {"topic": "drinks"})
