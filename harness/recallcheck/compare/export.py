"""A user's memories and queries, read whole and checked before any engine starts."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from recallcheck.compare import cells
from recallcheck.compare.cells import Times
from recallcheck.compare.json_records import json_records
from recallcheck.compare.queries import Query, fit_filters, fit_sessions, read_where
from recallcheck.compare.records import (
    MEMORY_FIELDS,
    PAYLOAD,
    QUERY_FIELDS,
    RECORDS,
    Columns,
    Place,
    Record,
    chunks_of,
    folded,
    lines_of,
    listed,
    present,
)
from recallcheck.compare.tables import PARQUET_MAGIC, parquet_records, table_records
from recallcheck.compare.vectors import Progress, VectorName, Vectors, fill_in
from recallcheck.model import limits
from recallcheck.model import validation as valid
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import Vector
from recallcheck.model.time import system_clock
from recallcheck.model.values import Memory

_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xd0\xcf\x11\xe0")


class Row(NamedTuple):
    place: Place
    fields: dict[str, Any]  # those that have a value
    others: dict[str, Any]
    untyped: frozenset[str]  # the keys of `others` that were a table's cells
    keys: list[str]  # as the file has them, with those of its metadata


def read_rows(path: Path, columns: Columns, notes: list[str]) -> Iterator[Row]:
    unseen, count = dict(columns.mapped), 0
    for record in _records(path, columns, notes):
        try:
            row = _as_row(record, columns)
        except InvalidInput as error:
            raise record.place.error(error) from None
        unseen = {field: column for field, column in unseen.items() if field not in row.fields}
        count += 1
        columns.note(row.keys)
        yield row
    if count and unseen:
        name, column = unseen.popitem()
        cause = f"no row has a value in {column!r}, which {columns.flag} {name} names"
        raise Place(str(path), None).error(f"{cause}. The keys are {listed(columns.seen)}")


def _records(path: Path, columns: Columns, notes: list[str]) -> Iterator[Record]:
    name, suffix = str(path), path.suffix.lower()

    def as_a_table() -> None:
        if columns.records is not None:
            cause = f"it is a table, and {columns.option(RECORDS, columns.records)} is for JSON"
            raise Place(name, None).error(cause)

    try:
        with path.open("rb") as file:
            if file.peek().startswith(PARQUET_MAGIC) or suffix == ".parquet":
                as_a_table()
                yield from parquet_records(file, name, columns)
                return
            if file.peek().startswith(_PACKED):
                cause = "it is an archive or a workbook; unpack it, or save it as CSV"
                raise Place(name, None).error(cause)
            rest = chunks_of(file, name)
            first = next(rest, "")
            chunks = chain([first] if first else [], rest)
            looks_like_json = first.lstrip()[:1] in "[{" and suffix not in (".csv", ".tsv")
            if looks_like_json or suffix in (".json", ".jsonl", ".ndjson") or not first.strip():
                yield from json_records(chunks, name, columns, notes)
            else:
                as_a_table()
                yield from table_records(lines_of(chunks, name), name, columns, notes)
    except OSError as error:
        raise Place(name, None).error(f"it cannot be read: {error.strerror}") from None


def _as_row(record: Record, columns: Columns) -> Row:
    others, keys = dict(record.values), list(record.values)
    fields = _take_fields(others, columns)
    untyped = set(others if record.untyped else ())

    def lift(nested: dict[str, Any], container: str) -> None:
        """The keys of an object are read as columns, where the record has no such field."""
        keys.extend(nested)
        wanted = [key for key in nested if columns.field_of(key) not in (None, *fields)]
        for field, key in columns.assign(wanted).items():
            if not _is_absent(nested[key]):
                fields[field] = nested.pop(key)
        for key, value in nested.items():
            if others.get(key) not in (None, value):
                cause = f"has one value as a column and another in {container}"
                raise InvalidInput(f"{key!r:.60} {cause}")
        others.update(nested)
        untyped.difference_update(nested)

    # Qdrant and mem0 keep all in a payload. Chroma and LangChain keep much among the metadata.
    if not {columns.text, "user_id"} <= fields.keys() and (payload := _take_payload(others)):
        others = present(others)  # Qdrant's client adds shard_key and the like, as null
        lift(payload, PAYLOAD)
    if "metadata" in fields:
        lift(dict(cells.mapping(fields["metadata"], "metadata")), "metadata")
    nested_data = "data" not in record.values and isinstance(others.get("data"), str)
    if nested_data and columns.text not in (*fields, *columns.mapped):  # mem0's name for the text
        fields[columns.text] = others.pop("data")
    return Row(record.place, fields, others, frozenset(untyped & others.keys()), keys)


def _take_payload(values: dict[str, Any]) -> dict[str, Any]:
    """A column of that name which holds no object is ordinary metadata."""
    for key in [key for key in values if folded(key) == PAYLOAD]:
        try:
            payload = dict(cells.mapping(values[key], key))
        except InvalidInput:
            if isinstance(values[key], str) and values[key].startswith('{"'):
                raise
        else:
            del values[key]
            return payload
    return {}


def _take_fields(values: dict[str, Any], columns: Columns) -> dict[str, Any]:
    taken = {field: values.pop(column) for field, column in columns.assign(values).items()}
    return {
        field: value
        for field, value in taken.items()
        if not _is_absent(value) or (field == columns.text and value == "")
    }


def _is_absent(value: object) -> bool:
    if isinstance(value, str | list):
        return not value
    return value is None or (isinstance(value, float) and math.isnan(value))


NO_USER = "(no user)"


@dataclass(frozen=True)
class Export:
    memories: list[Memory]
    vectors: Vector  # a row for each memory
    queries: list[Query]
    query_vectors: Vector
    notes: list[str]


@dataclass(frozen=True)
class Sources:
    memories: Path
    queries: Path
    memory_columns: Sequence[str] = ()  # FIELD=COLUMN
    query_columns: Sequence[str] = ()
    model: str | None = None
    vector: str | None = None  # among named ones


def read_export(sources: Sources, progress: Progress) -> Export:
    notes: list[str] = []
    memory_columns = Columns(MEMORY_FIELDS, "content", "--column", sources.memory_columns)
    query_columns = Columns(QUERY_FIELDS, "query", "--query-column", sources.query_columns)
    name = VectorName(sources.vector)
    query_vectors, vectors = Vectors(name), Vectors(name)
    queries = _read_queries(sources.queries, query_columns, memory_columns, query_vectors, notes)
    rows = progress(read_rows(sources.memories, memory_columns, notes), "Reading", None)
    dated = any(query.since or query.until for query in queries)
    memories, untyped = _read_memories(rows, memory_columns, vectors, dated)
    if not memories:
        raise Place(str(sources.memories), None).error("it has no memories")
    if sources.vector is not None and not name.seen:
        cause = "it has no named vectors for --vector to choose from; name a column with --column"
        raise Place(str(sources.memories), None).error(f"{cause} embedding=COLUMN")
    memories = _fit_users(memories, vectors.places, queries, memory_columns, notes)
    queries, memories = fit_sessions(queries, memories, vectors.places, notes)
    queries = fit_filters(queries, memories, untyped, notes)
    fill_in(vectors, query_vectors, sources.model, progress, notes)
    return Export(memories, vectors.matrix(), queries, query_vectors.matrix(), notes)


def _read_queries(
    path: Path, columns: Columns, memory_columns: Columns, vectors: Vectors, notes: list[str]
) -> list[Query]:
    queries: list[Query] = []
    ignored: dict[str, None] = {}
    window = {name: Times(name) for name in ("since", "until")}
    for number, row in enumerate(read_rows(path, columns, notes), 1):
        try:
            text = _text(row, columns)
            where = read_where(row.fields.get("where"))
            named = [key for key in where if memory_columns.field_of(key) == "user_id"]
            users = [where.pop(key) for key in named if not isinstance(where[key], dict)]
            users += [row.fields["user_id"]] if "user_id" in row.fields else []
            names = {cells.identifier(user, "user_id") for user in users} or {NO_USER}
            if len(names) > 1:
                raise InvalidInput("user_id and where name different users")
            query_id = cells.identifier(row.fields.get("id", number), "id")
            if (session := row.fields.get("session_id")) is not None:
                session = cells.identifier(session, "session_id")
            queries.append(query := Query(query_id, names.pop(), text, where, row.place, session))
            if any(memory_columns.field_of(one.key) == "user_id" for one in query.conditions):
                raise InvalidInput("where can name the user only by an equality that always holds")
            for name, times in window.items():
                times.add(row.fields.get(name), row.place)
            advice = partial(_advice, row, columns, "embedding")
            vectors.add(row.fields.get("embedding"), text, row.place, advice)
        except InvalidInput as error:
            raise row.place.error(error) from None
        ignored |= dict.fromkeys(row.others)
    if not queries:
        raise Place(str(path), None).error("it has no queries")
    bounds = zip(queries, window["since"].finish(), window["until"].finish(), strict=True)
    queries = [replace(query, since=since, until=until) for query, since, until in bounds]
    _refuse_repeats([(query.user, query.id) for query in queries], vectors.places)
    if ignored:
        notes.append(f"{path}: these columns have no effect: {', '.join(ignored):.200}.")
    return queries


def _read_memories(
    rows: Iterable[Row], columns: Columns, vectors: Vectors, dated: bool
) -> tuple[list[Memory], set[str]]:
    """The memories, and the keys of their metadata that came as a table's cells."""
    read, times = [], Times()
    untyped: set[str] = set()
    for number, row in enumerate(rows, 1):
        try:
            text = _text(row, columns)
            memory_id = cells.identifier(row.fields.get("id", f"row-{number}"), "id")
            user = cells.identifier(row.fields.get("user_id", NO_USER), "user_id")
            metadata = _metadata(row, columns)
            if dated and "created_at" not in row.fields:
                cause = "it has no created_at, which a query's since or until needs"
                raise InvalidInput(f"{cause}: {_advice(row, columns, 'created_at')}")
            times.add(row.fields.get("created_at"), row.place)
            advice = partial(_advice, row, columns, "embedding")
            vectors.add(row.fields.get("embedding"), text, row.place, advice)
        except InvalidInput as error:
            raise row.place.error(error) from None
        read.append((memory_id, user, text, metadata))
        untyped |= row.untyped
    now = system_clock()
    memories = [
        Memory(memory_id=key, user_id=user, content=text, created_at=time or now, metadata=metadata)
        for (key, user, text, metadata), time in zip(read, times.finish(), strict=True)
    ]
    _refuse_repeats([(memory.user_id, memory.memory_id) for memory in memories], vectors.places)
    return memories, untyped


