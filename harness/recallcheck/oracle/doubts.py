"""What a store may hold after a call that raised, or after two that overlapped.

Each memory that they touched has a few states that it may be in. The reference takes whichever of
them the store shows, and is then as exact as ever.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from recallcheck.model.canaries import Fact, canaries_in
from recallcheck.model.values import Memory
from recallcheck.oracle.comparisons import as_list, assert_belong, why_absent
from recallcheck.oracle.contents import expect_listed
from recallcheck.oracle.lookups import memories_on
from recallcheck.oracle.recall import expect_recall, scopes_for
from recallcheck.oracle.reference import Reference
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.search import expect_own_hits
from recallcheck.oracle.steps import Moot, Step, StoreRaised, Violation
from recallcheck.oracle.timeline import walks
from recallcheck.results.evidence import Anomaly, brief, show_id, show_ids

__tracebackhide__ = True

_ROOM = 10  # of a search or a page, which the few memories of these programs do not fill
_ALIKE = 0.05  # how far the scores of two memories for their own texts may be apart

Key = tuple[str, str]
States = dict[Key, list[Memory | None]]


@dataclass(frozen=True)
class Doubt:
    states: States  # the likelier first
    since: int  # calls before it
    is_batch: bool  # of one call, which should have been made whole or not at all


def states_after(scene: Scene, orders: Sequence[Sequence[Step]]) -> States:
    """Those of each memory that any of these runs of calls would change."""
    before, ends = scene.reference, [_after(scene, order) for order in orders]
    users = dict.fromkeys(user for order in orders for step in order for user in step.users)
    states: States = {}
    for user in users:
        old, new = before.memories(user), [end.memories(user) for end in ends]
        for one in dict.fromkeys(one for live in (old, *new) for one in live):
            if any(live.get(one) != old.get(one) for live in new):
                each = [live.get(one) for live in new]
                states[user, one] = [m for n, m in enumerate(each) if m not in each[:n]]
    return states


def _after(scene: Scene, calls: Sequence[Step]) -> Reference:
    reference = copy(scene.reference)
    for call in calls:
        if not call.is_read:
            getattr(reference, call.action)(*call.arguments, **call.keywords)
    return reference


def admit(
    scene: Scene, states: States, is_batch: bool = False, passing: States | None = None
) -> None:
    """The store may now have each of these memories in any of its states, and in no passing one."""
    for key, options in states.items():
        for state in reversed([*options, *(passing or {}).get(key, ())]):
            _set(scene, key, state)  # so that each is known to have been written
    scene.doubts.append(Doubt(dict(states), len(scene.calls), is_batch))


def _set(scene: Scene, key: Key, state: Memory | None) -> None:
    if state is None:
        scene.reference.forget(key[0], [key[1]])
    elif scene.reference.memories(key[0]).get(key[1]) != state:
        scene.reference.insert_batch([state])


def _open_doubts(scene: Scene, user: str) -> list[tuple[Doubt, Key]]:
    """A write may still land after its call has raised, so a doubt lasts until the next change."""
    found = []
    for doubt in scene.doubts:
        later = [c for c in scene.calls[doubt.since :] if not c.is_read and user in c.users]
        if all(call.action in ("insert_batch", "remember") for call in later):
            written = {memory.memory_id for call in later for memory in call.memories}
            found += [
                (doubt, key)
                for key, options in doubt.states.items()
                if key[0] == user and key[1] not in written
                if len(options) > 1 or key[1] in scene.unnamed
            ]
    return found


def resolve(scene: Scene, user: str) -> None:
    """Where the store shows none of a memory's states, the next read will say what is wrong."""
    if not (doubts := _open_doubts(scene, user)):
        return
    near = [state for doubt, key in doubts for state in doubt.states[key] if state is not None]
    shown = _shown(scene, user, near)
    for doubt, key in doubts:
        options = doubt.states[key]
        texts = {state.content for state in options if state is not None}
        is_it = (lambda m, k=key: m.memory_id == k[1]) if key[1] not in scene.unnamed else None
        own = [m for m in shown if (is_it(m) if is_it else m.content in texts)]
        if own and key[1] in scene.unnamed:  # whose call never said which id it assigned
            _set(scene, key, None)
            named = [state and replace(state, memory_id=own[0].memory_id) for state in options]
            del doubt.states[key]
            key = user, own[0].memory_id
            doubt.states[key] = options = named
        fits = [state for state in options if _is(state, own[0] if own else None)]
        _set(scene, key, (fits or options)[0])


