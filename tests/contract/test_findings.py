"""One cause is one finding, with a true title and its fix, and two causes are two."""

import sqlite3
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

import pytest
from mutants import narrow
from mutants.catalogue import (
    durability,
    filters,
    isolation,
    operators,
    outages_samples,
    paging,
    scores,
    threshold,
    ties,
    versions,
    visibility,
    writes,
    writes_samples,
    writes_values,
)
from mutants.store import CorrectStore, Scored
from mutants.store.edits import RichStore
from mutants.trial import SLOW, verdicts

from recallcheck import Traits
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.results.findings import findings_of
from recallcheck.targets.custom import CustomTarget


def checks(words):
    """Those with one of these words in their id. Each word must name one."""
    light = [check for check in all_checks("quick") if check.id not in SLOW]
    assert all(any(word in check.id for check in light) for word in words.split())
    return [check for check in light if any(word in check.id for word in words.split())]


def judged(store, words):
    return [verdict for verdict, _ in verdicts(store, checks(words), finds_causes=True)]


def findings(store, words):
    found = judged(store, words)
    assert [verdict.detail for verdict in found if verdict.outcome == "error"] == []
    return findings_of(found)


def both(*stores):
    return type("Both", stores, {})


def undeclared(store):
    return type("Undeclared", (store,), {"traits": Traits()})


class InverseDistance(CorrectStore):
    def cosine(self, vectors, query):
        return 1 / (2 - super().cosine(vectors, query))


class L2ForCosine(CorrectStore):
    def cosine(self, vectors, query):
        return self.l2(vectors, query)


class PastesTheUser(CorrectStore):
    def rows(self, user_id):
        return self.select(f"user = '{user_id}'")


class PastesTheFilter(CorrectStore):
    def candidates(self, request):
        terms = [f"body ->> '$.metadata.{k}' = '{v}'" for k, v in request.where.items()]
        return self.select(" AND ".join(["user = ?", *terms]), request.user_id)


SCORES = "cosine_is_the_cosine cosine_ignores_length own_text_scores only_scores_above"
HANDLES = "a_write_shows_on_another a_new_handle_has_everything"
CAUSES = [
    (scores.ReturnsDistance, SCORES, "wrong", "is a distance", "1 - distance"),
    (scores.CosineIsRescaled, SCORES, "wrong", "(1 + cosine) / 2", "2 * score - 1"),
    (InverseDistance, SCORES, "wrong", "1 / (1 + distance)", "1 / score - 1"),
    (L2ForCosine, SCORES, "wrong", "by Euclidean distance", "env.metric"),
    (scores.CosineIsADotProduct, SCORES, "wrong", "by inner product", "env.metric"),
    (
        *(filters.FiltersAfterTheCut, "applies_before_the_cut other_keywords", "wrong"),
        *("do not match the filter use up the cut", "before the limit"),
    ),
    (
        *(lambda env: scores.TopKIsClamped(env, 100), "long_list_is_not_capped", "wrong"),
        *("only once there are many", "a limit, a window or a batch size below 105"),
    ),
    (isolation.FoldsUserCase, "lookalike_users", "leak", "only by case", "Lower-casing"),
    (isolation.ReadsUsersAsNumbers, "are_not_numbers", "leak", "equal as numbers", "as text"),
    (
        isolation.FoldsIdCase,
        "lookalike_ids",
        "loss",
        "not stored and matched exactly",
        "no folding",
    ),
    (isolation.JoinsKeyWithAnUnderscore, "two_halves", "leak", "joined into one", "encode"),
    (PastesTheFilter, "awkward_values", "leak", "in a filter or a value", "as a parameter"),
    (durability.KeepsNothing, HANDLES, "loss", "commit is missing", "Commit"),
    (visibility.WritesWaitForTheWritersNextRead, HANDLES, "loss", "Other handles lack", "flush"),
    (writes.RewriteKeepsTheVector, "by_its_new_text", "wrong", "by the old one", "Embed the new"),
    (
        *(undeclared(narrow.ReadsFromAReplica), "a_write_shows_at_once every_field_comes", "wrong"),
        *("shows only later", "Traits(settle="),
    ),
]


@pytest.mark.parametrize(
    ("store", "words", "harm", "title", "fix"), CAUSES, ids=[case[3] for case in CAUSES]
)
def test_a_usual_cause_is_named_with_its_fix(store, words, harm, title, fix):
    [finding] = findings(store, words)
    assert finding.harm == harm
    assert title in finding.words.title
    assert fix in finding.words.fix


def test_a_round_number_that_is_short_by_chance_is_no_cap():
    [finding] = findings(paging.DropsTheShortLastPage, "pages_follow_time equal_times_give_each")
    assert finding.words.cause == "page_bounds"


