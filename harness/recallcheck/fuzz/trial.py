"""Plays steps on a fresh store, and tells a divergence from a target that cannot run."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar

from recallcheck.contract.filter_readings import is_debatable
from recallcheck.contract.history import WRITES, StoreRaised, Violation, oddities, worse
from recallcheck.contract.scene import Scene
from recallcheck.contract.target import Target
from recallcheck.contract.vectors import axes
from recallcheck.fuzz.excuses import is_excused
from recallcheck.fuzz.pools import BROKEN, VECTORS
from recallcheck.fuzz.targets import whole_cleanup
from recallcheck.model.errors import EngineRefused, EngineUnavailable
from recallcheck.model.values import Memory
from recallcheck.results.evidence import Anomaly, Harm

_PADDED = {text: axes(*vector) for text, vector in VECTORS.items()}
_PADDED[BROKEN] = axes(1, float("nan"))
_MAY_BE_LATE = (Harm.LOSS, Harm.WRONG)
_HARMLESS = (Anomaly.VERSION_NUMBERS, Anomaly.NO_ANSWER)  # the write itself was made
_JUDGES = re.compile(r"assert (?!conflicts)")

WIDTH = 96  # of a statement in a function's body


class Code(str):
    """Source that stands for itself."""


def literal(value: object) -> str:
    """As Python source, in ASCII so that an editor neither hides nor normalises anything."""
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        return ascii(value) if '"' in value else f'"{ascii(value)[1:-1]}"'
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, datetime):
        return _moment(value)
    return repr(value)


def _moment(moment: datetime) -> str:
    parts = [*moment.timetuple()[:6], moment.microsecond]
    while parts[-1] == 0:
        parts.pop()
    hours = (moment.utcoffset() or timedelta()) / timedelta(hours=1)
    zone = f"timezone(timedelta(hours={hours:g}))" if hours else "UTC"
    return f"datetime({', '.join(map(str, parts))}, tzinfo={zone})"


def call(function: str, arguments: Sequence[Any], keywords: Mapping[str, Any] | None = None) -> str:
    parts = [*map(literal, arguments), *(f"{k}={literal(v)}" for k, v in (keywords or {}).items())]
    if len(line := f"{function}({', '.join(parts)})") <= WIDTH:
        return line
    if len(joined := f"    {', '.join(parts)}") <= WIDTH:
        return f"{function}(\n{joined}\n)"
    return "\n".join([f"{function}(", *(f"    {part}," for part in parts), ")"])


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    """Plain data that is valid in any state, so that any step of a case can be left out.

    A field's default is its simplest value, which shrinking tries.
    """

    second: bool = False  # on the second handle
    reads: ClassVar[bool] = False  # its answer depends on earlier writes
    repeatable: ClassVar[bool] = False  # it changes nothing

    @abstractmethod
    def play(self, trial: "Trial") -> None:
        """Write the script's lines first, since the call may raise. Then call, and judge."""


@dataclass(frozen=True, kw_only=True)
class Read(Step, ABC):
    reads = repeatable = True


