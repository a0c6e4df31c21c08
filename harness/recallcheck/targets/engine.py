"""One view of a running engine, as a target."""

from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from recallcheck.driver.address import Address
from recallcheck.driver.interface import Collection, Connection, Driver
from recallcheck.hosting.lent_embedder import LentEmbedder
from recallcheck.model.environment import OPERATORS, StoreEnv, Traits
from recallcheck.model.protocol import METRICS, MemoryStore
from recallcheck.oracle.target import Opened, Target
from recallcheck.oracle.vectors import PlantedEmbedder
from recallcheck.results.evidence import Evidence, Harm
from recallcheck.results.words import describe
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.server import CALL_SECONDS, Server
from recallcheck.stores.native import native_filters, native_lacks
from recallcheck.stores.normalized import view_of

_AHEAD = 4
_MANY_CHECKS = 20  # with fewer, a collection that is made ahead may never be used
# Kinds of drift that an adapter may give a remedy for, besides the anomalies themselves.
_DRIFTS = {
    "filter_after_cut": (
        {"missed"},
        {"where", "crowd"},
        "A filtered search misses matches among many that do not match",
    ),
    "text_filter": (
        {"filter", "missed"},
        {"text_filter"},
        "A filter on text does not take its characters as they are",
    ),
    "merged_metadata": ({"stale"}, {"merged"}, "A rewrite merges metadata, so removed keys stay"),
    "tied_offset": (
        {"repeated", "skipped"},
        {"offset"},
        "Paging a search by offset repeats or skips memories",
    ),
    "equal_times": (
        {"repeated", "skipped"},
        {"equal_times"},
        "Pages repeat or skip memories that share a timestamp",
    ),
}


@dataclass
class _Held:
    """A collection that waits for its next scene."""

    dropping: ExitStack
    driver: Driver
    connection: Connection | None  # the driver's own
    tenants: set[str] = field(default_factory=set)
    texts: int = 0


