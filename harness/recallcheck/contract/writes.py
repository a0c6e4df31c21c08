"""A write replaces the memory whole, every field comes back equal, and deletes are complete."""

from dataclasses import replace
from datetime import timedelta, timezone
from typing import Any

from recallcheck.contract.check import check
from recallcheck.contract.large_data import large_tie, long_history, one_session
from recallcheck.driver.batching import chunks
from recallcheck.model.errors import Unsupported
from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import AWKWARD
from recallcheck.oracle.comparisons import ids_of
from recallcheck.oracle.contents import (
    expect_contents,
    expect_kept_or_refused,
    expect_refused,
    listings,
    may_refuse,
)
from recallcheck.oracle.findable import (
    alone_in_the_index,
    expect_findable,
    expect_kept_and_found,
    expect_no_stale_chunk,
    is_accepted,
    long_text,
    plant_rival,
)
from recallcheck.oracle.lookups import are_stored
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.search import expect_own_hits, expect_search, lowest
from recallcheck.oracle.sentences import unrelated
from recallcheck.oracle.steps import StoreRaised
from recallcheck.oracle.timeline import assert_each_once
from recallcheck.oracle.vectors import spread
from recallcheck.results.evidence import Anomaly


def _expect_round_trip(scene: Scene, *metadatas: dict[str, Any]) -> None:
    memories = scene.write([scene.memory(metadata=metadata) for metadata in metadatas])
    expect_contents(scene, whole=True)
    if scene.has("validation", "update"):  # which reads them and writes them back
        for memory in memories:
            _edit(scene, memory, metadata={"added": "yes"})
            _edit(scene, memory, content=scene.text())
        expect_contents(scene, whole=True)


def _edit(scene: Scene, memory: Memory, **changes: Any) -> None:
    """What `update` returns is the `edits` group's matter."""
    scene.call("update", memory.user_id, memory.memory_id, **changes)
    scene.reference.update(memory.user_id, memory.memory_id, **changes)


def _long(scene: Scene, characters: int) -> str:
    """Text whose end differs from its start, so that a cut shows."""
    return "".join(scene.rng.choices("abcdefghijklmnopqrstuvwxyz", k=characters))


def _expect_rewrite_as_declared(scene: Scene) -> None:
    """Whatever becomes of the second write, the first is not lost, nor anything else."""
    how, [old, _] = scene.traits.rewrites, scene.write(scene.ladder([0.9, 0.5]))
    scene.write([scene.memory(user_id=scene.user_named("bob"), memory_id=old.memory_id)])
    new, fresh = scene.rewritten(old, scene.at(0.8)), scene.ladder([0.7])
    expect_contents(scene)
    if how == "refuse":
        expect_refused(scene, "known id", "insert_batch", [new])
    else:
        scene.call("insert_batch", [new, *fresh])
        scene.reference.insert_batch(fresh)
    if how != "append":
        expect_contents(scene)
        return
    expect_stored(scene, [old, new, *fresh])
    expect_contents(scene, scene.user_named("bob"))
    if scene.has("forget"):  # which must take every version
        scene.reference.insert_batch([new])
        scene.forget([old])
        expect_contents(scene)


def _expect_a_repeat_to_change_nothing(scene: Scene, text: str) -> None:
    """Only here is such a store sent a repeat. Every other check goes on with distinct texts."""
    scene.write([scene.memory(content=text)])
    twin = scene.memory(content=text)
    if scene.is_refused("insert_batch", [twin]):
        detail = "a text that the user already has was refused under a new id"
        scene.note(scene.violation(Anomaly.REPEAT_REFUSED, detail, "two memories", "an exception"))
    else:
        scene.reference.insert_batch([twin])
    expect_contents(scene)


@expectation
def expect_stored(scene: Scene, memories: list[Memory]) -> None:
    if not are_stored(scene, memories):
        raise scene.violation(Anomaly.MISSING, "a log lost one of an id's two versions")


