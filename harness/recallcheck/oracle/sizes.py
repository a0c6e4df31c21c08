"""How much data a check gets: one row for each tier and kind of target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Sizes:
    history: int = 2000  # memories in a long timeline. A cap of 1,000 shows at 1,150.
    divisor: int = 1  # of the other large amounts, which are there to pass a hidden cap
    batch_users: int = 11  # of a large batch; 5,500 memories are past Chroma's cap
    batch_each: int = 500
    walked: int = 20  # memories, in a walk with writes between its steps
    thresholds: int = 30
    cached: Sequence[int] = (0,)  # further memories, beside those that are changed and read again
    rounds: int = 6  # of a change and a read
    repeats: int = 12  # of a cheap call
    searches: int = 20  # that must all give one answer
    page_sizes: Sequence[int] = range(1, 14)
    long_page_sizes: Sequence[int] = (230, 500, 1000)
    tie_cuts: Sequence[int] = (2, 3, 7, 21, 22, 24)
    points: int = 12  # requests of one call to one dependency, at each of which it is disturbed
    reopened: int = 1000  # users of disturbed calls who are read again after a reopen
    takes_turns: bool = False  # read paths and directions do, in place of each for every read
    samples: bool = False  # a few of a rule's variants stand for all, since one codec takes them


_FULL = Sizes()
_QUICK = replace(
    _FULL, points=4, reopened=12, history=1150, batch_each=455, page_sizes=(1, 2, 3, 5, 11, 12, 13)
)
# An engine's caps and caches are known, whereas a user's store may have any.
_ENGINE = Sizes(
    history=115,
    divisor=10,
    batch_users=3,
    batch_each=45,
    walked=10,
    rounds=2,
    repeats=6,
    searches=5,
    page_sizes=(4, 5, 12, 13),
    long_page_sizes=(43, 100),
    tie_cuts=(2, 7, 22),
    points=4,
    takes_turns=True,
)

SIZES = {
    ("full", "custom"): _FULL,
    ("full", "native"): replace(_FULL, batch_users=3),  # both views split a batch alike
    # Our stores keep no copy of a user with only a few rows.
    ("full", "normalized"): replace(_FULL, cached=(0, 40)),
    ("quick", "custom"): _QUICK,
    ("quick", "native"): _ENGINE,
    ("quick", "normalized"): replace(_ENGINE, thresholds=8, samples=True),
}
SIZES |= {("smoke", view): sizes for (tier, view), sizes in SIZES.items() if tier == "quick"}
