"""What a fault may need in order to show, and how each is taken out of a program."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count
from typing import Any

from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import PLAIN_NAME, PLAIN_TEXT, RESERVED
from recallcheck.oracle.data import NOW
from recallcheck.oracle.steps import EVENTS, REMOVALS, Program, Step
from recallcheck.oracle.zones import EAST, WEST, set_zone
from recallcheck.programs import editing as edit

FEW = 8  # memories and calls. A fault that takes more needs "many".
_MOST_SINGLY = 64  # memories that are worth writing one at a time


@dataclass(frozen=True)
class Condition:
    name: str
    words: str  # that end a title
    ways_out: Callable[[Program], Iterator[Program]]

    def taken_out(self, program: Program) -> list[Program]:
        """The program without it, in each way that there is. Empty if it does not have it."""
        return [other for other in self.ways_out(program) if not _is_same(other, program)]


def _is_same(a: Program, b: Program) -> bool:
    return a.vectors is b.vectors and a.metric == b.metric and a.steps == b.steps


def _steps(*actions: str) -> Callable[[Program], Iterator[Program]]:
    def ways(program: Program) -> Iterator[Program]:
        yield edit.keeping(program, lambda step: step.action not in actions)

    return ways


def _keyword(name: str) -> Callable[[Program], Iterator[Program]]:
    def ways(program: Program) -> Iterator[Program]:
        yield edit.with_steps(
            program, [s if s.action == "forget_where" else s.without(name) for s in program.steps]
        )

    return ways


def _one_handle(program: Program) -> Iterator[Program]:
    """All on the first handle, or else each handle closed before the next is opened."""
    steps = [step for step in program.steps if step.action != "open"]
    yield edit.with_steps(program, [step._replace(handle=1) for step in steps])
    in_turn, handle = list[Step](), 1
    for step in steps:
        if step.action not in EVENTS and step.handle != handle:
            in_turn.append(Step("reopen"))
        handle = step.handle if step.action not in EVENTS[2:] else handle
        in_turn.append(step._replace(handle=1))
    if len(in_turn) > len(steps):
        yield edit.with_steps(program, in_turn)


def _no_earlier_read(program: Program) -> Iterator[Program]:
    yield edit.keeping(program, lambda step: not step.is_read or step.action == set_zone.__name__)


def _no_zone(program: Program) -> Iterator[Program]:
    """UTC, which the host itself may not have. A new name still starts a command anew."""
    names = {WEST: "UTC0", EAST: "GMT0"}
    yield edit.with_steps(
        program,
        [
            step.giving(zone=names[zone]) if (zone := step.given.get("zone")) in names else step
            for step in program.steps
        ],
    )


def _no_refusal(program: Program) -> Iterator[Program]:
    yield edit.keeping(program, lambda step: not (step.refusable and step.action not in REMOVALS))


def _one_user(program: Program) -> Iterator[Program]:
    user = next(iter(program.last.users), None)
    own = edit.keeping(program, lambda step: step.given.get("user", user) == user)
    yield edit.with_memories(own, lambda memory: memory if memory.user_id == user else None)


def _written_once(program: Program) -> Iterator[Program]:
    """Only the last write of each key stays."""
    left = Counter(key for s in program.steps if not s.refusable for key in edit.keys_written(s))
    steps = []
    for step in program.steps:
        are_last = []
        for key in () if step.refusable else edit.keys_written(step):
            left[key] -= 1
            are_last.append(not left[key])
        if all(are_last):
            steps.append(step)
        elif any(are_last):
            pairs = zip(step.memories, are_last, strict=True)
            steps.append(step.giving(memories=[memory for memory, is_last in pairs if is_last]))
    yield edit.with_steps(program, steps)


def _singly(program: Program) -> Iterator[Program]:
    def parts(step: Step) -> list[Step]:
        for name in "memories", "ids":
            several = step.given.get(name)
            is_batch = step.action in ("insert_batch", "forget") and not step.refusable
            if is_batch and isinstance(several, list) and 1 < len(several) <= _MOST_SINGLY:
                return [step.giving(**{name: [one]}) for one in several]
        return [step]

    yield edit.with_steps(program, [part for step in program.steps for part in parts(step)])


def _no_metadata(program: Program) -> Iterator[Program]:
    if not any(step.given.get("where") or step.given.get("session_id") for step in program.steps):
        yield edit.with_memories(program, lambda m: replace(m, metadata={}, session_id=None))


def _newest_first(program: Program) -> Iterator[Program]:
    if program.last.given.get("order") == "asc":
        yield edit.with_last(program, program.last.without("order"))


def _cosine(program: Program) -> Iterator[Program]:
    yield replace(program, metric="cosine")


def _distinct_times(program: Program) -> Iterator[Program]:
    keys = {(m.user_id, m.memory_id): m.created_at for m in program.memories}
    if len(set(keys.values())) < len(keys):
        times = {key: NOW - timedelta(seconds=number) for number, key in enumerate(keys, 1)}
        yield edit.with_memories(
            program, lambda m: replace(m, created_at=times[m.user_id, m.memory_id])
        )


def _distinct_texts(program: Program) -> Iterator[Program]:
    first, numbers, vectors = dict[str, tuple[str, str]](), count(1), {}

    def own(memory: Memory) -> Memory:
        key = memory.user_id, memory.memory_id
        if first.setdefault(memory.content, key) == key:
            return memory
        text = f"{memory.content} {next(numbers)}"
        vectors[text] = edit.vector_of(program, memory.content)
        return replace(memory, content=text)

    changed = edit.with_memories(program, own)
    if vectors:
        yield edit.with_vectors(changed, vectors)


def _distinct_vectors(program: Program) -> Iterator[Program]:
    """Each twin is moved a little further from the query than the one before."""
    query, seen, vectors = edit.vector_of(program, edit.query_of(program)), Counter[bytes](), {}
    texts = list(dict.fromkeys(memory.content for memory in program.memories))
    for text in texts:
        vector = edit.vector_of(program, text)
        if (twins := seen[vector.tobytes()]) and vector.shape == query.shape:
            vectors[text] = vector - query * 0.3 * twins / len(texts)
        seen[vector.tobytes()] += 1
    if vectors:
        yield edit.with_vectors(program, vectors)


def plain_users(program: Program) -> dict[str, str]:
    """Names of which none is like another. The one who sees the fault comes first."""
    users = list(dict.fromkeys([*program.last.users, *program.users]))
    names = [*edit.PLAIN_USERS, *(f"user{number:05}" for number in range(len(users)))]
    return {old: edit.in_place_of(old, new) for old, new in zip(users, names, strict=False)}


def _plain_users(program: Program) -> Iterator[Program]:
    yield edit.with_users(program, plain_users(program))


def _plain_ids(program: Program) -> Iterator[Program]:
    """They keep their order, by which ties are broken."""
    ids = sorted({one for one, _ in edit.ids_of(program) if not edit.is_uuid(one)})
    width = max(2, len(str(len(ids))))
    names = {one: f"m{number:0{width}}" for number, one in enumerate(ids, 1)}
    yield edit.with_ids(program, lambda one, _: names.get(one, one))


def own_ids(program: Program) -> Iterator[Program]:
    """No two users name the same id or key."""
    users, first = program.users, dict[str, str]()
    for one, user in edit.ids_of(program):
        first.setdefault(one, user)

    def name(one: str, user: str) -> str:
        is_first = first[one] == user or user not in users
        return one if is_first else edit.in_place_of(one, f"{one}-{users.index(user)}")

    yield edit.with_ids(program, name)


def _plain_texts(program: Program) -> Iterator[Program]:
    odd = [text for text in edit.texts_of(program) if not PLAIN_TEXT.fullmatch(text)]
    if odd:
        yield edit.with_texts(program, {text: f"plain {n}" for n, text in enumerate(odd, 1)})


def _plain_values(program: Program) -> Iterator[Program]:
    texts, keys = edit.values_of(program)
    odd = [text for text in texts if not PLAIN_NAME.fullmatch(text) and text not in program.users]
    odd_keys = [key for key in keys if not key.replace("_", "").isalnum() and key[:1] != "$"]
    yield edit.with_values(
        program,
        {text: f"plain{n}" for n, text in enumerate(odd, 1)},
        {key: f"key{n}" for n, key in enumerate(odd_keys, 1)},
    )


def _no_empty_list(program: Program) -> Iterator[Program]:
    def filled(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: filled(one) for key, one in part.items()}
        return (list(map(filled, part)) or ["none"]) if isinstance(part, list) else part

    yield edit.with_steps(
        program,
        [
            s.giving(where=filled(s.given["where"])) if "where" in s.given else s
            for s in program.steps
        ],
    )


def _no_reserved_key(program: Program) -> Iterator[Program]:
    reserved = (*RESERVED, "embedding")
    yield edit.with_values(program, {}, {key: f"k{n}" for n, key in enumerate(reserved, 1)})


# In the order in which they are taken out, and in which a title has them.
CONDITIONS = (
    Condition("outage", "when a dependency fails", _steps("fail")),
    Condition("overlap", "when two calls overlap", _steps("hold")),
    Condition("zone", "when the host is not on UTC", _no_zone),
    Condition("handle", "between two handles", _one_handle),
    Condition("reopen", "after a reopen", _steps("reopen")),
    Condition("earlier_read", "after an earlier read", _no_earlier_read),
    Condition("refusal", "after a refused write", _no_refusal),
    *(Condition(one, f"after {one}", _steps(one)) for one in (*REMOVALS, "update")),
    Condition("rewrite", "when a key is written twice", _written_once),
    Condition("clock", "once time has passed", _steps("wait")),
    Condition("other_user", "beside another user", _one_user),
    *(
        Condition(one, f"with {one}", _keyword(one))
        for one in (
            *("where", "min_score", "offset", "half_life", "session_id", "since", "until"),
            *("ttl", "expected_version"),
        )
    ),
    Condition("oldest_first", "oldest first", _newest_first),
    Condition("metric", "under this metric", _cosine),
    Condition("user_names", "for certain user ids", _plain_users),
    Condition("shared_id", "when two users name one id", own_ids),
    Condition("ids", "for certain ids or keys", _plain_ids),
    Condition("metadata", "with metadata", _no_metadata),
    Condition("reserved_key", "for a metadata key such as user_id", _no_reserved_key),
    Condition("empty_list", "for an empty list", _no_empty_list),
    Condition("odd_value", "for an unusual value", _plain_values),
    Condition("odd_text", "for an unusual text", _plain_texts),
    Condition("same_text", "when two memories have one text", _distinct_texts),
    Condition("equal_scores", "among equal scores", _distinct_vectors),
    Condition("equal_times", "among equal times", _distinct_times),
    Condition("batch", "when one call has several memories", _singly),
)
BY_NAME = {condition.name: condition for condition in CONDITIONS}


def conditions_of(program: Program) -> set[str]:
    """Those that it has, whether or not a fault needs them."""
    found = {one.name for one in CONDITIONS if one.taken_out(program)}
    return found | {"many"} if program.cost > FEW + 1 else found
