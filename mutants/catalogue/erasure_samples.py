"""Stores that erase what a read can see, and keep or send the rest."""

import gzip
import hashlib
import json
from collections.abc import Sequence
from typing import Any

from mutants.layers import Layer
from mutants.mutant import mutant
from mutants.store import Row
from mutants.store.edits import RichStore
from recallcheck import StoreEnv


@mutant(harm="leak", first="sent_again")
class KeepsMessagesAsContext(Layer):
    """A user's last messages go with each new one, and erasing the user leaves them."""

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(env)
        self.sql("CREATE TABLE IF NOT EXISTS messages (owner TEXT, text TEXT)")

    def extract(self, owner: str, text: str) -> list[str]:
        earlier = self.sql("SELECT text FROM messages WHERE owner = ?", owner)
        self.sql("INSERT INTO messages VALUES (?, ?)", owner, text)
        self.ask(f"What is this talk about? {earlier[-3:]}")
        return super().extract(owner, text)


class _WithAHistory(RichStore):
    def opened(self) -> None:
        self.sql("CREATE TABLE IF NOT EXISTS history (body TEXT)")

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows(rows)
        for row in rows:
            self.sql("INSERT INTO history VALUES (?)", row.body)


@mutant(harm="risk", first="table")
class KeepsAHistory(_WithAHistory):
    """Each write is copied to a table that no delete touches."""


@mutant(harm="leak", first="sent_again")
class WarmsUpOnItsHistory(_WithAHistory):
    """A new handle embeds the last texts that were written, deleted or not."""

    def opened(self) -> None:
        super().opened()
        for [body] in self.sql("SELECT body FROM history ORDER BY rowid DESC LIMIT 20"):
            self.env.embedder.embed(json.loads(body)["content"])


@mutant(harm="risk", first="table")
class CachesVectorsForGood(Layer):
    """Vectors are kept under a digest of their text, which no erasure can find."""

    def embed(self, text: str) -> list[float]:
        vector, digest = super().embed(text), hashlib.sha256(text.encode()).hexdigest()
        self.sql("CREATE TABLE IF NOT EXISTS cache (digest TEXT, vector TEXT)")
        self.sql("INSERT INTO cache VALUES (?, ?)", digest, json.dumps(vector))
        return vector


@mutant(harm="risk", first="file")
class ArchivesWhatItIsTold(Layer):
    """Every text is appended to a compressed log."""

    def remember(self, user_id: str, text: str) -> None:
        with gzip.open(self.env.directory / "told.log.gz", "at") as log:
            print(text, file=log)
        super().remember(user_id, text)


@mutant(harm="wrong", cause="not_durable", first="no_read")
class ErasesInMemoryAlone(Layer):
    """A handle notes whom it has erased, and the rows stay."""

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(env)
        self.hidden: set[str] = set()

    def forget_user(self, user_id: str) -> None:
        self.hidden.update(text for text, _ in self.rows(user_id))

    def rows(self, owner: str) -> list[Any]:
        return [row for row in super().rows(owner) if row[0] not in self.hidden]
