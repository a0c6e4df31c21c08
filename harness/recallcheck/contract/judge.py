"""From a check and a target to a verdict."""

import time
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

from recallcheck.contract.check import Attempt, Check, attempt
from recallcheck.contract.diagnosis import diagnose, fill_in
from recallcheck.contract.history import StoreRaised, Violation
from recallcheck.contract.screening import pass_on, screen
from recallcheck.contract.target import Lacking, Target
from recallcheck.driver.address import redact
from recallcheck.hosting.calls import Hung
from recallcheck.model.errors import EngineRefused, EngineUnavailable, Unsupported
from recallcheck.results.evidence import OF_AN_INDEX
from recallcheck.results.excuses import excuses_of
from recallcheck.results.verdict import JUDGED, Verdict

# An approximate index may miss a row by luck. It never serves a wrong one.
_MOST_BY_LUCK = 2  # rows of one answer; more are a lost or lagging index
_NEVER_BY_LUCK = ("foreign", "overreach", "altered", "undead", "stale", "phantom")


def judge(
    check: Check, target: Target, cleanup: ExitStack, debugging: bool = False
) -> tuple[Verdict, Exception | None]:
    """For a debugger it stops at the first broken rule, whose scene is open until `cleanup` is."""
    tried, started = Attempt(), time.perf_counter()
    verdict = Verdict(check.id, "passed", rule=check.rule, observed=tried.observed)
    raised: Exception | None = None
    try:
        _try(check, target, cleanup, tried, debugging)
        if tried.broken is not None:
            _explain(check, target, tried, cleanup, debugging)
        raised = tried.broken[0] if tried.broken else None
    except Exception as error:
        raised = error
    except Hung as error:
        raised = TimeoutError(error).with_traceback(error.__traceback__)
    if raised is not None:
        _record(verdict, raised, check, target)
    if target.failure is not None:  # whatever the check made of the errors that this caused
        raised = EngineUnavailable(target.failure)
        verdict = Verdict(check.id, "error", rule=check.rule, detail=target.failure)
    varies = check.varying or verdict.cause == "by_luck"
    verdict.varying = varies and target.view == "native" and verdict.outcome in JUDGED
    verdict.varying &= verdict.anomaly not in _NEVER_BY_LUCK
    verdict.since = check.since
    verdict.seconds = round(time.perf_counter() - started, 3)
    target.verdicts[check.id] = verdict
    return verdict, raised


def _explain(
    check: Check, target: Target, tried: Attempt, cleanup: ExitStack, debugging: bool
) -> None:
    """The verdict stands as it was seen, whatever goes wrong in the search for its cause."""
    assert tried.broken is not None
    violation, scene = tried.broken
    seen = violation.evidence
    try:
        fill_in(violation, scene)
        if target.finds_causes and not debugging and check.group != "known":
            violation.evidence = deepcopy(seen)
            cleanup.close()  # a store need not bear two sets of data at once
            diagnose(check, target, tried)
    except (Exception, Hung) as error:
        violation.evidence, tried.broken = seen, (violation, scene)
        tried.observed["undiagnosed"] = type(error).__name__


def _try(check: Check, target: Target, cleanup: ExitStack, into: Attempt, debugging: bool) -> None:
    __tracebackhide__ = True
    target.need(*check.features)
    if debugging:
        attempt(check, target, cleanup, into, patient=False)
    elif (settled := screen(check, target)) is not None:
        into.observed.update(settled.observed)
        into.broken = settled.broken
    else:
        pass_on(check, attempt(check, target, cleanup, into, patient=True))
        if target.view == "native" and not check.varying and _may_be_luck(into):
            _try_again(check, target, cleanup, into)


def _may_be_luck(tried: Attempt) -> bool:
    if tried.broken is None or tried.broken[0].anomaly not in OF_AN_INDEX:
        return False
    return len(tried.broken[0].evidence.facts.get("ids", ())) <= _MOST_BY_LUCK


def _try_again(check: Check, target: Target, cleanup: ExitStack, first: Attempt) -> None:
    """A graph index differs each time it is built, and a few leave a row out of reach.

    Any check that searches can meet one. It is shown, but only a miss that repeats is a verdict
    that a baseline can hold.
    """
    assert first.broken is not None
    attempt(check, target, cleanup, second := Attempt(), patient=True)
    if second.broken is None:
        first.broken[0].evidence.cause = "by_luck"
    else:
        first.observed.update(second.observed, first_try=first.broken[0].evidence.detail)
        first.broken = second.broken


def _record(verdict: Verdict, error: Exception, check: Check, target: Target) -> None:
    if isinstance(error, Unsupported):
        verdict.outcome, verdict.detail = "unsupported", str(error)
        is_red = any(earlier.fails("harm") for earlier in target.verdicts.values())
        if verdict.detail == target.withheld and not is_red:
            verdict.outcome = "error"  # or the run could pass with its deletes never tried
        if isinstance(error, Lacking) and (wants := target.wants(error.features)):
            verdict.observed["wants"] = wants
        return
    if isinstance(error, Violation):
        target.advise(error.evidence)
        vars(verdict).update(vars(error.evidence), outcome=_broken_as(error, check, target))
    else:
        verdict.outcome, verdict.detail = "error", f"{type(error).__name__}: {error}"
    if verdict.outcome == "failed" and (reason := _excuse(verdict, target)) is not None:
        verdict.outcome, verdict.detail = "drift", f"{verdict.detail} (known: {reason})"
    server = target.server
    if isinstance(error, StoreRaised) or verdict.outcome == "error":
        verdict.detail, verdict.facts = (
            _scrubbed(one, target) for one in (verdict.detail, verdict.facts)
        )
    # A driver of ours raises when its server is gone, so a plain drift needs no probe.
    is_answer = (
        target.view == "native" and verdict.outcome == "drift" and not verdict.facts.get("error")
    )
    if server and server.address and not is_answer and (outage := server.outage()) is not None:
        verdict.outcome, verdict.detail = "error", outage
    if not verdict.is_broken:
        verdict.harm = None


def _scrubbed(value: Any, target: Target) -> Any:
    if isinstance(value, dict):
        return {name: _scrubbed(one, target) for name, one in value.items()}
    if isinstance(value, list):
        return [_scrubbed(one, target) for one in value]
    address = target.server.address if target.server else None
    return redact(address.scrub(value) if address else value) if isinstance(value, str) else value


def _excuse(verdict: Verdict, target: Target) -> str | None:
    if verdict.harm is None or verdict.group == "known":
        return None
    covering = (one for one in excuses_of(target.traits) if one.covers(verdict.id, verdict.harm))
    return next((excuse.reason for excuse in covering), None)


def verdict_of(check: Check, target: Target) -> Verdict:
    if check.id not in target.verdicts:  # deselected, still to come, or another xdist worker's
        with ExitStack() as cleanup:
            judge(check, target, cleanup)
    return target.verdicts[check.id]


def _broken_as(violation: Violation, check: Check, target: Target) -> str:
    if target.view != "native":
        return "failed"
    if not isinstance(violation, StoreRaised):
        return "drift"
    return "drift" if check.awkward and isinstance(violation.__cause__, EngineRefused) else "error"
