"""A copy of this process, which need not import anything again. It is handled like a `Popen`.

That takes a quarter off a run on the memory fake.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from recallcheck.runtime.signals import STOP_SIGNALS


def may_fork() -> bool:
    return (
        # A lock that another thread holds would stay held in the copy. macOS's libraries have some.
        sys.platform == "linux"
        and threading.active_count() == 1
        # If children are reaped unasked, multiprocessing never sees one end.
        and signal.getsignal(signal.SIGCHLD) != signal.SIG_IGN
        # Under `python -m`, a user's chromadb.py would be taken for the client.
        and (sys.flags.safe_path or Path(sys.path[0]).resolve() != Path.cwd())
    )


class Fork:
    """It has a session of its own, writes to `log`, and ends with the status that `job` returns."""

    def __init__(self, job: Callable[[], int], variables: Mapping[str, str], log: Path) -> None:
        # Until the copy has dropped our handlers, they would swallow a signal to stop it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)

        def live() -> None:
            os.setsid()
            os.environ.update(variables)
            with log.open("wb") as output:
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            sys.exit(int(job()))

        process = multiprocessing.get_context("fork").Process(target=live)
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._process, self.terminate, self.kill = process, process.terminate, process.kill

    def poll(self) -> int | None:
        return self._process.exitcode
