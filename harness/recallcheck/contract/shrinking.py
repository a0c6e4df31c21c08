"""Cuts the calls that broke a rule down to the few that it takes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from recallcheck.contract.expect_facts import is_conflict
from recallcheck.contract.history import WRITES, Expectation, Step, StoreRaised, Violation
from recallcheck.contract.scene import Scene
from recallcheck.hosting.calls import Hung
from recallcheck.model.values import Memory
from recallcheck.results.evidence import Harm

_MOST_REPLAYS = 60
_MOST_MEMORIES = 6000  # over all replays
_MOST_SECONDS = 20

Broken = tuple[Violation, Scene]
Unit = tuple[int, int | None]  # a step's place, and that of one of its memories


def shrink(violation: Violation, scene: Scene) -> Broken | None:
    """None if the calls alone do not repeat it, as with threads or a server's restart."""
    expectation = violation.expectation
    if scene.target.keeps_old_data:  # a replay would meet the rows that it is meant to leave out
        return None
    if scene.marks or (expectation is None and not isinstance(violation, StoreRaised)):
        return None
    steps = violation.steps[: expectation.after] if expectation else violation.steps
    shrinker = _Shrinker(violation, scene, steps, expectation)
    if not shrinker.try_instead():
        return None
    shrinker.simplify()
    shrinker.drop_units()
    shrinker.simplify()
    return shrinker.best


class _Shrinker:
    def __init__(
        self, first: Violation, scene: Scene, steps: Sequence[Step], expectation: Expectation | None
    ) -> None:
        self._first, self._scene = first, scene
        self._case: dict[str, Any] = {
            "steps": steps,
            "expectation": expectation,
            "metric": scene.metric,
        }
        self._replays, self._memories = _MOST_REPLAYS, _MOST_MEMORIES
        self._deadline = time.monotonic() + _MOST_SECONDS
        self.best: Broken | None = None

    def try_instead(self, **changes: Any) -> bool:
        """Keep these changes if the same thing is still seen."""
        case = self._case | changes
        size = sum(len(step.memories) for step in case["steps"])
        is_spent = self._replays <= 0 or size > self._memories or time.monotonic() > self._deadline
        if is_spent:
            return False
        self._replays, self._memories = self._replays - 1, self._memories - size
        found = _replay(self._scene, **case)
        if found is None or not _is_same(self._first, found[0]):
            return False
        self._case, self.best = case, found
        return True

    def simplify(self) -> None:
        """Take out each kind of thing that the fault may not need."""
        scene, first = self._scene, self._scene.opened.store
        if self._case["metric"] != scene.target.usual_metric:
            self.try_instead(metric=scene.target.usual_metric)
        for name in "where", "min_score", "offset", "half_life", "session_id", "since", "until":
            if (expectation := self._case["expectation"]) and name in expectation.keywords:
                fewer = {key: one for key, one in expectation.keywords.items() if key != name}
                self.try_instead(expectation=expectation._replace(keywords=fewer))
        user = _reader(self._first)
        changes: list[Callable[[Step], Step | None]] = [
            lambda step: None if step.method == "open" else step._replace(handle=first),
            lambda step: step if step.method in (*WRITES, "open", "reopen") else None,
            lambda step: _each_memory(step, lambda m: replace(m, metadata={}, session_id=None)),
            lambda step: _each_memory(step, lambda m: replace(m, user_id=user or m.user_id)),
            lambda step: step._replace(keywords={}) if step.method == "put" else step,
        ]
        if "equal_times" in self._first.evidence.conditions:
            times = {
                m.memory_id: scene.moment() for step in self._first.steps for m in step.memories
            }
            changes.append(
                lambda step: _each_memory(step, lambda m: replace(m, created_at=times[m.memory_id]))
            )
        for change in changes:
            steps = [new for step in self._case["steps"] if (new := change(step)) is not None]
            if steps != list(self._case["steps"]):
                self.try_instead(steps=steps)

    def drop_units(self) -> None:
        """Leave out runs of calls and memories, from long runs to single ones."""
        steps = self._case["steps"]
        units: list[Unit] = [
            (place, inner)
            for place, step in enumerate(steps)
            for inner in range(len(step.memories)) or [None]
            if step.method != "open"
        ]
        length = len(units)
        while length > 1 and self._replays > 8:
            length, start = (min(length, len(units)) + 1) // 2, 0
            while start < len(units) and self._replays > 8:
                fewer = units[:start] + units[start + length :]
                if self.try_instead(steps=list(_chosen(steps, set(fewer)))):
                    units = fewer
                elif self._memories < len(units) or time.monotonic() > self._deadline:
                    return
                else:
                    start += length


