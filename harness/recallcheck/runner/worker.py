"""One pytest session in a process of its own: a fork, or `python -m THIS_MODULE FOLDER`."""

import gc
import json
import os
import signal
import sys
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path
from types import FrameType

import pytest

from recallcheck.hosting.calls import limit_exit
from recallcheck.hosting.secrets import PASSWORDS, bounded, outside_calls, rewritten
from recallcheck.hosting.streams import unfailing_output
from recallcheck.runner.plan import Plan
from recallcheck.runner.session import Session
from recallcheck.runner.supervision import be_supervised
from recallcheck.runtime.signals import STOP_SIGNALS

PLAN_VARIABLE = "RECALLCHECK_WORKER_PLAN"  # not an argument, which anyone on the machine can read
PARENT_VARIABLE = "RECALLCHECK_WORKER_PARENT"
EVENTS_FILE = "events.jsonl"
DONE_FILE = "done"  # it holds the status, which a store could still change as the process ends
# They serve pytest's own report, which is shown only when it is given arguments.
_UNUSED_PLUGINS = ("doctest", "junitxml", "logging", "threadexception", "unraisableexception")


def _interrupt_once(number: int, frame: FrameType | None) -> None:
    """A second signal must not cut the clean-up that the first one began."""
    for each in STOP_SIGNALS:
        signal.signal(each, lambda *_: None)
    raise KeyboardInterrupt


def _pytest_arguments(plan: Plan, folder: Path) -> list[str]:
    """A session that no configuration, conftest.py or plugin of the user's can change."""
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    (folder / "pytest.ini").write_text("[pytest]\n")
    here = Path(__file__).parents[1] / "plugin"
    return [
        *(str(here / "run_suite.py"), "-c", str(folder / "pytest.ini"), f"--rootdir={here}"),
        *(f"--confcutdir={here}", "--noconftest", "--disable-plugin-autoload"),
        *("-p", "no:cacheprovider", "--import-mode=importlib", "--assert=plain"),
        # Longer tracebacks show the arguments of a client's functions, passwords among them.
        "--tb=short" if plan.pytest_arguments else "--tb=no",
        *(f"-pno:{name}" for name in _UNUSED_PLUGINS if not plan.pytest_arguments),
        *([] if plan.keyword is None else [f"-k={plan.keyword}"]),
        *plan.pytest_arguments,
    ]


class _CapturedOutput:
    """pytest also captures what a store writes between its calls, or straight to a descriptor."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        report.sections = [(title, PASSWORDS.shown(text)) for title, text in report.sections]
        return report


def _work(folder: Path) -> int:
    plan = Plan.from_json(os.environ.pop(PLAN_VARIABLE))
    # Checks make memories by the thousand and few cycles, and every collection walks the imports.
    gc.freeze()
    gc.set_threshold(50_000)
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt_once)
    be_supervised(int(os.environ.pop(PARENT_VARIABLE)))
    with (folder / EVENTS_FILE).open("a") as events:

        def emit(event: str, **fields: object) -> None:
            line = json.dumps({"event": event, **rewritten(fields, bounded)})
            # In one write, since a slow call is reported from another thread.
            print(line + "\n", end="", file=events, flush=True)

        with closing(Session(plan, emit, folder.parent)) as session:
            return pytest.main(
                _pytest_arguments(plan, folder), plugins=[session, _CapturedOutput()]
            )


def work(folder: Path) -> int:
    try:
        with unfailing_output(outside_calls):
            status = _work(folder)
    except KeyboardInterrupt:
        status = pytest.ExitCode.INTERRUPTED
    finally:
        limit_exit()
    with suppress(OSError):  # a sweep removes the folder once the parent is gone
        (folder / DONE_FILE).write_text(str(int(status)))
    return status


if __name__ == "__main__":
    sys.exit(work(Path(sys.argv[1])))
