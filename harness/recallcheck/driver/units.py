"""One threshold in other units, and under other metrics."""

import math
from typing import NamedTuple

import numpy as np

from recallcheck.driver.interface import Unit
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import Vector

_SAME_LENGTH = 1e-3  # unit vectors that passed through half precision are this far off
_DISTANCES = (Unit.DISTANCE, Unit.SQUARED_DISTANCE, Unit.COSINE_DISTANCE)


class Lengths(NamedTuple):
    memory: float
    query: float


def score_of(value: float, unit: Unit) -> float:
    """An engine's number as the protocol's score."""
    if unit in (Unit.COSINE_DISTANCE, Unit.DOT_DISTANCE):
        return 1 - value
    if unit is Unit.SQUARED_DISTANCE:
        return -math.sqrt(value)
    return -value if unit in (Unit.NEGATIVE_DOT, Unit.DISTANCE) else value


def in_unit(score: float, unit: Unit) -> float:
    return score * score if unit is Unit.SQUARED_DISTANCE else score_of(score, unit)


def check_range(value: float, unit: Unit, what: str) -> None:
    least, most = (0.0 if unit in _DISTANCES else -math.inf), math.inf
    if unit in (Unit.COSINE, Unit.COSINE_DISTANCE):
        least, most = (-1, 1) if unit is Unit.COSINE else (0, 2)
    elif unit is Unit.NEGATIVE_DISTANCE:
        most = 0
    if not least <= value <= most:
        beyond = f"below {least:g}" if value < least else f"above {most:g}"
        raise InvalidInput(f"{what} is a {unit}, which is never {beyond}; got {value:g}")


def common_lengths(memories: Vector, queries: Vector) -> Lengths | None:
    """None unless the memories have one length and the queries have one."""
    found = []
    for vectors in memories, queries:
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        usual = float(np.median(lengths))
        if np.abs(lengths - usual).max() > _SAME_LENGTH * usual:
            return None
        found.append(1.0 if abs(usual - 1) < 1e-6 else usual)
    return Lengths(*found)


def across_metrics(score: float, source: str, target: str, lengths: Lengths | None) -> float | None:
    """The score that keeps the same memories under `target`, if there is one."""
    if source == target:
        return score
    if lengths is None:
        return None
    product, squares = lengths.memory * lengths.query, lengths.memory**2 + lengths.query**2
    dot = {"cosine": score * product, "dot": score, "l2": (squares - score * score) / 2}[source]
    distance = math.sqrt(max(0.0, squares - 2 * dot))
    return {"cosine": dot / product, "dot": dot, "l2": -distance}[target]
