"""What can be had from a damaged store file: the file as it was, or the entries that are whole.

Appended white space, a BOM and CRLF line ends are undone with no warning. Rows whose collection's
label is damaged stay only in the copy. A change that leaves the file's size and times as they were,
such as a failing disk's, is found at the next open.
"""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from recallcheck.stores.file_format import (
    HEADER_BYTES,
    MARK,
    Damage,
    Header,
    parse_header,
    read_records,
    table_line,
)

_TEXT = r'"(?:[^"\\\0-\x1f]|\\.)*+"'
# An entry up to its JSON object, which holds no line break and so cannot pass for this.
_ENTRY_START = re.compile(
    rf'(?P<head>\["(?P<name>[\w-]+)"(?:(?P<row>, {_TEXT}, {_TEXT}), [^\0-\x1f]*?)?\])'
    r"[\r\n]+(?P<vector>[\w+/=]*)(?=\{)"
)
_DECODER = json.JSONDecoder()
_ALTERED = b"\r\n\0 "  # what programs that take a file for text turn into one another


def restored(data: bytes, path: Path) -> bytes | None:
    """The file without a BOM and with its own line ends, if all of it then verifies."""
    bare = data.removeprefix(codecs.BOM_UTF8)
    for candidate in bare, bare.replace(b"\r\n", b"\n"):
        with suppress(Damage):
            header = parse_header(candidate[:HEADER_BYTES], path)
            read_records(io.BytesIO(candidate), Header(), header)
            return candidate
    return None


def whole_entries(data: bytes) -> list[bytes]:
    """They are found by their form, since offsets may have shifted. What was erased is zeros."""
    latest: dict[tuple[str, str | None], bytes] = {}
    for record in data.split(MARK):
        latest.update(_verified(record))
    # Without its label, a collection could be opened with another dimension.
    return [entry for (name, _), entry in latest.items() if (name, None) in latest]


def _verified(record: bytes) -> Iterator[tuple[tuple[str, str | None], bytes]]:
    """The entries whose size and checksum stand in the record's table, by collection and row."""
    text = record.decode("latin-1")  # a character for each byte
    table, position, searched = bytearray(), 0, 0
    while start := _ENTRY_START.search(text, position):
        table += record[position : start.start()].translate(None, _ALTERED)
        position = start.end()
        with suppress(ValueError, RecursionError):
            position = _DECODER.raw_decode(text, position)[1]
        entry = f"{start['head']}\n{text[start.start('vector') : position]}".encode("latin-1")
        if (found := table.find(table_line(entry).translate(None, _ALTERED), searched)) >= 0:
            searched = found  # the table lists them in order
            yield (start["name"], start["row"]), entry
