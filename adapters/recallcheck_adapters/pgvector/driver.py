"""Row operations as SQL. Every value travels as a parameter, or as hex digits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from itertools import chain
from operator import itemgetter
from typing import Any

from psycopg import Cursor, sql
from psycopg.errors import UniqueViolation
from psycopg.types.json import Jsonb

from recallcheck.driver import (
    OPERATORS,
    Abilities,
    Collection,
    Driver,
    EngineRefused,
    Group,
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
from recallcheck_adapters.calls import INDEX_SECONDS
from recallcheck_adapters.pgvector.filters import conditions
from recallcheck_adapters.pgvector.rows import copy_blocks, parameters, row_with_vector
from recallcheck_adapters.pgvector.session import Client, Sessions

ABILITIES = Abilities(
    exact_search=True,
    exact_order=True,
    keeps_vectors=True,
    parallel_writes=True,
    conditional_delete=True,
    filters=OPERATORS,
    lacks={"hybrid": "pgvector leaves the fusing of searches to your own SQL"},
)

# By metric: the distance operator, the index's operator class, and the score of a distance.
_METRICS = {
    "cosine": ("<=>", "vector_cosine_ops", "1 - {}"),
    "dot": ("<#>", "vector_ip_ops", "-{}"),
    "l2": ("<->", "vector_l2_ops", "-{}"),
}
_UNFILTERED = Selection()
_COLUMNS = "owner, key, micros, body, session, stamp"
_CHANGING = ("micros", "body", "session", "stamp", "fields", "length", "embedding")
_INSERT = (
    f"INSERT INTO {{table}} (owner, key, {', '.join(_CHANGING)})"
    f" VALUES (%(owner)s, %(key)s, {', '.join(f'%({name})s' for name in _CHANGING)})"
    " ON CONFLICT (owner, key)"
)
_UPSERT = f"{_INSERT} DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _CHANGING)}"
_COPY = f"COPY {{table}} (owner, key, {', '.join(_CHANGING)}) FROM STDIN (FORMAT BINARY)"
_COPY_ROWS = 10  # a COPY that meets a key fails, and costs a line in the server's log
_COPY_BYTES = 8 * 1024 * 1024
_UPDATE = (
    f"UPDATE {{table}} SET {', '.join(f'{name} = %({name})s' for name in _CHANGING)}"
    " WHERE owner = %(owner)s AND key = %(key)s AND stamp = %(expected)s"
)
# Locks are taken in key order, as batches take them, so that the two cannot deadlock.
_DELETE = (
    "DELETE FROM {{table}} WHERE owner = %(owner)s AND key = ANY(ARRAY("
    "SELECT key FROM {{table}} WHERE owner = %(owner)s {} ORDER BY key FOR UPDATE))"
)


def create_index(client: Client, collection: Collection) -> None:
    statement = sql.SQL("CREATE INDEX IF NOT EXISTS {} ON {} USING {} (embedding {})")
    method = index_method(collection)
    names = f"{collection.name}_{method}", collection.name, method, _METRICS[collection.metric][1]
    with client.transaction():
        # A parallel build needs more shared memory than the 64 MB that Docker gives a container.
        client.execute("SET LOCAL max_parallel_maintenance_workers = 0")
        client.execute(statement.format(*map(sql.Identifier, names)) + index_options(collection))


def _one_copy(points: Iterator[Point], sent: list[Point]) -> Iterator[Point]:
    """As many as one call should carry. Each is noted in `sent`."""
    size = 0
    for point in points:
        sent.append(point)
        yield point
        if (size := size + len(point.row.text) + point.vector.nbytes) >= _COPY_BYTES:
            return


class PostgresDriver(Driver):
    abilities = ABILITIES
    _rows_a_turn = 5000

    def __init__(self, sessions: Sessions, collection: Collection) -> None:
        self.collection = collection
        self._sessions = sessions
        self._columns = _COLUMNS + (", vector_send(embedding)" if collection.exact else ", fields")
        self._row: Callable[..., Row] = row_with_vector if collection.exact else Row
        self._table = sql.Identifier(collection.name).as_string()

    def _sql(self, statement: str) -> bytes:
        return statement.format(table=self._table).encode()

    def _read(
        self, statement: str, values: Mapping[str, Any], tuned: bool = False, reuse: bool = False
    ) -> list[tuple[Any, ...]]:
        """Only with `reuse` may it be prepared, which makes its plan depend on earlier calls."""
        options = search_options(self.collection) if tuned else {}
        with self._sessions.pooled() as client, client.transaction() if options else nullcontext():
            for option in options.items():
                client.execute("SELECT set_config(%s, %s, true)", option)
            asked, prepare = self._sql(statement), None if reuse else False
            return client.execute(asked, values, prepare=prepare, binary=True).fetchall()

    def _write(self, statement: str, values: Mapping[str, Any]) -> int:
        with self._sessions.pooled() as client:
            return client.execute(self._sql(statement), values, prepare=False).rowcount

    def upsert(self, points: Sequence[Point]) -> None:
        for batch in write_batches(points, max_rows=2000):
            with self._sessions.pooled() as client, client.cursor() as cursor:
                if len(batch) == 1:
                    cursor.execute(self._sql(_UPSERT), parameters(batch[0]))
                elif len(batch) < _COPY_ROWS or not self._copied(cursor, batch):
                    with client.transaction():
                        cursor.executemany(self._sql(_UPSERT), map(parameters, batch))

    def _upsert_stream(self, points: Iterator[Point]) -> None:
        """The server takes a COPY's first rows while its last are encoded."""
        for first in points:
            sent: list[Point] = []
            with self._sessions.pooled() as client, client.cursor() as cursor:
                is_written = self._copied(cursor, _one_copy(chain([first], points), sent))
            if not is_written:
                self.upsert(sent)

    def _copied(self, cursor: Cursor[Any], points: Iterable[Point]) -> bool:
        """COPY is the fast way in. If a key is there already, it writes nothing."""
        ours: BaseException | None = None
        with suppress(UniqueViolation):
            with cursor.copy(self._sql(_COPY)) as copy:
                try:
                    for block in copy_blocks(points):
                        copy.write(block)
                except BaseException as error:
                    ours = error  # psycopg 3.2.1 raises the server's error in its place
                    raise
            return True
        if ours is not None:
            raise ours
        return False

    def swap(self, point: Point, expected_stamp: str | None) -> bool:
        statement = f"{_INSERT} DO NOTHING" if expected_stamp is None else _UPDATE
        return self._write(statement, parameters(point) | {"expected": expected_stamp}) == 1

    def delete(self, owner: bytes, keys: Sequence[bytes]) -> None:
        self._write(_DELETE.format("AND key = ANY(%(keys)s)"), {"owner": owner, "keys": list(keys)})

    def delete_unchanged(self, owner: bytes, stamps: Mapping[bytes, str]) -> int:
        unchanged = "AND key = ANY(%(keys)s) AND stamp = ANY(%(stamps)s)"  # no two rows share one
        values = {"owner": owner, "keys": list(stamps), "stamps": list(stamps.values())}
        return self._write(_DELETE.format(unchanged), values)

    def delete_owner(self, owner: bytes) -> None:
        self._write(_DELETE.format(""), {"owner": owner})

    def delete_where(self, owner: bytes, where: Group) -> None:
        values: dict[str, Any] = {"owner": owner}
        self._write(_DELETE.format(conditions(Selection(where), values)), values)

    def patch(
        self,
        owner: bytes,
        key: bytes,
        content: tuple[str, Vector] | None,
        fields: Mapping[str, Any],
    ) -> None:
        changes, values = (
            "fields = fields || %(fields)s",
            {"owner": owner, "key": key, "fields": Jsonb(dict(fields))},
        )
        if content is not None:
            changes += ", body = %(body)s, embedding = %(embedding)s"
            values |= {"body": content[0], "embedding": content[1]}
        self._write(
            f"UPDATE {{table}} SET {changes} WHERE owner = %(owner)s AND key = %(key)s", values
        )

    def listing_where(self, owner: bytes, selection: Selection) -> list[SortKey]:
        values: dict[str, Any] = {"owner": owner}
        statement = "SELECT micros, key FROM {table} WHERE owner = %(owner)s"
        found = self._read(statement + conditions(selection, values), values)
        return [SortKey(*columns) for columns in found]

    def listing(self, owner: bytes, longer_than: float | None = None) -> list[SortKey]:
        statement = "SELECT micros, key FROM {table} WHERE owner = %(owner)s"
        if longer_than is not None:
            statement += " AND length > %(length)s"
        found = self._read(statement, {"owner": owner, "length": longer_than})
        return [SortKey(*columns) for columns in found]

    def fetch(self, owner: bytes, keys: Sequence[bytes]) -> list[Row]:
        found = self._read(
            f"SELECT {self._columns} FROM {{table}} WHERE owner = %(owner)s"
            " AND key = ANY(%(keys)s)",
            {"owner": owner, "keys": list(keys)},
        )
        return [self._row(*columns) for columns in found]

    def nearest(self, request: Nearest) -> list[tuple[Row, float]]:
        exact = self.collection.exact
        # No plan changes an exact answer. A filter's best plan depends on its values.
        reuse = exact and request.selection == _UNFILTERED
        found = self._read(*self._search(request, exact), tuned=True, reuse=reuse)
        hits = [(self._row(*columns), score) for *columns, score in found]
        return sorted(hits, key=itemgetter(1), reverse=True) if exact else hits

    def nearest_of_all(self, vector: Vector, limit: int) -> list[tuple[Row, float]]:
        distance, score = self._measures()
        statement = f"SELECT {self._columns}, {score} FROM {{table}}"
        statement += f" ORDER BY {distance} LIMIT %(limit)s"
        found = self._read(statement, {"vector": vector, "limit": limit}, tuned=True)
        return [(self._row(*columns), score) for *columns, score in found]

    def scan(self, owner: bytes | None, page_size: int) -> Iterator[Row]:
        statement = f"SELECT {self._columns} FROM {{table}}"
        if owner is not None:
            statement += " WHERE owner = %(owner)s"
        with (
            self._sessions.pooled() as client,
            client.transaction(),
            client.cursor("scan", binary=True) as cursor,
        ):
            cursor.itersize = page_size
            cursor.execute(self._sql(statement), {"owner": owner})
            yield from (self._row(*columns) for columns in cursor)

    def _measures(self) -> tuple[str, str]:
        """A row's distance from the parameter `vector`, and its score."""
        operator, _, score_of = _METRICS[self.collection.metric]
        distance = f"(embedding {operator} %(vector)s)"
        return distance, score_of.format(distance)

    def _search(self, request: Nearest, exact: bool) -> tuple[str, dict[str, Any]]:
        distance, score = self._measures()
        values = dict(vars(request))
        # As a parameter, the owner would share one prepared plan with users of any size.
        owner = f"decode('{request.owner.hex()}', 'hex')" if exact else "%(owner)s"
        eligible = f"FROM {{table}} WHERE owner = {owner}" + conditions(request.selection, values)
        if request.min_score is not None:
            eligible += f" AND {score} >= %(min_score)s"
        cut = "LIMIT %(limit)s OFFSET %(offset)s"
        if exact:
            # An index serves only the bare operator, so ordering by the score stays exact if
            # someone adds one. The inner query spares the sort every other column.
            best = f"SELECT ctid {eligible} ORDER BY {score} DESC {cut}"
            statement = f"SELECT {self._columns}, {score} FROM {{table}}"
            statement += f" WHERE ctid = ANY(ARRAY({best}))"
        else:
            statement = f"SELECT {self._columns}, {score} {eligible} ORDER BY {distance} {cut}"
        return statement, values

    def build_index(self, usual: Nearest, rows: int) -> str:
        statement, values = self._search(usual, exact=False)
        with self._sessions.pooled(INDEX_SECONDS) as client:
            create_index(client, self.collection)
            client.execute(self._sql("ANALYZE {table}"))
            plan = client.execute(self._sql(f"EXPLAIN {statement}"), values).fetchall()
        if f"Index Scan using {self.collection.name}_hnsw" not in str(plan):
            raise EngineRefused("Postgres's planner does not use the HNSW index")
        return "EXPLAIN of the usual query shows an HNSW index scan"

    def settle(self, requests: Sequence[Nearest], rows: int) -> IndexUse:
        method = index_method(self.collection)
        with self._sessions.pooled(INDEX_SECONDS) as client:
            if method != "none":
                create_index(client, self.collection)
            client.execute(self._sql("ANALYZE {table}"))
        if method == "none":
            return IndexUse(False, "the table has no vector index")
        scan, served = f"Index Scan using {self.collection.name}_{method}", 0
        for request in requests:
            statement, values = self._search(request, exact=False)
            served += scan in str(self._read(f"EXPLAIN {statement}", values, tuned=True))
        counted = f"{served:,} of {len(requests):,} queries"
        return IndexUse(served > 0, f"EXPLAIN shows the {method} index in {counted}")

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
        direction, beyond = ("DESC", "<") if descending else ("ASC", ">")
        columns = _COLUMNS if self.collection.exact else self._columns
        statement = f"SELECT {columns} FROM {{table}} WHERE owner = %(owner)s"
        values: dict[str, Any] = {"owner": owner, "limit": limit, "offset": offset}
        statement += conditions(Selection(where), values)
        if after is not None:
            statement += f" AND (micros, key) {beyond} (%(micros)s, %(key)s)"
            values |= {"micros": after.micros, "key": after.key}
        statement += f" ORDER BY micros {direction}, key {direction}"
        # Told the limit, a planner with no statistics yet sorts all of the user's rows each time.
        statement += " LIMIT (SELECT %(limit)s) OFFSET %(offset)s"
        return [Row(*columns) for columns in self._read(statement, values)]


