"""The verdict and the findings, which every report leads with."""

from contextlib import closing
from dataclasses import replace

import pytest

from recallcheck.contract.checks import all_checks
from recallcheck.driver import Remedy
from recallcheck.report.html import render_page
from recallcheck.report.lead import Lead
from recallcheck.report.markdown import render_summary
from recallcheck.report.overview import Overview
from recallcheck.results.evidence import Anomaly, Evidence, Harm
from recallcheck.results.run import BaselineDiff
from recallcheck.results.verdict import Verdict
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.server import Server
from recallcheck.targets.engine import EngineTarget
from reporting import LEAK, TIE, Parsed, passed, printed, run, target

SCORES = passed("scores.rule")


def broken(check_id, anomaly, outcome="failed", **facts):
    return Verdict(check_id, outcome, anomaly=anomaly, harm=Anomaly(anomaly).harm, **facts)


def mine(*checks, traits=None):
    return target(*checks, view="custom", store={"name": "Mine", "traits": traits or {}})


def page(results):
    return Parsed(render_page(Overview(results)).partition("<body>")[2]).text


def summary(results):
    return render_summary(Overview(results))


TIES = [broken(f"ties.rule_{number}", "tie_order", got="m30 m02") for number in range(12)]
LEAKED = broken(LEAK, "foreign", steps=["write m01"], call="search('7')", got="m01, of 007")
LEAKED = replace(LEAKED, conditions=["other_user"])
FACTS = {"method": "keys", "error": "NameError", "traceback": ["app.py:8 in keys: sefl"]}
TYPOS = [broken(f"versions.rule_{number}", "raised", facts=FACTS) for number in range(30)]


@pytest.mark.parametrize("render", [printed, page, summary])
def test_the_verdict_leads_then_harms_then_conventions(render):
    errors = [Verdict(f"index.rule_{number}", "error", detail="disk full") for number in range(9)]
    text = render(run(mine(*TIES, *TYPOS, LEAKED, *errors)))
    parts = [
        "Not fine: 2 harms found, 1 convention broken, incomplete",
        *("1 check", "write m01", "search('7')", "m01, of 007", f"-k {LEAK}"),
        *("keys raises NameError", "30 checks", "app.py:8 in keys: sefl"),
        *("Equal scores do not come in id order", "12 checks"),
    ]
    for part in parts:
        text = text[text.index(part) :]
    assert "9 checks could not be judged" in render(run(mine(*errors)))


def test_an_ordinary_store_fits_one_screen_and_names_what_is_unsupported():
    lines = printed(run(mine(*TIES, *TYPOS, LEAKED, Verdict("expiry.rule", "unsupported"))))
    assert lines.split("\n")[1].startswith("Not fine")
    assert lines.count("\n") < 25
    assert "m30 m02" not in lines
    assert "unsupported, so not judged: expiry 1" in lines
    assert "m30 m02" in printed(run(mine(*TIES)))  # as after the finding's own command


@pytest.mark.parametrize("render", [printed, page, summary])
def test_conventions_read_as_green_under_harm_and_point_there_under_any(render):
    green = render(run(mine(SCORES, *TIES), fail_on="harm"))
    assert "No harm found; 1 convention tolerated" in green
    assert "12 tolerated" in green
    assert not any(word in green.lower() for word in ("failed", "not fine", "❌", "would pass"))
    assert "--fail-on harm would pass" in render(run(mine(*TIES)))
    for other in LEAKED, Verdict("an.error", "error"):
        assert "would pass" not in render(run(mine(*TIES, other)))


@pytest.mark.parametrize("render", [printed, page, summary])
def test_excused_harm_is_still_shown(render):
    text = render(run(mine(SCORES, replace(LEAKED, outcome="drift")))).lower()
    assert "1 harm excused as known" in text
    assert "known leak" in text


@pytest.mark.parametrize(
    ("checks", "traits", "caveat"),
    [
        ([SCORES], {}, ""),
        ([Verdict(SCORES.id, "unsupported")], {}, "; ranking was not judged"),
        ([passed("ranking.rule")], {}, "; ranking was judged only by black-box rules"),
        ([SCORES], {"own_embedder": True}, "; ranking was judged only by black-box rules"),
    ],
)
def test_a_green_verdict_says_how_far_ranking_was_judged(checks, traits, caveat):
    results = run(mine(passed(), *checks, traits=traits))
    assert Lead(results).headline == f"No rule failed{caveat}"


@pytest.mark.parametrize(
    ("anomalies", "exact", "does"),
    [
        (["missing", "foreign", "emptied"], False, "leaks and loses"),
        (["missing"], False, "loses"),
        (["missing"], True, None),
        (["stale", "tie_order"], False, None),
    ],
)
def test_the_verdict_says_that_a_version_with_no_baseline_leaks_or_loses(anomalies, exact, does):
    checks = [broken(f"paths.{anomaly}", anomaly, "drift") for anomaly in anomalies]
    results = run(target(*checks, baseline=BaselineDiff("1.4.0", exact, strict=False)))
    said = f"; Chroma 1.5.9 itself {does} data, and has no baseline to fail against"
    assert Lead(results).headline == "No rule failed" + (said if does else "")


