"""Stores that are right only while one caller uses them."""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from mutants.catalogue.paging import CursorIsAnOffset
from mutants.mutant import Capped, mutant
from mutants.store import CorrectStore, Fact, Row
from recallcheck import Memory


def round_trip(milliseconds: int = 1) -> None:
    """The wait for a server's answer, in which another thread runs."""
    time.sleep(milliseconds / 1000)


@mutant(harm="loss", cause="race", first="one_conditional")
class ChecksThenWrites(CorrectStore):
    """Two writers who expect one version both win."""

    def swap(
        self, user_id: str, key: str, text: str, expected: int | None, ttl: float | None
    ) -> int:
        return self.compare_and_write(user_id, key, text, expected, ttl)

    def write_fact(self, user_id: str, fact: Fact) -> None:
        round_trip()
        super().write_fact(user_id, fact)


@mutant(harm="loss", cause="race handles_overwrite", first="wins_across_handles")
class LocksOnlyItsOwnHandle(ChecksThenWrites):
    """A mutex, where the database should decide."""

    def swap(
        self, user_id: str, key: str, text: str, expected: int | None, ttl: float | None
    ) -> int:
        with self.lock:
            return super().swap(user_id, key, text, expected, ttl)


@mutant(harm="loss", cause="race", first="one_conditional")
class CreationIsNotAtomic(ChecksThenWrites):
    """SELECT FOR UPDATE locks nothing while the row is absent."""

    def swap(
        self, user_id: str, key: str, text: str, expected: int | None, ttl: float | None
    ) -> int:
        if self.stored_fact(user_id, key) is None:
            return super().swap(user_id, key, text, expected, ttl)
        with self.transaction():
            return super().swap(user_id, key, text, expected, ttl)


@mutant(harm="loss", cause="race", first="racing_puts")
class PlainPutsShareAVersion(ChecksThenWrites):
    """Only conditional puts take the lock."""

    def swap(
        self, user_id: str, key: str, text: str, expected: int | None, ttl: float | None
    ) -> int:
        if expected is None:
            return super().swap(user_id, key, text, expected, ttl)
        with self.transaction():
            return super().swap(user_id, key, text, expected, ttl)


@mutant(harm="loss", cause="race handles_overwrite", first="to_one_user")
class RewritesTheUsersWholeList(CorrectStore):
    """Read, append, write back: a parallel writer's memories are lost."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        for user in {row.user for row in rows}:
            before = self.rows(user)
            round_trip()
            with self.transaction():
                self.erase_memories(user)
                super().write_rows(before + [row for row in rows if row.user == user])


@mutant(harm="loss", cause="race handles_overwrite", first="handles")
class HandlesLoadChangeAndSave(RewritesTheUsersWholeList):
    """The same, behind a mutex that another handle does not share."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.lock:
            super().write_rows(rows)


@mutant(harm="wrong", cause="race")
class WritersShareAVectorBuffer(CorrectStore):
    """A memory gets the vector of another thread's text."""

    def row(self, memory: Memory) -> Row:
        row = super().row(memory)
        self.buffer = row.vector
        round_trip()
        return row._replace(vector=self.buffer)


@mutant(harm="leak", cause="race")
class CurrentUserIsSharedState(CorrectStore):
    """Like `SET app.user` on a shared connection."""

    def rows(self, user_id: str) -> list[Row]:
        self.current = user_id
        round_trip()
        return super().rows(self.current)


@mutant(harm="leak", cause="race")
class WritersShareTheCurrentUser(CorrectStore):
    """A memory goes to whichever user was set last while its writer waited."""

    def insert_batch(self, memories: Iterable[Memory]) -> list[str] | None:
        owned: list[Memory] = []
        for user_id, own in groupby(memories, key=lambda memory: memory.user_id):
            self.current = user_id
            round_trip()
            owned += [replace(memory, user_id=self.current) for memory in own]
        return super().insert_batch(owned)


@mutant(harm="loss", cause="race")
class BusyWritesAreDropped(CorrectStore):
    """It gives up on the lock, and says nothing."""

    def opened(self) -> None:
        self.writing = threading.Lock()

    def write_rows(self, rows: Sequence[Row]) -> None:
        if self.writing.acquire(blocking=False):
            round_trip()
            super().write_rows(rows)
            self.writing.release()


@mutant(harm="wrong", cause="race", first="survives_rewrites")
class RewriteDeletesThenInserts(CorrectStore):
    """A reader in between misses a memory that existed throughout."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self.delete_rows(row.user, [row.id])
        round_trip(30)
        super().write_rows(rows)

    def timeline(self, user_id: str, order: str) -> list[Row]:
        round_trip(10)
        return super().timeline(user_id, order)


@mutant(harm="loss", cause="cap", caps=(1000,))
class EvictsTheOldestUsers(Capped):
    """It keeps a fixed number of users, as a cache would."""

    def opened(self) -> None:
        self.users: dict[str, None] = {}

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            super().write_rows(rows)
            self.users |= dict.fromkeys(row.user for row in rows)
            for user in list(self.users)[: -self.cap]:
                del self.users[user]
                self.erase_memories(user)


@mutant(harm="wrong", cause="cursor_position", first="other_writers")
class CursorShiftsUnderWriters(CursorIsAnOffset):
    """The cursor is a page number, and another thread moves the pages."""
