"""With a damaged file, recall logs the error and finds nothing

The second recall should raise, or find the memory.

It prints:
    before: ['a']
    after: []
"""

import os
import tempfile
from pathlib import Path

os.environ["HOME"] = tempfile.mkdtemp()
os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false")
os.environ["OPENAI_API_KEY"] = "unused"

from crewai import Memory

folder = tempfile.mkdtemp()
settings = {"storage": folder, "embedder": lambda texts: [[1.0, 0.0] for _ in texts]}


def found():
    memory = Memory(**settings)
    contents = [one.record.content for one in memory.recall("a", scope="/user/ann")]
    memory.close()
    return contents


# With every field given, CrewAI asks no model.
first = Memory(**settings)
first.remember("a", scope="/user/ann", categories=[], importance=0.5)
first.close()
print("before:", found())
for file in Path(folder).rglob("data/*.lance"):
    file.write_bytes(file.read_bytes()[:-3])
print("after:", found())
