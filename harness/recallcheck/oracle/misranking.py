"""Says what is wrong with a search's answer: a convention if one explains all of it, else harm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

from recallcheck.model.values import Hit
from recallcheck.oracle.comparisons import assert_all_there, why_absent
from recallcheck.oracle.filter_readings import is_debatable
from recallcheck.oracle.scene import Scene
from recallcheck.results.evidence import Anomaly, show_id, show_ids

__tracebackhide__ = True

_SCOPE = ("where", "session_id", "since", "until")


@dataclass
class Answer:
    """Hits that are known to be the user's own live memories, each given once."""

    scene: Scene
    user: str
    query: str
    hits: Sequence[Hit]
    top_k: int | None
    offset: int
    eligible: Mapping[str, Any]

    @cached_property
    def _got(self) -> list[str]:
        return [hit.memory.memory_id for hit in self.hits]

    def _scores(self, *keywords: str) -> dict[str, float]:
        """The true ranking under just these of the call's keywords."""
        given = {name: self.eligible.get(name) for name in keywords}
        ranking = self.scene.reference.ranking(self.user, self.query, **given)
        return {hit.memory.memory_id: hit.score for hit in ranking}

    @cached_property
    def _right(self) -> dict[str, float]:
        return self._scores("min_score", "half_life", *_SCOPE)

    @cached_property
    def _debatable(self) -> set[str]:
        """The memories on which filter languages disagree in good faith."""
        where, live = self.eligible.get("where") or {}, self.scene.reference.memories(self.user)
        in_scope, doubles = self._scores(*_SCOPE[1:]), self.scene.target.has_only_doubles
        return {one for one in in_scope if is_debatable(where, live[one].metadata, doubles)}

    def anomaly(self) -> tuple[Anomaly, dict[str, Any]]:
        if (convention := self.convention()) is not None:
            return convention, {}
        if intruders := [one for one in self._got if one not in self._right]:
            matching = self._scores(*_SCOPE)
            broken = (
                Anomaly.THRESHOLD if all(one in matching for one in intruders) else Anomaly.FILTER
            )
            return broken, {"ids": intruders[:10]}
        expected = list(self._right)[self.offset : self.offset + (self.top_k or 3)]
        given = set(self._got)
        if not (missing := [one for one in expected if one not in given]):
            return Anomaly.OVERFULL if len(given) > len(expected) else Anomaly.MISRANKED, {}
        anomaly, facts = why_absent(self.scene, self.user, missing, len(given), Anomaly.MISSED)
        if anomaly is not Anomaly.MISSED:
            return Anomaly.MISSING if anomaly is Anomaly.EMPTIED else anomaly, facts
        if len(given) >= len(expected):
            return Anomaly.MISRANKED, {"ids": missing[:10]}
        if self.eligible.get("min_score") is not None and "round" not in facts:
            return Anomaly.THRESHOLD, {"ids": missing[:10]}
        return anomaly, facts

    def convention(self) -> Anomaly | None:
        """Each is granted on top of those before it, and the last that was needed is named."""
        scene, floor = self.scene, self.eligible.get("min_score")
        raw, scores = self._scores(), self._scores("half_life")
        sure, optional = set(self._right), set[str]()
        if self._fits(scores, sure, optional, self.top_k):
            return Anomaly.TIE_ORDER
        if self.top_k is None and self._got and self._fits(scores, sure, optional, len(self._got)):
            return Anomaly.DEFAULT
        matching = self._scores(*_SCOPE).keys()
        if floor is not None:
            optional |= {one for one in matching if abs(raw[one] - floor) <= scene.tolerance(floor)}
            if self._fits(scores, sure, optional, self.top_k):
                return Anomaly.STRICT_THRESHOLD
        below = {one for one in matching if raw[one] <= scene.tolerance(0)}
        reported = [hit.score for hit in self.hits if hit.memory.memory_id in below]
        at_zero = all(isinstance(s, Real) and abs(s) <= scene.tolerance(0) for s in reported)
        at_zero |= not scene.has("scores")
        if scene.metric == "cosine" and at_zero and (floor is None or floor <= 0):
            optional |= below
            scores = {one: max(score, 0.0) for one, score in scores.items()}
            if self._fits(scores, sure, optional, self.top_k):
                return Anomaly.FLOOR
        optional |= self._debatable
        return Anomaly.LOOSE_FILTER if self._fits(scores, sure, optional, self.top_k) else None

    def _fits(
        self, scores: dict[str, float], sure: set[str], optional: set[str], top_k: int | None
    ) -> bool:
        """Whether the answer is right if equal scores may swap and `optional` may come or not."""
        if not set(self._got) <= sure | optional:
            return False
        got = [scores[one] for one in self._got]
        for chosen in optional & set(self._got), optional:
            pool = sorted((scores[one] for one in (sure - optional) | chosen), reverse=True)
            expected = pool[self.offset : self.offset + (3 if top_k is None else top_k)]
            if len(expected) == len(got) and all(
                abs(a - b) <= 2 * self.scene.tolerance(a)
                for a, b in zip(expected, got, strict=True)
            ):
                return True
        return False

    def assert_matches(self, count: int) -> None:
        """All that can be asked where no ranking was planted: only matches, and enough of them."""
        scene, right = self.scene, list(self._right)
        whole = self.offset == 0 and count == len(right)
        texts = show_ids(sorted(right)), show_ids(self._got)
        odd = set(self._got) - set(right) | (set(right) - set(self._got) if whole else set())
        if intruders := [one for one in odd - self._debatable if one not in self._right]:
            detail = f"{show_id(min(intruders))} does not match the filter"
            raise scene.violation(Anomaly.FILTER, detail, *texts, ids=sorted(intruders)[:10])
        sure, recall = [one for one in right if one not in self._debatable], scene.traits.min_recall
        if whole:
            assert_all_there(scene, self.user, sure, self._got, Anomaly.MISSED, recall)
        elif len(self._got) < min(count, len(sure) - self.offset) * recall:
            missing = [one for one in sure if one not in self._got]
            anomaly, facts = why_absent(scene, self.user, missing, len(self._got), Anomaly.MISSED)
            raise scene.violation(anomaly, f"{len(self._got)} hits of {count}", *texts, **facts)
        if odd & self._debatable:
            detail = f"the filter reads {show_id(min(odd & self._debatable))} another way"
            scene.broke(scene.violation(Anomaly.LOOSE_FILTER, detail, *texts))
