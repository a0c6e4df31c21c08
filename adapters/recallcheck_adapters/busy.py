"""An HTTP server that says it cannot serve now: wait as it asks, and then call it an outage."""

import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

import httpx

_T = TypeVar("_T")
_TRY_AGAIN = (429, 503)
_NO_ANSWER = (408, 502, 504)  # the request may still be under way, so it is not sent again
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class NotServed(Exception):
    """The status speaks of the server's state, and says nothing against the request."""


class _Busy(NotServed):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


def served(response: httpx.Response) -> httpx.Response:
    """Sees each reply before the engine's client does, whose errors drop the status or headers."""
    status = response.status_code
    if status not in _TRY_AGAIN + _NO_ANSWER:
        return response
    response.read()
    if status in _NO_ANSWER:
        raise NotServed(f"status {status}: {response.text}")
    seconds = _seconds(response.headers.get("Retry-After", ""))
    asked = f", retry after {seconds:.0f} s" if seconds else ""
    raise _Busy(f"status {status}{asked}: {response.text}", seconds)


def _seconds(retry_after: str) -> float:
    """The header holds whole seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0.0


def when_served(attempt: Callable[[], _T], seconds: float) -> _T:
    """Repeat `attempt` while the server is busy, unless the next wait would end past `seconds`."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    while True:
        try:
            return attempt()
        except _Busy as busy:
            wait = max(busy.seconds, pause)
            if time.monotonic() + wait > deadline:
                raise
        time.sleep(wait)
        pause = min(pause * 2, _LONGEST_PAUSE)
