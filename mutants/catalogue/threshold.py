"""Stores that misread `min_score`."""

import numpy as np

from mutants.mutant import mutant
from mutants.narrow import SEARCH, Approximate
from mutants.store import CorrectStore, Request, Scored
from recallcheck import Traits


@mutant(harm="convention")
class ThresholdIsStrict(CorrectStore):
    """`>`."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return min_score is None or score > min_score


@mutant(harm="convention", methods=SEARCH)
class ApproximateThresholdIsStrict(ThresholdIsStrict, Approximate):
    """The same, behind `min_recall`."""


@mutant(harm="wrong", cause="min_score")
class ZeroMeansNone(CorrectStore):
    """`if min_score:`."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return super().passes(score, min_score or None)


@mutant(harm="wrong", cause="min_score")
class NegativeMeansNone(CorrectStore):
    """A threshold below zero is taken to be switched off."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return (min_score is not None and min_score < 0) or super().passes(score, min_score)


@mutant(harm="convention")
class NoneMeansZero(CorrectStore):
    """`min_score or 0.0` hides every negative score."""

    traits = Traits()  # under l2 that would be every score

    def passes(self, score: float, min_score: float | None) -> bool:
        return super().passes(score, min_score or 0.0)


@mutant(harm="wrong", cause="min_score")
class ThresholdIsIgnored(CorrectStore):
    """Noise comes back as memory."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return True


@mutant(harm="wrong", cause="min_score")
class AlwaysReturnsSomething(CorrectStore):
    """When nothing passes, it falls back on the nearest."""

    def answer(self, request: Request) -> list[Scored]:
        return super().answer(request) or super().answer(request._replace(min_score=None, top_k=1))


@mutant(harm="wrong", cause="min_score")
class ThresholdHasSlack(CorrectStore):
    """A margin for rounding lets in what is clearly below."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return super().passes(score + 1e-3, min_score)


@mutant(harm="wrong", cause="min_score")
class ThresholdIsADistance(CorrectStore):
    """`1 - score <= min_score`."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return min_score is None or 1 - score <= min_score


@mutant(harm="wrong", cause="min_score")
class ThresholdIsClampedToOne(CorrectStore):
    """Inner products can be larger."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return super().passes(score, None if min_score is None else min(min_score, 1))


@mutant(harm="wrong", cause="min_score")
class L2ThresholdIsSquared(CorrectStore):
    """The bound is compared with the engine's squared distance."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return super().passes(-score * score if self.env.metric == "l2" else score, min_score)


@mutant(harm="convention")
class ThresholdIsSinglePrecision(CorrectStore):
    """The bound is rounded to float32, so a returned score can fail its own threshold."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return super().passes(score, None if min_score is None else float(np.float32(min_score)))


@mutant(harm="wrong", cause="min_score keyword_pair")
class ThresholdFollowsDecay(CorrectStore):
    """An old, close match is dropped."""

    def answer(self, request: Request) -> list[Scored]:
        return [hit for hit in super().answer(request) if self.passes(hit.score, request.min_score)]


@mutant(harm="wrong", cause="keyword_pair")
class OffsetDropsTheThreshold(CorrectStore):
    """Later pages forget `min_score`."""

    def answer(self, request: Request) -> list[Scored]:
        return super().answer(request._replace(min_score=None) if request.offset else request)
