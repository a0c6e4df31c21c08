"""What became of one check on one target."""

from dataclasses import dataclass, field
from typing import Any

from recallcheck.results.evidence import Anomaly, Evidence, Harm

OUTCOMES = ("failed", "error", "drift", "passed", "unsupported")
JUDGED = ("passed", "failed", "drift")
BROKEN_OUTCOMES = ("failed", "drift")

_ANOMALIES = {anomaly.value: place for place, anomaly in enumerate(Anomaly)}


@dataclass(frozen=True)
class Verdict(Evidence):
    """One value, from the judge to every report. Only a broken rule fills in the evidence."""

    id: str
    outcome: str
    seconds: float = 0.0
    rule: str = ""
    observed: dict[str, Any] = field(default_factory=dict)
    varying: bool = False
    since: int = 1  # the revision of the contract that added the check

    def __post_init__(self) -> None:
        # A broken rule whose harm nobody recorded must not pass for a convention.
        object.__setattr__(self, "harm", Harm(self.harm or Harm.WRONG) if self.is_broken else None)

    @property
    def group(self) -> str:
        return self.id.partition(".")[0]

    @property
    def is_broken(self) -> bool:
        return self.outcome in BROKEN_OUTCOMES

    def fails(self, fail_on: str) -> bool:
        return self.outcome == "failed" and self.harm is not None and self.harm.fails(fail_on)


def severity(verdict: Verdict) -> tuple[int, int, bool, int]:
    """A sort key: broken rules by harm, and then errors, passes and what is unsupported."""
    harm = len(Harm) if verdict.harm is None else verdict.harm.rank
    anomaly = _ANOMALIES.get(verdict.anomaly, len(_ANOMALIES))
    return harm, OUTCOMES.index(verdict.outcome), verdict.varying, anomaly
