"""LangChain's vector stores as memory stores: what they share, then each package's own."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from recallcheck import Hit, InvalidInput, Memory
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
    RANGES,
    SIGNS,
    Language,
    not_empty,
)

_MILVUS_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
_METRICS = {
    **dict.fromkeys(("l2", "L2", "EUCLID", "EUCLIDEAN"), "l2"),
    **dict.fromkeys(("ip", "IP", "DOT", "INNER_PRODUCT", "MAX_INNER_PRODUCT"), "dot"),
}
_AS_DICT = Language(
    lambda key, operator, value: {key: {operator: value}},
    lambda operator, parts: {operator: parts[0] if operator == "$not" else parts},
)
_NOT_DELETED = "the store's delete returned False"
_ON_POSTGRES = (*COMPARISONS, *LISTS_AND_LOGIC, "$exists", "$not")


class LangChainStore(Bridge):
    _filters: tuple[str, ...]
    _lacks: tuple[str, ...] = ()

    def __init__(self, store: Any, strict: bool, changes: Mapping[str, Any]) -> None:
        self._store = store
        self._document = require("langchain_core.documents", "langchain").Document
        metric = _METRICS.get(self._distance(), "cosine")
        # LangChain's stock relevance functions give the metric itself only for the cosine.
        is_metric = metric == "cosine" or getattr(store, "override_relevance_score_fn", None)
        usual = {"metrics": (metric,), "scores": "metric" if is_metric else "ordered"}
        traits = framework_traits(self._filters, **usual | self._traits())
        super().__init__(traits, changes, self._lacks, strict)

    def _traits(self) -> dict[str, Any]:
        """Those that are the package's own."""
        return {}

    @abstractmethod
    def _distance(self) -> str:
        """By the package's own name for it."""

    def _filter(self, *wheres: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword that asks for all of these."""
        return {"filter": _AS_DICT.all_of(*wheres)}

    def _added_keys(self) -> tuple[str, ...]:
        """What the package itself puts in the metadata that it returns."""
        return ()

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        documents = [
            self._document(
                m.content,
                id=document_id(m.user_id, m.memory_id),
                metadata=self._fields(m) | key_fields(m),
            )
            for m in memories
        ]
        self._write(documents, [document.id for document in documents])

    def _write(self, documents: list[Any], ids: list[str]) -> None:
        self._store.add_documents(documents, ids=ids)

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        ids = [document_id(user_id, memory_id) for memory_id in memory_ids]
        # `PGVectorStore` returns False for an empty list too.
        if self._has_failed(self._store.delete(ids=ids)) and ids:
            raise RuntimeError(_NOT_DELETED)

    def forget_user(self, user_id: str) -> None:
        self._delete({USER: user_id})

    def forget_where(self, user_id: str, where: Mapping[str, Any]) -> None:
        self._delete({USER: user_id}, self._spellable(not_empty(where)))

    def _delete(self, *wheres: Mapping[str, Any]) -> None:
        if self._has_failed(self._store.delete(**self._filter(*wheres))):
            raise RuntimeError(_NOT_DELETED)

    def _has_failed(self, deleted: bool | None) -> bool:
        return deleted is False

    def _search(
        self,
        user_id: str,
        query: str,
        where: Mapping[str, Any],
        top_k: int,
        min_score: float | None,
        offset: int,
    ) -> list[Hit]:
        """The call behind a retriever's `similarity_score_threshold`."""
        keywords = self._filter({USER: user_id}, where)
        keywords |= {} if "offset" in self._lacks else {"offset": offset}
        found = self._store.similarity_search_with_relevance_scores(
            query, k=top_k, score_threshold=min_score, **keywords
        )
        return [Hit(self._memory(doc.page_content, doc.metadata), score) for doc, score in found]

    def _memory(self, text: str, metadata: Mapping[str, Any]) -> Memory:
        fields = {key: value for key, value in metadata.items() if key not in self._added_keys()}
        return keyed_memory(fields, text)


class LangChainPGVector(LangChainStore):
    _filters, _lacks = _ON_POSTGRES, ("offset", "forget_user", "forget_where")

    def _distance(self) -> str:
        return str(self._store._distance_strategy.name)

    def _traits(self) -> dict[str, Any]:
        if self._store.async_mode:
            raise InvalidInput("from_langchain makes plain calls, so async_mode must be False")
        return {}


class LangChainPGVectorStore(LangChainStore):
    _filters, _lacks = _ON_POSTGRES, ("offset",)
    _times_as_text = True  # it casts a whole number to 32 bits

    def _distance(self) -> str:
        return str(self._store._PGVectorStore__vs.distance_strategy.name)


class LangChainChroma(LangChainStore):
    _filters, _lacks = (*COMPARISONS, *LISTS_AND_LOGIC), ("offset",)

    def _distance(self) -> str:
        configuration = self._store._collection.configuration
        return str((configuration["hnsw"] or configuration["spann"])["space"])

    def _traits(self) -> dict[str, Any]:
        settings = self._store._client.get_settings()
        durable = settings.is_persistent or settings.chroma_server_host is not None
        return {"metadata": "flat", "durable": durable}

    def _delete(self, *wheres: Mapping[str, Any]) -> None:
        self._store.delete(where=_AS_DICT.all_of(*wheres))


class LangChainQdrant(LangChainStore):
    _filters, _lacks = (
        ("$eq", *RANGES, "$in", "$and", "$or", "$not"),
        ("forget_user", "forget_where"),
    )

    def _distance(self) -> str:
        return str(self._store.distance.name)

    def _traits(self) -> dict[str, Any]:
        return {"durable": not is_local_qdrant(self._store.client), "scores": "ordered"}

    def _added_keys(self) -> tuple[str, ...]:
        return "_id", "_collection_name"

    def _filter(self, *wheres: Mapping[str, Any]) -> dict[str, Any]:
        def condition(key: str, operator: str, value: Any) -> dict[str, Any]:
            path = f'{self._store.metadata_payload_key}."{key}"'
            if operator in RANGES:
                if isinstance(value, str):
                    raise InvalidInput("Qdrant's range takes only numbers")
                return {"key": path, "range": {operator[1:]: value}}
            if operator == "$in":
                return {"should": [condition(key, "$eq", one) for one in value] or [{"has_id": []}]}
            if value is None:
                return {"is_null": {"key": path}}
            if isinstance(value, float):  # Qdrant has no match on floats
                return {"key": path, "range": {"gte": value, "lte": value}}
            return {"key": path, "match": {"value": value}}

        groups = {"$and": "must", "$or": "should", "$not": "must_not"}
        language = Language(condition, lambda operator, parts: {groups[operator]: parts})
        models = require("qdrant_client.models", "qdrant")
        return {"filter": models.Filter(must=[language.all_of(one) for one in wheres if one])}


class LangChainMilvus(LangChainStore):
    _filters = (*COMPARISONS, *LISTS_AND_LOGIC)

    def _distance(self) -> str:
        given = self._store.index_params or {}  # a list has one for each vector field
        return str((given[0] if isinstance(given, list) else given).get("metric_type", "L2"))

    def _traits(self) -> dict[str, Any]:
        if self._store.auto_id:
            raise InvalidInput(
                "from_langchain gives each document its id, so auto_id must be False"
            )
        # Otherwise the first document's keys become the columns, and any other key is dropped.
        free_form = self._store.enable_dynamic_field or self._store._metadata_field
        return {"metadata": "json" if free_form else "none", "scores": "ordered"}

    def _write(self, documents: list[Any], ids: list[str]) -> None:
        """Only `upsert` replaces a known id, and only `add_documents` makes the collection."""
        if self._store.col is None:
            super()._write(documents, ids)
        else:
            self._store.upsert(ids, documents)

    def _has_failed(self, deleted: bool | None) -> bool:
        """Before the first write there is no collection, and so nothing to delete."""
        return deleted is False and self._store.col is not None

    def _added_keys(self) -> tuple[str, ...]:
        return (self._store._primary_field,)

    def _filter(self, *wheres: Mapping[str, Any]) -> dict[str, Any]:
        def condition(key: str, operator: str, value: Any) -> str:
            holder = self._store._metadata_field or (None if key.isidentifier() else "$meta")
            field = f"{holder}[{_literal(key)}]" if holder else key
            if value is None:
                return f"{field} is null" if operator == "$eq" else f"{field} is not null"
            if operator in SIGNS:
                return f"{field} {SIGNS[operator]} {_literal(value)}"
            sign = "in" if operator == "$in" else "not in"
            return f"{field} {sign} [{', '.join(map(_literal, value))}]"

        def group(operator: str, parts: list[str]) -> str:
            return f"({f' {operator[1:]} '.join(parts)})"

        return {"expr": Language(condition, group).all_of(*wheres)}


def _literal(value: Any) -> str:
    return f'"{value.translate(_MILVUS_ESCAPES)}"' if isinstance(value, str) else json.dumps(value)


_BRIDGES: dict[str, type[LangChainStore]] = {
    "langchain_postgres.PGVectorStore": LangChainPGVectorStore,
    "langchain_postgres.PGVector": LangChainPGVector,
    "langchain_milvus.Milvus": LangChainMilvus,
    "langchain_qdrant.QdrantVectorStore": LangChainQdrant,
    "langchain_chroma.Chroma": LangChainChroma,
}


def from_langchain(store: Any, /, *, strict: bool = True, **traits: Any) -> Any:
    """A LangChain `VectorStore`, for the contract. Keywords override the bridge's `Traits`."""
    require_instance(store, "langchain_core.vectorstores", "VectorStore", "langchain")
    names = class_names(store)
    for name in names:
        if name in _BRIDGES:
            return _BRIDGES[name](store, strict, traits)
    raise InvalidInput(
        f"from_langchain cannot filter a {names[0]} by user. It takes {', '.join(_BRIDGES)} "
        "and their subclasses"
    )
