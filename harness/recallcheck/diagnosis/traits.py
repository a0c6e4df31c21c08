"""Probes a failing store for the usual causes: a trait that it did not declare, another scale."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

from recallcheck.hosting.calls import Hung
from recallcheck.model.protocol import METRICS
from recallcheck.model.values import Memory
from recallcheck.oracle.data import NOW
from recallcheck.oracle.lookups import are_stored, texts_on
from recallcheck.oracle.reference import true_score
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.sentences import unrelated
from recallcheck.oracle.steps import StoreRaised, Violation
from recallcheck.oracle.target import Target
from recallcheck.oracle.vectors import spread

_LONGEST_DELAY = 3.0  # seconds after which a write is taken for lost, and not for late


class Suspect(NamedTuple):
    cause: str  # of `causes.CAUSES`
    trait: tuple[str, Any] | None = None  # the one that would excuse it
    seen: str = ""

    @property
    def declaration(self) -> str:
        return "{}={!r}".format(*self.trait).replace("'", '"') if self.trait else ""


def suspects_of(target: Target) -> list[Suspect]:
    """Each probe assumes the traits that those before it found. None of them excuses a check."""
    found = list[Suspect]()
    probes = (
        _ids,
        _settle,
        _timestamps,
        _metadata,
        _rewrites,
        _no_scores,
        _query,
        _scores,
        _min_recall,
        _durable,
    )
    with ExitStack() as assumed:
        for probe in probes:
            try:
                suspect = probe(target)
            except Hung:
                break
            except Exception:  # the checks have said what is wrong
                continue
            if suspect is not None:
                found.append(suspect)
                assumed.enter_context(declaring(target, dict(filter(None, [suspect.trait]))))
    return found


@contextmanager
def declaring(target: Target, traits: dict[str, Any]) -> Iterator[None]:
    declared, target.traits = target.traits, replace(target.traits, **traits)
    try:
        yield
    finally:
        target.traits = declared


def shows_floor(target: Target) -> bool:
    """Whether a memory that points away from the query is dropped, or scores zero."""
    if target.lacks("insert_batch") or target.lacks("search"):
        return False
    if target.lacks("ranking"):
        return _drops_poor_matches(target)
    if target.lacks("cosine"):
        return False
    with suppress(Exception, Hung), _scene(target) as scene:
        toward, away = scene.write(scene.ladder([0.6, -0.6]))
        hits = scene.call("search", scene.user, scene.query, top_k=5)
        scores = {hit.memory.content: hit.score for hit in hits}
        if toward.content not in scores or away.content not in scores:
            return toward.content in scores
        return bool(scores[away.content] == 0 != scores[toward.content])  # or 0 is for no score
    return False


def _drops_poor_matches(target: Target) -> bool:
    """Whether each memory is found by its own text, while the query decides how many others are."""
    with suppress(Exception, Hung), _scene(target) as scene:
        texts = [memory.content for memory in scene.write(scene.memories(8))]
        answers = [scene.call("search", scene.user, q, top_k=8) for q in (*texts, scene.query)]
        found = [{hit.memory.content for hit in hits} for hits in answers]
        return all(map(set.__contains__, found, texts)) and len(set(map(len, found))) > 1
    return False


@contextmanager
def _scene(target: Target) -> Iterator[Scene]:
    with ExitStack() as stack:
        yield Scene(target, target.usual_metric, "trait probe", 0, stack)


def _read(scene: Scene, count: int = 1) -> list[Memory]:
    if scene.has("recall_page"):
        return list(scene.call("recall_page", scene.user, 1, count))
    if scene.has("recall_after"):
        return list(scene.call("recall_after", scene.user, None, count).memories)
    return [hit.memory for hit in scene.call("search", scene.user, scene.query, top_k=count)]


def _near(scene: Scene, memory: Memory) -> Memory:
    """So that a search finds it, whatever threshold the store has by default."""
    return replace(memory, content=scene.text(scene.at(0.9)))


def _round_trip(target: Target, make: Callable[[Scene], Memory]) -> tuple[Memory, Memory]:
    with _scene(target) as scene:
        [written] = scene.write([_near(scene, make(scene))])
        return written, _read(scene)[0]


def _ids(target: Target) -> Suspect | None:
    if target.traits.ids != "text":
        return None
    try:
        written, read = _round_trip(target, Scene.memory)
    except StoreRaised:
        with declaring(target, {"ids": "uuid"}):
            written, read = _round_trip(target, Scene.memory)
        if str(read.memory_id) == written.memory_id:
            return Suspect("ids_uuid", ("ids", "uuid"), "The store refuses ids that are not UUIDs.")
    if read.memory_id == written.memory_id:
        return None
    seen = "A memory comes back under a new id, which insert_batch must then return."
    return Suspect("ids_assigned", ("ids", "assigned"), seen)


def _timestamps(target: Target) -> Suspect | None:
    written, read = _round_trip(target, Scene.memory)
    moment = read.created_at.replace(tzinfo=read.created_at.tzinfo or UTC)
    nows = datetime.now(UTC), NOW
    is_now = any(abs(moment - now) < timedelta(days=1) for now in nows)
    if target.traits.timestamps == "given" and moment != written.created_at and is_now:
        seen = "created_at comes back as the time of writing."
        return Suspect("timestamps", ("timestamps", "assigned"), seen)
    return None


def _metadata(target: Target) -> Suspect | None:
    def kept(metadata: dict[str, Any]) -> bool:
        with suppress(Violation):
            return (
                _round_trip(target, lambda s: s.memory(metadata=metadata))[1].metadata == metadata
            )
        return False

    if target.traits.metadata == "none" or not kept({}):
        return None
    if not kept({"topic": "cats"}):
        return Suspect("metadata_none", ("metadata", "none"), "No metadata comes back.")
    if target.traits.metadata == "json" and not kept({"tags": ["a"], "by": {"n": None}}):
        seen = "Flat metadata comes back, and nested metadata does not."
        return Suspect("metadata_flat", ("metadata", "flat"), seen)
    return None


def _shows(scene: Scene, written: list[Memory]) -> bool:
    paths = filter(scene.has, ("search", "recall_page", "recall_after"))
    return all(written[0].content in texts_on(scene, path, scene.user, written) for path in paths)


def _settle(target: Target) -> Suspect | None:
    longest, declared = 0.0, target.traits.settle
    with declaring(target, {"settle": 0}), _scene(target) as scene:
        for _ in range(3):
            written, started = scene.write(scene.ladder([0.9])), time.monotonic()
            while not _shows(scene, written):
                time.sleep(0.01)
                longest = max(longest, time.monotonic() - started)
                if longest > _LONGEST_DELAY:
                    return None
        if longest <= declared:
            return None
        # It must be the time that brings it, and not the reads that waited for it.
        written = scene.write(scene.ladder([0.9]))
        time.sleep(min(2 * longest, _LONGEST_DELAY))
        if not _shows(scene, written):
            return None
    seen = f"A write took {longest:.2g} s to show."
    return Suspect("settle", ("settle", math.ceil(4 * longest)), seen)


def _rewrites(target: Target) -> Suspect | None:
    with _scene(target) as scene:
        scene.need("replace")
        [old] = scene.write(scene.ladder([0.9]))
        new = scene.rewritten(old, scene.at(0.8))
        try:
            scene.write([new])
        except StoreRaised:
            scene.write(scene.ladder([0.7]))
            return Suspect("rewrites_refuse", ("rewrites", "refuse"), "Writing a known id raises.")
        texts = {memory.content for memory in _read(scene, 5)}
        if scene.has("search"):
            texts |= texts_on(scene, "search", scene.user, [new])
    if old.content not in texts:
        return None
    if new.content in texts:
        return Suspect("rewrites_append", ("rewrites", "append"), "A rewrite keeps the old too.")
    return Suspect("rewrites_ignore", ("rewrites", "ignore"), "A rewrite is ignored.")


def _no_scores(target: Target) -> Suspect | None:
    """Whether a whole match and a partial one get no number, or the same one."""
    with _scene(target) as scene:
        scene.need("matches", "scores")
        memories, query = unrelated(scene, 6)
        asked = query, scene.write(memories)[0].content
        hits = [hit for text in asked for hit in scene.call("search", scene.user, text, top_k=6)]
    given = {
        h.score if isinstance(h.score, Real) and not math.isnan(h.score) else None for h in hits
    }
    if len(hits) < 3 or len(given) > 1:
        return None
    seen = "No hit has a score." if given == {None} else "Every hit has the same score."
    return Suspect("scores_none", ("scores", "none"), seen)


def _query(target: Target) -> Suspect | None:
    """What the query does to the order, which needs no planted vector to see."""
    with _scene(target) as scene:
        scene.need("matches")
        texts = [memory.content for memory in scene.write(unrelated(scene, 6)[0])]
        answers = [scene.call("search", scene.user, text, top_k=6) for text in texts]
        mixed = scene.call("search", scene.user, " ".join([*texts[:3], texts[0]]), top_k=6)
    lists = [[hit.memory.content for hit in hits] for hits in answers]
    if len(lists[0]) > 1 and all(one == lists[0] for one in lists):
        return Suspect("ignores_query")
    if not all(lists) or target.lacks("ranking") is None:  # planted vectors tell more
        return None
    if all(len(one) > 1 and one[-1] == text for one, text in zip(lists, texts, strict=True)):
        return Suspect("worst_first")
    if [one[0] for one in lists] != texts or target.lacks("scores"):
        return None
    rising = [hits for hits in (*answers, mixed) if hits and hits[0].score < hits[-1].score]
    if rising and all(_runs_down(-hit.score for hit in hits) for hits in (*answers, mixed)):
        # Where only matches come back, one hit is both the first and the last.
        is_best_first = rising[0] is not mixed or mixed[0].memory.content == texts[0]
        return Suspect("distance_as_score" if is_best_first else "worst_first")
    return None


# What a store may give in place of the cosine, from the cosine and the Euclidean distance.
_SCALES: dict[str, list[Callable[[float, float], float]]] = {
    "distance_as_score": [lambda c, d: 1 - c, lambda c, d: d, lambda c, d: d * d],
    "shifted_cosine": [lambda c, d: (1 + c) / 2],
    "inverse_distance": [
        lambda c, d: 1 / (2 - c),
        lambda c, d: 1 / (1 + d),
        lambda c, d: 1 / (1 + d * d),
    ],
}


def _scores(target: Target) -> Suspect | None:
    with _scene(target) as scene:
        scene.need("search", "ranking", "cosine")
        unit = scene.write(scene.ladder(spread(12)))
        bob = scene.user_named("bob")
        lengths = zip(spread(12, 0.9, 0.5), [0.3, 3, 1, 0.5, 2, 1.2] * 2, strict=True)
        scene.write(scene.memories([n * scene.at(c) for c, n in lengths], user_id=bob))
        level, uneven = (_scored(scene, user) for user in (scene.user, bob))
        own = scene.call("search", scene.user, unit[5].content, top_k=1)[0].memory.content
    if len(level) < 12:
        return None
    if _runs_down(-one["cosine"] for one in level):
        return Suspect("worst_first")
    if _runs_down(one["cosine"] for one in level) and not _runs_down(o["cosine"] for o in uneven):
        for metric in "l2", "dot":
            if _runs_down(one[metric] for one in uneven):
                return Suspect(f"{metric}_for_cosine")
    if target.lacks("scores"):
        return None
    worst = max(abs(one["given"] - one["cosine"]) for one in level)
    if target.traits.scores == "metric" and worst <= 0.005:  # more is another scale, not rounding
        if worst <= target.traits.score_tolerance:
            return None
        wider = next(step for step in (1e-4, 1e-3, 1e-2) if step >= 2 * worst)
        seen = f"Scores are off by up to {worst:.1g}, as in half precision."
        return Suspect("score_tolerance", ("score_tolerance", wider), seen)
    descends = _runs_down(one["given"] for one in level)
    for cause, scales in _SCALES.items():
        for scale in scales if target.traits.scores == "metric" or not descends else ():
            if all(abs(o["given"] - scale(o["cosine"], -o["l2"])) < 0.005 for o in level):
                return Suspect(cause)
    if not descends or own != unit[5].content:
        return None
    if not _runs_down(one["cosine"] for one in level):
        return Suspect("scores_opaque", ("scores", "opaque"), "The ranking is not the metric's.")
    if target.traits.scores != "metric":
        return None
    trait = "ordered" if _follows_the_metric(target) else "opaque"
    return Suspect(f"scores_{trait}", ("scores", trait), "Scores are on another scale.")


def _scored(scene: Scene, user: str) -> list[dict[str, float]]:
    """For each hit, the score that it was given and its true one under each metric."""
    query, found = scene.embedder.embed(scene.query).tolist(), []
    for hit in scene.call("search", user, scene.query, top_k=12):
        vector = scene.embedder.embed(hit.memory.content).tolist()
        true = {metric: true_score(metric, query, vector) for metric in METRICS}
        found.append(true | {"given": float(hit.score) if scene.has("scores") else math.nan})
    return found


def _follows_the_metric(target: Target) -> bool:
    """Whether words count for nothing: a hybrid search lifts a text that shares the query's."""
    with _scene(target) as scene:
        texts = [scene.text(scene.at(0.8), "lamp"), scene.text(scene.at(0.79), "walrus tusk")]
        twins = [scene.text(vector, f"pear{n}") for n, vector in enumerate([scene.at(0.5)] * 2)]
        scene.write([scene.memory(content=text) for text in texts + twins])
        hits = scene.call("search", scene.user, scene.text(scene.direction, "walrus tusk"), top_k=4)
    in_order = [hit.memory.content for hit in hits[:2]] == texts
    return in_order and abs(hits[2].score - hits[3].score) < 1e-6


