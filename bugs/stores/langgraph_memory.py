"""LangGraph's store in memory with its default index, which embeds the whole of each value."""

from datetime import datetime

from langgraph.store.memory import InMemoryStore

from recallcheck import Hit, Memory, Traits
from recallcheck.model.embedders import WordEmbedder


class Store:
    traits = Traits(own_embedder=True, durable=False, metadata="none")

    def __init__(self, env):
        model = WordEmbedder()
        index = {"embed": lambda texts: model.embed_batch(texts).tolist(), "dims": model.dim}
        self._store = InMemoryStore(index=index)

    def insert_batch(self, memories):
        for memory in memories:
            value = {"content": memory.content, "created_at": memory.created_at.isoformat()}
            self._store.put(_namespace(memory.user_id), memory.memory_id, value)

    def search(self, user_id, query, top_k=3):
        items = self._store.search(_namespace(user_id), query=query, limit=top_k)
        return [Hit(_memory(item), item.score) for item in items]

    def forget(self, user_id, memory_ids):
        for memory_id in memory_ids:
            self._store.delete(_namespace(user_id), memory_id)


def _namespace(user_id):
    return "memories", user_id.encode().hex()  # a label may hold no dot


def _memory(item):
    return Memory(
        user_id=bytes.fromhex(item.namespace[1]).decode(),
        memory_id=item.key,
        content=item.value["content"],
        created_at=datetime.fromisoformat(item.value["created_at"]),
    )


make = Store
