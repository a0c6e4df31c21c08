"""What is written before an upgrade, and the rules that must hold after it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import AWKWARD
from recallcheck.oracle.contents import expect_contents
from recallcheck.oracle.facts import delete, expect_facts, put, set_fact
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import (
    assert_ranked,
    expect_own_hits,
    hit_ids,
    opposite_query,
    scored_ids,
)
from recallcheck.oracle.vectors import random_direction
from recallcheck.results.evidence import Anomaly, brief, show_id, show_ids

# For the largest user, whom a store with only `search` can still list in one call. With the other
# users it passes 1,000, where Chroma first writes its index to disk.
SIZE = 900
_TOP_K = 10
_RECALL_SLACK = 0.1  # an index that is rebuilt at start-up misses other neighbours than before
_TTL = 60
_FACTS = {"name": "Ann", "count": 3, "nested": {"likes": ["tea", 1.5, None, True]}}

Answer = list[tuple[str, float | None]]


class Workload:
    """One store's data. Every vector is planted at once, since a handle may get only a copy."""

    def __init__(self, scene: Scene, size: int = SIZE) -> None:
        self.scene, self._size = scene, size
        self._keeper = scene.user
        self._odd, self._tidy, self._gone, self._new = map(
            scene.user_named, ("odd", "tidy", "gone", "new")
        )
        self._bulk = self._memories(size, self._keeper)
        self._bulk += self._memories(size // 3, self._tidy) + self._memories(10, self._gone)
        self._recent = self._memories(10, self._keeper) + self._odd_memories()
        self._later = self._memories(3, self._keeper) + self._memories(3, self._new)
        self._later += self._memories(1, self._gone)
        self._rewrites = [self._text("rewritten note") for _ in range(12)]
        opposite_query(scene)
        self.searches = self._searches() if scene.has("insert_batch", "search") else []
        self._answers: list[Answer] | None = None

    def _text(self, words: str) -> str:
        return self.scene.text(random_direction(self.scene.rng), words)

    def _memories(self, count: int, user: str) -> list[Memory]:
        scene = self.scene
        memories = scene.memories([random_direction(scene.rng) for _ in range(count)], user_id=user)
        if not scene.has("metadata"):
            return memories
        return [replace(m, metadata={"topic": f"t{n % 4}", "n": n}) for n, m in enumerate(memories)]

    def _odd_memories(self) -> list[Memory]:
        """Only the normalized view has to take every text, and to order ties."""
        scene = self.scene
        texts = AWKWARD.values() if scene.exact else [AWKWARD["Chinese"], AWKWARD["single quote"]]
        memories = [scene.memory(user_id=self._odd, content=f"note {text}") for text in texts]
        if scene.exact:
            twin = {"user_id": self._odd, "metadata": _FACTS, "session_id": "s1"}
            memories += scene.memories([scene.at(0.95)] * 2 * _TOP_K, **twin)
        return memories

    def _searches(self) -> list[dict[str, Any]]:
        scene = self.scene
        scopes: list[dict[str, Any]] = [{"user": self._keeper}] * 3 + [{"user": self._tidy}]
        if scene.has("where", "metadata"):
            scopes.append({"user": self._keeper, "where": {"topic": "t1"}})
        asked = [{"query": self._text("any note"), **scope} for scope in scopes * 4]
        return [{"top_k": _TOP_K, **one} for one in (*asked, {"user": self._odd})]

    def _live(self, user: str) -> list[Memory]:
        return list(self.scene.reference.memories(user).values())

    def _rewrite(self, memories: list[Memory]) -> None:
        if self.scene.has("replace"):
            self.scene.write([replace(one, content=self._rewrites.pop()) for one in memories])

    def _forget(self, memories: list[Memory]) -> None:
        if self.scene.has("forget"):
            self.scene.forget(memories)

    def write_bulk(self) -> None:
        scene = self.scene
        if scene.has("insert_batch"):
            scene.write_in_batches(self._bulk)
            self._rewrite(self._live(self._keeper)[:5])
            self._forget(self._live(self._tidy)[::3])
        for user in (self._keeper, self._tidy, self._gone) if scene.has("facts") else ():
            for key, value in _FACTS.items():
                set_fact(scene, key, scene.text(), user)
                set_fact(scene, key, value, user)
            if scene.has("put", "get", "ttl"):
                put(scene, "brief", user, user, ttl=_TTL)

    def write_recent(self) -> None:
        """These are still in the engine's log, and in no index, when it stops."""
        scene = self.scene
        if scene.has("insert_batch"):
            scene.write(self._recent)
            self._rewrite(self._live(self._keeper)[5:10])
            self._forget(self._live(self._tidy)[::3])
        if scene.has("facts", "delete"):
            delete(scene, "name", self._tidy)
        if scene.has("forget_user"):
            scene.forget_user(self._gone)

    def knock(self) -> None:
        """One small read, which is not judged."""
        if self.scene.has("search"):
            self.scene.call("search", self._keeper, self.scene.query, top_k=1)

    def memories_survive(self) -> None:
        """Every memory is there with all its fields, as it was last written."""
        expect_contents(self.scene, self._keeper, self._odd, whole=True)

    def deletes_stay_deleted(self) -> None:
        """No forgotten memory or user is back, and what stood beside them is still there."""
        if not self.scene.has("forget_user"):
            self.scene.need("forget")
        expect_contents(self.scene, self._tidy, self._gone, self._new, whole=True)

    def facts_survive(self) -> None:
        """Every fact has its last value and its version, and no deleted one is back."""
        expect_facts(self.scene, self._keeper, self._tidy, self._gone)

    def queries_get_the_same_answers(self) -> None:
        """Each search gives the hits, order and scores that it gave on the old version."""
        scene, answers, calls = self.scene, list[Answer](), list[str]()
        for keywords in self.searches:
            answers.append(scored_ids(expect_own_hits(scene, **keywords)))
            calls.append(scene.last_call)
        self._answers = before = self._answers or answers
        approximate = scene.has("ranking") and (
            scene.target.view == "native" or scene.traits.min_recall < 1
        )
        judges = [
            partial(_assert_same, scene, *one, approximate)
            for one in zip(calls, before, answers, strict=True)
        ]
        if approximate:
            judges.append(partial(self._assert_recall, before, answers))
        scene.each(judges, lambda judge: judge())

    def _assert_recall(self, before: list[Answer], after: list[Answer]) -> None:
        scene, best = self.scene, list[set[str]]()
        for one in self.searches:
            query, where = one.get("query", scene.query), one.get("where")
            ranking = scene.reference.ranking(one["user"], query, where=where)
            best.append(set(hit_ids(ranking[:_TOP_K])))
        was, now = (
            sum(len(true & dict(answer).keys()) for true, answer in zip(best, given, strict=True))
            / sum(map(len, best))
            for given in (before, after)
        )
        scene.observed.update(recall_before=round(was, 4), recall=round(now, 4))
        if now < was - _RECALL_SLACK:
            scene.last_call = f"{len(best)} searches for the top {_TOP_K}"
            detail = "far fewer of the true best are found than on the old version"
            raise scene.violation(Anomaly.MISSED, detail, f"recall of {was:.1%}", f"{now:.1%}")

    def write_later(self) -> None:
        scene = self.scene
        if scene.has("insert_batch"):
            self._rewrite(self._live(self._keeper)[10:12])
            self._forget(self._live(self._tidy)[:2])
            written = scene.write(self._later)
            for memory in written[:3] if scene.has("search", "ranking") else ():
                keywords: dict[str, Any] = {"query": memory.content, "top_k": 1}
                assert_ranked(scene, expect_own_hits(scene, **keywords), **keywords)
        if scene.has("put", "get", "expected_version"):
            entry = scene.reference.get(self._keeper, "count")
            assert entry is not None
            for value in 4, 5:  # the second must conflict
                put(scene, "count", value, expected_version=entry.version)
        if scene.has("facts"):
            set_fact(scene, "name", "later", self._tidy)

    def pass_the_deadlines(self) -> None:
        self.scene.clock.advance(_TTL)


def _assert_same(scene: Scene, call: str, before: Answer, after: Answer, approximate: bool) -> None:
    def close(a: float | None, b: float | None) -> bool:
        return a == b or (a is not None and b is not None and abs(a - b) <= scene.tolerance(a))

    scene.last_call, old, new = call, dict(before), dict(after)
    for one, score in before:
        if one in new and not close(score, new[one]):
            detail = f"the score of {show_id(one)} is not what it was on the old version"
            raise scene.violation(Anomaly.SCORE, detail, brief(score), brief(new[one]))
    was, now = (
        [one for one in a if one in b or not approximate] for a, b in [(old, new), (new, old)]
    )
    if was == now:
        return
    among_equals = len(was) == len(now) and all(map(close, map(old.get, was), map(new.get, now)))
    if among_equals and len(set(old.values())) == len(old) and not scene.exact:
        return  # scores that differ by rounding alone may fall either way
    anomaly = Anomaly.TIE_ORDER if among_equals else Anomaly.UNSTEADY
    detail = "the answer is not the one that the old version gave"
    raise scene.violation(anomaly, detail, show_ids(list(old)), show_ids(list(new)))


@dataclass(frozen=True)
class Read:
    """A check that changes nothing, so it is made on the old version too, and after a restart."""

    body: Callable[[Workload], None]
    needs: tuple[str, ...]

    @property
    def id(self) -> str:
        return f"upgrade.{self.body.__name__}"


CONTENTS = (
    Read(Workload.memories_survive, ("insert_batch",)),
    Read(Workload.deletes_stay_deleted, ("insert_batch",)),
    Read(Workload.facts_survive, ("facts",)),
)
READS = (*CONTENTS, Read(Workload.queries_get_the_same_answers, ("insert_batch", "search")))

OPENS = "upgrade.the_new_version_opens_the_old_data"
RESTART = "upgrade.all_holds_after_a_restart"
WRITES = "upgrade.writes_still_work"
WRITES_LAST = "upgrade.new_writes_survive_a_restart"
RULES = {
    OPENS: "The new version starts on the old one's data, and a new handle opens it.",
    **{read.id: inspect.getdoc(read.body) or "" for read in READS},
    RESTART: "After a restart of the new version, the data and the answers are still the same.",
    WRITES: "Old data can be rewritten, forgotten and added to. Versions and deadlines carry on.",
    WRITES_LAST: "After one more restart, what either version wrote is all there.",
}
