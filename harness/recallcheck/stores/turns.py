"""Keeps an edit, which reads before it writes, apart from other writes to the same owner."""

import os
import threading
import time
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from recallcheck.model.errors import EngineUnavailable
from recallcheck.stores import file_system as files

_STRIPES = 16  # a batch of many users holds a file open for each


class Turns:
    """Plain writes to an owner run together, and an edit runs alone.

    That holds on one handle and, given the collection's name, on every handle under this home.
    """

    def __init__(self, collection_name: str | None) -> None:
        self._changed = threading.Condition()
        self._writers: Counter[bytes] = Counter()
        self._edited: set[bytes] = set()
        self._name = collection_name
        self._folder = files.home() / "locks"
        if collection_name is not None:
            _discard_unheld(self._folder)

    @contextmanager
    def writing(self, owners: Collection[bytes]) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._edited.isdisjoint(owners))
            self._writers.update(owners)
        try:
            with self._among_handles(owners, shared=True):
                yield
        finally:
            with self._changed:
                self._writers -= Counter(owners)
                self._changed.notify_all()

    @contextmanager
    def editing(self, owner: bytes) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: owner not in self._edited)
            self._edited.add(owner)  # at once, so that a stream of writes cannot starve it
        try:
            with self._changed:
                self._changed.wait_for(lambda: owner not in self._writers)
            with self._among_handles([owner], shared=False):
                yield
        finally:
            with self._changed:
                self._edited.remove(owner)
                self._changed.notify_all()

    @contextmanager
    def _among_handles(self, owners: Collection[bytes], shared: bool) -> Iterator[None]:
        """The server's address is no part of a lock's name, since one server has many."""
        if self._name is None:
            yield
            return
        with ExitStack() as held:
            with files.plain_errors(self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
                # One order for all, so that overlapping batches cannot deadlock.
                for stripe in sorted({zlib.crc32(owner) % _STRIPES for owner in owners}):
                    lock = self._folder / f"{self._name}-{stripe}"
                    # Whoever waits holds the queue, so that those who come later cannot starve it.
                    with _locked(lock.with_suffix(".queue"), shared=False):
                        held.enter_context(_locked(lock, shared))
            yield


@contextmanager
def _locked(path: Path, shared: bool) -> Iterator[None]:
    """The system frees the lock however its holder ends. Its file goes with the last holder."""
    deadline = time.monotonic() + files.LOCK_SECONDS
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            if _take(descriptor, shared):
                try:
                    yield
                finally:
                    _let_go(descriptor, path)
                return
        finally:
            os.close(descriptor)
        if time.monotonic() > deadline:
            raise EngineUnavailable(
                f"another handle kept {path} locked for {files.LOCK_SECONDS:g} s"
            )
        time.sleep(files.POLL_SECONDS)


def _take(descriptor: int, shared: bool) -> bool:
    import fcntl  # filelock has no shared lock, and Windows, where `report` runs, has no fcntl

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    # A lock on a file that its last holder has removed excludes no one.
    return os.fstat(descriptor).st_nlink > 0


def _let_go(descriptor: int, path: Path) -> None:
    import fcntl

    with suppress(OSError):
        if _take(descriptor, shared=False):
            path.unlink()
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if a fork has the file open


def _discard_unheld(folder: Path) -> None:
    """Remove the files of holders that were killed."""
    for path in folder.glob("recallcheck_*"):
        with suppress(OSError), path.open("r+b") as file:
            _let_go(file.fileno(), path)
