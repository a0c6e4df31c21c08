"""One trial of one check: a fresh store, seeded data that fits its traits, and the reference."""

import secrets
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import wraps
from itertools import count
from pathlib import Path
from random import Random
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recallcheck.contract.filter_readings import operators_of
from recallcheck.contract.glances import Settling, are_stored
from recallcheck.contract.history import (
    WRITES,
    Expectation,
    Step,
    StoreRaised,
    Violation,
    oddities,
    seen,
    worse,
)
from recallcheck.contract.reference import Reference, copy_of
from recallcheck.contract.refusals import is_deliberate, is_of_a_refusing_class
from recallcheck.contract.strangers import Strangers, shape_of
from recallcheck.contract.target import Target
from recallcheck.contract.vectors import PlantedEmbedder, at_cosine, random_direction
from recallcheck.hosting.command import ErrorResponse
from recallcheck.hosting.endpoint import Endpoint, NotCarried
from recallcheck.hosting.host import KEYWORDS
from recallcheck.hosting.surroundings import surroundings
from recallcheck.model.errors import EngineUnavailable, Unsupported
from recallcheck.model.time import ManualClock
from recallcheck.model.values import Memory
from recallcheck.results.evidence import Anomaly, Harm, brief, show_call
from recallcheck.runtime.server import CALL_SECONDS

__tracebackhide__ = True

NOW = datetime(2025, 6, 1, 12, tzinfo=UTC)
INSERTION_ORDERS = ("shuffled", "ascending", "descending")
_MOST_VIOLATIONS = 30  # that one loop looks through for a worse one
_OURS = str(Path(__file__).parents[1])

_T = TypeVar("_T")
_P = ParamSpec("_P")


