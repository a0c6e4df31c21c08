"""The `sequences` group: fair to stores with state, short in its reports, and within its budget."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
from mutants import stateful
from mutants.catalogue import sequences as broken
from mutants.mutant import Mutant
from mutants.store.edits import RichStore
from mutants.trial import own_checks, verdicts

from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.oracle.scene import Scene
from recallcheck.results.evidence import Harm
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.serve import serve
from recallcheck.targets.engine import EngineTarget

GROUP = [check for check in all_checks() if check.group == "sequences"]


def verdict_of(store, word, finds_causes=False):
    [(verdict, _)] = verdicts(store, [c for c in all_checks() if word in c.id], 0, finds_causes)
    return verdict


@pytest.mark.slow
@pytest.mark.parametrize("store", [stateful.Cached, stateful.Buffered, stateful.Compacting])
def test_a_sound_store_with_state_passes(store):
    assert {verdict.outcome for verdict, _ in verdicts(store, GROUP, seed=1)} == {"passed"}


def test_a_failure_among_many_is_reported_by_its_own_few_calls():
    verdict = verdict_of(broken.VectorOfAForgottenIdIsReused, "side_by_side", finds_causes=True)
    assert verdict.harm is Harm.WRONG
    assert len(verdict.steps) <= 4
    assert any("forget" in step for step in verdict.steps)


def test_a_refused_write_is_shown_as_one():
    verdict = verdict_of(broken.FailedRewriteLosesTheOld, "leaves_no_trace", finds_causes=True)
    assert verdict.harm is Harm.LOSS
    assert "refusal" in verdict.needs
    assert verdict.steps[-1].endswith("which raises")


class EmptiesTheFilter(RichStore):
    def search(self, user_id, query, top_k=3, *, where=None):
        hits = super().search(user_id, query, top_k, where=where)
        (where or {}).clear()
        return hits


def test_a_changed_argument_is_named_and_changes_no_expectation():
    assert verdict_of(EmptiesTheFilter, "it_keeps_just_the_matches").outcome == "passed"
    verdict = verdict_of(EmptiesTheFilter, "arguments_stay")
    assert (verdict.harm, verdict.detail) == (Harm.CONVENTION, "search changed its argument")


def test_a_known_fault_covers_only_the_checks_that_its_pattern_names():
    class Knows(broken.FilterIndexKeepsRemovedKeys):
        traits = replace(RichStore.traits, known={"filters.*": ("wrong", "the index only grows")})

    assert verdict_of(Knows, "filters.a_dropped_key").outcome == "drift"
    assert verdict_of(Knows, "side_by_side").outcome == "failed"


def test_a_short_mutant_meets_only_the_quick_tier():
    for calls, tiers in (5, {"quick"}), (6, {"quick", "full"}):
        mutant = Mutant(RichStore, "sequences", Harm.LOSS, calls=calls)
        assert {check.tier for check in own_checks(mutant, GROUP)} == tiers


def test_the_quick_tier_asks_little_of_an_engine(monkeypatch):
    steps, call = [], Scene._call
    monkeypatch.setattr(Scene, "_call", lambda *given: steps.append(given[1]) or call(*given))
    with (
        serve(find_engine("memory"), ServerOptions()) as server,
        closing(EngineTarget(server, "normalized")) as target,
    ):
        for check in (check for check in GROUP if check.tier == "quick"):
            with ExitStack() as cleanup:
                assert Judge(target).judge(check, cleanup)[0].outcome == "passed"
    assert len(steps) < 500
    assert 150 < sum(len(step.memories) for step in steps) < 500
