"""What Milvus can do goes by its version, however that is spelt, and its window is no error."""

from contextlib import ExitStack, closing

import pytest

from recallcheck import Page, Traits
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.driver import Address
from recallcheck.targets.custom import CustomTarget
from recallcheck_adapters.milvus import connection

CLOUD = "Zilliz Cloud Vector Database(Compatible with Milvus {})"


@pytest.mark.parametrize(
    ("reported", "product", "version", "orders"),
    [
        ("v2.3.5-lite", "Milvus", "2.3.5", False),
        ("pkg/v2.5.5", "Milvus", "2.5.5", False),
        ("2.6-20260404-31fb3fc", "Milvus", "2.6", False),
        ("unknown-20260608-7ea6e3526", "Milvus", "unknown-20260608-7ea6e3526", False),
        ("v3.0.5", "Milvus", "3.0.5", True),
        ("10.0.0", "Milvus", "10.0.0", True),
        (CLOUD.format("2.6"), "Zilliz Cloud", "2.6", False),
        (CLOUD.format("3.0"), "Zilliz Cloud", "3.0", True),
        ("milvus_lite-3.2.2", "Milvus Lite", "3.2.2", False),
    ],
)
def test_order_by_goes_by_the_version(reported, product, version, orders, monkeypatch):
    monkeypatch.setattr(connection.Link, "call", lambda *_: reported)

    def connected():
        return connection.MilvusConnection(Address("http://127.0.0.1", ["http"]), 1)

    monkeypatch.setattr(connection.pymilvus, "__version__", "3.0.5")
    assert connected().identify() == (product, version)
    assert ("recall_page" not in connected().abilities.lacks) == orders
    assert "deep_pages" in connected().abilities.lacks
    monkeypatch.setattr(connection.pymilvus, "__version__", "2.6.0")
    assert "recall_page" in connected().abilities.lacks


class Windowed:
    traits = Traits(durable=False)

    def __init__(self, window, silent):
        self.rows, self.window, self.silent = [], window, silent

    def insert_batch(self, memories):
        self.rows += memories
        self.rows.sort(key=lambda memory: (memory.created_at, memory.memory_id), reverse=True)

    def recall_page(self, user_id, page, page_size):
        if page * page_size > self.window and not self.silent:
            raise ValueError("invalid max query result window")
        return self.rows[: self.window][(page - 1) * page_size : page * page_size]

    def recall_after(self, user_id, cursor, page_size):
        end = int(cursor or 0) + page_size
        return Page(self.rows[end - page_size : end], str(end) if end < len(self.rows) else None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("window", "silent", "stated", "outcome"),
    [
        (16_384, False, True, "passed"),
        (16_384, True, True, "failed"),
        (16_384, False, False, "failed"),
        (10_000, False, True, "failed"),
    ],
)
def test_only_a_stated_window_may_refuse_a_deep_page(window, silent, stated, outcome):
    [check] = [one for one in all_checks() if one.id == "paging.twenty_thousand_memories"]
    with closing(CustomTarget(lambda env: Windowed(window, silent))) as target, ExitStack() as left:
        if stated:
            target._reasons["deep_pages"] = "it has a window"
        assert Judge(target, finds_causes=False).judge(check, left)[0].outcome == outcome
