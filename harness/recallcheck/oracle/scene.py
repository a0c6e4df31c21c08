"""A fresh store beside the reference. Each write goes to both, and each step is recorded."""

import inspect
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy, deepcopy
from dataclasses import replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from recallcheck.hosting.calls import Hung
from recallcheck.hosting.endpoint import Endpoint, NotCarried
from recallcheck.hosting.host import KEYWORDS
from recallcheck.hosting.lent_embedder import LentEmbedder
from recallcheck.hosting.proxy import behind_a_proxy
from recallcheck.hosting.script import Script
from recallcheck.hosting.surroundings import surroundings
from recallcheck.model.errors import EngineUnavailable, Unsupported
from recallcheck.model.time import ManualClock
from recallcheck.model.values import Memory
from recallcheck.oracle.data import NOW, Data
from recallcheck.oracle.filter_readings import operators_of
from recallcheck.oracle.lookups import Settling, are_stored
from recallcheck.oracle.reference import Reference, copy_of
from recallcheck.oracle.refusals import anomaly_of, evidence_of
from recallcheck.oracle.repeats import with_distinct_texts
from recallcheck.oracle.steps import WRITES, Program, Step, StoreRaised, Violation, seen, worse
from recallcheck.oracle.strangers import shape_of
from recallcheck.oracle.target import Target
from recallcheck.results.evidence import Anomaly, Evidence, Harm, brief, show_call
from recallcheck.runtime.server import CALL_SECONDS
from recallcheck.stores.forwarding import LAYER_METHODS

__tracebackhide__ = True

_MOST_VIOLATIONS = 30  # that one loop looks through for a worse one
_LONG_ID = re.compile(r"[\w-]{8,}")

_T = TypeVar("_T")
_P = ParamSpec("_P")


