"""Stores whose logs, slots, queues and other bookkeeping go wrong only after several calls."""

import json
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

from mutants.mutant import mutant
from mutants.store import CorrectStore, Fact, Row
from recallcheck import InvalidInput, Memory


class Noting(CorrectStore):
    """It has a durable table of notes, for the bookkeeping that goes wrong."""

    def opened(self) -> None:
        self.sql("CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT)")

    def note(self, *name: object) -> Any:
        found = self.sql("SELECT value FROM notes WHERE name = ?", json.dumps(name))
        return json.loads(found[0][0]) if found else None

    def set_note(self, value: Any, *name: object) -> None:
        self.sql("REPLACE INTO notes VALUES (?, ?)", json.dumps(name), json.dumps(value))

    def notes(self, kind: str) -> list[tuple[list[Any], Any]]:
        found = self.sql("SELECT name, value FROM notes WHERE name LIKE ?", f'["{kind}"%')
        return [(json.loads(name)[1:], json.loads(value)) for name, value in found]

    def stored(self, user: str, memory_id: str) -> Row | None:
        return next(iter(self.select("user = ? AND id = ?", user, memory_id)), None)


def packed(row: Row) -> list[Any]:
    return [*row[:4], row.vector.hex()]


def unpacked(fields: list[Any]) -> Row:
    user, memory_id, micros, body, vector = fields
    return Row(user, memory_id, micros, body, bytes.fromhex(vector))


@mutant(harm="wrong", cause="old_version", calls=4)
class DeleteUncoversTheOldVersion(Noting):
    """A tombstone hides only the newest version of a memory that was rewritten."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows:
                if old := self.stored(row.user, row.id):
                    self.set_note(packed(old), "under", row.user, row.id)
            super().write_rows(rows)

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        with self.transaction():
            under = [self.note("under", user, one) for one in ids if self.stored(user, one)]
            super().delete_rows(user, ids)
            super().write_rows([unpacked(one) for one in under if one])


@mutant(harm="wrong", cause="remnant delete_incomplete", calls=5)
class SecondDeleteIsTakenForARetry(Noting):
    """An id that is already in the log of deletes is not deleted again."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        with self.transaction():
            new = [
                one for one in ids if self.stored(user, one) and not self.note("dead", user, one)
            ]
            for one in new:
                self.set_note(True, "dead", user, one)
            super().delete_rows(user, new)


@mutant(harm="loss", cause="remnant", calls=4)
class DigestOutlivesItsMemory(Noting):
    """A write is skipped if its digest is known, and forget leaves the digest."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows:
                if self.note("digest", row.user, row.id) != [row.micros, row.body]:
                    self.set_note([row.micros, row.body], "digest", row.user, row.id)
                    super().write_rows([row])

    def erase_memories(self, user: str) -> None:
        for row in self.rows(user):
            self.set_note(None, "digest", user, row.id)
        super().erase_memories(user)


@mutant(harm="wrong", cause="remnant", calls=4)
class MetadataTableKeepsDeletedRows(Noting):
    """Metadata is in a table of its own, which forget skips and an empty write leaves alone."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        with self.transaction():
            for row in filter(None, (self.stored(user, one) for one in ids)):
                self.set_note(json.loads(row.body)["metadata"], "orphan", user, row.id)
            super().delete_rows(user, ids)

    def body(self, memory: Memory) -> dict[str, Any]:
        body, orphan = super().body(memory), self.note("orphan", memory.user_id, memory.memory_id)
        return body | {"metadata": body["metadata"] or orphan or {}}


@mutant(harm="loss", cause="not_durable remnant", calls=5)
class ForgottenUserIsPurgedAgainOnOpen(Noting):
    """forget_user is replayed from the log on open, over what the user wrote since."""

    def opened(self) -> None:
        super().opened()
        for (user,), _ in self.notes("purge"):
            super().erase_memories(user)

    def erase_memories(self, user: str) -> None:
        if self.rows(user):
            self.set_note(True, "purge", user)
        super().erase_memories(user)


@mutant(harm="wrong", cause="delete_incomplete not_restored", calls=5)
class DeleteOfALoadedRowMissesItsRewrite(CorrectStore):
    """A row that was there on open is deleted by the slot that it had then."""

    def opened(self) -> None:
        self.slots = {(row.user, row.id): row.serial for row in self.select("1")}

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        moved = {
            r.id for r in self.rows(user) if self.slots.get((user, r.id), r.serial) != r.serial
        }
        super().delete_rows(user, [one for one in ids if one not in moved])


