"""Stores whose timeline repeats, drops or misorders memories."""

import json
import math
import random
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from mutants.mutant import Capped, mutant
from mutants.narrow import (
    CURSOR,
    PAGES,
    AssignedIds,
    AssignedTimes,
    NewestFirstOnly,
)
from mutants.store import CorrectStore, Row
from recallcheck import Memory, Page


@mutant(harm="convention", methods=PAGES)
class OrdersByTimeAlone(CorrectStore):
    """Equal times come back in insertion order."""

    def timeline(self, user_id: str, order: str) -> list[Row]:
        return sorted(
            self.rows(user_id), key=lambda row: (row.micros, row.serial), reverse=order == "desc"
        )


@mutant(harm="wrong", cause="equal_times", methods=PAGES)
class EqualTimesShuffle(CorrectStore):
    """Each page's query is free to order equal times anew."""

    def page(self, rows: list[Row], page: int, size: int) -> list[Row]:
        sign, dice = (-1 if rows and rows[0].micros > rows[-1].micros else 1), random.Random(page)
        return super().page(
            sorted(rows, key=lambda row: (sign * row.micros, dice.random())), page, size
        )


@mutant(harm="wrong", cause="equal_times page_bounds")
class CursorHoldsOnlyTheTime(CorrectStore):
    """The rest of a run of equal times is skipped."""

    def after(self, rows: list[Row], mark: list[Any], order: str) -> list[Row]:
        return [row for row in super().after(rows, mark, order) if row.micros != mark[0]]


@mutant(harm="wrong", cause="page_bounds")
class CursorComparesFieldsApart(CorrectStore):
    """`time >= t AND id > i`, where the pair should be compared."""

    def after(self, rows: list[Row], mark: list[Any], order: str) -> list[Row]:
        return [
            row
            for row in super().after(rows, mark, order)
            if (row.id > mark[1]) == (order == "asc")
        ]


@mutant(harm="wrong", cause="time_order")
class ListsByLastUpdate(CorrectStore):
    """A rewrite moves a memory to the newest end, though its `created_at` is kept."""

    def opened(self) -> None:
        self.rewritten: set[tuple[str, str]] = set()

    def write_rows(self, rows: Sequence[Row]) -> None:
        self.rewritten |= {row[:2] for row in rows if self.select("user = ? AND id = ?", *row[:2])}
        super().write_rows(rows)

    def position(self, row: Row) -> list[Any]:
        return [2**62 + row.serial if row[:2] in self.rewritten else row.micros, row.id]


@mutant(harm="wrong", cause="time_order")
class ListsByInsertion(CorrectStore):
    """`created_at` is stored, but the order is the order of arrival."""

    def position(self, row: Row) -> list[Any]:
        return [row.serial]


@mutant(harm="wrong", cause="time_order")
class SortsIsoText(CorrectStore):
    """10:00+09:00 sorts after 02:00Z."""

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(memory) | {"iso": memory.created_at.isoformat()}

    def memory(self, row: Row) -> Memory:
        fields = json.loads(row.body)
        return Memory(created_at=datetime.fromisoformat(fields.pop("iso")), **fields)

    def position(self, row: Row) -> list[Any]:
        return [json.loads(row.body)["iso"], row.id]


