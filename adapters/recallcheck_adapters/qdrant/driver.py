"""Row operations on a Qdrant collection."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from qdrant_client import models

from recallcheck.driver import (
    Abilities,
    Collection,
    Driver,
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
from recallcheck_adapters.calls import INDEX_SECONDS, wait_for
from recallcheck_adapters.conversions import widened_for_floats
from recallcheck_adapters.qdrant.filters import equals, owned_by, selected
from recallcheck_adapters.qdrant.links import LocalLink, ServerLink, as_json
from recallcheck_adapters.qdrant.points import payload_of, point_ids, row_of

_SCROLL_ROWS = 10_000


class QdrantDriver(Driver):
    def __init__(
        self, link: ServerLink | LocalLink, collection: Collection, abilities: Abilities
    ) -> None:
        self.collection, self.abilities = collection, abilities
        self._link, self._name = link, collection.name

    def upsert(self, points: Sequence[Point]) -> None:
        for batch in write_batches(points, max_rows=1000):
            with self._link.calling() as client:
                client.upsert(self._name, [_struct(point) for point in batch], wait=True)

    def swap(self, point: Point, expected_stamp: str | None) -> bool | None:
        if isinstance(self._link, LocalLink):
            with self._link.calling() as client:  # it is our turn, so no one writes in between
                found = client.retrieve(self._name, point_ids(point.row.owner, [point.row.key]))
                if (self._row(found[0]).stamp if found else None) != expected_stamp:
                    return False
                client.upsert(self._name, [_struct(point)])
            return True
        body = {"points": [as_json(_struct(point))], "update_mode": "insert_only"}
        if expected_stamp is not None:
            unchanged = models.Filter(must=[equals("stamp", expected_stamp)])
            body |= {"update_mode": "update_only", "update_filter": as_json(unchanged)}
        self._link.request("PUT", f"/collections/{self._name}/points?wait=true", body)
        return None

    def delete(self, owner: bytes, keys: Sequence[bytes]) -> None:
        with self._link.calling() as client:
            client.delete(self._name, models.PointIdsList(points=point_ids(owner, keys)), wait=True)

    def delete_owner(self, owner: bytes) -> None:
        with self._link.calling() as client:
            client.delete(self._name, owned_by(owner), wait=True)

    def delete_where(self, owner: bytes, where: Group) -> None:
        wanted = selected(owner, Selection(where))
        with self._link.calling() as client:
            client.delete(self._name, wanted, wait=True)

    def patch(
        self,
        owner: bytes,
        key: bytes,
        content: tuple[str, Vector] | None,
        fields: Mapping[str, Any],
    ) -> None:
        [point] = point_ids(owner, [key])
        payloads = (
            [models.SetPayload(payload=dict(fields), points=[point], key="fields")]
            if fields
            else []
        )
        steps: list[models.UpdateOperation] = []
        if content is not None:
            payloads.append(models.SetPayload(payload={"body": content[0]}, points=[point]))
            vectors = [models.PointVectors(id=point, vector=content[1].tolist())]
            steps.append(
                models.UpdateVectorsOperation(update_vectors=models.UpdateVectors(points=vectors))
            )
        steps += [models.SetPayloadOperation(set_payload=payload) for payload in payloads]
        with self._link.calling() as client:
            client.batch_update_points(self._name, steps, wait=True)

    def listing_where(self, owner: bytes, selection: Selection) -> list[SortKey]:
        return self._listing(selected(owner, selection))

    def listing(self, owner: bytes, longer_than: float | None = None) -> list[SortKey]:
        long = models.FieldCondition(key="length", range=models.Range(gt=longer_than))
        return self._listing(owned_by(owner) if longer_than is None else owned_by(owner, long))

    def listing_between(self, owner: bytes, first: int, last: int) -> list[SortKey]:
        first, last = widened_for_floats(first, last)
        window = models.FieldCondition(key="micros", range=models.Range(gte=first, lte=last))
        return self._listing(owned_by(owner, window))

    def _listing(self, wanted: models.Filter) -> list[SortKey]:
        points = self._scroll(wanted, _SCROLL_ROWS, ["micros", "key"])
        payloads = (point.payload or {} for point in points)
        return [SortKey(data["micros"], bytes.fromhex(data["key"])) for data in payloads]

    def scan(self, owner: bytes | None, page_size: int) -> Iterator[Row]:
        wanted = None if owner is None else owned_by(owner)
        return map(self._row, self._scroll(wanted, page_size, True))

    def _scroll(
        self, wanted: models.Filter | None, page_size: int, payload: list[str] | bool
    ) -> Iterator[models.Record]:
        start = None
        while True:
            with self._link.calling() as client:
                found, start = client.scroll(
                    self._name, wanted, page_size, offset=start, with_payload=payload
                )
            yield from found
            if start is None:
                return

    def fetch(self, owner: bytes, keys: Sequence[bytes]) -> list[Row]:
        with self._link.calling() as client:
            found = client.retrieve(self._name, point_ids(owner, keys))
        return [self._row(point) for point in found]

    def nearest(self, request: Nearest) -> list[tuple[Row, float]]:
        return self._nearest(request, selected(request.owner, request.selection))

    def nearest_of_all(self, vector: Vector, limit: int) -> list[tuple[Row, float]]:
        return self._nearest(Nearest(b"", vector, limit), None)

    def _nearest(self, request: Nearest, wanted: models.Filter | None) -> list[tuple[Row, float]]:
        sign = -1 if self.collection.metric == "l2" else 1
        # Local mode always compares every row, and warns if it is told to.
        exact = self.collection.exact and isinstance(self._link, ServerLink)
        params = models.SearchParams(exact=True) if exact else search_params(self.collection)
        with self._link.calling() as client:
            found = client.query_points(
                self._name,
                request.vector.tolist(),
                query_filter=wanted,
                search_params=params,
                limit=request.limit,
                offset=request.offset,
                score_threshold=None if request.min_score is None else sign * request.min_score,
            )
        return [(self._row(point), sign * point.score) for point in found.points]

    def fused(self, request: Hybrid) -> list[tuple[Row, float]]:
        wanted = selected(request.owner, request.selection)
        outer, inner = (wanted, None) if request.filters_once else (None, wanted)
        with self._link.calling() as client:
            found = client.query_points(
                self._name,
                models.FusionQuery(fusion=models.Fusion.RRF),
                prefetch=[
                    models.Prefetch(query=vector.tolist(), filter=inner, limit=request.depth)
                    for vector in request.vectors
                ],
                query_filter=outer,
                limit=request.limit,
                offset=request.offset,
                score_threshold=request.min_score,
            )
        return [(self._row(point), point.score) for point in found.points]

    def _indexed(self, least: int) -> int | None:
        with self._link.calling() as client:
            info = client.get_collection(self._name)
        count = info.indexed_vectors_count or 0
        return count if info.status == models.CollectionStatus.GREEN and count >= least else None

    def build_index(self, usual: Nearest, rows: int) -> str:
        # Both thresholds are in KB. Vectors as short as the contract's stay under their defaults.
        with self._link.calling() as client:
            client.update_collection(
                self._name,
                optimizers_config=models.OptimizersConfigDiff(indexing_threshold=10),
                hnsw_config=models.HnswConfigDiff(full_scan_threshold=10),
            )
        count = wait_for(lambda: self._indexed(rows), INDEX_SECONDS, "Qdrant to index every row")
        return f"Qdrant reports {count:,} vectors in HNSW"

    def settle(self, requests: Sequence[Nearest], rows: int) -> IndexUse:
        if "index" in self.abilities.lacks:
            return IndexUse(False, self.abilities.lacks["index"])
        time.sleep(1)  # it is green, too, before its optimizer has looked at the last write
        count = wait_for(lambda: self._indexed(0), INDEX_SECONDS, "Qdrant to finish indexing")
        if self.collection.settings.get("exact") == "true":
            return IndexUse(False, "exact=true compares every row")
        built = f"Qdrant reports {count:,} of {rows:,} vectors in HNSW"
        if not count:
            return IndexUse(False, built)
        return IndexUse(None, f"{built}, but scans a user who is under full_scan_threshold")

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
        order = models.OrderBy(
            key="micros",
            direction=models.Direction.DESC if descending else models.Direction.ASC,
            start_from=after.micros if after else None,
        )
        wanted = selected(owner, Selection(where))
        if after is not None:
            wanted.must_not = [models.HasIdCondition(has_id=point_ids(owner, after.seen))]
        with self._link.calling() as client:
            found = client.query_points(
                self._name,
                models.OrderByQuery(order_by=order),
                query_filter=wanted,
                limit=limit,
                offset=offset,
            )
        return [self._row(point) for point in found.points]

    def _row(self, point: models.Record | models.ScoredPoint) -> Row:
        return row_of(point.payload, self.collection.exact)


def _struct(point: Point) -> models.PointStruct:
    [point_id] = point_ids(point.row.owner, [point.row.key])
    return models.PointStruct(id=point_id, vector=point.vector.tolist(), payload=payload_of(point))


_HNSW = ("m", "ef_construct", "full_scan_threshold")
# Local mode has no index: it would take any parameter and ignore it.
LOCAL_TUNING = Tuning(reimplementation=True)
SERVER_TUNING = Tuning(
    {
        **dict.fromkeys((*_HNSW, "indexing_threshold", "hnsw_ef"), Parameter()),
        "exact": Parameter(["true", "false"]),
    },
)


def collection_options(collection: Collection) -> dict[str, Any]:
    settings = collection.settings
    options: dict[str, Any] = {}
    if hnsw := {name: settings[name] for name in _HNSW if name in settings}:
        options["hnsw_config"] = models.HnswConfigDiff.model_validate(hnsw)
    if "indexing_threshold" in settings:
        threshold = int(settings["indexing_threshold"])
        options["optimizers_config"] = models.OptimizersConfigDiff(indexing_threshold=threshold)
    return options


def search_params(collection: Collection) -> models.SearchParams | None:
    given = {
        name: value for name, value in collection.settings.items() if name in ("hnsw_ef", "exact")
    }
    return models.SearchParams.model_validate(given) if given else None
