"""A LlamaIndex `VectorStoreIndex` as a memory store."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from recallcheck import Hit, InvalidInput, Memory, Traits
from recallcheck_adapters.frameworks.bridge import (
    USER,
    Bridge,
    class_names,
    document_id,
    framework_traits,
    is_local_qdrant,
    key_fields,
    keyed_memory,
    require,
    require_instance,
)
from recallcheck_adapters.frameworks.filters import (
    COMPARISONS,
    LISTS_AND_LOGIC,
    SIGNS,
    Language,
    not_empty,
)

_OPERATORS = (*COMPARISONS, *LISTS_AND_LOGIC)


def from_llamaindex(index: Any, /, **traits: Any) -> Any:
    """A LlamaIndex `VectorStoreIndex`, for the contract. Keywords override its `Traits`."""
    require_instance(index, "llama_index.core", "VectorStoreIndex", "llamaindex")
    return LlamaIndex(index, _traits_of(index.vector_store), traits)


def _traits_of(store: Any) -> Traits:
    names = class_names(store)
    if "llama_index.PGVectorStore" in names:  # `add` inserts, and the table has no key on the id
        traits = framework_traits((*_OPERATORS, "$contains"), rewrites="append")
    elif "llama_index.QdrantVectorStore" in names:
        traits = framework_traits((*_OPERATORS, "$not"), durable=not is_local_qdrant(store.client))
    elif store.stores_text:
        traits = framework_traits(_OPERATORS)
    else:
        raise InvalidInput(f"from_llamaindex needs a store that keeps text, and not a {names[0]}")
    return replace(traits, metadata="flat") if getattr(store, "flat_metadata", False) else traits


class LlamaIndex(Bridge):
    def __init__(self, index: Any, traits: Traits, changes: Mapping[str, Any]) -> None:
        super().__init__(traits, changes, lacks=["offset"])
        self._index = index
        self._node = require("llama_index.core.schema", "llamaindex").TextNode
        self._cut = require("llama_index.core.postprocessor", "llamaindex").SimilarityPostprocessor
        types = require("llama_index.core.vector_stores", "llamaindex")
        self._filter, self._filters = types.MetadataFilter, types.MetadataFilters
        self._language = Language(
            self._condition,
            lambda operator, parts: self._filters(filters=parts, condition=operator[1:]),
        )

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        self._index.insert_nodes([self._node_of(memory) for memory in memories])

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        self._index.delete_nodes([document_id(user_id, memory_id) for memory_id in memory_ids])

    def forget_user(self, user_id: str) -> None:
        self._index.vector_store.delete_nodes(filters=self._scope(user_id))

    def forget_where(self, user_id: str, where: Mapping[str, Any]) -> None:
        where = self._spellable(not_empty(where))
        self._index.vector_store.delete_nodes(filters=self._scope(user_id, where))

    def _search(
        self,
        user_id: str,
        query: str,
        where: Mapping[str, Any],
        top_k: int,
        min_score: float | None,
        offset: int,
    ) -> list[Hit]:
        scope = self._scope(user_id, where)
        found = self._index.as_retriever(similarity_top_k=top_k, filters=scope).retrieve(query)
        if min_score is not None:
            found = self._cut(similarity_cutoff=min_score).postprocess_nodes(found)
        return [Hit(keyed_memory(one.node.metadata, one.node.text), one.score) for one in found]

    def _condition(self, key: str, operator: str, value: Any) -> Any:
        if value is None:  # its IS_EMPTY is documented to match a missing key too
            raise InvalidInput("LlamaIndex's filter cannot compare with None")
        return self._filter(key=key, operator=SIGNS.get(operator, operator[1:]), value=value)

    def _scope(self, user_id: str, where: Mapping[str, Any] | None = None) -> Any:
        scope = self._language.all_of({USER: user_id}, where or {})
        return scope if isinstance(scope, self._filters) else self._filters(filters=[scope])

    def _node_of(self, memory: Memory) -> Any:
        metadata = self._fields(memory) | key_fields(memory)
        return self._node(
            id_=document_id(memory.user_id, memory.memory_id),
            text=memory.content,
            metadata=metadata,
            excluded_embed_metadata_keys=list(metadata),  # or it is embedded along with the text
        )
