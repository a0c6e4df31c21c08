"""More stores whose times are right only on a host that keeps UTC."""

import time
from collections.abc import Iterable

from mutants.mutant import mutant
from mutants.store import Row
from mutants.store.edits import RichStore
from recallcheck import Memory


@mutant(harm="loss", cause="host_zone", first="zone")
class WallClockIsStoredAsUtc(RichStore):
    """A new memory's time is sent as the host's wall clock with no zone, and kept as UTC.

    BasedHardware/omi#782
    """

    def sent(self, memory: Memory) -> Row:
        row = self.row(memory)
        offset = time.localtime(row.micros // 10**6).tm_gmtoff
        return row._replace(micros=row.micros + offset * 10**6)

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        self.write_rows([self.sent(memory) for memory in memories])
