"""Walks by page and by cursor, judged against the reference's timeline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import count
from typing import Any, TypeAlias

from recallcheck.contract.comparisons import (
    as_list,
    assert_all_there,
    assert_belong,
    assert_sequence,
    ids_of,
    is_narrowed_time,
    why_absent,
)
from recallcheck.contract.reference import by_time
from recallcheck.contract.scene import Scene, expectation
from recallcheck.contract.strangers import shape_of
from recallcheck.model.values import Memory, Page
from recallcheck.results.evidence import Anomaly, brief, show_ids

__tracebackhide__ = True

Walk: TypeAlias = Callable[..., list[Memory]]  # takes a scene, a user, a size and an order


def directions(scene: Scene) -> list[str]:
    return ["desc", "asc"] if scene.has("sort_order") else ["desc"]


def _order(scene: Scene, sort_order: str) -> dict[str, str]:
    return {"sort_order": sort_order} if sort_order != "desc" or scene.has("sort_order") else {}


def read_page(
    scene: Scene, user: str, page: int, size: int, order: str = "desc", **more: Any
) -> list[Memory]:
    returned = scene.call("recall_page", user, page, size, **_order(scene, order), **more)
    return _within(scene, user, as_list(scene, returned, "Memory"), size)


def read_after(
    scene: Scene, user: str, cursor: Any, size: int, order: str = "desc", **more: Any
) -> Page:
    page = scene.call("recall_after", user, cursor, size, **_order(scene, order), **more)
    if not (hasattr(page, "memories") and hasattr(page, "next_cursor")):
        raise scene.violation(Anomaly.MALFORMED, "the result is not a Page", got=shape_of(page))
    return Page(
        _within(scene, user, as_list(scene, page.memories, "Memory"), size), page.next_cursor
    )


def _within(scene: Scene, user: str, memories: list[Memory], size: int) -> list[Memory]:
    if len(memories) > size:
        assert_belong(scene, user, memories)
        raise scene.violation(Anomaly.OVERFULL, f"a page of {size} holds {len(memories)} memories")
    return memories


def _walked(user: str, size: int, order: str) -> str:
    return f"{brief(user, 60)}, page_size={size}, sort_order={order!r}"


def walk_pages(
    scene: Scene, user: str, size: int, order: str = "desc", **more: Any
) -> list[Memory]:
    """Read as a caller would: until a page is short. It stops once it has more than there are."""
    there, got = len(scene.reference.memories(user)), list[Memory]()
    for number in count(1):
        got += (page := read_page(scene, user, number, size, order, **more))
        if len(page) < size or len(got) > there:
            break
    scene.last_call = f"recall_page({_walked(user, size, order)}), pages 1 to {number}"
    return got


def walk_cursor(
    scene: Scene,
    user: str,
    size: int,
    order: str = "desc",
    between: Callable[[list[Memory]], None] | None = None,
    **more: Any,
) -> list[Memory]:
    """Follow the cursor to its end, calling `between` with what has come after each step."""
    cursor, got = None, list[Memory]()
    most_steps = 4 * len(scene.reference.memories(user)) // size + 10
    for step in range(1, most_steps + 1):
        page = read_after(scene, user, cursor, size, order, **more)
        if between is not None:  # the reference is about to change
            assert_belong(scene, user, page.memories)
        got += page.memories
        scene.last_call = f"recall_after({_walked(user, size, order)}), {step} steps"
        if (cursor := page.next_cursor) is None:
            return got
        if between is not None:
            between(got)
    if between is None:
        assert_belong(scene, user, got)
    raise scene.violation(Anomaly.OVERFULL, f"the walk had not ended after {most_steps} steps")


def walks(scene: Scene) -> list[Walk]:
    """The ways that this store has to read a whole timeline."""
    every: dict[str, Walk] = {"recall_page": walk_pages, "recall_after": walk_cursor}
    return [walk for method, walk in every.items() if scene.has(method)]


def assert_each_once(scene: Scene, user: str, got: Sequence[Memory], whole: bool = False) -> None:
    assert_belong(scene, user, got, whole)
    assert_all_there(scene, user, sorted(scene.reference.memories(user)), ids_of(got))


@expectation
def expect_walks(scene: Scene, walk: Walk, sizes: Sequence[int], ordered: bool = True) -> None:
    """At each size and in each direction, every memory comes once and, if asked, in order."""
    orders = directions(scene)
    if scene.is_brief and scene.exact:  # our cursor is the same whatever row it stops at
        sizes = [max(size, 4) for size in sizes]
    for turn, order in enumerate(orders):
        # A custom store may break ties either way, but the same way in every walk.
        flips = [False, True] if scene.target.view == "custom" else [False]
        # The directions take turns at the sizes in a brief scene.
        for size in sizes[turn :: len(orders)] or sizes if scene.is_brief else sizes:
            got = walk(scene, scene.user, size, order)
            assert_each_once(scene, scene.user, got)
            if ordered or scene.exact:
                right = {flip: _timeline(scene, got, order, flip) for flip in flips}
                flips = [flip for flip in flips if right[flip] == ids_of(got)] or flips[:1]
                assert_positions(scene, right[flips[0]], got)


@expectation
def expect_filtered_walk(scene: Scene, walk: Walk, size: int, where: dict[str, Any]) -> None:
    """The matches come once each, in full pages, in the timeline's order."""
    got = walk(scene, scene.user, size, "desc", where=where)
    scene.last_call += f", where={brief(where)}"
    assert_belong(scene, scene.user, got)
    matches = scene.reference.memories(scene.user, where)
    if others := [one for one in ids_of(got) if one not in matches]:
        texts = show_ids(sorted(matches)), show_ids(ids_of(got))
        raise scene.violation(Anomaly.FILTER, f"{show_ids(others)} should not match", *texts)
    assert_all_there(scene, scene.user, sorted(matches), ids_of(got))
    if scene.has("given_times"):
        assert_positions(scene, ids_of(by_time(matches.values(), "desc")), got)