def test_drift_is_grouped_across_engines_with_each_ones_remedy():
    def engine(name, *others):
        tie = broken(TIE, "tie_order", "drift", facts={"remedy": f"Sort it in {name}."})
        return target(tie, *others, engine=name)

    narrow, stale = broken("writes.a", "narrow_type", "drift"), broken("writes.b", "stale", "drift")
    results = run(engine("one", narrow), engine("two", stale))
    causes = Lead(results).causes
    assert [cause.example.anomaly for cause in causes] == ["tie_order", "stale", "narrow_type"]
    for render in printed, page, summary:
        for words in "1 check on One, Two", "One: Sort it in one.", "Two: Sort it in two.":
            assert words in render(results)


def test_a_page_has_no_card_with_nothing_to_say():
    right = passed(observed={"expected": ["m01"], "shuffled": ["m01"]})
    html = render_page(Overview(run(target(right))))
    assert not any(part in html for part in ("<figure", 'id="baseline"', 'id="findings"'))


@pytest.mark.parametrize(
    ("view", "anomaly", "promised", "harm"),
    [
        ("native", Anomaly.SKIPPED, False, Harm.CONVENTION),
        ("native", Anomaly.SKIPPED, True, Harm.WRONG),
        ("native", Anomaly.FOREIGN, False, Harm.LEAK),
        ("normalized", Anomaly.SKIPPED, False, Harm.WRONG),
    ],
)
def test_an_engine_advises_on_its_native_view(view, anomaly, promised, harm, tmp_path):
    engine = replace(find_engine("memory"), remedies={anomaly.value: Remedy("Do so.", promised)})
    evidence = Evidence(anomaly=anomaly.value, harm=anomaly.harm)
    server = Server(engine, "embedded", "", lease=None, place=tmp_path)
    with closing(EngineTarget(server, view)) as advising:
        evidence = advising.advised(evidence)
    assert evidence.harm is harm
    assert evidence.facts == ({"remedy": "Do so."} if view == "native" else {})


def remains(check_id, place, **facts):
    return broken(check_id, "remains", facts={"place": place}, detail="K7RX is there", **facts)


@pytest.mark.parametrize(
    ("fail_on", "headline", "notes"),
    [
        ("harm", "No harm found; 2 risks and 1 convention tolerated", []),
        ("risk", "Not fine: 2 risks found", ["Only risks fail"]),
        ("any", "Not fine: 2 risks found, 1 convention broken", ["Only risks and conventions"]),
    ],
)
@pytest.mark.parametrize("words", [{}, {"title": "Text is left behind"}], ids=["plain", "titled"])
def test_risks_are_counted_by_place_and_show_it(fail_on, headline, notes, words):
    places = ["table wal", "table wal", "file index.bin"]
    risks = [remains(f"erasure.rule_{n}", place, **words) for n, place in enumerate(places)]
    results = run(mine(SCORES, *TIES, *risks), fail_on=fail_on)
    lead = Lead(results)
    assert lead.headline == headline
    assert all(said.startswith(note) for said, note in zip(lead.notes(), notes, strict=True))
    assert len(results.targets[0].findings) == 3
    for render in printed, page, summary:
        assert all(part in render(results) for part in [*places, "K7RX is there"])


def test_the_engines_risks_in_different_places_stay_apart():
    one, other = (remains("erasure.rule", place, outcome="drift") for place in ("a log", "a file"))
    assert len(Lead(run(target(one), target(other, engine="qdrant"))).causes) == 2


@pytest.mark.parametrize("check", [SCORES, LEAKED], ids=["passing", "failing"])
def test_smoke_says_what_it_left_out(check):
    left = len(all_checks("quick")) - len(all_checks("smoke"))
    results = run(mine(check), tier="smoke")
    for render in printed, page, summary:
        assert f"smoke left out {left} checks (large data, long sequences" in render(results)
    assert Lead(results, "--recallcheck-").headline.endswith("--recallcheck-tier quick runs")
    assert "left out" not in Lead(run(mine(check))).headline
    results.targets[0].store["layer"] = True
    assert "large data" not in Lead(results).headline


@pytest.mark.parametrize("render", [page, summary])
def test_the_pages_name_the_packages_of_a_store(render):
    results = run(mine(SCORES))
    assert "uilt on" not in render(results)
    results.targets[0].store["packages"] = {"lancedb": "0.25.1", "attrs": "25.1"}
    assert "uilt on attrs 25.1, lancedb 0.25.1" in render(results)
