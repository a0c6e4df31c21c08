"""Known drift stays green, and any change in it is named."""

import json
from dataclasses import replace

import pytest

from recallcheck import InvalidInput
from recallcheck.contract.checks import all_checks
from recallcheck.results.baselines import Baseline, compare, nearest, read_baselines, updated
from recallcheck.results.evidence import Anomaly, Harm
from recallcheck.results.reading import read_results
from recallcheck.results.run import Results, TargetResult
from recallcheck.results.verdict import Verdict
from recallcheck.runner.baselining import BaselineOptions, Baselining
from recallcheck.runner.plan import Plan
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import DEFAULT_ENGINES, find_engine

TIE, EDGE = "ties.equal_scores_order_by_id", "threshold.the_edge_is_inclusive"


def ran(version, outcome="drift", varying=False):
    checks = [Verdict(TIE, outcome, varying=varying), Verdict(EDGE, "passed")]
    return TargetResult("db", "native", "DB", server_version=version, checks=checks)


def status(target, baseline, strict):
    target.baseline = compare(target, baseline, strict)
    return Results(0, "quick", targets=[target]).exit_status()


@pytest.mark.parametrize(
    ("was", "now", "usually", "strictly"),
    [
        ("drift", "drift", 0, 0),
        ("passed", "drift", 1, 1),
        ("drift", "passed", 1, 1),
        (None, "drift", 1, 1),
        (None, "passed", 0, 1),
        ("unsupported", "drift", 1, 1),
        ("passed", "unsupported", 0, 1),
        ("varying", "unsupported", 0, 1),
        ("varying", "drift", 1, 1),
        ("drift", "error", 3, 3),
    ],
)
def test_the_status_of_a_changed_verdict(was, now, usually, strictly):
    baseline = Baseline("DB", "1.0", {EDGE: "passed"} | ({TIE: was} if was else {}))
    assert [status(ran("1.0", now), baseline, strict) for strict in (False, True)] == [
        usually,
        strictly,
    ]
    assert status(ran("1.1", now), baseline, strict=False) == (3 if now == "error" else 0)
    assert status(ran("1.1", now), baseline, strict=True) == strictly


@pytest.mark.parametrize("outcome", ["passed", "drift"])
def test_a_varying_check_never_counts(outcome):
    baseline = updated(ran("1.0", "drift", varying=True), None, [TIE, EDGE])
    assert baseline.checks[TIE] == "varying"
    assert status(ran("1.0", outcome, varying=True), baseline, strict=True) == 0


@pytest.mark.parametrize(
    ("version", "closest"),
    [
        ("1.9.0", "1.9.0"),
        ("1.9.1", "1.9.0"),
        ("1.11.0", "1.10.7"),
        ("1.8.9", "1.9.0"),
        ("2.0.0", "1.10.7"),
        ("v4.0", "3.0.0"),
        ("latest", "3.0.0"),
        (None, "3.0.0"),
    ],
)
def test_the_nearest_version_of_the_same_product(version, closest):
    known = [Baseline("DB", one, {}) for one in ("1.9.0", "1.10.2", "1.10.7", "3.0.0")]
    assert nearest(ran(version), [*known, Baseline("DB Lite", str(version), {})]).version == closest


def test_an_update_keeps_what_did_not_run_and_drops_what_no_longer_exists():
    old = Baseline("DB", "1.0", {TIE: "passed", "index.kept": "drift", "gone.check": "drift"})
    new = updated(ran("1.0"), old, [TIE, EDGE, "index.kept"])
    assert new.checks == {TIE: "drift", EDGE: "passed", "index.kept": "drift"}
    assert updated(ran("1.1"), old, [TIE, "index.kept"]).checks.keys() == {TIE, EDGE}


