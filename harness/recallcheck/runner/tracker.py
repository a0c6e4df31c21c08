"""Builds the results from workers' events, and shows progress meanwhile."""

import math
import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from recallcheck.report.lead import states_of, tally
from recallcheck.report.terminal import in_words, printable
from recallcheck.results.run import Results, TargetResult
from recallcheck.results.verdict import Verdict
from recallcheck.runner.plan import Plan

_LOG_SECONDS = 30  # between an engine's progress lines
_SLOW_SECONDS = 45  # of checks, after which a user's store is worth sharing among processes


class Tracker:
    def __init__(self, plan: Plan, results: Results, console: Console) -> None:
        self._plan, self._results, self._console = plan, results, console
        self._targets = {key: TargetResult(*key) for key in plan.targets}
        self._planned: dict[tuple[str, str], list[str]] = {key: [] for key in self._targets}
        self._started: set[str] = set()
        self._announced: set[frozenset[tuple[str, ...]]] = set()
        self._logged: dict[str, float] = {}
        may_share = plan.tier != "full" and not plan.server_options.disposable
        self._may_suggest_jobs = may_share and plan.jobs == 1 and plan.keyword is None
        self.refusal: str | None = None  # why the user's store must not be run
        results.targets = list(self._targets.values())
        self._quiet = bool(plan.pytest_arguments)  # pytest shows its own progress
        self.progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[doing]}", markup=False),
            console=console,
            transient=True,
            disable=self._quiet or not console.is_terminal,
        )
        self._bars = {
            engine: self.progress.add_task(engine, total=None, doing="starting")
            for engine in plan.engines
        }

    def take(self, event: dict[str, Any]) -> None:
        getattr(self, f"_on_{event.pop('event')}")(**event)

    def _on_planned(
        self, targets: list[list[str]], checks: list[list[str]], deselected: int
    ) -> None:
        if (keys := frozenset(map(tuple, targets))) in self._announced:
            return  # by another worker that shares these checks
        self._announced.add(keys)
        self._results.deselected += deselected
        for engine, view, check_id in checks:
            self._planned[engine, view].append(check_id)
        for engine, bar in self._bars.items():
            if total := sum(len(ids) for key, ids in self._planned.items() if key[0] == engine):
                self.progress.update(bar, total=total)

    def _on_started(self, engine: str, views: list[str], **facts: str | None) -> None:
        for target in (self._targets[engine, view] for view in views):
            vars(target).update(facts)
        where = target.image or target.runtime
        if engine not in self._started:
            self._started.add(engine)
            line = f"{engine}: {target.title}, {where} ({target.runtime_reason})"
            self._say(Text(printable(line)))

    def _on_examined(self, engine: str, store: dict[str, Any]) -> None:
        target = self._targets[engine, "custom"]
        target.store = (target.store or {}) | store  # another worker may have more to say
        target.product = target.product or store["name"]
        if not store["traits"].get("known"):  # then there is nothing for that check to judge
            planned = self._planned[engine, "custom"]
            planned[:] = [check_id for check_id in planned if not check_id.startswith("known.")]

    def _on_verdict(self, engine: str, view: str, verdict: dict[str, Any]) -> None:
        target, planned = self._targets[engine, view], self._planned[engine, view]
        if verdict["id"] not in planned:
            return
        target.checks.append(Verdict(**verdict))
        group = verdict["id"].partition(".")[0]
        self.progress.update(self._bars[engine], advance=1, doing=f"{view} {group}")
        last, now = self._logged.get(engine, -math.inf), time.monotonic()
        # A log gets a sign of life in place of a bar.
        is_due = now - last >= _LOG_SECONDS and len(target.checks) < len(planned)
        if is_due and not self._console.is_terminal:
            self._logged[engine] = now
            done = f"  {engine} {view} {group}: {len(target.checks)} of {len(planned)} checks, "
            self._say(Text(done) + in_words(tally(states_of(self._results, target))))
        if view == "custom" and self._may_suggest_jobs:
            self._suggest_jobs(target, left=len(planned) - len(target.checks))

    def _suggest_jobs(self, target: TargetResult, left: int) -> None:
        if left and sum(check.seconds for check in target.checks) >= _SLOW_SECONDS:
            self._may_suggest_jobs = False
            self._say(Text("  This store is slow. --jobs 4 shares its checks among 4 processes."))

    def _on_slow(self, line: str) -> None:
        self._console.print(Text(f"  {printable(line)}"), soft_wrap=True)

    def _on_gave_up(self, engine: str, views: list[str], reason: str) -> None:
        self.progress.update(self._bars[engine], doing="could not run")
        self.cut_short([(engine, view) for view in views], reason)

    def _on_refused(self, reason: str, **_: object) -> None:
        self.refusal = self.refusal or reason

    def _say(self, line: Text) -> None:
        if not self._quiet:
            self._console.print(line, soft_wrap=True)

    def cut_short(self, keys: list[tuple[str, str]], reason: str) -> None:
        """Blame this reason for those of the targets that are unfinished, or for all if none is."""
        targets = [self._targets[key] for key in keys]
        unfinished = [
            target
            for target in targets
            if len(target.checks) < max(1, len(self._planned[target.engine, target.view]))
        ]
        for target in unfinished or targets:
            target.error = target.error or reason

    def finish(self) -> None:
        """A check that was planned and has no verdict is an error, never a gap or a pass."""
        for key, target in self._targets.items():
            target.repeat = self._plan.repeat(*key, target.runtime, target.image)
            judged = {check.id: check for check in target.checks}
            reason = (target.error or "the session ended first").partition("\n")[0]
            target.checks = [
                judged.get(check_id) or Verdict(check_id, "error", detail=f"not run: {reason}")
                for check_id in self._planned[key]
            ]
