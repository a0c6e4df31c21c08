"""An engine's index may miss a row in one run and not in the next."""

from contextlib import ExitStack, closing
from itertools import count

import pytest

from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.results.words import describe
from recallcheck.stores.native import NativeStore
from recallcheck.targets.engine import EngineTarget

pytestmark = pytest.mark.integration
[REOPEN] = [one for one in all_checks() if one.id == "durability.writes_survive_a_reopen"]


@pytest.fixture
def verdict_with(server_of, monkeypatch):
    """Chroma's verdict when the best rows are out of reach in the nth attempts."""

    def verdict(*spoilt, rows=1):
        search, create = NativeStore.search, EngineTarget._create
        numbers, attempts = count(1), []

        def missing(store, *given, **more):
            return search(store, *given, **more)[rows * (attempts[-1] in spoilt) :]

        def creating(*given):
            attempts.append(next(numbers))
            return create(*given)

        monkeypatch.setattr(NativeStore, "search", missing)
        monkeypatch.setattr(EngineTarget, "_create", creating)
        target = EngineTarget(server_of("chroma"), "native", False)
        with closing(target), ExitStack() as cleanup:
            return Judge(target).judge(REOPEN, cleanup)[0]

    return verdict


def test_a_miss_that_does_not_repeat_is_shown_as_varying(verdict_with):
    verdict = verdict_with(1)
    assert (verdict.outcome, verdict.varying) == ("drift", True)
    assert "now and then" in describe(verdict, "").title


def test_a_miss_that_repeats_is_held_to_the_baseline_and_is_no_loss(verdict_with):
    verdict = verdict_with(1, 2)
    assert (verdict.outcome, verdict.varying) == ("drift", False)
    assert (verdict.anomaly, verdict.harm) == ("missed", "wrong")
    assert "missing" in verdict.observed["first_try"]


def test_an_index_that_loses_everything_once_is_not_put_down_to_luck(verdict_with):
    verdict = verdict_with(1, rows=1000)
    assert (verdict.outcome, verdict.varying, verdict.harm) == ("drift", False, "wrong")
