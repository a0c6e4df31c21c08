"""`python -m mutants`: exits 0 if each mutant's harm is reported and the correct store passes."""

import argparse
import gc
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial

from mutants import choosing, report, smoke
from mutants.catalogue import all_mutants
from mutants.mutant import Mutant
from mutants.store.edits import RichStore
from mutants.trial import (
    OUT_OF_REACH,
    SLOW,
    Extent,
    Trial,
    false_alarms,
    find_prey,
    own_checks,
    try_mutant,
    verdicts,
)
from recallcheck.contract.checks import all_checks

_ONE_FINDING = 0.9  # the least share of mutants
_WITH_A_FIX = 0.8  # the least share of the harmful ones


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m mutants", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="only the mutants with this in their name, and not the correct store",
    )
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--all", action="store_true", help="run every check on each mutant")
    extent.add_argument("--checks", action="store_true", help="find a mutant for each check")
    extent.add_argument("--findings", action="store_true", help="count each mutant's findings")
    extent.add_argument("--smoke", action="store_true", help="score the smoke tier")
    extent.add_argument(
        "--choose-smoke",
        nargs="?",
        const=smoke.MOST_CALLS,
        type=int,
        metavar="CALLS",
        help=f"choose the smoke tier anew, of so many calls (default: {smoke.MOST_CALLS})",
    )
    parser.add_argument(
        "--tier",
        choices=("quick", "full"),
        default="full",
        help="the checks for --all and --checks",
    )
    parser.add_argument("--jobs", type=int, default=2, help="processes (default: 2)")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, flush=True)


def _try_correct_store(seed: int) -> tuple[bool, list[str]]:
    checks = all_checks()
    judged = [verdict for verdict, _ in verdicts(RichStore, checks, seed)]
    alarms = false_alarms(checks, judged)
    passed = sum(verdict.outcome == "passed" for verdict in judged)
    heading = f"\nThe correct store: {passed} checks passed, {len(alarms)} false alarms"
    return not alarms, [heading, *map(report.describe_verdict, alarms)]


def _try(mutant: Mutant, extent: Extent, tier: str, seed: int) -> Trial:
    checks = own_checks(mutant, all_checks())
    if extent != "harm":
        # In a user's order, since the first check to show a cause is the one that is shrunk.
        others = [c for c in all_checks(tier) if c.group != mutant.group or c.id not in SLOW]
        checks = [*others, *(check for check in checks if check not in others)]
    return try_mutant(mutant, checks, seed, extent)


def _all_are_caught(pool: Executor, mutants: Sequence[Mutant], options: argparse.Namespace) -> bool:
    extent: Extent = "all" if options.all else "findings" if options.findings else "harm"
    tier, trials = "quick" if options.findings else options.tier, []
    for trial in pool.map(partial(_try, extent=extent, tier=tier, seed=options.seed), mutants):
        trials.append(trial)
        _say((report.describe_findings if options.findings else report.describe_trial)(trial))
    if options.all:
        _say(report.describe_idle(all_checks(tier), trials))
    _say(report.describe_totals(trials))
    harmful = [trial for trial in trials if trial.mutant.harm.gates]
    advised = sum(bool(trial.advice) and not trial.wrong_advice for trial in harmful)
    _say([f"{advised} of {len(harmful)} harmful ones got a confirmed fix; {_WITH_A_FIX:.0%} must"])
    if advised < _WITH_A_FIX * len(harmful) and not options.names:
        return False
    if options.findings:
        single = sum(len(trial.findings) == 1 for trial in trials)
        _say([f"{single} of {len(trials)} gave one finding; {_ONE_FINDING:.0%} must"])
        if single < _ONE_FINDING * len(trials):
            return False
    return all(trial.outcome == "caught" for trial in trials)


def _prey_of(check_id: str, mutants: Sequence[Mutant], seed: int) -> Mutant | None:
    [check] = [check for check in all_checks() if check.id == check_id]  # checks do not pickle
    return find_prey(check, mutants, seed)


def _each_check_can_fail(pool: Executor, mutants: Sequence[Mutant], tier: str, seed: int) -> bool:
    ids = [check.id for check in all_checks(tier) if not OUT_OF_REACH & set(check.needs)]
    busy = 0
    found = pool.map(partial(_prey_of, mutants=mutants, seed=seed), ids)
    for check_id, prey in zip(ids, found, strict=True):
        busy += prey is not None
        _say([report.describe_prey(check_id, prey)])
    _say(["", f"{busy} of {len(ids)} checks caught a mutant"])
    return busy == len(ids)


def _smoke_holds(pool: Executor, mutants: Sequence[Mutant], options: argparse.Namespace) -> bool:
    """Beside the usual run it tries only the recorded catches, which takes seconds."""
    recorded = {
        name: one for name, one in smoke.recorded_catches().items() if one or not options.smoke
    }
    small = list(filter(smoke.needs_no_size, mutants))
    catchers = pool.map(partial(smoke.catcher_of, recorded=recorded, seed=options.seed), small)
    caught = dict(zip(small, catchers, strict=True))
    if options.smoke:
        _say(report.describe_smoke(mutant, check_id) for mutant, check_id in caught.items())
    holds, lines = smoke.score(caught)
    _say(["", *lines])
    return holds


def _run(pool: Executor, mutants: Sequence[Mutant], options: argparse.Namespace) -> bool:
    if options.checks:
        return _each_check_can_fail(pool, mutants, options.tier, options.seed)
    if options.smoke:
        return _smoke_holds(pool, mutants, options)
    control = None if options.names else pool.submit(_try_correct_store, options.seed)
    caught = _all_are_caught(pool, mutants, options)
    sound, lines = control.result() if control else (True, [])
    _say(lines)
    is_usual = not (options.names or options.all or options.findings)
    return (not is_usual or _smoke_holds(pool, mutants, options)) and caught and sound


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    mutants = all_mutants()
    for name in options.names:
        if not any(name in mutant.name for mutant in mutants):
            parser.error(f"no mutant has {name!r} in its name")
    if options.choose_smoke is not None:
        if options.names or not 0 < options.choose_smoke <= smoke.MOST_CALLS:
            parser.error(f"--choose-smoke takes no names, and at most {smoke.MOST_CALLS} calls")
        gc.set_threshold(100_000)
        small = list(filter(smoke.needs_no_size, mutants))
        holds, lines = choosing.choose(small, options.choose_smoke)
        _say(lines)
        return 0 if holds else 1
    if options.names:
        mutants = [m for m in mutants if any(name in m.name for name in options.names)]
    # Large checks make millions of objects with no cycles, which the collector would keep visiting.
    pool = ProcessPoolExecutor(options.jobs, initializer=partial(gc.set_threshold, 100_000))
    try:
        return 0 if _run(pool, mutants, options) else 1
    finally:
        pool.shutdown(cancel_futures=True)
