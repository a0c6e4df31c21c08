"""A Haystack embedding retriever, with its document store, as a memory store."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from recallcheck import Embedder, Hit, InvalidInput, Memory, Traits
from recallcheck_adapters.frameworks.bridge import (
    USER,
    Bridge,
    class_names,
    document_id,
    framework_traits,
    key_fields,
    keyed_memory,
    require,
)
from recallcheck_adapters.frameworks.embedders import AsLists
from recallcheck_adapters.frameworks.filters import (
    COMPARISONS,
    LISTS_AND_LOGIC,
    SIGNS,
    Language,
    not_empty,
)

_OPERATORS = (*COMPARISONS, *LISTS_AND_LOGIC)
_SPELLING = SIGNS | {"$in": "in", "$nin": "not in", "$contains": "array_contains"}
_LANGUAGE = Language(
    lambda key, operator, value: {
        "field": f"meta.{key}",
        "operator": _SPELLING[operator],
        "value": [value] if operator == "$contains" else value,
    },
    lambda operator, parts: {"operator": operator[1:].upper(), "conditions": parts},
)


def from_haystack(retriever: Any, embedder: Embedder, /, **traits: Any) -> Any:
    """A Haystack embedding retriever, for the contract. Keywords override the bridge's `Traits`.

    It turns Haystack's telemetry off for the rest of the process.
    """
    os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"  # read at import, which may still be ahead
    vars(require("haystack.telemetry._telemetry", "haystack"))["telemetry"] = None
    names = class_names(retriever)
    if "haystack_integrations.PgvectorEmbeddingRetriever" in names:
        store, lacks = retriever.document_store, ["offset", "min_score"]
        usual = framework_traits((*_OPERATORS, "$contains"))
    elif "haystack_integrations.QdrantEmbeddingRetriever" in names:
        store, lacks = retriever._document_store, ["offset"]
        usual = framework_traits(
            (*_OPERATORS, "$not"),
            durable=store.location != ":memory:" and store.path is None,
            scores="ordered" if retriever._scale_score else "metric",
        )
    else:
        raise InvalidInput(
            "from_haystack takes a PgvectorEmbeddingRetriever or a QdrantEmbeddingRetriever, "
            f"not {type(retriever).__name__}"
        )
    if not hasattr(store, "delete_by_filter"):  # older releases
        lacks += ["forget_user", "forget_where"]
    return Haystack(retriever, store, AsLists(embedder), usual, traits, lacks)


class Haystack(Bridge):
    _times_as_text = True  # its way to compare dates

    def __init__(
        self,
        retriever: Any,
        store: Any,
        embedder: AsLists,
        traits: Traits,
        changes: Mapping[str, Any],
        lacks: list[str],
    ) -> None:
        super().__init__(traits, changes, lacks)
        self._retriever, self._store, self._embedder = retriever, store, embedder
        self._document = require("haystack", "haystack").Document
        policies = require("haystack.document_stores.types", "haystack").DuplicatePolicy
        self._overwrite = policies.OVERWRITE

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        documents = [
            self._document(
                id=document_id(m.user_id, m.memory_id),
                content=m.content,
                meta=self._fields(m) | key_fields(m),
                embedding=self._embedder.one(m.content),
            )
            for m in memories
        ]
        self._store.write_documents(documents, policy=self._overwrite)

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        self._store.delete_documents([document_id(user_id, one) for one in memory_ids])

    def forget_user(self, user_id: str) -> None:
        self._store.delete_by_filter(_LANGUAGE.all_of({USER: user_id}))

    def forget_where(self, user_id: str, where: Mapping[str, Any]) -> None:
        where = self._spellable(not_empty(where))
        self._store.delete_by_filter(_LANGUAGE.all_of({USER: user_id}, where))

    def _search(
        self,
        user_id: str,
        query: str,
        where: Mapping[str, Any],
        top_k: int,
        min_score: float | None,
        offset: int,
    ) -> list[Hit]:
        found = self._retriever.run(
            query_embedding=self._embedder.one(query),
            filters=_LANGUAGE.all_of({USER: user_id}, where),
            top_k=top_k,
            **({} if min_score is None else {"score_threshold": min_score}),
        )
        return [Hit(keyed_memory(one.meta, one.content), one.score) for one in found["documents"]]
