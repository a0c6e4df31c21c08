"""Search order is score descending, then id ascending, over all of a user's memories."""

from typing import Any

from numpy.typing import ArrayLike

from recallcheck.contract.check import check
from recallcheck.contract.large_data import large_tie
from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import BY_CODE_POINT
from recallcheck.oracle.comparisons import (
    assert_each_id_once,
    assert_sequence,
    ids_of,
    why_absent,
)
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.search import (
    assert_ranked,
    expect_own_hits,
    expect_search,
    hit_ids,
    scored_ids,
)
from recallcheck.oracle.vectors import axes, spread
from recallcheck.results.evidence import Anomaly


def _twins(scene: Scene, count: int, cosine: float = 0.8, **fields: Any) -> list[Memory]:
    return scene.memories([scene.at(cosine)] * count, **fields)


def _expect_ties_at_every_cut(scene: Scene) -> None:
    """Two clear winners, twenty twins, five clear losers; cut before, in and after the tie."""
    scene.write(scene.ladder([0.95, 0.8, *spread(5, 0.4, 0.0)]) + _twins(scene, 20, 0.6))
    if scene.target.view == "custom":  # another order may cut the tie, but not let these in
        scene.write(_twins(scene, 2, 0.6, user_id=scene.user_named("bob")))
    best = scene.reference.ranking(scene.user, scene.query)[:10]
    ranking = {"expected": scored_ids(best), "got": scored_ids(expect_own_hits(scene, top_k=10))}
    scene.observed.setdefault("ranking", ranking)
    for top_k in scene.sizes.tie_cuts:
        expect_search(scene, top_k=top_k)


@expectation
def expect_offsets_join_up(scene: Scene, top_k: int, pages: int) -> None:
    """Pages of a search give the list that one search gives, in whatever order it has ties."""
    count = top_k * pages
    whole = hit_ids(expect_own_hits(scene, top_k=count))
    parts = [expect_own_hits(scene, top_k=top_k, offset=at) for at in range(0, count, top_k)]
    offsets = f"offsets 0 to {count - top_k}"
    scene.last_call = f"search(top_k={top_k}) at {offsets}, against search(top_k={count})"
    paged = [one for part in parts for one in hit_ids(part)]
    _assert_count(scene, whole, count)
    assert_each_id_once(scene, paged)
    anomaly = Anomaly.TIE_ORDER if len(paged) == len(whole) else Anomaly.SKIPPED
    assert_sequence(scene, whole, paged, anomaly)


@expectation
def expect_steady(scene: Scene, top_k: int, times: int) -> None:
    """The same search gives the same list each time."""
    first = hit_ids(expect_own_hits(scene, top_k=top_k))
    _assert_count(scene, first, top_k)
    for _ in range(times):
        again = hit_ids(expect_own_hits(scene, top_k=top_k))
        assert_sequence(scene, first, again, Anomaly.UNSTEADY)


