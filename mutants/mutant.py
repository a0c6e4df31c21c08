"""A mutant, and the decorator that enters one in the catalogue."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mutants.layers import Layer
from mutants.narrow import only
from mutants.on_postgres import OnPostgres
from mutants.store import CorrectStore
from recallcheck import StoreEnv
from recallcheck.diagnosis.causes import CAUSES
from recallcheck.results.evidence import Harm

Store = TypeVar("Store", bound=type[CorrectStore | Layer | OnPostgres])

SHORT = 5  # calls
_ALL_FULL = ("concurrency", "index")


class Capped(CorrectStore):
    """A store whose fault starts at a round number, which `mutant(caps=...)` supplies."""

    cap: int

    def __init__(self, env: StoreEnv, cap: int) -> None:
        self.cap = cap
        super().__init__(env)


@dataclass(frozen=True)
class Mutant:
    """A store factory. It pickles, so a check can open it in another process."""

    store: type[CorrectStore | Layer | OnPostgres]
    group: str  # the group of checks that must catch it
    harm: Harm  # the worst that it does, which the suite must report
    causes: tuple[str, ...] = ()  # those of `CAUSES` whose title and fix are true of it
    cap: int = 0
    methods: tuple[str, ...] = ()  # none means all
    first: str = ""  # part of the id of the checks to try first, where the others are slow
    raises: type[Exception] | None = None  # only where raising is the fault itself
    calls: int = 0  # the fewest that show it, the last read included, where it takes a sequence
    full: bool = False  # it takes more data or calls than the quick tier has
    on: str = ""  # the engine behind its `env.url`

    @property
    def tier(self) -> str:
        """The tier that must catch it."""
        return "full" if self.full or self.calls > SHORT or self.group in _ALL_FULL else "quick"

    @property
    def name(self) -> str:
        words = re.sub(r"(?<!^)(?=[A-Z])", "_", self.store.__name__).lower()
        return f"{self.group}/{words}" + (f"_{self.cap}" if self.cap else "")

    @property
    def fault(self) -> str:
        return " ".join((inspect.getdoc(self.store) or "").split())

    def __call__(self, env: StoreEnv) -> object:
        store = self.store(env, self.cap) if issubclass(self.store, Capped) else self.store(env)
        if self.methods and isinstance(store, CorrectStore):
            return only(store, self.methods)
        return store


REGISTERED: list[Mutant] = []


def mutant(
    *,
    harm: str,
    cause: str = "",
    caps: Sequence[int] = (),
    methods: tuple[str, ...] = (),
    first: str = "",
    raises: type[Exception] | None = None,
    calls: int = 0,
    full_from: int | None = None,
    on: str = "",
) -> Callable[[Store], Store]:
    """Register a store, once for each cap. Its module's name starts with the group to catch it.

    `cause` names each true one, with spaces between. Any other that is reported fails the run.
    """
    causes = tuple(cause.split())
    assert set(causes) <= CAUSES.keys(), causes

    def register(store: Store) -> Store:
        group = store.__module__.rpartition(".")[2].partition("_")[0]
        REGISTERED.extend(
            Mutant(store, group, Harm(harm), causes, cap, methods, first, raises, calls, full, on)
            for cap in caps or [0]
            for full in [full_from is not None and cap >= full_from]
        )
        return store

    return register
