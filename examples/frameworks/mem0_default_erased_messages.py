"""After delete_all, the user's messages are kept and go to the model again

The second prompt should not hold what was erased.

It prints:
    ann is left with []
    the next prompt holds the code: True
"""

import os
import tempfile
from types import SimpleNamespace

os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=tempfile.mkdtemp(), OPENAI_API_KEY="unused")

from mem0 import Memory

place = {"path": tempfile.mkdtemp(), "embedding_model_dims": 2}
memory = Memory.from_config({"vector_store": {"provider": "qdrant", "config": place}})
memory.embedding_model = SimpleNamespace(
    embed=lambda text, action=None: [1.0, 0.0],
    embed_batch=lambda texts, action=None: [[1.0, 0.0] for _ in texts],
)
prompts = []


def extract(messages, **options):
    prompts.append(str(messages))
    return '{"memory": [{"text": "has a code"}]}'


memory.llm = SimpleNamespace(generate_response=extract)

memory.add("My code is K3PCP32S", user_id="ann")
memory.delete_all(user_id="ann")
print("ann is left with", memory.get_all(filters={"user_id": "ann"})["results"])
memory.add("Hello", user_id="ann")
print("the next prompt holds the code:", "K3PCP32S" in prompts[-1])
memory.vector_store.client.close()
