"""Stores that accept a text, and then do not find memories by what they say."""

from mutants.mutant import mutant
from mutants.store import CorrectStore, Row
from recallcheck import Memory


@mutant(harm="loss", first="odd_text")
class LongTextGetsNoVector(CorrectStore):
    """A text beyond the model's context is stored with no vector. benclawbot/open-brain#60"""

    def row(self, memory: Memory) -> Row:
        row = super().row(memory)
        return row._replace(vector=b"") if len(memory.content) > 8192 else row

    def searchable(self, user_id: str) -> list[Row]:
        return [row for row in super().searchable(user_id) if row.vector]
