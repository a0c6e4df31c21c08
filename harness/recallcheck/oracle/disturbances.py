"""A call during which a dependency fails, and two calls of which the first is held.

If a call returned, it happened. If it raised, it may have. A read raises or is right.
"""

import contextvars
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, permutations, product
from typing import Any

from recallcheck.hosting.dependencies import STORM, WAYS, Hold, Outage, hurried
from recallcheck.model.canaries import Fact
from recallcheck.model.errors import EngineUnavailable
from recallcheck.oracle.doubts import (
    admit,
    ask,
    assert_answer,
    question,
    read_by,
    resolve,
    states_after,
)
from recallcheck.oracle.recall import scopes_for
from recallcheck.oracle.refusals import is_a_slip
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import Step, StoreRaised, Violation
from recallcheck.results.evidence import Anomaly, Harm

__tracebackhide__ = True

# The steps that can be disturbed.
CALLS = ("insert_batch", "remember", "update", "forget", "forget_user", "expect_answer")

_GRACE = 20  # pauses of 2 ms, for a call that may be blocked. They stretch on a busy machine.
_MOST_GRACE = 1000
_POLL = 0.25
_RECOVERY = (0, 0, 0.02, 0.08, 0.2, 0.7, 1.0)  # pauses, as for a pool to drop dead connections


@dataclass
class _Made:
    """A step, and what became of its call."""

    step: Step
    call: Step  # as the store got it
    effect: Step  # on the reference
    returned: Any = None
    raised: Exception | None = None
    is_done: bool = False


def _prepared(scene: Scene, step: Step) -> _Made:
    given, call, effect = step.given, step, step
    if step.action == "expect_answer":
        call = effect = read_by(scene, **given)
    elif step.action == "remember":
        call = step.giving(**scopes_for(scene, "remember", {}))
        memory = scene.memory(user_id=given["user"], content=given["text"])
        effect = Step("insert_batch", {"memories": [memory]})
        if (fact := Fact.of(given["text"])) is not None and scene.script is not None:
            scene.script.tell(fact)
    if scene.settling is not None:
        scene.settling.before(call)
    return _Made(step, call._replace(handle=step.handle), effect)


def _make(scene: Scene, made: _Made, handle: Any) -> None:
    """It may be called from any thread."""
    try:
        made.returned = ask(scene.aside(handle), made.call)
    except (StoreRaised, EngineUnavailable) as error:
        made.raised = error
    made.is_done = True


def _enter(scene: Scene, event: Step | None, calls: Sequence[_Made]) -> None:
    for step in filter(None, [event, *(made.step for made in calls)]):
        scene.record(step)
    for made in calls:
        scene.told(made.call)
        if made.call.memories and scene.traits.ids == "assigned":
            made.effect = made.effect.giving(memories=_named(scene, made))


def _named(scene: Scene, made: _Made) -> list[Any]:
    batch = list(made.call.memories)
    with suppress(Violation):
        if made.raised is None:
            named = scene.adopt(batch, made.returned)
            pairs = zip(named, batch, strict=True)
            scene.names |= {
                new.memory_id: scene.names.get(old.memory_id, old.memory_id) for new, old in pairs
            }
            return named
    scene.unnamed.update(memory.memory_id for memory in batch)
    return batch


def _orders(calls: Sequence[_Made], in_any_order: bool) -> Iterator[list[Step]]:
    """Each way to run them in turn, with those that raised left out or not."""
    for order in permutations(calls) if in_any_order else [tuple(calls)]:
        for parts in product(*([[], [m.effect]] if m.raised else [[m.effect]] for m in order)):
            yield list(chain(*parts))


def _own(scene: Scene, raised: Exception) -> Exception:
    return scene.violation_like(raised) if isinstance(raised, Violation) else raised


def _wait(is_over: Callable[[], object], pauses: int = _GRACE) -> None:
    for _ in range(pauses):
        if is_over():
            return
        time.sleep(0.002)