def _is(state: Memory | None, shown: Memory | None) -> bool:
    if state is None or shown is None:
        return state is shown
    return state.content == shown.content and state.metadata == (shown.metadata or {})


def _shown(scene: Scene, user: str, near: list[Memory]) -> list[Memory]:
    if not scene.target.is_layer:
        return memories_on(scene, next(iter(walks(scene)), "search"), user, near)
    shown = []
    for memory, fact in ((memory, Fact.of(memory.content)) for memory in near):
        with suppress(StoreRaised):
            if fact and fact.canary in canaries_in(ask(scene, question(scene, user, memory))):
                shown.append(memory)
    return shown


# Reads


def question(scene: Scene, user: str, memory: Memory) -> Step:
    """The call that should give this memory."""
    if scene.target.is_layer:
        fact = Fact.of(memory.content)
        return read_by(scene, "recall", fact.question if fact else memory.content, user)
    return read_by(
        scene, "search" if scene.has("search") else walks(scene)[0], memory.content, user
    )


def nearly(text: str) -> str:
    """A query that asks for this text, by vector or by keyword, and is in no cache of the store."""
    return text.partition(" ")[2]


def read_by(scene: Scene, by: str, query: str, user: str) -> Step:
    if by == "recall":
        return Step(by, {"user": user, "query": query, **scopes_for(scene, by, {})})
    if by == "search":
        return Step(by, {"user": user, "query": query, "top_k": _ROOM})
    start = {"page": 1} if by == "recall_page" else {"cursor": None}
    return Step(by, {"user": user, **start, "size": _ROOM})


def ask(scene: Scene, call: Step) -> Any:
    if call.action == "recall" and scene.script is not None:
        scene.script.asked = call.given["query"]
    return scene.call(call.action, *call.arguments, **call.keywords)


@expectation
def expect_answer(scene: Scene, by: str, query: str, user: str) -> None:
    """One call, which gives the memory that is asked for and nothing that the user lacks."""
    call = read_by(scene, by, query, user)
    assert_answer(scene, call, ask(scene, call), {})


def assert_answer(
    scene: Scene, call: Step, returned: Any, states: States, only_asked: bool = False
) -> None:
    """The memories of `states` were being changed meanwhile, and may come in any of them.

    With `only_asked`, as for a fallback to keywords, a search owes no other memory.
    """
    user, query = call.given["user"], call.given.get("query")
    options: States = {(user, one): [m] for one, m in scene.reference.memories(user).items()}
    options |= {key: one for key, one in states.items() if key[0] == user}
    got = texts_in(scene, call, returned)
    allowed = {state.content for one in options.values() for state in one if state is not None}
    for memory in scene.reference.written:
        if memory.content in got and memory.content not in allowed:
            anomaly = Anomaly.UNDEAD if memory.user_id == user else Anomaly.FOREIGN
            detail = f"it gives {brief(memory.content)}, which is not this user's now"
            raise scene.violation(anomaly, detail)
    for one in options.values():
        there = [state for state in one if state is not None]
        is_asked = (
            call.action != "recall" or question(scene, user, there[0]) == call if there else 0
        )
        if not is_asked or len(there) < len(one) or len(options) > _ROOM:
            continue
        is_own = all(query in (state.content, nearly(state.content)) for state in there)
        if call.action == "search" and (only_asked or not scene.has("ranking")) and not is_own:
            continue
        # Only its own text is sure to be above a floor, and it must come first.
        among = got[:1] if is_own and scene.has("ranking") else got
        may_be_cut = call.action == "search" and scene.target.has_floor and not is_own
        if not may_be_cut and not any(state.content in among for state in there):
            said = ", ".join(map(brief, got[:3])) or "nothing"
            raise scene.violation(
                Anomaly.MISSED, "the answer is wrong", brief(there[0].content), said
            )


def texts_in(scene: Scene, call: Step, returned: Any) -> list[str]:
    if call.action == "recall":
        found = set(canaries_in(returned))
        written = dict.fromkeys(memory.content for memory in scene.reference.written)
        return [text for text in written if found & set(canaries_in(text))]
    if call.action == "search":
        returned = [hit.memory for hit in as_list(scene, returned, "Hit", ("memory", "score"))]
    return [m.content for m in as_list(scene, getattr(returned, "memories", returned), "Memory")]


