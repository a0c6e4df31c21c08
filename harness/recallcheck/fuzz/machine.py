"""The search. Each example is a fresh store, and draws on a random subset of the operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from recallcheck.contract.history import Violation
from recallcheck.contract.sequences.playing import refusals_of
from recallcheck.contract.target import Target
from recallcheck.fuzz.bursts import Bursts
from recallcheck.fuzz.generator import StepGenerator
from recallcheck.fuzz.targets import whole_cleanup
from recallcheck.fuzz.trial import Adrift, Diverged, Divergence, Trial
from recallcheck.hosting.host import UnusableStore

_LONG_EVERY, _LONGER = 12, 15  # one example in so many has so many times the steps


@dataclass(frozen=True)
class Effort:
    seed: int
    examples: int
    steps: int


@dataclass
class Tally:
    examples: int = 0
    calls: int = 0


def explore(
    target: Target, metrics: Sequence[str], effort: Effort, tally: Tally
) -> Divergence | None:
    """The first divergence, as it was found."""
    refusals = _refusals(target)
    metrics = [*metrics, *["cosine"] * ("cosine" in metrics)]  # it alone has decay
    for number in range(effort.examples):
        rng = Random(f"{effort.seed} {number}")
        is_long = target.view == "custom" and number % _LONG_EVERY == _LONG_EVERY - 1
        with whole_cleanup() as stack:
            trial = Trial(target, rng.choice(metrics), stack)
            draw = StepGenerator(rng, trial.scene)
            bursts, mixed = Bursts(draw, trial.scene, refusals, is_long), draw.kinds_of_step()
            # Our views keep little between calls, and each of their calls costs a round trip.
            share = 0.75 if target.view == "custom" else 0.25
            try:
                if not is_long and draw.can("insert_batch") and draw.one_in(2):
                    trial.run(draw.insert(), draw.insert())
                for _ in range(effort.steps * (_LONGER if is_long else 1)):
                    if is_long or rng.random() < share:
                        trial.run(*bursts.draw())
                    if not is_long and not draw.one_in(4):
                        trial.run(*draw.pick(mixed)())
                trial.run(*bursts.last_look())
            except Diverged as diverged:
                return diverged.divergence
            except Adrift:
                pass
            finally:
                tally.examples += 1
                tally.calls += trial.calls
    if target.withheld is not None:
        raise UnusableStore(f"deletes were {target.withheld}")
    return None


def _refusals(target: Target) -> list[str]:
    """The bad batches that the store refuses whole. Only a user's store is given a bad vector."""
    if target.view != "custom":
        return ["bad_metadata", "with_bad_metadata"] if target.view == "normalized" else []
    with whole_cleanup() as stack:
        scene = Trial(target, target.usual_metric, stack).scene
        try:
            found = refusals_of(scene) if scene.has("insert_batch") else []
        except Violation:  # the search will meet it, and shrink it
            return []
    return [move for move in found if move != "bad_update"]
