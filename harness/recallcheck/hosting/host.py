"""One host for a user's store: it builds, calls, times out and closes each of its handles."""

import inspect
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from operator import length_hint
from pathlib import Path
from typing import Any, TypeAlias

from recallcheck.hosting.calls import FACTORY, Caller, Hung, say_on_stderr
from recallcheck.hosting.endpoint import watched
from recallcheck.hosting.lazy import drained, with_its_items
from recallcheck.hosting.provider import ModelProvider
from recallcheck.hosting.secrets import Secrets
from recallcheck.model.canaries import text_of
from recallcheck.model.environment import StoreEnv, Traits
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.runtime.cleanup import holding, sweep
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.server import Server
from recallcheck.stores.forwarding import ALL_METHODS, LAYER_METHODS, SCOPES

__tracebackhide__ = True


class Launched(ABC):
    """A factory of proxies for a store in a process of its own."""

    secrets: Secrets  # what it was started with
    lacks: Mapping[str, str] = {}  # why each of these features cannot be judged on it

    @abstractmethod
    def __call__(self, env: StoreEnv) -> Any: ...

    @property
    @abstractmethod
    def failure(self) -> str | None:
        """Why it takes no more calls, if it does not."""

    @abstractmethod
    def give_up(self, reason: str) -> Exception:
        """Stop it after a hang, and give the error to raise."""

    @abstractmethod
    def close(self) -> None: ...


class OneServer(Launched):
    """Every env is served by one server, and so has the same data."""

    is_ours: bool  # whether the run starts it

    @abstractmethod
    def elsewhere(self) -> AbstractContextManager[None]:
        """Stop it. A handle that is opened meanwhile is served by another, on a new directory."""


class Launcher(ABC):
    @abstractmethod
    def launch(self) -> Launched: ...


Source: TypeAlias = Callable[[StoreEnv], Any] | Launcher

KEYWORDS = {
    "sort_order": ("recall_page", "recall_after"),
    **dict.fromkeys(("min_score", "offset", "where", "half_life"), ("search",)),
    **dict.fromkeys(("expected_version", "ttl"), ("put",)),
    **dict.fromkeys(("session_id", "since", "until"), ("search",)),
}
# A method that does not name one of these is not judged as offering it. Few stores have them, and
# `**keywords` says only that a call is accepted, not that the keyword means anything.
_NAMED_ONLY = {
    "search": ("session_id", "since", "until"),
    **dict.fromkeys(("recall_page", "recall_after"), ("where",)),
}

_LISTING = ("search", "recall_page", "recall_after", "keys")
_OF_MANY = ("insert_batch", "forget")  # their last argument is a batch


class UnusableStore(Exception):
    """No check could mean anything on this store. The message says what to change."""


class Misdescribed(InvalidInput):
    """A wrong call, which only the running server could show: it lacks a tool that was named."""


@dataclass(frozen=True)
class Description:
    """All that is known of a store without calling it.

    A proxy has its own as `__description__`. Any other store's is read from the object.
    """

    name: str
    traits: Traits
    methods: Mapping[str, frozenset[str]]  # those of the protocol, each with its keywords
    other_names: tuple[str, ...] = ()  # a misspelt method may be among them
    open_ended: frozenset[str] = frozenset()  # those of `methods` that take `**keywords`

    @classmethod
    def of(cls, store: object) -> "Description":
        if isinstance(own := inspect.getattr_static(store, "__description__", None), cls):
            return own
        name, traits = type(store).__name__, getattr(store, "traits", None) or Traits()
        if not isinstance(traits, Traits):
            raise UnusableStore(f"{name}.traits must be a recallcheck.Traits")
        methods = {
            method: _keywords(method, function)
            for method in ALL_METHODS
            if callable(function := getattr(store, method, None))
            # Many a store has an `update` of its own, as a dict does.
            and (
                method != "update"
                or {"user_id", "memory_id", "content", "metadata"} <= _named(function)
            )
        }
        if methods.keys() >= set(LAYER_METHODS) and "insert_batch" not in methods:
            methods = _of_a_layer(store, methods)
        others = tuple(own for own in dir(store) if own not in ALL_METHODS and own[0] != "_")
        open_ended = frozenset(m for m in methods if _takes(getattr(store, m), "no such keyword"))
        return cls(name, traits, methods, others, open_ended)


def _of_a_layer(store: object, methods: dict[str, frozenset[str]]) -> dict[str, frozenset[str]]:
    """A layer often has a `save` or a `load` that is no method of facts."""
    for method, second in ("remember", "text"), ("recall", "query"):
        function = getattr(store, method)
        with suppress(ValueError):  # compiled, with no signature to read
            is_swapped = "user_id" in list(inspect.signature(function).parameters)[1:]
            if is_swapped or not _binds(function, 2):
                name = f"{type(store).__name__}.{method}"
                raise UnusableStore(f"{name} must take (user_id, {second}), in that order")
    arities = {"save": 3, "put": 3, "load": 2, "get": 2, "delete": 2, "keys": 1}
    kept = {*LAYER_METHODS, "forget_user"}
    kept |= {one for one in arities.keys() & methods if _binds(getattr(store, one), arities[one])}
    return {method: words for method, words in methods.items() if method in kept}


def _binds(method: Callable[..., object], arguments: int) -> bool:
    try:
        inspect.signature(method).bind_partial(*[None] * arguments)
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)
    return True


def _keywords(method: str, function: Callable[..., object]) -> frozenset[str]:
    if method in LAYER_METHODS:
        return frozenset(SCOPES) & _named(function)
    taken = frozenset(word for word in ("top_k", *KEYWORDS) if _takes(function, word))
    return taken - (set(_NAMED_ONLY.get(method, ())) - _named(function))


