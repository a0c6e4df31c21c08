"""The cause of a fault that shows only when a dependency fails."""

from recallcheck.diagnosis.case import Case, Confirmed, confirmed
from recallcheck.oracle.steps import WRITES
from recallcheck.results.evidence import Anomaly

_BY_ANOMALY = {
    Anomaly.STORM: "retry_storm",
    Anomaly.RAISED: "stays_broken",
    Anomaly.SILENT_OUTAGE: "outage_as_answer",
}


def of_an_outage(case: Case) -> Confirmed | None:
    """The same program passes with no failure. What became of the call tells the rest."""
    facts = case.violation.evidence.facts
    if case.anomaly in _BY_ANOMALY:
        return confirmed(_BY_ANOMALY[case.anomaly])
    if facts.get("disturbed") not in WRITES:
        return None
    if case.anomaly is Anomaly.REPEATED:
        return confirmed("retry_repeats")
    return confirmed("failure_swallowed" if facts["outcome"] == "returned" else "failure_harms")
