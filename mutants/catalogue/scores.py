"""Stores whose scores, or whose decay, mean something else."""

import math
from datetime import UTC, datetime
from typing import Any

import numpy as np

from mutants.mutant import Capped, mutant
from mutants.narrow import SEARCH, Approximate, DotOnly, HalfPrecision, L2Only, NoScores
from mutants.store import CorrectStore, Floats, Request, Row, Scored, sums, to_micros
from recallcheck import Hit, Traits


@mutant(harm="wrong", cause="distance_as_score score_formula")
class ReturnsDistance(CorrectStore):
    """The order is right, and the number is 1 - cosine."""

    def answer(self, request: Request) -> list[Scored]:
        return [Scored(1 - score, row) for score, row in super().answer(request)]


@mutant(harm="wrong", cause="worst_first sort_order")
class WorstFirst(CorrectStore):
    """It sorts similarities as if they were distances."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (hit.score, hit.row.id)


@mutant(harm="wrong", cause="dot_for_cosine score_formula")
class CosineIsADotProduct(CorrectStore):
    """It assumes unit vectors."""

    def cosine(self, vectors: Floats, query: Floats) -> Floats:
        return self.dot(vectors, query)


@mutant(harm="wrong", cause="shifted_cosine score_formula scores_ordered")
class CosineIsRescaled(CorrectStore):
    """(1 + cosine) / 2."""

    def cosine(self, vectors: Floats, query: Floats) -> Floats:
        return (1 + super().cosine(vectors, query)) / 2


@mutant(harm="wrong", cause="shifted_cosine score_formula scores_ordered", methods=SEARCH)
class HalfPrecisionIsRescaled(CosineIsRescaled, HalfPrecision):
    """The same, behind a wide `score_tolerance`."""


@mutant(harm="wrong", cause="shifted_cosine score_formula scores_ordered")
class ApproximateIsRescaled(CosineIsRescaled, Approximate):
    """The same, behind `min_recall`."""


@mutant(harm="convention")
class NegativeCosineIsZero(CorrectStore):
    """Scores are clamped to [0, 1]."""

    def cosine(self, vectors: Floats, query: Floats) -> Floats:
        return np.maximum(super().cosine(vectors, query), 0)


@mutant(harm="wrong", cause="score_formula")
class CosineLosesItsSign(CorrectStore):
    """An opposite vector is a perfect match."""

    def cosine(self, vectors: Floats, query: Floats) -> Floats:
        return np.abs(super().cosine(vectors, query))


@mutant(harm="wrong", cause="score_formula scores_ordered")
class QueryIsNotNormalized(CorrectStore):
    """Only stored vectors are divided by their length."""

    def cosine(self, vectors: Floats, query: Floats) -> Floats:
        return sums(vectors * query) / np.sqrt(sums(vectors * vectors))


@mutant(harm="wrong", cause="score_formula")
class CosineAddsAnEpsilon(CorrectStore):
    """A guard against dividing by zero shrinks the scores of short vectors."""

    def cosine(self, vectors: Floats, query: Floats) -> Floats:
        return sums(vectors * query) / (
            np.sqrt(sums(vectors * vectors) * math.fsum(query * query)) + 1e-8
        )


@mutant(harm="wrong", cause="score_tolerance score_formula")
class ScoresAreRounded(CorrectStore):
    """Four decimals."""

    def cosine(self, vectors: Floats, query: Floats) -> Floats:
        return np.round(super().cosine(vectors, query), 4)


@mutant(harm="wrong", cause="score_tolerance")
class HalfPrecisionIsUndeclared(HalfPrecision):
    """Vectors are float16, with the usual tolerance."""

    traits = CorrectStore.traits


@mutant(harm="wrong", cause="score_formula scores_opaque")
class LastDimensionIsIgnored(CorrectStore):
    """An off-by-one in the loop over components."""

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        def blank(row: Row) -> Row:
            cut = row.vector[:-4] + bytes(4)
            return row._replace(vector=cut) if np.frombuffer(cut, np.float32).any() else row

        return super().scored([blank(row) for row in rows], query)


@mutant(harm="wrong", cause="score_formula scores_ordered")
class ScoresAreRelativeToTheBest(CorrectStore):
    """The top hit always scores 1."""

    def answer(self, request: Request) -> list[Scored]:
        found = super().answer(request)
        best = found[0].score if found and found[0].score > 0 else 1
        return [Scored(score / best, row) for score, row in found]


@mutant(harm="wrong", cause="score_formula")
class DotIsNormalized(CorrectStore):
    """The metric is ignored in favour of cosine."""

    def dot(self, vectors: Floats, query: Floats) -> Floats:
        return self.cosine(vectors, query)


@mutant(harm="wrong", cause="score_formula")
class DotIsClamped(CorrectStore):
    """The clamp for cosine is applied to every metric."""

    def dot(self, vectors: Floats, query: Floats) -> Floats:
        return np.clip(super().dot(vectors, query), -1, 1)


@mutant(harm="wrong", cause="score_formula distance_as_score")
class DotIsNegated(DotOnly):
    """pgvector's `<#>` is minus the inner product."""

    def answer(self, request: Request) -> list[Scored]:
        return [Scored(-score, row) for score, row in super().answer(request)]


