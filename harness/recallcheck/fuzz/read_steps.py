"""Steps that search, read the timeline by page and by cursor, or read facts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from recallcheck.contract import expect_facts as facts
from recallcheck.contract.comparisons import (
    assert_all_there,
    assert_belong,
    assert_each_id_once,
    ids_of,
)
from recallcheck.contract.expect_search import expect_search, hit_ids, search
from recallcheck.contract.expect_timeline import (
    assert_positions,
    read_after,
    read_page,
    walk_cursor,
    walk_pages,
)
from recallcheck.contract.reference import by_time
from recallcheck.contract.scene import Scene
from recallcheck.fuzz.pools import VECTORS, WORDY_TEXTS
from recallcheck.fuzz.trial import Code, Read, Step, Trial, call, literal
from recallcheck.model.values import Hit, Memory
from recallcheck.results.evidence import Anomaly, show_ids


def _write_search(trial: Trial, user: str, query: str, keywords: dict[str, Any]) -> None:
    trial.texts[query] = None
    trial.write(call(f"hits = {trial.method('search')}", [user, query], keywords))
    trial.write("got = [hit.memory for hit in hits]")


def _fewest(trial: Trial, expected: int) -> int:
    """How many of the expected an approximate index must find."""
    return expected - math.floor((1 - trial.scene.traits.min_recall) * expected + 1e-9)


@dataclass(frozen=True, kw_only=True)
class Search(Read):
    user: str
    query: str
    keywords: dict[str, Any] = field(default_factory=dict)

    def play(self, trial: Trial) -> None:
        scene, eligible = trial.scene, dict(self.keywords)
        # Shrinking may drop top_k, and a custom store's default is not judged here.
        keywords = {"top_k": eligible.pop("top_k", 10), **eligible}
        offset = eligible.pop("offset", 0)
        if not is_fair(scene, self.user, self.query, eligible):
            return
        where = eligible.get("where", {})
        # How a store reads plain equality is reported, as a convention.
        is_plain = not any(isinstance(one, dict | list) for one in where.values())
        if not is_plain and not trial.is_clear(self.user, where):
            return
        scores = scene.has("metric_scores")
        ranking = scene.reference.ranking(self.user, self.query, **eligible)
        _write_search(trial, self.user, self.query, keywords)
        if scene.has("given_ids") and scene.traits.min_recall == 1:
            self._write_answer(trial, ranking[offset : offset + keywords["top_k"]], scores)
        else:
            self._write_ranking(trial, ranking, offset, keywords["top_k"], scores)
        hits = expect_search(scene, self.query, self.user, scores=scores, **keywords)
        assert_belong(scene, self.user, [hit.memory for hit in hits], whole=True)

    def _write_answer(self, trial: Trial, expected: Sequence[Hit], scores: bool) -> None:
        memories = trial.listed(hit.memory for hit in expected)
        trial.write(f"assert len(hits) == {len(expected)}, hits")
        trial.write(f"assert fields(got) == fields({memories}), fields(got)")
        if scores and expected:
            self._write_scores(trial, literal([hit.score for hit in expected]))

    def _write_ranking(
        self, trial: Trial, ranking: Sequence[Hit], offset: int, top_k: int, scores: bool
    ) -> None:
        """Where the answer depends on assigned ids, or on what an index happens to reach."""
        truth = {Code(f"{trial.variable(hit.memory)}.memory_id"): hit.score for hit in ranking}
        memories = trial.listed(hit.memory for hit in ranking)
        order = "lambda m: (-score[m.memory_id], m.memory_id)"
        trial.write(
            f"score = {literal(truth)}",
            f"ranking = fields(sorted({memories}, key={order}))",
            f"best = ranking[{offset}:{offset + top_k}]",
        )
        if trial.scene.traits.min_recall == 1:
            trial.write("assert fields(got) == best, fields(got)")
        else:
            fewest = _fewest(trial, len(ranking[offset : offset + top_k]))
            trial.write(
                f"assert fields(got) == [m for m in ranking if m in fields(got)][:{top_k}], got",
                f"assert sum(m in best for m in fields(got)) >= {fewest}, got",
            )
        if scores:
            self._write_scores(trial, "[score[memory.memory_id] for memory in got]")

    def _write_scores(self, trial: Trial, expected: str) -> None:
        tolerance = trial.scene.traits.score_tolerance
        if self.keywords.get("half_life") is not None:
            tolerance = max(tolerance, 1e-12)
        test = f"close(scores, {expected}, {tolerance!r})" if tolerance else f"scores == {expected}"
        trial.write("scores = [hit.score for hit in hits]", f"assert {test}, scores")


@dataclass(frozen=True, kw_only=True)
class FindAll(Read):
    """A search with room for every memory. Order is not judged, so any embedder will do."""

    user: str

    def play(self, trial: Trial) -> None:
        scene, live = trial.scene, trial.live(self.user)
        top_k = min(1000, len(live) + 5)
        _write_search(trial, self.user, "east", {"top_k": top_k})
        trial.write(f"assert each_once_among(got, {trial.listed(live)}), fields(got)")
        if scene.has("ranking"):
            self._expect(trial, "east", live, top_k)
            return
        # An unknown ranking may leave out poor matches, but not a word that is asked for.
        found = self._expect(trial, "east", [m for m in live if m.content == "east"], top_k)
        missing = [m for m in live if m.memory_id not in found and m.content in WORDY_TEXTS]
        for text in dict.fromkeys(memory.content for memory in missing):
            _write_search(trial, self.user, text, {"top_k": top_k})
            trial.write(f"assert each_once_among(got, {trial.listed(live)}), fields(got)")
            self._expect(trial, text, [m for m in live if m.content == text], top_k)

    def _expect(self, trial: Trial, query: str, owed: Sequence[Memory], top_k: int) -> list[str]:
        scene, fewest = trial.scene, _fewest(trial, len(owed))
        came = f"sum(m in fields(got) for m in fields({trial.listed(owed)}))"
        count = "len(hits)" if scene.has("ranking") else came
        trial.write(f"assert {count} >= {fewest}, fields(got)")
        hits = search(scene, query, self.user, top_k=top_k)
        assert_belong(scene, self.user, [hit.memory for hit in hits], whole=True)
        assert_all_there(
            scene, self.user, ids_of(owed), hit_ids(hits), Anomaly.MISSED, scene.traits.min_recall
        )
        return hit_ids(hits)


def is_fair(scene: Scene, user: str, query: str, eligible: Mapping[str, Any]) -> bool:
    """Whether the search has one right answer, whatever arithmetic the store uses.

    Scores tie exactly or lie ten tolerances apart, from the threshold too.
    """
    decayed = eligible.get("half_life") is not None
    for better, worse in pairwise(scene.reference.ranking(user, query, **eligible)):
        if better.score != worse.score:
            # pow() is not exactly rounded, even in an exact view.
            margin = max(10 * scene.tolerance(better.score), 1e-11 * abs(better.score) * decayed)
            if better.score - worse.score <= margin:
                return False
        elif not (scene.exact or _tie_anywhere(scene, query, (better, worse), decayed)):
            return False
    if scene.exact or (edge := eligible.get("min_score")) is None:
        return True
    return all(
        abs(hit.score - edge) > 10 * scene.tolerance(edge)
        or (hit.score == edge and _is_unrounded(scene, query, hit))
        for hit in scene.reference.ranking(user, query, where=eligible.get("where"))
    )


def _tie_anywhere(scene: Scene, query: str, hits: Sequence[Hit], decayed: bool) -> bool:
    a, b = (hit.memory for hit in hits)
    exact = all(_is_unrounded(scene, query, hit) for hit in hits)
    if decayed and a.created_at != b.created_at:
        return hits[0].score < 0 and VECTORS[a.content] == VECTORS[b.content]
    return exact or VECTORS[a.content] == VECTORS[b.content]


def _is_unrounded(scene: Scene, query: str, hit: Hit) -> bool:
    """Cosine divides by lengths, which is exact only along an axis."""
    if scene.metric != "cosine":
        return hit.score.is_integer()
    return all(sum(map(bool, VECTORS[text])) == 1 for text in (query, hit.memory.content))


MOST_PAGES = 1000


@dataclass(frozen=True, kw_only=True)
class _Paging(Read):
    user: str
    size: int = 10
    order: str = "desc"

    def keywords(self, trial: Trial) -> dict[str, Any]:
        return {"sort_order": self.order} if trial.scene.has("sort_order") else {}

    def timelines(self, trial: Trial, memories: Sequence[Memory]) -> list[list[Memory]]:
        """Every right order: a custom store may break equal times either way."""
        flips = [False, True] if trial.scene.target.view == "custom" else [False]
        return [by_time(memories, self.order, flip) for flip in flips]


def _write_one_of(trial: Trial, answers: list[list[Memory]]) -> None:
    right = list(dict.fromkeys(f"fields({trial.listed(answer)})" for answer in answers))
    test = f"== {right[0]}" if len(right) == 1 else f"in ({', '.join(right)})"
    trial.write(f"assert fields(got) {test}, fields(got)")


def _assert_one_of(trial: Trial, user: str, answers: list[list[Memory]], got: list[Memory]) -> None:
    if ids_of(got) not in map(ids_of, answers):
        assert_positions(trial.scene, ids_of(answers[0]), got, user)


@dataclass(frozen=True, kw_only=True)
class ReadPage(_Paging):
    """One page, without those before it. It needs given ids and times."""

    page: int = 1

    def play(self, trial: Trial) -> None:
        cut = slice((self.page - 1) * self.size, self.page * self.size)
        answers = [whole[cut] for whole in self.timelines(trial, trial.live(self.user))]
        arguments = [self.user, self.page, self.size]
        trial.write(call(f"got = {trial.method('recall_page')}", arguments, self.keywords(trial)))
        _write_one_of(trial, answers)
        got = read_page(trial.scene, self.user, self.page, self.size, self.order)
        assert_belong(trial.scene, self.user, got, whole=True)
        _assert_one_of(trial, self.user, answers, got)


@dataclass(frozen=True, kw_only=True)
class Walk(_Paging):
    method: str  # recall_page or recall_after
    where: dict[str, Any] | None = None

    def play(self, trial: Trial) -> None:
        if self.where and not trial.is_clear(self.user, self.where):
            return
        scene, live = trial.scene, trial.live(self.user, self.where)
        more: dict[str, Any] = {"where": self.where} if self.where else {}
        walk = walk_pages if self.method == "recall_page" else walk_cursor
        arguments = [trial.method(self.method), self.user, self.size]
        trial.write(call(f"got = {walk.__name__}", arguments, self.keywords(trial) | more))
        if scene.has("given_ids", "given_times"):
            _write_one_of(trial, self.timelines(trial, live))
        else:  # the order depends on what the store assigns, so the script works it out
            expected = f"sorted(fields({trial.listed(live)}))"
            trial.write(f"assert sorted(fields(got)) == {expected}, fields(got)")
            trial.write(f"assert in_time_order(got, newest_first={self.order == 'desc'}), got")
        got = walk(scene, self.user, self.size, self.order, **more)
        assert_belong(scene, self.user, got, whole=True)
        if others := sorted(set(ids_of(got)) - set(ids_of(live))):
            texts = show_ids(ids_of(live)), show_ids(ids_of(got))
            raise scene.violation(Anomaly.FILTER, f"{show_ids(others)} should not match", *texts)
        assert_all_there(scene, self.user, ids_of(live), ids_of(got))
        if not scene.has("given_times"):
            times = {memory.memory_id: memory.created_at for memory in got}
            live = [replace(memory, created_at=times[memory.memory_id]) for memory in live]
        _assert_one_of(trial, self.user, self.timelines(trial, live), got)


@dataclass(frozen=True, kw_only=True)
class InterruptedWalk(_Paging):
    """A cursor walk with writes after its first page. What stayed in its place comes once."""

    writes: tuple[Step, ...]
    repeatable = False

    def play(self, trial: Trial) -> None:
        scene, user, keywords = trial.scene, self.user, self.keywords(trial)
        first = call(f"page = {trial.method('recall_after')}", [user, None, self.size], keywords)
        trial.write(first, f"assert len(page.memories) <= {self.size}, page")
        self._write_all_are_live(trial, "page.memories")
        page = read_after(scene, user, None, self.size, self.order)
        assert_belong(scene, user, page.memories, whole=True)
        got, stayed = page.memories, trial.live(user)
        for write in self.writes:
            trial.play(write)
            stayed = [memory for memory in stayed if self._is_in_place(trial, memory)]
        trial.use(self.second)

        arguments = [trial.method("recall_after"), user, self.size, Code("page.next_cursor")]
        trial.write("rest = []", "if page.next_cursor is not None:")
        trial.write(call("    rest = walk_cursor", arguments, keywords))
        self._write_all_are_live(trial, "rest")
        trial.write(
            "seen = [memory.memory_id for memory in [*page.memories, *rest]]",
            f"assert all(seen.count(m.memory_id) == 1 for m in {trial.listed(stayed)}), seen",
        )
        rest = self._rest(trial, page.next_cursor)
        assert_belong(scene, user, rest, whole=True)
        expected = ids_of(stayed)
        seen = [one for one in ids_of(got + rest) if one in expected]
        assert_each_id_once(scene, seen)
        assert_all_there(scene, self.user, expected, seen)

    def _write_all_are_live(self, trial: Trial, got: str) -> None:
        live = trial.listed(trial.live(self.user))
        trial.write(f"assert each_once_among({got}, {live}), fields({got})")

    def _is_in_place(self, trial: Trial, memory: Memory) -> bool:
        """A rewrite with another time is a removal and an insertion, and may come twice."""
        now = trial.scene.reference.memories(self.user).get(memory.memory_id)
        if now is None or not trial.scene.has("given_times"):
            return now is memory
        return now.created_at == memory.created_at

    def _rest(self, trial: Trial, cursor: str | None) -> list[Memory]:
        rest: list[Memory] = []
        for _ in range(MOST_PAGES):
            if cursor is None or len(rest) > len(trial.live(self.user)):
                return rest
            page = read_after(trial.scene, self.user, cursor, self.size, self.order)
            rest, cursor = rest + page.memories, page.next_cursor
        raise trial.scene.violation(
            Anomaly.OVERFULL, f"the walk had not ended after {MOST_PAGES} steps"
        )


@dataclass(frozen=True, kw_only=True)
class ReadFact(Read):
    method: str  # get or load
    user: str
    key: str

    def play(self, trial: Trial) -> None:
        entry = trial.scene.reference.get(self.user, self.key)
        trial.write(call(f"got = {trial.method(self.method)}", [self.user, self.key]))
        if entry is None:
            trial.write("assert got is None, got")
        elif self.method == "load":
            trial.write(f"assert same(got, {literal(entry.value)}), got")
        else:
            expected = literal([entry.value, entry.version])
            trial.write(f"assert got and same([got.value, got.version], {expected}), got")
        facts.expect_fact(trial.scene, self.method, self.user, self.key)


@dataclass(frozen=True, kw_only=True)
class Keys(Read):
    user: str

    def play(self, trial: Trial) -> None:
        expected = literal(trial.scene.reference.keys(self.user))
        trial.write(call(f"got = {trial.method('keys')}", [self.user]))
        trial.write(f"assert same(got, {expected}), got")
        facts.expect_keys(trial.scene, self.user)
