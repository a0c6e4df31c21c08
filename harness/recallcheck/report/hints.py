"""What a reader should do next about a custom store. Every report takes its words from here."""

import json
from collections import Counter
from typing import Any

from recallcheck.results.run import TargetResult

_MOST_UNLOCKS = 6


def declared_traits(target: TargetResult) -> list[str]:
    pairs = _part(target, "traits").items()
    return [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in pairs]


def packages(target: TargetResult) -> list[str]:
    return [f"{name} {version}" for name, version in sorted(_part(target, "packages").items())]


def hints(target: TargetResult) -> list[str]:
    return [
        *(f"Is `{own}` meant to be `{ours}`?" for own, ours in _part(target, "misspelt").items()),
        *(
            f"{seen} If that is by design, declare Traits({trait})."
            for trait, seen in _part(target, "suggested").items()
        ),
        *_unlocks(target),
    ]


def _part(target: TargetResult, name: str) -> dict[str, Any]:
    part = (target.store or {}).get(name)
    return part if isinstance(part, dict) else {}


def _unlocks(target: TargetResult) -> list[str]:
    """The additions that bring the most checks for each name, each counted on its own."""
    wants = (check.observed.get("wants") for check in target.checks)
    groups = Counter(tuple(map(str, names)) for names in wants if isinstance(names, list) and names)
    gains = {
        names: sum(count for others, count in groups.items() if set(others) <= set(names))
        for names in groups
    }
    lines: list[str] = []
    said: set[str] = set()
    for names in sorted(gains, key=lambda names: (-gains[names] / len(names), names)):
        if said.isdisjoint(names):
            said.update(names)
            *first, last = [f"`{name}`" for name in names]
            listed = f"{', '.join(first)} and {last}" if first else last
            lines.append(f"add {listed} for {gains[names]} more check{'s' * (gains[names] > 1)}")
    return lines[:_MOST_UNLOCKS]
