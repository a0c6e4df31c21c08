"""Reads by an engine's own paths, which only the native view has."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from recallcheck.model.values import Hit
from recallcheck.oracle.comparisons import assert_belong, ids_of
from recallcheck.oracle.misranking import Answer
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.search import assert_descending, assert_ranked, hit_ids
from recallcheck.oracle.timeline import assert_each_once
from recallcheck.results.evidence import Anomaly, brief, show_call, show_ids

__tracebackhide__ = True


@expectation
def expect_unfiltered_search(scene: Scene, /, query: str, top_k: int) -> None:
    """The collection holds one user's memories, so the answer is that user's."""
    scene.last_call = f"the engine's search for {brief(query)} with no filter, top_k={top_k}"
    hits = scene.store._search_all(query, top_k)
    assert_belong(scene, scene.user, [hit.memory for hit in hits])
    assert_ranked(scene, hits, query, top_k=top_k, scores=True)


@expectation
def expect_scan(scene: Scene, /, size: int, filtered: bool) -> None:
    """Each of the user's memories once. With no filter, the collection must hold no other's."""
    whose = f"user {brief(scene.user)}" if filtered else "the whole collection"
    scene.last_call = f"the engine's iterator over {whose}, {size} rows a page"
    rows = scene.store._scan(scene.user if filtered else None, size)
    enough = 2 * len(scene.reference.written)  # one that goes round in circles never ends
    assert_each_once(scene, scene.user, list(islice(rows, enough)))


@expectation
def expect_containing(scene: Scene, /, part: str) -> None:
    """Just the user's memories whose text has the part in it, in any order."""
    scene.last_call = f"the engine's filter for texts of {brief(scene.user)} with {brief(part)}"
    found = scene.store._containing(scene.user, part)
    assert_belong(scene, scene.user, found)
    live, got = scene.reference.memories(scene.user), sorted(ids_of(found))
    expected = sorted(one for one, memory in live.items() if part in memory.content)
    if differing := sorted(set(got) ^ set(expected)):
        is_extra = differing[0] in got
        anomaly, what = (Anomaly.FILTER, "came") if is_extra else (Anomaly.MISSED, "did not come")
        detail = f"{brief(live[differing[0]].content)} {what}"
        raise scene.violation(anomaly, detail, show_ids(expected), show_ids(got), text_filter=True)


def _own_hybrid_hits(scene: Scene, queries: Sequence[str], **options: Any) -> list[Hit]:
    scene.last_call = show_call("the engine's hybrid query", (scene.user, *queries), options)
    hits: list[Hit] = scene.store._hybrid(scene.user, queries, **options)
    assert_belong(scene, scene.user, [hit.memory for hit in hits])
    assert_descending(scene, hits)
    return hits


@expectation
def expect_hybrid_matches(
    scene: Scene, /, queries: Sequence[str], where: dict[str, Any] | None, filters_once: bool
) -> None:
    """With just room for the matches, in each search and in the whole, it gives them all."""
    room = len(scene.reference.ranking(scene.user, queries[0], where=where))
    hits = _own_hybrid_hits(
        scene, queries, where=where, depth=room, limit=room, filters_once=filters_once
    )
    Answer(scene, scene.user, queries[0], hits, room, 0, {"where": where}).assert_matches(room)


@expectation
def expect_hybrid_cuts(scene: Scene, /, queries: Sequence[str]) -> None:
    """Each cut is a part of the engine's own whole list. The queries must rank alike."""
    depth = len(scene.reference.memories(scene.user))
    whole = _own_hybrid_hits(scene, queries, depth=depth, limit=depth)
    assert_ranked(scene, whole, queries[0], top_k=depth)
    cuts: list[tuple[dict[str, Any], list[Hit], Anomaly]] = [
        ({"limit": 3}, whole[:3], Anomaly.MISRANKED),
        ({"limit": 3, "offset": 2}, whole[2:5], Anomaly.MISRANKED),
    ]
    if scene.has("fused_filter"):
        between = (whole[3].score + whole[4].score) / 2
        cuts.append(({"limit": depth, "min_score": between}, whole[:4], Anomaly.THRESHOLD))
    for options, expected, anomaly in cuts:
        got = hit_ids(_own_hybrid_hits(scene, queries, depth=depth, **options))
        if got != hit_ids(expected):
            detail = "it is not that part of the hybrid query's whole list"
            raise scene.violation(anomaly, detail, show_ids(hit_ids(expected)), show_ids(got))
