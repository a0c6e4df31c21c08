"""How a canary and its vector look as bytes, in the forms that stores keep them in."""

import re
import struct
from collections.abc import Iterator

from recallcheck.model.protocol import Vector
from recallcheck.runtime.remains import Needle

_COMPONENTS = 4
_ROUNDING = 1e-5  # by so much of itself a component may change, as when it is normalised again
_SMALLEST = 0.001  # a smaller one has few digits to tell it by, or is written with an exponent


def of_text(label: str, canary: str) -> list[Needle]:
    """UTF-8, and UTF-16 of either byte order."""
    return [Needle(label, gap.join(canary.lower()), any_case=True) for gap in ("", "\0")]


def of_vector(label: str, vector: Vector) -> Iterator[Needle]:
    """The leading digits of a few components in a row: as float32, float64 and decimals."""
    numbers = vector.tolist()
    runs = (numbers[at : at + _COMPONENTS] for at in range(len(numbers) - _COMPONENTS + 1))
    if (run := next((one for one in runs if all(map(_is_steady, one))), None)) is None:
        return
    # Pickle and MessagePack put a byte before each number.
    gaps = ".{2,3}", ".{2,3}", ".{5,6}", ".{5,6}", ".{1,60}?"
    for gap, (first, *others) in zip(gaps, zip(*map(_forms, run), strict=True), strict=True):
        yield Needle(label, first, "".join(gap + re.escape(other) for other in others))


def _forms(number: float) -> list[str]:
    single, double = struct.pack(">f", number)[:2], struct.pack(">d", number)[:3]
    leading = single, single[::-1], double, double[::-1]
    return [*(one.decode("latin-1") for one in leading), f"{abs(number):.12f}"[:-8]]


def _is_steady(number: float) -> bool:
    low, high = (_forms(number * (1 + change)) for change in (-_ROUNDING, _ROUNDING))
    return abs(number) >= _SMALLEST and low == high
