"""Milvus Lite with metadata as dynamic fields, for releases too old for `--engine milvus`."""

import json
from datetime import datetime

from pymilvus import DataType, MilvusClient

from recallcheck import Hit, Memory, Traits

_FIELDS = "user_id", "memory_id", "content", "session_id", "created_at"
_METADATA = "metadata_"


class Store:
    traits = Traits(metadata="flat")

    def __init__(self, env):
        self._embedder, self._client = env.embedder, MilvusClient(str(env.directory / "milvus.db"))
        self.close = self._client.close
        if not self._client.has_collection("memories"):
            schema = self._client.create_schema(enable_dynamic_field=True)
            schema.add_field("id", DataType.VARCHAR, max_length=4096, is_primary=True)
            schema.add_field("vector", DataType.FLOAT_VECTOR, dim=env.embedder.dim)
            for name in _FIELDS:
                schema.add_field(name, DataType.VARCHAR, max_length=65535, nullable=True)
            indexes = self._client.prepare_index_params()
            indexes.add_index("vector", "FLAT", metric_type="COSINE")
            self._client.create_collection("memories", schema=schema, index_params=indexes)
        self._client.load_collection("memories")

    def insert_batch(self, memories):
        if rows := [self._row(memory) for memory in memories]:
            self._client.upsert("memories", rows)

    def search(self, user_id, query, top_k=3):
        vector = self._embedder.embed(query).tolist()
        [hits] = self._client.search("memories", [vector], _of(user_id), top_k, [*_FIELDS, "*"])
        return [Hit(_memory(hit["entity"]), hit["distance"]) for hit in hits]

    def forget(self, user_id, memory_ids):
        if keys := [_key(user_id, memory_id) for memory_id in memory_ids]:
            self._client.delete("memories", ids=keys)

    def forget_user(self, user_id):
        self._client.delete("memories", filter=_of(user_id))

    def _row(self, memory):
        return {
            "id": _key(memory.user_id, memory.memory_id),
            "vector": self._embedder.embed(memory.content).tolist(),
            "user_id": memory.user_id,
            "memory_id": memory.memory_id,
            "content": memory.content,
            "session_id": memory.session_id,
            "created_at": memory.created_at.isoformat(),
            **{_METADATA + key: value for key, value in memory.metadata.items()},
        }


def _key(user_id, memory_id):
    return json.dumps([user_id, memory_id], ensure_ascii=False).encode().hex()


def _of(user_id):
    return f"user_id == {json.dumps(user_id, ensure_ascii=False)}"


def _memory(row):
    return Memory(
        user_id=row["user_id"],
        memory_id=row["memory_id"],
        content=row["content"],
        session_id=row.get("session_id"),
        created_at=datetime.fromisoformat(row["created_at"]),
        metadata={k.removeprefix(_METADATA): v for k, v in row.items() if k.startswith(_METADATA)},
    )


make = Store
