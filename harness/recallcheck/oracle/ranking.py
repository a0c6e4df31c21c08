"""Searches, judged by what any model must do and by the store's own other answers."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from numbers import Real
from typing import Any

from recallcheck.model.errors import Unsupported
from recallcheck.model.values import Hit
from recallcheck.oracle.comparisons import assert_each_id_once, why_absent
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.search import assert_descending, expect_own_hits, hit_ids
from recallcheck.oracle.steps import Moot, StoreRaised, Violation
from recallcheck.results.evidence import Anomaly, brief, show_id, show_ids

__tracebackhide__ = True

ROOM = 12  # a top_k for all of a user's memories
_BATCH_NOISE = 1e-4  # a neural model's last digits depend on what else was in the batch


def may_pool(scene: Scene) -> bool:
    """Whether a score may depend on other rows, as BM25 and rank fusion do.

    A store with its own embedder is taken to, unless it declares `scores="ordered"`.
    """
    traits = scene.traits
    return traits.scores == "opaque" or (traits.own_embedder and traits.scores != "ordered")


def _score(hit: Hit) -> float:
    """NaN, which ties with nothing, for what is no number. One check alone reports that."""
    given: object = hit.score
    return float(given) if isinstance(given, Real) else math.nan


def _tie(scene: Scene, a: Hit, b: Hit) -> bool:
    if not scene.has("scores"):  # planted vectors are all apart, and another model's may all tie
        return scene.traits.own_embedder
    noise = _BATCH_NOISE * abs(_score(a)) if scene.traits.own_embedder else 0
    return abs(_score(a) - _score(b)) <= max(2 * scene.tolerance(_score(a)), noise)


@expectation
def whole_ranking(scene: Scene, query: str, user: str | None = None) -> list[Hit]:
    hits = expect_own_hits(scene, query, user, top_k=ROOM)
    if len(hits) < 2:  # comparing a store with itself would prove nothing
        for memory in list(scene.reference.memories(user or scene.user).values())[:2]:
            expect_first(scene, memory.content, user)
        raise Moot("the store's search gives too few hits to compare")
    return hits


@expectation
def expect_first(scene: Scene, /, text: str, user: str | None = None, **keywords: Any) -> list[Hit]:
    """The memories with this very text come before all others."""
    user = user or scene.user
    live = scene.reference.memories(user)
    own = sorted(one for one, memory in live.items() if memory.content == text)
    if not scene.traits.own_embedder:  # a shrunk program may give another text as good a vector
        best = scene.reference.ranking(user, text, **keywords)[: len(own) + 1]
        if own and any(
            hit.memory.content != text and hit.score >= best[len(own) - 1].score for hit in best
        ):
            raise Moot("another memory is as near to this text as its own")
    hits = expect_own_hits(scene, text, user, top_k=len(own) + 2, **keywords)
    got = hit_ids(hits)
    if late := [one for one in own if one not in got[: len(own)]]:
        anomaly, facts = why_absent(scene, user, late, len(got), Anomaly.MISSED)
        if anomaly is Anomaly.MISSED and set(late) <= set(got):
            anomaly, facts = Anomaly.MISRANKED, {"ids": late}
        detail = f"{show_id(late[0])} does not come first for its own text"
        raise scene.violation(anomaly, detail, f"{show_ids(own)} first", show_ids(got), **facts)
    return hits


@expectation
def expect_embedded_as_written(scene: Scene) -> None:
    """Each of the user's texts outside ASCII finds its memory first.

    A store's own model may know nothing of a script. So there a miss counts only if every such
    memory is found by its JSON escapes, which shows what the model was given.
    """
    live = scene.reference.memories(scene.user).values()
    texts = sorted({memory.content for memory in live if not memory.content.isascii()})

    def is_found_by_escapes(text: str) -> bool:
        with suppress(StoreRaised):
            hits = expect_own_hits(scene, json.dumps(text)[1:-1], top_k=3)
            return bool(hits) and hits[0].memory.content == text
        return False

    try:
        for text in texts:
            expect_first(scene, text)
    except Violation as broken:
        is_a_miss = broken.anomaly in (Anomaly.MISSED, Anomaly.MISRANKED, Anomaly.MISSING)
        if scene.has("ranking") or not is_a_miss or all(map(is_found_by_escapes, texts)):
            raise


@expectation
def expect_related_first(scene: Scene, pairs: Sequence[Sequence[str]]) -> None:
    """Each query is two texts joined.

    Only a ranking that puts both of them behind unrelated memories every time is broken: a model
    of the store's own may see no likeness, and a search for diversity may hold one back.
    """
    live = scene.reference.memories(scene.user)
    texts, shown = {memory.content for memory in live.values()}, None
    for pair in pairs:
        hits = expect_own_hits(scene, query := " ".join(pair), top_k=len(live))
        got = [hit.memory.content for hit in hits if hit.memory.content != query]
        rest = [text for text in got if text not in pair]
        # Past the first, for a store that gets only its best hit right.
        is_reversed = len(rest) > 2 and got[-1] in pair and not set(pair) & set(got[1:-2])
        if not texts >= set(pair) or not is_reversed:
            return
        related = [one for one, memory in live.items() if memory.content in pair]
        shown = f"{show_ids(related)} before the unrelated", show_ids(hit_ids(hits))
    assert shown is not None
    detail = "the memories that the query is made of come last"
    raise scene.violation(Anomaly.MISRANKED, detail, *shown, ids=related)


@expectation
def expect_no_trace(scene: Scene, old_text: str) -> None:
    """A memory that once had this text does not tie with one that has it now."""
    hits = expect_first(scene, old_text)
    former = {m.memory_id for m in scene.reference.written if m.content == old_text}
    if len(hits) < 3 or hits[0].memory.content != old_text or _tie(scene, hits[0], hits[2]):
        return  # its scores may tell nothing apart
    second = hits[1].memory.memory_id
    if second in former and hits[1].memory.content != old_text and _tie(scene, hits[0], hits[1]):
        detail = f"{show_id(second)} still scores as its old text would"
        got = brief([hit.score for hit in hits])
        raise scene.violation(Anomaly.MISRANKED, detail, "a lower score", got, ids=[second])


@expectation
def expect_descending(scene: Scene, query: str) -> None:
    assert_descending(scene, expect_own_hits(scene, query, top_k=ROOM))


def assert_same(
    scene: Scene,
    expected: Sequence[Hit],
    got: Sequence[Hit],
    since: str,
    *,
    among: Sequence[Hit] = (),
    pooled: bool = False,
    anomaly: Anomaly | None = None,
    **facts: Any,
) -> None:
    """The same texts in the same order, but for those that tie in `among`, the whole ranking.

    If `pooled` scores have moved, so may the order, and the worst third may fall below a floor.
    """
    known = {hit.memory.content: hit for hit in among or expected}
    given = {hit.memory.content for hit in got}
    shared = [hit for hit in got if hit.memory.content in known]
    absent = [hit for hit in expected if hit.memory.content not in given]
    is_steady = all(_tie(scene, known[hit.memory.content], hit) for hit in shared)
    if pooled and not (is_steady and scene.has("scores")):
        owed = expected[: math.ceil(len(expected) * 2 / 3)]
        holds = _within_recall(scene, sum(hit in owed for hit in absent), len(owed))
    elif (
        scene.traits.min_recall < 1 and absent and _within_recall(scene, len(absent), len(expected))
    ):
        order = [hit for hit in known.values() if hit.memory.content in given]
        holds = _agree(scene, order, shared, known)
    else:
        # What the first answer left out may follow it, if a floor or an index hid it then.
        extra = len(shared) < len(got) and (pooled or scene.traits.min_recall < 1)
        holds = _agree(scene, expected, shared if extra else got, known)
    if not holds:
        is_short = len(got) < len(expected)
        if is_short and anomaly is None:
            user, ids = absent[0].memory.user_id, hit_ids(absent)
            anomaly, more = why_absent(scene, user, ids, len(got), Anomaly.MISSED)
            facts |= more
        texts = show_ids(hit_ids(expected)), show_ids(hit_ids(got))
        raise scene.violation(anomaly or Anomaly.MISRANKED, since, *texts, **facts)


def _within_recall(scene: Scene, missing: int, of: int) -> bool:
    return missing <= math.floor((1 - scene.traits.min_recall) * of + 1e-9)


def _agree(
    scene: Scene, expected: Sequence[Hit], got: Sequence[Hit], known: dict[str, Hit]
) -> bool:
    return len(expected) == len(got) and all(
        (same := known.get(b.memory.content)) is not None and (same is a or _tie(scene, a, same))
        for a, b in zip(expected, got, strict=True)
    )


@expectation
def expect_prefixes(scene: Scene, query: str) -> None:
    whole = whole_ranking(scene, query)
    for top_k in 1, 2, 3, 5:
        detail = f"the top {top_k} are not the first of the top {ROOM}"
        got = expect_own_hits(scene, query, top_k=top_k)
        assert_same(scene, whole[:top_k], got, detail, among=whole, moved_by="top_k")


@expectation
def expect_pages(scene: Scene, query: str) -> None:
    whole, seen = whole_ranking(scene, query), list[str]()
    for offset in 0, 3, 6:
        keywords: dict[str, Any] = {"offset": offset} if offset else {}
        page = expect_own_hits(scene, query, top_k=3, **keywords)
        assert_each_id_once(scene, seen := seen + hit_ids(page))
        detail = f"the hits from offset {offset} are not those of the whole list"
        anomaly = Anomaly.SKIPPED if offset else None
        facts: dict[str, Any] = {} if offset else {"moved_by": "top_k"}
        expected = whole[offset : offset + 3]
        assert_same(scene, expected, page, detail, among=whole, anomaly=anomaly, **facts)


@expectation
def expect_cuts(scene: Scene, query: str) -> None:
    """Each threshold lies between two scores, so a strict comparison is as good as ours."""
    whole = whole_ranking(scene, query)
    ranked = sorted((hit for hit in whole if math.isfinite(_score(hit))), key=_score)
    cuts = [(_score(a) + _score(b)) / 2 for a, b in pairwise(ranked) if not _tie(scene, a, b)]
    answers: dict[float, list[str]] = {}
    for cut in dict.fromkeys([*cuts[:1], *cuts[len(cuts) // 2 :][:1], *cuts[-1:]]):
        try:
            answers[cut] = hit_ids(expect_own_hits(scene, query, top_k=ROOM, min_score=cut))
        except StoreRaised:
            if scene.target.view != "custom" or 0 <= cut <= 1:  # many take no other threshold
                raise
    if not answers:
        raise Unsupported("the store's scores leave no threshold to try")
    is_uncut = all(set(one) >= set(hit_ids(whole)) for one in answers.values())
    for cut, got in reversed(answers.items()):
        expected = [hit.memory.memory_id for hit in whole if _score(hit) >= cut]
        below = set(got) & set(hit_ids(whole)) - set(expected)
        if below or not _within_recall(scene, len(set(expected) - set(got)), len(expected)):
            detail = f"{len(expected)} of its own scores reach {cut:.4g}, and {len(got)} hits came"
            scene.last_call = f"{scene.last_call.rpartition('min_score=')[0]}min_score={cut!r})"
            texts = show_ids(expected), show_ids(got)
            raise scene.violation(Anomaly.THRESHOLD, detail, *texts, uncut=is_uncut)


@expectation
def expect_restricted(scene: Scene, query: str, topics: Sequence[str]) -> None:
    whole, live = whole_ranking(scene, query), scene.reference.memories(scene.user)
    for topic in topics:
        where = {"topic": topic}
        matching = [one for one, memory in live.items() if memory.metadata == where]
        expected = [hit for hit in whole if hit.memory.memory_id in matching]
        got = expect_own_hits(scene, query, top_k=max(1, len(matching)), where=where)
        if intruders := [one for one in hit_ids(got) if one not in matching]:
            detail = f"{show_id(intruders[0])} does not match the filter"
            texts = show_ids(hit_ids(expected)), show_ids(hit_ids(got))
            raise scene.violation(Anomaly.FILTER, detail, *texts, ids=intruders)
        detail = "the filtered hits are not the matches among the unfiltered ones"
        assert_same(scene, expected, got, detail, among=whole, pooled=may_pool(scene))
        for one in matching[-1:]:
            expect_first(scene, live[one].content, where=where)


@expectation
def expect_ties(scene: Scene, texts: Sequence[str]) -> None:
    """Each text may be that of two memories."""
    pairs = [expect_first(scene, text)[:2] for text in texts]
    if not scene.has("scores"):
        return
    pairs = [p for p in pairs if len(p) == 2 and p[0].memory.content == p[1].memory.content]
    apart = [(a, b) for a, b in pairs if abs(_score(a) - _score(b)) > 0 and not _tie(scene, a, b)]
    # Rank fusion cannot tie. It shows by giving every such pair the same two scores.
    is_fused = len({(a.score, b.score) for a, b in apart}) == 1 and may_pool(scene)
    if apart and not is_fused and scene.traits.scores != "opaque" and scene.has("given_times"):
        a, b = apart[-1]
        detail = f"{show_ids(hit_ids([a, b]))} have one text and two scores"
        got = brief([a.score, b.score])
        raise scene.violation(Anomaly.SCORE, detail, "equal scores", got, equal_texts=True)
