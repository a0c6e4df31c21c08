"""Exact search on any driver.

The engine proposes candidates and the client scores them exactly. The answer stands once no row
that the engine held back could reach it, given how far float32 arithmetic can be off.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from recallcheck.driver.batching import fetch_all
from recallcheck.driver.interface import Driver, Nearest, RevisionDriver, Row, Selection
from recallcheck.model.errors import ReplyTooLarge
from recallcheck.model.protocol import Vector
from recallcheck.model.scoring import Scorer, decayed, lengths
from recallcheck.model.values import Hit
from recallcheck.stores import codec
from recallcheck.stores.selection import pushed_down, selects
from recallcheck.stores.snapshots import SmallOwners, Snapshot, SnapshotCache

_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Query:
    owner: bytes
    vector: Vector
    count: int
    min_score: float | None
    selection: Selection
    half_life: float | None
    now_micros: int


def rank(rows: Iterable[Row], query: Query, metric: str) -> list[Hit]:
    """A quick float64 pass spares the exact sums of the rows that cannot make it."""
    scorer = Scorer(metric, query.vector)
    best: list[tuple[float, Row]] = []
    matching = (row for row in rows if selects(query.selection, row))
    while some := list(islice(matching, _ROWS_AT_ONCE)):
        vectors = codec.vectors_of(some)
        places = _contenders(vectors, query, metric)
        for place, score in zip(places, scorer.of_rows(vectors[places]), strict=True):
            row = some[place]
            if query.min_score is not None and score < query.min_score:
                continue
            if query.half_life is not None:
                score = decayed(score, query.now_micros - row.micros, query.half_life)
            best.append((score, row))
        best.sort(key=lambda pair: (-pair[0], pair[1].key))  # UTF-8 sorts by code point
        del best[query.count :]
    return [Hit(codec.decode(row), score) for score, row in best]


def _contenders(vectors: Vector, query: Query, metric: str) -> list[int]:
    """The places of all but the vectors that `query.count` others surely beat."""
    # With decay any row may win. Few rows are scored sooner than they are sorted out.
    if query.half_life is not None or len(vectors) <= query.count + 8:
        return list(range(len(vectors)))
    rough, error = _rough_scores(vectors, query.vector, metric)
    floor = np.partition(rough - error, -query.count)[-query.count]
    places: list[int] = np.flatnonzero(rough + error >= floor).tolist()
    return places


def _rough_scores(
    vectors: Vector, query: Vector, metric: str
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Scores summed in any order, and a bound on how far each is from the exact one."""
    matrix, asked = vectors.astype(np.float64), query.astype(np.float64)
    unit = (query.size + 16) * 2.0**-50
    if metric == "l2":
        distances = lengths(matrix - asked)
        return -distances, unit * distances
    dots, reach = np.einsum("ij,j->i", matrix, asked), lengths(matrix) * codec.length(query)
    return (dots, unit * reach) if metric == "dot" else (dots / reach, np.full_like(dots, unit))


_SPARE = 4  # candidates past the cut, to show that the cut is clean
_GROWTH = 16
_MOST_CANDIDATES = 4096  # beyond this a scan is no dearer, and knows no cap
_UNDERFLOW = 1e-33  # what 16,000 products too small for float32 can add up to
_CACHE_BYTES = 128 * 1024 * 1024


class Scanner:
    """Keeps the rows that it read, where the engine can say cheaply which are unchanged.

    Every scan asks the engine for the keys and the revision and, if that is new, which stamps
    still stand. So a kept row is never stale, whoever wrote since.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._cache = SnapshotCache[dict[bytes, Row]](_CACHE_BYTES)
        self._small = SmallOwners(driver)

    def rows(self, owner: bytes, asked: Selection) -> Iterator[Row]:
        """At least those that were asked for, which is a selection as it is pushed down."""
        driver = self._driver
        if not isinstance(driver, RevisionDriver):
            yield from fetch_all(
                driver, owner, [sort_key.key for sort_key in driver.listing_where(owner, asked)]
            )
            return
        if (few := self._small.rows(owner)) is not None:
            yield from few
            return
        revision, keys = driver.revision(owner), driver.keys(owner)
        rows = self._unchanged(driver, owner, revision, keys)
        size = sum(map(_size, rows.values()))
        yield from rows.values()
        for row in fetch_all(driver, owner, [key for key in keys if key not in rows]):
            yield row
            if size + _size(row) <= self._cache.capacity:
                rows[row.key], size = row, size + _size(row)
        self._cache.put(owner, Snapshot(revision, rows, size))

    def _unchanged(
        self, driver: RevisionDriver, owner: bytes, revision: str | None, keys: list[bytes]
    ) -> dict[bytes, Row]:
        if (cached := self._cache.get(owner)) is None:
            return {}
        old = cached.value
        if not cached.is_current(revision):
            keys = driver.stamped(owner, [old[key].stamp for key in keys if key in old])
        return {key: old[key] for key in keys if key in old}

    def drop(self, owner: bytes) -> None:
        self._cache.drop(owner)


def _size(row: Row) -> int:
    return len(row.text) + len(row.vector) + 600


def best_hits(driver: Driver, scanner: Scanner, query: Query) -> list[Hit]:
    """The first `query.count` hits over all of the owner's rows."""
    if (asked := pushed_down(query.selection, driver)) is None:
        return []
    # With decay any row may win, however far down the engine ranks it.
    if driver.abilities.exact_search and query.half_life is None:
        try:
            if (hits := _from_candidates(driver, query, asked)) is not None:
                return hits
        except ReplyTooLarge:
            pass
    return rank(scanner.rows(query.owner, asked), query, driver.collection.metric)


def _from_candidates(driver: Driver, query: Query, asked: Selection) -> list[Hit] | None:
    metric = driver.collection.metric
    vector = codec.for_engine(query.vector, metric)
    limit = query.count + _SPARE
    while limit <= _MOST_CANDIDATES:
        found = driver.nearest(Nearest(query.owner, vector, limit, selection=asked))
        hits = rank((row for row, _ in found), query, metric)
        if len(found) < limit:
            return hits
        floor = hits[-1].score if len(hits) == query.count else query.min_score
        if floor is not None and _out_of_reach(driver, query, floor, found):
            return hits
        limit *= _GROWTH
    return None


def _out_of_reach(
    driver: Driver, query: Query, floor: float, found: list[tuple[Row, float]]
) -> bool:
    """Whether every row that the engine held back truly scores below `floor`."""
    ceiling = min(score for _, score in found)
    # The worst relative error of a float32 sum of dim products, in any order, with room to spare.
    error = (driver.collection.dim + 16) * 2.0**-22
    slack = _UNDERFLOW + driver.abilities.score_slack  # what does not shrink with the vectors
    if driver.collection.metric == "cosine":
        return ceiling + error + slack < floor
    reach = codec.length(query.vector)
    if driver.collection.metric == "l2":
        # A row within `radius` of the query is no longer than reach + radius.
        radius = max(0.0, -floor)
        return -ceiling > math.sqrt(radius**2 + error * (2 * reach + radius) ** 2 + slack)
    # The error of an inner product grows with the row's length, so only long rows can be misjudged.
    safe_length = (floor - ceiling - slack) / (error * reach)
    if safe_length <= 0:
        return False
    scored = {row.key for row, _ in found}
    return all(sort_key.key in scored for sort_key in driver.listing(query.owner, safe_length))
