"""Row operations on a Milvus collection. Keys are hex, since the client escapes nothing."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from pymilvus import AnnSearchRequest, RRFRanker

from recallcheck.driver import (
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
from recallcheck_adapters.calls import INDEX_SECONDS, wait_for
from recallcheck_adapters.conversions import (
    joined_key,
    score_of_squared_distance,
    split_key,
    widened_for_floats,
)
from recallcheck_adapters.milvus.filters import owned_by, selected
from recallcheck_adapters.milvus.link import Link

METRIC_TYPES = {"cosine": "COSINE", "dot": "IP", "l2": "L2"}
VARCHAR_BYTES = 65_535

_PIECE = VARCHAR_BYTES // 4  # characters that always fit
_MOST_ROWS = 16_384
_SLOTS = 2**48  # exact as a float, which is what a filter may compare
_FEWEST_INDEXED = 1024  # the default of minSegmentNumRowsToEnableIndex
_OPPOSITE = "opposite"  # the other field of `Collection.second_vector`
_OUTPUT = ["id", "micros", "body", "session", "stamp", "fields"]


class MilvusDriver(Driver):
    def __init__(
        self, link: Link, collection: Collection, abilities: Abilities, lite: bool, built: str
    ) -> None:
        self._lite, self._built = lite, built
        self.collection, self.abilities = collection, abilities
        self._link, self._name = link, collection.name
        self._start_loading()

    def _start_loading(self) -> None:
        self._loaded = False
        self._link.call("load_collection", self._name, _async=True)

    def _once_loaded(self, method: str, keywords: Mapping[str, Any]) -> Any:
        def loaded() -> bool | None:
            return self._link.call("get_load_state", self._name)["state"].name == "Loaded" or None

        if not self._loaded:
            self._loaded = wait_for(loaded, self._link.timeout, f"Milvus to load {self._name}")
        return self._link.call(method, self._name, **keywords)

    def _call(self, method: str, **keywords: Any) -> Any:
        # Under the default, Bounded, a read or a delete by filter may miss the latest writes.
        keywords["consistency_level"] = "Strong"
        try:
            return self._once_loaded(method, keywords)
        except EngineRefused as error:
            if not any(words in str(error) for words in ("not loaded", "call load")):
                raise
        self._start_loading()  # a restart may have released it
        return self._once_loaded(method, keywords)

    def upsert(self, points: Sequence[Point]) -> None:
        for batch in write_batches(points, max_rows=5000):
            self._call("upsert", data=[self._entity(point) for point in batch])

    def delete(self, owner: bytes, keys: Sequence[bytes]) -> None:
        self._call("delete", filter=_among(owner, keys))

    def delete_owner(self, owner: bytes) -> None:
        self._call("delete", filter=owned_by(owner))

    def delete_where(self, owner: bytes, where: Group) -> None:
        self._call("delete", filter=selected(owner, Selection(where)))

    def listing_where(self, owner: bytes, selection: Selection) -> list[SortKey]:
        return self._listing(selected(owner, selection))

    def listing(self, owner: bytes, longer_than: float | None = None) -> list[SortKey]:
        long = "" if longer_than is None else f" and length > {longer_than!r}"
        return self._listing(owned_by(owner) + long)

    def listing_between(self, owner: bytes, first: int, last: int) -> list[SortKey]:
        first, last = widened_for_floats(first, last)
        return self._listing(f"{owned_by(owner)} and micros >= {first} and micros <= {last}")

    def _listing(self, wanted: str) -> list[SortKey]:
        def read(slots: range | None) -> list[SortKey]:
            span = f" and slot >= {slots.start} and slot < {slots.stop}" if slots else ""
            found = self._call(
                "query", filter=wanted + span, output_fields=["id", "micros"], limit=_MOST_ROWS
            )
            return [SortKey(entity["micros"], split_key(entity["id"])[1]) for entity in found]

        return list_by_slot(read, _MOST_ROWS)

    def fetch(self, owner: bytes, keys: Sequence[bytes]) -> list[Row]:
        found = self._call("query", filter=_among(owner, keys), output_fields=_OUTPUT)
        return [_row(entity) for entity in found]

    def scan(self, owner: bytes | None, page_size: int) -> Iterator[Row]:
        wanted = "" if owner is None else owned_by(owner)
        pages = self._call(
            "query_iterator", batch_size=page_size, filter=wanted, output_fields=_OUTPUT
        )
        with closing(pages):
            while True:
                with self._link.calling():
                    page = pages.next()
                if not page:
                    return
                yield from map(_row, page)

    def nearest(self, request: Nearest) -> list[tuple[Row, float]]:
        return self._nearest(request, selected(request.owner, request.selection))

    def nearest_of_all(self, vector: Vector, limit: int) -> list[tuple[Row, float]]:
        return self._nearest(Nearest(b"", vector, limit), "")

    def _nearest(self, request: Nearest, wanted: str) -> list[tuple[Row, float]]:
        l2 = self.collection.metric == "l2"
        params = search_params(self.collection)
        if (least := request.min_score) is not None:
            params["radius"] = -least * abs(least) if l2 else least
        [found] = self._call(
            "search",
            data=[request.vector.tolist()],
            anns_field="embedding",
            filter=wanted,
            limit=request.limit,
            offset=request.offset,
            output_fields=_OUTPUT,
            search_params={"metric_type": METRIC_TYPES[self.collection.metric], "params": params},
        )
        score = score_of_squared_distance if l2 else float
        return [(_row_of_hit(hit), score(hit["distance"])) for hit in found]

    def fused(self, request: Hybrid) -> list[tuple[Row, float]]:
        wanted = selected(request.owner, request.selection)
        params = {"metric_type": METRIC_TYPES[self.collection.metric], "params": {}}
        [found] = self._call(
            "hybrid_search",
            reqs=[
                AnnSearchRequest([vector.tolist()], "embedding", params, request.depth, wanted)
                for vector in request.vectors
            ],
            ranker=RRFRanker(),
            limit=request.limit,
            offset=request.offset,
            output_fields=_OUTPUT,
        )
        return [(_row_of_hit(hit), float(hit["distance"])) for hit in found]

    def build_index(self, usual: Nearest, rows: int) -> str:
        def indexed() -> dict[str, Any] | None:
            index = vector_index(self._link, self._name)
            done = index["indexed_rows"] >= rows and not index["pending_index_rows"]
            return index if done else None

        self._link.call("flush", self._name, timeout=INDEX_SECONDS)  # only sealed rows are indexed
        index = wait_for(indexed, INDEX_SECONDS, "Milvus to index every row")
        # Until it is loaded again, the server may go on scanning the rows as they came in.
        self._link.call("release_collection", self._name)
        self._start_loading()
        return f"Milvus reports {index['indexed_rows']:,} rows in {self._built}"

    def settle(self, requests: Sequence[Nearest], rows: int) -> IndexUse:
        built = self.build_index(requests[0], rows)
        if self._built == "FLAT":
            return IndexUse(False, "FLAT compares every row")
        if self._lite:
            return IndexUse(True, f"{built}, and Milvus Lite searches flushed rows by their index")
        if rows < _FEWEST_INDEXED:
            return IndexUse(False, f"Milvus indexes no segment under {_FEWEST_INDEXED:,} rows")
        # The server scans a segment that a filter mostly empties, and tells no one.
        return IndexUse(None, f"{built}, but does not say which searches use it")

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
        direction, beyond = ("desc", "<") if descending else ("asc", ">")
        wanted = selected(owner, Selection(where))
        if after is not None:
            later_key = f'id {beyond} "{joined_key(owner, after.key)}"'
            wanted += f" and (micros {beyond} {after.micros}"
            wanted += f" or (micros == {after.micros} and {later_key}))"
        found = self._call(
            "query",
            filter=wanted,
            output_fields=_OUTPUT,
            limit=limit,
            offset=offset,
            order_by_fields=[f"micros:{direction}", f"id:{direction}"],
        )
        return [_row(entity) for entity in found]

    def _entity(self, point: Point) -> dict[str, Any]:
        row = point.row
        body = row.body
        pieces = [body[start : start + _PIECE] for start in range(0, len(body), _PIECE)]
        other = {_OPPOSITE: (-point.vector).tolist()} if self.collection.second_vector else {}
        return other | {
            "id": joined_key(row.owner, row.key),
            "owner": row.owner.hex(),
            "micros": row.micros,
            "body": pieces if self.collection.exact else body,
            "session": row.session,
            "stamp": row.stamp,
            "fields": dict(row.fields),
            "slot": slot(row.key),
            "length": point.length,
            "embedding": point.vector.tolist(),
        }


def vector_fields(collection: Collection) -> list[str]:
    return [_OPPOSITE, "embedding"] if collection.second_vector else ["embedding"]


def vector_index(link: Link, collection: str) -> dict[str, Any]:
    [name] = link.call("list_indexes", collection, field_name="embedding")
    return dict(link.call("describe_index", collection, name))


def _among(owner: bytes, keys: Sequence[bytes]) -> str:
    return f"id in {json.dumps([joined_key(owner, key) for key in keys])}"


def _row(entity: Mapping[str, Any]) -> Row:
    body = entity["body"]
    exact = not isinstance(body, str)  # an array of pieces
    text, vector = Row.split_body("".join(body) if exact else body, exact)
    rest = entity["micros"], text, entity["session"], entity["stamp"], entity["fields"], vector
    return Row._make((*split_key(entity["id"]), *rest))


def _row_of_hit(hit: Mapping[str, Any]) -> Row:
    return _row({"id": hit["id"], **hit["entity"]})


def slot(key: bytes) -> int:
    """A number that spreads keys evenly and never changes, stored for `list_by_slot`."""
    return int.from_bytes(hashlib.blake2b(key, digest_size=6).digest())


def list_by_slot(
    read: Callable[[range | None], list[SortKey]], cap: int, slots: range | None = None
) -> list[SortKey]:
    """Every row, where `read` gives at most `cap` of those in a range of slots (None: all).

    Offsets would skip rows while others delete.
    """
    rows = read(slots)
    if len(rows) < cap:
        return rows
    slots = slots or range(_SLOTS)
    half = len(slots) // 2
    return list_by_slot(read, cap, slots[:half]) + list_by_slot(read, cap, slots[half:])


_IVF = ("IVF_FLAT", "IVF_SQ8")
TUNING = Tuning(
    parameters={
        "index": Parameter(["HNSW", *_IVF, "FLAT", "AUTOINDEX"], default="HNSW"),
        "M": Parameter(indexes=["HNSW"], default=16),
        "efConstruction": Parameter(indexes=["HNSW"], default=200),
        "ef": Parameter(indexes=["HNSW"]),
        "nlist": Parameter(indexes=_IVF, default=128),
        "nprobe": Parameter(indexes=_IVF),
    },
)


def index_type(collection: Collection) -> str:
    return "FLAT" if collection.exact else str(collection.settings.get("index", "HNSW"))


def index_params(collection: Collection, lite: bool) -> dict[str, Any]:
    params = {
        name: collection.settings.get(name, TUNING.parameters[name].default)
        for name in ("M", "efConstruction", "nlist")
        if index_type(collection) in TUNING.parameters[name].indexes
    }
    # The client flattens them, and Milvus Lite ignores any that are not under "params".
    return {"params": params} if lite and collection.settings else params


def search_params(collection: Collection) -> dict[str, Any]:
    return {name: value for name, value in collection.settings.items() if name in ("ef", "nprobe")}
