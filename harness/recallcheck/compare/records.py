"""What every input format shares: a file's text, a record's place, and the columns' names."""

import codecs
import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from io import BufferedReader, IncrementalNewlineDecoder
from typing import Any, NamedTuple

from recallcheck.model.errors import InvalidInput

RECORD_CHARACTERS = 16 * 1024 * 1024
TOO_LONG = f"it is longer than the limit of {RECORD_CHARACTERS:,} characters"


class Place(NamedTuple):
    file: str
    line: int | None  # None in a file that has no lines
    record: int | None = None  # given where the line alone does not single it out

    @property
    def position(self) -> str:
        parts = [("line", self.line), ("row" if self.line is None else "record", self.record)]
        return ", ".join(f"{word} {number}" for word, number in parts if number is not None)

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.file, self.position]))

    def error(self, cause: object) -> InvalidInput:
        """The cause may quote a name, an id or a time, but never a memory's text."""
        return InvalidInput(f"{self}: {cause}")


class Record(NamedTuple):
    place: Place
    values: dict[str, Any]
    untyped: bool = False  # every value is text, whatever it stands for


_USER = ("user_id", "user")
_VECTOR = ("embedding", "vector", "embeddings", "vec")
PAYLOAD = "payload"
RECORDS = "records"  # named as a field is, but the key that they are all under
_MOST_KEYS = 20  # in a message
MEMORY_FIELDS = {
    "id": ("id", "memory_id"),
    "user_id": _USER,
    "content": ("content", "text", "document", "memory", "page_content"),
    "created_at": ("created_at", "timestamp"),
    "embedding": _VECTOR,
    "metadata": ("metadata", "cmetadata"),
}
QUERY_FIELDS = {
    "id": ("id", "query_id"),
    "user_id": _USER,
    "query": ("query", "text", "question", "content"),
    "embedding": _VECTOR,
    "where": ("where", "filter", "filters"),
    **{name: (name,) for name in ("session_id", "since", "until")},
}


def present(values: Mapping[str, Any]) -> dict[str, Any]:
    """A column cannot leave a row out, so null is how a typed table says "absent"."""
    return {key: value for key, value in values.items() if value is not None}


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\s_\-\ufeff]+", "", name).casefold()


def is_a_name(key: str) -> bool:
    """A key may be a memory's text, which no message shows."""
    return len(key) <= 40 and key.count(" ") < 2 and key.isprintable()


def listed(keys: Iterable[str], may_show: Callable[[str], object] = is_a_name) -> str:
    every = dict.fromkeys(keys)
    shown = [repr(key) for key in every if may_show(key)][:_MOST_KEYS]
    if hidden := len(every) - len(shown):
        shown.append(f"{hidden:,} not shown")
    return ", ".join(shown) or "none"


class Columns:
    def __init__(
        self, fields: Mapping[str, Sequence[str]], text: str, flag: str, mapping: Sequence[str]
    ) -> None:
        """`mapping` holds the user's FIELD=COLUMN pairs, which were given with `flag`."""
        self.text, self.flag = text, flag
        self.mapped: dict[str, str] = {}
        self.seen: dict[str, None] = {}  # the first keys that the file had
        for pair in mapping:
            field, _, column = (part.strip() for part in pair.partition("="))
            if field not in (known := [*fields, RECORDS]) or not column:
                raise InvalidInput(
                    f"{flag} must be FIELD=COLUMN, with one of the fields {', '.join(known)}; "
                    f"got {pair!r}"
                )
            if field in self.mapped or folded(column) in map(folded, self.mapped.values()):
                raise InvalidInput(f"{flag} {pair} repeats a field or a column")
            self.mapped[field] = column
        self.records = self.mapped.pop(RECORDS, None)
        self._names = {**fields, **{field: [column] for field, column in self.mapped.items()}}
        self._fields = {
            folded(name): field for field, names in self._names.items() for name in names
        } | {folded(column): field for field, column in self.mapped.items()}

    def field_of(self, column: str) -> str | None:
        return self._fields.get(folded(column))

    def may_hold_text(self, column: str) -> bool:
        """Itself, or in the object that it holds."""
        return self.field_of(column) in (self.text, "metadata") or folded(column) == PAYLOAD

    def assign(self, columns: Iterable[str]) -> dict[str, str]:
        """The column of each field that has one. A field's own name wins over its other names."""
        candidates: dict[str, list[str]] = {}
        for column in columns:
            if field := self.field_of(column):
                candidates.setdefault(field, []).append(column)
        for field, found in candidates.items():
            if len(found) > 1:
                own = [column for column in found if folded(column) == folded(field)]
                # A table's own row number often stands beside the id that the agent knows.
                if len(own) != 1 or field == "id":
                    raise InvalidInput(
                        f"both {found[0]!r} and {found[1]!r} could be {field}; "
                        f"choose with {self.flag} {field}=COLUMN"
                    )
                found[:] = own
        return {field: found[0] for field, found in candidates.items()}

    def note(self, keys: Iterable[str]) -> None:
        if len(self.seen) <= _MOST_KEYS:
            self.seen |= dict.fromkeys(keys)

    def holds_records(self, key: str) -> bool:
        return self.records is not None and folded(key) == folded(self.records)

    def option(self, field: str, column: str = "COLUMN") -> str:
        return f"{self.flag} {shlex.quote(f'{field}={column}')}"

    def how_to_name(self, field: str) -> str:
        return f"looked for {', '.join(self._names[field])}; name another with {self.option(field)}"

    def offers(self, field: str, what: str, keys: Iterable[str]) -> str:
        """Sentences about the keys that have the right shape. The choice is the user's."""
        return "".join(
            f". If {key!r} holds {what}, pass {self.option(field, key)}"
            for key in [key for key in keys if is_a_name(key)][:3]
        )


_CHUNK_BYTES = 1024 * 1024


def chunks_of(file: BufferedReader, name: str) -> Iterator[str]:
    """Pieces of the text, none empty, with every line ending as a line feed."""
    data = file.read(_CHUNK_BYTES)
    encoding, line = json.detect_encoding(data), 1
    decoder = IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    while True:
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
            cause = f"it is not valid {encoding.upper().removesuffix('-SIG')}"
            raise Place(name, line).error(f"{cause}; save the file as UTF-8") from None
        if text:
            yield text
        if not data:
            return
        line, data = line + text.count("\n"), file.read(_CHUNK_BYTES)


def lines_of(chunks: Iterator[str], name: str) -> Iterator[str]:
    rest, number = "", 1
    for chunk in chunks:
        *lines, rest = (rest + chunk).split("\n")
        for line in lines:
            if len(line) > RECORD_CHARACTERS:
                raise Place(name, number).error(TOO_LONG)
            yield line + "\n"
            number += 1
        if len(rest) > RECORD_CHARACTERS:
            raise Place(name, number).error(TOO_LONG)
    if rest:
        yield rest
