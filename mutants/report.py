"""What the runner prints."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from mutants.mutant import Mutant
from mutants.trial import OUT_OF_REACH, Trial
from recallcheck.contract.check import Check
from recallcheck.results.verdict import Verdict

_WIDTH = 50


def describe_verdict(verdict: Verdict) -> str:
    return f"  {verdict.outcome} in {verdict.id}: {verdict.detail}"


def describe_trial(trial: Trial) -> Iterator[str]:
    """The mutant's rows of the table: one for each check that caught it."""
    return _rows(trial, (f"{verdict.harm:<11}{verdict.id}" for verdict in trial.caught_by))


def describe_findings(trial: Trial) -> Iterator[str]:
    return _rows(trial, (f"{finding.harm:<11}{finding.words.title}" for finding in trial.findings))


def _rows(trial: Trial, rows: Iterable[str]) -> Iterator[str]:
    mutant, name = trial.mutant, trial.mutant.name
    if trial.outcome != "caught":
        yield f"{name:<{_WIDTH}} {trial.outcome.upper()} (declared: {mutant.harm}): {mutant.fault}"
        yield from map(describe_verdict, trial.crashes[:1])
        yield from dict.fromkeys(f"  {one.cause}: {one.title}" for one in trial.wrong_advice)
        name = ""
    for row in rows:
        yield f"{name:<{_WIDTH}} {row}"
        name = ""


def describe_prey(check_id: str, prey: Mutant | None) -> str:
    return f"{check_id:<{_WIDTH + 16}} {prey.name if prey else 'CAUGHT NOTHING'}"


def describe_smoke(mutant: Mutant, check_id: str | None) -> str:
    return f"{mutant.name:<{_WIDTH}} {mutant.harm:<11}{check_id or 'MISSED'}"


def describe_idle(checks: Iterable[Check], trials: Iterable[Trial]) -> Iterator[str]:
    busy = {verdict.id for trial in trials for verdict in trial.caught_by}
    idle = [check for check in checks if check.id not in busy]
    yield f"\nChecks that caught none of these mutants: {len(idle)}"
    for check in idle:
        needs = ", ".join(sorted(OUT_OF_REACH & set(check.needs)))
        yield f"  {check.id}" + (f" (needs {needs})" if needs else "")


def describe_totals(trials: Sequence[Trial]) -> Iterator[str]:
    totals = Counter(trial.mutant.group for trial in trials)
    caught = Counter(trial.mutant.group for trial in trials if trial.outcome == "caught")
    yield ""
    for group, total in totals.items():
        yield f"{group:<12} {caught[group]:>4} of {total}"
    yield f"{'caught':<12} {caught.total():>4} of {totals.total()}"
    for trial in trials:
        if trial.outcome != "caught":
            yield f"{trial.outcome}: {trial.mutant.name}"
