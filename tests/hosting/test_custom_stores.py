"""How a user's store is loaded, judged and reported."""

import asyncio
import threading

import pytest

from recallcheck.targets import custom as custom_target

STORE = """
import os, signal
from dataclasses import replace
from recallcheck import Hit, Traits

class Store:
    def __init__(self, env):
        self.embedder, self.rows = env.embedder, {}
    def insert_batch(self, memories):
        self.rows.update({(m.user_id, m.memory_id): m for m in memories})
    def search(self, user_id, query, top_k=3):
        score = lambda m: float(self.embedder.embed(m.content) @ self.embedder.embed(query))
        hits = [Hit(m, score(m)) for m in self.rows.values() if m.user_id == user_id]
        return sorted(hits, key=lambda hit: -hit.score)[:top_k]

def knowing(*patterns):
    return type("Knowing", (Store,), {"traits": Traits(known=dict.fromkeys(patterns, "by design"))})

honest, stale, typo = knowing("ties.equal_*"), knowing("scores.best_*"), knowing("tys.*")

class Deaf(Store):
    def search(self, user_id, query, top_k=3):
        return []

class Misspelt:
    def __init__(self, env): pass
    def insert_bacth(self, memories): pass

class Loud(Store):
    def search(self, user_id, query, top_k=3):
        self.embedder.embed(query)
        raise ValueError("[red]\\x1b[2J")

class Fatal(Store):
    def insert_batch(self, memories):
        if len(memories) == 50:
            os.kill(os.getpid(), signal.SIGKILL)
        super().insert_batch(memories)

class Undeclared(Store):
    def insert_batch(self, memories):
        super().insert_batch([replace(m, metadata={}) for m in memories])
    def forgett(self, user_id, memory_ids): pass

class OtherKeyword(Store):
    def search(self, user_id, query, k=3): pass

def listed(env):
    return Traits(known=["ties.*"])

class Leaky(Store):
    def insert_batch(self, memories):
        raise OSError("lost postgresql://ann:hunter2@db/x")

def raising(env):
    raise OSError("no database at postgresql://ann:hunter2@db/x")
"""
TIE = "ties.equal_scores_order_by_id"
KNOWN = "known.each_pattern_matches_a_broken_check"


@pytest.fixture(autouse=True)
def _store_file(runner):
    (runner.folder / "mine.py").write_text(STORE)


@pytest.mark.parametrize("factory", ["mine:Store", "mine.py:Store"])
def test_a_broken_rule_fails_with_its_evidence(runner, factory):
    chosen = f"{TIE} or best_match or pages_follow_time"
    run = runner("--store", factory, "--fail-on", "any", "-k", chosen)
    assert run.status == 1
    assert run.outcomes() == {
        "paging.pages_follow_time": "unsupported",
        TIE: "failed",
        "scores.best_match_comes_first": "passed",
    }
    assert "expected  m01 m02 m03 m04 m05" in run.output
    again = f"recallcheck run --store {factory} --fail-on any --seed 0 --out {runner.folder}"
    assert f"{again}/out0/again -k {TIE}" in run.output


def test_the_seed_decides_the_data(runner):
    runs = [runner("--store", "mine:Store", "-k", TIE, "--seed", seed) for seed in (1, 1, 2)]
    first, again, other = (run.checks()[TIE]["got"] for run in runs)
    assert first == again != other


def test_a_known_failure_is_drift(runner):
    run = runner("--store", "mine:honest", "-k", f"{TIE} or known")
    assert (run.status, run.outcomes()) == (0, {TIE: "drift", KNOWN: "passed"})


@pytest.mark.parametrize("factory", ["stale", "typo"])
def test_a_known_pattern_that_excuses_nothing_fails(runner, factory):
    run = runner("--store", f"mine:{factory}", "--fail-on", "any", "-k", "known")
    assert (run.status, run.outcomes()) == (1, {KNOWN: "failed"})


@pytest.mark.parametrize(
    ("factory", "complaint"),
    [
        ("Deaf", "never called env.embedder"),
        ("Misspelt", "Is insert_bacth meant to be insert_batch?"),
        ("raising", "the factory raised OSError: no database"),
        ("OtherKeyword", "search must take the keyword top_k"),
        ("listed", "known must be a dict"),
        ("absent", "has no absent"),
    ],
)
def test_an_unusable_store_is_one_error(runner, factory, complaint):
    run = runner("--store", f"mine:{factory}")
    assert run.status == 3
    assert run.output.count(complaint) == 1
    assert set(run.outcomes().values()) == {"error"}
    assert "hunter2" not in run.output + str(run.results)


def test_a_stores_words_cannot_steer_the_terminal(runner):
    run = runner("--store", "mine:Loud", "-k", TIE)
    assert r"[red]\x1b[2J" in run.output
    assert "\x1b" not in run.output


def test_checks_after_a_crash_are_errors(runner):
    run = runner("--store", "mine:Fatal", "-k", f"{TIE} or best_match")
    assert run.status == 3
    assert list(run.outcomes().values()) == ["error", "error"]
    assert not runner.leftovers()


def test_the_run_ends_with_what_to_do_next(runner):
    run = runner("--store", "mine:Undeclared", "-k", "every_field or forget")
    pages = [(runner.folder / "out0" / name).read_text() for name in ("summary.md", "report.html")]
    for text in run.output, *pages:
        assert "No metadata comes back" in text
        assert "Is `forgett` meant to be `forget`?" in text
        assert "add `forget` for " in text
    assert 'declare Traits(metadata="none")' in run.output


def test_a_password_in_a_stores_error_is_hidden(runner):
    run = runner("--store", "mine:Leaky", "-k", TIE)
    assert "insert_batch raised OSError: lost postgresql://" in run.output
    assert "hunter2" not in run.output + str(run.results)


def test_a_store_has_baselines_of_its_own(runner):
    arguments = "-k", TIE, "--baseline", "known"
    assert runner("--store", "mine:honest", *arguments, "--update-baseline").status == 0
    [path] = (runner.folder / "known").iterdir()
    path.write_text(path.read_text().replace('"drift"', '"passed"'))
    run = runner("--store", "mine:honest", *arguments)
    assert run.status == 1
    assert f"{TIE}: drift appeared" in run.output


def test_a_factory_that_hangs_is_unusable():
    async def waiting(env):
        await asyncio.Event().wait()

    for factory in waiting, lambda env: threading.Event().wait():
        with pytest.raises(custom_target.UnusableStore, match="factory did not return"):
            custom_target.CustomTarget(factory, call_timeout=0.05)
