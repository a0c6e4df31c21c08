"""Stores that accept a text, and then cannot find it or its neighbours."""

from collections.abc import Iterable, Sequence

import numpy as np

from mutants.mutant import mutant
from mutants.store import CorrectStore, Floats, Row, Scored
from recallcheck import Memory, StoreEnv


class Chunked(CorrectStore):
    """Correct: a long text has a vector for each chunk, and scores as the best of them."""

    size = 2000

    def row(self, memory: Memory) -> Row:
        row, text = super().row(memory), memory.content
        chunks = [text[start : start + self.size] for start in range(0, len(text), self.size)]
        vectors = [self.vector(chunk, "content").tobytes() for chunk in chunks]
        return row._replace(vector=b"".join(vectors) or row.vector)

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        width, score = 4 * len(query), super().scored

        def best(row: Row) -> Scored:
            starts = range(0, len(row.vector), width)
            chunks = [row._replace(vector=row.vector[at : at + width]) for at in starts]
            return Scored(max(hit.score for hit in score(chunks, query)), row)

        return list(map(best, rows))


@mutant(harm="wrong", cause="stale_chunks", first="shorter_rewrite")
class StaleChunksStay(Chunked):
    """A rewrite upserts its chunks by number, and leaves those past its own end."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows:
                old = self.select("user = ? AND id = ?", row.user, row.id)
                left = old[0].vector[len(row.vector) :] if old else b""
                super().write_rows([row._replace(vector=row.vector + left)])


@mutant(harm="wrong", cause="odd_text_in_batch", first="odd_text")
class AnEmptyTextShiftsTheVectors(CorrectStore):
    """It embeds only the texts that are not empty, and pairs the lists by position."""

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        rows = [self.row(memory) for memory in memories]
        rows_by_emptiness = sorted(rows, key=lambda row: not self.memory(row).content)
        pairs = zip(rows, rows_by_emptiness, strict=True)
        self.write_rows([row._replace(vector=other.vector) for row, other in pairs])


@mutant(harm="loss", first="odd_text")
class BlankTextsAreDropped(CorrectStore):
    """It skips a text with nothing to embed, and reports success."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows([row for row in rows if self.memory(row).content.strip()])


@mutant(harm="wrong", first="odd_text")
class PastTheTokenLimitAnyVectorWillDo(CorrectStore):
    """When the model would refuse a text for its length, it stores a placeholder vector."""

    def row(self, memory: Memory) -> Row:
        row, filler = super().row(memory), np.ones(self.env.embedder.dim, np.float32)
        return row._replace(vector=filler.tobytes()) if len(memory.content) > 32_000 else row


@mutant(harm="wrong", first="heavy_forget")
class ManyDeadRowsSpoilTheCut(CorrectStore):
    """Once over a fifth of its rows are dead it scans, and cuts before it sorts (chroma#4275)."""

    def __init__(self, env: StoreEnv) -> None:
        self.dead = 0
        super().__init__(env)

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        self.dead += len(ids)
        super().delete_rows(user, ids)

    def cut(self, found: list[Scored], offset: int, top_k: int) -> list[Scored]:
        scans = self.dead > len(found) / 4
        return super().cut(found[: offset + top_k] if scans else found, offset, top_k)
