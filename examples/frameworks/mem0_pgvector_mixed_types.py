"""A range filter raises on a date, or if any memory has text under that key

Bound and value are both cast to numbers. The first search should find the date, and the second the
5. Give it the URL of an empty Postgres database that has pgvector.

It prints:
    raised ValueError
    raised InvalidTextRepresentation
"""

import os
import sys
from types import SimpleNamespace

os.environ["MEM0_TELEMETRY"] = "False"

from mem0 import Memory

unused = {"provider": "openai", "config": {"api_key": "unused"}}
engine = {
    "provider": "pgvector",
    "config": {"connection_string": sys.argv[1], "embedding_model_dims": 2},
}
memory = Memory.from_config(
    {"vector_store": engine, "llm": unused, "embedder": unused, "history_db_path": ":memory:"}
)
memory.embedding_model = SimpleNamespace(embed=lambda text, action=None: [1.0, 0.0])

for value in 5, "2024-02-01":
    memory.add("a", user_id="ann", metadata={"v": value}, infer=False)
for bound in "2024-01-01", 0:
    try:
        memory.search("a", filters={"user_id": "ann", "v": {"gt": bound}})
    except Exception as error:
        print("raised", type(error).__name__)
memory.vector_store.connection_pool.close()
