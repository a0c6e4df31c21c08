"""The quick tier tries checks beside each other's data. That saves work, and changes no verdict."""

import time
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest
from mutants import narrow
from mutants.catalogue.scores import DecayReranksTheNearest
from mutants.store import CorrectStore

from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.oracle.scene import Scene
from recallcheck.targets.custom import CustomTarget
from recallcheck.targets.engine import EngineTarget

LARGE = [check for check in all_checks("quick") if check.data]
DECAY = "scores.half_life_ranks_every_memory"


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that is written."""
    sizes, write = [], Scene.write
    monkeypatch.setattr(
        Scene, "write", lambda *given, **more: sizes.append(len(given[1])) or write(*given, **more)
    )
    return sizes


def judged(target, checks):
    with closing(target):
        target.planned, judge = {check.id for check in checks}, Judge(target, finds_causes=False)
        return {check.id: judge.verdict_of(check) for check in checks}


def outcomes(store, checks=LARGE):
    return {one: verdict.outcome for one, verdict in judged(CustomTarget(store), checks).items()}


@pytest.mark.parametrize(
    "store", [CorrectStore, narrow.AssignedIds, narrow.NoMetadata, narrow.HalfPrecision]
)
def test_large_data_is_written_once(store, batches):
    assert set(outcomes(store).values()) - {"unsupported"} == {"passed"}
    assert [size for size in batches if size > 100] == [1150, 1100]


def test_only_the_check_that_breaks_is_repeated_alone(batches):
    found = outcomes(partial(DecayReranksTheNearest, cap=1000))
    assert [one for one, outcome in found.items() if outcome != "passed"] == [DECAY]
    assert [size for size in batches if size > 100] == [1150, 1100, 1150]


def test_a_check_that_was_not_selected_makes_no_call():
    class NeverForgets(CorrectStore):
        def forget(self, user_id, memory_ids):
            pytest.exit("forget was called")

    checks = [one for one in LARGE if one.group != "writes"]
    assert set(outcomes(NeverForgets, checks).values()) == {"passed"}


def test_shared_data_meets_the_plan_that_it_would_alone():
    class PlansBySelectivity(DecayReranksTheNearest):
        def insert_batch(self, memories):
            if len({memory.user_id for memory in memories}) > 1:
                self.cap = 10**6  # it scans a user who has a small share of the rows
            return super().insert_batch(memories)

    assert outcomes(partial(PlansBySelectivity, cap=1000))[DECAY] == "failed"


def test_a_hang_on_shared_data_is_the_crash_of_the_check_that_met_it():
    class HangsWithDecay(CorrectStore):
        def search(self, user_id, query, top_k=3, *, half_life=None):
            if half_life is not None:
                time.sleep(60)
            return super().search(user_id, query, top_k)

    checks = [one for one in LARGE if one.group == "paging" or one.id == DECAY]
    verdicts = judged(CustomTarget(HangsWithDecay, call_timeout=3), checks).values()
    assert [(one.outcome, one.harm) for one in verdicts] == [
        *[("passed", None)] * 2,
        ("failed", "crash"),
    ]


def test_a_known_check_keeps_the_sizes_that_its_excuse_may_need():
    class SkipsPageSeven(CorrectStore):
        def recall_page(self, user_id, page, page_size, sort_order="desc"):
            rows = super().recall_page(user_id, page, page_size, sort_order)
            return rows[::-1] if page_size == 7 else rows

    class Knows(SkipsPageSeven):
        traits = replace(CorrectStore.traits, known={"paging.pages_follow_time": ("wrong", "7")})

    checks = [check for check in all_checks() if check.id == "paging.pages_follow_time"]
    assert outcomes(Knows, checks) == {"paging.pages_follow_time": "drift"}


def test_excusing_every_convention_keeps_the_quick_sizes():
    batches = []

    class Excuses(CorrectStore):
        traits = replace(CorrectStore.traits, known={"*": ("convention", "as a framework does")})

        def insert_batch(self, memories):
            batches.append(len(memories := list(memories)))
            super().insert_batch(memories)

    outcomes(Excuses, [one for one in all_checks() if one.id == "writes.a_large_batch_is_complete"])
    assert max(batches) == 5005


@pytest.mark.integration
def test_a_shared_collection_changes_no_native_verdict(server_of, monkeypatch):
    server, made, create = server_of("qdrant"), [], EngineTarget._create
    monkeypatch.setattr(EngineTarget, "_create", lambda *given: made.append(1) or create(*given))
    checks = [one for one in all_checks("quick") if one.group in ("threshold", "visibility")]

    def run(share):
        made.clear()
        verdicts = judged(EngineTarget(server, "native", share), checks).values()
        return [(one.outcome, one.detail, one.steps) for one in verdicts], len(made)

    (alone, many), (shared, few) = run(False), run(True)
    assert shared == alone
    assert {"passed", "drift"} <= {outcome for outcome, *_ in alone}
    assert few < many
