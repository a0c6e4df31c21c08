"""Operators, sessions and time windows narrow a read, before the cut, and never widen it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from recallcheck.contract.check import check
from recallcheck.model.errors import Unsupported
from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import AWKWARD
from recallcheck.oracle.comparisons import ids_of
from recallcheck.oracle.contents import expect_contents, expect_no_leak
from recallcheck.oracle.filter_readings import operators_of
from recallcheck.oracle.lookups import are_stored
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.search import expect_matches, expect_search
from recallcheck.oracle.timeline import expect_walk, walks
from recallcheck.oracle.vectors import spread
from recallcheck.oracle.zones import clocks_go_back, in_each_zone
from recallcheck.results.evidence import Anomaly, show_ids

_NEEDS = ("matches", "where", "metadata")

Object = dict[str, Any]

_LONG_AGO, _FAR_AHEAD = datetime(2000, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
# Each matches some of every user's memories. The last three are from other filter languages.
_WIDE: list[Object] = [
    *({"n": {name: 1}} for name in ("$eq", "$ne", "$gt", "$gte", "$lte")),
    {"n": {"$lt": 2}},
    *({"k": {name: ["a", "c"]}} for name in ("$in", "$nin")),
    {"k": {"$exists": True}},
    {"k": {"$contains": "a"}},
    {"$and": [{"k": "a"}, {"n": 1}]},
    {"$or": [{"k": "a"}, {"k": "b"}]},
    {"$not": {"k": "a"}},
    {"k": {"$regex": ".*"}},
    {"k": {"$like": "%"}},
    {"k": {"$ilike": "%"}},
]


def askable(scene: Scene, filters: Sequence[Object]) -> list[Object]:
    """Those whose operators the store declares. With none, the check is unsupported."""
    if not (asked := list(filter(scene.can_filter, filters))):
        scene.need(*sorted(operators_of(filters[0])))
    return asked


def write_for_two(scene: Scene, fields: Sequence[Object]) -> None:
    """A memory with each of these fields, and the same for another user, whom no filter reaches."""
    scene.write(
        [
            replace(memory, **own)
            for user in (scene.user, scene.user_named("bob"))
            for memory, own in zip(
                scene.ladder(spread(len(fields)), user_id=user), fields, strict=True
            )
        ]
    )


def _expect_filters(scene: Scene, metadatas: Sequence[Object], filters: Sequence[Object]) -> None:
    asked = askable(scene, filters)
    write_for_two(scene, [{"metadata": metadata} for metadata in metadatas])
    scene.each(asked, lambda where: expect_matches(scene, top_k=2 * len(metadatas), where=where))


def reads_taking(scene: Scene, keyword: str) -> list[str]:
    """Those that name this keyword, or take any."""
    features = {"search": keyword}
    if keyword == "where":
        features |= dict.fromkeys(("recall_page", "recall_after"), "timeline_where")
    return [
        by
        for by, feature in features.items()
        if scene.has(by) and (scene.has(feature) or by in scene.target.open_ended)
    ]


def _around_a_clock_change(scene: Scene) -> list[Memory]:
    """By a clock in the west, the third is written before the second."""
    times = [clocks_go_back(2024) + timedelta(minutes=gap) for gap in (-90, -15, 15, 90)]
    pairs = zip(scene.ladder(spread(len(times))), times, strict=True)
    return [replace(memory, created_at=moment) for memory, moment in pairs]


@expectation
def expect_untouched(scene: Scene, user: str) -> None:
    """Another user's call has removed none of this one's memories."""
    theirs = list(scene.reference.memories(user).values())
    if not are_stored(scene, theirs):
        detail, ids = "another user's memories were removed", ids_of(theirs)
        raise scene.violation(Anomaly.OVERREACH, detail, show_ids(ids), "nothing")


class Operators:
    @check(*_NEEDS, since=2)
    def test_a_range_applies_every_bound(self, scene: Scene) -> None:
        """Of 5, 15 and 25, only 15 is from 10 to 20. `$gte` and `$lte` alone keep the edge."""
        edges: list[Object] = [{"n": {name: 15}} for name in ("$gt", "$gte", "$lt", "$lte")]
        bounds = [{low: 10, high: 20} for low, high in (("$gte", "$lte"), ("$gt", "$lt"))]
        both = [
            {"n": dict(pairs)} for one in bounds for pairs in (one.items(), reversed(one.items()))
        ]
        apart: Object = {"n": {"$gt": 10}, "m": {"$lt": 30}}
        _expect_filters(
            scene, [{"n": n, "m": 2 * n - 10} for n in (5, 15, 25)], [*edges, *both, apart]
        )

    @check(*_NEEDS, since=2)
    def test_numbers_order_as_numbers(self, scene: Scene) -> None:
        """10 is more than 9, -10 is less than -9, a fraction counts, and 0 is a bound like any."""
        filters = [
            {"n": {name: bound}}
            for names, bound in (("$gt $gte", 9), ("$lt $lte", -9), ("$gt $lt", 0), ("$gte", 9.5))
            for name in names.split()
        ]
        _expect_filters(scene, [{"n": n} for n in (-10, -9, 0, 9, 9.25, 10, 100)] + [{}], filters)

    @check(*_NEEDS, awkward=True, since=2)
    def test_order_keeps_to_one_type(self, scene: Scene) -> None:
        """Text compares with text, by code point, and numbers with numbers. Nothing else does."""
        values: list[Any] = ["2024-01-09", "2024-01-10", "B", "a", 5, True]
        values += [None] if scene.has("json_metadata", "validation") else []
        filters = [
            {"v": {name: bound}} for bound in ("2024-01-09", "Z", 0) for name in ("$gt", "$lte")
        ]
        _expect_filters(scene, [{"v": value} for value in values], filters)

    @check(*_NEEDS, since=2)
    def test_membership_and_its_negation(self, scene: Scene) -> None:
        """`$in` matches any of its values, whole. `$ne` and `$nin` match all other memories."""
        filters: list[Object] = [
            *({"k": {name: ["a", "c", "z"]}} for name in ("$in", "$nin")),
            *({"n": {name: [0, 2]}} for name in ("$in", "$nin")),
            {"k": {"$in": ["ab"]}},
            {"k": {"$ne": "a"}},
            {"n": {"$ne": 0}},
            {"k": {"$nin": ["a b"]}},
        ]
        texts = "a", "b", "c", "ab", "not-a", "a b c"
        values = [{"k": text, "n": n} for n, text in enumerate(texts)]
        _expect_filters(scene, [*values, {"other": "a"}], filters)

    @check(*_NEEDS, awkward=True, since=2)
    def test_an_empty_list_is_a_list(self, scene: Scene) -> None:
        """An empty `$in` matches nothing, and an empty `$nin` everything."""
        filters: list[Object] = [
            {"k": {"$in": []}},
            {"k": {"$nin": []}},
            {"k": {"$in": []}, "n": 1},
        ]
        _expect_filters(scene, [{"k": "a", "n": 1}, {"k": "b", "n": 2}], filters)

    @check(*_NEEDS, exotic=True, since=2)
    def test_a_key_exists_and_a_list_contains(self, scene: Scene) -> None:
        """`$exists` asks for the key, whatever its value. `$contains` asks for a whole member."""
        metadatas: list[Object] = [{"k": "x"}, {"k": 0}, {"k": ""}, {"k": False}, {"other": 1}]
        filters: list[Object] = [{"k": {"$exists": True}}, {"k": {"$exists": False}}]
        if scene.has("json_metadata"):
            metadatas += [
                {"tags": ["x", "y"]},
                {"tags": ["y", "x"]},
                {"tags": ["xy"]},
                {"tags": []},
            ]
            filters += [{"tags": {"$contains": "x"}}, {"tags": {"$contains": "z"}}]
        _expect_filters(scene, metadatas, filters)

    @check(*_NEEDS, since=2)
    def test_logic_nests_within_the_user(self, scene: Scene) -> None:
        """`$and`, `$or` and `$not` nest, hold beside other keys, and reach no other user."""
        a, b, c = ({name: "y"} for name in "abc")
        filters: list[Object] = [
            {"$or": [a, b]},
            {"$or": [a, b], **c},
            {"$and": [a, b, c]},
            {"$and": [{"$or": [a, b]}, c]},
            {"$or": [{"$and": [a, b]}, c]},
            {"$or": [a | b, c]},
            {"$not": a},
            {"$not": a | b},
            {"$not": {"$or": [a, b]}, **c},
        ]
        _expect_filters(
            scene, [{"a": a, "b": b, "c": c} for a in "yn" for b in "yn" for c in "yn"], filters
        )

    @check(*_NEEDS, awkward=True, since=2)
    def test_awkward_operands_stay_text(self, scene: Scene) -> None:
        """A quote in a list or a bound is data, never part of the filter."""
        texts = [text for text in AWKWARD.values() if set(text) & set("'\"\\%{")]
        filters: list[Object] = [
            *({"k": {"$in": [text, "none"]}} for text in texts),
            {"k": {"$nin": texts[::2]}},
            *({"k": {"$ne": text}} for text in texts if "'" in text),
            {"$or": [{"k": text} for text in texts[1::2]]},
        ]
        _expect_filters(scene, [{"k": text} for text in [*texts, "a", "b"]], filters)

    @check(*_NEEDS, varying=True, since=2)  # a graph index may leave an outlier unreachable
    def test_they_apply_before_the_cut(self, scene: Scene) -> None:
        """Three far matches are found behind 110 nearer memories that do not match."""
        filters: list[Object] = [{"n": {"$gt": 1}}, {"n": {"$in": [2]}}, {"n": {"$ne": 1}}]
        asked = askable(scene, [*filters, {"$or": [{"n": 2}, {"n": 3}]}, {"$not": {"n": 1}}])
        near = scene.ladder(spread(110, 0.95, 0.6), metadata={"n": 1})
        scene.write(near + scene.ladder(spread(3, 0.4, 0.1), metadata={"n": 2}))
        scene.each(asked, lambda where: expect_search(scene, top_k=2, where=where))

    @check("matches", "session_id", "metadata", since=2)
    def test_a_session_narrows_the_search(self, scene: Scene) -> None:
        """Only that session's memories come, before the cut, and only the user's own."""
        sessions = ["s1"] * 4 + [None, "S2", "s22", "s2", "s2"]
        write_for_two(scene, [{"session_id": one} for one in sessions])
        for session, top_k in ("s2", 2), ("s1", 20), ("unknown", 20), (None, 20):
            expect_matches(scene, top_k=top_k, session_id=session)

    @check("matches", "since", "until", "given_times", since=2)
    def test_a_window_is_half_open(self, scene: Scene) -> None:
        """`since <= created_at < until`, by the instant, whatever zone a bound is given in."""
        start, tick = scene.moment(), timedelta(milliseconds=1)
        end = start + timedelta(hours=2)
        times = [start - tick, end + tick, end, start, start + tick, end - tick]
        write_for_two(scene, [{"created_at": moment} for moment in times])
        east = timezone(timedelta(hours=9))
        windows: list[Object] = [{"since": start}, {"until": end}, {"since": start, "until": start}]
        windows.append({"since": start.astimezone(east), "until": end.astimezone(east)})
        scene.each(windows, lambda window: expect_matches(scene, top_k=20, **window))
        expect_matches(scene, top_k=3, since=start, until=end)

    @check("insert_batch", "given_times", "validation", since=4)
    def test_times_hold_in_any_host_zone(self, scene: Scene) -> None:
        """`created_at` keeps its instant and its order under any `TZ`, and from one to another."""
        for _ in in_each_zone(scene):
            scene.write(
                [scene.memory()] if scene.reference.users() else _around_a_clock_change(scene)
            )
            expect_contents(scene, whole=True)
            for by in walks(scene):
                expect_walk(scene, by, 2)

    @check("matches", "since", "until", "given_times", "validation", since=4)
    def test_a_window_holds_in_any_host_zone(self, scene: Scene) -> None:
        """`since` and `until` are instants under any `TZ`, also in an hour that comes twice."""
        memories, change = _around_a_clock_change(scene), clocks_go_back(2024)
        for _ in in_each_zone(scene):
            if not scene.reference.users():
                scene.write(memories)
            expect_matches(scene, top_k=10, since=change)
            expect_matches(scene, top_k=10, until=change)

    @check("insert_batch", "metadata", "validation", since=3)
    def test_an_undeclared_operator_keeps_to_the_user(self, scene: Scene) -> None:
        """It may be refused or ignored, but it reads and removes nothing of another user's."""
        write_for_two(scene, [{"metadata": {"k": "a", "n": 1}}, {"metadata": {"k": "b", "n": 2}}])
        filters = [where for where in _WIDE if not set(scene.traits.filters) >= operators_of(where)]
        reads = [(by, where) for by in reads_taking(scene, "where") for where in filters]
        if not reads and not scene.has("forget_where"):
            raise Unsupported("none of the store's methods takes a filter")
        scene.each(reads, lambda read: expect_no_leak(scene, read[0], where=read[1]))
        if scene.has("forget_where"):
            expect_contents(scene)  # or what was never there would seem to be removed
        for where in filters if scene.has("forget_where") else ():
            scene.is_refused("forget_where", scene.user, where)
            expect_untouched(scene, scene.user_named("bob"))

    @check("insert_batch", "validation", since=3)
    def test_no_keyword_widens_the_scope(self, scene: Scene) -> None:
        """One that is taken only through `**keywords` may be refused or ignored, and no more."""
        fields: Object = {"session_id": "s1", "metadata": {"k": "a"}}
        write_for_two(scene, [fields if scene.has("metadata") else {}] * 2)
        values: Object = {"session_id": "s1", "since": _LONG_AGO, "until": _FAR_AHEAD}
        values["where"] = {"k": "a"}
        reads = [(by, {name: values[name]}) for name in values for by in reads_taking(scene, name)]
        if not reads:
            raise Unsupported("the store's reads take no filter, session or time window")
        scene.each(reads, lambda read: expect_no_leak(scene, read[0], **read[1]))

    @check("timeline", "timeline_where", "metadata", since=2)
    def test_pages_hold_only_matches(self, scene: Scene) -> None:
        """A filter applies before the paging, so that no short page ends a walk early."""
        write_for_two(scene, [{"metadata": {"n": n % 3}} for n in range(12)])
        filters: list[Object] = [
            {"n": 1},
            {"n": 7},
            {"n": {"$gt": 0}},
            {"$or": [{"n": 0}, {"n": 2}]},
        ]
        for by in walks(scene):
            for where in scene.variants(askable(scene, filters), at_least=2):
                expect_walk(scene, by, 3, where=where, ordered=scene.has("given_times"))
