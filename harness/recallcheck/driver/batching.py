"""Complete reads and writes on engines that cap what one request may carry."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

from recallcheck.driver.interface import Driver, Point, Row
from recallcheck.model.errors import ReplyTooLarge

_T = TypeVar("_T")

_REQUEST_BYTES = 16 * 1024 * 1024  # half of the smallest cap, Qdrant's 32 MB
_FETCH_ROWS = 1000
_LARGE_WRITE, _ENCODED_AT_ONCE = 1000, 200  # rows


def chunks(items: Sequence[_T], size: int) -> Iterator[Sequence[_T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def write_batches(points: Sequence[Point], max_rows: int) -> Iterator[Sequence[Point]]:
    """Split a write by rows and by its worst size as JSON."""
    start = weight = 0
    for index, (row, vector, _) in enumerate(points):
        own = 6 * (len(row.text) + len(row.session) + len(row.owner) + len(row.key))
        own += 31 * vector.size + 64 * len(row.fields) + 256
        if index > start and (index - start == max_rows or weight + own > _REQUEST_BYTES):
            yield points[start:index]
            start, weight = index, 0
        weight += own
    if points:
        yield points[start:]


def upsert_distinct(
    driver: Driver, items: Sequence[_T], encode: Callable[[Sequence[_T]], Sequence[Point]]
) -> None:
    """No two have one key, so the engine can store some while the client encodes others."""
    if not driver.abilities.parallel_writes or len(items) <= _LARGE_WRITE:
        driver.upsert(encode(items))
        return
    pending = deque(chunks(items, min(driver._rows_a_turn, -(-len(items) // 2))))

    def send() -> None:
        try:
            while True:
                try:
                    some = pending.popleft()
                except IndexError:
                    return
                encoded = map(encode, chunks(some, _ENCODED_AT_ONCE))
                driver._upsert_stream(chain.from_iterable(encoded))
        finally:
            pending.clear()  # after an error or Ctrl-C the other thread stops too

    with ThreadPoolExecutor(1) as pool:
        try:
            aside = pool.submit(send)
        except RuntimeError:  # an interpreter that is ending starts no thread
            aside = None
        send()
        if aside is not None:
            aside.result()


def fetch_all(
    driver: Driver, owner: bytes, keys: Sequence[bytes], step: int = _FETCH_ROWS
) -> Iterator[Row]:
    """Those of the rows that still exist, a request at a time."""
    for some in chunks(keys, step):
        try:
            rows = driver.fetch(owner, some)
        except ReplyTooLarge:
            if len(some) == 1:
                raise
            yield from fetch_all(driver, owner, some, max(1, len(some) // 8))
        else:
            yield from rows
