"""What can happen to one memory or one fact, and the reads that judge the outcome."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from itertools import count
from typing import Any

from recallcheck.model.values import Memory
from recallcheck.oracle import facts
from recallcheck.oracle.contents import expect_contents, listing_judges
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import expect_search
from recallcheck.oracle.steps import Moot, Violation
from recallcheck.oracle.vectors import axes

__tracebackhide__ = True

JUMP = 100_000  # seconds that the clock moves: past the short ttl, and not the long one
_TTLS = {"put_brief": 60, "put_lasting": 1.5 * JUMP, "same_brief": 60}
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples stay far apart, so no two scores tie

# Each move, and the features that it needs. `_elsewhere` makes one on a second handle.
COMMON = {"read": (), "clock": (), "reopen": ("second_handle",), "forget_user": ("forget_user",)}
OF_A_MEMORY: dict[str, tuple[str, ...]] = {
    "write": (),  # a new text, and more metadata
    "less": (),  # a new text and time, and no metadata or session
    "retag": ("metadata",),  # the same text, and other metadata
    "same": (),  # the last value once more, even if it was forgotten since
    "earlier": (),  # the value before the last
    "beside": (),  # a new memory of the same user
    "theirs": (),  # another user's bare memory, under the same id
    "forget": ("forget",),
    "their_forget": ("forget",),
    "update_text": ("update",),
    "update_tags": ("update", "metadata"),
    "forget_where": ("forget_where", "metadata"),
    "write_elsewhere": ("second_handle",),
    "forget_elsewhere": ("second_handle", "forget"),
    **COMMON,
}
REFUSALS: dict[str, tuple[str, ...]] = {
    # A bad version of the memory alone, or a good one in a batch with a bad memory.
    **dict.fromkeys(("bad_vector", "with_bad_vector"), ("validation", "vectors")),
    **dict.fromkeys(("bad_metadata", "with_bad_metadata"), ("validation", "metadata")),
    "bad_update": ("validation", "vectors", "update"),
}
OF_A_FACT: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("put", "same", "earlier", "beside", "theirs"), ()),
    **dict.fromkeys(_TTLS, ("put", "get", "ttl")),
    "save": ("save", "put", "get"),
    **dict.fromkeys(("swap", "conflict"), ("put", "get", "expected_version")),
    **dict.fromkeys(("delete", "their_delete"), ("delete",)),
    "put_elsewhere": ("second_handle",),
    "delete_elsewhere": ("second_handle", "delete"),
    **COMMON,
}
REPLACING = ("write", "less", "retag", "same", "earlier", "write_elsewhere")


class Stage:
    """What the users of one scene share: its handles, and data that is never given twice."""

    def __init__(self, scene: Scene, scores: bool = False, strict: Sequence[str] = ()) -> None:
        """`strict` names the methods that refuse an absent id."""
        self.scene, self.scores, self.strict = scene, scores, strict
        self.numbers = count(1)

    def text(self) -> str:
        return self.scene.text(self.scene.at(0.1 + 0.8 * (next(self.numbers) * _GOLDEN % 1)))

    def open_other(self) -> None:
        if len(self.scene.handles) < 2:
            self.scene.second_handle()

    def handle_for(self, move: str) -> AbstractContextManager[None]:
        if not move.endswith("_elsewhere"):
            return nullcontext()
        self.open_other()
        return self.scene.through(self.scene.handles[1])


@dataclass(eq=False)
class Lane:
    """One key, and the values that were written to it."""

    key: str
    values: list[Any] = field(default_factory=list)
    their_key: str = ""  # where the store assigns ids


class Actor(ABC):
    """One user, with a neighbour who uses the same keys."""

    first_move: str

    def __init__(self, stage: Stage, lanes: int) -> None:
        self.stage, self.scene, number = stage, stage.scene, next(stage.numbers)
        self.user, self.neighbour = (self.scene.user_named(f"{n}{number}") for n in ("ann", "bob"))
        self.lanes = [Lane(key) for key in self.scene.new_ids(lanes)]
        self.has_company, self.turn = False, number

    def fitting(self, move: str, lane: Lane) -> str:
        """A drawn move, or another where it would make no sense now."""
        scene, live = self.scene, self.scene.reference.memories(self.user)
        is_crowded = move == "beside" and len(live) > 20
        if len(lane.values) < (2 if move == "earlier" else 1) or is_crowded:
            move = self.first_move
        if isinstance(self, Memories) and not scene.has("replace"):
            is_rewrite = (move in REPLACING or move in REFUSALS) and lane.key in live
            return "read" if is_rewrite or (move == "theirs" and lane.their_key) else move
        return move

    def make(self, moves: Sequence[tuple[str, Lane]]) -> None:
        """One move on each of these lanes, in as few calls as the protocol allows."""
        self.has_company |= any(move.startswith("their") for move, _ in moves)
        if (first := moves[0][0]) == "read":
            self.read()
        elif first == "forget_user":
            self.scene.forget_user(self.user)
        else:
            with self.stage.handle_for(first):
                self._make([(move.removesuffix("_elsewhere"), lane) for move, lane in moves])

    def read(self, paths: int | None = None) -> None:
        """By every path, or by the best and by as many others, in turn, as make `paths`."""
        best, *others = self._reads(self.user)
        if paths is not None and others:
            self.turn += 1
            others = (others * 2)[self.turn % len(others) :][: min(paths - 1, len(others))]
        theirs = self._reads(self.neighbour)[: self.has_company]
        self.scene.each([*theirs, best, *others], lambda read: read())

    @abstractmethod
    def _make(self, moves: Sequence[tuple[str, Lane]]) -> None: ...

    @abstractmethod
    def _reads(self, user: str) -> list[Callable[[], object]]: ...


class Memories(Actor):
    first_move = "write"

    def _reads(self, user: str) -> list[Callable[[], object]]:
        # The same size every time, or a cache would never be asked for what it holds.
        scene, size = self.scene, len(self.lanes) + 9
        size = max(size, len(scene.reference.memories(user)) + 1)
        reads = [partial(judge, scene, user, size, True) for judge in listing_judges(scene)]
        if not scene.has("search", "ranking"):
            return [partial(expect_contents, scene, user, whole=True, size=size)]
        # A stale vector shows nowhere but in the ranking.
        ranked = partial(
            expect_search, scene, user=user, top_k=size, scores=self.stage.scores, whole=True
        )

        def filtered() -> None:
            try:
                ranked(where={"side": "a"})
            except Violation:
                ranked()  # a stale memory that the filter leaves out would pass for a lost one
                raise

        return [ranked, *reads, *[filtered] * scene.has("where", "metadata")]

    def _make(self, moves: Sequence[tuple[str, Lane]]) -> None:
        scene, batch = self.scene, list[tuple[str, Lane, Memory]]()
        doomed: dict[str, list[Memory]] = {"forget": [], "their_forget": []}
        for move, lane in moves:
            own = Memory(user_id=self.user, memory_id=lane.key, content="")
            if move == "forget":
                doomed[move].append(own)
            elif move == "their_forget":
                key = lane.their_key or lane.key
                doomed[move].append(replace(own, user_id=self.neighbour, memory_id=key))
            elif move == "forget_where":
                scene.forget_where({"lane": self._tags(lane)["lane"]}, self.user)
            elif move.startswith("update"):
                if not self._may_name("update", own):
                    continue
                text, tags = {"content": self.stage.text()}, {"metadata": self._tags(lane)}
                scene.update(own, **text if move == "update_text" else tags)
                if (now := scene.reference.memories(self.user).get(lane.key)) is not None:
                    lane.values.append(now)
            elif move in REFUSALS:
                self._refuse(move, lane)
            else:
                batch.append((move, lane, self._value(move, lane)))
        for memories in doomed.values():
            if named := [memory for memory in memories if self._may_name("forget", memory)]:
                scene.forget(named)
        written = scene.write([memory for *_, memory in batch], "given") if batch else []
        for (move, lane, _), memory in zip(batch, written, strict=True):
            if move == "theirs":
                lane.their_key = memory.memory_id
            elif move != "beside":
                lane.key = memory.memory_id
                lane.values += [memory] * (move != "same")

    def _may_name(self, method: str, memory: Memory) -> bool:
        live = self.scene.reference.memories
        return method not in self.stage.strict or memory.memory_id in live(memory.user_id)

    def _tags(self, lane: Lane) -> dict[str, Any]:
        """`side` changes with every value, so that a stale index of metadata shows."""
        turn = len(lane.values)
        mark = {f"note{turn % 3}": f"v{next(self.stage.numbers)}"}
        return {"lane": f"l{self.lanes.index(lane)}", "side": "ab"[turn % 2], **mark}

    def _value(self, move: str, lane: Lane) -> Memory:
        scene, last = self.scene, lane.values[-1] if lane.values else None
        if move in ("same", "earlier"):
            again: Memory = lane.values[-1 if move == "same" else -2]
            return again
        if move == "retag" and isinstance(last, Memory):
            return replace(last, metadata=self._tags(lane))
        bare = Memory(
            user_id=self.neighbour if move == "theirs" else self.user,
            memory_id=scene.new_ids(1)[0] if move == "beside" else lane.key,
            content=self.stage.text(),
            created_at=last.created_at if last and move == "write" else scene.moment(),
        )
        if move != "write" or not scene.has("metadata"):
            return bare
        return replace(bare, session_id=f"s{next(self.stage.numbers)}", metadata=self._tags(lane))

    def _refuse(self, move: str, lane: Lane) -> None:
        scene, good = self.scene, self._value("write", lane)
        bad = self._value("beside", lane) if move.startswith("with") else good
        if move.endswith("metadata"):
            bad = replace(bad, metadata={"day": date(2025, 1, 1)})
        else:
            bad = replace(bad, content=scene.text(axes(1, math.nan), "broken"))
        if move == "bad_update":
            changes = {"content": bad.content, "metadata": good.metadata or None}
            refused = scene.is_refused("update", self.user, lane.key, **changes)
            refused |= lane.key not in scene.reference.memories(self.user)
        else:
            refused = scene.is_refused("insert_batch", [good] * move.startswith("with") + [bad])
        if not refused:
            raise Moot("the store accepts a bad memory")


class Facts(Actor):
    first_move = "put"

    def _reads(self, user: str) -> list[Callable[[], object]]:
        scene = self.scene

        def each_key(method: str) -> None:
            scene.each(self.lanes, lambda lane: facts.expect_fact(scene, method, user, lane.key))

        reads = [partial(each_key, method) for method in ("get", "load") if scene.has(method)]
        return [*reads, *[partial(facts.expect_keys, scene, user)] * scene.has("keys")]

    def _make(self, moves: Sequence[tuple[str, Lane]]) -> None:
        scene = self.scene
        for move, lane in moves:
            user = self.neighbour if move.startswith("their") else self.user
            key, value = lane.key, f"value {next(self.stage.numbers)}"
            if move.endswith("delete"):
                facts.delete(scene, key, user)
                continue
            if move.startswith("same") or move == "earlier":
                value = lane.values[-2 if move == "earlier" else -1]
            elif move == "beside":
                [key] = scene.new_ids(1)
            if move in _TTLS:
                facts.put(scene, key, value, user, ttl=_TTLS[move])
            elif move in ("swap", "conflict"):
                version = entry.version if (entry := scene.reference.get(user, key)) else 0
                facts.put(scene, key, value, user, expected_version=version + (move == "conflict"))
            else:
                (facts.save if move == "save" else facts.set_fact)(scene, key, value, user)
            if move not in ("same", "same_brief", "beside", "theirs", "conflict"):
                lane.values.append(value)
