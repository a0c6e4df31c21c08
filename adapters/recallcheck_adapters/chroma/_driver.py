"""Row operations on a Chroma collection."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import zip_longest
from typing import Any

from recallcheck.model._errors import EngineRefused, Unsupported
from recallcheck.stores._caps import chunks, list_by_slot, slot, write_batches
from recallcheck.stores._driver import (
    Abilities,
    Collection,
    Driver,
    IndexUse,
    Nearest,
    Point,
    Row,
    Stub,
)
from recallcheck_adapters._conversions import (
    joined_key,
    score_of_squared_distance,
    split_key,
    widened_for_floats,
)

_NO_ORDER = "Chroma cannot order rows"
ABILITIES = Abilities(
    nested_fields=False,
    lacks={
        "recall_page": _NO_ORDER,
        "recall_after": _NO_ORDER,
        "min_score": "Chroma's query has no threshold",
        "offset": "Chroma's query has no offset",
        "swap": "Chroma has no conditional write",
    },
)

_FIELD = "field:"  # keeps a user's keys apart from the row's own
_MOST_ROWS = 16_384  # a larger read runs out of SQLite variables
_WRITE_ROWS = 1000  # Chroma takes 5,461, which on a busy machine can outlast the time-out


class ChromaDriver(Driver):
    abilities = ABILITIES

    def __init__(
        self,
        collection: Collection,
        rows: Any,
        max_batch: int,
        calling: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.collection = collection
        self._rows, self._calling = rows, calling
        self._max_batch = min(max_batch, _WRITE_ROWS)
        # Chroma indexes a document's every trigram, which for an encoded vector is most of a
        # write's time. A URI is kept as it is, and left out of a read of the metadata.
        self._texts = "uris" if collection.exact else "documents"

    def upsert(self, points: Sequence[Point]) -> None:
        for batch in write_batches(points, self._max_batch):
            with self._calling():
                self._rows.upsert(
                    ids=[joined_key(point.row.owner, point.row.key) for point in batch],
                    embeddings=[point.vector for point in batch],
                    metadatas=[_metadata(point) for point in batch],
                    **{self._texts: [point.row.text for point in batch]},
                )

    def delete(self, owner: bytes, keys: Sequence[bytes]) -> None:
        with self._calling():
            self._rows.delete(ids=[joined_key(owner, key) for key in keys])

    def delete_owner(self, owner: bytes) -> None:
        with self._calling():
            self._rows.delete(where={"owner": owner.hex()})

    def listing(self, owner: bytes, longer_than: float | None = None) -> list[Stub]:
        long = [] if longer_than is None else [{"length": {"$gt": longer_than}}]
        return self._listing(owner, *long)

    def listing_between(self, owner: bytes, first: int, last: int) -> list[Stub]:
        first, last = widened_for_floats(first, last)
        return self._listing(owner, {"micros": {"$gte": first}}, {"micros": {"$lte": last}})

    def keys(self, owner: bytes) -> list[bytes]:
        return [key for key, _ in self._matching([{"owner": owner.hex()}], include=[])]

    def stamped(self, owner: bytes, stamps: Sequence[str]) -> list[bytes]:
        found: list[str] = []
        for some in chunks(stamps, _MOST_ROWS // 2):
            with self._calling():
                found += self._rows.get(where={"stamp": {"$in": list(some)}}, include=[])["ids"]
        return [key for its_owner, key in map(split_key, found) if its_owner == owner]

    def _listing(self, owner: bytes, *narrower: dict[str, Any]) -> list[Stub]:
        found = self._matching([{"owner": owner.hex()}, *narrower], include=["metadatas"])
        return [Stub(data["micros"], key) for key, data in found]

    def _matching(
        self, conditions: list[dict[str, Any]], include: list[str]
    ) -> list[tuple[bytes, Any]]:
        """Each row's key, with its metadata if that is included."""

        def read(slots: range | None) -> list[tuple[bytes, Any]]:
            span = [{"slot": {"$gte": slots.start}}, {"slot": {"$lt": slots.stop}}] if slots else []
            with self._calling():
                found = self._rows.get(
                    where=_all_of(conditions + span), limit=_MOST_ROWS, include=include
                )
            keys = (split_key(joined)[1] for joined in found["ids"])
            return list(zip_longest(keys, found["metadatas"] or ()))

        return list_by_slot(read, _MOST_ROWS)

    def fetch(self, owner: bytes, keys: Sequence[bytes]) -> list[Row]:
        with self._calling():
            ids = [joined_key(owner, key) for key in keys]
            found = self._rows.get(ids=ids, include=[self._texts, "metadatas"])
        return list(map(_row, found["ids"], found[self._texts], found["metadatas"]))

    def nearest(self, request: Nearest) -> list[tuple[Row, float]]:
        if None in request.where.values():
            raise Unsupported("Chroma's metadata has no None")
        conditions = [{_FIELD + key: value} for key, value in request.where.items()]
        with self._calling():
            found = self._rows.query(
                query_embeddings=[request.vector],
                n_results=request.limit,
                where=_all_of([{"owner": request.owner.hex()}, *conditions]),
                include=[self._texts, "metadatas", "distances"],
            )
        rows = map(_row, found["ids"][0], found[self._texts][0], found["metadatas"][0])
        return list(zip(rows, map(self._score, found["distances"][0]), strict=True))

    def build_index(self, usual: Nearest, rows: int) -> str:
        with self._calling():
            kinds = [kind for kind in ("hnsw", "spann") if self._rows.configuration_json.get(kind)]
            count = self._rows.count()
        if not kinds or count < rows:
            raise EngineRefused(f"Chroma reports {count:,} of {rows:,} rows, with index {kinds}")
        return f"{count:,} rows in {kinds[0].upper()}, which serves every Chroma query"

    def settle(self, requests: Sequence[Nearest], rows: int) -> IndexUse:
        return IndexUse(True, self.build_index(requests[0], rows))

    def _score(self, distance: float) -> float:
        if self.collection.metric == "l2":
            return score_of_squared_distance(distance)
        return 1 - distance


def _all_of(conditions: list[dict[str, Any]]) -> dict[str, Any]:
    return conditions[0] if len(conditions) == 1 else {"$and": conditions}


def _metadata(point: Point) -> dict[str, Any]:
    row = point.row
    return {
        "owner": row.owner.hex(),
        "micros": row.micros,
        "session": row.session,
        "stamp": row.stamp,
        "slot": slot(row.key),
        "length": point.length,
        **{_FIELD + key: value for key, value in row.fields.items()},
    }


def _row(joined: str, text: str, data: Mapping[str, Any]) -> Row:
    fields = {key[len(_FIELD) :]: value for key, value in data.items() if key.startswith(_FIELD)}
    return Row(*split_key(joined), data["micros"], text, data["session"], data["stamp"], fields)
