"""The smoke tier stays small, comes first, and leaves the rest of the quick tier alone."""

import json
import re
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from mutants import choosing, narrow, smoke
from mutants.catalogue import all_mutants
from mutants.catalogue.isolation import ReadsUsersAsNumbers, SearchesEveryone, UserIsPastedIntoSql
from mutants.catalogue.threshold import ThresholdIsIgnored
from mutants.layers import Layer
from mutants.mutant import Mutant
from mutants.store import CorrectStore
from mutants.trial import verdicts

from recallcheck import Traits
from recallcheck.cli.app import main
from recallcheck.contract.checks import all_checks, costs
from recallcheck.contract.judge import Judge
from recallcheck.contract.smoke import SMOKE
from recallcheck.plugin.suite import Suite
from recallcheck.programs import budget
from recallcheck.results.baselines import read_baselines, updated
from recallcheck.results.evidence import Harm
from recallcheck.results.run import Results, TargetResult
from recallcheck.results.verdict import Verdict
from recallcheck.runner.baselining import BaselineOptions, Baselining
from recallcheck.runner.plan import Plan
from recallcheck.runtime.choice import ServerOptions
from recallcheck.targets.custom import CustomTarget

CHECKS = sorted(all_checks("smoke"), key=lambda check: check.turn)
MUTANTS = {mutant.name: mutant for mutant in all_mutants()}


@pytest.fixture(scope="module")
def measured():
    return smoke.costs_on("store", CHECKS, "smoke")


def judged(factory, checks):
    """The verdicts under smoke, and what the store was asked."""
    with closing(CustomTarget(factory)) as target:
        target.tier, judge = "smoke", Judge(target)
        return [judge.verdict_of(check) for check in checks], target.host


def test_it_keeps_to_its_calls_and_its_batch(measured):
    assert 500 < sum(cost.calls for cost in measured.values()) <= smoke.MOST_CALLS
    assert 10 < max(cost.batch for cost in measured.values()) <= smoke.LARGEST_BATCH


def test_the_listed_costs_are_near_the_truth(measured):
    """If not, run `python -m mutants --choose-smoke`."""
    listed, true = (
        costs(),
        {one: cost.calls for one, cost in measured.items() if one and cost.calls},
    )
    assert {one: listed.get(one) for one in true} == pytest.approx(true, rel=0.2, abs=2)
    ids = {check.id for check in all_checks()}
    assert listed.keys() <= ids
    assert len(listed) > 0.9 * len(ids)


def test_it_is_part_of_quick_and_shares_no_large_data():
    assert tuple(check.id for check in CHECKS) == SMOKE
    assert {(check.tier, check.data) for check in CHECKS} == {("quick", None)}


def test_it_holds_the_check_of_each_leak_on_the_scoreboard():
    page = (Path(__file__).parents[2] / "docs" / "frameworks.md").read_text()
    named = set(re.findall(r"^\| `\S+` \| leak \| .* \| `([\w.]+)`.* \|$", page, re.M))
    assert named
    assert named | set(choosing.PINNED) <= set(SMOKE)


@pytest.mark.parametrize(
    ("factory", "least"),
    [(Layer, 8), (lambda env: narrow.only(CorrectStore(env), narrow.SEARCH), 25)],
    ids=["a layer", "insert_batch and search"],
)
def test_a_narrow_store_is_judged_by_much_of_it(factory, least):
    outcomes = [verdict.outcome for verdict, _ in verdicts(factory, CHECKS)]
    assert set(outcomes) == {"passed", "unsupported"}
    assert outcomes.count("passed") >= least


def test_pytest_collects_it_first():
    tests = [name for name in vars(Suite) if name.startswith("test_")]
    assert tests[: len(CHECKS)] == [check.test_name for check in CHECKS]


def test_a_run_starts_with_it_and_reports_by_group(runner):
    late, early = "paging.past_the_end_is_empty", "recall.users_are_apart"
    run = runner("--engine", "memory", "-k", f"{late} or {early}", "--", "-v")
    assert list(run.outcomes()) == [late, early]
    assert run.output.index("recall_users_are_apart") < run.output.index("paging_past_the_end")


def test_a_known_fault_takes_no_larger_sizes():
    class Excused(CorrectStore):
        traits = Traits(known={"*": ("loss", "it is a cache")})

    with closing(CustomTarget(Excused)) as target:
        assert {check.tier_on(target) for check in CHECKS} == {"full"}
        target.tier = "smoke"
        assert {check.tier_on(target) for check in CHECKS} == {"quick"}


