"""The host's time zone, on which no answer may depend."""

import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from recallcheck.model.errors import Unsupported
from recallcheck.oracle.scene import Scene, expectation_with_writes

__tracebackhide__ = True

# POSIX needs no zone database for these. Node ignores a TZ with minutes, brackets or rules.
WEST, EAST = "PST8PDT", "JST-9"


def clocks_go_back(year: int) -> datetime:
    """In WEST, where the hour before this instant and the hour after it read the same."""
    sunday = 7 - datetime(year, 11, 1, tzinfo=UTC).weekday()
    return datetime(year, 11, sunday, 9, tzinfo=UTC)


@expectation_with_writes
def set_zone(scene: Scene, zone: str) -> None:
    """This process has that TZ until the scene ends. A command gets it at the next reopen."""
    if not hasattr(time, "tzset"):
        raise Unsupported("a process cannot change its time zone on this system")
    scene._stack.callback(_set_tz, os.environ.get("TZ"))
    _set_tz(zone)


def _set_tz(zone: str | None) -> None:
    if zone is None:
        os.environ.pop("TZ", None)
    else:
        os.environ["TZ"] = zone
    time.tzset()


def in_each_zone(scene: Scene) -> Iterator[str]:
    """West, and then east on the same data. A store that cannot be reopened stays in the west."""
    can_reopen = scene.has("second_handle")
    for zone in (WEST, EAST) if can_reopen else (WEST,):
        set_zone(scene, zone)
        if can_reopen:
            scene.reopen()
        yield zone
