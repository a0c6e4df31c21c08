"""Rules that hold for any sensible model, lexical or neural, and so need no planted vector.

They compare the store with its own other answers, and judge neither the order among equal scores
nor a score exactly at `min_score`. With its own embedder, a store's scores within a relative 1e-4
are equal, since a model's last digits depend on the batch. If it may be hybrid, the best two thirds
of a list must still come, and a memory's own text must still find it first.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recallcheck.contract.check import check
from recallcheck.model.values import Hit, Memory
from recallcheck.oracle.ranking import (
    ROOM,
    assert_same,
    expect_cuts,
    expect_descending,
    expect_embedded_as_written,
    expect_first,
    expect_no_trace,
    expect_pages,
    expect_prefixes,
    expect_related_first,
    expect_restricted,
    expect_ties,
    may_pool,
    whole_ranking,
)
from recallcheck.oracle.scene import Scene, expectation, expectation_with_writes
from recallcheck.oracle.search import expect_own_hits
from recallcheck.oracle.sentences import NOT_ASCII, unrelated

_TOPICS = ("home", "work", "travel")


def _written(scene: Scene, count: int = 8) -> tuple[list[Memory], str]:
    memories, query = unrelated(scene, count)
    return scene.write(memories), query


def _crowd(scene: Scene, query: str, **fields: Any) -> list[Memory]:
    """Enough to fill the cut, and nearer to the query than any other memory."""
    texts = [scene.text(scene.at(0.97), query) for _ in range(ROOM)]
    return [scene.memory(content=text, **fields) for text in texts]


@expectation_with_writes
def expect_unmoved(scene: Scene, /, query: str, by: str, crowd: Sequence[Memory] = ()) -> None:
    """The answer stays after a reopen, another user's crowd, or a crowd that is forgotten."""
    before, pooled = whole_ranking(scene, query), may_pool(scene)
    if by == "reopen":
        scene.reopen()
        detail, pooled = "the answer changed with a reopen", scene.traits.scores == "opaque"
    elif by == "others":
        scene.write(crowd)
        detail = "the answer changed when another user wrote"
    else:
        scene.forget(scene.write(crowd))
        detail = "the answer is not what it was before the forgotten memories were written"
    got = expect_own_hits(scene, query, top_k=ROOM)
    assert_same(scene, before, got, detail, pooled=pooled, moved_by=by)


@expectation
def expect_as_for(scene: Scene, query: str, other: str) -> None:
    theirs, ours = whole_ranking(scene, query, other), expect_own_hits(scene, query, top_k=ROOM)
    live = [scene.reference.memories(user).values() for user in (other, scene.user)]
    if {m.content for m in live[0]} == {m.content for m in live[1]}:  # as a replay may not have
        ids = {memory.content: memory for memory in live[1]}
        expected = [Hit(ids[hit.memory.content], hit.score) for hit in theirs]
        detail = "the same memories, written in the opposite order, rank differently"
        assert_same(scene, expected, ours, detail, pooled=may_pool(scene), moved_by="insertion")


