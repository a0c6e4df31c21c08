"""A written test that cannot run to its end never passes."""

import pytest

from recallcheck import Memory
from recallcheck.fuzz import replay


def a_refusal_that_no_longer_comes():
    with replay("memory") as store:
        store.unjudged.insert_batch([Memory(memory_id="m01", user_id="ann", content="note")])
        store.expect_found(user="ann")


def test_under_pytest_it_is_skipped_with_the_reason():
    with pytest.raises(pytest.skip.Exception, match="the store accepts a bad memory"):
        a_refusal_that_no_longer_comes()


def test_alone_it_gives_the_reason_and_status_3(monkeypatch, capsys):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    with pytest.raises(SystemExit, match="3"):
        a_refusal_that_no_longer_comes()
    assert "the store accepts a bad memory" in capsys.readouterr().err