def _text(row: Row, columns: Columns) -> str:
    text = row.fields.get(columns.text)
    if text == "" and "embedding" not in row.fields:
        cause = "its text is empty, and it has no embedding"
        raise InvalidInput(f"{cause}: {_advice(row, columns, 'embedding')}")
    if text is None or isinstance(text, dict | list):
        cause = "none of its keys is a name for the text"
        if text is not None:
            cause = "it has a list or an object where the text should be"
        elif columns.text in map(columns.field_of, [*row.keys, *columns.seen]):
            cause = "it has no text"
        elif _wrappers(row, columns):
            cause += ", or for a list of records"
        raise InvalidInput(f"{cause}: {_advice(row, columns, columns.text)}")
    if isinstance(text, int | float) and not isinstance(text, bool):
        text = str(text)
    valid.text(text, columns.text)
    return str(text)


def _metadata(row: Row, columns: Columns) -> Any:
    try:
        if metadata := _as_json(row.others):
            valid.json_value(metadata, "metadata", limits.METADATA_BYTES)
    except InvalidInput as error:
        # A vector under a name that is not known counts as metadata, and may be too large for it.
        raise InvalidInput(f"{error}{_offers(row, columns, 'embedding')}") from None
    return metadata


def _advice(row: Row, columns: Columns, field: str) -> str:
    offers = _offers(row, columns, field)
    return f"{columns.how_to_name(field)}. Its keys are {listed(row.keys)}{offers}"


