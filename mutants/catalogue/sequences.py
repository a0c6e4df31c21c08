"""Stores whose caches, buffers, tombstones or compaction go wrong only after several calls."""

import json
from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mutants.mutant import mutant
from mutants.store import Fact, Row
from mutants.store.edits import RichStore
from recallcheck import Hit, Memory


@mutant(harm="leak", cause="reserved_key", calls=3, first="awkward")
class RewriteMovesTheOwner(RichStore):
    """On a rewrite, metadata is merged over the row's own fields."""

    def row(self, memory: Memory) -> Row:
        row, claimed = super().row(memory), memory.metadata.get("user_id")
        if isinstance(claimed, str) and self.to_update(row.user, row.id):
            self.delete_rows(row.user, [row.id])
            return row._replace(user=claimed)
        return row


@mutant(harm="leak", cause="empty_user", calls=2, first="empty_user")
class NoUserMeansEveryone(RichStore):
    """`if user_id:` drops the condition."""

    def rows(self, user_id: str) -> list[Row]:
        return super().rows(user_id) if user_id else self.select("1")


@mutant(harm="leak", cause="changed_argument", calls=3, first="arguments")
class OwnerIsWrittenIntoTheFilter(RichStore):
    """The caller's dict keeps the first user who was searched with it."""

    def search(  # type: ignore[override]
        self, user_id: str, query: str, top_k: int = 3, *, where: dict[str, Any] | None = None
    ) -> list[Hit]:
        if where is not None:
            user_id = where.setdefault("_owner", user_id)
            where = {key: one for key, one in where.items() if key != "_owner"}
        return super().search(user_id, query, top_k, where=where)


@mutant(harm="loss", cause="refusal_has_effects", calls=3, first="refused")
class FailedRewriteLosesTheOld(RichStore):
    """It deletes, commits, and only then encodes the metadata."""

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        batch = list(memories)
        for memory in batch:
            self.vector(memory.content, "content")
        for memory in batch:
            self.delete_rows(memory.user_id, [memory.memory_id])
        super().insert_batch(batch)


@mutant(harm="loss", cause="refusal_has_effects", calls=3, first="refused")
class RefusalLingers(RichStore):
    """The good rows of a refused batch stay in the buffer, and go out with the next."""

    def opened(self) -> None:
        self.buffer: list[Row] = []

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        for memory in memories:
            self.buffer.append(self.row(memory))
        self.write_rows(self.buffer)
        self.buffer = []


@mutant(harm="loss", cause="remnant not_durable", calls=5)
class TombstonesAreReplayedLast(RichStore):
    """A memory that was forgotten and written again is gone after a reopen."""

    def opened(self) -> None:
        self.sql("CREATE TABLE IF NOT EXISTS tombstones (user, id)")
        self.sql("DELETE FROM memories WHERE (user, id) IN (SELECT * FROM tombstones)")

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        for row in self.rows(user):
            if row.id in ids:
                self.sql("INSERT INTO tombstones VALUES (?, ?)", user, row.id)
        super().delete_rows(user, ids)


@mutant(harm="leak", cause="remnant", calls=4)
class ReusedSlotKeepsItsMetadata(RichStore):
    """Empty metadata is not written, so a new row has that of the slot's last tenant."""

    def opened(self) -> None:
        self.free: list[dict[str, Any]] = []

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        self.free += [self.memory(row).metadata for row in self.rows(user) if row.id in ids]
        super().delete_rows(user, ids)

    def row(self, memory: Memory) -> Row:
        if self.free and not self.to_update(memory.user_id, memory.memory_id):
            left = self.free.pop()
            memory = replace(memory, metadata=memory.metadata or left)
        return super().row(memory)


