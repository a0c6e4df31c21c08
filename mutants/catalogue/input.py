"""Stores that accept what they should refuse."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutants.mutant import Capped, mutant
from mutants.store import CorrectStore
from recallcheck import InvalidInput, Memory


@mutant(harm="convention")
class NaiveTimesAreUtc(CorrectStore):
    """It guesses a time zone."""

    def check_time(self, moment: datetime) -> datetime:
        return super().check_time(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


@mutant(harm="convention")
class AcceptsZeroVectors(CorrectStore):
    """Their cosine is undefined."""

    def check_vector(self, vector: NDArray[np.float32], field: str) -> NDArray[np.float32]:
        return super().check_vector(vector, field) if vector.any() or field == "query" else vector


@mutant(harm="convention")
class AcceptsZeroQueries(CorrectStore):
    """Only stored vectors are checked."""

    def check_vector(self, vector: NDArray[np.float32], field: str) -> NDArray[np.float32]:
        return (
            vector + 1
            if field == "query" and not vector.any()
            else super().check_vector(vector, field)
        )


@mutant(harm="convention")
class NanBecomesZero(CorrectStore):
    """`nan_to_num` hides a broken embedder."""

    def check_vector(self, vector: NDArray[np.float32], field: str) -> NDArray[np.float32]:
        return super().check_vector(np.where(np.isnan(vector), np.float32(1e-9), vector), field)


@mutant(harm="convention")
class InfinityIsClamped(CorrectStore):
    """It looks only for NaN."""

    def check_vector(self, vector: NDArray[np.float32], field: str) -> NDArray[np.float32]:
        return super().check_vector(np.clip(vector, -3e38, 3e38), field)


@mutant(harm="convention")
class ShortVectorsArePadded(CorrectStore):
    """Another model's vectors are accepted."""

    def check_vector(self, vector: NDArray[np.float32], field: str) -> NDArray[np.float32]:
        return super().check_vector(
            np.pad(vector, (0, max(0, self.env.embedder.dim - len(vector)))), field
        )


@mutant(harm="convention")
class LongVectorsAreCut(CorrectStore):
    """Another model's vectors are accepted."""

    def check_vector(self, vector: NDArray[np.float32], field: str) -> NDArray[np.float32]:
        return super().check_vector(vector[: self.env.embedder.dim], field)


@mutant(harm="convention")
class AnythingBecomesJson(CorrectStore):
    """`default=str`."""

    def check_json(self, value: Any, field: str) -> Any:
        return super().check_json(json.loads(json.dumps(value, default=str)), field)


@mutant(harm="convention")
class AcceptsNanInJson(CorrectStore):
    """Python's encoder does, unless told not to."""

    def check_json(self, value: Any, field: str) -> Any:
        return value if isinstance(value, float) else super().check_json(value, field)


@mutant(harm="convention")
class FactsAreNotChecked(CorrectStore):
    """Only metadata is."""

    def encode(self, value: Any) -> str:
        return json.dumps(value, default=str)


@mutant(harm="convention")
class RefusedBatchIsHalfWritten(CorrectStore):
    """Rows before the bad one stay."""

    def insert_batch(self, memories: Iterable[Memory]) -> list[str] | None:
        for memory in memories:
            super().insert_batch([memory])
        return None


@mutant(harm="convention", caps=(100, 1000))
class RefusedBatchKeepsEarlierChunks(Capped):
    """Each chunk is checked as it is sent."""

    def insert_batch(self, memories: Iterable[Memory]) -> list[str] | None:
        batch = list(memories)
        for start in range(0, len(batch), self.cap):
            super().insert_batch(batch[start : start + self.cap])
        return None


@mutant(harm="loss", cause="refusal_has_effects")
class RefusedRewriteDeletesTheOld(CorrectStore):
    """It deletes, then embeds, then inserts."""

    def insert_batch(self, memories: Iterable[Memory]) -> list[str] | None:
        batch = list(memories)
        for memory in batch:
            self.delete_rows(memory.user_id, [memory.memory_id])
        return super().insert_batch(batch)


@mutant(harm="loss")
class BadRowsAreSkipped(CorrectStore):
    """The rest of the batch is written, and nothing is raised."""

    def insert_batch(self, memories: Iterable[Memory]) -> list[str] | None:
        for memory in memories:
            with suppress(InvalidInput):
                super().insert_batch([memory])
        return None


class Lenient(CorrectStore):
    """Raises one count to its least value, where it should refuse."""

    field: str

    def check_count(self, value: int, field: str, least: int) -> int:
        return super().check_count(
            max(value, least) if field == self.field else value, field, least
        )


@mutant(harm="convention")
class PageZeroIsPageOne(Lenient):
    """A caller who counts from 0 reads the first page twice."""

    field = "page"


@mutant(harm="convention")
class BadPageSizeIsOne(Lenient):
    """Zero and negative sizes are accepted."""

    field = "page_size"


@mutant(harm="convention")
class BadTopKIsOne(Lenient):
    """Zero and negative k are accepted."""

    field = "top_k"


@mutant(harm="convention")
class NegativeOffsetIsZero(Lenient):
    """A negative offset is accepted."""

    field = "offset"


@mutant(harm="convention")
class UnknownOrderIsDesc(CorrectStore):
    """`"asc" if order == "asc" else "desc"`."""

    def check_order(self, sort_order: str) -> str:
        return "asc" if sort_order == "asc" else "desc"


@mutant(harm="convention")
class BadCursorRestarts(CorrectStore):
    """A damaged cursor gives the first page again."""

    def read_cursor(self, cursor: str) -> list[Any] | None:
        with suppress(InvalidInput):
            return super().read_cursor(cursor)
        return None


@mutant(harm="convention")
class AcceptsANanThreshold(CorrectStore):
    """It then matches nothing."""

    def check_number(self, value: float, field: str, least: float = -math.inf) -> float:
        return value if field == "min_score" else super().check_number(value, field, least)


@mutant(harm="convention")
class ZeroHalfLifeMeansNone(CorrectStore):
    """`if half_life:`."""

    def check_half_life(self, half_life: float) -> float:
        return super().check_half_life(half_life) if half_life else math.inf