@expectation
def expect_kept(scene: Scene, user: str, briefly: bool = False) -> None:
    """Each of the user's memories is there once, and is found by its own text. No other is.

    `briefly` leaves the searches out where a listing can stand for them.
    """
    resolve(scene, user)
    try:
        (_assert_recalled if scene.target.is_layer else _assert_stored)(scene, user, briefly)
    except Violation as violation:
        if violation.anomaly is Anomaly.STALE and "meanwhile" in scene.facts:
            shown = _shown(scene, user, live := list(scene.reference.memories(user).values()))
            if not all(any(_is(memory, one) for one in shown) for memory in live):
                raise violation.as_anomaly(Anomaly.LOST_UPDATE) from None
        raise
    _note_a_part(scene, user)


def expect_a_plain_reopen(scene: Scene) -> None:
    """Before a reopen under worse conditions, which would be blamed for what any reopen does."""
    scene.reopen()
    try:
        expect_kept(scene, scene.user, briefly=True)
    except Violation:
        raise Moot("it goes wrong at any reopen") from None


def _written(scene: Scene, user: str) -> list[Memory]:
    """One for each text, with the live ones first: a queue that has served those is empty."""
    live = scene.reference.memories(user).values()
    past = [memory for memory in scene.reference.written if memory.user_id == user]
    by_text: dict[str, Memory] = {}
    for memory in [*reversed(live), *reversed(past)]:
        by_text.setdefault(memory.content, memory)
    return list(by_text.values())[:_ROOM]


def _assert_recalled(scene: Scene, user: str, briefly: bool) -> None:
    for memory in _written(scene, user)[: 2 if briefly else None]:
        expect_recall(scene, question(scene, user, memory).given["query"], user)


def _assert_stored(scene: Scene, user: str, briefly: bool) -> None:
    live, written = scene.reference.memories(user), _written(scene, user)
    try:
        for by in walks(scene)[:1]:
            expect_listed(scene, user, whole=any(memory.metadata for memory in written), by=by)
        if scene.has("search") and not (briefly and walks(scene)):
            _assert_found(scene, user, written, live)
    except Violation as violation:
        if violation.anomaly in (Anomaly.ALTERED, Anomaly.STALE):
            _assert_no_copy(scene, user, written)
        raise


def _assert_found(scene: Scene, user: str, written: list[Memory], live: dict[str, Memory]) -> None:
    scores: dict[str, float] = {}
    for memory in written:
        hits = expect_own_hits(scene, memory.content, user, top_k=_ROOM)
        assert_belong(scene, user, [hit.memory for hit in hits], whole=bool(memory.metadata))
        if live.get(one := memory.memory_id) != memory:
            continue
        ids = [hit.memory.memory_id for hit in hits]
        if one not in ids:
            anomaly, facts = why_absent(scene, user, [one], 1, Anomaly.UNFINDABLE)
            detail = f"{show_id(one)} is not found by its own text"
            raise scene.violation(anomaly, detail, show_id(one), show_ids(ids), **facts)
        if one != ids[0] and scene.has("ranking"):
            detail = f"{show_id(one)} does not come first for its own text"
            raise scene.violation(Anomaly.MISRANKED, detail, show_id(one), show_ids(ids))
        if scene.has("ranking", "scores"):
            scores[one] = hits[0].score
    for one, other in product(scores, repeat=2):
        if not scores[one] >= scores[other] - _ALIKE * max(1, abs(scores[other])):
            detail = f"{show_id(one)} does not have the vector of its text"
            texts = f"a score of {scores[other]:.3g}", f"{scores[one]:.3g}"
            raise scene.violation(Anomaly.MISRANKED, detail, *texts)


def _assert_no_copy(scene: Scene, user: str, written: list[Memory]) -> None:
    """A second copy would pass for a memory whose id or text was changed."""
    shown = _shown(scene, user, written[:1])
    for values in [m.content for m in shown], [m.memory_id for m in shown]:
        for value, times in Counter(values).most_common(1):
            if times > 1:
                raise scene.violation(Anomaly.REPEATED, f"{brief(value)} is stored {times} times")


def _note_a_part(scene: Scene, user: str) -> None:
    live = scene.reference.memories(user)
    for doubt in dict.fromkeys(id(one) for one, _ in _open_doubts(scene, user) if one.is_batch):
        [states] = [one.states for one in scene.doubts if id(one) == doubt]
        if len({live.get(key[1]) == options[0] for key, options in states.items()}) > 1:
            found = scene.violation(Anomaly.PARTIAL_BATCH, "a call that raised was made in part")
            words = {"cause": "partial_call", "title": "A call that fails is made in part"}
            fix = "Embed the whole batch first, and write it in one transaction."
            scene.note(found.with_evidence(**words, fix=fix))
