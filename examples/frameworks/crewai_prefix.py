"""The scope /user/1 reads and erases /user/12

User 1 should find nothing, and user 12 should keep the memory.

It prints:
    user 1 finds ['a']
    user 12 is left with []
"""

import os
import tempfile

os.environ["HOME"] = tempfile.mkdtemp()
os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false")
os.environ["OPENAI_API_KEY"] = "unused"

from crewai import Memory

# With every field given, and no near duplicate, CrewAI asks no model.
given = {"categories": [], "importance": 0.5}
vectors = {"a": [1.0, 0.0], "b": [0.0, 1.0]}
settings = {"storage": tempfile.mkdtemp(), "embedder": lambda texts: [vectors[t] for t in texts]}
memory = Memory(**settings)

memory.remember("a", scope="/user/12", **given)
print("user 1 finds", [one.record.content for one in memory.recall("a", scope="/user/1")])
memory.forget(scope="/user/1")
print("user 12 is left with", [one.record.content for one in memory.recall("a", scope="/user/12")])
