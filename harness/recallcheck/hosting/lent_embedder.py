"""`env.embedder` in a check: an embedder that can fail, be held, or become another model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recallcheck.hosting.dependencies import Dependencies
from recallcheck.model.embedders import FIRST_MODEL
from recallcheck.model.protocol import Embedder, Vector


class EmbedderFailed(RuntimeError):
    def __init__(self, status_code: int, words: str) -> None:
        super().__init__(f"{status_code} {words}")
        self.status_code = status_code


@dataclass
class OtherModel:
    """Its vectors are as near to each other as the first model's, and unrelated to those."""

    dim: int
    scale: float  # of its width to the first model's
    passes_for_first: bool = False  # for a moment, to find what is stored under the old vectors
    is_used: bool = False

    @property
    def name(self) -> str:
        return f"recallcheck-other-{self.dim}"

    def vector(self, first: Vector, width: int) -> Vector:
        self.is_used = True
        if not self.passes_for_first:
            first = first[::-1] * np.resize([1, -1, -1], len(first))
        return np.pad(first[:width], (0, max(0, width - len(first)))).astype(np.float32)


class LentEmbedder:
    def __init__(self, inner: Embedder, dependencies: Dependencies | None = None) -> None:
        self.inner, self.dependencies = inner, dependencies or Dependencies()
        self.other: OtherModel | None = None
        self.sent: list[str] = []

    def __reduce__(self) -> tuple[Any, ...]:
        """Nothing fails in another process."""
        return LentEmbedder, (self.inner,), {"other": self.other}

    def __deepcopy__(self, _: object) -> "LentEmbedder":
        """Some frameworks copy their settings, and the copy must fail with this one."""
        return self

    @property
    def dim(self) -> int:
        return self.other.dim if self.other else self.inner.dim

    @property
    def model(self) -> str:
        return self.other.name if self.other else FIRST_MODEL

    def embed(self, text: str) -> Vector:
        if (how := self.meet([text])) is not None:
            raise _error(how)
        return self.undisturbed(text)

    def embed_batch(self, texts: Sequence[str]) -> Vector | Sequence[Vector]:
        if (how := self.meet(texts := list(texts))) not in (None, "short"):
            raise _error(str(how))
        texts = texts[:-1] if how else texts
        if self.other is None:
            return self.inner.embed_batch(texts)
        return np.array(list(map(self.undisturbed, texts))).reshape(len(texts), self.dim)

    def undisturbed(self, text: str) -> Vector:
        vector = self.inner.embed(text)
        return self.other.vector(vector, self.other.dim) if self.other else vector

    def meet(self, texts: list[str]) -> str | None:
        self.sent += texts
        return self.dependencies.meet("embedder", texts)


def _error(how: str) -> Exception:
    if how == "timeout":
        return TimeoutError("the embedder timed out")
    if how in ("cut", "short"):
        return ConnectionError("the embedder's reply ended early")
    return EmbedderFailed(int(how), "rate limit reached" if how == "429" else "server error")