@mutant(harm="wrong", cause="rewrite_keeps_old", calls=4, first="alone")
class RepeatedBatchIsTakenForARetry(RichStore):
    """A batch equal to one of the last few is skipped, whatever came between."""

    def opened(self) -> None:
        self.recent: list[list[Row]] = []

    def write_rows(self, rows: Sequence[Row]) -> None:
        if rows not in self.recent or not all(self.to_update(*row[:2]) for row in rows):
            super().write_rows(rows)
        self.recent = [*self.recent[-3:], list(rows)]


@mutant(harm="loss", cause="remnant", calls=4)
class HashOutlivesForgetUser(RichStore):
    """The index of unchanged rows is not cleared with the user, so the same row is skipped."""

    def opened(self) -> None:
        self.sql("CREATE TABLE IF NOT EXISTS seen (user, id, body, UNIQUE (user, id))")

    def write_rows(self, rows: Sequence[Row]) -> None:
        for row in rows:
            mark = row.user, row.id, f"{row.micros} {row.body}"
            if not self.sql("SELECT 1 FROM seen WHERE (user, id, body) = (?, ?, ?)", *mark):
                self.sql("REPLACE INTO seen VALUES (?, ?, ?)", *mark)
                super().write_rows([row])

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        for one in ids:
            self.sql("DELETE FROM seen WHERE user = ? AND id = ?", user, one)
        super().delete_rows(user, ids)


@mutant(harm="wrong", cause="stale_cache delete_misses_index stale_reader", calls=5, first="alone")
class IndexIsRebuiltWhenTheCountChanges(RichStore):
    """A forget and a new memory between two searches leave the count, and so the index."""

    def opened(self) -> None:
        self.index: dict[str, list[Row]] = {}

    def searchable(self, user_id: str) -> list[Row]:
        rows, kept = self.rows(user_id), self.index.get(user_id, [])
        if len(rows) != len(kept):
            kept = self.index[user_id] = rows
        fresh, asked = {row.id: row for row in rows}, super().searchable(user_id)
        return [fresh.get(r.id, r) for r in kept if r.id not in fresh or fresh[r.id] in asked]


@mutant(harm="wrong", cause="remnant old_vector", calls=4)
class VectorOfAForgottenIdIsReused(RichStore):
    """A delete only marks the node, and writing the id again unmarks it."""

    def opened(self) -> None:
        self.marked: dict[tuple[str, str], bytes] = {}

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        self.marked |= {(user, row.id): row.vector for row in self.rows(user) if row.id in ids}
        super().delete_rows(user, ids)

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows([r._replace(vector=self.marked.pop(r[:2], r.vector)) for r in rows])


@mutant(harm="wrong", cause="old_version not_restored", calls=5)
class ForgetUncoversTheSealedVersion(RichStore):
    """A delete that finds its row in the new segment does not look in those of earlier runs."""

    def opened(self) -> None:
        self.sealed = {row[:2]: row for row in self.select("1")}

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        rows = [row for row in self.rows(user) if row.id in ids]
        super().delete_rows(user, ids)
        older = [(row, self.sealed.pop(row[:2], row)) for row in rows]
        self.write_rows([old for row, old in older if old != row])


@mutant(harm="wrong", cause="stale_cache update_wipes remnant", calls=5, first="alone")
class UpdateStartsFromACachedRow(RichStore):
    """The row that `update` keeps is not dropped by a rewrite."""

    def opened(self) -> None:
        self.kept: dict[tuple[str, str], Row] = {}

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        new = self.kept[row[:2]] = super().edited(self.kept.get(row[:2], row), content, metadata)
        return new


