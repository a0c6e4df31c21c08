"""Agno's `MemoryManager` on SQLite. With no model, its search gives the latest memories."""

import math

from agno.db.sqlite import SqliteDb
from agno.memory import MemoryManager, UserMemory

from recallcheck import Hit, Memory, Traits


class Store:
    traits = Traits(
        ids="assigned", timestamps="assigned", metadata="none", own_embedder=True, scores="none"
    )

    def __init__(self, env):
        db = SqliteDb(db_file=str(env.directory / "agno.db"))
        self._manager, self.close = MemoryManager(db=db), db.db_engine.dispose

    def insert_batch(self, memories):
        return [self._manager.add_user_memory(UserMemory(m.content), m.user_id) for m in memories]

    def search(self, user_id, query, top_k=3):
        found = self._manager.search_user_memories(query, limit=top_k, user_id=user_id)
        return [Hit(_memory(one), math.nan) for one in found]

    def forget(self, user_id, memory_ids):
        for memory_id in memory_ids:
            self._manager.delete_user_memory(memory_id=memory_id, user_id=user_id)


def _memory(found):
    return Memory(
        user_id=found.user_id,
        memory_id=found.memory_id,
        content=found.memory,
        created_at=found.updated_at,
    )


make = Store