def _runs_down(values: Iterable[float]) -> bool:
    return all(a >= b for a, b in pairwise(values))


def _min_recall(target: Target) -> Suspect | None:
    if target.tier == "smoke":  # which sends no batch of this size
        return None
    with _scene(target) as scene:
        scene.need("ranking")
        scene.write(scene.ladder(spread(500)))
        best = [hit.memory for hit in scene.reference.ranking(scene.user, scene.query)[:100]]
        hits = scene.call("search", scene.user, scene.query, top_k=100)
        found = {hit.memory.content for hit in hits}
        missed = [memory for memory in best if memory.content not in found]
        if missed and not are_stored(scene, missed):
            return None  # no index has lost them
    recall = 1 - len(missed) / 100
    # A short list is a cap, which no trait excuses.
    if len(hits) < 100 or not 0.5 <= recall < target.traits.min_recall:
        return None
    seen = f"A search finds {recall:.0%} of the true top 100, as an approximate index would."
    return Suspect("min_recall", ("min_recall", round(recall - 0.1, 1)), seen)


def _durable(target: Target) -> Suspect | None:
    if target.server is not None:  # there it is a missing commit, which no trait should excuse
        return None
    with _scene(target) as scene:
        scene.write(scene.ladder([0.9]))
        first = _read(scene)
        with scene.through(scene.second_handle()):
            second = _read(scene)
        is_kept = bool(_read(scene))  # or it is the opening that wipes it
    if first and is_kept and not second:
        seen = "A second handle sees nothing: writes are lost, or in memory only."
        return Suspect("durable", ("durable", False), seen)
    return None
