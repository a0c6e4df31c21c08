"""Stores that are right only while their embedder, model, database and files are."""

import threading
import urllib.error
from collections.abc import Iterable
from typing import Any

import numpy as np

from mutants.guarded import GuardedLayer
from mutants.mutant import mutant
from mutants.on_postgres import OnPostgres
from mutants.store.edits import RichStore
from recallcheck import Memory, StoreEnv
from recallcheck.model.protocol import Vector


@mutant(harm="loss", cause="failure_swallowed")
class CutReplyReplacesTheProfile(GuardedLayer):
    """The model's new profile is saved with no look at why it ended.

    jeffdafoe/llm-memory-api#283
    """

    def nearest(self, owner: str, query: str) -> list[str]:
        return [row[0] for row in self.rows(owner)]

    def extract(self, owner: str, text: str) -> list[str]:
        return [self.ask(f"Profile: {self.context(owner, text)}\nWrite it again with: {text}")]

    def keep(self, owner: str, fact: str) -> None:
        with self.transaction() as database:
            database.execute("DELETE FROM facts WHERE owner = ?", [owner])
            database.execute("INSERT INTO facts VALUES (?, ?, '')", [owner, fact])


@mutant(harm="wrong", cause="outage_as_answer")
class NoQueryVectorIsNoMatch(GuardedLayer):
    """A reply with no vector for the query reads as no memories. knowall-ai/mcp-reverie#16"""

    def recall(self, user_id: str, query: str) -> Any:
        try:
            return super().recall(user_id, query)
        except IndexError:
            return []


@mutant(harm="crash", cause="retry_storm", first="a_write_meets")
class RateLimitIsRetriedAtOnce(GuardedLayer):
    """Each 429 leads straight to the next request. tinyhumansai/openhuman#2904"""

    def embed(self, text: str) -> list[float]:
        for _ in range(300):
            try:
                return super().embed(text)
            except urllib.error.HTTPError as error:
                if error.code != 429:
                    raise
                error.close()
        return super().embed(text)


@mutant(harm="loss", cause="failure_swallowed")
class ShortBatchIsZipped(RichStore):
    """Texts are paired with vectors by position, however few came back. amd/gaia#3530"""

    def __init__(self, env: StoreEnv) -> None:
        self.batch = threading.local()
        super().__init__(env)

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        memories = list(memories)
        for memory in memories:
            self.check_text(memory.content, "content")
        texts = [memory.content for memory in memories]
        vectors = self.env.embedder.embed_batch(texts) if texts else []
        self.batch.vectors = dict(zip(texts, vectors, strict=False))
        try:
            super().insert_batch(memories[: len(vectors)])
        finally:
            self.batch.vectors = {}

    def vector(self, text: str, field: str) -> Vector:
        if vectors := getattr(self.batch, "vectors", None):
            return self.check_vector(np.asarray(vectors[text], np.float32), field)
        return super().vector(text, field)


@mutant(harm="crash", cause="stays_broken", first="database", raises=ConnectionError, on="pgvector")
class NeverReconnects(OnPostgres):
    """It connects once, so a lost connection fails every later call.

    deepset-ai/haystack-core-integrations#847
    """

    def connected(self) -> Any:
        if self.connection is not None and self.connection.closed:
            raise ConnectionError("the connection is lost")
        return super().connected()
