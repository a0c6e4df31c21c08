"""Writes docs/drift.md from the results of runs: `nox -s drift -- DIR...`."""

import sys
from dataclasses import replace
from pathlib import Path

from scripts.tables import table

from recallcheck.report.lead import Lead
from recallcheck.report.measurements import at_the_threshold, the_same_tie
from recallcheck.results.evidence import Anomaly
from recallcheck.results.reading import read_results
from recallcheck.results.run import Results, TargetResult
from recallcheck.results.verdict import Verdict

_PAGE = Path(__file__).parents[1] / "docs" / "drift.md"
_INTRODUCTION = """\
# Measured drift

Where each engine's [native view](contract.md) breaks a rule, by cause. Checks that no engine
breaks are left out, and n/a means that the engine has no such facility. A check that engines break
for different causes stands under each, with every engine's verdict.

`nox -s drift -- DIR...` generates this page from runs of `recallcheck run --view native`. These had
seed {seeds}. [Engines](engines.md#drift-on-large-data) has the full tier's drift.
"""
_OF_REMAINS = ("erasure.no_table_keeps_it", "erasure.no_file_keeps_it")
_AFTER_A_DELETE = """\
## What is left after a delete

Harm: risk. The engine's files were searched just after the delete. Compressed data is not seen,
gzip aside.
"""


def _cell(check: Verdict | None) -> str:
    if check is None:
        return "not run"
    word = {"passed": "ok", "drift": "**drift**", "unsupported": "n/a"}.get(check.outcome)
    recall = check.observed.get("recall")
    return (word or check.outcome) + ("" if recall is None else f" {recall:.0%}")


def _by_product(targets: list[TargetResult]) -> list[TargetResult]:
    """One target for each product and version. Of two verdicts on a check, the later stands."""
    merged: dict[str, TargetResult] = {}
    for target in targets:
        first = merged.setdefault(target.title, target)
        first.checks = list({check.id: check for check in first.checks + target.checks}.values())
    return list(merged.values())


def _after_a_delete(targets: list[TargetResult]) -> list[str]:
    rows = [["engine", "what it still holds", "what removes it"]]
    for target in targets:
        checks = [check for check in map(target.find, _OF_REMAINS) if check is not None]
        kept = {place: what for one in checks for place, what in one.facts.get("kept", {}).items()}
        held = "; ".join(f"{what} in {place}" for place, what in kept.items()).replace("*", r"\*")
        remedies = dict.fromkeys(one.facts["remedy"] for one in checks if "remedy" in one.facts)
        is_clean = [check.outcome for check in checks] == ["passed"] * len(_OF_REMAINS)
        if checks:
            nothing = "nothing that was found" if is_clean else "not judged"
            rows.append([target.title, held or nothing, " ".join(remedies)])
    return [_AFTER_A_DELETE, table(rows)] if rows[1:] else []


def page(targets: list[TargetResult], seeds: str) -> str:
    parts = [_INTRODUCTION.format(seeds=seeds)]
    versioned = [replace(target, product=target.title) for target in targets]
    for heading, said in filter(None, [the_same_tie(versioned), at_the_threshold(versioned)]):
        parts += [f"{heading}\n", table([["engine", "what it did"], *map(list, said)])]
    parts += _after_a_delete(targets)
    for cause in Lead(Results(targets=targets)).causes:
        if cause.example.anomaly == Anomaly.REMAINS:
            continue
        parts += [f"## {cause.title}\n", f"Harm: {cause.harm}.\n"]
        if cause.remedies:
            parts.append("".join(f"- {remedy}\n" for _, remedy in cause.remedies))
        rows = [["check", *(target.title for target in targets)]]
        for check_id in sorted(cause.check_ids):
            checks = [target.find(check_id) for target in targets]
            varying = " (varying)" * any(check.varying for check in checks if check)
            rows.append([f"`{check_id}`{varying}", *map(_cell, checks)])
        parts.append(table(rows))
    return "\n".join(parts)


if __name__ == "__main__":
    runs = [read_results(Path(folder) / "results.json") for folder in sys.argv[1:]]
    native = _by_product([t for run in runs for t in run.targets if t.view == "native"])
    if not native:
        sys.exit("Name the folders of one or more runs that have a native view.")
    seeds = ", ".join(sorted({str(run.seed) for run in runs}))
    _PAGE.write_text(page(native, seeds), encoding="utf-8")