class Ranking:
    @check("matches", since=2)
    def test_a_text_finds_its_memory_first(self, scene: Scene) -> None:
        """Among plainly unrelated memories, a memory's own text finds it first, in any script."""
        memories, _ = _written(scene)
        for memory in memories[::2]:
            expect_first(scene, memory.content)
        if scene.target.view == "custom":  # an engine is given vectors
            scene.write([scene.memory(content=text) for text in NOT_ASCII])
            expect_embedded_as_written(scene)

    @check("matches", "validation", since=3)
    def test_related_memories_come_before_the_rest(self, scene: Scene) -> None:
        """A query made of two memories' texts ranks those two above the unrelated ones."""
        memories, _ = unrelated(scene, 9, apart=True)
        pairs = [(memories[n].content, memories[n + 3].content) for n in range(3)]
        for pair in pairs:
            scene.embedder.plant(" ".join(pair), sum(map(scene.embedder.embed, pair)) / 2**0.5)
        scene.write(memories)
        expect_related_first(scene, pairs)
        # An exact match may take another way through the store's ranking.
        scene.write([scene.memory(content=" ".join(pair)) for pair in pairs])
        expect_related_first(scene, pairs)

    @check("matches", "replace", since=2)
    def test_a_rewrite_is_found_by_its_new_text(self, scene: Scene) -> None:
        """After a rewrite the new text finds the memory, and the old does not lead to it."""
        memories, _ = unrelated(scene, 11)
        old, new = scene.write(memories[:8])[:3], memories[8:]
        scene.write([replace(a, content=b.content) for a, b in zip(old, new, strict=True)])
        for memory in new:
            expect_first(scene, memory.content)
        # Any memory may be the nearest to a text that none has, so another takes the old one.
        pairs = zip(new[:2], old[:2], strict=True)
        scene.write([replace(unwritten, content=memory.content) for unwritten, memory in pairs])
        for memory in old[:2]:
            expect_no_trace(scene, memory.content)

    @check("matches", "scores", since=2)
    def test_scores_descend(self, scene: Scene) -> None:
        """Whatever their scale, scores are numbers, and no hit scores above an earlier one."""
        memories, query = _written(scene)
        for text in query, memories[-1].content:
            expect_descending(scene, text)

    @check("matches", since=2)
    def test_a_short_list_starts_the_long_one(self, scene: Scene) -> None:
        """Top k is a prefix of any longer list, ties aside."""
        expect_prefixes(scene, _written(scene)[1])

    @check("matches", "offset", since=2)
    def test_pages_join_up(self, scene: Scene) -> None:
        """`offset` continues the list that one search gives, ties aside."""
        expect_pages(scene, _written(scene)[1])

    @check("matches", "scores", "min_score", since=2)
    def test_min_score_cuts_its_own_scores(self, scene: Scene) -> None:
        """A threshold between two of the store's own scores keeps just the hits above it."""
        expect_cuts(scene, _written(scene)[1])

    @check("matches", "where", "metadata", since=2)
    def test_a_filter_only_restricts(self, scene: Scene) -> None:
        """A filter gives the unfiltered ranking, less what does not match."""
        memories, query = unrelated(scene, ROOM)
        pairs = zip(memories, _TOPICS * 4, strict=True)
        scene.write([replace(memory, metadata={"topic": topic}) for memory, topic in pairs])
        expect_restricted(scene, query, _TOPICS)

    # A store that assigns ids may take a text that is said twice for one memory.
    @check("matches", "given_ids", "equal_texts", since=2)
    def test_equal_texts_tie(self, scene: Scene) -> None:
        """Memories with the same text and time come together, with one score."""
        memories, _ = unrelated(scene, 6)
        twins = [scene.memory(content=m.content, created_at=m.created_at) for m in memories[:3]]
        scene.write(memories + twins)
        expect_ties(scene, [twin.content for twin in twins])

    @check("matches", since=2)
    def test_other_users_change_no_answer(self, scene: Scene) -> None:
        """Another user's nearer memories may move a hybrid score, and nothing else."""
        memories, query = _written(scene)
        crowd = _crowd(scene, query, user_id=scene.user_named("bob"))
        expect_unmoved(scene, query, "others", crowd)
        expect_first(scene, memories[0].content)

    @check("matches", "forget", since=2)
    def test_forgotten_memories_change_no_answer(self, scene: Scene) -> None:
        """Once nearer memories are forgotten, the answer is what it was without them."""
        memories, query = _written(scene)
        expect_unmoved(scene, query, "forgotten", _crowd(scene, query))
        expect_first(scene, memories[0].content)

    @check("matches", since=2)
    def test_insertion_order_changes_no_answer(self, scene: Scene) -> None:
        """The same memories, written in the opposite order, rank the same, ties aside."""
        memories, query = unrelated(scene, 8)
        bob, ids = scene.user_named("bob"), scene.new_ids(8)
        pairs = zip(sorted(memories, key=lambda memory: memory.memory_id), ids, strict=True)
        theirs = {m.content: replace(m, user_id=bob, memory_id=one) for m, one in pairs}
        scene.write([*memories, *(theirs[m.content] for m in reversed(memories))], "given")
        expect_as_for(scene, query, bob)
        for user in scene.user, bob:  # for one of them it is the first written, for one the last
            expect_first(scene, memories[0].content, user)

    @check("matches", "second_handle", since=2)
    def test_a_reopen_changes_no_answer(self, scene: Scene) -> None:
        """After every handle is closed, a new one ranks as the old did, ties aside."""
        memories, query = _written(scene)
        expect_unmoved(scene, query, "reopen")
        expect_first(scene, memories[0].content)
