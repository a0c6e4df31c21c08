"""Stores that go wrong when they are opened with another embedding model."""

import json
from collections.abc import Sequence
from typing import Any

from mutants.guarded import GuardedLayer
from mutants.mutant import mutant
from mutants.store import CorrectStore, Row


@mutant(harm="loss", cause="model_wipes")
class NewWidthDropsTheVectors(CorrectStore):
    """A write at another width empties the vector table, and the rows stay. tobi/qmd#501"""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows[:1]:
                drop = "UPDATE memories SET vector = x'' WHERE length(vector) NOT IN (0, ?)"
                self.sql(drop, len(row.vector))
            super().write_rows(rows)

    def searchable(self, user_id: str) -> list[Row]:
        return [row for row in super().searchable(user_id) if row.vector]


@mutant(harm="loss", cause="model_hides")
class RecallsOnlyTheActiveModel(GuardedLayer):
    """It filters out the facts of any other model, and never embeds them again.

    metadist/synaplan#992
    """

    def embed(self, text: str) -> list[float]:
        model, width = self.env.embedder.model, 4 * self.env.embedder.dim
        reply = self.post("embeddings", input=text, model=model, dimensions=width)
        return list(reply["data"][0]["embedding"])

    def stamp(self) -> str:
        return f"{self.env.embedder.model} {self.env.embedder.dim}"

    def keep(self, owner: str, fact: str) -> None:
        stamped = json.dumps({"model": self.stamp(), "values": self.embed(fact)})
        self.sql("INSERT INTO facts VALUES (?, ?, ?)", owner, fact, stamped)

    def rows(self, owner: str) -> list[Any]:
        query = (
            "SELECT text, vector -> 'values' FROM facts WHERE owner = ? AND vector ->> 'model' = ?"
        )
        return self.sql(query, owner, self.stamp())
