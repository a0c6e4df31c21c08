"""A run's results as plain data, its exit status, and `results.json` (docs/formats.md)."""

import json
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from recallcheck.results.findings import Finding, findings_of
from recallcheck.results.verdict import JUDGED, Verdict

FORMAT = 1
MOST_REPEATED = 30  # checks that one command names
INTERRUPTED = "interrupted"  # the error of a target that the user stopped
FINE, BROKEN, WRONG_CALL, NOT_RUN = 0, 1, 2, 3


@dataclass
class OutcomeChange:
    """A verdict that differs from the baseline's. `was` is None if that has no such check."""

    id: str
    was: str | None
    now: str
    counts: bool  # whether it fails the run
    harm_was: str | None = None  # with `harm_now`, where a drift is no longer the same drift
    harm_now: str | None = None

    @property
    def words(self) -> str:
        if self.harm_now is not None:
            return f"drift was {self.harm_was}, is {self.harm_now}"
        if self.now == "drift":
            return "drift appeared" if self.was else "drift that the baseline does not list"
        if (self.was, self.now) == ("drift", "passed"):
            return "drift disappeared"
        return f"was {self.was or 'not listed'}, is {self.now}"


@dataclass
class BaselineDiff:
    version: str | None  # of the baseline that was used; None if the product has none
    exact: bool  # whether that is the version that ran
    strict: bool
    changes: list[OutcomeChange] = field(default_factory=list)
    written: str | None = None  # the file that --update-baseline wrote
    candidate: str | None = None  # a baseline of this run, to review and commit
    new_version: bool = False  # it has no baseline, and under --allow-new-version needs none

    @property
    def words(self) -> str:
        if not self.new_version:
            return self._comparison
        recorded = "; this run is recorded as a candidate" if self.candidate else ""
        rule = ", where only new harm counts" if self.version else ""
        return f"{self._comparison}{rule}{recorded}"

    @property
    def _comparison(self) -> str:
        if self.version is None:
            return "no baseline to compare with"
        count = len(self.changes)
        found = f"{count} change{'s' * (count > 1)}" if count else "no change"
        if self.exact:
            return f"{found} against its baseline"
        return f"no baseline for this version; {found} against that of {self.version}"


@dataclass
class TargetResult:
    engine: str
    view: str
    product: str | None = None
    runtime: str | None = None
    runtime_reason: str | None = None
    image: str | None = None
    server_version: str | None = None
    upgraded_from: str | None = None  # the version that wrote the data, in `recallcheck upgrade`
    client_version: str | None = None
    reimplementation: bool | None = None  # what it does says nothing of the server that it copies
    error: str | None = None  # why the target could not run, or could not go on
    repeat: str = ""  # the command that runs this target again
    store: dict[str, Any] | None = None  # of a custom store: name, traits, packages and hints
    baseline: BaselineDiff | None = None
    run: int | None = None  # in merged results, its place in `Results.runs`
    checks: list[Verdict] = field(default_factory=list)

    @property
    def title(self) -> str:
        versions = " to ".join(filter(None, [self.upgraded_from, self.server_version]))
        return " ".join(filter(None, [self.product or self.engine, versions]))

    @property
    def findings(self) -> list[Finding]:
        return findings_of(self.checks)

    def again(self, *check_ids: str) -> str:
        """The command that repeats these checks, or nothing if the results do not hold it."""
        # Each check of an upgrade builds on the one before.
        if check_ids[0].startswith("upgrade.") or len(check_ids) > MOST_REPEATED:
            return self.repeat
        return self.repeat and f"{self.repeat} -k {shlex.quote(' or '.join(check_ids))}"

    def of_group(self, group: str) -> list[Verdict]:
        return [check for check in self.checks if check.id.startswith(f"{group}.")]

    def find(self, check_id: str) -> Verdict | None:
        return next((check for check in self.checks if check.id == check_id), None)


@dataclass
class Run:
    """One `recallcheck run` among those that were merged."""

    source: str  # the folder that it was read from
    seed: int | None = None
    tier: str | None = None
    deselected: int = 0
    require: Sequence[str] = ()
    signal: int | None = None
    fail_on: str = "any"


