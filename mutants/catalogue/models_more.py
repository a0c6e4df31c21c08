"""More stores that go wrong when they are opened with another embedding model."""

from collections.abc import Sequence

from mutants.guarded import Guarded
from mutants.mutant import mutant
from mutants.store import Floats, Row, Scored


@mutant(harm="loss", cause="model_drops")
class NewWidthDropsEachWrite(Guarded):
    """The column keeps its first width, and a write that does not fit it returns as if stored.

    mem0ai/mem0#4985
    """

    fits = True

    def model_changed(self, stored: str) -> None:
        if stored.endswith(f" at {self.env.embedder.dim} dimensions"):
            super().model_changed(stored)
        self.fits = False

    def write_rows(self, rows: Sequence[Row]) -> None:
        if self.fits:
            super().write_rows(rows)

    def scored(self, rows: list[Row], query: Floats) -> list[Scored]:
        if not self.fits:
            raise ValueError(f"the stored vectors do not have {len(query)} dimensions")
        return super().scored(rows, query)


@mutant(harm="risk")
class OnlyTheWidthIsChecked(Guarded):
    """Another width fails, and another model of the same width is mixed with the old one.

    smaramwbc/statewave#421
    """

    def model_name(self) -> str:
        return f"a model at {self.env.embedder.dim} dimensions"
