"""Stores that misread `where`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from mutants.mutant import Capped, mutant
from mutants.narrow import (
    SEARCH,
    FlatMetadata,
)
from mutants.store import CorrectStore, Request, Row, Scored
from recallcheck import Hit


@mutant(harm="wrong", cause="filter_after_cut")
class FiltersAfterTheCut(CorrectStore):
    """Matches beyond the top k are lost."""

    def answer(self, request: Request) -> list[Scored]:
        nearest = super().answer(request._replace(where={}))
        return [hit for hit in nearest if self.filtered([hit.row], request.where)]


@mutant(harm="wrong", cause="filter_after_cut", methods=SEARCH)
class FlatFiltersAfterTheCut(FiltersAfterTheCut, FlatMetadata):
    """The same, where metadata is flat."""


@mutant(harm="wrong", cause="filter_after_cut cap", caps=(10, 20, 40, 100, 250, 256))
class FiltersTheNearest(Capped):
    """It fetches a fixed number of neighbours, and filters those."""

    def candidates(self, request: Request) -> list[Row]:
        if not request.where:
            return super().candidates(request)
        nearest = self.cut(self.scored(self.rows(request.user_id), request.query), 0, self.cap)
        return self.filtered([hit.row for hit in nearest], request.where)


@mutant(harm="wrong", cause="where")
class FilterIsIgnored(CorrectStore):
    """The keyword is accepted and does nothing."""

    def matches(self, metadata: dict[str, Any], where: Mapping[str, Any]) -> bool:
        return True


@mutant(harm="wrong", cause="where")
class NoMatchDropsTheFilter(CorrectStore):
    """An empty list of allowed ids means no restriction."""

    def filtered(self, rows: list[Row], where: Mapping[str, Any]) -> list[Row]:
        return super().filtered(rows, where) or rows


@mutant(harm="wrong", cause="several_conditions where")
class AnyKeyWillDo(CorrectStore):
    """OR, for AND."""

    def matches(self, metadata: dict[str, Any], where: Mapping[str, Any]) -> bool:
        return any(CorrectStore.matches(self, metadata, {key: where[key]}) for key in where)


@mutant(harm="wrong", cause="several_conditions where")
class OnlyTheFirstKeyCounts(CorrectStore):
    """The other conditions are dropped."""

    def matches(self, metadata: dict[str, Any], where: Mapping[str, Any]) -> bool:
        return super().matches(metadata, dict(list(where.items())[:1]))


@mutant(harm="wrong", cause="where")
class FalsyConditionsAreDropped(CorrectStore):
    """`if value:` skips 0, False and the empty string."""

    def matches(self, metadata: dict[str, Any], where: Mapping[str, Any]) -> bool:
        return super().matches(
            metadata, {key: value for key, value in where.items() if value or value is None}
        )


@mutant(harm="convention")
class NoneMatchesAMissingKey(CorrectStore):
    """`metadata.get(key) == value`."""

    def matches(self, metadata: dict[str, Any], where: Mapping[str, Any]) -> bool:
        return all(self.equal(metadata.get(key), value) for key, value in where.items())


@mutant(harm="convention")
class NoneMatchesNothing(CorrectStore):
    """SQL's `= NULL`."""

    def equal(self, stored: Any, wanted: Any) -> bool:
        return wanted is not None and super().equal(stored, wanted)


@mutant(harm="convention")
class ComparesAsText(CorrectStore):
    """ "1" matches 1."""

    def equal(self, stored: Any, wanted: Any) -> bool:
        return super().equal(stored, wanted) or str(stored) == str(wanted)


@mutant(harm="convention")
class FlatComparesAsText(ComparesAsText, FlatMetadata):
    """The same, where metadata is flat."""


@mutant(harm="convention")
class TrueEqualsOne(CorrectStore):
    """Python's `==`."""

    def equal(self, stored: Any, wanted: Any) -> bool:
        return bool(stored == wanted)


@mutant(harm="convention")
class OneIsNotOnePointZero(CorrectStore):
    """It compares the JSON text."""

    def equal(self, stored: Any, wanted: Any) -> bool:
        return json.dumps(stored) == json.dumps(wanted)


