"""What one run may ask of a store to find causes: in calls, and so the same on any machine."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from recallcheck.hosting.host import StoreHost
from recallcheck.oracle.target import Target

# A call, or one memory of a batch, counts one. Smoke gets about as much again as its checks take.
_OF_A_STORE = {"smoke": 1_000, "quick": 40_000, "full": 200_000}
_OF_A_LAYER = {"smoke": 300, "quick": 2_000, "full": 10_000}  # whose calls may take half a second


class Spent(Exception):
    """The budget is used up. What was found until then stands."""


class Budget:
    def __init__(self, target: Target) -> None:
        self._target, self._spent = target, 0

    @property
    def left(self) -> float:
        if self._asked() is None:
            return math.inf
        by_tier = _OF_A_LAYER if self._target.is_layer else _OF_A_STORE
        return by_tier[self._target.tier] - self._spent

    def _asked(self) -> int | None:
        """Only a user's store has a host, which counts."""
        host = getattr(self._target, "host", None)
        return host.asked if isinstance(host, StoreHost) else None

    @contextmanager
    def paying(self) -> Iterator[None]:
        """For all that the store is asked within. It may be nested, and may overdraw."""
        spent, before = self._spent, self._asked() or 0
        try:
            yield
        finally:
            self._spent = spent + (self._asked() or 0) - before