_HNSW, _IVFFLAT = Parameter(indexes=["hnsw"]), Parameter(indexes=["ivfflat"])
TUNING = Tuning(
    parameters={
        "index": Parameter(["hnsw", "ivfflat", "none"], default="hnsw"),
        **dict.fromkeys(("m", "ef_construction", "ef_search", "max_scan_tuples"), _HNSW),
        "iterative_scan": Parameter(
            ["off", "strict_order", "relaxed_order"], ["hnsw"], default="strict_order"
        ),
        **dict.fromkeys(("lists", "probes"), _IVFFLAT),
        "plan": Parameter(["auto", "index"], ["hnsw", "ivfflat"]),
    },
)


def index_method(collection: Collection) -> str:
    return str(collection.settings.get("index", "hnsw"))


def index_options(collection: Collection) -> sql.Composable:
    """The WITH clause of CREATE INDEX, or nothing."""
    options = [
        sql.SQL("{} = {}").format(sql.Identifier(name), collection.settings[name])
        for name in ("m", "ef_construction", "lists")
        if name in collection.settings
    ]
    return sql.SQL(" WITH ({})").format(sql.SQL(", ").join(options)) if options else sql.SQL("")


def search_options(collection: Collection) -> dict[str, str]:
    """The server's settings for the length of one search."""
    options = {
        f"{index_method(collection)}.{name}": str(collection.settings[name])
        for name in ("ef_search", "max_scan_tuples", "iterative_scan", "probes")
        if name in collection.settings
    }
    if collection.settings.get("plan") == "index":
        options["enable_sort"] = "off"  # every other plan sorts by distance
    return options
