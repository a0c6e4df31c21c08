"""A store in another process, named by `--store-cmd`. protocol-1.schema.json has the messages."""

import inspect
import math
import os
import shlex
import shutil
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import msgspec

from recallcheck.hosting.command_line import Word, read_words, secrets_of
from recallcheck.hosting.endpoint import NotCarried
from recallcheck.hosting.factory import Factory
from recallcheck.hosting.host import Description, Launched, Launcher, UnusableStore
from recallcheck.hosting.pipe import CommandFailed, Pipe
from recallcheck.hosting.secrets import Secrets
from recallcheck.model.environment import StoreEnv, Traits
from recallcheck.model.errors import ConflictError, InvalidInput
from recallcheck.model.values import Entry, Hit, Memory, Page
from recallcheck.stores.forwarding import ALL_METHODS, LAYER_METHODS, Forwarding

__tracebackhide__ = True

PROTOCOL = 1


class _Layer:
    def remember(
        self,
        user_id: str,
        text: str,
        *,
        agent_id: Any = None,
        session_id: Any = None,
        app_id: Any = None,
    ) -> None: ...

    def recall(
        self,
        user_id: str,
        query: str,
        *,
        agent_id: Any = None,
        session_id: Any = None,
        app_id: Any = None,
    ) -> Any: ...


_SIGNATURES = {
    method: inspect.signature(getattr(_Layer if method in LAYER_METHODS else Forwarding, method))
    for method in ALL_METHODS
}
OPTIONAL = {
    method: [name for name, one in signature.parameters.items() if one.default is not one.empty]
    for method, signature in _SIGNATURES.items()
}


@dataclass(frozen=True)
class Command(Launcher):
    words: tuple[Word, ...] = field(repr=False)
    folder: str

    @classmethod
    def parse(cls, text: str) -> "Command":
        try:
            given = shlex.split(text)
        except ValueError as error:
            raise InvalidInput(f"--store-cmd cannot be split into words: {error}") from None
        if not (words := read_words(given)):
            raise InvalidInput('--store-cmd needs a command, such as "node store.js"')
        if shutil.which(words[0].public + words[0].value) is None:
            name, sets, _ = (words[0].public or words[0].shown).partition("=")
            hint = ". No shell reads it: to set a variable, start with `env`" * bool(sets)
            raise InvalidInput(
                f"--store-cmd names {name}{sets}, which is no program that can be run{hint}"
            )
        return cls(tuple(words), str(Path.cwd()))

    def __str__(self) -> str:
        """It holds no secret, and is read back as this command once its variables are set."""
        return " ".join(word.shown for word in self.words)

    def load(self) -> "Command":
        return self

    def launch(self) -> "_Running":
        return _Running(self)


def named_store(text: str, is_command: bool) -> Factory | Command:
    return Command.parse(text) if is_command else Factory.parse(text)


def shown_store(text: str, is_command: bool) -> str:
    return str(Command.parse(text)) if is_command else text


class ErrorResponse(Exception):
    """The store answered a call with an error."""

    origin = ""  # stands in for the line that raised it


class Refusal(ErrorResponse, ValueError):
    pass


class Conflict(ErrorResponse, ConflictError):
    pass


_ERRORS: dict[int, type[ErrorResponse]] = {400: Refusal, -32602: Refusal, 409: Conflict}


class _Error(msgspec.Struct):
    code: int
    message: str


class _Opened(msgspec.Struct):
    methods: dict[str, list[str]]
    traits: dict[str, Any] | None = None
    name: str | None = None
    protocol: int = PROTOCOL


class _Memory(msgspec.Struct):
    memory_id: str
    user_id: str
    content: str
    created_at: Annotated[datetime, msgspec.Meta(tz=True)]
    session_id: str | None = None
    metadata: dict[str, Any] | None = None


class _Hit(msgspec.Struct):
    memory: _Memory
    score: float | None = None  # null is how JavaScript writes NaN


class _Page(msgspec.Struct):
    memories: list[_Memory]
    next_cursor: str | None = None