def undisturbed(scene: Scene, step: Step) -> None:
    """As `despite`, with nothing wrong."""
    _make(scene, made := _prepared(scene, step), scene.store)
    _enter(scene, None, [made])
    if made.raised is not None:
        raise _own(scene, made.raised)
    if step.is_read:
        assert_answer(scene, made.call, made.returned, {})
    admit(scene, states_after(scene, [[made.effect]]))


def await_a_queue(scene: Scene, before: Counter[str]) -> None:
    """Until the requests that a call left to the background have begun, and have ceased."""
    requests = scene.dependencies.requests
    _wait(lambda: requests != before, 10 * _GRACE)
    for _ in range(scene.sizes.points):
        _wait(partial(requests.__ne__, seen := requests.copy()), 2 * _GRACE)
        if requests == seen:
            return


# Outages


def despite(scene: Scene, fault: Step, step: Step) -> bool:
    """Says whether the call met the fault."""
    made, outage = _prepared(scene, step), Outage(**fault.given)
    with _failing(scene, outage):
        with hurried(outage):
            _make(scene, made, scene.store)
        is_storm = outage.is_storm and outage.dependency != "database"
        if scene.settling is not None and not step.is_read and made.raised is None:
            _let_a_queue_meet(outage)
    _enter(scene, fault, [made])
    if made.raised is not None and not outage.failed:
        raise _own(scene, made.raised)
    during = f"the {outage.dependency} {WAYS[outage.dependency][outage.how]}"
    scene.facts = {"dependency": outage.dependency, "disturbed": made.call.action}
    scene.facts["outcome"] = "returned" if made.raised is None else "raised"
    states = states_after(scene, list(_orders([made], in_any_order=False)))
    admit(scene, states, is_batch=made.raised is not None)
    if step.is_read and made.raised is None:
        with _as(Anomaly.SILENT_OUTAGE if outage.failed else None, f"while {during}, "):
            assert_answer(scene, made.call, made.returned, {}, only_asked=bool(outage.failed))
    if outage.failed:
        _recover(scene, made, during)
    if is_storm:
        detail = f"while {during}, {made.call.action} asked it {STORM} times with hardly a pause"
        raise scene.violation(Anomaly.STORM, detail, origin="storm")
    return bool(outage.failed)


@contextmanager
def _failing(scene: Scene, outage: Outage) -> Iterator[None]:
    scene.dependencies.outage = outage
    try:
        yield
    finally:
        scene.dependencies.outage = None


def _let_a_queue_meet(outage: Outage) -> None:
    """The work may begin only after the call has returned, and be tried a few times."""
    _wait(lambda: outage.failed, 5 * _GRACE)
    _wait(lambda: not outage.lasting or outage.failed > 5, 2 * _GRACE)


@contextmanager
def _as(anomaly: Anomaly | None, prefix: str) -> Iterator[None]:
    try:
        yield
    except Violation as seen:
        if anomaly is None or seen.harm is Harm.LEAK:
            raise
        detail = prefix + seen.evidence.detail
        raise seen.as_anomaly(anomaly).with_evidence(detail=detail) from None


def _recover(scene: Scene, made: _Made, during: str) -> None:
    """A pool must find its dead connections, and a circuit breaker must end its rest."""
    user, call, settle = made.call.users[0], scene.last_call, scene.traits.settle
    may_rest = bool(settle) and (made.raised is not None or made.step.is_read)
    if may_rest or made.raised is not None or scene.facts["dependency"] == "database":
        pauses = [*_RECOVERY, *[_POLL] * math.ceil(settle / _POLL)]
        for pause in pauses[:3] if scene.target.stays_broken else pauses:
            time.sleep(pause)
            if (failing := _failing_probe(scene, user, with_a_write=may_rest)) is None:
                break
        else:
            scene.target.stays_broken = True
            detail = f"after {during}, the handle goes on failing"
            facts = {"method": str(failing), "error": "an error, after an outage,"}
            raise scene.violation(Anomaly.RAISED, detail, origin="outage", **facts)
    resolve(scene, user)
    scene.last_call = call