GOOD = '{"format": 1, "product": "DB", "version": "1", "checks": {"a.b": "drift"}}'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_reads_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "any name.json").write_text(GOOD.replace(", ", ",\r\n"), encoding=encoding)
    assert read_baselines(tmp_path) == [Baseline("DB", "1", {"a.b": "drift"})]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (GOOD[:-9], "cannot be read"),
        ("[]", "not a baseline"),
        (GOOD.replace('"format": 1', '"format": 2'), "format 2"),
        (GOOD.replace('"1"', "1.10"), r"Expected `str`, got `float` - at `..version`"),
        (GOOD.replace("drift", "drifts"), "'drifts' for 'a.b'"),
        (GOOD.replace('{"a.b"', '{"a.b": "passed", "a.b"'), "'a.b' twice"),
    ],
)
def test_a_bad_baseline_is_named_with_its_fault(tmp_path, text, complaint):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InvalidInput, match=f"bad.json.*{complaint}"):
        read_baselines(tmp_path)


@pytest.mark.parametrize("engine", DEFAULT_ENGINES)
def test_shipped_baselines_list_every_quick_check_and_no_unknown_one(engine):
    baselines = read_baselines(find_engine(engine).baselines)
    assert baselines
    for baseline in baselines:
        quick, full = ({check.id for check in all_checks(tier)} for tier in ("quick", "full"))
        assert quick <= baseline.checks.keys() <= full
        assert list(baseline.checks) == sorted(baseline.checks)


@pytest.mark.integration
@pytest.mark.slow
def test_a_baselines_life_on_a_real_engine(runner):
    folder = runner.folder / "known"

    def run(*flags):
        target = ("--engine", "chroma", "--runtime", "embedded", "--view", "native")
        return runner(*target, "-k", f"{TIE} or best_match", "--baseline", folder, *flags)

    assert run().status == 2
    folder.mkdir()
    missing = run("--strict-baseline")
    assert (missing.status, "no baseline to compare with" in missing.output) == (1, True)
    assert len(list(runner.folder.glob("out*/baselines/chroma-*.json"))) == 1

    assert run("--update-baseline").status == 0
    [path] = folder.iterdir()
    recorded = json.loads(path.read_text())
    assert recorded["checks"] == {"scores.best_match_comes_first": "passed", TIE: "drift"}
    assert run("--strict-baseline").status == 0

    recorded["checks"] = {"scores.best_match_comes_first": "drift", TIE: "passed"}
    path.write_text(json.dumps(recorded))
    changed = run()
    assert changed.status == 1
    assert f"{TIE}: drift appeared" in changed.output
    assert "scores.best_match_comes_first: drift disappeared" in changed.output

    path.write_text(json.dumps(recorded | {"version": "0.9"}))
    newer = run()
    assert (newer.status, "2 changes against that of 0.9" in newer.output) == (0, True)
    assert run("--strict-baseline").status == 1

    before = path.read_bytes()
    runner.env["DOCKER_HOST"] = f"unix://{runner.folder}/absent.sock"
    assert run("--update-baseline", "--runtime", "container").status == 3
    assert [one.read_bytes() for one in folder.iterdir()] == [before]


def drift(anomaly, **facts):
    check = Verdict(TIE, "drift", anomaly=anomaly.value, harm=anomaly.harm, **facts)
    return TargetResult("db", "custom", "DB", server_version="1.0", checks=[check])


def gate(target, baseline, strict=False, fail_on="any"):
    target.baseline = compare(target, baseline, strict, fail_on)
    return Results(0, "quick", targets=[target], fail_on=fail_on).exit_status()


@pytest.mark.parametrize(
    ("was", "now", "usually", "strictly", "on_harm"),
    [
        (Anomaly.TIE_ORDER, Anomaly.TIE_ORDER, 0, 0, 0),
        (Anomaly.TIE_ORDER, Anomaly.FOREIGN, 1, 1, 1),
        (Anomaly.UNDEAD, Anomaly.MISSING, 1, 1, 1),
        (Anomaly.MISSING, Anomaly.EMPTIED, 1, 1, 1),
        (Anomaly.EMPTIED, Anomaly.MISSING, 0, 0, 0),
        (Anomaly.MISSING, Anomaly.TIE_ORDER, 0, 1, 0),
    ],
)
def test_a_known_drift_may_not_get_worse(tmp_path, was, now, usually, strictly, on_harm):
    updated(drift(was), None, [TIE]).write(tmp_path)
    [baseline] = read_baselines(tmp_path)
    assert gate(drift(now), baseline) == usually
    assert gate(drift(now), baseline, strict=True) == strictly
    native = replace(drift(now), view="native")
    assert gate(native, baseline, strict=True, fail_on="harm") == on_harm


