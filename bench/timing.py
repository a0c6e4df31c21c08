"""Times two jobs in turns, so that a slow spell of the machine falls on both."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Pair:
    ours: float
    beside: float
    unit: str = "s"


def timed(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def in_turns(ours: Callable[[], float], beside: Callable[[], float], rounds: int) -> Pair:
    """The medians. Each job returns its own time, so that it can leave its set-up out."""
    times: tuple[list[float], list[float]] = [], []
    for number in range(rounds):
        for side in (0, 1) if number % 2 else (1, 0):
            times[side].append((ours, beside)[side]())
    return Pair(median(times[0]), median(times[1]))
