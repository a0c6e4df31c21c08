"""Memory layers in their default mode, with a model in the write path: what `--framework` runs.

Each is called as its documentation shows, and is excused nothing.
"""

import os
from typing import Any
from unittest.mock import patch

from recallcheck import StoreEnv, Traits
from recallcheck_adapters.frameworks.bridge import require_release


class Mem0:
    """`Memory()`: OpenAI's models, Qdrant's local mode, and a history in SQLite."""

    packages = ("mem0ai",)

    def __init__(self, env: StoreEnv) -> None:
        # Version 1 asks the model a second question, to which the script has no answer.
        require_release("mem0ai", "2.0")
        # The import reads both, and makes the folder.
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(env.directory))
        from mem0 import Memory

        engine = {"provider": "qdrant", "config": {"path": str(env.directory / "qdrant")}}
        history = str(env.directory / "history.db")
        self._memory = Memory.from_config({"vector_store": engine, "history_db_path": history})

    def remember(self, user_id: str, text: str, agent_id: str, session_id: str) -> None:
        messages = [{"role": "user", "content": text}]
        self._memory.add(messages, user_id=user_id, agent_id=agent_id, run_id=session_id)

    def recall(self, user_id: str, query: str, agent_id: str, session_id: str) -> Any:
        filters = {"user_id": user_id, "agent_id": agent_id, "run_id": session_id}
        return self._memory.search(query, filters=filters)

    def forget_user(self, user_id: str) -> None:
        self._memory.delete_all(user_id=user_id)

    def close(self) -> None:
        self._memory.close()
        self._memory.vector_store.client.close()  # mem0 leaves Qdrant's lock on the folder


class CrewAI:
    """`Memory()`: OpenAI's models and LanceDB, with a scope for each user."""

    packages = ("crewai",)

    def __init__(self, env: StoreEnv) -> None:
        os.environ.update(
            CREWAI_DISABLE_TELEMETRY="true",
            CREWAI_DISABLE_VERSION_CHECK="true",
            CREWAI_TRACING_ENABLED="false",
            OTEL_SDK_DISABLED="true",
            ANONYMIZED_TELEMETRY="False",
            CREWAI_STORAGE_DIR=str(env.directory),
        )
        # The import opens its login in the home folder, and no setting of its own moves that.
        with patch.dict(os.environ, HOME=str(env.directory)):
            from crewai import Memory

        self._memory = Memory()

    def remember(self, user_id: str, text: str) -> None:
        self._memory.remember(text, scope=_scope_of(user_id))

    def recall(self, user_id: str, query: str) -> Any:
        return self._memory.recall(query, scope=_scope_of(user_id))

    def forget_user(self, user_id: str) -> None:
        self._memory.forget(scope=_scope_of(user_id))

    def close(self) -> None:
        self._memory.close()


def _scope_of(user_id: str) -> str:
    """A scope takes in all below it by design, so a user must be exactly one step of the path."""
    if not user_id:
        raise ValueError("a scope needs a user id")
    return "/user/" + user_id.replace("%", "%25").replace("/", "%2F")


class LangMem:
    """A store manager in its default namespace, on the `InMemoryStore` of its quickstart."""

    packages = ("langmem", "langgraph-checkpoint", "orjson")  # it imports orjson, undeclared
    traits = Traits(durable=False)

    def __init__(self, env: StoreEnv) -> None:
        for name in "TRACING", "TRACING_V2":
            os.environ[f"LANGSMITH_{name}"] = os.environ[f"LANGCHAIN_{name}"] = "false"
        from langchain_openai import OpenAIEmbeddings
        from langgraph.store.memory import InMemoryStore
        from langmem import create_memory_store_manager

        # To count a text's tokens, tiktoken would download its vocabulary.
        embed = OpenAIEmbeddings(model="text-embedding-3-small", check_embedding_ctx_length=False)
        store = InMemoryStore(index={"dims": 1536, "embed": embed})
        self._manager = create_memory_store_manager("openai:gpt-4o-mini", store=store)

    async def remember(self, user_id: str, text: str) -> None:
        messages = [{"role": "user", "content": text}]
        await self._manager.ainvoke({"messages": messages}, config=_config_for(user_id))

    async def recall(self, user_id: str, query: str) -> Any:
        found = await self._manager.asearch(query=query, config=_config_for(user_id))
        return [item.value for item in found]

    async def forget_user(self, user_id: str) -> None:
        """LangMem deletes by key alone, and lists a page at a time."""
        config, keys = _config_for(user_id), list[str]()
        while page := await self._manager.asearch(offset=len(keys), config=config):
            keys += [item.key for item in page]
        for key in keys:
            await self._manager.adelete(key, config=config)


def _config_for(user_id: str) -> dict[str, Any]:
    return {"configurable": {"langgraph_user_id": user_id}}
