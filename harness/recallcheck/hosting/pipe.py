"""A child process and its end, and JSON-RPC 2.0 with one, a message a line."""

import io
import json
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from itertools import count
from typing import Any

import psutil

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
# What these run is no process of theirs, and has an environment of its own.
_RELAYS = ("docker", "docker-compose", "podman", "nerdctl", "kubectl", "ssh")


class CommandFailed(EngineUnavailable):
    """The command died, hung or broke the protocol, and has been stopped."""


class Child:
    """A process under a lease. Its first failure stops it, and is told with the end of its log."""

    def __init__(
        self,
        argv: Sequence[str],
        folder: str,
        name: str,
        scrub: Scrub,
        env: Mapping[str, str] | None = None,
        logs_output: bool = False,
    ) -> None:
        """With `logs_output` it is not spoken to on its pipes, and all that it writes is log."""
        self.name, self._scrub, self._logs_output = name, scrub, logs_output
        self.failure: str | None = None
        self.failed = Future[None]()
        self._writing, self._failing, self._log = threading.Lock(), threading.RLock(), b""
        self._stopped = self._is_given_time = False
        self._reader: threading.Thread | None = None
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
                    stderr=subprocess.STDOUT if logs_output else subprocess.PIPE,
                    env=env,
                    cwd=folder,
                    start_new_session=True,
                )
            except OSError as error:
                raise CommandFailed(f"{name} could not be run: {error.strerror}") from None
            if lease is not None:  # so that the next sweep stops it, if this process is killed
                record_process(lease, self._child.pid, signal.SIGKILL)
            self._logger = threading.Thread(target=self._keep_log, daemon=True)
            self._logger.start()
            threading.Thread(target=self._await_exit, daemon=True).start()
            self._stack = stack.pop_all()

    def passes_on(self, variable: str, value: str | None) -> bool:
        """Whether it, and all that it has started, are seen to run with this value."""
        try:
            family = [first := psutil.Process(self._child.pid), *first.children(recursive=True)]
        except psutil.Error:
            return False
        for process in family:
            try:
                if process.name() in _RELAYS or process.environ().get(variable) != value:
                    return False
            except psutil.NoSuchProcess:
                continue
            except psutil.AccessDenied:
                return False
        return True

    def write(self, line: bytes) -> None:
        assert self._child.stdin is not None
        with self._writing, suppress(OSError, ValueError):  # the reader says how it ended
            left = memoryview(line)
            while left:
                left = left[self._child.stdin.write(left) :]

    def read_lines(self, deliver: Callable[[bytes], str | None]) -> None:
        """From now on, in a thread. `deliver` says what is wrong with a line, if anything is."""
        reader = threading.Thread(target=self._read, args=[deliver], daemon=True)
        reader.start()
        self._reader = reader

    def _read(self, deliver: Callable[[bytes], str | None]) -> None:
        with io.BufferedReader(self._child.stdout, 1 << 16) as lines:  # type: ignore[type-var]
            while line := lines.readline(LINE_BYTES + 1):
                if len(line) > LINE_BYTES:
                    self.fail(f"wrote a line of over {LINE_BYTES:,} bytes")
                    return
                if not line.isspace() and (fault := deliver(line)) is not None:
                    self.fail(f"{fault}: {self.quote(line)}")
                    return
        self._ended()

    def _await_exit(self) -> None:
        """A process that it started may hold the pipe open after its own end."""
        self._child.wait()
        if self._reader is not None:
            self._reader.join(_EXIT_SECONDS)
        self._ended()

    def _ended(self) -> None:
        try:
            how = ending(self._child.wait(_EXIT_SECONDS))
        except subprocess.TimeoutExpired:
            how = "closed its standard output"
        if not self._stopped and not self._is_given_time:
            self.fail(self._ending(how))

    def _ending(self, how: str) -> str:
        return how

    def _keep_log(self) -> None:
        log = self._child.stdout if self._logs_output else self._child.stderr
        assert log is not None
        with log:
            while piece := log.read(1 << 16):
                self.log(piece)

    def log(self, piece: bytes) -> None:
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
        """Stop it, and give this as the reason, unless it has failed before."""
        with self._failing:
            if self.failure is None:
                self._signal(signal.SIGKILL)
                self._logger.join(1)
                self.failure = self.with_log(what)
            if not self.failed.done():
                self.failed.set_result(None)
            return CommandFailed(self.failure)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives that for zombies
            if not self._stopped:  # after which the group's id may become another's
                os.killpg(self._child.pid, number)
        self._stopped |= number == signal.SIGKILL

    def close(self, seconds: float | None = None) -> None:
        """Given `seconds`, it and all that it started have that long to end after SIGTERM."""
        assert self._child.stdin is not None
        with uninterrupted(), self._stack:
            with self._failing:
                self.failure = self.failure or f"{self.name} has been closed"
                self._is_given_time = seconds is not None
            self._child.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(0 if self._logs_output else _EXIT_SECONDS)
            self._signal(signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(seconds or _EXIT_SECONDS)
                self._logger.join(seconds or 0)  # a wrapper may end before the server under it
            self._signal(signal.SIGKILL)
            self._child.wait()
            self.fail("has been closed")


class Pipe(Child):
    """Any thread may ask. After the first failure, every request raises that same error."""

    def __init__(self, argv: Sequence[str], folder: str, name: str, scrub: Scrub) -> None:
        self._ids, self._waiting = count(1), dict[int, tuple[str, Future[dict[str, Any]]]]()
        super().__init__(argv, folder, name, scrub)
        self.read_lines(self._deliver)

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
        self.write(line)
        try:
            return future.result()
        except KeyboardInterrupt:  # or the clean-up would wait behind the same call
            self.fail("was interrupted")
            raise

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

    def _ending(self, how: str) -> str:
        unanswered = [method for method, _ in self._waiting.copy().values()]
        return f"{how} before it answered {unanswered[0]}" if unanswered else how

    def fail(self, what: str) -> CommandFailed:
        """It also ends every request with this."""
        with self._failing:
            error = super().fail(what)
            while self._waiting:
                self._waiting.popitem()[1][1].set_exception(CommandFailed(self.failure))
            return error
