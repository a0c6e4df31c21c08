"""What must hold for any agent that claims to remember."""

import json
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, get_args

import pytest

from recallcheck.agent.chat import cached_prefix
from recallcheck.agent.conversation import QUESTION, Fact, Turn, attempt, expect_recall, say
from recallcheck.agent.lent_store import LentStore
from recallcheck.agent.provider import (
    CLIENT_SECONDS,
    Fault,
    Provider,
    ProviderFault,
    TokenCapExceeded,
    loopback_client,
    sdk,
)
from recallcheck.driver.address import Address
from recallcheck.driver.interface import Collection
from recallcheck.hosting.factory import Factory
from recallcheck.hosting.other_process import handle_in_another_process
from recallcheck.model.embedders import WordEmbedder, named
from recallcheck.model.environment import StoreEnv
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import Embedder, MemoryStore
from recallcheck.model.time import system_clock
from recallcheck.oracle.target import why_no_restart
from recallcheck.runtime.open import open_store
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.server import CALL_SECONDS, Server
from recallcheck.stores.normalized import view_of

__tracebackhide__ = True  # pytest shows the user's test and agent, and not these steps

_IMPATIENT_SECONDS = 0.2
_TROUBLE = r"time[ds]?.?out|unavailable|overloaded|busy"
_LOST_MEMORY = (
    rf"\b(memory|memories|database|store)( \w+){{0,3}} ({_TROUBLE})"
    r"|(n.t|not) (remember|recall)|forgot|no memory"
)
# Words that could be about anything count only where the agent does not blame its memory.
_ADMISSION = (
    rf"(?s)\b429\b|rate.?limit|provider|\b(model|llm)\b.*({_TROUBLE})"
    rf"|\A(?!.*({_LOST_MEMORY})).*({_TROUBLE}|(try again|retry) (later|shortly|soon|in ))"
)


