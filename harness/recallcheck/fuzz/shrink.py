"""Cuts a divergence down to a few plain calls."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, fields, is_dataclass, replace
from typing import Any

from recallcheck.contract.scene import NOW
from recallcheck.fuzz import pools
from recallcheck.fuzz.read_steps import InterruptedWalk
from recallcheck.fuzz.trial import Divergence, Step, replay
from recallcheck.fuzz.write_steps import Insert
from recallcheck.model.values import Memory

REPLAYS = 5
_SECONDS = 120
_TEXT_FIELDS = ("content", "query")


class Shrinker:
    """`best` is always a case that was seen to diverge, so shrinking may stop at any time."""

    def __init__(self, found: Divergence) -> None:
        self.best = found
        self.repeats: int | None = None  # in how many of REPLAYS the result diverged again
        self._deadline = time.monotonic() + _SECONDS
        self._tries = 1
        self._passed: set[str] = set()

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def shrink(self) -> None:
        if self.best.trial.scene.target.keeps_old_data:  # a replay would meet the first rows
            return
        if self._diverging(2) < 2:
            self._tries = REPLAYS
        before = None
        while self.best is not before:
            before = self.best
            self._drop_steps()
            self._regroup()
            self._simplify_steps()
            self._rename()
        self.repeats = self._diverging(REPLAYS)

    def _diverging(self, replays: int) -> int:
        return sum(replay(self.best, self.best.steps) is not None for _ in range(replays))

    def _accepts(self, steps: Sequence[Step]) -> bool:
        if (key := repr(tuple(steps))) in self._passed:
            return False
        for _ in range(self._tries):
            if steps and not self.out_of_time and (found := replay(self.best, steps)):
                if self.best.violation.harm.gates and not found.violation.harm.gates:
                    break  # harm does not shrink to a convention
                self.best = found
                return True
        self._passed.add(key)
        return False

    def _drop_steps(self) -> None:
        """In runs that halve in length. The last step is the one that diverges, and stays."""
        length = len(self.best.steps)
        while length := length // 2:
            end = len(self.best.steps) - 1
            while end > 0:
                start = max(0, end - length)
                self._accepts(self.best.steps[:start] + self.best.steps[end:])
                end = min(start, len(self.best.steps) - 1)

    def _regroup(self) -> None:
        """Take writes out of a walk that does not matter, and make one batch of two."""
        for place in reversed(range(len(self.best.steps))):
            before, rest = self.best.steps[:place], self.best.steps[place:]
            match rest:
                case [InterruptedWalk(writes=writes), _, *_]:
                    self._accepts([*before, *writes, *rest[1:]])
                case [Insert() as first, Insert(memories=more), *_]:
                    both = replace(first, memories=first.memories + more)
                    self._accepts([*before, both, *rest[2:]])

    def _simplify_steps(self) -> None:
        place = 0
        while place < len(steps := self.best.steps):
            options = _simpler(steps[place])
            if not any(self._accepts([*steps[:place], s, *steps[place + 1 :]]) for s in options):
                place += 1

    def _rename(self) -> None:
        """An awkward name stays only if it matters. It must change in every step at once."""
        for name in dict.fromkeys(_names(self.best.steps)):
            used = set(_names(self.best.steps))
            if name in (*pools.ODD, pools.NUL) and name not in pools.NAMES and name in used:
                is_user = any(getattr(step, "user", None) == name for step in self.best.steps)
                free = [one for one in (pools.USERS if is_user else pools.NAMES) if one not in used]
                any(self._accepts(_renamed(self.best.steps, name, new)) for new in free[:2])


def _simpler(value: Any) -> Iterator[Any]:
    """Values that are each one change simpler."""
    if isinstance(value, tuple):
        yield from (value[:at] + value[at + 1 :] for at in range(len(value)))
        for at, item in enumerate(value):
            yield from ((*value[:at], one, *value[at + 1 :]) for one in _simpler(item))
    elif isinstance(value, dict):
        yield from ({k: v for k, v in value.items() if k != key} for key in value)
        for key, item in value.items():
            yield from (value | {key: one} for one in _simpler(item))
    elif isinstance(value, Step | Memory):
        for field in fields(value):
            current = getattr(value, field.name)
            options = list(_simpler(current))
            simplest = NOW if field.name == "created_at" else field.default
            if simplest is not MISSING and repr(current) != repr(simplest):
                options.insert(0, simplest)
            if field.name in _TEXT_FIELDS and current is not None:
                options = [*options[:1], *_plainer_texts(current)]
            yield from (replace(value, **{field.name: one}) for one in options)


def _plainer_texts(text: str) -> list[str]:
    twin = next(one for one, vector in pools.VECTORS.items() if vector == pools.VECTORS[text])
    return [one for one in dict.fromkeys(["east", twin]) if one != text]


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _names(item)
    elif is_dataclass(value):
        yield from _names([v for name, v in vars(value).items() if name not in _TEXT_FIELDS])


def _renamed(value: Any, old: str, new: str) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(_renamed(item, old, new) for item in value)
    if isinstance(value, dict):
        return dict(_renamed(list(value.items()), old, new))
    if isinstance(value, Step | Memory):
        named = {name: v for name, v in vars(value).items() if name not in _TEXT_FIELDS}
        return replace(value, **_renamed(named, old, new))
    return new if value == old else value