class Scene:
    def __init__(
        self,
        target: Target,
        metric: str,
        seed: str,
        trial: int,
        stack: ExitStack,
        among_others: bool = False,
    ):
        self.target, self.traits, self.metric, self.trial = target, target.traits, metric, trial
        self.tier, self._among_others = target.tier, among_others
        # With other users each time, so that it meets no earlier scene's rows.
        self.rng = Random(secrets.token_hex() if target.keeps_old_data else seed)
        self._strangers = Strangers(target.keeps_old_data)
        self.planted: list[Memory] = []  # the check's `data`, if it is in the store already
        self.clock = ManualClock(NOW)
        self.embedder = PlantedEmbedder()
        self.reference = Reference(metric, lambda t: self.embedder.embed(t).tolist(), self.clock)
        self.observed: dict[str, Any] = {}  # measurements for the report, whatever the verdict
        self.last_call = ""
        self.seed, self.steps = seed, list[Step]()
        self.marks: set[str] = set()  # conditions that no step shows, such as a server's restart
        self.patient = False  # whether it goes on after a broken rule, to look for worse
        self.exotic = False  # whether its data is such that a clean refusal is a convention
        self.worst: Violation | None = None
        self.expecting: Expectation | None = None
        self.versions: dict[tuple[str, str], int] = {}  # how far the store's are from ours
        self.settling = Settling(self) if self.traits.settle else None
        self._thread = threading.get_ident()
        self._token = f"{self.rng.getrandbits(24):06x}"
        self._id_numbers, self._text_numbers = count(1), count(1)
        self._seconds_used: set[int] = set()
        self.user = self.user_named("ann")
        self.direction = random_direction(self.rng)
        # A lexical store finds nothing without a word in common.
        self.query = self.text(self.direction, "query" if self.has("ranking") else "any note")
        self._stack = stack
        self._open()

    def _open(self) -> None:
        stack, target, metric = self._stack, self.target, self.metric
        self.endpoint = Endpoint(self.embedder, self.embedder)
        self.env = stack.enter_context(surroundings(target, self.endpoint, self.clock, metric))
        self.opened = stack.enter_context(
            target.open_for(self.env, self._token) if self._among_others else target.open(self.env)
        )
        self.store = self.opened.store

    def start_over(self) -> None:
        """Go on with an empty store, the same embedder and no history."""
        self._stack.close()
        self.clock.set(NOW)
        if self.target.keeps_old_data:
            self._token = secrets.token_hex(3)
            self.user = self.user_named("ann")
        self.reference = Reference(
            self.metric, lambda t: self.embedder.embed(t).tolist(), self.clock
        )
        self.steps, self.versions = [], {}
        self.settling = Settling(self) if self.traits.settle else None
        self._open()

    # What the target can do

    @property
    def exact(self) -> bool:
        """Whether every field and score bit is judged on every read."""
        return self.target.view == "normalized"

    def has(self, *features: str) -> bool:
        return all(self.target.lacks(feature) is None for feature in features)

    def need(self, *features: str) -> None:
        self.target.need(*features)

    @property
    def is_brief(self) -> bool:
        """An engine's quick tier leaves a rule's further variants to the full one.

        Its caps and caches are known, whereas a user's store may have any.
        """
        return self.target.view != "custom" and self.tier == "quick"

    def sized(self, full: _T, quick: _T, brief: _T) -> _T:
        return brief if self.is_brief else quick if self.tier == "quick" else full

    def variants(self, of_a_rule: Iterable[_T], brief: int) -> list[_T]:
        """All of them, or so many where one codec takes them all: the first, and others by seed."""
        every = list(of_a_rule)
        if not (self.is_brief and self.exact) or len(every) <= brief:
            return every
        places = sorted(self.rng.sample(range(1, len(every)), brief - 1))
        return [every[place] for place in (0, *places)]

    def large(self, rows: int) -> int:
        """So many rows, to pass a hidden cap, or a tenth of them in a brief scene."""
        if self.is_brief:
            rows = self.observed["rows"] = rows // 10
        return rows

    def tolerance(self, score: float) -> float:
        return self.traits.score_tolerance * max(1.0, abs(score))

    # Data. Nothing here touches the store.

    def user_named(self, name: str) -> str:
        text = f"{self._token}-{name}"
        return str(uuid.uuid5(uuid.NAMESPACE_OID, text)) if self.traits.ids == "uuid" else text

    def new_ids(self, how_many: int) -> list[str]:
        """Unused memory ids, in ascending order."""
        if self.traits.ids != "text":
            bits = (self.rng.getrandbits(128) for _ in range(how_many))
            return sorted(str(uuid.UUID(int=number, version=4)) for number in bits)
        width = max(2, len(str(how_many)))
        return sorted(f"m{next(self._id_numbers):0{width}}" for _ in range(how_many))

    def text(self, vector: ArrayLike | None = None, words: str = "note") -> str:
        """A text unlike any other, which embeds to the vector if one is given."""
        text = f"{words} {next(self._text_numbers)}"
        if vector is not None:
            self.embedder.plant(text, vector)
        return text

    def at(self, cosine: float) -> NDArray[np.float64]:
        """A unit vector with this cosine to `self.query`."""
        return at_cosine(self.direction, cosine, self.rng)

    def moment(self) -> datetime:
        """An unused whole second in the past."""
        while (seconds := self.rng.randrange(1, 30_000_000)) in self._seconds_used:
            pass
        self._seconds_used.add(seconds)
        return NOW - timedelta(seconds=seconds)

    def memory(self, vector: ArrayLike | None = None, **fields: Any) -> Memory:
        defaults: dict[str, Any] = {
            "user_id": self.user,
            "content": self.text(vector),
            "created_at": self.moment(),
        }
        if "memory_id" not in fields:
            [fields["memory_id"]] = self.new_ids(1)
        memory = Memory(**defaults | fields)
        self._strangers.note([memory], ())  # a batch that is an iterator cannot be read for it
        return memory

    def memories(self, vectors: int | Sequence[ArrayLike | None], **fields: Any) -> list[Memory]:
        """A memory for each vector, or this many. Ids, times and scores are in unrelated orders."""
        planted = [None] * vectors if isinstance(vectors, int) else vectors
        ids = self.shuffled(self.new_ids(len(planted)))
        pairs = zip(planted, ids, strict=True)
        return [self.memory(vector, memory_id=one, **fields) for vector, one in pairs]

    def ladder(self, cosines: Iterable[float], **fields: Any) -> list[Memory]:
        return self.memories([self.at(cosine) for cosine in cosines], **fields)

    def rewritten(self, memory: Memory, vector: ArrayLike | None = None, **fields: Any) -> Memory:
        """The same key with a new text."""
        words = "rewritten" if self.has("ranking") else "rewritten note"  # as in the query
        return replace(memory, content=self.text(vector, words), **fields)

    def shuffled(self, items: Iterable[Any]) -> list[Any]:
        items = list(items)
        self.rng.shuffle(items)
        return items

    @property
    def insertion_order(self) -> str:
        return INSERTION_ORDERS[self.trial % len(INSERTION_ORDERS)]

    # Calls. Each write goes to the store and to the reference.

    def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """A user's store gets copies, so that it cannot change what is expected of it."""
        step = Step(method, arguments, keywords, self.store, self.clock())
        if self.target.view != "custom":
            return self._call(step, arguments, keywords)
        return self._call(step, _copied(list(arguments)), _copied(keywords))

    def share(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """As `call`, but the store gets these very objects, and is to leave them as they are."""
        before, given = (_copied([*arguments]), _copied(keywords)), ([*arguments], keywords)
        step = Step(method, tuple(before[0]), before[1], self.store, self.clock())
        returned = self._call(step, arguments, keywords)
        if before != given:
            self.marks.add("reused_argument")  # which a replay, with its copies, would not repeat
            pairs = zip(*([*args, *named.values()] for args, named in (before, given)), strict=True)
            old, new = next(pair for pair in pairs if pair[0] != pair[1])
            if method == "insert_batch" and len(old) == len(new):
                old, new = ([memory.metadata for memory in batch] for batch in (old, new))
            detail, texts = f"{method} changed its argument", (brief(old), brief(new))
            self.note(self.violation(Anomaly.CHANGED_ARGUMENT, detail, *texts, method=method))
        return returned

    def is_refused(self, method: str, *arguments: Any, **keywords: Any) -> bool:
        """Make a call that may raise. The reference is not told of it."""
        try:
            self.call(method, *arguments, **keywords)
        except StoreRaised:
            self.steps[-1] = self.steps[-1]._replace(refused=True)
            return True
        return False

    def venture(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """Make a call that the store never promised to take. Gives None if it raises."""
        step = Step(method, arguments, keywords, self.store, self.clock(), refused=True)
        with suppress(StoreRaised):
            return self._call(step, _copied(list(arguments)), _copied(keywords), unpromised=True)
        return None

    def _call(
        self,
        step: Step,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        unpromised: bool = False,
    ) -> Any:
        method = step.method
        features = [keyword for keyword in keywords if keyword in KEYWORDS]
        if method.startswith("recall_") and "where" in features:
            features[features.index("where")] = "timeline_where"
        is_on_trial = unpromised and method in self.target.open_ended
        self.need(method, *([] if is_on_trial else features))
        if self.settling is not None:
            self.settling.before(step)
        if threading.get_ident() != self._thread:
            self.marks.add("threads")
        self.steps.append(step)
        self.last_call = show_call(method, arguments, step.keywords)
        is_custom = self.target.view == "custom"
        if is_custom:
            self._strangers.note(step.memories, [*arguments, *keywords.values()])
        try:
            returned = getattr(self.store, method)(*arguments, **keywords)
        except (EngineUnavailable, NotCarried):
            raise
        except Exception as error:
            if isinstance(error, Unsupported) and self.target.view == "native":
                raise
            raise self._raised(step, error) from error
        finally:
            if self.settling is not None and method in WRITES:
                self.settling.wrote()
        if not is_custom:
            return returned
        return self._strangers.hidden(method, step.arguments, returned, self.reference)

    def _raised(self, step: Step, error: Exception) -> StoreRaised:
        name = type(error).__name__
        words = brief(str(error), 300)[1:].removesuffix("'").removesuffix('"')
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(_OURS)] or frames
        lines = [f"{one.filename}:{one.lineno} in {one.name}: {one.line}" for one in theirs]
        facts = {"method": step.method, "error": name, "origin": lines[-1].partition(" in ")[0]}
        # The first is the user's own code, and the last is where it was raised.
        shown = lines if len(lines) <= 5 else [*lines[:2], "...", *lines[-2:]]
        if isinstance(error, ErrorResponse):  # whose frames are all ours
            facts["origin"], shown = error.origin, []
        anomaly = Anomaly.REFUSED if self._is_clean_refusal(step, error) else Anomaly.RAISED
        detail = f"{step.method} raised {name}: {words}"
        evidence = seen(anomaly, detail, call=self.last_call, facts=facts | {"traceback": shown})
        return StoreRaised(evidence, self.steps[:], self.expecting)

    def _is_clean_refusal(self, step: Step, error: Exception) -> bool:
        """An error that was raised on purpose, for unusual input, and that strands no data."""
        # A driver of ours has translated its engine's errors, and with that hidden their source.
        is_meant = is_deliberate if self.target.view == "custom" else is_of_a_refusing_class
        if not self.exotic or self.exact or not is_meant(error):
            return False
        odd = oddities(step)
        if step.method in WRITES:
            return "odd_text" not in odd
        return "where" in step.keywords or not self.reference.memories(step.arguments[0])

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
        batch = [memories[place] for place in places]
        step = Step("insert_batch", (batch,), {}, self.store, self.clock())
        assigned = self._call(step, [list(map(copy_of, batch)) if copied else list(batch)], {})
        if self.traits.ids == "assigned" and batch:
            batch[:] = self.adopt(batch, assigned)
        self.reference.insert_batch(batch)
        by_place = dict(zip(places, batch, strict=True))
        return [by_place[place] for place in range(len(batch))]

    def plant(self, data: Callable[["Scene"], list[Memory]]) -> None:
        """Write the check's large data in its own order, unless an earlier check left it here."""
        self.planted = self.planted or self.write(data(self), "given")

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
        self._strangers.note((), ids)
        live = {user: self.reference.memories(user) for user in {m.user_id for m in batch}}
        for memory, one in zip(batch, ids, strict=True):
            if one in live[memory.user_id]:
                detail = f"the assigned id {brief(one)} is already another memory's"
                is_kept = are_stored(self, [live[memory.user_id][one]])
                raise self.violation(Anomaly.REPEATED if is_kept else Anomaly.MISSING, detail)
        return [replace(memory, memory_id=one) for memory, one in zip(batch, ids, strict=True)]

    def forget(self, memories: Sequence[Memory]) -> None:
        """Forget these memories, which belong to one user."""
        user, ids = memories[0].user_id, [memory.memory_id for memory in memories]
        self.call("forget", user, list(ids))
        self.reference.forget(user, ids)

    def forget_user(self, user: str) -> None:
        self.call("forget_user", user)
        self.reference.forget_user(user)

    def update(self, memory: Memory, **changes: Any) -> None:
        """It says whether the memory was there."""
        got = self.call("update", memory.user_id, memory.memory_id, **deepcopy(changes))
        expected = self.reference.update(memory.user_id, memory.memory_id, **changes)
        if got is not expected:
            which = "a live" if expected else "an absent"
            detail = f"update returned {shape_of(got)} for {which} id"
            # What it did is judged by the next read. An answer that is no bool claims nothing.
            anomaly = Anomaly.MALFORMED if isinstance(got, bool) else Anomaly.NO_ANSWER
            self.note(self.violation(anomaly, detail, str(expected), shape_of(got)))

    def forget_where(self, where: dict[str, Any], user: str | None = None) -> None:
        self.call("forget_where", user or self.user, deepcopy(where))
        self.reference.forget_where(user or self.user, where)

    def can_filter(self, where: dict[str, Any]) -> bool:
        return self.has(*operators_of(where))

    def second_handle(self, timeout: float = CALL_SECONDS) -> Any:
        self.need("second_handle")
        handle = self.opened.again(timeout)
        self.steps.append(Step("open", (), {}, handle, self.clock()))
        return handle

    def close_all(self) -> None:
        """Close every handle, and keep the data."""
        self.steps.append(Step("reopen", (), {}, self.store, self.clock()))
        self.opened.close_all()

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
        return Violation(seen(anomaly, detail, facts=facts, **texts), self.steps[:], self.expecting)

    def note(self, violation: Violation) -> None:
        """Go on, since something worse may lie behind this."""
        if not self.patient:
            raise violation
        self.worst = worse(self.worst, violation)

    def broke(self, violation: Violation) -> None:
        """Go on after a convention, and stop at harm."""
        if violation.harm.gates:
            raise violation
        self.note(violation)

    def each(self, items: Iterable[_T], judge: Callable[[_T], object]) -> None:
        """Judge them all, though some break a rule, and report the worst."""
        worst, count = None, 0
        for item in items:
            try:
                judge(item)
            except Violation as violation:
                worst, count = worse(worst, violation), count + 1
                if not self.patient or violation.harm is Harm.LEAK or count == _MOST_VIOLATIONS:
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


def expectation(
    judge: Callable[Concatenate[Scene, _P], _T],
) -> Callable[Concatenate[Scene, _P], _T]:
    """Marks reads that are judged against the reference alone.

    They are made again while a write may still be on its way, and when a failure is shrunk.
    """

    @wraps(judge)
    def judged(scene: Scene, /, *arguments: _P.args, **keywords: _P.kwargs) -> _T:
        if scene.expecting is not None:
            return judge(scene, *arguments, **keywords)
        scene.expecting = Expectation(
            judged, arguments, keywords, len(scene.steps), scene.store, scene.clock()
        )
        try:
            while True:
                may_be_late = scene.settling is not None and scene.settling.is_under_way()
                try:
                    return judge(scene, *arguments, **keywords)
                except Violation as violation:
                    if not may_be_late or violation.harm not in (Harm.LOSS, Harm.WRONG):
                        raise
                time.sleep(0.02)
        finally:
            scene.expecting = None

    return judged
