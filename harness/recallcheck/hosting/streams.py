"""This process's standard streams: filtering what goes there, and outliving their reader."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any


class _Stream:
    def __init__(self, stream: Any, change: Callable[[str], str]) -> None:
        self._stream, self._change = stream, change

    def write(self, text: Any) -> int:
        changed = text
        if isinstance(text, str):
            changed = self._change(text)
        elif isinstance(text, bytes):
            changed = os.fsencode(self._change(os.fsdecode(text)))
        with self._outliving_the_reader():
            self._stream.write(changed)
        return len(text)

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        with self._outliving_the_reader():
            self._stream.flush()

    @contextmanager
    def _outliving_the_reader(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            pass  # the reader is only slow
        except OSError:
            # What is buffered must go somewhere, or Python's last flush changes the exit status.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())

    @property
    def buffer(self) -> "_Stream":
        return _Stream(self._stream.buffer, self._change)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def filtered(change: Callable[[str], str]) -> Iterator[None]:
    """`sys.stdout` and `sys.stderr` change each text, and drop what cannot be written."""
    with (
        redirect_stdout(_Stream(sys.stdout, change)),
        redirect_stderr(_Stream(sys.stderr, change)),
    ):
        yield


@contextmanager
def unfailing_output(change: Callable[[str], str] = str) -> Iterator[None]:
    """For a whole command, whose status and files must not depend on anyone's reading."""
    # A standard descriptor that is closed would go to the next file that is opened.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115
    with filtered(change):
        try:
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()


def divert_descriptors(log: int) -> None:
    """From now on only `sys.stdout` and `sys.stderr` reach the user. The rest goes to `log`."""
    for descriptor, name in (1, "stdout"), (2, "stderr"):
        old = getattr(sys, name)
        setattr(sys, name, os.fdopen(os.dup(descriptor), "w", 1, old.encoding, old.errors))
        os.dup2(log, descriptor)