@pytest.mark.parametrize(("tier", "now"), [("smoke", "drift"), ("quick", "passed")])
def test_a_pass_at_its_size_does_not_mend_a_known_fault_in_a_baseline(tier, now, tmp_path):
    known, outside = SMOKE[0], "paging.two_thousand_memories_by_page"
    store = {"name": "Mine", "traits": {"known": {known: ["loss", "a cap"]}}}

    def target(*checks):
        return TargetResult("custom", "custom", "Mine", store=store, checks=list(checks))

    def changes(**options):
        results = Results(0, tier, targets=[target(Verdict(known, "passed"))])
        plan = Plan([("custom", "custom")], ServerOptions(), tier, 0, None, [], "mine:make")
        Baselining(plan, BaselineOptions(tmp_path, **options)).apply(results, tmp_path / "out")
        return [change.id for change in results.targets[0].baseline.changes]

    drifts = (Verdict(one, "drift", harm=Harm.LOSS) for one in (known, outside))
    updated(target(*drifts), None, []).write(tmp_path)
    assert changes(strict=True) == ([known] if now == "passed" else [])
    changes(update=True)
    assert read_baselines(tmp_path)[0].checks == {known: now, outside: "drift"}


def test_a_broken_store_is_asked_about_as_much_again(measured):
    found, host = judged(SearchesEveryone, CHECKS)
    assert any(verdict.harm is Harm.LEAK and verdict.cause for verdict in found)
    assert host.asked <= 2 * smoke.MOST_CALLS
    assert host.largest_batch <= smoke.LARGEST_BATCH


def test_harm_stays_true_when_the_budget_is_spent(monkeypatch):
    """Only a replay shows that this loss is another user's doing."""
    checks = [one for one in all_checks() if one.id == "isolation.forget_spares_other_users"]
    run = partial(judged, MUTANTS["isolation/forgets_the_id_for_everyone"], checks)
    [explained], host = run()
    monkeypatch.setitem(budget._OF_A_STORE, "smoke", 0)
    [bare], spared = run()
    assert (explained.harm, bool(explained.cause)) == (Harm.LEAK, True)
    assert (bare.harm, bool(bare.cause)) == (Harm.LEAK, False)
    assert spared.asked < host.asked


def test_a_cause_that_the_check_saw_keeps_its_words_when_the_budget_is_spent(monkeypatch):
    checks = [one for one in CHECKS if one.id == "outages.a_damaged_file_is_not_an_empty_store"]
    mutant = next(one for one in MUTANTS.values() if "damage_overwritten" in one.causes)
    monkeypatch.setitem(budget._OF_A_STORE, "smoke", 0)
    [verdict], _ = judged(mutant, checks)
    assert verdict.title == "A damaged file is read as an empty store, and then overwritten"


def test_a_quote_is_not_put_down_to_an_earlier_leak_between_lookalikes():
    class Both(ReadsUsersAsNumbers, UserIsPastedIntoSql):
        def rows(self, user_id):
            return super().rows(self.user_key(user_id))

    by_id = {one.id: one for one in CHECKS}
    names = "isolation.users_are_not_numbers", "isolation.awkward_users_stay_text"
    found, _ = judged(Both, [by_id[name] for name in names])
    assert [verdict.cause for verdict in found] == ["user_number", "unescaped"]


def test_only_the_declared_harm_is_a_catch_and_too_few_fail():
    true, false = (Mutant(ThresholdIsIgnored, "threshold", h) for h in (Harm.WRONG, Harm.LOSS))
    caught = {mutant: smoke.catcher_of(mutant, {}, 0) for mutant in (true, false)}
    assert [bool(one) for one in caught.values()] == [True, False]
    assert smoke.score({true: caught[true]})[0]
    assert not smoke.score(caught)[0]


def listed(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["checks", *arguments])
    return ended.value.code, capsys.readouterr()


def test_the_command_lists_each_check_with_its_rule_tier_and_cost(capsys):
    status, printed = listed(capsys)
    assert status == 0
    assert re.search(r"^paging.two_thousand_memories_by_page +quick +1,\d+  \w", printed.out, re.M)
    assert all(check.id in printed.out for check in all_checks())
    _, printed = listed(capsys, "--tier", "smoke", "--json", "-k", "recall.users and not twins")
    [row] = json.loads(printed.out)
    assert (row["id"], row["tier"], row["calls"]) == ("recall.users_are_apart", "smoke", 6)


@pytest.mark.parametrize(("words", "why"), [("nosuch", "matches no"), ("a or", "no expression")])
def test_a_bad_selection_is_a_wrong_call(capsys, words, why):
    status, printed = listed(capsys, "-k", words)
    assert (status, why in printed.err) == (2, True)
