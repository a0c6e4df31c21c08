"""What the smoke tier promises, and the score of the committed list against that."""

import json
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from mutants.layers import Scoped
from mutants.mutant import Mutant
from mutants.store.edits import RichStore
from mutants.trial import _is_accident, verdicts
from recallcheck.contract.check import Check
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.results.evidence import Harm
from recallcheck.targets.custom import CustomTarget

MOST_CALLS = 1200
LARGEST_BATCH = 50
GRAVE = (Harm.LEAK, Harm.LOSS)
OF_THE_GRAVE = 0.9  # the least share that it must catch
OF_ALL = 0.8
SOUND = {"store": RichStore, "layer": Scoped}  # each has every method of its kind
CATCHES = Path(__file__).with_name("smoke_catches.json")  # for each mutant, a check or null


class Cost(NamedTuple):
    calls: int  # a call, or one memory of a batch, counts one
    batch: int  # the largest


def needs_no_size(mutant: Mutant) -> bool:
    """It does harm, declares no cap, and is the quick tier's to catch."""
    return mutant.harm.gates and not mutant.cap and mutant.tier == "quick"


def costs_on(kind: str, checks: Iterable[Check], tier: str = "quick") -> dict[str, Cost]:
    """Of each check when it runs alone. Under "" is what a run asks before its first."""
    with closing(CustomTarget(SOUND[kind])) as target:
        target.tier, host, judge = tier, target.host, Judge(target, finds_causes=False)
        costs = {"": Cost(host.asked, host.largest_batch)}
        for check in checks:
            host.asked = host.largest_batch = 0
            judge.verdict_of(check)
            costs[check.id] = Cost(host.asked, host.largest_batch)
    return costs


def true_catches(
    mutant: Mutant, checks: Sequence[Check], seed: int = 0
) -> Generator[tuple[Check, bool]]:
    """Whether each reports the harm that the mutant declares, with no search for its cause."""
    for check, (verdict, raised) in zip(checks, verdicts(mutant, checks, seed), strict=True):
        is_fair = verdict.is_broken and not _is_accident(mutant, raised)
        yield check, is_fair and verdict.harm is mutant.harm


def recorded_catches() -> dict[str, str | None]:
    return dict(json.loads(CATCHES.read_text()))


def catcher_of(mutant: Mutant, recorded: Mapping[str, str | None], seed: int) -> str | None:
    """A check of smoke that reports its true harm. A recorded miss is not tried again."""
    if (first := recorded.get(mutant.name, "")) is None:
        return None
    checks = sorted(all_checks("smoke"), key=lambda c: (c.id != first, c.group != mutant.group))
    with closing(true_catches(mutant, checks, seed)) as tried:
        return next((check.id for check, is_caught in tried if is_caught), None)


def shares(caught: Mapping[Mutant, object]) -> Iterator[tuple[str, int, int, float]]:
    """For each promise: of which mutants, how many are caught of how many, and the least share."""
    grave = [mutant for mutant in caught if mutant.harm in GRAVE]
    for name, some, least in ("leaks and losses", grave, OF_THE_GRAVE), ("harms", caught, OF_ALL):
        yield name, sum(bool(caught[mutant]) for mutant in some), len(some), least


def score(caught: Mapping[Mutant, object]) -> tuple[bool, Sequence[str]]:
    promises = list(shares(caught))
    lines = [
        f"Smoke caught {count} of {total} {name} that need no size; {least:.0%} must"
        for name, count, total, least in promises
    ]
    return all(count >= least * total for _, count, total, least in promises), lines
