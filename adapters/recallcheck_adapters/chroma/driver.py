"""Row operations on a Chroma collection."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from secrets import token_hex
from typing import Any, NamedTuple

import numpy as np

from recallcheck.driver import (
    Abilities,
    Collection,
    EngineRefused,
    Group,
    IndexUse,
    Nearest,
    Point,
    RevisionDriver,
    Row,
    Selection,
    SortKey,
    Vector,
    chunks,
    write_batches,
)
from recallcheck_adapters.chroma.filters import FIELD, FILTERS, combined, selected
from recallcheck_adapters.chroma.link import Link
from recallcheck_adapters.conversions import (
    joined_key,
    keys_of,
    score_of_squared_distance,
    split_key,
    widened_for_floats,
)


class Layout(NamedTuple):
    """A row as text and metadata. Each metadata key costs every write and read a SQL row."""

    texts: str  # the name of the column that holds the text
    write: Callable[[Row], tuple[str, dict[str, Any]]]
    read: Callable[[str, str, Mapping[str, Any]], Row]  # from the id, the text and the metadata


def _write_native(row: Row) -> tuple[str, dict[str, Any]]:
    fields = {FIELD + key: value for key, value in row.fields.items()}
    own = {"owner": row.owner.hex(), "micros": row.micros, "session": row.session}
    return row.text, own | fields


def _read_native(joined: str, text: str, data: Mapping[str, Any]) -> Row:
    fields = {key[len(FIELD) :]: value for key, value in data.items() if key.startswith(FIELD)}
    return Row(*split_key(joined), data["micros"], text, data["session"], fields=fields)


def _write_normalized(row: Row) -> tuple[str, dict[str, Any]]:
    data = {"owner": row.owner.hex(), "micros": row.micros, "stamp": row.stamp}
    return f"{row.session}\n{row.body}", data  # JSON holds no line break


def _read_normalized(joined: str, uri: str, data: Mapping[str, Any]) -> Row:
    session, _, body = uri.partition("\n")
    text, vector = Row.split_body(body, exact=True)
    return Row(*split_key(joined), data["micros"], text, session, data["stamp"], vector=vector)


NATIVE = Layout("documents", _write_native, _read_native)
# Chroma indexes a document's every trigram, which for an encoded vector is most of a write's time.
# A URI is kept as it is, and left out of a read of the metadata.
NORMALIZED = Layout("uris", _write_normalized, _read_normalized)


_NO_ORDER = "Chroma cannot order rows"
ABILITIES = Abilities(
    parallel_writes=True,
    nested_fields=False,
    filters=FILTERS,
    lacks={
        "recall_page": _NO_ORDER,
        "recall_after": _NO_ORDER,
        "min_score": "Chroma's query has no threshold",
        "offset": "Chroma's query has no offset",
        "swap": "Chroma has no conditional write",
        "hybrid": "only Chroma Cloud has a hybrid query",
        "second_vector": "a Chroma collection has one dense vector",
    },
)

_REVISION = b""  # the key of the row whose stamp is its owner's revision; no memory has it
_MOST_ROWS = 16_384  # a larger read runs out of SQLite variables
_WRITE_ROWS = 1000  # Chroma takes 5,461, which on a busy machine can outlast the time-out


class ChromaDriver(RevisionDriver):
    abilities = ABILITIES

    def __init__(self, collection: Collection, rows: Any, max_batch: int, link: Link) -> None:
        self.collection = collection
        self._rows, self._link = rows, link
        self._max_batch = max_batch
        self._layout = NORMALIZED if collection.exact else NATIVE
        self._texts = self._layout.texts

    def upsert(self, points: Sequence[Point]) -> None:
        # A request has room for a revision beside each of its rows.
        for batch in write_batches(points, min(_WRITE_ROWS, self._max_batch // 2)):
            self._link.call(self._write, batch)

    def _write(self, points: Sequence[Point]) -> None:
        """Each attempt has new revisions: one that failed may have landed, and been read."""
        batch = [*points, *self._revisions(points)]
        texts, metadatas = zip(*(self._layout.write(point.row) for point in batch), strict=True)
        self._rows.upsert(
            ids=[joined_key(point.row.owner, point.row.key) for point in batch],
            embeddings=[point.vector for point in batch],
            metadatas=list(metadatas),
            **{self._texts: list(texts)},
        )

    def _revisions(self, points: Sequence[Point]) -> list[Point]:
        """Chroma applies a request in one transaction, so these change just when the rows do."""
        owners = dict.fromkeys(point.row.owner for point in points if point.row.vector)
        filler = np.eye(1, self.collection.dim, dtype=np.float32)[0]
        return [Point(Row(o, _REVISION, 0, "{}", stamp=token_hex(8)), filler, 1.0) for o in owners]

    def revision(self, owner: bytes) -> str | None:
        return next((row.stamp for row in self.fetch(owner, [_REVISION])), None)

    def delete(self, owner: bytes, keys: Sequence[bytes]) -> None:
        self._link.call(self._rows.delete, ids=[joined_key(owner, key) for key in keys])

    def delete_owner(self, owner: bytes) -> None:
        self._link.call(self._rows.delete, where={"owner": owner.hex()})

    def delete_where(self, owner: bytes, where: Group) -> None:
        wanted = selected(owner, Selection(where))
        self._link.call(self._rows.delete, where=wanted)

    def patch(
        self,
        owner: bytes,
        key: bytes,
        content: tuple[str, Vector] | None,
        fields: Mapping[str, Any],
    ) -> None:
        changes: dict[str, Any] = {}
        if content is not None:
            changes |= {"documents": [content[0]], "embeddings": [content[1]]}
        if fields:
            changes["metadatas"] = [{FIELD + name: value for name, value in fields.items()}]
        self._link.call(self._rows.update, ids=[joined_key(owner, key)], **changes)

    def listing(self, owner: bytes, longer_than: float | None = None) -> list[SortKey]:
        assert longer_than is None, "only an exact search asks by length"
        return self._listing(owner)

    def listing_between(self, owner: bytes, first: int, last: int) -> list[SortKey]:
        first, last = widened_for_floats(first, last)
        return self._listing(owner, {"micros": {"$gte": first}}, {"micros": {"$lte": last}})

    def keys(self, owner: bytes) -> list[bytes]:
        found = self._get(where={"owner": owner.hex()}, include=[])
        return [key for key in keys_of(owner, found["ids"]) if key != _REVISION]

    def stamped(self, owner: bytes, stamps: Sequence[str]) -> list[bytes]:
        found: list[str] = []
        for some in chunks(stamps, _MOST_ROWS // 2):
            found += self._get(where={"stamp": {"$in": list(some)}}, include=[])["ids"]
        return [key for its_owner, key in map(split_key, found) if its_owner == owner]

    def _listing(self, owner: bytes, *narrower: dict[str, Any]) -> list[SortKey]:
        wanted = combined("$and", [{"owner": owner.hex()}, *narrower])
        parts = [self._get(where=wanted, limit=_MOST_ROWS, include=["metadatas"])]
        if len(parts[0]["ids"]) == _MOST_ROWS:
            # Ids alone have no cap. Offsets would skip rows while others delete.
            rest = set(self._get(where=wanted, include=[])["ids"]).difference(parts[0]["ids"])
            for some in chunks(list(rest), _MOST_ROWS):
                parts.append(self._get(ids=list(some), include=["metadatas"]))
        return [
            SortKey(data["micros"], key)
            for part in parts
            for key, data in zip(keys_of(owner, part["ids"]), part["metadatas"], strict=True)
            if key != _REVISION or not self.collection.exact
        ]

    def _get(self, **request: Any) -> Any:
        return self._link.call(self._rows.get, **request)

    def fetch(self, owner: bytes, keys: Sequence[bytes]) -> list[Row]:
        ids = [joined_key(owner, key) for key in keys]
        return self._whole(ids=ids)

    def few(self, owner: bytes, most: int) -> list[Row] | None:
        rows = self._whole(where={"owner": owner.hex()}, limit=most + 1)
        return None if len(rows) > most else [row for row in rows if row.key != _REVISION]

    def scan(self, owner: bytes | None, page_size: int) -> Iterator[Row]:
        wanted, offset = None if owner is None else {"owner": owner.hex()}, 0
        while page := self._whole(where=wanted, limit=page_size, offset=offset):
            yield from page
            offset += page_size

    def containing(self, owner: bytes, part: str) -> list[Row]:
        return self._whole(where={"owner": owner.hex()}, where_document={"$contains": part})

    def _whole(self, **request: Any) -> list[Row]:
        found = self._get(**request, include=[self._texts, "metadatas"])
        return list(map(self._layout.read, found["ids"], found[self._texts], found["metadatas"]))

    def nearest(self, request: Nearest) -> list[tuple[Row, float]]:
        wanted = selected(request.owner, request.selection)
        return self._nearest(request.vector, request.limit, wanted)

    def nearest_of_all(self, vector: Vector, limit: int) -> list[tuple[Row, float]]:
        return self._nearest(vector, limit, None)

    def _nearest(
        self, vector: Vector, limit: int, wanted: dict[str, Any] | None
    ) -> list[tuple[Row, float]]:
        found = self._link.call(
            self._rows.query,
            query_embeddings=[vector],
            n_results=limit,
            where=wanted,
            include=[self._texts, "metadatas", "distances"],
        )
        columns = (found[name][0] for name in ("ids", self._texts, "metadatas"))
        rows = map(self._layout.read, *columns)
        return list(zip(rows, map(self._score, found["distances"][0]), strict=True))

    def build_index(self, usual: Nearest, rows: int) -> str:
        kinds = [kind for kind in ("hnsw", "spann") if self._rows.configuration_json.get(kind)]
        revisions = joined_key(b"", _REVISION)  # how their ids end
        count = sum(not one.endswith(revisions) for one in self._get(include=[])["ids"])
        if not kinds or count < rows:
            raise EngineRefused(f"Chroma reports {count:,} of {rows:,} rows, with index {kinds}")
        return f"{count:,} rows in {kinds[0].upper()}, which serves every Chroma query"

    def settle(self, requests: Sequence[Nearest], rows: int) -> IndexUse:
        return IndexUse(True, self.build_index(requests[0], rows))

    def _score(self, distance: float) -> float:
        if self.collection.metric == "l2":
            return score_of_squared_distance(distance)
        return 1 - distance
