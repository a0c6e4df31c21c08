import io
from dataclasses import asdict, replace

import pytest
from rich.console import Console

from recallcheck.results.evidence import Anomaly
from recallcheck.results.run import INTERRUPTED, Results
from recallcheck.results.verdict import Verdict
from recallcheck.runner.plan import Plan
from recallcheck.runner.tracker import Tracker
from recallcheck.runtime.choice import ServerOptions
from recallcheck.upgrade.command import Upgrade
from reporting import printed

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


class Watched:
    """A tracker of four checks on a user's store."""

    def __init__(self):
        self.output, self.results = io.StringIO(), Results(0, "quick", fail_on="harm")
        self.tracker = Tracker(OWN, self.results, Console(file=self.output, width=200))
        checks = [["custom", "custom", f"ties.{name}"] for name in "abcd"]
        self.take("planned", targets=OWN.targets, checks=checks, deselected=0)
        self.take("examined", engine="custom", store={"name": "Mine", "traits": {}})

    def take(self, event, **fields):
        self.tracker.take({"event": event, **fields})

    def told(self, event, name, anomaly=None, outcome="passed", **fields):
        """What it prints of harm on this event."""
        if anomaly:
            outcome, fields = "failed", fields | {"anomaly": anomaly, "harm": Anomaly(anomaly).harm}
        start, verdict = self.output.tell(), asdict(Verdict(f"ties.{name}", outcome, **fields))
        self.take(event, engine="custom", view="custom", verdict=verdict)
        lines = self.output.getvalue()[start:].splitlines()
        return [line.strip() for line in lines if " of 4 checks" not in line]


LEAK_LINE = "leak in Mine: One user reads another's data"


def test_each_finding_is_printed_once_and_before_its_cause_is_known():
    watched = Watched()
    assert watched.told("broken", "a", "foreign") == [LEAK_LINE]
    assert watched.told("verdict", "a", "foreign", title="Case is folded") == []
    assert watched.told("broken", "b", "foreign") == []
    assert watched.told("verdict", "b", "foreign", title="Case is folded") == []
    assert watched.told("broken", "c", "foreign") == []
    assert watched.told("verdict", "c", "foreign", title="A\x1b") == [r"leak in Mine: A\x1b"]
    assert watched.told("broken", "d", "tie_order") + watched.told("verdict", "d", "floor") == []
    assert "  Mine, ties: 1 of 4 checks" in watched.output.getvalue()


def test_a_line_that_the_search_for_the_cause_overturns_is_corrected():
    watched = Watched()
    assert watched.told("broken", "a", "missing")
    assert watched.told("verdict", "a", "foreign") == [LEAK_LINE]
    assert watched.told("broken", "b", "late")
    assert watched.told("verdict", "b") == ["Mine: ties.b shows no harm after all"]
    assert watched.told("broken", "deselected", "undead") == []


@pytest.mark.parametrize("anomaly", [None, "foreign"])
def test_an_interrupted_run_keeps_what_was_seen_and_does_not_pass(anomaly):
    watched = Watched()
    watched.told("verdict", "a")
    watched.told("broken", "b", anomaly)
    watched.tracker.cut_short(OWN.targets, INTERRUPTED)
    watched.tracker.finish()
    assert watched.results.exit_status() == 3  # even with no signal
    watched.results.signal = 2
    text = printed(watched.results)
    if anomaly:
        assert "Not fine: 1 harm found, interrupted. 1 FAILED, 1 ok, 2 not run" in text
    else:
        assert "Not fine: interrupted. 1 ok, 3 not run" in text
        assert "Mine stopped after 1 of 4 checks" in text


def test_the_time_left_is_not_shortened_by_unsupported_checks():
    watched = Watched()
    watched.told("verdict", "a", seconds=100)
    watched.told("verdict", "b", outcome="unsupported")
    [bar] = watched.tracker.progress.tasks
    assert (bar.description, bar.fields["count"]) == ("Mine", "2/4")
    assert bar.fields["left"].startswith("about 0:03:2")


def test_the_time_left_counts_each_check_by_its_calls():
    tracker = Tracker(OWN, Results(0, "quick"), Console(file=io.StringIO()))
    cheap, dear = "recall.users_are_apart", "writes.a_large_batch_is_complete"
    checks = [["custom", "custom", one] for one in (cheap, dear)]
    tracker.take({"event": "planned", "targets": OWN.targets, "checks": checks, "deselected": 0})
    verdict = asdict(Verdict(cheap, "passed", seconds=1))
    tracker.take({"event": "verdict", "engine": "custom", "view": "custom", "verdict": verdict})
    [bar] = tracker.progress.tasks
    assert (bar.fields["count"], bar.percentage < 5) == ("1/2", True)
