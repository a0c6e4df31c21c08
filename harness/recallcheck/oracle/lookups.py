"""Reads that judge nothing: to tell a lost memory from a skipped one, and to wait for a write."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from recallcheck.model.values import Memory
from recallcheck.oracle.steps import WRITES, Step
from recallcheck.results.evidence import Anomaly

if TYPE_CHECKING:
    from recallcheck.oracle.scene import Scene

_PAGE = 1000
_SAMPLE = 3
_FRESH_SECONDS = 60.0
_POLL_SECONDS = 0.01
_NEAR = 16  # calls before and after a write, with which it may have overlapped
_MOST_NEIGHBOURS = 200


def texts_on(scene: "Scene", path: str, user: str, near: Sequence[Memory]) -> set[str]:
    """The user's texts by one read method. A search asks for those of `near`."""
    return {memory.content for memory in memories_on(scene, path, user, near)}


def memories_on(scene: "Scene", path: str, user: str, near: Sequence[Memory]) -> list[Memory]:
    found: list[Memory] = []
    with suppress(Exception):  # a judged call will meet the same error
        found.extend(one for one in _read(scene, path, user, near) if isinstance(one.content, str))
    return found


def _read(scene: "Scene", path: str, user: str, near: Sequence[Memory]) -> Iterator[Memory]:
    store, there, cursor = scene.store, len(scene.reference.memories(user)), None
    if path == "search":
        for memory in near:
            hits = store.search(user, memory.content, top_k=min(there + 5, 50))
            yield from (hit.memory for hit in hits)
        return
    if path == "contents":
        yield from store._contents(user)
        return
    size = min(there + 7, _PAGE)
    for number in range(1, there // size + 2):
        if path == "recall_page":
            yield from store.recall_page(user, number, size)
            continue
        page = store.recall_after(user, cursor, size)
        yield from page.memories
        if (cursor := page.next_cursor) is None:
            return


def sample(memories: Sequence[Memory]) -> Sequence[Memory]:
    return memories if len(memories) <= _SAMPLE else [*memories[:2], memories[-1]]


def are_stored(scene: "Scene", memories: Sequence[Memory]) -> bool:
    """Whether any read at all gives these memories of one user, which some read left out."""
    if not (left := list(sample(memories))):
        return True
    user = left[0].user_id
    live = scene.reference.memories(user)
    texts = Counter(memory.content for memory in live.values())

    def is_it(found: Memory, memory: Memory) -> bool:
        """By its text, since a store may have assigned the id, unless a twin has that text too."""
        has_twin = texts[memory.content] > 1 and memory.memory_id in live
        return found.content == memory.content and (
            not has_twin or found.memory_id == memory.memory_id
        )

    paths = filter(scene.has, ("recall_page", "recall_after", "search"))
    for path in *["contents"] * (scene.target.view == "native"), *paths:
        with suppress(Exception):  # a judged call will meet the same error
            for found in _read(scene, path, user, tuple(left)) if left else ():
                left = [memory for memory in left if not is_it(found, memory)]
    return not left


def fate_of(scene: "Scene", lost: Sequence[Memory]) -> tuple[Anomaly, dict[str, Any]] | None:
    """For memories that no read of their user gives: whether they are somewhere after all."""
    if scene.target.view != "custom":
        return None
    places = {memory.content: _place_of_its_write(scene, memory) for memory in sample(lost)}
    for memory in sample(lost):
        for user in _neighbours(scene, places[memory.content], memory):
            if are_stored(scene, [replace(memory, user_id=user)]):
                return Anomaly.FOREIGN, {"landed_with": user}
    opened = max((n for n, call in enumerate(scene.calls) if call.action == "reopen"), default=-1)
    writers = {scene.calls[place].handle for place in places.values() if place > opened}
    if writers and scene.handle not in writers and not scene.marks:
        with suppress(Exception), scene.through(scene.opened.again(_FRESH_SECONDS)):
            if are_stored(scene, lost):
                return Anomaly.UNSEEN, {}
    return None


def _place_of_its_write(scene: "Scene", memory: Memory) -> int:
    for place in reversed(range(len(scene.calls))):
        batch = scene.calls[place].memories
        if any((m.user_id, m.content) == (memory.user_id, memory.content) for m in batch):
            return place
    return -1


def _neighbours(scene: "Scene", place: int, memory: Memory) -> list[str]:
    """The users of the same batch and of the calls around it, unless they wrote that text too."""
    reach = _NEAR if "threads" in scene.marks else 1
    calls = scene.calls[max(0, place - reach) : place + reach + 1] if place >= 0 else []
    own = {one.user_id for one in scene.reference.written if one.content == memory.content}
    users = dict.fromkeys(user for call in calls for user in call.users if user not in own)
    return list(users)[:_MOST_NEIGHBOURS]


class Settling:
    """For a store with `settle`: a read waits until the writes before it show, or are overdue."""

    def __init__(self, scene: "Scene") -> None:
        self._scene, self._deadline = scene, 0.0
        self._shown: dict[tuple[int, str, str], int] = {}  # steps, by handle, method and user

    def wrote(self) -> None:
        self._deadline = time.monotonic() + self._scene.traits.settle

    def is_under_way(self) -> bool:
        return time.monotonic() < self._deadline

    def before(self, read: Step) -> None:
        # A put reads its version. Other writes do not wait: none may undo or miss an earlier one.
        # A recall is made again by its expectation, since any other call may cost a model's reply.
        if read.action == "recall" or (read.action in WRITES and read.action != "put"):
            return
        steps, user = self._scene.calls, read.given["user"]
        key = id(self._scene.store), read.action, user
        writes = [step for step in steps[self._shown.get(key, 0) :] if step.action in WRITES]
        self._shown[key] = len(steps)
        while writes and self.is_under_way() and not self._shows(read, user, writes):
            time.sleep(_POLL_SECONDS)

    def _shows(self, read: Step, user: str, writes: Sequence[Step]) -> bool:
        scene = self._scene
        if read.action not in ("search", "recall_page", "recall_after"):
            return self._facts_show(user, read.arguments[1:2])
        live = scene.reference.memories(user)
        texts = {memory.content for memory in live.values()}
        new = [m for step in writes for m in step.memories if m.user_id == user]
        new = [memory for memory in new if memory.content in texts]
        dead = [m for m in scene.reference.written if m.user_id == user and m.content not in texts]
        either = [one for doubt in scene.doubts for one in doubt.states.values() if len(one) > 1]
        unsure = {state.content for states in either for state in states if state is not None}
        new, dead = ([m for m in some if m.content not in unsure] for some in (new, dead))
        if read.action == "search":
            new, dead = list(sample(new)), list(sample(dead))
        if not new and not dead:
            return True
        got = texts_on(scene, read.action, user, [*new, *dead])
        return all(m.content in got for m in new) and not any(m.content in got for m in dead)

    def _facts_show(self, user: str, keys: Sequence[str]) -> bool:
        scene = self._scene
        with suppress(Exception):
            if not keys:
                return set(scene.store.keys(user)) == set(scene.reference.keys(user))
            entry = scene.reference.get(user, keys[0])
            got: Any = (scene.store.get if scene.has("get") else scene.store.load)(user, keys[0])
            if entry is None or not scene.has("get"):
                return bool(got == (entry and entry.value))
            version = entry.version + scene.versions.get((user, keys[0]), 0)
            return got is not None and (got.value, got.version) == (entry.value, version)
        return True