def test_a_leak_behind_a_crash_is_reported():
    """The user `it's` comes first, and raises."""
    [finding] = findings(PastesTheUser, "awkward_users")
    assert (finding.harm, finding.words.cause) == ("leak", "unescaped")
    assert "OR" in finding.example.call


def test_an_appending_store_is_blamed_for_that_alone():
    found = judged(writes.RewriteAppends, "rewrite share_a_memory_id durability.writes_survive_a")
    [finding] = findings_of(found)
    assert 'Traits(rewrites="append")' in finding.words.fix
    assert len(finding.checks) > 5
    others = [verdict for verdict in found if verdict.group in ("isolation", "durability")]
    assert {verdict.group for verdict in others} == {"isolation", "durability"}
    assert {verdict.outcome for verdict in others} == {"passed"}


class Typo(CorrectStore):
    def memory(self, row):
        return row.bdoy


def test_a_typo_is_one_finding_with_its_traceback():
    [finding] = findings(Typo, "every_field_comes pages_follow best_match each_user")
    assert (finding.harm, len(finding.checks)) == ("crash", 4)
    assert "AttributeError" in finding.words.title
    assert "return row.bdoy" in finding.example.facts["traceback"][-1]
    assert __file__ in finding.example.facts["traceback"][-1]


class Hangs(CorrectStore):
    def forget(self, user_id, memory_ids):
        time.sleep(600)


def test_a_hang_is_a_crash():
    with closing(CustomTarget(Hangs, call_timeout=1)) as target, ExitStack() as cleanup:
        verdict, _ = Judge(target).judge(*checks("just_those_named"), cleanup)
    [finding] = findings_of([verdict])
    assert (finding.harm, finding.words.title) == ("crash", "forget does not return in time")
    assert verdict.fails("harm")


class NeverPages(CorrectStore):
    def recall_page(self, user_id, page, page_size, sort_order="desc"):
        time.sleep(600)


def test_a_hang_that_the_marker_meets_first_is_a_crash_too():
    with closing(CustomTarget(NeverPages, call_timeout=1)) as target, ExitStack() as cleanup:
        verdict, _ = Judge(target).judge(*checks("pages_follow_time"), cleanup)
    assert (verdict.outcome, verdict.harm) == ("failed", "crash")


# Each fault with the checks that show it. Most of these would show the other of a pair too.
SEARCHES_EVERYONE = isolation.SearchesEveryone, "each_user_sees"
FORGETS_FOR_ALL = isolation.ForgetsTheIdForEveryone, "forget_spares"
FOLDS_USERS = isolation.FoldsUserCase, "lookalike_users"
DROPS_SESSIONS = writes_values.SessionIsDropped, "every_field_comes replaces_every_field"
NO_EMOJI = writes_values.ContentLosesEmoji, "awkward_text_comes"
CASTS_NUMBERS = writes_values.NumbersBecomeText, "scalars_keep"
FORGETS_ALL = writes.ForgettingNothingForgetsAll, "name_no_id"
FORGETS_ONE = writes.ForgetTakesOneId, "just_those_named"
WIPES = durability.WipesOnOpen, "survive_a_reopen"
NO_FILTER = filters.FilterIsIgnored, "only_equal_values all_keys_must"
EMPTY_IN = operators.EmptyInMatchesAll, "each_kind_of_operator an_empty_list_is"
WORDS_IN = operators.ListMembersMatchAsWords, "membership"
NO_THRESHOLD = threshold.ThresholdIsIgnored, "only_scores_above"
RESCALED = scores.CosineIsRescaled, "cosine_is_the_cosine"
UNSCALED = scores.QueryIsNotNormalized, "cosine_ignores_length"
STALE_VECTOR = writes.RewriteKeepsTheVector, "by_its_new_text"
SKIPS = paging.CursorPointsAtTheLookAheadRow, "cursor_follows_time"
NO_CONFLICTS = versions.ExpectedVersionIsIgnored, "another_version_conflicts"
RAISES = writes.ForgettingTheAbsentRaises, "an_absent_id"
TIE_ORDER = ties.TiesInInsertionOrder, "equal_scores_order a_filtered_tie"
STRICT = threshold.ThresholdIsStrict, "the_edge_is_inclusive"
UNSORTED_KEYS = versions.KeysAreUnsorted, "keys_are_sorted"

