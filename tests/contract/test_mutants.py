"""The mutant runner tells a fair catch from a survivor and from an accident."""

from concurrent.futures import Executor

import pytest
from mutants import command
from mutants.catalogue import all_mutants
from mutants.catalogue.threshold import (
    OffsetDropsTheThreshold,
    ThresholdIsIgnored,
    ThresholdIsStrict,
)
from mutants.mutant import Mutant
from mutants.store import CorrectStore
from mutants.trial import OUT_OF_REACH, SLOW, false_alarms, own_checks, try_mutant

from recallcheck.contract.checks import all_checks
from recallcheck.results.evidence import Harm
from recallcheck.results.verdict import Verdict


class Typo(CorrectStore):
    def passes(self, score, min_score):
        raise NameError("scoer")


class CannotOpen(CorrectStore):
    def opened(self):
        raise OSError("no such folder")


class StrictAndLoose(ThresholdIsStrict, OffsetDropsTheThreshold):
    """The first checks see a convention, and only a later one sees harm."""


def outcome(mutant):
    return try_mutant(mutant, own_checks(mutant, all_checks()), seed=0).outcome


@pytest.mark.parametrize(
    ("mutant", "expected"),
    [
        (Mutant(ThresholdIsStrict, "threshold", Harm.CONVENTION), "caught"),
        (Mutant(ThresholdIsStrict, "threshold", Harm.WRONG), "misjudged"),
        (Mutant(ThresholdIsIgnored, "threshold", Harm.CONVENTION), "misjudged"),
        (Mutant(ThresholdIsIgnored, "threshold", Harm.LOSS), "misjudged"),
        (Mutant(StrictAndLoose, "threshold", Harm.CONVENTION), "misjudged"),
        (Mutant(StrictAndLoose, "threshold", Harm.WRONG, ("keyword_pair",)), "caught"),
        (Mutant(StrictAndLoose, "threshold", Harm.WRONG, ("race",)), "misadvised"),
        (Mutant(CorrectStore, "threshold", Harm.CONVENTION), "survived"),
        (Mutant(Typo, "threshold", Harm.CRASH), "crashed"),
        (Mutant(Typo, "threshold", Harm.CRASH, raises=KeyError), "crashed"),
        (Mutant(Typo, "threshold", Harm.CRASH, raises=NameError), "caught"),
        (Mutant(CannotOpen, "threshold", Harm.CONVENTION), "crashed"),
    ],
)
def test_only_a_wrong_answer_or_a_declared_error_is_a_catch(mutant, expected):
    assert outcome(mutant) == expected


def test_a_catch_by_another_group_does_not_count():
    checks = [check for check in all_checks() if check.group == "threshold"]
    trial = try_mutant(
        Mutant(ThresholdIsStrict, "expiry", Harm.CONVENTION), checks, seed=0, extent="catch"
    )
    assert len(trial.caught_by) > 1
    assert trial.outcome == "survived"


def test_an_unsupported_check_is_a_false_alarm_unless_it_is_out_of_reach():
    checks = all_checks()
    alarms = {v.id for v in false_alarms(checks, [Verdict(c.id, "unsupported") for c in checks])}
    assert "ties.equal_scores_order_by_id" in alarms
    assert "durability.writes_survive_a_restart" not in alarms


def test_the_catalogue_is_well_formed():
    mutants, checks = all_mutants(), all_checks()
    assert len({mutant.name for mutant in mutants}) == len(mutants)
    in_reach = [check for check in checks if not OUT_OF_REACH & set(check.needs)]
    assert {mutant.group for mutant in mutants} == {check.group for check in in_reach}
    assert {check.id for check in all_checks("quick")} >= SLOW
    for mutant in mutants:
        assert mutant.store.__doc__, mutant.name
        assert mutant.first in own_checks(mutant, checks)[0].id, mutant.name


@pytest.mark.parametrize(
    ("store", "status", "word"),
    [
        (ThresholdIsStrict, 0, "threshold.the_edge"),
        (ThresholdIsIgnored, 1, "MISJUDGED"),
        (CorrectStore, 1, "SURVIVED"),
        (Typo, 1, "CRASHED"),
    ],
)
def test_the_exit_status(monkeypatch, capsys, store, status, word):
    monkeypatch.setattr(
        command, "all_mutants", lambda: [Mutant(store, "threshold", Harm.CONVENTION)]
    )
    monkeypatch.setattr(command, "ProcessPoolExecutor", InThisProcess)
    assert command.main(["threshold/"]) == status
    assert word in capsys.readouterr().out


@pytest.mark.parametrize(("store", "status"), [(ThresholdIsIgnored, 0), (StrictAndLoose, 1)])
def test_too_few_single_findings_fail_the_count(monkeypatch, capsys, store, status):
    checks = [check for check in all_checks() if check.group == "threshold"]
    mutant = Mutant(store, "threshold", Harm.WRONG, ("min_score", "keyword_pair"))
    monkeypatch.setattr(command, "all_checks", lambda tier="full": checks)
    monkeypatch.setattr(command, "all_mutants", lambda: [mutant])
    monkeypatch.setattr(command, "ProcessPoolExecutor", InThisProcess)
    assert command.main(["--findings", "threshold/"]) == status
    assert f"{1 - status} of 1 gave one finding" in capsys.readouterr().out


def test_a_name_that_matches_nothing_is_a_wrong_call():
    with pytest.raises(SystemExit, match="2"):
        command.main(["no such mutant"])


class InThisProcess(Executor):
    """Another process could not import this module's stores."""

    def __init__(self, *_, **__):
        self.map = map
