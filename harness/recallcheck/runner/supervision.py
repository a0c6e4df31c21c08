"""What each long command does for its process: stop on a signal, and outlive a store's crash."""

import faulthandler
import mmap
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from recallcheck.hosting import calls
from recallcheck.hosting.secrets import PASSWORDS, outside_calls
from recallcheck.hosting.streams import divert_descriptors, unfailing_output
from recallcheck.runtime.process import ending
from recallcheck.runtime.signals import STOP_SIGNALS

_NO_VERDICT = 3
_LOG_BYTES = 8000


@contextmanager
def stop_signals(interrupt: bool = True, ignored: Collection[int] = ()) -> Iterator[list[int]]:
    """The signals received. With `interrupt` they raise KeyboardInterrupt too."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        if number in ignored:
            return
        received.append(number)
        # A second signal must not cut the clean-up that the first one began.
        handling = sys.exception()
        while handling is not None and not isinstance(handling, KeyboardInterrupt):
            handling = handling.__context__
        if interrupt and handling is None:
            raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in STOP_SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, stop))
        yield received


def interrupted(received: list[int]) -> int:
    print("Interrupted.", file=sys.stderr)
    return 128 + (received[0] if received else signal.SIGINT)


def be_supervised(parent: int) -> None:
    """In a child: stop when the parent is gone, and leave it to the parent to report a crash."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    calls.supervised.set()
    threading.Thread(target=watch, daemon=True).start()


def supervised(command: Callable[[], int], urls: Collection[str] = ()) -> int:
    """Run it in a fork, where a store that exits or crashes cannot choose the exit status.

    Both processes return. Call it before anything has started a thread.
    The passwords of `urls` are kept out of the last output of a store that crashes.
    """
    if not hasattr(os, "fork"):
        return command()
    for url in urls:
        PASSWORDS.learn(url)
    with tempfile.TemporaryFile() as log:
        return _in_a_fork(command, log)


def _in_a_fork(command: Callable[[], int], log: IO[bytes]) -> int:
    verdict, parent = mmap.mmap(-1, 2), os.getpid()  # whether there is one, and the status
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no status can be read
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    if not (child := os.fork()):
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        divert_descriptors(log.fileno())  # what is written straight to one cannot be filtered
        faulthandler.enable()
        be_supervised(parent)
        try:
            with unfailing_output(outside_calls):
                status = command()
                _show_end_of(log)
        finally:
            calls.limit_exit()
        verdict[:] = bytes([1, status])
        return status
    with stop_signals(interrupt=False) as received:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        passed_on = 0
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            for number in received[passed_on:]:
                os.kill(child, number)
                passed_on += 1
            time.sleep(0.02)
        if verdict[0]:
            return verdict[1]
        from recallcheck.runtime.cleanup import sweep

        sweep()
    _show_end_of(log)
    if received:
        return interrupted(received)
    how = ending(os.waitstatus_to_exitcode(ended[1]))
    print(f"error: no verdict: the process that ran the store {how}", file=sys.stderr)
    return _NO_VERDICT


def _show_end_of(log: IO[bytes]) -> None:
    from recallcheck.report.terminal import printable

    start = max(os.fstat(log.fileno()).st_size - _LOG_BYTES, 0)
    text = os.pread(log.fileno(), _LOG_BYTES, start).decode(errors="replace")
    if start:
        text = "...\n" + text.partition("\n")[2]  # the line that was cut may hold half a secret
    if text.strip():
        print(printable(PASSWORDS.shown(text.rstrip())), file=sys.stderr)
