"""`update` changes only what it is given, and `forget_where` removes just what matches."""

from typing import Any

from recallcheck.contract.check import check
from recallcheck.contract.operators import Object, askable, write_for_two
from recallcheck.oracle.contents import expect_contents, may_refuse
from recallcheck.oracle.facts import expect_facts, set_fact
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import expect_matches, expect_own_hits, expect_search
from recallcheck.oracle.steps import StoreRaised, Violation
from recallcheck.oracle.vectors import spread
from recallcheck.results.evidence import Anomaly

_MANY = 270
_FORGETS = ("forget_where", "metadata")


def _rich(scene: Scene) -> dict[str, Any]:
    return (
        {"session_id": "s1", "metadata": {"k": 1, "topic": "pets"}} if scene.has("metadata") else {}
    )


class Edits:
    @check("update", since=2)
    def test_new_text_keeps_the_rest(self, scene: Scene) -> None:
        """The metadata, the session and the time stay, and so do other memories."""
        first, second, _ = scene.write(scene.ladder(spread(3), **_rich(scene)))
        expect_contents(scene)
        scene.update(first, content=scene.text(scene.at(0.6), "edited"))
        with may_refuse(scene):  # an update of nothing
            scene.update(second)
        expect_contents(scene, whole=True)

    @check("update", "metadata", since=2)
    def test_new_metadata_is_merged(self, scene: Scene) -> None:
        """Given keys are set, to empty values too. Other keys and the text stay."""
        first, second, _ = scene.write(scene.ladder(spread(3), **_rich(scene)))
        expect_contents(scene)
        scene.update(first, metadata={"k": 0, "new": ""})
        scene.update(
            second, content=scene.text(scene.at(0.6), "edited"), metadata={"topic": "work"}
        )
        expect_contents(scene, whole=True)
        if scene.has("search", "where"):
            for topic in "pets", "work":
                expect_matches(scene, top_k=5, where={"topic": topic})

    @check("update", "search", since=2)
    def test_new_text_is_embedded_again(self, scene: Scene) -> None:
        """The memory ranks by its new text, and keeps its rank when only metadata changes."""
        best, middle, worst = scene.write(scene.ladder([0.7, 0.5, 0.3]))
        expect_contents(scene)
        scene.update(best, content=scene.text(scene.at(0.1), "edited"))
        tags = {"metadata": {"k": 2}} if scene.has("validation", "metadata") else {}
        scene.update(worst, content=scene.text(scene.at(0.9), "edited"), **tags)
        if scene.has("metadata"):
            scene.update(middle, metadata={"k": 1})
        expect_search(scene, top_k=3)

    @check("update", exotic=True, since=2)
    def test_an_update_creates_nothing(self, scene: Scene) -> None:
        """An unknown id, a forgotten one and another user's all give False, and change nothing."""
        [gone, _], bob = scene.write(scene.memories(2)), scene.user_named("bob")
        [theirs] = scene.write([scene.memory(user_id=bob)])
        absent = [scene.memory(), scene.memory(memory_id=theirs.memory_id)]
        if scene.has("forget"):
            scene.forget([gone])
            absent.append(gone)
        expect_contents(scene)
        for memory in absent:
            try:
                scene.update(memory, content=scene.text(words="edited"))
            except StoreRaised as raised:
                scene.note(raised)
        expect_contents(scene)

    @check(*_FORGETS, since=2)
    def test_a_filter_forgets_just_its_matches(self, scene: Scene) -> None:
        """They are gone from every read, by their own text too. Other users and facts stay."""
        write_for_two(scene, [{"metadata": {"n": n, "k": "ab"[n % 2]}} for n in range(12)])
        if scene.has("facts"):
            set_fact(scene, "n", 0)
        filters: list[Object] = [
            {"n": 99},
            {"n": 0},
            {"n": 1, "k": "a"},
            {"n": {"$gt": 8, "$lt": 11}},
        ]
        filters += [{"n": {"$in": [2, 3]}}, {"$or": [{"n": 4}, {"n": 5}]}, {"k": "b"}]
        expect_contents(scene, scene.user)
        for where in askable(scene, filters):
            doomed = list(scene.reference.memories(scene.user, where).values())
            scene.forget_where(where)
            expect_contents(scene, scene.user)
            if doomed and scene.has("search"):
                expect_own_hits(scene, doomed[0].content, top_k=3)
        expect_contents(scene)
        if scene.has("facts"):
            expect_facts(scene)
        if scene.target.view == "custom":  # past a client's default limit; the full tier has more
            scene.write(scene.memories(_MANY, metadata={"k": "many"}))
            scene.forget_where({"k": "many"})
            expect_contents(scene, scene.user)

    @check(*_FORGETS, awkward=True, since=2)
    def test_an_empty_filter_forgets_nothing(self, scene: Scene) -> None:
        """`{}` is refused, and an empty `$in` matches nothing. Neither means "all"."""
        write_for_two(scene, [{"metadata": {"k": "a"}}, {"metadata": {"k": "b"}}])
        expect_contents(scene)
        if not scene.is_refused("forget_where", scene.user, {}):
            scene.note(
                scene.violation(Anomaly.UNCHECKED, "an empty filter was accepted", "an exception")
            )
        expect_contents(scene)
        if scene.has("$in"):
            try:
                scene.forget_where({"k": {"$in": []}})
            except Violation as violation:
                scene.note(violation)
            expect_contents(scene)

    @check("update", *_FORGETS, "second_handle", since=2)
    def test_edits_reach_other_handles_and_last(self, scene: Scene) -> None:
        """A handle that has already read sees them, and so does one opened after all are closed."""
        [kept] = scene.write([scene.memory(metadata={"k": "kept"})])
        scene.write([scene.memory(metadata={"k": "gone"})])
        expect_contents(scene, size=20)
        with scene.through(scene.second_handle()):
            scene.update(kept, content=scene.text(words="edited"), metadata={"n": 1})
            scene.forget_where({"k": "gone"})
        expect_contents(scene, whole=True, size=20)
        scene.reopen()
        expect_contents(scene, whole=True)

    @check(*_FORGETS, tier="full", since=2)
    def test_a_large_filter_forgets_them_all(self, scene: Scene) -> None:
        """None of 1,100 matches outlives the call."""
        scene.write_in_batches(scene.memories(1100, metadata={"k": "a"}) + scene.memories(3))
        expect_contents(scene)
        scene.forget_where({"k": "a"})
        expect_contents(scene)