def _memory(got: _Memory) -> Memory:
    return Memory(
        memory_id=got.memory_id,
        user_id=got.user_id,
        content=got.content,
        created_at=got.created_at,
        session_id=got.session_id,
        metadata=got.metadata or {},
    )


def _hit(got: _Hit) -> Hit:
    return Hit(_memory(got.memory), math.nan if got.score is None else got.score)


# Each result's shape, and what makes our values of it. Any other result is passed on as it came.
_RESULTS: dict[str, tuple[Any, Callable[[Any], Any] | None]] = {
    "open": (_Opened, None),
    "search": (list[_Hit], lambda hits: list(map(_hit, hits))),
    "recall_page": (list[_Memory], lambda memories: list(map(_memory, memories))),
    "recall_after": (_Page, lambda page: Page(list(map(_memory, page.memories)), page.next_cursor)),
    "get": (Entry | None, None),
    "put": (int, None),
    "keys": (list[str], None),
    "update": (bool | None, None),
}


class _Running(Launched):
    """One process serves every handle, so that a slow start is paid once for each time zone."""

    def __init__(self, command: Command) -> None:
        names = [f"{w.public}***" if w.value else Path(w.public).name for w in command.words[:2]]
        self._name, self.secrets = " ".join(names), Secrets(secrets_of(command.words))
        argv = [word.public + word.value for word in command.words]
        self._start = partial(Pipe, argv, command.folder, f"`{command}`", self.secrets.scrub)
        self._pipe = self._start()
        self._zone = self._first_zone = os.environ.get("TZ")
        self._handles, self._lock = count(1), threading.Lock()
        self.open_handles: set[str] = set()

    def _follow_the_zone(self) -> None:
        """A process reads TZ when it starts."""
        zone = os.environ.get("TZ")
        if zone != self._zone and not self.open_handles and self.failure is None:
            self._pipe.close()
            self._pipe, self._zone = self._start(), zone

    def confirm_zone(self) -> None:
        """A call in another zone than the check's would pass, and show nothing."""
        if (zone := os.environ.get("TZ")) != self._zone:
            raise NotCarried("a command gets a new time zone only when every handle is reopened")
        if zone != self._first_zone and not self._pipe.passes_on("TZ", zone):
            raise NotCarried("TZ does not reach the store's own process through this command")

    @property
    def failure(self) -> str | None:
        return self._pipe.failure

    def give_up(self, reason: str) -> CommandFailed:
        return self._pipe.fail(f"hangs: {reason}")

    def close(self) -> None:
        self._pipe.close()

    def __call__(self, env: StoreEnv) -> "_Proxy":
        handle = f"h{next(self._handles)}"
        with self._lock:
            self._follow_the_zone()
        surroundings = {
            "name": env.name,
            "directory": str(env.directory),
            "url": env.url,
            "metric": env.metric,
            "dim": env.embedder.dim,
            "model": env.embedder.model,
            "embeddings_url": env.embeddings_url,
        }
        surroundings |= {"provider_url": env._provider_url} if env._provider_url else {}
        try:
            opened = self.ask("open", {"protocol": PROTOCOL, "handle": handle, "env": surroundings})
        except ErrorResponse as error:  # which may pass, as when its server is starting again
            what = f"answered open with an error: {self._pipe.quote(str(error))}"
            raise UnusableStore(self._pipe.with_log(what)) from None
        opened.name = opened.name and self.secrets.shown(opened.name)
        try:
            return _Proxy(self, handle, env, _description(opened, self._name))
        except (InvalidInput, TypeError) as error:
            raise self._pipe.fail(f"answered open wrongly: {error}") from None

    def ask(self, method: str, params: dict[str, Any]) -> Any:
        response = self._pipe.ask(method, params)
        if "error" in response:
            said = self._shaped(method, response, "error", _Error)
            error = _ERRORS.get(said.code, ErrorResponse)(self.secrets.shown(said.message))
            error.origin = f"{method}, code {said.code}"
            raise error
        shape, convert = _RESULTS.get(method, (Any, None))
        result = self._shaped(method, response, "result", shape)
        return result if convert is None else convert(result)

    def _shaped(self, method: str, response: dict[str, Any], part: str, shape: Any) -> Any:
        try:
            return msgspec.convert(response[part], shape)
        except (msgspec.ValidationError, UnicodeError) as error:
            # The answer is not quoted: in a comparison it holds people's memories.
            what = f"answered {method} with the wrong shape of {part}: {error}"
            raise self._pipe.fail(what) from None


