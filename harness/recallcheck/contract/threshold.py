"""`min_score` is inclusive, applies to the undecayed score, and may be zero or negative."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise

from numpy.typing import ArrayLike

from recallcheck.contract.check import check
from recallcheck.oracle.comparisons import assert_sequence
from recallcheck.oracle.data import NOW
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import (
    assert_ranked,
    expect_own_hits,
    expect_search,
    hit_ids,
    score_errors,
)
from recallcheck.oracle.vectors import axes, spread
from recallcheck.results.evidence import Anomaly

_NEEDS = ("search", "min_score", "metric_scores")


def _expect_edge_kept(scene: Scene, edge: float, vectors: Sequence[ArrayLike]) -> None:
    """One of the vectors scores exactly `edge` against (1, 0), in any arithmetic."""
    scene.write(scene.memories(vectors))
    query = scene.text(axes(1, 0), "query")
    hits = expect_own_hits(scene, query, top_k=5, min_score=edge)
    [on_edge] = hit_ids([h for h in scene.reference.ranking(scene.user, query) if h.score == edge])
    scene.observed.update(edge=edge, kept=on_edge in hit_ids(hits))
    assert_ranked(scene, hits, query, top_k=5, min_score=edge)


def _expect_cuts_between_scores(scene: Scene) -> None:
    scene.write(scene.ladder(spread(7, 0.9, -0.9)))
    for better, worse in pairwise(scene.reference.ranking(scene.user, scene.query)):
        expect_search(scene, top_k=10, min_score=(better.score + worse.score) / 2)


class Threshold:
    @check(*_NEEDS, "cosine")
    def test_the_edge_is_inclusive(self, scene: Scene) -> None:
        """A memory that scores exactly 1.0 is kept at `min_score=1.0`."""
        _expect_edge_kept(scene, 1.0, [axes(1, 0), axes(3, 4), axes(0, 1)])

    @check(*_NEEDS, "cosine")
    def test_the_edge_is_inclusive_at_zero(self, scene: Scene) -> None:
        """A memory that scores exactly 0 is kept at `min_score=0.0`."""
        _expect_edge_kept(scene, 0.0, [axes(3, 4), axes(0, 1), axes(-1, 0)])

    @check(*_NEEDS, "dot")
    def test_the_edge_is_inclusive_under_dot(self, scene: Scene) -> None:
        """An inner product of exactly 2 is kept at `min_score=2.0`."""
        _expect_edge_kept(scene, 2.0, [axes(3, 1), axes(2, 1), axes(1, 1)])

    @check(*_NEEDS, "l2")
    def test_the_edge_is_inclusive_under_l2(self, scene: Scene) -> None:
        """A distance of exactly 2 is kept at `min_score=-2.0`."""
        _expect_edge_kept(scene, -2.0, [axes(1, 1), axes(1, 2), axes(1, 3)])

    @check(*_NEEDS)
    def test_a_returned_score_passes_its_own_threshold(self, scene: Scene) -> None:
        """A score that the store returned, given back as `min_score`, keeps that memory."""
        count = scene.sizes.thresholds
        scene.write(scene.ladder(spread(count)))
        hits = expect_own_hits(scene, top_k=count)
        assert_ranked(scene, hits, top_k=count)
        # Within the tolerance a store may round either way, so this is measured and not judged.
        kept = [
            hit.memory.memory_id
            in hit_ids(expect_own_hits(scene, top_k=count, min_score=hit.score))
            for hit in scene.reference.ranking(scene.user, scene.query)
        ]
        scene.observed.update(kept_at_true_score=sum(kept), of=count, kept=kept)
        scene.observed["errors"] = score_errors(scene, hits, scene.query)
        for rank, hit in enumerate(hits, 1):
            got = expect_own_hits(scene, top_k=count, min_score=hit.score)
            only_it = hit_ids(got) == hit_ids(hits[: rank - 1])
            anomaly = Anomaly.STRICT_THRESHOLD if only_it else Anomaly.THRESHOLD
            assert_sequence(scene, hit_ids(hits[:rank]), hit_ids(got[:rank]), anomaly)

    @check(*_NEEDS)
    def test_only_scores_above_it_are_kept(self, scene: Scene) -> None:
        """A threshold between two scores keeps the better one and drops the worse."""
        _expect_cuts_between_scores(scene)

    @check(*_NEEDS, "dot")
    def test_it_is_an_inner_product_under_dot(self, scene: Scene) -> None:
        """The threshold is in the score's own units."""
        _expect_cuts_between_scores(scene)

    @check(*_NEEDS, "l2")
    def test_it_is_minus_a_distance_under_l2(self, scene: Scene) -> None:
        """The threshold is in the score's own units, not squared."""
        _expect_cuts_between_scores(scene)

    @check(*_NEEDS, "cosine")
    def test_a_near_miss_is_dropped(self, scene: Scene) -> None:
        """No slack is added: a score just under the threshold is dropped, one just over is kept."""
        gap = 10 * scene.tolerance(1) or 1e-7
        scene.write(scene.ladder([0.75 + gap, 0.75 - gap, 0.3]))
        expect_search(scene, top_k=5, min_score=0.75)

    @check(*_NEEDS, "cosine")
    def test_zero_is_a_threshold(self, scene: Scene) -> None:
        """`min_score=0.0` drops negative scores. It is not taken for "none"."""
        scene.write(scene.ladder([0.6, 0.2, -0.2, -0.6]))
        expect_search(scene, top_k=5, min_score=0.0)

    @check(*_NEEDS, "cosine")
    def test_none_is_no_threshold(self, scene: Scene) -> None:
        """Without a threshold even the opposite of the query is a hit."""
        scene.write(scene.ladder([0.6, 0.0, -0.5, -1.0]))
        expect_search(scene, top_k=5, min_score=None)
        expect_search(scene, top_k=5)

    @check(*_NEEDS, "cosine")
    def test_no_match_is_an_empty_list(self, scene: Scene) -> None:
        """An unrelated question recalls nothing, not the least bad memory."""
        expect_search(scene, top_k=5, min_score=0.75)
        scene.write(scene.ladder(spread(5, 0.4, 0.0)))
        expect_search(scene, top_k=5, min_score=0.75)

    @check(*_NEEDS, "cosine")
    def test_it_combines_with_the_cut(self, scene: Scene) -> None:
        """`top_k` and `offset` count within the memories that pass."""
        scene.write(scene.ladder(spread(9)))
        expect_search(scene, top_k=2, min_score=0.45)
        for offset in (2, 4, 6) if scene.has("offset") else ():
            expect_search(scene, top_k=2, min_score=0.45, offset=offset)

    @check(*_NEEDS, "half_life", "cosine", "given_times")
    def test_it_applies_before_decay(self, scene: Scene) -> None:
        """An old, relevant memory passes, and a new, irrelevant one takes no place in the cut."""
        old = scene.ladder([0.9, 0.7], created_at=NOW - timedelta(days=2))
        scene.write(old + scene.ladder([0.4, 0.3], created_at=NOW))
        expect_search(scene, top_k=2, min_score=0.5, half_life=86_400.0)