class EngineTarget(Target):
    server: Server

    def __init__(self, server: Server, view: str, share: bool = False) -> None:
        self.server, self.view = server, view
        self.shares = share
        self._shared: dict[str, _Held] = {}  # by metric
        self._connection: Connection | None = None
        self._ready = {metric: deque[_Held]() for metric in METRICS}
        self._abilities = abilities = self._connected().abilities
        # Past this many, the rows left behind in a shared collection cost more than a new one.
        self._most_texts = 1500 if abilities.slow_to_open else 300
        if self._connected().tuning.reimplementation:  # whose filters are loops in Python
            self._most_texts = 60
        if view == "native":
            metadata = "json" if abilities.nested_fields else "flat"
            self.traits = Traits(
                metrics=METRICS, metadata=metadata, filters=native_filters(abilities)
            )
            self._reasons = native_lacks(abilities)
        else:
            self.traits = Traits(metrics=METRICS, score_tolerance=0, filters=OPERATORS)
            # All else is made up for above the driver.
            no_index = abilities.lacks.get("index")
            self._reasons = {"index": no_index} if no_index else {}
        if server.engine.is_volatile:
            self._reasons["new_process"] = f"the {server.engine.name} fake lives in one process"

    def advised(self, evidence: Evidence) -> Evidence:
        if self.view != "native":  # the normalized view promises every rule
            return evidence
        seen = {*evidence.conditions, *evidence.facts}
        for name, (anomalies, conditions, title) in _DRIFTS.items():
            if not evidence.cause and evidence.anomaly in anomalies and conditions <= seen:
                evidence = replace(evidence, cause=name, title=title)
        remedy = self.server.engine.remedies.get(describe(evidence, fallback="").cause)
        if remedy is None:
            return evidence
        is_harm = remedy.promised or evidence.harm is Harm.LEAK
        harm = evidence.harm if is_harm else Harm.CONVENTION
        return replace(evidence, facts=evidence.facts | {"remedy": remedy.text}, harm=harm)

    def _lacks(self, feature: str) -> str | None:
        return self._reasons.get(feature)

    @contextmanager
    def directory(self) -> Iterator[Path]:
        yield self.server.lease.directory  # our own stores put nothing there

    def database_url(self) -> AbstractContextManager[str | None]:
        return nullcontext(self.server.address.url if self.server.address else None)

    def _connected(self) -> Connection:
        if self._connection is None:
            self._connection = self.server.connect()
        return self._connection

    @contextmanager
    def open(self, env: StoreEnv) -> Iterator[Opened]:
        held = self._collection(env.embedder.dim, env.metric)
        with held.dropping, self._opened(held, env) as opened:
            yield opened

    @contextmanager
    def open_with_second_vector(self, env: StoreEnv) -> Iterator[Opened]:
        held = self._create(env.embedder.dim, env.metric, second_vector=True)
        with held.dropping, self._opened(held, env) as opened:
            yield opened

    @contextmanager
    def open_for(self, env: StoreEnv, tenant: str) -> Iterator[Opened]:
        """Small scenes take turns in one collection."""
        if not self.shares:
            with self.open(env) as opened:
                yield opened
            return
        held = self._shared.pop(env.metric, None)
        if held is not None and tenant in held.tenants:
            held.dropping.close()
            held = None
        held = held or self._collection(env.embedder.dim, env.metric)
        held.tenants.add(tenant)
        with held.dropping:
            with self._opened(held, env) as opened:
                yield opened
            assert isinstance(env.embedder, LentEmbedder)
            assert isinstance(env.embedder.inner, PlantedEmbedder)
            held.texts += env.embedder.inner.texts
            is_sound = self.tier != "full" or self._connection is held.connection
            if is_sound and held.texts < self._most_texts:
                self._shared[env.metric] = replace(held, dropping=held.dropping.pop_all())

    @contextmanager
    def _opened(self, held: _Held, env: StoreEnv) -> Iterator[Opened]:
        if held.connection is not (connection := self._connected()):
            held.driver, held.connection = connection.driver(held.driver.collection), connection
        handles, driver, scheme = ExitStack(), held.driver, (env.url or "").partition(":")[0]

        def again(timeout: float) -> MemoryStore:
            place = self.server.place if env.url is None else Address(env.url, [scheme])
            connection = handles.enter_context(closing(self.server.engine.connect(place, timeout)))
            return view_of(connection.driver(driver.collection), env.embedder, env.clock)

        def close_all() -> None:
            handles.close()
            # In the full tier a crash may follow, which an unused collection need not survive.
            self.close() if self.tier == "full" else self._disconnect()

        engine, place = self.server.engine.name, self.server.place
        elsewhere = partial(_open_elsewhere, engine, place, driver.collection)
        with handles:
            store = again(CALL_SECONDS) if env.url else view_of(driver, env.embedder, env.clock)
            yield Opened(store, again, close_all, elsewhere, driver)

    def _collection(self, dim: int, metric: str) -> _Held:
        held = self._ready[metric].popleft() if self._ready[metric] else self._create(dim, metric)
        if self._abilities.slow_to_open and len(self.planned) >= _MANY_CHECKS:
            # Collections for the next checks load on the server while this one runs.
            with held.dropping:
                for one, ready in self._ready.items():
                    often = one == "cosine" and self.view == "native"
                    while len(ready) < (_AHEAD if often else 1):
                        ready.append(self._create(dim, one))
                held = replace(held, dropping=held.dropping.pop_all())
        return held

    def _create(self, dim: int, metric: str, second_vector: bool = False) -> _Held:
        stack = ExitStack()
        made = self.server.temporary_collection(
            self._connected, dim, metric, self.view, second_vector=second_vector
        )
        return _Held(stack, stack.enter_context(made), self._connection)

    def close(self) -> None:
        """Let go of the engine. The next check connects again."""
        try:
            with ExitStack() as unused:
                for ready in self._ready.values():
                    while ready:
                        unused.push(ready.pop().dropping)
                while self._shared:
                    unused.push(self._shared.popitem()[1].dropping)
        finally:
            self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()


@contextmanager
def _open_elsewhere(
    engine: str, place: Address | Path, collection: Collection, env: StoreEnv
) -> Iterator[MemoryStore]:
    with closing(find_engine(engine).connect(place, CALL_SECONDS)) as connection:
        yield view_of(connection.driver(collection), env.embedder, env.clock)