def _offers(row: Row, columns: Columns, field: str) -> str:
    if field == "embedding" and field not in row.fields:
        vectors = (key for key, value in row.others.items() if _is_like_a_vector(value))
        return columns.offers(field, "the vector", vectors)
    if field != columns.text:
        return ""
    offers = columns.offers(RECORDS, "the records", _wrappers(row, columns))
    if columns.text == "content" and "metadata" not in row.fields:
        objects = (key for key, value in row.others.items() if _has_a_string(value))
        offers += columns.offers("metadata", "the text among its keys", objects)
    return offers


def _wrappers(row: Row, columns: Columns) -> list[str]:
    """The keys that hold nothing but objects."""
    return [
        key
        for key, value in row.others.items()
        if not columns.records and (held := _members(value))
        if all(isinstance(one, dict) for one in held)
    ]


def _members(value: object) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def _has_a_string(value: object) -> bool:
    return isinstance(value, dict) and any(isinstance(one, str) for one in value.values())


def _is_like_a_vector(value: object) -> bool:
    try:
        return bool(cells.named_vectors(value)) or cells.vector(value).size >= max(
            2, limits.MIN_DIM
        )
    except InvalidInput:
        return False


def _as_json(value: Any, depth: int = 0) -> Any:
    """Parquet has more types than JSON, and a data frame writes NaN for what is missing."""
    if depth > limits.NESTING or isinstance(value, str | int | None):
        return value
    if isinstance(value, dict):
        return {key: _as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item, depth + 1) for item in value]
    if isinstance(value, float | Decimal):
        return None if math.isnan(value) else float(value)
    if isinstance(value, date):
        return value.isoformat()
    return _as_json(value.tolist(), depth) if hasattr(value, "tolist") else str(value)