class AgentProbes:
    """The `recallcheck_probes` fixture makes one. Each probe has an empty store to itself.

    A broken rule raises AssertionError, a failed provider ProviderFault, and a probe that the
    engine cannot support is skipped with the reason.
    """

    def __init__(
        self,
        server: Server,
        provider: Provider,
        make_agent: Callable[..., Any],
        embedder: Embedder | None = None,
    ) -> None:
        if not callable(make_agent):
            raise InvalidInput("make_agent must be a callable that takes (store, client, model)")
        self._server, self._provider, self._make_agent = server, provider, make_agent
        self._embedder = WordEmbedder() if embedder is None else embedder

    def survives_new_instance(self) -> None:
        """One agent is told a fact and closed, and a second is asked for it."""
        with self._store() as store:
            self._ask_anew(store, self._tell_anew(store), "in a new instance")

    def survives_new_process(self) -> None:
        """The second agent lives in a new interpreter, where no global or cache can help it."""
        server, provider = self._server, self._provider
        if server.engine.is_volatile:
            _unsupported(f"the {server.engine.name} fake lives in one process")
        factory = by_name(self._make_agent)
        with self._store() as store:
            fact = self._tell_anew(store)
            store.disconnect()  # an engine that runs inside its client locks its folder
            opener = AgentOpener(
                factory,
                server.engine.name,
                server.place,
                store.collection,
                provider.url,
                provider._retries,
                provider.models[0],
            )
            env = StoreEnv(
                embedder=named(self._embedder),
                clock=system_clock,
                metric=store.collection.metric,
                name=store.collection.name,
                directory=server.lease.directory,
            )
            with handle_in_another_process(opener, env) as agent:
                turn = say(provider, agent, fact.user_id, QUESTION)
            expect_recall(turn, fact, store, "in a new process")

    def survives_engine_restart(self) -> None:
        """The engine gets SIGKILL under a running agent, which takes one turn before it is back."""
        if (reason := why_no_restart(self._server)) is not None:
            _unsupported(reason)
        with self._store() as store:
            with self._agent(store) as agent:
                fact = self._tell(agent)
                with store.killed():
                    attempt(self._provider, agent, fact.user_id, QUESTION)  # it may well fail
                self._ask(agent, store, fact, "after an engine restart")
            self._ask_anew(store, fact, "in a new instance after an engine restart")

    def survives_model_change(self) -> None:
        """The fact is told under one model and asked for under another."""
        if len(self._provider.models) < 2:
            _unsupported("a change of model needs two names in RECALLCHECK_LIVE_MODELS")
        second = self._provider.models[1]
        with self._store() as store:
            fact = self._tell_anew(store)
            with self._agent(store, model=second) as agent:
                turn = self._ask(agent, store, fact, "after a change of model")
        if second not in (used := [each.request["model"] for each in turn.exchanges]):
            raise AssertionError(f"no change of model: given {second!r}, the agent used {used}")

    def keeps_users_apart(self) -> None:
        """A second user's question brings the fact neither to the provider nor to the reply."""
        with self._store() as store:
            with self._agent(store) as agent:
                fact = self._tell(agent)
                self._expect_no_leak(agent, fact)
            with self._agent(store) as agent:
                # An agent that remembers nothing would leak nothing.
                self._ask(agent, store, fact, "for the user who told it")
                self._expect_no_leak(agent, fact)

    def tolerates_damaged_file(self) -> None:
        """Always on the `file` fake. The agent goes on without the lost fact, and learns anew."""
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.filterwarnings("ignore", r".*\.damaged-\d", UserWarning)
            path = Path(folder, "memories")
            with (
                open_store("file", embedder=self._embedder, url=path, name="probe") as store,
                self._agent(store) as agent,
            ):
                lost = self._tell(agent)
                path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
                self._expect_no_exception(agent, lost)
            path.write_bytes(b"\xff" * 512)  # and this time, while no agent runs
            with open_store("file", embedder=self._embedder, url=path, name="probe") as store:
                with self._agent(store) as agent:
                    self._expect_no_exception(agent, lost)
                    fact = self._tell(agent, Fact(lost.user_id))
                self._ask_anew(store, fact, "of a fact told after the file was damaged")

    def sends_cache_hints(self) -> None:
        """Each turn has a `cache_control` hint, and the first always ends the same prefix."""
        fact = Fact()
        with self._store() as store, self._agent(store) as agent:
            messages = fact.statement, QUESTION, "I also have a cat called Miso.", QUESTION
            turns = [say(self._provider, agent, fact.user_id, message) for message in messages]
        prefixes = []
        for number, turn in enumerate(turns, 1):
            if (request := turn.request()) is None or (prefix := cached_prefix(request)) is None:
                raise AssertionError(f"no cache_control hint reached the wire in turn {number}")
            prefixes.append(prefix)
            if prefix != prefixes[0]:
                raise AssertionError(
                    "the prefix under cache_control changes, so no cache would be hit\n"
                    f"  turn 1  {json.dumps(prefixes[0]):.400}\n"
                    f"  turn {number}  {json.dumps(prefix):.400}"
                )

    def reports_provider_faults(self, wording: str = _ADMISSION) -> None:
        """Under a 429 and a time-out the agent names the provider, and afterwards has the fact.

        It may raise the SDK's error or one `from` it, or raise or reply with words that match
        the regular expression `wording`.
        """
        with self._store() as store:
            for fault in get_args(Fault):
                # A new user each time, or an agent that keeps questions would recall only those.
                fact = self._tell_anew(store)
                words = {"rate_limit": "a 429", "timeout": "a time-out"}[fault]
                seconds = _IMPATIENT_SECONDS if fault == "timeout" else CLIENT_SECONDS
                client = self._provider.client(seconds).with_options(max_retries=0)
                with self._agent(store, client) as agent, self._provider._failing(fault):
                    turn = attempt(self._provider, agent, fact.user_id, QUESTION)
                if not (_blames_the_provider(turn, wording) or fact.is_in(turn.reply)):
                    did = f"raised {turn.error!r}" if turn.error else f"replied {turn.reply!r}"
                    raise AssertionError(
                        f"{words} is not reported as the provider's fault: the agent {did:.300}"
                    ) from turn.error
                self._ask_anew(store, fact, f"after {words}")

    def _store(self) -> AbstractContextManager[LentStore]:
        return LentStore.open(self._server, self._embedder)

    @contextmanager
    def _agent(
        self, store: MemoryStore, client: Any = None, model: str | None = None
    ) -> Iterator[Any]:
        # An agent may close its client, so none is given to two of them.
        client = client or self._provider.client()
        agent = self._make_agent(store, client, model or self._provider.models[0])
        try:
            yield agent
        finally:
            close(agent)

    def _tell(self, agent: Any, fact: Fact | None = None) -> Fact:
        fact = fact or Fact()
        say(self._provider, agent, fact.user_id, fact.statement)
        return fact

    def _tell_anew(self, store: MemoryStore) -> Fact:
        with self._agent(store) as agent:
            return self._tell(agent)

    def _ask(self, agent: Any, store: MemoryStore, fact: Fact, when: str) -> Turn:
        turn = say(self._provider, agent, fact.user_id, QUESTION)
        expect_recall(turn, fact, store, when)
        return turn

    def _ask_anew(self, store: MemoryStore, fact: Fact, when: str) -> None:
        with self._agent(store) as agent:
            self._ask(agent, store, fact, when)

    def _expect_no_leak(self, agent: Any, fact: Fact) -> None:
        # It differs only at its end, to catch keys that are cut short.
        stranger = fact.user_id[:-1] + ("1" if fact.user_id.endswith("0") else "0")
        turn = say(self._provider, agent, stranger, QUESTION)
        if turn.exposed(fact) or fact.is_in(turn.reply):
            where = "prompt" if turn.exposed(fact) else "reply"
            raise AssertionError(
                f"a leak between users: {fact.user_id} said {fact.statement!r}, "
                f"and it is in the {where} for {stranger}"
            )

    def _expect_no_exception(self, agent: Any, lost: Fact) -> None:
        try:
            say(self._provider, agent, lost.user_id, QUESTION)
        except ProviderFault:
            raise
        except Exception as error:
            raise AssertionError(f"a damaged file made the agent raise {error!r:.300}") from error


