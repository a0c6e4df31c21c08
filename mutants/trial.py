"""Runs checks on a store, and decides whether a mutant was fairly caught."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from mutants.mutant import Mutant
from recallcheck import StoreEnv
from recallcheck.contract.check import Check
from recallcheck.contract.judge import Judge
from recallcheck.oracle.steps import StoreRaised
from recallcheck.results.evidence import Harm
from recallcheck.results.findings import Finding, findings_of
from recallcheck.results.verdict import Verdict, severity
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.serve import serve_for_store
from recallcheck.targets.custom import CustomTarget, UnusableStore

# No store that lives in a folder can have these.
OUT_OF_REACH = {"restart", "our_limits", "database", "engine_paths"}
_OF_A_LAYER = {"remember", "scopes"}  # which the correct store is not
_NEEDS_A_MODEL = "outages.a_write_needs_its_model"  # and it asks none

# The checks of the quick tier that write 1,000 rows, make 1,000 calls or start a process.
SLOW = {
    "paging.two_thousand_memories_by_page",
    "paging.two_thousand_memories_by_cursor",
    "ties.a_large_tie_is_cut_by_id",
    "scores.a_very_long_list_is_never_cut",
    "scores.half_life_ranks_every_memory",
    "writes.a_large_batch_is_complete",
    "writes.a_large_forget_is_complete",
    "writes.forget_user_is_complete",
    "input.a_late_error_writes_nothing",
    "durability.writes_survive_a_new_process",
    "sequences.memories_side_by_side",
    "sequences.a_memory_alone",
    "sequences.a_fact",
}

# How far a mutant is tried: with no experiment, until its harm shows, by every check that is not
# slow, or by all.
Extent = Literal["catch", "harm", "findings", "all"]


@dataclass
class Trial:
    mutant: Mutant
    caught_by: list[Verdict] = field(default_factory=list)
    crashes: list[Verdict] = field(default_factory=list)

    @property
    def harm(self) -> Harm | None:
        return min(self.caught_by, key=severity).harm if self.caught_by else None

    @property
    def findings(self) -> list[Finding]:
        return findings_of([*self.caught_by, *self.crashes])

    @property
    def advice(self) -> list[Verdict]:
        """The harm that was given a cause, and so a fix."""
        harmful = (verdict for verdict in self.caught_by if verdict.harm and verdict.harm.gates)
        return [verdict for verdict in harmful if verdict.cause]

    @property
    def wrong_advice(self) -> list[Verdict]:
        return [verdict for verdict in self.advice if verdict.cause not in self.mutant.causes]

    @property
    def outcome(self) -> str:
        """A catch by another group does not count: it would hide a gap in the mutant's own."""
        if not any(verdict.group == self.mutant.group for verdict in self.caught_by):
            return "crashed" if self.crashes else "survived"
        gated = any(verdict.fails("harm") for verdict in [*self.caught_by, *self.crashes])
        is_true = self.harm is self.mutant.harm and gated == self.mutant.harm.gates
        if not is_true:
            return "misjudged"
        return "misadvised" if self.wrong_advice else "caught"


def verdicts(
    factory: Callable[[StoreEnv], object],
    checks: Iterable[Check],
    seed: int = 0,
    finds_causes: bool = False,
) -> Iterator[tuple[Verdict, Exception | None]]:
    with _target(factory, seed, checks := list(checks)) as target:
        judge = Judge(target, finds_causes)
        for check in checks:
            yield _judge(check, judge)


@contextmanager
def _target(
    factory: Callable[[StoreEnv], object], seed: int, checks: list[Check]
) -> Iterator[CustomTarget]:
    """As a user's run of these checks would have it."""
    with ExitStack() as stack:
        server = None
        if engine := getattr(factory, "on", ""):
            options = ServerOptions("embedded")
            server = stack.enter_context(serve_for_store(find_engine(engine), options))
        target = stack.enter_context(closing(CustomTarget(factory, server)))
        target.seed, target.planned = seed, {check.id for check in checks}
        target.tier = "full" if any(check.tier == "full" for check in checks) else "quick"
        yield target


def _judge(check: Check, judge: Judge) -> tuple[Verdict, Exception | None]:
    with ExitStack() as cleanup:
        return judge.judge(check, cleanup)


def own_checks(mutant: Mutant, checks: Iterable[Check]) -> list[Check]:
    """The checks of its group and tier, in the order that should catch it soonest."""
    own = [c for c in checks if c.group == mutant.group and mutant.tier in ("full", c.tier)]
    return sorted(own, key=lambda c: (mutant.first not in c.id, c.tier == "full", c.id in SLOW))


def find_prey(check: Check, mutants: Iterable[Mutant], seed: int) -> Mutant | None:
    """The first mutant that this check catches, looking first among those meant for it."""

    def distance(mutant: Mutant) -> tuple[bool, bool]:
        return mutant.group != check.group, not (mutant.first and mutant.first in check.id)

    nearest = sorted(mutants, key=distance)
    return next((m for m in nearest if try_mutant(m, [check], seed, "catch").caught_by), None)


def try_mutant(
    mutant: Mutant, checks: Iterable[Check], seed: int, extent: Extent = "harm"
) -> Trial:
    trial, checks = Trial(mutant), list(checks)
    try:
        with _target(mutant, seed, checks) as target:
            judge = Judge(target, finds_causes=extent != "catch")
            for check in checks:
                if _is_spared(trial, check, extent):
                    continue
                verdict, raised = _judge(check, judge)
                if verdict.outcome == "error" or _is_accident(mutant, raised):
                    trial.crashes.append(verdict)
                elif verdict.is_broken:
                    trial.caught_by.append(verdict)
    except UnusableStore as error:
        trial.crashes.append(Verdict("the factory", "error", detail=str(error)))
    return trial


def _is_spared(trial: Trial, check: Check, extent: Extent) -> bool:
    mutant, harm = trial.mutant, trial.harm
    has_shown = harm is not None and harm.rank <= mutant.harm.rank
    if extent in ("catch", "all"):
        return False
    if check.tier == "full" or check.id in SLOW:
        return (has_shown and trial.outcome != "survived") or check.group != mutant.group
    # A convention goes on: it passes the gate only if no other check sees harm in it.
    return extent == "harm" and has_shown and harm is not Harm.CONVENTION


def _is_accident(mutant: Mutant, raised: Exception | None) -> bool:
    """Any check fails a store that raises, so a typo in a mutant would pass for a catch."""
    return isinstance(raised, StoreRaised) and not isinstance(raised.__cause__, mutant.raises or ())


def false_alarms(checks: Iterable[Check], judged: Iterable[Verdict]) -> list[Verdict]:
    """What the correct store, which has every method, should have passed and did not."""
    lacking = OUT_OF_REACH | _OF_A_LAYER
    return [
        verdict
        for check, verdict in zip(checks, judged, strict=True)
        for is_beyond in [lacking & set(check.needs) or check.id == _NEEDS_A_MODEL]
        if verdict.outcome != ("unsupported" if is_beyond else "passed")
        and verdict.harm is not Harm.RISK  # it scrubs nothing and knows no model, as most stores
    ]
