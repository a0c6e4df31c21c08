import io
from dataclasses import asdict, replace

import pytest
from rich.console import Console

from recallcheck.results.run import Results
from recallcheck.results.verdict import Verdict
from recallcheck.runner.plan import Plan
from recallcheck.runner.tracker import Tracker
from recallcheck.runtime.choice import ServerOptions
from recallcheck.upgrade.command import Upgrade

OWN = Plan([("custom", "custom")], ServerOptions(), "quick", 0, None, [], store="app.py:make")


def said(plan, seconds):
    output, [(engine, view)] = io.StringIO(), plan.targets
    tracker = Tracker(plan, Results(plan.seed, plan.tier), Console(file=output))
    checks = [[engine, view, f"ties.number_{number}"] for number in range(10)]
    tracker.take({"event": "planned", "targets": plan.targets, "checks": checks, "deselected": 0})
    for *_, check_id in checks:
        verdict = asdict(Verdict(check_id, "passed", seconds=seconds))
        tracker.take({"event": "verdict", "engine": engine, "view": view, "verdict": verdict})
    return output.getvalue()


def test_a_slow_store_is_told_of_jobs_once():
    assert said(OWN, seconds=10).count("--jobs") == 1
    assert "--jobs" not in said(OWN, seconds=1)


@pytest.mark.parametrize(
    "change",
    [
        {"jobs": 2},
        {"tier": "full"},
        {"targets": [("chroma", "native")], "store": None},
        {"server_options": ServerOptions(disposable=True)},
    ],
    ids=str,
)
def test_jobs_are_suggested_only_where_they_would_help(change):
    assert "--jobs" not in said(replace(OWN, **change), seconds=10)


def test_a_server_labels_only_the_targets_that_ran_on_it():
    plan = replace(OWN, targets=[("qdrant", "native"), ("qdrant", "custom")], jobs=2)
    results = Results(plan.seed, plan.tier)
    tracker = Tracker(plan, results, Console(file=io.StringIO()))
    for view, runtime in ("native", "embedded"), ("custom", "container"):
        tracker.take({"event": "started", "engine": "qdrant", "views": [view], "runtime": runtime})
    assert [target.runtime for target in results.targets] == ["embedded", "container"]


@pytest.mark.parametrize("fail_on", ["any", "harm"])
@pytest.mark.parametrize("disposable", [False, True])
def test_again_repeats_what_lets_a_store_run_and_what_fails_it(fail_on, disposable):
    options = ServerOptions(disposable=disposable)
    plan = replace(OWN, server_options=options, fail_on=fail_on)
    upgrade = Upgrade("chroma", "1", "2", options, "app.py:make", fail_on=fail_on)
    for again in plan.repeat("custom", "custom", None, None), upgrade.repeat(None):
        assert ("--disposable" in again) == disposable
        assert ("--fail-on any" in again) == (fail_on == "any")
    ours = plan.repeat("memory", "normalized", None, None)
    assert ours == "recallcheck run --engine memory --view normalized --seed 0"
