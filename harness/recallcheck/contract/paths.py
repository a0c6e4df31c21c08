"""An engine's other usual calls, which applications make beside those of the protocol."""

from recallcheck.contract.check import check
from recallcheck.driver.interface import Nearest
from recallcheck.oracle.contents import expect_contents
from recallcheck.oracle.findable import alone_in_the_index
from recallcheck.oracle.paths import (
    expect_containing,
    expect_hybrid_cuts,
    expect_hybrid_matches,
    expect_scan,
    expect_unfiltered_search,
)
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import expect_search
from recallcheck.oracle.vectors import spread
from recallcheck.stores.codec import memory_owner

# Each with a text that it would match as a pattern of SQL, a shell or a regular expression.
_PARTS = {
    "garden": "gardan",
    "Paris": "paris",
    "file_1": "file21",
    "50% off": "50 cents off",
    "v1.2": "v1x2",
    "ab*cd": "abbcd",
    "why?": "whys",
    "[xy]z": "xz",
    "it's": "its",
    "dir\\data": "dirdata",
}
_THOUSANDS = 6000  # more than Chroma takes in one batch


def _expect_filtered(scene: Scene, filters_once: bool) -> None:
    """What must stay out is nearer to both queries than what must come."""
    wanted, bob = {"topic": "pets"}, scene.user_named("bob")
    scene.write(
        scene.ladder(spread(4, 0.4, 0.1), metadata=wanted)
        + scene.ladder(spread(4, 0.7, 0.6), metadata={"topic": "cars"})
        + scene.ladder(spread(4, 0.95, 0.9), metadata=wanted, user_id=bob)
    )
    queries = [scene.query, scene.text(scene.at(0.9), "query")]
    for where in None, wanted:
        expect_hybrid_matches(scene, queries, where, filters_once)


class Paths:
    @check("engine_paths", since=4)
    def test_a_search_with_no_filter_finds_the_nearest(self, scene: Scene) -> None:
        """With no filter at all the nearest come, also after deletes and rewrites."""
        alone_in_the_index(scene)

        def expect_nearest() -> None:
            for top_k in 1, 5, 30:
                expect_unfiltered_search(scene, scene.query, top_k)

        memories = scene.write(scene.ladder(spread(30, 0.9, 0.1)))
        expect_nearest()
        scene.forget(memories[::3])
        expect_nearest()
        scene.forget(memories[1::3])
        nearest, farthest = memories[2], memories[-1]
        scene.write(
            [scene.rewritten(nearest, scene.at(0.05)), scene.rewritten(farthest, scene.at(0.95))]
        )
        expect_nearest()

    @check("engine_paths", since=4)
    def test_an_iterator_gives_each_memory_once(self, scene: Scene) -> None:
        """The engine's iterator or scroll gives each live row once, and keeps to its filter."""
        alone_in_the_index(scene)
        memories = scene.write(scene.memories(14))
        expect_scan(scene, 4, filtered=False)
        scene.forget(memories[:3])
        rewritten = [scene.rewritten(memory) for memory in memories[3:6]]
        scene.write(
            rewritten + scene.memories(4) + scene.memories(5, user_id=scene.user_named("bob"))
        )
        expect_scan(scene, 5, filtered=True)

    @check("engine_paths", since=4)
    def test_a_text_filter_matches_to_the_letter(self, scene: Scene) -> None:
        """A filter on the text gives the user's rows that hold it. No character is a wildcard."""
        texts = [scene.text(words=f"on {one}") for pair in _PARTS.items() for one in pair]
        theirs = scene.memory(
            content=scene.text(words=" ".join(_PARTS)), user_id=scene.user_named("bob")
        )
        scene.write([theirs, *(scene.memory(content=text) for text in texts)])
        scene.each(_PARTS, lambda part: expect_containing(scene, part))

    @check("engine_paths", "second_vector", since=4)
    def test_a_second_vector_field_is_searched(self, scene: Scene) -> None:
        """A search goes by the field that it names, before and after the rows are indexed."""
        with scene.target.open_with_second_vector(scene.env) as two, scene.through(two.store):
            assert two.driver is not None
            memories = scene.write(scene.ladder(spread(8, 0.9, 0.1)))
            expect_search(scene, top_k=3)
            owner, vector = memory_owner(scene.user.encode()), scene.embedder.embed(scene.query)
            two.driver.build_index(Nearest(owner, vector, 3), len(memories))
            expect_search(scene, top_k=3)

    @check("engine_paths", "forget_where", tier="full", since=4)
    def test_a_delete_by_filter_takes_thousands(self, scene: Scene) -> None:
        """One delete by filter removes all of its 6,000 matches, and nothing else."""
        scene.write_in_batches(scene.memories(_THOUSANDS, metadata={"k": "a"}) + scene.memories(3))
        scene.forget_where({"k": "a"})
        expect_contents(scene)

    @check("engine_paths", "hybrid", since=4)
    def test_a_hybrid_query_keeps_to_each_filter(self, scene: Scene) -> None:
        """Two searches that each have the filter give, fused, its matches and nothing else."""
        _expect_filtered(scene, filters_once=False)

    @check("engine_paths", "hybrid", "fused_filter", since=4)
    def test_a_hybrid_query_keeps_to_its_outer_filter(self, scene: Scene) -> None:
        """A filter on the whole query holds for each search that it prefetches."""
        _expect_filtered(scene, filters_once=True)

    @check("engine_paths", "hybrid", since=4)
    def test_a_hybrid_query_is_cut_as_asked(self, scene: Scene) -> None:
        """Searches that agree keep their order, and a limit, offset or threshold gives its part."""
        scene.write(scene.ladder(spread(8, 0.9, 0.1)))
        expect_hybrid_cuts(scene, [scene.query, scene.text(scene.at(0.9999), "query")])