@mutant(harm="wrong", cause="stale_cache delete_misses_index", calls=5, first="alone")
class CacheMissesAForgetAndAWrite(CorrectStore):
    """A search's rows are kept until the count changes or this handle rewrites one."""

    def opened(self) -> None:
        self.kept: dict[str, list[Row]] = {}
        self.seen_version: object = None

    def searchable(self, user_id: str) -> list[Row]:
        rows, version = self.rows(user_id), self.sql("PRAGMA data_version")
        if version != self.seen_version or len(self.kept.get(user_id, ())) != len(rows):
            self.kept = (
                {user_id: rows} if version != self.seen_version else self.kept | {user_id: rows}
            )
        self.seen_version = version
        return self.kept.get(user_id, rows)

    def write_rows(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if self.select("user = ? AND id = ?", row.user, row.id):
                self.kept.pop(row.user, None)
        super().write_rows(rows)


@mutant(harm="wrong", cause="remnant old_vector", calls=4)
class VectorIsKeptForAForgottenId(Noting):
    """The index still has the id, so writing it again after a forget adds no vector."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        with self.transaction():
            for row in filter(None, (self.stored(user, one) for one in ids)):
                self.set_note(row.vector.hex(), "vector", user, row.id)
            super().delete_rows(user, ids)

    def row(self, memory: Memory) -> Row:
        row = super().row(memory)
        old = self.note("vector", row.user, row.id)
        return row._replace(vector=bytes.fromhex(old)) if old else row


@mutant(harm="loss", calls=4)
class NextSlotIsTheRowCount(Noting):
    """A new memory takes the slot numbered by the count, which after a forget is in use."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows:
                if self.stored(row.user, row.id) is None:
                    [(slot,)] = self.sql("SELECT count(*) FROM memories WHERE user = ?", row.user)
                    if (taken := self.note("slot", row.user, slot)) is not None:
                        super().delete_rows(row.user, [taken])
                    self.set_note(row.id, "slot", row.user, slot)
                super().write_rows([row])


@mutant(harm="loss", cause="refusal_has_effects", calls=3, raises=InvalidInput, first="refused")
class RefusalRollsBackTheLastWrite(CorrectStore):
    """A write is committed by the next call, and a refused one rolls back instead."""

    def opened(self) -> None:
        self.uncommitted: list[Row] = []

    def rows(self, user_id: str) -> list[Row]:
        self.uncommitted = []
        return super().rows(user_id)

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        try:
            rows = [self.row(memory) for memory in memories]
        except InvalidInput:
            for row in self.uncommitted:
                self.delete_rows(row.user, [row.id])
            raise
        self.write_rows(rows)
        self.uncommitted = rows


@mutant(harm="loss", cause="remnant", calls=4)
class AbsentDeleteWaitsForItsRow(CorrectStore):
    """A forget that finds nothing stays queued, and takes the next write of that id."""

    def opened(self) -> None:
        self.queued: set[tuple[str, str]] = set()

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        self.queued |= {(user, one) for one in set(ids) - {row.id for row in self.rows(user)}}
        super().delete_rows(user, ids)

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows([row for row in rows if (row.user, row.id) not in self.queued])
        self.queued -= {(row.user, row.id) for row in rows}


@mutant(harm="leak", cause="global_ids not_durable", calls=4)
class TombstonesAreReplayedByIdAlone(Noting):
    """On open, a forgotten id is removed again, from whichever other user has written it since."""

    def opened(self) -> None:
        super().opened()
        for (user, memory_id), serial in self.notes("dead"):
            gone = "DELETE FROM memories WHERE user != ? AND id = ? AND serial > ?"
            self.sql(gone, user, memory_id, serial)

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        with self.transaction():
            [(newest,)] = self.sql("SELECT coalesce(max(serial), 0) FROM memories")
            for one in ids:
                self.set_note(newest, "dead", user, one)
            super().delete_rows(user, ids)


@mutant(harm="loss", cause="remnant deadline_kept", calls=5, first="fact")
class DeadlineOutlivesADelete(Noting):
    """The expiry queue keeps a deleted key, and removes whatever has that name at the time."""

    def delete(self, user_id: str, key: str) -> None:
        if (fact := self.live_fact(user_id, key)) and fact.deadline is not None:
            self.set_note(fact.deadline, "due", user_id, key)
        super().delete(user_id, key)

    def write_fact(self, user_id: str, fact: Fact) -> None:
        due = self.note("due", user_id, fact.key)
        if due is not None and due > self.now() and fact.deadline is None:
            fact = fact._replace(deadline=due)
        super().write_fact(user_id, fact)


@mutant(harm="wrong", cause="old_version ttl rewrite_keeps_old", calls=4, first="fact")
class ExpiryUncoversTheOldValue(Noting):
    """A value with a ttl is laid over a lasting one, which shows again when it expires."""

    def write_fact(self, user_id: str, fact: Fact) -> None:
        old = self.live_fact(user_id, fact.key)
        lasting = old and old.deadline is None and (fact.deadline or 0) > self.now()
        self.set_note(list(old) if old and lasting else None, "under", user_id, fact.key)
        super().write_fact(user_id, fact)

    def live_fact(self, user_id: str, key: str) -> Fact | None:
        fact, under = self.stored_fact(user_id, key), self.note("under", user_id, key)
        if fact is not None and under and not self.alive(fact):
            return Fact(*under)
        return super().live_fact(user_id, key)


@mutant(harm="loss", cause="stale_reader", calls=4, first="fact")
class MissIsRememberedAcrossHandles(CorrectStore):
    """A handle that deleted a key answers "absent" until it writes that key itself."""

    def opened(self) -> None:
        self.absent: set[tuple[str, str]] = set()

    def delete(self, user_id: str, key: str) -> None:
        super().delete(user_id, key)
        self.absent.add((user_id, key))

    def replaced(self, user_id: str, key: str) -> Fact | None:
        self.absent.discard((user_id, key))
        return super().replaced(user_id, key)

    def live_fact(self, user_id: str, key: str) -> Fact | None:
        return None if (user_id, key) in self.absent else super().live_fact(user_id, key)


@mutant(harm="wrong", cause="handles_overwrite", calls=5, first="fact")
class CloseWritesBackWhatItRead(CorrectStore):
    """On close it saves the facts that it has read, over another handle's later delete."""

    def opened(self) -> None:
        self.read: dict[tuple[str, str], Fact] = {}

    def live_fact(self, user_id: str, key: str) -> Fact | None:
        self.read.pop((user_id, key), None)
        if (fact := super().live_fact(user_id, key)) is not None:
            self.read[user_id, key] = fact
        return fact

    def delete(self, user_id: str, key: str) -> None:
        self.read.pop((user_id, key), None)
        super().delete(user_id, key)

    def erase_facts(self, user: str) -> None:
        self.read = {name: fact for name, fact in self.read.items() if name[0] != user}
        super().erase_facts(user)

    def close(self) -> None:
        for (user, key), fact in self.read.items():
            if self.stored_fact(user, key) is None:
                self.write_fact(user, fact)
        self.read = {}
        super().close()


@mutant(harm="loss", cause="cap", calls=140, first="life")
class EvictionDropsUnsavedRewrites(CorrectStore):
    """It keeps 64 users. One who is evicted loses the rewrites since they were loaded."""

    def opened(self) -> None:
        self.undo: OrderedDict[str, dict[str, Row]] = OrderedDict()

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows:
                own = self.undo.setdefault(row.user, {})
                self.undo.move_to_end(row.user)
                for old in self.select("user = ? AND id = ?", row.user, row.id):
                    own[row.id] = old
            super().write_rows(rows)
            while len(self.undo) > 64:
                user, own = self.undo.popitem(last=False)
                self.delete_rows(user, list(own))


@mutant(harm="wrong", calls=200, first="life")
class CompactionDropsTombstonesTooSoon(Noting):
    """Every hundredth forget compacts the log, and the oldest forgotten memory comes back."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        with self.transaction():
            calls, oldest = (self.note("forgets") or 0) + 1, self.note("oldest")
            if oldest is None and ids and (row := self.stored(user, ids[0])):
                self.set_note(packed(row), "oldest")
            self.set_note(calls, "forgets")
            super().delete_rows(user, ids)
            if calls % 100 == 0 and oldest and not self.stored(*oldest[:2]):
                self.write_rows([unpacked(oldest)])
                self.set_note(None, "oldest")


@mutant(harm="loss", cause="not_durable", calls=258, first="life")
class LogRollsOverAndLosesAWrite(CorrectStore):
    """The write that fills a segment of 256 small calls is in neither segment on the next open."""

    def opened(self) -> None:
        self.small_calls = 0
        self.between: list[Row] = []

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows(rows)
        self.small_calls += 1
        if self.small_calls % 256 == 0:
            self.between += rows

    def close(self) -> None:
        for row in self.between:
            self.sql("DELETE FROM memories WHERE user = ? AND id = ?", row.user, row.id)
        self.between = []
        super().close()


@mutant(harm="wrong", cause="stale_cache delete_misses_index stale_reader", calls=12, first="habit")
class HotUsersArePinned(CorrectStore):
    """A user who was searched ten times with no write between is served from a frozen copy."""

    def opened(self) -> None:
        self.searches: Counter[str] = Counter()
        self.pinned: dict[str, list[Row]] = {}

    def write_rows(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self.searches[row.user] = 0
            self.pinned.pop(row.user, None)
        super().write_rows(rows)

    def searchable(self, user_id: str) -> list[Row]:
        self.searches[user_id] += 1
        if self.searches[user_id] == 10:
            self.pinned[user_id] = self.rows(user_id)
        return self.pinned.get(user_id) or self.rows(user_id)
