"""Stores whose search order, or whose cut, is not score and then id."""

import re
import zlib
from collections.abc import Sequence
from typing import Any

from mutants.mutant import Capped, mutant
from mutants.narrow import SEARCH, AssignedIds, FewKeywords, UuidIds
from mutants.store import CorrectStore, Request, Row, Scored


def by_score(found: list[Scored]) -> list[Scored]:
    """What an engine gives: equal scores in the order in which they were written."""
    return sorted(found, key=lambda hit: (-hit.score, hit.row.serial))


@mutant(harm="wrong", cause="unsteady_ties")
class FetchesKThenSorts(CorrectStore):
    """The order looks right, but the engine has already chosen who makes the cut."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return super().cut(by_score(found)[: offset + top_k], offset, top_k)


@mutant(harm="wrong", cause="unsteady_ties", methods=SEARCH)
class FetchesFourTimesKThenSorts(CorrectStore):
    """A margin hides the fault until a tie is wider than it."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return super().cut(by_score(found)[: 4 * (offset + top_k)], offset, top_k)


@mutant(harm="convention", caps=(100, 256, 1000))
class FetchesAMarginThenSorts(Capped, FewKeywords):
    """A fixed margin hides the fault until a tie is wider than it. It has no pages to repeat."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return super().cut(by_score(found)[: offset + top_k + self.cap], offset, top_k)


@mutant(harm="convention")
class TiesInInsertionOrder(CorrectStore):
    """A stable sort on the score alone."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-hit.score, hit.row.serial)


@mutant(harm="convention", methods=SEARCH)
class AssignedIdsTieInInsertionOrder(TiesInInsertionOrder, AssignedIds):
    """The same, where the store chooses the ids."""


@mutant(harm="convention")
class UuidsTieInInsertionOrder(TiesInInsertionOrder, UuidIds):
    """The same, where ids are UUIDs."""


@mutant(harm="convention")
class TiesByDescendingId(CorrectStore):
    """`sorted(..., reverse=True)` turns the ids round too."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return sorted(found, key=lambda hit: (hit.score, hit.row.id), reverse=True)[
            offset : offset + top_k
        ]


@mutant(harm="convention")
class TiesNewestFirst(CorrectStore):
    """Time comes before the id."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-hit.score, -hit.row.micros, hit.row.id)


@mutant(harm="convention")
class TiesOldestFirst(CorrectStore):
    """Time comes before the id."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-hit.score, hit.row.micros, hit.row.id)


@mutant(harm="convention")
class TiesByContent(CorrectStore):
    """The text comes before the id."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-hit.score, self.memory(hit.row).content, hit.row.id)


@mutant(harm="convention")
class TiesByHashedId(CorrectStore):
    """The engine's key is a hash of the id."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-hit.score, zlib.crc32(hit.row.id.encode()))


@mutant(harm="convention")
class TiesFoldIdCase(CorrectStore):
    """Equal scores follow a locale's collation."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-hit.score, hit.row.id.casefold(), hit.row.id)


@mutant(harm="convention")
class TiesOrderIdsAsUtf16(CorrectStore):
    """An emoji sorts before U+FF5E."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-hit.score, hit.row.id.encode("utf-16-be"))


@mutant(harm="convention")
class TiesOrderIdsNaturally(CorrectStore):
    """m2 sorts before m10."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-hit.score, re.sub(r"\d+", lambda digits: digits[0].zfill(40), hit.row.id))


@mutant(harm="wrong", cause="unsteady_ties")
class TiesChangeWhenAskedAgain(CorrectStore):
    """Every second call goes to a replica that breaks ties its own way."""

    calls = 0

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        self.calls += 1
        if self.calls % 2:
            return super().cut(found, offset, top_k)
        return by_score(found)[offset : offset + top_k]


@mutant(harm="convention")
class RewrittenRowsLoseTies(CorrectStore):
    """A rewritten row sits in a second segment, which is merged in last."""

    def opened(self) -> None:
        self.rewritten: set[tuple[str, str]] = set()

    def write_rows(self, rows: Sequence[Row]) -> None:
        self.rewritten |= {row[:2] for row in rows if self.select("user = ? AND id = ?", *row[:2])}
        super().write_rows(rows)

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-hit.score, hit.row[:2] in self.rewritten, hit.row.id)


@mutant(harm="wrong", cause="sort_order")
class CloseScoresCountAsTies(CorrectStore):
    """It ranks on three decimals, to make ties stable."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-round(hit.score, 3), hit.row.id)


@mutant(harm="convention")
class TopOneTakesAShortcut(FewKeywords):
    """`max` gives the first of the best, whatever its id."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return (
            by_score(found)[:1] if (offset, top_k) == (0, 1) else super().cut(found, offset, top_k)
        )


@mutant(harm="wrong", cause="offset")
class OffsetIsIgnored(CorrectStore):
    """Every page of a search is the first."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return super().cut(found, 0, top_k)


@mutant(harm="wrong", cause="offset")
class OffsetSlicesTheTopK(CorrectStore):
    """It fetches k, and then skips."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return super().cut(found, 0, top_k)[offset:]


@mutant(harm="wrong", cause="unsteady_ties offset")
class OffsetHasNoTieBreak(CorrectStore):
    """The engine skips in its own order."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return super().cut(by_score(found)[offset:], 0, top_k)


@mutant(harm="wrong", cause="same_text")
class DuplicateVectorsCollapse(CorrectStore):
    """The index keeps one row for each vector."""

    def searchable(self, user_id: str) -> list[Row]:
        return list({row.vector: row for row in reversed(self.rows(user_id))}.values())


@mutant(harm="convention")
class FilteredSearchHasNoTieBreak(CorrectStore):
    """With `where`, another query runs."""

    def answer(self, request: Request) -> list[Scored]:
        if not request.where:
            return super().answer(request)
        everything = super().answer(request._replace(offset=0, top_k=10**9))
        return by_score(everything)[request.offset :][: request.top_k]


@mutant(harm="convention")
class ThresholdSearchHasNoTieBreak(CorrectStore):
    """With `min_score`, a range search runs."""

    def answer(self, request: Request) -> list[Scored]:
        if request.min_score is None:
            return super().answer(request)
        everything = super().answer(request._replace(offset=0, top_k=10**9))
        return by_score(everything)[request.offset :][: request.top_k]


@mutant(harm="convention")
class OtherMetricsHaveNoTieBreak(CorrectStore):
    """Only the cosine query names the id."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return super().rank(hit) if self.env.metric == "cosine" else (-hit.score, hit.row.serial)


@mutant(harm="wrong", cause="unsteady_ties not_durable")
class ReloadLosesTheTieBreak(CorrectStore):
    """Rows from before the open tie in the order in which they were loaded."""

    def opened(self) -> None:
        self.before = max((row.serial for row in self.select("true")), default=0)

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (-hit.score, min(hit.row.serial, self.before + 1), hit.row.id)


@mutant(harm="convention")
class DecayHasNoTieBreak(CorrectStore):
    """With `half_life`, the client sorts again, by score alone."""

    def answer(self, request: Request) -> list[Scored]:
        if request.half_life is None:
            return super().answer(request)
        everything = super().answer(request._replace(offset=0, top_k=10**9))
        return by_score(everything)[request.offset :][: request.top_k]
