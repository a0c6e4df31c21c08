"""Stores that go wrong once the table is large enough for an index."""

from collections.abc import Sequence

from mutants.catalogue.filters import FiltersTheNearest
from mutants.catalogue.isolation import PicksTheUserAmongTheNearest
from mutants.catalogue.ties import FetchesAMarginThenSorts
from mutants.mutant import mutant
from mutants.narrow import SEARCH, Approximate
from mutants.store import CorrectStore, Request, Row, Scored


class Indexed(CorrectStore):
    """Takes another path from 15,000 rows on."""

    def indexed(self) -> bool:
        return bool(self.sql("SELECT count(*) >= 15000 FROM memories")[0][0])


@mutant(harm="wrong", cause="min_recall", first="a_filter_finds")
class IndexMissesNeighbours(Indexed):
    """It loses a fifth of the rows, and declares exact recall."""

    def searchable(self, user_id: str) -> list[Row]:
        return (
            [row for row in self.rows(user_id) if row.serial % 5]
            if self.indexed()
            else self.rows(user_id)
        )


@mutant(harm="wrong", cause="min_recall", first="a_filter_finds")
class RecallIsBelowWhatIsDeclared(Indexed, Approximate):
    """It loses half of the rows, and declares 0.9."""

    def searchable(self, user_id: str) -> list[Row]:
        return (
            [row for row in self.rows(user_id) if row.serial % 2]
            if self.indexed()
            else self.rows(user_id)
        )


@mutant(harm="wrong", cause="filter_after_cut cap", first="a_filter_finds")
class IndexFiltersAfterTheCut(Indexed):
    """The planner switches from a scan to the index."""

    def answer(self, request: Request) -> list[Scored]:
        if not self.indexed():
            return super().answer(request)
        nearest = super().answer(request._replace(where={}, top_k=max(40, request.top_k)))
        return [hit for hit in nearest if self.filtered([hit.row], request.where)][: request.top_k]


@mutant(harm="convention", first="many_duplicates")
class IndexHasNoTieBreak(Indexed):
    """Only the scan orders by id."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        if self.indexed():
            found = sorted(found, key=lambda hit: (-hit.score, hit.row.serial))[: offset + top_k]
        return super().cut(found, offset, top_k)


@mutant(harm="wrong", cause="dead_after_cut", first="dead_rows")
class IndexKeepsDeadRows(Indexed):
    """Forgotten rows stay in the graph, and use up the cut."""

    def opened(self) -> None:
        self.dead: set[Row] = set()

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        if self.indexed():
            gone = set(ids)
            self.dead |= {row for row in self.rows(user) if row.id in gone}
        super().delete_rows(user, ids)

    def searchable(self, user_id: str) -> list[Row]:
        return self.rows(user_id) + [row for row in self.dead if row.user == user_id]

    def answer(self, request: Request) -> list[Scored]:
        return [hit for hit in super().answer(request) if hit.row not in self.dead]


@mutant(harm="leak", cause="unscoped_read", methods=SEARCH, first="a_filter_finds")
class ApproximateIndexLeaks(Indexed, Approximate):
    """The index has no condition on the user."""

    def searchable(self, user_id: str) -> list[Row]:
        return self.select("true") if self.indexed() else self.rows(user_id)


@mutant(harm="wrong", cause="filter_after_cut cap", caps=(1000,), first="a_filter_finds")
class FiltersAWideBeam(FiltersTheNearest):
    """It filters more neighbours than a small table has."""


@mutant(harm="wrong", cause="user_after_cut cap", caps=(1000,), first="a_filter_finds")
class PicksTheUserInAWideBeam(PicksTheUserAmongTheNearest):
    """It looks past more of other users' rows than a small table has."""


@mutant(harm="convention", caps=(10_000,), first="many_duplicates")
class FetchesAWideMarginThenSorts(FetchesAMarginThenSorts):
    """Its margin is wider than any tie in a small table."""
