"""The time limit on calls into a user's code, from whichever thread they are made."""

import contextvars
import multiprocessing
import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from types import FrameType
from typing import Any

from recallcheck.hosting.dependencies import last_progress
from recallcheck.hosting.loop import EventLoop

__tracebackhide__ = True

CALL_SECONDS = 300.0
FACTORY = "the factory"
_SLOW_SECONDS = 10.0  # or half the limit, if that is less
_LEAST_SECONDS = 0.25
_MARGIN = 4  # times as long as the store's own pace would take
_MOST_LIMITS = 10  # that progress can add up to, or one for each memory: a loop may ask without end
_STUCK_SECONDS = 10.0  # for a call to give way once it has been interrupted
_EXIT_SECONDS = 5  # for a process to end by itself, once its work is done
_HAS_ALARM = hasattr(signal, "setitimer")
_DEBUGGERS = ("bdb", "pdb", "_pydevd_bundle.pydevd_frame")

# Set in a process whose parent reports its end. Only such a one may end to escape a call.
supervised = threading.Event()


class Hung(BaseException):
    """Not an Exception, so that a retry loop in the store cannot swallow it."""

    def __init__(self, message: str, method: str = "") -> None:
        super().__init__(message)
        self.method = method


class NotWaitedFor(Hung):
    """A call was given up on account of an earlier hang. That proves nothing about this call."""


def say_on_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def limit_exit() -> None:
    """In a child whose work is done, and whose parent does not go by its exit status.

    Python waits at its exit for a store's threads, executors, processes and atexit hooks. With no
    handler, the alarm ends the process whatever holds it up.
    """
    for process in multiprocessing.active_children():
        process.terminate()
    if _HAS_ALARM:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_EXIT_SECONDS)


@dataclass(eq=False)
class _Call:
    method: str
    seconds: float
    started: float
    name_after: float
    size: int

    @property
    def progressed(self) -> float:
        """When it began, or last asked our embedder or model for something new."""
        latest = self.started + self.seconds * (max(self.size, _MOST_LIMITS) - 1)
        return min(max(self.started, last_progress()), latest)

    def left(self) -> float:
        return self.progressed + self.seconds - time.monotonic()

    def __str__(self) -> str:
        now = time.monotonic()
        idle = f"{now - self.progressed:.0f} s of {round(self.seconds, 2):g} s with no progress"
        return idle if self.progressed == self.started else f"{now - self.started:.0f} s, {idle}"


