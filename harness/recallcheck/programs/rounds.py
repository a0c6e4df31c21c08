"""Plays many sequences in one store, and repeats a failure alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from recallcheck.model.errors import Unsupported
from recallcheck.oracle.lookups import are_stored
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import expect_search
from recallcheck.oracle.steps import Moot, Violation
from recallcheck.programs.moves import (
    JUMP,
    OF_A_FACT,
    OF_A_MEMORY,
    REFUSALS,
    Actor,
    Facts,
    Memories,
    Stage,
)
from recallcheck.programs.sequences import Team
from recallcheck.results.evidence import Harm

__tracebackhide__ = True

# Only these two moves concern every user. A team starts where the schedule has its own in a row.
_SCHEDULE, _LETTERS = "OOCO", {"reopen": "O", "clock": "C"}
_MOST_FAILURES = 20  # that are looked through for a worse one


@contextmanager
def harm_only(scene: Scene) -> Iterator[None]:
    """Each convention has a check of its own, and one that it met here would hide what follows."""
    went_on, scene.goes_on = scene.goes_on, True
    try:
        yield
    finally:
        scene.goes_on = went_on
        if scene.worst is not None and not _counts(scene, scene.worst):
            scene.worst = None


def _counts(scene: Scene, violation: Violation) -> bool:
    return scene.exact or violation.harm.gates


def stage_for(scene: Scene, kind: type[Actor]) -> Stage:
    """Another scale of scores, and an error for an absent id, are other groups' matters."""
    if kind is Facts or scene.exact:
        return Stage(scene)
    [absent], scores = scene.new_ids(1), False
    text, strict = scene.text(), list[str]()
    if scene.has("forget") and scene.is_refused("forget", scene.user, [absent]):
        strict.append("forget")
    if scene.has("update") and scene.is_refused("update", scene.user, absent, content=text):
        strict.append("update")
    if scene.has("search", "ranking", "metric_scores"):
        with suppress(Violation):
            scene.write(scene.ladder([0.9, 0.5, 0.1]))
            expect_search(scene, top_k=3, scores=True)
            scores = scene.worst is None
    return Stage(scene, scores, strict)


def refusals_of(scene: Scene) -> list[str]:
    """Those that the store refuses whole. What it does with the others is the `input` group's."""
    found = []
    for move in (move for move, needs in REFUSALS.items() if scene.has(*needs)):
        actor = Memories(Stage(scene), 1)
        try:
            if move == "bad_update":
                actor.make([("write", actor.lanes[0])])
            actor.make([(move, actor.lanes[0])])
        except Moot:
            scene.start_over()  # a broken vector may spoil any search
        except Unsupported:  # it cannot be sent to another process
            continue
        else:
            good = scene.calls[-1].memories[:-1]
            found += [move] * (not good or not (scene.settling or are_stored(scene, good)))
    scene.start_over()
    return found


class _Enough(Exception):
    """No further failure would be worse, or worth the wait."""


@dataclass
class _Failure:
    violation: Violation
    team: Team
    actor: Actor


def play_rounds(scene: Scene, kind: type[Actor], *rounds: Sequence[Team]) -> None:
    """Raises the worst that any sequence shows, by the shortest that shows it."""
    with harm_only(scene):
        stage = stage_for(scene, kind)
        failures = [failure for teams in rounds for failure in _Round(stage, kind, teams).play()]
        if not failures:
            return
        worst = min(failures, key=lambda f: (f.violation.harm.rank, len(f.team), len(f.team[0])))
        lanes = zip(worst.team, worst.actor.lanes, strict=True)
        ids = worst.violation.evidence.facts.get("ids", ())
        named = [[moves] for moves, lane in lanes if lane.key in ids and len(worst.team) > 1]
        for team in [*named[:2], worst.team]:
            scene.start_over()
            fresh = Stage(scene, stage.scores, stage.strict)
            for again in _Round(fresh, kind, [team], by_every_path=True).play():
                if again.violation.harm.rank <= worst.violation.harm.rank:
                    raise again.violation
        raise worst.violation


