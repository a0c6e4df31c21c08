"""The generator of docs/versions.md, on made-up results."""

import pytest
from scripts import make_versions
from scripts.make_versions import page
from scripts.run_versions import VERSIONS, finished

from recallcheck.results.evidence import Anomaly
from recallcheck.results.verdict import Verdict
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.versions import why_too_old
from reporting import passed, run, target

RULE = "paths.rule"


def broken(anomaly, check_id=RULE, **facts):
    return Verdict(check_id, "drift", anomaly=anomaly, harm=Anomaly(anomaly).harm, **facts)


def both_views(*checks, normalized="passed", **facts):
    return run(target(*checks), target(Verdict(RULE, normalized), view="normalized"), **facts)


def dates(*by_version):
    """The last two cells of each row, where the versions are 1, 2, 3 and so on."""
    runs = {str(number): both_views(*checks) for number, checks in enumerate(by_version, 1)}
    rows = [line.split("|") for line in page({"chroma": runs}).splitlines() if line[:1] == "|"]
    return [(row[-3].strip(), row[-2].strip()) for row in rows[2:]]


MARKS = {
    "x": broken("foreign"),
    ".": passed(RULE),
    "?": Verdict(RULE, "unsupported"),
    "c": broken("refused"),  # a convention of a kind that the table leaves out
    "h": broken("missing"),  # other harm, which ends the check
    "~": broken("foreign", varying=True),
}


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ("xxx", [("by 1", "stays")]),
        (".x.", [("2", "3")]),
        ("x.x", [("by 1, 3", "2, stays")]),
        ("?x?", [("by 2", "not known")]),
        ("xc", [("by 1", "2")]),
        ("xh.", [("by 1", "3"), ("by 2", "3")]),
        (".~.", [("varies", "varies")]),
        ("x.~", [("varies", "varies")]),
        (".c.", []),
    ],
)
def test_a_drift_comes_and_goes_only_where_a_run_shows_it(marks, expected):
    assert dates(*([MARKS[mark]] for mark in marks)) == expected


@pytest.mark.parametrize(
    ("anomaly", "expected"),
    [("tie_order", [("by 1", "stays")]), ("stale", [("by 1", "2"), ("2", "stays")])],
)
def test_checks_of_one_cause_are_dated_apart_unless_it_is_a_tie(anomaly, expected):
    old, new = [broken(anomaly, "a.a"), passed("a.b")], [passed("a.a"), broken(anomaly, "a.b")]
    assert dates(old, new) == expected


def test_only_a_version_that_passed_is_listed_so():
    first, second, third, *rest = VERSIONS["chroma"]
    outcomes = {first: "passed", second: "failed", third: "error"}
    text = page({"chroma": {one: both_views(normalized=end) for one, end in outcomes.items()}})
    assert f"Passed: {first}. **Failed**: {second}, {third}. Not run: {', '.join(rest)}." in text
    assert "Refused before 1.0.0: it has no Rust server." in text


@pytest.mark.parametrize(
    ("results", "counts"),
    [
        (both_views(), True),
        (both_views(tier="smoke"), False),
        (both_views(deselected=1), False),
        (both_views(signal=2), False),
        (run(target(), target(view="normalized", error="it stopped")), False),
    ],
)
def test_only_a_whole_run_counts(results, counts, tmp_path):
    (tmp_path / "chroma-1").mkdir()
    results.write(tmp_path / "chroma-1" / "results.json")
    assert (finished(tmp_path, "chroma", "1") is not None) == counts


@pytest.mark.parametrize(
    ("second", "status"),
    [
        (both_views(), 0),
        (both_views(normalized="failed"), 1),
        (run(target(), target(view="normalized", error="it did not start")), 3),
    ],
)
def test_a_version_that_could_not_run_is_no_success(second, status, tmp_path, monkeypatch):
    for version, results in ("1", both_views()), ("2", second):
        (tmp_path / f"chroma-{version}").mkdir()
        results.write(tmp_path / f"chroma-{version}" / "results.json")
    monkeypatch.setattr(make_versions, "VERSIONS", {"chroma": ["1", "2"]})
    monkeypatch.setattr(make_versions, "_PAGE", tmp_path / "versions.md")
    monkeypatch.setattr("sys.argv", ["versions", "--no-run", "--results", str(tmp_path)])
    assert make_versions.main() == status


def test_no_listed_version_is_refused():
    for engine, versions in VERSIONS.items():
        assert [one for one in versions if why_too_old(find_engine(engine), one, True)] == []
