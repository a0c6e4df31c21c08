"""The user "*" reads and erases every user's memories

That user should find nothing, and Ann should keep her memory.

It prints:
    * finds ['a']
    ann is left with []
"""

import os
import tempfile
from types import SimpleNamespace

os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=tempfile.mkdtemp(), OPENAI_API_KEY="unused")

from mem0 import Memory

place = {"path": tempfile.mkdtemp(), "embedding_model_dims": 2}
memory = Memory.from_config({"vector_store": {"provider": "qdrant", "config": place}})
memory.embedding_model = SimpleNamespace(embed=lambda text, action=None: [1.0, 0.0])


def found_by(user):
    return [one["memory"] for one in memory.search("a", filters={"user_id": user})["results"]]


memory.add("a", user_id="ann", infer=False)
print("* finds", found_by("*"))
memory.delete_all(user_id="*")
print("ann is left with", found_by("ann"))
memory.vector_store.client.close()
