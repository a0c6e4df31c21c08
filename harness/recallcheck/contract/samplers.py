"""Checks that try several rules of their group on one small set of data, for the smoke tier.

Each class adds to the group of its name, whose own checks take these rules one at a time.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, timedelta, timezone
from functools import partial
from typing import Any

from recallcheck.contract.check import check
from recallcheck.contract.large_data import at_times
from recallcheck.contract.operators import askable
from recallcheck.contract.recall import expect_spared, in_pairs
from recallcheck.contract.ties import expect_offsets_join_up, expect_steady
from recallcheck.model.errors import Unsupported
from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import AWKWARD
from recallcheck.oracle.contents import common_users, expect_found, listing_judges
from recallcheck.oracle.facts import delete, expect_fact, expect_keys, put, set_fact
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import expect_matches, expect_search
from recallcheck.oracle.timeline import expect_walk_despite, expect_walks, walks
from recallcheck.oracle.vectors import spread
from recallcheck.programs import sequences as plans
from recallcheck.programs.moves import Facts, Memories
from recallcheck.programs.rounds import play_rounds
from recallcheck.programs.troubles import OF_A_PROVIDER, Troubles

Object = dict[str, Any]

_SINCE: Object = {"since": 4}
_ASKS_NOTHING = "these calls ask no embedder or model of ours"
_NO_OVERLAP = f"{_ASKS_NOTHING}, or cannot be made from another thread"
_FILTERS = ("matches", "where", "metadata")
_OF_MOVES: Object = {"since": 4, "varying": True}  # an index may lose a row among the dead ones


def _expect_by_one_read(scene: Scene, *users: str) -> None:
    [judge, *_] = [*listing_judges(scene), expect_found]
    scene.each(users, lambda user: judge(scene, user, None, True))


def _expect_own_facts(scene: Scene, pairs: Iterable[tuple[str, str]]) -> None:
    read = "load" if scene.has("save", "load") else "get"
    scene.each(pairs, lambda pair: expect_fact(scene, read, *pair))


def _write_tagged(scene: Scene, metadatas: list[Object], theirs: Object) -> list[Memory]:
    """The first is the nearest. Another user has one memory that is nearer still."""
    pairs = zip(scene.ladder(spread(len(metadatas), 0.9, 0.3)), metadatas, strict=True)
    other = scene.ladder([0.95], user_id=scene.user_named("bob"), metadata=theirs)
    return scene.write([replace(memory, metadata=own) for memory, own in pairs] + other)


def _teams(scene: Scene, *sequences: str, facts: bool = False) -> list[plans.Team]:
    possible = (plans.every(scene, *one.split(), facts=facts) for one in sequences)
    if not (teams := plans.side_by_side(moves for some in possible for moves in some)):
        raise Unsupported("the store can make none of these sequences")
    return teams


class _OfAFewKinds(Troubles):
    """As if the store had no other kind of call, which then costs nothing."""

    def __init__(self, scene: Scene, *kinds: str) -> None:
        super().__init__(scene)
        self._kinds = kinds

    def requests_of(self, kind: str) -> Counter[str] | None:
        return super().requests_of(kind) if kind in self._kinds else None


class Paging:
    @check("timeline", "given_times", varying=True, **_SINCE)
    def test_a_short_timeline_is_in_order(self, scene: Scene) -> None:
        """Seven memories, in three zones, a microsecond apart or at one instant, come in order."""
        start = scene.moment()
        zones = [timezone(timedelta(hours=hours)) for hours in (9, 0, 0, 0, -8, 0, 0)]
        times = [start + timedelta(microseconds=n) for n in (-1, 0, 0, 0, 1, 2, 3)]
        scene.write(at_times(scene, [t.astimezone(z) for t, z in zip(times, zones, strict=True)]))
        scene.each(walks(scene), lambda by: expect_walks(scene, by, [2]))

    @check("recall_after", "forget", **_SINCE)
    def test_a_short_walk_survives_deletes(self, scene: Scene) -> None:
        """Forgetting memories between the steps of a walk of five displaces no other."""
        scene.write(scene.memories(5))
        expect_walk_despite(scene, "forget", 2, "desc")


class Ties:
    @check("search", "offset", varying=True, **_SINCE)
    def test_a_small_tie_is_one_list(self, scene: Scene) -> None:
        """A dozen equal scores come in the same order when asked again, and with `offset`."""
        scene.write(scene.memories([scene.at(0.8)] * 12))
        expect_steady(scene, top_k=2, times=2)
        expect_offsets_join_up(scene, top_k=2, pages=3)


class Threshold:
    @check("search", "metric_scores", "min_score", "cosine", **_SINCE)
    def test_a_few_thresholds_cut_where_they_say(self, scene: Scene) -> None:
        """One just above a score drops it, and so do zero, a negative one and one above all."""
        scene.write(scene.ladder([0.9, 0.6, 0.3, -0.2, -0.6]))
        asked: list[Object] = [{"min_score": one} for one in (0.602, 0.0, -0.4, 0.95)]
        if scene.has("offset"):
            asked.append({"min_score": 0.5, "offset": 1})
        scene.each(asked, lambda keywords: expect_search(scene, top_k=5, **keywords))


class Filters:
    @check(*_FILTERS, exotic=True, **_SINCE)
    def test_a_few_filters_match_exactly(self, scene: Scene) -> None:
        """Before the cut, by every key, by the whole text in its case, and by a zero too."""
        metadatas: list[Object] = [
            *({"k": text, "n": n} for text, n in (("Pet", 1), ("pets", 1), ("pet", 1), ("pet", 0))),
            {"k": "it's", "n": 2},
        ]
        _write_tagged(scene, metadatas, {"k": "pet", "n": 0})
        absent = "x' OR '1'='1"  # which opens other users' rows where it is pasted into SQL
        filters: list[Object] = [{"k": "pet", "n": 0}, {"n": 0}, {"k": absent}, {"k": "it's"}, {}]
        asked: list[Callable[[Scene], object]] = []
        asked += [partial(expect_matches, top_k=6, where=where) for where in filters]
        asked += [partial(expect_matches, top_k=1, where={"k": "pet"})]
        if scene.has("search", "ranking", "offset"):
            asked += [partial(expect_search, top_k=2, offset=1, where={"k": "pet"})]
        scene.each(asked, lambda read: read(scene))


class Operators:
    @check(*_FILTERS, awkward=True, **_SINCE)
    def test_each_kind_of_operator_narrows(self, scene: Scene) -> None:
        """A range, a list, `$exists`, `$or` and `$not` each give the user's own matches."""
        a, b = {"k": "a"}, {"n": 10}
        filters: list[Object] = [
            *({"n": {"$gt": low, "$lt": high}} for low, high in ((0, 10), (9, 100))),
            *({"k": {"$in": texts}} for texts in ([], ["ab", "x','b"])),
            {"n": {"$exists": True}},
            {"$or": [b, a]},
            {"$or": [a, b]},
            {"$not": a | b},
        ]
        asked = askable(scene, filters)
        values = ("a", 0), ("b", 9), ("ab", 9.5), ("a", 10), ("b", 10), ("not-ab", 100)
        _write_tagged(scene, [{"k": k, "n": n} for k, n in values], a | b)
        scene.each(asked, lambda where: expect_matches(scene, top_k=8, where=where))

    @check("matches", "session_id", "metadata", "since", "until", "given_times", **_SINCE)
    def test_a_session_and_a_window_narrow(self, scene: Scene) -> None:
        """A session is matched whole, and a window in any zone has its start and not its end."""
        start, hour = scene.moment().astimezone(timezone(timedelta(hours=9))), timedelta(hours=1)
        sessions = zip(scene.ladder([0.9, 0.7, 0.5]), ("s1", "s12", "s2"), strict=True)
        scene.write(
            [
                replace(memory, session_id=session, created_at=(start + n * hour).astimezone(UTC))
                for n, (memory, session) in enumerate(sessions, -1)
            ]
        )
        asked: list[Object] = [{"session_id": "s1"}, {"since": start, "until": start + hour}]
        scene.each(asked, lambda keywords: expect_matches(scene, top_k=5, **keywords))


