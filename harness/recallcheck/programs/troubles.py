"""Small programs around one disturbed call, or two: each on a user of its own.

A call is first made with nothing wrong. That counts its requests, and leaves a fault that needs no
disturbance to the checks that are about it.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from recallcheck.hosting.dependencies import WAYS
from recallcheck.model.canaries import Fact
from recallcheck.model.errors import Unsupported
from recallcheck.model.values import Memory
from recallcheck.oracle.disturbances import await_a_queue, despite, overlap, undisturbed
from recallcheck.oracle.doubts import expect_kept, nearly, question
from recallcheck.oracle.recall import expect_recall, remember
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import Step, Violation
from recallcheck.oracle.timeline import walks

__tracebackhide__ = True

# Each kind of call, with what it needs.
WRITES = {"write": ()}
EDITS = {
    "rewrite": ("insert_batch", "replace"),
    "update": ("update",),
    "retag": ("update", "metadata"),
}
DELETES = {"forget": ("forget",), "erase": ("forget_user",)}
READS = {"ask": (), "list": ("timeline", "search")}
KINDS: dict[str, tuple[str, ...]] = WRITES | EDITS | DELETES | READS
SECONDS = (*KINDS, "twin")  # the last writes the new id of the call that is held
OF_A_PROVIDER = ("embedder", "model")

Trial = Callable[[], object]


class Troubles:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.met = 0  # disturbances that a call really met
        self._numbers = count(1)
        self._requests: dict[str, Counter[str] | None] = {}
        self._past: list[Step] = []
        self._users: list[str] = []

    def run(self, trials: Sequence[Trial], otherwise: str) -> None:
        """`otherwise` is why nothing is judged, if no call met its disturbance."""
        scene, broken = self.scene, [kind for kind, n in self._requests.items() if n is None]
        scene.each(trials, self._alone)
        scene.steps[:0], scene.facts = self._past, {}
        if not self.met:
            raise Unsupported("its calls go wrong with nothing disturbed" if broken else otherwise)
        scene.observed["disturbed"] = self.met
        if scene.has("second_handle") and scene.target.view == "custom" and self._users:
            self._expect_it_to_last()

    def _alone(self, trial: Trial) -> None:
        """Its own steps are a whole program, since no other names its user."""
        scene = self.scene
        if scene.has("users"):
            self._past += scene.steps
            scene.steps.clear()
        scene.facts = {}
        try:
            trial()
        except Violation:
            if scene.goes_on:
                self._start_afresh()
            raise

    def _start_afresh(self) -> None:
        """So that a handle which is left broken hides nothing worse."""
        self.scene.start_over()
        self._past, self._users = [], []

    def _expect_it_to_last(self) -> None:
        """A failed call may have left the handle right, and its files wrong."""
        scene = self.scene
        scene.reopen()
        if scene.worst_of(partial(expect_kept, scene, self._users[0], briefly=True)):
            scene.worst = None  # nothing was done to this one, so no reopen keeps anything
            return
        for user in list(dict.fromkeys(self._users))[-scene.sizes.reopened :]:
            expect_kept(scene, user, briefly=True)

    # The parts of a program

    def _cast(self, memories: int = 1) -> Memory:
        """The last memory of a new user."""
        scene = self.scene
        user = scene.user_named(f"u{next(self._numbers)}") if scene.has("users") else scene.user
        self._users.append(user)
        *_, memory = (self._tell(user) for _ in range(memories))
        if scene.settling is not None:
            expect_kept(scene, user)
        return memory

    def _new(self, user: str) -> Memory:
        return self.scene.memory(user_id=user, content=Fact.drawn(self.scene.rng).sentence)

    def _tell(self, user: str) -> Memory:
        memory = self._new(user)
        if not self.scene.target.is_layer:
            return self.scene.write([memory])[0]
        remember(self.scene, user, memory.content)
        return memory

    def fill(self, memories: int) -> None:
        """Give the scene's own user so many, one a call."""
        for _ in range(memories):
            self._tell(self.scene.user)
        if self.scene.settling is not None:
            expect_kept(self.scene, self.scene.user)

    def _call(self, kind: str, old: Memory, several: bool = False, here: bool = True) -> Step:
        """A call that is not made `here` may be in a process that knows no newly planted text."""
        scene, user, one = self.scene, old.user_id, old.memory_id
        new = self._new(user)
        if kind == "write" and scene.target.is_layer:
            return Step("remember", {"user": user, "text": new.content})
        if kind in READS:
            asked = question(scene, user, old)
            by = asked.action if kind == "ask" else walks(scene)[0]
            query = asked.given.get("query", "")
            if by == "search" and here and scene.has("vectors"):
                scene.embedder.plant(query := nearly(query), scene.embedder.embed(old.content))
            return Step("expect_answer", {"by": by, "query": query, "user": user})
        return {
            "write": Step("insert_batch", {"memories": [new, self._new(user)][: 1 + several]}),
            "rewrite": Step("insert_batch", {"memories": [replace(old, content=new.content)]}),
            "update": Step("update", {"user": user, "id": one, "content": new.content}),
            "retag": Step(
                "update", {"user": user, "id": one, "metadata": {new.content[3:11]: "x"}}
            ),
            "forget": Step("forget", {"user": user, "ids": [one]}),
            "erase": Step("forget_user", {"user": user}),
        }[kind]

    def _subject(self, kind: str) -> Memory:
        """A read has a second memory to tell the right answer from any answer."""
        is_ranked = kind == "ask" and self.scene.has("search", "ranking")
        return self._cast(memories=2 if is_ranked else 1)

    def _conclude(self, *users: str) -> None:
        """The handle works again, and whatever waited in a queue has been served."""
        for user in users:
            self._tell(user)
            expect_kept(self.scene, user)

    def requests_of(self, kind: str) -> Counter[str] | None:
        """None if the store has no such call, or gets it wrong as it is."""
        scene = self.scene
        if kind not in self._requests and scene.has(*KINDS[kind]):
            self._requests[kind] = None
            noted, goes_on = scene.worst, scene.goes_on
            try:
                scene.goes_on = True
                found = scene.worst_of(partial(self._count, kind))
            finally:
                scene.worst, scene.goes_on = noted, goes_on
            if found is not None and found.harm.gates:
                self._requests[kind] = None
                self._start_afresh()
        return self._requests.get(kind)

    def _count(self, kind: str) -> None:
        scene, requests = self.scene, self.scene.dependencies.requests
        old = self._subject(kind)
        call, before, began = self._call(kind, old, True), requests.copy(), time.monotonic()
        undisturbed(scene, call)
        scene.slowest = max(scene.slowest, time.monotonic() - began)
        if scene.settling is not None and not call.is_read:
            await_a_queue(scene, before)
        self._requests[kind] = requests - before
        self._conclude(old.user_id)

    def _points(self, kind: str, dependencies: Sequence[str]) -> Iterator[tuple[str, int]]:
        """Of many requests, the first ones and the last."""
        requests, most = self.requests_of(kind) or Counter(), self.scene.sizes.points
        for dependency in dependencies:
            every = range(1, requests[dependency] + 1)
            yield from ((dependency, at) for at in dict.fromkeys([*every[: most - 1], *every[-1:]]))

    # Outages

    def outages(
        self, kinds: Sequence[str], dependencies: Sequence[str], ways: int = 0
    ) -> list[Trial]:
        """Each request fails in each way, once and from then on, or else in a few `ways`."""
        trials: list[Trial] = []
        for kind in self.scene.variants(kinds, 2):
            faults = [
                Step("fail", {"dependency": dependency, "how": how, "at": at, "lasting": lasting})
                for dependency, at in self._points(kind, dependencies)
                for place, how in enumerate(list(WAYS[dependency])[: ways or None])
                for lasting in _lengths(dependency, how, place if ways else None)
            ]
            trials += [partial(self._outage, kind, one) for one in self.scene.variants(faults, 2)]
        return trials

    def _outage(self, kind: str, fault: Step) -> None:
        old = self._subject(kind)
        self.met += despite(self.scene, fault, self._call(kind, old, several=True))
        self._conclude(old.user_id)

    # Races

    def races(self, where: str, seconds: Sequence[str] = SECONDS) -> list[Trial]:
        """`where` the second call is made: on the same `handle`, on `another`, in another
        `process`, or for another `user`."""
        firsts, seconds = (self.scene.variants(kinds, 2) for kinds in (KINDS, seconds))
        pairs = [
            (first, second, Step("hold", {"dependency": dependency, "at": at}))
            for first in firsts
            for dependency, at in self._points(first, OF_A_PROVIDER)
            for second in seconds
            if self.requests_of("rewrite" if second == "twin" else second) is not None
            and _is_a_race(first, second, where)
            # Its batch has one memory here, and so one point fewer at most.
            if first != "write" or self.scene.target.is_layer or at == 1
        ]
        return [partial(self._race, where, *pair) for pair in self.scene.variants(pairs, 2)]

    def _race(self, where: str, first: str, second: str, hold: Step) -> None:
        scene = self.scene
        old = theirs = self._cast()
        if where == "user":
            theirs = self._cast()
        if where == "another" and len(scene.handles) < 2:
            scene.second_handle()
        held = self._call(first, old)
        other = (
            self._call("rewrite", held.memories[0])
            if second == "twin"
            else self._call(second, theirs, here=False)
        )
        other = other._replace(handle=2 if where == "another" else 1)
        hold = hold.giving(elsewhere=True) if where == "process" else hold
        self.met += overlap(scene, hold, held, other)
        for call, user in (held, theirs.user_id), (other, old.user_id):
            if where == "user" and (fact := Fact.of(call.given.get("text", ""))) is not None:
                expect_recall(scene, fact.question, user)  # a layer has no listing to show it
        self._conclude(*dict.fromkeys([old.user_id, theirs.user_id]))


def _lengths(dependency: str, how: str, place: int | None) -> Sequence[bool]:
    """Whether it lasts. A database that lost every reply would be one that refuses."""
    if dependency == "database":
        return [how == "refused"]
    return (True, False) if place is None else [place == 0]


def _is_a_race(first: str, second: str, where: str) -> bool:
    """Two reads can go wrong together only by mixing up their users."""
    if second == "twin":
        return first == "write"
    return where == "user" or first not in READS or second not in READS


def drawn(scene: Scene) -> Trial | None:
    """For the fuzzer: one of them all, on a store that has had a life."""
    troubles, kind = Troubles(scene), scene.rng.choice(list(KINDS))
    if scene.rng.random() < 0.5:
        trials = troubles.outages([kind], OF_A_PROVIDER)
    else:
        trials = troubles.races("another" if scene.has("second_handle") else "handle", [kind])
    return scene.rng.choice(trials) if trials else None
