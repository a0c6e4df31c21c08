"""The event loop on which a user's async store is built, called and closed."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from typing import Any

from recallcheck.stores.forwarding import ALL_METHODS

__tracebackhide__ = True

_ANSWER_SECONDS = 1.0  # a loop that runs no callback for this long after a hang is blocked


class EventLoop:
    """One loop, in a thread that starts at the first await: pools and locks belong to a loop."""

    def __init__(self) -> None:
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._lock = threading.Lock()
        self._hosts: bool | None = None  # whether plain calls run on it too, once that is known
        self._owners: dict[int, _Owner] = {}  # by the id of the store, which each keeps alive

    def build(self, make_store: Callable[[], Any]) -> Any:
        """An async store is built and closed on the loop too, as it is in an application.

        Only a store shows whether it is async, so the first may be built twice.
        """
        make_store = partial(self._owned, make_store)
        if self._hosts is not None:
            return self.call(make_store)
        try:
            made = make_store()
        except RuntimeError as error:
            if "event loop" not in str(error):
                raise
            self._hosts = True
            return self.call(make_store)
        store = self._settle(made)
        methods = [getattr(store, name, None) for name in ALL_METHODS]
        is_async = any(
            inspect.iscoroutinefunction(m) or inspect.isasyncgenfunction(m) for m in methods
        )
        self._hosts = is_async
        if not is_async or inspect.isawaitable(made):
            return store
        with suppress(Exception):
            self._settle(store.close())
        try:
            return self.call(make_store)
        except RuntimeError:  # the factory runs a loop of its own, as asyncio.run does
            self._hosts = False
            return self.call(make_store)

    def _owned(self, make_store: Callable[[], Any]) -> Any:
        made = make_store()
        return self._own(made) if inspect.isawaitable(made) else made

    async def _own(self, making: Awaitable[Any]) -> Any:
        owner = _Owner(making)
        store = await owner.store()
        if callable(getattr(store, "close", None)):
            self._owners[id(store)] = owner
        else:
            await owner.close(lambda: None)
        return store

    def closer(self, store: object, close: Callable[[], Any]) -> Callable[[], Any]:
        """What to call in place of a store's `close`, so that it runs in its factory's task."""
        owner = self._owners.pop(id(store), None)
        return close if owner is None else partial(owner.close, close)

    def call(self, function: Callable[[], Any]) -> Any:
        return self._on_loop(function) if self._hosts else self._settle(function())

    def _settle(self, returned: Any) -> Any:
        return self._on_loop(lambda: returned) if inspect.isawaitable(returned) else returned

    def _on_loop(self, function: Callable[[], Any]) -> Any:
        with self._lock:
            if self._running is None:
                loop = asyncio.new_event_loop()
                self._running = loop, threading.Thread(target=_run, args=[loop], daemon=True)
                self._running[1].start()
            future = asyncio.run_coroutine_threadsafe(_called(function), self._running[0])
        try:
            returned, leaving = future.result()
        finally:
            future.cancel()
        if leaving is not None:
            raise leaving
        return returned

    def recover(self) -> threading.Thread | None:
        """After a hang, leave a blocked loop behind and return its thread. A sound loop stays."""
        with self._lock:
            if self._running is None:
                return None
            loop, thread = self._running
            if wait([asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop)], _ANSWER_SECONDS)[0]:
                return None
            self.close()
            return thread

    def close(self) -> None:
        if self._running is not None:
            loop, self._running = self._running[0], None
            self._owners.clear()
            loop.call_soon_threadsafe(loop.stop)


class _Owner:
    """One task for a factory and its store's `close`, as the contexts of anyio require."""

    def __init__(self, making: Awaitable[Any]) -> None:
        self._made, self._closing = asyncio.Future[Any](), asyncio.Future[Callable[[], Any]]()
        self._task = asyncio.create_task(_called(partial(self._live, making)))

    async def _live(self, making: Awaitable[Any]) -> None:
        self._made.set_result(await making)
        if inspect.isawaitable(closed := (await self._closing)()):
            await closed

    async def store(self) -> Any:
        try:
            await asyncio.wait([self._made, self._task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._task.cancel()
            raise
        if not self._made.done():
            await self._end()
        return self._made.result()

    async def close(self, close: Callable[[], Any]) -> None:
        if self._closing.done():  # a task of the store has failed, and cancelled this one
            if inspect.isawaitable(closed := close()):
                await closed
            return
        self._closing.set_result(close)
        await self._end()

    async def _end(self) -> None:
        if (leaving := (await self._task)[1]) is not None:
            raise leaving


async def _called(function: Callable[[], Any]) -> tuple[Any, SystemExit | None]:
    try:
        returned = function()
        return await returned if inspect.isawaitable(returned) else returned, None
    except SystemExit as leaving:  # it would end the loop, and the caller would wait on
        return None, leaving


def _run(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:  # it cancels what is left over
        asyncio.set_event_loop(loop)
        runner.get_loop().run_forever()
