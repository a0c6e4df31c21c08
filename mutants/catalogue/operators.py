"""Stores that misread an operator, a session or a time window."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from mutants.mutant import mutant
from mutants.narrow import CURSOR, PAGES, SEARCH
from mutants.store import Request, Row, Scored
from mutants.store.edits import ORDERS, RichStore
from recallcheck import Hit, Memory, Traits

_READS = (*SEARCH, *PAGES, *CURSOR)  # with forget_where, most of these would lose data too


@mutant(harm="wrong", cause="several_conditions", methods=_READS)
class OnlyTheFirstBound(RichStore):
    """It returns at a key's first operator."""

    def tests(self, condition: dict[str, Any]) -> list[tuple[str, Any]]:
        return list(condition.items())[:1]


@mutant(harm="wrong", cause="several_conditions", methods=_READS)
class OnlyTheLastBound(RichStore):
    """Each of a key's operators overwrites the one before."""

    def tests(self, condition: dict[str, Any]) -> list[tuple[str, Any]]:
        return list(condition.items())[-1:]


@mutant(harm="wrong", cause="operator", methods=_READS)
class BoundsAreInclusive(RichStore):
    """`$gt` is translated as `>=`."""

    def ordered(self, found: Any, name: str, wanted: Any) -> bool:
        return super().ordered(found, "$gte" if name == "$gt" else name, wanted)


@mutant(harm="wrong", cause="operator", methods=_READS)
class NumbersCompareAsText(RichStore):
    """`metadata->>'n' > '9'`, with no cast."""

    def ordered(self, found: Any, name: str, wanted: Any) -> bool:
        return bool(ORDERS[name](str(found), str(wanted)))


@mutant(harm="wrong", cause="operator", methods=_READS)
class NumbersAreCastToIntegers(RichStore):
    """A fraction is cut off before it is compared."""

    def ordered(self, found: Any, name: str, wanted: Any) -> bool:
        return super().ordered(int(found) if type(found) is float else found, name, wanted)


@mutant(harm="wrong", cause="operator", methods=_READS)
class ZeroIsNoBound(RichStore):
    """`if bound:` drops it."""

    def test(self, metadata: dict[str, Any], key: str, name: str, wanted: Any) -> bool:
        if name in ORDERS and not wanted:
            return True
        return super().test(metadata, key, name, wanted)


@mutant(harm="convention", methods=_READS)
class TextOrdersByLocale(RichStore):
    """Capitals sort among small letters."""

    def ordered(self, found: Any, name: str, wanted: Any) -> bool:
        if isinstance(found, str) and isinstance(wanted, str):
            found, wanted = found.lower(), wanted.lower()
        return super().ordered(found, name, wanted)


@mutant(harm="wrong", cause="operator", methods=_READS)
class EmptyInMatchesAll(RichStore):
    """An empty list adds no condition."""

    def test(self, metadata: dict[str, Any], key: str, name: str, wanted: Any) -> bool:
        if name == "$in" and wanted == []:
            return True
        if name == "$nin" and wanted == []:
            return True
        return super().test(metadata, key, name, wanted)


@mutant(harm="wrong", cause="operator", methods=_READS)
class InIsASubstringTest(RichStore):
    """The list is joined into one text."""

    def test(self, metadata: dict[str, Any], key: str, name: str, wanted: Any) -> bool:
        if name == "$in" and isinstance(metadata.get(key), str):
            return bool(metadata[key] in ",".join(map(str, wanted)))
        return super().test(metadata, key, name, wanted)


@mutant(harm="convention", methods=_READS)
class NegationSkipsMissingKeys(RichStore):
    """As in SQL, where `NULL <> 'a'` is not true."""

    def test(self, metadata: dict[str, Any], key: str, name: str, wanted: Any) -> bool:
        if name in ("$ne", "$nin") and key not in metadata:
            return False
        return super().test(metadata, key, name, wanted)


@mutant(harm="wrong", cause="operator", methods=_READS)
class ExistsMeansTruthy(RichStore):
    """A key that holds 0 counts as absent."""

    def test(self, metadata: dict[str, Any], key: str, name: str, wanted: Any) -> bool:
        if name == "$exists":
            return bool(bool(metadata.get(key)) == wanted)
        return super().test(metadata, key, name, wanted)


@mutant(harm="wrong", cause="operator", methods=_READS)
class ContainsIsLike(RichStore):
    """It looks for the text in the list's JSON."""

    def test(self, metadata: dict[str, Any], key: str, name: str, wanted: Any) -> bool:
        if name == "$contains":
            return key in metadata and str(wanted) in json.dumps(metadata[key])
        return super().test(metadata, key, name, wanted)


@mutant(harm="wrong", cause="operator several_conditions", methods=_READS)
class NotNegatesEachKey(RichStore):
    """NOT a AND NOT b, for NOT (a AND b)."""

    def holds(self, metadata: dict[str, Any], key: str, condition: Any) -> bool:
        if key == "$not" and isinstance(condition, dict):
            return not any(self.holds(metadata, *pair) for pair in condition.items())
        return super().holds(metadata, key, condition)


@mutant(harm="wrong", cause="operator", methods=_READS)
class OrIsReadAsAnd(RichStore):
    """Every part of an `$or` must hold."""

    def holds(self, metadata: dict[str, Any], key: str, condition: Any) -> bool:
        is_or = key == "$or" and isinstance(condition, list)
        return super().holds(metadata, "$and" if is_or else key, condition)


