"""Records from CSV, TSV or Parquet. A header is the first row that names the text's column."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import Any

from recallcheck.compare.records import (
    PAYLOAD,
    RECORD_CHARACTERS,
    TOO_LONG,
    Columns,
    Place,
    Record,
    folded,
    listed,
    present,
)

_HEADER_LINES = 50
_DELIMITERS = ",;\t|"
_WORD = re.compile(r"[A-Za-z_][\w.-]{0,39}", re.ASCII)  # what may be quoted from a line of data
# A row of mem0's table. Postgres writes no header unless it is asked to.
_MEM0_ROW = re.compile(r'[\w-]+(?P<delimiter>[,\t])"?\[[^\]]*\]"?\1"?\{"')


def table_records(
    lines: Iterator[str], name: str, columns: Columns, notes: list[str]
) -> Iterator[Record]:
    top = list(islice(lines, _HEADER_LINES))
    before = csv.field_size_limit(RECORD_CHARACTERS)
    try:
        if headless := _MEM0_ROW.match(top[0]):
            top.insert(0, headless["delimiter"].join(["id", "vector", PAYLOAD]) + "\n")
        skipped, delimiter = _find_header(top, name, columns)
        if titles := sum(bool(line.strip(f'{_DELIMITERS} "\n')) for line in top[:skipped]):
            notes.append(f"{name}: skipped {titles} line{'s' * (titles > 1)} above the header.")
        padded = f"{delimiter} " in top[skipped]
        lines = chain(top[skipped:], lines)
        above = skipped - bool(headless)
        if delimiter == "\t":
            rows = _tabbed_rows(lines, Place(name, above + 1), padded, columns, notes)
        else:
            rows = _rows(lines, name, above, delimiter, padded)
        yield from _below_header(rows, notes)
    finally:
        csv.field_size_limit(before)


def _find_header(top: list[str], name: str, columns: Columns) -> tuple[int, str]:
    delimiters = "\t,;|" if name.lower().endswith((".tsv", ".tab")) else _DELIMITERS
    lone = None
    for index, line in enumerate(top):
        headers = []
        for delimiter in delimiters:
            fields = _fields(line, delimiter, columns)
            above = (_fields(earlier, delimiter, columns) for earlier in top[:index])
            if columns.text in fields and not any(_heads(other, fields) for other in above):
                headers.append((len(fields), fields, delimiter))
        if headers:
            width, fields, delimiter = max(headers, key=lambda header: header[0])
            if width > 1 and (lone is None or len(set(fields) - {None}) > 1):
                return index, delimiter
            lone = lone or (index, delimiter)  # one word may be a title, above the real header
    if lone is None:
        rows = (max((_cells(line, one) for one in delimiters), key=len) for line in top)
        first = next((row for row in rows if len(row) > 1), [top[0].strip()])
        raise Place(name, 1).error(
            f"no header in the first {_HEADER_LINES} lines has a column for the text: "
            f"{columns.how_to_name(columns.text)}. Its first row has "
            + listed(first, _WORD.fullmatch)
        )
    return lone


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _fields(line: str, delimiter: str, columns: Columns) -> list[str | None]:
    """What each cell that is not blank would name."""
    cells = _cells(line, delimiter)
    fields = [columns.field_of(cell) for cell in cells if cell.strip()]
    if columns.text not in fields and {"id", "embedding"} & set(fields):
        return [
            columns.text if columns.may_hold_text(cell) else columns.field_of(cell)
            for cell in cells
            if cell.strip()
        ]
    return fields


def _heads(upper: list[str | None], lower: list[str | None]) -> bool:
    """Whether `upper` is a header and no title, so that a cell of `lower` only reads "text"."""
    named, others = len(set(upper) - {None}), len(set(lower) - {None}) - 1
    as_wide = len(upper) >= len(lower) > 1 if named else len(upper) == len(lower) > 2
    return as_wide and named >= others


def _rows(
    lines: Iterator[str], name: str, skipped: int, delimiter: str, padded: bool
) -> Iterator[tuple[Place, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=padded)
    while True:
        place = Place(name, skipped + reader.line_num + 1)
        try:
            row = next(reader, None)
        except csv.Error as error:
            cause = f"its quotes do not pair up ({error})"
            raise place.error(TOO_LONG if "field limit" in str(error) else cause) from None
        if row is None:
            return
        if any(cell.strip() for cell in row):
            yield place, row


# The text format of Postgres's COPY, which is a TSV whose backslashes are escapes.
_NULL = "\\N"
_ESCAPE = re.compile(r"\\(.?)")
_ESCAPED = {"\\": "\\", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_NOT_AS_POSTGRES_PRINTS = re.compile(r"^[^\[{]| |\.0[,\]}]")  # in a vector or an array
_QUOTED = re.compile(r'".*"".*"')


def _tabbed_rows(
    lines: Iterator[str], start: Place, padded: bool, columns: Columns, notes: list[str]
) -> Iterator[tuple[Place, list[str]]]:
    """The last line may be the one that tells the two formats apart, and a pipe is read once."""
    assert start.line is not None
    with SpooledTemporaryFile(RECORD_CHARACTERS, "w+", encoding="utf-8", newline="\n") as seen:

        def noted() -> Iterator[str]:
            for line in lines:
                seen.write(line)
                yield line

        is_copy = _is_copy_text(_split(noted(), start), columns, notes)
        seen.seek(0)
        if is_copy:
            for place, cells in _split(seen, start):
                yield place, list(map(_unescaped, cells))
        else:
            yield from _rows(chain(seen, lines), start.file, start.line - 1, "\t", padded)


def _split(lines: Iterable[str], start: Place) -> Iterator[tuple[Place, list[str]]]:
    for number, line in enumerate(lines, start.line or 0):
        if line.strip():
            yield Place(start.file, number), line.removesuffix("\n").split("\t")


def _is_copy_text(
    rows: Iterator[tuple[Place, list[str]]], columns: Columns, notes: list[str]
) -> bool:
    """It is not if COPY could not have written it, and it is if only escapes make sense of it."""
    _, header = next(rows)
    fields = list(map(columns.field_of, header))
    first_escape, proven, quoted = None, False, False
    for place, cells in rows:
        if cells == header:
            continue
        if len(cells) != len(header):
            return False
        for field, cell in zip(fields, cells, strict=True):
            quoted = quoted or _QUOTED.fullmatch(cell) is not None
            if cell == _NULL:
                proven = True
            elif field == "embedding" and _NOT_AS_POSTGRES_PRINTS.search(cell):
                return False
            elif "\\" in cell:
                if not _ESCAPED.keys() >= set(_ESCAPE.findall(cell)):
                    return False
                first_escape = first_escape or place
                # A memory's own text may or may not be JSON, so it shows nothing.
                if field != columns.text and _is_json(cell) != _is_json(_unescaped(cell)):
                    if _is_json(cell):
                        return False
                    proven = True
    if proven or quoted or first_escape is None:
        return proven
    if "embedding" in fields:
        raise first_escape.error(
            "its backslashes are ambiguous: in the text format of Postgres's COPY they are escapes "
            "(\\\\ for one backslash, \\n for a line break), and in a plain TSV they are not. "
            "Save the file as CSV with commas; from Postgres, use COPY ... (FORMAT csv, HEADER)"
        )
    notes.append(
        f"{first_escape}: its backslashes were read as they stand. If Postgres's COPY wrote the "
        "file, export it again with FORMAT csv."
    )
    return False


def _unescaped(cell: str) -> str:
    return (
        ""
        if cell == _NULL
        else _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[0]), cell)
    )


def _is_json(cell: str) -> bool:
    try:
        return isinstance(json.loads(cell), dict | list)
    except (ValueError, RecursionError):
        return False


def _below_header(rows: Iterator[tuple[Place, list[str]]], notes: list[str]) -> Iterator[Record]:
    place, header = next(rows)
    named = max(number for number, cell in enumerate(header, 1) if cell.strip())
    names = [cell.strip() or f"column {number}" for number, cell in enumerate(header, 1)]
    if repeated := [name for name in names if list(map(folded, names)).count(folded(name)) > 1]:
        raise place.error(f"the header has the column {repeated[0]!r:.60} twice")
    for place, row in rows:
        if row == header and named > 1:
            notes.append(f"{place}: skipped a repeat of the header.")
        elif len(row) < named or any(cell.strip() for cell in row[len(names) :]):
            raise place.error(f"it has {len(row)} cells, and the header has {len(names)}")
        else:
            cells = zip(names, row, strict=False)
            yield Record(place, {name: cell for name, cell in cells if cell.strip()}, untyped=True)


PARQUET_MAGIC = b"PAR1"
_BATCH_ROWS = 1000


def parquet_records(file: BufferedReader, name: str, columns: Columns) -> Iterator[Record]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        cause = "Parquet needs pyarrow; install with: pip install 'recallcheck[parquet]'"
        raise Place(name, None).error(cause) from None

    def values(title: str, column: Any) -> list[Any]:
        kind = column.type
        if pyarrow.types.is_timestamp(kind):  # datetime has no nanoseconds
            column = column.cast(pyarrow.timestamp("us", kind.tz), safe=False)
        if pyarrow.types.is_map(kind):
            return [None if pairs is None else dict(pairs) for pairs in column.to_pylist()]
        if columns.field_of(title) == "embedding" and hasattr(kind, "value_type"):
            return list(column.to_numpy(zero_copy_only=False))
        return list(column.to_pylist())

    number = 0
    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1024 * 1024, pre_buffer=False)
        titles = table.schema_arrow.names
        if len(set(titles)) < len(titles):
            raise Place(name, None).error("two of its columns have the same name")
        for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
            for row in zip(*map(values, titles, batch.columns), strict=True):
                number += 1
                found = {
                    title: present(value) if isinstance(value, dict) else value
                    for title, value in zip(titles, row, strict=True)
                }
                yield Record(Place(name, None, number), present(found))
    except (pyarrow.ArrowException, OSError, OverflowError) as error:
        cause = f"it cannot be read as Parquet ({str(error).partition(chr(10))[0]:.200})"
        raise Place(name, None, number + 1 if number else None).error(cause) from None
