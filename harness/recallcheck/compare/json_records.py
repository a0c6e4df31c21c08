"""Records from JSON or JSON Lines.

`json` parses every value. Only the lists and objects around the records are walked here, so
that a large document is never held whole and each record has a line.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from recallcheck.compare import cells
from recallcheck.compare.records import (
    PAYLOAD,
    RECORD_CHARACTERS,
    RECORDS,
    TOO_LONG,
    Columns,
    Place,
    Record,
    folded,
    listed,
    present,
)
from recallcheck.model.errors import InvalidInput
from recallcheck.model.validation import unique_keys

_WRAPPERS = (
    "results",
    "memories",
    "queries",
    "data",
    "items",
    "records",
    "rows",
    "points",
    "result",
)
_INHERITED = ("user_id", "where")  # from a wrapper, by the records that have none of their own
# The parallel lists of Chroma's get().
_LISTS = {"ids": "id", "documents": "document", "embeddings": "embedding", "metadatas": "metadata"}
_SPACE = re.compile(r"[ \t\n\ufeff]*")
_LOOKAHEAD = 64  # a number that ends nearer than this to the end of a chunk may go on in the next
_DEEPEST = 3  # a list of Qdrant's pages, each a list of points beside an offset
_DECODER = json.JSONDecoder(object_pairs_hook=unique_keys)


class _Cursor:
    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self._chunks, self._name = chunks, name
        self._text, self._at, self._line = "", 0, 1
        self.passed = 0  # characters

    @property
    def place(self) -> Place:
        self.peek()
        return Place(self._name, self._line)

    def _read_more(self) -> bool:
        if chunk := next(self._chunks, ""):
            self._text, self._at = self._text[self._at :] + chunk, 0
        return bool(chunk)

    def _move_to(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self.passed += end - self._at
        self._at = end

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space is not None
            self._move_to(space.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, expected: str, inside: Place) -> str:
        if not (found := self.peek()) or found not in expected:
            raise self._broken(inside, f"expecting {' or '.join(expected)}", self._at)
        self._move_to(self._at + 1)
        return found

    def value(self, inside: Place, too_long: Callable[[], InvalidInput] | None = None) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                at_edge = error.pos + _LOOKAHEAD > len(self._text) or "Unterminated" in error.msg
                if at_edge and len(self._text) - self._at > RECORD_CHARACTERS:
                    raise too_long() if too_long else inside.error(TOO_LONG) from None
                if not (at_edge and self._read_more()):
                    cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
                    raise self._broken(inside, cause, error.pos) from None
            except RecursionError:
                raise inside.error("it is nested too deeply") from None
            except ValueError as error:
                raise inside.error(error) from None
            else:
                if end - self._at > RECORD_CHARACTERS:
                    raise too_long() if too_long else inside.error(TOO_LONG)
                if end + _LOOKAHEAD <= len(self._text) or not self._read_more():
                    self._move_to(end)
                    return value

    def _broken(self, inside: Place, cause: str, position: int) -> InvalidInput:
        line = self._line + self._text.count("\n", self._at, position)
        where = "" if line == inside.line else f" on line {line}"
        where = " at the end of the file" if position >= len(self._text) else where
        return inside.error(f"what starts here is not valid JSON: {cause}{where}")

    def elements(self, opening: str, closing: str) -> Iterator[Place]:
        """Stops at each element of a list or object, for the caller to read."""
        inside = self.place
        self.take(opening, inside)
        if self.peek() == closing:
            self.take(closing, inside)
            return
        while True:
            yield self.place
            if self.take("," + closing, inside) == closing:
                return


@dataclass
class _Object:
    place: Place
    values: dict[str, Any] = field(default_factory=dict)
    lists: dict[str, list[Place]] = field(default_factory=dict)  # those that may hold records
    result: "_Object | None" = None  # what Qdrant's REST API wraps its answer in


def json_records(
    chunks: Iterator[str], name: str, columns: Columns, notes: list[str]
) -> Iterator[Record]:
    reader = _Reader(_Cursor(chunks, name), columns)
    yield from reader.records()
    if reader.next_page is not None:
        notes.append(f"{name} may be only a part: its last page names an offset for the next.")


class _Reader:
    def __init__(self, cursor: _Cursor, columns: Columns) -> None:
        self._cursor, self._columns = cursor, columns
        self.next_page: object = None  # of Qdrant's scroll

    def records(self) -> Iterator[Record]:
        while self._cursor.peek():
            yield from self._of_value(self._cursor.place, 0)

    def _of_value(self, place: Place, depth: int) -> Iterator[Record]:
        cursor = self._cursor
        if cursor.peek() == "{":
            start, found = cursor.passed, self._object(place)
            if (records := self._within(found.result or found, found)) is not None:
                yield from records
            elif cursor.passed - start > RECORD_CHARACTERS:
                raise self._too_long(place, found.values)
            else:
                yield Record(place, found.values)
        elif cursor.peek() == "[" and depth < _DEEPEST:
            is_page = False  # the client's scroll() gives the points, then the next offset
            for number, inner in enumerate(cursor.elements("[", "]"), 1):
                if is_page and number == 2 and cursor.peek() not in "[{":
                    self.next_page = cursor.value(inner)
                else:
                    is_page = cursor.peek() == "["
                    yield from self._of_value(inner._replace(record=number), depth + 1)
        elif depth > 1:
            raise place.error(
                "a row that is a list has no column names; from pandas, use another orient"
            )
        else:
            yield _record(place, cursor.value(place), self._columns)

    def _keys(self, found: _Object) -> Iterator[str]:
        """Stops at each value of an object, for the caller to read."""
        cursor, place = self._cursor, found.place
        for _ in cursor.elements("{", "}"):
            if not isinstance(key := cursor.value(place), str):
                cause = "what starts here is not valid JSON: a key must be in double quotes"
                raise place.error(cause)
            if key in found.values:
                raise place.error(f"the key {key!r:.60} appears twice in one object")
            cursor.take(":", place)
            yield key

    def _object(self, place: Place, outermost: bool = True) -> _Object:
        cursor, columns, found = self._cursor, self._columns, _Object(place)
        values, may_be_frame = found.values, outermost
        for key in self._keys(found):
            start = cursor.peek()
            may_be_frame = may_be_frame and start == "{"
            if start in ("[", "{") and columns.holds_records(key):
                values[key], found.lists[key] = [], []
                for number, (inner, item) in enumerate(self._named_records(place), 1):
                    values[key].append(self._packed_item(key, item, None))
                    found.lists[key].append(inner._replace(record=number))
            elif start == "[" and _may_hold_records(key, values, columns):
                values[key], found.lists[key] = [], []
                titles = values.get("columns") if key == "data" else None
                for number, inner in enumerate(cursor.elements("[", "]"), 1):
                    values[key].append(self._packed_item(key, cursor.value(inner), titles))
                    found.lists[key].append(inner._replace(record=number))
            elif start == "{" and key == "result" and outermost:
                result = self._object(cursor.place, outermost=False)
                values[key] = result.values
                found.result = result if "points" in result.lists else None
            elif may_be_frame:  # a column, which may be as long as the file, or a row
                part = _Object(place)
                for label in self._keys(part):
                    cell = self._packed(key, cursor.value(place))
                    part.values[label] = self._packed(label, cell)
                values[key] = part.values
            else:
                values[key] = cursor.value(place, partial(self._too_long, place, [*values, key]))
        return found

    def _too_long(self, place: Place, keys: Iterable[str]) -> InvalidInput:
        return place.error(
            f"{TOO_LONG} for one record. Its keys include {listed(keys)}. "
            f"If one holds the records, pass {self._columns.option(RECORDS)}"
        )

    def _named_records(self, place: Place) -> Iterator[tuple[Place, Any]]:
        """A list of them, or an object of them by id."""
        cursor, columns = self._cursor, self._columns
        if cursor.peek() == "[":
            yield from ((inner, cursor.value(inner)) for inner in cursor.elements("[", "]"))
            return
        for label in self._keys(by_id := _Object(place)):
            by_id.values[label] = None
            inner = cursor.place
            if not isinstance(item := cursor.value(inner), dict):
                cause = f"{columns.records!r:.60} is no list of records, nor an object of them"
                raise inner.error(f"{cause}; its keys include {listed(by_id.values)}")
            has_id = "id" in columns.mapped or "id" in map(columns.field_of, item)
            yield inner, item if has_id else item | {"id": label}

    def _packed(self, column: object, value: Any) -> Any:
        """A vector as an array, in an eighth of the room. A bad one is reported later."""
        if isinstance(column, str) and self._columns.field_of(column) == "embedding":
            if isinstance(value, dict):
                return {name: _as_array(each) for name, each in value.items()}
            return _as_array(value)
        return value

    def _packed_item(self, key: str, item: Any, titles: object) -> Any:
        if isinstance(item, dict):
            return {column: self._packed(column, value) for column, value in item.items()}
        if isinstance(item, list) and isinstance(titles, list) and len(item) == len(titles):
            return list(map(self._packed, titles, item))
        return _as_array(item) if key == "embeddings" else item

    def _within(self, found: _Object, outer: _Object) -> Iterator[Record] | None:
        """The records that an object wraps. None if it is a record itself."""
        place, values, lists, columns = found.place, found.values, found.lists, self._columns
        if columns.records is not None:
            if named := list(filter(columns.holds_records, lists)):
                return self._wrapped(found, named)
            option = columns.option(RECORDS, columns.records)
            raise place.error(
                f"it has no list or object for {option}. Its keys are {listed(values)}"
            )
        if _is_one_record(outer.values, found.lists, columns):
            return None
        if "ids" in lists:
            return _of_parallel_lists(place, values, lists)
        if (frame := _frame(found, columns)) is not None:
            return _of_frame(place, *frame, columns)
        own = "queries" if columns.text == "query" else "memories"
        wrappers = [key for key in lists if key not in _LISTS]
        wrappers = [key for key in wrappers if folded(key) == own] or wrappers
        return self._wrapped(found, wrappers) if wrappers else None

    def _wrapped(self, found: _Object, wrappers: list[str]) -> Iterator[Record]:
        values, lists, columns = found.values, found.lists, self._columns
        if len(wrappers) > 1:
            raise found.place.error(
                f"both {wrappers[0]!r:.60} and {wrappers[1]!r:.60} could hold the records; "
                f"choose with {columns.option(RECORDS)}"
            )
        columns.note(values)
        self.next_page = values.get("next_page_offset")
        shared = {key: values[key] for key in values if columns.field_of(key) in _INHERITED}
        return (
            _inheriting(_record(inner, value, columns), shared, columns)
            for inner, value in zip(lists[wrappers[0]], values[wrappers[0]], strict=True)
        )


def _as_array(value: object) -> object:
    with suppress(InvalidInput):
        return cells.vector(value) if isinstance(value, list) and value else value
    return value


def _record(place: Place, value: object, columns: Columns) -> Record:
    if isinstance(value, str) and place.record is not None:
        return Record(place, {columns.mapped.get(columns.text, columns.text): value})
    if not isinstance(value, dict):
        raise place.error(f"a record must be a JSON object, not {type(value).__name__}")
    return Record(place, value)


def _frame(found: _Object, columns: Columns) -> tuple[list[Any], list[dict[str, Any]]] | None:
    """The index and the rows, if the object is what pandas' to_json() makes of a data frame."""
    values, titles = found.values, found.values.get("columns")
    if "data" in found.lists:
        rows = values["data"]
        if isinstance(titles, list) and rows and isinstance(rows[0], list):  # orient="split"
            for inner, row in zip(found.lists["data"], rows, strict=True):
                if not isinstance(row, list) or len(row) != len(titles):
                    raise inner.error(f"it is not a list of {len(titles)} cells, one for a column")
            if len(set(titles := list(map(str, titles)))) < len(titles):
                raise found.place.error("two of its columns have the same name")
            index = values["index"] if isinstance(values.get("index"), list) else []
            return index, [dict(zip(titles, row, strict=True)) for row in rows]
        schema = values.get("schema")
        if isinstance(schema, dict) and _all_objects(rows):  # orient="table"
            unnamed = schema.get("primaryKey") == ["index"]
            return [row.pop("index", None) for row in rows] if unnamed else [], rows
    parts = list(values.values())
    if not parts or not _all_objects(parts):
        return None
    if any(columns.field_of(key) or columns.may_hold_text(key) for key in values):
        # orient="columns", the default. A lone point is objects too, but with other keys in each.
        alike = len(parts) > 1 and all(part.keys() == parts[0].keys() for part in parts)
        if alike or columns.text in map(columns.field_of, values):
            index = list({label: None for part in parts for label in part})
            return index, [{key: values[key].get(label) for key in values} for label in index]
    elif any(map(columns.may_hold_text, parts[0])):  # orient="index"
        return list(values), parts
    return None