PAIRS = [
    (SEARCHES_EVERYONE, DROPS_SESSIONS, ["leak", "loss"]),
    (FORGETS_FOR_ALL, FOLDS_USERS, ["leak", "leak"]),
    (DROPS_SESSIONS, NO_FILTER, ["loss", "wrong"]),
    (CASTS_NUMBERS, NO_FILTER, ["loss", "wrong"]),
    (CASTS_NUMBERS, NO_EMOJI, ["loss", "loss"]),
    (WIPES, NO_CONFLICTS, ["loss", "loss"]),
    (SKIPS, FORGETS_ALL, ["loss", "wrong"]),
    (SKIPS, FORGETS_ONE, ["wrong", "wrong"]),
    (EMPTY_IN, WORDS_IN, ["wrong", "wrong"]),
    (NO_THRESHOLD, NO_FILTER, ["wrong", "wrong"]),
    (RESCALED, NO_FILTER, ["wrong", "wrong"]),
    (RESCALED, STALE_VECTOR, ["wrong", "wrong"]),
    (UNSCALED, STALE_VECTOR, ["wrong", "wrong"]),
    (DROPS_SESSIONS, RAISES, ["loss", "crash"]),
    (TIE_ORDER, SEARCHES_EVERYONE, ["leak", "convention"]),
    (TIE_ORDER, NO_FILTER, ["wrong", "convention"]),
    (TIE_ORDER, RESCALED, ["wrong", "convention"]),
    (STRICT, WIPES, ["loss", "convention"]),
    (UNSORTED_KEYS, NO_CONFLICTS, ["loss", "convention"]),
    (TIE_ORDER, STRICT, ["convention", "convention"]),
]


@pytest.mark.parametrize(
    ("a", "b", "harms"), PAIRS, ids=[f"{a[0].__name__}+{b[0].__name__}" for a, b, _ in PAIRS]
)
def test_two_causes_are_two_findings(a, b, harms):
    found = findings(both(a[0], b[0]), f"{a[1]} {b[1]}")
    assert [finding.harm for finding in found] == harms
    assert found[0].words.title != found[1].words.title


class SwallowsBothOutages(outages_samples.NoModelIsNoFacts):
    def remember(self, user_id, text):
        with suppress(OSError):  # only the embedder's get this far
            super().remember(user_id, text)


def test_a_swallowed_failure_of_the_embedder_hides_none_of_the_model():
    found = findings(SwallowsBothOutages, "a_write_meets_an_outage a_write_needs_its_model")
    assert sorted(finding.example.facts["dependency"] for finding in found) == ["embedder", "model"]


class StaysAbortedAfterAnError(CorrectStore):
    """As a Postgres connection does until a rollback. The first splice is a syntax error here."""

    is_aborted = False

    def rows(self, user_id):
        if self.is_aborted:
            raise sqlite3.OperationalError("current transaction is aborted")
        self.is_aborted = "'" in user_id and ")" not in user_id
        if self.is_aborted:
            raise sqlite3.OperationalError("syntax error")
        return self.select(f"user IN ('{user_id}')")


class PastesOnAReplica(narrow.ReadsFromAReplica):
    def searchable(self, user_id):
        return super().searchable(user_id) if self._backlog() else self.rows(user_id)

    def rows(self, user_id):
        return self.select(f"user = '{user_id}'")

    @contextmanager
    def _lagging(self):
        with super()._lagging():
            yield
        self._behind[self.path()] = [(until + 0.2, rows) for until, rows in self._backlog()]


class RefusesQuotes(CorrectStore):
    def rows(self, user_id):
        if "'" in user_id or '"' in user_id:
            raise ValueError("a user id has no quotes")
        return super().rows(user_id)


class CannotRead(CorrectStore):
    def rows(self, user_id):
        raise OSError("down")


@pytest.mark.parametrize(
    ("store", "outcome", "harm"),
    [
        (StaysAbortedAfterAnError, "failed", "leak"),
        (PastesOnAReplica, "failed", "leak"),
        (RefusesQuotes, "passed", None),
        (CannotRead, "unsupported", None),
    ],
)
def test_quotes_are_judged_only_by_reads_that_could_have_leaked(store, outcome, harm):
    [(verdict, _)] = verdicts(store, checks("no_quote_widens"))
    assert (verdict.outcome, verdict.harm) == (outcome, harm)


class LosesTheLastTwin(CorrectStore):
    def write_rows(self, rows):
        vectors = [row.vector for row in rows]
        twins = [row for row in rows if vectors.count(row.vector) > 1]
        super().write_rows([row for row in rows if row not in twins[-1:]])


class LetsInAForeignTwin(CorrectStore):
    """It widens a tie at the cut with a query that has no condition on the user."""

    def answer(self, request):
        found = super().answer(request)
        if len(found) < 20:
            return found
        twins = self.select("user != ?", request.user_id)
        return [*found[:-1], *(Scored(found[-1].score, row) for row in twins), found[-1]][
            : request.top_k
        ]


