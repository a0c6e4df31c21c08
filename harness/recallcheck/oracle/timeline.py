"""Walks by page and by cursor, judged against the reference's timeline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import count
from typing import Any

from recallcheck.model.values import Memory, Page
from recallcheck.oracle.comparisons import (
    as_list,
    assert_all_there,
    assert_belong,
    assert_each_id_once,
    assert_sequence,
    ids_of,
    is_narrowed_time,
    why_absent,
)
from recallcheck.oracle.reference import by_time
from recallcheck.oracle.scene import Scene, expectation, expectation_with_writes
from recallcheck.oracle.strangers import shape_of
from recallcheck.results.evidence import Anomaly, brief, show_ids

__tracebackhide__ = True


def directions(scene: Scene, by: str) -> list[str]:
    has_both = scene.has("sort_order") and by not in scene.target.shape.newest_first_only
    return ["desc", "asc"] if has_both else ["desc"]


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


def walks(scene: Scene) -> list[str]:
    """The methods by which this store reads a whole timeline."""
    return list(filter(scene.has, ("recall_page", "recall_after")))


def walk(
    scene: Scene, by: str, user: str, size: int, order: str = "desc", **more: Any
) -> list[Memory]:
    return (walk_pages if by == "recall_page" else walk_cursor)(scene, user, size, order, **more)


def assert_each_once(scene: Scene, user: str, got: Sequence[Memory], whole: bool = False) -> None:
    assert_belong(scene, user, got, whole)
    assert_all_there(scene, user, sorted(scene.reference.memories(user)), ids_of(got))


def expect_walks(scene: Scene, by: str, sizes: Sequence[int], ordered: bool = True) -> None:
    """At each size and in each direction, every memory comes once and, if asked, in order."""
    orders = directions(scene, by)
    if scene.sizes.samples:  # our cursor is the same whatever row it stops at
        sizes = [max(size, 4) for size in sizes]
    for turn, order in enumerate(orders):
        ties = None  # a user's store may break them either way, but the same way in every walk
        for size in sizes[turn :: len(orders)] or sizes if scene.sizes.takes_turns else sizes:
            ties = expect_walk(scene, by, size, order, ordered=ordered, ties=ties)


@expectation
def expect_walk(
    scene: Scene,
    by: str,
    size: int,
    order: str = "desc",
    user: str | None = None,
    *,
    where: dict[str, Any] | None = None,
    ordered: bool = True,
    whole: bool = False,
    ties: str | None = None,
) -> str | None:
    """Each of the user's matches comes once. Gives how ids ran among equal times, if it shows."""
    user = user or scene.user
    got = walk(scene, by, user, size, order, **{} if where is None else {"where": where})
    scene.last_call += "" if where is None else f", where={brief(where)}"
    assert_belong(scene, user, got, whole)
    matches = scene.reference.memories(user, where)
    if others := [one for one in ids_of(got) if one not in matches]:
        texts = show_ids(sorted(matches)), show_ids(ids_of(got))
        detail = f"{show_ids(others)} should not match"
        raise scene.violation(Anomaly.FILTER, detail, *texts, ids=others[:10])
    assert_all_there(scene, user, sorted(matches), ids_of(got))
    if not (ordered or scene.exact):
        return None
    if not scene.has("given_times"):
        matches = {m.memory_id: replace(matches[m.memory_id], created_at=m.created_at) for m in got}
    right = _timelines(scene, list(matches.values()), order, ties)
    fitting = [way for way, timeline in right.items() if timeline == ids_of(got)]
    assert_positions(scene, right[fitting[0] if fitting else next(iter(right))], got, user)
    return fitting[0] if len(fitting) == 1 else ties


def _timelines(
    scene: Scene, memories: Sequence[Memory], order: str, ties: str | None = None
) -> dict[str, list[str]]:
    """Every right order, by the way in which ids run among equal times."""
    ways = [ties] if ties else ["up", "down"] if scene.target.view == "custom" else ["up"]
    return {way: ids_of(by_time(memories, order, flip_ids=way == "down")) for way in ways}


@expectation
def expect_page(
    scene: Scene, page: int, size: int, order: str = "desc", user: str | None = None
) -> None:
    """One page, without those before it."""
    scene.need("given_times")
    user = user or scene.user
    got = read_page(scene, user, page, size, order)
    timelines = _timelines(scene, list(scene.reference.memories(user).values()), order)
    right = [timeline[(page - 1) * size : page * size] for timeline in timelines.values()]
    assert_positions(scene, ids_of(got) if ids_of(got) in right else right[0], got, user)


@expectation_with_writes
def expect_walk_despite(scene: Scene, change: str, size: int, order: str = "desc") -> None:
    """A cursor walk with inserts, forgets or rewrites after each step gives what lasts once."""
    before = scene.reference.memories(scene.user)
    changing = partial(_CHANGES[change], scene)
    got = ids_of(walk_cursor(scene, scene.user, size, order, between=changing))
    assert_each_id_once(scene, got)
    lasting = before.keys() & scene.reference.memories(scene.user)
    assert_all_there(scene, scene.user, sorted(lasting), got)


def _insert(scene: Scene, so_far: list[Memory]) -> None:
    """Behind the cursor, and anywhere."""
    times = [*(memory.created_at for memory in so_far[:2]), scene.moment()]
    scene.write([_unwritten(scene, created_at=moment) for moment in times])


def _unwritten(scene: Scene, **fields: Any) -> Memory:
    """A replay has not made the memories that it was given, so their ids would come again."""
    live = scene.reference.memories(scene.user)
    while (memory := scene.memory(**fields)).memory_id in live:
        pass
    return memory


def _forget(scene: Scene, so_far: list[Memory]) -> None:
    """The cursor's own memory, and any other."""
    live = scene.reference.memories(scene.user).values()
    scene.forget([*so_far[-2:], *scene.shuffled(live)[:1]])


def _rewrite(scene: Scene, so_far: list[Memory]) -> None:
    live = scene.reference.memories(scene.user).values()
    scene.write([scene.rewritten(memory) for memory in scene.shuffled(live)[:8]])


_CHANGES = {"insert": _insert, "forget": _forget, "rewrite": _rewrite}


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
