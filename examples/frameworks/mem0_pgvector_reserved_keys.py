"""Some metadata keys are dropped in silence

Every key should come back, from `add` and from `update`, or be refused. Give it the URL of an empty
Postgres database that has pgvector.

It prints:
    [{'topic': 'z'}]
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

added = memory.add("a", user_id="ann", metadata={"id": "x", "data": "y", "topic": "z"}, infer=False)
memory.update(added["results"][0]["id"], metadata={"id": "w", "hash": "v"})
print([one["metadata"] for one in memory.search("a", filters={"user_id": "ann"})["results"]])
memory.vector_store.connection_pool.close()