def _reader(violation: Violation) -> str | None:
    last = violation.steps[-1]
    return None if last.method in WRITES else last.arguments[0]


def _each_memory(step: Step, change: Callable[[Memory], Memory]) -> Step:
    return step._replace(arguments=(list(map(change, step.memories)),)) if step.memories else step


def _chosen(steps: Sequence[Step], units: set[Unit]) -> Iterator[Step]:
    for place, step in enumerate(steps):
        if memories := [m for inner, m in enumerate(step.memories) if (place, inner) in units]:
            yield step._replace(arguments=(memories,))
        elif (place, None) in units or step.method == "open":
            yield step


def _is_same(first: Violation, found: Violation) -> bool:
    if first.harm is Harm.CRASH:
        return found.evidence.facts.get("origin") == first.evidence.facts.get("origin")
    return found.anomaly is first.anomaly or {found.anomaly, first.anomaly} == {
        "emptied",
        "missing",
    }


def _replay(
    old: Scene, steps: Sequence[Step], expectation: Expectation | None, metric: str
) -> Broken | None:
    with suppress(Exception, Hung), ExitStack() as stack:
        scene = Scene(old.target, metric, old.seed, old.trial, stack)
        scene.embedder.plant_all(old.embedder)
        scene.patient, scene.exotic = True, old.exotic
        handles, ids = {id(old.opened.store): scene.store}, dict[str, str]()

        def turn_to(handle: object) -> None:
            if id(handle) not in handles:
                handles[id(handle)] = scene.second_handle()
            scene.store = handles[id(handle)]

        try:
            for step in steps:
                scene.clock.set(step.now)
                if step.method == "reopen":
                    scene.close_all()
                    handles.clear()
                else:
                    turn_to(step.handle)
                    _play(scene, step, ids)
            if expectation is not None:
                scene.clock.set(expectation.now)
                one_handle = all(step.handle is old.opened.store for step in steps)
                turn_to(old.opened.store if one_handle else expectation.handle)
                expectation.judge(scene, *expectation.arguments, **expectation.keywords)
        except Violation as violation:
            return violation, scene
    return None


def _play(scene: Scene, step: Step, ids: dict[str, str]) -> None:
    """`ids` maps those that a store assigned the first time to those that it assigns now."""
    if step.refused:
        if not scene.is_refused(step.method, *step.arguments, **step.keywords):
            raise LookupError("what was refused has been shrunk away")
    elif step.memories:
        written = scene.write(step.memories, "given")
        ids.update((a.memory_id, b.memory_id) for a, b in zip(step.memories, written, strict=True))
    elif step.method != "open":
        arguments = step.arguments
        if step.method == "forget":
            arguments = arguments[0], [ids.get(one, one) for one in arguments[1]]
        elif step.method == "update":
            arguments = arguments[0], ids.get(arguments[1], arguments[1])
        try:
            scene.call(step.method, *arguments, **step.keywords)
        except StoreRaised as raised:
            if not is_conflict(scene, raised):
                raise
        if step.method in WRITES:
            getattr(scene.reference, step.method)(*arguments, **step.keywords)
