"""Worker processes: starting them, reading their events and stopping them."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from recallcheck.hosting.secrets import Secrets
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.runner.fork import Fork, may_fork
from recallcheck.runner.plan import Plan
from recallcheck.runner.worker import DONE_FILE, EVENTS_FILE, PARENT_VARIABLE, PLAN_VARIABLE, work
from recallcheck.runtime.process import python_module
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.up import reusable


class Worker:
    """With arguments for pytest it shares our terminal. Otherwise its output goes to a file."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self._folder, self._read = plan, folder, 0
        folder.mkdir()
        (folder / EVENTS_FILE).touch()
        (folder / "output.log").touch()
        variables = {PLAN_VARIABLE: plan.to_json(), PARENT_VARIABLE: str(os.getpid())}
        self.process: subprocess.Popen[bytes] | Fork
        # Beside an engine's start, or a user's store, a second of imports does not count.
        if plan.split and plan.store is None and may_fork():
            self.process = Fork(partial(work, folder), variables, folder / "output.log")
            return
        with ExitStack() as stack:
            options: dict[str, Any] = {}
            if not plan.pytest_arguments:
                log = stack.enter_context((folder / "output.log").open("wb"))
                options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                options["start_new_session"] = True
            self.process = subprocess.Popen(
                python_module("recallcheck.runner.worker", str(folder)),
                env=os.environ | variables,
                **options,
            )

    def new_events(self) -> Iterator[dict[str, Any]]:
        with (self._folder / EVENTS_FILE).open("rb") as events:
            events.seek(self._read)
            for line in events:
                if not line.endswith(b"\n"):
                    return  # it is still being written, and its rest would read as a line
                self._read += len(line)
                yield json.loads(line)

    def status(self) -> int | None:
        """pytest's. None if the session did not finish, as when a store ended the process."""
        with suppress(FileNotFoundError, ValueError):
            return int((self._folder / DONE_FILE).read_text())
        return None

    def last_output(self) -> str:
        lines = (self._folder / "output.log").read_text(errors="replace").strip().splitlines()
        # A crash is followed by the stack, whose first lines say where it happened.
        crashes = [n for n, line in enumerate(lines) if "Fatal Python error" in line]
        shown = lines[crashes[0] :][:15] if crashes else lines[-15:]
        secrets = Secrets()
        secrets.learn(self.plan.server_options.url)
        return secrets.shown("\n".join(shown))


def shares(plan: Plan) -> list[Plan]:
    """A worker for each engine, or one for all when pytest's own output or options are wanted."""
    if plan.pytest_arguments:
        return [plan]
    if plan.jobs > 1:
        own = [target for target in plan.targets if target[1] == "custom"]
        ours = replace(plan, targets=[one for one in plan.targets if one not in own], jobs=1)
        # The long sequences come last, so half of the workers start there.
        jobs = [
            replace(plan, targets=own, split=True, backwards=bool(n % 2)) for n in range(plan.jobs)
        ]
        return [*jobs, *shares(ours)]
    by_engine = groupby(plan.targets, key=lambda target: target[0])
    plans = [replace(plan, targets=list(targets)) for _, targets in by_engine]
    if len(plans) == 1 and _may_split(plan) and _cores() > 1:
        return [replace(plan, split=True, backwards=backwards) for backwards in (False, True)]
    return sorted(plans, key=_is_slow, reverse=True)


def most_at_once(plan: Plan) -> int:
    """More workers than this would hold up the slowest, which the run then waits for alone."""
    return max(2, _cores(), plan.jobs)


def _is_slow(plan: Plan) -> bool:
    [(engine, view), *_] = plan.targets
    return view == "custom" or find_engine(engine).is_slow


def _may_split(plan: Plan) -> bool:
    """Whether a second worker saves time and changes no verdict.

    It must find the engine running. The full tier's races need the cores, and a user's store may
    not bear a second process.
    """
    [engine], server_options = plan.engines, plan.server_options
    if plan.tier == "full" or plan.keyword is not None or plan.store is not None:
        return False
    if find_engine(engine).is_fake:
        return server_options.url is None
    try:
        return (
            server_options.url is not None
            or reusable(find_engine(engine), server_options) is not None
        )
    except (EngineUnavailable, InvalidInput):
        return False  # the worker meets the same error, and reports it


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
