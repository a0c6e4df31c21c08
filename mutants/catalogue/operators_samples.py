"""Stores whose times are right only on a host at UTC."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from mutants.mutant import mutant
from mutants.store import CorrectStore, Row
from mutants.store.edits import RichStore
from recallcheck import Memory


@mutant(harm="wrong", cause="host_zone", first="host_zone")
class BoundsAreReadAsLocalTime(RichStore):
    """A bound loses its zone on the way, and is then taken for the host's time."""

    def in_window(self, micros: int, since: datetime | None, until: datetime | None) -> bool:
        since, until = (
            bound and bound.astimezone(UTC).replace(tzinfo=None).astimezone()
            for bound in (since, until)
        )
        return super().in_window(micros, since, until)


@mutant(harm="loss", cause="host_zone", first="host_zone")
class StoresLocalTime(CorrectStore):
    """It keeps what the host's clock read, which means another instant on the next host."""

    def row(self, memory: Memory) -> Row:
        local = self.check_time(memory.created_at).astimezone()
        return super().row(replace(memory, created_at=local.replace(tzinfo=UTC)))

    def memory(self, row: Row) -> Memory:
        read = super().memory(row)
        return replace(read, created_at=read.created_at.replace(tzinfo=None).astimezone(UTC))


@mutant(harm="wrong", cause="host_zone", first="host_zone")
class OrdersByTheLocalClock(CorrectStore):
    """It sorts by local time as text, which runs backwards when daylight saving ends."""

    def position(self, row: Row) -> list[Any]:
        return [f"{self.memory(row).created_at.astimezone():%Y%m%d%H%M%S%f}", row.id]