@mutant(harm="wrong", cause="rewrite_keeps_old remnant", calls=3)
class FilterIndexKeepsRemovedKeys(RichStore):
    """A rewrite adds to the index of metadata, and takes nothing out of it."""

    def opened(self) -> None:
        self.postings: dict[tuple[str, str], dict[str, Any]] = {}

    def write_rows(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self.postings.setdefault(row[:2], {}).update(json.loads(row.body)["metadata"])
        super().write_rows(rows)

    def filtered(self, rows: list[Row], where: Mapping[str, Any]) -> list[Row]:
        tags = (self.postings.get(row[:2], {}) | self.memory(row).metadata for row in rows)
        return [row for row, own in zip(rows, tags, strict=True) if self.matches(own, where)]


@mutant(harm="loss", cause="remnant deadline_kept", calls=5, first="fact")
class TimerOutlivesItsFact(RichStore):
    """`delete` leaves the timer, which then removes the key's next value."""

    def opened(self) -> None:
        self.timers: dict[tuple[str, str], int] = {}

    def delete(self, user_id: str, key: str) -> None:
        if (fact := self.live_fact(user_id, key)) and fact.deadline:
            self.timers[user_id, key] = fact.deadline
        super().delete(user_id, key)

    def live_fact(self, user_id: str, key: str) -> Fact | None:
        if self.timers.get((user_id, key), self.now() + 1) <= self.now():
            del self.timers[user_id, key]
            super().delete(user_id, key)
        return super().live_fact(user_id, key)


@mutant(harm="loss", cause="deadline_kept rewrite_keeps_old", calls=4, first="fact")
class UnchangedValueKeepsItsDeadline(RichStore):
    """When the value is the same, only the version is written."""

    def write_fact(self, user_id: str, fact: Fact) -> None:
        if (old := self.live_fact(user_id, fact.key)) and old.value == fact.value:
            fact = fact._replace(deadline=old.deadline)
        super().write_fact(user_id, fact)


@mutant(harm="wrong", cause="stale_cache delete_misses_index stale_reader", calls=4, first="fact")
class LoadCacheSurvivesForgetUser(RichStore):
    """Every write of a key drops it from the cache, and `forget_user` names no key."""

    def opened(self) -> None:
        self.read: dict[tuple[str, str], Any] = {}

    def load(self, user_id: str, key: str) -> Any:
        if self.stored_fact(user_id, key) is not None:
            self.read[user_id, key] = super().load(user_id, key)
        return self.read.get((user_id, key))

    def delete(self, user_id: str, key: str) -> None:
        self.read.pop((user_id, key), None)
        super().delete(user_id, key)


@mutant(harm="loss", cause="remnant", calls=43, first="life")
class CompactionDropsWhatWasWrittenAgain(RichStore):
    """The deletion bitmap is never cleared by a write, and compaction at 40 ids trusts it."""

    def opened(self) -> None:
        self.dead: set[tuple[str, str]] = set()
        self.deletes = 0

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        super().delete_rows(user, ids)
        self.dead |= {(user, one) for one in ids}
        self.deletes += 1
        if self.deletes % 40 == 0:
            while self.dead:
                owner, one = self.dead.pop()
                super().delete_rows(owner, [one])


@mutant(harm="leak", cause="shared_cache cap", calls=130, first="life")
class EvictedUsersShareASlot(RichStore):
    """An index is kept for 128 users, and the one who is evicted leaves rows to the next."""

    def opened(self) -> None:
        self.slots: OrderedDict[str, list[Row]] = OrderedDict()

    def searchable(self, user_id: str) -> list[Row]:
        left: list[Row] = []
        if user_id not in self.slots and len(self.slots) == 128:
            left = self.slots.popitem(last=False)[1]
        self.slots[user_id] = rows = super().searchable(user_id)
        self.slots.move_to_end(user_id)
        return rows + left[len(rows) :]


@mutant(harm="wrong", cause="rewrite_keeps_old", calls=18, first="life")
class VersionChainIsCutAtTheWrongEnd(RichStore):
    """A row keeps 16 versions, and drops the newest when there are more."""

    def opened(self) -> None:
        self.versions: Counter[tuple[str, str]] = Counter()

    def write_rows(self, rows: Sequence[Row]) -> None:
        self.versions.update(row[:2] for row in rows)
        full = [row for row in rows if self.versions[row[:2]] > 16 and self.to_update(*row[:2])]
        super().write_rows([row for row in rows if row not in full])