@pytest.mark.parametrize(
    ("fault", "harm"), [(LosesTheLastTwin, "loss"), (LetsInAForeignTwin, "leak")]
)
def test_another_tie_order_hides_no_harm_in_the_same_check(fault, harm):
    words = "a_tie_below_the_top"
    assert [one.harm for one in findings(ties.TiesInInsertionOrder, words)] == ["convention"]
    found = findings(both(fault, ties.TiesInInsertionOrder), f"{words} equal_scores_order")
    assert [finding.harm for finding in found] == [harm, "convention"]
    assert words in found[0].example.id


REWRITES = "a_rewrite_leaves_one replaces_every_field last_in_a_batch share_a_memory_id"
RANKING = "cosine_is_the_cosine only_scores_above the_edge_is_inclusive only_equal_values"
TRAITS = [
    (narrow.Log, REWRITES, 'rewrites="append"'),
    (narrow.RefusesKnownIds, REWRITES, 'rewrites="refuse"'),
    (narrow.FirstWriteStays, REWRITES, 'rewrites="ignore"'),
    (narrow.ReadsFromAReplica, "just_those_named best_match", "settle="),
    (narrow.ScaleOfItsOwn, RANKING, 'scores="ordered"'),
    (narrow.Hybrid, RANKING, 'scores="opaque"'),
]
each_trait = pytest.mark.parametrize(
    ("store", "words", "trait"), TRAITS, ids=[trait for *_, trait in TRAITS]
)


@each_trait
def test_a_trait_is_one_finding_until_it_is_declared(store, words, trait):
    assert findings(store, words) == []
    [finding] = findings(undeclared(store), words)
    assert f"Traits({trait}" in finding.words.fix


class LosesEveryThird(CorrectStore):
    def insert_batch(self, memories):
        return super().insert_batch([one for n, one in enumerate(memories, 1) if n % 3])


@each_trait
def test_a_trait_excuses_no_leak_and_no_loss(store, words, trait):
    # A lost write is waited for as long as the store declares.
    traits = replace(store.traits, settle=min(store.traits.settle, 0.3))
    for fault, harm in (isolation.SearchesEveryone, "leak"), (LosesEveryThird, "loss"):
        faulty = type("Faulty", (fault, store), {"traits": traits})
        assert [verdict.harm for verdict, _ in verdicts(faulty, checks("each_user_sees"))] == [harm]


class ListsKeysByPrefix(CorrectStore):
    def keys(self, user_id):
        found = self.sql("SELECT user, key FROM facts")
        return sorted({key for user, key in found if user.startswith(user_id)})


def test_another_users_key_is_not_taken_for_a_removed_one():
    found = findings(ListsKeysByPrefix, "versions.")
    assert [(one.harm, one.words.cause) for one in found if one.harm.gates] == [
        ("leak", "user_prefix")
    ]


def test_a_prefix_is_not_taken_for_an_empty_user():
    [finding] = findings(isolation.ReadsUsersByPrefix, "an_empty_user_is_nobody")
    assert finding.words.cause == "user_prefix"


class DropsEvery64th(CorrectStore):
    def write_rows(self, rows):
        super().write_rows([row for place, row in enumerate(rows, 1) if place % 64])


class FiltersTheFirstPage(RichStore):
    def recall_after(self, user_id, cursor, page_size, sort_order="desc", *, where=None):
        where = where if cursor is None else None
        return super().recall_after(user_id, cursor, page_size, sort_order, where=where)


class OneDeadlineForAll(CorrectStore):
    def put(self, user_id, key, value, expected_version=None, ttl=None):
        version = super().put(user_id, key, value, expected_version, ttl)
        latest = "SELECT max(deadline) FROM facts WHERE user = ?"
        self.sql(f"UPDATE facts SET deadline = ({latest}) WHERE user = ?", user_id, user_id)
        return version


@pytest.mark.parametrize(
    ("store", "words", "rival"),
    [
        (DropsEvery64th, "long_list_is_not_capped", "min_recall"),
        (FiltersTheFirstPage, "operators.", "where"),
        (OneDeadlineForAll, "expiry.", "deadline_kept"),
        (writes.BatchGoesToItsFirstUser, "ranking.insertion_order", "same_text"),
    ],
)
def test_a_fault_that_only_looks_like_a_usual_one_does_not_get_its_fix(store, words, rival):
    found = findings(store, words)
    assert any(finding.harm.gates for finding in found)
    assert rival not in [finding.words.cause for finding in found]


def test_a_text_too_long_for_the_results_is_not_written_into_a_test():
    class Cuts(CorrectStore):
        def insert_batch(self, memories):
            super().insert_batch([replace(one, content=one.content[:2000]) for one in memories])

    assert [one.example.source for one in findings(Cuts, "writes.")] == [[]]


def test_a_text_that_a_fault_needs_is_shown_with_its_write():
    [lost] = judged(writes_samples.BlankTextsAreDropped, "an_odd_text")
    assert r"(text ' \n')" in lost.steps[0]