@dataclass
class Results:
    seed: int | None = None  # None, like the tier, if merged runs differ in it
    tier: str | None = None
    deselected: int = 0
    require: Sequence[str] = ()
    targets: list[TargetResult] = field(default_factory=list)
    signal: int | None = None  # the one that interrupted the run
    runs: list[Run] = field(default_factory=list)  # empty unless merged
    missing: list[str] = field(default_factory=list)  # folders that held no results to merge
    fail_on: str = "any"  # or "risk" or "harm", under which lesser findings fail nothing

    def groups(self) -> list[str]:
        ids = (check.id for target in self.targets for check in target.checks)
        return list(dict.fromkeys(check_id.partition(".")[0] for check_id in ids))

    def as_run(self, source: str = "") -> Run:
        return Run(
            source, self.seed, self.tier, self.deselected, self.require, self.signal, self.fail_on
        )

    def run_of(self, target: TargetResult) -> Run:
        return self.as_run() if target.run is None else self.runs[target.run]

    def fail_on_of(self, target: TargetResult) -> str:
        """In a run with a user's store, `--fail-on` is about that store, and not our views."""
        has_store = any(one.view == "custom" and one.run == target.run for one in self.targets)
        return "any" if has_store and target.view != "custom" else self.run_of(target).fail_on

    def distinction(self, target: TargetResult) -> str:
        """What tells a target from others of the same product, version, runtime and view."""

        def looks(one: TargetResult) -> tuple[object, ...]:
            return one.title, one.runtime, one.view, one.store and one.store["name"]

        def facts(one: TargetResult) -> list[str | None]:
            run, client = self.run_of(one), one.client_version
            return [
                *(one.image, client and f"client {client}"),
                *(f"tier {run.tier}", f"seed {run.seed}", run.source),
            ]

        own, words = facts(target), []
        twins = [facts(t) for t in self.targets if t is not target and looks(t) == looks(target)]
        for place, fact in enumerate(own):
            if any(twin[place] != fact for twin in twins):
                words.append(fact)
                twins = [twin for twin in twins if twin[place] == fact]
        return ", ".join(filter(None, words))

    def problems(self) -> list[tuple[int, str]]:
        """Everything that keeps the run from being fine, each with its exit status."""
        found = [(NOT_RUN, f"{source} is missing: no results.json") for source in self.missing]
        for place, run in enumerate(self.runs or [self.as_run()]):
            name = run.source or "the run"
            if run.signal is not None:
                found.append((128 + run.signal, f"{name} was interrupted"))
            is_empty = not any(target.run in (None, place) for target in self.targets)
            if is_empty and (self.runs or not self.missing):
                found.append((NOT_RUN, f"{name} has no target"))
        for target in self.targets:
            run = self.run_of(target)
            where = f" in {run.source}" if len(self.runs) > 1 else ""
            name = f"{target.engine} ({target.view})"
            if target.store is not None:
                on = "" if target.engine == target.view else f" on {target.engine}"
                name = f"{target.store['name']}{on}"
            name += where
            found += _problems_of(target, name, replace(run, fail_on=self.fail_on_of(target)))
        return found

    def exit_status(self) -> int:
        return max((status for status, _ in self.problems()), default=FINE)

    def write(self, path: Path) -> None:
        content = {"format": FORMAT, **asdict(self)}
        for written, target in zip(content["targets"], self.targets, strict=True):
            written["findings"] = [finding.as_json() for finding in target.findings]
            written["checks"] = [_without_empty_evidence(check) for check in written["checks"]]
        write_whole(path, json.dumps(content, indent=1) + "\n")


def write_whole(path: Path, text: str) -> None:
    """A reader finds the old file or the new one, never a part."""
    draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}.draft")
    try:
        draft.write_bytes(text.encode())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _without_empty_evidence(check: dict[str, Any]) -> dict[str, Any]:
    head = {"id": check["id"], "outcome": check["outcome"]}
    evidence: tuple[str, ...] = (
        "anomaly",
        "harm",
        "facts",
        "steps",
        "conditions",
        "needs",
        "cause",
    )
    evidence += ("title", "fix", "source")
    return head | {k: v for k, v in check.items() if check["harm"] or k not in evidence}


def _problems_of(target: TargetResult, name: str, run: Run) -> list[tuple[int, str]]:
    found = []
    outcomes = [check.outcome for check in target.checks]
    if failed := sum(check.fails(run.fail_on) for check in target.checks):
        found.append((BROKEN, f"{name}: {failed} failed"))
    if (baseline := target.baseline) is not None:
        if changed := sum(change.counts for change in baseline.changes):
            found.append((BROKEN, f"{name}: {changed} changed against the baseline"))
        if baseline.strict and baseline.version is None:
            found.append((BROKEN, f"{name} has no baseline to compare with"))
    if target.error == INTERRUPTED and outcomes:
        done = sum(not was_not_reached(check) for check in target.checks)
        return [*found, (NOT_RUN, f"{name} stopped after {done} of {len(outcomes)} checks")]
    if target.error is not None:
        return [*found, (NOT_RUN, f"{name} could not run")]
    if errors := outcomes.count("error"):
        found.append((NOT_RUN, f"{name}: {errors} could not be judged"))
    elif not _any_judged(target.checks):
        found.append((NOT_RUN, f"{name} had no check judged"))
    return found + [
        (BROKEN, f"{name} had no check of the required group {group} judged")
        for group in run.require
        if not _any_judged(target.of_group(group))
    ]


def was_not_reached(check: Verdict) -> bool:
    """It is stored as an error, so that no reader of the results can take it for a pass."""
    return check.outcome == "error" and check.detail == f"not run: {INTERRUPTED}"


def _any_judged(checks: Sequence[Verdict]) -> bool:
    return any(check.outcome in JUDGED for check in checks)
