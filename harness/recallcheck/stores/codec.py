"""Memories as rows of the normalized view, format 1.

    column   a memory                                 a fact
    owner    `m` and the user id                      `f` and the user id
    key      the memory id                            the fact's key
    micros   `created_at`, in microseconds            the deadline: 2^62 if none, -2^62 if deleted
    body     the embedder's vector as base64 of       JSON: `value`, `version`, and `lineage`,
             little-endian float32, then JSON:        its last 64 stamps
             `content` and `metadata`
    session  `session_id` as JSON                     `null`
    stamp    random, and new on each write            the same
    fields   tags for `where`; none on Chroma         none
    vector   under cosine, scaled to unit length      (1, 0, ...)
    length   the vector's length before scaling       1

A native row has the content as `body`, the metadata as `fields`, the vector as given, no stamp and
a length of 0. Owners and keys are UTF-8: `bytea` on Postgres and hex elsewhere, which keeps their
order and needs no escaping. A row's id is `OWNER-KEY` on Milvus and Chroma, and a UUID from the
SHA-256 of that on Qdrant. The engines differ thus:

- Postgres returns a vector to the bit, so it is stored as given and `body` is the JSON alone.
- On Milvus `body` is an array of pieces. `slot` is a 48-bit digest of the key, by which a read is
  split when it reaches the engine's cap.
- On Chroma the metadata has `owner`, `micros` and `stamp`. The `uri` is `session`, a line feed and
  `body`, since a document would be indexed for full-text search. Each write of memories also
  rewrites a row with an empty key, whose `stamp` is the owner's revision. A native row has `body`
  as its document, and `session` and each `field:KEY` in its metadata.

Each top-level scalar has a tag, `t` and a digest of its key, which holds a digest of the key and
the value. The first 128 numbers also have an `n` tag with their rank: 2^47, plus or minus the top
48 bits of the magnitude as a float64. A row without ranks is a candidate for every range.
"""

import hashlib
import json
import secrets
import struct
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from json.encoder import encode_basestring as _quoted
from typing import Any

import numpy as np

from recallcheck.driver.interface import NO_FIELDS, Driver, Point, Row, Selection
from recallcheck.model.filters import Group, kind_of
from recallcheck.model.protocol import Vector
from recallcheck.model.scoring import lengths
from recallcheck.model.time import from_micros, to_micros
from recallcheck.model.validation import Place
from recallcheck.model.values import Memory

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_DECODER = json.JSONDecoder()
_MOST_RANKS = 128  # beside the most digests, they fit Milvus's 64 KiB JSON field


def memory_owner(user: bytes) -> bytes:
    return b"m" + user


def fact_owner(user: bytes) -> bytes:
    return b"f" + user


def holds_facts(owner: bytes) -> bool:
    return owner.startswith(b"f")


def new_stamps(count: int) -> list[str]:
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


def tags(metadata: Mapping[str, Any]) -> dict[str, str | int]:
    """Top-level scalars as digests and ranks, which every engine compares alike."""
    scalars = [pair for pair in metadata.items() if not isinstance(pair[1], dict | list)]
    numbers = [pair for pair in scalars if kind_of(pair[1]) == "number"][:_MOST_RANKS]
    return {
        **{value_tag(key): value_digest(key, value) for key, value in scalars},
        **{rank_tag(key): rank(value) for key, value in numbers},
    }


def value_tag(key: str) -> str:
    return "t" + _digest(key, 8)


def value_digest(key: str, value: object) -> str:
    return _digest(to_json([key, _canonical(value)]), 16)


def rank_tag(key: str) -> str:
    return "n" + _digest(key, 8)


def rank(number: float) -> int:
    """A whole number of 48 bits that never falls as `number` rises. Close numbers share one."""
    size = int.from_bytes(struct.pack(">d", min(abs(number), sys.float_info.max))) >> 16
    return 2**47 + (size if number >= 0 else -size)


def _canonical(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _digest(text: str, size: int) -> str:
    return hashlib.blake2b(text.encode(), digest_size=size).hexdigest()


def selection(
    where: Group, session_id: str | None, since: datetime | None, until: datetime | None
) -> Selection:
    """In the rows' own terms."""
    return Selection(
        where,
        None if session_id is None else to_json(session_id),
        None if since is None else to_micros(since, "since"),
        None if until is None else to_micros(until, "until"),
    )


def encode(
    memories: Sequence[Memory], places: Sequence[Place], vectors: Vector, driver: Driver
) -> list[Point]:
    """`places` and `vectors` have one for each memory."""
    originals, sizes = vectors.astype("<f4", copy=False), lengths(vectors)
    if driver.collection.metric == "cosine" and not driver.abilities.keeps_vectors:
        vectors = np.divide(vectors, sizes[:, None], out=np.empty_like(vectors))
    tagged, stamps = driver.abilities.tagged, new_stamps(len(memories))
    rows = [
        Row(
            memory_owner(user),
            key,
            micros,
            f'{{"content":{_quoted(memory.content)},"metadata":'
            f"{to_json(memory.metadata) if memory.metadata else '{}'}}}",
            "null" if memory.session_id is None else _quoted(memory.session_id),
            stamp,
            tags(memory.metadata) if tagged and memory.metadata else NO_FIELDS,
            original.tobytes(),
        )
        for memory, (user, key, micros), original, stamp in zip(
            memories, places, originals, stamps, strict=True
        )
    ]
    return list(map(Point, rows, vectors, sizes.tolist()))


def metadata_of(row: Row) -> Mapping[str, Any]:
    metadata: Mapping[str, Any] = _from_json(row.text)["metadata"]
    return metadata


def vectors_of(rows: Sequence[Row]) -> Vector:
    """A row for each, exactly as the embedder gave it."""
    return np.frombuffer(b"".join([row.vector for row in rows]), "<f4").reshape(len(rows), -1)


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
