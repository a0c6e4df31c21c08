"""An open Memory does not see what another has written or erased since

Both should find a and b, and then nothing.

It prints:
    the first finds ['a']
    a new one finds ['a', 'b']
    once both are erased, the first still finds a: True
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


def found_by(memory):
    return sorted(one.record.content for one in memory.recall("b", scope="/user/ann"))


first = Memory(**settings)
first.remember("a", scope="/user/ann", **given)
Memory(**settings).remember("b", scope="/user/ann", **given)
print("the first finds", found_by(first))
print("a new one finds", found_by(Memory(**settings)))
Memory(**settings).forget(scope="/user/ann")
print("once both are erased, the first still finds a:", "a" in found_by(first))