def _all_objects(values: Sequence[object]) -> bool:
    return all(isinstance(value, dict) for value in values)


def _of_frame(
    place: Place, index: list[Any], rows: list[dict[str, Any]], columns: Columns
) -> Iterator[Record]:
    """The index gives the ids if no column does, unless it repeats or only counts the rows."""
    labels = list(map(str, index))
    has_ids = "id" in columns.mapped or any("id" in map(columns.field_of, row) for row in rows)
    by_index = (
        not has_ids
        and len(set(labels)) == len(labels) == len(rows)
        and labels != list(map(str, range(len(rows))))
    )
    for number, row in enumerate(rows):
        values = present(row) | ({"id": labels[number]} if by_index else {})
        yield Record(place._replace(record=number + 1), values)


def _inheriting(record: Record, shared: dict[str, Any], columns: Columns) -> Record:
    own = set(map(columns.field_of, record.values))
    lacking = {key: value for key, value in shared.items() if columns.field_of(key) not in own}
    return record._replace(values=lacking | record.values)


def _may_hold_records(key: str, earlier: dict[str, Any], columns: Columns) -> bool:
    return (folded(key) in _WRAPPERS or key in _LISTS) and not _has_text(earlier, columns)


def _has_text(values: dict[str, Any], columns: Columns) -> bool:
    return any(
        isinstance(value, str) and columns.field_of(key) == columns.text
        for key, value in values.items()
    )


def _is_one_record(
    values: dict[str, Any], places: dict[str, list[Place]], columns: Columns
) -> bool:
    """A row whose text is missing, or a number, may have a list that is named like a wrapper's."""
    own = {columns.field_of(key): value for key, value in values.items() if key not in _LISTS}
    if places and not any(places.values()) and own.keys() & {"id", "embedding", columns.text}:
        return True
    return (
        _has_text(values, columns)
        or isinstance(own.get(columns.text), int | float)
        or isinstance(own.get("embedding"), list)
        or (isinstance(values.get(PAYLOAD), dict) and isinstance(own.get("id"), str | int))
    )


def _of_parallel_lists(
    place: Place, values: dict[str, Any], places: dict[str, list[Place]]
) -> Iterator[Record]:
    lists = {key: values[key] for key in _LISTS if values.get(key) is not None}
    for key, items in lists.items():
        if key not in places:
            raise place.error(f"{key} must be a list; write an array with its tolist()")
        if len(items) != len(lists["ids"]):
            raise place.error(f"it has {len(lists['ids']):,} ids but {len(items):,} {key}")
    for index, inner in enumerate(places["ids"]):
        yield Record(inner, {_LISTS[key]: items[index] for key, items in lists.items()})
