"""The rules that need no planted vector: no alarm on a sound store, and one finding a fault."""

from dataclasses import replace
from functools import cache
from random import Random
from types import SimpleNamespace

import pytest
from mutants import narrow, own_embedders
from mutants.catalogue import all_mutants, ranking
from mutants.store import CorrectStore, Scored
from mutants.trial import SLOW, verdicts

from recallcheck import Traits
from recallcheck.agent import ModelEmbedder
from recallcheck.contract.checks import all_checks
from recallcheck.oracle.sentences import SENTENCES
from recallcheck.results.findings import findings_of

QUICK = all_checks("quick")
RANKING = [check for check in QUICK if check.group == "ranking"]
KEPT_IN_SQLITES_LOG = ("erasure.no_file_keeps_it", "risk")
SOUND = [
    *(own_embedders.BagOfWords, own_embedders.SharedWordsOnly, own_embedders.HashedWithAFloor),
    *(own_embedders.Hybrid, own_embedders.RankFusion, narrow.OwnEmbedder),
]


def judged(store, checks=RANKING, seed=0, **options):
    return [verdict for verdict, _ in verdicts(store, checks, seed, **options)]


def alarms(store, checks=RANKING, seeds=(0,)):
    every = [(seed, verdict) for seed in seeds for verdict in judged(store, checks, seed)]
    assert {v.id for _, v in every if v.outcome == "passed"} >= {check.id for check in RANKING}
    every = [(seed, v) for seed, v in every if (v.id, v.harm) != KEPT_IN_SQLITES_LOG]
    return {(s, v.id): v.detail for s, v in every if v.outcome not in ("passed", "unsupported")}


def test_no_two_sentences_share_a_word():
    words = " ".join(SENTENCES).lower().split()
    assert len(set(words)) == len(words)


@pytest.mark.parametrize("store", SOUND)
def test_a_sound_store_passes(store):
    assert alarms(store) == {}


@pytest.mark.slow
@pytest.mark.parametrize("store", [own_embedders.BagOfWords, own_embedders.Hybrid])
def test_a_sound_store_passes_on_twenty_seeds(store):
    assert alarms(store, seeds=range(20)) == {}


@pytest.mark.slow
@pytest.mark.parametrize("store", SOUND[:4])
def test_a_sound_store_fails_nothing_else(store, one_other_process):
    assert alarms(store, QUICK) == {}


@pytest.mark.semantic
def test_a_real_model_fails_nothing():
    model = ModelEmbedder("Xenova/all-MiniLM-L6-v2")

    class MiniLM(own_embedders.BagOfWords):
        traits = Traits(own_embedder=True, scores="ordered")

    MiniLM.model = SimpleNamespace(dim=model.dim, embed=cache(model.embed))
    assert alarms(MiniLM, seeds=range(20)) == {}
    assert alarms(MiniLM, [check for check in QUICK if check.id not in SLOW]) == {}


@pytest.mark.parametrize(
    "traits",
    [{"metrics": ("dot",)}, {"metrics": ("l2",)}, {"min_recall": 0.8}, {"settle": 0.5}],
    ids=str,
)
def test_the_rules_fit_a_narrower_store(traits):
    class Store(own_embedders.BagOfWords):
        pass

    Store.traits = replace(Store.traits, **traits)
    assert alarms(Store) == {}


def test_a_score_may_differ_in_its_last_digits():
    noise = Random(0)

    class Batched(own_embedders.BagOfWords):
        traits = Traits(own_embedder=True, scores="ordered")

        def scored(self, rows, query):
            hits = super().scored(rows, query)
            return [Scored(s * (1 + noise.uniform(-2e-5, 2e-5)), row) for s, row in hits]

    # Such noise reorders exact ties from call to call, which does repeat hits across pages.
    checks = [check for check in RANKING if "offset" not in check.needs]
    assert {verdict.outcome for verdict in judged(Batched, checks)} == {"passed"}


@pytest.mark.parametrize("store", [own_embedders.SharedWordsOnly, own_embedders.HashedWithAFloor])
def test_a_store_that_drops_poor_matches_is_still_held_to_its_filter(store):
    class DropsAMatch(store):
        def filtered(self, rows, where):
            return super().filtered(rows, where)[bool(where) :]

    checks = [check for check in QUICK if check.id == "filters.it_keeps_just_the_matches"]
    assert [judged(one, checks)[0].outcome for one in (store, DropsAMatch)] == ["passed", "failed"]


CAUSES = {
    ranking.QueryIsIgnored: "ignores_query",
    ranking.WorstComesFirst: "worst_first",
    ranking.RewriteKeepsItsVector: "old_vector",
    ranking.RewriteAddsAVector: "old_vector",
    ranking.MinScoreIsIgnored: "min_score",
    ranking.ScoreIsTheDistance: "distance_as_score",
    ranking.OffsetSkipsOneMore: "offset",
    ranking.IdIsEmbeddedToo: "score",
    ranking.UserIsFilteredLast: "user_after_cut",
    ranking.ForgottenRowsKeepTheirPlaces: "dead_after_cut",
    ranking.VocabularyIsNotSaved: "not_durable",
}


@pytest.mark.parametrize("store", CAUSES)
def test_one_fault_is_one_finding(store):
    found = findings_of(judged(store, finds_causes=True))
    assert [(one.words.cause, one.harm) for one in found] == [(CAUSES[store], "wrong")]


def test_each_rule_catches_the_mutants_that_are_meant_for_it():
    mutants = [mutant for mutant in all_mutants() if mutant.group == "ranking"]
    for check in RANKING:
        meant = [mutant for mutant in mutants if mutant.first in check.id]
        assert {judged(mutant, [check])[0].harm for mutant in meant} == {"wrong"}, check.id


class Distances(CorrectStore):
    traits = Traits(known={"scores.*": ("wrong", "a distance")})

    def answer(self, request):
        return [Scored(1 - score, row) for score, row in super().answer(request)]


def test_a_pattern_covers_only_the_checks_that_it_names():
    assert "failed" in [verdict.outcome for verdict in judged(Distances, RANKING)]


def test_a_pattern_for_checks_that_cannot_run_covers_nothing():
    class Store(ranking.OffsetSkipsOneMore):
        traits = replace(ranking.OffsetSkipsOneMore.traits, known={"ties.*": "no order"})

    assert [v.id for v in judged(Store) if v.outcome == "failed"] == ["ranking.pages_join_up"]