class _Round:
    def __init__(
        self, stage: Stage, kind: type[Actor], teams: Sequence[Team], by_every_path: bool = False
    ) -> None:
        self._stage, self._scene, self._by_every_path = stage, stage.scene, by_every_path
        self._teams = {kind(stage, len(team)): team for team in teams}
        self._failures: list[_Failure] = []

    def play(self) -> list[_Failure]:
        with suppress(_Enough):
            self._play()
        return self._failures

    def _play(self) -> None:
        starts = {actor: _start(team) for actor, team in self._teams.items()}
        places = dict.fromkeys(self._teams, 0)
        first = min((start for start in starts.values() if start >= 0), default=len(_SCHEDULE))
        for turn in range(first, len(_SCHEDULE) + 1):
            due = [p for p in self._teams if 0 <= starts[p] <= turn and places[p] >= 0]
            if any(m.endswith("_elsewhere") for p in due for m in self._teams[p][0]):
                self._stage.open_other()  # before the writes, which it must then come to see
            for actor in due:
                with self._watching(actor):
                    places[actor] = self._advance(actor, places[actor])
            if _SCHEDULE[turn : turn + 1] == "C":
                self._scene.clock.advance(JUMP)
            elif turn < len(_SCHEDULE) and self._teams and self._scene.has("second_handle"):
                self._scene.reopen()
        for actor, team in list(self._teams.items()):
            # A sequence of three moves has room for a reopen, and a team costs only one read.
            has_room = len(team[0]) < 4 or (len(team) > 1 and isinstance(actor, Memories))
            if has_room and starts[actor] >= 0 and "reopen" not in team[0]:
                with self._watching(actor):
                    actor.read(None if self._by_every_path else 1)

    def _advance(self, actor: Actor, place: int) -> int:
        """Up to the next move that must wait for the schedule. Gives -1 once it is judged."""
        team = self._teams[actor]
        for at in range(place, len(team[0])):
            if team[0][at] in _LETTERS:
                return at + 1
            actor.make([(one[at], lane) for one, lane in zip(team, actor.lanes, strict=True)])
        # What an earlier read left in a cache shows only on that path.
        if self._by_every_path or "read" in team[0]:
            actor.read()
        elif isinstance(actor, Facts):
            actor.read(2 if len(team) == 1 else 1)
        else:
            actor.read(2 if len(team) == 1 else None)
        return -1

    @contextmanager
    def _watching(self, actor: Actor) -> Iterator[None]:
        try:
            yield
        except Violation as violation:
            team = self._teams.pop(actor)
            if _counts(self._scene, violation):
                self._failures.append(_Failure(violation, team, actor))
            if violation.harm is Harm.LEAK or len(self._failures) == _MOST_FAILURES:
                raise _Enough from None


def _start(team: Team) -> int:
    """The turn at which it begins, or -1 if the schedule has no room for it."""
    own = "".join(_LETTERS.get(move, "") for move in team[0])
    return _SCHEDULE.rfind(own or "O")


def live(scene: Scene, users: int, moves: int) -> None:
    """A few users are always busy, new ones keep coming, and old ones return."""
    kinds: dict[type[Actor], list[str]] = {}
    for kind, feature, table in (
        (Memories, "insert_batch", OF_A_MEMORY),
        (Facts, "facts", OF_A_FACT),
    ):
        if scene.has(feature):
            usable = [move for move, needs in table.items() if scene.has(*needs)]
            often = [move for move in usable if move in ("write", "put", "forget", "delete")]
            kinds[kind] = [*(m for m in usable if m not in _LETTERS), *often * 4]
    with harm_only(scene):
        stage = stage_for(scene, next(iter(kinds)))
        rng, actors = scene.rng, list[Actor]()
        for number in range(moves):
            if len(actors) <= users * number / moves * 1.25 and len(actors) < users:
                actors.append(actor := list(kinds)[len(actors) % 3 % len(kinds)](stage, 3))
            else:
                actor = rng.choice(rng.choice([actors[:3], actors[-10:], actors]))
            _make_any(actor, kinds[type(actor)])
            if number % 200 == 199:
                scene.clock.advance(JUMP / 4)
            if number == moves * 3 // 4 and scene.has("second_handle"):
                scene.reopen()
        scene.each(actors, lambda actor: actor.read(2))
        if scene.has("second_handle"):
            scene.reopen()
            scene.each(actors, lambda actor: actor.read(2))


def _make_any(actor: Actor, moves: list[str]) -> None:
    scene = actor.scene
    lane, move = scene.rng.choice([actor.lanes[0], *actor.lanes]), scene.rng.choice(moves)
    try:
        actor.make([(actor.fitting(move, lane), lane)])
        if not scene.settling and scene.rng.random() < 0.15:
            actor.read(1)
    except Violation as violation:
        if _counts(scene, violation):
            raise
