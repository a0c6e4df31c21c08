"""Whose facts may have expired, so that a write can clear them without searching for them."""

import threading
from collections.abc import Iterable

NEVER = 2**62


class Deadlines:
    """For each owner, a time before which none of the facts that were noted expires."""

    def __init__(self) -> None:
        self._earliest: dict[bytes, int] = {}
        self._soonest = NEVER  # no owner's is sooner
        self._lock = threading.RLock()

    def note(self, owner: bytes, deadline: int) -> None:
        with self._lock:
            if deadline < self._earliest.get(owner, NEVER):
                self._earliest[owner] = deadline
                self._soonest = min(self._soonest, deadline)

    def reset(self, owner: bytes, deadlines: Iterable[int]) -> None:
        """These are now all of the owner's."""
        with self._lock:
            self._earliest.pop(owner, None)
            self.note(owner, min(deadlines, default=NEVER))

    def due(self, now: int) -> list[bytes]:
        with self._lock:
            if now < self._soonest:
                return []
            self._soonest = min(self._earliest.values(), default=NEVER)
            return [owner for owner, deadline in self._earliest.items() if deadline <= now]
