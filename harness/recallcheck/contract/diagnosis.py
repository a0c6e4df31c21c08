"""Finds a broken check's cause by experiment: it asks again with a suspected trait, or shrinks."""

from contextlib import ExitStack
from itertools import permutations
from weakref import WeakKeyDictionary

from recallcheck.contract.check import Attempt, Check, attempt
from recallcheck.contract.history import PATHS, WRITES, Violation, conditions, in_words
from recallcheck.contract.reference import true_score
from recallcheck.contract.scene import Scene
from recallcheck.contract.shrinking import shrink
from recallcheck.contract.suspects import Suspect, declaring, stops_at, suspects_of
from recallcheck.contract.target import Target
from recallcheck.hosting.calls import Hung
from recallcheck.model.errors import Unsupported
from recallcheck.model.values import Memory
from recallcheck.results.evidence import Anomaly, Evidence, Harm, brief
from recallcheck.results.findings import explains

_MOST_SHRUNK = 12  # causes on one target
_ROOTS = WeakKeyDictionary[Target, list[Evidence]]()
# What a score on another scale, or another metric's, can look like.
_OF_SCORES = {"score", "threshold", "misranked", "missed", "floor", "strict_threshold"}
# These leave the ranking as it is, until something is computed from the score.
_IN_ORDER = {"distance_as_score", "shifted_cosine", "inverse_distance"}


def fill_in(violation: Violation, scene: Scene) -> None:
    """Add the calls that led to it, and what was special about them."""
    found = conditions(violation) | scene.marks
    if scene.metric != scene.target.usual_metric:
        found.add(scene.metric)
    last = violation.steps[-1] if violation.steps else None

    def note(memory: Memory) -> str:
        notes = [brief(memory.metadata, 50)] if memory.metadata else []
        if (
            last is not None
            and last.method == "search"
            and "search" in found
            and scene.has("ranking")
        ):
            a, b = (scene.embedder.embed(t).tolist() for t in (last.arguments[1], memory.content))
            if len(a) == len(b) and any(a) and any(b):
                notes.append(f"true score {true_score(scene.metric, a, b):.4g}")
        elif "timeline" in found:
            notes.append(memory.created_at.isoformat())
        return f" ({', '.join(notes)})" if notes else ""

    violation.evidence.conditions = sorted(found)
    violation.evidence.steps = in_words(violation, note)


def diagnose(check: Check, target: Target, tried: Attempt) -> None:
    assert tried.broken is not None
    if tried.broken[0].anomaly is Anomaly.HUNG:
        return  # every experiment would wait as long
    if tried.broken[0].harm is not Harm.LEAK:  # which no trait explains
        _try_suspects(check, target, tried)
    if tried.broken is None:
        return
    violation, scene = tried.broken
    evidence, roots = violation.evidence, _ROOTS.setdefault(target, [])
    if not violation.harm.gates or len(roots) >= _MOST_SHRUNK:
        return
    if any(explains(root, evidence) for root in roots) and not _may_overreach(violation):
        evidence.facts.pop("cap", None)  # which is a guess until it is tried
        return
    cap = evidence.facts.pop("cap", None)
    if (smallest := shrink(violation, scene)) is not None:
        fill_in(*smallest)
        small = smallest[0].evidence
        evidence.needs, evidence.steps = small.conditions, small.steps
        evidence.call, evidence.detail = small.call, small.detail
        evidence.expected, evidence.got = small.expected, small.got
        cap = small.facts.pop("cap", None) or cap
        evidence.facts = small.facts | {k: v for k, v in evidence.facts.items() if k == "trait"}
        if not evidence.cause and violation.harm is Harm.LOSS and "many" not in evidence.needs:
            if _keys_run_together(smallest[0]):
                evidence.facts["joined"] = True
            if "joined" in evidence.facts or _may_overreach(smallest[0]):
                evidence.anomaly, evidence.harm = Anomaly.OVERREACH.value, Harm.LEAK
    else:
        evidence.facts["unshrunk"] = True
    if cap and stops_at(target, violation.steps[-1].method, cap):
        evidence.facts["cap"] = cap
    roots.append(evidence)


