"""Builds the results from workers' events, and shows progress meanwhile."""

import math
import time
from collections import Counter
from datetime import timedelta
from functools import cache
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from recallcheck.contract.checks import all_checks, costs
from recallcheck.report.lead import name_of, states_of, tally
from recallcheck.report.terminal import in_words, printable
from recallcheck.results.run import Results, TargetResult
from recallcheck.results.verdict import Verdict
from recallcheck.results.words import describe
from recallcheck.runner.plan import NO_ENGINE, Plan

_LOG_SECONDS = 30  # between an engine's progress lines
_SLOW_SECONDS = 45  # of checks, after which a user's store is worth sharing among processes
_OPENING = 10  # calls that a check's fresh store is worth
_MOST_ON_AN_ENGINE = 200  # calls, since it gets less data and writes a batch at once


def _is_harm(check: Verdict) -> bool:
    return check.fails("risk")


def _words(check: Verdict) -> tuple[str, str]:
    return str(check.harm), describe(check, fallback=check.id).title


@cache
def _weights(view: str) -> dict[str, float]:
    """Each check's share of a run, in calls."""
    calls, checks = costs(), all_checks()
    if view != "custom":
        return {one: min(cost, _MOST_ON_AN_ENGINE) for one, cost in calls.items()}
    sharing = Counter(check.data for check in checks)  # the same large data, written once
    return {one.id: calls.get(one.id, 0) / (sharing[one.data] if one.data else 1) for one in checks}


def _weight(view: str, check_id: str) -> float:
    return _OPENING + _weights(view).get(check_id, 0)


