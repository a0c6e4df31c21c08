"""Acknowledged puts, rewrites and deletes survive whatever happens to the handle or the server."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count

from recallcheck.contract.check import check
from recallcheck.model.errors import EngineUnavailable
from recallcheck.oracle.contents import expect_contents
from recallcheck.oracle.facts import delete, expect_facts, put, set_fact
from recallcheck.oracle.restarts import once_it_answers, server_down, server_paused
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import expect_search, opposite_query
from recallcheck.oracle.steps import StoreRaised, Violation
from recallcheck.oracle.vectors import spread
from recallcheck.results.evidence import Anomaly, Harm

_CRASH = ("second_handle", "restart")
_TIMEOUT = 3.0
_LATE = 4.0  # what a busy machine may add to a time-out


def _history(scene: Scene, user: str) -> Iterator[None]:
    """Every kind of write that the store has, pausing after each. The last is a delete."""
    if scene.has("facts"):
        for key in ("kept", "kept", "deleted"):
            set_fact(scene, key, scene.text(), user)
            yield
        if scene.has("put", "get", "ttl"):
            put(scene, "brief", 1, user, ttl=60)
        if scene.has("delete"):
            delete(scene, "deleted", user)
            yield
    if scene.has("insert_batch"):
        metadata = {"topic": "pets"} if scene.has("metadata") else {}
        first, second, *_ = scene.write(scene.ladder(spread(5), user_id=user, metadata=metadata))
        yield
        if scene.has("replace"):
            scene.write([scene.rewritten(first, scene.at(-0.3))])
            yield
        if scene.has("forget"):
            scene.forget([second])
            yield


def _write_history(scene: Scene) -> list[str]:
    users = [scene.user_named("gone"), scene.user]
    for user in users:
        list(_history(scene, user))
    if scene.has("forget_user"):
        scene.forget_user(users[0])
    return users


def _expect_intact(scene: Scene, users: list[str]) -> None:
    def memories() -> None:
        expect_contents(scene, *users)
        for user in users if scene.has("search", "ranking") else ():
            expect_search(scene, user=user, top_k=3)

    parts = [memories] * scene.has("insert_batch")
    parts += [lambda: expect_facts(scene, *users)] * scene.has("facts")
    scene.each(parts, lambda part: part())


def _expect_intact_on_a_new_handle(scene: Scene, users: list[str]) -> None:
    def attempt() -> None:
        scene.store = scene.second_handle()
        _expect_intact(scene, users)

    scene.close_all()
    once_it_answers(scene, attempt)
    scene.clock.advance(60)  # deadlines and versions carry on from before
    if scene.has("facts"):
        set_fact(scene, "kept", "later", users[-1])
    if scene.has("insert_batch"):
        scene.write(scene.ladder([0.8], user_id=users[-1]))
    _expect_intact(scene, users)


def _expect_survival(scene: Scene, how: str) -> None:
    users = _write_history(scene)
    with server_down(scene, how):
        pass
    _expect_intact_on_a_new_handle(scene, users)


def _expect_unavailable_in_time(scene: Scene, users: list[str]) -> None:
    """Ours raise EngineUnavailable. A custom store raises anything, but gives no wrong answer."""
    started = time.monotonic()
    try:
        _expect_intact(scene, users)
    except EngineUnavailable:
        if (
            took := time.monotonic() - started
        ) > _TIMEOUT + _LATE and scene.target.view != "custom":
            raise scene.violation(
                Anomaly.HUNG, f"a time-out of {_TIMEOUT:g} s took {took:.1f} s", method="A read"
            ) from None
    except StoreRaised as raised:
        if scene.target.view != "custom":
            detail = "the error is not EngineUnavailable"
            raise scene.violation(Anomaly.ERROR_TYPE, detail, got=raised.evidence.detail) from None
    except Violation as wrong:
        if wrong.harm is Harm.LOSS:  # nothing is lost: the outage passed for an empty answer
            raise scene.violation(Anomaly.SILENT_OUTAGE, wrong.evidence.detail) from None
        raise
    else:
        if scene.target.view != "custom":
            raise scene.violation(
                Anomaly.SILENT_OUTAGE, "the store answered with no server behind it"
            )


class Durability:
    @check("second_handle")
    def test_writes_survive_a_reopen(self, scene: Scene) -> None:
        """After every handle is closed, a new one has it all, and no deleted row is back."""
        _expect_intact_on_a_new_handle(scene, _write_history(scene))

    @check("second_handle", "new_process")
    def test_writes_survive_a_new_process(self, scene: Scene) -> None:
        """A new interpreter reads it all, so none of it lives in this one."""
        users = _write_history(scene)
        scene.close_all()
        opposite_query(scene)  # planted now, since the other process gets a copy of the embedder
        with scene.target.interpreter.handle(scene.opened.elsewhere, scene.env) as handle:
            scene.store = handle
            scene.marks.add("process")
            _expect_intact(scene, users)

    @check(*_CRASH, tier="full")
    def test_writes_survive_a_restart(self, scene: Scene) -> None:
        """The server is shut down in good order and started again."""
        _expect_survival(scene, "stop")

    @check(*_CRASH, tier="full")
    def test_writes_survive_a_new_server_on_the_old_data(self, scene: Scene) -> None:
        """A new container on the old volume, or a new process on the old folder, has it all."""
        _expect_survival(scene, "discard")

    @check(*_CRASH, tier="full")
    def test_acknowledged_writes_survive_sigkill(self, scene: Scene) -> None:
        """The server is killed amid a stream of writes. Only the one in flight may be lost."""
        scene.store = scene.second_handle(_TIMEOUT * 3)
        settled: list[str] = []
        under_way, killed = threading.Event(), threading.Event()

        def stream() -> None:
            # Each round has a user of its own, so the one that the kill cuts can be left out.
            for number in count():
                user = scene.user_named(f"round{number}")
                for _ in _history(scene, user):
                    if killed.is_set():
                        return
                settled.append(user)
                if len(settled) >= 10:
                    under_way.set()

        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(stream)
            try:
                while not under_way.wait(0.05):
                    if writer.done():
                        writer.result()
                with server_down(scene, "kill"):
                    killed.set()
                    wait([writer], timeout=30)
            finally:
                killed.set()
            with suppress(EngineUnavailable, StoreRaised):
                writer.result()
        scene.observed["acknowledged_rounds"] = len(settled)
        _expect_intact_on_a_new_handle(scene, settled)

    @check(*_CRASH, tier="full")
    def test_a_dead_server_is_an_error_until_it_is_back(self, scene: Scene) -> None:
        """A call raises within its time-out, not "no memories". Then the same handle works."""
        users = _write_history(scene)
        scene.store = scene.second_handle(_TIMEOUT)
        once_it_answers(scene, lambda: _expect_intact(scene, users))
        with server_down(scene, "kill"):
            _expect_unavailable_in_time(scene, users)
        once_it_answers(scene, lambda: _expect_intact(scene, users))

    @check(*_CRASH, tier="full")
    def test_a_paused_server_is_an_error_until_it_is_back(self, scene: Scene) -> None:
        """A call gives up within its time-out. Then the same handle works."""
        users = _write_history(scene)
        scene.store = scene.second_handle(_TIMEOUT)
        once_it_answers(scene, lambda: _expect_intact(scene, users))
        with ThreadPoolExecutor(1) as pool:
            with server_paused(scene):
                caller = pool.submit(_expect_unavailable_in_time, scene, users)
                wait([caller], timeout=_TIMEOUT + _LATE + 1)
                # A custom store's time-out is its own affair: it may answer after the pause.
                hung = not caller.done() and scene.target.view != "custom"
            if hung:
                detail = f"a call with a time-out of {_TIMEOUT:g} s did not return"
                raise scene.violation(Anomaly.HUNG, detail, method="A read")
            caller.result()
        once_it_answers(scene, lambda: _expect_intact(scene, users))
