"""Exact timeline order on any driver."""

from collections.abc import Iterator

from recallcheck.stores._caps import fetch_all
from recallcheck.stores._driver import Driver, Position, Row, Stub

_WINDOWS = (3, 30)  # times the span of the page before


def read_timeline(
    driver: Driver,
    owner: bytes,
    descending: bool,
    limit: int,
    offset: int = 0,
    after: Position | None = None,
) -> list[Row]:
    if driver.abilities.exact_order:
        return driver.ordered(owner, descending, limit, offset, after)
    for stubs in _nearby(driver, owner, descending, after):
        if len(stubs) >= offset + limit:
            rows = _first_rows(driver, owner, stubs[offset:], limit)
            if len(rows) == limit:
                return rows
    stubs = _beyond(driver.listing(owner), descending, after)
    return _first_rows(driver, owner, stubs[offset:], limit)


def _nearby(
    driver: Driver, owner: bytes, descending: bool, after: Position | None
) -> Iterator[list[Stub]]:
    """Ever longer starts of the timeline after a cursor, so that a step need not list it all."""
    if after is None or not after.span:
        return
    for factor in _WINDOWS:
        edge = after.micros + (-factor if descending else factor) * min(after.span, 2**56)
        first, last = sorted([after.micros, edge])
        stubs = driver.listing_between(owner, first, last)
        yield _beyond([stub for stub in stubs if first <= stub.micros <= last], descending, after)


def _beyond(stubs: list[Stub], descending: bool, after: Position | None) -> list[Stub]:
    if after is not None:
        last = Stub(after.micros, after.key)
        stubs = [stub for stub in stubs if (stub < last if descending else stub > last)]
    return sorted(stubs, reverse=descending)


def _first_rows(driver: Driver, owner: bytes, stubs: list[Stub], limit: int) -> list[Row]:
    """The next take the place of rows that went since the listing: a short page ends a walk."""
    rows: list[Row] = []
    used = 0
    while len(rows) < limit and (wanted := stubs[used : used + limit - len(rows)]):
        used += len(wanted)
        found = fetch_all(driver, owner, [stub.key for stub in wanted])
        by_stub = {Stub(row.micros, row.key): row for row in found}
        rows += [by_stub[stub] for stub in wanted if stub in by_stub]
    return rows
