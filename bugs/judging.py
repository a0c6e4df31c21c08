"""When a bug counts as caught: its harm is found on the broken release, and gone on the fixed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bugs.catalog import Bug
from recallcheck.results.run import Results
from recallcheck.results.verdict import JUDGED, Verdict

# Runs the bug's route on a release and a tier: the named checks, or all if none is named.
Route = Callable[[str, str, Sequence[str]], Results]


@dataclass(frozen=True)
class Sighting:
    """A check that shows the bug's harm, in a finding of that harm."""

    view: str
    check: Verdict
    title: str
    example: str  # the check whose evidence the finding shows


def sightings(bug: Bug, broken: Results) -> list[Sighting]:
    return [
        Sighting(target.view, check, finding.words.title, finding.example.id)
        for target in broken.targets
        for finding in target.findings
        if finding.harm is bug.harm
        for check in finding.checks
        if check.harm is bug.harm and check.id not in bug.unrelated
    ]


def is_gone(bug: Bug, seen: Sighting, fixed: Results) -> bool:
    """A check that was not judged on the fixed release says nothing of the fix.

    Nor is a bug caught under the finding of another fault, which the fixed release still has.
    """

    def still_harms(check: Verdict | None) -> bool:
        return check is not None and check.harm is not None and check.harm.rank <= bug.harm.rank

    return any(
        check.outcome in JUDGED and not still_harms(check)
        for target in fixed.targets
        if target.view == seen.view and not still_harms(target.find(seen.example))
        if (check := target.find(seen.check.id)) is not None
    )


def catches(bug: Bug, route: Route, tier: str, checks: Sequence[str] = ()) -> list[Sighting]:
    if not (seen := sightings(bug, route(bug.broken, tier, checks))):
        return []
    again = {name for one in seen for name in (one.check.id, one.example)}
    fixed = route(bug.fixed, tier, sorted(again))
    return [one for one in seen if is_gone(bug, one, fixed)]


def hunt(bug: Bug, route: Route) -> list[Sighting]:
    """Stops at the first that catches the bug: its recorded check, the smoke tier, the quick."""
    recorded = catches(bug, route, "quick", [bug.recorded_check]) if bug.recorded_check else []
    return recorded or catches(bug, route, "smoke") or catches(bug, route, "quick")


def is_lost(bug: Bug, found: Sequence[Sighting]) -> bool:
    return bug.recorded_check not in {None, *(one.check.id for one in found)}
