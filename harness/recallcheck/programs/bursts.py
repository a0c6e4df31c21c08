"""A few moves on one key, with no read between them unless one is drawn, and then every read.

A read after each write would flush any buffer, and independent draws seldom repeat a key or a
value. So a burst keeps to one key, and uses a few kinds of move (swarm testing: a move that is left
out cannot undo what the others build up).
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from recallcheck.programs.moves import (
    JUMP,
    OF_A_FACT,
    OF_A_MEMORY,
    Actor,
    Facts,
    Lane,
    Memories,
    Stage,
)

Action = Callable[[], object]

_REMOVING = ("forget", "forget_elsewhere", "forget_user", "delete", "delete_elsewhere")
_HABIT = 20


class Bursts:
    def __init__(self, stage: Stage, refusals: Sequence[str], users: Sequence[str] | None) -> None:
        """With no `users` it is a long life, in which new ones keep coming."""
        self._stage, self._scene, self._rng = stage, stage.scene, stage.scene.rng
        self._is_long = users is None
        self._moves: dict[type[Actor], list[str]] = {}
        for kind, feature, table in (
            (Memories, "insert_batch", OF_A_MEMORY),
            (Facts, "facts", OF_A_FACT),
        ):
            if self._scene.has(feature):
                moves = [move for move, needs in table.items() if self._scene.has(*needs)]
                moves += refusals if kind is Memories else []
                # In a long life a reopen would reset whatever counts or fills up.
                self._moves[kind] = [m for m in moves if m != "reopen" or not self._is_long]
        self._actors = {kind: [kind(stage, 2)] for kind in self._moves}
        for [actor] in self._actors.values():
            actor.user, actor.neighbour = users or (actor.user, actor.neighbour)

    def _one_in(self, times: int) -> bool:
        return self._rng.randrange(times) == 0

    def draw(self) -> Iterator[Action]:
        kinds = [kind for kind in self._moves for _ in range(3 if kind is Memories else 2)]
        actor = self._actor(self._rng.choice(kinds))
        lane = self._rng.choice(actor.lanes)
        for move in self._draw_moves(type(actor)):
            yield partial(self._make, actor, move, lane)
        yield actor.read

    def last_look(self) -> Iterator[Action]:
        """At everyone, as it is and after a reopen. Only a long life has users who went unread."""
        if self._is_long:
            looks = [partial(one.read, 1) for actors in self._actors.values() for one in actors]
            yield from looks
            if self._scene.has("second_handle"):
                yield self._scene.reopen
                yield from looks

    def _actor(self, kind: type[Actor]) -> Actor:
        actors = self._actors[kind]
        if not self._is_long or self._one_in(4):
            return actors[0]
        if self._one_in(8):
            return self._rng.choice(actors)
        actors.append(kind(self._stage, 2))
        return actors[-1]

    def _draw_moves(self, kind: type[Actor]) -> list[str]:
        pick, usable, first = self._rng.choice, self._moves[kind], kind.first_move
        writes = [first, *{"put_brief"} & {*usable}]
        kinds = self._rng.sample(usable, min(3, len(usable)))
        kinds += [one for one in ("forget", "delete", "read") if one in usable and self._one_in(2)]
        moves = [pick(writes)]
        for _ in range(pick((1, 2, 3, 3, 4))):
            if moves[-1] in _REMOVING and not self._one_in(4):
                elsewhere = {f"{first}_elsewhere"} & {*usable}
                moves.append(pick([*writes, *elsewhere, "same", "beside", "theirs"]))
            elif moves[-2:] == [first, first]:
                moves.append(pick([first, *kinds, "earlier"]))
            else:
                moves.append(pick([first, *kinds]))
        if self._is_long and self._one_in(8):  # which makes a key or a user hot
            moves[1:1] = [pick(["read", *kinds])] * _HABIT
        if "put_brief" in moves and not self._one_in(4):
            moves.append("clock")
        if "reopen" in usable and self._one_in(5 if self._scene.target.view == "custom" else 20):
            moves.append("reopen")
        return moves

    def _make(self, actor: Actor, move: str, lane: Lane) -> None:
        if move == "clock":
            self._scene.clock.advance(JUMP)
        elif move == "reopen":
            self._scene.reopen()
        else:
            actor.make([(actor.fitting(move, lane), lane)])
