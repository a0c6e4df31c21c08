"""From a broken rule on a user's store to its harm, its cause and its smallest example."""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from recallcheck.diagnosis.case import Case, Confirmed, confirmed
from recallcheck.diagnosis.causes import CAUSES
from recallcheck.diagnosis.experiments import (
    cause_by_mark,
    cause_of,
    is_anothers_doing,
    is_anothers_fact,
    is_lost_to_search,
    of_a_reused_argument,
)
from recallcheck.diagnosis.leaks import without_names_of
from recallcheck.diagnosis.traits import Suspect, declaring, suspects_of
from recallcheck.hosting.calls import Hung
from recallcheck.model.errors import Unsupported
from recallcheck.oracle.steps import Program, Violation
from recallcheck.oracle.target import Target
from recallcheck.programs.budget import Budget
from recallcheck.programs.conditions import BY_NAME, CONDITIONS, conditions_of
from recallcheck.programs.playing import program_of
from recallcheck.programs.printing import NoLiteral, as_source, in_words
from recallcheck.programs.shrinking import Spent, are_kin, is_same
from recallcheck.results.evidence import Anomaly, Evidence, Harm
from recallcheck.results.words import describe

# Runs the check once more, and gives the worst that it sees. Raises Unsupported or Hung.
Again = Callable[[], Violation | None]

_MOST_ROOTS = 12  # causes that are looked into on one target
_MOST_LINES = 60  # of a program that is worth printing
_WIDEST_LINE = 2000  # the results cut a text that is much longer
# What a score on another scale, or another metric's, can look like.
_OF_SCORES = {"score", "threshold", "misranked", "missed", "floor", "strict_threshold"}
# These leave the ranking as it is, until something is computed from the score.
_IN_ORDER = {"distance_as_score", "shifted_cosine", "inverse_distance"}
# A read with keywords, or in order, goes wrong too if the memories themselves are wrong.
_DOWNSTREAM = {"filter", "missed", "misranked", "threshold", "misordered", "skipped", "repeated"}
_OF_CONTENTS = {"missing", "emptied", "altered", "stale", "undead", "phantom"}
_OF_THE_PAST = {Anomaly.UNDEAD, Anomaly.STALE}
_WHEN = {one.name: one.words for one in CONDITIONS} | {"many": "among many"}
_MARKS = {
    "restart": "after the server restarts",
    "process": "in a new process",
    "threads": "under parallel calls",
}


def described(violation: Violation, target: Target) -> Evidence:
    """Its evidence, with the steps that led to it and what was special about them."""
    if (program := violation.program) is None or not program.steps:
        return violation.evidence
    ranks = violation.evidence.anomaly in _OF_SCORES and target.lacks("ranking") is None
    conditions = {*conditions_of(program), *violation.marks}
    conditions.update([violation.call.action] if violation.call else [])
    return replace(
        violation.evidence, conditions=sorted(conditions), steps=in_words(program, ranks)
    )


def with_true_harm(violation: Violation, target: Target) -> Violation:
    """Some harm is worse than one answer can show. No budget cuts the search for it short."""
    if (program := program_of(violation)) is None or not _can_replay(violation, target):
        return violation
    case = Case(target, program, violation, budget=sys.maxsize)
    if violation.harm is Harm.LOSS and is_anothers_doing(case):
        return violation.with_evidence(anomaly=Anomaly.OVERREACH.value, harm=Harm.LEAK)
    if violation.anomaly in _OF_THE_PAST and is_anothers_fact(case):
        return violation.with_evidence(anomaly=Anomaly.FOREIGN.value, harm=Harm.LEAK)
    if violation.anomaly is Anomaly.MISSED and is_lost_to_search(case):
        return violation.with_evidence(anomaly=Anomaly.UNFINDABLE.value, harm=Harm.LOSS)
    return violation