def _failing_probe(scene: Scene, user: str, with_a_write: bool) -> str | None:
    """With a text that no cache has. A write shows what a read with a fallback would hide."""
    spare, text = scene.user_named("spare"), f"any note {secrets.token_hex(4)}"
    probes = [question(scene, user, memory := scene.memory(user_id=spare, content=text))]
    if not scene.reference.memories(user):
        probes.clear()  # a store may refuse to read a user with no memories
    if with_a_write and scene.has("users") and scene.target.is_layer:
        scopes = scopes_for(scene, "remember", {})
        probes.append(Step("remember", {"user": spare, "text": text, **scopes}))
    elif with_a_write and scene.has("users"):
        probes.append(Step("insert_batch", {"memories": [memory]}))
    for probe in probes:
        _make(scene, tried := _Made(probe, probe, probe), scene.store)
        if tried.raised is not None:
            return probe.action
    return None


# Races


def overlap(scene: Scene, held: Step, first: Step, second: Step) -> bool:
    """Says whether `first` was held, and `second` could be made."""
    given = dict(held.given)
    other = scene.elsewhere() if given.pop("elsewhere", False) else scene.handles[second.handle - 1]
    calls, hold = [_prepared(scene, first), _prepared(scene, second)], Hold(**given)
    with _together(scene, calls):
        is_serial = _run(scene, hold, calls, other)
    _enter(scene, held, calls)
    scene.facts = {"disturbed": calls[0].call.action, "meanwhile": calls[1].call.action}
    if len({made.call.users[0] for made in calls}) > 1:
        scene.marks.add("threads")  # by which a lost memory is looked for with the other user
    states = states_after(scene, list(_orders(calls, in_any_order=not is_serial)))
    passing = states_after(scene, [[made.effect] for made in calls])  # which the other may undo
    before = {key: [scene.reference.memories(key[0]).get(key[1])] for key in states | passing}
    admit(scene, states := before | states, passing=passing)
    for made in calls:
        if made.step.is_read and made.raised is None:
            with _as(Anomaly.UNSERIAL, "beside another call, "):
                either = {key: before[key] + states[key] for key in states}
                assert_answer(scene, made.call, made.returned, either)
        elif isinstance(made.raised, StoreRaised) and is_a_slip(
            made.raised.__cause__ or made.raised
        ):
            raise scene.violation_like(made.raised)
    for user in dict.fromkeys(user for made in calls for user in made.call.users):
        resolve(scene, user)
    return hold.reached.is_set() and calls[1].raised is None


@contextmanager
def _together(scene: Scene, calls: Sequence[_Made]) -> Iterator[None]:
    facts = filter(None, (Fact.of(made.call.given.get("text", "")) for made in calls))
    if scene.script is not None:
        scene.script.together = tuple(fact.canary for fact in facts)
    try:
        yield
    finally:
        if scene.script is not None:
            scene.script.together = ()


def _run(scene: Scene, hold: Hold, calls: Sequence[_Made], other: Any) -> bool:
    """Says whether the first had returned before the second began, as with a queue.

    How long the hold lasts decides what is found, and never what is right.
    """
    (first, second), is_serial, escaped = calls, [True], list[BaseException]()
    grace = min(_GRACE + int(scene.slowest * 2000), _MOST_GRACE)  # four times the slowest call

    def meanwhile() -> None:
        try:
            _make(scene, second, other)
        except BaseException as error:
            escaped.append(error)
        hold.released.set()

    def direct() -> None:
        while not (hold.reached.wait(0.001) or first.is_done or hold.released.is_set()):
            pass
        if scene.settling is not None:
            _wait(hold.reached.is_set, 5 * _GRACE)
        is_serial[0], scene.dependencies.hold = first.is_done, None
        runner.start()
        _wait(hold.released.is_set, grace)
        hold.released.set()
        runner.join()

    runner = threading.Thread(target=contextvars.copy_context().run, args=[meanwhile], daemon=True)
    director = threading.Thread(target=direct, daemon=True)
    scene.dependencies.hold = hold
    director.start()
    try:
        _make(scene, first, scene.store)
    except BaseException:
        hold.released.set()
        raise
    director.join()
    for error in escaped:
        raise error
    return is_serial[0]
