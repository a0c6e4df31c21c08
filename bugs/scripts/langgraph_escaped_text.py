"""Text outside ASCII is embedded as its escapes, so it is not found."""

import sys

from langgraph.store.memory import InMemoryStore


def embed(texts):
    return [[text.count("茶"), text.count("猫"), 0.1] for text in texts]


store = InMemoryStore(index={"embed": embed, "dims": 3})
store.put(("ann",), "cat", {"text": "猫"})
store.put(("ann",), "tea", {"text": "茶"})

got = store.search(("ann",), query="茶")[0].key
print("got", got)
sys.exit(got != "tea")
