"""An update of metadata undoes an update of the text that overlaps it

In either order, the memory should end with the new text.

It prints:
    old {'topic': 'x'}
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

os.environ["MEM0_TELEMETRY"] = "False"

from mem0 import Memory

unused = {"provider": "openai", "config": {"api_key": "unused"}}
engine = {"provider": "qdrant", "config": {"path": tempfile.mkdtemp(), "embedding_model_dims": 2}}
memory = Memory.from_config(
    {"vector_store": engine, "llm": unused, "embedder": unused, "history_db_path": ":memory:"}
)
asked, answer = Event(), Event()


def embed(text, action=None):
    if (text, action) == ("old", "update"):  # one slow reply from the provider
        asked.set()
        answer.wait(30)
    return [1.0, 0.0]


memory.embedding_model = SimpleNamespace(embed=embed)
[added] = memory.add("old", user_id="ann", infer=False)["results"]
with ThreadPoolExecutor() as pool:
    slow = pool.submit(memory.update, added["id"], metadata={"topic": "x"})
    asked.wait(30)
    memory.update(added["id"], "new")
    answer.set()
    slow.result()
found = memory.get(added["id"])
print(found["memory"], found["metadata"])
memory.vector_store.client.close()
