"""Which sequences are tried. Each is at most four moves, and the read that judges them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import TypeAlias

from recallcheck.oracle.scene import Scene
from recallcheck.programs.moves import (
    COMMON,
    OF_A_FACT,
    OF_A_MEMORY,
    REFUSALS,
    REPLACING,
)

Moves: TypeAlias = tuple[str, ...]
Team: TypeAlias = Sequence[Moves]  # played side by side by one user, each on a key of its own

_TEAM = 50  # few enough that an approximate index has no excuse
_HABIT = 20
_BATCHED = "write less same earlier forget theirs"
_IDLE = ("read", "clock", "reopen")
_REMOVING = ("forget", "forget_elsewhere", "forget_user")


def every(scene: Scene, *places: str | Iterable[str], facts: bool = False) -> Iterator[Moves]:
    """Each sequence with one of these moves at each place, if the store can and it makes sense."""
    needs = OF_A_FACT if facts else OF_A_MEMORY | REFUSALS
    choices = [
        [move for move in (one.split() if isinstance(one, str) else one) if scene.has(*needs[move])]
        for one in places
    ]
    replaces = facts or scene.has("replace")
    return (moves for moves in product(*choices) if _makes_sense(moves, replaces, facts))


def _makes_sense(moves: Moves, replaces: bool, facts: bool) -> bool:
    values, is_live = 0, False
    for place, move in enumerate(moves):
        before = moves[:place]
        if values < {"same": 1, "same_brief": 1, "retag": 1, "earlier": 2}.get(move, 0):
            return False
        if move in _IDLE and before[-1:] == (move,):
            return False
        if not replaces and ((move in REPLACING and is_live) or (move == "theirs" in before)):
            return False
        if facts and move == "clock" and not any(one.endswith("brief") for one in before):
            return False
        is_new = move.startswith(("put", "write")) or move in ("less", "retag", "save", "swap")
        values += is_new or (move.startswith("update") and is_live)
        is_live = move in REPLACING or (is_live and move not in _REMOVING)
    return moves[-1] != "read"


def side_by_side(sequences: Iterable[Moves]) -> list[Team]:
    """Those can share a user that agree on the moves which concern the whole user or handle."""
    alike: dict[Moves, list[Moves]] = {}
    for moves in dict.fromkeys(sequences):
        shape = tuple(m if m in COMMON else "_elsewhere" * m.endswith("_elsewhere") for m in moves)
        alike.setdefault(shape, []).append(moves)
    return [one[at : at + _TEAM] for one in alike.values() for at in range(0, len(one), _TEAM)]


def alone(*families: Iterable[Moves]) -> list[Team]:
    sequences = dict.fromkeys(moves for family in families for moves in family)
    return [[moves] for moves in sorted(sequences, key=len)]


def is_thorough(scene: Scene) -> bool:
    """Our views keep nothing that a batch would hide, and a late store waits at every read."""
    return scene.target.view == "custom" and not scene.traits.settle


def of_memories(scene: Scene) -> list[Team]:
    between = "read reopen forget_user" + " clock" * is_thorough(scene)
    if scene.sizes.takes_turns:
        return side_by_side(
            [
                *every(scene, "write", f"{_BATCHED} {between}", _BATCHED),
                *every(scene, "write", _BATCHED, "reopen"),
                *every(scene, "write", "read", "write_elsewhere forget_elsewhere"),
                *every(scene, "write", "update_text update_tags forget_where", "same less forget"),
            ]
        )
    return side_by_side(
        [
            *every(scene, "write", _BATCHED, _BATCHED, _BATCHED),
            *every(scene, "write", between, _BATCHED, _BATCHED),
            *every(scene, "write", _BATCHED, between, _BATCHED),
            *every(scene, "write", _BATCHED, _BATCHED, "reopen"),
            *every(scene, "write", "read", "write_elsewhere forget_elsewhere", _BATCHED),
            *every(scene, "write", "update_text update_tags forget_where", "same less forget"),
        ]
    )


def of_one_memory(scene: Scene) -> list[Team]:
    """A batch overflows a small buffer, and one key's write clears a cache for all the others."""
    core, edits = "write same earlier forget beside read", "update_text update_tags"
    families = [every(scene, "write", OF_A_MEMORY), every(scene, OF_A_MEMORY, "write")]
    if not is_thorough(scene):
        return alone(every(scene, "write", "read", "retag update_text forget_where"))
    return alone(
        *families,
        every(scene, "write", OF_A_MEMORY, OF_A_MEMORY),
        every(scene, "write", core, core, core),
        every(scene, "write", "read", OF_A_MEMORY, "reopen"),
        every(scene, "write", edits, "write less forget", edits),
    )


def of_facts(scene: Scene) -> list[Team]:
    def facts(*places: str | Iterable[str]) -> Iterator[Moves]:
        return every(scene, *places, facts=True)

    core = "put put_brief same delete read clock reopen"
    if not is_thorough(scene):
        return side_by_side(
            [
                *facts("put_brief", "same delete reopen", "put clock"),
                *facts("put", "put", "earlier"),
            ]
        )
    return [
        *alone(
            facts(OF_A_FACT, "put"),
            facts("put", OF_A_FACT, OF_A_FACT),
            facts("put", "read", OF_A_FACT, "reopen"),
            facts("put_brief", OF_A_FACT, "clock"),
            facts("put_brief", "clock", OF_A_FACT),
        ),
        *side_by_side(
            [*facts("put_brief", core, core, core), *facts("put", "put_brief", core, core)]
        ),
    ]


def before_closing(scene: Scene, facts: bool) -> list[Team]:
    """Each needs a reopen of its own, since any later call may flush what it left in a buffer."""
    last = "put delete forget_user" if facts else "write forget update_text forget_user beside"
    first = "put" if facts else "write"
    return alone(every(scene, first, last, "reopen", facts=facts)) if is_thorough(scene) else []


def habits(scene: Scene, facts: bool) -> list[Team]:
    """One move many times in a row, which makes a key or a user hot, and then a change."""
    first, table = ("put", OF_A_FACT) if facts else ("write", OF_A_MEMORY)
    often = [move for move in table if move not in ("clock", "reopen", "theirs")]
    if not facts and not scene.has("replace"):
        often = [move for move in often if move not in REPLACING]
    last = "put delete" if facts else "forget write" if scene.has("replace") else "forget beside"
    short = every(scene, first, often if is_thorough(scene) else "read", last, facts=facts)
    return alone((a, *[b] * _HABIT, c) for a, b, c in short)


def of_refusals(scene: Scene, refusals: Sequence[str]) -> list[Team]:
    after = "beside same forget reopen" if is_thorough(scene) else "beside"
    families = [every(scene, "write", refusals, after)]
    if is_thorough(scene):
        families += [
            every(scene, "write", refusals),
            every(scene, refusals, "write beside theirs reopen"),
            every(scene, "write", "read forget", refusals, "beside"),
        ]
    return alone(*families)