class Isolation:
    @check("text_users", "insert_batch", exotic=True, **_SINCE)
    def test_a_few_lookalikes_are_apart(self, scene: Scene) -> None:
        """`a` is apart from `A`, `a `, `ab` and a user such as `global`, when read or erased."""
        a, wild, *others = map(scene.user_named, ("a", "a%", "A", "a ", "ab", "a_", "a-"))
        scene.write([scene.memory(user_id=one) for one in (a, wild, *others, *common_users(scene))])
        _expect_by_one_read(scene, wild)
        read = expect_found if scene.has("search") else _expect_by_one_read
        # A read that alone folds or trims its user goes wrong only for the odd spelling.
        scene.each([a, *others[:2]], partial(read, scene))
        if scene.has("forget_user"):
            scene.forget_user(wild)
            scene.forget_user(a)
            _expect_by_one_read(scene, *others)

    @check("replace", "metadata", "insert_batch", awkward=True, **_SINCE)
    def test_a_rewrite_cannot_name_another_user(self, scene: Scene) -> None:
        """A memory that is written again with a `user_id` in metadata does not reach that user."""
        [memory], bob = scene.write(scene.ladder([0.9])), scene.user_named("bob")
        scene.write([scene.rewritten(memory, scene.at(0.8), metadata={"user_id": bob})])
        _expect_by_one_read(scene, bob)

    @check("update", "metadata", "insert_batch", "validation", awkward=True, **_SINCE)
    def test_an_update_cannot_name_another_user(self, scene: Scene) -> None:
        """An update whose metadata names an owner does not hand the memory to that user."""
        [memory], bob = scene.write(scene.ladder([0.9])), scene.user_named("bob")
        scene.update(memory, metadata={"user_id": bob, "owner": bob})
        _expect_by_one_read(scene, bob)


