"""Vectors with chosen scores, and the embedder that hands them to a store."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recallcheck.model.embedders import COMMONEST, DeterministicEmbedder, WordEmbedder
from recallcheck.model.protocol import Vector

DIM = 32


class PlantedEmbedder:
    """Gives planted texts their vectors, broken ones too, and hashes any other text."""

    dim = DIM

    def __init__(self, by_word: bool = False) -> None:
        self.vectors: dict[str, Vector] = {}
        self._hashed = WordEmbedder(DIM, COMMONEST) if by_word else DeterministicEmbedder(DIM)
        self.used = False

    @property
    def texts(self) -> int:
        return len(self.vectors)

    def __contains__(self, text: object) -> bool:
        return text in self.vectors

    def plant(self, text: str, vector: ArrayLike) -> None:
        self.vectors[text] = np.array(vector, dtype=np.float32)

    def embed(self, text: str) -> Vector:
        self.used = True
        if text not in self.vectors:
            self.vectors[text] = self._hashed.embed(text)
        return self.vectors[text].copy()

    def embed_batch(self, texts: Sequence[str]) -> Vector | list[Vector]:
        vectors = [self.embed(text) for text in texts]
        if any(vector.shape != (DIM,) for vector in vectors):
            return vectors
        return np.array(vectors, dtype=np.float32).reshape(len(vectors), DIM)


def axes(*leading: float) -> NDArray[np.float64]:
    """These components, then zeros. With small whole numbers every engine's sums are exact."""
    return np.pad(np.array(leading, dtype=np.float64), (0, DIM - len(leading)))


def _dot(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    return math.fsum((a * b).tolist())  # not BLAS, so that a seed gives the same data on any CPU


def random_direction(rng: Random) -> NDArray[np.float64]:
    vector = np.array([rng.random() - 0.5 for _ in range(DIM)])
    vector /= math.sqrt(_dot(vector, vector))
    return vector


def at_cosine(direction: NDArray[np.float64], cosine: float, rng: Random) -> NDArray[np.float64]:
    """A random unit vector at this cosine from a unit direction."""
    aside = random_direction(rng)
    aside -= _dot(aside, direction) * direction
    aside /= math.sqrt(_dot(aside, aside))
    unit: NDArray[np.float64] = cosine * direction + math.sqrt(1 - cosine * cosine) * aside
    return unit


def spread(count: int, high: float = 0.9, low: float = 0.1) -> list[float]:
    """Evenly spaced cosines, from high to low."""
    return [high - (high - low) * step / max(1, count - 1) for step in range(count)]
