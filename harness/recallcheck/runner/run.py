"""`recallcheck run`: workers do the checks, and this process sees that nothing outlives them."""

import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pytest

from recallcheck.contract.checks import all_checks
from recallcheck.model import validation as valid
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.report.files import PAGE, RESULTS, write_reports
from recallcheck.report.html import templates
from recallcheck.report.terminal import new_console, print_report, printable
from recallcheck.results.run import INTERRUPTED, Results
from recallcheck.runner.baselining import BaselineOptions, Baselining
from recallcheck.runner.out import RUN_FILES, check_writable, sparing, writing_to
from recallcheck.runner.plan import Plan
from recallcheck.runner.reproductions import write_reproductions
from recallcheck.runner.scripts import script_files, write_scripts
from recallcheck.runner.supervision import stop_signals
from recallcheck.runner.tracker import Tracker
from recallcheck.runner.workers import Worker, most_at_once, shares
from recallcheck.runtime.cleanup import holding, sweep
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.process import bypass_proxy, ending

_GRACE_SECONDS = 60
_ORDINARY_ENDS = (
    pytest.ExitCode.OK,
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.NO_TESTS_COLLECTED,
)


def run_plan(plan: Plan, require: Sequence[str], out: Path, baselines: BaselineOptions) -> int:
    for group in require:
        valid.choice(group, "--require", dict.fromkeys(check.group for check in all_checks()))
    baselining = Baselining(plan, baselines)
    engines = [engine for engine, view in plan.targets if view == "native"]
    files = {**RUN_FILES, **script_files(engines)}
    check_writable(out, files)
    baselining.check_room(out)
    bypass_proxy()
    console, results = (
        new_console(),
        Results(plan.seed, plan.tier, require=require, fail_on=plan.fail_on),
    )
    tracker = Tracker(plan, results, console)
    names = ", ".join(
        dict.fromkeys(plan.store_shown if v == "custom" else e for e, v in plan.targets)
    )
    console.print(f"Checking {names} (tier {plan.tier}, seed {plan.seed})")
    debugging = not {"--pdb", "--trace"}.isdisjoint(plan.pytest_arguments)
    ignored = [signal.SIGINT] if debugging else []  # Ctrl-C is the debugger's then
    with stop_signals(interrupt=False, ignored=ignored) as signals, ExitStack() as stack:
        stack.callback(tracker.progress.stop)
        try:
            with holding(Lease.temporary()) as lease:
                _supervise(plan, lease.directory, tracker, signals)
        except EngineUnavailable as error:
            tracker.cut_short(plan.targets, str(error))
        tracker.finish()
        for target in results.targets:
            flags = baselines.flags if target.view == "native" else []
            target.repeat = target.repeat and sparing(out, target.repeat, *flags)
        baselining.apply(results, out)
        results.signal = signals[0] if signals else None
        with writing_to(out, files):
            write_reports(results, out)
            scripts = write_scripts(results, out)
            tests = write_reproductions(plan, results, out)
    print_report(console, results)
    console.print(printable(f"Report: {out / PAGE}, beside {RESULTS}"), soft_wrap=True)
    if scripts:
        where = scripts[0].parent
        console.print(printable(f"Drift on the bare clients: {where}"), soft_wrap=True)
    for path in tests:
        console.print(printable(f"Fails until it is mended: pytest {path}"), soft_wrap=True)
    return results.exit_status()


def _supervise(plan: Plan, folder: Path, tracker: Tracker, signals: list[int]) -> None:
    workers: list[Worker] = []
    waiting = shares(plan)

    def keep_busy() -> bool:
        busy = sum(worker.process.poll() is None for worker in workers)
        while waiting and busy < most_at_once(plan):
            workers.append(Worker(waiting.pop(0), folder / f"worker-{len(workers)}"))
            busy += 1
        return busy > 0

    try:
        keep_busy()
        tracker.progress.start()  # only now, since its thread would rule out a fork
        templates()
        while not signals and tracker.refusal is None and keep_busy():
            _relay(workers, tracker)
            time.sleep(0.05)
    finally:
        _stop(workers)
        sweep()  # what a worker that was killed could not remove
    _relay(workers, tracker)
    if tracker.refusal is not None:
        raise InvalidInput(printable(tracker.refusal))
    for share in waiting:
        tracker.cut_short(share.targets, INTERRUPTED)
    for worker in workers:
        ended, status, output = worker.process.poll(), worker.status(), worker.last_output()
        assert ended is not None
        if status == pytest.ExitCode.USAGE_ERROR:
            complaint = output.partition("ERROR: ")[2] or "see its message above"
            raise InvalidInput(f"pytest refused the arguments: {complaint}")
        if status not in _ORDINARY_ENDS:
            reason = f"the session {ending(status or ended)}\n{output}".strip()
            quit_pytest = status == pytest.ExitCode.INTERRUPTED and worker.plan.pytest_arguments
            tracker.cut_short(
                worker.plan.targets, INTERRUPTED if signals or quit_pytest else reason
            )


def _relay(workers: list[Worker], tracker: Tracker) -> None:
    for worker in workers:
        for event in worker.new_events():
            tracker.take(event)


def _stop(workers: list[Worker]) -> None:
    for worker in workers:
        worker.process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        while worker.process.poll() is None:
            if time.monotonic() > deadline:
                worker.process.kill()
            time.sleep(0.02)