def test_an_engines_tie_may_come_with_a_miss_and_with_nothing_worse():
    baseline = updated(drift(Anomaly.TIE_ORDER), None, [TIE])
    for anomaly, status in (Anomaly.MISRANKED, 0), (Anomaly.UNDEAD, 1):
        assert gate(replace(drift(anomaly), view="native"), baseline, strict=True) == status
        assert gate(drift(anomaly), baseline) == 1


def test_under_harm_only_new_harm_changes_an_engines_status():
    baseline = Baseline("DB", "1.0", {TIE: "passed"})
    for anomaly, status in (Anomaly.TIE_ORDER, 0), (Anomaly.REPEATED, 1):
        assert gate(replace(drift(anomaly), view="native"), baseline, fail_on="harm") == status


def test_a_stores_baseline_holds_the_conventions_that_its_run_tolerates():
    tolerated = drift(Anomaly.TIE_ORDER)
    tolerated.checks = [replace(tolerated.checks[0], outcome="failed")]
    recorded = updated(tolerated, None, [TIE])
    assert (recorded.checks[TIE], recorded.harms[TIE]) == ("drift", "convention")
    assert gate(tolerated, recorded, fail_on="harm") == 0
    assert gate(tolerated, Baseline("DB", "1.0", {TIE: "passed"}), fail_on="harm") == 1


def test_an_older_baseline_is_not_held_to_what_it_could_not_record():
    assert gate(drift(Anomaly.FOREIGN), Baseline("DB", "1.0", {TIE: "drift"}), strict=True) == 0
    for checks in {}, {TIE: "unsupported"}:
        old, new = (Baseline("DB", "1.0", checks, contract=number) for number in (1, 2))
        assert gate(drift(Anomaly.TIE_ORDER, since=2), old, strict=True) == 0
        assert gate(drift(Anomaly.TIE_ORDER, since=2), new, strict=True) == 1
        assert gate(drift(Anomaly.TIE_ORDER), old, strict=True) == 1


@pytest.mark.parametrize(
    ("was", "now", "expected"),
    [
        ("passed", "convention", 0),
        ("wrong", "passed", 0),
        ("wrong", "unsupported", 0),
        ("wrong", "wrong", 0),
        ("leak", "wrong", 0),
        ("unsupported", "passed", 0),
        ("passed", "wrong", 1),
        ("unsupported", "loss", 1),
        ("convention", "crash", 1),
        ("wrong", "leak", 1),
        ("passed", "failed", 1),
        ("passed", "error", 3),
        (None, "wrong", 0),
    ],
)
def test_a_new_version_fails_on_new_harm_only(was, now, expected, tmp_path):
    def target(version, seen):
        harm = Harm(seen) if seen in list(Harm) else None
        check = Verdict(TIE, "drift" if harm else seen, harm=harm)
        checks = [check, Verdict(EDGE, "passed")]
        return TargetResult("chroma", "native", "DB", server_version=version, checks=checks)

    def night(version):
        plan = Plan([("chroma", "native")], ServerOptions(), "full", 0, None, [])
        results = Results(0, "full", targets=[target(version, now)])
        options = BaselineOptions(tmp_path, strict=True, allow_new_version=True)
        Baselining(plan, options).apply(results, tmp_path / "out")
        results.write(tmp_path / "results")
        return read_results(tmp_path / "results")

    if was is not None:
        updated(target("1.0", was), None, [TIE, EDGE]).write(tmp_path)
        assert (night("1.0").exit_status() == 0) == (was == now)  # a known version is still strict
    results = night("1.1")
    assert results.exit_status() == expected
    recorded = (tmp_path / "out" / "baselines" / "db-1.1.json").exists()
    assert recorded == ("as a candidate" in results.targets[0].baseline.words) == (now != "error")
