"""Argument checks. Each raises InvalidInput that names the field and never quotes stored text."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from recallcheck.model import limits
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import Vector
from recallcheck.model.scoring import lengths
from recallcheck.model.time import to_micros
from recallcheck.model.values import Memory

_T = TypeVar("_T")
Place = tuple[bytes, bytes, int]  # a memory's user and id as UTF-8, and its time in microseconds


def _kind(value: object) -> str:
    return type(value).__name__


def text(value: object, field: str, max_bytes: int = limits.TEXT_BYTES) -> bytes:
    """The text as UTF-8."""
    if not isinstance(value, str):
        raise InvalidInput(f"{field} must be a str, not {_kind(value)}")
    try:
        encoded = value.encode()
    except UnicodeEncodeError as error:
        raise InvalidInput(f"{field} has a lone surrogate at index {error.start}") from None
    if len(encoded) > max_bytes:
        raise InvalidInput(f"{field} is {len(encoded):,} bytes; the limit is {max_bytes:,}")
    return encoded


def identifier(value: object, field: str) -> bytes:
    """The id as UTF-8, whose byte order is code point order."""
    encoded = text(value, field, limits.ID_BYTES)
    if not encoded:
        raise InvalidInput(f"{field} must not be empty")
    return encoded


def integer(value: object, field: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InvalidInput(f"{field} must be an int, not {_kind(value)}")
    if not least <= int(value) <= most:
        raise InvalidInput(f"{field} must be from {least:,} to {most:,}")
    return int(value)


def number(value: object, field: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InvalidInput(f"{field} must be a number, not {_kind(value)}")
    try:
        if math.isfinite(value):
            return float(value)
    except OverflowError:
        pass
    raise InvalidInput(f"{field} must be finite")


def positive(value: object, field: str) -> float:
    if (checked := number(value, field)) <= 0:
        raise InvalidInput(f"{field} must be above 0")
    return checked


def choice(value: object, field: str, options: Iterable[str]) -> str:
    options = tuple(options)
    if not isinstance(value, str) or value not in options:
        raise InvalidInput(f"{field} must be one of {', '.join(options)}; got {value!r:.60}")
    return value


def batch(values: Iterable[_T], field: str) -> list[_T]:
    # A str is iterable: forget("ann", "m1") would otherwise remove "m" and "1".
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidInput(f"{field} must be a list or another iterable, not {_kind(values)}")
    items = list(islice(values, limits.BATCH + 1))
    if len(items) > limits.BATCH:
        raise InvalidInput(f"{field} has more than the limit of {limits.BATCH:,} items")
    return items


def json_value(value: object, field: str, max_bytes: int) -> None:
    """Accept only what JSON gives back equal: no tuples, NaN or keys other than str."""
    too_large = InvalidInput(f"{field} is over the limit of {max_bytes:,} bytes as JSON")
    pending, least_bytes = [(value, 0)], 0
    while pending:
        item, depth = pending.pop()
        # Counted as we go, so that a value that repeats one list many times is refused quickly.
        least_bytes += len(item) + 1 if isinstance(item, str) else 1
        if least_bytes + len(pending) > max_bytes:
            raise too_large
        if isinstance(item, dict | list):
            if depth >= limits.NESTING:
                raise InvalidInput(f"{field} is nested past the limit of {limits.NESTING} levels")
            if isinstance(item, dict):
                if not all(isinstance(key, str) for key in item):
                    raise InvalidInput(f"{field} is not JSON: it has a key that is not a str")
                item = [*item, *item.values()]
            pending.extend((child, depth + 1) for child in item)
        elif isinstance(item, float) and not math.isfinite(item):
            raise InvalidInput(f"{field} is not JSON: it holds {item}")
        elif not (item is None or isinstance(item, str | int | float)):
            raise InvalidInput(f"{field} is not JSON: it holds a {_kind(item)}")
    try:
        encoded = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeEncodeError:
        raise InvalidInput(f"{field} is not JSON: it holds a lone surrogate") from None
    except ValueError:
        raise InvalidInput(f"{field} holds an integer with too many digits") from None
    if len(encoded) > max_bytes:
        raise too_large


def memories(values: Sequence[object]) -> list[Place]:
    places: list[Place] = []
    try:
        for value in values:
            places.append(_memory(value))
    except InvalidInput as error:
        raise InvalidInput(f"memories[{len(places)}]{error}") from None
    return places


def _memory(value: object) -> Place:
    """Its errors lack the memory's own name, which would cost every row a formatted text."""
    if not isinstance(value, Memory):
        raise InvalidInput(f" must be a Memory, not {_kind(value)}")
    user, key = identifier(value.user_id, ".user_id"), identifier(value.memory_id, ".memory_id")
    text(value.content, ".content")
    micros = to_micros(value.created_at, ".created_at")
    if value.session_id is not None:
        text(value.session_id, ".session_id", limits.ID_BYTES)
    metadata(value.metadata, ".metadata")
    return user, key, micros


def metadata(value: object, field: str) -> None:
    if not isinstance(value, dict):
        raise InvalidInput(f"{field} must be a dict, not {_kind(value)}")
    if value:
        if len(value) > limits.METADATA_KEYS:
            raise InvalidInput(
                f"{field} has more than the limit of {limits.METADATA_KEYS:,} top-level keys"
            )
        json_value(value, field, limits.METADATA_BYTES)


def vector(value: Any, dim: int, field: str) -> Vector:
    try:
        with np.errstate(over="ignore"):
            array = np.array(value, dtype=np.float32)
    except (TypeError, ValueError):
        raise InvalidInput(f"{field} is not an array of numbers") from None
    if array.shape != (dim,):
        raise InvalidInput(f"{field} has shape {array.shape}; the store's dim is {dim}")
    length = float(lengths(array[None])[0])
    if not math.isfinite(length):
        raise InvalidInput(f"{field} holds NaN or infinity")
    if length == 0:
        raise InvalidInput(f"{field} is all zero")
    if not limits.MIN_LENGTH <= length <= limits.MAX_LENGTH:
        raise InvalidInput(
            f"{field} has length {length:.3g}; "
            f"it must be from {limits.MIN_LENGTH:g} to {limits.MAX_LENGTH:g}"
        )
    return array


def vectors(values: Sequence[Any], dim: int, field: str) -> Vector:
    """A row for each. `field` has a place, {}, for the index of the first that is refused."""
    with suppress(TypeError, ValueError), np.errstate(over="ignore", invalid="ignore"):
        array = np.array(values, dtype=np.float32)
        if array.shape == (len(values), dim):
            sizes = lengths(array)
            if ((sizes > 2 * limits.MIN_LENGTH) & (sizes < limits.MAX_LENGTH / 2)).all():
                return array
    return np.array([vector(one, dim, field.format(index)) for index, one in enumerate(values)])


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For a JSON decoder, which would otherwise keep the last of a repeated key."""
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidInput(f"the key {key!r:.60} appears twice in one object")
    return found
