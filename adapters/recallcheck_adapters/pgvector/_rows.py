"""Rows as Postgres takes and gives them. pgvector keeps a vector to the bit, so it has no copy."""

import json
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from psycopg.types.json import Jsonb

from recallcheck.stores._driver import Point, Row

# In a binary COPY a type only chooses the encoder. The jsonb and the vector come ready encoded.
COPY_TYPES = ("bytea", "bytea", "int8", "text", "text", "text", "bytea", "float8", "bytea")
_JSONB_VERSION = b"\x01"
_NO_FIELDS = _JSONB_VERSION + b"{}"
_VECTOR_HEAD = struct.Struct(">HH")  # the dimension and a zero; big-endian float32 follows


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


def copy_rows(points: Sequence[Point]) -> Iterator[tuple[object, ...]]:
    """The values of `parameters`, in its order."""
    for row, vector, length in points:
        fields = (
            _JSONB_VERSION + json.dumps(dict(row.fields)).encode() if row.fields else _NO_FIELDS
        )
        embedding = _VECTOR_HEAD.pack(vector.size, 0) + vector.astype(">f4").tobytes()
        yield *row[:6], fields, length, embedding


def row_of(*columns: Any) -> Row:
    """An eighth column is the vector, as `vector_send` gives it."""
    if len(columns) < len(Row._fields):
        return Row(*columns)
    vector = np.frombuffer(columns[-1], ">f4", offset=_VECTOR_HEAD.size)
    return Row._make((*columns[:-1], vector.astype("<f4").tobytes()))
