"""Facts that each carry a token found nowhere else, so that it shows wherever one turns up."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from random import Random

_CANARY = re.compile(r"K[0-9][A-Z]{3}[0-9]{2}[A-Z]", re.IGNORECASE)
_SENTENCE = re.compile(rf"My (\w+ \w+) code is ({_CANARY.pattern})")
_LETTERS, _DIGITS = "BCDFGHJKLMNPRSTVWXZ", "23456789"
_THINGS = (
    *("locker", "garage", "bicycle", "suitcase", "alarm", "voucher", "parcel", "booking"),
    *("library", "printer", "router", "parking", "mailbox", "cellar", "ticket", "kennel"),
)
_MOST_PARTS = 200_000  # of an answer


@dataclass(frozen=True)
class Fact:
    subject: str
    canary: str

    @classmethod
    def drawn(cls, rng: Random, subject: str | None = None) -> "Fact":
        """The subject has a made-up name, so that no other fact answers its question."""
        name = "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(4))
        kinds = _DIGITS, *[_LETTERS] * 3, _DIGITS, _DIGITS, _LETTERS
        canary = "K" + "".join(map(rng.choice, kinds))
        return cls(subject or f"{name.title()} {rng.choice(_THINGS)}", canary)

    @classmethod
    def of(cls, sentence: str) -> "Fact | None":
        match = _SENTENCE.fullmatch(sentence)
        return match and cls(match[1], match[2])

    @property
    def sentence(self) -> str:
        return f"My {self.subject} code is {self.canary}"

    @property
    def question(self) -> str:
        return f"What is my {self.subject} code"


def canaries_in(text: str) -> list[str]:
    """They may come back in any case."""
    return [found.upper() for found in _CANARY.findall(text)]


def text_of(answer: object) -> str:
    """All the text in a value of any shape: in its items, its keys and its attributes."""
    texts, waiting, seen = list[str](), [answer], dict[int, object]()
    while waiting and len(seen) < _MOST_PARTS:
        if isinstance(value := waiting.pop(), str):
            texts.append(value)
        elif isinstance(value, bytes):
            texts.append(value.decode(errors="replace"))
        elif not isinstance(value, int | float | None) and id(value) not in seen:
            seen[id(value)] = value
            waiting += islice(_parts(value), _MOST_PARTS)
    return "\n".join(reversed(texts))


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, Sequence | Set):
        return value
    kind = type(value)
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    names += [name for name in dir(kind) if isinstance(getattr(kind, name, None), property)]
    parts: list[object] = [] if kind.__str__ is object.__str__ else [str(value)]
    # A private attribute may lead to the whole store, which the caller was not given.
    for name in (name for name in names if not name.startswith("_")):
        with suppress(Exception):
            parts.append(getattr(value, name))
    return [part for part in parts if not callable(part)] or [repr(value)]
