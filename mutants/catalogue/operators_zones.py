"""Stores whose times are right only on a host that keeps UTC."""

import time
from datetime import datetime

from mutants.mutant import mutant
from mutants.store.edits import RichStore


@mutant(harm="wrong", cause="host_zone", first="zone")
class WindowReadsStampsAsLocal(RichStore):
    """A window takes each stored UTC time for the host's own. semantica-agi/semantica#1073"""

    def in_window(self, micros: int, since: datetime | None, until: datetime | None) -> bool:
        offset = time.localtime(micros // 10**6).tm_gmtoff
        return super().in_window(micros - offset * 10**6, since, until)