def _named(function: Callable[..., object]) -> set[str]:
    with suppress(ValueError):  # compiled, with no signature to read
        return set(inspect.signature(function).parameters)
    return set()


def _takes(method: Callable[..., object], keyword: str) -> bool:
    try:
        inspect.signature(method).bind_partial(**{keyword: None})
    except ValueError:  # compiled, with no signature to read
        return keyword == "top_k"
    except TypeError:
        return False
    return True


class StoreHost:
    def __init__(
        self,
        source: Source,
        server: Server | None = None,
        call_timeout: float | None = None,
        say: Callable[[str], None] = say_on_stderr,
        provider: ModelProvider | None = None,
    ) -> None:
        """`say` is told of a slow call while it runs, from another thread."""
        self.source = source.launch() if isinstance(source, Launcher) else source
        self._server, self.provider = server, provider
        self._caller, self._secrets, self._stack = Caller(call_timeout, say), Secrets(), ExitStack()
        self._hangs_before = 0  # those that came before the present data's first handle
        self.asked = 0  # of the store so far: a call, or one memory of a batch, counts one
        self.largest_batch = 0
        self._stack.callback(self._caller.close)
        if isinstance(self.source, Launched):
            self._stack.callback(self.source.close)
            self._secrets = self.source.secrets

    @property
    def failure(self) -> str | None:
        """Why no further call can be made, if the store's own process has failed."""
        return self.source.failure if isinstance(self.source, Launched) else None

    def url(self) -> AbstractContextManager[str | None]:
        """An `env.url`."""
        return nullcontext() if self._server is None else self._server.private_url()

    @contextmanager
    def directory(self) -> Iterator[Path]:
        """An `env.directory`. It is under a lease, so it goes even if this process is killed."""
        self._hangs_before = self._caller.hangs
        # A call that hung may still be writing there.
        with tempfile.TemporaryDirectory("", "store-", self._home, True) as folder:
            yield Path(folder)

    @cached_property
    def _home(self) -> Path | None:
        with suppress(EngineUnavailable):  # a store with no engine needs no home that it can write
            lease = self._stack.enter_context(holding(Lease.temporary()))
            sweep()
            return lease.directory
        return None

    def open(self, env: StoreEnv) -> "Handle":
        self._secrets.learn(env.url)
        try:
            build = partial(self._caller.loop.build, partial(self.source, env))
            return Handle(self._guarded(FACTORY, build), self, env)
        except Hung as error:
            raise UnusableStore(str(error)) from None
        except Misdescribed:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(self.source, Launched):
                raise UnusableStore(str(error)) from None
            raise UnusableStore(f"the factory raised {type(error).__name__}: {error}") from error

    def call(self, method: str, function: Callable[[], Any]) -> Any:
        """Raises Hung if it takes too long, and otherwise what it raises, without secrets."""
        return self._guarded(method, partial(self._caller.loop.call, function))

    def ask(
        self, name: str, method: Callable[..., Any], lists: bool, /, *given: Any, **keywords: Any
    ) -> Any:
        """As `call`, with no secret in the answer. If the method `lists`, that is read whole."""
        loop = self._caller.loop

        def answer(*given: Any, **keywords: Any) -> Any:
            returned = loop.call(partial(method, *given, **keywords))
            if name == "recall":
                return text_of(with_its_items(returned, loop.call))
            return drained(returned, loop.call) if lists else returned

        size = max(1, length_hint(given[-1])) if given and name in _OF_MANY else 1
        self.asked += size if name == "insert_batch" else 1
        if name == "insert_batch":
            self.largest_batch = max(self.largest_batch, size)
        exchange = partial(self._secrets.exchange, answer, *given, **keywords)
        return self._guarded(name, exchange, size=size)

    def close_store(self, store: object, close: Callable[[], object]) -> None:
        self.clean_up(self._caller.loop.closer(store, close), "close")

    def clean_up(self, function: Callable[[], object], method: str = "a clean-up") -> None:
        """What a hang left half done may well hang or fail too, and that is no second fault."""
        if self._caller.hangs == self._hangs_before:
            self.call(method, function)
            return
        with suppress(Exception, Hung):
            self._guarded(method, partial(self._caller.loop.call, function), briefly=True)

    def forgive_hangs(self) -> None:
        """After calls that judge nothing, so that a check meets the hang and reports it."""
        self._caller.forgive()

    def _guarded(
        self, method: str, function: Callable[[], Any], briefly: bool = False, size: int = 1
    ) -> Any:
        call = partial(self._caller.call, method, function, briefly, size)
        try:
            return self._secrets.kept_from(call)
        except Hung as hung:
            if not isinstance(self.source, Launched):
                raise
            raise self.source.give_up(str(hung).replace(FACTORY, "open")) from None

    def close(self) -> None:
        self._stack.close()


class Handle:
    """A user's store, whose methods return their results whether they are plain or async."""

    def __init__(self, store: object, host: StoreHost, env: StoreEnv) -> None:
        self._store, self._host, self._env = store, host, env
        described = inspect.getattr_static(store, "__description__", store)
        self._assigns_ids = getattr(getattr(described, "traits", None), "ids", None) == "assigned"

    def describe(self) -> Description:
        return Description.of(self._store)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._store, name)
        asking = watched(self._env, name, partial(self._host.ask, name, method, self._lists(name)))
        if name == "remember":  # what it returns is its own affair, and may not pickle
            return lambda *given, **keywords: (asking(*given, **keywords), None)[1]
        return asking

    def _lists(self, method: str) -> bool:
        """Any other write may return a database's cursor, which raises if it is read."""
        if method == "insert_batch":
            return self._assigns_ids
        return method in _LISTING

    def close(self) -> None:
        if callable(close := getattr(self._store, "close", None)):
            self._host.close_store(self._store, close)
