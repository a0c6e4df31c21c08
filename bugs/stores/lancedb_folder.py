"""One LanceDB table, written by merge on an indexed key, and searched by vector or as a hybrid."""

import json
from datetime import datetime, timedelta

import lancedb
import pyarrow as pa

from recallcheck import Hit, Memory, Traits

_TEXTS = "key", "user_id", "memory_id", "content", "session_id", "created_at", "metadata"


class Store:
    def __init__(self, env):
        self._embedder = env.embedder
        db = lancedb.connect(env.directory, read_consistency_interval=timedelta(0))
        vector = pa.list_(pa.float32(), env.embedder.dim)
        schema = pa.schema({"vector": vector, **dict.fromkeys(_TEXTS, pa.string())})
        self._table = db.create_table("memories", schema=schema, exist_ok=True)

    def insert_batch(self, memories):
        if rows := {row["key"]: row for row in map(self._row, memories)}:
            merge = self._table.merge_insert("key").when_matched_update_all()
            merge.when_not_matched_insert_all().execute(list(rows.values()))
            if not self._table.list_indices():
                self._index()

    def search(self, user_id, query, top_k=3):
        found = self._table.search(self._embedder.embed(query))
        return [Hit(_memory(row), 1 - row["_distance"]) for row in _best(found, user_id, top_k)]

    def forget(self, user_id, memory_ids):
        if keys := [_quoted(json.dumps([user_id, memory_id])) for memory_id in memory_ids]:
            self._table.delete(f"key IN ({', '.join(keys)})")

    def forget_user(self, user_id):
        self._table.delete(f"user_id = {_quoted(user_id)}")

    def _index(self):
        self._table.create_scalar_index("key")

    def _row(self, memory):
        return {
            "vector": self._embedder.embed(memory.content).tolist(),
            "key": json.dumps([memory.user_id, memory.memory_id]),
            "user_id": memory.user_id,
            "memory_id": memory.memory_id,
            "content": memory.content,
            "session_id": memory.session_id,
            "created_at": memory.created_at.isoformat(),
            "metadata": json.dumps(memory.metadata),
        }


class Hybrid(Store):
    traits = Traits(scores="opaque")

    def search(self, user_id, query, top_k=3):
        if not self._table.list_indices():  # nothing was written yet
            return []
        found = self._table.search(query_type="hybrid").vector(self._embedder.embed(query))
        rows = _best(found.text(query), user_id, top_k)
        return [Hit(_memory(row), row["_relevance_score"]) for row in rows]

    def _index(self):
        super()._index()
        self._table.create_fts_index("content")


def _best(query, user_id, top_k):
    query = query.distance_type("cosine").where(f"user_id = {_quoted(user_id)}", prefilter=True)
    return query.limit(top_k).to_list()


def _quoted(text):
    return "'" + text.replace("'", "''") + "'"


def _memory(row):
    return Memory(
        **{name: row[name] for name in ("user_id", "memory_id", "content", "session_id")},
        created_at=datetime.fromisoformat(row["created_at"]),
        metadata=json.loads(row["metadata"]),
    )


make, hybrid = Store, Hybrid
