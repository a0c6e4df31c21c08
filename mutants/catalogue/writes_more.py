"""More stores that accept a text, and then do not find memories by what they say."""

from collections.abc import Iterable

from mutants.mutant import mutant
from mutants.store import CorrectStore, Row
from recallcheck import Memory


@mutant(harm="loss", cause="odd_text_in_batch", first="odd_text")
class BlankTextShiftsTheVectors(CorrectStore):
    """Blank texts get no vector, and the rest are paired with the whole batch by position.

    SystemSculpt/obsidian-systemsculpt-ai#279
    """

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        rows = [self.row(memory) for memory in memories]
        vectors = (row.vector for row in rows if self.memory(row).content.strip())
        self.write_rows([row._replace(vector=next(vectors, b"")) for row in rows])

    def searchable(self, user_id: str) -> list[Row]:
        return [row for row in super().searchable(user_id) if row.vector]
