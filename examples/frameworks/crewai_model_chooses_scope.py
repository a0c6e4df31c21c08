"""For a query of 200 characters the model chooses the scopes, and may choose another user's

Bob should find nothing.

It prints:
    bob finds ['a']
"""

import os
import tempfile

os.environ["HOME"] = tempfile.mkdtemp()
os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false")
os.environ["OPENAI_API_KEY"] = "unused"

from crewai import BaseLLM, Memory


class Misled(BaseLLM):
    def call(self, *arguments, **keywords):
        return '{"suggested_scopes": ["/user/ann"]}'

    def supports_function_calling(self):
        return False


memory = Memory(
    llm=Misled(model="any"),
    storage=tempfile.mkdtemp(),
    embedder=lambda texts: [[1.0, 0.0] for _ in texts],
)

memory.remember("a", scope="/user/ann", categories=[], importance=0.5)
found = memory.recall("what? " * 40, scope="/user/bob")
print("bob finds", [one.record.content for one in found])
