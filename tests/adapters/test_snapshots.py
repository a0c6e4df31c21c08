"""What a handle on Chroma keeps between calls is never stale, whoever writes."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import pytest

from recallcheck import DeterministicEmbedder, ManualClock, Memory
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.stores import search, snapshots, timeline
from recallcheck.stores.normalized import NormalizedStore
from recallcheck.targets.engine import EngineTarget
from recallcheck_adapters.chroma.driver import ChromaDriver
from recallcheck_adapters.conversions import joined_key

pytestmark = [
    pytest.mark.integration,
    pytest.mark.parametrize("embedded_server", ["chroma"], indirect=True),
]

START = datetime(2025, 1, 1, tzinfo=UTC)


class Handles:
    """A reader whose requests are counted, a writer, and what should be there."""

    def __init__(self, driver, other, monkeypatch):
        self.driver, self.other, self.requests, self.held = driver, other, [], {}
        self.reader, self.writer = (
            NormalizedStore(one, DeterministicEmbedder(4), ManualClock()) for one in (driver, other)
        )
        get = driver._get
        monkeypatch.setattr(driver, "_get", lambda **it: self.requests.append(it) or get(**it))

    def write(self, ids, text, shift=0):
        for one in ids:
            moment = START + timedelta(seconds=ord(one) + shift)
            self.held[one] = Memory(user_id="u", memory_id=one, content=text, created_at=moment)
        self.writer.insert_batch(self.held[one] for one in ids)

    def forget(self, ids):
        self.writer.forget("u", list(ids))
        for one in ids:
            del self.held[one]

    def expect(self, path):
        expected = sorted(self.held.values(), key=lambda memory: memory.created_at)
        if path == "search":
            found = [hit.memory for hit in self.reader.search("u", "q", 99)]
            assert sorted(found, key=lambda memory: memory.created_at) == expected
        elif path == "pages":
            for page in 3, 2, 1:
                wanted = expected[2 * page - 2 : 2 * page]
                assert self.reader.recall_page("u", page, 2, "asc") == wanted
        else:
            steps = [self.reader.recall_after("u", None, 2)]
            while steps[-1].next_cursor:
                steps.append(self.reader.recall_after("u", steps[-1].next_cursor, 2))
            assert [memory for step in steps for memory in step.memories] == expected[::-1]


@pytest.fixture
def room():
    return 10**6


@pytest.fixture
def few():
    return 0


@pytest.fixture
def handles(embedded_server, monkeypatch, room, few):
    monkeypatch.setattr(snapshots, "_FEW", few)
    for module in search, timeline:
        monkeypatch.setattr(module, "_CACHE_BYTES", room)
    with (
        closing(embedded_server.connect()) as first,
        closing(embedded_server.connect()) as second,
        embedded_server.temporary_collection(first, 4, "cosine", "normalized") as driver,
    ):
        handles = Handles(driver, second.driver(driver.collection), monkeypatch)
        handles.write("abcdefgh", "old")
        yield handles


PATHS = pytest.mark.parametrize("path", ["search", "pages", "cursor"])


@PATHS
@pytest.mark.parametrize(("room", "few"), [(10**6, 0), (1500, 0), (10**6, 9), (10**6, 32)])
def test_every_change_shows(handles, path):
    def bare_delete():
        handles.other._rows.delete(ids=[joined_key(b"mu", b"d")])
        del handles.held["d"]

    def start_again():
        handles.writer.forget_user("u")
        handles.held.clear()
        handles.write("cb", "again")

    handles.expect(path)
    for change in (
        lambda: handles.write("b", "the same time, another text"),
        lambda: handles.write("c", "moved to the end", shift=100),
        lambda: handles.write("Az", "new"),
        lambda: handles.forget("az"),
        bare_delete,
        lambda: (handles.forget("e"), handles.write("e", "back", shift=-100)),
        start_again,
    ):
        change()
        handles.expect(path)


@PATHS
def test_without_a_revision_nothing_kept_is_trusted(handles, path):
    for text, shift in ("newer", 100), ("newest", -100):
        handles.write("c", text, shift)
        handles.other._rows.delete(ids=[joined_key(b"mu", b"")])
        handles.expect(path)


@PATHS
def test_a_write_just_after_a_read_of_the_engine_shows_next_time(handles, path, monkeypatch):
    for reads in range(1, 4):
        handles.write("a", f"outdates what is kept {reads}")
        get, left = handles.driver._get, [reads]

        def get_then_write(get=get, left=left, reads=reads, **request):
            found = get(**request)
            left[0] -= 1
            if left[0] == 0:
                handles.write("c", f"between {reads}", shift=100 * (-1) ** reads)
            return found

        with monkeypatch.context() as patch:
            patch.setattr(handles.driver, "_get", get_then_write)
            handles.reader.search("u", "q") if path == "search" else handles.reader.recall_page(
                "u", 1, 2
            )
        assert left[0] <= 0
        handles.expect(path)


def test_a_warm_search_reads_the_revision_and_the_ids(handles):
    handles.expect("search")
    handles.requests.clear()
    handles.expect("search")
    revision, ids = handles.requests
    assert (len(revision["ids"]), ids["include"]) == (1, [])


@pytest.mark.parametrize("few", [32])
def test_a_small_user_costs_one_request_a_read(handles):
    handles.expect("search")
    handles.expect("pages")
    assert len(handles.requests) == 1 + 3


def test_a_warm_walk_lists_nothing(handles):
    handles.expect("cursor")
    handles.requests.clear()
    handles.expect("cursor")
    assert all("where" not in request for request in handles.requests)


def test_a_forgotten_user_leaves_no_row(handles):
    handles.writer.forget_user("u")
    assert handles.driver._rows.count() == 0


def test_the_full_tier_catches_a_stale_snapshot(embedded_server, monkeypatch):
    [check] = [c for c in all_checks() if c.id == "visibility.a_rewrite_shows_on_another_handle"]

    def outcome():
        with closing(EngineTarget(embedded_server, "normalized")) as target, ExitStack() as cleanup:
            target.tier = "full"
            return Judge(target).judge(check, cleanup)[0].outcome

    assert outcome() == "passed"
    monkeypatch.setattr(ChromaDriver, "revision", lambda *_: "always the same")
    assert outcome() == "failed"
