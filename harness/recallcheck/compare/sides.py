"""A side of a comparison: what `--engine` or `--store` names, as "before" or as "after"."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from recallcheck.compare.export import Export
from recallcheck.compare.specs import EngineSpec, fit_parameters, with_defaults
from recallcheck.driver.interface import IndexUse, Nearest, Unit
from recallcheck.driver.units import check_range
from recallcheck.model import filters
from recallcheck.model.embedders import TextByText
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import Vector
from recallcheck.model.time import system_clock
from recallcheck.model.values import Memory
from recallcheck.runtime.serve import serve
from recallcheck.runtime.server import Server
from recallcheck.stores.codec import memory_owner, selection
from recallcheck.stores.normalized import view_of

_BATCH = 1000


class Playback(TextByText):
    """An export may give one text several vectors, so the call in progress says which is meant."""

    def __init__(self, export: Export) -> None:
        self.dim = export.vectors.shape[1]
        self.used = False
        self.texts: list[str] = []  # those of the call in progress
        self.export = export
        self._vectors: Vector = export.vectors[:0]
        self._cued: dict[str, Vector] = {}
        self._rows: dict[str, int | None] = {}  # None for a text with several vectors
        for row, memory in enumerate(export.memories):
            first = self._rows.setdefault(memory.content, row)
            if first not in (row, None) and (export.vectors[first] != export.vectors[row]).any():
                self._rows[memory.content] = None

    def cue(self, texts: list[str], vectors: Vector) -> None:
        self.texts, self._vectors = texts, vectors
        self._cued = dict(zip(texts, vectors, strict=True))

    def batches(self, whole: bool) -> Iterator[range]:
        """Cue the memories in turn. A batch not embedded `whole` gives each text one vector."""
        memories, start = self.export.memories, 0
        while start < len(memories):
            end, doubtful = start, set()
            while end < min(start + _BATCH, len(memories)):
                if not whole and self._rows[text := memories[end].content] is None:
                    if text in doubtful:
                        break
                    doubtful.add(text)
                end += 1
            self.cue([m.content for m in memories[start:end]], self.export.vectors[start:end])
            yield range(start, end)
            start = end

    def embed(self, text: str) -> Vector:
        self.used = True
        if text in self._cued:
            return self._cued[text].copy()
        if text not in self._rows:
            raise InvalidInput("the store embedded a text that is not in the export")
        if (row := self._rows[text]) is None:
            raise InvalidInput(
                "the store embedded a text late, and the export has two vectors for it"
            )
        return np.array(self.export.vectors[row])

    def embed_batch(self, texts: Sequence[str]) -> Vector:
        self.used = True
        return self._vectors.copy() if list(texts) == self.texts else super().embed_batch(texts)


Key = tuple[str, str]  # user_id and memory_id


class Request(NamedTuple):
    user: str
    text: str
    vector: Vector
    top_k: int
    min_score: float | None
    narrowing: Mapping[str, Any]  # `where`, `session_id`, `since` and `until`, where given


@dataclass(frozen=True)
class Build:
    """One empty store. Keys are the export's, whatever the store calls them."""

    insert: Callable[[Sequence[Memory]], None]
    settle: Callable[[Sequence[Request], int], IndexUse]
    search: Callable[[Request], list[Key]]
    embeds_whole_batches: bool = False


class Side(ABC):
    name: str
    product: str
    metric: str
    unit: Unit
    server: Server | None
    is_store = False
    reimplementation = False
    threshold: float | None = None  # its own, in its unit
    settings: Mapping[str, int | str] = {}
    has_threshold = True  # if not, hits are cut here by the scores that it gives them
    notes: Sequence[str] = ()
    altered: Collection[Key] = ()  # memories that have come back with another text

    @abstractmethod
    def build(self, embedder: Playback) -> AbstractContextManager[Build]: ...

    def _hits(self, store: Any, request: Request) -> list[Any]:
        keywords = copy.deepcopy(dict(request.narrowing))
        if request.min_score is not None and self.has_threshold:
            keywords["min_score"] = request.min_score
        hits = list(store.search(request.user, request.text, top_k=request.top_k, **keywords))
        if request.min_score is None or self.has_threshold:
            return hits
        return [hit for hit in hits if hit.score >= request.min_score]


def searched_lists(export: Export) -> set[str]:
    conditions = (one for query in export.queries for one in query.conditions)
    return {one.key for one in conditions if one.operator == "$contains"}


def flat(metadata: Mapping[str, Any], lists: Collection[str]) -> dict[str, Any]:
    """The scalars, and the lists under the keys that `$contains` looks into."""
    return {
        key: copy.deepcopy(value)
        for key, value in metadata.items()
        if isinstance(value, str | int | float)
        or (key in lists and isinstance(value, list) and value)
    }


_CALL_SECONDS = 600.0  # a batch that goes into a large HNSW index takes long


class EngineSide(Side):
    server: Server

    def __init__(self, spec: EngineSpec, export: Export, stack: ExitStack) -> None:
        self._lists = searched_lists(export)
        self.name, self.metric, self.threshold = spec.name, spec.metric, spec.threshold
        self.server = stack.enter_context(serve(spec.engine, spec.server_options))
        self._connection = stack.enter_context(closing(self.server.connect(_CALL_SECONDS)))
        self._fake, tuning = spec.engine.is_fake, self._connection.tuning
        self.product, self.unit = self.server.product, spec.engine.units[spec.metric]
        self.reimplementation = tuning.reimplementation
        self._given = fit_parameters(spec.parameters, tuning, self.product)
        self.settings = with_defaults(self._given, tuning)
        self.has_threshold = "min_score" not in self._connection.abilities.lacks or self._fake
        if self.threshold is not None:
            check_range(self.threshold, self.unit, f"the threshold of {self.name}")
        if self._fake:
            self.notes = [f"{self.name} is a fake with exact search, not an engine."]

    @contextmanager
    def build(self, embedder: Playback) -> Iterator[Build]:
        view = "normalized" if self._fake else "native"
        with self.server.temporary_collection(
            self._connection, embedder.dim, self.metric, view, self._given
        ) as driver:
            store = view_of(driver, embedder, system_clock)

            def insert(memories: Sequence[Memory]) -> None:
                if not driver.abilities.nested_fields:
                    memories = [
                        replace(m, metadata=flat(m.metadata, self._lists)) for m in memories
                    ]
                store.insert_batch(memories)

            def settle(requests: Sequence[Request], rows: int) -> IndexUse:
                if self._fake:
                    return IndexUse(False, "a fake has no index")
                return driver.settle([_nearest(request) for request in requests], rows)

            def search(request: Request) -> list[Key]:
                return [
                    (hit.memory.user_id, hit.memory.memory_id) for hit in self._hits(store, request)
                ]

            yield Build(insert, settle, search, embeds_whole_batches=not self._fake)


def _nearest(request: Request) -> Nearest:
    where, *rest = map(request.narrowing.get, ("where", "session_id", "since", "until"))
    return Nearest(
        memory_owner(request.user.encode()),
        request.vector,
        request.top_k,
        0,
        selection(filters.parse(where), *rest),
        request.min_score,
    )
