"""What the stores ask of the file system: a home, a lock, durable renames and a file's mark."""

import itertools
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs
from filelock import FileLock, Timeout

from recallcheck.model.errors import EngineUnavailable, InvalidInput

LOCK_SECONDS = 60.0
POLL_SECONDS = 0.001
_ATTRIBUTE = "user.recallcheck"


def home() -> Path:
    """Named stores, their locks, and the records of running servers."""
    chosen = os.environ.get("RECALLCHECK_HOME") or platformdirs.user_data_dir("recallcheck")
    return Path(chosen).expanduser().absolute()


@contextmanager
def plain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        culprit = f": {error.filename}" if error.filename not in (None, str(path)) else ""
        raise EngineUnavailable(f"cannot use {path} ({error.strerror or error}{culprit})") from None


def open_regular(path: Path) -> BinaryIO | None:
    """None if there is no file. A device or a pipe must never be taken for a damaged store."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InvalidInput(f"{path} is not a regular file; it was left untouched")
        return path.open("rb")
    except FileNotFoundError:
        return None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep every other handle and process out."""
    _make_directory(path.parent)
    lock_path = _beside(path, "recallcheck-lock")
    lock, deadline = FileLock(lock_path), time.monotonic() + LOCK_SECONDS
    while True:
        # A lock on a file that its last holder has removed excludes no one. If the file opened
        # here still has its name once the lock is held, it is the one that was locked.
        with lock_path.open("ab", buffering=0) as witness, suppress(Timeout):
            lock.acquire(timeout=0)
            if os.fstat(witness.fileno()).st_nlink:
                break
            lock.release()
        if time.monotonic() > deadline:
            raise EngineUnavailable(f"another handle kept {path} locked for {LOCK_SECONDS:g} s")
        time.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


def discard_lock(path: Path) -> None:
    """Remove the lock's file, unless it is held: its holder will then do so."""
    lock_path = _beside(path, "recallcheck-lock")
    lock = FileLock(lock_path, timeout=0)
    with suppress(OSError, Timeout), lock_path.open("rb") as witness:
        # Some releases of filelock remove the file as they let go. They must go first, since
        # after us they would remove the next holder's.
        lock.acquire()
        lock.release()
        with lock:
            if os.fstat(witness.fileno()).st_nlink:
                lock_path.unlink()


def sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def replace(path: Path, parts: Iterable[bytes]) -> None:
    """Give the path these contents, all at once. A new file is its owner's alone to read."""
    discard_draft(path)
    draft = _beside(path, "recallcheck-draft")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(path.stat().st_mode))
            file.writelines(parts)
            sync(file)
        draft.replace(path)
    finally:
        discard_draft(path)
    _discard_mark(path)
    _sync_directory(path.parent)


def discard_draft(path: Path) -> None:
    _beside(path, "recallcheck-draft").unlink(missing_ok=True)


def remove(path: Path) -> None:
    path.unlink()
    _discard_mark(path)
    _sync_directory(path.parent)


def keep_aside(path: Path, data: bytes) -> Path:
    """The caller holds the lock, so no other handle can take the name first."""
    names = (_beside(path, f"damaged-{number}") for number in itertools.count(1))
    aside = next(name for name in names if not os.path.lexists(name))
    replace(aside, [data])
    return aside


def mark(path: Path) -> None:
    """Note, outside its bytes, that we wrote this file, so that it is known even as garbage.

    An extended attribute goes with the file and with no other. Where there are none, a second
    file names it. If neither can be written, the file is merely refused once it is garbage.
    """
    with suppress(OSError), path.open("rb") as file:
        if is_marked(file, path):
            return
        if hasattr(os, "setxattr"):
            with suppress(OSError):
                os.setxattr(file.fileno(), _ATTRIBUTE, b"1")
                return
        _beside(path, "recallcheck-mark").write_bytes(_identity(file))


def is_marked(file: BinaryIO, path: Path) -> bool:
    if hasattr(os, "getxattr"):
        with suppress(OSError):
            return bool(os.getxattr(file.fileno(), _ATTRIBUTE))
    with suppress(OSError):
        return _beside(path, "recallcheck-mark").read_bytes() == _identity(file)
    return False


def _identity(file: BinaryIO) -> bytes:
    """A later file may get the same inode, but not the same birth time or, as a rule, mode."""
    status = os.fstat(file.fileno())
    return f"{status.st_ino} {status.st_mode} {getattr(status, 'st_birthtime', '')}\n".encode()


def _discard_mark(path: Path) -> None:
    _beside(path, "recallcheck-mark").unlink(missing_ok=True)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}.{suffix}")


def _make_directory(directory: Path) -> None:
    if not directory.exists():
        _make_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        _sync_directory(directory.parent)


def _sync_directory(directory: Path) -> None:
    if os.name == "posix":  # elsewhere a directory cannot be opened
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