def _keys_run_together(violation: Violation) -> bool:
    """Whether two keys are one text once user and id are joined, as (a_b, c) and (a, b_c) are."""
    keys = {(m.user_id, m.memory_id) for step in violation.steps for m in step.memories}
    return any(
        user != other and f"{user}{mark}{one}" == f"{other}{mark}{theirs}"
        for (user, one), (other, theirs) in permutations(keys, 2)
        for mark in (other[len(user) :][:length] for length in range(3))
    )


def _may_overreach(violation: Violation) -> bool:
    """Whether data was lost after another user removed something, or wrote under the same id."""
    if violation.harm is not Harm.LOSS or violation.expectation is None:
        return False
    reads = (step for step in reversed(violation.steps) if step.method in PATHS)
    user = next((step.arguments[0] for step in reads if step.method not in WRITES), None)
    own, theirs = set[str](), set[str]()
    for step in violation.steps[: violation.expectation.after]:
        for memory in step.memories:
            (own if memory.user_id == user else theirs).add(memory.memory_id)
        if step.method in ("put", "save"):
            (own if step.arguments[0] == user else theirs).add(step.arguments[1])
        elif step.method in WRITES[1:] and step.arguments[0] != user:
            return True
    return bool(own & theirs) or {"other_user", "odd_user"} <= set(violation.evidence.conditions)


def _try_suspects(check: Check, target: Target, tried: Attempt) -> None:
    assert tried.broken is not None
    violation = tried.broken[0]
    evidence, suspects = violation.evidence, suspects_of(target)
    for suspect in suspects:
        if (
            suspect.trait is None
            and "search" in evidence.conditions
            and _may_show_as(suspect, evidence)
        ):
            evidence.cause = suspect.cause
            return
    traits = [suspect for suspect in suspects if suspect.trait is not None]
    if not traits:
        return
    again = _with(traits, check, target)
    if again is not None and again.broken is not None:
        fill_in(*again.broken)
        if again.broken[0].harm.gates or not violation.harm.gates:
            if again.broken[0].harm.rank < violation.harm.rank:
                tried.broken = again.broken  # it lay behind the first
            return
    elif again is None and not any(_may_show_as(one, evidence) for one in traits):
        return  # a convention that was merely out of the trait's reach
    blamed = next((one for one in traits[:-1] if _holds(_with([one], check, target))), traits[-1])
    is_about_it = not {"rewrites", "replace"}.isdisjoint(check.needs)
    if blamed.cause.startswith("rewrites") and again is not None and not is_about_it:
        # It rewrote only by the way, and its own rule holds.
        tried.broken = again.broken
        return
    evidence.cause, evidence.facts["trait"] = blamed.cause, blamed.declaration
    if blamed.cause == "settle":  # nothing was lost after all
        evidence.anomaly, evidence.harm = Anomaly.LATE.value, Anomaly.LATE.harm


def _may_show_as(suspect: Suspect, evidence: Evidence) -> bool:
    if suspect.cause == "rewrites_refuse" and evidence.anomaly == Anomaly.REFUSED:
        return "rewrite" in evidence.conditions
    if suspect.cause in _IN_ORDER and evidence.anomaly in (Anomaly.MISRANKED, Anomaly.MISSED):
        return not {"min_score", "half_life", "dot", "l2"}.isdisjoint(evidence.conditions)
    if suspect.trait is None:
        return evidence.anomaly in _OF_SCORES
    is_of_scores = suspect.cause.startswith("scores_") and evidence.anomaly in _OF_SCORES
    return is_of_scores or evidence.harm is not Harm.CONVENTION


def _holds(again: Attempt | None) -> bool:
    return again is None or again.broken is None or not again.broken[0].harm.gates


def _with(suspects: list[Suspect], check: Check, target: Target) -> Attempt | None:
    """The check once more, as if these traits were declared. None if it is then unsupported."""
    again = Attempt()
    with declaring(target, dict(s.trait for s in suspects if s.trait)), ExitStack() as cleanup:
        try:
            attempt(check, target, cleanup, again, patient=True)
        except (Unsupported, Hung):
            return None
    return again
