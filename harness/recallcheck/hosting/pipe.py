"""JSON-RPC 2.0 with a child process, one message a line, and the end of that process."""

import io
import json
import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from itertools import count
from typing import IO, Any

from recallcheck.hosting.endpoint import NotCarried
from recallcheck.hosting.secrets import Scrub
from recallcheck.model.errors import EngineUnavailable
from recallcheck.runtime.cleanup import holding
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.process import ending, record_process
from recallcheck.runtime.signals import uninterrupted

__tracebackhide__ = True

LINE_BYTES = 64 * 1024 * 1024
_LOG_BYTES, _LOG_LINES = 8192, 15
_EXIT_SECONDS = 2.0  # once its input has ended, and again after SIGTERM


class CommandFailed(EngineUnavailable):
    """The command died, hung or broke the protocol, and has been stopped."""


class Pipe:
    """Any thread may ask. After the first failure, every request raises that same error."""

    def __init__(self, argv: Sequence[str], folder: str, name: str, scrub: Scrub) -> None:
        self.name, self._scrub = name, scrub
        self.failure: str | None = None
        self._ids, self._waiting = count(1), dict[int, tuple[str, Future[dict[str, Any]]]]()
        self._writing, self._failing, self._log = threading.Lock(), threading.RLock(), b""
        self._stopped = False
        with ExitStack() as stack, uninterrupted():
            lease = None
            with suppress(EngineUnavailable):  # as a store needs no home that it can write
                lease = stack.enter_context(holding(Lease.temporary()))
            try:
                # In a session of its own, whatever it starts can be stopped with it.
                self._child = subprocess.Popen(
                    argv,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=folder,
                    start_new_session=True,
                )
            except OSError as error:
                raise CommandFailed(f"{name} could not be run: {error.strerror}") from None
            if lease is not None:  # so that the next sweep stops it, if this process is killed
                record_process(lease, self._child.pid, signal.SIGKILL)
            self._logger = threading.Thread(target=self._keep_log, daemon=True)
            self._reader = threading.Thread(target=self._read, daemon=True)
            self._logger.start()
            self._reader.start()
            threading.Thread(target=self._await_exit, daemon=True).start()
            self._stack = stack.pop_all()

    def ask(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """The response, which has either `result` or `error`."""
        number = next(self._ids)
        message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        try:
            # In ASCII, since some readers also end a line at U+2028.
            line = json.dumps(message, allow_nan=False, separators=(",", ":")).encode() + b"\n"
        except (TypeError, ValueError) as error:
            raise NotCarried(f"JSON cannot carry this call of {method}: {error}") from None
        if len(line) > LINE_BYTES:
            raise NotCarried(f"this call of {method} is past a line's {LINE_BYTES:,} bytes")
        future: Future[dict[str, Any]] = Future()
        with self._failing:
            if self.failure is not None:
                raise CommandFailed(self.failure)
            self._waiting[number] = method, future
        assert self._child.stdin is not None
        with self._writing, suppress(OSError, ValueError):  # the reader says how it ended
            left = memoryview(line)
            while left:
                left = left[self._child.stdin.write(left) :]
        try:
            return future.result()
        except KeyboardInterrupt:  # or the clean-up would wait behind the same call
            self.fail("was interrupted")
            raise

    def _read(self) -> None:
        with io.BufferedReader(self._child.stdout, 1 << 16) as lines:  # type: ignore[type-var]
            while line := lines.readline(LINE_BYTES + 1):
                if len(line) > LINE_BYTES:
                    self.fail(f"wrote a line of over {LINE_BYTES:,} bytes")
                    return
                if not line.isspace() and (fault := self._deliver(line)) is not None:
                    self.fail(f"{fault}: {self.quote(line)}")
                    return
        self._ended()

    def _deliver(self, line: bytes) -> str | None:
        """What is wrong with the line, if anything is."""
        try:
            response = json.loads(line.decode())
        except (ValueError, RecursionError):
            response = None
        if not isinstance(response, dict) or response.get("jsonrpc") != "2.0":
            return "must log to standard error, but wrote a line that is no JSON-RPC 2.0 in UTF-8"
        if ("result" in response) == ("error" in response):
            return 'must answer with either "result" (null will do) or "error", but wrote'
        number = response.get("id")
        with self._failing:
            if type(number) is not int or number not in self._waiting:
                return 'answered an "id" that no request is waiting under'
            self._waiting.pop(number)[1].set_result(response)
        return None

    def _await_exit(self) -> None:
        """A process that it started may hold the pipe open after its own end."""
        self._child.wait()
        self._reader.join(_EXIT_SECONDS)
        self._ended()

    def _ended(self) -> None:
        try:
            how = ending(self._child.wait(_EXIT_SECONDS))
        except subprocess.TimeoutExpired:
            how = "closed its standard output"
        if not self._stopped:
            unanswered = [method for method, _ in self._waiting.copy().values()]
            self.fail(f"{how} before it answered {unanswered[0]}" if unanswered else how)

    def _keep_log(self) -> None:
        log: IO[bytes] = self._child.stderr  # type: ignore[assignment]
        with log:
            while piece := log.read(1 << 16):
                self._log = (self._log + piece)[-2 * _LOG_BYTES :]

    def quote(self, text: bytes | str) -> str:
        start = text[:2000]
        start = start.decode(errors="replace") if isinstance(start, bytes) else start
        return f"{self._scrub(start).strip()!r:.300}"

    def with_log(self, what: str) -> str:
        if self._logger.is_alive():  # what was logged before an answer may still be in its pipe
            self._logger.join(0.3)
        # Scrubbed before it is cut, or half a password might be left.
        log = self._scrub(self._log.decode(errors="replace"))[-_LOG_BYTES:]
        lines = [f"  {line:.500}" for line in log.splitlines() if line.strip()][-_LOG_LINES:]
        end = "\n".join(["The end of its log:", *lines]) if lines else "Its log is empty."
        return f"{self.name} {what}\n{end}"

    def fail(self, what: str) -> CommandFailed:
        """Stop the command, and end every request with this, unless it has failed before."""
        with self._failing:
            if self.failure is None:
                self._signal(signal.SIGKILL)
                self._logger.join(1)
                self.failure = self.with_log(what)
            while self._waiting:
                self._waiting.popitem()[1][1].set_exception(CommandFailed(self.failure))
            return CommandFailed(self.failure)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives that for zombies
            if not self._stopped:  # after which the group's id may become another's
                os.killpg(self._child.pid, number)
        self._stopped |= number == signal.SIGKILL

    def close(self) -> None:
        assert self._child.stdin is not None
        with uninterrupted(), self._stack:
            with self._failing:
                self.failure = self.failure or f"{self.name} has been closed"
            self._child.stdin.close()
            for number in signal.SIGTERM, signal.SIGKILL:
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(_EXIT_SECONDS)
                self._signal(number)
            self._child.wait()
            self.fail("has been closed")