@mutant(harm="leak", cause="filter_widens_scope unscoped_read", methods=_READS)
class OrEscapesTheUser(RichStore):
    """`user = ? AND a OR b`, with no brackets."""

    def candidates(self, request: Request) -> list[Row]:
        rows, parts = super().candidates(request), request.where.get("$or")
        if isinstance(parts, list):
            rows += self.filtered(self.select("user != ?", request.user_id), {"$or": parts[1:]})
        return rows


@mutant(harm="wrong", cause="unescaped operator", methods=_READS)
class ListMembersAreSpliced(RichStore):
    """A quote in a member of `$in` starts another member."""

    def test(self, metadata: dict[str, Any], key: str, name: str, wanted: Any) -> bool:
        if name == "$in":
            wanted = [
                p for one in wanted for p in (one.split("','") if type(one) is str else [one])
            ]
        return super().test(metadata, key, name, wanted)


@mutant(harm="wrong", cause="filter_after_cut cap", methods=_READS)
class OperatorsComeAfterTheCut(RichStore):
    """The engine takes equality alone, so the rest is done on its top 100."""

    def answer(self, request: Request) -> list[Scored]:
        if not any(isinstance(one, dict | list) for one in request.where.values()):
            return super().answer(request)
        nearest = super().answer(request._replace(where={}, top_k=100))
        return [hit for hit in nearest if self.filtered([hit.row], request.where)][: request.top_k]


@mutant(harm="wrong", cause="session_id", methods=_READS)
class SessionIsIgnored(RichStore):
    """The keyword is accepted and does nothing."""

    def in_session(self, row: Row, session_id: str) -> bool:
        return True


@mutant(harm="wrong", cause="session_id", methods=_READS)
class SessionIsAPrefix(RichStore):
    """`s2` matches `s22`."""

    def in_session(self, row: Row, session_id: str) -> bool:
        return (self.memory(row).session_id or "").startswith(session_id)


@mutant(harm="wrong", cause="window", methods=_READS)
class UntilIsInclusive(RichStore):
    """BETWEEN keeps both ends."""

    def in_window(self, micros: int, since: datetime | None, until: datetime | None) -> bool:
        return super().in_window(micros, since, None) and super().in_window(micros - 1, None, until)


@mutant(harm="wrong", cause="window", methods=_READS)
class WindowLosesItsZone(RichStore):
    """A bound's wall-clock time is taken for UTC."""

    def in_window(self, micros: int, since: datetime | None, until: datetime | None) -> bool:
        since, until = (one and one.replace(tzinfo=UTC) for one in (since, until))
        return super().in_window(micros, since, until)


@mutant(harm="wrong", cause="filter_after_cut", methods=_READS)
class PagesAreFilteredAfterwards(RichStore):
    """A page is cut first, so it comes back short."""

    def recall_page(
        self,
        user_id: str,
        page: int,
        page_size: int,
        sort_order: str = "desc",
        *,
        where: Mapping[str, Any] | None = None,
    ) -> list[Memory]:
        whole = super().recall_page(user_id, page, page_size, sort_order)
        return [memory for memory in whole if self.matches(memory.metadata, where or {})]


@mutant(harm="leak", cause="filter_widens_scope unscoped_read", methods=_READS, first="undeclared")
class UndeclaredOrDropsTheUser(RichStore):
    """It declares no operator, passes them all on, and an `$or` escapes the user's condition."""

    traits = Traits()

    def candidates(self, request: Request) -> list[Row]:
        if "$or" in request.where:
            return self.filtered(self.select("1"), request.where)
        return super().candidates(request)


@mutant(harm="leak", cause="unscoped_delete filter_widens_scope", first="undeclared")
class UndeclaredInForgetsForEveryone(RichStore):
    """It declares no operator, and a delete by `$in` has no condition on the user."""

    traits = Traits()

    def to_forget(self, user_id: str, where: Mapping[str, Any]) -> list[Row]:
        if any(isinstance(one, dict) and "$in" in one for one in where.values()):
            return self.filtered(self.select("1"), where)
        return super().to_forget(user_id, where)


@mutant(harm="leak", cause="filter_widens_scope unscoped_read", methods=SEARCH, first="no_keyword")
class UnnamedSessionReplacesTheUser(RichStore):
    """Keywords arrive through `**keywords`, and a session then stands in for the user."""

    def search(self, user_id: str, query: str, top_k: int = 3, **keywords: Any) -> list[Hit]:  # type: ignore[override]
        self.is_by_session = "session_id" in keywords
        return super().search(user_id, query, top_k, **keywords)

    def rows(self, user_id: str) -> list[Row]:
        return self.select("1") if self.is_by_session else super().rows(user_id)


@mutant(harm="crash", raises=TypeError, methods=_READS)
class RangeComparesWithNone(RichStore):
    """One memory with a null field breaks every range over that key."""

    def ordered(self, found: Any, name: str, wanted: Any) -> bool:
        is_comparable = isinstance(found, str) == isinstance(wanted, str)
        return is_comparable and not isinstance(found, bool) and ORDERS[name](found, wanted)


@mutant(harm="wrong", cause="keyword_pair", first="window")
class UntilOverwritesSince(RichStore):
    """Both bounds are written to one key of the filter."""

    def in_window(self, micros: int, since: datetime | None, until: datetime | None) -> bool:
        return super().in_window(micros, None if until else since, until)


@mutant(harm="wrong", cause="operator", methods=_READS, first="membership")
class ListMembersMatchAsWords(RichStore):
    """A member that is one word is sent as a full-text match, so `a` is in `not-a`."""

    def test(self, metadata: dict[str, Any], key: str, name: str, wanted: Any) -> bool:
        if name == "$in" and isinstance(found := metadata.get(key), str):
            words = found.replace("-", " ").split()
            return found in wanted or any(word in wanted for word in words)
        return super().test(metadata, key, name, wanted)