class Trial:
    """Steps on one fresh store, and the same calls as lines of a script."""

    def __init__(self, target: Target, metric: str, stack: ExitStack):
        self.scene = Scene(target, metric, "fuzz", 0, stack)
        for text, vector in _PADDED.items():
            self.scene.embedder.plant(text, vector)
        self.scene.patient = self.scene.exotic = True
        self._is_unsettled = False
        self._steps: list[Step] = []
        self.lines: list[str] = []
        self.texts: dict[str, None] = {}  # that the script must be able to embed
        self.calls = 0
        self.needs_handles = False
        self.assigned: dict[str, Memory] = {}  # by the id that the step gave, where it is ignored
        self._variables: dict[tuple[str, str], Code] = {}
        self._declared = 0
        self._handles: dict[str, Any] = {"store": self.scene.store}
        self._handle = "store"

    def run(self, *steps: Step) -> None:
        """Raises Diverged at the first step that the store and the reference differ on."""
        for step in steps:
            self._steps.append(step)
            start = len(self.lines)
            if (violation := self._outcome(step)) is None:
                continue
            _confirm(self.scene.target, violation)
            if not is_excused(violation, self.scene.target):
                raise Diverged(Divergence(tuple(self._steps), violation, self)) from None
            if violation.steps[-1].method in WRITES and violation.anomaly not in _HARMLESS:
                raise Adrift
            if isinstance(violation, StoreRaised):
                del self.lines[start:]
                self.write(*["other = box.another()"] * ("other" in self._handles))
            # The script must get past it too.
            self.lines[start:] = filter(lambda line: not _JUDGES.match(line), self.lines[start:])

    def _outcome(self, step: Step) -> Violation | None:
        """The worst that the step shows. A read is made again while a write may be on its way."""
        scene = self.scene
        self.use(step.second)
        if scene.settling is not None and step.reads and self._is_unsettled:
            self.write(f"time.sleep({scene.traits.settle!r})")
        self._is_unsettled = not step.reads or not step.repeatable
        start, calls = len(self.lines), self.calls
        while True:
            may_be_late = scene.settling is not None and scene.settling.is_under_way()
            scene.worst = None
            try:
                step.play(self)
            except Violation as violation:
                scene.worst = worse(scene.worst, _plainly(violation))
            worst: Violation | None = scene.worst
            if not (worst and may_be_late and step.repeatable and worst.harm in _MAY_BE_LATE):
                return worst
            self.lines[start:], self.calls = [], calls
            time.sleep(0.02)

    def play(self, step: Step) -> None:
        self.use(step.second)
        step.play(self)

    def use(self, second: bool) -> None:
        self._handle = "other" if second else "store"
        if self._handle not in self._handles:
            self.needs_handles = True
            self.write("other = box.another()")
            self._handles["other"] = self.scene.second_handle()
        self.scene.store = self._handles[self._handle]

    def reopen(self) -> None:
        self.needs_handles = True
        self.write("store = box.reopen()")
        self.scene.opened.close_all()
        self._handles = {"store": self.scene.second_handle()}

    def write(self, *statements: str) -> None:
        self.lines += [line for statement in statements for line in statement.split("\n")]

    def method(self, name: str) -> Code:
        """The source of a method of the current handle, counted as one call."""
        self.calls += 1
        return Code(f"{self._handle}.{name}")

    def declare(self, memory: Memory) -> Code:
        """Give the memory a variable in the script."""
        self._declared += 1
        variable = Code(f"m{self._declared}")
        self.texts[memory.content] = None
        fields = {name: value for name, value in vars(memory).items() if value not in (None, {})}
        self.write(call(f"{variable} = Memory", [], fields))
        return variable

    def bind(self, memory: Memory, variable: Code) -> None:
        self._variables[memory.user_id, memory.memory_id] = variable

    def variable(self, memory: Memory) -> Code:
        return self._variables[memory.user_id, memory.memory_id]

    def listed(self, memories: Iterable[Memory]) -> str:
        return literal([self.variable(memory) for memory in memories])

    def live(self, user: str, where: Mapping[str, Any] | None = None) -> list[Memory]:
        return list(self.scene.reference.memories(user, where).values())

    def is_clear(self, user: str, where: Mapping[str, Any]) -> bool:
        """Whether shrinking has left the filter whole, and every language reads it alike."""
        doubles = self.scene.target.has_only_doubles
        return all(map(_is_whole, where.values())) and (
            self.scene.exact
            or not any(is_debatable(where, memory.metadata, doubles) for memory in self.live(user))
        )


def _is_whole(condition: object) -> bool:
    return not isinstance(condition, dict) or (
        bool(condition) and all(map(_is_whole, condition.values()))
    )


def _plainly(violation: Violation) -> Violation:
    """To refuse a call is a convention only if the call is unusual."""
    if violation.anomaly is Anomaly.REFUSED and not oddities(violation.steps[-1]):
        violation.evidence.anomaly, violation.evidence.harm = Anomaly.RAISED.value, Harm.CRASH
    return violation


class Adrift(Exception):
    """The store did what it may, and the reference cannot follow. The example ends there."""


@dataclass(frozen=True)
class Divergence:
    steps: tuple[Step, ...]  # the last one diverged
    violation: Violation
    trial: Trial  # closed, but it has the script's lines


class Diverged(Exception):
    def __init__(self, divergence: Divergence) -> None:
        self.divergence = divergence


def _confirm(target: Target, violation: Violation) -> None:
    if target.server and target.server.address and (outage := target.server.outage()):
        raise EngineUnavailable(outage)
    cause = violation.__cause__ if isinstance(violation, StoreRaised) else None
    if target.view == "native" and cause is not None and not isinstance(cause, EngineRefused):
        raise RuntimeError(f"the adapter failed before it asked the engine: {violation}")


def replay(like: Divergence, steps: Sequence[Step]) -> Divergence | None:
    """Play these steps where `like` was found."""
    scene = like.trial.scene
    with whole_cleanup() as stack:
        try:
            Trial(scene.target, scene.metric, stack).run(*steps)
        except Diverged as diverged:
            return diverged.divergence
        except Adrift:
            pass
    return None
