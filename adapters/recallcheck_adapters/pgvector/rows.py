"""Rows as Postgres takes and gives them. pgvector keeps a vector to the bit, so it has no copy."""

import json
import struct
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np
from psycopg.types.json import Jsonb

from recallcheck.driver import Point, Row

# Binary COPY: a signature, two empty words, rows of sized values, and -1.
_START, _END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_JSONB_VERSION = b"\x01"
_BLOCK_ROWS = 100


def parameters(point: Point) -> dict[str, Any]:
    row = point.row
    return {
        "owner": row.owner,
        "key": row.key,
        "micros": row.micros,
        "body": row.text,
        "session": row.session,
        "stamp": row.stamp,
        "fields": Jsonb(dict(row.fields)),
        "length": point.length,
        "embedding": point.vector,
    }


def copy_blocks(points: Iterable[Point]) -> Iterator[bytes]:
    """The values of `parameters`, in its order. psycopg's `write_row` is slower than the server."""
    yield _START
    rest = iter(points)
    while some := list(islice(rest, _BLOCK_ROWS)):
        vectors = np.array([point.vector for point in some]).astype(">f4")
        yield b"".join(chain.from_iterable(zip(map(_copy_head, some), vectors, strict=True)))
    yield _END


def _copy_head(point: Point) -> bytes:
    row, vector, length = point
    owner, key, text, session = row.owner, row.key, row.text.encode(), row.session.encode()
    fields = _JSONB_VERSION + (json.dumps(dict(row.fields)).encode() if row.fields else b"{}")
    stamp = row.stamp.encode()
    layout = _layout(len(owner), len(key), len(text), len(session), len(stamp), len(fields))
    return layout.pack(
        9,
        *(len(owner), owner, len(key), key, 8, row.micros, len(text), text),
        *(len(session), session, len(stamp), stamp, len(fields), fields, 8, length),
        *(4 + 4 * vector.size, vector.size, 0),
    )


@lru_cache(maxsize=1024)
def _layout(*sizes: int) -> struct.Struct:
    """A row up to its vector's components, which follow the dimension and a zero."""
    return struct.Struct(">h i{}s i{}s iq i{}s i{}s i{}s i{}s id iHH".format(*sizes))


def row_with_vector(*columns: Any) -> Row:
    """The last column is the vector as `vector_send` gives it. No search reads the fields."""
    vector = array("f", columns[-1][4:])
    vector.byteswap()
    return Row._make((*columns[:-1], {}, vector.tobytes()))