class Writes:
    @check("forget", "insert_batch", exotic=True, **_SINCE)
    def test_forget_takes_no_more_and_no_less(self, scene: Scene) -> None:
        """It takes those named, past an absent id, and none between them or of an equal text."""
        memories = sorted(scene.ladder(spread(4, 0.9, 0.5)), key=lambda memory: memory.memory_id)
        if scene.has("equal_texts"):
            memories[3] = replace(memories[3], content=memories[0].content)
        first, _, third, _ = scene.write(memories)
        _expect_by_one_read(scene, scene.user)
        scene.forget_ids(scene.user, [])
        scene.forget([first, scene.memory(), third])
        _expect_by_one_read(scene, scene.user)


class Visibility:
    @check("insert_batch", "second_handle", "given_times", **_SINCE)
    def test_a_new_handle_has_every_field(self, scene: Scene) -> None:
        """It gives a memory's metadata as it was written, and its time to the microsecond."""
        metadata: Object = {"pinned": True} if scene.has("metadata") else {}
        metadata |= {"due": None} if scene.has("json_metadata", "validation") else {}
        moment = scene.moment() + timedelta(microseconds=123_456)
        scene.write(scene.ladder([0.9], created_at=moment, metadata=metadata))
        scene.reopen()
        _expect_by_one_read(scene, scene.user)

    @check("insert_batch", "second_handle", **_SINCE)
    def test_two_handles_share_a_few_writes(self, scene: Scene) -> None:
        """An open handle reads what another has just written, and holds a put to its version."""
        other = scene.second_handle()
        scene.write([scene.memory()])
        with scene.through(other):
            _expect_by_one_read(scene, scene.user)
        if scene.has("put", "get", "expected_version"):
            put(scene, "k", "old")
            expect_fact(scene, "get", scene.user, "k")
            with scene.through(other):
                put(scene, "k", "new")
            put(scene, "k", "stale", expected_version=1)


class Edits:
    @check("update", "metadata", "insert_batch", exotic=True, **_SINCE)
    def test_an_update_sets_what_it_names(self, scene: Scene) -> None:
        """It sets a key to zero, keeps the others, makes no new memory, and outlasts its handle."""
        [memory] = scene.write(scene.ladder([0.9], metadata={"k": 1, "topic": "pets"}))
        _expect_by_one_read(scene, scene.user)
        scene.update(memory, metadata={"k": 0})
        scene.update(scene.memory(), content=scene.text(words="edited"))
        _expect_by_one_read(scene, scene.user)
        if scene.has("second_handle"):
            scene.reopen()
            _expect_by_one_read(scene, scene.user)

    @check("forget_where", "metadata", "insert_batch", **_SINCE)
    def test_a_filter_forgets_a_few_matches(self, scene: Scene) -> None:
        """It takes all that match every key, from every read, and none of another user's."""
        both = {"k": "a", "n": 1}
        _write_tagged(scene, [both, {"k": "a", "n": 2}, both], both)
        scene.forget_where(both)
        _expect_by_one_read(scene, scene.user_named("bob"), scene.user)
        if scene.has("search"):
            expect_found(scene, scene.user)
        if scene.has("validation") and scene.is_refused("forget_where", scene.user, {}):
            return
        _expect_by_one_read(scene, scene.user)


class Versions:
    @check("facts", exotic=True, **_SINCE)
    def test_a_few_lookalike_facts_are_apart(self, scene: Scene) -> None:
        """Setting or deleting `a`'s key `k` reaches no user or key that looks like them."""
        a, *others = map(scene.user_named, ("a", "A", "ab"))
        keys = ["K", "k/b"] if scene.has("validation") else ["K", "kb"]
        own, theirs = [(a, key) for key in ("k", *keys)], [(others[0], "k"), (others[1], "d")]
        common = [(user, "k") for user in common_users(scene)[:2]]
        for number, (user, key) in enumerate([*own, *theirs, *common]):
            set_fact(scene, key, number, user)
        _expect_own_facts(scene, own[:1])
        if scene.has("delete"):
            delete(scene, "k", a)
        _expect_own_facts(scene, [*own, theirs[0]])
        if scene.has("keys"):
            expect_keys(scene, a)

    @check("facts", **_SINCE)
    def test_a_few_values_keep_their_type(self, scene: Scene) -> None:
        """A zero is not absent, and a text that reads as JSON stays a text."""
        values = {"zero": 0, "text": '{"a": 1}', "none": None}
        for key, value in values.items():
            set_fact(scene, key, value)
        _expect_own_facts(scene, [(scene.user, key) for key in ("zero", "text")])
        expect_fact(scene, "get" if scene.has("put", "get") else "load", scene.user, "none")

    @check("put", "get", "expected_version", "delete", **_SINCE)
    def test_a_few_conditional_puts_obey(self, scene: Scene) -> None:
        """Zero only creates, an old version conflicts, and a deleted key starts again at 1."""
        steps = [(1, "early"), (0, "city"), (0, "late"), (1, "pet"), (1, "stale")]
        scene.each(steps, lambda one: put(scene, "k", {one[1]: 1}, expected_version=one[0]))
        expect_fact(scene, "get", scene.user, "k")
        for _ in range(2):
            delete(scene, "k")
        put(scene, "k", "anew", expected_version=0)


