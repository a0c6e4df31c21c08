"""Changes that read before they write, on any driver: `update`, and a removal by a test."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from recallcheck.driver.batching import chunks, fetch_all
from recallcheck.driver.interface import Driver, Point, Row
from recallcheck.model import validation as valid
from recallcheck.model.errors import EngineUnavailable
from recallcheck.model.protocol import Vector
from recallcheck.stores import codec

_ATTEMPTS = 1000


def remove_matching(
    driver: Driver, owner: bytes, rows: Iterable[Row], matches: Callable[[Row], bool]
) -> None:
    """A row that has changed since it was read is tested again. The caller has the owner's turn."""
    for _ in range(_ATTEMPTS):
        stamps = {row.key: row.stamp for row in rows if matches(row)}
        doubtful: list[bytes] = []
        for keys in chunks(sorted(stamps), 1000):
            if not driver.abilities.conditional_delete:
                driver.delete(owner, keys)
            elif driver.delete_unchanged(owner, {key: stamps[key] for key in keys}) < len(keys):
                doubtful += keys
        if not doubtful:
            return
        rows = fetch_all(driver, owner, doubtful)
    raise EngineUnavailable(f"a removal met {_ATTEMPTS} other writes in a row, and is unfinished")


def update(
    driver: Driver,
    owner: bytes,
    key: bytes,
    content: tuple[str, Vector] | None,
    metadata: Mapping[str, Any],
) -> bool:
    """Whether the memory existed. The caller has the owner's turn."""
    old = _row(driver, owner, key)
    if old is None or (content is None and not metadata):
        return old is not None
    for _ in range(_ATTEMPTS):
        point = _edited(driver, old, content, metadata)
        if "swap" in driver.abilities.lacks:
            driver.upsert([point])
            return True
        if won := driver.swap(point, old.stamp):
            return True
        if (old := _row(driver, owner, key)) is None:
            return won is None  # unconfirmed, it counts as done just before the memory went
        if old.stamp == point.row.stamp:
            return True
    raise EngineUnavailable(f"an update met {_ATTEMPTS} other writes in a row; it may have landed")


def _row(driver: Driver, owner: bytes, key: bytes) -> Row | None:
    return next(iter(driver.fetch(owner, [key])), None)


def _edited(
    driver: Driver, old: Row, content: tuple[str, Vector] | None, metadata: Mapping[str, Any]
) -> Point:
    memory = codec.decode(old)
    text, vector = content or (memory.content, codec.vectors_of([old])[0])
    memory = replace(memory, content=text, metadata={**memory.metadata, **metadata})
    valid.metadata(memory.metadata, "metadata, merged with the memory's own,")
    return codec.encode([memory], [(old.owner[1:], old.key, old.micros)], vector[None], driver)[0]