def _description(opened: _Opened, name: str) -> Description:
    if opened.protocol != PROTOCOL:
        raise InvalidInput(f"it speaks protocol {opened.protocol}, and this is {PROTOCOL}")
    methods = {m: frozenset(words) for m, words in opened.methods.items() if m in ALL_METHODS}
    for method, words in methods.items():
        for word in sorted(words.difference(OPTIONAL[method])):
            known = ", ".join(OPTIONAL[method]) or "none"
            raise InvalidInput(f"{word!r:.60} is no optional keyword of {method}; it has {known}")
    others = tuple(method for method in opened.methods if method not in ALL_METHODS)
    return Description(opened.name or name, traits_of(opened.traits or {}), methods, others)


def traits_of(declared: dict[str, Any]) -> Traits:
    """From JSON or TOML."""
    traits, names = _tupled(declared), [one.name for one in fields(Traits)]
    for trait in sorted(traits.keys() - names):
        raise InvalidInput(f"{trait!r:.60} is not a trait; the traits are {', '.join(names)}")
    for trait in "durable", "own_embedder", "users":
        if not isinstance(traits.get(trait, False), bool):
            raise InvalidInput(f"{trait} must be true or false")
    return Traits(**traits)


def _tupled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tupled(one) for key, one in value.items()}
    return tuple(value) if isinstance(value, list) else value


class _Proxy:
    def __init__(self, store: _Running, handle: str, env: StoreEnv, about: Description) -> None:
        self._store, self._handle, self._clock = store, handle, env.clock
        self.__description__ = about
        store.open_handles.add(handle)
        vars(self).update({method: partial(self._call, method) for method in about.methods})

    def _call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        self._store.confirm_zone()
        params = {"handle": self._handle, "now": _time(self._clock())}
        for name, value in _SIGNATURES[method].bind(None, *arguments, **keywords).arguments.items():
            if name != "self" and not (value is None and name in OPTIONAL[method]):
                params[name] = _WRITERS.get(name, _checked)(value)
        return self._store.ask(method, params)

    def close(self) -> None:
        self._store.open_handles.discard(self._handle)
        if self._store.failure is None:  # or the one failure would be reported again
            with suppress(CommandFailed):
                self._store.ask("close", {"handle": self._handle})


def _time(moment: object) -> str:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise NotCarried("RFC 3339 cannot carry a time that has no zone")
    in_minutes = moment.utcoffset().total_seconds() % 60 == 0  # type: ignore[union-attr]
    text = (moment if in_minutes else moment.astimezone(UTC)).isoformat(timespec="microseconds")
    return text.replace("+00:00", "Z")


def _checked(value: Any) -> Any:
    """`json` refuses most of what it cannot carry, but would turn a key into text."""
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise NotCarried("JSON cannot carry a key that is not text")
        return {key: _checked(one) for key, one in value.items()}
    return list(map(_checked, value)) if isinstance(value, list | tuple) else value


def _memories(batch: object) -> list[dict[str, Any]]:
    if not isinstance(batch, list | tuple) or not all(isinstance(m, Memory) for m in batch):
        raise NotCarried("JSON cannot carry a batch that is not a list of memories")
    return [
        vars(memory)
        | {"created_at": _time(memory.created_at), "metadata": _checked(memory.metadata)}
        for memory in batch
    ]


_WRITERS: dict[str, Callable[[Any], Any]] = {"memories": _memories, "since": _time, "until": _time}
