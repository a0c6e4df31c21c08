"""Row operations on a Qdrant Edge shard."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import qdrant_edge as edge
from qdrant_edge import FieldCondition, Filter, RangeFloat, UpdateMode, UpdateOperation

from recallcheck.driver import (
    OPERATORS,
    Abilities,
    Collection,
    Driver,
    EngineRefused,
    Group,
    Hybrid,
    IndexUse,
    Nearest,
    Parameter,
    Point,
    Position,
    Row,
    Selection,
    SortKey,
    Tuning,
    Vector,
    write_batches,
)
from recallcheck_adapters.conversions import widened_for_floats
from recallcheck_adapters.qdrant.points import payload_of, point_ids, row_of
from recallcheck_adapters.qdrant_edge.filters import equals, owned_by, selected
from recallcheck_adapters.qdrant_edge.shards import PRODUCT, Shards

ABILITIES = Abilities(exact_search=True, filters=OPERATORS)
# Qdrant's defaults, since an HNSW configuration must name all three.
_HNSW = {"m": 16, "ef_construct": 100, "full_scan_threshold": 10_000}
TUNING = Tuning(
    {
        **dict.fromkeys((*_HNSW, "indexing_threshold", "hnsw_ef"), Parameter()),
        "exact": Parameter(["true", "false"]),
    }
)

_DISTANCES = {"cosine": edge.Distance.Cosine, "dot": edge.Distance.Dot, "l2": edge.Distance.Euclid}
_SCROLL_ROWS = 10_000
_RRF_K = 2  # the server's default


class EdgeDriver(Driver):
    abilities = ABILITIES

    def __init__(self, shards: Shards, collection: Collection) -> None:
        self.collection, self._shards = collection, shards
        self._calling = partial(shards.calling, collection.name)

    def upsert(self, points: Sequence[Point]) -> None:
        for batch in write_batches(points, max_rows=1000):
            with self._calling() as shard:
                shard.update(UpdateOperation.upsert_points([_point(one) for one in batch]))

    def swap(self, point: Point, expected_stamp: str | None) -> bool:
        condition, mode = None, UpdateMode.InsertOnly
        if expected_stamp is not None:
            condition, mode = Filter([equals("stamp", expected_stamp)]), UpdateMode.UpdateOnly
        with self._calling() as shard:
            shard.update(UpdateOperation.upsert_points([_point(point)], condition, mode))
            # It is still our turn, so no one has written since.
            found = self.fetch(point.row.owner, [point.row.key])
        return any(row.stamp == point.row.stamp for row in found)

    def delete(self, owner: bytes, keys: Sequence[bytes]) -> None:
        with self._calling() as shard:
            shard.update(UpdateOperation.delete_points(point_ids(owner, keys)))

    def delete_owner(self, owner: bytes) -> None:
        with self._calling() as shard:
            shard.update(UpdateOperation.delete_points_by_filter(owned_by(owner)))

    def delete_where(self, owner: bytes, where: Group) -> None:
        with self._calling() as shard:
            shard.update(UpdateOperation.delete_points_by_filter(selected(owner, Selection(where))))

    def patch(
        self,
        owner: bytes,
        key: bytes,
        content: tuple[str, Vector] | None,
        fields: Mapping[str, Any],
    ) -> None:
        ids = point_ids(owner, [key])
        with self._calling() as shard:
            if content is not None:
                vectors = [edge.PointVectors(ids[0], content[1].tolist())]
                shard.update(UpdateOperation.update_vectors(vectors))
                shard.update(UpdateOperation.set_payload(ids, {"body": content[0]}))
            if fields:
                shard.update(UpdateOperation.set_payload(ids, dict(fields), "fields"))

    def listing_where(self, owner: bytes, selection: Selection) -> list[SortKey]:
        with self._calling():  # a condition is checked as it is made
            wanted = selected(owner, selection)
        return self._listing(wanted)

    def listing(self, owner: bytes, longer_than: float | None = None) -> list[SortKey]:
        if longer_than is None:
            return self._listing(owned_by(owner))
        long = FieldCondition("length", range=RangeFloat(gt=longer_than))
        return self._listing(owned_by(owner, long))

    def listing_between(self, owner: bytes, first: int, last: int) -> list[SortKey]:
        first, last = widened_for_floats(first, last)
        window = FieldCondition("micros", range=RangeFloat(gte=first, lte=last))
        return self._listing(owned_by(owner, window))

    def _listing(self, wanted: Filter) -> list[SortKey]:
        payloads = self._scroll(wanted, _SCROLL_ROWS, ["micros", "key"])
        return [SortKey(data["micros"], bytes.fromhex(data["key"])) for data in payloads]

    def scan(self, owner: bytes | None, page_size: int) -> Iterator[Row]:
        payloads = self._scroll(None if owner is None else owned_by(owner), page_size, True)
        return (row_of(payload, self.collection.exact) for payload in payloads)

    def _scroll(
        self, wanted: Filter | None, page_size: int, payload: list[str] | bool
    ) -> Iterator[Mapping[str, Any]]:
        start = None
        while True:
            request = edge.ScrollRequest(start, page_size, wanted, payload, False)
            with self._calling() as shard:
                found, start = shard.scroll(request)
            yield from (point.payload or {} for point in found)
            if start is None:
                return

    def fetch(self, owner: bytes, keys: Sequence[bytes]) -> list[Row]:
        with self._calling() as shard:
            found = shard.retrieve(point_ids(owner, keys), with_payload=True, with_vector=False)
        return [row_of(point.payload, self.collection.exact) for point in found]

    def nearest(self, request: Nearest) -> list[tuple[Row, float]]:
        with self._calling():  # a condition is checked as it is made
            wanted = selected(request.owner, request.selection)
        return self._nearest(request, wanted)

    def nearest_of_all(self, vector: Vector, limit: int) -> list[tuple[Row, float]]:
        return self._nearest(Nearest(b"", vector, limit), None)

    def _nearest(self, request: Nearest, wanted: Filter | None) -> list[tuple[Row, float]]:
        sign, settings = -1 if self.collection.metric == "l2" else 1, self.collection.settings
        exact = self.collection.exact or settings.get("exact") == "true"
        breadth = int(settings["hnsw_ef"]) if "hnsw_ef" in settings else None
        with self._calling() as shard:
            query = edge.QueryRequest(
                request.limit,
                request.offset,
                edge.Query.Nearest(request.vector.tolist()),
                with_payload=True,
                filter=wanted,
                score_threshold=None if request.min_score is None else sign * request.min_score,
                params=edge.SearchParams(breadth, exact),
            )
            found = shard.query(query)
        return [(row_of(one.payload, self.collection.exact), sign * one.score) for one in found]

    def fused(self, request: Hybrid) -> list[tuple[Row, float]]:
        with self._calling() as shard:
            wanted = selected(request.owner, request.selection)
            outer, inner = (wanted, None) if request.filters_once else (None, wanted)
            query = edge.QueryRequest(
                request.limit,
                request.offset,
                edge.Fusion.Rrf(_RRF_K),  # type: ignore[arg-type]  # its stubs omit the base
                [
                    edge.Prefetch(request.depth, edge.Query.Nearest(vector.tolist()), filter=inner)
                    for vector in request.vectors
                ],
                with_payload=True,
                filter=outer,
                score_threshold=request.min_score,
            )
            found = shard.query(query)
        return [(row_of(one.payload, self.collection.exact), one.score) for one in found]

    def ordered(
        self, owner: bytes, descending: bool, limit: int, offset: int, after: Position | None
    ) -> list[Row]:
        return self.ordered_where(owner, descending, limit, offset, after, Selection().where)

    def ordered_where(
        self,
        owner: bytes,
        descending: bool,
        limit: int,
        offset: int,
        after: Position | None,
        where: Group,
    ) -> list[Row]:
        # As Qdrant's docs page it: start from the last value, and leave out the ids seen there.
        direction = edge.Direction.Desc if descending else edge.Direction.Asc
        with self._calling() as shard:
            order = edge.OrderBy("micros", direction, after.micros if after else None)
            seen = edge.HasIdCondition(set(point_ids(owner, after.seen if after else ())))
            wanted = Filter([selected(owner, Selection(where))], must_not=[seen] if after else None)
            query = edge.QueryRequest(limit, offset, order, with_payload=True, filter=wanted)
            found = shard.query(query)
        return [row_of(point.payload, self.collection.exact) for point in found]

    def _optimize(self) -> int:
        """How many vectors are then in HNSW. Edge has no background work, and indexes when told."""
        with self._calling() as shard:
            shard.optimize()
            return shard.info().indexed_vectors_count

    def build_index(self, usual: Nearest, rows: int) -> str:
        # Both thresholds are in KB. Vectors as short as the contract's stay under their defaults.
        config = config_of(self.collection, indexing_threshold=10, full_scan_threshold=10)
        self._shards.configure(self.collection.name, config)
        if (count := self._optimize()) < rows:
            raise EngineRefused(f"{PRODUCT} put only {count:,} of {rows:,} vectors in HNSW")
        return f"{PRODUCT} reports {count:,} vectors in HNSW"

    def settle(self, requests: Sequence[Nearest], rows: int) -> IndexUse:
        count = self._optimize()
        if self.collection.settings.get("exact") == "true":
            return IndexUse(False, "exact=true compares every row")
        built = f"{PRODUCT} reports {count:,} of {rows:,} vectors in HNSW"
        if not count:
            return IndexUse(False, built)
        return IndexUse(None, f"{built}, but scans a user who is under full_scan_threshold")


def config_of(collection: Collection, **overrides: int) -> edge.EdgeConfig:
    given = {name: int(one) for name, one in collection.settings.items() if name != "exact"}
    given |= overrides
    m, ef_construct, full_scan = (given.get(name, usual) for name, usual in _HNSW.items())
    return edge.EdgeConfig(
        edge.EdgeVectorParams(collection.dim, _DISTANCES[collection.metric]),
        hnsw_config=edge.HnswIndexConfig(m, ef_construct, full_scan),
        optimizers=edge.EdgeOptimizersConfig(indexing_threshold=given.get("indexing_threshold")),
    )


def _point(point: Point) -> edge.Point:
    [point_id] = point_ids(point.row.owner, [point.row.key])
    return edge.Point(point_id, point.vector.tolist(), payload_of(point))
