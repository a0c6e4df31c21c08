"""A memory layer as applications write one. It knows nothing of recallcheck."""

import uuid

import psycopg
from pgvector.psycopg import register_vector
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

SCHEMA = """
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE IF NOT EXISTS memories (
    id uuid PRIMARY KEY,
    user_id text NOT NULL,
    session_id text,
    content text NOT NULL,
    tags jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    embedding vector(1536) NOT NULL
)
"""


class ChatMemory:
    def __init__(self, dsn, embed):
        self.dsn, self.embed = dsn, embed
        self._connect()

    def _connect(self):
        self.db = psycopg.connect(self.dsn, row_factory=dict_row)
        with self.db.transaction():
            self.db.execute(SCHEMA)
            register_vector(self.db)

    def add(self, notes):
        """Remember (user_id, text, tags, session_id) notes, and return their ids."""
        if self.db.broken:
            self._connect()
        try:
            ids = [self._add(*note) for note in notes]
        except Exception:
            self.db.rollback()
            raise
        self.db.commit()
        return ids

    def _add(self, user_id, text, tags, session_id):
        if not all(isinstance(value, str | int | float) for value in tags.values()):
            raise ValueError("tags must be flat")
        said_before = self.db.execute(
            "SELECT id FROM memories WHERE user_id = %s AND content = %s", [user_id, text]
        ).fetchone()
        if said_before:
            return str(said_before["id"])
        new_id = uuid.uuid4()
        self.db.execute(
            "INSERT INTO memories (id, user_id, session_id, content, tags, embedding)"
            " VALUES (%s, %s, %s, %s, %s, %s)",
            [new_id, user_id, session_id, text, Jsonb(tags), self._vector(text)],
        )
        return str(new_id)

    def _vector(self, text):
        vector = self.embed(text)
        if not vector.any():  # its cosine is NaN, which Postgres sorts above every score
            raise ValueError("the embedding is all zeros")
        return vector

    def recall(self, user_id, question, limit):
        if self.db.broken:
            self._connect()
        return self.db.execute(
            "SELECT id::text, user_id, session_id, content, tags, created_at,"
            " 1 - (embedding <=> %(vector)s) AS score FROM memories"
            " WHERE user_id = %(user)s"
            " ORDER BY score DESC, id LIMIT %(limit)s",
            {"vector": self._vector(question), "user": user_id, "limit": limit},
        ).fetchall()

    def close(self):
        self.db.close()