class Ties:
    @check("search", trials=3, quick_trials=3)
    def test_equal_scores_order_by_id(self, scene: Scene) -> None:
        """The tie-break also decides who makes the cut, whatever the order of insertion."""
        twins = scene.write(_twins(scene, 50))
        hits = expect_own_hits(scene, top_k=5)
        scene.observed["expected"] = sorted(ids_of(twins))[:5]
        scene.observed[scene.insertion_order] = hit_ids(hits)
        scene.last_call += f" over 50 equal scores, inserted {scene.insertion_order}"
        assert_ranked(scene, hits, top_k=5)

    @check("search", trials=3)
    def test_a_whole_tie_is_listed_by_id(self, scene: Scene) -> None:
        """With room for all of them, equal scores come in id order."""
        scene.write(_twins(scene, 12))
        expect_search(scene, top_k=20)

    @check("search", trials=3)
    def test_a_tie_below_the_top_is_cut_by_id(self, scene: Scene) -> None:
        """A tie in the middle of the ranking follows the same rule."""
        _expect_ties_at_every_cut(scene)

    @check("search", "dot", trials=2)
    def test_equal_inner_products_order_by_id(self, scene: Scene) -> None:
        """The rule holds under the `dot` metric."""
        _expect_ties_at_every_cut(scene)

    @check("search", "l2", trials=2)
    def test_equal_distances_order_by_id(self, scene: Scene) -> None:
        """The rule holds under the `l2` metric."""
        _expect_ties_at_every_cut(scene)

    @check("search", "where", "metadata", trials=3)
    def test_a_filtered_tie_is_cut_by_id(self, scene: Scene) -> None:
        """The rule holds with `where`, which often takes another query."""
        scene.write(_twins(scene, 30, metadata={"topic": "pets"}))
        expect_search(scene, top_k=5, where={"topic": "pets"})

    @check("search", "min_score", "metric_scores", "cosine", trials=3)
    def test_a_tie_above_a_threshold_is_cut_by_id(self, scene: Scene) -> None:
        """The rule holds with `min_score`, which often takes a range search."""
        scene.write(_twins(scene, 30))
        expect_search(scene, top_k=5, min_score=0.5)

    @check("search", "metric_scores", "half_life", "cosine", "given_times")
    def test_a_decayed_tie_is_cut_by_id(self, scene: Scene) -> None:
        """Equal scores of equal age still tie after decay."""
        scene.write(_twins(scene, 30, created_at=scene.moment()))
        expect_search(scene, top_k=5, half_life=1e8)

    @check("search", trials=3)
    def test_different_vectors_can_tie(self, scene: Scene) -> None:
        """Vectors at the same angle on different sides of the query tie like identical ones."""
        sides = [axes(3, *[0] * gap, sign * 4) for gap in range(8) for sign in (1, -1)]
        scene.write(scene.memories(sides))
        expect_search(scene, scene.text(axes(1), "query"), top_k=5)

    @check("search", "text_ids", exotic=True)
    def test_ids_order_by_code_point(self, scene: Scene) -> None:
        """Ids compare by code point: not as numbers, by a locale or in UTF-16."""
        scene.write([scene.memory(axes(3, 4), memory_id=one) for one in BY_CODE_POINT])
        expect_search(scene, scene.text(axes(1), "query"), top_k=len(BY_CODE_POINT))

    @check("search", data=large_tie)
    def test_a_large_tie_is_cut_by_id(self, scene: Scene) -> None:
        """Fetching a fixed number more does not settle a tie of 1,100."""
        expect_search(scene, top_k=5)

    @check("search", trials=3, varying=True)
    def test_top_k_is_a_prefix_of_the_next(self, scene: Scene) -> None:
        """Asking for one more hit adds one at the end and moves no other."""
        scene.write(_twins(scene, 30))
        shorter: list[str] = []
        for top_k in range(1, scene.sizes.repeats + 1):
            longer = hit_ids(expect_own_hits(scene, top_k=top_k))
            scene.last_call += f", after top_k={top_k - 1}"
            _assert_count(scene, longer, top_k)
            assert_sequence(scene, shorter, longer[: top_k - 1], Anomaly.TIE_ORDER)
            shorter = longer

    @check("search", "offset", trials=3, quick_trials=2, varying=True)
    def test_offset_continues_the_same_list(self, scene: Scene) -> None:
        """Paging through equal scores with `offset` gives the list that one search gives."""
        scene.write(_twins(scene, 30))
        expect_offsets_join_up(scene, top_k=4, pages=7)

    @check("search", trials=3)
    def test_asking_again_changes_nothing(self, scene: Scene) -> None:
        """The same search over the same memories gives the same list."""
        scene.write(_twins(scene, 30))
        expect_steady(scene, top_k=5, times=scene.sizes.searches)

    @check("search", "second_handle")
    def test_a_new_handle_changes_nothing(self, scene: Scene) -> None:
        """A handle that is opened later gives the same list."""
        scene.write(_twins(scene, 30))
        first = hit_ids(expect_own_hits(scene, top_k=5))
        _assert_count(scene, first, 5)
        with scene.through(scene.second_handle()):
            assert_sequence(
                scene, first, hit_ids(expect_own_hits(scene, top_k=5)), Anomaly.UNSTEADY
            )

    @check("search", "replace", "unchanged_texts", trials=3, varying=True)
    def test_a_rewrite_changes_nothing(self, scene: Scene) -> None:
        """Writing tied memories again, unchanged, leaves the list as it was."""
        twins = {memory.memory_id: memory for memory in scene.write(_twins(scene, 30))}
        before = hit_ids(expect_own_hits(scene, top_k=10))
        _assert_count(scene, before, 10)
        outsiders = [one for one in twins if one not in before]
        for rewritten in before[:2], outsiders[:2], list(twins):
            scene.write([twins[one] for one in rewritten], order="shuffled")
            after = hit_ids(expect_own_hits(scene, top_k=10))
            scene.last_call += f", after rewriting {len(rewritten)} of 30 unchanged"
            _assert_count(scene, after, 10)
            assert_sequence(scene, before, after, Anomaly.TIE_ORDER)

    @check("search")
    def test_close_scores_are_not_a_tie(self, scene: Scene) -> None:
        """A slightly better score beats a smaller id. Rounding scores would make them tie."""
        if scene.exact:
            # These differ by less than float32 can tell, so only exact scoring orders them.
            vectors: list[ArrayLike] = [axes(1, (40 - step) * 2.0**-20) for step in range(40)]
            query = scene.text(axes(1), "query")
        else:
            gap = 10 * max(scene.tolerance(1), 1e-6)
            vectors, query = [scene.at(0.1 + step * gap) for step in range(8)], scene.query
        pairs = zip(vectors, scene.new_ids(len(vectors)), strict=True)
        scene.write([scene.memory(vector, memory_id=one) for vector, one in pairs])
        expect_search(scene, query, top_k=5)


def _assert_count(scene: Scene, got: list[str], top_k: int) -> None:
    """Comparing a store with itself proves nothing if it returns nothing."""
    live = scene.reference.memories(scene.user)
    if len(got) != min(top_k, len(live)):
        missing = sorted(live.keys() - got)
        anomaly, facts = why_absent(scene, scene.user, missing, len(got), Anomaly.MISSED)
        raise scene.violation(
            anomaly, f"{len(got)} hits of {len(live)} memories, for top_k={top_k}", **facts
        )
