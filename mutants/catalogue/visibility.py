"""Stores that answer from before an acknowledged write."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from mutants.mutant import Capped, mutant
from mutants.narrow import PAGES, SEARCH
from mutants.store import CorrectStore, Row
from recallcheck import Memory, Page, Traits


class CachesSearches(CorrectStore):
    """Keeps each user's searchable rows until something clears them."""

    def opened(self) -> None:
        self.cache: dict[str, list[Row]] = {}

    def searchable(self, user_id: str) -> list[Row]:
        return self.cache.setdefault(user_id, self.rows(user_id))

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows(rows)
        self.changed("write")

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        super().delete_rows(user, ids)
        self.changed("forget")

    def erase_memories(self, user: str) -> None:
        super().erase_memories(user)
        self.changed("forget_user")

    def changed(self, by: str) -> None:
        self.cache.clear()


@mutant(harm="loss", cause="stale_cache stale_reader", methods=SEARCH)
class SearchCacheMissesWrites(CachesSearches):
    """An insert does not clear the cache."""

    def changed(self, by: str) -> None:
        if by != "write":
            super().changed(by)


@mutant(harm="wrong", cause="stale_cache delete_misses_index stale_reader")
class SearchCacheMissesForget(CachesSearches):
    """`forget` does not clear the cache."""

    def changed(self, by: str) -> None:
        if by != "forget":
            super().changed(by)


@mutant(harm="wrong", cause="stale_cache delete_misses_index stale_reader")
class SearchCacheMissesForgetUser(CachesSearches):
    """`forget_user` does not clear the cache."""

    def changed(self, by: str) -> None:
        if by != "forget_user":
            super().changed(by)


@mutant(harm="wrong", cause="stale_reader")
class SearchCacheMissesOtherHandles(CachesSearches):
    """Only this handle's own writes clear the cache."""


@mutant(harm="wrong", cause="stale_reader")
class ReadsItsOwnSnapshot(CorrectStore):
    """Every read is of the table as the handle first saw it, until the handle itself writes."""

    def opened(self) -> None:
        self.snapshot: list[Row] = []
        self.taken_at: int | None = None

    def rows(self, user_id: str) -> list[Row]:
        with self.lock:
            if self.taken_at != self.db.total_changes:
                self.snapshot, self.taken_at = self.select("true"), self.db.total_changes
            return [row for row in self.snapshot if row.user == user_id]


@mutant(harm="loss", cause="stale_cache stale_reader", methods=PAGES)
class PagesAreCached(CorrectStore):
    """A page that was read once never changes."""

    def opened(self) -> None:
        self.cache: dict[tuple[str, str], list[Row]] = {}

    def timeline(self, user_id: str, order: str) -> list[Row]:
        return self.cache.setdefault((user_id, order), super().timeline(user_id, order))


@mutant(harm="wrong", cause="stale_cache stale_reader")
class FirstCursorPageIsCached(CorrectStore):
    """Only the cursor path is stale."""

    def opened(self) -> None:
        self.cache: dict[tuple[object, ...], Page] = {}

    def recall_after(
        self, user_id: str, cursor: str | None, page_size: int, sort_order: str = "desc"
    ) -> Page:
        fresh = super().recall_after(user_id, cursor, page_size, sort_order)
        return fresh if cursor else self.cache.setdefault((user_id, page_size, sort_order), fresh)


@mutant(harm="wrong", cause="stale_cache stale_reader")
class CacheIsCheckedByRowCount(CorrectStore):
    """A rewrite leaves the count as it was."""

    def opened(self) -> None:
        self.cache: dict[str, list[Row]] = {}

    def rows(self, user_id: str) -> list[Row]:
        fresh = super().rows(user_id)
        if len(self.cache.get(user_id, [])) != len(fresh):
            self.cache[user_id] = fresh
        return self.cache.get(user_id, [])


@mutant(harm="wrong", cause="stale_cache stale_reader")
class EmptinessIsCached(CorrectStore):
    """A user once found to have nothing is never looked up again."""

    def opened(self) -> None:
        self.empty: set[str] = set()

    def searchable(self, user_id: str) -> list[Row]:
        if not self.rows(user_id):
            self.empty.add(user_id)
        return [] if user_id in self.empty else self.rows(user_id)


@mutant(harm="wrong", cause="stale_cache stale_reader settle")
class SearchLagsOneRead(CorrectStore):
    """The index is refreshed after a search, not before it."""

    def opened(self) -> None:
        self.indexed: dict[str, list[Row]] = {}

    def searchable(self, user_id: str) -> list[Row]:
        stale, self.indexed[user_id] = self.indexed.get(user_id), self.rows(user_id)
        return self.indexed[user_id] if stale is None else stale


@mutant(harm="loss", cause="missing_commit durable")
class WritesWaitForTheWritersNextRead(CorrectStore):
    """A buffer is flushed by this handle's reads, which other handles cannot cause."""

    def opened(self) -> None:
        self.buffer: list[Row] = []

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.lock:
            self.buffer += rows

    def sql(self, statement: str, *arguments: object) -> list[Any]:
        with self.transaction():
            super().write_rows(self.buffer)
            self.buffer = []
            return super().sql(statement, *arguments)

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        self.sql("SELECT 1")
        super().delete_rows(user, ids)

    def close(self) -> None:
        self.sql("SELECT 1")
        super().close()


@mutant(harm="loss", cause="not_durable altered_value")
class TimesAreSavedInSeconds(CorrectStore):
    """The file's format is coarser than the one in memory."""

    def opened(self) -> None:
        self.sql("UPDATE memories SET micros = micros / 1000000 * 1000000")


@mutant(harm="loss", cause="not_durable altered_value")
class MetadataIsNotSaved(CorrectStore):
    """It lives only in memory."""

    def opened(self) -> None:
        self.sql("UPDATE memories SET body = json_set(body, '$.metadata', json('{}'))")


@mutant(harm="loss", cause="cap not_durable", caps=(100, 1000), full_from=1000)
class LoadsOnlyTheFirstRows(Capped):
    """Start-up reads one page."""

    def opened(self) -> None:
        self.sql(
            "DELETE FROM memories WHERE serial NOT IN (SELECT serial FROM memories LIMIT ?)",
            self.cap,
        )


@mutant(harm="loss", cause="not_durable not_restored")
class AssignedIdsRestartOnOpen(CorrectStore):
    """A counter in memory: new memories overwrite old ones."""

    traits = Traits(ids="assigned")

    def opened(self) -> None:
        self.counter = iter(range(10**9))

    def insert_batch(self, memories: Iterable[Memory]) -> list[str] | None:
        named = [replace(memory, memory_id=f"{next(self.counter):09}") for memory in memories]
        super().insert_batch(named)
        return [memory.memory_id for memory in named]
