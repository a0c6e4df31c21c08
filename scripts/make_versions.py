"""Runs the versions that have no results yet, and writes docs/versions.md: `nox -s versions`.

Exits 1 if a version in the table failed a rule, or left one unjudged, and 3 if one did not run.
"""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from scripts.run_versions import VERSIONS, finished, run_missing
from scripts.tables import table

from recallcheck.results.evidence import Anomaly, Harm
from recallcheck.results.findings import Finding
from recallcheck.results.run import BROKEN, FINE, NOT_RUN, Results, TargetResult
from recallcheck.results.verdict import Verdict
from recallcheck.runtime.registry import find_engine

Runs = Mapping[str, Results]  # one engine's, by version, oldest first

_PAGE = Path(__file__).parents[1] / "docs" / "versions.md"
_INTRODUCTION = """\
# Drift by version

When each tie, threshold and harmful drift of an engine's [native view](contract.md) came and went.
The quick tier ran embedded, with seed {seeds}, on the last patch of each minor version that
packages supply. So a change may date from an earlier patch.

"By" means that no older version was seen without it. "Varies" means that it shows in some runs and
not in others, so it has no dates. Each row names one check that shows it.
"""
_METHOD = """\
`nox -s versions` runs each version in [its list](../scripts/run_versions.py) that has no results
yet, and generates this page. To check another, use [`--engine-version`](runtimes.md).
"""
_TIES = (Anomaly.TIE_ORDER, Anomaly.TIME_TIE_ORDER)
_CONVENTIONS = (*_TIES, Anomaly.STRICT_THRESHOLD)
_VARIES = "varies", "varies"


def _native(results: Results) -> TargetResult:
    return next(target for target in results.targets if target.view == "native")


def _kind(finding: Finding) -> tuple[Harm, str]:
    return finding.harm, finding.words.cause


def _came_and_went(shows: Mapping[str, bool], newest: str) -> tuple[str, str]:
    """From whether it shows in each version that can tell."""
    turns = [(shown, next(versions)) for shown, versions in groupby(shows, shows.get)]
    came = [version for shown, version in turns if shown]
    went = [version for shown, version in turns[1:] if not shown]
    if turns[0][0]:
        came[0] = f"by {came[0]}"
    if turns[-1][0]:
        went.append("stays" if newest in shows else "not known")
    return ", ".join(came), ", ".join(went)


def _rules_out(check: Verdict | None, harm: Harm) -> bool:
    """A check tells only of its worst fault, and stops at harm. So one drift may hide another."""
    if check is None or check.harm is None:
        return check is not None and check.outcome == "passed"
    return harm.gates and not check.harm.gates


def _dates(
    check_ids: Sequence[str],
    harm: Harm,
    broken: Mapping[str, set[str]],
    natives: Mapping[str, TargetResult],
) -> tuple[str, str]:
    shows = {}
    for version, target in natives.items():
        if not broken[version].isdisjoint(check_ids):
            shows[version] = True
        elif any(_rules_out(target.find(one), harm) for one in check_ids):
            shows[version] = False
    return _came_and_went(shows, newest=list(natives)[-1])


def _rows(runs: Runs) -> Iterator[list[str]]:
    natives = {version: _native(results) for version, results in runs.items()}
    by_luck = {check.id for one in natives.values() for check in one.checks if check.varying}
    kinds: dict[tuple[Harm, str], list[tuple[str, Finding]]] = {}
    for version, target in natives.items():
        for finding in target.findings:
            if finding.harm.gates or finding.example.anomaly in _CONVENTIONS:
                kinds.setdefault(_kind(finding), []).append((version, finding))
    for (harm, _), found in sorted(kinds.items(), key=lambda one: one[0][0].rank):
        broken = {version: set[str]() for version in natives}
        titles: dict[str, str] = {}  # by check
        for version, finding in found:
            broken[version] |= {check.id for check in finding.checks}
            titles |= {check.id: finding.words.title for check in finding.checks}
        steady = [one for one in titles if one not in by_luck]
        # Which checks of a tie an engine passes is chance, so they stand together.
        is_tie = found[0][1].example.anomaly in _TIES
        examples: dict[tuple[str, str], str] = {}
        for one in steady:
            examples.setdefault(_dates(steady if is_tie else [one], harm, broken, natives), one)
        for dates, one in (examples or {_VARIES: next(iter(titles))}).items():
            yield [harm, f"{titles[one]}: `{one}`", *dates]


def _troubles(results: Results) -> list[Verdict]:
    checks = (check for target in results.targets for check in target.checks)
    return [check for check in checks if check.outcome in ("failed", "error")]


def _name(engine: str, runs: Runs) -> str:
    return next((str(_native(results).product) for results in runs.values()), engine)


def _versions(engine: str, runs: Runs) -> str:
    groups = {
        "Passed": [version for version in runs if not _troubles(runs[version])],
        "**Failed**": [version for version in runs if _troubles(runs[version])],
        "Not run": [version for version in VERSIONS[engine] if version not in runs],
    }
    said = [f"{words}: {', '.join(some)}." for words, some in groups.items() if some]
    oldest, reason = find_engine(engine).versions.floor(embedded=True)
    return f"- **{_name(engine, runs)}.** {' '.join(said)}\n  Refused before {oldest}: {reason}.\n"


def page(engines: Mapping[str, Runs]) -> str:
    seeds = sorted({str(results.seed) for runs in engines.values() for results in runs.values()})
    rows = [["engine", "harm", "drift", "came", "went"]]
    for engine, runs in engines.items():
        for place, row in enumerate(_rows(runs)):
            rows.append(["" if place else _name(engine, runs), *row])
    return "\n".join(
        [
            _INTRODUCTION.format(seeds=", ".join(seeds)),
            table(rows),
            "## The versions\n",
            "A version passed if its normalized view broke no rule, and no check had an error.\n",
            "".join(_versions(engine, runs) for engine, runs in engines.items()),
            _METHOD,
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser("nox -s versions --", description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("recallcheck-results", "versions"))
    parser.add_argument("--no-run", action="store_true", help="Only write the page.")
    options = parser.parse_args()
    if not options.no_run:
        run_missing(options.results)
    engines = {
        engine: {one: got for one in versions if (got := finished(options.results, engine, one))}
        for engine, versions in VERSIONS.items()
    }
    every = [results for runs in engines.values() for results in runs.values()]
    if not every:
        parser.error(f"{options.results} holds no finished run")
    _PAGE.write_text(page(engines), encoding="utf-8")
    if any(map(_troubles, every)):
        return BROKEN
    return FINE if len(every) == sum(map(len, VERSIONS.values())) else NOT_RUN


if __name__ == "__main__":
    sys.exit(main())
