"""Stores with an embedder of their own that rank wrongly."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from mutants.mutant import mutant
from mutants.own_embedders import BagOfWords
from mutants.store import CorrectStore, Floats, Request, Row, Scored
from recallcheck import Traits
from recallcheck.model.protocol import Vector


@mutant(harm="wrong", cause="ignores_query", first="a_text_finds")
class QueryIsIgnored(BagOfWords):
    """It lists the user's memories."""

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        return [Scored(1 / row.serial, row) for row in rows]


@mutant(harm="wrong", cause="worst_first sort_order", first="a_text_finds")
class WorstComesFirst(BagOfWords):
    """A similarity is sorted as if it were a distance."""

    def rank(self, hit: Scored) -> tuple[Any, ...]:
        return (hit.score, hit.row.id)


@mutant(harm="wrong", cause="old_vector rewrite_keeps_old", first="a_rewrite")
class RewriteKeepsItsVector(BagOfWords):
    """The update sets the text alone."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        old = {(row.user, row.id): row.vector for row in self.select("1")}
        super().write_rows([r._replace(vector=old.get((r.user, r.id), r.vector)) for r in rows])


@mutant(harm="wrong", cause="old_vector rewrite_keeps_old remnant", first="a_rewrite")
class RewriteAddsAVector(BagOfWords):
    """The old vector stays in the index, and still points at the memory."""

    def opened(self) -> None:
        self.indexed: list[Row] = []

    def write_rows(self, rows: Sequence[Row]) -> None:
        self.indexed += rows
        super().write_rows(rows)

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        best: dict[tuple[str, str], float] = {}
        for score, row in super().scored([*self.indexed, *rows], query):
            best[row.user, row.id] = max(score, best.get((row.user, row.id), score))
        return [Scored(best[row.user, row.id], row) for row in rows]


@mutant(harm="wrong", cause="distance_as_score score_formula", first="scores_descend")
class ScoreIsTheDistance(BagOfWords):
    """The order is right, and the scores rise along it."""

    def answer(self, request: Request) -> list[Scored]:
        return [Scored(1 - score, row) for score, row in super().answer(request)]


@mutant(harm="wrong", cause="sort_order cap", first="a_short_list")
class RanksOnlyTheFirstRows(BagOfWords):
    """It reads twice as many rows as it needs, and ranks those."""

    def candidates(self, request: Request) -> list[Row]:
        return super().candidates(request)[: 2 * (request.offset + request.top_k)]


@mutant(harm="wrong", cause="offset", first="pages_join")
class OffsetSkipsOneMore(BagOfWords):
    """The offset is taken for the place of the last hit."""

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        return super().cut(found, offset + bool(offset), top_k)


@mutant(harm="wrong", cause="min_score", first="min_score")
class MinScoreIsIgnored(BagOfWords):
    """It takes the keyword, and never passes it on."""

    def passes(self, score: float, min_score: float | None) -> bool:
        return True


@mutant(harm="wrong", cause="min_score shifted_cosine score_formula", first="min_score")
class MinScoreIsOnAnotherScale(BagOfWords):
    """It cuts by the cosine, and returns (1 + cosine) / 2."""

    def answer(self, request: Request) -> list[Scored]:
        return [Scored((1 + score) / 2, row) for score, row in super().answer(request)]


@mutant(harm="wrong", cause="sort_order", first="a_filter")
class FilterLosesTheOrder(BagOfWords):
    """The filtered hits are joined back to their rows, and come in id order."""

    def answer(self, request: Request) -> list[Scored]:
        hits = super().answer(request)
        return sorted(hits, key=lambda hit: hit.row.id) if request.where else hits


@mutant(harm="wrong", cause="score_formula", first="equal_texts")
class IdIsEmbeddedToo(BagOfWords):
    """A little of the id gets into the score."""

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        return [
            Scored(score * (1 - zlib.crc32(f"{row.id} {row.body}".encode()) / 2**37), row)
            for score, row in super().scored(rows, query)
        ]


@mutant(harm="wrong", cause="user_after_cut", first="other_users")
class UserIsFilteredLast(BagOfWords):
    """It takes the best of everyone's memories, and keeps the user's."""

    def answer(self, request: Request) -> list[Scored]:
        everyone = self.scored(self.filtered(self.select("1"), request.where), request.query)
        best = {hit.row for hit in self.cut(everyone, 0, request.offset + request.top_k)}
        return [hit for hit in super().answer(request) if hit.row in best]


@mutant(harm="wrong", cause="dead_after_cut", first="forgotten")
class ForgottenRowsKeepTheirPlaces(BagOfWords):
    """They stay in the index, and are dropped from its answer."""

    def opened(self) -> None:
        self.dead: list[Row] = []

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        self.dead += [row for row in self.rows(user) if row.id in ids]
        super().delete_rows(user, ids)

    def searchable(self, user_id: str) -> list[Row]:
        return super().searchable(user_id) + [row for row in self.dead if row.user == user_id]

    def answer(self, request: Request) -> list[Scored]:
        return [hit for hit in super().answer(request) if hit.row not in self.dead]


@mutant(harm="wrong", cause="scores_opaque score_formula", first="insertion_order")
class LaterRowsScoreHigher(BagOfWords):
    """It declares that its scores follow the metric, and adds a row's place to them."""

    traits = Traits(own_embedder=True, scores="ordered")

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        return [Scored(s + min(row.serial, 16) / 25, row) for s, row in super().scored(rows, query)]


@mutant(harm="wrong", cause="not_durable", first="a_reopen")
class VocabularyIsNotSaved(BagOfWords):
    """A handle that finds data numbers the words afresh, so queries miss the stored vectors."""

    def opened(self) -> None:
        self.shift = int(bool(self.select("1")))

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        return super().scored(rows, np.roll(query, self.shift))


@mutant(harm="wrong", cause="distance_as_score worst_first", first="related")
class WorstFirstAfterAnExactMatch(CorrectStore):
    """It is hybrid: an exact match leads, and the rest are sorted as if by a distance."""

    traits = Traits(scores="opaque")

    def cosine(self, vectors: Floats, query: Floats) -> Floats:
        cosines = super().cosine(vectors, query)
        return np.where(cosines > 0.9999, 3, 1 - cosines)


@mutant(harm="wrong", first="a_text_finds")
class TextIsEmbeddedAsItsEscapes(CorrectStore):
    """A memory goes through `json.dumps` on its way to the embedder, and a query does not."""

    def vector(self, text: str, field: str) -> Vector:
        is_stored = field == "content" and isinstance(text, str) and not text.isascii()
        return super().vector(json.dumps(text)[1:-1] if is_stored else text, field)


@mutant(harm="wrong", first="a_text_finds")
class OwnEmbedderGetsTheEscapes(TextIsEmbeddedAsItsEscapes, BagOfWords):
    """The same, where no vector can be planted."""
