"""The cause of a fault that shows only when a dependency fails, or while a write is queued."""

from recallcheck.diagnosis.case import Case, Confirmed, confirmed
from recallcheck.oracle.steps import REMOVALS, WRITES, Step
from recallcheck.programs.editing import with_steps
from recallcheck.results.evidence import Anomaly

_BY_ANOMALY = {
    Anomaly.STORM: "retry_storm",
    Anomaly.RAISED: "stays_broken",
    Anomaly.SILENT_OUTAGE: "outage_as_answer",
}


def of_an_outage(case: Case) -> Confirmed | None:
    """The same program passes with no failure. What became of the call tells the rest."""
    facts = case.violation.evidence.facts
    is_swallowed = facts.get("disturbed") in WRITES and facts["outcome"] == "returned"
    if is_swallowed and case.anomaly is Anomaly.RAISED and facts["dependency"] != "database":
        return confirmed("failure_swallowed")  # and what it stored instead cannot be read
    if case.anomaly in _BY_ANOMALY:
        return confirmed(_BY_ANOMALY[case.anomaly])
    if facts.get("disturbed") not in WRITES:
        return None
    if case.anomaly is Anomaly.REPEATED:
        return confirmed("retry_repeats")
    return confirmed("failure_swallowed" if is_swallowed else "failure_harms")


def of_a_queue(case: Case) -> Confirmed | None:
    """The delete is right if the writes before it are waited for."""
    if not case.target.traits.settle or case.anomaly is not Anomaly.UNDEAD:
        return None
    steps: list[Step] = []
    for step in case.program.steps:
        if step.action in REMOVALS:
            steps.append(Step("expect_kept", {"user": step.given["user"]}))
        steps.append(step)
    return confirmed("queued_write") if case.passes(with_steps(case.program, steps)) else None
