"""The data of the page's pictures.

An observation that is absent or malformed draws nothing, nor does one where all went right.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from recallcheck.oracle.data import INSERTION_ORDERS
from recallcheck.report.overview import Column, is_number
from recallcheck.results.evidence import show_id
from recallcheck.results.verdict import JUDGED

T = TypeVar("T")
Scored = tuple[tuple[str, float | None], ...]

TOP_TIE = "ties.equal_scores_order_by_id"
LOWER_TIE = "ties.a_tie_below_the_top_is_cut_by_id"
ROUNDING = "threshold.a_returned_score_passes_its_own_threshold"
LENGTH = "scores.cosine_ignores_length"
EDGES = {
    "threshold.the_edge_is_inclusive": "cosine 1",
    "threshold.the_edge_is_inclusive_at_zero": "cosine 0",
    "threshold.the_edge_is_inclusive_under_dot": "dot 2",
    "threshold.the_edge_is_inclusive_under_l2": "l2 -2",
}
_MOST_RANKS = 12
_MOST_DOTS = 120
_SAME_SCORE = 1e-6  # an engine may give identical vectors scores that differ in float32's last bit


@dataclass(frozen=True)
class Who:
    label: str
    anchor: str | None


@dataclass(frozen=True)
class Place:
    text: str
    fate: str  # right, moved (belongs at another rank), intruder (belongs at none) or lacking
    score: float | None


@dataclass(frozen=True)
class Ranking:
    who: Who
    runs: list[list[Place]]  # neighbours with equal scores share a run
    note: str = ""


@dataclass(frozen=True)
class Dot:
    x: float  # in percent of the strip, with no error at 50
    y: float
    error: float
    kept: bool | None


@dataclass(frozen=True)
class Strip:
    who: Who
    dots: list[Dot]
    worst: float

    @property
    def dropped(self) -> int | None:
        fates = [dot.kept for dot in self.dots]
        return None if None in fates else fates.count(False)


@dataclass(frozen=True)
class Scatter:
    reach: float  # the error at either end of every strip
    strips: list[Strip]


def top_tie(columns: Sequence[Column]) -> list[list[Ranking]]:
    def read(column: Column) -> tuple[Scored, Scored, str] | None:
        seen = _observed(column, TOP_TIE)
        orders = [order for order in INSERTION_ORDERS if _is_list_of(seen.get(order), _is_id)]
        if not (orders and seen.get("expected") and _is_list_of(seen["expected"], _is_id)):
            return None
        wrong = [order for order in orders if seen[order] != seen["expected"]]
        expected, got = (
            tuple((one, 0.0) for one in seen[key]) for key in ("expected", (wrong or orders)[0])
        )
        return expected, got, f"inserted {wrong[0]}" if wrong else ""

    return _rankings(_rows(columns, TOP_TIE, read))


def lower_tie(columns: Sequence[Column]) -> list[list[Ranking]]:
    def read(column: Column) -> tuple[Scored, Scored, str] | None:
        seen = _observed(column, LOWER_TIE).get("ranking")
        sides: list[Any] = (
            [seen.get("expected"), seen.get("got")] if isinstance(seen, dict) else [None]
        )
        if not (sides[0] and all(_is_list_of(side, _is_scored_id) for side in sides)):
            return None
        expected, got = (tuple((one, score) for one, score in side) for side in sides)
        return expected, got, ""

    return _rankings(_rows(columns, LOWER_TIE, read))


def edges(columns: Sequence[Column]) -> list[tuple[Who, tuple[str, ...]]]:
    """For each of EDGES, what became of the memory that scores exactly `min_score`."""

    def fate(column: Column, check_id: str) -> str:
        kept, check = _observed(column, check_id).get("kept"), column.target.find(check_id)
        if isinstance(kept, bool):
            return "kept" if kept else "dropped"
        return "n/a" if check and check.outcome == "unsupported" else "no data"

    def read(column: Column) -> tuple[str, ...] | None:
        fates = tuple(fate(column, check_id) for check_id in EDGES)
        return None if set(fates) == {"no data"} else fates

    rows = _rows(columns, next(iter(EDGES)), read)
    return rows if any("dropped" in fates for _, fates in rows) else []


def score_errors(columns: Sequence[Column], check_id: str) -> Scatter | None:
    def read(column: Column) -> tuple[tuple[float, bool | None], ...] | None:
        seen: Any = _observed(column, check_id)
        errors, kept = seen.get("errors"), seen.get("kept")
        if not (errors and _is_list_of(errors, is_number)):
            return None
        if not (_is_list_of(kept, lambda one: isinstance(one, bool)) and len(kept) == len(errors)):
            kept = [None] * len(errors)
        return tuple(zip(errors, kept, strict=True))[:_MOST_DOTS]

    rows = _rows(columns, check_id, read)
    dots_seen = (pair for _, pairs in rows for pair in pairs)
    if not any(kept is False or abs(error) > _SAME_SCORE for error, kept in dots_seen):
        return None
    reach = _round_up(max(abs(error) for _, pairs in rows for error, _ in pairs))
    strips = []
    for who, pairs in rows:
        dots = [
            Dot(round(50 + 47 * error / reach, 2), round(15 + 70 * n / len(pairs), 1), error, kept)
            for n, (error, kept) in enumerate(pairs)
        ]
        strips.append(Strip(who, dots, max(abs(dot.error) for dot in dots)))
    return Scatter(reach, strips)


def _round_up(error: float) -> float:
    error = max(error, 1e-16)
    decade = 10.0 ** math.floor(math.log10(error))
    return next((step * decade for step in (1, 2, 5) if step * decade >= error), 10 * decade)


def _observed(column: Column, check_id: str) -> dict[str, Any]:
    check = column.target.find(check_id)
    return check.observed if check is not None and check.outcome in JUDGED else {}


def _is_list_of(value: object, fits: Callable[[Any], bool]) -> bool:
    return isinstance(value, list | tuple) and all(map(fits, value))


def _is_id(value: object) -> bool:
    return isinstance(value, str)


def _is_scored_id(value: object) -> bool:
    match value:
        case [str(), score]:
            return score is None or is_number(score)
    return False


def _rows(
    columns: Sequence[Column], check_id: str, read: Callable[[Column], T | None]
) -> list[tuple[Who, T]]:
    """A row for each target with data. Normalized ones that agree, as they should, share one."""
    rows, agreeing = [], dict[T, list[Column]]()
    for column in columns:
        if (data := read(column)) is None:
            continue
        if column.target.view == "normalized":
            agreeing.setdefault(data, []).append(column)
        else:
            rows.append((Who(column.label, column.anchor(check_id)), data))
    for data, same in agreeing.items():
        label = same[0].label if len(same) == 1 else f"{len(same)} normalized, identical"
        rows.append((Who(label, same[0].anchor(check_id)), data))
    return rows


def _rankings(rows: Sequence[tuple[Who, tuple[Scored, Scored, str]]]) -> list[list[Ranking]]:
    """A block for each expected ranking, since another seed plants other ids."""
    blocks: dict[tuple[str, ...], list[Ranking]] = {}
    for who, (expected, got, note) in rows:
        ids = tuple(one for one, _ in expected)
        block = blocks.setdefault(ids, [Ranking(Who("expected", None), _runs(ids, expected))])
        block.append(Ranking(who, _runs(ids, got), note))
    places = (p for block in blocks.values() for one in block for run in one.runs for p in run)
    return list(blocks.values()) if any(place.fate != "right" for place in places) else []


def _runs(expected: Sequence[str], got: Scored) -> list[list[Place]]:
    runs: list[list[Place]] = []
    for rank, (one, score) in enumerate(got[:_MOST_RANKS]):
        fate = "intruder" if one not in expected else "moved"
        place = Place(show_id(one), "right" if one in expected[rank : rank + 1] else fate, score)
        last = runs[-1][-1].score if runs else None
        if score is not None and last is not None and abs(score - last) <= _SAME_SCORE:
            runs[-1].append(place)
        else:
            runs.append([place])
    return runs + [[Place("none", "lacking", None)] for _ in expected[len(got) : _MOST_RANKS]]
