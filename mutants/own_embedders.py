"""Correct stores that embed or rank for themselves, so that no vector can be planted in them."""

import json
import math
import re
import zlib
from collections import Counter
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from mutants.store import CorrectStore, Floats, Row, Scored
from recallcheck import DeterministicEmbedder, Embedder, StoreEnv, Traits
from recallcheck.model.embedders import TextByText, named
from recallcheck.model.protocol import Vector

_ASKED = ContextVar[str]("query")  # the text of this thread's search


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def text_of(row: Row) -> str:
    return str(json.loads(row.body)["content"])


class WordCounts(TextByText):
    dim = 512

    def embed(self, text: str) -> Vector:
        slots = [zlib.crc32(word.encode()) % self.dim for word in words(text)] or [0]
        counts = np.bincount(slots, minlength=self.dim)
        unit: Vector = (counts / np.linalg.norm(counts)).astype(np.float32)
        return unit


class BagOfWords(CorrectStore):
    traits = Traits(own_embedder=True)
    model: Embedder = WordCounts()

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(replace(env, embedder=named(self.model)))

    def cosine(self, vectors: Floats, query: Floats) -> Floats:
        return vectors @ query  # of unit vectors, and with the rounding of an ordinary store


class SharedWordsOnly(BagOfWords):
    """As a full-text index, it gives no memory that has none of the query's words."""

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        return [hit for hit in super().scored(rows, query) if hit.score > 0]


class KeywordsOnly(SharedWordsOnly):
    """Its index has only words of two or more Latin letters, or numbers. An emoji is neither."""

    def vector(self, text: str, field: str) -> Vector:
        if field == "query":
            _ASKED.set(text)
        return super().vector(text, field)

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        asked = self.terms(_ASKED.get())
        found = [(self.terms(text_of(row)), row) for row in rows]
        return [
            Scored(len(asked & own) / len(asked | own), row) for own, row in found if asked & own
        ]

    def terms(self, text: str) -> set[str]:
        return set(re.findall(r"[a-z]{2,}|[0-9]+", text.lower()))


class HashedWithAFloor(SharedWordsOnly):
    """Only equal texts are alike, and the half of the rest that score below 0 are dropped."""

    model = DeterministicEmbedder(16)


class Hybrid(BagOfWords):
    """BM25 over every user's rows, mixed with the cosine."""

    traits = Traits(own_embedder=True, scores="opaque")

    def vector(self, text: str, field: str) -> Vector:
        if field == "query":
            _ASKED.set(text)
        return super().vector(text, field)

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        pairs = zip(super().scored(rows, query), self.bm25(rows), strict=True)
        return [Scored((hit.score + bm25 / (bm25 + 5)) / 2, hit.row) for hit, bm25 in pairs]

    def bm25(self, rows: list[Row]) -> list[float]:
        corpus = [words(text_of(row)) for row in self.select("1")]
        usual = sum(map(len, corpus)) / max(1, len(corpus)) or 1
        having = Counter(word for text in corpus for word in set(text))
        asked = set(words(_ASKED.get()))

        def score(text: list[str]) -> float:
            damping = 1.2 * (0.25 + 0.75 * len(text) / usual)
            return math.fsum(
                math.log((len(corpus) + 1) / (having[word] + 0.5)) * 2.2 * n / (n + damping)
                for word, n in Counter(text).items()
                if word in asked
            )

        return [score(words(text_of(row))) for row in rows]


class RankFusion(Hybrid):
    """Reciprocal ranks of the two, from a store that declares only its embedder."""

    traits = Traits(own_embedder=True)

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        fused = dict.fromkeys(rows, 0.0)
        for hits in BagOfWords.scored(self, rows, query), map(Scored, self.bm25(rows), rows):
            for rank, hit in enumerate(sorted(hits, key=lambda h: (-h.score, h.row.serial)), 61):
                fused[hit.row] += 1 / rank
        return [Scored(score, row) for row, score in fused.items()]
