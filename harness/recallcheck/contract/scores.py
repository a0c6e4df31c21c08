"""Higher is better: the cosine, the inner product, or minus the Euclidean distance."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from recallcheck.contract.check import check
from recallcheck.contract.large_data import long_history
from recallcheck.model.values import Memory
from recallcheck.oracle.comparisons import why_absent
from recallcheck.oracle.contents import may_refuse
from recallcheck.oracle.data import NOW
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import (
    assert_ranked,
    expect_own_hits,
    expect_search,
    hit_ids,
    lowest,
    score_errors,
)
from recallcheck.oracle.vectors import axes, random_direction, spread
from recallcheck.oracle.zones import in_each_zone
from recallcheck.results.evidence import Anomaly

_DAY = 86_400.0


def _expect_textbook_scores(scene: Scene) -> None:
    scene.write(scene.memories([axes(3, 0), axes(1.5, 2), axes(0, 3), axes(-2.5, 0)]))
    expect_search(scene, scene.text(axes(1, 0), "query"), top_k=4, scores=True)


def _expect_scores_at_any_length(scene: Scene) -> None:
    lengths = [scene.rng.uniform(0.25, 3) for _ in range(30)]
    scene.write(scene.memories([length * random_direction(scene.rng) for length in lengths]))
    for length in (0.5, 1, 3):
        query = scene.text(length * random_direction(scene.rng), "query")
        for top_k in (4, 30):
            hits = expect_search(scene, query, top_k=top_k, scores=True)
        scene.observed.setdefault("errors", []).extend(score_errors(scene, hits, query))


def _expect_depth_or_refusal(scene: Scene, depth: int, scores: bool = False) -> None:
    """An approximate index is judged by its count alone: what it reaches is `index`'s matter."""
    recall, there = scene.traits.min_recall, len(scene.reference.memories(scene.user))
    searches: list[dict[str, Any]] = [{"top_k": depth}]
    if scene.has("offset") and recall == 1:
        searches.append({"top_k": 20, "offset": depth})
    for keywords in searches:
        with may_refuse(scene):
            hits = expect_own_hits(scene, **keywords)
            if len(hits) < min(keywords["top_k"], there - keywords.get("offset", 0)) * recall:
                missing = sorted(scene.reference.memories(scene.user).keys() - hit_ids(hits))
                anomaly, facts = why_absent(scene, scene.user, missing, len(hits), Anomaly.MISSED)
                detail = f"only {len(hits):,} hits, of {there:,} memories"
                raise scene.violation(anomaly, detail, **facts)
            if recall == 1 and scene.target.view != "native":
                assert_ranked(scene, hits, scores=scores, **keywords)


def _aged(scene: Scene, *cosines_and_days: tuple[float, float]) -> list[Memory]:
    memories = scene.ladder(cosine for cosine, _ in cosines_and_days)
    return [
        replace(memory, created_at=NOW - timedelta(days=days))
        for memory, (_, days) in zip(memories, cosines_and_days, strict=True)
    ]


def _expect_decay_of_nothing(scene: Scene) -> None:
    """In each way that a search can be left with no candidate."""
    expect_search(scene, user=scene.user_named("stranger"), top_k=5, half_life=_DAY)
    if scene.has("min_score"):
        expect_search(scene, top_k=5, half_life=_DAY, min_score=0.99)
    if scene.has("where", "metadata"):
        expect_search(scene, top_k=5, half_life=_DAY, where={"topic": "none"})