def _can_replay(violation: Violation, target: Target) -> bool:
    """Where data is shared, a replay would meet the rows that it is meant to leave out."""
    return not (target.keeps_old_data or violation.marks & {"restart", "iterator"})


@dataclass(frozen=True)
class _Root:
    """A fault that was looked into, which may be behind later broken checks too."""

    evidence: Evidence
    seen: str  # the anomaly of its smallest example
    read: str


class Diagnosis:
    def __init__(self, target: Target, tries: int = 1) -> None:
        self._target, self._tries = target, tries
        self._roots: list[_Root] = []
        self.budget = Budget(target)

    @cached_property
    def suspects(self) -> list[Suspect]:
        with self.budget.paying():
            return suspects_of(self._target)

    def explain(
        self, violation: Violation, again: Again | None = None, is_on_rewrites: bool = False
    ) -> Evidence | None:
        """None if the check's own rule holds, and it broke only for a trait that others report.

        What can change its harm is tried even when the budget is spent. Its cause is not.
        """
        evidence = described(violation, self._target)
        if violation.anomaly is Anomaly.HUNG:
            return evidence  # every experiment would wait as long
        if violation.harm is not Harm.LEAK and again is not None:  # no trait explains a leak
            with self.budget.paying():
                blamed = self._blame_a_trait(violation, evidence, again, is_on_rewrites)
            if not isinstance(blamed, Violation):
                return blamed
            if blamed is not violation:
                with self.budget.paying():
                    violation = with_true_harm(blamed, self._target)
                evidence = described(violation, self._target)
        if not violation.harm.gates or (program := program_of(violation)) is None:
            return evidence
        case = Case(self._target, program, violation, tries=self._tries, of_the_run=self.budget)
        with suppress(Spent):
            return self._look_into(case, evidence)
        return self._as_far_as_it_got(case, evidence, program)

    def _look_into(self, case: Case, evidence: Evidence) -> Evidence:
        violation = case.violation
        if not _can_replay(violation, self._target):
            return self._like_a_root(evidence, violation) or _titled(evidence, violation.marks)
        found = case.play(case.program)
        case.is_leak = violation.harm is Harm.LEAK
        if found is None or not (_is_what_shows_of(violation, found) or is_same(violation, found)):
            if found is None and (cause := cause_by_mark(case)) is not None:
                return _with_cause(evidence, cause, case)
            return self._like_a_root(evidence, violation) or _titled(evidence, violation.marks)
        if (cause := of_a_reused_argument(case)) is not None:
            return _with_cause(evidence, cause, case)
        case.violation = found
        if evidence.anomaly in _DOWNSTREAM and case.program.last.action != "expect_kept":
            self._read_plainly(case)
        for root in self._roots:
            if self._is_behind(root, case, evidence):
                return _joined(evidence, root)
        if len(self._roots) >= _MOST_ROOTS:
            return evidence
        case.needs = frozenset(case.shrink())
        cause = None
        with suppress(Spent):
            # If it is broken in another way without one of them, nothing has been told apart.
            is_told_apart = not case.unsure & case.needs or "outage" in case.needs - case.unsure
            cause = cause_of(case) if is_told_apart else None
        small = self._example(case, replace(evidence, needs=sorted(case.needs)))
        small = (
            _titled(small, case.needs - case.unsure)
            if cause is None
            else _with_cause(small, cause, case)
        )
        self._roots.append(_Root(small, case.anomaly, case.read))
        return small

    def _read_plainly(self, case: Case) -> None:
        """Go on with a plain read, if that shows the memories themselves to be wrong."""
        plain = next(filter(None, map(case.read_by, ("recall_page", "search"))), None)
        if plain is not None and plain.last != case.program.last:
            found = case.play(plain)
            if found is not None and found.anomaly in _OF_CONTENTS:
                case.program, case.violation = plain, found

    def _is_behind(self, root: _Root, case: Case, evidence: Evidence) -> bool:
        """If it is, then without any one of the root's needs this program passes too."""
        if not _may_be_behind(root, case.violation, evidence):
            return False
        if self._target.is_layer and "user_names" in (root.evidence.needs or ()):
            return False  # each of its checks has other names, which may meet another fault
        if "empty_list" not in (root.evidence.needs or ()) and any(
            map(case.passes, BY_NAME["empty_list"].taken_out(case.program))
        ):
            return False  # a query builder has a branch of its own for one
        for name in root.evidence.needs or ():
            if name == "many":
                continue
            others = BY_NAME[name].taken_out(case.program)
            if name == "user_names" and others and evidence.harm is Harm.LEAK:
                others = [without_names_of(root.evidence.cause, case.program)]
            if not others or any(map(case.fails, others)):
                return False
        return "many" not in (root.evidence.needs or ()) or "many" in evidence.conditions

    def _like_a_root(self, evidence: Evidence, violation: Violation) -> Evidence | None:
        """With no replay to try, it joins a fault that looks the same and that it could have."""
        for root in self._roots:
            has_all = set(root.evidence.needs or ()) <= set(evidence.conditions)
            if has_all and _may_be_behind(root, violation, evidence):
                return _joined(evidence, root)
        return None

    def _as_far_as_it_got(self, case: Case, evidence: Evidence, program: Program) -> Evidence:
        """Of a program that was not shrunk to the end, only what the check saw is claimed."""
        if evidence.cause in CAUSES:
            evidence = _with_cause(evidence, confirmed(evidence.cause), case)
        return evidence if case.program is program else self._example(case, evidence)

    def _example(self, case: Case, evidence: Evidence) -> Evidence:
        """The smallest program in place of the check's. The anomaly and the harm stay."""
        small = described(replace(case.violation, program=case.program), self._target)
        source: list[str] = []
        with suppress(NoLiteral):
            source = as_source(case.program) if case.program.cost < _MOST_LINES / 2 else []
        source = source if all(len(line) < _WIDEST_LINE for line in source) else []
        texts = {name: getattr(small, name) for name in ("detail", "call", "expected", "got")}
        return replace(evidence, facts=small.facts, steps=small.steps, source=source, **texts)

    def _blame_a_trait(
        self, violation: Violation, evidence: Evidence, again: Again, is_on_rewrites: bool
    ) -> Evidence | Violation | None:
        """Gives a violation if that is still to be explained."""
        for suspect in self.suspects:
            is_of_search = suspect.trait is None and "search" in evidence.conditions
            if is_of_search and _may_show_as(suspect, evidence):
                return _with_cause(evidence, confirmed(suspect.cause))
        traits = [suspect for suspect in self.suspects if suspect.trait is not None]
        if not traits:
            return violation
        is_judged, found = self._with(traits, again)
        if found is not None and (found.harm.gates or not violation.harm.gates):
            # A worse one lay behind the first.
            return found if found.harm.rank < violation.harm.rank else violation
        if not is_judged and not any(_may_show_as(one, evidence) for one in traits):
            return violation  # a convention that was merely out of the trait's reach
        bears_on_harm = any(one.cause.startswith(("rewrites", "settle")) for one in traits)
        if len(traits) > 1 and self.budget.left <= 0 and not bears_on_harm:
            return violation
        blamed = next((one for one in traits[:-1] if self._holds(one, again)), traits[-1])
        if blamed.cause.startswith("rewrites") and is_judged and not is_on_rewrites:
            # It rewrote only by the way, and its own rule holds.
            return None if found is None else described(found, self._target)
        if blamed.cause == "settle":  # nothing was lost after all
            evidence = replace(evidence, anomaly=Anomaly.LATE.value, harm=Anomaly.LATE.harm)
        evidence = replace(evidence, facts=evidence.facts | {"trait": blamed.declaration})
        return _with_cause(evidence, confirmed(blamed.cause))

    def _holds(self, suspect: Suspect, again: Again) -> bool:
        _, found = self._with([suspect], again)
        return found is None or not found.harm.gates

    def _with(self, suspects: list[Suspect], again: Again) -> tuple[bool, Violation | None]:
        """The check once more, as if these traits were declared. False if it is then not judged."""
        with declaring(self._target, dict(one.trait for one in suspects if one.trait)):
            try:
                return True, again()
            except (Unsupported, Hung):
                return False, None


