"""Ranks rows exactly. A quick float64 pass spares the exact sums of those that cannot make it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from recallcheck.model._protocol import Scalar, Vector
from recallcheck.model._scoring import Scorer, decayed, lengths
from recallcheck.model._values import Hit
from recallcheck.stores import _codec as codec
from recallcheck.stores._codec import Unpacked

_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Query:
    owner: bytes
    vector: Vector
    count: int
    min_score: float | None
    where: Mapping[str, Scalar]
    half_life: float | None
    now_micros: int


def rank(rows: Iterable[Unpacked], query: Query, metric: str) -> list[Hit]:
    score_of = Scorer(metric, query.vector)
    best: list[tuple[float, Unpacked]] = []
    matching = (one for one in rows if not query.where or _matches(one.metadata, query.where))
    while some := list(islice(matching, _ROWS_AT_ONCE)):
        for one in _contenders(some, query, metric):
            score = score_of(one.vector)
            if query.min_score is not None and score < query.min_score:
                continue
            if query.half_life is not None:
                score = decayed(score, query.now_micros - one.row.micros, query.half_life)
            best.append((score, one))
        best.sort(key=lambda pair: (-pair[0], pair[1].row.key))  # UTF-8 sorts by code point
        del best[query.count :]
    return [Hit(codec.decode(one.row), score) for score, one in best]


def _contenders(rows: list[Unpacked], query: Query, metric: str) -> list[Unpacked]:
    """All but the rows that `query.count` others surely beat."""
    # With decay any row may win. Few rows are scored sooner than they are sorted out.
    if query.half_life is not None or len(rows) <= query.count + 8:
        return rows
    rough, error = _rough_scores([one.vector for one in rows], query.vector, metric)
    floor = np.partition(rough - error, -query.count)[-query.count]
    return [rows[place] for place in np.flatnonzero(rough + error >= floor)]


def _rough_scores(
    vectors: Sequence[Vector], query: Vector, metric: str
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Scores summed in any order, and a bound on how far each is from the exact one."""
    matrix, asked = np.array(vectors, dtype=np.float64), query.astype(np.float64)
    unit = (query.size + 16) * 2.0**-50
    if metric == "l2":
        distances = lengths(matrix - asked)
        return -distances, unit * distances
    dots, reach = np.einsum("ij,j->i", matrix, asked), lengths(matrix) * codec.length(query)
    return (dots, unit * reach) if metric == "dot" else (dots / reach, np.full_like(dots, unit))


def _matches(metadata: Mapping[str, object], where: Mapping[str, Scalar]) -> bool:
    return all(
        key in metadata
        and metadata[key] == wanted
        and isinstance(metadata[key], bool) == isinstance(wanted, bool)
        for key, wanted in where.items()
    )
