"""The one shrinker: it cuts a broken program down, and finds what its fault needs."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from recallcheck.model.errors import Unsupported
from recallcheck.oracle.steps import Program, Step, Violation
from recallcheck.oracle.target import Target
from recallcheck.oracle.vectors import axes
from recallcheck.programs import editing as edit
from recallcheck.programs.budget import Budget
from recallcheck.programs.budget import Spent as Spent
from recallcheck.programs.conditions import CONDITIONS, FEW
from recallcheck.programs.playing import play
from recallcheck.results.evidence import Anomaly, Harm

# In calls and memories, for one program, so that it leaves some of the run's budget to others.
BUDGET = 30_000
_BUDGET_OF_A_LAYER = 3_500  # whose every call may take half a second
_OPENING = 100  # what a fresh store costs
_LARGE = 48  # units, of which only a few runs are tried at each length
_SMALL_NUMBERS = {"size": (1, 2, 3), "top_k": (1, 2, 3), "offset": (1,), "page": (1, 2)}
# Anomalies that one fault gives by turns, as the data happens to fall.
_KIN = [
    {Anomaly.EMPTIED, Anomaly.MISSING},
    {Anomaly.MISSED, Anomaly.MISRANKED, Anomaly.THRESHOLD, Anomaly.FILTER, Anomaly.OVERFULL},
    {Anomaly.MISSED, Anomaly.UNFINDABLE},
    {Anomaly.SKIPPED, Anomaly.REPEATED, Anomaly.MISORDERED, Anomaly.OVERFULL},
    {Anomaly.FOREIGN, Anomaly.OVERREACH, Anomaly.PROMPTED},
]

Unit = tuple[int, int | None]  # a step's place, and that of one of its memories


def are_kin(a: str, b: str) -> bool:
    return a == b or any({a, b} <= kin for kin in _KIN)


def is_same(first: Violation, found: Violation) -> bool:
    if first.harm is Harm.CRASH:
        return found.evidence.facts.get("origin") == first.evidence.facts.get("origin")
    return are_kin(first.anomaly, found.anomaly)


class Shrinker:
    """`program` is always one that was seen to break, so shrinking may stop at any time."""

    def __init__(
        self,
        target: Target,
        program: Program,
        violation: Violation,
        budget: int = BUDGET,
        tries: int = 1,
        of_the_run: Budget | None = None,
    ) -> None:
        """A fault that comes and goes takes several `tries` for each program."""
        self.target, self.program, self.violation = target, program, violation
        is_dear = target.is_layer and budget == BUDGET
        self._left, self._tries = _BUDGET_OF_A_LAYER if is_dear else budget, tries
        self._of_the_run = of_the_run
        self.unsure: set[str] = set()  # conditions without which there is another harm, not none

    def play(self, program: Program) -> Violation | None:
        """A program that the store cannot take shows nothing."""
        for _ in range(self._tries):
            if (cost := program.cost + _OPENING) > self._left:
                raise Spent
            if (run := self._of_the_run) is not None and program.cost > run.left:
                raise Spent
            self._left -= cost
            with suppress(Unsupported), run.paying() if run else nullcontext():
                if (found := play(self.target, program)) is not None:
                    return found
        return None

    def fails(self, program: Program) -> bool:
        """In the same way."""
        found = self.play(program)
        return found is not None and is_same(self.violation, found)

    def repeats(self, times: int) -> int:
        """In how many of these single replays the fault shows."""
        once = Shrinker(self.target, self.program, self.violation, budget=sys.maxsize)
        return sum(once.fails(self.program) for _ in range(times))

    def passes(self, program: Program) -> bool:
        """With no harm at all."""
        found = self.play(program)
        return found is None or not found.harm.gates

    def adopt(self, program: Program) -> bool:
        """Go on with this one, if it fails in the same way."""
        found = self.play(program)
        if found is None or not is_same(self.violation, found):
            return False
        self.program, self.violation = program, found
        return True

    def shrink(self) -> set[str]:
        """Gives the conditions that are needed: without any one of them, the fault is gone."""
        self._keep_the_named()
        self._take_out(("handle", "reopen", "earlier_read", "other_user"))
        self._drop_units()
        if self._simplify():
            self._drop_units()
        before, needs = self.program, self._take_out()
        if self.program is not before and self.program.cost <= _LARGE:
            plain = self.program
            self._drop_units()
            self._simplify()
            if self.program is not plain:
                needs = self._take_out()
        if self.program.cost <= _LARGE:
            self._flatten_vectors()
        return needs | {"many"} if len(_units(self.program)) > FEW else needs

    def _take_out(self, names: Sequence[str] | None = None) -> set[str]:
        needs = set()
        for condition in CONDITIONS:
            if condition.name == "metric" and self.target.lacks("cosine"):
                continue
            if names is None or condition.name in names:
                others = condition.taken_out(self.program)
                self.unsure.discard(condition.name)
                if others and not any(map(self.adopt, others)):
                    needs.add(condition.name)
                    if not any(map(self.passes, others)):
                        self.unsure.add(condition.name)
        return needs

    def _keep_the_named(self) -> None:
        named = self.violation.evidence.facts.get("ids", ())[:1]
        if named and len(self.program.memories) > FEW:
            self.adopt(
                edit.with_memories(self.program, lambda m: m if m.memory_id in named else None)
            )

    def _drop_units(self) -> None:
        """Leave out runs of steps and memories, from long runs to single ones."""
        program, units = self.program, _units(self.program)
        length = len(units)
        while units:
            length = (min(length, len(units)) + 1) // 2
            if len(units) > _LARGE and length < len(units) / 20:
                return  # it takes many, and to try each would take as many replays
            end, misses = len(units), 0
            while end > 0 and (len(units) <= _LARGE or misses < 3):
                start = max(0, end - length)
                fewer = units[:start] + units[end:]
                if self.adopt(_with_units(program, set(fewer))):
                    units = fewer
                else:
                    misses += 1
                # Among many, the first run is tried as well as the last ones.
                end = min(length, start) if len(units) > _LARGE and misses == 2 else start
            if length == 1:
                return

    def _simplify(self) -> bool:
        """Smaller numbers, filters and metadata. Says whether there were any."""
        before, place = self.program, 0
        while place < len(steps := self.program.steps):
            is_worth_it = self.program.cost <= _LARGE or place == len(steps) - 1
            options = _simpler(steps[place]) if is_worth_it else ()
            others = ([*steps[:place], step, *steps[place + 1 :]] for step in options)
            if not any(self.adopt(edit.with_steps(self.program, other)) for other in others):
                place += 1
        return self.program is not before

    def _flatten_vectors(self) -> None:
        """Two short components, which keep each length and each angle to the query."""
        texts = [edit.query_of(self.program), self.program.query, *edit.texts_of(self.program)]
        vectors = {text: edit.vector_of(self.program, text).astype(float) for text in texts}
        query = vectors[texts[0]]
        if any(v.shape != query.shape or not np.isfinite(v).all() for v in vectors.values()):
            return
        along = {text: v @ query / (math.hypot(*query) or 1) for text, v in vectors.items()}
        aside = {text: math.sqrt(max(0, v @ v - along[text] ** 2)) for text, v in vectors.items()}
        for digits in 2, 5:
            flat = {t: axes(round(along[t], digits), round(aside[t], digits)) for t in vectors}
            if self.adopt(edit.with_vectors(self.program, flat)):
                return


def _units(program: Program) -> list[Unit]:
    return [
        (place, inner)
        for place, step in enumerate(program.steps)
        for inner in range(len(step.memories)) or [None]
        if place < len(program.steps) - 1 or inner is not None
    ]


def _with_units(program: Program, units: set[Unit]) -> Program:
    """A forget does not go on naming a memory that is left out."""
    steps, dropped, kept = list[Step](), set[str](), set[str]()
    for place, step in enumerate(program.steps):
        memories = [m for inner, m in enumerate(step.memories) if (place, inner) in units]
        kept.update(memory.memory_id for memory in memories)
        dropped.update(memory.memory_id for memory in step.memories)
        if memories:
            steps.append(step.giving(memories=memories))
        elif (place, None) in units or place == len(program.steps) - 1:
            if step.action == "forget" and len(step.given["ids"]) > FEW:
                ids = [one for one in step.given["ids"] if one in kept or one not in dropped]
                step = step.giving(ids=ids or step.given["ids"][:1])
            steps.append(step)
    return edit.with_steps(program, steps)


def _simpler(step: Step) -> Iterator[Step]:
    """Steps that are each one change simpler."""
    for name, value in step.given.items():
        if name in _SMALL_NUMBERS and isinstance(value, int):
            yield from (step.giving(**{name: n}) for n in _SMALL_NUMBERS[name] if n < value)
        elif name == "where" and isinstance(value, dict):
            yield from (step.giving(where=where) for where in _simpler_filters(value))
        elif name == "metadata" and isinstance(value, dict) and len(value) > 1:
            yield from (step.giving(metadata=fewer) for fewer in _fewer(value))
        elif name == "ids" and 1 < len(value) <= 2 * FEW:
            yield from (step.giving(ids=value[:at] + value[at + 1 :]) for at in range(len(value)))
    for place, memory in enumerate(step.memories if len(step.memories) <= 3 else ()):
        options = [replace(memory, metadata=fewer) for fewer in _fewer(memory.metadata)]
        options += [replace(memory, session_id=None)] if memory.session_id is not None else []
        for other in options:
            yield step.giving(memories=[*step.memories[:place], other, *step.memories[place + 1 :]])


def _fewer(given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One key alone, and then all but one."""
    if len(given) > 2:
        yield from ({key: value} for key, value in given.items())
    yield from ({k: v for k, v in given.items() if k != key} for key in given)


def _simpler_filters(where: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One operator at a time, in the end. None of them is empty, which would mean another thing."""
    yield from _fewer(where) if len(where) > 1 else ()
    for key, condition in where.items():
        if key in ("$and", "$or") and isinstance(condition, list):
            yield from condition
            for at, part in enumerate(condition):
                others = [[one] for one in _simpler_filters(part)] + [[]] * (len(condition) > 2)
                for other in others:
                    yield where | {key: [*condition[:at], *other, *condition[at + 1 :]]}
        elif key == "$not" and isinstance(condition, dict):
            yield condition
            yield from (where | {key: one} for one in _simpler_filters(condition))
        elif isinstance(condition, dict):
            yield from (where | {key: one} for one in _fewer(condition) if one)
            for name, members in condition.items():
                if isinstance(members, list) and len(members) > 1:
                    yield from (where | {key: condition | {name: [one]}} for one in members)
