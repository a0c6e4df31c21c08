"""What `known`, `--fail-on` and a baseline excuse, and what they never do."""

import json
import re
import uuid
from contextlib import closing
from dataclasses import replace

import pydantic
import pytest
from mutants.narrow import only
from mutants.store import CorrectStore
from mutants.trial import verdicts

from recallcheck import InvalidInput, Traits
from recallcheck.contract.checks import all_checks
from recallcheck.contract.known import KNOWN_IS_STRICT
from recallcheck.results.evidence import Harm
from recallcheck.results.run import Results, TargetResult
from recallcheck.results.verdict import Verdict
from recallcheck.targets.custom import CustomTarget, UnusableStore

TIE = "ties.a_tie_below_the_top_is_cut_by_id"

STORES = """
import os
from dataclasses import replace
from mutants.narrow import only
from mutants.store import CorrectStore
from recallcheck import Traits
from recallcheck.contract import MemoryStoreContract

class NewestWinsTies(CorrectStore):
    def rank(self, hit):
        return -hit.score, -hit.row.serial

class Leaks(NewestWinsTies):
    def searchable(self, user_id):
        return self.select("1")

class Forgetful(CorrectStore):
    traits = Traits(known={"durability.*": ("loss", "facts are not kept")})

    def close(self):
        self.sql("DELETE FROM facts")
        if os.path.exists("worse"):
            self.sql("DELETE FROM memories")
        super().close()

class TestTies(MemoryStoreContract):
    def make_store(self, env):
        return NewestWinsTies(env)

class TestLeaks(MemoryStoreContract):
    def make_store(self, env):
        return Leaks(env)
"""


class NewestWinsTies(CorrectStore):
    def rank(self, hit):
        return -hit.score, -hit.row.serial


class Leaks(NewestWinsTies):
    def searchable(self, user_id):
        return self.select("1")


class DropsNegativeScores(CorrectStore):
    def passes(self, score, min_score):
        return score > 0 and super().passes(score, min_score)


def judged(store, known, *ids):
    declared = type("Store", (store,), {"traits": replace(store.traits, known=known)})
    checks = [check for check in all_checks() if check.id in ids]
    found = verdicts(declared, [*checks, KNOWN_IS_STRICT])
    return [(verdict.outcome, verdict.harm) for verdict, _ in found]


@pytest.mark.parametrize(
    ("store", "excuse", "outcome"),
    [
        (NewestWinsTies, ("convention", "why"), ("drift", "convention")),
        (NewestWinsTies, ("wrong", "why"), ("drift", "convention")),
        (Leaks, ("convention", "why"), ("failed", "leak")),
        (Leaks, ("loss", "why"), ("failed", "leak")),
        (NewestWinsTies, "why", ("drift", "convention")),
        (Leaks, "why", ("failed", "leak")),
        (Leaks, ("leak", "why"), ("drift", "leak")),
    ],
)
def test_an_excuse_covers_its_harm_and_nothing_worse(store, excuse, outcome):
    assert judged(store, {TIE: excuse}, TIE) == [outcome, ("passed", None)]


@pytest.mark.parametrize("excuse", [("minor", "why"), ("convention",), ("convention", 1), None])
def test_a_malformed_excuse_is_refused(excuse):
    with pytest.raises(InvalidInput, match="known"):
        Traits(known={TIE: excuse})


def test_a_floor_is_observed_and_not_read_from_a_check_id():
    floor, others = "threshold.none_is_no_threshold", ["scores.best_match_comes_first"]
    assert judged(DropsNegativeScores, {}, floor, *others)[:2] == [
        ("passed", None),
        ("failed", "convention"),
    ]


class ValidatesAndJoinsKeys(CorrectStore):
    def row(self, memory):
        if not re.fullmatch(r"[\w-]+", memory.user_id + memory.memory_id):
            raise ValueError("bad id")
        return super().row(memory)

    def write_rows(self, rows):
        for row in rows:
            self.sql("DELETE FROM memories WHERE user || '_' || id = ?", f"{row.user}_{row.id}")
            super().write_rows([row])


def test_a_refused_value_hides_no_harm_that_another_shows():
    check = "isolation.the_two_halves_of_a_key_stay_apart"
    assert judged(ValidatesAndJoinsKeys, {}, check)[0] in [("failed", "loss"), ("failed", "leak")]


class DeletesThenRefuses(CorrectStore):
    traits = Traits(settle=0.05)

    def insert_batch(self, memories):
        for memory in memories:
            self.forget(memory.user_id, [memory.memory_id])
        super().insert_batch(memories)


def test_settle_does_not_excuse_a_loss_in_a_refused_batch():
    assert judged(DeletesThenRefuses, {}, "input.a_nan_vector_is_refused")[0] == ("failed", "loss")


def test_a_pattern_for_a_check_that_holds_excuses_no_leak_elsewhere():
    check, known = "sequences.memories_side_by_side", {"scores.*": "another scale"}
    assert judged(Leaks, known, check)[0] == ("failed", "leak")


class EmptiesItsList(CorrectStore):
    def forget(self, user_id, memory_ids):
        super().forget(user_id, memory_ids)
        memory_ids.clear()


