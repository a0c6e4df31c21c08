"""What is under a store: the embedder, the model and the database.

Each request to one of them passes here, where it is counted and may be failed or held.
"""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

# The ways in which each can fail, in words.
WAYS = {
    "embedder": {
        "500": "answers 500",
        "short": "gives too few vectors",
        "429": "answers 429",
        "timeout": "times out",
        "cut": "cuts its reply short",
    },
    "model": {
        "500": "answers 500",
        "cut": "cuts its reply short",
        "429": "answers 429",
        "timeout": "times out",
    },
    "database": {
        "lost": "loses its reply",
        "refused": "refuses",
        "cut": "gets half a request",
    },
}
STORM = 50  # failed requests of one call, at which even a lasting outage ends
STORM_SECONDS = 3.0
ASKED_PAUSE = 0.01  # in a Retry-After header, to keep retries quick. To obey it is no storm.
# A client that waits where we cannot hurry it finds its dependency back after this long.
_LONGEST = {"embedder": STORM_SECONDS, "model": STORM_SECONDS, "database": 0.3}
# Modules with a `sleep`. OpenAI's async client waits by anyio's, which bypasses asyncio's.
_SLEEPERS = ("time", "asyncio", "anyio")

_progress = [0.0]
_hurried: ContextVar["Outage | None"] = ContextVar("hurried", default=None)


def last_progress() -> float:
    """When a store of this process last had a new text embedded or answered, by `monotonic`."""
    return _progress[0]


@dataclass
class Outage:
    """From the request with the number `at`: that one alone, or all that follow too."""

    dependency: str
    how: str
    at: int = 1
    lasting: bool = False
    failed: int = 0
    is_storm: bool = False
    skipped: float = 0.0  # seconds that the store meant to wait
    _seen: int = 0
    _began: float = 0.0

    def meet(self) -> str | None:
        self._seen += 1
        if self._seen == self.at:
            self._began = time.monotonic()
        elif self._seen < self.at or not self.lasting or self.failed == STORM:
            return None
        if time.monotonic() - self._began > _LONGEST[self.dependency]:
            return None
        self.failed += 1
        self.is_storm = self.failed == STORM and self.skipped < STORM * ASKED_PAUSE / 2
        return self.how


@dataclass
class Hold:
    """The request with the number `at` waits for `released`."""

    dependency: str
    at: int = 1
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    _seen: int = 0

    def meet(self) -> bool:
        self._seen += 1
        return self._seen == self.at


class Dependencies:
    """Those of one scene."""

    def __init__(self) -> None:
        self.requests = Counter[str]()
        self.outage: Outage | None = None
        self.hold: Hold | None = None
        self._lock, self._known = threading.Lock(), set[str]()

    def meet(self, dependency: str, texts: Sequence[object] = ()) -> str | None:
        """How this request is to fail, if it is."""
        outage, hold = self.outage, self.hold
        with self._lock:
            self.requests[dependency] += 1
            how = outage.meet() if outage and outage.dependency == dependency else None
            is_held = hold is not None and hold.dependency == dependency and hold.meet()
            before = len(self._known)
            self._known.update(text for text in texts if how is None and isinstance(text, str))
            if len(self._known) > before:
                _progress[0] = time.monotonic()
        if hold is not None and is_held:
            hold.reached.set()
            hold.released.wait()
        return how


@contextmanager
def hurried(outage: Outage) -> Iterator[None]:
    """Once a request has failed, the pauses of the call that made it take no time."""
    sleeps = {one: one.sleep for one in filter(None, map(sys.modules.get, _SLEEPERS))}

    def left_of(seconds: float) -> float:
        if _hurried.get() is not outage or not outage.failed or outage.failed == STORM:
            return seconds
        outage.skipped += seconds
        return min(seconds, 0.001)

    def shortened(original: Callable[..., Any]) -> Any:
        return lambda delay, *more, **named: original(left_of(delay), *more, **named)

    token = _hurried.set(outage)
    for module, sleep in sleeps.items():
        vars(module)["sleep"] = shortened(sleep)
    try:
        yield
    finally:
        for module, sleep in sleeps.items():
            vars(module)["sleep"] = sleep
        _hurried.reset(token)