def _is_what_shows_of(leak: Violation, found: Violation) -> bool:
    """The reverse of `with_true_harm`."""
    if leak.anomaly is Anomaly.OVERREACH:
        return found.harm is Harm.LOSS
    return leak.anomaly is Anomaly.FOREIGN and found.anomaly in _OF_THE_PAST


def _may_be_behind(root: _Root, violation: Violation, evidence: Evidence) -> bool:
    """A leak never joins a lesser harm. Faults that need nothing must look alike in every way."""
    if (evidence.harm is Harm.LEAK) != (root.evidence.harm is Harm.LEAK):
        return False
    if (violation.anomaly is Anomaly.TEXT_TAKEN) != (root.seen == Anomaly.TEXT_TAKEN):
        return False  # though one line raises both
    facts, own = root.evidence.facts, violation.evidence.facts
    if Harm.CRASH in (evidence.harm, root.evidence.harm):
        return "origin" in own and facts.get("origin") == own["origin"]
    if "outage" in (root.evidence.needs or ()) and facts.get("dependency") != own.get("dependency"):
        return False  # each is called, and its failure handled, in a place of its own
    if root.seen == violation.anomaly == Anomaly.ALTERED:
        return facts.get("field") == own.get("field")
    if set(root.evidence.needs or ()) - {"metadata", "many", "other_user", "batch", "metric"}:
        return True
    is_of_memories = [
        read.startswith(("search", "recall")) for read in (root.read, _read(violation))
    ]
    return are_kin(root.seen, violation.anomaly) and len(set(is_of_memories)) == 1


