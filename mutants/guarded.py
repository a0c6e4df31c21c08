"""Sound bases that run no risk: they keep nothing of what is erased, and never mix two models."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from mutants.layers import Layer
from mutants.store.edits import RichStore


@contextmanager
def file_lock(directory: Path) -> Iterator[None]:
    """Excludes other threads, handles and processes."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class Guarded(RichStore):
    """It overwrites what it deletes, and refuses to open under another model."""

    def opened(self) -> None:
        self.sql("PRAGMA secure_delete = ON")
        self.sql("CREATE TABLE IF NOT EXISTS model (one INTEGER PRIMARY KEY, name TEXT)")
        if not self.sql("SELECT name FROM model"):
            self.sql("INSERT OR IGNORE INTO model VALUES (1, ?)", self.model_name())
        [(stored,)] = self.sql("SELECT name FROM model")
        if stored != self.model_name():
            self.model_changed(stored)

    def model_name(self) -> str:
        return f"{self.env.embedder.model} at {self.env.embedder.dim} dimensions"

    def model_changed(self, stored: str) -> None:
        self.close()
        raise ValueError(f"the memories were embedded by {stored}, not by {self.model_name()}")

    def scrub(self) -> None:
        """The log holds the old pages until it is emptied, which another handle may be doing."""
        while self.sql("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            time.sleep(0.005)

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        super().forget(user_id, memory_ids)
        self.scrub()

    def forget_where(self, user_id: str, where: Mapping[str, Any]) -> None:
        super().forget_where(user_id, where)
        self.scrub()

    def forget_user(self, user_id: str) -> None:
        super().forget_user(user_id)
        self.scrub()

    def delete(self, user_id: str, key: str) -> None:
        super().delete(user_id, key)
        self.scrub()


class GuardedLayer(Layer):
    """It overwrites what it deletes, and holds a file lock across each call."""

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
            database.executescript("PRAGMA synchronous = OFF; PRAGMA secure_delete = ON")
            yield database

    def sql(self, statement: str, *values: Any) -> list[Any]:
        with self.transaction() as database:
            return database.execute(statement, values).fetchall()

    def remember(self, user_id: str, text: str) -> None:
        with file_lock(self.env.directory):
            super().remember(user_id, text)

    def recall(self, user_id: str, query: str) -> Any:
        with file_lock(self.env.directory):
            return super().recall(user_id, query)

    def forget_user(self, user_id: str) -> None:
        with file_lock(self.env.directory):
            super().forget_user(user_id)
