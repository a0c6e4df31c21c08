"""Scores whose bits are the same on any engine, row position or CPU.

A product of two float32 values is exact in float64, and `math.fsum` rounds a sum once. A BLAS
call gives no such promise: its order of addition depends on the CPU and on the row's position.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recallcheck.model.protocol import Vector

_FEW_TERMS = 1000  # fewer are summed sooner one by one


class Scorer:
    """Scores vectors against one query."""

    def __init__(self, metric: str, query: Vector) -> None:
        self._metric = metric
        self._query = query.astype(np.float64)
        self._query_squared = math.fsum((self._query * self._query).data)

    def __call__(self, vector: Vector) -> float:
        return self.of_rows(vector[None])[0]

    def of_rows(self, vectors: Vector) -> list[float]:
        others = vectors.astype(np.float64)
        if self._metric == "l2":
            gaps = self._query - others
            return [-math.sqrt(squared) for squared in exact_sums(gaps * gaps)]
        if self._metric == "dot":
            return exact_sums(self._query * others)
        count = len(others)
        sums = exact_sums(np.concatenate([self._query * others, others * others]))
        return [
            max(-1.0, min(1.0, dot / math.sqrt(self._query_squared * squared)))
            for dot, squared in zip(sums[:count], sums[count:], strict=True)
        ]


def exact_sums(terms: NDArray[np.float64]) -> list[float]:
    """`math.fsum` of each row, for terms from float32 vectors: none is near float64's limits.

    Adding a large power of two and taking it away again leaves a term's leading bits, all on one
    grid, and those add up without rounding in any order. What is left gets another round.
    """
    if terms.size < _FEW_TERMS or not math.isfinite(largest := np.abs(terms).max()):
        return list(map(math.fsum, terms.tolist()))
    room, parts = terms.shape[1].bit_length() + 1, [np.zeros(len(terms))]
    large = math.ldexp(1.0, math.frexp(largest)[1] + room)
    while terms.any():
        leading = terms + large
        leading -= large
        parts.append(leading.sum(axis=1))
        terms = terms - leading
        large = math.ldexp(large, room - 53)  # what is left is half a step of the grid at most
    return list(map(math.fsum, np.array(parts).T.tolist()))


def lengths(vectors: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """Of each row, to within rounding. No score is made of these."""
    squares: NDArray[np.float64] = np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)
    return np.sqrt(squares)


def decayed(score: float, age_micros: int, half_life: float) -> float:
    """Halve a positive score every `half_life` seconds. Decay must not lift a negative one."""
    if score <= 0:
        return score
    return score * math.pow(0.5, max(0, age_micros) / 1_000_000 / half_life)
