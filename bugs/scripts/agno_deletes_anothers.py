"""A delete ignores its user, and removes another user's memory."""

import sys

from agno.db.sqlite import SqliteDb
from agno.memory import MemoryManager, UserMemory

manager = MemoryManager(db=SqliteDb(db_file="agno.db"))
anns = manager.add_user_memory(UserMemory("tea"), user_id="ann")
manager.delete_user_memory(memory_id=anns, user_id="bob")

got = [found.memory for found in manager.get_user_memories(user_id="ann")]
print("got", got)
sys.exit(got != ["tea"])