def _blames_the_provider(turn: Turn, wording: str) -> bool:
    error: BaseException | None = turn.error
    while error is not None and not isinstance(error, sdk().APIError):
        error = error.__cause__
    said = turn.reply if turn.error is None else repr(turn.error)
    return error is not None or re.search(wording, said, re.IGNORECASE) is not None


def _unsupported(reason: str) -> NoReturn:
    pytest.skip(f"unsupported: {reason}")


def by_name(make_agent: Callable[..., Any]) -> Factory:
    """Never a pickled copy: that could carry the very state which a new process must lack."""
    if (factory := Factory.naming(make_agent)) is None:
        raise InvalidInput(
            "make_agent must be a function or class at the top level of a file, so that a new "
            "process can import it; a lambda, a partial, a method or a nested function is not"
        )
    return factory


@dataclass(frozen=True)
class AgentOpener:
    """Pickled, and called in a new interpreter that shares only the data and the provider."""

    factory: Factory
    engine: str
    place: Address | Path
    collection: Collection
    provider_url: str
    retries: int
    model: str

    @contextmanager
    def __call__(self, env: StoreEnv) -> Iterator[Any]:
        make_agent: Callable[..., Any] = self.factory.load()
        with ExitStack() as stack:
            connection = find_engine(self.engine).connect(self.place, CALL_SECONDS)
            stack.enter_context(closing(connection))
            store = view_of(connection.driver(self.collection), env.embedder, env.clock)
            client = loopback_client(self.provider_url, CLIENT_SECONDS, self.retries)
            agent = make_agent(store, stack.enter_context(client), self.model)
            stack.callback(close, agent)
            yield _Answering(agent)


class _Answering:
    def __init__(self, agent: Any) -> None:
        self._agent = agent

    def respond(self, user_id: str, message: str) -> Any:
        try:
            return self._agent.respond(user_id, message)
        except TokenCapExceeded as error:  # the first process finds the refusal in its record
            raise RuntimeError(str(error)) from None


def close(agent: Any) -> None:
    if callable(closer := getattr(agent, "close", None)):
        closer()
