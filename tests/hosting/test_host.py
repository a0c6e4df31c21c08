import asyncio
import itertools
import logging
import pickle
import signal
import sys
import threading
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import pytest

from recallcheck import Entry, Hit, Memory, Page, StoreEnv, Traits
from recallcheck.hosting.calls import Hung, NotWaitedFor
from recallcheck.hosting.host import Description, StoreHost, UnusableStore

URL = "postgresql://ann:hunter%402@127.0.0.1:1/db"


@pytest.fixture
def hosted(tmp_path, monkeypatch):
    monkeypatch.setenv("RECALLCHECK_HOME", str(tmp_path))
    with ExitStack() as stack:

        def hosted(source, seconds=0.3, url=None, say=lambda line: None):
            host = stack.enter_context(closing(StoreHost(source, None, seconds, say)))
            folder = stack.enter_context(host.directory())
            env = StoreEnv(
                embedder=None, clock=None, metric="cosine", name="n", directory=folder, url=url
            )
            return lambda: host.open(env)

        yield hosted


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


class Waiting:
    def __init__(self, release):
        self.release = release

    def search(self, hang):
        return self.release.wait() if hang else threading.get_ident()

    load = search


def hang_of(function, *arguments):
    with pytest.raises(Hung) as caught:
        function(*arguments)
    return caught.value


def test_a_hang_is_named_as_it_runs_and_waited_for_once(hosted, release):
    said = []
    store = hosted(lambda env: Waiting(release), 1, say=said.append)()
    first, second = hang_of(store.search, True), hang_of(store.search, True)
    assert (type(first), first.method) == (Hung, "search")
    assert str(first) == "search did not return within 1 s"
    assert said[0].startswith("Waiting for search")
    assert type(second) is NotWaitedFor
    assert "within 0.5 s" in str(second)
    assert "within 0.25 s" in str(hang_of(store.search, True))
    assert store.search(False)


def test_a_store_cannot_swallow_its_time_out(hosted, release):
    class Swallowing:
        def search(self):
            with suppress(BaseException):
                release.wait()

    assert hang_of(hosted(lambda env: Swallowing())().search).method == "search"


def test_another_thread_times_out_and_otherwise_keeps_one_thread(hosted, release):
    store = hosted(lambda env: Waiting(release))()
    with ThreadPoolExecutor(1) as pool:

        def search(hang):
            return pool.submit(store.search, hang).result()

        assert search(False) == search(False)
        assert type(hang_of(search, True)) is Hung
        assert search(False)
    # The thread that was left behind may hold a lock, so this hang may not be load's own.
    assert type(hang_of(store.load, True)) is NotWaitedFor


def test_a_blocked_loop_is_replaced_and_a_sound_one_is_kept(hosted, release):
    class Async:
        async def search(self, how):
            if how == "block":
                release.wait()
            elif how == "await":
                await asyncio.Event().wait()
            elif how == "exit":
                sys.exit(0)
            return asyncio.get_running_loop()

        load = search

    make = hosted(lambda env: Async(), 0.6)
    loop = make().search("")
    hang_of(make().search, "await")
    with pytest.raises(SystemExit):
        make().load("exit")
    assert make().load("") is loop
    hang_of(make().search, "block")
    assert make().load("") is not loop


def test_a_lock_left_held_does_not_hang_the_close(hosted):
    lock = threading.Lock()

    class Locking:
        def search(self):
            lock.acquire()
            lock.acquire()

        def close(self):
            lock.acquire()

    store = hosted(lambda env: Locking())()
    hang_of(store.search)
    store.close()
    assert lock.locked()


def test_the_limit_holds_under_a_longer_alarm_and_puts_it_back(hosted, release):
    before = signal.setitimer(signal.ITIMER_REAL, 1000)
    try:
        hang_of(hosted(lambda env: Waiting(release))().search, True)
        assert signal.getitimer(signal.ITIMER_REAL)[0] > 900
    finally:
        signal.setitimer(signal.ITIMER_REAL, *before)


def test_a_proxy_describes_itself(hosted):
    class Proxy:
        __description__ = Description("Far", Traits(), {"search": frozenset({"top_k"})})

    assert hosted(lambda env: Proxy())().describe() is Proxy.__description__