class Scene(Data):
    def __init__(
        self,
        target: Target,
        metric: str,
        seed: str,
        trial: int,
        stack: ExitStack,
        among_others: bool = False,
        tier: str | None = None,
    ):
        super().__init__(target, seed, trial, tier or target.tier)
        self.metric, self._stack, self._among_others = metric, stack, among_others
        self.clock = ManualClock(NOW)
        self.planted: list[Memory] = []  # the check's `data`
        self.marks: set[str] = set()  # what no step can hold, such as a server's restart
        self.goes_on = False  # after a broken rule, to look for worse
        self.unusual = False  # whether its data is such that a deliberate refusal is a convention
        self.worst: Violation | None = None
        self.last_call = ""
        self.slowest = 0.0  # seconds, of a call that was timed
        self._thread, self._is_proxied = threading.get_ident(), False
        self._open()

    def _open(self) -> None:
        stack, target = self._stack, self.target
        embed = self.embedder.embed
        self.reference = Reference(self.metric, lambda text: embed(text).tolist(), self.clock)
        self.steps: list[Step] = []  # the program so far
        self.calls: list[Step] = []  # what the store got, an expectation's own calls among them
        self.names: dict[str, str] = {}  # a short one for each id that the store assigned
        self.versions: dict[tuple[str, str], int] = {}  # how far the store's are from ours
        self.settling = Settling(self) if self.traits.settle else None
        self.doubts: list[Any] = []  # memories that may be in one of several states
        self.unnamed: set[str] = set()  # our ids for those whose own were assigned, and not told
        self.facts: dict[str, str] = {}  # of the last disturbance, for the evidence
        self._elsewhere: Any = None
        self._under_way: Step | None = None
        self._time = self.clock()
        self.lent = LentEmbedder(self.embedder)
        self.dependencies = self.lent.dependencies
        self.endpoint = Endpoint(self.lent, None if target.is_layer else self.embedder)
        self.script: Script | None = None
        self.prompts_judged = 0
        if target.provider is not None:
            self.script = target.provider.script = Script(dependencies=self.dependencies)
        url = behind_a_proxy(target.database_url(), self.dependencies) if self._is_proxied else None
        self.env = stack.enter_context(
            surroundings(target, self.endpoint, self.clock, self.metric, url)
        )
        self.opened = stack.enter_context(
            target.open_for(self.env, self._token) if self._among_others else target.open(self.env)
        )
        self.store = self.opened.store
        self.handles = [self.store]  # those that are open, in the order of their numbers

    def start_over(self, proxied: bool = False) -> None:
        """Go on with an empty store, the same embedder and no history.

        Once it is `proxied`, its database can fail.
        """
        self._is_proxied |= proxied
        self._stack.close()
        self.clock.set(NOW)
        if self.target.keeps_old_data:
            self._token = secrets.token_hex(3)
            self.user = self.user_named("ann")
        self._open()

    # Recording

    @property
    def handle(self) -> int:
        """The number of the one in use. One in another process counts as the next."""
        numbers = (n for n, one in enumerate(self.handles, 1) if one is self.store)
        return next(numbers, len(self.handles) + 1)

    def record(self, step: Step) -> None:
        if self._under_way is not None:
            return
        if (now := self.clock()) != self._time:
            self.steps.append(Step("wait", {"seconds": (now - self._time).total_seconds()}))
            self._time = now
        self.steps.append(step)

    @contextmanager
    def as_one_step(self, step: Step) -> Iterator[None]:
        """The calls within belong to this step, and are made again when it is played."""
        outer, step = self._under_way, step._replace(handle=self.handle)
        self.record(step)
        self._under_way = outer or step
        try:
            yield
        finally:
            self._under_way = outer

    def _program(self) -> Program:
        steps = self.steps[:]
        if self._under_way is not None and steps[-1] is not self._under_way:
            steps.append(self._under_way)  # other threads have gone on meanwhile
        named = tuple(map(self._with_names, steps) if self.names else steps)
        return Program(named, self.embedder.vectors, self.query, self.metric, self.unusual)

    def _with_names(self, step: Step) -> Step:
        def name(one: str) -> str:
            return self.names.get(one, one)

        if step.memories:
            named = [replace(m, memory_id=name(m.memory_id)) for m in step.memories]
            return step.giving(memories=named)
        if step.action == "forget":
            return step.giving(ids=list(map(name, step.given["ids"])))
        return step.giving(id=name(step.given["id"])) if step.action == "update" else step

    # Calls

    def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """The reference is not told of it."""
        return self._call(Step.of_call(method, arguments, keywords))

    def share(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """As `call`, but the store gets these very objects, and is to leave them as they are."""
        lent = Step.of_call(method, arguments, keywords)
        before = lent._replace(given=_copied(lent.given))
        returned = self._call(before, lent)
        for name, old in before.given.items():
            if (new := lent.given[name]) == old:
                continue
            self.marks.add("reused_argument")  # which a replay, with its copies, would not repeat
            if method == "insert_batch" and len(old) == len(new):
                old, new = ([memory.metadata for memory in batch] for batch in (old, new))
            detail, texts = f"{method} changed its argument", (brief(old), brief(new))
            self.note(self.violation(Anomaly.CHANGED_ARGUMENT, detail, *texts, method=method))
        return returned

    def attempt(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """As `call`, for one that the store may or must refuse."""
        return self._call(Step.of_call(method, arguments, keywords)._replace(refusable=True))

    def is_refused(self, method: str, *arguments: Any, **keywords: Any) -> bool:
        with suppress(StoreRaised):
            self.attempt(method, *arguments, **keywords)
            return False
        return True

    def _call(self, step: Step, sent: Step | None = None) -> Any:
        """A user's store gets copies, so that it cannot change what is expected of it."""
        method, is_custom = step.action, self.target.view == "custom"
        self._need_for(step)
        step = step._replace(handle=self.handle)
        sent = sent or (step._replace(given=_copied(step.given)) if is_custom else step)
        if self.settling is not None:
            self.settling.before(step)
        if threading.get_ident() != self._thread:
            self.marks.add("threads")
        self.record(step)
        self.calls.append(step)
        self.last_call = show_call(method, step.arguments, step.keywords)
        if is_custom:
            self.strangers.note(step.memories, step.given.values())
        try:
            returned = getattr(self.store, method)(*sent.arguments, **sent.keywords)
        except (EngineUnavailable, NotCarried):
            raise
        except Exception as error:
            if isinstance(error, Unsupported) and self.target.view == "native":
                raise
            evidence = evidence_of(error, step, anomaly_of(self, step, error))
            raise self._broken(StoreRaised, replace(evidence, call=self.last_call)) from error
        finally:
            if self.settling is not None and method in WRITES:
                self.settling.wrote()
        return self.strangers.hidden(step, returned, self.reference) if is_custom else returned

    def aside(self, handle: Any) -> "Scene":
        """For a call that is not recorded and waits for nothing, in the thread that asks."""
        other = copy(self)
        other.store, other.steps, other.calls, other.marks = handle, [], [], set()
        other.settling = other._under_way = None
        return other

    def told(self, call: Step) -> None:
        """Of a call that was made `aside`."""
        self.calls.append(call)
        self.last_call = show_call(call.action, call.arguments, call.keywords)
        if self.settling is not None and call.action in WRITES:
            self.settling.wrote()

    def violation_like(self, raised: Violation) -> Violation:
        """What a call raised `aside`, with this scene's program."""
        own = self._broken(type(raised), raised.evidence)
        own.__cause__ = raised.__cause__
        return own

    def _need_for(self, step: Step) -> None:
        self.need(step.action)
        if step.action in LAYER_METHODS or (
            step.refusable and step.action in self.target.open_ended
        ):
            return
        for keyword in step.keywords:
            if keyword == "where" and step.action.startswith("recall_"):
                self.need("timeline_where")
            elif keyword in KEYWORDS:
                self.need(keyword)

    def write(
        self, memories: Sequence[Memory], order: str | None = None, copied: bool = True
    ) -> list[Memory]:
        """Insert one batch, shuffled unless this is a later trial or `order` is "given".

        Returns the memories as they were given, with any ids that the store assigned.
        """
        order = order or self.insertion_order
        places = list(range(len(memories)))
        if order == "shuffled":
            self.rng.shuffle(places)
        elif order != "given":
            places.sort(key=lambda place: memories[place].memory_id, reverse=order == "descending")
        batch = with_distinct_texts(self, [memories[place] for place in places])
        step = Step("insert_batch", {"memories": batch})
        sent = step.giving(memories=list(map(copy_of, batch)) if copied else list(batch))
        assigned = self._call(step, sent)
        if self.traits.ids == "assigned" and batch:
            batch[:] = self.adopt(batch, assigned)
        self.reference.insert_batch(batch)
        by_place = dict(zip(places, batch, strict=True))
        return [by_place[place] for place in range(len(batch))]

    def write_in_batches(self, memories: Sequence[Memory]) -> list[Memory]:
        """As `write`, for more than a store should have to take at once."""
        places = self.shuffled(range(len(memories)))
        written: dict[int, Memory] = {}
        for start in range(0, len(places), 1000):
            some = places[start : start + 1000]
            written.update(zip(some, self.write([memories[p] for p in some], "given"), strict=True))
        return [written[place] for place in range(len(memories))]

    def adopt(self, batch: list[Memory], assigned: object) -> list[Memory]:
        ids = [str(one) for one in assigned] if isinstance(assigned, list | tuple) else []
        if len(ids) != len(batch) or len(set(ids)) != len(batch):
            raise self.violation(
                Anomaly.MALFORMED,
                'with ids="assigned", insert_batch must return a new id for each memory',
                expected=f"{len(batch)} distinct ids",
                got=shape_of(assigned),
            )
        self.strangers.note((), ids)
        live = {user: self.reference.memories(user) for user in {m.user_id for m in batch}}
        for memory, one in zip(batch, ids, strict=True):
            if one in live[memory.user_id]:
                detail = f"the assigned id {brief(one)} is already another memory's"
                is_kept = are_stored(self, [live[memory.user_id][one]])
                raise self.violation(Anomaly.REPEATED if is_kept else Anomaly.MISSING, detail)
            self.names.setdefault(one, f"m{len(self.names) + 1:02}")
        return [replace(memory, memory_id=one) for memory, one in zip(batch, ids, strict=True)]

    def forget(self, memories: Sequence[Memory]) -> None:
        """Forget these memories, which belong to one user."""
        self.forget_ids(memories[0].user_id, [memory.memory_id for memory in memories])

    def forget_ids(self, user: str, ids: Sequence[str], as_iterator: bool = False) -> None:
        step = Step.of_call("forget", (user, list(ids)), {})
        self._call(step, step.giving(ids=iter(ids)) if as_iterator else None)
        self.reference.forget(user, ids)

    def forget_user(self, user: str) -> None:
        self.call("forget_user", user)
        self.reference.forget_user(user)

    def update(self, memory: Memory, **changes: Any) -> None:
        """It says whether the memory was there."""
        if changes.get("content"):
            [edited] = with_distinct_texts(self, [replace(memory, content=changes["content"])])
            changes["content"] = edited.content
        got = self.call("update", memory.user_id, memory.memory_id, **deepcopy(changes))
        expected = self.reference.update(memory.user_id, memory.memory_id, **changes)
        if got is not expected:
            which = "a live" if expected else "an absent"
            detail = f"update returned {shape_of(got)} for {which} id"
            # What it did is judged by the next read. An answer that is no bool claims nothing.
            anomaly = Anomaly.MALFORMED if isinstance(got, bool) else Anomaly.NO_ANSWER
            self.note(self.violation(anomaly, detail, str(expected), shape_of(got)))

    def forget_where(self, where: dict[str, Any], user: str | None = None) -> None:
        user = self.user if user is None else user
        self.call("forget_where", user, deepcopy(where))
        self.reference.forget_where(user, where)

    def can_filter(self, where: dict[str, Any]) -> bool:
        return self.has(*operators_of(where))

    # Handles

    def second_handle(self, timeout: float = CALL_SECONDS) -> Any:
        self.need("second_handle")
        self.handles.append(handle := self.opened.again(timeout))
        self.calls.append(step := Step("open", handle=len(self.handles)))
        if len(self.handles) > 1:
            self.record(step)
        return handle

    def elsewhere(self) -> Any:
        """A handle in another process, which knows only the texts that are planted by now."""
        if self._elsewhere is None:
            self.need("new_process")
            self._others = self._stack.enter_context(ExitStack())
            opening = self.target.interpreter.handle(self.opened.elsewhere, self.env)
            self._elsewhere = self._others.enter_context(opening)
        return self._elsewhere

    def close_all(self) -> None:
        """Close every handle, and keep the data."""
        self.calls.append(step := Step("reopen"))
        self.record(step)
        self.handles.clear()
        if self._elsewhere is not None:
            self._elsewhere = None
            self._others.close()
        self.opened.close_all()

    def reopen(self) -> None:
        self.close_all()
        self.store = self.second_handle()

    @contextmanager
    def through(self, handle: Any) -> Iterator[None]:
        """Make calls on another handle."""
        first, self.store = self.store, handle
        try:
            yield
        finally:
            self.store = first

    # Broken rules. The worst that a trial meets is the one that it reports.

    def violation(
        self, anomaly: Anomaly, detail: str, expected: str = "", got: str = "", **facts: Any
    ) -> Violation:
        texts = {"call": self.last_call, "expected": expected, "got": got}
        return self._broken(Violation, seen(anomaly, detail, facts=facts, **texts))

    def _broken(self, kind: type[Violation], evidence: Evidence) -> Violation:
        evidence = replace(evidence, facts=self.facts | evidence.facts) if self.facts else evidence
        if self.names:
            texts: Mapping[str, Any] = {
                field: _LONG_ID.sub(lambda word: self.names.get(word[0], word[0]), text)
                for field, text in vars(evidence).items()
                if field in ("detail", "call", "expected", "got")
            }
            evidence = replace(evidence, **texts)
        call = self.calls[-1] if self.calls else None
        return kind(evidence, self._program(), call, frozenset(self.marks))

    def hang(self, hung: Hung) -> Violation:
        violation = self.violation(Anomaly.HUNG, str(hung), method=hung.method, origin=hung.method)
        return violation.with_traceback(hung.__traceback__)

    def note(self, violation: Violation) -> None:
        """Go on, since something worse may lie behind this."""
        if not self.goes_on:
            raise violation
        self.worst = worse(self.worst, violation)

    def broke(self, violation: Violation) -> None:
        """Go on after a convention, and stop at harm."""
        if violation.harm.gates:
            raise violation
        self.note(violation)

    def worst_of(self, action: Callable[[], object]) -> Violation | None:
        """The worst that it notes or raises."""
        self.worst = None
        try:
            action()
        except Violation as violation:
            self.worst = worse(self.worst, violation)
        return self.worst

    def each(self, items: Iterable[_T], judge: Callable[[_T], object]) -> None:
        """Judge them all, though some break a rule, and report the worst."""
        worst, count = None, 0
        for item in items:
            try:
                judge(item)
            except Violation as violation:
                worst, count = worse(worst, violation), count + 1
                if not self.goes_on or violation.harm is Harm.LEAK or count == _MOST_VIOLATIONS:
                    break
            except Unsupported:  # which must not take away what was already seen
                if worst is None:
                    raise
        if worst is not None:
            self.broke(worst)


def _copied(value: Any) -> Any:
    if type(value) is list:
        return list(map(_copied, value))
    if type(value) is dict:
        return {key: _copied(one) for key, one in value.items()}
    return replace(value, metadata=_copied(value.metadata)) if type(value) is Memory else value


# By name, which is the action of their steps. Each takes a scene and what a step is given.
EXPECTATIONS: dict[str, Callable[..., Any]] = {}


def expectation(
    judge: Callable[Concatenate[Scene, _P], _T], changes_data: bool = False
) -> Callable[Concatenate[Scene, _P], _T]:
    """Makes a step of reads that are judged against the reference alone.

    Its arguments must be plain data. It is made again while a write may still be on its way.
    """
    action, names = judge.__name__, list(inspect.signature(judge).parameters)[1:]

    def settled(scene: Scene, /, *arguments: _P.args, **keywords: _P.kwargs) -> _T:
        while scene.settling is not None and scene.settling.is_under_way() and not changes_data:
            try:
                return judge(scene, *arguments, **keywords)
            except Violation as violation:
                if violation.harm not in (Harm.LOSS, Harm.WRONG):
                    raise
            time.sleep(0.02)
        return judge(scene, *arguments, **keywords)

    @wraps(judge)
    def recorded(scene: Scene, /, *arguments: _P.args, **keywords: _P.kwargs) -> _T:
        if scene._under_way is not None:
            return judge(scene, *arguments, **keywords)
        given = {**dict(zip(names, arguments, strict=False)), **keywords}
        if given.get("user") is None:
            given["user"] = scene.user
        with scene.as_one_step(Step(action, given)):
            return settled(scene, *arguments, **keywords)

    def played(scene: Scene, /, user: str, **given: Any) -> Any:
        scene.user = user
        own: Callable[..., Any] = recorded
        return own(scene, user=user, **given) if "user" in names else own(scene, **given)

    assert action not in EXPECTATIONS
    EXPECTATIONS[action] = played
    return recorded


def expectation_with_writes(
    judge: Callable[Concatenate[Scene, _P], _T],
) -> Callable[Concatenate[Scene, _P], _T]:
    """For one that reads both before and after writes of its own, and so is made only once."""
    return expectation(judge, changes_data=True)
