"""A sound store on the Postgres database at `env.url`, with memories and no facts."""

import hashlib
import json
import threading
from collections.abc import Sequence
from typing import Any

from mutants.store.search import Search
from mutants.store.tables import Row
from mutants.store.timeline import Timeline
from mutants.store.writes import Writes
from recallcheck import StoreEnv

# Ids are kept as JSON, since a Postgres text holds no NUL. Two handles may open at once.
_SCHEMA = """
SELECT pg_advisory_xact_lock(1);
CREATE TABLE IF NOT EXISTS memories (
    key text PRIMARY KEY, owner text, id text, micros bigint, body text, vector bytea)
"""
_WRITE = """
INSERT INTO memories SELECT * FROM unnest(
    %s::text[], %s::text[], %s::text[], %s::bigint[], %s::text[], %s::bytea[])
ON CONFLICT (key) DO UPDATE
SET micros = excluded.micros, body = excluded.body, vector = excluded.vector
"""


class OnPostgres(Writes, Timeline, Search):
    """Each call is one statement that is safe to repeat, and is tried again on a new connection."""

    def __init__(self, env: StoreEnv) -> None:
        import psycopg

        self.env, self.lock = env, threading.RLock()
        self.connect, self.lost = psycopg.connect, psycopg.OperationalError
        self.connection: Any = None
        self.run(_SCHEMA)

    def close(self) -> None:
        with self.lock:
            if self.connection is not None:
                self.connection.close()

    def connected(self) -> Any:
        if self.connection is None or self.connection.closed:
            self.connection = self.connect(str(self.env.url), autocommit=True, connect_timeout=5)
        return self.connection

    def run(self, statement: str, *arguments: object) -> Any:
        with self.lock:
            try:
                return self.attempt(statement, arguments)
            except self.lost:
                self.close()
                return self.attempt(statement, arguments)

    def attempt(self, statement: str, arguments: Sequence[Any]) -> Any:
        return self.connected().execute(statement, arguments or None)

    def rows(self, user_id: str) -> list[Row]:
        query = "SELECT id, micros, body, vector FROM memories WHERE owner = %s"
        found = self.run(query, json.dumps(user_id))
        return [Row(user_id, json.loads(id_), *rest) for id_, *rest in found]

    def timeline(self, user_id: str, order: str) -> list[Row]:
        return sorted(self.rows(user_id), key=self.position, reverse=order == "desc")

    def write_rows(self, rows: Sequence[Row]) -> None:
        last = {(json.dumps(row.user), json.dumps(row.id)): row for row in rows}
        values = [
            (hashlib.sha256((owner + id_).encode()).hexdigest(), owner, id_, *row[2:5])
            for (owner, id_), row in sorted(last.items())
        ]
        if values:
            self.run(_WRITE, *map(list, zip(*values, strict=True)))

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        statement = "DELETE FROM memories WHERE owner = %s AND id = ANY(%s)"
        self.run(statement, json.dumps(user), [json.dumps(id_) for id_ in ids])

    def forget_user(self, user_id: str) -> None:
        self.run("DELETE FROM memories WHERE owner = %s", json.dumps(user_id))
