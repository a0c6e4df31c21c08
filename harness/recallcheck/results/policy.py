"""From evidence to a verdict, by the view and by what `Traits.known` excuses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from recallcheck.model.environment import Traits
from recallcheck.results.evidence import Evidence, Harm
from recallcheck.results.verdict import Verdict


@dataclass(frozen=True)
class Excuse:
    pattern: str
    harm: Harm
    reason: str

    def names(self, check_id: str) -> bool:
        return fnmatchcase(check_id, self.pattern)

    def covers(self, check_id: str, harm: Harm) -> bool:
        """Its own harm, and nothing worse."""
        return self.names(check_id) and harm.rank >= self.harm.rank


def excuses_of(traits: Traits) -> list[Excuse]:
    """A bare reason covers conventions. Harm must be named."""
    return [
        Excuse(pattern, Harm.CONVENTION, given)
        if isinstance(given, str)
        else Excuse(pattern, Harm(given[0]), given[1])
        for pattern, given in traits.known.items()
    ]


def verdict_on(
    check_id: str, evidence: Evidence, view: str = "", excuses: Sequence[Excuse] = ()
) -> Verdict:
    """In the native view a broken rule is the engine's own behaviour, and so drift."""
    verdict = Verdict(check_id, "drift" if view == "native" else "failed", **vars(evidence))
    for excuse in excuses:
        if verdict.harm is not None and excuse.covers(check_id, verdict.harm):
            detail = f"{verdict.detail} (known: {excuse.reason})"
            return replace(verdict, outcome="drift", detail=detail)
    return verdict
