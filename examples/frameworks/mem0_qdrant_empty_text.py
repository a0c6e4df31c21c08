"""An empty text is accepted, and no search finds it

The write should be refused, or the search should find one memory.

It prints:
    added 1, found 0
"""

import os
import tempfile
from types import SimpleNamespace

os.environ["MEM0_TELEMETRY"] = "False"

from mem0 import Memory

unused = {"provider": "openai", "config": {"api_key": "unused"}}
engine = {"provider": "qdrant", "config": {"path": tempfile.mkdtemp(), "embedding_model_dims": 2}}
memory = Memory.from_config(
    {"vector_store": engine, "llm": unused, "embedder": unused, "history_db_path": ":memory:"}
)
memory.embedding_model = SimpleNamespace(embed=lambda text, action=None: [1.0, 0.0])

added = memory.add("", user_id="ann", infer=False)["results"]
found = memory.search("anything", filters={"user_id": "ann"})["results"]
print(f"added {len(added)}, found {len(found)}")
memory.vector_store.client.close()
