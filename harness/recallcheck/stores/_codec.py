"""Memories as rows of the normalized view, format 1. docs/formats.md describes the layout."""

import base64
import hashlib
import json
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from recallcheck.model._protocol import Vector
from recallcheck.model._scoring import lengths
from recallcheck.model._time import from_micros, to_micros
from recallcheck.model._values import Memory
from recallcheck.stores._driver import Driver, Point, Row

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_DECODER = json.JSONDecoder()


def memory_owner(user: bytes) -> bytes:
    return b"m" + user


def fact_owner(user: bytes) -> bytes:
    return b"f" + user


def new_stamp() -> str:
    return _new_stamps(1)[0]


def _new_stamps(count: int) -> list[str]:
    return secrets.token_bytes(8 * count).hex(" ", 8).split()


def to_json(value: object) -> str:
    """JSON text. It escapes NUL, which Postgres cannot store."""
    return _ENCODER.encode(value)


def length(vector: Vector) -> float:
    return float(lengths(vector[None])[0])


def for_engine(vector: Vector, metric: str) -> Vector:
    """Under cosine the engine gets a unit vector: Qdrant does not normalise very short ones."""
    if metric != "cosine":
        return vector
    return (vector.astype(np.float64) / length(vector)).astype(np.float32)


def tags(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Top-level scalars as digests, on which every engine's equality is the protocol's."""
    return {
        "t" + _digest(key, 8): _digest(to_json([key, _canonical(value)]), 16)
        for key, value in metadata.items()
        if not isinstance(value, dict | list)
    }


def _canonical(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _digest(text: str, size: int) -> str:
    return hashlib.blake2b(text.encode(), digest_size=size).hexdigest()


def encode(memories: Sequence[Memory], vectors: Vector, driver: Driver) -> list[Point]:
    """`vectors` has a row for each memory."""
    originals, sizes = vectors.astype("<f4", copy=False), lengths(vectors)
    if driver.collection.metric == "cosine":
        vectors = np.divide(vectors, sizes[:, None], out=np.empty_like(vectors))
    tagged, points = driver.abilities.exact_search, []
    for memory, original, vector, size, stamp in zip(
        memories, originals, vectors, sizes.tolist(), _new_stamps(len(memories)), strict=True
    ):
        metadata = to_json(memory.metadata) if memory.metadata else "{}"
        row = Row(
            owner=memory_owner(memory.user_id.encode()),
            key=memory.memory_id.encode(),
            micros=to_micros(memory.created_at, "created_at"),
            text=f'{{"content":{to_json(memory.content)},"metadata":{metadata}'
            f',"vector":"{base64.b64encode(original.tobytes()).decode()}"}}',
            session="null" if memory.session_id is None else to_json(memory.session_id),
            stamp=stamp,
            fields=tags(memory.metadata) if tagged else {},
        )
        points.append(Point(row, vector, size))
    return points


class Unpacked(NamedTuple):
    """What a search judges a row by. The vector is exactly as the embedder gave it."""

    row: Row
    metadata: Mapping[str, Any]
    vector: Vector


def unpack(row: Row) -> Unpacked:
    body = _from_json(row.text)
    return Unpacked(row, body["metadata"], np.frombuffer(base64.b64decode(body["vector"]), "<f4"))


def decode(row: Row) -> Memory:
    body = _from_json(row.text)
    return memory_of(row, body["content"], body["metadata"])


def _from_json(text: str) -> Any:
    return _DECODER.raw_decode(text)[0]


def memory_of(row: Row, content: str, metadata: dict[str, Any]) -> Memory:
    return Memory(
        memory_id=row.key.decode(),
        user_id=row.owner[1:].decode(),
        content=content,
        created_at=from_micros(row.micros),
        session_id=None if row.session == "null" else _from_json(row.session),
        metadata=metadata,
    )
