"""Searches, judged against the reference's ranking."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any

from recallcheck.model.errors import Unsupported
from recallcheck.model.values import Hit
from recallcheck.oracle.comparisons import (
    as_list,
    assert_all_there,
    assert_belong,
    assert_sequence,
)
from recallcheck.oracle.misranking import Answer
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.results.evidence import Anomaly, brief, show_id, show_ids

__tracebackhide__ = True

_FEW = 64  # memories that are worth a search each


def hit_ids(hits: Sequence[Hit]) -> list[str]:
    return [hit.memory.memory_id for hit in hits]


def scored_ids(hits: Sequence[Hit]) -> list[tuple[str, float | None]]:
    """For the report, as JSON can hold it."""
    return [(hit.memory.memory_id, _finite(hit.score)) for hit in hits]


def score_errors(scene: Scene, hits: Sequence[Hit], query: str) -> list[float]:
    """For the report: each returned score minus the true one."""
    if not scene.has("scores"):
        return []
    truth = {h.memory.memory_id: h.score for h in scene.reference.ranking(scene.user, query)}
    return [score - truth[one] for one, score in scored_ids(hits) if score is not None]


def _finite(score: object) -> float | None:
    return float(score) if isinstance(score, Real) and math.isfinite(score) else None


def has_floor(scene: Scene) -> bool:
    """Whether the store was seen to drop or clamp a negative score, as some frameworks do."""
    return scene.target.has_floor


def lowest(scene: Scene, cosine: float) -> float:
    """Where a ladder ends, so that a floor breaks the rule about floors and no other."""
    return max(cosine, 0.05) if has_floor(scene) else cosine


def opposite_query(scene: Scene) -> str:
    """Whatever scores below 0 against the scene's query scores above 0 against this."""
    scene.embedder.plant("opposite", -scene.direction)
    return "opposite"


@expectation
def expect_own_hits(
    scene: Scene, /, query: str | None = None, user: str | None = None, **keywords: Any
) -> list[Hit]:
    """The store's hits, known to be this user's live memories but not yet to be the right ones."""
    user = user or scene.user
    returned = scene.call("search", user, query or scene.query, **keywords)
    hits: list[Hit] = as_list(scene, returned, "Hit", ("memory", "score"))
    assert_belong(scene, user, as_list(scene, [hit.memory for hit in hits], "Hit(Memory, score)"))
    if len(hits) > keywords.get("top_k", len(hits)):
        detail = f"{len(hits):,} hits for top_k={keywords['top_k']:,}"
        raise scene.violation(Anomaly.OVERFULL, detail, got=show_ids(hit_ids(hits)))
    return hits


@expectation
def expect_search(
    scene: Scene,
    /,
    query: str | None = None,
    user: str | None = None,
    *,
    scores: bool = False,
    whole: bool = False,
    **keywords: Any,
) -> list[Hit]:
    """The right hits in the right order and, if asked, with the right scores and every field."""
    hits = expect_own_hits(scene, query, user, **keywords)
    if whole:
        assert_belong(scene, user or scene.user, [hit.memory for hit in hits], whole)
    assert_ranked(scene, hits, query, user, scores=scores, **keywords)
    return hits


@expectation
def expect_matches(scene: Scene, /, top_k: int, **eligible: Any) -> None:
    """The memories that match, in any order."""
    hits = expect_own_hits(scene, top_k=top_k, **eligible)
    count = min(top_k, len(scene.reference.ranking(scene.user, scene.query, **eligible)))
    _assert_matches(Answer(scene, scene.user, scene.query, hits, top_k, 0, eligible), count)


def _assert_matches(answer: Answer, count: int) -> None:
    """Nobody knows what lies below the floor of an unknown ranking, but its own text finds it."""
    scene, user, hits = answer.scene, answer.user, list(answer.hits)
    if len(hits) < count and not scene.has("ranking") and has_floor(scene):
        if count > _FEW:
            raise Unsupported("the store drops poor matches, and cannot be given good ones")
        for hit in scene.reference.ranking(user, answer.query, **answer.eligible):
            if len(hits) < count and (one := hit.memory.memory_id) not in hit_ids(hits):
                own = expect_own_hits(
                    scene, hit.memory.content, user, top_k=count, **answer.eligible
                )
                hits += [found for found in own if found.memory.memory_id == one]
    replace(answer, hits=hits).assert_matches(count)


def assert_ranked(
    scene: Scene,
    hits: Sequence[Hit],
    query: str | None = None,
    user: str | None = None,
    *,
    scores: bool = False,
    top_k: int | None = None,
    offset: int = 0,
    **eligible: Any,
) -> None:
    """The right ids in the right order and, if asked, with the right scores.

    Scores are left out by default so that a store with another scale fails that rule alone.
    """
    user, query = user or scene.user, query or scene.query
    ranking = scene.reference.ranking(user, query, **eligible)
    truth = {hit.memory.memory_id: hit.score for hit in ranking}
    expected, got = hit_ids(ranking[offset : offset + (top_k or 3)]), hit_ids(hits)
    if top_k == 0:
        expected = []
    answer = Answer(scene, user, query, hits, top_k, offset, eligible)
    if not scene.has("ranking"):
        return _assert_matches(answer, len(expected))
    decayed = eligible.get("half_life") is not None

    def too_close_to_call(a: str, b: str) -> bool:
        gap = abs(truth[a] - truth.get(b, math.inf))
        return 0 < gap <= 2 * _tolerance(scene, truth[a], decayed)

    if scene.traits.min_recall < 1 and answer.convention() is None:
        assert_all_there(scene, user, expected, got, Anomaly.MISSED, scene.traits.min_recall)
        returned = set(got)
        expected = [one for one in hit_ids(ranking) if one in returned][: top_k or 3]
    assert_sequence(scene, expected, got, answer.anomaly, alike=too_close_to_call)
    if scores and not scene.has("metric_scores"):
        assert_descending(scene, hits)
    elif scores or scene.exact:
        ranked = [hit for hit in hits if hit.memory.memory_id in truth]
        scene.each(ranked, partial(_assert_score, scene, truth, decayed))
    return None


def assert_descending(scene: Scene, hits: Sequence[Hit]) -> None:
    if not scene.has("scores"):
        return
    given = [_finite(hit.score) for hit in hits]
    numbers = [score for score in given if score is not None]
    if None in given or any(b - a > scene.tolerance(a) for a, b in pairwise(numbers)):
        got = brief([hit.score for hit in hits])
        raise scene.violation(Anomaly.SCORE, "scores do not descend", "the best first", got)


def _tolerance(scene: Scene, score: float, decayed: bool) -> float:
    # pow() is not exactly rounded, so decayed scores may differ in their last bits.
    return max(scene.tolerance(score), 1e-12 * abs(score) if decayed else 0.0)


def _assert_score(scene: Scene, truth: dict[str, float], decayed: bool, hit: Hit) -> None:
    given: object = hit.score
    expected = truth[hit.memory.memory_id]
    allowed = _tolerance(scene, expected, decayed)
    # Written so that NaN fails.
    if not (isinstance(given, Real) and abs(float(given) - expected) <= allowed):
        clamped = scene.metric == "cosine" and expected < 0 and given == 0
        anomaly = Anomaly.FLOOR if clamped else Anomaly.SCORE
        detail = f"score of {show_id(hit.memory.memory_id)}: expected {expected!r}, got "
        texts = f"{expected!r} +/- {allowed:g}", brief(given)
        raise scene.violation(anomaly, detail + brief(given), *texts)
