"""A store whose decay is right only on a host at UTC."""

from mutants.mutant import mutant
from mutants.store import CorrectStore, Row
from mutants.store.tables import EPOCH, MICROSECOND


@mutant(harm="wrong", cause="host_zone", first="host_zone")
class AgesByTheLocalClock(CorrectStore):
    """It subtracts two local times, and so is an hour off across a change of the clocks."""

    def age(self, row: Row, now: int) -> float:
        then, today = (
            (EPOCH + micros * MICROSECOND).astimezone().replace(tzinfo=None)
            for micros in (row.micros, now)
        )
        return max(0, (today - then).total_seconds())
