"""A store that never returns a negative score, as mem0 on Qdrant, is still judged on all it has."""

from contextlib import ExitStack, closing

import numpy as np
import pytest

from recallcheck import Hit, Traits
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.targets.custom import CustomTarget


class Floored:
    traits = Traits(durable=False, known={"threshold.none_is_no_threshold": "it has a floor"})

    def __init__(self, env):
        self.embed, self.rows = env.embedder.embed, {}

    def insert_batch(self, memories):
        self.rows.update({(memory.user_id, memory.memory_id): memory for memory in memories})

    def forget(self, user_id, memory_ids):
        for memory_id in memory_ids:
            self.rows.pop((user_id, memory_id), None)

    def search(self, user_id, query, top_k=3, min_score=None):
        self.first_query = getattr(self, "first_query", query)
        hits = [Hit(m, self.score(m, query)) for m in self.rows.values() if m.user_id == user_id]
        kept = [hit for hit in hits if hit.score >= (min_score or 0)]
        return sorted(kept, key=lambda hit: -hit.score)[:top_k]

    def score(self, memory, query):
        return float(np.dot(self.embed(memory.content), self.embed(query)))


class Undeclared(Floored):
    traits = Traits(durable=False)


class ForgetsOnlyWhatShows(Floored):
    """Its dead rows all lie under the floor of the check's own query."""

    def forget(self, user_id, memory_ids):
        shown = [i for i in memory_ids if self.score(self.rows[user_id, i], self.first_query) >= 0]
        super().forget(user_id, shown)


class LosesTheLast(Floored):
    def insert_batch(self, memories):
        super().insert_batch(memories[:-1] or memories)


@pytest.mark.parametrize(
    ("store", "check_id", "outcome"),
    [
        (Floored, "threshold.none_is_no_threshold", "drift"),
        (Floored, "scores.best_match_comes_first", "passed"),
        (Floored, "visibility.a_forget_shows_at_once", "passed"),
        (Undeclared, "threshold.none_is_no_threshold", "failed"),
        (Undeclared, "scores.best_match_comes_first", "passed"),
        (Undeclared, "visibility.a_forget_shows_at_once", "passed"),
        (ForgetsOnlyWhatShows, "visibility.a_forget_shows_at_once", "failed"),
        (LosesTheLast, "visibility.a_forget_shows_at_once", "failed"),
    ],
)
def test_a_floor_breaks_its_own_rule_and_no_other(store, check_id, outcome):
    [check] = [one for one in all_checks() if one.id == check_id]
    with closing(CustomTarget(store)) as target, ExitStack() as cleanup:
        verdict, _ = Judge(target).judge(check, cleanup)
    assert verdict.outcome == outcome
    assert "raised" not in verdict.detail