class Caller:
    """Makes the calls of one store, and remembers which of its methods have hung."""

    def __init__(self, seconds: float | None, say: Callable[[str], None]) -> None:
        self.seconds, self._say = seconds or CALL_SECONDS, say
        self.loop = EventLoop()
        self.hangs = 0
        self._slowest: dict[str, float] = {}  # of the calls that returned
        self._largest: dict[str, tuple[int, float]] = {}  # batch that returned, and its seconds
        self._hung: dict[str, int] = {}  # how often each has been given up in a row since
        self._left_behind: list[threading.Thread] = []
        self._running: set[_Call] = set()
        self._local, self._closed = threading.local(), threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def call(
        self, method: str, function: Callable[[], Any], briefly: bool = False, size: int = 1
    ) -> Any:
        """`size` is the number of memories in its batch."""
        brief = briefly or method in self._hung
        seconds = self._patience(method) if brief else self.seconds
        seconds = max(seconds, self._at_its_pace(method, size))
        call = _Call(method, seconds, time.monotonic(), min(_SLOW_SECONDS, self.seconds / 2), size)
        late = f"{method} did not return within {round(seconds, 2):g} s"
        hung = Hung(late, method)
        if brief:
            hung = NotWaitedFor(f"{late}, and was given no longer since the store has hung", method)
        elif any(thread.is_alive() for thread in self._left_behind):
            hung = NotWaitedFor(f"{late}, and may wait for a call that hung earlier", method)
        self._running.add(call)
        try:
            if threading.current_thread() is threading.main_thread() and _HAS_ALARM:
                with _alarm(call, hung):
                    returned = function()
            else:
                returned = self._by_proxy(function, call, hung)
        except Hung:
            self._running.discard(call)
            self.hangs += 1
            if not briefly:
                self._hung[method] = self._hung.get(method, -1) + 1
            self._left_behind += filter(None, [self.loop.recover()])
            raise
        finally:
            self._running.discard(call)
        took = time.monotonic() - call.started
        self._slowest[method] = max(self._slowest.get(method, 0), took)
        if size >= self._largest.get(method, (0, 0))[0]:
            self._largest[method] = size, took
        if method in self._hung:
            self._hung[method] = 0
        return returned

    def forgive(self) -> None:
        """Give each method its whole time again."""
        self._hung.clear()

    def _at_its_pace(self, method: str, size: int) -> float:
        """Enough for a batch, by the largest so far, in which a call's fixed cost counts least."""
        memories, seconds = self._largest.get(method, (1, 0))
        return _MARGIN * size * seconds / memories if size > 1 else 0

    def _patience(self, method: str) -> float:
        """Enough for what the method has taken before, and less each time that it is in vain."""
        first = min(max(self.seconds / 30, 1), self.seconds / 2)
        shrunk = max(first * 0.5 ** self._hung.get(method, 0), _LEAST_SECONDS)
        return min(max(shrunk, _MARGIN * self._slowest.get(method, 0)), self.seconds)

    def _by_proxy(self, function: Callable[[], Any], call: _Call, hung: Hung) -> Any:
        """Only the main thread can be interrupted, so any other has a thread to leave behind.

        It is always the same one, since a store may keep a connection for each thread.
        """
        proxy = vars(self._local).get("proxy") or _Proxy()
        self._local.proxy = proxy
        future: Future[Any] = Future()
        proxy.jobs.put((future, contextvars.copy_context(), function))
        while (left := call.left()) > 0:
            if wait([future], min(left, threading.TIMEOUT_MAX)).done:
                return future.result()
        self._left_behind.append(proxy.thread)
        del self._local.proxy
        raise hung

    def _watch(self) -> None:
        while not self._closed.wait(min(1, self.seconds / 10)):
            for call in self._running.copy():
                spent = time.monotonic() - call.started
                if spent < min(call.name_after, call.seconds) or _debugging():
                    continue
                if call.left() < -_STUCK_SECONDS and supervised.is_set():
                    self._say(
                        f"{call.method} did not return within {call.seconds:g} s, "
                        "and could not be interrupted"
                    )
                    os._exit(3)
                if spent > call.name_after:
                    call.name_after *= 3
                    self._say(f"Waiting for {call.method}: {call}")

    def close(self) -> None:
        self._closed.set()
        self.loop.close()


class _Proxy:
    """Its thread ends once it is dropped, and unlike an executor's never holds up the exit."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[Any] = SimpleQueue()
        self.thread = threading.Thread(target=_do, args=[self.jobs], daemon=True)
        self.thread.start()
        weakref.finalize(self, self.jobs.put, None)


def _do(jobs: SimpleQueue[Any]) -> None:
    for future, context, function in iter(jobs.get, None):
        try:
            future.set_result(context.run(function))
        except BaseException as error:
            future.set_exception(error)


def _debugging() -> bool:
    """Whether any thread stands at a debugger's prompt."""
    frame: Any
    for frame in sys._current_frames().values():
        while frame is not None:
            if frame.f_globals.get("__name__") in _DEBUGGERS:
                return True
            frame = frame.f_back
    return False


@contextmanager
def _alarm(call: _Call, hung: Hung) -> Iterator[None]:
    outer, interval = signal.getitimer(signal.ITIMER_REAL)  # such as pytest-timeout's
    if 0 < outer <= call.seconds:
        yield
        return
    started, rang = time.monotonic(), list[bool]()

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal outer
        if (left := call.left()) > 0 and not rang:  # it has made progress
            until_outer = outer - (time.monotonic() - started) if outer else left
            signal.setitimer(
                signal.ITIMER_REAL, min(left, until_outer) if until_outer > 0 else left, 1
            )
            if until_outer <= 0 and callable(before):
                outer = 0
                before(number, frame)
        elif not _debugging() and "bdb" not in getattr(sys.gettrace(), "__module__", ""):
            rang.append(True)
            raise hung

    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        # It rings again, for a store whose own clean-up then hangs too.
        signal.setitimer(signal.ITIMER_REAL, call.seconds, 1)
        yield
    except Exception:
        if not rang:  # otherwise the store has made an error of its own out of it
            raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
        if outer:
            left = max(outer - (time.monotonic() - started), 1e-3)
            signal.setitimer(signal.ITIMER_REAL, left, interval)
    if rang:
        raise hung
