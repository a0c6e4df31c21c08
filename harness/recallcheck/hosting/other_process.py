"""A handle that lives in a new interpreter, which shares nothing with this one but the data.

Run as `python -m THIS_MODULE`, it is that interpreter: it answers pickled calls on its pipes.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import IO, Any, TypeAlias

from recallcheck.hosting.calls import Hung, limit_exit
from recallcheck.hosting.endpoint import watched
from recallcheck.hosting.secrets import SENT
from recallcheck.model.environment import StoreEnv
from recallcheck.runtime.process import python_module

Opener: TypeAlias = Callable[[StoreEnv], AbstractContextManager[Any]]


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


class _Handle:
    def __init__(self, child: "subprocess.Popen[bytes]", env: StoreEnv) -> None:
        assert child.stdin is not None
        assert child.stdout is not None
        self._calls, self._answers, self._env = child.stdin, child.stdout, env

    def ask(self, *messages: object) -> Any:
        for message in messages:
            _send(self._calls, message)
        returned, error = pickle.load(self._answers)
        if error is not None:
            raise error
        return returned

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return watched(self._env, method, lambda *given, **named: self.ask((method, given, named)))


class Interpreter:
    """It starts when it is first asked. With `lasting` it serves one handle after another."""

    def __init__(self, lasting: bool = False) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._lasting = lasting

    @contextmanager
    def handle(self, opener: Opener, env: StoreEnv) -> Iterator[Any]:
        """It gets a copy of the embedder and the clock as they are now."""
        self._child = self._child or subprocess.Popen(
            python_module(__name__),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Python salts hash() anew in each process, unless this pins it.
            env=os.environ | {"PYTHONHASHSEED": "random"},
        )
        with ExitStack() as ending:
            ending.callback(self.close)
            handle = _Handle(self._child, env)
            handle.ask(sys.path, SENT.copy(), (opener, replace(env, _on_cleanup=None)))
            yield handle
            if self._lasting:
                handle.ask(None)  # which closes it
                ending.pop_all()

    def close(self) -> None:
        child, self._child = self._child, None
        if child is None:
            return
        with child:
            try:
                child.communicate(timeout=30)
            except subprocess.TimeoutExpired:
                child.kill()


def handle_in_another_process(opener: Opener, env: StoreEnv) -> AbstractContextManager[Any]:
    return Interpreter().handle(opener, env)


def _portable(error: BaseException) -> BaseException:
    with suppress(Exception):
        if isinstance(copy := pickle.loads(pickle.dumps(error)), Exception | Hung):
            return copy
    return RuntimeError(f"{type(error).__name__}: {error}")


def _serve(calls: IO[bytes], answers: IO[bytes]) -> None:
    sys.path[:] = pickle.load(calls)
    SENT.update(pickle.load(calls))
    with ExitStack() as stack:
        try:
            opener, env = pickle.load(calls)
            store = stack.enter_context(opener(env))
        except Exception as error:
            return _send(answers, (None, _portable(error)))
        _send(answers, (None, None))
        with suppress(EOFError):  # which the store's own clean-up must not take for an error
            while (call := pickle.load(calls)) is not None:
                method, arguments, keywords = call
                try:
                    _send(answers, (getattr(store, method)(*arguments, **keywords), None))
                except (Exception, Hung) as error:
                    _send(answers, (None, _portable(error)))
    return _send(answers, (None, None))


if __name__ == "__main__":
    gc.set_threshold(50_000)  # most of its life is imports, which make no garbage
    _answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the store prints must not end up among the answers
    try:
        with suppress(EOFError):
            while True:
                _serve(sys.stdin.buffer, _answers)
    finally:
        limit_exit()
