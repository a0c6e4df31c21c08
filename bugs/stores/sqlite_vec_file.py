"""One `vec0` table: the user is its partition key, and what is never filtered is auxiliary."""

import json
import threading
from datetime import datetime

import pysqlite3 as sqlite3  # not every build of Python loads extensions
import sqlite_vec

from recallcheck import Hit, Memory

_COLUMNS = "user_id, memory_id, content, session_id, created_at, metadata"
_FORGET = "DELETE FROM memories WHERE user_id = ? AND memory_id = ?"


class Store:
    def __init__(self, env):
        self._embedder, self._lock = env.embedder, threading.Lock()
        self._db = sqlite3.connect(env.directory / "memories.db", check_same_thread=False)
        self.close = self._db.close
        self._db.enable_load_extension(True)
        sqlite_vec.load(self._db)
        self._db.execute(
            f"""CREATE VIRTUAL TABLE IF NOT EXISTS memories USING vec0(
                embedding float[{env.embedder.dim}] distance_metric=cosine,
                user_id text partition key, memory_id text,
                +content text, +session_id text, +created_at text, +metadata text
            )"""
        )

    def insert_batch(self, memories):
        rows = [
            (
                *(m.user_id, m.memory_id, m.content, m.session_id, m.created_at.isoformat()),
                *(json.dumps(m.metadata), self._embedder.embed(m.content).tobytes()),
            )
            for m in memories
        ]
        with self._lock, self._db:
            for row in rows:  # vec0 has no upsert
                self._db.execute(_FORGET, row[:2])
                self._db.execute(
                    f"INSERT INTO memories({_COLUMNS}, embedding) VALUES (?, ?, ?, ?, ?, ?, ?)", row
                )

    def search(self, user_id, query, top_k=3):
        vector = self._embedder.embed(query).tobytes()
        with self._lock:
            rows = self._db.execute(
                f"SELECT {_COLUMNS}, distance FROM memories "
                "WHERE embedding MATCH ? AND k = ? AND user_id = ?",
                (vector, top_k, user_id),
            ).fetchall()
        return [_hit(*row) for row in rows]

    def forget(self, user_id, memory_ids):
        with self._lock, self._db:
            self._db.executemany(_FORGET, [(user_id, memory_id) for memory_id in memory_ids])

    def forget_user(self, user_id):
        with self._lock, self._db:
            self._db.execute("DELETE FROM memories WHERE user_id = ?", (user_id,))


def _hit(user_id, memory_id, content, session_id, created_at, metadata, distance):
    memory = Memory(
        user_id=user_id,
        memory_id=memory_id,
        content=content,
        session_id=session_id,
        created_at=datetime.fromisoformat(created_at),
        metadata=json.loads(metadata),
    )
    return Hit(memory, 1 - distance)


make = Store
