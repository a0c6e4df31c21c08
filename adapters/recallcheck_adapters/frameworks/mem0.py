"""A mem0 `Memory` as a memory store."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from recallcheck import Hit, InvalidInput, Memory
from recallcheck_adapters.frameworks.bridge import (
    Bridge,
    escape,
    framework_traits,
    is_local_qdrant,
    memory_from,
    require,
    require_instance,
    require_release,
    unescape,
)
from recallcheck_adapters.frameworks.filters import (
    COMPARISONS,
    LISTS_AND_LOGIC,
    has_operators,
    is_logic,
    parts_of,
)

OLDEST_MEM0 = "1.0"
_OPERATORS = (*COMPARISONS, *LISTS_AND_LOGIC, "$not")
_OPERATORS_ON = {
    "milvus": ("$eq", "$and"),
    # mem0 documents one level of logic there, and the contract nests the kinds that a store has.
    "chroma": (*COMPARISONS, "$in", "$nin", "$or"),
}
_WILDCARD = "*"
_SCOPE_KEYS = ("user_id", "agent_id", "run_id", "actor_id")
# mem0 gives these a meaning, in a filter or as a field of its results. As data they get a prefix.
_MEM0S_KEYS = (
    *(*_SCOPE_KEYS, "role", "attributed_to"),
    *("created_at", "expiration_date", "AND", "OR", "NOT"),
)
_DATA = "metadata_"


def from_mem0(memory: Any, /, *, strict: bool = True, **traits: Any) -> Any:
    """A mem0 `Memory`, for the contract. Keywords override the bridge's `Traits`.

    It calls no LLM, and turns mem0's telemetry off for the rest of the process.
    """
    require_instance(memory, "mem0", "Memory", "mem0")
    require_release("mem0ai", OLDEST_MEM0)
    for module in ("mem0.memory.telemetry", "mem0.memory.main"):
        vars(require(module, "mem0"))["MEM0_TELEMETRY"] = False  # each copied it at import
    return Mem0Memory(memory, traits, strict)


class Mem0Memory(Bridge):
    def __init__(self, memory: Any, changes: Mapping[str, Any], strict: bool) -> None:
        provider, engine = memory.config.vector_store.provider, memory.vector_store
        on_milvus = provider == "milvus"
        by_distance = provider == "chroma" or (on_milvus and engine.metric_type == "L2")
        traits = framework_traits(
            _OPERATORS_ON.get(provider, _OPERATORS),
            ids="assigned",
            metadata="flat",
            durable=not (provider == "qdrant" and is_local_qdrant(engine.client)),
            metrics=("l2" if by_distance else "cosine",),
            scores="ordered",  # from 0 to 1, and may blend in a keyword match
        )
        window = ("since", "until") if on_milvus else ()
        update = inspect.signature(memory.update).parameters
        edits = () if "metadata" in update else ("update",)
        super().__init__(traits, changes, ["offset", *window, *edits], strict)
        self._update_needs_text = "data" in update and update["data"].default is not None
        self._is_version_1 = "limit" in inspect.signature(memory.search).parameters
        self._mem0, self._nests_logic = memory, provider != "chroma"

    def insert_batch(self, memories: Iterable[Memory]) -> list[str]:
        return [
            added["id"]
            for memory in memories
            for added in self._mem0.add(
                memory.content,
                user_id=_user(memory.user_id),
                metadata=_metadata(self._fields(memory)),
                infer=False,
            )["results"]
        ]

    def _search(
        self,
        user_id: str,
        query: str,
        where: Mapping[str, Any],
        top_k: int,
        min_score: float | None,
        offset: int,
    ) -> list[Hit]:
        filters, user = self._filters(where), _user(user_id)
        if self._is_version_1:
            found = self._mem0.search(
                query, user_id=user, limit=top_k, filters=filters, threshold=min_score
            )
        else:
            found = self._mem0.search(
                query,
                top_k=top_k,
                filters={**filters, "user_id": user},
                threshold=0.0 if min_score is None else min_score,  # to mem0, None means 0.1
            )
        return [Hit(_memory(result), result["score"]) for result in found["results"]]

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> bool:
        if self._is_anothers(user_id, memory_id):
            return False
        if content is None and self._update_needs_text:
            if (found := self._mem0.get(memory_id)) is None:
                return False
            content = found["memory"]
        # mem0 says that an update ignores these, so they also go as an application would send them.
        scope = {key: value for key, value in (metadata or {}).items() if key in _SCOPE_KEYS}
        try:
            self._mem0.update(memory_id, content, metadata and _metadata(metadata) | scope)
        except ValueError as error:
            if "not found" not in str(error):  # mem0's way to say that there is no such memory
                raise
            return False
        return True

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        for memory_id in memory_ids:
            if not self._is_anothers(user_id, memory_id):
                self._mem0.delete(memory_id)

    def forget_user(self, user_id: str) -> None:
        self._mem0.delete_all(user_id=_user(user_id))

    def _is_anothers(self, user_id: str, memory_id: str) -> bool:
        """`update` and `delete` take an id alone, and leave it to the caller whose it is."""
        found = self._mem0.get(memory_id)
        return found is not None and found.get("user_id") != _user(user_id)

    def _filters(self, where: Mapping[str, Any], nested: bool = False) -> dict[str, Any]:
        filters: dict[str, Any] = {}
        for key, value in where.items():
            if is_logic(key, value):
                if nested and not self._nests_logic:
                    raise InvalidInput("mem0 on Chroma takes one level of logic")
                parts = parts_of(key, value)
                filters[key[1:].upper()] = [self._filters(part, nested=True) for part in parts]
            elif has_operators(value):
                filters[_key(key)] = {operator[1:]: operand for operator, operand in value.items()}
            else:
                filters[_key(key)] = {"eq": value} if value == _WILDCARD else value
        return filters


def _user(user_id: str) -> str:
    return escape(user_id, _WILDCARD if user_id == _WILDCARD else r"\s")


def _key(key: str) -> str:
    return _DATA + key if key in _MEM0S_KEYS or str(key).startswith(_DATA) else key


def _metadata(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {_key(key): value for key, value in fields.items()}


def _memory(result: Mapping[str, Any]) -> Memory:
    fields = result.get("metadata") or {}
    return memory_from(
        {key.removeprefix(_DATA): value for key, value in fields.items()},
        memory_id=result["id"],
        user_id=unescape(result["user_id"]),
        content=result["memory"],
    )
