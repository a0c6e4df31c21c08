"""The contract raises no false alarm on a correct store, however narrow."""

from functools import partial

import pytest
from mutants import narrow, own_embedders
from mutants.catalogue.isolation import TextIsUniqueAcrossUsers
from mutants.store import CorrectStore
from mutants.store.edits import RichStore
from mutants.trial import false_alarms, verdicts

from recallcheck import Traits
from recallcheck.contract.checks import all_checks
from recallcheck.results.findings import findings_of

pytestmark = pytest.mark.usefixtures("one_other_process")

QUICK = all_checks("quick")
# The dearest check. It would only repeat the whole store's run, where the facts are that store's.
BUT_THE_LIFE_OF_A_FACT = [check for check in QUICK if check.id != "sequences.a_fact"]


def alarms(judged):
    """These stores scrub no file and know no model's name, which are risks."""
    return [v for v in judged if v.outcome not in ("passed", "unsupported") and v.harm != "risk"]


def with_only(methods, env):
    return narrow.only(CorrectStore(env), methods)


def keyword_search_alone(env):
    return narrow.only(own_embedders.KeywordsOnly(env), narrow.SEARCH)


class KeywordsWithNoScores(narrow.NoScores, own_embedders.KeywordsOnly):
    traits = Traits(own_embedder=True, scores="none")


# Each with a check that it must still be judged by, so that "all unsupported" cannot pass.
NARROWED = {
    "uuid ids": (narrow.UuidIds, "ties.equal_scores_order_by_id"),
    "assigned ids": (narrow.AssignedIds, "ties.equal_scores_order_by_id"),
    "assigned times": (narrow.AssignedTimes, "paging.pages_follow_time"),
    "flat metadata": (narrow.FlatMetadata, "filters.types_differ"),
    "no metadata": (narrow.NoMetadata, "writes.every_field_comes_back"),
    "own embedder": (narrow.OwnEmbedder, "isolation.each_user_sees_their_own"),
    "not durable": (narrow.InMemory, "visibility.a_write_shows_at_once"),
    "dot only": (narrow.DotOnly, "scores.dot_is_the_inner_product"),
    "l2 only": (narrow.L2Only, "scores.l2_is_minus_the_distance"),
    "half precision": (narrow.HalfPrecision, "scores.cosine_is_the_cosine"),
    "approximate": (narrow.Approximate, "scores.a_long_list_is_not_capped"),
    "few keywords": (narrow.FewKeywords, "paging.pages_follow_time"),
    "ties by descending id": (narrow.TiesByDescendingId, "paging.equal_times_order_by_id"),
    "ties always ascending": (narrow.TiesAlwaysAscending, "paging.equal_times_order_by_id"),
    "small limits": (narrow.SmallLimits, "paging.two_thousand_memories_by_page"),
    "a log": (narrow.Log, "writes.a_rewrite_leaves_one_memory"),
    "refuses rewrites": (narrow.RefusesKnownIds, "writes.a_rewrite_leaves_one_memory"),
    "ignores rewrites": (narrow.FirstWriteStays, "writes.a_rewrite_leaves_one_memory"),
    "late writes": (narrow.ReadsFromAReplica, "visibility.a_write_shows_at_once"),
    "ordered scores": (narrow.ScaleOfItsOwn, "scores.cosine_is_the_cosine"),
    "opaque scores": (narrow.Hybrid, "filters.only_equal_values_match"),
    "no scores": (narrow.NoScores, "scores.best_match_comes_first"),
    "no scores but zeros": (narrow.ZeroForAScore, "ties.equal_scores_order_by_id"),
    "no scores from keywords": (KeywordsWithNoScores, "ranking.a_text_finds_its_memory_first"),
    "keyword search": (own_embedders.KeywordsOnly, "writes.awkward_text_comes_back"),
    "keyword search alone": (keyword_search_alone, "writes.awkward_text_comes_back"),
    "newest first only": (narrow.NewestFirstOnly, "paging.cursor_follows_time"),
    "async": (narrow.asynchronous, "durability.writes_survive_a_new_process"),
    "search only": (partial(with_only, narrow.SEARCH), "writes.every_field_comes_back"),
    "pages only": (partial(with_only, narrow.PAGES), "writes.every_field_comes_back"),
    "cursor only": (partial(with_only, narrow.CURSOR), "writes.every_field_comes_back"),
    "search and forgetting": (
        partial(with_only, narrow.SEARCH + narrow.FORGETTING),
        "writes.forget_user_is_complete",
    ),
    "facts only": (partial(with_only, narrow.FACTS), "versions.values_keep_their_type"),
    "versions only": (partial(with_only, narrow.VERSIONS), "expiry.zero_is_gone_at_once"),
}
OTHER_FACTS = {
    *("uuid ids", "not durable", "small limits", "late writes", "own embedder", "async"),
    *("search only", "search and forgetting", "facts only", "versions only"),
}


def test_the_whole_store_passes_every_check_within_reach():
    judged = [verdict for verdict, _ in verdicts(RichStore, QUICK)]
    assert false_alarms(QUICK, judged) == []


@pytest.mark.parametrize("name", NARROWED)
@pytest.mark.slow
def test_a_narrower_store_fails_nothing(name):
    factory, still_judged = NARROWED[name]
    checks = QUICK if name in OTHER_FACTS else BUT_THE_LIFE_OF_A_FACT
    judged = {verdict.id: verdict for verdict, _ in verdicts(factory, checks)}
    assert {one.id: one.detail for one in alarms(judged.values())} == {}
    assert judged[still_judged].outcome == "passed"


@pytest.mark.parametrize("factory", [narrow.RefusesRepeats, narrow.RefusesUnchangedTextsToo])
@pytest.mark.slow
def test_refusing_a_repeated_text_is_one_convention(factory):
    judged = {verdict.id: verdict for verdict, _ in verdicts(factory, BUT_THE_LIFE_OF_A_FACT)}
    broken = {one.id: one.harm for one in alarms(judged.values())}
    assert broken == {"writes.equal_texts_are_separate_memories": "convention"}
    assert judged["sequences.memories_side_by_side"].outcome == "passed"


def test_refusing_another_users_repeated_text_is_harm_under_its_own_title():
    checks = [check for check in QUICK if "text" in check.id or "insertion_order" in check.id]
    judged = [one for one, _ in verdicts(TextIsUniqueAcrossUsers, checks, finds_causes=True)]
    [harm] = [finding for finding in findings_of(judged) if finding.harm.gates]
    assert harm.words.title == "A text is refused because another user has it"


def outcome(factory, check_id, seed=0):
    [(verdict, _)] = verdicts(factory, [check for check in QUICK if check.id == check_id], seed)
    return verdict.outcome


def test_a_store_that_is_not_durable_is_opened_once_for_each_env():
    opened = set()

    def once(env):
        assert env.name not in opened, "its client holds the folder until the clean-up"
        opened.add(env.name)
        return narrow.InMemory(env)

    assert outcome(once, "writes.forget_user_is_complete") == "passed"


@pytest.mark.parametrize("seed", range(4))
def test_a_store_may_trim_its_query(seed):
    class Trims(CorrectStore):
        def search(self, user_id, query, top_k=3):
            hits = super().search(user_id, query.strip() or query, top_k)
            return [hit for hit in hits if hit.score > 0]  # a floor, as frameworks have

    assert outcome(Trims, "sequences.awkward_values_survive_every_call", seed) == "passed"
