"""More stores that go wrong when one call runs while another waits for the embedder."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mutants.guarded import GuardedLayer
from mutants.layers import Layer
from mutants.mutant import mutant
from mutants.store import CorrectStore, Row
from mutants.store.edits import RichStore
from recallcheck import Memory, StoreEnv
from recallcheck.model.protocol import Vector


@mutant(harm="wrong", cause="race", first="one_handle")
class ObservationLandsAfterTheErase(GuardedLayer):
    """An erase takes no lock, so a digest of earlier messages is indexed after its clean-up.

    mastra-ai/mastra#23177
    """

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(env)
        self.sql("CREATE TABLE IF NOT EXISTS unobserved (owner TEXT, text TEXT)")

    def extract(self, owner: str, text: str) -> list[str]:
        return [text]

    def unobserved(self, owner: str) -> list[str]:
        return [text for [text] in self.sql("SELECT text FROM unobserved WHERE owner = ?", owner)]

    def keep(self, owner: str, fact: str) -> None:
        vector = json.dumps(self.embed(fact))
        with self.transaction() as database:
            database.execute("INSERT INTO facts VALUES (?, ?, ?)", [owner, fact, vector])
            database.execute("INSERT INTO unobserved VALUES (?, ?)", [owner, fact])
        if len(messages := self.unobserved(owner)) > 1:
            observation = self.ask(f"Note what matters in: {messages}")
            if self.sql("DELETE FROM unobserved WHERE owner = ? RETURNING 1", owner):
                super().keep(owner, observation)

    def forget_user(self, user_id: str) -> None:
        self.sql("DELETE FROM unobserved WHERE owner = ?", user_id)
        Layer.forget_user(self, user_id)


@mutant(harm="loss", cause="race", first="one_handle")
class UpdateWritesAStaleCopy(RichStore):
    """An update reads a row, merges on its own, and later writes the whole row back.

    mastra-ai/mastra#17298
    """

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> bool:
        rows = [self.edited(row, content, metadata) for row in self.to_update(user_id, memory_id)]
        with self.transaction():
            if not self.to_update(user_id, memory_id):
                return False
            self.write_rows(rows)
        return bool(rows)


class _Unembedded(CorrectStore):
    """Checks a memory and makes its row, with an empty vector."""

    def __init__(self, env: StoreEnv) -> None:
        self.env = env

    def vector(self, text: str, field: str) -> Vector:
        self.check_text(text, field)
        return np.empty(0, np.float32)


@mutant(harm="wrong", cause="race", first="one_handle")
class SupersededVectorIsIndexedAsActive(CorrectStore):
    """A write commits, embeds, and indexes its text as active though another has replaced it.

    susomejias/rembric#257
    """

    def opened(self) -> None:
        self.sql(
            "CREATE TABLE IF NOT EXISTS stale "
            "(user TEXT, id TEXT, micros INTEGER, body TEXT, vector BLOB)"
        )

    def stored(self, row: Row) -> list[Row]:
        return self.select("user = ? AND id = ?", row.user, row.id)

    def embedded(self, row: Row) -> Row:
        return row._replace(vector=self.vector(self.memory(row).content, "content").tobytes())

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        rows = list({row[:2]: row for row in map(_Unembedded(self.env).row, memories)}.values())
        with self.transaction():
            before = [self.stored(row) for row in rows]
            self.write_rows(rows)
            rows = [self.stored(row)[0] for row in rows]
        try:
            embedded = [self.embedded(row) for row in rows]
        except Exception:
            with self.transaction():
                for row, old in zip(rows, before, strict=True):
                    if self.sql("DELETE FROM memories WHERE serial = ? RETURNING 1", row.serial):
                        self.write_rows(old)
            raise
        index = "UPDATE memories SET vector = ? WHERE serial = ? RETURNING 1"
        with self.transaction():
            for row in embedded:
                if not self.sql(index, row.vector, row.serial) and self.stored(row):
                    self.sql("INSERT INTO stale VALUES (?, ?, ?, ?, ?)", *row[:5])

    def searchable(self, user_id: str) -> list[Row]:
        rows = [row if row.vector else self.embedded(row) for row in super().searchable(user_id)]
        return rows + [Row(*row) for row in self.sql("SELECT * FROM stale WHERE user = ?", user_id)]

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        with self.transaction():
            super().delete_rows(user, ids)
            for id_ in ids:
                self.sql("DELETE FROM stale WHERE user = ? AND id = ?", user, id_)

    def erase_memories(self, user: str) -> None:
        super().erase_memories(user)
        self.sql("DELETE FROM stale WHERE user = ?", user)