class Writes:
    @check()
    def test_every_field_comes_back(self, scene: Scene) -> None:
        """Text, time, session and metadata are read as they were written."""
        moment = scene.moment().replace(microsecond=123_457)
        full = scene.memory(created_at=moment.astimezone(timezone(timedelta(hours=9))))
        if scene.has("metadata"):
            full = replace(full, session_id="session-1", metadata={"topic": "pets"})
        scene.write([full, scene.memory()])
        expect_contents(scene, whole=True)

    @check("metadata")
    def test_scalars_keep_their_type(self, scene: Scene) -> None:
        """`"007"`, `7`, `7.0`, `True` and a date as text are not cast to one another."""
        texts = {"padded": "007", "word": "true", "day": "2024-01-02", "json": "[1]", "blank": ""}
        numbers = {"int": 7, "float": 7.5, "whole": 7.0, "zero": 0, "yes": True, "no": False}
        _expect_round_trip(scene, texts, numbers)

    @check("metadata", awkward=True)
    def test_numbers_keep_their_precision(self, scene: Scene) -> None:
        """64-bit integers and floats come back to the last digit, as the type they were."""
        _expect_round_trip(scene, {"n": 2**53 + 1}, {"sum": 0.1 + 0.2}, {"a": 1e-30, "b": 1e22})

    @check("json_metadata", exotic=True)
    def test_nested_metadata_comes_back(self, scene: Scene) -> None:
        """None, lists and objects, empty ones too, keep their shape."""
        nested = {"list": [1, "two", [3.5, None]], "object": {"in": {"deep": True}}}
        _expect_round_trip(scene, nested, {"none": None, "no_items": [], "no_keys": {}})

    @check("metadata", awkward=True)
    def test_metadata_may_use_any_key(self, scene: Scene) -> None:
        """Keys named like the memory's own fields neither vanish nor overwrite them."""
        names = ("id", "memory_id", "content", "text", "created_at", "session_id", "embedding")
        _expect_round_trip(scene, dict.fromkeys(names, "mine"))

    @check(awkward=True)
    def test_awkward_text_comes_back(self, scene: Scene) -> None:
        """Quotes, backslashes, outer spaces and any script survive in text and metadata."""
        memories = [scene.memory(content=text) for text in AWKWARD.values()]
        if scene.has("metadata"):
            memories = [
                replace(m, session_id=m.content, metadata={"k": m.content}) for m in memories
            ]
        scene.write(memories)
        expect_contents(scene, whole=True)

    @check("text_ids", awkward=True)
    def test_awkward_ids_come_back(self, scene: Scene) -> None:
        """An id with a quote or a backslash is stored as it is, and forgetting it removes one."""
        plain = scene.write([scene.memory(memory_id=one) for one in ("a", "b")])
        awkward = scene.write([scene.memory(memory_id=one) for one in AWKWARD.values()])
        expect_contents(scene)
        if scene.has("forget"):
            for some in chunks(awkward, 1):
                scene.forget(some)
            if not are_stored(scene, plain):  # which is worse than an awkward id that stays
                detail = "forgetting other ids removed a or b"
                raise scene.violation(Anomaly.MISSING, detail, "a b", ids=["a", "b"])
            expect_contents(scene)

    @check("text_ids", awkward=True)
    def test_long_ids_stay_apart(self, scene: Scene) -> None:
        """Ids of 256 characters that differ in the last are two ids."""
        user, memory_id = scene.user_named(_long(scene, 256))[:255], _long(scene, 255)
        scene.write(
            [scene.memory(user_id=user + u, memory_id=memory_id + i) for u in "12" for i in "12"]
        )
        expect_contents(scene)

    @check(awkward=True)
    def test_long_text_comes_back(self, scene: Scene) -> None:
        """16 KB of text is kept whole, in one-byte and in three-byte characters."""
        texts = [_long(scene, 16_000), "\u8bb0" * 5000 + _long(scene, 1000)]
        scene.write([scene.memory(content=text) for text in texts])
        expect_contents(scene)

    @check()
    def test_very_long_text_is_never_cut(self, scene: Scene) -> None:
        """200 KB of text is kept whole or refused."""
        expect_kept_or_refused(scene, scene.memory(content=_long(scene, 200_000)))

    @check()
    def test_nul_is_never_stripped(self, scene: Scene) -> None:
        """Text with a NUL character is kept whole or refused."""
        expect_kept_or_refused(scene, scene.memory(content="before\0after"))
        if scene.has("metadata"):
            expect_kept_or_refused(scene, scene.memory(metadata={"note": "before\0after"}))

    @check("matches", awkward=True, since=4)
    def test_an_odd_text_is_found_or_refused(self, scene: Scene) -> None:
        """Empty, blank, one letter or 40 KB: if accepted it is found, and so is its whole batch."""
        plain, _ = unrelated(scene, 12, apart=True)
        # Blank before empty, or one that comes back trimmed would be taken for the other user's.
        for number, text in enumerate([" \n", "", "x", long_text(scene, 40_000)]):
            user = scene.user_named(f"user{number}")  # what a refusal leaves is judged in `input`
            batch = [replace(memory, user_id=user) for memory in plain[3 * number :][:3]]
            plant_rival(scene, batch[0], scene.embedder.embed(text))
            batch.insert(1, scene.memory(user_id=user, content=text))
            if is_accepted(scene, batch):
                expect_kept_and_found(scene, user)

    @check("text_ids", awkward=True)
    def test_an_extreme_id_is_never_altered(self, scene: Scene) -> None:
        """An id of 1,000 characters, or with a NUL, is kept whole or refused."""
        for memory_id in _long(scene, 1000), "before\0after":
            expect_kept_or_refused(scene, scene.memory(memory_id=memory_id))

    @check("given_ids")  # a store that assigns ids may well skip a text that it already has
    def test_equal_texts_are_separate_memories(self, scene: Scene) -> None:
        """A text that is written again under another id or user is another memory."""
        text = scene.text()
        if not scene.has("equal_texts"):
            _expect_a_repeat_to_change_nothing(scene, text)
            return
        first, second = scene.write(scene.memories(2, content=text))
        for user in scene.user, scene.user_named("bob"):
            scene.write([scene.memory(user_id=user, content=text)])
        expect_contents(scene)
        if scene.has("validation", "forget"):
            scene.forget([first])
            expect_contents(scene)
        if scene.has("validation", "update"):
            _edit(scene, second, content=scene.text())
            expect_contents(scene)

    @check("rewrites")
    def test_a_rewrite_leaves_one_memory(self, scene: Scene) -> None:
        """Writing an id again replaces the memory, or does what the store declares instead."""
        if not scene.has("replace"):
            _expect_rewrite_as_declared(scene)
            return
        first, second, _ = scene.write(scene.memories(3))
        scene.write([scene.rewritten(first), second, scene.memory()])
        expect_contents(scene)

    @check("replace", "metadata")
    def test_a_rewrite_replaces_every_field(self, scene: Scene) -> None:
        """Metadata `{x, y}` rewritten as `{x}` is exactly `{x}`. Nothing is merged."""
        old = scene.write(scene.memories(2, session_id="old", metadata={"x": "1", "y": "2"}))
        changed = scene.rewritten(
            old[0], created_at=scene.moment(), session_id="new", metadata={"x": "3"}
        )
        scene.write([changed, scene.rewritten(old[1], session_id=None, metadata={})])
        expect_contents(scene, whole=True)

    @check("replace", "metadata", "unchanged_texts")
    def test_a_rewrite_may_keep_its_text(self, scene: Scene) -> None:
        """The other fields change, though there is nothing new to embed."""
        [old] = scene.write([scene.memory(session_id="old", metadata={"x": "1"})])
        scene.write(
            [replace(old, created_at=scene.moment(), session_id="new", metadata={"x": "2"})]
        )
        expect_contents(scene, whole=True)

    @check("search", "replace")
    def test_a_rewrite_is_found_by_its_new_text(self, scene: Scene) -> None:
        """The vector is replaced along with the text."""
        best, *_, worst = scene.write(scene.ladder(spread(5, 0.7, 0.3)))
        scene.write([scene.rewritten(best, scene.at(0.1)), scene.rewritten(worst, scene.at(0.9))])
        for top_k in (2, 10):
            expect_search(scene, top_k=top_k)

    @check("matches", "replace", since=4)
    def test_a_shorter_rewrite_leaves_no_part_behind(self, scene: Scene) -> None:
        """Once 12 KB is rewritten as a sentence, that finds the memory and the old end does not."""
        [short, *others], _ = unrelated(scene, 3, apart=True)
        old, known = replace(short, content=long_text(scene, 12_000)), {*scene.embedder.vectors}
        if not is_accepted(scene, [old]):
            raise Unsupported("the store refuses a long text")
        # The last that was embedded is the last chunk, if the store makes any.
        *_, end = old.content, *(text for text in scene.embedder.vectors if text not in known)
        scene.embedder.plant(query := old.content[-95:], vector := scene.embedder.embed(end))
        plant_rival(scene, others[0], vector)
        scene.write(others)
        scene.write([short])
        expect_kept_and_found(scene, scene.user)
        expect_no_stale_chunk(scene, query)

    @check("replace", awkward=True)
    def test_the_last_in_a_batch_wins(self, scene: Scene) -> None:
        """An id that a batch holds three times ends up as the last of them."""
        first = scene.memory()
        batch = [first, scene.rewritten(first), scene.memory(), scene.rewritten(first)]
        scene.write(batch, order="given")
        expect_contents(scene)

    @check("metadata")
    def test_the_store_keeps_its_own_copy(self, scene: Scene) -> None:
        """Changing metadata that was passed in, or that came back, changes nothing stored."""
        metadata: dict[str, Any] = {"topic": "pets"}
        if scene.has("json_metadata"):
            metadata["tags"] = ["cat"]
        shared = [scene.memory(metadata=metadata)]
        scene.write(shared, copied=False)
        shared += [memory for got in listings(scene, scene.user, 3) for memory in got]
        shared += (
            [hit.memory for hit in expect_own_hits(scene, top_k=3)] if scene.has("search") else []
        )
        for memory in shared:
            if isinstance(memory.metadata, dict):
                memory.metadata["topic"] = "changed"
                if isinstance(tags := memory.metadata.get("tags"), list):
                    tags.append("dog")
        expect_contents(scene, whole=True)

    @check(exotic=True)
    def test_an_empty_batch_does_nothing(self, scene: Scene) -> None:
        """Writing no memories is no error."""
        scene.write([])
        scene.write(scene.memories(2))
        scene.write([])
        expect_contents(scene)

    @check("given_ids")
    def test_an_iterator_is_never_used_up(self, scene: Scene) -> None:
        """Memories or ids that can be read only once are all written or forgotten, or refused."""
        batch = scene.memories(3)
        scene.marks.add("iterator")  # which a step cannot hold
        with may_refuse(scene):
            scene.call("insert_batch", iter(batch))
            scene.reference.insert_batch(batch)
        expect_contents(scene)
        if scene.has("validation", "forget"):
            ids = ids_of(scene.write(scene.memories(2)))
            with may_refuse(scene):
                scene.forget_ids(scene.user, ids, as_iterator=True)
            expect_contents(scene)

    @check()
    def test_a_large_batch_is_complete(self, scene: Scene) -> None:
        """All the memories of a large batch are stored, each with its own vector."""
        count, each = scene.sizes.batch_users, scene.sizes.batch_each
        scene.reported(count * each)
        users = [scene.user_named(f"user{number}") for number in range(count)]
        batch = scene.memories(each, user_id=users[0], session_id=one_session(scene))
        batch += [memory for user in users[1:] for memory in scene.memories(each, user_id=user)]
        written = scene.write(batch)
        expect_contents(scene)
        if scene.has("search", "ranking", "cosine") and scene.target.view != "native":
            for memory in scene.variants(scene.shuffled(written)[:10], at_least=2):
                expect_search(scene, memory.content, memory.user_id, top_k=1)

    @check("forget")
    def test_forget_removes_just_those_named(self, scene: Scene) -> None:
        """The rest stay."""
        memories = scene.write(scene.memories(6))
        scene.forget(memories[:2])
        scene.forget(memories[2:3])
        expect_contents(scene)

    @check("forget", exotic=True)
    def test_forget_may_name_an_absent_id(self, scene: Scene) -> None:
        """An id that is gone, or never was, is no error, and those beside it are still removed."""
        memories = scene.write(scene.memories(6))
        scene.forget(memories[:2])
        scene.forget([memories[0], scene.memory(), memories[2]])
        expect_contents(scene)

    @check("forget", exotic=True)
    def test_forget_may_name_no_id(self, scene: Scene) -> None:
        """An empty list removes nothing and is no error."""
        scene.write(scene.memories(3))
        if scene.target.view == "custom":  # for a delete with no condition at all to reach
            scene.write([scene.memory(user_id=scene.user_named("bob"))])
        try:
            scene.call("forget", scene.user, [])
        except StoreRaised as raised:
            scene.note(raised)
        expect_contents(scene)

    @check("forget", awkward=True)
    def test_forget_may_name_an_id_twice(self, scene: Scene) -> None:
        """The second mention is of an absent memory, and does nothing."""
        first, second, _ = scene.write(scene.memories(3))
        scene.forget([first, second, first])
        expect_contents(scene)

    @check("forget", data=long_history)
    def test_a_large_forget_is_complete(self, scene: Scene) -> None:
        """1,100 ids are forgotten in one call."""
        scene.forget(scene.planted[:-10])
        expect_contents(scene)

    @check("forget_user", data=large_tie)
    def test_forget_user_is_complete(self, scene: Scene) -> None:
        """None of 1,100 memories outlives its user. Forgetting a stranger is no error."""
        scene.write(scene.memories(2, user_id=scene.user_named("bob")))
        expect_contents(scene)
        scene.forget_user(scene.user)
        scene.forget_user(scene.user_named("stranger"))
        expect_contents(scene)

    @check("forget", "given_ids")
    def test_a_forgotten_id_can_be_written_again(self, scene: Scene) -> None:
        """It comes back with its new text, and brings nothing else back with it."""
        first, second, third = scene.write(scene.memories(3))
        if scene.has("replace"):
            scene.write([scene.rewritten(second)])
        scene.forget([first, second])
        scene.write([scene.rewritten(first)])
        expect_contents(scene)
        if scene.has("forget_user"):
            scene.forget_user(scene.user)
            scene.write([third])
            expect_contents(scene)

    @check("matches", "forget")
    def test_forgotten_memories_do_not_use_up_the_cut(self, scene: Scene) -> None:
        """Five far memories are all found once 60 nearer ones are forgotten."""
        near = scene.write(scene.ladder(spread(60, 0.95, 0.6)))
        scene.write(scene.ladder(spread(5, 0.4, lowest(scene, 0.0))))
        scene.forget(near)
        expect_search(scene, top_k=5)

    @check("matches", "forget", since=4)
    def test_survivors_of_a_heavy_forget_are_found(self, scene: Scene) -> None:
        """Once 20 of 30 memories are forgotten, each of the rest comes first for its own text."""
        alone_in_the_index(scene)
        doomed = scene.write(scene.memories(20) + unrelated(scene, 10, apart=True)[0])[:20]
        scene.forget(doomed[:12])
        scene.forget(doomed[12:])
        expect_findable(scene, scene.user)

    @check("forget_user", tier="full")
    def test_forget_user_is_complete_past_every_cap(self, scene: Scene) -> None:
        """None of 17,000 memories, written in one batch, outlives its user."""
        # Another user's memories end the batch, to show that all of it arrived.
        witnesses = scene.memories(3, user_id=scene.user_named("bob"))
        scene.write(scene.memories(17_000) + witnesses, order="given")
        scene.forget_user(scene.user)
        expect_contents(scene, scene.user)
        # Whether an index still reaches them among so many dead rows is the `index` group's matter.
        bob = witnesses[0].user_id
        if (got := next(listings(scene, bob, 10), None)) is not None:
            assert_each_once(scene, bob, got)
        else:
            expect_contents(scene, bob)
