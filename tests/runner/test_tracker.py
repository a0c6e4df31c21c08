import io
from dataclasses import asdict, replace

import pytest
from rich.console import Console

from recallcheck.results.run import Results
from recallcheck.results.verdict import Verdict
from recallcheck.runner.plan import Plan
from recallcheck.runner.tracker import Tracker
from recallcheck.runtime.choice import ServerOptions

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
    [{"jobs": 2}, {"tier": "full"}, {"targets": [("chroma", "native")], "store": None}],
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