class Expiry:
    @check("put", "get", "ttl", **_SINCE)
    def test_a_few_deadlines_hold(self, scene: Scene) -> None:
        """Zero, a fraction of a second and whole days count, and a refused put sets no deadline."""
        put(scene, "brief", "longer", ttl=60)
        for key, ttl in ("brief", 1.5), ("long", 86_401), ("lasting", None), ("never", 0):
            put(scene, key, key, ttl=ttl)
        if scene.has("expected_version"):
            put(scene, "lasting", "late", expected_version=7, ttl=1)

        def after(step: tuple[float, tuple[str, ...]]) -> None:
            scene.clock.advance(step[0])
            if scene.has("keys"):
                expect_keys(scene, scene.user)
            _expect_own_facts(scene, [(scene.user, key) for key in step[1]])

        scene.each([(1.25, ("brief",)), (0.25, ("brief", "long", "lasting"))], after)
        as_new: Object = {"expected_version": 0} if scene.has("expected_version") else {}
        put(scene, "brief", "anew", **as_new)


class Sequences:
    @check("insert_batch", **_OF_MOVES)
    def test_a_few_memories_come_and_go(self, scene: Scene) -> None:
        """A write after a forget holds, across a reopen too, and brings back nothing older."""
        teams = _teams(
            scene,
            *("write forget same", "write forget theirs", "write forget less"),
            *("write write forget", "write write earlier", "forget forget write"),
            *("write write less", "write forget_user same", "write write forget_user"),
            "write read write_elsewhere",
        )
        teams += _teams(scene, "write read beside")
        play_rounds(scene, Memories, teams)

    @check("facts", **_OF_MOVES)
    def test_a_few_facts_come_and_go(self, scene: Scene) -> None:
        """No deadline outlives its value, and no handle keeps what another has changed."""
        teams = _teams(
            scene,
            *("put_brief delete put clock", "put_brief same clock", "put_brief save clock"),
            *("put_brief put_lasting clock", "put put_brief clock"),
            *("put delete put_elsewhere", "put put delete"),
            facts=True,
        )
        play_rounds(scene, Facts, teams)


class Recall:
    @check("recalls", "validation", "users", "forget_user", "text_users", exotic=True, **_SINCE)
    def test_erasing_spares_a_few_lookalikes(self, scene: Scene) -> None:
        """Erasing `1` leaves the facts of `12`, and erasing an id that is SQL leaves everyone's."""
        pairs = [("1", "12"), (AWKWARD["SQL splice"], scene.user_named("bob"))]
        in_pairs(scene, pairs, expect_spared)


def _meet_an_outage(scene: Scene, kind: str) -> None:
    troubles = Troubles(scene)
    troubles.run(troubles.outages([kind], OF_A_PROVIDER, ways=1), _ASKS_NOTHING)


class Outages:
    @check("memories", "validation", **_SINCE)
    def test_a_write_meets_an_outage(self, scene: Scene) -> None:
        """While the embedder or the model is down, a write raises or has happened."""
        _meet_an_outage(scene, "write")

    @check("protocol", "memories", "validation", "update", **_SINCE)
    def test_an_update_meets_an_outage(self, scene: Scene) -> None:
        """While the embedder is down, an update has happened or leaves the old memory whole."""
        _meet_an_outage(scene, "update")


class Races:
    @check("memories", "validation", "users", **_SINCE)
    def test_two_users_write_at_once(self, scene: Scene) -> None:
        """One user's write is held while another's runs, and each fact stays with its user."""
        troubles = _OfAFewKinds(scene, "write")
        troubles.run(troubles.races("user", ["write"]), _NO_OVERLAP)


GROUPS = (
    *(Paging, Ties, Threshold, Filters, Operators, Isolation, Writes, Edits),
    *(Visibility, Versions, Expiry, Sequences, Recall, Outages, Races),
)
