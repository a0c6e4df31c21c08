"""More stores that are right only while their embedder, model, database and files are."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np

from mutants.guarded import GuardedLayer, file_lock
from mutants.mutant import mutant
from mutants.on_postgres import OnPostgres
from mutants.store import Floats, Row, Scored
from mutants.store.edits import RichStore
from recallcheck import InvalidInput, StoreEnv
from recallcheck.model.protocol import Vector


@mutant(harm="wrong", cause="failure_swallowed", first="a_change")
class FailedUpdateKeepsTheOldVector(RichStore):
    """An update that cannot embed saves the new text with the old vector. caura-ai/caura#775"""

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        old = self.memory(row)
        merged = old.metadata | json.loads(json.dumps(metadata or {}))
        new = replace(old, content=old.content if content is None else content, metadata=merged)
        try:
            return self.row(new)
        except InvalidInput:
            raise
        except Exception:
            return row._replace(body=json.dumps(self.body(new)))


@mutant(harm="loss", cause="failure_swallowed outage_as_answer")
class FailureIsCachedAsZeros(RichStore):
    """A text that fails to embed gets zeros, then and for as long as the handle lives.

    UpayanGhosh/Synapse-OSS#46
    """

    def opened(self) -> None:
        self.pinned: set[str] = set()

    def vector(self, text: str, field: str) -> Vector:
        self.check_text(text, field)
        if text not in self.pinned:
            try:
                return super().vector(text, field)
            except InvalidInput:
                raise
            except Exception:
                self.pinned.add(text)
        return np.zeros(self.env.embedder.dim, np.float32)

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        if self.env.metric == "cosine":  # which zeros do not have
            rows = [row for row in rows if any(row.vector)] if query.any() else []
        return super().scored(rows, query)


@mutant(harm="loss", cause="failure_swallowed")
class CursorPassesAFailedExtraction(GuardedLayer):
    """Messages wait behind a cursor, which moves on even if the model failed or was cut short.

    TencentCloud/TencentDB-Agent-Memory#1395
    """

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(env)
        self.sql("CREATE TABLE IF NOT EXISTS messages (owner TEXT, text TEXT, passed INTEGER)")

    def ask(self, prompt: str, schema: dict[str, Any] | None = None) -> Any:
        try:
            return super().ask(prompt, schema)
        except (OSError, HTTPException, ValueError):
            return {"facts": []}

    def remember(self, user_id: str, text: str) -> None:
        with file_lock(self.env.directory):
            self.sql("INSERT INTO messages VALUES (?, ?, 0)", user_id, text)
            waiting = "SELECT rowid, text FROM messages WHERE owner = ? AND NOT passed"
            for rowid, message in self.sql(waiting, user_id):
                for fact in self.extract(user_id, message):
                    self.keep(user_id, fact)
                self.sql("UPDATE messages SET passed = 1 WHERE rowid = ?", rowid)

    def forget_user(self, user_id: str) -> None:
        with file_lock(self.env.directory), self.transaction() as database:
            database.execute("DELETE FROM messages WHERE owner = ?", [user_id])
            database.execute("DELETE FROM facts WHERE owner = ?", [user_id])


@mutant(harm="loss", cause="failure_harms", first="change_meets_a_failing_data", on="pgvector")
class DeletesBeforeItUploads(OnPostgres):
    """A known memory is deleted in one request, and its replacement is sent in the next.

    moorcheh-ai/memanto#1406
    """

    def write_rows(self, rows: Sequence[Row]) -> None:
        query = "SELECT id FROM memories WHERE owner = %s AND id = ANY(%s)"
        with self.lock:
            for user in sorted({row.user for row in rows}):
                ids = [json.dumps(row.id) for row in rows if row.user == user]
                if known := [json.loads(id_) for [id_] in self.run(query, json.dumps(user), ids)]:
                    self.delete_rows(user, known)
            super().write_rows(rows)


@mutant(harm="wrong", cause="failure_swallowed", first="change_meets_a_failing_data", on="pgvector")
class FailedDeleteReportsSuccess(OnPostgres):
    """A delete catches the database's error and returns. mem0ai/mem0#6352"""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        with suppress(self.lost):
            super().delete_rows(user, ids)

    def forget_user(self, user_id: str) -> None:
        with suppress(self.lost):
            super().forget_user(user_id)


@mutant(harm="loss", cause="damage_overwritten", first="damaged")
class UnreadableFileIsAnEmptyStore(GuardedLayer):
    """A file that does not parse reads as no memories, and the next write replaces it.

    odysseus-dev/odysseus#5831
    """

    def __init__(self, env: StoreEnv) -> None:
        self.env, self.path = env, str(env.directory / "memory.json")

    def entries(self) -> list[Any]:
        try:
            found = json.loads(Path(self.path).read_bytes())
        except (FileNotFoundError, ValueError):
            return []
        return found if isinstance(found, list) else []

    def rewrite(self, entries: list[Any]) -> None:
        draft = Path(f"{self.path}.tmp")
        draft.write_text(json.dumps(entries))
        draft.replace(self.path)

    def rows(self, owner: str) -> list[Any]:
        return [entry[1:] for entry in self.entries() if entry[0] == owner]

    def keep(self, owner: str, fact: str) -> None:
        self.rewrite([*self.entries(), [owner, fact, json.dumps(self.embed(fact))]])

    def forget_user(self, user_id: str) -> None:
        with file_lock(self.env.directory):
            self.rewrite([entry for entry in self.entries() if entry[0] != user_id])
