"""`where` is equality on top-level scalars, all keys at once, applied before the cut."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from recallcheck.contract.check import check
from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import AWKWARD, LOOKALIKES
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import (
    expect_matches,
    expect_search,
    lowest,
)
from recallcheck.oracle.vectors import spread

_NEEDS = ("matches", "where", "metadata")


def _write_tagged(scene: Scene, metadatas: Sequence[dict[str, Any]]) -> list[Memory]:
    pairs = zip(scene.ladder(spread(len(metadatas))), metadatas, strict=True)
    return scene.write([replace(memory, metadata=metadata) for memory, metadata in pairs])


def _expect_each(scene: Scene, top_k: int, filters: Iterable[dict[str, Any]]) -> None:
    if scene.target.view == "custom":  # for a filter that escapes its user's scope to find
        scene.write(scene.ladder([0.95], user_id=scene.user_named("bob")))
    scene.each(filters, lambda where: expect_search(scene, top_k=top_k, where=where))


def _expect_each_finds_its_own(scene: Scene, values: Sequence[Any]) -> None:
    _write_tagged(scene, [{"tag": value} for value in values] + [{}])
    _expect_each(scene, len(values) + 1, scene.variants([{"tag": v} for v in values], at_least=6))


class Filters:
    @check(*_NEEDS)
    def test_it_keeps_just_the_matches(self, scene: Scene) -> None:
        """Whatever their scores are, so that a store with another ranking is judged too."""
        _write_tagged(scene, [{"topic": "pets"}, {"topic": "work"}] * 3)
        expect_matches(scene, top_k=6, where={"topic": "pets"})

    @check(*_NEEDS)
    def test_only_equal_values_match(self, scene: Scene) -> None:
        """Another value, another key, or no such key at all is no match."""
        _write_tagged(scene, [{"topic": "pets"}, {"topic": "work"}, {"other": "pets"}, {}] * 3)
        for where in {"topic": "pets"}, {"topic": "none"}, {"unknown": "pets"}:
            expect_search(scene, top_k=12, where=where)

    @check(*_NEEDS)
    def test_all_keys_must_match(self, scene: Scene) -> None:
        """Several keys mean "and"."""
        _write_tagged(scene, [{"a": a, "b": b, "c": c} for a in "xy" for b in "xy" for c in "xy"])
        expect_search(scene, top_k=8, where={"a": "x", "b": "y"})
        expect_search(scene, top_k=8, where={"a": "y", "b": "x", "c": "y"})

    @check(*_NEEDS, exotic=True)
    def test_an_empty_filter_matches_everything(self, scene: Scene) -> None:
        """`where={}` and `where=None` are no filter."""
        _write_tagged(scene, [{"topic": "pets"}, {}, {"topic": "work"}])
        expect_search(scene, top_k=5, where={})
        expect_search(scene, top_k=5, where=None)

    # a graph index may leave an outlier unreachable
    @check(*_NEEDS, trials=3, varying=True)
    def test_it_applies_before_the_cut(self, scene: Scene) -> None:
        """Five far matches are all found behind 300 nearer memories that do not match."""
        near = scene.ladder(spread(300, 0.95, 0.6), metadata={"topic": "work"})
        far = scene.ladder(spread(5, 0.4, lowest(scene, 0.0)), metadata={"topic": "pets"})
        scene.write(near + far)
        for top_k in (3, 5, 10):
            expect_search(scene, top_k=top_k, where={"topic": "pets"})

    @check(*_NEEDS, awkward=True)
    def test_types_differ(self, scene: Scene) -> None:
        """`"1"`, `1` and `True` are three values."""
        _expect_each_finds_its_own(scene, ["1", 1, True, "true", "True"])

    @check(*_NEEDS, awkward=True)
    def test_numbers_compare_by_value(self, scene: Scene) -> None:
        """`1` equals `1.0`, and neither equals `1.5`."""
        _expect_each_finds_its_own(scene, [1, 1.0, 1.5, -2, -2.0, 0.1])

    @check(*_NEEDS, awkward=True)
    def test_large_integers_stay_apart(self, scene: Scene) -> None:
        """Neighbouring 64-bit ids are not equal, though they are as floats."""
        _expect_each_finds_its_own(scene, [2**24, 2**24 + 1, 2**60, 2**60 + 1])

    @check(*_NEEDS, awkward=True)
    def test_empty_values_are_values(self, scene: Scene) -> None:
        """`0`, `False` and `""` filter like any other value."""
        _write_tagged(scene, [{"n": 0}, {"n": 3}, {"b": False}, {"b": True}, {"s": ""}, {"s": "x"}])
        _expect_each(scene, 6, [{"n": 0}, {"b": False}, {"s": ""}])

    @check(*_NEEDS, "json_metadata", exotic=True)
    def test_none_is_not_a_missing_key(self, scene: Scene) -> None:
        """`None` matches a stored `None` and nothing else."""
        _expect_each_finds_its_own(scene, [None, "None", "null", ""])

    @check(*_NEEDS, "json_metadata", awkward=True)
    def test_only_top_level_scalars_match(self, scene: Scene) -> None:
        """A list or an object that merely holds the value is no match."""
        holders: list[dict[str, Any]] = [
            {"tag": ["a", "b"]},
            {"tag": ["a"]},
            {"tag": {"a": "a"}},
            {"in": {"tag": "a"}},
        ]
        _write_tagged(scene, [*holders, {"tag": "a"}])
        expect_search(scene, top_k=5, where={"tag": "a"})

    @check(*_NEEDS)
    def test_text_matches_exactly(self, scene: Scene) -> None:
        """Case, spaces, wildcards and Unicode forms all count."""
        _expect_each_finds_its_own(scene, LOOKALIKES)

    @check(*_NEEDS, awkward=True)
    def test_awkward_values_stay_text(self, scene: Scene) -> None:
        """Quotes and backslashes in a value are data, never part of the filter."""
        _expect_each_finds_its_own(scene, list(AWKWARD.values()))

    @check(*_NEEDS, awkward=True)
    def test_awkward_keys_stay_text(self, scene: Scene) -> None:
        """A key with a dot, a space or a quote is one key, never a path or an operator."""
        keys = ["a.b", "a", "A", "a b", "a[0]", "$or", "it's", 'say "hi"', "\u8bb0\u5fc6"]
        _write_tagged(scene, [{key: "yes"} for key in keys])
        _expect_each(scene, len(keys), scene.variants([{key: "yes"} for key in keys], at_least=3))

    @check(*_NEEDS, "replace")
    def test_it_sees_the_latest_write(self, scene: Scene) -> None:
        """After a rewrite a memory matches its new value, and no longer the old."""
        first, *_ = _write_tagged(scene, [{"topic": "pets"}] * 3)
        expect_search(scene, top_k=5, where={"topic": "pets"})
        scene.write([scene.rewritten(first, scene.at(0.7), metadata={"topic": "work"})])
        for topic in ("pets", "work"):
            expect_search(scene, top_k=5, where={"topic": topic})

    @check(*_NEEDS, "replace")
    def test_a_dropped_key_stops_matching(self, scene: Scene) -> None:
        """A key that a rewrite left out is gone from the filter too."""
        first, *_ = _write_tagged(scene, [{"topic": "pets", "pinned": "yes"}] * 3)
        scene.write([scene.rewritten(first, scene.at(0.7), metadata={"topic": "pets"})])
        expect_search(scene, top_k=2, where={"pinned": "yes"})

    @check(*_NEEDS, "cosine")
    def test_it_combines_with_the_other_keywords(self, scene: Scene) -> None:
        """The filter holds together with a threshold, an offset or decay."""
        _write_tagged(scene, [{"topic": "pets"}, {"topic": "work"}] * 4 + [{"topic": "pets"}])
        where = {"topic": "pets"}
        expect_search(scene, top_k=4, where=where)
        for keyword, value in ("min_score", 0.45), ("offset", 2), ("half_life", 1e7):
            needs = {"min_score": ["metric_scores"], "half_life": ["metric_scores", "given_times"]}
            if scene.has(keyword, *needs.get(keyword, ())):
                others: dict[str, Any] = {keyword: value}
                expect_search(scene, top_k=4, where=where, **others)