@mutant(harm="wrong", cause="time_order")
class OrdersByMillisecond(CorrectStore):
    """Times one microsecond apart count as equal."""

    def position(self, row: Row) -> list[Any]:
        return [row.micros // 1000, row.id]


@mutant(harm="wrong", cause="time_order")
class OrdersByTimeAsText(CorrectStore):
    """The number is compared as text, which fails when its length or sign changes."""

    def position(self, row: Row) -> list[Any]:
        return [str(row.micros), row.id]


@mutant(harm="wrong", cause="page_bounds")
class CursorRoundsToMilliseconds(CorrectStore):
    """The cursor passes through a JavaScript date."""

    def cursor(self, last: Row) -> str:
        return super().cursor(last._replace(micros=last.micros // 1000 * 1000))


@mutant(harm="convention")
class TimelineFoldsIdCase(CorrectStore):
    """Equal times follow a locale's collation."""

    def position(self, row: Row) -> list[Any]:
        return [row.micros, row.id.casefold(), row.id]


@mutant(harm="convention")
class TimelineOrdersIdsAsUtf16(CorrectStore):
    """An emoji sorts before U+FF5E, as in Java and JavaScript."""

    def position(self, row: Row) -> list[Any]:
        return [row.micros, row.id.encode("utf-16-be").hex()]


@mutant(harm="convention")
class TimelineOrdersIdsNaturally(CorrectStore):
    """m2 sorts before m10."""

    def position(self, row: Row) -> list[Any]:
        return [row.micros, re.sub(r"\d+", lambda digits: digits[0].zfill(40), row.id), row.id]


@mutant(harm="convention", methods=PAGES)
class AscHasNoTieBreak(CorrectStore):
    """Only the newest-first query names the id."""

    def timeline(self, user_id: str, order: str) -> list[Row]:
        if order == "desc":
            return super().timeline(user_id, order)
        return sorted(self.rows(user_id), key=lambda row: (row.micros, row.serial))


@mutant(harm="wrong", cause="time_order")
class CursorIgnoresAsc(CorrectStore):
    """A cursor walk is always newest first."""

    def recall_after(
        self, user_id: str, cursor: str | None, page_size: int, sort_order: str = "desc"
    ) -> Page:
        self.check_order(sort_order)
        return super().recall_after(user_id, cursor, page_size)


@mutant(harm="wrong", cause="time_order")
class AscReversesEachPage(CorrectStore):
    """It takes the newest page and turns it round."""

    def recall_page(
        self, user_id: str, page: int, page_size: int, sort_order: str = "desc"
    ) -> list[Memory]:
        newest = super().recall_page(user_id, page, page_size)
        return newest[::-1] if self.check_order(sort_order) == "asc" else newest


@mutant(harm="convention")
class DefaultsToOldestFirst(CorrectStore):
    """The default `sort_order` is asc."""

    def recall_page(
        self, user_id: str, page: int, page_size: int, sort_order: str = "asc"
    ) -> list[Memory]:
        return super().recall_page(user_id, page, page_size, sort_order)


@mutant(harm="convention")
class CursorDefaultsToOldestFirst(CorrectStore):
    """The default `sort_order` is asc, for the cursor only."""

    def recall_after(
        self, user_id: str, cursor: str | None, page_size: int, sort_order: str = "asc"
    ) -> Page:
        return super().recall_after(user_id, cursor, page_size, sort_order)


@mutant(harm="wrong")
class PagesCountFromZero(CorrectStore):
    """Page 1 is the second page."""

    def page(self, rows: list[Row], page: int, size: int) -> list[Row]:
        return super().page(rows, page + 1, size)


@mutant(harm="wrong", cause="page_bounds")
class PastTheEndRepeatsTheLastPage(CorrectStore):
    """The page number is clamped."""

    def page(self, rows: list[Row], page: int, size: int) -> list[Row]:
        return super().page(rows, min(page, max(1, math.ceil(len(rows) / size))), size)


@mutant(harm="wrong", cause="page_bounds")
class DropsTheShortLastPage(CorrectStore):
    """The page count is rounded down."""

    def page(self, rows: list[Row], page: int, size: int) -> list[Row]:
        return super().page(rows, page, size) if page <= max(1, len(rows) // size) else []


@mutant(harm="wrong", cause="page_bounds")
class PageSizeOneBecomesTheDefault(CorrectStore):
    """`size if size > 1 else 10`."""

    def page(self, rows: list[Row], page: int, size: int) -> list[Row]:
        return super().page(rows, page, size if size > 1 else 10)


@mutant(harm="wrong", cause="cap", caps=(10, 20, 40, 100, 250, 256, 500, 1000), first="by_page")
class PageSizeIsClamped(Capped):
    """A larger page is cut short in silence, and the rest of it is never seen."""

    def page(self, rows: list[Row], page: int, size: int) -> list[Row]:
        return super().page(rows, page, size)[: self.cap]


@mutant(harm="wrong", cause="cap", caps=(10, 20, 40, 100, 250, 256, 1000), first="by_cursor")
class CursorEndsAtAClampedPage(Capped):
    """The engine clamps the fetch, so a larger page looks like the last."""

    def step(self, rows: list[Row], size: int) -> tuple[list[Row], bool]:
        return super().step(rows[: self.cap + 1] if size <= self.cap else rows[: self.cap], size)


@mutant(
    harm="wrong", cause="cap", caps=(10, 20, 40, 100, 250, 256, 1000, 5000, 10_000), full_from=5000
)
class PagesEndAtAWindow(Capped):
    """Offset plus limit cannot pass the engine's result window."""

    def page(self, rows: list[Row], page: int, size: int) -> list[Row]:
        return super().page(rows[: self.cap], page, size)


@mutant(harm="loss", cause="cap", caps=(1000, 10_000), methods=CURSOR, full_from=10_000)
class SortsOnlyTheFirstRows(Capped):
    """It fetches up to a cap in storage order, and sorts those."""

    def rows(self, user_id: str) -> list[Row]:
        return sorted(super().rows(user_id), key=lambda row: row.serial)[: self.cap]


@mutant(harm="wrong", cause="page_bounds cap", caps=(10, 100), first="by_page")
class LatePagesSlipByOne(Capped):
    """Deep pages take another query, whose offset is one too many."""

    def page(self, rows: list[Row], page: int, size: int) -> list[Row]:
        return super().page(rows[1:] if page > self.cap else rows, page, size)


@mutant(harm="wrong", cause="page_bounds")
class DescCursorIsInclusive(CorrectStore):
    """`<=` in one direction: a page starts with the end of the one before."""

    def after(self, rows: list[Row], mark: list[Any], order: str) -> list[Row]:
        return [
            row for row in rows if order == "desc" and self.position(row) == mark
        ] + super().after(rows, mark, order)


@mutant(harm="wrong", cause="cursor_position", first="survives_inserts")
class CursorIsAnOffset(CorrectStore):
    """A write during the walk shifts it."""

    def recall_after(
        self, user_id: str, cursor: str | None, page_size: int, sort_order: str = "desc"
    ) -> Page:
        page = 1 if cursor is None else int(cursor)
        memories = self.recall_page(user_id, page, page_size, sort_order)
        more = len(self.rows(user_id)) > page * page_size
        return Page(memories, str(page + 1) if more else None)


@mutant(harm="wrong", cause="cursor_position", first="survives_deletes")
class CursorNeedsItsRow(CorrectStore):
    """The walk ends if the memory that the cursor names is forgotten."""

    def after(self, rows: list[Row], mark: list[Any], order: str) -> list[Row]:
        return super().after(rows, mark, order) if any(row.id == mark[1] for row in rows) else []


@mutant(harm="wrong", cause="page_bounds")
class CursorPointsAtTheLookAheadRow(CorrectStore):
    """It fetches one row extra to see if there are more, and resumes after that row."""

    def after(self, rows: list[Row], mark: list[Any], order: str) -> list[Row]:
        return super().after(rows, mark, order)[1:]


@mutant(harm="wrong", cause="page_bounds")
class CursorLosesALoneLastRow(CorrectStore):
    """It sees more rows only if at least two are left."""

    def step(self, rows: list[Row], size: int) -> tuple[list[Row], bool]:
        return rows[:size], len(rows) > size + 1


@mutant(harm="wrong", cause="inexact_ids page_bounds", first="any_id")
class CursorSplitsOnAColon(CorrectStore):
    """The cursor is `time:id`, and an id with a colon is cut short."""

    def cursor(self, last: Row) -> str:
        return super().cursor(last._replace(id=last.id.split(":")[0]))


@mutant(harm="wrong", cause="time_order", methods=PAGES)
class SortsEachPageAlone(AssignedIds):
    """LIMIT and OFFSET run before ORDER BY."""

    def page(self, rows: list[Row], page: int, size: int) -> list[Row]:
        taken = set(super().page(sorted(rows, key=lambda row: row.id), page, size))
        return [row for row in rows if row in taken]


@mutant(harm="wrong", cause="page_bounds", methods=PAGES)
class AssignedTimesOverlap(AssignedTimes):
    """Each later page starts one row early."""

    def page(self, rows: list[Row], page: int, size: int) -> list[Row]:
        return rows[max(0, (page - 1) * size - 1) :][:size]


@mutant(harm="wrong", first="used_again")
class CursorMovesWhenUsed(CorrectStore):
    """It names a server-side iterator, so a retry skips a page."""

    def opened(self) -> None:
        self.moved: dict[str, str | None] = {}

    def recall_after(
        self, user_id: str, cursor: str | None, page_size: int, sort_order: str = "desc"
    ) -> Page:
        page = super().recall_after(
            user_id, self.moved.get(cursor or "", cursor), page_size, sort_order
        )
        if cursor is None:
            self.moved.clear()
        else:
            self.moved[cursor] = page.next_cursor
        return page


@mutant(harm="wrong", cause="time_order", first="pages_follow_time")
class OneDirectionFollowsIds(NewestFirstOnly):
    """It refuses oldest first, and its one order is not by time."""

    def position(self, row: Row) -> list[Any]:
        return [row.id, row.micros]