@mutant(harm="wrong", cause="score_formula scores_ordered")
class L2IsSquared(CorrectStore):
    """The engine leaves out the square root."""

    def l2(self, vectors: Floats, query: Floats) -> Floats:
        return -(super().l2(vectors, query) ** 2)


@mutant(harm="wrong", cause="inverse_distance score_formula scores_ordered")
class L2IsInverted(L2Only):
    """1 / (1 + distance)."""

    def l2(self, vectors: Floats, query: Floats) -> Floats:
        return 1 / (1 - super().l2(vectors, query))


@mutant(harm="wrong", cause="half_life")
class HalfLifeIsIgnored(CorrectStore):
    """The keyword is accepted and does nothing."""

    def decayed(self, found: list[Scored], half_life: float) -> list[Scored]:
        return found


@mutant(harm="wrong", cause="half_life")
class DecayUsesBaseE(CorrectStore):
    """exp(-age / half_life)."""

    def decay(self, score: float, half_lives: float) -> float:
        return super().decay(score, half_lives / math.log(2))


@mutant(harm="wrong", cause="half_life")
class DecayMovesInSteps(CorrectStore):
    """Age is divided with `//`."""

    def decay(self, score: float, half_lives: float) -> float:
        return super().decay(score, math.floor(half_lives))


@mutant(harm="wrong", cause="half_life")
class DecayLiftsNegativeScores(CorrectStore):
    """An old opposite rises towards zero."""

    def decay(self, score: float, half_lives: float) -> float:
        return score * math.pow(0.5, half_lives)


@mutant(harm="wrong", cause="half_life")
class FutureMemoriesAreBoosted(CorrectStore):
    """Age may be negative."""

    def age(self, row: Row, now: int) -> float:
        return max((now - row.micros) / 1e6, -86_400)


@mutant(harm="wrong", cause="half_life")
class AgeDropsWholeDays(CorrectStore):
    """`timedelta.seconds`, for `total_seconds()`."""

    def age(self, row: Row, now: int) -> float:
        return super().age(row, now) % 86_400


@mutant(harm="wrong", cause="half_life")
class DecayReadsTheWallClock(CorrectStore):
    """The injected clock is ignored."""

    def age(self, row: Row, now: int) -> float:
        return super().age(row, to_micros(datetime.now(UTC)))


@mutant(harm="wrong", cause="decay_after_cut cap", caps=(10, 100, 1000))
class DecayReranksTheNearest(Capped):
    """A fresh memory outside the nearest few never gets its chance."""

    def decayed(self, found: list[Scored], half_life: float) -> list[Scored]:
        return super().decayed(self.cut(found, 0, self.cap), half_life)


@mutant(harm="wrong", cause="min_score")
class NoneMeansMinusOne(CorrectStore):
    """The lowest cosine is the default, under every metric."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return super().passes(score, -1 if min_score is None else min_score)


@mutant(harm="wrong", cause="cap", caps=(10, 20, 40, 100, 250, 256, 1000))
class TopKIsClamped(Capped):
    """A larger k is cut short in silence."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return super().cut(found, offset, min(top_k, self.cap))


@mutant(
    harm="wrong", cause="cap offset", caps=(10, 20, 40, 100, 250, 1000, 10_000), full_from=10_000
)
class SearchEndsAtAWindow(Capped):
    """An offset past the engine's result window finds nothing."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return super().cut(found, offset, top_k) if offset < self.cap else []


@mutant(harm="convention")
class DefaultKIsTen(CorrectStore):
    """The default `top_k` is the engine's, not 3."""

    def search(
        self, user_id: str, query: str, top_k: int = 10, *rest: Any, **keywords: Any
    ) -> list[Hit]:
        return super().search(user_id, query, top_k, *rest, **keywords)


@mutant(
    harm="wrong",
    cause="score_tolerance score_formula",
    caps=(10_000,),
    first="ten_thousand",
    full_from=0,
)
class LargeTablesAreQuantized(Capped):
    """Once there is an index, its 8-bit scores are returned without rescoring."""

    def answer(self, request: Request) -> list[Scored]:
        found = super().answer(request)
        if len(self.rows(request.user_id)) < self.cap:
            return found
        return [Scored(round(score * 127) / 127, row) for score, row in found]


@mutant(harm="wrong", cause="decay_after_cut")
class DecayReranksTheHits(CorrectStore):
    """The formula is right, and is applied to what the cut has left."""

    def answer(self, request: Request) -> list[Scored]:
        if request.half_life is None:
            return super().answer(request)
        plain = request._replace(half_life=None, offset=0, top_k=request.offset + request.top_k)
        decayed = self.decayed(super().answer(plain), request.half_life)
        return self.cut(decayed, request.offset, request.top_k)


@mutant(harm="crash", raises=ValueError, first="half_life")
class DecayNeedsACandidate(CorrectStore):
    """It takes `max` of the candidates, of which there may be none."""

    def decayed(self, found: list[Scored], half_life: float) -> list[Scored]:
        max(score for score, _ in found)
        return super().decayed(found, half_life)


@mutant(harm="wrong", cause="scores_none")
class GivesNoScoresUndeclared(NoScores):
    """The order is right, and every score is None."""

    traits = Traits()


@mutant(harm="wrong", cause="worst_first sort_order")
class WorstFirstWithNoScores(NoScores):
    """With no score to show it, the order is still wrong."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return hit.score, hit.row.id