def test_a_changed_argument_is_a_convention_like_any_other():
    check = "sequences.arguments_stay_as_they_were"
    assert judged(EmptiesItsList, {}, check)[0] == ("failed", "convention")


def test_a_misspelt_feature_is_not_supported():
    with closing(CustomTarget(CorrectStore)) as target:
        assert [target.lacks(one) for check in all_checks() for one in check.needs].count(None)
        with pytest.raises(KeyError, match="second_hadle"):
            target.lacks("second_hadle")


@pytest.fixture
def stores(runner, pytestconfig):
    runner.env["PYTHONPATH"] = str(pytestconfig.rootpath)
    (runner.folder / "test_stores.py").write_text(STORES)
    return runner


def test_by_default_a_convention_passes_and_a_leak_behind_it_does_not(stores):
    def run(store, *flags):
        return stores("--store", f"test_stores.py:{store}", "-k", TIE, *flags)

    assert run("NewestWinsTies", "--fail-on", "any").status == 1
    green, red = (run(store) for store in ("NewestWinsTies", "Leaks"))
    assert (green.status, green.outcomes(), red.status) == (0, {TIE: "failed"}, 1)
    [finding] = red.results["targets"][0]["findings"]
    assert (finding["harm"], finding["checks"], red.checks()[TIE]["harm"]) == (
        "leak",
        [TIE],
        "leak",
    )
    assert [stores(f"out{n}", command="report").status for n in range(3)] == [1, 0, 1]

    output = stores.pytest("-k", TIE).output
    assert "1 failed" in output
    assert "1 xfailed" in output
    assert "2 failed" in stores.pytest("-k", TIE, "--recallcheck-fail-on", "any").output


def test_our_views_fail_on_anything_beside_a_users_store():
    def target(view):
        return TargetResult("e", view, checks=[Verdict(TIE, "failed", harm=Harm.CONVENTION)])

    results = Results(targets=[target("normalized"), target("custom")], fail_on="harm")
    assert [problem for _, problem in results.problems()] == ["e (normalized): 1 failed"]


class Slips(CorrectStore):
    def row(self, memory):
        if not re.fullmatch(r"[\w-]+", memory.user_id):
            self.refuse(memory.user_id)
        return super().row(memory)


def _unpack(user):
    _first, _second, _third, _fourth, _fifth, _sixth = user.split(":")


def _parse(user):
    raise ValueError("sql parser error: Unterminated string literal")


def _pass_on(user):
    try:
        {}[user]
    except KeyError as error:
        raise ValueError(f"failed: {error}") from error


def _explain(user):
    try:
        uuid.UUID(user)
    except ValueError:
        raise ValueError("a user id must be a UUID") from None


def _refuse(user):
    raise ValueError("a user id holds only letters and digits")


def _validate(user):
    pydantic.TypeAdapter(float).validate_python(user)  # "unable to parse string as a number"


@pytest.mark.parametrize(
    ("refuse", "harm"),
    [
        *((slip, "crash") for slip in (_unpack, _parse, _pass_on, int, uuid.UUID)),
        *((meant, "convention") for meant in (_refuse, _explain, _validate)),
    ],
)
def test_a_slip_is_a_crash_whatever_its_class(refuse, harm):
    store = type("Store", (Slips,), {"refuse": staticmethod(refuse)})
    assert judged(store, {}, "isolation.awkward_users_stay_text")[0] == ("failed", harm)


@pytest.mark.parametrize(
    ("methods", "words"),
    [
        (("search", "save", "load"), "has search, which cannot be judged without insert_batch"),
        (("recall_page", "put", "get"), "has recall_page, which cannot be judged without"),
        (("insert_batch", "save", "load"), "without search, recall_page or recall_after"),
    ],
)
def test_facts_do_not_pass_for_a_store_whose_memories_cannot_be_judged(methods, words):
    with pytest.raises(UnusableStore, match=words):
        CustomTarget(lambda env: only(CorrectStore(env), methods))


def test_a_failure_in_the_diagnosis_changes_no_verdict(monkeypatch):
    def stumble(*given):
        raise IndexError

    monkeypatch.setattr("recallcheck.diagnosis.diagnosis.Diagnosis.explain", stumble)
    checks = [check for check in all_checks() if check.id == TIE]
    [(verdict, _)] = verdicts(Leaks, checks, finds_causes=True)
    assert (verdict.outcome, verdict.harm) == ("failed", "leak")
    assert verdict.observed["undiagnosed"] == "IndexError"


def test_known_and_a_baseline_do_not_hide_that_nothing_is_kept_any_more(stores):
    def run(flag):
        store = ("--store", "test_stores.py:Forgetful", "-k", "survive_a_reopen")
        return stores(*store, "--baseline", "known", flag)

    assert run("--update-baseline").status == 0
    [path] = (stores.folder / "known").iterdir()
    assert set(json.loads(path.read_text())["harms"].values()) == {"loss"}
    assert run("--strict-baseline").status == 0
    (stores.folder / "worse").touch()
    worse = run("--strict-baseline")
    assert (worse.status, "is loss (emptied)" in worse.output) == (1, True)
