"""Stores that go wrong when one call runs while another waits for the embedder or the model."""

import json
import sqlite3
import threading
import uuid
from collections.abc import Iterable
from contextlib import closing
from typing import ClassVar

from mutants.layers import Layer
from mutants.mutant import mutant
from mutants.store import CorrectStore, Row
from recallcheck import Memory


@mutant(harm="wrong", cause="race", first="two_handles")
class TwoHandlesBothInsert(CorrectStore):
    """Two handles each find that an id is new, and each adds a row for it. lancedb/lancedb#2463"""

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        memories = list(memories)
        with self.lock:
            before = set(self.sql("SELECT user, id FROM memories"))
            rows = [self.row(memory) for memory in memories]
            with self.transaction():
                unseen = set(self.sql("SELECT user, id FROM memories")) - before
                twin = uuid.uuid4().hex
                self.write_rows(
                    [row._replace(id=row.id + twin) if row[:2] in unseen else row for row in rows]
                )


@mutant(harm="loss", cause="race", first="processes")
class NotebookIsLockedInOneProcess(Layer):
    """It reads the notebook, asks the model and replaces it, under a lock of its own process.

    yc-software/qm#339
    """

    locks: ClassVar[dict[str, threading.Lock]] = {}

    def turn(self) -> threading.Lock:
        return self.locks.setdefault(self.path, threading.Lock())

    def remember(self, user_id: str, text: str) -> None:
        with self.turn():
            notebook = self.rows(user_id)
            notebook += [(one, json.dumps(self.embed(one))) for one in self.extract(user_id, text)]
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute("DELETE FROM facts WHERE owner = ?", [user_id])
                rows = [(user_id, *row) for row in notebook]
                database.executemany("INSERT INTO facts VALUES (?, ?, ?)", rows)

    def forget_user(self, user_id: str) -> None:
        with self.turn():
            super().forget_user(user_id)


@mutant(harm="loss", cause="race", first="one_handle")
class WritersPruneEachOthersVectors(CorrectStore):
    """A write compacts the vectors against the rows that it saw before it embedded.

    yvgude/lean-ctx#412
    """

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        memories = list(memories)
        [(seen,)] = self.sql("SELECT coalesce(max(serial), 0) FROM memories")
        rows = [self.row(memory) for memory in memories]
        with self.transaction():
            for user in {row.user for row in rows}:
                prune = "UPDATE memories SET vector = x'' WHERE user = ? AND serial > ?"
                self.sql(prune, user, seen)
            self.write_rows(rows)

    def searchable(self, user_id: str) -> list[Row]:
        return [row for row in super().searchable(user_id) if row.vector]