def test_the_password_does_not_cross_the_host(hosted, capsys, caplog):
    def connect(url):
        raise OSError(2, "no route", url)

    class Telling:
        def __init__(self, env):
            self.env = env

        def search(self):
            print(self.env.url)
            print(unquote(urlsplit(self.env.url).password), file=sys.stderr)
            warnings.warn(self.env.url, stacklevel=1)
            try:
                connect(self.env.url)
            except OSError as cause:
                logging.getLogger("store").exception("at %s", self.env.url)
                error = KeyError(self.env.url)
                error.add_note(self.env.url)
                raise error from ExceptionGroup(self.env.url, [cause])

    with pytest.warns(UserWarning, match="postgresql") as warned, pytest.raises(KeyError) as raised:
        hosted(Telling, 60, URL)().search()
    with pytest.raises(UnusableStore, match="FileNotFoundError") as unusable:
        hosted(lambda env: connect(env.url), 60, URL)()
    shown = [*capsys.readouterr(), caplog.text, str(warned[0].message)]
    for caught in raised, unusable:
        shown += ["".join(traceback.format_exception(caught.value))]
        shown += [str(caught.getrepr(funcargs=True, tbfilter=True))]
    assert all("***" in text for text in shown)
    assert [text for text in shown if "hunter" in text] == []


def test_a_keyword_that_is_not_named_is_not_offered_but_its_method_is_known_to_take_any():
    class Open:
        def search(self, user_id, query, top_k, since=None, **keywords): ...
        def recall_page(self, user_id, page, page_size): ...
        def helper(self, **keywords): ...

    described = Description.of(Open())
    assert described.open_ended == {"search"}
    assert described.methods["search"] & {"since", "until"} == {"since"}


def lazily(items):
    async def rows():
        for item in items:
            yield item

    class Rows:
        def __iter__(self):
            return iter(items)

    return [(item for item in items), rows(), Rows()]


class Answering:
    traits = Traits(ids="assigned")

    def search(self, answer):
        return answer

    recall_page = recall_after = keys = insert_batch = forget = load = search


@pytest.mark.parametrize("kind", range(3), ids=["generator", "async", "iterable"])
def test_a_lazy_answer_is_read_within_the_call_and_must_end(hosted, kind):
    store = hosted(lambda env: Answering(), 30)()
    for method in store.search, store.recall_page, store.keys, store.insert_batch:
        assert method(lazily("ab")[kind]) == ["a", "b"]
        with pytest.raises(RuntimeError, match="does not end"):
            method(lazily(itertools.count())[kind])
    assert store.recall_after(Page(lazily("ab")[kind], "next")) == Page(["a", "b"], "next")


def test_a_lazy_answer_that_blocks_has_hung(hosted, release):
    assert hang_of(hosted(lambda env: Answering())().search, iter(release.wait, True))


def test_a_cursor_that_a_write_returns_is_not_read(hosted):
    class Unassigning(Answering):
        traits = Traits()

    store, cursor = hosted(lambda env: Unassigning())(), itertools.count()
    assert store.forget(cursor) is store.insert_batch(cursor) is cursor


def test_a_long_error_is_cut_and_keeps_its_kind(hosted, capsys, caplog):
    class Loud:
        def search(self):
            print(text := "x" * 1_000_000)
            logging.getLogger("store").error("%s", text)
            raise KeyError(text) from OSError(text)

    with pytest.raises(KeyError, match="1,000,002 characters") as raised:
        hosted(lambda env: Loud(), 30)().search()
    shown = [capsys.readouterr().out, caplog.text, *traceback.format_exception(raised.value)]
    assert len("".join(shown)) < 50_000


def test_the_password_does_not_cross_as_data_and_is_given_back(hosted):
    class Telling:
        def __init__(self, env):
            memory = Memory(user_id="ann", content=env.url, metadata={"hunter@2": [b"hunter@2"]})
            self.answers = [Hit(memory, 1), Entry({env.url}, 1), SimpleNamespace(env=env)]

        def search(self):
            return self.answers

        def recall_after(self, cursor):
            return Page([], None if cursor == "at hunter@2" else "at hunter@2")

    store = hosted(Telling, 60, URL)()
    found, cursor = store.search(), store.recall_after(None).next_cursor
    assert "hunter" not in repr([found, cursor, pickle.loads(pickle.dumps(cursor))])
    assert found[0].memory.user_id == "ann"
    assert store.recall_after(cursor).next_cursor is None


def test_a_password_that_is_also_a_word_of_ours_changes_no_answer(hosted):
    store = hosted(lambda env: Answering(), 60, "postgresql://ann:tea@127.0.0.1:1/db")()
    assert repr(store.load({"drink": ["green tea"]})) == "{'drink': ['green tea']}"
