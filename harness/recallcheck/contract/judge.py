"""From a check and a target to a verdict."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from recallcheck.contract.check import Attempt, Check, attempt, run_on
from recallcheck.contract.checks import all_checks
from recallcheck.contract.known import KNOWN_IS_STRICT
from recallcheck.diagnosis.diagnosis import Diagnosis, described, with_true_harm
from recallcheck.driver.address import redact
from recallcheck.hosting.calls import Hung, NotWaitedFor
from recallcheck.model.errors import EngineRefused, EngineUnavailable, Unsupported
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import StoreRaised, Violation, seen
from recallcheck.oracle.target import Lacking, Target
from recallcheck.results.evidence import OF_AN_INDEX, Anomaly, Evidence
from recallcheck.results.policy import excuses_of, verdict_on
from recallcheck.results.verdict import JUDGED, Verdict

# An approximate index may miss a row by luck. It never serves a wrong one.
_MOST_BY_LUCK = 2  # rows of one answer; more are a lost or lagging index
_NEVER_BY_LUCK = ("foreign", "overreach", "altered", "undead", "stale", "phantom")
_BY_LUCK = "Search now and then misses a memory that is stored; a second try did not"
# Engines seldom keep the rule for ties, and a broken vector may spoil a collection.
_ALWAYS_ALONE = ("ties", "input")
_OF_A_REOPEN = ("durability.writes_survive_a_reopen", "recall.it_survives_a_reopen")


class Judge:
    """Of one target. It keeps the verdicts so far, and what was found out about their causes."""

    def __init__(
        self,
        target: Target,
        finds_causes: bool = True,
        on_broken: Callable[[Verdict], None] | None = None,
    ) -> None:
        """`on_broken` gets a verdict as it stands before the search for its cause."""
        self.target, self.finds_causes, self._on_broken = target, finds_causes, on_broken
        self.verdicts: dict[str, Verdict] = {}
        self._diagnosis = Diagnosis(target)
        self._asking: set[str] = set()  # withheld checks, which wait for the verdicts of others
        self._settled: dict[str, Attempt] = {}  # on the data that an earlier check had written

    def judge(
        self, check: Check, cleanup: ExitStack, debugging: bool = False
    ) -> tuple[Verdict, Exception | None]:
        """For a debugger it stops at the first broken rule, with the scene open until `cleanup`."""
        target, tried, started = self.target, Attempt(), time.perf_counter()
        raised: Exception | None = None
        try:
            self._try(check, cleanup, tried, debugging)
            if tried.broken is not None:
                raised = self._explained(check, tried, cleanup, debugging)
        except Exception as error:
            raised = error
        except Hung as error:
            raised = TimeoutError(error).with_traceback(error.__traceback__)
        verdict = self._verdict(check, raised, tried.observed)
        if target.failure is not None:  # whatever the check made of the errors that this caused
            raised = EngineUnavailable(target.failure)
            verdict = Verdict(check.id, "error", detail=target.failure)
        varies = (check.varying or verdict.cause == "by_luck") and verdict.outcome in JUDGED
        self.verdicts[check.id] = verdict = replace(
            verdict,
            rule=check.rule,
            since=check.since,
            observed=tried.observed,
            varying=varies and target.view == "native" and verdict.anomaly not in _NEVER_BY_LUCK,
            seconds=round(time.perf_counter() - started, 3),
        )
        return verdict, raised

    def verdict_of(self, check: Check) -> Verdict:
        if check.id not in self.verdicts:  # deselected, still to come, or another worker's
            with ExitStack() as cleanup:
                self.judge(check, cleanup)
        return self.verdicts[check.id]

    def is_known(self, violation: Violation) -> bool:
        """Whether a check that `Traits.known` excuses shows this anomaly in this method too."""
        excuses, method = excuses_of(self.target.traits), violation.call and violation.call.action
        named = (
            self.verdict_of(check)
            for check in all_checks("smoke" if self.target.tier == "smoke" else "quick")
            if any(excuse.covers(check.id, violation.harm) for excuse in excuses)
        )
        return any(
            one.outcome == "drift" and one.anomaly == violation.anomaly and method in one.conditions
            for one in named
        )

    def summary(self) -> dict[str, Any]:
        """What the report says of a user's store, and of the traits that would excuse it."""
        summary = self.target.summary()
        if any(verdict.outcome == "failed" for verdict in self.verdicts.values()):
            suspects = self._diagnosis.suspects
            summary["suggested"] = {one.declaration: one.seen for one in suspects if one.trait}
        return summary

    # Running a check

    def _try(self, check: Check, cleanup: ExitStack, into: Attempt, debugging: bool) -> None:
        __tracebackhide__ = True
        target = self.target
        target.need(*check.features)
        if check is KNOWN_IS_STRICT:
            into.broken = self._needless_excuse()
        elif debugging:
            attempt(check, target, cleanup, into, goes_on=False)
        elif settled := self._settled.pop(check.id, None) or self._passes_among_others(check):
            into.observed.update(settled.observed)
            into.broken = settled.broken
        else:
            attempt(check, target, cleanup, into)
            assert into.scene is not None
            self._pass_on(check, into.scene)
            if target.view == "native" and not check.varying:
                self._try_a_miss_again(check, cleanup, into)

    def _passes_among_others(self, check: Check) -> Attempt | None:
        """A native check first takes its turn in a collection that others use too.

        Only a pass stands. One that breaks runs again alone, so that its evidence is its own.
        """
        target = self.target
        is_shared = target.view == "native" and target.tier != "full" and target.shares
        if not is_shared or check.varying or check.group in _ALWAYS_ALONE:
            return None
        try:
            with ExitStack() as cleanup:
                tried = attempt(check, target, cleanup, goes_on=False, among_others=True)
        except EngineUnavailable:
            raise
        except Exception:
            return None
        return None if tried.broken else tried

    def _pass_on(self, check: Check, scene: Scene) -> None:
        """Try the later checks that start from the same large data, which this one has left.

        They get just the data that they would write themselves. Only a pass stands, or a hang.
        """
        if self.target.view != "custom" or scene.tier != "quick" or not scene.planted:
            return
        if scene.worst is not None and scene.worst.harm.gates:
            return
        checks, scene.goes_on = sorted(all_checks("quick"), key=lambda one: one.turn), False
        for later in checks[checks.index(check) + 1 :]:  # one that removes the data comes last
            if later.data is not check.data or not self._is_due(later):
                continue
            try:
                broken = run_on(scene, later)
            except NotWaitedFor:
                return
            except Exception:
                continue
            if broken is None or broken.anomaly is Anomaly.HUNG:
                self._settled[later.id] = Attempt(broken=broken)
            if broken is not None and broken.anomaly is Anomaly.HUNG:
                return  # it would not be waited for again

    def _is_due(self, check: Check) -> bool:
        target = self.target
        is_open = check.id in target.planned and check.id not in {*self.verdicts, *self._settled}
        is_quick = check.tier_on(target) == "quick"
        return is_open and is_quick and not any(map(target.lacks, check.features))

    def _try_a_miss_again(self, check: Check, cleanup: ExitStack, first: Attempt) -> None:
        """A graph index differs each time it is built, and a few leave a row out of reach.

        Any check that searches can meet one. It is shown, but only a miss that repeats is a verdict
        that a baseline can hold. Chroma 1.5.9 needs this: when it builds its graph again after a
        kill, about one small collection in sixty has a row that `get` gives and `query` does not.
        """
        if (broken := first.broken) is None or broken.anomaly not in OF_AN_INDEX:
            return
        if len(broken.evidence.facts.get("ids", ())) > _MOST_BY_LUCK:
            return
        second = attempt(check, self.target, cleanup)
        if second.broken is None:
            first.broken = broken.with_evidence(cause="by_luck", title=_BY_LUCK)
        else:
            first.observed.update(second.observed, first_try=broken.evidence.detail)
            first.broken = second.broken

    def _needless_excuse(self) -> Violation | None:
        for excuse in excuses_of(self.target.traits):
            matching = [one for one in all_checks() if excuse.names(one.id)]
            in_tier = [one for one in matching if one.is_in(self.target.tier)]
            if any(self.verdict_of(one).is_broken for one in in_tier):
                continue
            if not matching or in_tier == matching:  # else it may be for a check of the full tier
                what = "no check that is broken" if matching else "no check at all"
                detail = f"known pattern {excuse.pattern!r} matches {what}; remove or correct it"
                return Violation(seen(Anomaly.NEEDLESS_EXCUSE, detail))
        return None

    # From what it saw to a verdict

    def _explained(
        self, check: Check, tried: Attempt, cleanup: ExitStack, debugging: bool
    ) -> Violation | None:
        """It stands as it was seen, whatever goes wrong in the search for its cause."""
        violation, target = tried.broken, self.target
        assert violation is not None
        evidence: Evidence | None = violation.evidence
        try:
            evidence = described(violation, target)
            if target.view == "custom" and not debugging and check is not KNOWN_IS_STRICT:
                cleanup.close()  # a store need not bear two sets of data at once
                with self._diagnosis.budget.paying():
                    true = with_true_harm(violation, target)
                evidence = replace(evidence, anomaly=true.anomaly.value, harm=true.harm)
                if self._on_broken is not None:
                    so_far = violation.with_evidence(**vars(evidence))
                    verdict = self._verdict(check, so_far, tried.observed)
                    self._on_broken(replace(verdict, rule=check.rule, since=check.since))
                if self.finds_causes:
                    is_on_rewrites = not {"rewrites", "replace"}.isdisjoint(check.needs)
                    evidence = self._diagnosis.explain(true, self._again(check), is_on_rewrites)
        except (Exception, Hung) as error:
            tried.observed["undiagnosed"] = type(error).__name__
        if evidence is None:
            return None
        return violation.with_evidence(**vars(target.advised(evidence)))

    def _again(self, check: Check) -> Callable[[], Violation | None]:
        def again() -> Violation | None:
            with ExitStack() as cleanup:
                return attempt(check, self.target, cleanup).broken

        return again

    def _verdict(self, check: Check, raised: Exception | None, observed: dict[str, Any]) -> Verdict:
        target, server = self.target, self.target.server
        if raised is None:
            return Verdict(check.id, "passed")
        if isinstance(raised, Unsupported):
            if isinstance(raised, Lacking) and (wants := target.wants(raised.features)):
                observed["wants"] = wants
            # Or a run could pass with its deletes never tried.
            is_error = str(raised) == target.withheld and not self._is_red(check)
            return Verdict(check.id, "error" if is_error else "unsupported", detail=str(raised))
        if isinstance(raised, Violation):
            verdict = self._on_a_violation(check, raised, observed)
        else:
            verdict = Verdict(check.id, "error", detail=f"{type(raised).__name__}: {raised}")
        if isinstance(raised, StoreRaised) or verdict.outcome == "error":
            detail, facts = (self._scrubbed(one) for one in (verdict.detail, verdict.facts))
            verdict = replace(verdict, detail=detail, facts=facts)
        # A driver of ours raises when its server is gone, so a plain drift needs no probe.
        is_answer = target.view == "native" and not isinstance(raised, StoreRaised)
        is_answer &= verdict.outcome == "drift"
        if server and server.address and not is_answer and (outage := server.outage()) is not None:
            return replace(verdict, outcome="error", detail=outage)
        return verdict

    def _is_red(self, asking: Check) -> bool:
        """Whether the run fails anyway. A store that lost its marker will fail at a reopen."""
        self._asking.add(asking.id)
        for check in sorted(all_checks("quick"), key=lambda c: (c.id not in _OF_A_REOPEN, c.turn)):
            if any(verdict.fails("harm") for verdict in self.verdicts.values()):
                return True
            is_due = check.id in self.target.planned and check.id not in self._asking
            if is_due and not any(map(self.target.lacks, check.features)):
                self.verdict_of(check)
        return any(verdict.fails("harm") for verdict in self.verdicts.values())

    def _on_a_violation(self, check: Check, broken: Violation, observed: dict[str, Any]) -> Verdict:
        target = self.target
        excuses = [] if check is KNOWN_IS_STRICT else excuses_of(target.traits)
        verdict = verdict_on(check.id, broken.evidence, target.view, excuses)
        if "broken_trials" in observed:
            trials = "broken in {broken_trials} of {trials} trials".format_map(observed)
            verdict = replace(verdict, detail=f"{verdict.detail} ({trials})")
        # An engine's error is drift only on unusual data. Elsewhere it may be the adapter's fault.
        if target.view == "native" and isinstance(broken, StoreRaised):
            is_drift = check.awkward and isinstance(broken.__cause__, EngineRefused)
            return verdict if is_drift else replace(verdict, outcome="error")
        return verdict

    def _scrubbed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._scrubbed(one) for name, one in value.items()}
        if isinstance(value, list):
            return [self._scrubbed(one) for one in value]
        if not isinstance(value, str):
            return value
        address = self.target.server.address if self.target.server else None
        return redact(address.scrub(value) if address else value)
