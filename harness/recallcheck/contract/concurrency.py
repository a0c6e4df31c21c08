"""Parallel writers lose nothing, and of racing conditional writes exactly one wins."""

import asyncio
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from typing import Any, TypeVar

from recallcheck.contract.check import check
from recallcheck.model.values import Memory
from recallcheck.oracle.comparisons import assert_all_there, assert_each_id_once, ids_of
from recallcheck.oracle.contents import expect_contents, listings
from recallcheck.oracle.facts import expect_facts, is_conflict
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import expect_search
from recallcheck.oracle.steps import StoreRaised
from recallcheck.oracle.timeline import directions, read_after
from recallcheck.results.evidence import Anomaly, brief

_T = TypeVar("_T")
_R = TypeVar("_R")
_THREADS = 8


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    """Python switches threads every 5 ms, which would hide most races in a store's own code."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(2e-5)
    pool = ThreadPoolExecutor(_THREADS)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        sys.setswitchinterval(interval)


def _in_parallel(work: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    with _threads() as pool:
        return list(pool.map(work, items))


def _at_once(work: Callable[[int], _R]) -> list[_R]:
    start = threading.Barrier(_THREADS)

    def when_all_are_ready(number: int) -> _R:
        start.wait(60)
        return work(number)

    return _in_parallel(when_all_are_ready, range(_THREADS))


def _on(scene: Scene, handle: Any = None) -> Scene:
    """The same scene for one thread, with a `last_call` of its own."""
    own = copy(scene)
    own.goes_on = False  # what a copy noted would be lost
    own.store = scene.store if handle is None else handle
    return own


def _two_thousand_users(scene: Scene) -> list[list[Memory]]:
    """Batches of five users each, so that a vector can stray both within and between writes."""
    batches: list[list[Memory]] = [[] for _ in range(400)]
    for number in range(2000):
        user = scene.user_named(f"user{number}")
        batches[number // 5] += scene.memories(1 + (number % 9 == 0), user_id=user)
    return batches


def _expect_each_whole(scene: Scene, batches: Sequence[Sequence[Memory]]) -> None:
    def read_back(memory: Memory) -> None:
        own, user = _on(scene), memory.user_id
        if not own.has("search", "ranking"):
            expect_contents(own, user)
            return
        # A custom store's scale is the `scores` group's matter; its order still shows a mix-up.
        expect_search(own, memory.content, user, top_k=3, scores=own.target.view != "custom")

    one_each = {memory.user_id: memory for batch in batches for memory in batch}
    with ThreadPoolExecutor(4) as pool:
        try:
            list(pool.map(read_back, one_each.values()))
        finally:
            pool.shutdown(cancel_futures=True)


def _expect_walks_while(scene: Scene, stable: Sequence[Memory], churn: Callable[[], None]) -> None:
    """Walk while another thread keeps writing. Each step waits until one more write is through."""
    done, wrote, walked = threading.Event(), threading.Event(), list[list[str]]()

    def keep_writing() -> None:
        while not done.is_set():
            churn()
            wrote.set()

    with _threads() as pool:
        writer = pool.submit(keep_writing)
        try:
            for order in directions(scene, "recall_after"):
                cursor, got = None, list[str]()
                while not writer.done() and len(got) < 50 * len(stable):
                    if not wrote.wait(0.1):
                        continue
                    wrote.clear()
                    page = read_after(scene, scene.user, cursor, 10, order)
                    got += ids_of(page.memories)
                    if (cursor := page.next_cursor) is None:
                        break
                if writer.done():
                    break
                walked.append(got)
        finally:
            done.set()
        writer.result()
    for got in walked:  # only now can another read tell a skipped memory from a lost one
        assert_each_id_once(scene, got)
        assert_all_there(scene, scene.user, ids_of(stable), got)


def _expect_one_winner(scene: Scene, handles: Sequence[Any]) -> None:
    for number in range(30):
        key, version = f"key{number // 3}", number % 3

        def race(racer: int, key: str = key, version: int = version) -> bool:
            own = _on(scene, handles[racer % len(handles)])
            try:
                own.call("put", own.user, key, racer, expected_version=version)
            except StoreRaised as raised:
                if not is_conflict(own, raised):
                    raise
                return False
            return True

        winners = [racer for racer, won in enumerate(_at_once(race)) if won]
        scene.last_call = f"{_THREADS} threads: put({key!r}, ..., expected_version={version})"
        if len(winners) != 1:
            anomaly = Anomaly.LOST_UPDATE if winners else Anomaly.VERSION
            detail = f"{len(winners)} of {_THREADS} won"
            raise scene.violation(anomaly, detail, "1 winner", brief(winners))
        scene.reference.put(scene.user, key, winners[0])
    expect_facts(scene)


def _expect_no_version_twice(scene: Scene, handles: Sequence[Any]) -> None:
    def count(racer: int) -> list[tuple[Any, str]]:
        own = _on(scene, handles[racer % len(handles)])
        values = [f"{racer}-{step}" for step in range(6)]
        return [(own.call("put", own.user, "counter", value), value) for value in values]

    written = sorted(pair for pairs in _at_once(count) for pair in pairs)
    versions = [version for version, _ in written]
    scene.last_call = f"{_THREADS} threads: put('counter', ...) 6 times each"
    if versions != list(range(1, len(written) + 1)):
        detail = f"{len(written)} puts gave {len(set(versions))} distinct versions"
        anomaly = (
            Anomaly.VERSION_NUMBERS if len(set(versions)) == len(versions) else Anomaly.LOST_UPDATE
        )
        raise scene.violation(anomaly, detail, f"1 to {len(written)}", brief(versions))
    for _, value in written:
        scene.reference.put(scene.user, "counter", value)
    expect_facts(scene)


class Concurrency:
    @check(tier="full")
    def test_threads_and_tasks_lose_nothing(self, scene: Scene) -> None:
        """2,000 users, written by threads and by asyncio tasks at once, each read back whole."""
        batches = _two_thousand_users(scene)

        def write(batch: list[Memory]) -> list[Memory]:
            return _on(scene).write(batch, "given")

        async def by_tasks() -> list[list[Memory]]:
            return await asyncio.gather(*(asyncio.to_thread(write, one) for one in batches[1::2]))

        with _threads() as pool:
            by_threads = pool.map(write, batches[::2])
            written = [*asyncio.run(by_tasks()), *by_threads]
        _expect_each_whole(scene, written)

    @check(tier="full")
    def test_writers_to_one_user_lose_nothing(self, scene: Scene) -> None:
        """Threads that add to the same user's memories do not overwrite one another."""
        _in_parallel(lambda memory: _on(scene).write([memory], "given"), scene.memories(200))
        expect_contents(scene)

    @check("second_handle", tier="full")
    def test_handles_lose_nothing(self, scene: Scene) -> None:
        """Nor do threads that each have a handle of their own."""
        handles = [scene.second_handle() for _ in range(_THREADS)]
        shares = [scene.memories(25) for _ in handles]
        _at_once(lambda n: [_on(scene, handles[n]).write([one], "given") for one in shares[n]])
        expect_contents(scene)

    @check("replace", tier="full")
    def test_racing_rewrites_leave_one_whole_memory(self, scene: Scene) -> None:
        """Of threads that write one id, one's text stays, with that text's own vector."""
        for memory in scene.memories(12):
            rivals = [scene.rewritten(memory) for _ in range(_THREADS)]
            _in_parallel(lambda rival: _on(scene).call("insert_batch", [rival]), rivals)
            left = {m.content for got in listings(scene, scene.user, 50) for m in got}
            if scene.has("search"):
                hits = scene.call("search", scene.user, scene.query, top_k=50)
                left |= {hit.memory.content for hit in hits}
            winners = [rival for rival in rivals if rival.content in left]
            scene.reference.insert_batch(winners[:1] or rivals[:1])
        expect_contents(scene)
        if scene.has("search", "ranking"):
            expect_search(scene, top_k=12)

    @check("recall_after", "forget", tier="full")
    def test_a_walk_survives_other_writers(self, scene: Scene) -> None:
        """A cursor walk gives each lasting memory once while another thread adds and forgets."""
        stable, passing = scene.write(scene.memories(150)), scene.write(scene.memories(100))
        writer = _on(scene)

        def churn() -> None:
            passing.extend(writer.write(writer.memories(5)))
            writer.forget([passing.pop(writer.rng.randrange(len(passing))) for _ in range(5)])

        _expect_walks_while(scene, stable, churn)

    @check("recall_after", "replace", "given_times", tier="full")
    def test_a_walk_survives_rewrites(self, scene: Scene) -> None:
        """A memory that another thread keeps rewriting is never missing in between."""
        stable, writer = scene.write(scene.memories(150)), _on(scene)

        def churn() -> None:
            writer.write([writer.rewritten(memory) for memory in writer.shuffled(stable)[:50]])

        _expect_walks_while(scene, stable, churn)

    @check("put", "get", "expected_version", tier="full")
    def test_one_conditional_write_wins(self, scene: Scene) -> None:
        """Of threads that expect the same version, one is written and the rest conflict."""
        _expect_one_winner(scene, [scene.store])

    @check("put", "get", "expected_version", "second_handle", tier="full")
    def test_one_conditional_write_wins_across_handles(self, scene: Scene) -> None:
        """The same holds when each thread has a handle of its own."""
        _expect_one_winner(scene, [scene.second_handle() for _ in range(_THREADS)])

    @check("put", "get", tier="full")
    def test_racing_puts_each_get_a_version(self, scene: Scene) -> None:
        """Unconditional puts never conflict, and no two return the same version."""
        _expect_no_version_twice(scene, [scene.store])

    @check("put", "get", "second_handle", tier="full")
    def test_racing_puts_each_get_a_version_across_handles(self, scene: Scene) -> None:
        """The same holds when each thread has a handle of its own."""
        _expect_no_version_twice(scene, [scene.second_handle() for _ in range(_THREADS)])
