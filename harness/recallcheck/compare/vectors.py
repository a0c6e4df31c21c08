"""One file's vectors: checked as they are read, and embedded where the file has none."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

import numpy as np

from recallcheck.compare import cells
from recallcheck.compare.records import Place
from recallcheck.driver.batching import chunks
from recallcheck.model import limits
from recallcheck.model import validation as valid
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import Embedder, Vector

_T = TypeVar("_T")

_BATCH = 64
_SAME_MODEL = 0.98  # the cosine between two builds of one model, quantised or not


class Progress(Protocol):
    """Shows how far a loop has come."""

    def __call__(self, items: Iterable[_T], label: str, total: int | None) -> Iterable[_T]: ...


class VectorName:
    """Which of a record's named vectors is meant: the user's choice, or the only one there is."""

    def __init__(self, chosen: str | None) -> None:
        self.chosen = chosen
        self.seen: dict[str, None] = {}

    def pick(self, value: object) -> object:
        if (named := cells.named_vectors(value)) is None:
            return value
        self.seen |= dict.fromkeys(named)  # two records may each have only one, of two spaces
        if self.chosen is None:
            if len(self.seen) > 1:
                names = f"{', '.join(map(repr, self.seen)):.200}"
                raise InvalidInput(f"there are vectors named {names}; choose with --vector NAME")
            return next(iter(named.values()), None)
        if self.chosen not in named:
            names = f"{', '.join(map(repr, named)) or 'none':.200}"
            raise InvalidInput(f"it has no dense vector named {self.chosen!r:.60}; it has {names}")
        return named[self.chosen]


class Vectors:
    def __init__(self, name: VectorName) -> None:
        self._name = name
        self.places: list[Place] = []
        self.texts: list[str] = []
        self.rows: dict[int, Vector] = {}
        self.first: tuple[int, Place] | None = None  # the dimension, and the row that set it
        self.advice = ""  # for the first row that has no vector

    def add(self, value: object, text: str, place: Place, advice: Callable[[], str]) -> None:
        if (value := self._name.pick(value)) is not None:
            vector = cells.vector(value)
            self.first = self.first or (vector.size, place)
            _check_dimension(vector.size, self.first)
            valid.vector(vector, vector.size, "embedding")
            self.rows[len(self.places)] = vector
        elif not self.advice:
            self.advice = advice()
        self.places.append(place)
        self.texts.append(text)

    def missing(self) -> list[int]:
        return [index for index in range(len(self.places)) if index not in self.rows]

    def matrix(self) -> Vector:
        return np.stack([self.rows.pop(index) for index in range(len(self.places))])


def _check_dimension(dim: int, first: tuple[int, Place]) -> None:
    if dim != first[0]:
        raise InvalidInput(f"embedding has {dim} dimensions, but {first[1]} has {first[0]}")
    if not limits.MIN_DIM <= dim <= limits.MAX_DIM:
        allowed = f"{limits.MIN_DIM} to {limits.MAX_DIM:,}"
        raise InvalidInput(f"embedding has {dim:,} dimensions; it must have {allowed}")


def fill_in(
    memories: Vectors, queries: Vectors, model: str | None, progress: Progress, notes: list[str]
) -> None:
    if memories.first and queries.first:
        try:
            _check_dimension(queries.first[0], memories.first)
        except InvalidInput as error:
            raise queries.first[1].error(error) from None
    lacking = [(file, missing) for file in (memories, queries) if (missing := file.missing())]
    if not lacking:
        if model is not None:
            notes.append("--model was not used: every row has a vector.")
        return
    if model is None:
        file, missing = lacking[0]
        cause = f"it has no embedding: {file.advice}. Or export the vectors too, or name a --model"
        raise file.places[missing[0]].error(cause)

    from recallcheck.model.pretrained import ModelEmbedder

    embedder = ModelEmbedder(model)
    for file in memories, queries:
        _check_model(file, embedder, model, notes)
    for file, missing in lacking:
        label = f"Embedding {len(missing):,} {'memories' if file is memories else 'queries'}"
        batches = list(chunks(missing, _BATCH))
        for batch in progress(batches, label, len(batches)):
            embedded = embedder.embed_batch([file.texts[index] for index in batch])
            for index, vector in zip(batch, embedded, strict=True):
                field = f"{file.places[index]}: the model's vector"
                file.rows[index] = valid.vector(vector, embedder.dim, field)


def _check_model(file: Vectors, embedder: Embedder, model: str, notes: list[str]) -> None:
    if file.first is None:
        return
    dim, place = file.first
    if dim != embedder.dim:
        raise place.error(f"embedding has {dim} dimensions, but {model} gives {embedder.dim}")
    index, given = next(iter(file.rows.items()))
    ours = np.asarray(embedder.embed(file.texts[index]))
    cosine = float(ours @ given / (np.linalg.norm(ours) * np.linalg.norm(given)))
    if cosine < _SAME_MODEL:
        notes.append(
            f"{model} may not be the model that made the file's vectors: "
            f"at {place} its own has cosine {cosine:.2f} with the file's."
        )
