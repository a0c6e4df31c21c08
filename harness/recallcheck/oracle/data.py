"""Seeded data that fits a target's traits. Nothing here touches the store."""

import secrets
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recallcheck.model.values import Memory
from recallcheck.oracle.sizes import SIZES
from recallcheck.oracle.strangers import Strangers
from recallcheck.oracle.target import Target
from recallcheck.oracle.vectors import PlantedEmbedder, at_cosine, random_direction

NOW = datetime(2025, 6, 1, 12, tzinfo=UTC)
INSERTION_ORDERS = ("shuffled", "ascending", "descending")

_T = TypeVar("_T")


class Data:
    def __init__(self, target: Target, seed: str, trial: int, tier: str) -> None:
        self.target, self.traits, self.trial, self.tier = target, target.traits, trial, tier
        self.sizes = SIZES[tier, target.view]
        # With other users each time, where it could otherwise meet an earlier scene's rows.
        self.rng = Random(secrets.token_hex() if target.keeps_old_data else seed)
        self.embedder = PlantedEmbedder(by_word=target.is_layer)
        self.strangers = Strangers(target.keeps_old_data)
        self.observed: dict[str, Any] = {}  # measurements for the report, whatever the verdict
        self._token = f"{self.rng.getrandbits(24):06x}"
        self._id_numbers, self._text_numbers = count(1), count(1)
        self._seconds_used: set[int] = set()
        self.user = self.user_named("ann")
        self.direction = random_direction(self.rng)
        # A lexical store finds nothing without a word in common.
        self.query = self.text(self.direction, "query" if self.has("ranking") else "any note")

    def has(self, *features: str) -> bool:
        return all(self.target.lacks(feature) is None for feature in features)

    def need(self, *features: str) -> None:
        self.target.need(*features)

    @property
    def exact(self) -> bool:
        """Whether every field and score bit is judged on every read."""
        return self.target.view == "normalized"

    def tolerance(self, score: float) -> float:
        return self.traits.score_tolerance * max(1.0, abs(score))

    def variants(self, of_a_rule: Iterable[_T], at_least: int) -> list[_T]:
        """All of them, or so many where a sample will do: the first, and others by seed."""
        every = list(of_a_rule)
        if not self.sizes.samples or len(every) <= at_least:
            return every
        places = sorted(self.rng.sample(range(1, len(every)), at_least - 1))
        return [every[place] for place in (0, *places)]

    def large(self, rows: int) -> int:
        """So many rows, to pass a hidden cap, or a part of them where the caps are known."""
        return self.reported(rows // self.sizes.divisor)

    def reported(self, rows: int) -> int:
        """The report says so where a check's name promises more."""
        if self.sizes.divisor > 1:
            self.observed["rows"] = rows
        return rows

    def user_named(self, name: str) -> str:
        text = f"{self._token}-{name}"
        return str(uuid.uuid5(uuid.NAMESPACE_OID, text)) if self.traits.ids == "uuid" else text

    def new_ids(self, how_many: int) -> list[str]:
        """Unused memory ids, in ascending order."""
        if self.traits.ids != "text":
            bits = (self.rng.getrandbits(128) for _ in range(how_many))
            return sorted(str(uuid.UUID(int=number, version=4)) for number in bits)
        width = max(2, len(str(how_many)))
        return sorted(f"m{next(self._id_numbers):0{width}}" for _ in range(how_many))

    def text(self, vector: ArrayLike | None = None, words: str = "note") -> str:
        """A text unlike any other, which embeds to the vector if one is given."""
        text = f"{words} {next(self._text_numbers)}"
        if vector is not None:
            self.embedder.plant(text, vector)
        return text

    def at(self, cosine: float) -> NDArray[np.float64]:
        """A unit vector with this cosine to `self.query`."""
        return at_cosine(self.direction, cosine, self.rng)

    def moment(self) -> datetime:
        """An unused whole second in the past."""
        while (seconds := self.rng.randrange(1, 30_000_000)) in self._seconds_used:
            pass
        self._seconds_used.add(seconds)
        return NOW - timedelta(seconds=seconds)

    def memory(self, vector: ArrayLike | None = None, **fields: Any) -> Memory:
        defaults: dict[str, Any] = {
            "user_id": self.user,
            "content": self.text(vector),
            "created_at": self.moment(),
        }
        if "memory_id" not in fields:
            [fields["memory_id"]] = self.new_ids(1)
        memory = Memory(**defaults | fields)
        self.strangers.note([memory], ())  # a batch that is an iterator cannot be read for it
        return memory

    def memories(self, vectors: int | Sequence[ArrayLike | None], **fields: Any) -> list[Memory]:
        """A memory for each vector, or this many. Ids, times and scores are in unrelated orders."""
        planted = [None] * vectors if isinstance(vectors, int) else vectors
        ids = self.shuffled(self.new_ids(len(planted)))
        pairs = zip(planted, ids, strict=True)
        return [self.memory(vector, memory_id=one, **fields) for vector, one in pairs]

    def ladder(self, cosines: Iterable[float], **fields: Any) -> list[Memory]:
        return self.memories([self.at(cosine) for cosine in cosines], **fields)

    def rewritten(self, memory: Memory, vector: ArrayLike | None = None, **fields: Any) -> Memory:
        """The same key with a new text."""
        words = "rewritten" if self.has("ranking") else "rewritten note"  # as in the query
        return replace(memory, content=self.text(vector, words), **fields)

    def shuffled(self, items: Iterable[Any]) -> list[Any]:
        items = list(items)
        self.rng.shuffle(items)
        return items

    @property
    def insertion_order(self) -> str:
        return INSERTION_ORDERS[self.trial % len(INSERTION_ORDERS)]