class Scores:
    @check("search")
    def test_best_match_comes_first(self, scene: Scene) -> None:
        """Hits come best first, and `top_k` past the end gives them all."""
        scene.write(scene.ladder(spread(10, 0.9, lowest(scene, -0.9))))
        for top_k in (1, 2, 9, 10, 11, 1000):
            expect_search(scene, top_k=top_k)

    @check("search")
    def test_three_hits_by_default(self, scene: Scene) -> None:
        """Without `top_k`, a search gives the best three."""
        scene.write(scene.ladder(spread(8)))
        expect_search(scene)

    @check("search", "cosine")
    def test_cosine_is_the_cosine(self, scene: Scene) -> None:
        """The same direction scores 1, a right angle 0 and the opposite -1."""
        _expect_textbook_scores(scene)

    @check("search", "dot")
    def test_dot_is_the_inner_product(self, scene: Scene) -> None:
        """The score is the inner product itself, not its negation or 1 minus it."""
        _expect_textbook_scores(scene)

    @check("search", "l2")
    def test_l2_is_minus_the_distance(self, scene: Scene) -> None:
        """The score is minus the Euclidean distance, not its square."""
        _expect_textbook_scores(scene)

    @check("search", "cosine")
    def test_cosine_ignores_length(self, scene: Scene) -> None:
        """Neither a memory's nor the query's vector needs unit length."""
        _expect_scores_at_any_length(scene)

    @check("search", "cosine", awkward=True)
    def test_cosine_holds_for_very_short_vectors(self, scene: Scene) -> None:
        """A guard against dividing by zero does not shrink the scores at a length of 0.002."""
        scene.write(scene.memories([axes(*pair) / 2048 for pair in [(4, 0), (3, 4), (-3, 4)]]))
        expect_search(scene, scene.text(axes(1) / 512, "query"), top_k=3, scores=True)

    @check("search", "dot")
    def test_dot_grows_with_length(self, scene: Scene) -> None:
        """Vectors are not normalised under the `dot` metric."""
        _expect_scores_at_any_length(scene)

    @check("search", "l2")
    def test_l2_counts_length(self, scene: Scene) -> None:
        """Vectors are not normalised under the `l2` metric."""
        _expect_scores_at_any_length(scene)

    @check("search", "cosine")
    def test_own_text_scores_one(self, scene: Scene) -> None:
        """A memory's own text finds it first, with a cosine of 1 and no more."""
        for memory in scene.write(scene.memories(12))[: scene.sizes.repeats]:
            expect_search(scene, memory.content, top_k=1, scores=True)

    @check("matches")
    def test_a_long_list_is_not_capped(self, scene: Scene) -> None:
        """`top_k=150` gives the best 150, past the default caps of 10, 40 and 100."""
        # Were just 100 of them above zero, a cap of 100 would pass for a floor.
        scene.write(scene.ladder(spread(200, 0.95, lowest(scene, -0.45))))
        expect_search(scene, top_k=150)

    @check("search", data=long_history)
    def test_a_very_long_list_is_never_cut(self, scene: Scene) -> None:
        """A `top_k` or an `offset` of 1,050 is answered in full or refused."""
        _expect_depth_or_refusal(scene, scene.large(1050))

    @check("search", tier="full", varying=True)  # an engine may or may not have built an index yet
    def test_ten_thousand_hits_are_never_cut(self, scene: Scene) -> None:
        """A `top_k` or an `offset` of 10,050 is answered in full, with true scores, or refused."""
        scene.write_in_batches(scene.ladder(spread(10_150, 0.95, lowest(scene, -0.95))))
        _expect_depth_or_refusal(scene, 10_050, scores=True)

    @check("search", "offset")
    def test_offset_skips_the_best(self, scene: Scene) -> None:
        """`offset` continues the ranking, and past its end gives nothing."""
        scene.write(scene.ladder(spread(10, 0.9, lowest(scene, -0.9))))
        for offset in (0, 1, 4, 8, 10, 50):
            expect_search(scene, top_k=4, offset=offset)
        if scene.has("validation"):
            expect_search(scene, user=scene.user_named("stranger"), top_k=4, offset=1)

    @check("search", "metric_scores", "half_life", "cosine", "given_times")
    def test_half_life_halves_the_score(self, scene: Scene) -> None:
        """A score halves with each half-life of age, smoothly, by the injected clock."""
        scene.write(_aged(scene, (0.9, 2), (0.8, 1), (0.7, 0.5), (0.6, 0), (0.95, 400)))
        expect_search(scene, top_k=5, half_life=_DAY, scores=True)
        scene.clock.advance(_DAY / 4)
        expect_search(scene, top_k=5, half_life=3 * _DAY, scores=True)
        expect_search(scene, top_k=5)
        if scene.has("validation"):
            _expect_decay_of_nothing(scene)

    @check("search", "metric_scores", "half_life", "cosine", "given_times", "validation", since=4)
    def test_half_life_holds_in_any_host_zone(self, scene: Scene) -> None:
        """An age is the same under any `TZ`, across daylight saving, and from one to another."""
        for _ in in_each_zone(scene):
            scene.write(
                _aged(scene, (scene.rng.uniform(0.7, 0.9), 100), (scene.rng.uniform(0.4, 0.6), 0.5))
            )
            for days in 1, 30:  # an hour shows in a new memory's score, and then in an old one's
                expect_search(scene, top_k=4, half_life=days * _DAY, scores=True)

    @check("search", "metric_scores", "half_life", "cosine", "given_times", data=long_history)
    def test_half_life_ranks_every_memory(self, scene: Scene) -> None:
        """A recent, weak match wins even if 1,100 old ones are nearer."""
        expect_search(scene, top_k=3, half_life=_DAY)

    @check("search", "metric_scores", "half_life", "cosine", "given_times")
    def test_half_life_never_raises_a_score(self, scene: Scene) -> None:
        """A memory from the future is not boosted, and an old negative score is not lifted."""
        scene.write(_aged(scene, (0.7, 0), (0.5, -3), (-0.2, 0), (-0.6, 10)))
        expect_search(scene, top_k=4, half_life=_DAY, scores=True)
