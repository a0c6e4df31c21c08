"""Embedders that need no model."""

import hashlib
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from recallcheck.model import limits
from recallcheck.model import validation as valid
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import Embedder, NamedEmbedder, Vector

FIRST_MODEL = "recallcheck"  # the name of an embedder that has none
COMMONEST = frozenset(("a", "an", "the", "is", "of", "my", "what", "user", "s"))


class TextByText(ABC):
    """An embedder for which a batch is no cheaper than its texts."""

    dim: int
    model = FIRST_MODEL

    @abstractmethod
    def embed(self, text: str) -> Vector: ...

    def embed_batch(self, texts: Sequence[str]) -> Vector:
        """A row for each text."""
        vectors = [self.embed(text) for text in texts]
        for index, vector in enumerate(vectors):
            if vector.shape != (self.dim,):
                raise InvalidInput(
                    f"the vector of text {index} has shape {vector.shape}; dim is {self.dim}"
                )
        return np.array(vectors, dtype=np.float32).reshape(len(vectors), self.dim)


class DeterministicEmbedder(TextByText):
    """Hashes text to a unit vector, the same on every machine. Similar texts are not close."""

    def __init__(self, dim: int = 384) -> None:
        self.dim = valid.integer(dim, "dim", 1, limits.MAX_DIM)

    def embed(self, text: str) -> Vector:
        if not isinstance(text, str):
            raise InvalidInput(f"text must be a str, not {type(text).__name__}")
        # SHAKE yields fresh bytes for every component, where a fixed digest would have to repeat.
        stream = hashlib.shake_256(text.encode(errors="surrogatepass")).digest(4 * self.dim)
        components = np.frombuffer(stream, dtype="<i4").astype(np.float64) + 0.5
        length = math.sqrt(math.fsum((components * components).tolist()))
        return (components / length).astype(np.float32)


class WordEmbedder(TextByText):
    """Texts are near as far as they share words, those `ignored` aside."""

    def __init__(self, dim: int = 384, ignored: frozenset[str] = frozenset()) -> None:
        self._ignored = ignored
        self.dim, self._hashed = dim, DeterministicEmbedder(dim)

    def embed(self, text: str) -> Vector:
        words = sorted(set(re.findall(r"[^\W_]+", text.lower())) - self._ignored) or [text]
        vector: Vector = np.sum([self._hashed.embed(word) for word in words], axis=0)
        return (vector / np.linalg.norm(vector)).astype(np.float32)


class TableEmbedder(TextByText):
    """Looks each text up in a table, to plant exact ties and boundaries. The first sets `dim`."""

    def __init__(self, table: Mapping[str, ArrayLike]) -> None:
        if not table:
            raise InvalidInput("table must hold at least one vector")
        self._table = table
        self.dim = int(np.size(next(iter(table.values()))))

    def embed(self, text: str) -> Vector:
        if text not in self._table:
            raise InvalidInput(f"the embedder's table has no vector for the text {text!r:.80}")
        return np.array(self._table[text], dtype=np.float32)


class Widened:
    """Another embedder's vectors padded with zeros, which changes no score."""

    def __init__(self, inner: Embedder, dim: int) -> None:
        self._inner = inner
        self.dim = valid.integer(dim, "dim", inner.dim, limits.MAX_DIM)

    @property
    def model(self) -> str:
        return str(getattr(self._inner, "model", FIRST_MODEL))

    def embed(self, text: str) -> Vector:
        return np.pad(self._inner.embed(text), (0, self.dim - self._inner.dim))

    def embed_batch(self, texts: Sequence[str]) -> list[Vector]:
        zeros = self.dim - self._inner.dim
        return [np.pad(vector, (0, zeros)) for vector in self._inner.embed_batch(texts)]


def named(embedder: Embedder) -> NamedEmbedder:
    has_a_name = isinstance(getattr(embedder, "model", None), str)
    return cast(NamedEmbedder, embedder) if has_a_name else Widened(embedder, embedder.dim)
