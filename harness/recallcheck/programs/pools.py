"""All the data there is to draw from. An example uses a few of each, so that they collide."""

import uuid
from datetime import UTC, datetime, timedelta, timezone
from itertools import cycle
from typing import Any

from recallcheck.oracle.awkward import AWKWARD, BY_CODE_POINT, LOOKALIKES
from recallcheck.oracle.data import NOW
from recallcheck.oracle.vectors import DIM

NUL = "nul\0inside"
USERS = ("ann", "bob", "cy")
NAMES = ("a", "b", "c", "d", "f", "g")  # ids and keys
_JOINED = ("a", "a:b", "b", "b:c", "c")  # ("a", "b:c") and ("a:b", "c") make one key if joined
ODD_FAMILIES = (LOOKALIKES[:5], LOOKALIKES[5:11], LOOKALIKES[11:], BY_CODE_POINT, _JOINED)
ODD = (*AWKWARD.values(), *(name for family in ODD_FAMILIES for name in family))
UUIDS = tuple(str(uuid.UUID(digit * 32, version=4)) for digit in "19af05")

# Small whole numbers, with which every engine's products and sums are exact.
PLAIN_TEXTS: dict[str, tuple[float, ...]] = {
    "east": (1, 0),
    "east too": (1, 0),
    "north": (0, 1),
    "north-east": (3, 4),
    "north-east too": (3, 4),
    "far east": (2, 0),
    "west": (-1, 0),
    "south-east": (4, -3),
    "south-west": (-3, -4),
    "up": (0, 0, 1),
    "uphill": (1, 2, 2),
    "last axis": (*[0] * (DIM - 1), 1),
}
# Each has a word that no full-text index drops.
WORDY_TEXTS = [text for text in PLAIN_TEXTS if text != "up"]
# Scores that float32 cannot tell apart, or rounds. Only an exact view can be held to them.
FINE_TEXTS: dict[str, tuple[float, ...]] = {
    "almost east": (1, 0.0001),
    "nearly east": (1, 0.0002),
    "east and a bit": (1.0000001, 0),
    "tenths": (0.1, 0.2, 0.3),
    "thrice tenths": (0.3, 0.6, 0.9),
    "tiny": (1e-9, 1e-9),
    "huge": (3e9, 4e9),
}
ODD_TEXTS = dict(zip((*AWKWARD.values(), NUL), cycle(PLAIN_TEXTS.values())))
VECTORS = PLAIN_TEXTS | FINE_TEXTS | ODD_TEXTS

TIMES = (
    NOW,
    NOW.astimezone(timezone(timedelta(hours=9))),
    *(NOW - timedelta(microseconds=micros) for micros in (1, 2, 1000)),
    *(NOW - timedelta(seconds=seconds) for seconds in (1, 60, 3600, 5400, 90_000)),
    (NOW + timedelta(seconds=60)).astimezone(timezone(timedelta(hours=-8))),
    datetime(1970, 1, 1, tzinfo=UTC),
    datetime(1969, 12, 31, 23, 59, 59, 999_999, tzinfo=UTC),
    datetime(2039, 1, 1, tzinfo=UTC),
)

# Values that a careless store takes for one another are in one family.
SCALAR_FAMILIES: tuple[tuple[Any, ...], ...] = (
    ("x", "y", "X", "xy"),
    (1, 1.0, True, "1"),
    (0, False, "", 0.5),
    (2**60, 2**60 + 1, -2, 0.1 + 0.2),
    tuple(AWKWARD.values()),
)
NESTED: tuple[Any, ...] = (None, [], {}, ["x"], {"a": "x"}, [1, {"b": [None, 1.0]}])

THRESHOLDS = {
    "cosine": (0.0, 1.0, -1.0, 0.5, 0.6, 0.8, -0.5),
    "dot": (0.0, 1.0, 2.0, 3.0, -1.0, 4.5, 25.0),
    "l2": (0.0, -1.0, -2.0, -1.5, -5.0, -3.0, 1.0),
}
HALF_LIVES = (3600.0, 60.0, 86_400.0)
TTLS = (60, 60, 1, 0, 0.5)
WAITS = (60, 1, 59, 0.5, 3600)