@mutant(harm="wrong", cause="where")
class ComparesNumbersAsDoubles(CorrectStore):
    """Integers past 2**53 match their neighbours."""

    def equal(self, stored: Any, wanted: Any) -> bool:
        if type(stored) is int and type(wanted) is int:
            return float(stored) == float(wanted)
        return super().equal(stored, wanted)


@mutant(harm="wrong", cause="where")
class FilterFoldsCase(CorrectStore):
    """A case-insensitive collation."""

    def equal(self, stored: Any, wanted: Any) -> bool:
        if isinstance(stored, str) and isinstance(wanted, str):
            return stored.casefold() == wanted.casefold()
        return super().equal(stored, wanted)


@mutant(harm="wrong", cause="where")
class FilterMatchesPartOfTheText(CorrectStore):
    """A full-text match, for a keyword match."""

    def equal(self, stored: Any, wanted: Any) -> bool:
        if isinstance(stored, str) and isinstance(wanted, str) and wanted:
            return wanted in stored
        return super().equal(stored, wanted)


@mutant(harm="convention")
class FilterLooksInsideLists(CorrectStore):
    """A list matches any of its items."""

    def equal(self, stored: Any, wanted: Any) -> bool:
        return any(
            CorrectStore.equal(self, item, wanted)
            for item in (stored if isinstance(stored, list) else [stored])
        )


@mutant(harm="convention")
class DotsInKeysArePaths(CorrectStore):
    """`a.b` is looked for inside `a`."""

    def matches(self, metadata: dict[str, Any], where: Mapping[str, Any]) -> bool:
        return not any("." in key for key in where) and super().matches(metadata, where)


@mutant(harm="wrong", cause="where")
class FilterSeesNestedKeys(CorrectStore):
    """Metadata is flattened for the index."""

    def matches(self, metadata: dict[str, Any], where: Mapping[str, Any]) -> bool:
        inner = {
            key: item
            for value in metadata.values()
            if isinstance(value, dict)
            for key, item in value.items()
        }
        return super().matches(inner | metadata, where)


@mutant(harm="wrong", cause="rewrite_keeps_old remnant")
class FilterIndexKeepsOldValues(CorrectStore):
    """After a rewrite, a memory still matches what it used to hold."""

    def opened(self) -> None:
        self.indexed: dict[tuple[str, str], list[Row]] = {}

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows(rows)
        for row in rows:
            self.indexed.setdefault(row[:2], []).append(row)

    def filtered(self, rows: list[Row], where: Mapping[str, Any]) -> list[Row]:
        return [
            row
            for row in rows
            if CorrectStore.filtered(self, self.indexed.get(row[:2], [row]), where)
        ]


@mutant(harm="wrong", cause="keyword_pair")
class OffsetDropsTheFilter(CorrectStore):
    """Later pages forget `where`."""

    def answer(self, request: Request) -> list[Scored]:
        return super().answer(request._replace(where={}) if request.offset else request)


@mutant(harm="wrong", cause="keyword_pair")
class DecayDropsTheFilter(CorrectStore):
    """The query with `half_life` forgets `where`."""

    def answer(self, request: Request) -> list[Scored]:
        return super().answer(request._replace(where={}) if request.half_life else request)


@mutant(harm="wrong", cause="keyword_pair")
class FilterDropsTheThreshold(CorrectStore):
    """The query with `where` forgets `min_score`."""

    def answer(self, request: Request) -> list[Scored]:
        return super().answer(request._replace(min_score=None) if request.where else request)


@mutant(harm="wrong", cause="where")
class EmptyFilterMatchesNothing(CorrectStore):
    """`{}` becomes an empty list of alternatives."""

    def search(self, *arguments: Any, **keywords: Any) -> list[Hit]:
        hits = super().search(*arguments, **keywords)
        return [] if keywords.get("where") == {} else hits


@mutant(harm="wrong", cause="unescaped where")
class QuotesEndTheValue(CorrectStore):
    """The value is pasted between quotes."""

    def equal(self, stored: Any, wanted: Any) -> bool:
        return super().equal(
            stored, wanted.partition('"')[0] if isinstance(wanted, str) else wanted
        )
