"""The one player: it makes a program's steps on a store and on the reference."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from recallcheck.model.values import Memory
from recallcheck.oracle import disturbances, facts
from recallcheck.oracle.contents import may_refuse
from recallcheck.oracle.recall import remember
from recallcheck.oracle.scene import EXPECTATIONS, Scene
from recallcheck.oracle.steps import READS, Moot, Program, Step, StoreRaised, Violation
from recallcheck.oracle.target import Target
from recallcheck.programs.editing import with_users
from recallcheck.results.evidence import Anomaly
from recallcheck.runtime.signals import whole_cleanup

__tracebackhide__ = True


def play(target: Target, program: Program) -> Violation | None:
    """On a fresh store. Gives what its last step shows, or what kept it from getting there."""
    with whole_cleanup() as stack:
        player = Player.of(Scene(target, program.metric, "replay", 0, stack), program)
        for step in program.steps[:-1]:
            # An earlier read is made for what it leaves behind, as in a cache.
            violation = player.scene.worst_of(lambda step=step: player.play(step))  # type: ignore[misc]
            if isinstance(violation, StoreRaised) and not step.is_read:
                return violation
        return player.scene.worst_of(lambda: player.play(program.last))


def program_of(violation: Violation) -> Program | None:
    """One whose last step judges the call that showed it, though a check judged that by itself."""
    program = violation.program
    if program is None or not program.steps or isinstance(violation, StoreRaised):
        return program if program and program.steps else None
    last = program.last
    if last.action in ("search", "expect_own_hits"):
        last = last._replace(action="expect_search")
        last = last.giving(scores=True) if violation.anomaly is Anomaly.SCORE else last
    elif last.action == "recall_page":
        order = last.given.get("sort_order", "desc")
        last = last._replace(action="expect_page").without("sort_order").giving(order=order)
    return replace(program, steps=(*program.steps[:-1], last))


class Player:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._assigned: dict[str, str] = {}  # by the id that the program has for it
        self._renames = False
        self._waiting: list[Step] = []  # a disturbance, and the calls that it has so far

    @classmethod
    def of(cls, scene: Scene, program: Program) -> "Player":
        if program.is_proxied:
            scene.need("database")
            scene.start_over(proxied=True)
        scene.embedder.vectors.update(program.vectors)
        scene.query, scene.goes_on, scene.unusual = program.query, True, program.unusual
        scene.direction = scene.embedder.embed(program.query).astype(float)
        player = cls(scene)
        player._renames = scene.target.keeps_old_data  # or it would meet its own earlier rows
        return player

    def play(self, step: Step) -> None:
        scene = self.scene
        if self._renames:
            names = {user: scene.user_named(user) for user in step.users if user}
            [step] = with_users(Program((step,), {}, ""), names).steps
        given = dict(step.given)
        waiting, self._waiting = self._waiting, []
        if step.action in ("fail", "hold"):
            return self._waiting.append(step)
        if step.action == "wait":
            return scene.clock.advance(given["seconds"])
        if step.action == "reopen":
            return scene.close_all()
        while len(scene.handles) < step.handle:
            scene.second_handle()
        if "ids" in given:
            given["ids"] = [self._assigned.get(one, one) for one in given["ids"]]
        if "id" in given:
            given["id"] = self._assigned.get(given["id"], given["id"])
        scene.store = scene.handles[0]
        if waiting and step.action in disturbances.CALLS:
            return self._disturb(*waiting, step._replace(given=given, refusable=False))
        with scene.through(scene.handles[step.handle - 1]):
            if step.action in EXPECTATIONS:
                EXPECTATIONS[step.action](scene, **given)
            elif step.action != "open":
                self._call(step._replace(given=given))
        return None

    def _disturb(self, event: Step, *calls: Step) -> None:
        scene = self.scene
        with scene.through(scene.handles[calls[0].handle - 1]):
            if event.action == "fail":
                disturbances.despite(scene, event, *calls)
            elif len(calls) == 2:
                disturbances.overlap(scene, event, *calls)
            else:
                self._waiting = [event, *calls]
        self._assigned |= {ours: own for own, ours in scene.names.items()}

    def _call(self, step: Step) -> None:
        scene, given = self.scene, step.given
        if step.refusable:
            with suppress(StoreRaised):
                scene.attempt(step.action, *step.arguments, **step.keywords)
                if step.memories or (step.action == "update" and given["user"]):
                    raise Moot("the store accepts a bad memory")
        elif step.action in READS:
            scene.call(step.action, *step.arguments, **step.keywords)
        elif step.action == "insert_batch":
            with may_refuse(scene) if given.get("may_be_refused") else nullcontext():
                self._write(list(given["memories"]))
        elif step.action == "remember":
            remember(scene, **given)
        elif step.action == "forget":
            scene.forget_ids(given["user"], given["ids"])
        elif step.action == "forget_user":
            scene.forget_user(given["user"])
        elif step.action == "forget_where":
            scene.forget_where(given["where"], given["user"])
        elif step.action == "update":
            memory = Memory(user_id=given["user"], memory_id=given["id"], content="")
            scene.update(memory, **step.keywords)
        else:
            write: Any = getattr(facts, step.action)  # put, save or delete
            write(scene, *step.arguments[1:], user=given["user"], **step.keywords)

    def _write(self, memories: list[Memory]) -> None:
        scene = self.scene
        if scene.has("given_ids"):
            scene.write(memories, "given")
            return
        pairs = zip(memories, scene.new_ids(len(memories)), strict=True)
        written = scene.write([replace(memory, memory_id=one) for memory, one in pairs], "given")
        for memory, own in zip(memories, written, strict=True):
            self._assigned[memory.memory_id] = own.memory_id
            scene.names[own.memory_id] = memory.memory_id
