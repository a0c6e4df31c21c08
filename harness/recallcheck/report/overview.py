"""What the page and the Markdown summary both say, worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from recallcheck.contract.checks import all_checks
from recallcheck.report.hints import declared_traits, hints, packages
from recallcheck.report.lead import (
    WORDS,
    Cause,
    Lead,
    counted,
    gravest_groups_first,
    seen,
    state,
    tally,
)
from recallcheck.results.run import OutcomeChange, Results, Run, TargetResult
from recallcheck.results.verdict import JUDGED, Verdict, severity

VIEWS = {
    "custom": "your own store",
    "native": "the engine as it is",
    "normalized": "the engine behind the exact protocol",
}


def is_number(value: Any) -> bool:
    """Finite, and small enough to do sums with."""
    return type(value) in (int, float) and abs(value) < 1e100


@dataclass
class Cell:
    anchor: str
    checks: list[Verdict]  # worst first
    deselected: list[str]
    fail_on: str

    @property
    def counts(self) -> dict[str, int]:
        states = [state(check, self.fail_on) for check in self.checks]
        return tally(states + ["absent"] * len(self.deselected))

    @property
    def state(self) -> str:
        """The worst outcome. A pass is `partial` if some of the group was not judged."""
        worst = next(iter(self.counts), "absent")
        return "partial" if worst == "passed" and len(self.counts) > 1 else worst

    @property
    def words(self) -> list[str]:
        if not self.checks:
            return [WORDS["absent"]]
        if list(self.counts) in (["unsupported"], ["absent"]):
            return [WORDS[self.state]]
        return [f"{count} {WORDS[outcome]}" for outcome, count in self.counts.items()]

    @property
    def is_grave(self) -> bool:
        return any(c.harm is not None and c.harm.is_grave for c in self.checks)

    @property
    def is_varying(self) -> bool:
        return any(check.varying for check in self.checks)


@dataclass
class Column:
    """A target, under a name that no other in the report has."""

    target: TargetResult
    run: Run
    distinction: str
    cells: dict[str, Cell] = field(default_factory=dict)

    @property
    def name(self) -> str:
        target = self.target
        return str(target.store["name"]) if target.store else target.product or target.engine

    @property
    def version(self) -> str:
        target = self.target
        if target.store:
            return f"on {target.title}" if target.runtime else ""
        return " to ".join(filter(None, [target.upgraded_from, target.server_version]))

    @property
    def short_version(self) -> str:
        return self.version.partition(" (")[0]

    @property
    def title(self) -> str:
        title = f"{self.name} {self.short_version}".strip()
        return f"{title} ({self.distinction})" if self.distinction else title

    @property
    def label(self) -> str:
        return f"{self.title}, {self.target.view}"

    @property
    def traits(self) -> list[str]:
        return declared_traits(self.target)

    @property
    def hints(self) -> list[str]:
        return hints(self.target)

    @property
    def packages(self) -> list[str]:
        return packages(self.target)

    def anchor(self, check_id: str) -> str | None:
        """Made of numbers only, so that no stored text is part of a link."""
        if (cell := self.cells.get(check_id.partition(".")[0])) is not None:
            for place, check in enumerate(cell.checks):
                if check.id == check_id:
                    return f"{cell.anchor}-{place}"
        return None


@dataclass
class Measure:
    column: Column
    check: Verdict
    recall: float | None


class Overview:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.status = results.exit_status()
        self.groups = gravest_groups_first(results.groups())
        catalogue = gravest_groups_first(list(dict.fromkeys(c.group for c in all_checks())))
        self.groups_not_run = [group for group in catalogue if group not in self.groups]
        self.columns = [self._column(place, one) for place, one in enumerate(results.targets)]
        self.lead = Lead(results)
        self.headline, self.counts = self.lead.headline, self.lead.counts

    def _column(self, number: int, target: TargetResult) -> Column:
        run = self.results.run_of(target)
        apart = self.results.distinction(target)
        if any(_differ_in_runtime(target, other) for other in self.results.targets):
            apart = ", ".join(filter(None, [target.runtime, apart]))
        column, ran = Column(target, run, apart), {check.id for check in target.checks}
        in_tier = all_checks(run.tier or "quick") if run.deselected else []
        for place, group in enumerate(self.groups):
            column.cells[group] = Cell(
                f"c{number}-{place}",
                sorted(target.of_group(group), key=severity),
                [check.id for check in in_tier if check.group == group and check.id not in ran],
                self.results.fail_on_of(target),
            )
        return column

    def column_of(self, target: TargetResult) -> Column:
        return next(column for column in self.columns if column.target is target)

    def sightings(self, cause: Cause) -> list[tuple[Column, Verdict]]:
        """Every check that a cause breaks, and where."""
        columns = [(self.column_of(one.target), one.finding) for one in cause.sightings]
        return [(column, check) for column, finding in columns for check in finding.checks]

    @property
    def scope(self) -> str:
        runs = self.results.runs or [self.results.as_run()]
        words = [counted(len(runs), "run")] if len(runs) > 1 else []
        for name in "tier", "seed":
            values = sorted({getattr(run, name) for run in runs} - {None})
            if values:
                words.append(f"{name}{'s' * (len(values) > 1)} {', '.join(map(str, values))}")
        words += sorted({f"--fail-on {run.fail_on}" for run in runs if run.fail_on != "any"})
        return " · ".join([*words, f"exit status {self.status}"])

    @property
    def totals(self) -> list[tuple[str, str]]:
        words = WORDS | {"unsupported": "unsupported"}
        totals = [(name, f"{count:,} {words[name]}") for name, count in self.counts.items()]
        deselected = self.results.deselected
        return [*totals, ("absent", f"{deselected:,} deselected")] if deselected else totals

    @property
    def views(self) -> dict[str, list[Column]]:
        names = dict.fromkeys([*VIEWS, *(column.target.view for column in self.columns)])
        views = {name: [c for c in self.columns if c.target.view == name] for name in names}
        return {name: columns for name, columns in views.items() if columns}

    @property
    def changes(self) -> list[tuple[Column, OutcomeChange]]:
        """Those that fail the run come first."""

        def order(pair: tuple[Column, OutcomeChange]) -> tuple[bool, tuple[int, ...]]:
            column, change = pair
            check = column.target.find(change.id) or Verdict(change.id, "unsupported")
            return not change.counts, severity(check)

        compared = [(c, c.target.baseline) for c in self.columns if c.target.baseline]
        return sorted(((c, one) for c, baseline in compared for one in baseline.changes), key=order)

    @property
    def comparisons(self) -> list[tuple[str, list[Column]]]:
        """How the comparison with a baseline went, and for whom. Plain agreement comes last."""
        found: dict[tuple[bool, str], list[Column]] = {}
        for column in self.columns:
            if (baseline := column.target.baseline) is None:
                continue
            words, agrees = baseline.words, baseline.exact and not baseline.changes
            if not any(check.outcome in JUDGED for check in column.target.checks):
                words, agrees = "nothing was judged, so nothing was compared", False
            words += "; the baseline was rewritten" if baseline.written else ""
            found.setdefault((agrees, words), []).append(column)
        return [(key[1], found[key]) for key in sorted(found, key=lambda key: key[0])]

    @property
    def measures(self) -> list[Measure]:
        """Checks whose verdict may not repeat, and those that measured recall."""
        found = []
        for column in self.columns:
            for check in column.target.checks:
                given: Any = check.observed.get("recall")
                recall = given if is_number(given) and 0 <= given <= 1 else None
                if check.varying or recall is not None:
                    found.append(Measure(column, check, recall))
        return sorted(found, key=lambda measure: measure.check.id)


def percent(share: float) -> str:
    """Never rounded up to 100%, which would say that nothing was missed."""
    return "100%" if share == 1 else f"{min(share, 0.999):.1%}"


def evidence(target: TargetResult, check: Verdict) -> Sequence[tuple[str, str]]:
    return seen(check) + [("again", command) for command in [target.again(check.id)] if command]


def _differ_in_runtime(a: TargetResult, b: TargetResult) -> bool:
    return (a.title, a.view) == (b.title, b.view) and a.runtime != b.runtime