def _read(violation: Violation) -> str:
    return violation.call.action if violation.call else ""


def _may_show_as(suspect: Suspect, evidence: Evidence) -> bool:
    if suspect.cause == "rewrites_refuse" and evidence.anomaly == Anomaly.REFUSED:
        return "rewrite" in evidence.conditions
    if suspect.cause in _IN_ORDER and evidence.anomaly in (Anomaly.MISRANKED, Anomaly.MISSED):
        return not {"min_score", "half_life", "metric"}.isdisjoint(evidence.conditions)
    if suspect.trait is None:
        return evidence.anomaly in _OF_SCORES
    is_of_scores = suspect.cause.startswith("scores_") and evidence.anomaly in _OF_SCORES
    return is_of_scores or evidence.harm is not Harm.CONVENTION


def _joined(evidence: Evidence, root: _Root) -> Evidence:
    words = root.evidence
    return replace(evidence, cause=words.cause, title=words.title, fix=words.fix)


def _titled(evidence: Evidence, needs: Collection[str]) -> Evidence:
    """With no cause confirmed, the title is the anomaly and what it needs, and there is no fix."""
    when = [words for name, words in (_WHEN | _MARKS).items() if name in needs]
    title = describe(evidence, fallback="").title
    return replace(evidence, title=", ".join([title, *when]))


def _with_cause(evidence: Evidence, cause: Confirmed, case: Case | None = None) -> Evidence:
    words = defaultdict[str, Any](lambda: "A value", evidence.facts)
    if case is not None:
        words["read"] = case.read
        words["write"] = case.writes[-1].action if case.writes else "a write"
        words["removal"] = case.removal.action if case.removal else "A removal"
    title, fix = (text.format_map(words | cause.words) for text in CAUSES[cause.cause])
    return replace(evidence, cause=cause.cause, title=title, fix=fix.strip())
