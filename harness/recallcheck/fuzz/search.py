"""The search. Each example is a fresh store, and draws on a random subset of the operations."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from recallcheck.contract.judge import Judge
from recallcheck.hosting.host import UnusableStore
from recallcheck.model.errors import EngineRefused, EngineUnavailable, Unsupported
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import WRITES, Moot, StoreRaised, Violation
from recallcheck.oracle.target import Target
from recallcheck.programs.bursts import Action, Bursts
from recallcheck.programs.drawing import Draws, is_plain
from recallcheck.programs.moves import Memories, Stage
from recallcheck.programs.playing import Player
from recallcheck.programs.rounds import refusals_of, stage_for
from recallcheck.programs.troubles import drawn
from recallcheck.results.evidence import Anomaly, Harm
from recallcheck.runtime.signals import whole_cleanup

_LONG_EVERY, _LONGER = 12, 15  # one example in so many has so many times the steps
_HARMLESS = (Anomaly.VERSION_NUMBERS, Anomaly.NO_ANSWER)  # the write itself was made


@dataclass(frozen=True)
class Effort:
    seed: int
    examples: int
    steps: int


class Search:
    def __init__(self, target: Target, effort: Effort) -> None:
        self._target, self._effort = target, effort
        self._judge = Judge(target, finds_causes=False)
        self.examples = self.calls = 0
        self._refusals: list[str] = []
        self._scores = False
        self._strict: Sequence[str] = ()

    def first_divergence(self, metrics: Sequence[str]) -> Violation | None:
        target = self._target
        if target.is_layer:
            raise UnusableStore("fuzz needs the protocol's methods; check a layer with `run`")
        self._learn_the_store()
        metrics = [*metrics, *{"cosine"} & {*metrics}]  # it alone has decay
        for number in range(self._effort.examples):
            seed = f"{self._effort.seed} {number}"
            is_long = target.view == "custom" and number % _LONG_EVERY == _LONG_EVERY - 1
            with whole_cleanup() as stack:
                scene = Scene(target, Random(seed).choice(metrics), seed, 0, stack)
                scene.goes_on = scene.unusual = True
                try:
                    found = self._play(scene, self._actions(scene, is_long))
                finally:
                    self.examples += 1
                    self.calls += len(scene.calls)
            if found is not None:
                return found
        if target.withheld is not None:
            raise UnusableStore(f"deletes were {target.withheld}")
        return None

    def _learn_the_store(self) -> None:
        """Which bad batches it refuses whole, and what else the moves must allow for."""
        target = self._target
        with whole_cleanup() as stack, suppress(Violation):  # the search will meet it again
            scene = Scene(target, target.usual_metric, "fuzz", 0, stack)
            if scene.has("insert_batch"):
                stage = stage_for(scene, Memories)
                self._scores, self._strict = stage.scores, stage.strict
                self._refusals = refusals_of(scene)

    def _actions(self, scene: Scene, is_long: bool) -> Iterator[Action]:
        """Each is drawn once the one before was made, so that it fits the reference."""
        draws, player, rng = Draws(scene), Player(scene), scene.rng
        stage = Stage(scene, self._scores, self._strict)
        bursts = Bursts(stage, self._refusals, None if is_long else draws.users[1:])
        kinds = draws.kinds_of_step()
        # Our views keep little between calls, and each of their calls costs a round trip.
        share = 0.75 if self._target.view == "custom" else 0.25
        if not is_long and scene.has("insert_batch") and draws.one_in(2):
            for _ in range(2):
                yield from (partial(player.play, step) for step in draws.insert())
        for _ in range(self._effort.steps * (_LONGER if is_long else 1)):
            if is_long or rng.random() < share:
                yield from bursts.draw()
            if not is_long and not draws.one_in(4):
                yield from (partial(player.play, step) for step in rng.choice(kinds)())
        yield from bursts.last_look()
        if scene.has("memories", "validation") and draws.one_in(4) and (trial := drawn(scene)):
            yield trial

    def _play(self, scene: Scene, actions: Iterator[Action]) -> Violation | None:
        for action in actions:
            try:
                violation = scene.worst_of(action)
            except Moot:
                return None
            except Unsupported:  # as with a value that cannot be sent to another process
                violation = scene.worst
            if violation is None:
                continue
            self._confirm(violation := _plainly(violation))
            if not self._is_excused(violation):
                return violation
            is_write = violation.call is not None and violation.call.action in WRITES
            if is_write and violation.anomaly not in _HARMLESS:
                return None  # the store did what it may, and the reference cannot follow
        return None

    def _confirm(self, violation: Violation) -> None:
        """A target that cannot run does not diverge."""
        server = self._target.server
        if server and server.address and (outage := server.outage()):
            raise EngineUnavailable(outage)
        cause = violation.__cause__ if isinstance(violation, StoreRaised) else None
        if self._target.view == "native" and cause and not isinstance(cause, EngineRefused):
            raise RuntimeError(f"the adapter failed before it asked the engine: {violation}")

    def _is_excused(self, violation: Violation) -> bool:
        if not violation.harm.fails(self._target.fail_on):
            return True
        return self._judge.is_known(violation)


def _plainly(violation: Violation) -> Violation:
    """To refuse a call is a convention only if the call is unusual."""
    if violation.anomaly is not Anomaly.REFUSED or not (violation.call and violation.program):
        return violation
    if not is_plain(violation.call):
        return violation
    crash = violation.with_evidence(anomaly=Anomaly.RAISED.value, harm=Harm.CRASH)
    crash.program = replace(violation.program, unusual=False)
    return crash
