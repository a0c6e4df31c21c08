"""Forgetting one scope also erases what is kept at the root

The memory at the root should stay.

It prints:
    left: []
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

memory.remember("a", scope="/", **given)
memory.remember("b", scope="/user/ann", **given)
memory.forget(scope="/user/ann")
print("left:", [one.content for one in memory.list_records()])
