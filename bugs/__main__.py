"""Runs the contract on the broken and the fixed release of each bug, and prints the score.

Exits 1 if a recorded catch is lost, and 3 if a bug could not be run.
"""

import argparse
import os
import sys
import textwrap
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from bugs.catalog import Bug, read_bugs, table
from bugs.environments import Environments, NotRun
from bugs.judging import catches, hunt, is_lost
from recallcheck.results.run import BROKEN, FINE, NOT_RUN

_FIRST_CHECKS = ("best_match_comes_first", "a_fact_is_recalled")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bugs", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="Default: all in bugs.toml.")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="Run no script and no missed bug.")
    mode.add_argument(
        "--prepare",
        action="store_true",
        help="For a new bug: run its script, and start its route on the fixed release only.",
    )
    mode.add_argument("--table", action="store_true", help="Print the tables of docs/bugs.md.")
    parser.add_argument(
        "--cache",
        type=Path,
        default=os.environ.get("RECALLCHECK_BUGS_CACHE") or user_cache_path("recallcheck-bugs"),
        help="For environments and results. Default: RECALLCHECK_BUGS_CACHE, or the user's cache.",
    )
    options, known = parser.parse_args(arguments), read_bugs()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no bug named {', '.join(unknown)}; choose from {', '.join(known)}")
    bugs = [known[name] for name in dict.fromkeys(options.names or known)]
    if options.table:
        print(table(bugs), end="")
        return FINE
    if options.quick:
        if options.names and (bare := [bug.name for bug in bugs if not bug.recorded_check]):
            parser.error(f"no check is recorded for {', '.join(bare)}")
        if not (bugs := [bug for bug in bugs if bug.recorded_check]):
            parser.error("no check is recorded for any bug")

    environments, outcomes = Environments(options.cache), []
    attempt = _prepare if options.prepare else partial(_judge, quick=options.quick)
    for bug in bugs:
        try:
            outcome, lines = attempt(bug, environments)
        except NotRun as error:
            outcome, lines = "not run", [str(error)]
        outcomes.append(outcome)
        print(f"{outcome.upper():8}{bug.name}: {bug.title} ({bug.harm}, {bug.report})")
        print(textwrap.indent("".join(f"{line}\n" for line in lines), " " * 8), end="", flush=True)

    good = "ready" if options.prepare else "caught"
    rest = [
        f"{outcomes.count(one)} {one}" for one in ("missed", "lost", "not run") if one in outcomes
    ]
    print("; ".join([f"\n{outcomes.count(good)} of {len(bugs)} {good}", *rest]))
    sights = [bug.first_sight for bug in bugs if bug.first_sight != "not run"]
    if sights and not options.quick:
        print(f"{sights.count('caught')} of {len(sights)} caught at first sight")
    return BROKEN if "lost" in outcomes else NOT_RUN if "not run" in outcomes else FINE


def _judge(bug: Bug, environments: Environments, quick: bool) -> tuple[str, list[str]]:
    route = partial(environments.run_route, bug)
    if quick and bug.recorded_check:
        found = catches(bug, route, "quick", [bug.recorded_check])
    else:
        _confirm(bug, environments)
        found = hunt(bug, route)
    lines = [
        f"{one.title}  [{one.check.id}, {one.view}{', varies' if one.check.varying else ''}]"
        for one in found
    ]
    if is_lost(bug, found):
        return "lost", [f"{bug.recorded_check} no longer catches it", *lines]
    return "caught" if found else "missed", lines


def _prepare(bug: Bug, environments: Environments) -> tuple[str, list[str]]:
    _confirm(bug, environments)
    results = environments.run_route(bug, bug.fixed, "quick", _FIRST_CHECKS)
    checks = [check for target in results.targets for check in target.checks]
    outcomes = {check.outcome for check in checks}
    if "passed" not in outcomes or outcomes & {"failed", "error"}:
        said = "".join(f"\n{check.id}: {check.outcome} {check.detail}" for check in checks)
        raise NotRun(f"the route does not work on {bug.fixed}{said}")
    return "ready", []


def _confirm(bug: Bug, environments: Environments) -> None:
    if not environments.script_shows_it(bug, bug.broken):
        raise NotRun(f"the script does not show the bug on {bug.broken}")
    if environments.script_shows_it(bug, bug.fixed):
        raise NotRun(f"the script still shows the bug on {bug.fixed}")


if __name__ == "__main__":
    sys.exit(main())
