"""If the embedder fails on an extracted fact, add drops the fact and returns

It should raise, as it does when the model fails. It answers as if there were nothing to remember.

It prints:
    add returns {'results': []}
    ann has []
"""

import os
import tempfile
from types import SimpleNamespace

os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=tempfile.mkdtemp(), OPENAI_API_KEY="unused")

from mem0 import Memory

place = {"path": tempfile.mkdtemp(), "embedding_model_dims": 2}
memory = Memory.from_config({"vector_store": {"provider": "qdrant", "config": place}})


def embed(text, action=None):
    if action == "add":  # the search for related memories, which comes first, went through
        raise ConnectionError("the embedder is down")
    return [1.0, 0.0]


memory.embedding_model = SimpleNamespace(embed=embed, embed_batch=embed)
memory.llm = SimpleNamespace(generate_response=lambda **_: '{"memory": [{"text": "likes tea"}]}')

print("add returns", memory.add("I like tea", user_id="ann"))
print("ann has", memory.get_all(filters={"user_id": "ann"})["results"])
memory.vector_store.client.close()
