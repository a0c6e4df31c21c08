"""If the model's reply is cut short, nothing is stored and nothing is raised

It should raise, or ask again. It answers as if there were nothing to remember.

It prints:
    it returns []
    ann has []
"""

import asyncio
import os

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.store.memory import InMemoryStore
from langmem import create_memory_store_manager


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


cut = AIMessage(
    "",
    invalid_tool_calls=[{"id": "one", "name": "Memory", "args": '{"content": "likes t'}],
    response_metadata={"finish_reason": "length"},
)
store = InMemoryStore()
manager = create_memory_store_manager(Model(messages=iter([cut])), store=store)

said = {"messages": [{"role": "user", "content": "I like tea"}]}
config = {"configurable": {"langgraph_user_id": "ann"}}
print("it returns", asyncio.run(manager.ainvoke(said, config=config)))
print("ann has", store.search(("memories", "ann")))
