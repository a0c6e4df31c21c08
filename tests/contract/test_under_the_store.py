"""The groups `outages`, `races` and `models`: sound stores pass, and a harm leaves a test."""

import json
import os
import runpy
import time
from contextlib import suppress
from functools import cache
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pytest
from mutants import resilient
from mutants.narrow import ReadsFromAReplica
from mutants.on_postgres import OnPostgres
from mutants.store.edits import RichStore
from mutants.trial import verdicts

from recallcheck import Hit, Traits
from recallcheck.cli.app import main
from recallcheck.contract.checks import all_checks

pytestmark = pytest.mark.usefixtures("one_other_process")

CHECKS = [c for c in all_checks("quick") if c.group in ("outages", "races", "erasure", "models")]
SEEDS = range(int(os.environ.get("RECALLCHECK_TESTS_SEEDS", "1")))


def judged(factory, word="", seed=0):
    checks = [check for check in CHECKS if word in check.id]
    return {verdict.id: verdict for verdict, _ in verdicts(factory, checks, seed)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("store", resilient.SOUND)
def test_a_store_that_retries_locks_queues_or_embeds_again_fails_nothing(store, seed):
    found = judged(store, seed=seed)
    assert [v for v in found.values() if v.outcome not in ("passed", "unsupported")] == []
    for check in "outages.a_write_meets_a_failing_provider", "races.two_users_overlap":
        assert found[check].observed["disturbed"] > 0


@pytest.mark.slow
@pytest.mark.integration
@pytest.mark.parametrize("seed", SEEDS)
def test_a_store_that_connects_again_outlasts_its_database(seed):
    def factory(env):
        return OnPostgres(env)

    factory.on = "pgvector"
    assert [v.outcome for v in judged(factory, "database", seed).values()] == ["passed"] * 3


def test_a_call_that_met_no_failure_is_not_judged():
    class EmbedsForItself(RichStore):
        def __init__(self, env):
            super().__init__(env)
            env.embedder.meet = lambda texts: None

    found = judged(EmbedsForItself, "failing_provider") | judged(EmbedsForItself, "one_handle")
    assert [verdict.outcome for verdict in found.values()] == ["unsupported"] * 4


def test_waiting_for_a_late_write_is_not_taken_for_embedding_it_again():
    class Briefly(ReadsFromAReplica):
        traits = Traits(settle=0.3)

    [verdict] = judged(Briefly, "same_width").values()
    assert verdict.anomaly == "mixed_models"


class Caches(RichStore):
    def opened(self):
        self.vector = cache(self.vector)


class HidesAnOutage(Caches):
    def search(self, user_id, query, top_k=3):
        with suppress(RuntimeError):
            return super().search(user_id, query, top_k)
        return []


class FallsBackOnKeywords(Caches):
    def search(self, user_id, query, top_k=3):
        with suppress(RuntimeError, OSError):
            return super().search(user_id, query, top_k)
        return [Hit(m, 1.0) for m in self.recall_page(user_id, 1, 99) if query in m.content]


class RestsAfterAFailure(FallsBackOnKeywords):
    traits, until = Traits(settle=5), 0

    def vector(self, text, field):
        if time.monotonic() < self.until:
            raise RuntimeError("the circuit is open")
        try:
            return super().vector(text, field)
        except (RuntimeError, OSError):
            self.until = time.monotonic() + 0.05
            raise


class WalksALiveDict(RichStore):
    def opened(self):
        self.texts = {}

    def write_rows(self, rows):
        self.texts.update(dict.fromkeys(row.body for row in rows))
        super().write_rows(rows)

    def search(self, user_id, query, top_k=3):
        texts = iter(self.texts)
        hits = super().search(user_id, query, top_k)
        list(texts)  # which raises if a write came between
        return hits


class WantsAPrivateFolder(RichStore):
    def opened(self):
        (folder := self.env.directory / "private").mkdir(mode=0o700, exist_ok=True)
        assert folder.stat().st_mode & 0o077 == 0


class NamesItsModelItself(RichStore):
    def vector(self, text, field):
        body = json.dumps({"model": "fixed", "input": text}).encode()
        with urlopen(f"{self.env.embeddings_url}/embeddings", body) as reply:
            return np.array(json.load(reply)["data"][0]["embedding"], np.float32)


class WaitsAsAsked(NamesItsModelItself):
    def vector(self, text, field):
        while True:
            try:
                return super().vector(text, field)
            except HTTPError as error:
                time.sleep(int(error.headers["Retry-After-Ms"]) / 1000)


@pytest.mark.parametrize(
    ("store", "check", "outcome"),
    [
        (HidesAnOutage, "a_failure_is_not_swallowed", "failed"),
        (FallsBackOnKeywords, "a_read_meets_a_failing_provider", "passed"),
        (RestsAfterAFailure, "a_failure_is_not_swallowed", "passed"),
        (WalksALiveDict, "two_users_overlap", "failed"),
        (WantsAPrivateFolder, "damaged", "passed"),
        (NamesItsModelItself, "same_width", "unsupported"),
        (WaitsAsAsked, "a_failure_is_not_swallowed", "passed"),
    ],
)
def test_a_store_as_people_write_them(store, check, outcome):
    assert [verdict.outcome for verdict in judged(store, check).values()] == [outcome]


def test_no_file_is_damaged_behind_a_link(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("the user's own")

    class Linked(RichStore):
        def path(self):
            if not self.env.directory.is_symlink():
                self.env.directory.rmdir()
                self.env.directory.symlink_to(tmp_path)
            return tmp_path / f"{self.env.name}.db"

    before = notes.stat().st_ctime_ns
    [verdict] = judged(Linked, "damaged").values()
    assert (verdict.outcome, notes.stat().st_ctime_ns) == ("unsupported", before)


def test_a_store_whose_data_may_be_real_is_given_no_other_model():
    models = set()

    class LosesItsMarker(RichStore):
        def path(self):
            models.add(self.env.embedder.model)
            return ":memory:"

    assert [v.outcome for v in judged(LosesItsMarker, "models.").values()] == ["error"] * 2
    assert len(models) == 1


APP = """
import os
from mutants.catalogue import all_mutants
from mutants.guarded import Guarded, GuardedLayer

def make(env):
    named = {mutant.name: mutant for mutant in all_mutants()}
    return (named | {"store": Guarded, "layer": GuardedLayer})[os.environ["FAULT"]](env)
"""


def status_of(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(arguments))
    return ended.value.code


@pytest.fixture
def app(tmp_path, monkeypatch, pytestconfig):
    (tmp_path / "disturbed_app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    return "disturbed_app.py:make"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "checks", "step", "mended"),
    [
        ("outages/deletes_before_it_embeds", "a_change_meets", "store.fail(", "store"),
        ("races/a_slow_update_writes_it_back", "on_one_handle", "store.hold(", "store"),
        ("models/new_width_drops_each_write", "another_width", "expect_another_model", "store"),
        ("outages/unreadable_file_is_an_empty_store", "damaged", "expect_damage_to", "layer"),
    ],
)
def test_a_harm_leaves_a_short_test_that_fails_until_it_is_mended(
    app, tmp_path, monkeypatch, fault, checks, step, mended
):
    monkeypatch.setenv("FAULT", fault)
    assert status_of("run", "--store", app, "--out", "out", "-k", checks) == 1
    [test] = (tmp_path / "out/harms").iterdir()
    assert step in test.read_text()
    assert len(test.read_text().splitlines()) < 45
    with pytest.raises(AssertionError):
        runpy.run_path(str(test))["test_it_is_mended"]()
    monkeypatch.setenv("FAULT", mended)
    runpy.run_path(str(test))["test_it_is_mended"]()


@pytest.mark.parametrize(
    ("fault", "step"),
    [
        ("outages/failure_is_cached_as_zeros", "store.fail("),
        ("races/update_writes_a_stale_copy", "hold("),
    ],
)
@pytest.mark.slow
def test_the_fuzzer_disturbs_calls_too(app, tmp_path, monkeypatch, fault, step):
    monkeypatch.setenv("FAULT", fault)
    assert status_of("fuzz", "--store", app, "--examples", "300", "--seed", "0") == 1
    [script] = tmp_path.glob("recallcheck-results/*.py")
    assert step in script.read_text()
