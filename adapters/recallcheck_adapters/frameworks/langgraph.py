"""A LangGraph `BaseStore` as a memory store."""

from collections.abc import Iterable, Mapping
from typing import Any

from recallcheck import Hit, Memory, Traits
from recallcheck_adapters.frameworks.bridge import (
    OURS,
    Bridge,
    escape,
    framework_traits,
    memory_from,
    require,
    require_instance,
    unescape,
)
from recallcheck_adapters.frameworks.filters import COMPARISONS

# Postgres filters on top-level fields only, so metadata lies beside `content`, under a prefix.
_METADATA = "metadata_"


def from_langgraph(store: Any, /, *, strict: bool = True, **traits: Any) -> Any:
    """A LangGraph `BaseStore`, for the contract. Keywords override the bridge's `Traits`."""
    require_instance(store, "langgraph.store.base", "BaseStore", "langgraph")
    in_memory = isinstance(store, require("langgraph.store.memory", "langgraph").InMemoryStore)
    indexed = bool(getattr(store, "index_config", True))
    distance = (getattr(store, "index_config", None) or {}).get("distance_type", "cosine")
    usual = framework_traits(
        COMPARISONS,
        durable=not in_memory,
        own_embedder=not indexed,
        scores="metric" if in_memory or distance == "cosine" else "ordered",
    )
    # With no index LangGraph ignores the query, so memories could not be read back.
    lacks = ["min_score"] if indexed else ["insert_batch", "search", "forget"]
    return LangGraphStore(store, usual, traits, lacks, strict)


class LangGraphStore(Bridge):
    def __init__(
        self, store: Any, traits: Traits, changes: Mapping[str, Any], lacks: list[str], strict: bool
    ) -> None:
        super().__init__(traits, changes, lacks, strict)
        self._store = store
        self._put_op = require("langgraph.store.base", "langgraph").PutOp

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        self._store.batch(
            [
                self._put_op(_namespace(m.user_id), m.memory_id, self._value(m), index=["content"])
                for m in memories
            ]
        )

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        for memory_id in memory_ids:
            self._store.delete(_namespace(user_id), memory_id)

    def save(self, user_id: str, key: str, value: Any) -> None:
        self._store.put(_namespace(user_id, "facts"), key, {"value": value}, index=False)

    def load(self, user_id: str, key: str) -> Any:
        item = self._store.get(_namespace(user_id, "facts"), key)
        return None if item is None else item.value["value"]

    def delete(self, user_id: str, key: str) -> None:
        self._store.delete(_namespace(user_id, "facts"), key)

    def _search(
        self,
        user_id: str,
        query: str,
        where: Mapping[str, Any],
        top_k: int,
        min_score: float | None,
        offset: int,
    ) -> list[Hit]:
        wanted = _prefixed(where) or None
        items = self._store.search(
            _namespace(user_id), query=query, filter=wanted, limit=top_k, offset=offset
        )
        return [Hit(_memory(item), item.score) for item in items]

    def _value(self, memory: Memory) -> dict[str, Any]:
        return {"content": memory.content, **_prefixed(self._fields(memory))}


def _namespace(user_id: str, kind: str = "memories") -> tuple[str, str]:
    return kind, escape(user_id, ".")


def _prefixed(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key if key.startswith(OURS) else _METADATA + key: value for key, value in metadata.items()
    }


def _memory(item: Any) -> Memory:
    fields = {k.removeprefix(_METADATA): v for k, v in item.value.items() if k != "content"}
    user_id = unescape(item.namespace[1])
    return memory_from(fields, memory_id=item.key, user_id=user_id, content=item.value["content"])