class Tracker:
    def __init__(self, plan: Plan, results: Results, console: Console) -> None:
        self._plan, self._results, self._console = plan, results, console
        self._targets = {key: TargetResult(*key) for key in plan.targets}
        self._planned: dict[tuple[str, str], list[str]] = {key: [] for key in self._targets}
        self._started: set[str] = set()
        self._announced: set[frozenset[tuple[str, ...]]] = set()
        self._began: dict[str, float] = {}  # when each engine's first check did
        self._logged: dict[str, float] = {}
        self._seen: dict[tuple[str, str, str], Verdict] = {}  # whose cause is still being sought
        self._told: dict[tuple[str, str, str], Verdict] = {}  # as each was printed
        may_share = plan.tier != "full" and not plan.server_options.disposable
        self._may_suggest_jobs = may_share and plan.jobs == 1 and plan.keyword is None
        self.refusal: str | None = None  # why the user's store must not be run
        results.targets = list(self._targets.values())
        self._quiet = bool(plan.pytest_arguments)  # pytest shows its own progress
        self.progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            TextColumn("{task.fields[count]}", "progress.download"),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}", "progress.remaining"),
            TextColumn("{task.fields[doing]}", markup=False),
            console=console,
            transient=True,
            disable=self._quiet or not console.is_terminal,
        )
        self._bars = {
            engine: self.progress.add_task(
                printable(plan.store_shown) if engine == NO_ENGINE else engine,
                total=None,
                count="",
                left="",
                doing="starting",
            )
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
        for engine in self._bars:
            self._draw(engine)

    def _draw(self, engine: str) -> None:
        """An unsupported check takes no time, so it must not count towards the speed."""
        keys = [key for key in self._targets if key[0] == engine]
        planned = [(key[1], check_id) for key in keys for check_id in self._planned[key]]
        ended = {(key[1], one.id): one.outcome for key in keys for one in self._targets[key].checks}
        work = [one for one in planned if ended.get(one) != "unsupported"]
        total = sum(_weight(*one) for one in work)
        done = sum(_weight(*one) for one in work if one in ended)
        left = ""
        if done:
            seconds = (time.monotonic() - self._began[engine]) * (total - done) / done
            left = f"about {timedelta(seconds=math.ceil(seconds))} left"
        if planned:
            count = f"{len(ended)}/{len(planned)}"
            self.progress.update(
                self._bars[engine], total=total, completed=done, count=count, left=left
            )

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
        if engine == NO_ENGINE:
            self.progress.update(self._bars[engine], description=printable(store["name"]))
        if not store["traits"].get("known"):  # then there is nothing for that check to judge
            planned = self._planned[engine, "custom"]
            planned[:] = [check_id for check_id in planned if not check_id.startswith("known.")]

    def _on_built_on(self, engine: str, packages: dict[str, str]) -> None:
        if (store := self._targets[engine, "custom"].store) is not None:
            store["packages"] = store.get("packages", {}) | packages

    def _on_broken(self, engine: str, view: str, verdict: dict[str, Any]) -> None:
        """As it was seen, before the search for its cause, which may take minutes."""
        target, seen = self._targets[engine, view], Verdict(**verdict)
        if _is_harm(seen) and seen.id in self._planned[engine, view] and not target.find(seen.id):
            self._seen[engine, view, seen.id] = seen
            told = [one for key, one in self._told.items() if key[:2] == (engine, view)]
            if _words(seen) not in map(_words, told):
                self._tell(target, seen)

    def _on_verdict(self, engine: str, view: str, verdict: dict[str, Any]) -> None:
        target, planned = self._targets[engine, view], self._planned[engine, view]
        if verdict["id"] not in planned:
            return
        target.checks.append(check := Verdict(**verdict))
        self._began.setdefault(engine, time.monotonic() - check.seconds)
        self._tell_if_new(target, check)
        group = verdict["id"].partition(".")[0]
        self.progress.update(self._bars[engine], doing=f"{view} {group}".removeprefix("custom "))
        self._draw(engine)
        last, now = self._logged.get(engine, -math.inf), time.monotonic()
        # A log gets a sign of life in place of a bar.
        is_due = now - last >= _LOG_SECONDS and len(target.checks) < len(planned)
        if is_due and not self._console.is_terminal:
            self._logged[engine] = now
            count = f"{len(target.checks)} of {len(planned)} checks"
            done = f"  {self._name(target)}, {group}: {count}, "
            self._say(Text(printable(done)) + in_words(tally(states_of(self._results, target))))
        if view == "custom" and self._may_suggest_jobs:
            self._suggest_jobs(target, left=len(planned) - len(target.checks))

    def _tell_if_new(self, target: TargetResult, check: Verdict) -> None:
        told = self._told.get(key := (target.engine, target.view, check.id))
        if _is_harm(check):
            is_new = any(finding.checks == [check] for finding in target.findings)
            if is_new and (told is None or told.harm is not check.harm):
                self._tell(target, check)
        elif told is not None:  # as when a trait that was not declared explains it
            del self._told[key]
            end = "was not judged" if check.outcome == "error" else "shows no harm"
            self._say(Text(printable(f"  {self._name(target)}: {check.id} {end} after all")))

    def _tell(self, target: TargetResult, check: Verdict) -> None:
        self._told[target.engine, target.view, check.id] = check
        harm, title = _words(check)
        style = "bold red" if check.fails(self._results.fail_on_of(target)) else "yellow"
        rest = printable(f" in {self._name(target)}: {' '.join(title.splitlines())}")
        self._say(Text.assemble("  ", (harm, style), rest))

    def _name(self, target: TargetResult) -> str:
        if target.view == "custom":
            return name_of(self._results, target)
        return f"{target.engine} {target.view}"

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
            # A harm stands as it was seen, if the run ended in the search for its cause.
            judged = {one.id: one for where, one in self._seen.items() if where[:2] == key}
            judged |= {check.id: check for check in target.checks}
            reason = (target.error or "the session ended first").partition("\n")[0]
            target.checks = [
                judged.get(check_id) or Verdict(check_id, "error", detail=f"not run: {reason}")
                for check_id in self._planned[key]
            ]
