"""A program is a frozen list of steps. A violation is a broken rule, with its program.

Every scene records its steps, whoever drives it: a check, the sequences, the fuzzer or an upgrade.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from recallcheck.model.errors import Unsupported
from recallcheck.model.protocol import Vector
from recallcheck.model.values import Memory
from recallcheck.results.evidence import Anomaly, Evidence, Harm

# Each call of the protocol, with the names that a step has for its positional arguments.
WRITES = {
    "insert_batch": ("memories",),
    "forget": ("user", "ids"),
    "forget_user": ("user",),
    "forget_where": ("user", "where"),
    "update": ("user", "id"),
    "put": ("user", "key", "value"),
    "save": ("user", "key", "value"),
    "delete": ("user", "key"),
    "remember": ("user", "text"),
}
READS = {
    "search": ("user", "query"),
    "recall_page": ("user", "page", "size"),
    "recall_after": ("user", "cursor", "size"),
    "contents": ("user",),  # an engine's plain filter, in the native view
    "get": ("user", "key"),
    "load": ("user", "key"),
    "keys": ("user",),
    "recall": ("user", "query"),
}
CALLS = WRITES | READS
REMOVALS = ("forget", "forget_user", "forget_where", "delete")
# One more handle; the closing of all, after which they count from 1 again; a move of the clock.
# A dependency fails in the next step; the next step is held in one while the step after it is made.
EVENTS = ("open", "reopen", "wait", "fail", "hold")


class Step(NamedTuple):
    """A call, an event around the store, or an expectation: reads that the oracle judges."""

    action: str
    given: Mapping[str, Any] = {}
    handle: int = 1
    refusable: bool = False  # the store may or must refuse it, and the reference is not told of it

    @classmethod
    def of_call(cls, method: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> "Step":
        return cls(method, {**dict(zip(CALLS[method], arguments, strict=True)), **keywords})

    @property
    def arguments(self) -> list[Any]:
        return [self.given[name] for name in CALLS.get(self.action, ())]

    @property
    def keywords(self) -> dict[str, Any]:
        positional = CALLS.get(self.action, ())
        return {name: value for name, value in self.given.items() if name not in positional}

    @property
    def memories(self) -> Sequence[Memory]:
        """Those that it writes."""
        batch = self.given["memories"] if self.action == "insert_batch" else ()
        return batch if isinstance(batch, list) else ()

    @property
    def users(self) -> list[str]:
        if "user" in self.given:
            return [self.given["user"]]
        return list(dict.fromkeys(memory.user_id for memory in self.memories))

    @property
    def is_read(self) -> bool:
        return self.action not in WRITES and self.action not in EVENTS

    def giving(self, **changes: Any) -> "Step":
        return self._replace(given={**self.given, **changes})

    def without(self, name: str) -> "Step":
        return self._replace(given={key: one for key, one in self.given.items() if key != name})


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    vectors: Mapping[str, Vector] = field(repr=False)  # by text; any other text is hashed
    query: str  # of the expectations that name none
    metric: str = "cosine"
    unusual: bool = False  # whether its data is such that a deliberate refusal is a convention

    @property
    def last(self) -> Step:
        return self.steps[-1]

    @property
    def memories(self) -> list[Memory]:
        return [memory for step in self.steps for memory in step.memories]

    @property
    def users(self) -> list[str]:
        return list(dict.fromkeys(user for step in self.steps for user in step.users))

    @property
    def is_proxied(self) -> bool:
        return any(step.given.get("dependency") == "database" for step in self.steps)

    @property
    def cost(self) -> int:
        """What a store is asked for: a call, or one memory of a batch, counts one."""
        return sum(len(step.memories) or 1 for step in self.steps)


@dataclass(eq=False)
class Violation(AssertionError):
    evidence: Evidence
    program: Program | None = field(default=None, repr=False)  # its last step shows it
    call: Step | None = field(default=None, repr=False)  # the last one that the store got
    marks: frozenset[str] = frozenset()  # what no step can hold, such as threads or a restart

    @property
    def anomaly(self) -> Anomaly:
        return Anomaly(self.evidence.anomaly)  # type: ignore[call-arg]

    @property
    def harm(self) -> Harm:
        return self.anomaly.harm

    def with_evidence(self, **changes: Any) -> "Violation":
        """A copy, which is raised from the same place and for the same reason."""
        copy = replace(self, evidence=replace(self.evidence, **changes))
        copy.__cause__ = self.__cause__
        return copy.with_traceback(self.__traceback__)

    def as_anomaly(self, anomaly: Anomaly) -> "Violation":
        return self.with_evidence(anomaly=anomaly.value, harm=anomaly.harm)

    def __str__(self) -> str:
        return str(self.evidence)


class Moot(Unsupported):
    """The store did what it may, and that leaves nothing to judge."""


class StoreRaised(Violation):
    """The store raised on a valid call. Its exception is the `__cause__`."""


def seen(anomaly: Anomaly, detail: str, **texts: Any) -> Evidence:
    return Evidence(anomaly=anomaly.value, harm=anomaly.harm, detail=detail, **texts)


def worse(a: Violation | None, b: Violation) -> Violation:
    """Of two that are as bad, the first."""
    return b if a is None or b.anomaly.rank < a.anomaly.rank else a
