"""Scores whose bits are the same on any engine, row position or CPU.

A product of two float32 values is exact in float64, and `math.fsum` rounds a sum once. A BLAS
call gives no such promise: its order of addition depends on the CPU and on the row's position.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recallcheck.model._protocol import Vector


class Scorer:
    """Scores vectors against one query."""

    def __init__(self, metric: str, query: Vector) -> None:
        self._metric = metric
        self._query = query.astype(np.float64)
        self._query_squared = math.fsum((self._query * self._query).data)

    def __call__(self, vector: Vector) -> float:
        other = vector.astype(np.float64)
        if self._metric == "l2":
            gap = self._query - other
            return -math.sqrt(math.fsum((gap * gap).data))
        dot = math.fsum((self._query * other).data)
        if self._metric == "dot":
            return dot
        cosine = dot / math.sqrt(self._query_squared * math.fsum((other * other).data))
        return max(-1.0, min(1.0, cosine))


def lengths(vectors: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """Of each row, to within rounding. No score is made of these."""
    squares: NDArray[np.float64] = np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)
    return np.sqrt(squares)


def decayed(score: float, age_micros: int, half_life: float) -> float:
    """Halve a positive score every `half_life` seconds. Decay must not lift a negative one."""
    if score <= 0:
        return score
    return score * math.pow(0.5, max(0, age_micros) / 1_000_000 / half_life)
