"""A better match of keywords lowers the score

A BM25 score is turned over as if it were a distance. The query's own text should come first. Give
it the URL of a Milvus, or the path of a Milvus Lite file.

It prints:
    ['green apples', 'green tea with lemon']
"""

import os
import sys
from types import SimpleNamespace

os.environ["MEM0_TELEMETRY"] = "False"

from mem0 import Memory

unused = {"provider": "openai", "config": {"api_key": "unused"}}
engine = {
    "provider": "milvus",
    "config": {"url": sys.argv[1], "token": "", "embedding_model_dims": 2},
}
memory = Memory.from_config(
    {"vector_store": engine, "llm": unused, "embedder": unused, "history_db_path": ":memory:"}
)
vectors = {"green apples": [1.0, 0.02], "green tea with lemon": [1.0, 0.0]}
memory.embedding_model = SimpleNamespace(embed=lambda text, action=None: vectors[text])

for text in vectors:
    memory.add(text, user_id="ann", infer=False)
found = memory.search("green tea with lemon", filters={"user_id": "ann"})
print([one["memory"] for one in found["results"]])
memory.vector_store.delete_col()