def assert_positions(
    scene: Scene, expected: Sequence[str], got: Sequence[Memory], user: str | None = None
) -> None:
    """A stretch of the timeline holds just these ids, in this order."""
    assert_belong(scene, user := user or scene.user, got)
    why = partial(_why_misplaced, scene, user, expected, got)
    assert_sequence(scene, expected, ids_of(got), why, "position")


def _why_misplaced(
    scene: Scene, user: str, expected: Sequence[str], got: Sequence[Memory]
) -> tuple[Anomaly, dict[str, Any]]:
    if len(got) > len(expected):
        return Anomaly.OVERFULL, {}
    if len(got) < len(expected):
        missing = sorted(set(expected) - set(ids_of(got)))
        return why_absent(scene, user, missing, len(got), Anomaly.SKIPPED)
    live = scene.reference.memories(user)
    if not scene.has("given_times"):
        live |= {memory.memory_id: memory for memory in got}
    pairs = [(live[one], live[m.memory_id]) for one, m in zip(expected, got, strict=True)]
    gap = max(abs(a.created_at - b.created_at) for a, b in pairs)
    if not gap:
        return Anomaly.TIME_TIE_ORDER, {}
    narrowed = gap <= timedelta(milliseconds=1) and all(
        is_narrowed_time(live[m.memory_id].created_at, m.created_at) for m in got
    )
    return Anomaly.NARROW_TYPE if narrowed else Anomaly.MISORDERED, {}


def _timeline(scene: Scene, got: Sequence[Memory], order: str, flip_ids: bool) -> list[str]:
    live = scene.reference.memories(scene.user)
    if not scene.has("given_times"):
        live = {m.memory_id: replace(live[m.memory_id], created_at=m.created_at) for m in got}
    return ids_of(by_time(live.values(), order, flip_ids))