def _refuse_repeats(
    keys: Sequence[tuple[str, str]], places: Sequence[Place], why: str = ""
) -> None:
    seen: dict[tuple[str, str], int] = {}
    for index, key in enumerate(keys):
        if (first := seen.setdefault(key, index)) != index:
            cause = f"the id {key[1]!r:.80} is repeated from {places[first].position}{why}"
            raise places[index].error(cause)


def _fit_users(
    memories: list[Memory],
    places: Sequence[Place],
    queries: Sequence[Query],
    columns: Columns,
    notes: list[str],
) -> list[Memory]:
    users = {memory.user_id for memory in memories}
    if all(query.user == NO_USER for query in queries) and users != {NO_USER}:
        why = ", and the queries name no user to tell the two apart"
        _refuse_repeats([(NO_USER, memory.memory_id) for memory in memories], places, why)
        if len(users) > 1:
            notes.append("No query names a user, so each searches the memories of all users.")
        return [replace(memory, user_id=NO_USER) for memory in memories]
    strangers = [query for query in queries if query.user not in users]
    if nameless := [query for query in strangers if query.user == NO_USER]:
        raise nameless[0].place.error("it has no user_id, though other queries and all memories do")
    if len(strangers) == len(queries):
        hint = f"; the memories' keys are {listed(columns.seen)}. Name their user with "
        hint += columns.option("user_id")
        cause = f"no memory belongs to {queries[0].user!r:.80}, or to any other query's user{hint}"
        raise queries[0].place.error(cause)
    spellings: dict[str, str] = {}
    for user in sorted(users | {query.user for query in queries}):
        if (other := spellings.setdefault(user.strip().casefold(), user)) != user:
            notes.append(
                f"{other!r:.80} and {user!r:.80} differ in case or spaces, so are two users."
            )
            break
    if NO_USER in users and all(query.user != NO_USER for query in queries):
        count = sum(memory.user_id == NO_USER for memory in memories)
        notes.append(
            f"{count:,} of {len(memories):,} memories have no user, so no query sees them."
        )
    return memories
